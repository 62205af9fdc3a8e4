//! One job: its parts, how they are read, and the settling that follows every change.

use std::collections::BTreeMap;
use std::sync::Arc;

use quorate_model::{Cause, JobId, Name, Run, RunId, SourceFile, Span, Spec, Time, Verdict};
use serde::{Deserialize, Serialize};

use super::runs::Runs;
use crate::alerts::rules::{AlertState, Fingerprint, fingerprints};
use crate::context::ApplyContext;
use crate::cursor::{Cursor, CursorPosition, LOOKAHEAD};
use crate::deadline::Deadline;
use crate::definition::{Attribution, Definition};
use crate::effects::{Effect, TimedCause};
use crate::format::extensible;
use crate::history::History;
use crate::history::changes::{Change, ChangeKind};
use crate::rounds::{Notice, Rounds};
use crate::runs::attempts::claim_lead;
use crate::runs::fan_out::apply_fan_out_policy;
use crate::runs::holds::{HeldAttempt, Holds};
use crate::runs::live::LiveRuns;
use crate::runs::overlap::{apply_overlap_policy, has_only_silent_calls};
use crate::store::key::OwnerId;
use crate::store::{Store, encode};
use crate::timers::admission::apply_timer_policies;
use crate::timers::requests::TimerRequests;
use crate::timers::table::Timers;

const SETTLE_TURNS: u32 = 8;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Job {
    #[serde(with = "extensible")]
    pub(crate) definition: Definition,
    pub(crate) cursor: Cursor,
    pub(crate) live: LiveRuns,
    pub(crate) holds: Holds,
    /// `None` for most jobs, which have no parents.
    pub(crate) rounds: Option<Arc<Rounds>>,
    pub(crate) backfill: BTreeMap<Time, Name>,
    pub(crate) deadline: Deadline,
    /// Its place in the index of jobs that have a shard to offer, if it has one.
    pub(crate) ready_sequence: Option<u64>,
    pub(crate) alerts: AlertState,
    /// The default `notify` that `alerts` speaks of, while it remembers anything. That may be edited
    /// without a change to the job.
    pub(crate) told_default: Option<Box<[Fingerprint]>>,
    /// A maintenance window covered it when it last settled.
    pub(crate) in_window: bool,
    /// No attempt's wait for a callback ends before this.
    pub(crate) callbacks_due: Deadline,
    pub(crate) history: History,
    pub(crate) timers: Timers,
    /// The set under which a job file last applied it. Only a prune of that set deletes it.
    pub(crate) set: Option<Name>,
    /// Where that file was.
    pub(crate) source: Option<Arc<SourceFile>>,
    pub(crate) deletion: Option<Attribution>,
    /// Every attempt of the runs from this number on is an HTTP call. An earlier run may have a
    /// command under way, from before an edit.
    pub(crate) calls_from: u64,
    /// The [`stored_bytes`] of its spec, which are too slow to count at every change.
    #[serde(skip)]
    pub(crate) spec_bytes: u64,
}

pub(crate) fn stored_bytes(spec: &Spec) -> u64 {
    encode(spec).len() as u64
}

/// When a job is next due.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Upcoming {
    At(Time),
    /// The schedule's first time after this one.
    FirstAfter(Time),
    Unknown,
}

/// Reading a job.
impl Job {
    pub fn id(&self) -> JobId {
        self.definition.id()
    }

    pub fn spec(&self) -> &Arc<Spec> {
        self.definition.spec()
    }

    pub fn definition(&self) -> &Definition {
        &self.definition
    }

    pub fn cursor(&self) -> &Cursor {
        &self.cursor
    }

    pub fn live_runs(&self) -> &LiveRuns {
        &self.live
    }

    pub fn timers(&self) -> &Timers {
        &self.timers
    }

    pub fn history(&self) -> &History {
        &self.history
    }

    pub fn set(&self) -> Option<&Name> {
        self.set.as_ref()
    }

    pub fn source(&self) -> Option<&SourceFile> {
        self.source.as_deref()
    }

    /// The timers that no worker has claimed yet.
    pub fn pending_timers(&self) -> u64 {
        let offered = self
            .live
            .iter()
            .filter(|run| run.timer().is_some() && !run.has_started());
        self.timers.queued() + offered.count() as u64
    }

    pub fn holds(&self) -> &[HeldAttempt] {
        self.holds.all()
    }

    pub fn rounds(&self) -> Option<&Rounds> {
        self.rounds.as_deref()
    }

    /// The past due times that wait to run one at a time, and who asked for each.
    pub fn backfill(&self) -> &BTreeMap<Time, Name> {
        &self.backfill
    }

    /// When a policy next has something to do, if nothing else happens first.
    pub fn deadline(&self) -> Option<Time> {
        self.deadline.get()
    }

    pub fn run_id(&self, run: &Run) -> RunId {
        RunId {
            job: self.id(),
            number: run.number,
        }
    }

    /// How many unfinished runs the job may have, apart from its timers'.
    pub fn run_capacity(&self) -> usize {
        self.live.capacity(self.spec())
    }

