//! Expands one field of a cron expression to the set of values that it matches.

use std::collections::BTreeSet;

use quorate_model::Dialect;

use crate::days::{DayRule, MonthDay, YEARS};

pub const WEEKDAYS: [&str; 7] = [
    "Sunday",
    "Monday",
    "Tuesday",
    "Wednesday",
    "Thursday",
    "Friday",
    "Saturday",
];
const MONTHS: [&str; 12] = [
    "January",
    "February",
    "March",
    "April",
    "May",
    "June",
    "July",
    "August",
    "September",
    "October",
    "November",
    "December",
];

/// The values and names that one position of an expression accepts.
#[derive(Clone, Copy)]
pub(crate) struct Field {
    label: &'static str,
    min: u32,
    max: u32,
    /// Where `*` starts, which is the value of the first name.
    first: u32,
    /// How many values there are before the field wraps around. The year never does.
    cycle: Option<u32>,
    names: &'static [&'static str],
}

pub(crate) const SECOND: Field = Field::new("second", 0, 59, &[]);
pub(crate) const MINUTE: Field = Field::new("minute", 0, 59, &[]);
pub(crate) const HOUR: Field = Field::new("hour", 0, 23, &[]);
pub(crate) const MONTH: Field = Field::new("month", 1, 12, &MONTHS);
pub(crate) const YEAR: Field = Field {
    cycle: None,
    ..Field::new("year", YEARS.0, YEARS.1, &[])
};
const MONTH_DAY: Field = Field::new("day of month", 1, 31, &[]);

const QUARTZ_WEEKDAY: Field = Field::new("weekday", 1, 7, &WEEKDAYS);
const UNIX_WEEKDAY: Field = Field {
    min: 0,
    first: 0,
    ..QUARTZ_WEEKDAY
};
const SPRING_WEEKDAY: Field = Field {
    min: 0,
    names: &[
        WEEKDAYS[1],
        WEEKDAYS[2],
        WEEKDAYS[3],
        WEEKDAYS[4],
        WEEKDAYS[5],
        WEEKDAYS[6],
        WEEKDAYS[0],
    ],
    ..QUARTZ_WEEKDAY
};

