//! Every change that can be asked of the state, each with the type of its answer.
//!
//! The log stores all requests as one enum, and the engine answers them with another. Each
//! function here pairs a request with the one kind of answer that the engine gives to it. The
//! variants of [`Request`] and [`JobRequest`] say what the requests do.

use std::sync::Arc;

use quorate_engine::{
    AlertMessage, Answer, Applied, Apply, Condition, Declare, DeclareResult, DeliveryReport,
    JobRequest, Request, RoundRequest, Target, TimerView,
};
use quorate_model::{
    Callback, Destination, JobId, Key, Name, Run, RunId, SignIn, Span, Time, Timer, Token,
};

/// A request whose answer is an `A`. It does nothing until it is given to `Cluster::write`.
#[derive(Clone)]
#[must_use]
pub(crate) struct Write<A> {
    pub(super) request: Request,
    /// Gives `None` for an answer of another kind.
    pub(super) unpack: fn(Answer) -> Option<A>,
}

impl<A> Write<A> {
    /// With a group, the write is refused if it would change another's job.
    pub(crate) fn within(self, group: Option<Name>) -> Write<A> {
        let Some(group) = group else { return self };
        let request = Box::new(self.request);
        Write {
            request: Request::WithinGroup { group, request },
            ..self
        }
    }

    /// With a release, the write first ends those holds, unless it is refused.
    pub(crate) fn forced(self, release: Option<Write<u64>>) -> Write<A> {
        let Some(release) = release else { return self };
        let (release, request) = (Box::new(release.request), Box::new(self.request));
        Write {
            request: Request::Forced { release, request },
            ..self
        }
    }

    /// With a key, a repeat of the write does nothing, and gets the first answer.
    pub(crate) fn once(self, key: Option<Name>) -> Write<A> {
        let Some(key) = key else { return self };
        let request = Box::new(self.request);
        Write {
            request: Request::Once { key, request },
            ..self
        }
    }
}

/// A run as the write left it.
pub(crate) struct WrittenRun {
    pub id: RunId,
    pub job: Key,
    pub run: Arc<Run>,
}

pub(crate) struct TimerCounts {
    pub created: u64,
    pub updated: u64,
    pub unchanged: u64,
}

pub(crate) struct WrittenTimer {
    pub is_new: bool,
    pub timer: TimerView,
}

/// One step of a bulk change. The caller repeats the write from `resume` until that is `None`.
pub(crate) struct Progress<P> {
    pub count: u64,
    pub resume: Option<P>,
}

#[derive(Clone, PartialEq)]
pub(crate) enum ReportResult {
    Recorded,
    /// The delivery failed, and the message will not be tried again.
    GivenUp,
}

/// Builds a [`Write`] from a request and the pattern of its answer.
macro_rules! expecting {
    ($request:expr, $pattern:pat => $value:expr) => {
        Write {
            request: $request,
            unpack: |answer| match answer {
                $pattern => Some($value),
                _ => None,
            },
        }
    };
}

fn for_job(job: Key, request: JobRequest) -> Request {
    Request::Job { job, request }
}

fn expecting_done(request: Request) -> Write<()> {
    expecting!(request, Answer::Done => ())
}

fn expecting_count(request: Request) -> Write<u64> {
    expecting!(request, Answer::Count(count) => count)
}

fn expecting_run(request: Request) -> Write<WrittenRun> {
    expecting!(request, Answer::Run { id, job, run } => WrittenRun { id, job, run })
}

pub(crate) fn apply(apply: Apply) -> Write<Applied> {
    let request = Request::Apply(apply);
    expecting!(request, Answer::Applied(applied) => applied)
}

pub(crate) fn apply_handlers(apply: Apply) -> Write<Applied> {
    let request = Request::ApplyHandlers(apply);
    expecting!(request, Answer::Applied(applied) => applied)
}

pub(crate) fn declare(declare: Declare) -> Write<Vec<DeclareResult>> {
    let request = Request::Declare(declare);
    expecting!(request, Answer::Declared(results) => results)
}

pub(crate) fn delete_job(job: Key, condition: Condition) -> Write<()> {
    expecting_done(for_job(job, JobRequest::Delete(condition)))
}

pub(crate) fn delete_handler_job(job: Key, condition: Condition) -> Write<()> {
    expecting_done(Request::DeleteHandlerJob { job, condition })
}

pub(crate) fn undelete(job: Key, id: Option<JobId>, handlers_only: bool) -> Write<()> {
    expecting_done(Request::Undelete {
        job,
        id,
        handlers_only,
    })
}

/// Answers 0 for a repeat.
pub(crate) fn call_back(callback: Callback) -> Write<u64> {
    expecting_count(Request::Callback(callback))
}

pub(crate) fn delete_pool(pool: Name) -> Write<()> {
    expecting_done(Request::DeletePool(pool))
}

pub(crate) fn delete_calendar(calendar: Key) -> Write<()> {
    expecting_done(Request::DeleteCalendar(calendar))
}

pub(crate) fn pause(job: Key) -> Write<()> {
    expecting_done(for_job(job, JobRequest::Pause))
}

