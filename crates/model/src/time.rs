//! Instants and lengths of time, in milliseconds. Arithmetic saturates, so no input can panic apply.

use std::fmt;
use std::ops::{Add, Sub};
use std::str::FromStr;
use std::time::Duration;

use serde::{Deserialize, Serialize};

/// Milliseconds since the Unix epoch.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Time(pub i64);

/// A length of time in milliseconds.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Span(pub u64);

impl Time {
    pub const MIN: Time = Time(i64::MIN);
    pub const MAX: Time = Time(i64::MAX);

    /// The same instant for jiff, held within the years that it can spell.
    pub fn timestamp(self) -> jiff::Timestamp {
        let nearest = if self.0 < 0 {
            jiff::Timestamp::MIN
        } else {
            jiff::Timestamp::MAX
        };
        jiff::Timestamp::from_millisecond(self.0).unwrap_or(nearest)
    }
}

impl From<jiff::Timestamp> for Time {
    fn from(timestamp: jiff::Timestamp) -> Time {
        Time(timestamp.as_millisecond())
    }
}

impl Span {
    pub const ZERO: Span = Span(0);

    pub const fn seconds(count: u64) -> Span {
        Span(count * 1000)
    }

    pub const fn hours(count: u64) -> Span {
        Span::seconds(count * 3600)
    }

    pub const fn days(count: u64) -> Span {
        Span::hours(count * 24)
    }

    pub const fn duration(self) -> Duration {
        Duration::from_millis(self.0)
    }
}

impl From<Duration> for Span {
    fn from(duration: Duration) -> Span {
        Span(u64::try_from(duration.as_millis()).unwrap_or(u64::MAX))
    }
}

impl Add<Span> for Time {
    type Output = Time;
    fn add(self, span: Span) -> Time {
        Time(self.0.saturating_add_unsigned(span.0))
    }
}

impl Sub<Span> for Time {
    type Output = Time;
    fn sub(self, span: Span) -> Time {
        Time(self.0.saturating_sub_unsigned(span.0))
    }
}

/// How long after `earlier` this is; zero if it is not after.
impl Sub for Time {
    type Output = Span;
    fn sub(self, earlier: Time) -> Span {
        Span(if self > earlier {
            self.0.abs_diff(earlier.0)
        } else {
            0
        })
    }
}

impl Add for Span {
    type Output = Span;
    fn add(self, other: Span) -> Span {
        Span(self.0.saturating_add(other.0))
    }
}

impl Sub for Span {
    type Output = Span;
    fn sub(self, other: Span) -> Span {
        Span(self.0.saturating_sub(other.0))
    }
}

/// RFC 3339 in UTC, with milliseconds only where there are any.
impl fmt::Display for Time {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0 % 1000 {
            0 => write!(f, "{}", self.timestamp()),
            _ => write!(f, "{:.3}", self.timestamp()),
        }
    }
}

impl FromStr for Time {
    type Err = String;

    /// Rounds up to a millisecond, so that nothing is due before the time that was asked for.
    fn from_str(text: &str) -> Result<Time, String> {
        let timestamp: jiff::Timestamp = text.trim().parse().map_err(|_| {
            format!("{text:?} is not a time with an offset, such as 2027-01-31T09:00:00+08:00 or 2027-01-31T01:00:00Z")
        })?;
        let part = i64::from(timestamp.subsec_nanosecond() % 1_000_000 > 0);
        Ok(Time(timestamp.as_millisecond() + part))
    }
}

const UNITS: [(&str, u64); 5] = [
    ("d", 86_400_000),
    ("h", 3_600_000),
    ("m", 60_000),
    ("s", 1000),
    ("ms", 1),
];

/// The form that users type: `500ms`, `30s`, `1h30m`.
impl fmt::Display for Span {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.0 == 0 {
            return f.write_str("0s");
        }
        let mut rest = self.0;
        for (unit, size) in UNITS {
            if rest >= size {
                write!(f, "{}{unit}", rest / size)?;
                rest %= size;
            }
        }
        Ok(())
    }
}

impl FromStr for Span {
    type Err = String;

    /// A day is 24 hours. Months and years have no fixed length, and are refused.
    fn from_str(text: &str) -> Result<Span, String> {
        let refusal = || format!("{text:?} is not a duration such as 500ms, 90s, 1h30m or 7d");
        let span: jiff::Span = text.trim().to_lowercase().parse().map_err(|_| refusal())?;
        let length = span
            .to_duration(jiff::SpanRelativeTo::days_are_24_hours())
            .map_err(|_| refusal())?;
        if length.subsec_nanos() % 1_000_000 != 0 {
            return Err(format!("{text:?} is finer than a millisecond"));
        }
        u64::try_from(length.as_millis())
            .map(Span)
            .map_err(|_| refusal())
    }
}

impl fmt::Debug for Time {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl fmt::Debug for Span {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn durations_read_as_people_type_them() {
        for (text, millis) in [
            ("500ms", 500),
            ("90s", 90_000),
            ("1h30m", 5_400_000),
            ("1H 30M", 5_400_000),
            ("1.5h", 5_400_000),
            ("7d", 604_800_000),
        ] {
            assert_eq!(text.parse(), Ok(Span(millis)), "{text}");
            assert_eq!(Span(millis).to_string().parse(), Ok(Span(millis)));
        }
        for text in ["", "90", "-5s", "1 month", "10us", "soon"] {
            assert!(text.parse::<Span>().is_err(), "{text}");
        }
    }

    #[test]
    fn times_take_any_offset_and_come_out_in_utc() {
        let read = |text: &str| text.parse::<Time>().map(|time| time.to_string());
        assert_eq!(
            read("2027-01-31T09:00:00+08:00").unwrap(),
            "2027-01-31T01:00:00Z"
        );
        assert_eq!(
            read("2027-01-31 01:00:00.0101z").unwrap(),
            "2027-01-31T01:00:00.011Z"
        );
        assert!(read("2027-01-31T09:00:00").is_err());
    }
}
