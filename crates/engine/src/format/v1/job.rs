//! One job: its parts, and the settling that follows every change.

use std::collections::BTreeMap;
use std::sync::Arc;

use quorate_model::{Cause, JobId, Name, Run, RunId, Spec, Time, Verdict};

use super::history::History;
use super::timers::Timers;
use crate::alerts::rules::AlertState;
use crate::context::ApplyContext;
use crate::deadline::Deadline;
use crate::runs::holds::Holds;
use crate::{Change, ChangeKind, Cursor, CursorPosition, Definition, Effect, LiveRuns};

#[derive(Clone, Debug, PartialEq)]
pub(super) struct Job {
    pub(super) definition: Definition,
    pub(super) cursor: Cursor,
    pub(super) live: LiveRuns,
    pub(super) holds: Holds,
    /// The parents that have succeeded since the job last fired, with their due times.
    pub(super) parents_done: BTreeMap<Name, Time>,
    /// The past due times that wait to run one at a time, and who asked for each.
    pub(super) backfill: BTreeMap<Time, Name>,
    pub(super) deadline: Deadline,
    pub(super) alerts: AlertState,
    pub(super) history: History,
    pub(super) timers: Timers,
}

impl Job {
    pub(super) fn new(definition: Definition) -> Job {
        Job {
            definition,
            cursor: Cursor::NEW,
            live: LiveRuns::new(),
            holds: Holds::default(),
            parents_done: BTreeMap::new(),
            backfill: BTreeMap::new(),
            deadline: Deadline::default(),
            alerts: AlertState::default(),
            history: History::default(),
            timers: Timers::default(),
        }
    }

    pub(super) fn id(&self) -> JobId {
        self.definition.id()
    }

    pub(super) fn spec(&self) -> &Arc<Spec> {
        self.definition.spec()
    }

    pub(super) fn run_id(&self, number: u64) -> RunId {
        RunId {
            job: self.id(),
            number,
        }
    }

    /// The run with that number, or the skipped range that it was merged into.
    pub(super) fn run(&self, number: u64) -> Option<&Run> {
        (self.live.get(number))
            .or_else(|| self.timers.parked.get(&number).map(|run| &**run))
            .or_else(|| self.history.run(number))
    }

    /// The runs that stand for a due time of the job's own, and have started or still may.
    pub(super) fn runs_of_due_times(&self) -> impl Iterator<Item = &Run> {
        let finished = self.history.runs.iter().flat_map(BTreeMap::values);
        (self.live.iter().chain(finished.map(|run| &**run)))
            .filter(|run| !matches!(run.cause, Cause::Manual(_) | Cause::Timer(_)))
            .filter(|run| run.has_started() || run.verdict().is_none())
    }

    /// Applies every policy as of now, and notes when one will next have something to do.
    pub(super) fn settle(&mut self, context: &mut ApplyContext) {
        self.holds.expire(context.now, &mut context.workers);
        self.retire_finished(context);
        // A run that a policy finishes may clear the way for another, so this goes on until none does.
        loop {
            self.admit_backfill(context);
            self.deadline = Deadline::at(self.holds.next_expiry());
            self.apply_overlap_policy(context);
            for expired in self.apply_timer_policies(context) {
                self.retire(expired, context);
            }
            if !self.retire_finished(context) {
                break;
            }
        }
        let (live, deadline) = (&mut self.live, &mut self.deadline);
        (self.alerts).check_late(&self.definition, live, deadline, context);
        if self.cursor.position() == CursorPosition::AfterRun
            && !self.live.iter().any(|run| run.cause == Cause::Schedule)
        {
            self.cursor.plan_from(context.now);
        }
    }

    fn admit_backfill(&mut self, context: &ApplyContext) {
        let is_backfill = |run: &Run| matches!(run.cause, Cause::Backfill { .. });
        if !self.backfill.is_empty()
            && !self.live.iter().any(is_backfill)
            && let Some((due, by)) = self.backfill.pop_first()
        {
            let run = self.new_run(due, Cause::Backfill { by }, context.now, context);
            self.live.insert(run);
        }
    }

    pub(super) fn new_run(
        &mut self,
        due: Time,
        cause: Cause,
        opens: Time,
        context: &ApplyContext,
    ) -> Run {
        (self.live).new_run(&self.definition, due, cause, opens, context)
    }

    /// Gives whether any run had finished.
    fn retire_finished(&mut self, context: &mut ApplyContext) -> bool {
        let finished = self.live.extract(|run| run.verdict().is_some());
        let any = !finished.is_empty();
        for run in finished {
            self.retire(run, context);
        }
        any
    }

    /// Moves a finished run into history, and tells those who wait for it: alerts, children and its timer.
    pub(super) fn retire(&mut self, mut run: Run, context: &mut ApplyContext) {
        let Some(verdict) = run.verdict() else { return };
        let kept = !self.definition.is_deleted();
        if kept && verdict == Verdict::Succeeded && !run.counted {
            run.counted = true;
            context.successes.push((self.spec().key.clone(), run.due));
        }
        let run = Arc::new(run);
        context.effects.push(Effect::RunFinished {
            job: self.spec().key.clone(),
            id: self.run_id(run.number),
            run: run.clone(),
            verdict,
        });
        if !kept {
            return;
        }
        (self.alerts).run_finished(&self.definition, &run, verdict, context);
        if let Some(timer) = run.timer() {
            self.timers.run_finished(timer, run.number, verdict);
            self.history.add_spent_timer(timer.clone());
        }
        self.history.add_run(run);
    }

    /// Changes a run wherever it is kept.
    pub(super) fn amend_run(&mut self, number: u64, amend: impl FnOnce(&mut Run)) {
        if let Some(run) = self.live.get_mut(number) {
            amend(run);
        } else if let Some(mut run) = self.timers.unpark(number) {
            amend(&mut run);
            self.timers.park(run);
        } else if let Some(mut run) = self.history.take_run(number) {
            amend(&mut run);
            self.history.add_run(Arc::new(run));
        }
    }

    pub(super) fn make_live_if_parked(&mut self, number: u64) {
        if let Some(run) = self.timers.unpark(number) {
            self.live.insert(run);
        }
    }

    pub(super) fn record_change(
        &mut self,
        by: &Name,
        kind: ChangeKind,
        context: &mut ApplyContext,
    ) {
        let change = Change {
            at: context.now,
            by: by.clone(),
            revision: self.definition.revision(),
            kind,
        };
        self.history.add_change(change.clone());
        let job = self.spec().key.clone();
        context.effects.push(Effect::JobChanged { job, change });
    }
}
