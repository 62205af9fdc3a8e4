//! Sends each of users' requests to the code that carries it out, and shapes the answer.

use std::sync::Arc;

use quorate_model::{ADMIN, Key, Manual, Name, RunId, Span, Time, Timer, limits};

use crate::answers::Remembered;
use crate::audit::Target;
use crate::command::reply::Answer;
use crate::command::request::{JobRequest, Request};
use crate::context::ApplyContext;
use crate::jobs::job::Job;
use crate::refusal::Refusal;
use crate::state::State;
use crate::timers::new_keys::KeysVersion;
use crate::timers::requests::PutCounts;

impl State {
    pub(super) fn request(&mut self, by: &Name, request: Request) -> Result<Answer, Refusal> {
        let now = self.context.now;
        let done = |()| Answer::Done;
        match request {
            Request::Apply(apply) => self.apply_jobs(by, apply).map(Answer::Applied),
            Request::Job { job, request } => self.job_request(&job, request, by),
            Request::Cancel(id) => self.change_run(id, |job, context| {
                job.cancel(id, by, context);
                Ok(())
            }),
            Request::Rerun { run, shard } => {
                shard.map_or(Ok(()), |shard| self.check_result_is_unused(run, shard))?;
                self.change_run(run, |job, context| job.rerun(run, shard, by, context))
            }
            Request::DeleteCalendar(key) => self.delete_calendar(&key, by).map(done),
            Request::ForgetWorker(name) => {
                self.forget_worker(&name)?;
                Ok(self.audited(by, "forgotten", Target::Worker(name)))
            }
            Request::RepairCursors => Ok(Answer::Count(self.repair_cursors(by))),
            Request::ResumeRestored => Ok(Answer::Count(self.resume_restored(by))),
            Request::IssueToken(token)
                if self
                    .tokens
                    .named(&token.name)
                    .is_some_and(|old| old.token == token) =>
            {
                Ok(Answer::Done)
            }
            Request::IssueToken(token) => {
                let target = Target::Token(token.name.clone());
                self.tokens.issue(token, by, now)?;
                Ok(self.audited(by, "created", target))
            }
            Request::RevokeToken(name) => {
                self.tokens.revoke(&name)?;
                Ok(self.audited(by, "revoked", Target::Token(name)))
            }
            Request::SignOut { token, session } => {
                self.tokens.sign_out(token, session, now);
                let issued = self.tokens.with_digest(&token);
                // The state holds neither the admin token nor people, so the caller's name stands in.
                let caller = by.split(" (").next().unwrap_or(ADMIN);
                let name = issued.map_or(caller.into(), |issued| issued.token.name.clone());
                Ok(self.audited(by, "signed_out", Target::Token(name)))
            }
            Request::ApplyHandlers(apply) => self.apply_handlers(by, apply).map(Answer::Applied),
            Request::DeleteHandlerJob { job, condition } => {
                self.delete_handler_job(&job, condition, by).map(done)
            }
            Request::Declare(declare) => self.declare(by, declare).map(Answer::Declared),
            Request::TakeAlert {
                destination,
                sender,
            } => Ok(Answer::AlertMessage(self.outbox.take(
                &destination,
                sender,
                now,
            ))),
            Request::AlertSent(report) => Ok(match self.outbox.record_report(report, now) {
                true => Answer::Done,
                false => Answer::GivenUp,
            }),
            Request::ListSecrets(names) => Ok(self.list_secrets(by, names)),
            Request::Rounds(request) => match self.act_on_rounds(request, by)? {
                (_, Some(run)) => self.run_answer(run),
                (count, None) => Ok(Answer::Count(count)),
            },
            Request::OpenWindow { namespace, length } => {
                self.open_window(namespace, length, by).map(done)
            }
            Request::CloseWindow(namespace) => {
                Ok(Answer::Count(self.close_window(&namespace, by).into()))
            }
            Request::Callback(callback) => self.call_back(callback),
            Request::Batch(batch) => Ok(Answer::Batch(self.apply_batch(batch))),
            Request::DeletePool(name) => self.delete_pool(name, by).map(done),
            Request::Undelete {
                job,
                id,
                handlers_only,
            } => self.undelete(&job, id, handlers_only, by).map(done),
            Request::Audit { action, target } => Ok(self.audited(by, &action, target)),
            Request::SetHistoryBytes(bytes) => {
                self.upkeep.history_budget = bytes;
                let detail = format!("history_bytes = {bytes}");
                self.record_audit(by, "edited", Target::Cluster, Some(detail));
                Ok(Answer::Done)
            }
            Request::ForgetNode(name) => Ok(match self.forget_node(&name) {
                true => self.audited(by, "forgotten", Target::Worker(name)),
                false => Answer::Done,
            }),
            Request::WithinGroup { group, request } => {
                self.check_within_group(&request, &group, now)?;
                self.request(by, *request)
            }
            Request::Forced { release, request } => self.force(by, *release, *request),
            Request::Once { key, request } => {
                if let Some(first) = self.answers.get(self.store(), &key) {
                    return self.answer_again(first, &request);
                }
                // A token's text follows from its key, so forgetting that would let a revoked one return.
                let kept_until = match *request {
                    Request::IssueToken(_) => now + limits::LONGEST_SPAN,
                    _ => now + limits::REMEMBERED,
                };
                let answer = self.request(by, *request)?;
                (self.answers).insert(&mut self.context.store, &key, &answer, kept_until);
                Ok(answer)
            }
        }
    }

