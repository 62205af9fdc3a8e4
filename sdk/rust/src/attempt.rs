//! What a handler is given.

use std::collections::BTreeMap;
use std::fmt::{self, Display};
use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use jiff::ZonedDateTime;
use jiff::tz::TimeZone;
use quorate_model::{Reason, RunState, Time, Verdict};
use quorate_protocol::{Grant, HoldDeadlines};
use quorate_worker::clock::{self, LastRenewal};
use quorate_worker::inputs::InputsFetcher;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use tokio::sync::SetOnce;

use crate::Error;
use crate::output::Output;

/// One try at one shard of one run. Clones are cheap, and may go to other tasks and threads.
#[derive(Clone)]
pub struct Attempt(pub(crate) Arc<Shared>);

pub(crate) struct Shared {
    pub(crate) grant: Grant,
    pub(crate) deadlines: HoldDeadlines,
    pub(crate) renewal: LastRenewal,
    pub(crate) worker: quorate_model::Name,
    pub(crate) output: Output,
    pub(crate) inputs: Arc<InputsFetcher>,
    /// Why it was told to stop, and when the session would kill it.
    pub(crate) stop: SetOnce<(Stopped, Time)>,
    pub(crate) is_skipped: AtomicBool,
}

/// Why an attempt was told to stop. It is recorded with this cause, whatever its handler then returns.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Stopped {
    /// Its run was cancelled.
    #[error("the run was cancelled")]
    Cancelled,
    /// The job's `timeout` has passed.
    #[error("the attempt timed out")]
    Timeout,
    /// The worker was replaced, or has been cut off for nearly as long as its hold.
    #[error("the worker has lost touch with the cluster")]
    WorkerLost,
    /// The drain ran out, or the worker was dropped.
    #[error("the worker is stopping")]
    WorkerStopped,
}

/// What one parent's run gave.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Input {
    state: RunState,
    // As text, a number keeps every digit.
    results: Vec<Box<RawValue>>,
}

impl Attempt {
    /// The job's name.
    pub fn job(&self) -> &str {
        &self.0.grant.job.name
    }

    /// The job's namespace.
    pub fn namespace(&self) -> &str {
        &self.0.grant.job.namespace
    }

    /// The run's id.
    pub fn run(&self) -> String {
        self.0.grant.ticket.run.to_string()
    }

    /// The due time in the job's zone, however late the attempt starts.
    pub fn due(&self) -> ZonedDateTime {
        let zone = quorate_schedule::zone(self.timezone());
        (self.0.grant.due.timestamp()).to_zoned_datetime(zone.unwrap_or(TimeZone::UTC))
    }

    /// The IANA name or the offset of the job's zone.
    pub fn timezone(&self) -> &str {
        &self.0.grant.timezone
    }

    /// From 0.
    pub fn shard(&self) -> u32 {
        self.0.grant.ticket.shard
    }

    /// How many shards the run has.
    pub fn shards(&self) -> u32 {
        self.0.grant.shards
    }

    /// This shard's parameter.
    pub fn shard_param(&self) -> Option<&str> {
        self.0.grant.param.as_deref()
    }

    /// The job's own parameter, which is the same for all shards.
    pub fn param(&self) -> Option<&str> {
        self.0.grant.action.handler()?.param.as_deref()
    }

    /// From 1. It rises with each retry.
    pub fn number(&self) -> u32 {
        self.0.grant.ticket.attempt
    }

    /// Rises with every attempt in the cluster, so a store can refuse the writes of an older one.
    pub fn fence(&self) -> u64 {
        self.0.grant.fence.0
    }

    /// The same for all attempts of one shard of one due time or timer.
    pub fn idempotency_key(&self) -> String {
        self.0.grant.idempotency_key()
    }

    /// The timer's or the trigger's payload.
    pub fn payload(&self) -> Option<&str> {
        self.0.grant.payload.as_deref()
    }

    /// The key of the timer that made the run.
    pub fn timer(&self) -> Option<&str> {
        self.0.grant.timer.as_ref().map(|(key, _)| &**key)
    }