    /// How long before its time this attempt of one of the run's shards may be claimed.
    pub fn claim_lead(&self, run: &Run, attempt: u32) -> Span {
        claim_lead(self.spec(), run, attempt)
    }

    /// When the firing of a due time is committed.
    pub fn fire_at(&self, due: Time) -> Time {
        due + self.spec().offset() - LOOKAHEAD
    }

    /// The cursor alone cannot say, since it moves past a due time when that is fired, which is early.
    pub fn upcoming(&self, now: Time) -> Upcoming {
        let fired = (self.live.opening_after(now)).find(|run| run.cause == Cause::Schedule);
        match (fired, self.cursor.position()) {
            (Some(run), _) => Upcoming::At(run.due),
            (None, CursorPosition::Next(due)) => Upcoming::At(due),
            (None, CursorPosition::PlanFrom(time)) => Upcoming::FirstAfter(time),
            (None, _) => Upcoming::Unknown,
        }
    }

    pub(crate) fn runs<'a>(&'a self, store: &'a Store) -> Runs<'a> {
        Runs::new(self, store)
    }

    /// When the planner must next look at the job.
    pub(crate) fn next_wake(&self) -> Option<Time> {
        let planning = match self.cursor.position() {
            CursorPosition::PlanFrom(_) => Some(Time::MIN),
            _ if self.in_window => None,
            CursorPosition::Next(due) => Some(self.fire_at(due)),
            CursorPosition::Broken { retry, .. } => Some(retry),
            CursorPosition::Idle | CursorPosition::AfterRun => None,
        };
        let pairing = (self.rounds().filter(|_| !self.in_window)).and_then(Rounds::next_wake);
        let recurring = self.timers.first_lapsed();
        let mut wake = self.deadline;
        for time in [planning, pairing, recurring] {
            time.inspect(|time| wake.lower_to(*time));
        }
        wake.get()
    }

    /// When the run's shards should have their first attempts, which is what lateness counts from.
    /// Jitter is not lateness, and neither is the wait of a past due time that a person asked for.
    pub(super) fn expected_start(&self, run: &Run) -> Option<(TimedCause, Time)> {
        match &run.cause {
            Cause::Schedule if !self.cursor.was_requested(run.due) => {
                Some((TimedCause::Schedule, run.opens))
            }
            Cause::Timer(timer) => Some((TimedCause::Timer, self.expected_timer_start(timer.at)?)),
            _ => None,
        }
    }

    /// A pause and a `rate` hold timers back on purpose, so that wait is not lateness either.
    pub(super) fn expected_timer_start(&self, at: Time) -> Option<Time> {
        if self.definition.is_paused() || self.definition.is_deleted() || self.spec().rate.is_some()
        {
            return None;
        }
        self.history.changes.last_resumed().max(Some(at))
    }

    /// It has been deleted, and nothing of it can still be running.
    pub(crate) fn has_ended(&self) -> bool {
        self.definition.is_deleted() && self.live.is_empty() && self.holds().is_empty()
    }
}

/// What every kind of change to a job shares.
impl Job {
    pub(crate) fn new(id: JobId, spec: Arc<Spec>, now: Time) -> Job {
        Job {
            definition: Definition::new(id, spec, now),
            cursor: Cursor::NEW,
            live: LiveRuns::new(),
            holds: Holds::default(),
            rounds: None,
            backfill: BTreeMap::new(),
            deadline: Deadline::default(),
            ready_sequence: None,
            alerts: AlertState::default(),
            told_default: None,
            in_window: false,
            callbacks_due: Deadline::default(),
            history: History::new(OwnerId(id.0)),
            timers: Timers::new(OwnerId(id.0)),
            set: None,
            source: None,
            deletion: None,
            calls_from: u64::MAX,
            spec_bytes: 0,
        }
    }

    /// Follows every change of the spec.
    pub(crate) fn note_action(&mut self) {
        self.calls_from = match self.spec().action.outruns_silent_attempts() {
            true => self.calls_from.min(self.live.last_number() + 1),
            false => u64::MAX,
        };
    }

    /// Comes before every change, since the namespace's default may have been edited since the last.
    pub(crate) fn follow_default_notify(&mut self, context: &ApplyContext) {
        if let Some(before) = self.told_default.take() {
            let after = fingerprints(context.namespaces.notify_of(self.definition.spec()));
            self.alerts.move_bits(&before, &after, &mut self.live);
        }
    }

