//! What operators ask of jobs and runs: trigger, cancel, re-run, backfill and release.

use std::collections::BTreeSet;
use std::sync::Arc;

use quorate_model::{
    Cause, JobId, Key, Manual, Name, Phase, Reason, Run, RunId, Time, Timer, Verdict, limits,
};

use super::lanes::stop_shard;
use super::{Answer, ChangeKind, Cursor, Job, JobRequest, Refusal, Request, State, Surroundings};

impl State {
    pub(super) fn request(&mut self, by: &Name, request: Request) -> Result<Answer, Refusal> {
        match request {
            Request::Apply(apply) => self.apply_jobs(by, apply).map(Answer::Applied),
            Request::Job { job, order } => self.order(&job, order, by),
            Request::Cancel(id) => self.on_run(id, |job, around| {
                job.cancel(id, by, around);
                Ok(id)
            }),
            Request::Rerun { run, shard } => {
                self.on_run(run, |job, around| job.rerun(run, shard, by, around))
            }
            Request::DeleteCalendar(key) => self.delete_calendar(&key).map(|()| Answer::Done),
            Request::ForgetWorker(name) => self.forget_worker(&name).map(|()| Answer::Done),
            Request::ResumeRestored => Ok(Answer::Count(self.resume_restored(by))),
            Request::RepairCursors => Ok(Answer::Count(self.repair_cursors(by))),
            Request::IssueToken(token) => self.issue_token(token, by).map(|()| Answer::Done),
            Request::SignOut { token, session } => {
                self.sign_out(token, session);
                Ok(Answer::Done)
            }
            Request::RevokeToken(name) => self.revoke_token(&name).map(|()| Answer::Done),
            Request::ApplyHandlers(apply) => self.apply_handlers(by, apply).map(Answer::Applied),
            Request::Declare(declare) => self.declare(by, declare).map(Answer::Declared),
            Request::TakeAlert {
                destination,
                courier,
            } => {
                let now = self.around.now;
                Ok(Answer::AlertMessage(self.around.outbox.take(
                    &destination,
                    courier,
                    now,
                )))
            }
            Request::AlertSent(receipt) => {
                Ok(match self.around.outbox.settle(receipt, self.around.now) {
                    true => Answer::Done,
                    false => Answer::GivenUp,
                })
            }
            Request::DeleteHandlerJob { job, condition } => self
                .delete_handler_job(&job, condition, by)
                .map(|()| Answer::Done),
        }
    }

    fn order(&mut self, key: &Key, order: JobRequest, by: &Name) -> Result<Answer, Refusal> {
        let id = self.job_named(key).ok_or_else(|| Refusal::no_job(key))?.id;
        let now = self.around.now;
        if let JobRequest::PutTimers(timers) = &order
            && self.indexes.timer_bytes + timers.iter().map(Timer::weight).sum::<u64>()
                > limits::TIMER_BYTES
        {
            let most = limits::TIMER_BYTES >> 20;
            return Err(Refusal::TooLarge(format!(
                "a cluster holds at most {most} MiB of pending timers"
            )));
        }
        match order {
            JobRequest::Delete(condition) => {
                self.delete_job(key, condition, by).map(|()| Answer::Done)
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
                let run = self.on_job(id, key, |job, around| job.trigger(manual, around))??;
                self.answer_with(run)
            }
            JobRequest::Pause => self
                .on_job(id, key, |job, around| job.pause(by, around))
                .map(|()| Answer::Done),
            JobRequest::Resume { from } => self
                .on_job(id, key, |job, around| job.resume(from, by, around))
                .map(|()| Answer::Done),
            JobRequest::Release { shard } => self.on_job(id, key, |job, around| {
                Answer::Count(job.release(shard, by, around))
            }),
            JobRequest::Backfill { times, again } => self
                .on_job(id, key, |job, around| {
                    job.queue_backfill(times, again, by, around)
                })?
                .map(Answer::Count),
            JobRequest::CancelBackfill => self.on_job(id, key, |job, around| {
                Answer::Count(job.cancel_backfill(by, around))
            }),
            JobRequest::PutTimers(timers) => {
                self.on_job(id, key, |job, _| job.put_timers(timers, now))
            }
            JobRequest::CancelTimer {
                key: timer,
                version,
            } => self
                .on_job(id, key, |job, _| job.cancel_timer(&timer, version, now))?
                .map(Answer::Timer),
            JobRequest::CancelTimers { prefix, after } => self.on_job(id, key, |job, _| {
                job.cancel_timers(&prefix, after.as_deref(), now)
            }),
            JobRequest::ReplayTimers { prefix, before } => self.on_job(id, key, |job, _| {
                job.replay_timers(&prefix, before.unwrap_or(u64::MAX), now)
            }),
        }
    }

