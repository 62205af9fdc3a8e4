//! The answer of `/v1/preview`, which evaluates a schedule without creating a job.

use quorate_model::Dialect;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::common::Stamp;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Preview {
    pub timezone: String,
    pub times: Vec<Stamp>,
    pub cron: Option<CronReading>,
}

/// A cron expression as the scheduler reads it, the same in every dialect, for a client to put into
/// the words of its own language.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct CronReading {
    pub dialect: Dialect,
    pub seconds: Vec<u32>,
    pub minutes: Vec<u32>,
    pub hours: Vec<u32>,
    pub month_days: Vec<CronDay>,
    pub weekdays: Vec<CronDay>,
    /// Whether one of `month_days` and `weekdays` is enough. Otherwise a day must be in both.
    pub either: bool,
    /// From 1.
    pub months: Vec<u32>,
    /// Empty for every year.
    pub years: Vec<u32>,
}

/// Weekdays count from Sunday as 0.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(tag = "rule", rename_all = "snake_case")]
pub enum CronDay {
    /// With `nearest`, the day from Monday to Friday that is nearest to it.
    Day {
        day: i8,
        nearest: bool,
    },
    BeforeLast {
        days: i8,
        nearest: bool,
    },
    Weekday {
        weekday: i8,
    },
    NthWeekday {
        weekday: i8,
        nth: i8,
    },
    LastWeekday {
        weekday: i8,
    },
}
