//! Parses a whole cron expression, and works out its dialect.
//!
//! | Dialect | Fields                      | Weekday numbers     | With both day fields set |
//! |---------|-----------------------------|---------------------|--------------------------|
//! | Unix    | 5, from the minute          | 0 and 7 are Sunday  | either may match         |
//! | Spring  | 6, from the second          | 0 and 7 are Sunday  | both must match          |
//! | Quartz  | 6, and optionally the year  | 1 is Sunday         | refused                  |

use std::ops::Range;

use quorate_model::{Dialect, limits};

use crate::days::{DAY_MS, DayFields, DayRule, Days};
use crate::error::ScheduleError;
use crate::field::{self, Field, WEEKDAYS};
use crate::times::TimesOfDay;

const NICKNAMES: [(&str, &str); 7] = [
    ("@hourly", "0 * * * *"),
    ("@daily", "0 0 * * *"),
    ("@midnight", "0 0 * * *"),
    ("@weekly", "0 0 * * SUN"),
    ("@monthly", "0 0 1 * *"),
    ("@yearly", "0 0 1 1 *"),
    ("@annually", "0 0 1 1 *"),
];

/// A parsed expression, ready to be searched.
#[derive(Debug)]
pub(crate) struct Cron {
    pub days: Days,
    pub times: TimesOfDay,
    /// Whether it names times of day, which fire once however clocks change. See `search`.
    pub fixed_time: bool,
}

/// The values that each field of an expression matches.
pub struct CronFields {
    pub days: DayFields,
    pub times: TimesOfDay,
    fixed_time: bool,
}

/// The dialect to store with an expression: the one given, if the expression has its shape, or
/// else the only one that it can mean.
pub fn dialect_of(expression: &str, given: Option<Dialect>) -> Result<Dialect, ScheduleError> {
    let fields = split(expression, given)?;
    match (given, &fields[..]) {
        (Some(given), _) => Ok(given),
        (None, [_, _, _, _, _]) => Ok(Dialect::Unix),
        (None, [_, _, _, "?", _, weekday]) => quartz_unless_ambiguous(expression, weekday),
        (None, [_, _, _, _, _, weekday]) if *weekday != "?" => Ok(Dialect::Spring),
        (None, _) => Ok(Dialect::Quartz),
    }
}

/// Quartz and Spring both accept six fields with a `?`, but number their weekdays differently.
fn quartz_unless_ambiguous(expression: &str, weekday: &str) -> Result<Dialect, ScheduleError> {
    let meaning_in = |dialect| {
        let rules = field::weekdays(weekday, dialect).ok()?;
        let words: Vec<String> = rules.iter().filter_map(describe).collect();
        Some(words.join(", "))
    };
    let (quartz, spring) = (meaning_in(Dialect::Quartz), meaning_in(Dialect::Spring));
    if quartz == spring {
        return Ok(Dialect::Quartz);
    }
    let [quartz, spring] = [quartz, spring].map(|words| words.unwrap_or("not valid".to_owned()));
    Err(cron_error(format!(
        "{expression:?} is ambiguous: the weekday {weekday:?} is {quartz} in Quartz, but {spring} \
         in Spring. Set dialect = \"quartz\" or \"spring\", or write names such as MON-FRI"
    )))
}

fn describe(rule: &DayRule) -> Option<String> {
    let name = |weekday: i8| WEEKDAYS[weekday as usize];
    match *rule {
        DayRule::Weekday(weekday) => Some(name(weekday).to_owned()),
        DayRule::NthWeekday(weekday, nth) => Some(format!("{} #{nth}", name(weekday))),
        DayRule::LastWeekday(weekday) => Some(format!("the last {}", name(weekday))),
        DayRule::OfMonth(_) | DayRule::NearestWeekday(_) => None,
    }
}

/// Splits an expression into as many fields as its dialect has. A nickname gives five in any
/// dialect.
fn split(expression: &str, dialect: Option<Dialect>) -> Result<Vec<&str>, ScheduleError> {
    if expression.len() > limits::CRON_BYTES {
        let (length, most) = (expression.len(), limits::CRON_BYTES);
        return Err(cron_error(format!(
            "the expression has {length} bytes, and the limit is {most}"
        )));
    }
    if expression.trim().starts_with('@') {
        return Ok(nickname(expression.trim())?.split(' ').collect());
    }
    let fields: Vec<&str> = expression.split_whitespace().collect();
    let (counts, shape) = match dialect {
        Some(Dialect::Unix) => (5..=5, "the unix dialect has 5, from the minute"),
        Some(Dialect::Spring) => (6..=6, "the spring dialect has 6, from the second"),
        Some(Dialect::Quartz) => (6..=7, "the quartz dialect has 6 or 7, from the second"),
        None => (
            5..=7,
            "cron has 5 (minute, hour, day of month, month, weekday), or 6 or 7 from the second",
        ),
    };
    match fields.len() {
        count if counts.contains(&count) => Ok(fields),
        1 => Err(cron_error(format!(
            "{expression:?} has 1 field, but {shape}"
        ))),
        count => Err(cron_error(format!(
            "{expression:?} has {count} fields, but {shape}{}",
            foreign_advice(expression)
        ))),
    }
}

