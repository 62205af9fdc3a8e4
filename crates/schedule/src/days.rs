//! The dates that a cron expression matches, with no regard to zones.
//!
//! The `cron` crate steps through candidate dates. It is given civil midnights as if they were UTC,
//! so its own handling of clock changes never applies. It cannot express `L`, `W`, `#`, or Unix
//! cron's "either day field", so such a field is passed to it as `*` and applied here as a filter.

use std::collections::BTreeSet;

use chrono::DateTime;
use jiff::civil::{Date, Weekday};
use jiff::tz::Offset;
use quorate_model::Time;

pub(crate) const DAY_MS: i64 = 86_400_000;
/// The years that the `cron` crate knows.
pub const YEARS: (u32, u32) = (1970, 2100);
/// 2100-12-31, in days from 1970-01-01.
pub(crate) const LAST_DAY: i64 = 47_846;

/// One item of a day field. Weekdays count from Sunday as 0, whatever the dialect.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum DayRule {
    /// `15`, `L` or `L-2`.
    OfMonth(MonthDay),
    /// `15W`, `LW` or `L-2W`.
    NearestWeekday(MonthDay),
    /// `FRI`.
    Weekday(i8),
    /// `FRI#3`.
    NthWeekday(i8, i8),
    /// `FRIL`.
    LastWeekday(i8),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum MonthDay {
    Number(i8),
    BeforeLast(i8),
}

/// The day fields of an expression, expanded.
pub struct DayFields {
    pub month_days: BTreeSet<DayRule>,
    pub weekdays: BTreeSet<DayRule>,
    /// Whether a date need match only one of the two day fields, as in Unix cron when both are set.
    pub either: bool,
    pub months: BTreeSet<u32>,
    /// Every year, if empty.
    pub years: BTreeSet<u32>,
}

#[derive(Debug)]
pub(crate) struct Days {
    midnights: cron::Schedule,
    /// A date must match at least one rule of every filter.
    filters: Vec<Vec<DayRule>>,
}

impl Days {
    pub(crate) fn new(fields: DayFields) -> Result<Days, cron::error::Error> {
        let mut filters = Vec::new();
        let mut field_or_filter = |rules: BTreeSet<DayRule>, size: usize| {
            let numbers: Option<Vec<u32>> = rules.iter().map(DayRule::plain_number).collect();
            if numbers.is_none() {
                filters.push(rules.into_iter().collect());
            }
            cron_field(numbers.unwrap_or_default(), size)
        };
        let (month_days, weekdays) = if fields.either {
            filters.push(fields.month_days.union(&fields.weekdays).copied().collect());
            ("*".to_owned(), "*".to_owned())
        } else {
            (
                field_or_filter(fields.month_days, 31),
                field_or_filter(fields.weekdays, 7),
            )
        };
        let months = cron_field(Vec::from_iter(fields.months), 12);
        let years = cron_field(Vec::from_iter(fields.years), usize::MAX);
        let midnights = format!("0 0 0 {month_days} {months} {weekdays} {years}").parse()?;
        Ok(Days { midnights, filters })
    }

    /// The first matching day in `from..=last`.
    pub(crate) fn first(&self, from: i64, last: i64) -> Option<i64> {
        if from > last {
            return None;
        }
        let before = DateTime::from_timestamp_millis(from * DAY_MS - 1000)?;
        self.midnights
            .after(&before)
            .map(|midnight| midnight.timestamp_millis() / DAY_MS)
            .take_while(|day| *day <= last)
            .find(|day| {
                let matches = |rule: &DayRule| rule.matches(date(*day));
                self.filters.iter().all(|rules| rules.iter().any(matches))
            })
    }
}

/// Writes a field for the `cron` crate. A full set becomes `*`, which takes it no memory.
fn cron_field(numbers: Vec<u32>, size: usize) -> String {
    if numbers.is_empty() || numbers.len() == size {
        return "*".to_owned();
    }
    let numbers: Vec<String> = numbers.iter().map(u32::to_string).collect();
    numbers.join(",")
}

/// The date of a day that is counted from 1970-01-01.
pub(crate) fn date(day: i64) -> Date {
    Offset::UTC
        .to_datetime(Time(day * DAY_MS).timestamp())
        .date()
}

impl DayRule {
    /// The rule as a number in the `cron` crate's syntax, if that syntax can express it.
    fn plain_number(&self) -> Option<u32> {
        match *self {
            DayRule::OfMonth(MonthDay::Number(day)) => Some(day as u32),
            DayRule::Weekday(weekday) => Some(weekday as u32 + 1),
            _ => None,
        }
    }

    fn matches(&self, date: Date) -> bool {
        let (day, weekday) = (date.day(), date.weekday().to_sunday_zero_offset());
        match *self {
            DayRule::OfMonth(wanted) => wanted.in_month_of(date) == day,
            DayRule::NearestWeekday(wanted) => nearest_weekday(wanted, date) == Some(day),
            DayRule::Weekday(wanted) => wanted == weekday,
            DayRule::NthWeekday(wanted, nth) => wanted == weekday && (day + 6) / 7 == nth,
            DayRule::LastWeekday(wanted) => wanted == weekday && day + 7 > date.days_in_month(),
        }
    }
}

impl MonthDay {
    fn in_month_of(self, date: Date) -> i8 {
        match self {
            MonthDay::Number(day) => day,
            MonthDay::BeforeLast(days) => date.days_in_month() - days,
        }
    }
}

/// The day from Monday to Friday that is nearest to `wanted`, without leaving its month. A month
/// that lacks the wanted day has none.
fn nearest_weekday(wanted: MonthDay, month: Date) -> Option<i8> {
    let day = wanted.in_month_of(month);
    let weekday = Date::new(month.year(), month.month(), day).ok()?.weekday();
    Some(match weekday {
        Weekday::Saturday if day == 1 => day + 2,
        Weekday::Saturday => day - 1,
        Weekday::Sunday if day == month.days_in_month() => day - 2,
        Weekday::Sunday => day + 1,
        _ => day,
    })
}
