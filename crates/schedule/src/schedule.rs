//! A job's timing as a [`Schedule`]: its trigger, limited by its start, its end and its calendar.

use std::sync::Arc;

use jiff::tz::TimeZone;
use quorate_model::{Calendar, Span, Time, Timing, Trigger, limits};

use crate::error::ScheduleError;
use crate::expression::Cron;
use crate::search::{Pattern, SearchResult, Series, clamped_millis};
use crate::zone::zone;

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
                origin: timing.start.map_or(0, clamped_millis),
                step: checked_interval("every", *step)?.0 as i64,
            }),
            Trigger::Delay(delay) => Rule::Delay(checked_interval("delay", *delay)?),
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
            Err(schedule.explain_never_firing(timing))
        }
    }

    /// The first due time later than `after`. For `delay`, `after` is the end of the last run.
    pub fn next(&self, after: Time) -> Option<Time> {
        self.nth(after, 1)
    }

    /// The due time that `next` reaches in `n` steps, counted from 1. A `delay` has only a first,
    /// since the rest depend on how long its runs take.
    pub fn nth(&self, after: Time, n: u64) -> Option<Time> {
        self.search(after, Time::MAX, n.checked_sub(1)?).found()
    }

    /// How many due times are later than `after` and no later than `through`.
    pub fn count(&self, after: Time, through: Time) -> u64 {
        match self.search(after, through, u64::MAX) {
            SearchResult::Exhausted { count } => count,
            // No range holds enough due times to get past that many.
            SearchResult::Found(_) => 0,
        }
    }

    /// The last due time earlier than `before`. A `delay` has none that its timing alone can tell.
    pub fn previous(&self, before: Time) -> Option<Time> {
        if matches!(self.rule, Rule::Delay(_)) {
            return None;
        }
        // The search only runs forwards. So double a window that ends at `before` until it holds a
        // due time, and take its last. The windows run from a second to 70,000 years.
        let latest = self.end.min(Time(clamped_millis(Time::MAX)));
        let through = latest.min(before - Span(1));
        (10..52).find_map(|power| {
            let after = through - Span(1 << power);
            self.nth(after, self.count(after, through))
        })
    }

    pub fn zone(&self) -> &TimeZone {
        &self.zone
    }

    /// Skips `skip` due times in `(after, through]`, and finds the one after them.
    fn search(&self, after: Time, through: Time, skip: u64) -> SearchResult {
        let from = (after + Span(1)).max(self.start.unwrap_or(Time::MIN));
        let through = through.min(self.end);
        let single_time = match &self.rule {
            Rule::Untimed => None,
            Rule::Repeating(pattern) => return self.series(pattern).search(from, through, skip),
            Rule::At(at) if *at >= from => self.first_on_calendar(*at, through.min(*at)),
            Rule::At(_) => None,
            Rule::Delay(delay) => {
                let start = self.start.filter(|start| *start > after);
                self.first_on_calendar(start.unwrap_or(after + *delay), through)
            }
        };
        match single_time {
            Some(time) if skip == 0 => SearchResult::Found(time),
            _ => SearchResult::Exhausted {
                count: u64::from(single_time.is_some()),
            },
        }
    }

    /// The first instant in `from..=through` that is on one of the calendar's days.
    fn first_on_calendar(&self, from: Time, through: Time) -> Option<Time> {
        let any_instant = Pattern::Every {
            origin: clamped_millis(from),
            step: 1,
        };
        self.series(&any_instant).search(from, through, 0).found()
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

    /// Finds what keeps a schedule from ever firing, by lifting its restrictions one at a time.
    fn explain_never_firing(mut self, timing: &Timing) -> ScheduleError {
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

fn checked_interval(field: &'static str, span: Span) -> Result<Span, ScheduleError> {
    let (least, most) = (limits::SHORTEST_INTERVAL, limits::LONGEST_SPAN);
    if (least..=most).contains(&span) {
        return Ok(span);
    }
    let message = format!("{span} is not an interval from {least} to {most}");
    Err(ScheduleError::new(field, message))
}
