//! Runs each attempt as a task on the application's runtime.
//!
//! A handler that is told to stop keeps its slot until it returns. Dropping its future would not end
//! the threads and tasks that it waits for, and the job's next run would then start beside them. It is
//! dropped only once its hold is over, when the cluster may start a rival whatever this worker says.

use std::any::Any;
use std::collections::{BTreeMap, HashMap};
use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use quorate_model::limits::WORKER_BATCH;
use quorate_model::{Key, Name, Outcome, Reason, Ticket, Time, Verdict};
use quorate_protocol::session::Command;
use quorate_protocol::{Grant, HoldDeadlines};
use quorate_worker::clock::{self, LastRenewal};
use quorate_worker::driver::{Finished, INTERRUPTED, Runner};
use quorate_worker::inputs::InputsFetcher;
use quorate_worker::result::{self, CheckedResult};
use serde::Serialize;
use tokio::runtime::Handle;
use tokio::sync::{SetOnce, mpsc};
use tokio::task::AbortHandle;
use tokio_util::task::TaskTracker;
use tracing::{Instrument, info_span, warn};

use crate::attempt::Shared;
use crate::output::{Output, Outputs};
use crate::{Attempt, BoxError, Stopped};

/// Gives the handler's result, or the text of its error.
pub(crate) type Handler =
    Arc<dyn Fn(Attempt) -> BoxFuture<'static, Result<CheckedResult, String>> + Send + Sync>;

