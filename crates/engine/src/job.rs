//! One job as the cluster holds it, and the life of its runs from opening to history.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use quorate_model::{
    Cause, JobId, Name, Phase, Placement, Reason, Run, RunId, Shard, Span, Spec, Ticket, Time,
    Verdict, WorkerId, limits,
};
use serde::{Deserialize, Serialize};
use smallvec::{SmallVec, smallvec};

use super::{Change, ChangeKind, Cursor, Decision, EventKind, History, Surroundings, Timers};

/// Runs at least this far apart are sparse.
const SPARSE_GAP: Span = Span::hours(12);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Job {
    pub id: JobId,
    pub spec: Arc<Spec>,
    /// Rises with every change to the spec, its calendar, or `paused`.
    pub revision: u64,
    pub created: Time,
    pub paused: Option<Attribution>,
    pub from_file: bool,
    /// Users no longer see it. It stays until its attempts end, so that a new job of the same name
    /// cannot start their rivals.
    pub(super) deleted: bool,
    pub cursor: Cursor,
    /// The latest due time that has been accounted for. Planning never goes back before it.
    pub last_due: Option<Time>,
    /// The job was resumed from a past instant. Due times before this one were asked for by name,
    /// so no policy skips them.
    pub owed_before: Time,
    pub last_number: u64,
    /// How many shards its last run had, which with `placement = "every"` the spec does not say.
    pub(super) width: usize,
    pub holds: Vec<HeldAttempt>,
    /// The parents that have succeeded since the job last fired, with their due times.
    pub parents_done: BTreeMap<Name, Time>,
    /// Past due times that wait to run one at a time, and who asked.
    pub backfill: BTreeMap<Time, Name>,
    /// When a policy next has something to do, if nothing else happens first.
    pub deadline: Option<Time>,
    pub(super) ready_mark: Option<u64>,
    /// A bit for each of its `notify` that has been told of trouble since the last success.
    pub(super) troubled: u8,
    pub history: History,
    pub timers: Timers,
    /// Unfinished runs, in the order in which they open. Snapshots hold them as records of their own.
    #[serde(skip)]
    pub live: Vec<Run>,
}

/// Who did something, and when.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Attribution {
    pub by: Name,
    pub at: Time,
}

/// A lost attempt that may still be running, and so blocks its shard.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct HeldAttempt {
    pub ticket: Ticket,
    pub worker: WorkerId,
    /// `None` for a timer's run, which stands in no line.
    pub(super) lane: Option<u32>,
    pub since: Time,
    /// `None` while its worker is back in touch: then it lasts until the worker reports.
    pub until: Option<Time>,
}

impl Job {
    pub(super) fn new(id: JobId, spec: Arc<Spec>, now: Time) -> Job {
        Job {
            id,
            spec,
            revision: 0,
            created: now,
            paused: None,
            from_file: false,
            deleted: false,
            cursor: Cursor::Idle,
            last_due: None,
            owed_before: Time::MIN,
            last_number: 0,
            width: 1,
            holds: Vec::new(),
            parents_done: BTreeMap::new(),
            backfill: BTreeMap::new(),
            deadline: None,
            ready_mark: None,
            troubled: 0,
            history: History::default(),
            timers: Timers::default(),
            live: Vec::new(),
        }
    }

    pub fn run_id(&self, run: &Run) -> RunId {
        RunId {
            job: self.id,
            number: run.number,
        }
    }

    /// How many unfinished runs the job may have, apart from its timers'.
    pub fn room(&self) -> usize {
        self.runs_within(limits::WAITING_RUNS)
    }

    /// That many runs, or fewer if they would have too many shards.
    pub(super) fn runs_within(&self, most: usize) -> usize {
        let width = match self.spec.placement {
            Placement::Every => self.width,
            _ => self.spec.shards.count() as usize,
        };
        (limits::WAITING_SHARDS / width.max(1)).min(most)
    }

    pub(super) fn is_full(&self) -> bool {
        self.live.len() >= self.room()
            && self.live.iter().filter(|run| run.timer().is_none()).count() >= self.room()
    }

    pub(super) fn is_spent(&self) -> bool {
        self.deleted && self.live.is_empty() && self.holds.is_empty()
    }

    pub fn has_ready_shard(&self) -> bool {
        let mut shards = self.live.iter().flat_map(|run| &run.shards);
        shards.any(|shard| matches!(shard.phase, Phase::Waiting { ready: true, .. }))
    }

    pub(super) fn live_mut(&mut self, number: u64) -> Option<&mut Run> {
        self.live.iter_mut().find(|run| run.number == number)
    }

