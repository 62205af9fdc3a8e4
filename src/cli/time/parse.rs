//! Parses the times that people write, on a command line or in a file.
//!
//! An argument may be relative (`02:00`, `yesterday`, `2h`), since it is used at once. A time in a
//! file may not: loading the file again must give the same instants.

use anyhow::{Result, anyhow, bail};
use jiff::civil::{self, Date, DateTime};
use jiff::tz::{AmbiguousOffset, TimeZone};
use quorate_model::{Span, Time};

/// Which instant is meant where the text leaves it open.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Prefer {
    /// A time of day is its last occurrence, a duration is that long ago, and a date is its start.
    Past,
    /// As `Past`, but a date is its last instant, for the end of a range.
    EndOfDay,
    /// A time of day is its next occurrence, and a duration is that long from now.
    Future,
}

/// Reads an argument: RFC 3339, a date and time in the zone, a date, a time of day, or a duration.
pub(crate) fn parse_argument(
    text: &str,
    zone: &TimeZone,
    now: Time,
    prefer: Prefer,
) -> Result<Time> {
    let text = text.trim();
    let today = zone.to_datetime(now.timestamp()).date();
    let date = match text.to_lowercase().as_str() {
        "now" => return Ok(now),
        "today" => Some(today),
        "yesterday" => Some(today.yesterday()?),
        "tomorrow" => Some(today.tomorrow()?),
        _ => parse_date(text, None).ok(),
    };
    if let Some(date) = date {
        return Ok(match prefer {
            Prefer::EndOfDay => to_instant(date.tomorrow()?.into(), zone)? - Span(1),
            _ => to_instant(date.into(), zone)?,
        });
    }
    if let Some(time) = time_of_day(text) {
        let candidate = to_instant(today.to_datetime(time), zone)?;
        return match prefer {
            Prefer::Future if candidate <= now => {
                to_instant(today.tomorrow()?.to_datetime(time), zone)
            }
            Prefer::Future => Ok(candidate),
            _ if candidate > now => to_instant(today.yesterday()?.to_datetime(time), zone),
            _ => Ok(candidate),
        };
    }
    match (text.trim_end_matches("ago").parse::<Span>(), prefer) {
        (Ok(span), Prefer::Future) if !text.ends_with("ago") => Ok(now + span),
        (Ok(span), _) => Ok(now - span),
        (Err(_), _) => match parse_absolute(text, None) {
            Ok(Parsed::Instant(time)) => Ok(time),
            Ok(Parsed::Civil(civil)) => to_instant(civil, zone),
            Ok(Parsed::Date(date)) => to_instant(date.into(), zone),
            Err(ParseError::Ambiguous) => bail!(
                "{text:?} could have the day or the month first; write the year first, as in 2027-01-05"
            ),
            Err(ParseError::Invalid) => bail!(
                "{text:?} is not a time; write it like 2027-01-05T02:00:00+08:00, \"2027-01-05 02:00\", 2027-01-05, 02:00 or 2h"
            ),
        },
    }
}

/// The instant of a wall-clock time, by the rule of cron jobs: a time that a clock change skips is
/// the end of the gap, and one that it repeats is its first occurrence.
fn to_instant(civil: DateTime, zone: &TimeZone) -> Result<Time> {
    let instants = zone.to_ambiguous_timestamp(civil);
    let earlier = instants.earlier()?;
    Ok(match instants.offset() {
        AmbiguousOffset::Gap { .. } => (zone.following(earlier).next())
            .ok_or_else(|| anyhow!("{civil} does not exist in this zone"))?
            .timestamp(),
        _ => earlier,
    }
    .into())
}

/// How to read a date that does not start with its year.
#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
pub(crate) enum DateOrder {
    /// 31/01/2027
    Dmy,
    /// 01/31/2027
    Mdy,
}

/// A time as it was written: with an offset, without one, or as a date alone.
#[derive(Debug, PartialEq)]
enum Parsed {
    Instant(Time),
    Civil(DateTime),
    Date(Date),
}

