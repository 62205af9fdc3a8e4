//! Writes an instant as the wall clock of a zone shows it, always with its offset.

use jiff::tz::TimeZone;
use quorate_model::Time;

/// `2027-01-05 02:00:00+08:00`, which can be typed back as it stands.
pub(crate) fn format_time(time: Time, zone: &TimeZone) -> String {
    format_with(time, zone, ' ')
}

pub(crate) fn rfc3339(time: Time, zone: &TimeZone) -> String {
    format_with(time, zone, 'T')
}

fn format_with(time: Time, zone: &TimeZone, separator: char) -> String {
    let local = time.timestamp().to_zoned_datetime(zone.clone());
    let fraction = if time.0 % 1000 == 0 { "" } else { "%.3f" };
    let offset = if local.offset().is_zero() { "Z" } else { "%:z" };
    let format = format!("%Y-%m-%d{separator}%H:%M:%S{fraction}{offset}");
    local.strftime(&format).to_string()
}
