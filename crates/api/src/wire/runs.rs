//! Runs, their shards and their attempts.

use quorate_model::{Reason, RunState};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::common::Stamp;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Run {
    pub id: String,
    pub namespace: String,
    pub job: String,
    pub scheduled_at: Stamp,
    /// The due time plus the job's `jitter`, if that puts the start off.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub planned_at: Option<Stamp>,
    /// The last due time of a skipped stretch.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub through: Option<Stamp>,
    /// The due times in a skipped stretch.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub count: Option<u64>,
    pub cause: Cause,
    /// Who triggered or backfilled it.
    pub triggered_by: Option<String>,
    /// The timer's key.
    pub timer: Option<String>,
    pub timer_version: Option<u64>,
    pub payload: Option<String>,
    pub state: RunState,
    pub reason: Option<Reason>,
    /// The job's revision when it was committed.
    pub revision: u64,
    pub committed_at: Stamp,
    pub started_at: Option<Stamp>,
    pub finished_at: Option<Stamp>,
    /// Set for a run with `placement = "every"`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub workers: Option<Attendance>,
    /// Set for a run with `shards_from`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub shard_counts: Option<ShardCounts>,
    /// Why the parent's result gave it no shards.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
    /// Empty for a skipped stretch. Of more than 1,000, it has those that did not succeed, and then the first.
    pub shards: Vec<Shard>,
}

/// How many of a run's shards are in each state.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct ShardCounts {
    pub total: u32,
    pub pending: u32,
    pub running: u32,
    pub succeeded: u32,
    pub failed: u32,
    pub lost: u32,
    pub cancelled: u32,
    pub skipped: u32,
}

/// How a run stands that was meant for every worker.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Attendance {
    pub expected: usize,
    pub succeeded: usize,
    /// Those that have not started it because they are, or were, down or draining.
    pub absent: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum Cause {
    Schedule,
    After,
    Manual,
    Timer,
    Backfill,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Shard {
    pub index: u32,
    pub param: Option<String>,
    pub state: RunState,
    pub reason: Option<Reason>,
    /// The worker that it is assigned to, or that made its last attempt.
    pub worker: Option<String>,
    /// When its next attempt may start, while it waits to be retried.
    pub retry_at: Option<Stamp>,
    /// Why its attempt has been told to end, while that still runs. A handler may ignore this.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub stopping: Option<Reason>,
    /// Set while its attempt awaits a callback: when that wait ends.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub callback_by: Option<Stamp>,
    pub attempts: Vec<Attempt>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Attempt {
    /// From 1.
    pub number: u32,
    pub worker: String,
    pub fence: u64,
    pub state: RunState,
    pub reason: Option<Reason>,
    pub started_at: Stamp,
    pub finished_at: Option<Stamp>,
    pub exit_code: Option<i32>,
    pub signal: Option<i32>,
    pub http_status: Option<u16>,
    /// The end of its output.
    pub output: Option<String>,
    pub output_bytes: Option<u64>,
    /// What its worker reported after it was given up as lost. Its codes and output are that report's.
    pub late: Option<Late>,
}

/// How an attempt ended at the receiver that had accepted its call.
#[derive(Debug, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Callback {
    pub state: CallbackState,
    /// Its last 16 KiB are kept.
    pub output: Option<String>,
    /// The attempt's result. Only a success has one.
    #[schema(value_type = Option<serde_json::Value>)]
    pub result: Option<Box<serde_json::value::RawValue>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum CallbackState {
    Succeeded,
    Failed,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct CallbackReceipt {
    pub run: String,
    /// An earlier callback had said the same, and this one changed nothing.
    pub repeated: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Late {
    pub state: RunState,
    pub reason: Option<Reason>,
    pub finished_at: Stamp,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct RunPage {
    pub items: Vec<Run>,
    /// The `?cursor=` of the next page, or null on the last.
    pub next: Option<String>,
    /// Null if history holds every run that was asked for. Otherwise some that were due before this are gone.
    pub complete_since: Option<Stamp>,
}
