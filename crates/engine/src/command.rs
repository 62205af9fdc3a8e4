//! What goes into the log, and what applying it answers. Variants are only ever added last.

use std::sync::Arc;

use quorate_model::{
    Calendar, Destination, JobId, Key, Name, Profile, Run, RunId, SignIn, Span, Spec, Ticket, Time,
    Timer, Token, WorkerId,
};
use quorate_protocol::{Caller, Grant, Update, WorkerRejection};
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use super::{AlertMessage, Cursor, Declare, DeclareResult, DeliveryReport, TimerView};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Command {
    /// The leader's clock when it proposed this. It is the only clock that apply sees.
    pub now: Time,
    pub step: CommandKind,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum CommandKind {
    /// A leader's first command. The time since the command before it counts as an outage.
    Begin {
        leader: Name,
    },
    /// The planner's decisions. An empty list only shows that the cluster was up.
    Plan(Vec<Decision>),
    /// A worker has started, come back or changed.
    Join {
        caller: Caller,
        profile: Arc<Profile>,
        draining: bool,
    },
    Update(Update),
    /// A user's call. `by` names the caller, for the record.
    Request {
        by: Name,
        request: Request,
    },
}

/// Each names what it was planned from, and changes nothing if that has moved since.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Decision {
    /// Makes the run of a due time, and moves the cursor past it.
    Fire {
        job: JobId,
        revision: u64,
        due: Time,
        next: Cursor,
        /// Catch-up is paced by starting it this long after the command.
        pause: Span,
        /// By shard.
        workers: SmallVec<[Option<WorkerId>; 2]>,
    },
    /// Moves the cursor without a run. `missed` is the last due time passed over, and their count.
    Advance {
        job: JobId,
        revision: u64,
        from: Cursor,
        to: Cursor,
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
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Request {
    /// Answers `Applied`.
    Apply(Apply),
    /// Answers `Done`, unless the order says otherwise.
    Job {
        job: Key,
        order: JobRequest,
    },
    /// Stops the run's attempts and retries. Answers `Run`.
    Cancel(RunId),
    /// Starts one finished shard again, or all that did not succeed. Answers `Run`.
    Rerun {
        run: RunId,
        shard: Option<u32>,
    },
    /// Refused while a job uses it.
    DeleteCalendar(Key),
    /// Stops expecting a worker that is gone.
    ForgetWorker(Name),
    /// After all clocks ran ahead: plans every job whose cursor is in the future from now.
    /// Answers `Count`.
    RepairCursors,
    /// Refused while a token that has not expired has its name.
    IssueToken(Token),
    RevokeToken(Name),
    /// As `Apply`, but refused if it would touch a calendar, or a job that is not a handler job.
    ApplyHandlers(Apply),
    /// As `JobRequest::Delete`, but refused unless it is a handler job.
    DeleteHandlerJob {
        job: Key,
        condition: Condition,
    },
    /// Ends a session of the token with that digest.
    SignOut {
        token: [u8; 32],
        session: SignIn,
    },
    /// Resumes the jobs that a restore paused. Answers `Count`.
    ResumeRestored,
    /// Answers `Declared`.
    Declare(Declare),
    /// A node offers to send the destination's next message. `courier` names the offer, so that it
    /// can be repeated. Answers `AlertMessage`.
    TakeAlert {
        destination: Arc<Destination>,
        courier: u64,
    },
    /// Answers `Done`, or `GivenUp`.
    AlertSent(DeliveryReport),
}

/// Creates and changes jobs and calendars, all or none.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Apply {
    pub jobs: Vec<Put>,
    pub calendars: Vec<(Key, Arc<Calendar>)>,
    /// Marks the jobs as a file's, so that a later prune may delete them.
    pub from_file: bool,
    /// Deletes the other jobs that came from a file, in these namespaces.
    pub prune: Vec<Name>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Put {
    pub spec: Arc<Spec>,
    /// `None` keeps it as it is.
    pub paused: Option<bool>,
    pub condition: Condition,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum Condition {
    #[default]
    Any,
    Absent,
    Present,
    Revision(u64),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum JobRequest {
    Delete(Condition),
    Pause,
    /// `from` is the first instant that may fire, if that is not now.
    Resume {
        from: Option<Time>,
    },
    /// Answers `Run`: the first one, if the key has been used.
    Trigger {
        payload: Option<Name>,
        idempotency_key: Name,
    },
    /// Ends the holds of lost attempts, on the operator's word that they are dead. Answers `Count`.
    Release {
        shard: Option<u32>,
    },
    /// Queues past due times, leaving out those that ran unless `again`. Answers `Count`.
    Backfill {
        times: Vec<Time>,
        again: bool,
    },
    /// Drops the queued times. Answers `Count`.
    CancelBackfill,
    /// Answers `Timers`.
    PutTimers(Vec<Timer>),
    /// A `version` older than the timer's changes nothing. Answers `Timer`.
    CancelTimer {
        key: Name,
        version: Option<u64>,
    },
    /// Answers `Progress`; the caller repeats it from `resume` until there is none.
    CancelTimers {
        prefix: Name,
        after: Option<Name>,
    },
    /// Runs again the failed and lost timer runs that history holds, among the numbers below
    /// `before`. Answers `Replayed`; the caller repeats it from `resume` until there is none.
    ReplayTimers {
        prefix: Name,
        before: Option<u64>,
    },
}

#[derive(Clone, Debug, PartialEq)]
pub enum Reply {
    Done,
    /// To `Join`, which grants nothing, and to `Update`.
    Worker(Result<Vec<Grant>, WorkerRejection>),
    Request(Result<Answer, Refusal>),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Answer {
    Done,
    Applied(Applied),
    Run {
        id: RunId,
        job: Key,
        run: Arc<Run>,
    },
    Count(u64),
    /// `last` is the last timer of the request, as it now stands.
    Timers {
        created: u64,
        updated: u64,
        unchanged: u64,
        last: Option<TimerView>,
    },
    Timer(TimerView),
    Progress {
        count: u64,
        resume: Option<Name>,
    },
    Replayed {
        count: u64,
        resume: Option<u64>,
    },
    Declared(Vec<DeclareResult>),
    AlertMessage(Option<AlertMessage>),
    GivenUp,
}

/// What an `Apply` does, or would do.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Applied {
    /// In the order of the request.
    pub jobs: Vec<PutResult>,
    pub calendars: Vec<PutResult>,
    pub pruned: Vec<Key>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum PutResult {
    Created,
    Updated,
    Unchanged,
}

/// A request that changed nothing, and why.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, thiserror::Error)]
pub enum Refusal {
    #[error("{0}")]
    NotFound(String),
    #[error("{0}")]
    PreconditionFailed(String),
    /// It is well formed, but something else must change first.
    #[error("{0}")]
    Conflict(String),
    #[error("{0}")]
    TooLarge(String),
    /// One job of an `Apply` is wrong.
    #[error("{message}")]
    Invalid {
        index: usize,
        field: String,
        message: String,
    },
    /// The caller's role does not allow it.
    #[error("{0}")]
    Forbidden(String),
    /// A node's disk is down to its reserve. Apply never gives this, since disks differ.
    #[error("{0}")]
    DiskFull(String),
}

impl Request {
    /// Whether it may change what an HTTP job does at its next due time.
    pub fn bears_on_schedule(&self) -> bool {
        match self {
            Request::Apply(_) | Request::Cancel(_) => true,
            Request::Job { order, .. } => {
                matches!(
                    order,
                    JobRequest::Delete(_) | JobRequest::Pause | JobRequest::Trigger { .. }
                )
            }
            _ => false,
        }
    }

    /// Whether it may add to what no budget bounds.
    pub fn grows(&self) -> bool {
        match self {
            Request::Apply(apply) | Request::ApplyHandlers(apply) => {
                apply.jobs.len() + apply.calendars.len() > 0
            }
            Request::Declare(_) => true,
            Request::Job { order, .. } => {
                matches!(
                    order,
                    JobRequest::PutTimers(_) | JobRequest::Backfill { .. }
                )
            }
            _ => false,
        }
    }
}

impl Decision {
    pub(super) fn job(&self) -> Option<JobId> {
        match self {
            Decision::Fire { job, .. } | Decision::Advance { job, .. } | Decision::Wake(job) => {
                Some(*job)
            }
            Decision::Assign { ticket, .. } => Some(ticket.run.job),
            Decision::Silent { .. } | Decision::Forget(_) => None,
        }
    }
}

impl Refusal {
    pub fn no_job(key: &Key) -> Refusal {
        Refusal::NotFound(format!("there is no job named \"{key}\""))
    }

    pub fn no_run(id: RunId) -> Refusal {
        Refusal::NotFound(format!(
            "there is no run {id}, or history no longer holds it"
        ))
    }
}
