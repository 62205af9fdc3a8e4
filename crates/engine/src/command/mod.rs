//! What goes into the log. These types are stored, so variants are only ever added last.

pub(crate) mod reply;
pub(crate) mod request;

use std::sync::Arc;

use quorate_model::{JobId, Name, Profile, Span, Ticket, Time, WorkerId};
use quorate_protocol::{Caller, Update};
use request::Request;
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use crate::cursor::CursorPosition;
use crate::format::extensible;
use crate::rounds::Pairing;
use crate::timers::recurring::NextTime;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Command {
    /// The leader's clock when it proposed this. It is the only clock that apply sees.
    pub now: Time,
    pub kind: CommandKind,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum CommandKind {
    /// A leader's first command. The time since the command before it counts as an outage.
    Begin { leader: Name },
    /// The planner's decisions. An empty list only shows that the cluster was up.
    Plan(Vec<Decision>),
    /// A worker has started, come back or changed.
    Join {
        caller: Caller,
        #[serde(with = "extensible")]
        profile: Arc<Profile>,
        draining: bool,
    },
    /// A worker reports results and claims shards.
    Update(Update),
    /// A user's call. `by` names the caller, for the record.
    Request { by: Name, request: Request },
}

/// What the planner has decided. Each names the state that it was planned from, and changes
/// nothing if that has moved since, so a stale or repeated decision is harmless.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Decision {
    /// Makes the run of a due time, and moves the cursor past it.
    Fire {
        job: JobId,
        revision: u64,
        due: Time,
        next: CursorPosition,
        /// The run starts no sooner than this long after the command, which paces a catch-up.
        start_delay: Span,
        /// The worker of each shard, if one could be found.
        workers: SmallVec<[Option<WorkerId>; 2]>,
    },
    /// Moves the cursor without a run. `missed` is the last due time passed over, and their count.
    Advance {
        job: JobId,
        revision: u64,
        from: CursorPosition,
        to: CursorPosition,
        missed: Option<(Time, u64)>,
    },
    /// One of the job's deadlines has come.
    Wake(JobId),
    /// Gives an unclaimed shard to a worker, or to none.
    Assign {
        ticket: Ticket,
        worker: Option<WorkerId>,
    },
    /// Nothing has been heard from a worker for this long, and its count of contacts was this.
    Silent {
        worker: WorkerId,
        contacts: u64,
        silence: Span,
    },
    /// An application's worker has been gone for long.
    Forget(WorkerId),
    /// Takes one bounded step of expiring what is old, or of making room in the archive.
    Upkeep,
    /// Says which rounds the first notices in a child's inbox are about. `first` is the first one's place.
    Pair {
        job: JobId,
        revision: u64,
        first: u64,
        pairings: Vec<Pairing>,
    },
    /// Gives recurring timers that have fired their next due times.
    Recur { job: JobId, times: Vec<NextTime> },
}

impl Decision {
    /// The one job that it changes, if it needs nothing else of the state.
    pub(crate) fn job(&self) -> Option<JobId> {
        match self {
            Decision::Fire { job, .. }
            | Decision::Advance { job, .. }
            | Decision::Recur { job, .. }
            | Decision::Wake(job) => Some(*job),
            Decision::Assign { ticket, .. } => Some(ticket.run.job),
            Decision::Silent { .. }
            | Decision::Forget(_)
            | Decision::Upkeep
            | Decision::Pair { .. } => None,
        }
    }
}
