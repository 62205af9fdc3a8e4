//! What a worker and the leader say to each other. Only the worker dials.
//!
//! A worker keeps one [`Poll`] open at all times, and at most one [`Update`].
//!
//! 1. A poll is the heartbeat. Its answer brings offers, and names attempts to stop.
//! 2. The worker claims the offers that it can start now, in an update.
//! 3. The answer comes once the claims are committed. The worker starts what was granted, if the
//!    hold has not run out meanwhile, and otherwise disowns it.
//! 4. Results go in a later update.
//!
//! An update that gets no answer may or may not have been committed, so all that it held is sent
//! again, under a higher sequence number. Each answer renews the worker's lease, counted from when
//! the request was *sent*.

mod deadlines;
mod linger;
mod offers;
pub mod session;

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

pub use deadlines::HoldDeadlines;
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
    /// It claims nothing more.
    pub draining: bool,
    /// How long the leader may hold this poll. A worker keeps it under a fifth of its shortest hold.
    pub wait: Span,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Work {
    pub offers: Vec<Offer>,
    /// Repeated in every answer until the attempt is reported.
    pub stops: Vec<Ticket>,
    /// The leader's wall clock as it answered, since the Unix epoch. It times [`Grant::opens`].
    pub clock: Option<Duration>,
}

/// Made again each second while it stands, so a worker may forget one that it has no room for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Offer {
    pub ticket: Ticket,
    /// It is a timer's: it waits behind other offers, and uses only `Profile::timer_slots`.
    pub timer: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Update {
    pub caller: Caller,
    /// Higher at every sending, repeats included, so that a late copy changes nothing.
    pub sequence: u64,
    /// Applied before the claims.
    pub reports: Vec<(Ticket, Outcome)>,
    /// Granted, but surely never started.
    pub disowned: Vec<Ticket>,
    pub claims: Vec<Ticket>,
    /// The worker has ended all its attempts, and this is its last word.
    pub leaving: bool,
}

/// Leave to start an attempt. A claim that the answer has no grant for was refused.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Grant {
    pub ticket: Ticket,
    pub fence: Fence,
    pub hold: Hold,
    pub job: Key,
    pub action: Arc<Action>,
    pub timeout: Option<Span>,
    pub due: Time,
    /// It was claimed early, and starts once the leader's clock has reached this.
    pub opens: Option<Time>,
    pub shards: u32,
    pub param: Option<Name>,
    /// The timer's key and version.
    pub timer: Option<(Name, u64)>,
    pub payload: Option<Name>,
    /// It was triggered by hand or by its parents, so its due time alone does not tell it from other runs.
    pub manual: bool,
    /// Its result must not wait for a batch: until that is in, the job's next run may be skipped.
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
    /// Worth trying again: after a restart, the last process counts as alive for a moment.
    #[error("another process is still running under this worker's name")]
    NameTaken,
    /// The worker ends its attempts at once, forgets their results, and goes on as a new incarnation.
    #[error("this worker was replaced or forgotten while it was cut off")]
    Replaced,
    #[error("the cluster has reached its limit of workers")]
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
        let plain = |text| utf8_percent_encode(text, ESCAPED);
        let (namespace, name) = (plain(&self.job.namespace), plain(&self.job.name));
        let (due, shard) = (self.due, self.ticket.shard);
        match &self.timer {
            Some((key, _)) => write!(f, "{namespace}/{name}/timer/{}/{due}/{shard}", plain(key)),
            None if self.manual => write!(f, "{namespace}/{name}/run/{}/{shard}", self.ticket.run),
            None => write!(f, "{namespace}/{name}/{due}/{shard}"),
        }
    }
}
