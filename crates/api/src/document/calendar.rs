//! A calendar as written, converted to and from the model's `Calendar`.

use std::collections::BTreeSet;

use jiff::ToSpan;
use jiff::civil::Date;
use quorate_model::{Calendar, Day, Key, limits};
use quorate_schedule::{WEEKDAYS, YEARS};
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;
use utoipa::ToSchema;

use super::error::FieldError;
use super::{check, lenient};

/// A named set of days. A job that names it is due only on those days, in the job's zone.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields, expecting = "the fields of a calendar")]
#[schema(as = Calendar)]
pub struct CalendarDoc {
    /// Its name, in any language and without `/`. It may be left out where the URL gives it.
    pub name: Option<String>,
    /// Only jobs of this namespace can use it. Default: that of the request, or `default`.
    pub namespace: Option<String>,
    /// The usual days, as names (`sat`) or ranges (`mon-fri`). Default: all seven.
    #[serde(default, deserialize_with = "lenient::one_or_list")]
    pub weekdays: Option<Vec<String>>,
    /// Holidays, as dates with the year first (`2027-01-01`) or inclusive ranges
    /// (`2027-02-05..2027-02-12`).
    #[serde(default, deserialize_with = "lenient::optional_list")]
    pub remove: Option<Vec<String>>,
    /// Days that count whatever `weekdays` and `remove` say, as dates or ranges.
    #[serde(default, deserialize_with = "lenient::optional_list")]
    pub add: Option<Vec<String>>,
}

impl CalendarDoc {
    pub fn into_calendar(self, default_namespace: &str) -> Result<(Key, Calendar), FieldError> {
        let CalendarDoc {
            name,
            namespace,
            weekdays,
            remove,
            add,
        } = self;
        let namespace = namespace.as_deref().unwrap_or(default_namespace);
        let key = check::key(name.as_deref(), namespace)?;
        let mut total = 0;
        let calendar = Calendar {
            weekdays: weekdays.as_deref().map_or(Ok([true; 7]), parse_weekdays)?,
            remove: parse_days("remove", &remove.unwrap_or_default(), &mut total)?,
            add: parse_days("add", &add.unwrap_or_default(), &mut total)?,
        };
        if calendar.weekdays == [false; 7] && calendar.add.is_empty() {
            let message = "is empty and so is `add`, which leaves the calendar no day";
            return Err(FieldError::new("weekdays", message));
        }
        Ok((key, calendar))
    }

    pub fn from_calendar(key: &Key, calendar: &Calendar) -> CalendarDoc {
        let Calendar {
            weekdays,
            remove,
            add,
        } = calendar;
        let usual = (0..7).filter(|index| weekdays[*index]);
        CalendarDoc {
            name: Some(key.name.to_string()),
            namespace: Some(key.namespace.to_string()),
            weekdays: Some(
                usual
                    .map(|index| weekday_name(index)[..3].to_owned())
                    .collect(),
            ),
            remove: format_days(remove),
            add: format_days(add),
        }
    }
}

fn weekday_name(from_monday: usize) -> String {
    WEEKDAYS[(from_monday + 1) % 7].to_lowercase()
}

/// Returns which days are included, from Monday. A range may wrap around, as `fri-mon` does.
fn parse_weekdays(items: &[String]) -> Result<[bool; 7], FieldError> {
    let number = |text: &str| {
        let text = text.trim().to_lowercase();
        (0..7).find(|index| text.len() >= 3 && weekday_name(*index).starts_with(&text))
    };
    let mut usual = [false; 7];
    for (index, item) in items.iter().enumerate() {
        let (first, last) = item.split_once('-').unwrap_or((item, item));
        let Some((first, last)) = number(first).zip(number(last)) else {
            let message =
                format!("{item:?} is not a weekday such as mon, or a range such as mon-fri");
            return Err(FieldError::new(&format!("weekdays[{index}]"), message));
        };
        for step in 0..=(last + 7 - first) % 7 {
            usual[(first + step) % 7] = true;
        }
    }
    Ok(usual)
}

/// `total` counts the days of `remove` and `add` together. It is checked before a range is
/// expanded, so that a huge range costs no memory.
fn parse_days(
    field: &str,
    items: &[String],
    total: &mut usize,
) -> Result<BTreeSet<Day>, FieldError> {
    let mut days = BTreeSet::new();
    for (index, item) in items.iter().enumerate() {
        let field = format!("{field}[{index}]");
        let (first, last) = item.split_once("..").unwrap_or((item, item));
        let (first, last) = (parse_date(&field, first)?, parse_date(&field, last)?);
        if last < first {
            return Err(FieldError::new(&field, format!("{last} is before {first}")));
        }
        let count = first.duration_until(last).as_hours() as usize / 24 + 1;
        *total += count;
        check::at_most(
            &field,
            *total,
            limits::CALENDAR_DAYS,
            "days with those before it",
        )?;
        days.extend(first.series(1.day()).take(count).map(Day::from));
    }
    Ok(days)
}

/// The year must come first, since the other orders are ambiguous. `01/02/03` is read as the year
/// 1, and so is refused as out of range.
fn parse_date(field: &str, text: &str) -> Result<Date, FieldError> {
    let (first, last) = YEARS;
    let date = Date::strptime("%Y-%m-%d", text.trim().replace(['/', '.'], "-")).ok();
    date.filter(|date| (first..=last).contains(&(date.year() as u32)))
        .ok_or_else(|| {
            let message = format!(
                "{text:?} is not a date such as 2027-02-05 (from {first} to {last}), or a range \
                 such as 2027-02-05..2027-02-12"
            );
            FieldError::new(field, message)
        })
}

/// Writes consecutive days as one range.
fn format_days(days: &BTreeSet<Day>) -> Option<Vec<String>> {
    let follows = |day: &&Day, next: &&Day| {
        let tomorrow = Date::new(day.year, day.month, day.day).and_then(Date::tomorrow);
        tomorrow.is_ok_and(|tomorrow| Day::from(tomorrow) == **next)
    };
    let days = Vec::from_iter(days);
    let ranges = days.chunk_by(follows).map(|stretch| match stretch {
        [first, .., last] => format!("{first}..{last}"),
        _ => stretch[0].to_string(),
    });
    (!days.is_empty()).then(|| ranges.collect())
}
