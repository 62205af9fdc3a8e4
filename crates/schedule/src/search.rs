//! The one search behind `next`, `nth`, `count` and `previous`, and the rule for clock changes.
//!
//! An *instant* is milliseconds since 1970-01-01 UTC. A *civil time* is what a wall clock in the
//! zone shows, counted the same way, so `civil = instant + offset`. A *day* is a count of civil
//! days.
//!
//! # Counting without visiting
//!
//! A job that fires every second has 31 million due times a year, so the search never steps through
//! them. It cuts its range at every clock change and every midnight. Within one such *segment* the
//! offset and the date are constant, so the due times can be numbered in order. That number is a
//! due time's *rank*. A segment holds as many due times as the difference between the ranks at its
//! ends, and the search skips the whole segment unless the one that it wants is inside.
//!
//! # Clock changes
//!
//! A cron expression is *fixed-time* if neither its minute nor its hour starts with a wildcard. It
//! names times of day, and each must fire once a day. Any other expression means "this often", and
//! fires whenever the wall clock matches it. Vixie cron makes the same distinction.
//!
//! | Clocks go            | `30 2 * * *` (fixed-time)     | `30 * * * *`                 |
//! |----------------------|-------------------------------|------------------------------|
//! | forward, 02:00→03:00 | fires at 03:00                | fires at 01:30, then 03:30   |
//! | back, 03:00→02:00    | fires at the first 02:30 only | fires at both times of 02:30 |
//!
//! All the fixed times in one gap become a single due time, since a due time is identified by its
//! instant. An `every` interval is elapsed time, so clock changes do not move it.

use std::ops::{ControlFlow, Range};
use std::sync::Arc;

use jiff::Timestamp;
use jiff::tz::TimeZone;
use quorate_model::{Calendar, Time};

use crate::days::{DAY_MS, LAST_DAY, date};
use crate::expression::Cron;

pub(crate) enum SearchResult {
    Found(Time),
    /// The range ended first. It held `count` due times in all.
    Exhausted {
        count: u64,
    },
}

impl SearchResult {
    pub(crate) fn found(self) -> Option<Time> {
        match self {
            SearchResult::Found(time) => Some(time),
            SearchResult::Exhausted { .. } => None,
        }
    }
}

#[derive(Clone, Debug)]
pub(crate) enum Pattern {
    Cron(Arc<Cron>),
    /// `origin`, `origin + step`, and so on, in elapsed time.
    Every {
        origin: i64,
        step: i64,
    },
}

/// The due times of a pattern in one zone, on the days of a calendar.
pub(crate) struct Series<'a> {
    pub(crate) pattern: &'a Pattern,
    pub(crate) zone: &'a TimeZone,
    pub(crate) calendar: Option<&'a Calendar>,
}

/// Counts the due times that a search passes, and stops it once `skip` of them are behind it.
struct Counter {
    skip: u64,
    passed: u64,
}

impl Counter {
    /// Passes the due times with these ranks, or stops at the wanted one if it is among them.
    /// `instant` gives the time of a rank.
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
    /// Skips `skip` due times in `from..=through`, and finds the one after them.
    pub(crate) fn search(&self, from: Time, through: Time, skip: u64) -> SearchResult {
        let mut counter = Counter { skip, passed: 0 };
        let from = from.0.max(clamped_millis(Time::MIN));
        let through = through.0.min(clamped_millis(Time::MAX));
        let flow = match (self.pattern, self.calendar) {
            // Days and offsets make no difference here, so the whole range is one segment.
            (Pattern::Every { .. }, None) => self.count_segment(from, through, 0, &mut counter),
            // The margins cover the first and last civil days at any offset.
            _ => self.walk_segments(
                from.max(-DAY_MS),
                through.min((LAST_DAY + 2) * DAY_MS),
                &mut counter,
            ),
        };
        match flow {
            ControlFlow::Break(time) => SearchResult::Found(time),
            ControlFlow::Continue(()) => SearchResult::Exhausted {
                count: counter.passed,
            },
        }
    }

    /// Visits the segments of `from..=through` in order. The outer loop takes one period of
    /// constant offset at a time, and the inner loop takes the matching days within it.
    fn walk_segments(
        &self,
        mut from: i64,
        through: i64,
        counter: &mut Counter,
    ) -> ControlFlow<Time> {
        while from <= through {
            let offset = self.offset_at(from);
            let change = self.zone.following(second_of(from)).next();
            let last = change.map_or(through, |change| {
                through.min(change.timestamp().as_millisecond() - 1)
            });
            if let Pattern::Cron(cron) = self.pattern
                && cron.fixed_time
            {
                from = self.apply_clock_change(cron, from, offset, counter)?;
            }
            let mut day = (from + offset).div_euclid(DAY_MS);
            while let Some(found) = self.first_day(day, (last + offset).div_euclid(DAY_MS)) {
                let midnight = found * DAY_MS - offset;
                let end = last.min(midnight + DAY_MS - 1);
                self.count_segment(from.max(midnight), end, midnight, counter)?;
                day = found + 1;
            }
            from = from.max(last + 1);
        }
        ControlFlow::Continue(())
    }

    /// Applies the rule for fixed times to the last clock change at or before `from`, and returns
    /// the instant at which ordinary matching resumes.
    ///
    /// It looks back for the change because a search may start in the middle of a repeated hour,
    /// and must then agree with a search that started before it.
    fn apply_clock_change(
        &self,
        cron: &Cron,
        from: i64,
        offset: i64,
        counter: &mut Counter,
    ) -> ControlFlow<Time, i64> {
        // `preceding` leaves out the instant that it is given, and a change at `from` must be
        // found.
        let Some(change) = self.zone.preceding(second_of(from + 1000)).next() else {
            return ControlFlow::Continue(from);
        };
        let change = change.timestamp().as_millisecond();
        let before = self.offset_at(change - 1);
        // This range is the civil times that the change skipped. It is empty if clocks went back.
        if from == change && cron.matches_within(change + before..change + offset) {
            if self.on_calendar((change + offset).div_euclid(DAY_MS)) {
                counter.pass(0..1, |_| change)?;
            }
            // The pattern may also match the first civil time after the gap. That is the same
            // instant, so step past it rather than count it twice.
            return ControlFlow::Continue(change + 1);
        }
        // If clocks went back, the civil times of the next `before - offset` milliseconds have
        // fired already. If they went forward, this sum is in the past and changes nothing.
        ControlFlow::Continue(from.max(change + before - offset))
    }

    /// Counts the due times of one segment, which lies in the day that starts at `midnight`.
    fn count_segment(
        &self,
        from: i64,
        through: i64,
        midnight: i64,
        counter: &mut Counter,
    ) -> ControlFlow<Time> {
        match self.pattern {
            Pattern::Cron(cron) => {
                let ranks = cron.times.ranks(from - midnight..through + 1 - midnight);
                counter.pass(ranks, |rank| midnight + cron.times.time_at(rank))
            }
            Pattern::Every { .. } if from > through => ControlFlow::Continue(()),
            Pattern::Every { origin, step } => {
                // The number of due times up to an instant, which is the rank of the next one.
                let count_through =
                    |instant: i64| ((instant - origin).div_euclid(*step) + 1).max(0);
                let ranks = count_through(from - 1)..count_through(through);
                counter.pass(ranks, |rank| origin + rank * step)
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

/// The milliseconds of a time, clamped to the years that RFC 3339 can write, so that sums of them
/// cannot overflow.
pub(crate) fn clamped_millis(time: Time) -> i64 {
    time.timestamp().as_millisecond()
}
