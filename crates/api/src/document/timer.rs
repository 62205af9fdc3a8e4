//! A timer as written, converted to the model's `Timer`.

use std::collections::BTreeMap;
use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use quorate_model::{Dialect, Name, Recurrence, Span, Time, Timer, limits};
use quorate_schedule::{Schedule, dialect_of, zone_name};
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;
use utoipa::ToSchema;

use super::check::{self, check_payload, within};
use super::error::FieldError;
use super::lenient::{self, optional_text};
use super::timing::single_spaced;

/// A keyed due time of a job. It has one of `at`, `in` and `cron`.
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
    /// A cron expression, as in a job. The timer recurs until it is cancelled or expires.
    pub cron: Option<String>,
    /// For `cron`: an IANA name or an offset. Default: the zone that the job has now.
    pub timezone: Option<String>,
    /// How `cron` is read. Default: by its shape.
    #[serde(default, deserialize_with = "lenient::any_case")]
    pub dialect: Option<Dialect>,
    /// Given to the attempt, as `QUORATE_PAYLOAD` or the body of the HTTP call.
    pub payload: Option<String>,
    /// When it is too late to start: a time, or a duration after the due time. With `cron`, only a
    /// time, at which the timer ends. Default: never.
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

/// What the timers of one request, or one file, are checked against.
pub struct TimerContext {
    now: Time,
    timezone: Name,
    /// Many timers share a schedule, and compiling one costs far more than the rest of a check.
    schedules: BTreeMap<ScheduleFields, (Arc<Recurrence>, Time)>,
}

/// `cron`, `timezone` and `dialect`, as they were written.
type ScheduleFields = (String, Option<String>, Option<Dialect>);

impl TimerContext {
    /// `in` counts from `now`, and `cron` is first due after it. `timezone` is the job's.
    pub fn new(now: Time, timezone: Name) -> TimerContext {
        TimerContext {
            now,
            timezone,
            schedules: BTreeMap::new(),
        }
    }

    /// The checked schedule, and its first due time.
    fn schedule(
        &mut self,
        cron: String,
        timezone: Option<String>,
        dialect: Option<Dialect>,
    ) -> Result<(Arc<Recurrence>, Time), FieldError> {
        let fields = (cron, timezone, dialect);
        if let Some(known) = self.schedules.get(&fields) {
            return Ok(known.clone());
        }
        let (cron, timezone, _) = &fields;
        let recurrence = Recurrence {
            dialect: dialect_of(cron, dialect)?,
            cron: single_spaced(cron),
            timezone: zone_name(timezone.as_deref().unwrap_or(&self.timezone))?.into(),
        };
        let first = (Schedule::new(&recurrence.timing(), None)?.next(self.now))
            .ok_or_else(|| FieldError::new("cron", "all of its due times have passed"))?;
        // A file may have millions of different schedules.
        if self.schedules.len() >= limits::TIMERS_PER_REQUEST {
            self.schedules.clear();
        }
        let checked = (Arc::new(recurrence), first);
        self.schedules.insert(fields, checked.clone());
        Ok(checked)
    }
}

impl TimerDoc {
    /// Whether the context's time zone matters to it.
    pub fn uses_job_timezone(&self) -> bool {
        self.cron.is_some() && self.timezone.is_none()
    }

    pub fn into_timer(self, context: &mut TimerContext) -> Result<Timer, FieldError> {
        let TimerDoc {
            key,
            at,
            r#in,
            cron,
            timezone,
            dialect,
            payload,
            expires,
            version,
        } = self;
        let key = check::required("key", key)?;
        check::timer_key(&key)?;
        let payload = payload.unwrap_or_default();
        check_payload(&payload)?;
        for (field, is_set) in [
            ("timezone", timezone.is_some()),
            ("dialect", dialect.is_some()),
        ] {
            if is_set && cron.is_none() {
                return Err(FieldError::new(
                    field,
                    "applies only to a timer with `cron`",
                ));
            }
        }
        let (recurrence, at) = match (at, r#in, cron) {
            (Some(at), None, None) => (None, at),
            (None, Some(span), None) => (None, context.now + checked_wait("in", span)?),
            (None, None, Some(cron)) => {
                let (recurrence, first) = context.schedule(cron, timezone, dialect)?;
                (Some(recurrence), first)
            }
            (None, None, None) => {
                return Err(FieldError::new("at", "a timer needs `at`, `in` or `cron`"));
            }
            (Some(_), Some(_), _) => return Err(FieldError::new("in", "cannot be set with `at`")),
            (_, _, Some(_)) => {
                return Err(FieldError::new("cron", "cannot be set with `at` or `in`"));
            }
        };
        let expires = expires.map(|expires| match recurrence {
            Some(_) => expires.of_recurrence(),
            None => expires.of_due_time(at),
        });
        let mut timer = Timer::new(
            &key,
            &payload,
            at,
            expires.transpose()?,
            version.unwrap_or(0),
        );
        timer.has_version_zero = version == Some(0);
        Ok(timer.recurring(recurrence))
    }
}

impl Expires {
    fn of_due_time(self, at: Time) -> Result<Time, FieldError> {
        match self {
            Expires::After(span) => Ok(at + checked_wait("expires", span)?),
            Expires::At(expires) if expires >= at => Ok(expires),
            Expires::At(expires) => {
                let message = format!("{expires} is before the timer is due, at {at}");
                Err(FieldError::new("expires", message))
            }
        }
    }

    /// A time that leaves no due time passes, so that a file still loads once some of its timers
    /// have ended.
    fn of_recurrence(self) -> Result<Time, FieldError> {
        match self {
            Expires::At(end) => Ok(end),
            Expires::After(_) => Err(FieldError::new(
                "expires",
                "with `cron`, it ends all the due times, so give a time and not a duration",
            )),
        }
    }
}

fn checked_wait(field: &str, span: Span) -> Result<Span, FieldError> {
    within(field, span, Span::ZERO, limits::LONGEST_SPAN)
}
