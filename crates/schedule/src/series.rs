//! The one search behind `next`, `count`, `nth` and `previous`, and the clock-change rule.
//!
//! Time is cut at each clock change and each midnight. Inside such a piece, civil time is the
//! instant plus a constant, so its due times are counted by arithmetic rather than visited.
//! Instants and civil times here are milliseconds, and days are counted, from 1970-01-01.

use std::ops::{ControlFlow, Range};
use std::sync::Arc;

use jiff::Timestamp;
use jiff::tz::TimeZone;
use quorate_model::{Calendar, Time};

use super::days::{DAY, LAST_DAY, date};
use super::expression::Cron;
use super::spellable;

/// The due time that was sought, or else how many there were.
pub type Search = Result<Time, u64>;

#[derive(Clone, Debug)]
pub enum Pattern {
    Cron(Arc<Cron>),
    Every { origin: i64, step: i64 },
}

pub struct Series<'a> {
    pub pattern: &'a Pattern,
    pub zone: &'a TimeZone,
    pub calendar: Option<&'a Calendar>,
}

/// Counts due times as they go by, and stops at the one that is sought.
struct Tally {
    skip: u64,
    passed: u64,
}

impl Tally {
    fn pass(&mut self, ranks: Range<i64>, instant: impl Fn(i64) -> i64) -> ControlFlow<Time> {
        let count = (ranks.end - ranks.start).max(0) as u64;
        let left = self.skip - self.passed;
        if left < count {
            return ControlFlow::Break(Time(instant(ranks.start + left as i64)));
        }
        self.passed += count;
        ControlFlow::Continue(())
    }
}

impl Series<'_> {
    /// Passes over `skip` due times in `from..=through`, and gives the one that follows.
    pub fn search(&self, from: Time, through: Time, skip: u64) -> Search {
        let mut tally = Tally { skip, passed: 0 };
        let from = from.0.max(spellable(Time::MIN));
        let through = through.0.min(spellable(Time::MAX));
        let flow = match (self.pattern, self.calendar) {
            // Days and offsets make no difference here, so all of time is one piece.
            (Pattern::Every { .. }, None) => self.piece(from, through, 0, &mut tally),
            _ => self.walk(
                from.max(-DAY),
                through.min((LAST_DAY + 2) * DAY),
                &mut tally,
            ),
        };
        flow.break_value().ok_or(tally.passed)
    }

    fn walk(&self, mut from: i64, through: i64, tally: &mut Tally) -> ControlFlow<Time> {
        while from <= through {
            let offset = self.offset_at(from);
            let change = self.zone.following(second_of(from)).next();
            let last = change.map_or(through, |change| {
                through.min(change.timestamp().as_millisecond() - 1)
            });
            if let Pattern::Cron(cron) = self.pattern
                && cron.fixed_time
            {
                from = self.after_change(cron, from, offset, tally)?;
            }
            let mut day = (from + offset).div_euclid(DAY);
            while let Some(found) = self.first_day(day, (last + offset).div_euclid(DAY)) {
                let midnight = found * DAY - offset;
                let end = last.min(midnight + DAY - 1);
                self.piece(from.max(midnight), end, midnight, tally)?;
                day = found + 1;
            }
            from = from.max(last + 1);
        }
        ControlFlow::Continue(())
    }

    /// Makes a fixed time fire once around the latest clock change, and says where to go on from.
    fn after_change(
        &self,
        cron: &Cron,
        from: i64,
        offset: i64,
        tally: &mut Tally,
    ) -> ControlFlow<Time, i64> {
        let Some(change) = self.zone.preceding(second_of(from + 1000)).next() else {
            return ControlFlow::Continue(from);
        };
        let change = change.timestamp().as_millisecond();
        let before = self.offset_at(change - 1);
        if from == change && cron.matches_within(change + before..change + offset) {
            if self.on_calendar((change + offset).div_euclid(DAY)) {
                tally.pass(0..1, |_| change)?;
            }
            // A time of the pattern at the very end of the gap is this same due time.
            return ControlFlow::Continue(change + 1);
        }
        // Clocks that went back repeat a stretch, whose times fired in its first pass.
        ControlFlow::Continue(from.max(change + before - offset))
    }

    /// Tallies `from..=through`, which has one offset and lies in the day that starts at `midnight`.
    fn piece(
        &self,
        from: i64,
        through: i64,
        midnight: i64,
        tally: &mut Tally,
    ) -> ControlFlow<Time> {
        match self.pattern {
            Pattern::Cron(cron) => {
                let ranks = cron.times.ranks(from - midnight..through + 1 - midnight);
                tally.pass(ranks, |rank| midnight + cron.times.at(rank))
            }
            Pattern::Every { .. } if from > through => ControlFlow::Continue(()),
            Pattern::Every { origin, step } => {
                let through_rank = |instant: i64| ((instant - origin).div_euclid(*step) + 1).max(0);
                let ranks = through_rank(from - 1)..through_rank(through);
                tally.pass(ranks, |rank| origin + rank * step)
            }
        }
    }

    /// The first day in `from..=last` that both the pattern and the calendar have.
    fn first_day(&self, mut from: i64, last: i64) -> Option<i64> {
        loop {
            let day = match self.pattern {
                Pattern::Cron(cron) => cron.days.first(from, last)?,
                Pattern::Every { .. } => (from <= last).then_some(from)?,
            };
            if self.on_calendar(day) {
                return Some(day);
            }
            from = day + 1;
        }
    }

    fn on_calendar(&self, day: i64) -> bool {
        self.calendar
            .is_none_or(|calendar| calendar.contains(date(day)))
    }

    fn offset_at(&self, instant: i64) -> i64 {
        i64::from(self.zone.to_offset(second_of(instant)).seconds()) * 1000
    }
}

/// Clocks change on whole seconds, so the start of an instant's second has the same offset.
fn second_of(instant: i64) -> Timestamp {
    Time(instant - instant.rem_euclid(1000)).timestamp()
}
