//! The answer to "why did my job not run at 02:00?".

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::common::Stamp;
use super::jobs::Change;
use super::runs::Run;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Why {
    pub namespace: String,
    pub job: String,
    /// The time that was asked about.
    pub at: Stamp,
    /// The job's zone at that time.
    pub timezone: String,
    pub code: WhyCode,
    /// For a person, with times in the job's zone.
    pub answer: String,
    /// The job's revision at that time.
    pub revision: Option<u64>,
    /// The due time plus jitter.
    pub planned_at: Option<Stamp>,
    pub committed_at: Option<Stamp>,
    pub started_at: Option<Stamp>,
    pub finished_at: Option<Stamp>,
    /// The run or skipped stretch that accounts for that time.
    pub run: Option<Run>,
    /// Who paused, cancelled or changed it.
    pub by: Option<String>,
    /// The id of the run that stood in its way, or of the parent's.
    pub blocked_by: Option<String>,
    /// The parents that it waits for, or for which it was skipped.
    pub parents: Vec<String>,
    /// The nearest due times, where `at` is not one.
    pub previous_at: Option<Stamp>,
    pub next_at: Option<Stamp>,
    /// The time without a quorum that it fell in.
    pub outage: Option<Outage>,
    /// The latest change to the job's definition.
    pub last_edit: Option<Change>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum WhyCode {
    /// It ran to its end; the run says how that went.
    Ran,
    Running,
    /// It is due, nothing stands in its way, and it has not started yet.
    Pending,
    NotDueYet,
    /// It is not a due time in the job's zone.
    NotScheduled,
    Calendar,
    /// It is before `start` or after `end`.
    OutOfBounds,
    NotCreated,
    Paused,
    /// A maintenance window covered it.
    Maintenance,
    /// An earlier run was still going.
    Overlap,
    /// A lost attempt may still have been running.
    Held,
    NoWorker,
    /// Its parents did not end as `when` asks.
    ParentFailed,
    /// It runs only after a failure, and no parent failed.
    NotNeeded,
    ParentPending,
    NoQuorum,
    TooLate,
    /// Too many of the job's runs were waiting.
    Backlog,
    /// The job was rescheduled while this waited.
    JobChanged,
    /// The leader cannot evaluate the schedule.
    Broken,
    Cancelled,
    /// Its worker was lost after it started.
    OutcomeUnknown,
    HistoryExpired,
    /// Its handler chose not to do the work.
    Declined,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Outage {
    pub from: Stamp,
    /// Null while it lasts.
    pub to: Option<Stamp>,
}