#[derive(Debug, PartialEq)]
enum ParseError {
    /// Day and month could be either way round.
    Ambiguous,
    Invalid,
}

/// Reads a time in a file, whose meaning must not depend on when or where the file is loaded.
pub(crate) fn parse_stored(
    text: &str,
    zone: Option<&TimeZone>,
    order: Option<DateOrder>,
) -> Result<Time> {
    let civil = match parse_absolute(text.trim(), order) {
        Ok(Parsed::Instant(time)) => return Ok(time),
        Ok(Parsed::Civil(civil)) => civil,
        Ok(Parsed::Date(date)) => date.into(),
        Err(ParseError::Ambiguous) => bail!(
            "{text:?} is ambiguous, since the day or the month may be first; say which with --date-order dmy or --date-order mdy"
        ),
        Err(ParseError::Invalid) => {
            bail!("{text:?} is not a time such as 2027-01-31T09:00:00+08:00 or 2027-01-31 09:00")
        }
    };
    match zone {
        Some(zone) => to_instant(civil, zone),
        None => bail!("{text:?} has no offset; name its zone, as in --timezone Asia/Shanghai"),
    }
}

fn parse_absolute(text: &str, order: Option<DateOrder>) -> Result<Parsed, ParseError> {
    if let Ok(time) = text.parse() {
        return Ok(Parsed::Instant(time));
    }
    let Some(colon) = text.find(':') else {
        return parse_date(text, order).map(Parsed::Date);
    };
    let day = text[..colon].trim_end_matches(|c: char| c.is_ascii_digit());
    let clock = &text[day.len()..];
    let day = parse_date(day.trim_end_matches(['T', 't', ',', ' ']), order)?;
    if let Some(time) = time_of_day(clock) {
        return Ok(Parsed::Civil(day.to_datetime(time)));
    }
    let (clock, offset) = clock.split_at(
        clock
            .find(['+', '-', 'Z', 'U', 'G'])
            .ok_or(ParseError::Invalid)?,
    );
    let civil = day.to_datetime(time_of_day(clock.trim()).ok_or(ParseError::Invalid)?);
    let zone = quorate_schedule::zone(offset).map_err(|_| ParseError::Invalid)?;
    (to_instant(civil, &zone).map(Parsed::Instant)).map_err(|_| ParseError::Invalid)
}

fn parse_date(text: &str, order: Option<DateOrder>) -> Result<Date, ParseError> {
    // With two digits, the year could be any of the three numbers.
    let read = |format: &&str| {
        Date::strptime(format, text)
            .ok()
            .filter(|date| date.year() >= 1000)
    };
    let first = |formats: &[&str]| formats.iter().find_map(read);
    let plain = first(&[
        "%Y-%m-%d",
        "%Y/%m/%d",
        "%Y.%m.%d",
        "%Y年%m月%d日",
        "%d %b %Y",
        "%d %B %Y",
        "%d-%b-%Y",
        "%b %d, %Y",
        "%B %d, %Y",
    ]);
    if let Some(date) = plain {
        return Ok(date);
    }
    let day_first = first(&["%d/%m/%Y", "%d-%m-%Y", "%d.%m.%Y"]);
    let month_first = first(&["%m/%d/%Y", "%m-%d-%Y", "%m.%d.%Y"]);
    match (order, day_first, month_first) {
        (Some(DateOrder::Dmy), date, _) | (Some(DateOrder::Mdy), _, date) => {
            date.ok_or(ParseError::Invalid)
        }
        (None, Some(one), Some(other)) if one != other => Err(ParseError::Ambiguous),
        (None, one, other) => one.or(other).ok_or(ParseError::Invalid),
    }
}

fn time_of_day(text: &str) -> Option<civil::Time> {
    let formats = ["%H:%M:%S%.f", "%H:%M", "%I:%M:%S %p", "%I:%M %p"];
    (formats.iter()).find_map(|format| civil::Time::strptime(format, text).ok())
}