    pub(super) fn decide(&mut self, decision: &Decision, around: &mut Surroundings) {
        match decision {
            Decision::Fire {
                revision,
                due,
                next,
                pause,
                workers,
                ..
            } => {
                if (*revision, Cursor::Next(*due)) == (self.revision, self.cursor) {
                    self.fire(*due, *next, *pause, workers, around);
                }
            }
            Decision::Advance {
                revision,
                from,
                to,
                missed,
                ..
            } => {
                if (*revision, *from) == (self.revision, self.cursor) {
                    if let Some((through, count)) = *missed {
                        self.pass_over(through, Some(count), Reason::Missed, around);
                    }
                    self.cursor = *to;
                }
            }
            Decision::Assign {
                ticket,
                worker: chosen,
            } => {
                let run = self.live_mut(ticket.run.number);
                if let Some(shard) = run.and_then(|run| run.shards.get_mut(ticket.shard as usize))
                    && shard.attempts.len() + 1 == ticket.attempt as usize
                    && shard.pinned.is_none()
                    && let Phase::Waiting { worker, .. } = &mut shard.phase
                {
                    *worker = *chosen;
                }
            }
            // Settling, which follows every change, is all that a wake asks for.
            Decision::Wake(_) | Decision::Silent { .. } | Decision::Forget(_) => {}
        }
    }

    fn fire(
        &mut self,
        due: Time,
        next: Cursor,
        pause: Span,
        workers: &[Option<WorkerId>],
        around: &mut Surroundings,
    ) {
        if due < self.owed_before && self.was_backfilled(due) {
            (self.cursor, self.last_due) = (next, Some(due));
            return;
        }
        let mut run = self.new_run(due, Cause::Schedule, due + self.spec.offset(), around);
        run.sparse = match next {
            Cursor::Next(next) => next - due >= SPARSE_GAP,
            _ => self.follows_long_gap(due),
        };
        for (index, shard) in run.shards.iter_mut().enumerate() {
            let worker = shard.pinned.or(workers.get(index).copied().flatten());
            let from = if pause == Span::ZERO {
                run.opens
            } else {
                run.opens.max(around.now + pause)
            };
            shard.phase = Phase::Waiting {
                worker,
                from,
                ready: false,
            };
        }
        self.cursor = next;
        self.last_due = Some(due);
        self.open_or_shed(run, around);
    }

    fn was_backfilled(&self, due: Time) -> bool {
        // The short list of changes rules out most times, before history is searched.
        let asked = |change: &Change| matches!(change.kind, ChangeKind::Backfilled { from, through, .. } if (from..=through).contains(&due));
        self.backfill.contains_key(&due)
            || (self.history.changes().iter().any(asked)
                && !self.runs_for(&[due].into()).is_empty())
    }

    pub(super) fn follows_long_gap(&self, due: Time) -> bool {
        self.last_due.is_none_or(|last| due - last >= SPARSE_GAP)
    }

    pub(super) fn parent_succeeded(&mut self, parent: &Name, due: Time, around: &mut Surroundings) {
        self.parents_done.insert(parent.clone(), due);
        if !self
            .spec
            .parents()
            .iter()
            .all(|parent| self.parents_done.contains_key(parent))
        {
            return;
        }
        let due = std::mem::take(&mut self.parents_done)
            .into_values()
            .max()
            .unwrap_or(due);
        let (now, timing) = (around.now, &self.spec.timing);
        if timing.start.is_some_and(|start| due < start) || timing.end.is_some_and(|end| due > end)
        {
            return;
        }
        let mut run = self.new_run(due, Cause::After, now, around);
        run.sparse = self.follows_long_gap(due);
        self.last_due = self.last_due.max(Some(due));
        self.open_or_shed(run, around);
    }

    /// A run whose shards all wait for a worker. Their number is fixed from here on.
    pub(super) fn new_run(
        &mut self,
        due: Time,
        cause: Cause,
        opens: Time,
        around: &Surroundings,
    ) -> Run {
        let shard = |param: Option<&Name>, pinned: Option<WorkerId>| Shard {
            param: param.cloned(),
            pinned,
            phase: Phase::Waiting {
                worker: pinned,
                from: opens,
                ready: false,
            },
            attempts: Vec::new(),
            rerun_after: None,
        };
        let mut shards: SmallVec<[Shard; 1]> = match self.spec.placement {
            Placement::Every => around
                .workers
                .expected_for(&self.spec)
                .map(|worker| shard(Some(&worker.name), Some(worker.id)))
                .collect(),
            _ => (0..self.spec.shards.count())
                .map(|index| shard(self.spec.shards.param(index), None))
                .collect(),
        };
        if shards.is_empty() {
            // No worker is known yet, so it waits for the first like any other run.
            shards = smallvec![shard(None, None)];
        }
        self.width = shards.len();
        Run {
            shards,
            ..self.blank_run(due, cause, opens, around.now)
        }
    }

    pub(super) fn blank_run(&mut self, due: Time, cause: Cause, opens: Time, now: Time) -> Run {
        self.last_number += 1;
        Run {
            cause,
            opens,
            revision: self.revision,
            ..Run::bare(self.last_number, due, now)
        }
    }

    pub(super) fn open(&mut self, run: Run) {
        let place = self
            .live
            .partition_point(|other| (other.opens, other.number) < (run.opens, run.number));
        // Most jobs have one run at a time, and a vector's first growth would make room for four.
        if self.live.capacity() == 0 {
            self.live.reserve_exact(1);
        }
        self.live.insert(place, run);
    }