pub(crate) fn erase<F, T, E>(function: impl Fn(Attempt) -> F + Send + Sync + 'static) -> Handler
where
    F: Future<Output = Result<T, E>> + Send + 'static,
    T: Serialize,
    E: Into<BoxError>,
{
    Arc::new(move |attempt| {
        let ended = function(attempt).map(|returned| match returned {
            Ok(value) => Ok(encode(&value)),
            Err(error) => Err(describe(&*error.into())),
        });
        ended.boxed()
    })
}

/// `()` and `None` are no result.
fn encode(value: &impl Serialize) -> CheckedResult {
    match serde_json::to_vec(value) {
        Ok(json) if json == b"null" => Ok(None),
        Ok(json) => result::check(&json),
        Err(error) => Err(format!("the result is not JSON: {error}")),
    }
}

fn describe(error: &dyn std::error::Error) -> String {
    let chain = std::iter::successors(Some(error), |&error| error.source());
    Vec::from_iter(chain.map(ToString::to_string)).join(": ")
}

fn describe_panic(panic: Box<dyn Any + Send>) -> String {
    let formatted = panic.downcast_ref::<String>().map(String::as_str);
    match formatted.or(panic.downcast_ref::<&str>().copied()) {
        Some(message) => format!("the handler panicked: {message}"),
        None => "the handler panicked".into(),
    }
}

/// Dropping it drops the future of every handler.
pub(crate) struct Handlers {
    worker: Name,
    by_name: BTreeMap<Name, Handler>,
    runtime: Handle,
    outputs: Arc<Outputs>,
    inputs: Arc<InputsFetcher>,
    renewal: LastRenewal,
    running: HashMap<Ticket, (Attempt, AbortHandle)>,
    /// Counts the handlers that have not returned, for whoever cannot borrow this.
    pub(crate) tasks: TaskTracker,
    ends: (
        mpsc::UnboundedSender<Finished>,
        mpsc::UnboundedReceiver<Finished>,
    ),
}

impl Handlers {
    pub(crate) fn new(
        worker: Name,
        by_name: BTreeMap<Name, Handler>,
        runtime: Handle,
        outputs: Arc<Outputs>,
        inputs: InputsFetcher,
    ) -> Handlers {
        Handlers {
            worker,
            by_name,
            runtime,
            outputs,
            inputs: Arc::new(inputs),
            renewal: LastRenewal::default(),
            running: HashMap::new(),
            tasks: TaskTracker::new(),
            ends: mpsc::unbounded_channel(),
        }
    }

    fn start(&mut self, grant: Grant, deadlines: HoldDeadlines) {
        let ticket = grant.ticket;
        let handler = grant.action.handler();
        let handler = handler.and_then(|handler| self.by_name.get(&handler.name).cloned());
        let span = info_span!("attempt", job = &*grant.job.name, run = %ticket.run, shard = ticket.shard, attempt = ticket.attempt);
        let attempt = Attempt(Arc::new(Shared {
            output: Output::new(self.outputs.clone(), grant.fence),
            grant,
            deadlines,
            renewal: self.renewal.clone(),
            worker: self.worker.clone(),
            inputs: self.inputs.clone(),
            stop: SetOnce::new(),
            is_skipped: false.into(),
        }));
        let outcome = run(handler, attempt.clone());
        let ends = self.ends.0.clone();
        // Nobody listens once the worker has gone.
        let task = outcome.map(move |outcome| drop(ends.send((ticket, outcome))));
        let task = self.tasks.spawn_on(task.instrument(span), &self.runtime);
        self.running.insert(ticket, (attempt, task.abort_handle()));
    }
}

impl Runner for Handlers {
    fn carry_out(&mut self, command: Command) {
        match command {
            Command::Start(grant, deadlines) => self.start(grant, deadlines),
            Command::End {
                ticket,
                by,
                verdict,
            } => {
                if let Some((attempt, _)) = self.running.get(&ticket) {
                    attempt.0.stop.set((Stopped::of(verdict), by)).ok();
                }
            }
            Command::Renew(time) => self.renewal.advance(time),
            // The uploads say when an output may go.
            Command::Release(_) => {}
        }
    }

    async fn finished(&mut self, batch: &mut Vec<Finished>) {
        let known = batch.len();
        self.ends.1.recv_many(batch, WORKER_BATCH).await;
        for (ticket, _) in &batch[known..] {
            self.running.remove(ticket);
        }
    }

    fn running(&self) -> impl Iterator<Item = (&Ticket, &Key)> {
        let running = self.running.iter();
        running.map(|(ticket, (attempt, _))| (ticket, &attempt.0.grant.job))
    }
}

impl Drop for Handlers {
    fn drop(&mut self) {
        for (attempt, task) in self.running.values() {
            attempt
                .0
                .stop
                .set((Stopped::WorkerStopped, clock::now()))
                .ok();
            task.abort();
        }
    }
}

/// Gives `None` if the handler was never called.
async fn run(handler: Option<Handler>, attempt: Attempt) -> Option<Outcome> {
    // A busy runtime may have kept the task waiting for any length of time.
    let started = clock::now();
    if attempt.check_stopped().is_err() {
        return None;
    }
    let call = async {
        let handler = handler.ok_or("this worker has no such handler")?;
        handler(attempt.clone()).await
    };
    let hold_runs_out = async {
        // A worker that has been replaced loses its holds at once.
        let lost_at = match *attempt.0.stop.wait().await {
            (Stopped::WorkerLost, by) => by,
            _ => Time::MAX,
        };
        let ends = || lost_at.min(attempt.0.deadlines.kill_at(attempt.0.renewal.get()));
        while clock::now() < ends() {
            clock::sleep_towards(ends()).await;
        }
    };
    let ended = tokio::select! {
        biased;
        ended = AssertUnwindSafe(call).catch_unwind() => {
            ended.unwrap_or_else(|panic| Err(describe_panic(panic)))
        }
        () = hold_runs_out => Err("quorate: the handler was dropped as its hold ran out".into()),
    };
    let output = &attempt.0.output;
    let (verdict, result) = match ended {
        Ok(_) if attempt.0.is_skipped.load(Ordering::Relaxed) => {
            (Verdict::Skipped(Reason::Declined), None)
        }
        Ok(Ok(result)) => (Verdict::Succeeded, result),
        Ok(Err(cause)) => {
            warn!("the attempt has failed: {cause}");
            output.write_line(&format!("quorate: {cause}"));
            (Verdict::Failed(Reason::BadResult), None)
        }
        Err(error) => {
            warn!("the attempt has failed: {error}");
            output.write_line(&error);
            (Verdict::Failed(Reason::Error), None)
        }
    };
    // Returning early is how a handler obeys a stop, so it is no success.
    let (verdict, result) = match attempt.check_stopped() {
        Ok(()) => (verdict, result),
        Err(_) => (INTERRUPTED, None),
    };
    let (tail, output_bytes) = output.finish();
    Some(Outcome {
        verdict,
        code: None,
        elapsed: clock::now() - started,
        tail,
        output_bytes,
        result,
        retry_after: None,
    })
}
