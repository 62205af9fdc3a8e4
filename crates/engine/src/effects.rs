//! What applying a command did, in the order in which it happened.
//!
//! The rules for jobs and workers only describe what happened. Apply then feeds the list to the
//! parts of the state that follow from it: the event log, the alert outbox, the audit log and the
//! totals. It then hands the list to the driver. Every replica gets the same list, and gets it again when it replays its log.

use std::sync::Arc;

use quorate_model::{Alert, Destination, Key, Name, Run, RunId, Span, Time, Verdict};

use crate::audit::AuditEntry;
use crate::history::changes::Change;

#[derive(Clone, Debug, PartialEq)]
pub enum Effect {
    /// Someone edited, paused or otherwise acted on a job.
    JobChanged {
        job: Key,
        change: Change,
    },
    /// The first attempt of any of the run's shards was claimed.
    RunStarted {
        job: Key,
        run: RunId,
        due: Time,
    },
    /// A shard's first attempt was claimed, this long after it should have started.
    ShardStarted {
        cause: TimedCause,
        late: Span,
    },
    RunFinished {
        job: Key,
        id: RunId,
        run: Arc<Run>,
        verdict: Verdict,
    },
    AlertRaised {
        destination: Arc<Destination>,
        alert: Alert,
    },
    WorkerUp(Name),
    WorkerDown(Name),
    LeaderElected(Name),
    /// A finished run, given as it was, is to run again.
    RunReopened {
        job: Key,
        run: Box<Run>,
    },
    /// Someone did something that is not among a job's changes.
    Audited(Box<AuditEntry>),
}

impl Effect {
    pub(crate) fn reopened(job: &Key, run: &Run) -> Effect {
        let (job, run) = (job.clone(), Box::new(run.clone()));
        Effect::RunReopened { job, run }
    }
}

/// The causes of runs that have a time to start at, and so can be late.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TimedCause {
    Schedule,
    Timer,
}

impl TimedCause {
    pub const BOTH: [TimedCause; 2] = [TimedCause::Schedule, TimedCause::Timer];

    /// The name by which the metrics know it.
    pub fn label(self) -> &'static str {
        match self {
            TimedCause::Schedule => "schedule",
            TimedCause::Timer => "timer",
        }
    }
}