    /// Opens a run that nobody can be refused. If the job is full, the oldest such run with nothing
    /// under way skips the shards that wait. So one stuck shard does not cost its siblings their turns.
    fn open_or_shed(&mut self, run: Run, around: &mut Surroundings) {
        let full = self.is_full();
        self.open(run);
        let waits_only = |run: &Run| {
            let idle = |shard: &Shard| shard.verdict().is_some() || is_fresh(shard);
            came_by_itself(run) && run.shards.iter().all(idle)
        };
        if full && let Some(place) = self.live.iter().position(waits_only) {
            let mut shed = self.live.remove(place);
            end_waiting(&mut shed, Verdict::Skipped(Reason::Backlog));
            self.retire(shed, around);
        }
    }

    /// Applies every policy as of now, and notes when one will next have something to do.
    pub(super) fn settle(&mut self, around: &mut Surroundings) {
        let now = around.now;
        for held in self
            .holds
            .extract_if(.., |held| held.until.is_some_and(|until| until <= now))
        {
            around.workers.drop_claim(held.worker, held.ticket);
        }
        self.retire_finished(around);
        loop {
            self.admit_backfill(around);
            self.deadline = self.holds.iter().filter_map(|held| held.until).min();
            self.line_up(around);
            self.settle_timers(around);
            if !self.retire_finished(around) {
                break;
            }
        }
        self.alert_late(around);
        if self.cursor == Cursor::AfterRun
            && !self.live.iter().any(|run| run.cause == Cause::Schedule)
        {
            self.cursor = Cursor::PlanFrom(self.last_due.map_or(now, |last| last.max(now)));
        }
    }

    fn admit_backfill(&mut self, around: &Surroundings) {
        if !self.backfill.is_empty()
            && !self
                .live
                .iter()
                .any(|run| matches!(run.cause, Cause::Backfill { .. }))
            && let Some((due, by)) = self.backfill.pop_first()
        {
            let run = self.new_run(due, Cause::Backfill { by }, around.now, around);
            self.open(run);
        }
    }

    fn retire_finished(&mut self, around: &mut Surroundings) -> bool {
        let finished: SmallVec<[Run; 1]> = self
            .live
            .extract_if(.., |run| run.verdict().is_some())
            .collect();
        let any = !finished.is_empty();
        for run in finished {
            self.retire(run, around);
        }
        any
    }

    /// Moves a finished run into history.
    pub(super) fn retire(&mut self, mut run: Run, around: &mut Surroundings) {
        let Some(verdict) = run.verdict() else { return };
        around.counters.finished(&run, verdict);
        let kind = EventKind::RunFinished {
            job: self.spec.key.clone(),
            run: self.run_id(&run),
            due: run.due,
            verdict,
        };
        around.journal.record(around.now, kind);
        if self.deleted {
            return;
        }
        self.alert_finished(&run, verdict, around);
        if verdict == Verdict::Succeeded && !run.counted {
            run.counted = true;
            around.succeeded.push((self.spec.key.clone(), run.due));
        }
        if let Some(timer) = run.timer() {
            self.timers.finished(timer, run.number, verdict);
            self.history.keep_spent(timer.clone());
        }
        self.history.keep(run);
    }

    pub(super) fn record(&mut self, by: &Name, kind: ChangeKind, around: &mut Surroundings) {
        let event = EventKind::JobChanged {
            job: self.spec.key.clone(),
            by: by.clone(),
            what: kind.word().into(),
        };
        around.journal.record(around.now, event);
        self.history.note(Change {
            at: around.now,
            by: by.clone(),
            revision: self.revision,
            kind,
        });
    }

    /// Which of these due times have a run that was not skipped, or are about to.
    pub fn runs_for(&self, times: &BTreeSet<Time>) -> BTreeMap<Time, &Run> {
        self.runs_before(u64::MAX)
            .filter(|run| {
                matches!(
                    run.cause,
                    Cause::Schedule | Cause::After | Cause::Backfill { .. }
                )
            })
            .filter(|run| {
                times.contains(&run.due) && (run.has_started() || run.verdict().is_none())
            })
            .fold(BTreeMap::new(), |mut found, run| {
                found.entry(run.due).or_insert(run);
                found
            })
    }
}

/// A run that came by itself, and that neither a worker nor a person has acted on.
pub(super) fn is_untouched(run: &Run) -> bool {
    came_by_itself(run) && run.shards.iter().all(is_fresh)
}

fn came_by_itself(run: &Run) -> bool {
    matches!(run.cause, Cause::Schedule | Cause::After)
}

pub(super) fn is_fresh(shard: &Shard) -> bool {
    shard.attempts.is_empty() && shard.rerun_after.is_none()
}

pub(super) fn end_waiting(run: &mut Run, verdict: Verdict) {
    for shard in &mut run.shards {
        if matches!(shard.phase, Phase::Waiting { .. }) {
            shard.phase = Phase::Finished(verdict);
        }
    }
}

/// Brings a deadline forward to `time`.
pub(super) fn hasten(deadline: &mut Option<Time>, time: Time) {
    *deadline = Some(deadline.map_or(time, |deadline| deadline.min(time)));
}
