//! What people do to a job: change its definition, act on its runs, and repair its cursor.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use quorate_model::{Cause, Manual, Name, Phase, Reason, Run, RunId, Time, Trigger, Verdict};

use super::job::Job;
use super::limits;
use crate::context::ApplyContext;
use crate::runs::shard::{finish_waiting, reopen, stop};
use crate::{ChangeKind, CursorPosition, Put};

/// Changes to the definition.
impl Job {
    pub(super) fn create(&mut self, put: Put, by: &Name, context: &mut ApplyContext) {
        self.definition.create(put.spec, context.now);
        self.record_change(by, ChangeKind::Created, context);
        if put.paused == Some(true) {
            self.definition.set_paused(by, context.now);
            self.record_change(by, ChangeKind::Paused, context);
        }
        self.cursor.start(&self.definition, context.now);
    }

    pub(super) fn edit(&mut self, put: Put, by: &Name, context: &mut ApplyContext) {
        let revision = self.definition.revision();
        if put.spec != *self.spec() {
            self.withdraw_early_firings(context.now);
            let rescheduled = put.spec.timing != self.spec().timing;
            if rescheduled {
                self.stop_schedule(Reason::JobChanged, context);
            }
            let before = self.definition.replace_spec(put.spec);
            let spec = self.definition.spec();
            (self.alerts).notify_edited(&before.notify, &spec.notify, &mut self.live);
            (self.parents_done).retain(|parent, _| spec.parents().contains(parent));
            if rescheduled {
                self.cursor.start(&self.definition, context.now);
            }
            self.record_change(by, ChangeKind::Edited { before }, context);
        }
        // One request makes one revision, even if it both edits and pauses.
        let edited = self.definition.replace_revision(revision);
        match put.paused {
            Some(true) => self.pause(by, context),
            Some(false) => self.resume(None, by, context),
            None => {}
        }
        (self.definition).replace_revision(self.definition.revision().max(edited));
    }

    pub(super) fn pause(&mut self, by: &Name, context: &mut ApplyContext) {
        // A pause after a restore is the caller's own, which resuming the restored jobs leaves alone.
        if !self.definition.is_paused() || self.definition.is_paused_by_restore() {
            self.withdraw_early_firings(context.now);
            self.stop_schedule(Reason::Paused, context);
            self.definition.set_paused(by, context.now);
            self.record_revision(by, ChangeKind::Paused, context);
        }
    }

    pub(super) fn resume(&mut self, from: Option<Time>, by: &Name, context: &mut ApplyContext) {
        if self.definition.is_paused() {
            self.definition.clear_paused();
            self.cursor.resume(&self.definition, from, context.now);
            self.record_revision(by, ChangeKind::Resumed { from }, context);
        }
    }

    pub(super) fn calendar_changed(&mut self, by: &Name, context: &mut ApplyContext) {
        use CursorPosition::{AfterRun, Broken, Idle, Next, PlanFrom};
        let now = context.now;
        self.withdraw_early_firings(now);
        match (self.cursor.position(), &self.spec().timing.trigger) {
            // What is due already was due under the old calendar, and still runs.
            (Next(due), _) if due <= now => {}
            (PlanFrom(_) | AfterRun | Broken { .. }, _) => {}
            (Next(due), &Trigger::Delay(delay)) => {
                self.cursor.move_to(PlanFrom(now.min(due - delay)))
            }
            (Next(_) | Idle, _) => self.cursor.start(&self.definition, now),
        }
        self.record_revision(by, ChangeKind::CalendarChanged, context);
    }

    /// Attempts that are running go on, and the job is dropped when the last of them has ended.
    pub(super) fn delete(&mut self, by: &Name, context: &mut ApplyContext) {
        self.withdraw_early_firings(context.now);
        self.definition.delete();
        self.record_change(by, ChangeKind::Deleted, context);
        self.cursor.move_to(CursorPosition::Idle);
        (self.history, self.timers, self.backfill, self.parents_done) = Default::default();
        for run in self.live.iter_mut() {
            finish_waiting(run, Verdict::Cancelled(Reason::JobChanged));
        }
    }

    fn record_revision(&mut self, by: &Name, kind: ChangeKind, context: &mut ApplyContext) {
        self.definition.revise();
        self.record_change(by, kind, context);
    }
}

/// Acts on runs.
impl Job {
    /// An idempotency key counts as used for as long as its run is kept.
    pub(super) fn trigger(&mut self, manual: Manual, context: &mut ApplyContext) {
        let key = &manual.idempotency_key;
        let has_key =
            |run: &Run| matches!(&run.cause, Cause::Manual(other) if other.idempotency_key == *key);
        let is_used = self.live.iter().any(has_key) || self.history.triggered.contains_key(key);
        if is_used || self.live.is_full(self.spec()) {
            return;
        }
        let (by, now) = (manual.by.clone(), context.now);
        let run = self.new_run(now, Cause::Manual(Arc::new(manual)), now, context);
        self.record_change(&by, ChangeKind::Triggered(self.run_id(run.number)), context);
        self.live.insert(run);
    }

