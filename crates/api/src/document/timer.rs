//! A timer as users write it.

use std::fmt;
use std::str::FromStr;

use quorate_model::{Span, Time, Timer, limits};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::check::{self, check_payload, check_timer_key, within};
use super::{Invalid, optional_text};

/// A keyed, one-shot due time of a job. It has either `at` or `in`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields, expecting = "the fields of a timer")]
#[schema(as = NewTimer)]
pub struct TimerDoc {
    /// Putting a key again moves its timer. It may be left out where the URL gives it.
    #[serde(
        default,
        with = "optional_text",
        skip_serializing_if = "Option::is_none"
    )]
    pub key: Option<String>,
    /// When it is due. A past time fires now.
    #[serde(
        default,
        with = "optional_text",
        skip_serializing_if = "Option::is_none"
    )]
    #[schema(value_type = Option<String>, format = DateTime)]
    pub at: Option<Time>,
    /// How long from now it is due.
    #[serde(
        default,
        with = "optional_text",
        skip_serializing_if = "Option::is_none"
    )]
    #[schema(value_type = Option<String>, example = "30m")]
    pub r#in: Option<Span>,
    /// Given to the attempt, as `QUORATE_PAYLOAD` or the body of the HTTP call.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub payload: Option<String>,
    /// When it is too late to start: a time, or a duration after the due time. Default: never.
    #[serde(
        default,
        with = "optional_text",
        skip_serializing_if = "Option::is_none"
    )]
    #[schema(value_type = Option<String>, example = "1h")]
    pub expires: Option<Expires>,
    /// A put with an older version than the timer has changes nothing.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub version: Option<u64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Expires {
    At(Time),
    /// Counted from the due time.
    After(Span),
}

impl FromStr for Expires {
    type Err = String;

    fn from_str(text: &str) -> Result<Expires, String> {
        // Only a date has a dash, so the error is about what the user meant.
        if text.trim_start().trim_start_matches('-').contains('-') {
            text.parse().map(Expires::At)
        } else {
            text.parse().map(Expires::After)
        }
    }
}

impl fmt::Display for Expires {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Expires::At(time) => time.fmt(f),
            Expires::After(span) => span.fmt(f),
        }
    }
}

impl TimerDoc {
    pub fn into_timer(self, now: Time) -> Result<Timer, Invalid> {
        let key = check::required("key", self.key)?;
        check_timer_key(&key)?;
        let payload = self.payload.unwrap_or_default();
        check_payload(&payload)?;
        let wait = |field, span| within(field, span, Span::ZERO, limits::LONGEST_SPAN);
        let at = match (self.at, self.r#in) {
            (Some(at), None) => at,
            (None, Some(span)) => now + wait("in", span)?,
            (None, None) => return Err(Invalid::new("at", "a timer needs `at` or `in`")),
            (Some(_), Some(_)) => return Err(Invalid::new("in", "cannot be set with `at`")),
        };
        let expires = match self.expires {
            None => None,
            Some(Expires::After(span)) => Some(at + wait("expires", span)?),
            Some(Expires::At(expires)) if expires >= at => Some(expires),
            Some(Expires::At(expires)) => {
                let message = format!("{expires} is before the timer is due, at {at}");
                return Err(Invalid::new("expires", message));
            }
        };
        let version = self.version.unwrap_or(0);
        Ok(Timer::new(&key, &payload, at, expires, version))
    }
}
