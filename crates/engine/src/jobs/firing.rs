//! How due times become runs, or are recorded as skipped, as the cursor moves past them.

use quorate_model::{
    Cause, Phase, Reason, Run, Shard, SkippedRange, Span, Ticket, Time, Verdict, WorkerId,
};

use super::job::Job;
use crate::command::Decision;
use crate::context::ApplyContext;
use crate::cursor::CursorPosition;
use crate::rounds::Notice;
use crate::runs::shard::{finish_waiting, is_automatic, is_fresh, is_untouched, waiting};
use crate::store::Store;

impl Job {
    /// A decision counts only if the revision and the cursor are still those that it was planned
    /// from. This check is what makes a due time fire once, whichever leaders propose it.
    pub(crate) fn apply_decision(&mut self, decision: &Decision, context: &mut ApplyContext) {
        let current = (self.definition.revision(), self.cursor.position());
        match decision {
            Decision::Fire {
                revision,
                due,
                next,
                start_delay,
                workers,
                ..
            } => {
                if current == (*revision, CursorPosition::Next(*due)) {
                    self.fire(*due, *next, *start_delay, workers, context);
                }
            }
            Decision::Advance {
                revision,
                from,
                to,
                missed,
                ..
            } => {
                if current == (*revision, *from) {
                    if let Some((through, count)) = *missed {
                        self.skip_through(through, Some(count), Reason::Missed, context);
                    }
                    self.cursor.move_to(*to);
                }
            }
            Decision::Assign { ticket, worker } => self.assign(*ticket, *worker),
            Decision::Recur { times, .. } => {
                (self.timers).set_next_times(&mut context.store, times, context.now)
            }
            // Settling, which follows every change, is all that a wake asks for.
            Decision::Wake(_)
            | Decision::Silent { .. }
            | Decision::Forget(_)
            | Decision::Pair { .. }
            | Decision::Upkeep => {}
        }
    }

    fn fire(
        &mut self,
        due: Time,
        next: CursorPosition,
        start_delay: Span,
        workers: &[Option<WorkerId>],
        context: &mut ApplyContext,
    ) {
        self.cursor.move_to(next);
        self.cursor.set_last_due(due);
        if self.cursor.was_requested(due) && self.was_backfilled(&context.store, due) {
            return;
        }
        let mut run = self.new_run(due, Cause::Schedule, due + self.spec().offset(), context);
        let from = match start_delay {
            Span::ZERO => run.opens,
            delay => run.opens.max(context.now + delay),
        };
        for (index, shard) in run.shards.iter_mut().enumerate() {
            shard.phase = waiting(shard.pinned.or(workers.get(index).copied().flatten()), from);
        }
        self.open_automatic_run(run, context);
    }

    fn was_backfilled(&self, store: &Store, due: Time) -> bool {
        self.backfill.contains_key(&due)
            || (self.history.changes.may_have_backfilled(due)
                && !self.runs(store).for_times(&[due].into()).is_empty())
    }

    fn assign(&mut self, ticket: Ticket, to: Option<WorkerId>) {
        if let Some(shard) = self.live.shard_mut(ticket)
            && shard.attempts.len() + 1 == ticket.attempt as usize
            && shard.pinned.is_none()
            && let Phase::Waiting { worker, .. } = &mut shard.phase
        {
            *worker = to;
        }
    }

    /// There is no caller to refuse, so a full job makes room instead. Its oldest automatic run that
    /// has nothing under way skips the shards that still wait. Such a run may have finished shards,
    /// so one stuck shard does not cost its siblings their turns. A due time that a resume asked for
    /// stays until some of it has run.
    fn open_automatic_run(&mut self, run: Run, context: &mut ApplyContext) {
        let was_full = self.live.is_full(self.spec());
        self.open_run(run, context);
        let is_idle = |shard: &Shard| shard.verdict().is_some() || is_fresh(shard);
        let is_owed = |run: &Run| {
            run.cause == Cause::Schedule && self.cursor.was_requested(run.due) && is_untouched(run)
        };
        let can_go =
            |run: &&Run| is_automatic(run) && !is_owed(run) && run.shards.iter().all(is_idle);
        if was_full
            && let Some(number) = self.live.iter().find(can_go).map(|run| run.number)
            && let Some(mut oldest) = self.live.remove(number)
        {
            finish_waiting(&mut oldest, Verdict::Skipped(Reason::Backlog));
            self.retire(oldest, context);
        }
    }

    /// Takes back the firings that were committed early and are not due yet, as if they had never been.
    pub(super) fn withdraw_early_firings(&mut self, context: &mut ApplyContext) {
        let now = context.now;
        // The cursor must not go back past a run that was cancelled or, if clocks were put back, started.
        let touched =
            (self.live.iter()).filter(|run| run.cause == Cause::Schedule && !is_untouched(run));
        let touched = touched
            .map(Run::through)
            .chain(self.history.last_scheduled());
        let floor = touched.max().unwrap_or(Time::MIN);
        let early = self.live.extract(|run| {
            run.cause == Cause::Schedule && run.opens > now && run.due > floor && is_untouched(run)
        });
        let withdrawn = |run: &Run| Notice::withdrawn(self.id(), run.round(self.id()));
        context.notices.extend(early.iter().map(withdrawn));
        if let Some(first) = early.iter().map(|run| run.due).min() {
            self.cursor.move_to(CursorPosition::Next(first));
            // A new schedule may have a due time between now and the one that was taken back.
            self.cursor
                .set_last_due((first - Span(1)).min(now).max(floor));
        }
    }

    /// Leaves the present schedule. Due times that it still owed are recorded as skipped.
    pub(super) fn stop_schedule(&mut self, reason: Reason, context: &mut ApplyContext) {
        if self.cursor.is_behind(context.now) {
            self.skip_through(context.now, None, reason, context);
        }
        self.cursor.move_to(CursorPosition::Idle);
    }

    /// Records the due times from the cursor on as one skipped range. Only the planner can count them.
    fn skip_through(
        &mut self,
        through: Time,
        count: Option<u64>,
        reason: Reason,
        context: &mut ApplyContext,
    ) {
        let Some(due) = self.cursor.next_due() else {
            return;
        };
        let mut run = self.live.new_empty_run(&self.definition, due, context.now);
        run.skipped_range = Some(Box::new(SkippedRange {
            through,
            count,
            reason,
            last_number: run.number,
        }));
        self.cursor.set_last_due(through);
        self.retire(run, context);
    }
}
