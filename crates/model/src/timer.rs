//! A keyed due time. There are millions, so key and payload share one allocation.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::job::{Dialect, Timing, Trigger};
use crate::name::Name;
use crate::time::{Span, Time};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Timer {
    text: Box<str>,
    key_length: u32,
    pub at: Time,
    /// `Time::MAX` if it never does, which saves the bytes of an `Option`.
    expires: Time,
    /// Zero if the caller gave none.
    pub version: u64,
    /// Only in a put: the caller gave zero, which is where many counters start.
    pub has_version_zero: bool,
    /// With this, `at` is the next of many due times, and `expires` ends them all.
    pub recurrence: Option<Arc<Recurrence>>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Recurrence {
    pub cron: Name,
    pub dialect: Dialect,
    pub timezone: Name,
}

impl Recurrence {
    pub fn timing(&self) -> Timing {
        Timing {
            trigger: Trigger::Cron {
                expression: self.cron.clone(),
                dialect: self.dialect,
            },
            timezone: self.timezone.clone(),
            start: None,
            end: None,
            calendar: None,
            jitter: Span::ZERO,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum TimerState {
    Pending,
    /// A worker has claimed an attempt of its run.
    Fired,
    Cancelled,
    Expired,
}

impl Timer {
    pub fn new(key: &str, payload: &str, at: Time, expires: Option<Time>, version: u64) -> Timer {
        Timer {
            text: [key, payload].concat().into(),
            key_length: key.len() as u32,
            at,
            expires: expires.unwrap_or(Time::MAX),
            version,
            has_version_zero: false,
            recurrence: None,
        }
    }

    pub fn recurring(self, recurrence: Option<Arc<Recurrence>>) -> Timer {
        Timer { recurrence, ..self }
    }

    pub fn key(&self) -> &str {
        self.text
            .get(..self.key_length as usize)
            .unwrap_or_default()
    }

    pub fn payload(&self) -> &str {
        self.text
            .get(self.key_length as usize..)
            .unwrap_or_default()
    }

    pub fn expires(&self) -> Option<Time> {
        (self.expires != Time::MAX).then_some(self.expires)
    }

    pub fn has_expired(&self, now: Time) -> bool {
        now > self.expires
    }

    /// About how much memory it takes, with its place in an index.
    pub fn weight(&self) -> u64 {
        let cron = self.recurrence.as_ref().map_or(0, |each| each.cron.len());
        (self.text.len() + cron) as u64 + 112
    }
}