pub(crate) fn resume(job: Key, from: Option<Time>) -> Write<()> {
    expecting_done(for_job(job, JobRequest::Resume { from }))
}

pub(crate) fn trigger(job: Key, payload: Option<Name>, idempotency_key: Name) -> Write<WrittenRun> {
    expecting_run(for_job(
        job,
        JobRequest::Trigger {
            payload,
            idempotency_key,
        },
    ))
}

/// Gives the run of the round's first job.
pub(crate) fn trigger_round(request: RoundRequest) -> Write<WrittenRun> {
    expecting_run(Request::Rounds(request))
}

/// Backfills or re-runs, and gives how many steps will run.
pub(crate) fn act_on_rounds(request: RoundRequest) -> Write<u64> {
    expecting_count(Request::Rounds(request))
}

pub(crate) fn release_holds(job: Key, shard: Option<u32>) -> Write<u64> {
    expecting_count(for_job(job, JobRequest::Release { shard }))
}

pub(crate) fn backfill(job: Key, times: Vec<Time>, again: bool) -> Write<u64> {
    expecting_count(for_job(job, JobRequest::Backfill { times, again }))
}

pub(crate) fn cancel_backfill(job: Key) -> Write<u64> {
    expecting_count(for_job(job, JobRequest::CancelBackfill))
}

pub(crate) fn cancel_run(run: RunId) -> Write<WrittenRun> {
    expecting_run(Request::Cancel(run))
}

pub(crate) fn rerun(run: RunId, shard: Option<u32>) -> Write<WrittenRun> {
    expecting_run(Request::Rerun { run, shard })
}

pub(crate) fn put_timer(job: Key, timer: Timer) -> Write<WrittenTimer> {
    let request = for_job(job, JobRequest::PutTimers(vec![timer]));
    expecting!(request, Answer::Timers { created, last: Some(timer), .. } => {
        WrittenTimer { is_new: created > 0, timer }
    })
}

pub(crate) fn put_timers(job: Key, mut timers: Vec<Timer>) -> Write<TimerCounts> {
    // Apply takes them in this order, and need not then sort them on every node.
    timers.sort_by(|a, b| a.key().cmp(b.key()));
    let request = for_job(job, JobRequest::PutTimers(timers));
    expecting!(request, Answer::Timers { created, updated, unchanged, .. } => {
        TimerCounts { created, updated, unchanged }
    })
}

pub(crate) fn cancel_timer(job: Key, key: Name, version: Option<u64>) -> Write<TimerView> {
    let request = for_job(job, JobRequest::CancelTimer { key, version });
    expecting!(request, Answer::Timer(timer) => timer)
}

pub(crate) fn cancel_timers(job: Key, prefix: Name, after: Option<Name>) -> Write<Progress<Name>> {
    let request = for_job(job, JobRequest::CancelTimers { prefix, after });
    expecting!(request, Answer::Progress { count, resume } => Progress { count, resume })
}

pub(crate) fn replay_timers(job: Key, prefix: Name, before: Option<u64>) -> Write<Progress<u64>> {
    let request = for_job(job, JobRequest::ReplayTimers { prefix, before });
    expecting!(request, Answer::Replayed { count, resume } => Progress { count, resume })
}

pub(crate) fn forget_worker(name: Name) -> Write<()> {
    expecting_done(Request::ForgetWorker(name))
}

pub(crate) fn repair_cursors() -> Write<u64> {
    expecting_count(Request::RepairCursors)
}

pub(crate) fn resume_restored() -> Write<u64> {
    expecting_count(Request::ResumeRestored)
}

pub(crate) fn issue_token(token: Token) -> Write<()> {
    expecting_done(Request::IssueToken(token))
}

pub(crate) fn revoke_token(name: Name) -> Write<()> {
    expecting_done(Request::RevokeToken(name))
}

pub(crate) fn sign_out(token: [u8; 32], session: SignIn) -> Write<()> {
    expecting_done(Request::SignOut { token, session })
}

pub(crate) fn audit(action: Name, target: Target) -> Write<()> {
    expecting_done(Request::Audit { action, target })
}

pub(crate) fn list_secrets(names: quorate_engine::SecretNames) -> Write<()> {
    expecting_done(Request::ListSecrets(names))
}

pub(crate) fn take_alert(
    destination: Arc<Destination>,
    sender: u64,
) -> Write<Option<AlertMessage>> {
    let request = Request::TakeAlert {
        destination,
        sender,
    };
    expecting!(request, Answer::AlertMessage(message) => message)
}

pub(crate) fn report_alert(report: DeliveryReport) -> Write<ReportResult> {
    Write {
        request: Request::AlertSent(report),
        unpack: |answer| match answer {
            Answer::Done => Some(ReportResult::Recorded),
            Answer::GivenUp => Some(ReportResult::GivenUp),
            _ => None,
        },
    }
}

pub(crate) fn open_window(namespace: Name, length: Option<Span>) -> Write<()> {
    expecting_done(Request::OpenWindow { namespace, length })
}

pub(crate) fn close_window(namespace: Name) -> Write<u64> {
    expecting_count(Request::CloseWindow(namespace))
}
