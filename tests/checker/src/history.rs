//! Everything that a trial leaves for the checker. Times are true time unless the cluster gave them.

use std::collections::BTreeMap;
use std::sync::Arc;

use quorate_api::wire;
use quorate_model::{Name, Span, Spec, Time, TimerState};
use serde::{Deserialize, Serialize};

/// How long a fault can still be felt after its end. No worker waits longer for an answer.
pub const FAULT_AFTEREFFECT: Span = Span::seconds(5);

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct History {
    pub calls: Vec<Call>,
    pub executions: Vec<Execution>,
    /// What a receiver sent about each attempt that completes by callback, by its fence. One whose call
    /// arrived has an entry even if nothing was sent.
    pub callbacks: BTreeMap<u64, Vec<Callback>>,
    pub faults: Vec<Fault>,
    /// Of each worker, if they are few enough to fill.
    pub slots: Option<u32>,
    /// The same for HTTP calls, if those have slots of their own.
    pub call_slots: Option<u32>,
    /// How long a cluster with no fault may take to start a shard, or to learn of a result.
    pub latency: Span,
    /// The cluster had so little room for history that any finished run may be gone from it.
    pub trimmed: bool,
    /// Until then the cluster may have run the release of format 1. That tells timers apart by
    /// their exact times, and keeps nothing of a cancel that finds no pending or fired timer.
    pub old_rules_until: Option<Time>,
    /// When the last fault had ended and the last client had stopped writing.
    pub healed: Time,
    /// The cluster's own account at the end, which is what is being judged.
    pub runs: Vec<wire::Run>,
    pub digests: Vec<wire::Digest>,
    /// What the webhook of the jobs with `notify` was told, repeats included.
    pub alerts: Vec<Alert>,
    /// What is wrong with the cluster's state at the end.
    pub mishaps: Vec<String>,
    /// The processes that stopped by themselves, with no fault to explain it.
    pub exits: Vec<String>,
    /// The most bytes of memory that each process held.
    pub memory: BTreeMap<Name, u64>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Alert {
    pub job: Name,
    pub run: String,
    /// It stands for this many runs, and names the newest.
    pub count: Option<u64>,
}

/// What a client asked, and what it was told.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Call {
    pub job: Name,
    pub ask: Ask,
    pub sent: Time,
    pub answered: Time,
    pub told: Told,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Ask {
    /// No two have the same description.
    Put {
        spec: Arc<Spec>,
        paused: Option<bool>,
    },
    Delete,
    /// Brings back the last job that had the name.
    Undelete,
    Pause,
    Resume,
    Get,
    /// The payload is also the idempotency key, so only repeats share it.
    Trigger {
        payload: Name,
    },
    /// Only repeats have the same key and time. The requests about a key all have a version, or none has.
    PutTimer {
        key: Name,
        at: Time,
        expires: Option<Time>,
        version: Option<u64>,
    },
    CancelTimer {
        key: Name,
        version: Option<u64>,
    },
    /// The job's newest few.
    Runs,
    Cancel {
        run: String,
    },
    Rerun {
        run: String,
    },
    /// A request for the job with no token, or a wrong one.
    Intrude {
        token: Option<Name>,
    },
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Told {
    /// It may have taken effect, or may yet.
    Unknown,
    /// It surely had no effect.
    Refused,
    Unauthorized,
    NotFound,
    Done,
    /// After a write, this is a read that followed it.
    Job(Sighting),
    Timer {
        at: Time,
        state: TimerState,
    },
    Runs(Vec<wire::Run>),
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Sighting {
    pub description: Name,
    pub revision: u64,
    pub paused: bool,
}

/// What an attempt recorded of itself.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Execution {
    pub job: Name,
    pub run: String,
    pub due: Time,
    pub shard: u32,
    pub param: Option<Name>,
    pub attempt: u32,
    pub fence: u64,
    pub worker: Name,
    pub timer: Option<Name>,
    pub payload: Option<Name>,
    pub started: Time,
    /// The last moment at which it was surely alive.
    pub alive: Time,
    /// `None` if it did not come to its own end.
    pub succeeded: Option<bool>,
    /// It is an HTTP call, whose times are those at which its receiver saw it come and go.
    pub by_receiver: bool,
    /// The JSON that it was given of its parents.
    pub inputs: Option<String>,
    /// What it reported as its result, which need not be JSON.
    pub result: Option<String>,
}

/// One request in which a receiver said how an attempt ended.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Callback {
    pub succeeded: bool,
    pub sent: Time,
    pub answered: Time,
    pub receipt: Receipt,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Receipt {
    /// It may have counted, or may yet.
    Unknown,
    /// It surely had no effect, and is to be sent again.
    Unavailable,
    Counted,
    /// An earlier one said the same.
    Repeated,
    /// The attempt had ended in another way.
    Conflict,
    NotFound,
    /// No well-formed callback should be answered so.
    Unexpected(String),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Fault {
    pub kind: String,
    pub detail: String,
    pub from: Time,
    pub to: Time,
    /// The workers that it can kill, hold up or cut off from the leader.
    pub struck: Vec<Name>,
    /// It can cost the cluster its leader, or keep the leader from committing.
    pub quorum: bool,
    /// How far ahead it puts a clock that the cluster is allowed to believe.
    pub skew: i64,
}

impl Fault {
    pub fn strikes(&self, worker: &str) -> bool {
        self.struck.iter().any(|struck| **struck == *worker)
    }

    /// Whether it can keep this worker from being heard or answered.
    pub(crate) fn touches(&self, worker: &str) -> bool {
        self.quorum || self.strikes(worker)
    }
}

impl Ask {
    pub fn changes_job(&self) -> bool {
        matches!(
            self,
            Ask::Put { .. } | Ask::Delete | Ask::Undelete | Ask::Pause | Ask::Resume
        )
    }

    pub fn timer(&self) -> Option<&Name> {
        match self {
            Ask::PutTimer { key, .. } | Ask::CancelTimer { key, .. } => Some(key),
            _ => None,
        }
    }

    pub fn version(&self) -> Option<u64> {
        match self {
            Ask::PutTimer { version, .. } | Ask::CancelTimer { version, .. } => *version,
            _ => None,
        }
    }

    /// Whether the cluster promises that a repeat of it does nothing twice.
    pub fn is_repeatable(&self) -> bool {
        self.timer().is_some() || matches!(self, Ask::Trigger { .. })
    }
}

impl Call {
    pub fn may_have_acted(&self) -> bool {
        !matches!(
            self.told,
            Told::Refused | Told::Unauthorized | Told::NotFound
        )
    }

    /// The last moment at which it can have taken effect.
    pub fn latest(&self) -> Time {
        match self.told {
            Told::Unknown => Time::MAX,
            _ => self.answered,
        }
    }

    /// Whether it is this very call, and not a repeat of it.
    pub(crate) fn is(&self, other: &Call) -> bool {
        std::ptr::eq(self, other)
    }

    pub(crate) fn may_precede(&self, other: &Call) -> bool {
        self.sent <= other.latest()
    }

    pub(crate) fn may_lie_between(&self, first: &Call, last: &Call) -> bool {
        first.may_precede(self) && self.may_precede(last) && first.may_precede(last)
    }
}

impl Callback {
    /// It has no answer yet.
    pub fn sent(succeeded: bool, sent: Time) -> Callback {
        Callback {
            succeeded,
            sent,
            answered: Time::MAX,
            receipt: Receipt::Unknown,
        }
    }

    pub(crate) fn may_have_counted(&self) -> bool {
        matches!(self.receipt, Receipt::Counted | Receipt::Unknown)
    }
}

impl Execution {
    pub fn is_scheduled(&self) -> bool {
        self.timer.is_none() && self.payload.is_none()
    }

    pub fn name(&self) -> String {
        format!(
            "attempt {} of shard {} of run {} ({}, due {}, on {} from {} to {})",
            self.attempt,
            self.shard,
            self.run,
            self.job,
            self.due,
            self.worker,
            self.started,
            self.alive
        )
    }
}

impl History {
    /// How far the cluster's time may ever have been from true time.
    pub fn skew(&self) -> Span {
        let each = self.faults.iter().map(|fault| fault.skew.unsigned_abs());
        Span(each.max().unwrap_or(0))
    }

    pub(crate) fn may_follow_old_rules(&self, call: &Call) -> bool {
        self.old_rules_until.is_some_and(|until| call.sent <= until)
    }

    pub fn faults_between(&self, from: Time, to: Time) -> impl Iterator<Item = &Fault> {
        let touches = move |fault: &&Fault| fault.from <= to && from <= fault.to;
        self.faults.iter().filter(touches)
    }

    /// Those that can have been felt between two of the cluster's times.
    pub(crate) fn faults_near(&self, from: Time, to: Time) -> impl Iterator<Item = &Fault> {
        let skew = self.skew();
        self.faults_between(from - skew - FAULT_AFTEREFFECT, to + skew)
    }
}