    /// Applies every policy as of now, and notes when one will next have something to do.
    ///
    /// This is the only place where policies are applied, and it runs after every change. A change
    /// therefore only has to state what happened, and a new leader has nothing to recover.
    pub(crate) fn settle(&mut self, context: &mut ApplyContext) {
        self.holds.expire(context.now, &mut context.workers);
        self.expire_callbacks(context.now);
        self.retire_finished(context);
        // A run that a policy finishes may clear the way for another, so this goes on until none does.
        for turn in 1.. {
            self.admit_backfill(context);
            let Job {
                definition,
                cursor,
                live,
                holds,
                timers,
                deadline,
                calls_from,
                history,
                ..
            } = self;
            *deadline = Deadline::at(holds.next_expiry());
            apply_overlap_policy(
                live,
                holds,
                definition,
                cursor,
                *calls_from,
                deadline,
                context,
            );
            apply_fan_out_policy(
                live,
                holds,
                definition,
                &mut history.details,
                deadline,
                context,
            );
            for expired in apply_timer_policies(timers, live, holds, definition, deadline, context)
            {
                self.retire(expired, context);
            }
            if !self.retire_finished(context) {
                break;
            }
            // A million parked runs may all be ended by one policy, and the rest can wait for a wake.
            if turn == SETTLE_TURNS {
                self.deadline.lower_to(context.now);
                break;
            }
        }
        self.in_window = context.windows.over(&self.spec().key.namespace).is_some();
        if self.in_window {
            // What waits to start is left alone, but a hold still ends and gives up its room.
            self.live.hold_back();
            self.deadline = Deadline::at(self.holds.next_expiry());
        }
        if let Some(time) = self.callbacks_due.get() {
            self.deadline.lower_to(time);
        }
        self.history.pack(&mut context.store, &self.live);
        self.alerts.check_late(
            &self.definition,
            &mut self.live,
            &mut self.deadline,
            context,
        );
        (self.alerts).check_overdue(
            &self.definition,
            &mut self.live,
            &mut self.deadline,
            context,
        );
        let default = (self.spec().notify.is_empty())
            .then(|| (context.namespaces).default_notify(&self.spec().key.namespace));
        let told = default.filter(|list| !list.is_empty() && self.alerts.has_told(&self.live));
        self.told_default = told.map(fingerprints);
        let holds_back_delay = |run: &Run| {
            run.cause == Cause::Schedule
                && !has_only_silent_calls(run, self.calls_from, &context.workers)
        };
        if self.cursor.position() == CursorPosition::AfterRun
            && !self.live.iter().any(holds_back_delay)
        {
            self.cursor.plan_from(context.now);
        }
        if let Some(rounds) = self.rounds()
            && rounds.needs_review(context.now, self.room_for_rounds() > 0)
        {
            context.reviews.insert(self.id());
        }
    }

    /// A backfill runs its due times one at a time, oldest first.
    fn admit_backfill(&mut self, context: &mut ApplyContext) {
        let is_backfill = |run: &Run| matches!(run.cause, Cause::Backfill { .. });
        if !self.backfill.is_empty()
            && !self.live.iter().any(is_backfill)
            && let Some((due, by)) = self.backfill.pop_first()
        {
            let run = self.new_run(due, Cause::Backfill { by }, context.now, context);
            self.open_run(run, context);
        }
    }

    /// Makes a run live, and tells the job's children.
    pub(crate) fn open_run(&mut self, run: Run, context: &mut ApplyContext) {
        let notice = Notice::of(self.id(), &run);
        if !notice.round.is_timers() {
            context.notices.push_back(notice);
        }
        self.live.insert(run);
    }

    pub(crate) fn new_run(
        &mut self,
        due: Time,
        cause: Cause,
        opens: Time,
        context: &ApplyContext,
    ) -> Run {
        self.live
            .new_run(&self.definition, due, cause, opens, context)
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
    pub(crate) fn retire(&mut self, mut run: Run, context: &mut ApplyContext) {
        let Some(verdict) = run.verdict() else { return };
        let exists = !self.definition.is_deleted();
        if exists {
            context.notices.push_back(Notice::of(self.id(), &run));
            run.counted |= verdict == Verdict::Succeeded;
            run.has_ended_before = true;
        }
        let run = Arc::new(run);
        context.effects.push(Effect::RunFinished {
            job: self.spec().key.clone(),
            id: self.run_id(&run),
            run: run.clone(),
            verdict,
        });
        if exists {
            (self.alerts).run_finished(&self.definition, &run, verdict, context);
        }
        (self.timers).run_finished(&mut context.store, &run, verdict, context.now);
        self.history.add_run(&mut context.store, run);
    }

    /// Changes a run wherever it is kept.
    pub(super) fn amend_run(
        &mut self,
        store: &mut Store,
        number: u64,
        amend: impl FnOnce(&mut Run),
    ) {
        if let Some(run) = self.live.get_mut(number) {
            amend(run);
        } else if let Some(mut run) = self.timers.unpark(store, number) {
            amend(&mut run);
            self.timers.park(store, &run);
        } else if let Some(mut run) = self.history.take_run(store, number) {
            amend(&mut run);
            self.history.add_run(store, Arc::new(run));
        }
    }

    pub(crate) fn timer_requests<'a>(
        &'a mut self,
        context: &'a mut ApplyContext,
    ) -> TimerRequests<'a> {
        TimerRequests {
            job: &self.definition.spec().key,
            timers: &mut self.timers,
            live: &mut self.live,
            history: &mut self.history,
            context,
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
        self.history.changes.push(&mut context.store, &change);
        let job = self.spec().key.clone();
        context.effects.push(Effect::JobChanged { job, change });
    }
}