    fn on_job<R>(
        &mut self,
        id: JobId,
        key: &Key,
        work: impl FnOnce(&mut Job, &mut Surroundings) -> R,
    ) -> Result<R, Refusal> {
        self.change(id, work).ok_or_else(|| Refusal::no_job(key))
    }

    /// Works on a run that exists, and answers with it as it stands once its job has settled.
    fn on_run(
        &mut self,
        id: RunId,
        work: impl FnOnce(&mut Job, &mut Surroundings) -> Result<RunId, Refusal>,
    ) -> Result<Answer, Refusal> {
        self.run(id).ok_or_else(|| Refusal::no_run(id))?;
        let id = self
            .change(id.job, work)
            .ok_or_else(|| Refusal::no_run(id))??;
        self.answer_with(id)
    }

    fn answer_with(&self, id: RunId) -> Result<Answer, Refusal> {
        let (job, run) = self.run(id).ok_or_else(|| Refusal::no_run(id))?;
        Ok(Answer::Run {
            id: job.run_id(run),
            job: job.spec.key.clone(),
            run: Arc::new(run.clone()),
        })
    }

    fn forget_worker(&mut self, name: &str) -> Result<(), Refusal> {
        let worker = self
            .worker_named(name)
            .ok_or_else(|| Refusal::NotFound(format!("there is no worker named \"{name}\"")))?;
        if worker.is_present() {
            return Err(Refusal::Conflict(format!(
                "worker \"{name}\" is still up; stop it first"
            )));
        }
        if let Some(ticket) = worker.claims.keys().next() {
            let run = ticket.run;
            return Err(Refusal::Conflict(format!(
                "worker \"{name}\" may still be running run {run}; wait for its hold, or release it"
            )));
        }
        self.around.workers.remove(worker.id);
        Ok(())
    }
}

impl Job {
    fn trigger(&mut self, manual: Manual, around: &mut Surroundings) -> Result<RunId, Refusal> {
        let same = |run: &&Run| matches!(&run.cause, Cause::Manual(other) if other.idempotency_key == manual.idempotency_key);
        let earlier = self.live.iter().find(same).map(|run| run.number);
        if let Some(number) =
            earlier.or_else(|| self.history.triggered_with(&manual.idempotency_key))
        {
            return Ok(RunId {
                job: self.id,
                number,
            });
        }
        self.check_room()?;
        let by = manual.by.clone();
        let run = self.new_run(
            around.now,
            Cause::Manual(Arc::new(manual)),
            around.now,
            around,
        );
        let id = self.run_id(&run);
        self.open(run);
        self.record(&by, ChangeKind::Triggered(id), around);
        Ok(id)
    }

    fn check_room(&self) -> Result<(), Refusal> {
        if self.is_full() {
            let (key, room) = (&self.spec.key, self.room());
            return Err(Refusal::Conflict(format!(
                "job \"{key}\" has {room} unfinished runs, which is its limit"
            )));
        }
        Ok(())
    }

    fn cancel(&mut self, id: RunId, by: &Name, around: &mut Surroundings) {
        for held in self.holds.iter().filter(|held| held.ticket.run == id) {
            around.workers.stop(held.worker, held.ticket);
        }
        if let Some(run) = self.timers.unpark(id.number) {
            self.open(run);
        }
        let Some(run) = self.live_mut(id.number) else {
            return;
        };
        let mut changed = false;
        for (index, shard) in run.shards.iter_mut().enumerate() {
            let before = shard.phase;
            stop_shard(id.job, id.number, index, shard, Reason::ByHand, around);
            changed |= shard.phase != before;
        }
        if changed {
            self.record(by, ChangeKind::Cancelled(id), around);
        }
    }

