//! What people do to a job: change its definition, act on its runs, and mend it after a disaster.

use std::collections::BTreeSet;
use std::sync::Arc;

use quorate_model::{
    Cause, Manual, Name, Phase, Reason, Run, RunId, RunState, Spec, Time, Trigger, Verdict, limits,
};

use super::job::Job;
use super::runs::RunFilter;
use crate::command::request::Put;
use crate::context::ApplyContext;
use crate::cursor::{CursorPosition, LOOKAHEAD};
use crate::definition::{Attribution, RESTORE};
use crate::effects::Effect;
use crate::history::changes::ChangeKind;
use crate::refusal::Refusal;
use crate::runs::shard::{
    finish_waiting, is_waiting, last_verdict_or_skip, reopen, stop, stop_admitting,
};
use crate::runs::{fan_out, memory};
use crate::store::{Order, Store};

/// Changes to the definition. Most begin by withdrawing the firings that were committed early, so
/// that the change holds for every due time that has not come.
impl Job {
    pub(crate) fn create(&mut self, put: Put, by: &Name, context: &mut ApplyContext) {
        self.definition.create(put.spec, context.now);
        self.note_action();
        self.deletion = None;
        self.record_change(by, ChangeKind::Created, context);
        if put.paused == Some(true) {
            self.definition.set_paused(by, context.now);
            self.record_change(by, ChangeKind::Paused, context);
        }
        self.cursor.start(&self.definition, context.now);
    }

