//! The dates that a cron expression has. The `cron` crate steps through them, in civil time passed
//! as UTC; what it cannot express (`L`, `W`, `#`, either of two day fields) is a filter after it.

use std::collections::BTreeSet;

use chrono::DateTime;
use jiff::civil::{Date, Weekday};
use jiff::tz::Offset;
use quorate_model::Time;

/// In milliseconds.
pub const DAY: i64 = 86_400_000;
/// The years that the `cron` crate knows.
pub const YEARS: (u32, u32) = (1970, 2100);
/// The last day of those years.
pub const LAST_DAY: i64 = 47_846;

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
    /// Whether one of the two day fields is enough.
    pub either: bool,
    pub months: BTreeSet<u32>,
    /// Every year, if empty.
    pub years: BTreeSet<u32>,
}

#[derive(Debug)]
pub struct Days {
    midnights: cron::Schedule,
    /// A date must match some rule of each.
    filters: Vec<Vec<DayRule>>,
}

impl Days {
    pub fn new(fields: DayFields) -> Result<Days, cron::error::Error> {
        let mut filters = Vec::new();
        let mut plain = |rules: BTreeSet<DayRule>, size: usize| {
            let numbers: Option<Vec<u32>> = rules.iter().map(DayRule::plain_number).collect();
            if numbers.is_none() {
                filters.push(rules.into_iter().collect());
            }
            list(numbers.unwrap_or_default(), size)
        };
        let (month_days, weekdays) = if fields.either {
            filters.push(fields.month_days.union(&fields.weekdays).copied().collect());
            ("*".to_owned(), "*".to_owned())
        } else {
            (plain(fields.month_days, 31), plain(fields.weekdays, 7))
        };
        let months = list(Vec::from_iter(fields.months), 12);
        let years = list(Vec::from_iter(fields.years), usize::MAX);
        let midnights = format!("0 0 0 {month_days} {months} {weekdays} {years}").parse()?;
        Ok(Days { midnights, filters })
    }

    /// The first of these days in `from..=last`.
    pub fn first(&self, from: i64, last: i64) -> Option<i64> {
        if from > last {
            return None;
        }
        let before = DateTime::from_timestamp_millis(from * DAY - 1000)?;
        self.midnights
            .after(&before)
            .map(|midnight| midnight.timestamp_millis() / DAY)
            .take_while(|day| *day <= last)
            .find(|day| {
                let matches = |rule: &DayRule| rule.matches(date(*day));
                self.filters.iter().all(|rules| rules.iter().any(matches))
            })
    }
}

/// A field for the `cron` crate, which stores nothing for `*`.
fn list(numbers: Vec<u32>, size: usize) -> String {
    if numbers.is_empty() || numbers.len() == size {
        return "*".to_owned();
    }
    let numbers: Vec<String> = numbers.iter().map(u32::to_string).collect();
    numbers.join(",")
}

/// The date of a day that is counted from 1970-01-01.
pub fn date(day: i64) -> Date {
    Offset::UTC.to_datetime(Time(day * DAY).timestamp()).date()
}

impl DayRule {
    /// Its number for the `cron` crate, if that has one.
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

/// Monday to Friday, never in another month. A month that lacks the day has none.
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
