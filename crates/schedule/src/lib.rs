//! Turns a job's timing into due times: cron in three dialects, intervals, zones and calendars.
//!
//! Every answer is a pure function of its arguments and the bundled zone data, so all nodes of one
//! version agree. Every search is bounded, and its cost grows with the days that it crosses, never
//! with the due times in them. No input panics.

mod days;
mod expression;
mod field;
mod series;
mod times;
mod zone;

use std::sync::Arc;

pub use days::{DayRule, MonthDay, YEARS};
use expression::Cron;
pub use expression::{Fields, dialect_of};
pub use field::WEEKDAYS;
use jiff::tz::TimeZone;
use quorate_model::{Calendar, Span, Time, Timing, Trigger, limits};
use series::{Pattern, Search, Series};
pub use zone::{zone, zone_data_version, zone_name};

/// Why a timing is refused.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct ScheduleError {
    /// The job's field that is at fault, such as `cron` or `timezone`.
    pub field: &'static str,
    pub message: String,
}

impl ScheduleError {
    fn new(field: &'static str, message: String) -> ScheduleError {
        ScheduleError { field, message }
    }
}

/// The due times of one `Timing`, before jitter. It is cheap to clone.
#[derive(Clone, Debug)]
pub struct Schedule {
    rule: Rule,
    zone: TimeZone,
    calendar: Option<Arc<Calendar>>,
    start: Option<Time>,
    end: Time,
}

#[derive(Clone, Debug)]
enum Rule {
    Untimed,
    Repeating(Pattern),
    Delay(Span),
    At(Time),
}

impl Schedule {
    /// Refuses a timing that has no due time at all, past or future. `calendar` is the one that
    /// the timing names; without it, every day counts.
    pub fn new(
        timing: &Timing,
        calendar: Option<&Arc<Calendar>>,
    ) -> Result<Schedule, ScheduleError> {
        let rule = match &timing.trigger {
            Trigger::None | Trigger::After(_) => Rule::Untimed,
            Trigger::Cron {
                expression,
                dialect,
            } => Rule::Repeating(Pattern::Cron(Arc::new(Cron::parse(expression, *dialect)?))),
            Trigger::Every(step) => Rule::Repeating(Pattern::Every {
                origin: timing.start.map_or(0, spellable),
                step: interval("every", *step)?.0 as i64,
            }),
            Trigger::Delay(delay) => Rule::Delay(interval("delay", *delay)?),
            Trigger::At(at) => Rule::At(*at),
        };
        let schedule = Schedule {
            rule,
            zone: zone(&timing.timezone)?,
            calendar: calendar.cloned(),
            start: timing.start,
            end: timing.end.unwrap_or(Time::MAX),
        };
        if schedule.ever_fires() {
            Ok(schedule)
        } else {
            Err(schedule.why_never(timing))
        }
    }

    /// The first due time later than `after`. For `delay`, `after` is the end of the last run.
    pub fn next(&self, after: Time) -> Option<Time> {
        self.nth(after, 1)
    }

    /// The due time that `next` reaches in `n` steps, counted from 1. A `delay` has only a first,
    /// since the rest depend on how long its runs take.
    pub fn nth(&self, after: Time, n: u64) -> Option<Time> {
        self.search(after, Time::MAX, n.checked_sub(1)?).ok()
    }

    /// How many due times are later than `after` and no later than `through`.
    pub fn count(&self, after: Time, through: Time) -> u64 {
        self.search(after, through, u64::MAX).err().unwrap_or(0)
    }

    /// The last due time earlier than `before`. A `delay` has none that its timing alone can tell.
    pub fn previous(&self, before: Time) -> Option<Time> {
        if matches!(self.rule, Rule::Delay(_)) {
            return None;
        }
        // Look back twice as far each time, then count forwards: one search serves both directions.
        let latest = self.end.min(Time(spellable(Time::MAX)));
        let through = latest.min(before - Span(1));
        (10..52).find_map(|power| {
            let after = through - Span(1 << power);
            self.nth(after, self.count(after, through))
        })
    }

    pub fn zone(&self) -> &TimeZone {
        &self.zone
    }

    /// Passes over `skip` due times in `(after, through]`, and gives the one that follows.
    fn search(&self, after: Time, through: Time, skip: u64) -> Search {
        let from = (after + Span(1)).max(self.start.unwrap_or(Time::MIN));
        let through = through.min(self.end);
        let only = match &self.rule {
            Rule::Untimed => None,
            Rule::Repeating(pattern) => return self.series(pattern).search(from, through, skip),
            Rule::At(at) if *at >= from => self.first_on_calendar(*at, through.min(*at)),
            Rule::At(_) => None,
            Rule::Delay(delay) => {
                let start = self.start.filter(|start| *start > after);
                self.first_on_calendar(start.unwrap_or(after + *delay), through)
            }
        };
        match only {
            Some(time) if skip == 0 => Ok(time),
            _ => Err(u64::from(only.is_some())),
        }
    }

    fn first_on_calendar(&self, from: Time, through: Time) -> Option<Time> {
        let any_instant = Pattern::Every {
            origin: spellable(from),
            step: 1,
        };
        self.series(&any_instant).search(from, through, 0).ok()
    }

    fn series<'a>(&'a self, pattern: &'a Pattern) -> Series<'a> {
        Series {
            pattern,
            zone: &self.zone,
            calendar: self.calendar.as_deref(),
        }
    }

    fn ever_fires(&self) -> bool {
        match self.rule {
            Rule::Untimed => true,
            Rule::Delay(_) => self
                .first_on_calendar(self.start.unwrap_or(Time::MIN), self.end)
                .is_some(),
            _ => self.next(Time::MIN).is_some(),
        }
    }

    /// Lifts one restriction at a time, to find the one at fault.
    fn why_never(mut self, timing: &Timing) -> ScheduleError {
        let (field, trigger) = match &timing.trigger {
            Trigger::Cron { expression, .. } => ("cron", format!("{expression:?}")),
            _ => ("start", "this schedule".to_owned()),
        };
        let never = |field, cause: &str| {
            ScheduleError::new(field, format!("{trigger} can never fire: {cause}"))
        };
        if self.calendar.take().is_some() && self.ever_fires() {
            let name = timing.calendar.as_deref().unwrap_or_default();
            let cause = format!("none of its due times is on a day of the calendar {name:?}");
            return never("calendar", &cause);
        }
        (self.start, self.end) = (None, Time::MAX);
        match (timing.start, timing.end) {
            _ if !self.ever_fires() => never(field, "no date has such a day, month and year"),
            (Some(start), Some(end)) => never("end", &format!("no time from {start} to {end}")),
            (None, Some(end)) => never("end", &format!("no time up to {end}")),
            (start, None) => never(
                "start",
                &format!("no time from {} on", start.unwrap_or_default()),
            ),
        }
    }
}

fn interval(field: &'static str, span: Span) -> Result<Span, ScheduleError> {
    let (least, most) = (limits::SHORTEST_INTERVAL, limits::LONGEST_SPAN);
    if (least..=most).contains(&span) {
        return Ok(span);
    }
    let message = format!("{span} is not an interval from {least} to {most}");
    Err(ScheduleError::new(field, message))
}

/// The milliseconds of a time, held within the years that can be written, where sums cannot overflow.
fn spellable(time: Time) -> i64 {
    time.timestamp().as_millisecond()
}
