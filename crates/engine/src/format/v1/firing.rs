//! How due times become runs, or are recorded as skipped, as the cursor moves past them.

use quorate_model::{
    Cause, Name, Phase, Reason, Run, Shard, SkippedRange, Span, Time, Verdict, WorkerId,
};

use super::job::Job;
use super::limits::SPARSE_GAP;
use crate::context::ApplyContext;
use crate::runs::shard::{finish_waiting, is_automatic, is_fresh, is_untouched, waiting};
use crate::{Change, ChangeKind, CursorPosition, Decision};

impl Job {
    /// A decision counts only if the revision and the cursor are still those that it was planned from.
    pub(super) fn apply_decision(&mut self, decision: &Decision, context: &mut ApplyContext) {
        let current = (self.definition.revision(), self.cursor.position());
        match *decision {
            Decision::Fire {
                revision,
                due,
                next,
                start_delay,
                ref workers,
                ..
            } if current == (revision, CursorPosition::Next(due)) => {
                self.fire(due, next, start_delay, workers, context);
            }
            Decision::Advance {
                revision,
                from,
                to,
                missed,
                ..
            } if current == (revision, from) => {
                if let Some((through, count)) = missed {
                    self.skip_through(through, Some(count), Reason::Missed, context);
                }
                self.cursor.move_to(to);
            }
            Decision::Assign { ticket, worker: to } => {
                if let Some(shard) = self.live.shard_mut(ticket)
                    && shard.attempts.len() + 1 == ticket.attempt as usize
                    && shard.pinned.is_none()
                    && let Phase::Waiting { worker, .. } = &mut shard.phase
                {
                    *worker = to;
                }
            }
            // Settling, which follows every change, is all that a wake asks for.
            _ => {}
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
        let sparse = match next {
            CursorPosition::Next(next) => next - due >= SPARSE_GAP,
            _ => self.follows_long_gap(due),
        };
        self.cursor.move_to(next);
        self.cursor.set_last_due(due);
        if self.cursor.was_requested(due) && self.was_backfilled(due) {
            return;
        }
        let mut run = self.new_run(due, Cause::Schedule, due + self.spec().offset(), context);
        run.sparse = sparse;
        let from = match start_delay {
            Span::ZERO => run.opens,
            delay => run.opens.max(context.now + delay),
        };
        for (index, shard) in run.shards.iter_mut().enumerate() {
            shard.phase = waiting(shard.pinned.or(workers.get(index).copied().flatten()), from);
        }
        self.open_automatic_run(run, context);
    }

    fn follows_long_gap(&self, due: Time) -> bool {
        (self.cursor.last_due()).is_none_or(|last| due - last >= SPARSE_GAP)
    }

    /// A backfill counts only while history has both its change and its run.
    fn was_backfilled(&self, due: Time) -> bool {
        let covers = |change: &Change| match change.kind {
            ChangeKind::Backfilled { from, through, .. } => (from..=through).contains(&due),
            _ => false,
        };
        self.backfill.contains_key(&due)
            || (self.history.changes.iter().any(covers)
                && self.runs_of_due_times().any(|run| run.due == due))
    }

    /// Fires once every parent has succeeded since the last firing, for the latest of their due times.
    pub(super) fn parent_succeeded(
        &mut self,
        parent: &Name,
        due: Time,
        context: &mut ApplyContext,
    ) {
        self.parents_done.insert(parent.clone(), due);
        let mut parents = self.spec().parents().iter();
        if !parents.all(|parent| self.parents_done.contains_key(parent)) {
            return;
        }
        let dues = std::mem::take(&mut self.parents_done).into_values();
        let due = dues.max().unwrap_or(due);
        let timing = &self.spec().timing;
        if timing.start.is_some_and(|start| due < start) || timing.end.is_some_and(|end| due > end)
        {
            return;
        }
        let mut run = self.new_run(due, Cause::After, context.now, context);
        run.sparse = self.follows_long_gap(due);
        if self.cursor.last_due() < Some(due) {
            self.cursor.set_last_due(due);
        }
        self.open_automatic_run(run, context);
    }

    /// A full job makes room: its oldest automatic run that has nothing under way is skipped.
    fn open_automatic_run(&mut self, run: Run, context: &mut ApplyContext) {
        let was_full = self.live.is_full(self.spec());
        self.live.insert(run);
        let is_idle = |shard: &Shard| shard.verdict().is_some() || is_fresh(shard);
        let can_go = |run: &&Run| is_automatic(run) && run.shards.iter().all(is_idle);
        if was_full
            && let Some(number) = self.live.iter().find(can_go).map(|run| run.number)
            && let Some(mut oldest) = self.live.remove(number)
        {
            finish_waiting(&mut oldest, Verdict::Skipped(Reason::Backlog));
            self.retire(oldest, context);
        }
    }

    /// Takes back the firings that were committed early and are not due yet, as if they had never been.
    pub(super) fn withdraw_early_firings(&mut self, now: Time) {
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
        if let Some(first) = early.iter().map(|run| run.due).min() {
            self.cursor.move_to(CursorPosition::Next(first));
            (self.cursor).set_last_due((first - Span(1)).min(now).max(floor));
        }
    }

    /// Leaves the present schedule. Due times that it still owed are recorded as skipped.
    pub(super) fn stop_schedule(&mut self, reason: Reason, context: &mut ApplyContext) {
        if self.cursor.is_behind(context.now) {
            self.skip_through(context.now, None, reason, context);
        }
        self.cursor.move_to(CursorPosition::Idle);
    }

    /// Records the due times from the cursor on as one skipped range.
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
        // Half the gap is enough, since a range of two times spans only one.
        run.sparse = count
            .is_some_and(|count| (through - due).0 / count.max(1) >= SPARSE_GAP.0 / 2)
            || (through == due && self.follows_long_gap(due));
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
