//! A timer as written, converted to the model's `Timer`.

use std::fmt;
use std::str::FromStr;

use quorate_model::{Span, Time, Timer, limits};
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;
use utoipa::ToSchema;

use super::check::{self, check_payload, within};
use super::error::FieldError;
use super::lenient::optional_text;

/// A keyed, one-shot due time of a job. It has either `at` or `in`.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields, expecting = "the fields of a timer")]
#[schema(as = NewTimer)]
pub struct TimerDoc {
    /// Putting a key again moves its timer. It may be left out where the URL gives it.
    #[serde(default, with = "optional_text")]
    pub key: Option<String>,
    /// When it is due. A past time fires now.
    #[serde(default, with = "optional_text")]
    #[schema(value_type = Option<String>, format = DateTime)]
    pub at: Option<Time>,
    /// How long from now it is due.
    #[serde(default, with = "optional_text")]
    #[schema(value_type = Option<String>, example = "30m")]
    pub r#in: Option<Span>,
    /// Given to the attempt, as `QUORATE_PAYLOAD` or the body of the HTTP call.
    pub payload: Option<String>,
    /// When it is too late to start: a time, or a duration after the due time. Default: never.
    #[serde(default, with = "optional_text")]
    #[schema(value_type = Option<String>, example = "1h")]
    pub expires: Option<Expires>,
    /// A put with an older version than the timer has changes nothing.
    pub version: Option<u64>,
}

/// When it is too late to start a timer's run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Expires {
    At(Time),
    /// Counted from the due time.
    After(Span),
}

impl FromStr for Expires {
    type Err = String;

    fn from_str(text: &str) -> Result<Expires, String> {
        // Only a time has a dash after its first character. Choosing the parser by that, and not
        // trying both, gives an error about the form that the user meant.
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
    /// `in` counts from `now`.
    pub fn into_timer(self, now: Time) -> Result<Timer, FieldError> {
        let TimerDoc {
            key,
            at,
            r#in,
            payload,
            expires,
            version,
        } = self;
        let key = check::required("key", key)?;
        check::timer_key(&key)?;
        let payload = payload.unwrap_or_default();
        check_payload(&payload)?;
        let wait = |field, span| within(field, span, Span::ZERO, limits::LONGEST_SPAN);
        let at = match (at, r#in) {
            (Some(at), None) => at,
            (None, Some(span)) => now + wait("in", span)?,
            (None, None) => return Err(FieldError::new("at", "a timer needs `at` or `in`")),
            (Some(_), Some(_)) => return Err(FieldError::new("in", "cannot be set with `at`")),
        };
        let expires = match expires {
            None => None,
            Some(Expires::After(span)) => Some(at + wait("expires", span)?),
            Some(Expires::At(expires)) if expires >= at => Some(expires),
            Some(Expires::At(expires)) => {
                let message = format!("{expires} is before the timer is due, at {at}");
                return Err(FieldError::new("expires", message));
            }
        };
        let version = version.unwrap_or(0);
        Ok(Timer::new(&key, &payload, at, expires, version))
    }
}
