//! Times as people type and read them: in a zone, on the wall clock.

use anyhow::{Result, anyhow, bail};
use jiff::civil::{self, Date, DateTime};
use jiff::tz::{AmbiguousOffset, TimeZone};
use quorate_model::{Span, Time};

pub fn now() -> Time {
    jiff::Timestamp::now().into()
}

/// `2027-01-05 02:00:00+08:00`, which can be typed back as it stands.
pub fn show(time: Time, zone: &TimeZone) -> String {
    spell(time, zone, ' ')
}

pub fn rfc3339(time: Time, zone: &TimeZone) -> String {
    spell(time, zone, 'T')
}

fn spell(time: Time, zone: &TimeZone, separator: char) -> String {
    let local = time.timestamp().to_zoned_datetime(zone.clone());
    let fraction = if time.0 % 1000 == 0 { "" } else { "%.3f" };
    let offset = if local.offset().is_zero() { "Z" } else { "%:z" };
    let format = format!("%Y-%m-%d{separator}%H:%M:%S{fraction}{offset}");
    local.strftime(&format).to_string()
}

/// Which instant is meant where the text leaves it open.
#[derive(Clone, Copy, PartialEq)]
pub enum Sense {
    /// A time of day is its last occurrence, a duration is that long ago, and a date is its start.
    Past,
    /// The same, but a date is its last instant.
    Through,
    /// A time of day is its next occurrence, and a duration is that long from now.
    Future,
}

/// Reads an argument: RFC 3339, a date and time in the zone, a date, a time of day, or a duration.
pub fn typed(text: &str, zone: &TimeZone, now: Time, sense: Sense) -> Result<Time> {
    let text = text.trim();
    let today = zone.to_datetime(now.timestamp()).date();
    let date = match text.to_lowercase().as_str() {
        "now" => return Ok(now),
        "today" => Some(today),
        "yesterday" => Some(today.yesterday()?),
        "tomorrow" => Some(today.tomorrow()?),
        _ => date(text, None).ok(),
    };
    if let Some(date) = date {
        return Ok(match sense {
            Sense::Through => on_clock(date.tomorrow()?.into(), zone)? - Span(1),
            _ => on_clock(date.into(), zone)?,
        });
    }
    if let Some(time) = time_of_day(text) {
        let candidate = on_clock(today.to_datetime(time), zone)?;
        return match sense {
            Sense::Future if candidate <= now => {
                on_clock(today.tomorrow()?.to_datetime(time), zone)
            }
            Sense::Future => Ok(candidate),
            _ if candidate > now => on_clock(today.yesterday()?.to_datetime(time), zone),
            _ => Ok(candidate),
        };
    }
    match (text.trim_end_matches("ago").parse::<Span>(), sense) {
        (Ok(span), Sense::Future) if !text.ends_with("ago") => Ok(now + span),
        (Ok(span), _) => Ok(now - span),
        (Err(_), _) => match written(text, None) {
            Ok(Written::Instant(time)) => Ok(time),
            Ok(Written::Civil(civil)) => on_clock(civil, zone),
            Ok(Written::Day(date)) => on_clock(date.into(), zone),
            Err(Unread::Ambiguous) => bail!(
                "{text:?} could have the day or the month first; write the year first, as in 2027-01-05"
            ),
            Err(Unread::NoTime) => bail!(
                "{text:?} is not a time; write it like 2027-01-05T02:00:00+08:00, \"2027-01-05 02:00\", 2027-01-05, 02:00 or 2h"
            ),
        },
    }
}