    pub(crate) fn edit(&mut self, put: Put, by: &Name, context: &mut ApplyContext) {
        let revision = self.definition.revision();
        if put.spec != *self.spec() {
            self.withdraw_early_firings(context);
            let rescheduled = put.spec.timing != self.spec().timing
                && !self.still_owes_next(&put.spec, context.now);
            if rescheduled {
                self.stop_schedule(Reason::JobChanged, context);
            }
            let before = self.definition.replace_spec(put.spec);
            self.note_action();
            let [old, new] =
                [&before, self.definition.spec()].map(|spec| context.namespaces.notify_of(spec));
            self.alerts.notify_edited(old, new, &mut self.live);
            if let Some(rounds) = &mut self.rounds {
                Arc::make_mut(rounds).look_at_once();
            }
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
        self.definition
            .replace_revision(self.definition.revision().max(edited));
    }

    /// Whether the next due time has come, as it has while it waits out its jitter, and is due by the
    /// new definition too. The planner then goes on from it, by the new bounds.
    fn still_owes_next(&self, new: &Spec, now: Time) -> bool {
        let (old, new) = (&self.spec().timing, &new.timing);
        let same_times = (&old.trigger, &old.timezone, &old.calendar, old.start)
            == (&new.trigger, &new.timezone, &new.calendar, new.start);
        let is_owed = |due: Time| due <= now && new.end.is_none_or(|end| due <= end);
        same_times && self.cursor.next_due().is_some_and(is_owed)
    }

    pub(crate) fn pause(&mut self, by: &Name, context: &mut ApplyContext) {
        // A pause after a restore is the caller's own, which resuming the restored jobs leaves alone.
        if !self.definition.is_paused() || self.definition.is_paused_by_restore() {
            self.withdraw_early_firings(context);
            self.stop_schedule(Reason::Paused, context);
            self.definition.set_paused(by, context.now);
            self.record_revision(by, ChangeKind::Paused, context);
        }
    }

    /// A pause on top of another caller's takes its place, so that a program which lifts only its own
    /// pauses leaves this one alone.
    pub(crate) fn pause_on_request(&mut self, by: &Name, context: &mut ApplyContext) {
        self.pause(by, context);
        if self
            .definition
            .paused()
            .is_some_and(|pause| pause.by != *by)
        {
            self.definition.set_paused(by, context.now);
            self.record_revision(by, ChangeKind::Paused, context);
        }
    }

    pub(crate) fn resume(&mut self, from: Option<Time>, by: &Name, context: &mut ApplyContext) {
        if self.definition.is_paused() {
            self.definition.clear_paused();
            self.cursor.resume(&self.definition, from, context.now);
            self.record_revision(by, ChangeKind::Resumed { from }, context);
        }
    }

    pub(crate) fn calendar_changed(&mut self, edit: &Attribution, context: &mut ApplyContext) {
        use CursorPosition::{AfterRun, Broken, Idle, Next, PlanFrom};
        let now = context.now;
        self.withdraw_early_firings(context);
        match (self.cursor.position(), &self.spec().timing.trigger) {
            // What is due already was due under the old calendar, and still runs.
            (Next(due), _) if due <= now => {}
            (PlanFrom(_) | AfterRun | Broken { .. }, _) => {}
            // The delay goes on from where it is.
            (Next(due), &Trigger::Delay(delay)) => {
                self.cursor.move_to(PlanFrom(now.min(due - delay)))
            }
            (Next(_) | Idle, _) => {
                // A resume or an edit since then has set where the schedule starts.
                let changes = &self.history.changes;
                let later = changes.revisions(&context.store, edit.at, Order::Descending);
                let from = later.take(usize::from(edit.at < now)).next();
                let from = from.map_or(edit.at, |change| change.at).min(now);
                self.cursor.start(&self.definition, from)
            }
        }
        self.record_revision(&edit.by, ChangeKind::CalendarChanged, context);
    }

    /// Attempts that are running go on. Its timers and its history stay, for an undelete.
    pub(crate) fn delete(&mut self, by: &Name, context: &mut ApplyContext) {
        self.withdraw_early_firings(context);
        self.definition.delete();
        let (by_name, at) = (by.clone(), context.now);
        (self.set, self.deletion) = (None, Some(Attribution { by: by_name, at }));
        self.source = None;
        self.record_change(by, ChangeKind::Deleted, context);
        self.stop_schedule(Reason::JobChanged, context);
        self.backfill.clear();
        self.rounds = None;
        self.timer_requests(context).requeue_idle_runs();
        for run in self.live.iter_mut() {
            finish_waiting(run, Verdict::Cancelled(Reason::JobChanged));
        }
    }

    /// It comes back paused, so that nothing fires before someone has looked at it.
    pub(crate) fn undelete(&mut self, by: &Name, context: &mut ApplyContext) {
        self.definition.undelete();
        self.deletion = None;
        self.record_change(by, ChangeKind::Undeleted, context);
        self.pause(by, context);
    }

    fn record_revision(&mut self, by: &Name, kind: ChangeKind, context: &mut ApplyContext) {
        self.definition.revise();
        self.record_change(by, kind, context);
    }
}

/// Acts on runs.
impl Job {
    /// Gives the new run, or the one that an earlier request with the same idempotency key made.
    pub(crate) fn trigger(
        &mut self,
        manual: Manual,
        due: Time,
        context: &mut ApplyContext,
    ) -> Result<RunId, Refusal> {
        let key = manual.idempotency_key.clone();
        if let Some(number) = self.history.trigger_keys.get(&context.store, &key) {
            return Ok(RunId {
                job: self.id(),
                number,
            });
        }
        self.check_capacity()?;
        self.check_trigger_memory(context.is_memory_scarce)?;
        if let Some(parent) = &self.spec().shards_from {
            return Err(Refusal::Conflict(format!(
                "job \"{}\" takes its shards from a run of \"{parent}\"; name that run's due time with `at`, or trigger the whole round",
                self.spec().key
            )));
        }
        let (by, now) = (manual.by.clone(), context.now);
        let run = self.new_run(due, Cause::Manual(Arc::new(manual)), now, context);
        (self.history.trigger_keys).insert(&mut context.store, &key, run.number, now);
        Ok(self.open_triggered(run, &by, context))
    }