    /// The holds must end first, or `overlap` could skip the new run. A copy of the state is cheap, so
    /// a refusal takes the release back by returning to one.
    fn force(&mut self, by: &Name, release: Request, request: Request) -> Result<Answer, Refusal> {
        let before = self.clone();
        self.request(by, release)?;
        self.request(by, request).inspect_err(|_| *self = before)
    }

    /// Whether a [`Request::Once`] with this key would be a repeat.
    pub fn has_answered(&self, key: &str) -> bool {
        self.answers.get(self.store(), key).is_some()
    }

    fn answer_again(&self, first: Remembered, request: &Request) -> Result<Answer, Refusal> {
        let last_timer = || {
            let Request::Job {
                job,
                request: JobRequest::PutTimers(timers) | JobRequest::PutNewTimers { timers, .. },
            } = request
            else {
                return None;
            };
            (self.job_named(job)?.timers()).get(self.store(), timers.last()?.key(), self.now())
        };
        Ok(match first {
            Remembered::Done => Answer::Done,
            Remembered::Count(count) => Answer::Count(count),
            Remembered::Run(id) => self.run_answer(id)?,
            Remembered::Timers {
                created,
                updated,
                unchanged,
            } => Answer::Timers {
                created,
                updated,
                unchanged,
                last: Some(last_timer().ok_or_else(|| {
                    Refusal::NotFound(
                        "this key set timers of a job that has since been deleted".into(),
                    )
                })?),
            },
            Remembered::Replayed { count, resume } => Answer::Replayed { count, resume },
        })
    }

    fn audited(&mut self, by: &Name, action: &str, target: Target) -> Answer {
        self.record_audit(by, action, target, None);
        Answer::Done
    }

    /// A bulk request goes in steps, and each step that changed something has an entry.
    fn audit_timers(&mut self, by: &Name, action: &str, job: &Key, prefix: &str, count: u64) {
        if count > 0 {
            let detail = format!("{count} with prefix {prefix:?}");
            self.record_audit(by, action, Target::Job(job.clone()), Some(detail));
        }
    }