fn nickname(word: &str) -> Result<&'static str, ScheduleError> {
    let lower = word.to_ascii_lowercase();
    if let Some((_, fields)) = NICKNAMES.iter().find(|(name, _)| *name == lower) {
        return Ok(fields);
    }
    let advice = match lower.as_str() {
        "@reboot" => "a cluster has no one moment at which it boots".to_owned(),
        every if every.starts_with("@every") => "for an interval, use `every`".to_owned(),
        _ => format!("use {}", NICKNAMES.map(|(name, _)| name).join(", ")),
    };
    Err(cron_error(format!("{word:?} is not a schedule: {advice}")))
}

/// What to add to an error if the expression is written for another scheduler.
fn foreign_advice(expression: &str) -> String {
    let text = expression.trim();
    let wrapped = text
        .strip_prefix("cron(")
        .and_then(|rest| rest.strip_suffix(')'));
    let fields = Vec::from_iter(wrapped.unwrap_or(text).split_whitespace());
    let prefix = fields.first().and_then(|first| first.split_once('='));
    match (prefix, &fields[..]) {
        (Some(("CRON_TZ" | "TZ", zone)), _) => {
            format!(". A zone is no part of an expression: give {zone:?} as the `timezone`")
        }
        (_, [_, _, "?", _, _, _] | [_, _, _, _, "?", _]) => format!(
            ". This is Amazon EventBridge's order, from the minute to the year; with a second in \
             front, it is \"0 {}\"",
            fields.join(" ")
        ),
        _ => String::new(),
    }
}

fn cron_error(message: String) -> ScheduleError {
    ScheduleError::new("cron", message)
}

impl CronFields {
    pub fn parse(expression: &str, dialect: Dialect) -> Result<CronFields, ScheduleError> {
        let mut fields = split(expression, Some(dialect))?;
        if fields.len() == 5 {
            fields.insert(0, "0");
        }
        let fields = std::array::from_fn(|index| fields.get(index).copied().unwrap_or("*"));
        CronFields::expand(fields, dialect).map_err(|why| {
            cron_error(format!(
                "{expression:?}: {why}{}",
                foreign_advice(expression)
            ))
        })
    }

    fn expand(fields: [&str; 7], dialect: Dialect) -> Result<CronFields, String> {
        let [second, minute, hour, month_day, month, weekday, year] = fields;
        let bits = |field: Field, text| -> Result<u64, String> {
            Ok(field.values(text, dialect)?.iter().map(|n| 1 << n).sum())
        };
        let times = TimesOfDay {
            seconds: bits(field::SECOND, second)?,
            minutes: bits(field::MINUTE, minute)?,
            hours: bits(field::HOUR, hour)?,
        };
        let day_fields = [month_day, weekday];
        let days = DayFields {
            month_days: field::month_days(month_day, dialect)?,
            months: field::MONTH.values(month, dialect)?,
            weekdays: field::weekdays(weekday, dialect)?,
            either: dialect == Dialect::Unix
                && !day_fields.iter().any(|text| text.starts_with(['*', '?'])),
            years: match year {
                "*" => Default::default(),
                _ => field::YEAR.values(year, dialect)?,
            },
        };
        if dialect == Dialect::Quartz && !day_fields.iter().any(|text| matches!(*text, "*" | "?")) {
            return Err(format!(
                "Quartz takes a day of month ({month_day}) or a weekday ({weekday}), not both: \
                 write ? for one of them"
            ));
        }
        // Quartz writes `*/5` as `0/5` or `/5`.
        let wildcard =
            |text: &str| text.starts_with('*') || text.trim_start_matches('0').starts_with('/');
        Ok(CronFields {
            days,
            times,
            fixed_time: !wildcard(minute) && !wildcard(hour),
        })
    }
}

impl Cron {
    pub(crate) fn parse(expression: &str, dialect: Dialect) -> Result<Cron, ScheduleError> {
        let fields = CronFields::parse(expression, dialect)?;
        Ok(Cron {
            days: Days::new(fields.days)
                .map_err(|why| cron_error(format!("{expression:?}: {why}")))?,
            times: fields.times,
            fixed_time: fields.fixed_time,
        })
    }

    /// Whether the expression matches any civil time in this range of milliseconds.
    pub(crate) fn matches_within(&self, civil: Range<i64>) -> bool {
        (civil.start.div_euclid(DAY_MS)..=civil.end.div_euclid(DAY_MS)).any(|day| {
            let within = civil.start - day * DAY_MS..civil.end - day * DAY_MS;
            !self.times.ranks(within).is_empty() && self.days.first(day, day).is_some()
        })
    }
}