    fn rerun(
        &mut self,
        id: RunId,
        shard: Option<u32>,
        by: &Name,
        around: &mut Surroundings,
    ) -> Result<RunId, Refusal> {
        let now = around.now;
        let run = self.run(id.number).ok_or_else(|| Refusal::no_run(id))?;
        if run.skipped_range.is_some() {
            return Err(Refusal::Conflict(format!(
                "run {id} stands for due times that were skipped; backfill them instead"
            )));
        }
        if let Some(index) = shard.filter(|index| *index as usize >= run.shards.len()) {
            return Err(Refusal::NotFound(format!(
                "run {id} has no shard {index}; its shards are 0 to {}",
                run.shards.len() - 1
            )));
        }
        if run.timer().is_some_and(|timer| timer.has_expired(now)) {
            return Err(Refusal::Conflict(format!(
                "the timer of run {id} has expired; put it again with a new time"
            )));
        }
        if run
            .timer()
            .is_some_and(|timer| !self.timers.still_wants(timer, run.number))
        {
            return Err(Refusal::Conflict(format!(
                "the timer of run {id} has been moved or cancelled since"
            )));
        }
        if run.attempts().count() >= limits::ATTEMPTS * run.shards.len() {
            return Err(Refusal::Conflict(format!(
                "run {id} has made {} attempts a shard, which is the limit",
                limits::ATTEMPTS
            )));
        }
        let finished = run.verdict().is_some();
        let mut run = run.clone();
        if !reopen(&mut run, shard, now) {
            return Ok(id);
        }
        if finished {
            self.check_room()?;
            run.opens = now;
        }
        self.live.retain(|other| other.number != id.number);
        self.timers.unpark(id.number);
        self.history.take(id.number);
        match run.timer() {
            // It waits for room under `concurrency` like any other.
            Some(_) if finished => self.timers.park(run),
            _ => self.open(run),
        }
        self.record(by, ChangeKind::Rerun { run: id, shard }, around);
        Ok(id)
    }

    fn release(&mut self, shard: Option<u32>, by: &Name, around: &mut Surroundings) -> u64 {
        let mut holds = 0;
        for held in self.holds.extract_if(.., |held| {
            shard.is_none_or(|shard| held.ticket.shard == shard)
        }) {
            around.workers.drop_claim(held.worker, held.ticket);
            // Should the worker come back after all, it ends the attempt.
            around.workers.stop(held.worker, held.ticket);
            holds += 1;
        }
        if holds > 0 {
            self.record(by, ChangeKind::Released { holds }, around);
        }
        holds
    }

    fn queue_backfill(
        &mut self,
        times: Vec<Time>,
        again: bool,
        by: &Name,
        around: &mut Surroundings,
    ) -> Result<u64, Refusal> {
        let mut times: BTreeSet<Time> = times.into_iter().collect();
        // From the cursor on, the schedule itself still accounts for them.
        let owed = if let Cursor::Next(due) = self.cursor {
            due
        } else {
            Time::MAX
        };
        times.retain(|time| {
            *time <= around.now && *time < owed && !self.backfill.contains_key(time)
        });
        for (time, run) in self.runs_for(&times.clone()) {
            if !again || run.verdict().is_none() {
                times.remove(&time);
            }
        }
        if self.backfill.len() + times.len() > limits::BACKFILL_TIMES {
            return Err(Refusal::TooLarge(format!(
                "at most {} due times of a job can wait for backfill",
                limits::BACKFILL_TIMES
            )));
        }
        let count = times.len() as u64;
        if let Some((&from, &through)) = times.first().zip(times.last()) {
            self.backfill
                .extend(times.into_iter().map(|time| (time, by.clone())));
            self.record(
                by,
                ChangeKind::Backfilled {
                    from,
                    through,
                    count,
                },
                around,
            );
        }
        Ok(count)
    }

    fn cancel_backfill(&mut self, by: &Name, around: &mut Surroundings) -> u64 {
        let count = std::mem::take(&mut self.backfill).len() as u64;
        if count > 0 {
            self.record(by, ChangeKind::BackfillCancelled { count }, around);
        }
        count
    }
}

/// Sets one finished shard, or all that did not succeed, waiting again. False if there was none.
pub(super) fn reopen(run: &mut Run, only: Option<u32>, now: Time) -> bool {
    let mut any = false;
    for (index, shard) in run.shards.iter_mut().enumerate() {
        let wanted = shard.verdict().is_some_and(|verdict| match only {
            Some(only) => only as usize == index,
            None => verdict != Verdict::Succeeded,
        });
        if wanted {
            shard.phase = Phase::Waiting {
                worker: shard.pinned,
                from: now,
                ready: false,
            };
            shard.rerun_after = Some(shard.attempts.len() as u32);
            any = true;
        }
    }
    any
}