    pub(crate) fn open_triggered(
        &mut self,
        run: Run,
        by: &Name,
        context: &mut ApplyContext,
    ) -> RunId {
        let id = self.run_id(&run);
        self.open_run(run, context);
        self.record_change(by, ChangeKind::Triggered(id), context);
        id
    }

    pub(crate) fn check_trigger_memory(&self, is_scarce: bool) -> Result<(), Refusal> {
        if is_scarce && memory::has_used_reserve(&self.live) {
            let (key, most) = (&self.spec().key, limits::REQUESTED_BYTES >> 20);
            return Err(Refusal::Conflict(format!(
                "the cluster's unfinished triggers and timers take {most} MiB, which is its limit, so job \"{key}\" takes no more triggers until some of its runs end"
            )));
        }
        if memory::has_most_triggers(&self.live) {
            let (key, most) = (&self.spec().key, limits::JOB_REQUESTED_BYTES >> 20);
            return Err(Refusal::Conflict(format!(
                "the unfinished triggers of job \"{key}\" take {most} MiB, which is its limit"
            )));
        }
        Ok(())
    }

    pub(crate) fn check_capacity(&self) -> Result<(), Refusal> {
        if self.live.is_full(self.spec()) {
            let (key, capacity) = (&self.spec().key, self.run_capacity());
            return Err(Refusal::Conflict(format!(
                "job \"{key}\" has {capacity} unfinished runs, which is its limit"
            )));
        }
        Ok(())
    }