#[cfg(test)]
mod tests {
    use quorate_schedule::zone;

    use super::*;
    use crate::cli::time::format::format_time;

    fn read(text: &str, zone_name: &str, prefer: Prefer) -> String {
        let (zone, now) = (zone(zone_name).unwrap(), "2027-01-05T01:00:00Z".parse());
        match parse_argument(text, &zone, now.unwrap(), prefer) {
            Ok(time) => format_time(time, &zone),
            Err(error) => error.to_string(),
        }
    }

    #[test]
    fn arguments_are_read_in_the_zone() {
        for (text, prefer, meant) in [
            ("2027-01-04T18:00:00Z", Prefer::Past, "05 02:00:00"),
            ("2027-01-05 02:00:00+08:00", Prefer::Past, "05 02:00:00"),
            ("2027-01-05 02:00", Prefer::Past, "05 02:00:00"),
            ("2027-01-05T02:00:30", Prefer::Past, "05 02:00:30"),
            ("02:00", Prefer::Past, "05 02:00:00"),
            ("2:00", Prefer::Future, "06 02:00:00"),
            ("23:00", Prefer::Past, "04 23:00:00"),
            ("2027-01-03", Prefer::Past, "03 00:00:00"),
            ("2027-01-03", Prefer::EndOfDay, "03 23:59:59.999"),
            ("yesterday", Prefer::Past, "04 00:00:00"),
            ("2h", Prefer::Past, "05 07:00:00"),
            ("2h ago", Prefer::Future, "05 07:00:00"),
            ("2h", Prefer::Future, "05 11:00:00"),
        ] {
            let expected = format!("2027-01-{meant}+08:00");
            assert_eq!(read(text, "Asia/Shanghai", prefer), expected, "{text}");
        }
        assert!(read("01/02/2027", "UTC", Prefer::Past).contains("day or the month"));
        for text in ["", "25:00", "2027-02-30", "soon", "1798765432", "1/2/27"] {
            assert!(
                read(text, "UTC", Prefer::Past).contains("not a time"),
                "{text}"
            );
        }
    }

    #[test]
    fn clock_changes_follow_the_rule_of_cron_jobs() {
        let berlin = |text| read(text, "Europe/Berlin", Prefer::Past);
        assert_eq!(berlin("2027-03-28 02:30"), "2027-03-28 03:00:00+02:00");
        assert_eq!(berlin("2027-10-31 02:30"), "2027-10-31 02:30:00+02:00");
    }

    #[test]
    fn files_take_the_spellings_of_spreadsheets() {
        let shanghai = zone("Asia/Shanghai").unwrap();
        let read =
            |text, order| parse_stored(text, Some(&shanghai), order).map(|time| time.to_string());
        for text in [
            "2027-01-31 21:00",
            "2027/1/31 21:00:00",
            "1/31/2027 9:00 PM",
            "31.01.2027 21:00",
            "31 Jan 2027 21:00",
            "January 31, 2027, 9:00:00 pm",
            "2027年1月31日 21:00",
            "2027-01-31 13:00:00 UTC",
            "2027/01/31 14:00 +0100",
        ] {
            assert_eq!(read(text, None).unwrap(), "2027-01-31T13:00:00Z", "{text}");
        }
        let unclear = "01/02/2027 8:00";
        assert!(
            read(unclear, None)
                .unwrap_err()
                .to_string()
                .contains("--date-order")
        );
        assert_eq!(
            read(unclear, Some(DateOrder::Dmy)).unwrap(),
            "2027-02-01T00:00:00Z"
        );
        assert_eq!(
            read(unclear, Some(DateOrder::Mdy)).unwrap(),
            "2027-01-02T00:00:00Z"
        );
        assert!(parse_stored("2027-01-31 21:00", None, None).is_err());
    }
}
