//! Summaries of how jobs are doing, for the console's overview, job list and dependency graph.

use quorate_model::{Reason, RunState};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::common::Stamp;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Overview {
    /// By the answering node's clock.
    pub now: Stamp,
    pub counts: JobCounts,
    /// Some of the jobs in trouble: the gravest kind first, and within it the latest.
    pub troubled: Vec<JobSummary>,
    /// The jobs that are due soonest.
    pub upcoming: Vec<JobSummary>,
    /// The window in equal steps, oldest first. The last is still under way.
    pub series: Vec<Step>,
    pub step_ms: u64,
    /// History has dropped some runs up to this time, so earlier steps count too few.
    pub incomplete_through: Option<Stamp>,
}

/// A job counts under each heading that fits it, but under one trouble at most.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct JobCounts {
    pub all: u64,
    pub failing: u64,
    pub late: u64,
    pub skipping: u64,
    pub running: u64,
    pub paused: u64,
    /// Nobody would be told if they failed.
    pub silent: u64,
}

/// What is wrong with a job now. The gravest comes first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum Trouble {
    /// Its latest due time that ran to an end failed or was lost, or its schedule cannot be evaluated.
    Failing,
    /// A due time has waited some seconds and has not started.
    Late,
    /// Its newest finished run was skipped, and it is not paused.
    Skipping,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct JobSummary {
    pub namespace: String,
    pub name: String,
    pub description: Option<String>,
    pub cron: Option<String>,
    pub every: Option<String>,
    pub delay: Option<String>,
    pub at: Option<Stamp>,
    pub after: Vec<String>,
    pub timezone: String,
    pub paused: bool,
    pub running: bool,
    pub next_at: Option<Stamp>,
    pub trouble: Option<Trouble>,
    /// The run that shows the trouble, if one does.
    pub trouble_run: Option<RunSummary>,
    /// The due time that shows the trouble.
    pub trouble_at: Option<Stamp>,
    /// Its last few runs, newest first.
    pub recent: Vec<RunSummary>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct RunSummary {
    pub id: String,
    pub scheduled_at: Stamp,
    pub state: RunState,
    pub reason: Option<Reason>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct JobSummaries {
    pub items: Vec<JobSummary>,
    /// The `?cursor=` of the next page, or null on the last.
    pub next: Option<String>,
    /// Of all jobs that pass the other filters, whatever `state` says.
    pub counts: JobCounts,
}

/// The runs that came up in one step of time, by their state now.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Step {
    pub from: Stamp,
    pub succeeded: u64,
    /// Lost ones too.
    pub failed: u64,
    /// Cancelled ones too.
    pub skipped: u64,
    pub unfinished: u64,
    /// How long after their due times, and their jitter, the scheduled runs started.
    pub lateness: Option<Lateness>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Lateness {
    pub median_ms: u64,
    pub worst_ms: u64,
}

/// A job that is joined to another by `after`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Relative {
    pub name: String,
    /// Its parents.
    pub after: Vec<String>,
    /// False for a parent that has been deleted.
    pub exists: bool,
    pub last_run: Option<RunSummary>,
}

/// A job with its ancestors and descendants.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Graph {
    /// The job itself first, then the nearest.
    pub jobs: Vec<Relative>,
    /// False if some were left out.
    pub complete: bool,
}
