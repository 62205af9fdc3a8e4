//! Timers as they are read.

use quorate_model::{Dialect, TimerState};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::common::Stamp;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Timer {
    pub key: String,
    /// For one that recurs, the next due time, or that of the run which is under way.
    pub at: Stamp,
    /// Set if it recurs.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cron: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub timezone: Option<String>,
    /// How `cron` is read.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub dialect: Option<Dialect>,
    pub payload: Option<String>,
    pub expires: Option<Stamp>,
    pub version: Option<u64>,
    pub state: TimerState,
    /// The run that it made.
    pub run: Option<String>,
}

/// Runs again the failed and lost timer runs of the last 30 days.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Replay {
    /// Only those whose keys start with this.
    pub prefix: Option<String>,
    /// Ends the holds of the job's lost attempts, unless the call is refused. Use it only if you know that they have stopped.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub force: bool,
}
