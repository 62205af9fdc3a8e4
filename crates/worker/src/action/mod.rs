//! Starts and ends the attempts of one worker.
//!
//! Each attempt that is started comes back once through [`Runner::finished`], and by then nothing
//! of it is running on this host. One that was interrupted, for whatever reason, comes back as
//! lost: only the caller knows why it was ended.
//!
//! An attempt's secrets and inputs are read first. From then on, the secrets are masked in all of
//! its output.

mod http_call;
mod http_request;
mod placeholders;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use anyhow::anyhow;
use futures_util::future::{BoxFuture, try_join};
use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, StreamExt};
use http_call::HttpCalls;
use quorate_api::attempt::uses_of_inputs;
use quorate_model::limits::WORKER_BATCH;
use quorate_model::{Action, Key, Name, Ticket, Time};
use quorate_protocol::session::Command;
use quorate_protocol::{Grant, HoldDeadlines};
use tokio::sync::mpsc;
use tokio_util::sync::{CancellationToken, DropGuard};

pub use crate::attempt::Finished;
use crate::attempt::{Attempt, ReadyAttempt, WorkerContext};
use crate::clock::LastRenewal;
use crate::driver::Runner;
use crate::inputs::{InputsFetcher, InputsSource, Version};
use crate::output::{Mask, OutputStore};
use crate::process::{Commands, raise_open_files};
use crate::secrets::{SecretValues, Secrets};

/// Gives the URL at which an attempt's receiver calls back. Its last part is a credential.
pub type CallbackUrls = Box<dyn Fn(&Grant) -> String + Send + Sync>;

/// The attempts of one worker. Starting and ending never wait, and dropping it kills them all.
pub struct Actions {
    worker: Arc<WorkerContext>,
    secrets: Secrets,
    inputs: Arc<InputsFetcher>,
    /// `None` on a worker that is not a node.
    callback_urls: Option<CallbackUrls>,
    /// The attempts whose secrets or inputs are being read. [`Runner::finished`] begins them, and
    /// not a task, so that [`Actions::end`] cannot come between the reading and the beginning.
    preparing: FuturesUnordered<BoxFuture<'static, Option<ReadyAttempt>>>,
    running: HashMap<Ticket, Running>,
    /// Dropping this clears the cancelled calls from their queues, so it comes after `running`.
    calls: HttpCalls,
    /// `None` on a worker that runs no commands.
    commands: Option<Commands>,
    results: mpsc::UnboundedReceiver<Finished>,
}

struct Running {
    job: Key,
    /// Dropping it cancels an HTTP call, or the reading of an attempt's secrets and inputs.
    cancel_guard: Option<DropGuard>,
}

impl Actions {
    /// With `shell` it starts the watchdog, and fails if it cannot.
    pub async fn open(
        name: Name,
        shell: bool,
        outputs: Arc<OutputStore>,
        secrets: Secrets,
        inputs: InputsSource,
        callback_urls: Option<CallbackUrls>,
    ) -> anyhow::Result<Actions> {
        raise_open_files();
        let (sender, results) = mpsc::unbounded_channel();
        let renewal = LastRenewal::default();
        let commands = match shell {
            true => Some(Commands::open(renewal.clone()).await?),
            false => None,
        };
        Ok(Actions {
            worker: Arc::new(WorkerContext {
                name,
                renewal,
                outputs,
                results: sender,
            }),
            secrets,
            inputs: Arc::new(InputsFetcher::new(inputs)),
            callback_urls,
            preparing: FuturesUnordered::new(),
            running: HashMap::new(),
            calls: HttpCalls::new(),
            commands,
            results,
        })
    }

    pub fn start(&mut self, grant: Grant, deadlines: HoldDeadlines) {
        let running = Running {
            job: grant.job.clone(),
            cancel_guard: None,
        };
        self.running.insert(grant.ticket, running);
        let ready = ReadyAttempt {
            attempt: Attempt::new(self.worker.clone(), &grant),
            grant,
            deadlines,
            secrets: SecretValues::default(),
            inputs: None,
        };
        if ready.grant.action.secrets().next().is_none() && needed_inputs(&ready.grant).is_none() {
            return self.begin(ready);
        }
        let cancellation = self.cancellation(ready.grant.ticket);
        let reading = prepare(
            ready,
            self.secrets.clone(),
            self.inputs.clone(),
            cancellation,
        );
        self.preparing.push(reading.boxed());
    }

    /// An HTTP call is dropped at once. A command gets TERM now, and KILL at `by`.
    pub fn end(&mut self, ticket: Ticket, by: Time) {
        if self.swap_guard(ticket, None).is_some() {
            self.calls.remove_cancelled();
        } else if let Some(commands) = &self.commands {
            commands.end(ticket, by);
        }
    }

    pub fn renew(&self, time: Time) {
        self.worker.renewal.advance(time);
        if let Some(commands) = &self.commands {
            commands.renew(time);
        }
    }