    fn job_request(
        &mut self,
        key: &Key,
        request: JobRequest,
        by: &Name,
    ) -> Result<Answer, Refusal> {
        self.job_named(key).ok_or_else(|| self.no_job(key))?;
        match request {
            JobRequest::Delete(condition) => {
                self.delete_job(key, condition, by).map(|()| Answer::Done)
            }
            JobRequest::Pause => {
                self.change_named(key, |job, context| job.pause_on_request(by, context))?;
                Ok(Answer::Done)
            }
            JobRequest::Resume { from } => {
                self.change_named(key, |job, context| job.resume(from, by, context))?;
                Ok(Answer::Done)
            }
            JobRequest::Trigger {
                payload,
                idempotency_key,
            } => {
                let manual = Manual {
                    by: by.clone(),
                    payload,
                    idempotency_key,
                };
                let due = self.due_time_by_hand(key);
                let run =
                    self.change_named(key, |job, context| job.trigger(manual, due, context))??;
                self.run_answer(run).map_err(|_| {
                    Refusal::Conflict(format!(
                        "that key made run {run}, which history no longer holds"
                    ))
                })
            }
            JobRequest::Release { shard } => self
                .change_named(key, |job, context| job.release(shard, by, context))
                .map(Answer::Count),
            JobRequest::Backfill { times, again } => self
                .change_named(key, |job, context| {
                    job.queue_backfill(times, again, by, context)
                })?
                .map(Answer::Count),
            JobRequest::CancelBackfill => self
                .change_named(key, |job, context| job.cancel_backfill(by, context))
                .map(Answer::Count),
            JobRequest::PutTimers(timers) => self.put_timers(key, timers, None),
            JobRequest::PutNewTimers { timers, unknown_at } => {
                self.put_timers(key, timers, Some(unknown_at))
            }
            JobRequest::CancelTimer {
                key: timer,
                version,
            } => {
                self.change_named(key, |job, context| {
                    job.timer_requests(context).cancel(&timer, version)
                })?
                .map(Answer::Timer)
                .ok_or_else(|| Refusal::NotFound(format!("job \"{key}\" has no timer \"{timer}\"")))
            }
            JobRequest::CancelTimers { prefix, after } => {
                let (count, resume) = self.change_named(key, |job, context| {
                    job.timer_requests(context)
                        .cancel_prefix(&prefix, after.as_deref())
                })?;
                self.audit_timers(by, "timers_cancelled", key, &prefix, count);
                Ok(Answer::Progress { count, resume })
            }
            JobRequest::ReplayTimers { prefix, before } => {
                let (count, resume) = self.change_named(key, |job, context| {
                    job.timer_requests(context)
                        .replay(&prefix, before.unwrap_or(u64::MAX))
                })?;
                self.audit_timers(by, "timers_replayed", key, &prefix, count);
                Ok(Answer::Replayed { count, resume })
            }
        }
    }

    fn put_timers(
        &mut self,
        key: &Key,
        timers: Vec<Timer>,
        unknown_at: Option<KeysVersion>,
    ) -> Result<Answer, Refusal> {
        self.check_timer_count(&timers)?;
        let (counts, last) = self.change_named(key, |job, context| {
            job.timer_requests(context).put(timers, unknown_at)
        })?;
        let PutCounts {
            created,
            updated,
            unchanged,
        } = counts;
        Ok(Answer::Timers {
            created,
            updated,
            unchanged,
            last,
        })
    }

    /// A child's idempotency key is made from its due time, so no two triggers may give it the same.
    fn due_time_by_hand(&mut self, job: &Key) -> Time {
        let (now, last) = (self.now(), self.context.last_triggered);
        if self.children_of(job).next().is_none() {
            return now;
        }
        // One that is further ahead is from before clocks were put back.
        let is_taken = now <= last && last - now < Span::seconds(1);
        self.context.last_triggered = if is_taken { last + Span(1) } else { now };
        self.context.last_triggered
    }

    fn check_timer_count(&self, timers: &[Timer]) -> Result<(), Refusal> {
        if self.indexes.gauges.timers + timers.len() as u64 > limits::TIMERS {
            let most = limits::TIMERS;
            return Err(Refusal::TooLarge(format!(
                "a cluster holds at most {most} pending timers"
            )));
        }
        Ok(())
    }

    fn change_named<R>(
        &mut self,
        key: &Key,
        change: impl FnOnce(&mut Job, &mut ApplyContext) -> R,
    ) -> Result<R, Refusal> {
        let id = self.names.get(key).copied();
        id.and_then(|id| self.change_job(id, change))
            .ok_or_else(|| self.no_job(key))
    }

    /// Changes a run that exists, and answers with it as it stands once its job has settled.
    fn change_run(
        &mut self,
        id: RunId,
        change: impl FnOnce(&mut Job, &mut ApplyContext) -> Result<(), Refusal>,
    ) -> Result<Answer, Refusal> {
        self.run(id).ok_or_else(|| Refusal::no_run(id))?;
        self.change_job(id.job, change).transpose()?;
        self.run_answer(id)
    }

    fn run_answer(&self, id: RunId) -> Result<Answer, Refusal> {
        let (job, run) = self.run(id).ok_or_else(|| Refusal::no_run(id))?;
        Ok(Answer::Run {
            id: job.run_id(&run),
            job: job.spec().key.clone(),
            run: Arc::new(run.into_owned()),
        })
    }
}
