//! The requests and answers. Nodes store and exchange them as positional bincode, so the order of
//! fields and variants is part of the format.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use quorate_model::{Action, Fence, Hold, Key, Name, Outcome, Profile, Span, Ticket, Time};
use serde::{Deserialize, Serialize};

/// The longest that the leader holds a poll with nothing to say.
pub const LONGEST_WAIT: Span = Span(500);
/// A scheduled HTTP call may be claimed this long before its time, so that the commit is over by
/// then. It is kept short, since an attempt is in doubt from its claim on.
pub const CLAIM_LEAD: Span = Span(10);

/// One process of a worker.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Caller {
    pub worker: Name,
    /// Random, drawn when the process starts.
    pub incarnation: u64,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Poll {
    pub caller: Caller,
    pub profile: Arc<Profile>,
    /// The worker is shutting down, and claims nothing more.
    pub draining: bool,
    /// How long the leader may hold this poll. A worker keeps it under a fifth of its shortest hold.
    pub wait: Span,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Work {
    pub offers: Vec<Offer>,
    /// Repeated in every answer until the attempt is reported.
    pub stops: Vec<Ticket>,
    /// The leader's wall clock as it answered, since the Unix epoch. [`Grant::opens`] is by this clock.
    pub clock: Option<Duration>,
}

/// An attempt that the worker may claim. The leader repeats it each second while it stands, so
/// a worker may forget one that it has no room for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Offer {
    pub ticket: Ticket,
    /// A timer's offer waits behind other offers, and uses only `timer_slots`.
    pub timer: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Update {
    pub caller: Caller,
    /// Higher at every sending, repeats included, so that a late copy changes nothing.
    pub sequence: u64,
    /// The leader applies these before the claims.
    pub reports: Vec<(Ticket, Outcome)>,
    /// Attempts that were granted, but surely never started.
    pub disowned: Vec<Ticket>,
    pub claims: Vec<Ticket>,
    /// The worker has ended all its attempts, and this is its final update.
    pub leaving: bool,
}

/// Permission to start an attempt. A claim that the answer has no grant for was refused.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Grant {
    pub ticket: Ticket,
    pub fence: Fence,
    pub hold: Hold,
    pub job: Key,
    pub action: Arc<Action>,
    pub timeout: Option<Span>,
    pub due: Time,
    /// The job's.
    pub timezone: Name,
    /// Set if the run has parents, whose results the worker asks for. It changes if they may have.
    pub inputs: Option<Time>,
    /// Set if the attempt was claimed early. It starts once the leader's clock has reached this.
    pub opens: Option<Time>,
    pub shards: u32,
    pub param: Option<Name>,
    /// The timer's key and version.
    pub timer: Option<(Name, u64)>,
    pub payload: Option<Name>,
    /// The run's due time does not tell it from others, as for one that was triggered by hand.
    pub manual: bool,
    /// Some job runs after this one, and may read its result.
    pub has_children: bool,
    /// The result must not wait for a batch: until it is in, the job's next run may be skipped.
    pub prompt: bool,
}

/// Part of an attempt's output.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Chunk {
    pub bytes: Vec<u8>,
    /// The offset to read from next.
    pub next: u64,
    /// Nothing follows these bytes, now or later.
    pub finished: bool,
}

/// Why the leader will not serve a worker.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
pub enum WorkerRejection {
    /// It is worth trying again: after a restart, the last process counts as alive for a moment.
    #[error("another process is still running under this worker's name")]
    NameTaken,
    /// The worker ends its attempts at once, forgets their results, and goes on as a new incarnation.
    #[error("this worker was replaced or forgotten while it was cut off")]
    Replaced,
    #[error("the cluster has reached its limit of workers, or of their handlers")]
    Full,
    /// It counts as no answer: the worker sends the update again, under a higher number.
    #[error("this update's sequence number has been used")]
    Repeated,
    #[error(
        "this name belongs to a node, or to another token's worker; choose another, or free it with `quorate workers forget`"
    )]
    NotYours,
}

impl Grant {
    /// The same for all attempts of one shard of one due time or timer. ASCII only.
    pub fn idempotency_key(&self) -> String {
        fmt::from_fn(|f| self.write_idempotency_key(f)).to_string()
    }

    pub fn write_idempotency_key(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
        const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');
        let escape = |text| utf8_percent_encode(text, ESCAPED);
        let (namespace, name) = (escape(&self.job.namespace), escape(&self.job.name));
        let (due, shard) = (self.due, self.ticket.shard);
        match &self.timer {
            Some((key, _)) => write!(f, "{namespace}/{name}/timer/{}/{due}/{shard}", escape(key)),
            None if self.manual => write!(f, "{namespace}/{name}/run/{}/{shard}", self.ticket.run),
            None => write!(f, "{namespace}/{name}/{due}/{shard}"),
        }
    }
}
