//! Supercronic's schedules: five fields, then a year as the sixth, or a second before all six.

use quorate_model::Dialect;
use quorate_schedule::{CronFields, DayRule, WEEKDAYS};

use super::line::first_word;
use crate::day_fields;

/// Takes any further fields from the start of `rest`, which follows the five in `schedule`. Returns
/// an expression whose shape tells its dialect, and the command.
pub(super) fn schedule<'a>(schedule: &str, rest: &'a str) -> Result<(String, &'a str), String> {
    let (sixth, after_sixth) = first_word(rest);
    let (seventh, after_seventh) = first_word(after_sixth);
    let fields = Vec::from_iter(schedule.split(' '));
    let ([second, minute, hour, month_day, month, weekday, year], command) = match fields[..] {
        [a, b, c, d, e] if is_field(sixth) && is_year(seventh) => {
            ([a, b, c, d, e, sixth, seventh], after_seventh)
        }
        [a, b, c, d, e] if is_year(sixth) => (["0", a, b, c, d, e, sixth], after_sixth),
        [_, _, _, _, _] if is_field(sixth) => {
            return Err(format!("the sixth of six fields is the year, not {sixth}"));
        }
        [a, b, c, d, e] => (["0", a, b, c, d, e, "*"], rest),
        _ => return Ok((schedule.to_owned(), rest)),
    };
    let (month_day, weekday) = day_fields::rewrite(month_day, weekday);
    let unix = format!("{minute} {hour} {month_day} {month} {weekday}");
    let year = year.replace('?', "*");
    if (second, &*year) == ("0", "*") {
        return Ok((unix, command));
    }
    // Only Quartz's dialect has both a second and a year, and it numbers weekdays from 1.
    let (month_day, weekday) = match (&*month_day, &*weekday) {
        (month_day, "*") => (month_day, "?".to_owned()),
        ("*", _) => ("?", weekday_names(&unix)?),
        _ => {
            let why = "with a second or a year, a schedule takes a day of month or a weekday, not \
                both; write a line for each";
            return Err(why.to_owned());
        }
    };
    let quartz = format!("{second} {minute} {hour} {month_day} {month} {weekday} {year}");
    Ok((quartz, command))
}

/// Whether a word is one more field of a schedule, and not the start of a command.
pub(super) fn is_field(word: &str) -> bool {
    let is_name = |part: &str| {
        WEEKDAYS
            .iter()
            .any(|day| day[..3].eq_ignore_ascii_case(part))
    };
    let is_value = |part: &str| {
        let part = part.trim_end_matches('L');
        let is_number = !part.is_empty() && part.bytes().all(|byte| byte.is_ascii_digit());
        is_number || matches!(part, "*" | "?") || is_name(part)
    };
    word.split([',', '-', '/', '#']).all(is_value)
}

fn is_year(word: &str) -> bool {
    let first = word.split([',', '-', '/']).next().unwrap_or_default();
    is_field(word) && (first.len() == 4 || matches!(first, "*" | "?"))
}

fn weekday_names(unix: &str) -> Result<String, String> {
    let fields = CronFields::parse(unix, Dialect::Unix).map_err(|error| error.message)?;
    let name = |day: i8| WEEKDAYS[day as usize][..3].to_uppercase();
    let names = fields.days.weekdays.iter().filter_map(|rule| match *rule {
        DayRule::Weekday(day) => Some(name(day)),
        DayRule::NthWeekday(day, nth) => Some(format!("{}#{nth}", name(day))),
        DayRule::LastWeekday(day) => Some(format!("{}L", name(day))),
        DayRule::OfMonth(_) | DayRule::NearestWeekday(_) => None,
    });
    Ok(Vec::from_iter(names).join(","))
}
