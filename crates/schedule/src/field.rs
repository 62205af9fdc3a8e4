//! Expands one field of a cron expression to the values that it has.

use std::collections::BTreeSet;

use quorate_model::Dialect;

use super::days::{DayRule, MonthDay, YEARS};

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

#[derive(Clone, Copy)]
pub struct Field {
    label: &'static str,
    least: u32,
    most: u32,
    /// Where `*` starts, which is the value of the first name.
    first: u32,
    /// After how many values it comes round again, if it does.
    cycle: Option<u32>,
    names: &'static [&'static str],
}

pub const SECOND: Field = Field::new("second", 0, 59, &[]);
pub const MINUTE: Field = Field::new("minute", 0, 59, &[]);
pub const HOUR: Field = Field::new("hour", 0, 23, &[]);
pub const MONTH: Field = Field::new("month", 1, 12, &MONTHS);
pub const YEAR: Field = Field {
    cycle: None,
    ..Field::new("year", YEARS.0, YEARS.1, &[])
};
const MONTH_DAY: Field = Field::new("day of month", 1, 31, &[]);

const QUARTZ_WEEKDAY: Field = Field::new("weekday", 1, 7, &WEEKDAYS);
const UNIX_WEEKDAY: Field = Field {
    least: 0,
    first: 0,
    ..QUARTZ_WEEKDAY
};
const SPRING_WEEKDAY: Field = Field {
    least: 0,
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
    const fn new(
        label: &'static str,
        least: u32,
        most: u32,
        names: &'static [&'static str],
    ) -> Field {
        Field {
            label,
            least,
            most,
            first: least,
            cycle: Some(most - least + 1),
            names,
        }
    }

    /// Expands a list of values, ranges and steps.
    pub fn values(&self, text: &str, dialect: Dialect) -> Result<BTreeSet<u32>, String> {
        self.items(text, |item| self.range(item, dialect))
    }

    fn items<T: Ord>(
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

    fn range(&self, item: &str, dialect: Dialect) -> Result<Vec<u32>, String> {
        let (range, step) = match item.split_once('/') {
            Some((range, step)) => (range, Some(self.step(step, dialect)?)),
            None => (item, None),
        };
        let (from, to) = match range.split_once('-') {
            Some((from, to)) => (self.value(from)?, self.value(to)?),
            None if range == "*" || (range.is_empty() && step.is_some()) => (self.first, self.most),
            None if step.is_some() => (self.value(range)?, self.most),
            None => return Ok(vec![self.value(range)?]),
        };
        let cycle = match self.cycle {
            _ if from <= to => 0,
            Some(cycle) => cycle,
            None => return Err(format!("{from} is after {to}")),
        };
        let values = (from..=to + cycle).step_by(step.unwrap_or(1) as usize);
        let wrap = |value| value - if value > self.most { cycle } else { 0 };
        Ok(values.map(wrap).collect())
    }

    fn step(&self, text: &str, dialect: Dialect) -> Result<u32, String> {
        let step = number(text, 1, u32::MAX)
            .ok_or_else(|| format!("the step {text:?} is not a whole number above 0"))?;
        // The other two take such a step, and real crontabs rely on it.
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
        let value = by_name.or_else(|| number(text, self.least, self.most));
        value.ok_or_else(|| match (text, self.names.first()) {
            ("", _) => "a value is missing".to_owned(),
            ("?", _) => "? stands alone, for the day of month or the weekday".to_owned(),
            (_, None) => format!("{text:?} is not from {} to {}", self.least, self.most),
            (_, Some(name)) => format!(
                "{text:?} is not from {} to {}, or a name such as {}",
                self.least,
                self.most,
                name[..3].to_uppercase()
            ),
        })
    }
}

fn number(text: &str, least: u32, most: u32) -> Option<u32> {
    let digits = text.bytes().all(|byte| byte.is_ascii_digit());
    let number = text.parse().ok()?;
    (digits && (least..=most).contains(&number)).then_some(number)
}

/// `?` means what `*` does.
fn any_day(text: &str) -> &str {
    if text == "?" { "*" } else { text }
}

pub fn month_days(text: &str, dialect: Dialect) -> Result<BTreeSet<DayRule>, String> {
    let one = |text: &str| match text.strip_prefix('L') {
        None => Ok(MonthDay::Number(MONTH_DAY.value(text)? as i8)),
        Some("") => Ok(MonthDay::BeforeLast(0)),
        Some(rest) => rest
            .strip_prefix('-')
            .and_then(|days| number(days, 0, 30))
            .map(|days| MonthDay::BeforeLast(days as i8))
            .ok_or_else(|| format!("{text:?} is not L, LW, or L-1 to L-30")),
    };
    MONTH_DAY.items(any_day(text), |item| {
        if let Some(day) = item.strip_suffix('W') {
            return Ok(vec![DayRule::NearestWeekday(one(day)?)]);
        }
        if item.starts_with('L') {
            return Ok(vec![DayRule::OfMonth(one(item)?)]);
        }
        let days = MONTH_DAY.range(item, dialect)?.into_iter();
        Ok(Vec::from_iter(
            days.map(|day| DayRule::OfMonth(MonthDay::Number(day as i8))),
        ))
    })
}

pub fn weekdays(text: &str, dialect: Dialect) -> Result<BTreeSet<DayRule>, String> {
    let (field, sunday) = match dialect {
        Dialect::Unix => (UNIX_WEEKDAY, 0),
        Dialect::Spring => (SPRING_WEEKDAY, 0),
        Dialect::Quartz => (QUARTZ_WEEKDAY, 1),
    };
    let from_sunday = |value: u32| ((value - sunday) % 7) as i8;
    field.items(any_day(text), |item| {
        if let Some((weekday, nth)) = item.split_once('#') {
            let nth = number(nth, 1, 5).ok_or_else(|| format!("#{nth} is not #1 to #5"))?;
            let weekday = from_sunday(field.value(weekday)?);
            return Ok(vec![DayRule::NthWeekday(weekday, nth as i8)]);
        }
        Ok(match item.strip_suffix('L') {
            Some("") => vec![DayRule::Weekday(6)],
            Some(weekday) => vec![DayRule::LastWeekday(from_sunday(field.value(weekday)?))],
            None => {
                let values = field.range(item, dialect)?.into_iter();
                values.map(from_sunday).map(DayRule::Weekday).collect()
            }
        })
    })
}
