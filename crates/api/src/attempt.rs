//! What a node and a worker must agree on about an attempt: its local time, the placeholders that
//! stand for its variables, what counts as its result, and the tail of its output.

use std::fmt::{self, Display};
use std::ops::Range;

use jiff::civil::Date;
use jiff::tz::Offset;
use quorate_model::limits::{RESULT_BYTES, TAIL_BYTES};
use quorate_model::{Action, Time, Value};

pub const INPUTS: &str = "QUORATE_INPUTS";
pub const PAYLOAD: &str = "QUORATE_PAYLOAD";
pub const CALLBACK: &str = "QUORATE_CALLBACK";
pub const CALLBACK_HEADER: &str = "quorate-callback";

/// The variables that `${...}` may name in an HTTP job.
pub const PLACEHOLDERS: [&str; 19] = [
    "QUORATE_JOB",
    "QUORATE_NAMESPACE",
    "QUORATE_RUN",
    "QUORATE_SCHEDULED_AT",
    "QUORATE_DATE",
    "QUORATE_LOCAL_TIME",
    "QUORATE_TIMEZONE",
    "QUORATE_SHARD",
    "QUORATE_SHARDS",
    "QUORATE_SHARD_PARAM",
    "QUORATE_ATTEMPT",
    "QUORATE_FENCE",
    "QUORATE_WORKER",
    "QUORATE_TIMER",
    "QUORATE_TIMER_VERSION",
    "QUORATE_IDEMPOTENCY_KEY",
    CALLBACK,
    PAYLOAD,
    INPUTS,
];

/// Each placeholder's place in the text, and its variable. Any other `${...}` is plain text.
pub fn placeholders(text: &str) -> impl Iterator<Item = (Range<usize>, &'static str)> {
    text.match_indices('$').filter_map(|(start, _)| {
        let rest = text[start..].strip_prefix("${")?;
        let is_named = |name: &&str| {
            rest.strip_prefix(name)
                .is_some_and(|end| end.starts_with('}'))
        };
        let name = PLACEHOLDERS.into_iter().find(is_named)?;
        Some((start..start + name.len() + "${}".len(), name))
    })
}

/// How many copies of its inputs an attempt is given: in a file, or in place of placeholders. A
/// handler fetches its own, and only if it reads them. A payload takes the place of a call's body.
pub fn uses_of_inputs(action: &Action, has_payload: bool) -> usize {
    match action {
        Action::Process(process) => usize::from(!process.env.contains_key(INPUTS)),
        Action::Http(http) => {
            let headers = http.headers.values().filter_map(|value| match value {
                Value::Plain(text) => Some(text),
                Value::Secret(_) => None,
            });
            let texts = headers
                .chain(http.body.as_ref().filter(|_| !has_payload))
                .chain([&http.url]);
            let found = texts.flat_map(|text| placeholders(text));
            found.filter(|(_, name)| *name == INPUTS).count()
        }
        Action::Handler(_) => 0,
    }
}

/// Splits a URL after its host and port. Only the second part may have placeholders, so that no
/// value can choose the server that gets the job's secrets.
pub fn split_after_host(url: &str) -> (&str, &str) {
    // As in a browser, any number of slashes of either kind may come before the host.
    let after_scheme = url.split_once(':').map_or(url, |(_, rest)| rest);
    let from_host = after_scheme.trim_start_matches(['/', '\\']);
    let rest = (from_host.find(['/', '\\', '?', '#'])).map_or(0, |end| from_host.len() - end);
    url.split_at(url.len() - rest)
}

/// A due time in its job's zone. It displays as RFC 3339, with milliseconds only where there are any.
#[derive(Clone, Copy)]
pub struct LocalTime {
    pub date: Date,
    due: Time,
    offset: Offset,
}

impl LocalTime {
    /// `None` if this binary's zone data lacks the zone.
    pub fn new(due: Time, timezone: &str) -> Option<LocalTime> {
        let offset = match timezone {
            "UTC" => Offset::UTC,
            other => quorate_schedule::zone(other)
                .ok()?
                .to_offset(due.timestamp()),
        };
        let date = offset.to_datetime(due.timestamp()).date();
        Some(LocalTime { date, due, offset })
    }
}

impl Display for LocalTime {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let time = self.due.timestamp().display_with_offset(self.offset);
        match self.due.0 % 1000 {
            0 => write!(f, "{time}"),
            _ => write!(f, "{time:.3}"),
        }
    }
}

/// The text of a result, without a byte order mark or white space around it. Nothing at all is no
/// result. The error is a line for the attempt's output. This does not check that the text is JSON.
pub fn result_text(bytes: &[u8]) -> Result<Option<&str>, String> {
    let unmarked = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes);
    let trimmed = unmarked.trim_ascii();
    if trimmed.len() > RESULT_BYTES {
        return Err(result_too_large());
    }
    match str::from_utf8(trimmed) {
        Ok(text) => Ok(Some(text).filter(|text| !text.is_empty())),
        Err(error) => Err(format!("the result is not JSON: {error}")),
    }
}

/// Decodes the end of an attempt's output, and keeps at most `TAIL_BYTES` of it. A truncated output
/// may start in the middle of a UTF-8 character, whose remaining bytes are dropped.
pub fn tail_text(bytes: &[u8], is_truncated: bool) -> Box<str> {
    let is_continuation = |byte: &&u8| is_truncated && **byte & 0xc0 == 0x80;
    let partial = bytes.iter().take(3).take_while(is_continuation).count();
    let text = String::from_utf8_lossy(&bytes[partial..]);
    text[text.ceil_char_boundary(text.len().saturating_sub(TAIL_BYTES))..].into()
}

pub fn result_too_large() -> String {
    format!("the result is too large: the limit is {RESULT_BYTES} bytes")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_local_time_has_the_date_and_the_offset_of_its_zone_at_that_time() {
        for (due, zone, expected) in [
            (
                "2027-01-04T18:00:00Z",
                "Asia/Shanghai",
                "2027-01-05T02:00:00+08:00",
            ),
            (
                "2027-01-05T03:00:00Z",
                "America/New_York",
                "2027-01-04T22:00:00-05:00",
            ),
            (
                "2027-07-05T04:00:00Z",
                "America/New_York",
                "2027-07-05T00:00:00-04:00",
            ),
            (
                "2027-01-05T00:00:00.1Z",
                "+05:30",
                "2027-01-05T05:30:00.100+05:30",
            ),
            ("2027-01-05T00:00:00Z", "UTC", "2027-01-05T00:00:00+00:00"),
        ] {
            let local = LocalTime::new(due.parse().unwrap(), zone).unwrap();
            assert_eq!(local.to_string(), expected);
            assert_eq!(local.date.to_string(), expected[..10]);
        }
    }

    #[test]
    fn only_a_known_name_in_braces_is_a_placeholder() {
        let text = "$QUORATE_JOB ${HOME} ${QUORATE_RESULT} $${QUORATE_SHARDS}${QUORATE_DATE";
        let found = Vec::from_iter(placeholders(text).map(|(place, name)| (&text[place], name)));
        assert_eq!(found, [("${QUORATE_SHARDS}", "QUORATE_SHARDS")]);
    }

    #[test]
    fn a_url_is_split_where_its_parser_ends_the_host() {
        for (host, rest) in [
            ("https://u:p@app.example:8443", "/a/b?c"),
            ("http://app.example", "?a=/b"),
            ("http:///\\app.example", "\\a"),
            ("http://app.example", ""),
        ] {
            assert_eq!(split_after_host(&format!("{host}{rest}")), (host, rest));
        }
    }
}
