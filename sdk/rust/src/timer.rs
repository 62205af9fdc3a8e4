//! A builder of the API's definition of a timer.

use std::time::Duration;

use jiff::Timestamp;

use crate::api::{Dialect, Expires, TimerDoc};
use crate::job::setters;

/// A keyed due time of a job. Setting a key again moves its timer.
#[derive(Clone, Debug)]
#[must_use]
pub struct Timer(pub(crate) TimerDoc);

impl Timer {
    /// It is due at this time. A past time fires now.
    pub fn at(key: impl Into<String>, at: Timestamp) -> Timer {
        Timer(TimerDoc {
            key: Some(key.into()),
            at: Some(at.into()),
            ..TimerDoc::default()
        })
    }

    /// It is due this long from now, by this host's clock.
    // The time is fixed here, so that a call that is sent twice names the same timer twice.
    pub fn after(key: impl Into<String>, wait: Duration) -> Timer {
        let at = Timestamp::now().checked_add(wait);
        Timer::at(key, at.unwrap_or(Timestamp::MAX))
    }

    /// It recurs until it is cancelled or expires.
    pub fn cron(key: impl Into<String>, cron: impl Into<String>) -> Timer {
        Timer(TimerDoc {
            key: Some(key.into()),
            cron: Some(cron.into()),
            ..TimerDoc::default()
        })
    }

    setters! {
        /// Text that its attempts get.
        payload: impl Into<String>;
        /// Setting it with an older version than it has changes nothing.
        version: u64;
        /// The zone of its cron expression. Default: the job's.
        timezone: impl Into<String>;
        /// How its cron expression is read.
        dialect: Dialect;
    }

    /// After this time it is too late to start.
    pub fn expires(mut self, at: Timestamp) -> Timer {
        self.0.expires = Some(Expires::At(at.into()));
        self
    }
}

impl From<TimerDoc> for Timer {
    fn from(definition: TimerDoc) -> Timer {
        Timer(definition)
    }
}
