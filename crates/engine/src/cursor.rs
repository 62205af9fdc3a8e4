//! How far a job's schedule has been accounted for. Only the planner can tell what comes next, so
//! anything that changes the schedule leaves it a time to plan from.

use quorate_model::{Cause, Reason, SkippedRange, Span, Time, Trigger};
use serde::{Deserialize, Serialize};

use super::job::is_untouched;
use super::{Job, Surroundings};

/// A firing is committed this early, which leaves only the claim between the due time and the start.
pub const LOOKAHEAD: Span = Span(250);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Cursor {
    /// Paused, ended, or without a schedule.
    Idle,
    /// The next due time is the first one after this.
    PlanFrom(Time),
    Next(Time),
    /// A `delay` job waits for its run to end.
    AfterRun,
    /// The leader could not evaluate the schedule. It tries again at `retry`, and then plans from `from`.
    Broken {
        from: Time,
        retry: Time,
    },
}

/// When a job is next due.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Upcoming {
    At(Time),
    /// The schedule's first time after this one.
    FirstAfter(Time),
    Unknown,
}

impl Cursor {
    pub fn is_broken(self) -> bool {
        matches!(self, Cursor::Broken { .. })
    }
}

impl Job {
    /// When the planner must next look at the job.
    pub(super) fn wake(&self) -> Option<Time> {
        let planning = match self.cursor {
            Cursor::PlanFrom(_) => Some(Time::MIN),
            Cursor::Next(due) => Some(self.fire_at(due)),
            Cursor::Broken { retry, .. } => Some(retry),
            Cursor::Idle | Cursor::AfterRun => None,
        };
        planning.into_iter().chain(self.deadline).min()
    }

    pub fn fire_at(&self, due: Time) -> Time {
        due + self.spec.offset() - LOOKAHEAD
    }

    pub fn upcoming(&self, now: Time) -> Upcoming {
        let early = self
            .live
            .iter()
            .find(|run| run.cause == Cause::Schedule && run.opens > now);
        match (early, self.cursor) {
            (Some(run), _) => Upcoming::At(run.due),
            (None, Cursor::Next(due)) => Upcoming::At(due),
            (None, Cursor::PlanFrom(time)) => Upcoming::FirstAfter(time),
            (None, _) => Upcoming::Unknown,
        }
    }

    /// Takes back the firings that were committed early and are not due yet, as if they had never been.
    pub(super) fn withdraw_early_firings(&mut self, now: Time) {
        // The cursor must not go back past one that was cancelled or, if clocks were put back, started.
        let touched = self
            .live
            .iter()
            .filter(|run| run.cause == Cause::Schedule && !is_untouched(run));
        let settled = touched
            .chain(self.history.newest_scheduled())
            .map(|run| run.through())
            .max();
        let settled = settled.unwrap_or(Time::MIN);
        let early = self.live.extract_if(.., |run| {
            run.cause == Cause::Schedule
                && run.opens > now
                && run.due > settled
                && is_untouched(run)
        });
        if let Some(first) = early.map(|run| run.due).min() {
            self.cursor = Cursor::Next(first);
            // A new schedule may have a due time between now and the one that was taken back.
            self.last_due = Some((first - Span(1)).min(now).max(settled));
        }
    }

    /// Leaves the present schedule. Due times that it still owed are recorded as skipped.
    pub(super) fn stop_schedule(&mut self, reason: Reason, around: &mut Surroundings) {
        if matches!(self.cursor, Cursor::Next(due) if due <= around.now) {
            self.pass_over(around.now, None, reason, around);
        }
        self.cursor = Cursor::Idle;
    }

    /// Starts the schedule with its first due time after `after`, or after the last one accounted for.
    pub(super) fn start_schedule(&mut self, after: Time) {
        self.cursor = match self.spec.timing.trigger {
            _ if self.paused.is_some() => Cursor::Idle,
            Trigger::None | Trigger::After(_) => Cursor::Idle,
            Trigger::Delay(_) => Cursor::AfterRun,
            _ => Cursor::PlanFrom(self.last_due.map_or(after, |last| last.max(after))),
        };
    }

    /// Records the due times from the cursor on as one skipped stretch.
    pub(super) fn pass_over(
        &mut self,
        through: Time,
        count: Option<u64>,
        reason: Reason,
        around: &mut Surroundings,
    ) {
        let Cursor::Next(due) = self.cursor else {
            return;
        };
        let mut run = self.blank_run(due, Cause::Schedule, due, around.now);
        run.sparse = count
            .is_some_and(|count| (through - due).0 / count.max(1) >= Span::hours(6).0)
            || (through == due && self.follows_long_gap(due));
        run.skipped_range = Some(Box::new(SkippedRange {
            through,
            count,
            reason,
            last_number: run.number,
        }));
        self.last_due = Some(through);
        self.retire(run, around);
    }
}