impl Field {
    const fn new(label: &'static str, min: u32, max: u32, names: &'static [&'static str]) -> Field {
        Field {
            label,
            min,
            max,
            first: min,
            cycle: Some(max - min + 1),
            names,
        }
    }

    /// Expands a list of values, ranges and steps.
    pub(crate) fn values(&self, text: &str, dialect: Dialect) -> Result<BTreeSet<u32>, String> {
        self.expand_list(text, |item| self.expand_range(item, dialect))
    }

    fn expand_list<T: Ord>(
        &self,
        text: &str,
        expand: impl Fn(&str) -> Result<Vec<T>, String>,
    ) -> Result<BTreeSet<T>, String> {
        let mut all = BTreeSet::new();
        for item in text.split(',') {
            let expanded = expand(&item.to_ascii_uppercase());
            all.extend(expanded.map_err(|why| format!("{} field {text:?}: {why}", self.label))?);
        }
        Ok(all)
    }

    fn expand_range(&self, item: &str, dialect: Dialect) -> Result<Vec<u32>, String> {
        let (expand_range, step) = match item.split_once('/') {
            Some((expand_range, step)) => (expand_range, Some(self.step(step, dialect)?)),
            None => (item, None),
        };
        let (from, to) = match expand_range.split_once('-') {
            Some((from, to)) => (self.value(from)?, self.value(to)?),
            None if expand_range == "*" || (expand_range.is_empty() && step.is_some()) => {
                (self.first, self.max)
            }
            None if step.is_some() => (self.value(expand_range)?, self.max),
            None => return Ok(vec![self.value(expand_range)?]),
        };
        // A backwards range such as `22-2` wraps around, in every field but the year.
        let cycle = match self.cycle {
            _ if from <= to => 0,
            Some(cycle) => cycle,
            None => return Err(format!("{from} is after {to}")),
        };
        let values = (from..=to + cycle).step_by(step.unwrap_or(1) as usize);
        let wrap = |value| value - if value > self.max { cycle } else { 0 };
        Ok(values.map(wrap).collect())
    }

    fn step(&self, text: &str, dialect: Dialect) -> Result<u32, String> {
        let step = number(text, 1, u32::MAX)
            .ok_or_else(|| format!("the step {text:?} is not a whole number above 0"))?;
        // Unix cron and Spring accept a step longer than the field, and real crontabs rely on it.
        if dialect == Dialect::Quartz && self.cycle.is_some_and(|cycle| step > cycle) {
            return Err(format!(
                "the step {step} is longer than the field; for such an interval, use `every`"
            ));
        }
        Ok(step)
    }

    fn value(&self, text: &str) -> Result<u32, String> {
        let named = |name: &&str| {
            let start = name.get(..text.len());
            text.len() >= 3 && start.is_some_and(|start| start.eq_ignore_ascii_case(text))
        };
        let by_name = self.names.iter().position(named);
        let by_name = by_name.map(|index| self.first + index as u32);
        let value = by_name.or_else(|| number(text, self.min, self.max));
        value.ok_or_else(|| match (text, self.names.first()) {
            ("", _) => "a value is missing".to_owned(),
            ("?", _) => "? stands alone, for the day of month or the weekday".to_owned(),
            (_, None) => format!("{text:?} is not from {} to {}", self.min, self.max),
            (_, Some(name)) => format!(
                "{text:?} is not from {} to {}, or a name such as {}",
                self.min,
                self.max,
                name[..3].to_uppercase()
            ),
        })
    }
}

fn number(text: &str, min: u32, max: u32) -> Option<u32> {
    let digits = text.bytes().all(|byte| byte.is_ascii_digit());
    let number = text.parse().ok()?;
    (digits && (min..=max).contains(&number)).then_some(number)
}

/// `?` means what `*` does.
fn any_day(text: &str) -> &str {
    if text == "?" { "*" } else { text }
}

pub(crate) fn month_days(text: &str, dialect: Dialect) -> Result<BTreeSet<DayRule>, String> {
    let month_day = |text: &str| match text.strip_prefix('L') {
        None => Ok(MonthDay::Number(MONTH_DAY.value(text)? as i8)),
        Some("") => Ok(MonthDay::BeforeLast(0)),
        Some(rest) => rest
            .strip_prefix('-')
            .and_then(|days| number(days, 0, 30))
            .map(|days| MonthDay::BeforeLast(days as i8))
            .ok_or_else(|| format!("{text:?} is not L, LW, or L-1 to L-30")),
    };
    MONTH_DAY.expand_list(any_day(text), |item| {
        if let Some(day) = item.strip_suffix('W') {
            return Ok(vec![DayRule::NearestWeekday(month_day(day)?)]);
        }
        if item.starts_with('L') {
            return Ok(vec![DayRule::OfMonth(month_day(item)?)]);
        }
        let days = MONTH_DAY.expand_range(item, dialect)?.into_iter();
        Ok(Vec::from_iter(
            days.map(|day| DayRule::OfMonth(MonthDay::Number(day as i8))),
        ))
    })
}

pub(crate) fn weekdays(text: &str, dialect: Dialect) -> Result<BTreeSet<DayRule>, String> {
    let (field, sunday) = match dialect {
        Dialect::Unix => (UNIX_WEEKDAY, 0),
        Dialect::Spring => (SPRING_WEEKDAY, 0),
        Dialect::Quartz => (QUARTZ_WEEKDAY, 1),
    };
    let from_sunday = |value: u32| ((value - sunday) % 7) as i8;
    field.expand_list(any_day(text), |item| {
        if let Some((weekday, nth)) = item.split_once('#') {
            let nth = number(nth, 1, 5).ok_or_else(|| format!("#{nth} is not #1 to #5"))?;
            let weekday = from_sunday(field.value(weekday)?);
            return Ok(vec![DayRule::NthWeekday(weekday, nth as i8)]);
        }
        Ok(match item.strip_suffix('L') {
            Some("") => vec![DayRule::Weekday(6)],
            Some(weekday) => vec![DayRule::LastWeekday(from_sunday(field.value(weekday)?))],
            None => {
                let values = field.expand_range(item, dialect)?.into_iter();
                values.map(from_sunday).map(DayRule::Weekday).collect()
            }
        })
    })
}