/// As a cron job would fire: at the end of a skipped stretch, and in the first pass of a repeated one.
fn on_clock(civil: DateTime, zone: &TimeZone) -> Result<Time> {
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
pub enum DateOrder {
    /// 31/01/2027
    Dmy,
    /// 01/31/2027
    Mdy,
}

#[derive(Debug, PartialEq)]
enum Written {
    Instant(Time),
    Civil(DateTime),
    Day(Date),
}

#[derive(Debug, PartialEq)]
enum Unread {
    /// Day and month could be either way round.
    Ambiguous,
    NoTime,
}

/// Reads a time in a file, whose meaning must not depend on when or where the file is loaded.
pub fn stored(text: &str, zone: Option<&TimeZone>, order: Option<DateOrder>) -> Result<Time> {
    let civil = match written(text.trim(), order) {
        Ok(Written::Instant(time)) => return Ok(time),
        Ok(Written::Civil(civil)) => civil,
        Ok(Written::Day(date)) => date.into(),
        Err(Unread::Ambiguous) => bail!(
            "{text:?} is ambiguous, since the day or the month may be first; say which with --date-order dmy or --date-order mdy"
        ),
        Err(Unread::NoTime) => {
            bail!("{text:?} is not a time such as 2027-01-31T09:00:00+08:00 or 2027-01-31 09:00")
        }
    };
    match zone {
        Some(zone) => on_clock(civil, zone),
        None => bail!("{text:?} has no offset; name its zone, as in --timezone Asia/Shanghai"),
    }
}

fn written(text: &str, order: Option<DateOrder>) -> Result<Written, Unread> {
    if let Ok(time) = text.parse() {
        return Ok(Written::Instant(time));
    }
    let Some(colon) = text.find(':') else {
        return date(text, order).map(Written::Day);
    };
    let day = text[..colon].trim_end_matches(|c: char| c.is_ascii_digit());
    let clock = &text[day.len()..];
    let day = date(day.trim_end_matches(['T', 't', ',', ' ']), order)?;
    if let Some(time) = time_of_day(clock) {
        return Ok(Written::Civil(day.to_datetime(time)));
    }
    let (clock, offset) = clock.split_at(
        clock
            .find(['+', '-', 'Z', 'U', 'G'])
            .ok_or(Unread::NoTime)?,
    );
    let civil = day.to_datetime(time_of_day(clock.trim()).ok_or(Unread::NoTime)?);
    let zone = quorate_schedule::zone(offset).map_err(|_| Unread::NoTime)?;
    (on_clock(civil, &zone).map(Written::Instant)).map_err(|_| Unread::NoTime)
}

fn date(text: &str, order: Option<DateOrder>) -> Result<Date, Unread> {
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
            date.ok_or(Unread::NoTime)
        }
        (None, Some(one), Some(other)) if one != other => Err(Unread::Ambiguous),
        (None, one, other) => one.or(other).ok_or(Unread::NoTime),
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

    fn read(text: &str, zone_name: &str, sense: Sense) -> String {
        let (zone, now) = (zone(zone_name).unwrap(), "2027-01-05T01:00:00Z".parse());
        match typed(text, &zone, now.unwrap(), sense) {
            Ok(time) => show(time, &zone),
            Err(error) => error.to_string(),
        }
    }

    #[test]
    fn arguments_are_read_in_the_zone() {
        for (text, sense, meant) in [
            ("2027-01-04T18:00:00Z", Sense::Past, "05 02:00:00"),
            ("2027-01-05 02:00:00+08:00", Sense::Past, "05 02:00:00"),
            ("2027-01-05 02:00", Sense::Past, "05 02:00:00"),
            ("2027-01-05T02:00:30", Sense::Past, "05 02:00:30"),
            ("02:00", Sense::Past, "05 02:00:00"),
            ("2:00", Sense::Future, "06 02:00:00"),
            ("23:00", Sense::Past, "04 23:00:00"),
            ("2027-01-03", Sense::Past, "03 00:00:00"),
            ("2027-01-03", Sense::Through, "03 23:59:59.999"),
            ("yesterday", Sense::Past, "04 00:00:00"),
            ("2h", Sense::Past, "05 07:00:00"),
            ("2h ago", Sense::Future, "05 07:00:00"),
            ("2h", Sense::Future, "05 11:00:00"),
        ] {
            let expected = format!("2027-01-{meant}+08:00");
            assert_eq!(read(text, "Asia/Shanghai", sense), expected, "{text}");
        }
        assert!(read("01/02/2027", "UTC", Sense::Past).contains("day or the month"));
        for text in ["", "25:00", "2027-02-30", "soon", "1798765432", "1/2/27"] {
            assert!(
                read(text, "UTC", Sense::Past).contains("not a time"),
                "{text}"
            );
        }
    }

    #[test]
    fn clock_changes_follow_the_rule_of_cron_jobs() {
        let berlin = |text| read(text, "Europe/Berlin", Sense::Past);
        assert_eq!(berlin("2027-03-28 02:30"), "2027-03-28 03:00:00+02:00");
        assert_eq!(berlin("2027-10-31 02:30"), "2027-10-31 02:30:00+02:00");
    }

    #[test]
    fn files_take_the_spellings_of_spreadsheets() {
        let shanghai = zone("Asia/Shanghai").unwrap();
        let read = |text, order| stored(text, Some(&shanghai), order).map(|time| time.to_string());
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
        assert!(stored("2027-01-31 21:00", None, None).is_err());
    }
}
