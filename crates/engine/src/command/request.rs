//! What users ask for. These types are stored, so variants are only ever added last.

use std::sync::Arc;

use quorate_model::{
    Calendar, Callback, Destination, JobId, Key, Name, Namespace, Pool, RunId, SignIn, SourceFile,
    Span, Spec, Time, Timer, Token, limits,
};
use quorate_protocol::Caller;
use serde::{Deserialize, Serialize};

use crate::alerts::{DeliveryReport, SecretNames};
use crate::audit::Target;
use crate::format::extensible;
use crate::rounds::{RoundAct, RoundRequest};
use crate::timers::new_keys::KeysVersion;

const BULK_TIMERS: usize = 500;
const BULK_JOBS: usize = 200;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Request {
    /// Answers `Applied`.
    Apply(#[serde(with = "extensible")] Apply),
    /// Answers `Done`, unless the job request says otherwise.
    Job {
        job: Key,
        request: JobRequest,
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
    IssueToken(#[serde(with = "extensible")] Token),
    RevokeToken(Name),
    /// As `Apply`, but refused if it would touch a calendar, or a job that is not a handler job.
    ApplyHandlers(#[serde(with = "extensible")] Apply),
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
    Declare(#[serde(with = "extensible")] Declare),
    /// A node offers to send the destination's next message. `sender` is an id for the offer, so that it
    /// can be repeated. Answers `AlertMessage`.
    TakeAlert {
        destination: Arc<Destination>,
        sender: u64,
    },
    /// Answers `Done`, or `GivenUp`.
    AlertSent(DeliveryReport),
    /// Brings back the deleted job with that id, or else the last that had the name.
    Undelete {
        job: Key,
        id: Option<JobId>,
        /// The caller may manage only handler jobs.
        handlers_only: bool,
    },
    /// Adds to the audit log something that was done outside the state, such as a sign-in.
    Audit {
        action: Name,
        target: Target,
    },
    /// Sets the most that the archive may hold.
    SetHistoryBytes(u64),
    /// Ends the holds of a node that has been removed from the cluster, and forgets its worker.
    ForgetNode(Name),
    /// Carries out the request, unless one with this key has been. A repeat gets the first answer.
    Once {
        key: Name,
        request: Box<Request>,
    },
    /// The node that asks says which secrets it has.
    ListSecrets(SecretNames),
    /// Answers `Run` for a trigger, with the first run that it made, and otherwise `Count`.
    Rounds(RoundRequest),
    /// Refused while a job uses it.
    DeletePool(Name),
    /// Carries out the request only if it changes no job but this group's handler jobs.
    WithinGroup {
        group: Name,
        request: Box<Request>,
    },
    /// Lets nothing of a namespace start, or with `*`, of the cluster.
    OpenWindow {
        namespace: Name,
        length: Option<Span>,
    },
    /// Answers `Count`, which is 0 if there was none.
    CloseWindow(Name),
    /// Ends an attempt on its receiver's word. Answers `Count`, which is 0 for a repeat.
    Callback(Callback),
    /// Carries out each as if it had come alone, but callbacks last. Answers `Batch`.
    Batch(Vec<BatchedRequest>),
    /// Ends holds with `release`, and then carries out the request. If that is refused, the holds stay.
    Forced {
        release: Box<Request>,
        request: Box<Request>,
    },
}

/// One of several callers' requests that share a log entry.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct BatchedRequest {
    pub by: Name,
    /// The digest of the caller's token, if the node that took the call may not know of its revocation.
    pub token: Option<[u8; 32]>,
    pub request: Request,
}

/// Creates and changes jobs, calendars, pools and namespaces' settings, all or none.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Apply {
    pub jobs: Vec<Put>,
    pub calendars: Vec<(Key, Arc<Calendar>)>,
    pub namespaces: Vec<(Name, Namespace)>,
    /// Marks the jobs as a file's, and as members of this set.
    pub set: Option<Name>,
    /// Deletes the set's other jobs, in these namespaces.
    pub prune: Vec<Name>,
    #[serde(default)]
    pub pools: Vec<(Name, Pool)>,
    /// The caller may not change a namespace's `slots`, so each keeps what it has when this is applied.
    #[serde(default)]
    pub keeps_slots: bool,
    /// The file that the set's jobs come from.
    #[serde(default)]
    pub source: Option<Arc<SourceFile>>,
    /// Nobody chose the set's name, so another file may share it by accident. Pruning that one's jobs is refused.
    #[serde(default)]
    pub spare_other_sources: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Put {
    pub spec: Arc<Spec>,
    /// `None` leaves a job paused or running as it is.
    pub paused: Option<bool>,
    pub condition: Condition,
}

/// What must be true of the stored job for a write to go ahead.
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
    /// A `version` older than the timer's changes nothing. With a version, an unknown key is
    /// remembered as cancelled. Answers `Timer`.
    CancelTimer {
        key: Name,
        version: Option<u64>,
    },
    /// Answers `Progress`; the caller repeats it from `resume` until there is none.
    CancelTimers {
        prefix: Name,
        after: Option<Name>,
    },
    /// Runs again the failed and lost timer runs of the last 30 days, among the numbers below
    /// `before`. Answers `Replayed`; the caller repeats it from `resume` until there is none.
    ReplayTimers {
        prefix: Name,
        before: Option<u64>,
    },
    /// As `PutTimers`, for keys that differ from each other and that the job did not have at that version.
    PutNewTimers {
        timers: Vec<Timer>,
        unknown_at: KeysVersion,
    },
}

/// The jobs that an application's process says its code has.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Declare {
    pub caller: Caller,
    /// Each with a digest of what the application wrote.
    pub jobs: Vec<(Put, u64)>,
}

impl Request {
    /// What it asks for, without the requests that only wrap another.
    pub(crate) fn inner(&self) -> &Request {
        match self {
            Request::Once { request, .. }
            | Request::WithinGroup { request, .. }
            | Request::Forced { request, .. } => request.inner(),
            request => request,
        }
    }

    /// Whether it may change what an HTTP job does at its next due time, and so could be overtaken by
    /// an early claim.
    pub fn affects_next_firing(&self) -> bool {
        match self.inner() {
            Request::Apply(_) | Request::Cancel(_) | Request::Rounds(_) => true,
            Request::OpenWindow { .. } => true,
            Request::Job { request, .. } => {
                matches!(
                    request,
                    JobRequest::Delete(_) | JobRequest::Pause | JobRequest::Trigger { .. }
                )
            }
            _ => false,
        }
    }

    /// Whether it is one small change to a timer, or a small callback, which may go in a [`Request::Batch`].
    pub fn fits_in_batch(&self) -> bool {
        match self.inner() {
            Request::Job { request, .. } => match request {
                JobRequest::PutTimers(timers) => {
                    matches!(&timers[..], [timer] if timer.weight() <= limits::LARGE_PAYLOAD_BYTES as u64)
                }
                request => matches!(request, JobRequest::CancelTimer { .. }),
            },
            Request::Callback(Callback { tail, result, .. }) => {
                tail.len() + result.as_ref().map_or(0, |result| result.len())
                    <= limits::LARGE_PAYLOAD_BYTES
            }
            _ => false,
        }
    }

    /// Whether it works through so many jobs or timers that applying it takes milliseconds.
    pub(crate) fn is_bulk(&self) -> bool {
        match self.inner() {
            Request::Job {
                request: JobRequest::PutTimers(timers) | JobRequest::PutNewTimers { timers, .. },
                ..
            } => timers.len() >= BULK_TIMERS,
            Request::Apply(apply) | Request::ApplyHandlers(apply) => {
                apply.jobs.len() >= BULK_JOBS || apply.prune.len() + apply.calendars.len() > 0
            }
            Request::Declare(declare) => declare.jobs.len() >= BULK_JOBS,
            Request::Rounds(request) => {
                request
                    .jobs
                    .iter()
                    .map(|job| job.rounds.len())
                    .sum::<usize>()
                    >= BULK_JOBS
            }
            Request::DeletePool(_) | Request::DeleteCalendar(_) => true,
            Request::Job { request, .. } => {
                matches!(
                    request,
                    JobRequest::CancelTimers { .. } | JobRequest::ReplayTimers { .. }
                )
            }
            _ => false,
        }
    }

    /// Whether it may add to the data that no budget bounds, and so is refused on a full disk.
    pub fn needs_disk_space(&self) -> bool {
        match self.inner() {
            Request::Apply(apply) | Request::ApplyHandlers(apply) => {
                apply.jobs.len() + apply.calendars.len() > 0
            }
            Request::Declare(_)
            | Request::Rounds(RoundRequest {
                act: RoundAct::Backfill { .. },
                ..
            }) => true,
            Request::Batch(batch) => batch.iter().any(|each| each.request.needs_disk_space()),
            Request::Job { request, .. } => {
                matches!(
                    request,
                    JobRequest::PutTimers(_)
                        | JobRequest::PutNewTimers { .. }
                        | JobRequest::Backfill { .. }
                )
            }
            _ => false,
        }
    }
}
