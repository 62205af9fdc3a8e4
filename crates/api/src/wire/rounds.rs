//! A round: the runs of connected jobs that belong to one due time.

use quorate_model::{Reason, RunState};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::common::Stamp;
use super::runs::ShardCounts;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Round {
    pub namespace: String,
    /// The job that was asked about. The due time and the zone are its own.
    pub job: String,
    pub scheduled_at: Stamp,
    pub timezone: String,
    /// `running` or `waiting` while any step is unfinished, and then the worst end of a step. A
    /// clean-up that was not needed does not count.
    pub state: StepState,
    /// Parents come before their children.
    pub steps: Vec<RoundStep>,
}

/// One job's part in a round.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct RoundStep {
    pub job: String,
    /// Jobs on different schedules have different due times in one round.
    pub scheduled_at: Stamp,
    pub run: Option<String>,
    pub state: StepState,
    pub reason: Option<Reason>,
    /// Its parents.
    pub after: Vec<String>,
    /// Those of them that have not ended.
    pub waits_for: Vec<String>,
    pub started_at: Option<Stamp>,
    pub finished_at: Option<Stamp>,
    pub shard_counts: Option<ShardCounts>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum StepState {
    Running,
    Pending,
    /// For its parents, for the end of a pause, or for its turn in a backfill.
    Waiting,
    Failed,
    Lost,
    Cancelled,
    Skipped,
    Succeeded,
    /// It has no run of this round, and waits for none.
    NotRun,
}

/// What a run's shards gave.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Results {
    pub state: RunState,
    /// One for each shard, which is null if it gave none.
    pub results: Vec<serde_json::Value>,
}

impl From<RunState> for StepState {
    fn from(state: RunState) -> StepState {
        match state {
            RunState::Pending => StepState::Pending,
            RunState::Running => StepState::Running,
            RunState::Failed => StepState::Failed,
            RunState::Lost => StepState::Lost,
            RunState::Cancelled => StepState::Cancelled,
            RunState::Skipped => StepState::Skipped,
            RunState::Succeeded => StepState::Succeeded,
        }
    }
}