    pub(super) fn cancel(&mut self, id: RunId, by: &Name, context: &mut ApplyContext) {
        for held in self.holds.all().iter().filter(|held| held.ticket.run == id) {
            context.workers.request_stop(held.worker, held.ticket);
        }
        self.make_live_if_parked(id.number);
        let Some(run) = self.live.get_mut(id.number) else {
            return;
        };
        let mut changed = false;
        for (index, shard) in run.shards.iter_mut().enumerate() {
            let before = shard.phase;
            stop(
                id,
                index,
                shard,
                Reason::ByHand,
                &mut context.workers,
                context.now,
            );
            changed |= shard.phase != before;
        }
        if changed {
            self.record_change(by, ChangeKind::Cancelled(id), context);
        }
    }

    pub(super) fn rerun(
        &mut self,
        id: RunId,
        shard: Option<u32>,
        by: &Name,
        context: &mut ApplyContext,
    ) {
        let now = context.now;
        let may_rerun = |run: &&Run| {
            run.skipped_range.is_none()
                && run.attempts().count() < limits::ATTEMPTS * run.shards.len()
                && run.timer().is_none_or(|timer| {
                    !timer.has_expired(now) && self.timers.still_wants(timer, run.number)
                })
        };
        let Some(mut run) = self.run(id.number).filter(may_rerun).cloned() else {
            return;
        };
        let was_finished = run.verdict().is_some();
        if !reopen(&mut run, shard, now) || (was_finished && self.live.is_full(self.spec())) {
            return;
        }
        if was_finished {
            run.opens = now;
        }
        self.live.remove(id.number);
        self.timers.unpark(id.number);
        self.history.take_run(id.number);
        match run.timer() {
            // A timer's run waits for room under `concurrency` like any other.
            Some(_) if was_finished => self.timers.park(run),
            _ => self.live.insert(run),
        }
        self.record_change(by, ChangeKind::Rerun { run: id, shard }, context);
    }

    pub(super) fn release(&mut self, shard: Option<u32>, by: &Name, context: &mut ApplyContext) {
        let holds = self.holds.release(shard, &mut context.workers);
        if holds > 0 {
            self.record_change(by, ChangeKind::Released { holds }, context);
        }
    }

    pub(super) fn queue_backfill(
        &mut self,
        times: Vec<Time>,
        again: bool,
        by: &Name,
        context: &mut ApplyContext,
    ) {
        // From the cursor on, the schedule itself still accounts for the due times.
        let cursor = self.cursor.next_due().unwrap_or(Time::MAX);
        let is_open = |time: &Time| {
            *time <= context.now && *time < cursor && !self.backfill.contains_key(time)
        };
        let mut times: BTreeSet<Time> = times.into_iter().filter(is_open).collect();
        // Of each time's runs, only the newest counts.
        let mut runs =
            Vec::from_iter((self.runs_of_due_times()).filter(|run| times.contains(&run.due)));
        runs.sort_by_key(|run| run.number);
        let mut newest = BTreeMap::new();
        newest.extend(runs.into_iter().map(|run| (run.due, run)));
        times.retain(|time| {
            newest
                .get(time)
                .is_none_or(|run| again && run.verdict().is_some())
        });
        if self.backfill.len() + times.len() <= limits::BACKFILL_TIMES
            && let Some((&from, &through)) = times.first().zip(times.last())
        {
            let count = times.len() as u64;
            (self.backfill).extend(times.into_iter().map(|time| (time, by.clone())));
            let kind = ChangeKind::Backfilled {
                from,
                through,
                count,
            };
            self.record_change(by, kind, context);
        }
    }

    pub(super) fn cancel_backfill(&mut self, by: &Name, context: &mut ApplyContext) {
        let count = std::mem::take(&mut self.backfill).len() as u64;
        if count > 0 {
            self.record_change(by, ChangeKind::BackfillCancelled { count }, context);
        }
    }
}

/// Recovery from clocks that all ran ahead.
impl Job {
    pub(super) fn repair_cursor(&mut self, by: &Name, context: &mut ApplyContext) {
        let now = context.now;
        self.rebase_future_waits(now);
        let fired_ahead =
            (self.cursor.last_due()).is_some_and(|last| last > now + limits::LOOKAHEAD);
        let planned_ahead = match (self.cursor.position(), &self.spec().timing.trigger) {
            (CursorPosition::Next(due), Trigger::Delay(delay)) => due > now + *delay,
            (CursorPosition::Next(time) | CursorPosition::PlanFrom(time), _) => time > now,
            _ => false,
        };
        if self.definition.is_deleted() || !(fired_ahead || planned_ahead) {
            return;
        }
        if fired_ahead {
            for run in (self.live.iter_mut()).filter(|run| run.opens > now && run.timer().is_none())
            {
                finish_waiting(run, Verdict::Cancelled(Reason::ByHand));
            }
            self.cursor.set_last_due(now);
        } else {
            self.withdraw_early_firings(now);
        }
        if fired_ahead || !self.cursor.is_behind(now) {
            self.cursor.start(&self.definition, now);
        }
        self.record_revision(by, ChangeKind::CursorRepaired, context);
    }

    /// Holds and retries that count from an attempt which started in the future count from now.
    fn rebase_future_waits(&mut self, now: Time) {
        self.holds.rebase_future(now);
        let runs = (self.live.iter()).chain(self.timers.parked.values().map(|run| &**run));
        let ahead = runs.filter(|run| run.attempts().any(|attempt| attempt.started > now));
        for number in Vec::from_iter(ahead.map(|run| run.number)) {
            self.amend_run(number, |run| {
                for shard in &mut run.shards {
                    if let Phase::Waiting { from, .. } = &mut shard.phase {
                        *from = now;
                    }
                }
            });
        }
    }
}