    /// Kills what still runs, and waits for the watchdog to exit.
    pub async fn close(self) {
        if let Some(commands) = self.commands {
            commands.close().await;
        }
    }

    fn begin(&mut self, mut ready: ReadyAttempt) {
        let action = ready.grant.action.clone();
        let callback = (self
            .callback_urls
            .as_ref()
            .filter(|_| action.completes_by_callback()))
        .map(|url_of| url_of(&ready.grant));
        let mut masked = ready.secrets.masked_texts(&action);
        // Whoever reads the output must not be able to end the attempt. A URL may be repeated with its
        // slashes escaped, so only its last part is looked for.
        masked.extend(
            callback
                .as_ref()
                .and_then(|url| url.rsplit('/').next())
                .map(Into::into),
        );
        if !masked.is_empty() {
            ready.attempt.output.mask_with(Mask::new(masked));
        }
        let refusal = match (&*action, &self.commands) {
            (Action::Http(http), _) if http.options().callback && callback.is_none() => {
                "this worker takes no callbacks"
            }
            (Action::Http(http), _) => {
                let cancellation = self.cancellation(ready.grant.ticket);
                return self.calls.start(ready, http, callback, cancellation);
            }
            (Action::Process(process), Some(commands)) => return commands.start(ready, process),
            (Action::Process(_), None) => "this worker runs no commands: it lacks `shell = true`",
            (Action::Handler(_), _) => "this worker serves no handlers",
        };
        tokio::spawn(ready.attempt.fail(refusal.into()));
    }

    /// A token that [`Actions::end`] cancels.
    fn cancellation(&mut self, ticket: Ticket) -> CancellationToken {
        let token = CancellationToken::new();
        self.swap_guard(ticket, Some(token.clone().drop_guard()));
        token
    }

    fn swap_guard(&mut self, ticket: Ticket, guard: Option<DropGuard>) -> Option<DropGuard> {
        std::mem::replace(&mut self.running.get_mut(&ticket)?.cancel_guard, guard)
    }
}

impl Runner for Actions {
    fn carry_out(&mut self, command: Command) {
        match command {
            Command::Start(grant, deadlines) => self.start(grant, deadlines),
            Command::End { ticket, by, .. } => self.end(ticket, by),
            Command::Renew(time) => self.renew(time),
            Command::Release(fence) => self.worker.outputs.release(fence),
        }
    }

    fn set_leader_time(&mut self, time: Duration) {
        self.calls.set_leader_time(time);
    }

    async fn finished(&mut self, batch: &mut Vec<Finished>) {
        let known = batch.len();
        loop {
            let read = tokio::select! {
                Some(read) = self.preparing.next(), if !self.preparing.is_empty() => read,
                _ = self.results.recv_many(batch, WORKER_BATCH) => break,
            };
            if let Some(ready) = read {
                self.swap_guard(ready.grant.ticket, None);
                self.begin(ready);
            }
        }
        for (ticket, _) in &batch[known..] {
            self.running.remove(ticket);
        }
    }

    fn running(&self) -> impl Iterator<Item = (&Ticket, &Key)> {
        self.running
            .iter()
            .map(|(ticket, each)| (ticket, &each.job))
    }
}

/// `None` if the run has no parents, or its action has no use for what they gave.
fn needed_inputs(grant: &Grant) -> Option<Version> {
    let version = (grant.ticket.run, grant.inputs?);
    (uses_of_inputs(&grant.action, grant.payload.is_some()) > 0).then_some(version)
}

/// Gives `None` if the attempt has been reported instead, as cancelled or failed.
async fn prepare(
    mut ready: ReadyAttempt,
    secrets: Secrets,
    fetcher: Arc<InputsFetcher>,
    cancellation: CancellationToken,
) -> Option<ReadyAttempt> {
    let (action, needed) = (ready.grant.action.clone(), needed_inputs(&ready.grant));
    let reading = async {
        if action.secrets().next().is_some() {
            ready.secrets = SecretValues::read(secrets, action).await?;
        }
        anyhow::Ok(())
    };
    let fetching = async {
        if let Some(version) = needed {
            let fetched = fetcher.fetch(version).await;
            ready.inputs =
                Some(fetched.map_err(|cause| anyhow!("cannot get its inputs: {cause}"))?);
        }
        Ok(())
    };
    let prepared = tokio::select! {
        biased;
        () = cancellation.cancelled() => None,
        prepared = try_join(reading, fetching) => Some(prepared),
    };
    match prepared {
        Some(Ok(_)) => return Some(ready),
        Some(Err(error)) => {
            let worker = &ready.attempt.worker.name;
            let cause = format!("not started on worker {worker}: {error:#}");
            ready.attempt.fail(cause).await;
        }
        None => ready.attempt.disown(),
    }
    None
}