    pub(crate) fn cancel(&mut self, id: RunId, by: &Name, context: &mut ApplyContext) {
        for held in self.holds().iter().filter(|held| held.ticket.run == id) {
            context.workers.request_stop(held.worker, held.ticket);
        }
        if let Some(run) = self.timers.unpark(&mut context.store, id.number) {
            self.live.insert(run);
        }
        let Some(run) = self.live.get_mut(id.number) else {
            return;
        };
        let mut changed = stop_admitting(run, Verdict::Cancelled(Reason::ByHand));
        for (index, shard) in run.indexed_shards_mut() {
            let before = shard.phase;
            stop(
                id,
                index as usize,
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

    pub(crate) fn rerun(
        &mut self,
        id: RunId,
        shard: Option<u32>,
        by: &Name,
        context: &mut ApplyContext,
    ) -> Result<(), Refusal> {
        let mut run = self.check_rerun(id, shard, context)?;
        let finished = run
            .verdict()
            .map(|_| Effect::reopened(&self.spec().key, &run));
        let was_finished = finished.is_some();
        // Reopening a fan-out writes to the store, so nothing may be refused after it.
        if was_finished && (shard.is_some() || run.state() != RunState::Succeeded) {
            self.check_capacity()?;
            if matches!(run.cause, Cause::Manual(_)) {
                self.check_trigger_memory(context.is_memory_scarce)?;
            }
        }
        let (details, now) = (&mut self.history.details, context.now);
        let is_reopened = match run.fan_out {
            Some(_) => fan_out::reopen(&mut run, shard, details, &mut context.store, now),
            None => reopen(&mut run, shard, now),
        };
        if !is_reopened {
            return Ok(());
        }
        if was_finished {
            run.opens = now;
        }
        context.effects.extend(finished);
        let store = &mut context.store;
        if was_finished {
            self.history.take_run(store, id.number);
        } else if self.live.remove(id.number).is_none() {
            self.timers.unpark(store, id.number);
        }
        match run.timer() {
            // A timer's run waits for room under `concurrency` like any other.
            Some(_) if was_finished => self.timers.park(store, &run),
            _ if was_finished => self.open_run(run, context),
            _ => self.live.insert(run),
        }
        self.record_change(by, ChangeKind::Rerun { run: id, shard }, context);
        Ok(())
    }

    fn check_rerun(
        &self,
        id: RunId,
        shard: Option<u32>,
        context: &ApplyContext,
    ) -> Result<Run, Refusal> {
        let (store, now) = (&context.store, context.now);
        let run = self.runs(store).get(id.number);
        let run = run.ok_or_else(|| Refusal::no_run(id))?.into_owned();
        if run.skipped_range.is_some() {
            return Err(Refusal::Conflict(format!(
                "run {id} stands for due times that were skipped; backfill them instead"
            )));
        }
        let lacks_shards = self.spec().shards_from.is_some() && run.fan_out.is_none();
        if run.is_placeholder() || (lacks_shards && run.step.is_some() && !run.has_started()) {
            return Err(Refusal::Conflict(format!(
                "run {id} never had what it needs from its parents; re-run its whole round, with `round` (--round on the command line)"
            )));
        }
        if let Some(index) = shard.filter(|index| *index >= run.shard_count()) {
            return Err(Refusal::NotFound(match run.shard_count() {
                0 => format!("run {id} has no shards"),
                count => format!(
                    "run {id} has no shard {index}; its shards are 0 to {}",
                    count - 1
                ),
            }));
        }
        if let Some(fan_out) = &run.fan_out {
            if run.verdict().is_some() && self.history.details.may_have_lost(id.number) {
                return Err(Refusal::Conflict(format!(
                    "history no longer holds the shards of run {id}; backfill its round instead"
                )));
            }
            if let Some(index) = shard.filter(|index| *index >= fan_out.admitted) {
                return Err(Refusal::Conflict(format!(
                    "shard {index} of run {id} has not had its turn; re-run the run as a whole"
                )));
            }
            return Ok(run);
        }
        if run.timer().is_some_and(|timer| timer.has_expired(now)) {
            return Err(Refusal::Conflict(format!(
                "the timer of run {id} has expired; put it again with a new time"
            )));
        }
        if (run.timer()).is_some_and(|timer| !self.timers.still_wants(store, timer, run.number)) {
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
        Ok(run)
    }

    /// Gives how many holds it ended.
    pub(crate) fn release(
        &mut self,
        shard: Option<u32>,
        by: &Name,
        context: &mut ApplyContext,
    ) -> u64 {
        let holds = self.holds.release(shard, &mut context.workers);
        if holds > 0 {
            self.record_change(by, ChangeKind::Released { holds }, context);
        }
        holds
    }

    /// Gives how many due times it queued.
    pub(crate) fn queue_backfill(
        &mut self,
        times: Vec<Time>,
        again: bool,
        by: &Name,
        context: &mut ApplyContext,
    ) -> Result<u64, Refusal> {
        // From the cursor on, the schedule itself still accounts for the due times.
        let cursor = self.cursor.next_due().unwrap_or(Time::MAX);
        let is_open = |time: &Time| {
            *time <= context.now && *time < cursor && !self.backfill.contains_key(time)
        };
        let mut times: BTreeSet<Time> = times.into_iter().filter(is_open).collect();
        for (time, run) in self.runs(&context.store).for_times(&times) {
            if !again || run.verdict().is_none() {
                times.remove(&time);
            }
        }
        self.check_backfill_room(times.len())?;
        let count = times.len() as u64;
        if let Some((&from, &through)) = times.first().zip(times.last()) {
            self.backfill
                .extend(times.into_iter().map(|time| (time, by.clone())));
            self.record_backfill(by, from, through, count, context);
        }
        Ok(count)
    }

    pub(crate) fn check_backfill_room(&self, times: usize) -> Result<(), Refusal> {
        match self.backfill.len() + times > limits::BACKFILL_TIMES {
            true => Err(Refusal::TooLarge(format!(
                "at most {} due times of a job can wait for backfill",
                limits::BACKFILL_TIMES
            ))),
            false => Ok(()),
        }
    }

    pub(crate) fn record_backfill(
        &mut self,
        by: &Name,
        from: Time,
        through: Time,
        count: u64,
        context: &mut ApplyContext,
    ) {
        let change = ChangeKind::Backfilled {
            from,
            through,
            count,
        };
        self.record_change(by, change, context);
    }

    /// Gives how many due times it dropped.
    pub(crate) fn cancel_backfill(&mut self, by: &Name, context: &mut ApplyContext) -> u64 {
        let count = std::mem::take(&mut self.backfill).len() as u64;
        if count > 0 {
            self.record_change(by, ChangeKind::BackfillCancelled { count }, context);
        }
        count
    }
}

/// Recovery from wrong clocks, and from a backup.
impl Job {
    /// Takes back the times that were stored while all clocks ran ahead. Gives whether the job is
    /// planned afresh.
    pub(crate) fn repair_cursor(&mut self, by: &Name, context: &mut ApplyContext) -> bool {
        let now = context.now;
        self.rebase_future_waits(&mut context.store, now);
        let fired_ahead = (self.cursor.last_due()).is_some_and(|last| last > now + LOOKAHEAD);
        let planned_ahead = match (self.cursor.position(), &self.spec().timing.trigger) {
            (CursorPosition::Next(due), Trigger::Delay(delay)) => due > now + *delay,
            // Only the planner could tell whether this is the next time, and asking it again is harmless.
            (CursorPosition::Next(time) | CursorPosition::PlanFrom(time), _) => time > now,
            _ => false,
        };
        if self.definition.is_deleted() || !(fired_ahead || planned_ahead) {
            return false;
        }
        if fired_ahead {
            for run in (self.live.iter_mut()).filter(|run| run.opens > now && run.timer().is_none())
            {
                finish_waiting(run, Verdict::Cancelled(Reason::ByHand));
            }
            self.cursor.set_last_due(now);
        } else {
            self.withdraw_early_firings(context);
        }
        if fired_ahead || !self.cursor.is_behind(now) {
            self.cursor.start(&self.definition, now);
        }
        self.record_revision(by, ChangeKind::CursorRepaired, context);
        true
    }

    /// Holds and retries that count from an attempt which started in the future count from now.
    fn rebase_future_waits(&mut self, store: &mut Store, now: Time) {
        self.holds.rebase_future(now);
        self.rebase_future_callbacks(now);
        let started = RunFilter {
            states: vec![RunState::Running],
            ..RunFilter::ALL
        };
        let runs = self.runs(store).by_due(started, Order::Descending);
        let ahead = runs.filter(|run| run.attempts().any(|attempt| attempt.started > now));
        for number in Vec::from_iter(ahead.map(|run| run.number)) {
            self.amend_run(store, number, |run| {
                for shard in &mut run.shards {
                    if let Phase::Waiting { from, .. } = &mut shard.phase {
                        *from = now;
                    }
                }
            });
        }
    }

    /// Pauses a job from a backup. `floor` is above every run number that the old cluster issued.
    pub(crate) fn restore(&mut self, floor: u64, context: &mut ApplyContext) {
        self.live.raise_numbers(floor);
        self.backfill.clear();
        self.rounds = None;
        self.history.mark_incomplete_through(context.now);
        self.give_up_callbacks(context.now);
        // The old cluster may have gone on to run these, so they do not start by themselves.
        for run in self.live.iter_mut().filter(|run| run.timer().is_none()) {
            for shard in run.shards.iter_mut().filter(|shard| is_waiting(shard)) {
                shard.phase = Phase::Finished(last_verdict_or_skip(shard, Reason::Paused));
            }
            stop_admitting(run, Verdict::Skipped(Reason::Paused));
        }
        // Unlike a pause, this records no skip: the due times since the backup may well have run.
        if !self.definition.is_paused() && !self.definition.is_deleted() {
            let by = RESTORE.into();
            self.definition.set_paused(&by, context.now);
            self.cursor.move_to(CursorPosition::Idle);
            self.record_revision(&by, ChangeKind::Paused, context);
        }
    }
}
