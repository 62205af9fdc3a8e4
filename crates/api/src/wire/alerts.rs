//! The body that Quorate posts to an alert's webhook, and trials of destinations.

use quorate_model::{Format, Occasion, Reason};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::common::Stamp;
use super::runs::Run;

/// A run, with why it is being told. In a storm it is the first of several.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Notification {
    #[serde(flatten)]
    pub run: Run,
    pub event: Occasion,
    /// The message in words.
    pub text: String,
    /// The run's page in the console.
    pub link: String,
    /// All that it tells of, this run included.
    pub alerts: Vec<Alert>,
    /// Further alerts, for which the list had no room.
    pub unlisted: u64,
    /// Someone is trying the destination, and the run is not a real one.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub trial: bool,
}

/// What came of a trial message, for each destination in the order of `notify`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Trials {
    pub items: Vec<Trial>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Trial {
    pub format: Format,
    /// Null if it got through.
    pub error: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Alert {
    pub event: Occasion,
    pub namespace: String,
    pub job: String,
    pub run: String,
    pub scheduled_at: Stamp,
    pub reason: Option<Reason>,
    /// It stands for this many of its job and event, and names the newest.
    pub count: u64,
}
