//! Times as people type them.

use jiff::civil::{self, DateTime};
use jiff::tz::{AmbiguousOffset, TimeZone};
use quorate_model::Time;

/// RFC 3339, also after a URL has turned the `+` of its offset into a space.
pub fn instant(text: &str) -> Result<Time, String> {
    text.parse().or_else(|complaint| {
        let (time, offset) = text.trim().rsplit_once(' ').ok_or(&complaint)?;
        format!("{time}+{offset}").parse().map_err(|_| complaint)
    })
}

/// An instant; or in `zone`, a date and time, or a time of day, which means the latest past one.
pub fn moment(text: &str, zone: &TimeZone, now: Time) -> Result<Time, String> {
    let read = || match text.trim().split_once([' ', 'T', 't']) {
        Some((date, time)) => Some(in_zone(
            day(date)?.to_datetime(time_of_day(time.trim())?),
            zone,
        )?),
        None => {
            let (time, today) = (
                time_of_day(text.trim())?,
                zone.to_datetime(now.timestamp()).date(),
            );
            let days = [today, today.yesterday().ok()?];
            days.into_iter()
                .filter_map(|day| in_zone(day.to_datetime(time), zone))
                .find(|time| *time <= now)
        }
    };
    instant(text).ok().or_else(read).ok_or_else(|| {
        format!(
            "{text:?} is not a time such as 02:00, 2027-01-05 02:00 or 2027-01-05T02:00:00+08:00"
        )
    })
}

/// Year first, so that it has one reading.
fn day(text: &str) -> Option<civil::Date> {
    let year_first = text.find(['-', '/']) == Some(4);
    civil::Date::strptime("%Y-%m-%d", text.replace('/', "-"))
        .ok()
        .filter(|_| year_first)
}

fn time_of_day(text: &str) -> Option<civil::Time> {
    ["%H:%M", "%H:%M:%S%.f"]
        .into_iter()
        .find_map(|format| civil::Time::strptime(format, text).ok())
}

/// Where the clocks change, it is the instant at which a job due at that civil time fires.
fn in_zone(civil: DateTime, zone: &TimeZone) -> Option<Time> {
    let readings = zone.to_ambiguous_timestamp(civil);
    let earlier = readings.earlier().ok()?;
    Some(match readings.offset() {
        AmbiguousOffset::Gap { .. } => zone.following(earlier).next()?.timestamp().into(),
        _ => earlier.into(),
    })
}
