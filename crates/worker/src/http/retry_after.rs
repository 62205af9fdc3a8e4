//! How long a response asks its client to wait.

use hyper::HeaderMap;
use hyper::header::{DATE, HeaderName, RETRY_AFTER};
use jiff::fmt::rfc2822::DateTimeParser;
use quorate_model::{Span, Time};

/// The header holds either seconds or a date. A date is by the server's clock, so it counts from the
/// response's own `Date` if that is given, and else from `now`.
pub fn retry_after(headers: &HeaderMap, now: impl FnOnce() -> Time) -> Option<Span> {
    let text = |name: HeaderName| Some(headers.get(name)?.to_str().ok()?.trim());
    let date = |text| {
        DateTimeParser::new()
            .parse_timestamp(text)
            .ok()
            .map(Time::from)
    };
    let asked = text(RETRY_AFTER)?;
    match asked.parse::<u64>() {
        Ok(seconds) => Some(Span(seconds.saturating_mul(1000))),
        Err(_) => Some(date(asked)? - text(DATE).and_then(date).unwrap_or_else(now)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_date_counts_from_the_servers_clock() {
        let now = || "2027-01-05T00:00:00Z".parse().unwrap();
        let later = ("retry-after", "Tue, 05 Jan 2027 00:02:00 GMT");
        for (headers, seconds) in [
            (vec![("retry-after", " 7 ")], Some(7)),
            (vec![later], Some(120)),
            (
                vec![later, ("date", "Tue, 05 Jan 2027 00:01:30 GMT")],
                Some(30),
            ),
            (
                vec![later, ("date", "Tue, 05 Jan 2027 09:00:00 GMT")],
                Some(0),
            ),
            (vec![("retry-after", "soon")], None),
        ] {
            let pairs = headers
                .iter()
                .map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap()));
            assert_eq!(
                retry_after(&pairs.collect(), now),
                seconds.map(Span::seconds)
            );
        }
    }
}
