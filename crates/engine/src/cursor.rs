//! How far a job's schedule has been accounted for.
//!
//! Only the planner can evaluate a schedule. So whatever changes the schedule leaves the cursor at
//! `PlanFrom`, and the planner's next decision moves it to a due time.
//!
//! ```text
//!          create, resume, edit            Advance
//!   Idle ─────────────────────▶ PlanFrom ──────────▶ Next ◀─╮ Fire, or Advance
//!     ▲                           ▲  │                │ ╰───╯ past missed times
//!     │            its run ends   │  ╰──▶ Broken      │
//!     │                        AfterRun ◀─────────────┤ Fire, of a `delay` job
//!     ╰───────────────────────────────────────────────╯ the last time, pause, delete
//! ```

use quorate_model::{Span, Time, Trigger};
use serde::{Deserialize, Serialize};

use crate::definition::Definition;

/// A firing is committed this early, which leaves only the claim between the due time and the start.
pub const LOOKAHEAD: Span = Span(250);

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Cursor {
    position: CursorPosition,
    last_due: Option<Time>,
    owed_before: Time,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum CursorPosition {
    /// The job is paused, has ended, or has no schedule.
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

impl CursorPosition {
    pub fn is_broken(self) -> bool {
        matches!(self, CursorPosition::Broken { .. })
    }
}

impl Cursor {
    pub(crate) const NEW: Cursor = Cursor {
        position: CursorPosition::Idle,
        last_due: None,
        owed_before: Time::MIN,
    };

    pub fn position(&self) -> CursorPosition {
        self.position
    }

    /// The latest due time that has been accounted for. Planning never goes back before it, which
    /// is what keeps a due time from firing twice across edits, pauses and clock changes.
    pub fn last_due(&self) -> Option<Time> {
        self.last_due
    }

    /// Whether someone asked for this due time by resuming the job from a past instant. No policy
    /// skips such a time, and its wait does not count as lateness.
    pub fn was_requested(&self, due: Time) -> bool {
        due < self.owed_before
    }

    pub fn next_due(&self) -> Option<Time> {
        match self.position {
            CursorPosition::Next(due) => Some(due),
            _ => None,
        }
    }

    /// Whether a due time has come and has not been accounted for.
    pub(crate) fn is_behind(&self, now: Time) -> bool {
        self.next_due().is_some_and(|due| due <= now)
    }

    pub(crate) fn move_to(&mut self, position: CursorPosition) {
        self.position = position;
    }

    pub(crate) fn set_last_due(&mut self, due: Time) {
        self.last_due = Some(due);
    }

    /// Starts the schedule with its first due time after `after`, or after the last one accounted for.
    pub(crate) fn start(&mut self, definition: &Definition, after: Time) {
        match definition.spec().timing.trigger {
            _ if definition.is_paused() => self.position = CursorPosition::Idle,
            Trigger::None | Trigger::After(_) => self.position = CursorPosition::Idle,
            Trigger::Delay(_) => self.position = CursorPosition::AfterRun,
            Trigger::Cron { .. } | Trigger::Every(_) | Trigger::At(_) => self.plan_from(after),
        }
    }

    /// `from` is the first instant that may fire, if that is not now.
    pub(crate) fn resume(&mut self, definition: &Definition, from: Option<Time>, now: Time) {
        self.owed_before = from.map_or(Time::MIN, |_| now);
        self.start(definition, from.map_or(now, |from| from - Span(1)));
    }

    pub(crate) fn plan_from(&mut self, after: Time) {
        self.position =
            CursorPosition::PlanFrom(self.last_due.map_or(after, |last| last.max(after)));
    }
}