    /// The version of the timer that made the run.
    pub fn timer_version(&self) -> Option<u64> {
        self.0.grant.timer.as_ref().map(|(_, version)| *version)
    }

    /// This worker's name.
    pub fn worker(&self) -> &str {
        &self.0.worker
    }

    /// Adds a line to the output that `quorate logs` shows. This never waits.
    pub fn log(&self, line: impl Display) {
        self.0.output.write(format!("{line}\n").as_bytes());
    }

    /// Says that there is nothing to do, and adds the reason to the output. If the handler then returns `Ok`,
    /// its shard ends as `skipped`, with no result, retry or alert.
    pub fn skip(&self, reason: impl Display) {
        self.0.output.write_line(&reason.to_string());
        self.0.is_skipped.store(true, Ordering::Relaxed);
    }

    /// Fails once the attempt has been told to stop. Call it between the steps of long work.
    pub fn check_stopped(&self) -> Result<(), Stopped> {
        // After the process was frozen, a handler may wake before the worker's thread has seen the time.
        let (deadlines, renewed) = (self.0.deadlines, self.0.renewal.get());
        if deadlines.end_at(renewed) <= clock::now() {
            let lost = (Stopped::WorkerLost, deadlines.kill_at(renewed));
            self.0.stop.set(lost).ok();
        }
        self.0.stop.get().map_or(Ok(()), |(cause, _)| Err(*cause))
    }

    /// Waits until the attempt is told to stop.
    pub async fn stopped(&self) -> Stopped {
        self.0.stop.wait().await.0
    }

    /// Runs `work`, and drops it if the attempt is told to stop first.
    pub async fn until_stopped<T>(&self, work: impl Future<Output = T>) -> Result<T, Stopped> {
        tokio::select! {
            biased;
            cause = self.stopped() => Err(cause),
            done = work => self.check_stopped().map(|()| done),
        }
    }

    /// What the run's parents gave, by their names. It waits through an outage, until it is told to stop.
    pub async fn inputs(&self) -> Result<BTreeMap<String, Input>, Error> {
        let Some(version) = self.0.grant.inputs else {
            return Ok(BTreeMap::new());
        };
        let fetching = self.0.inputs.fetch((self.0.grant.ticket.run, version));
        let described = |cause: &dyn Display| format!("cannot get the inputs: {cause}");
        match self.until_stopped(fetching).await {
            Ok(Ok(inputs)) => serde_json::from_str(inputs.json())
                .map_err(|cause| Error::Invalid(described(&cause))),
            Ok(Err(cause)) => Err(Error::Invalid(described(&cause))),
            Err(cause) => Err(Error::Unavailable {
                cause: described(&cause),
                in_doubt: false,
            }),
        }
    }
}

/// Writes to the attempt's output, and never waits.
impl io::Write for &Attempt {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.output.write(bytes);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl fmt::Debug for Attempt {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        (f.debug_struct("Attempt"))
            .field("job", &self.job())
            .field("run", &self.run())
            .field("shard", &self.shard())
            .field("number", &self.number())
            .finish_non_exhaustive()
    }
}

impl Stopped {
    pub(crate) fn of(verdict: Verdict) -> Stopped {
        match verdict {
            Verdict::Failed(Reason::Timeout) => Stopped::Timeout,
            Verdict::Lost(Reason::WorkerStopped) => Stopped::WorkerStopped,
            Verdict::Lost(_) => Stopped::WorkerLost,
            _ => Stopped::Cancelled,
        }
    }
}

impl Input {
    /// How the parent's run ended.
    pub fn state(&self) -> RunState {
        self.state
    }

    /// One for each of its shards. A shard that gave none has `null`, which an `Option` can take.
    pub fn results<T: DeserializeOwned>(&self) -> serde_json::Result<Vec<T>> {
        let results = self.results.iter();
        results
            .map(|each| serde_json::from_str(each.get()))
            .collect()
    }
}
