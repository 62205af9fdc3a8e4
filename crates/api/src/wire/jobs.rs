//! Jobs: applying them with their calendars, pools and namespaces, their status and changes, and
//! what operators ask of them.

use quorate_model::{Reason, RunState, SourceFile};
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;
use utoipa::ToSchema;

use super::common::Stamp;
use crate::document::{CalendarDoc, JobDoc, NamespaceDoc, PoolDoc};

/// A job as it is read. It can be put back as it is.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[schema(as = JobWithStatus)]
pub struct Job {
    #[serde(flatten)]
    pub definition: JobDoc,
    pub status: JobStatus,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct JobStatus {
    pub created_at: Stamp,
    /// It was applied from a file.
    pub from_file: bool,
    /// The set that it was last applied under, which is `""` if that call named none. Only a prune of
    /// this set deletes it.
    pub set: Option<String>,
    /// The file that it was last applied from, if that call named one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub source: Option<SourceFile>,
    /// How long its namespace keeps finished runs, such as `90d`.
    #[serde(default)]
    pub keep: String,
    /// The newest run that has finished.
    pub last_run: Option<LastRun>,
    /// Runs that have started and not finished.
    pub running: u64,
    /// Runs that are due and have not started.
    pub waiting: u64,
    pub pending_timers: u64,
    pub paused_by: Option<String>,
    pub paused_at: Option<Stamp>,
    pub holds: Vec<Hold>,
    /// Past due times that wait their turn.
    pub backfill_queued: u64,
    /// The leader could not evaluate the schedule, so nothing fires.
    pub broken: bool,
    /// What may keep it from running. Lists leave these out.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct LastRun {
    pub id: String,
    pub state: RunState,
    pub reason: Option<Reason>,
    pub scheduled_at: Stamp,
    pub finished_at: Option<Stamp>,
}

/// A lost attempt that may still be running, and so blocks its shard.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Hold {
    pub run: String,
    pub shard: u32,
    pub attempt: u32,
    pub worker: Option<String>,
    pub since: Stamp,
    /// Null while its worker is back in touch: then it lasts until the worker reports.
    pub until: Option<Stamp>,
}

/// A job file, applied all or none.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Apply {
    pub jobs: Vec<JobDoc>,
    pub calendars: Vec<CalendarDoc>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub namespaces: Vec<NamespaceDoc>,
    /// Only an admin token for the whole cluster creates or changes one.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub pools: Vec<PoolDoc>,
    /// The set that these jobs belong to from now on. Calls that name none share one unnamed set.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub set: Option<String>,
    /// Deletes the set's other jobs, in the namespaces of these jobs.
    pub prune: bool,
    /// The file that these jobs come from.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub source: Option<SourceFile>,
    /// Refuses the call if it would prune a job that was last applied from another `source`.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub spare_other_sources: bool,
    pub dry_run: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Applied {
    pub dry_run: bool,
    /// In the order of the request, then those that were pruned.
    pub jobs: Vec<AppliedJob>,
    pub calendars: Vec<AppliedCalendar>,
    #[serde(default)]
    pub namespaces: Vec<AppliedNamespace>,
    #[serde(default)]
    pub pools: Vec<AppliedPool>,
    pub warnings: Vec<Warning>,
}

/// `before` and `after` are given when it was updated.
#[skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct AppliedJob {
    pub namespace: String,
    pub name: String,
    pub effect: Effect,
    pub before: Option<Box<JobDoc>>,
    pub after: Option<Box<JobDoc>>,
    /// Given when it moved here from another set.
    pub previous_set: Option<String>,
    /// Given when it was pruned: how many pending timers went with it.
    pub pending_timers: Option<u64>,
}

/// `before` and `after` are given when it was updated.
#[skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct AppliedCalendar {
    pub namespace: String,
    pub name: String,
    pub effect: Effect,
    pub before: Option<CalendarDoc>,
    pub after: Option<CalendarDoc>,
}

/// `before` and `after` are given when it was created or updated.
#[skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct AppliedNamespace {
    pub name: String,
    pub effect: Effect,
    pub before: Option<NamespaceDoc>,
    pub after: Option<NamespaceDoc>,
}

/// `before` and `after` are given when it was updated.
#[skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct AppliedPool {
    pub name: String,
    pub effect: Effect,
    pub before: Option<PoolDoc>,
    pub after: Option<PoolDoc>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum Effect {
    Created,
    Updated,
    Unchanged,
    Deleted,
}

/// A job that `undelete` can bring back.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct DeletedJob {
    pub namespace: String,
    pub name: String,
    /// Tells apart deleted jobs that had the same name.
    pub id: u64,
    pub deleted_at: Stamp,
    pub deleted_by: String,
    /// It can be brought back at least until then.
    pub kept_until: Stamp,
    pub pending_timers: u64,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Undelete {
    /// Left out: the job that was last deleted under this name.
    pub id: Option<u64>,
}

/// What a bulk write did.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Counts {
    pub created: u64,
    pub updated: u64,
    pub unchanged: u64,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<Warning>,
}

/// The write succeeded, but this job may not do what was meant.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Warning {
    pub namespace: String,
    pub job: String,
    pub message: String,
}

/// A job's coming due times, and where its shards would go now.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Next {
    pub timezone: String,
    /// While it is paused, none of these fires.
    pub paused: bool,
    pub times: Vec<Stamp>,
    pub shards: Vec<Placed>,
    pub warnings: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Placed {
    pub index: u32,
    pub param: Option<String>,
    pub worker: Option<String>,
}

/// Something that someone did to a job.
#[skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Change {
    pub at: Stamp,
    /// The token's name, then the `Quorate-Actor` in brackets if there was one.
    pub by: String,
    /// The job's revision after it.
    pub revision: u64,
    /// `created`, `edited`, `paused`, `resumed`, `calendar_changed`, `cursor_repaired`, `triggered`,
    /// `cancelled`, `rerun`, `released`, `backfilled`, `backfill_cancelled`, `deleted` or `undeleted`.
    pub what: String,
    /// The definition before an edit.
    pub before: Option<Box<JobDoc>>,
    pub run: Option<String>,
    pub shard: Option<u32>,
    /// Of a backfill, or of a resume from a stated time.
    pub from: Option<Stamp>,
    pub through: Option<Stamp>,
    /// Of due times or holds.
    pub count: Option<u64>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Resume {
    /// The first instant that may fire, if that is not now.
    pub from: Option<Stamp>,
    /// Resumes even if the job has no room for all the due times since `from`. The oldest are then
    /// recorded as missed.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub force: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Trigger {
    pub payload: Option<String>,
    /// The due time that the run is for. Default: now.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub at: Option<Stamp>,
    /// Runs the whole round: every job that `after` connects to this one, parents first.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub round: bool,
    /// Ends the holds of the job's lost attempts, unless the call is refused. Use it only if you know that they have stopped.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub force: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Rerun {
    /// Left out: every shard that did not succeed.
    pub shard: Option<u32>,
    /// Without it, a shard that succeeded is refused.
    pub again: bool,
    /// Acts on the run's whole round: every job that `after` connects to its own, parents first.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub round: bool,
    /// Ends the holds of the job's lost attempts, unless the call is refused. Use it only if you know that they have stopped.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub force: bool,
}

/// For `release`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct ShardChoice {
    /// Left out: every hold.
    pub shard: Option<u32>,
}

/// Runs the due times from `from` to `through`, both included, one at a time and oldest first.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Backfill {
    pub from: Stamp,
    pub through: Stamp,
    /// Also those that have run, or may have.
    #[serde(default)]
    pub again: bool,
    /// Runs whole rounds: every job that `after` connects to this one, parents first.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub round: bool,
    #[serde(default)]
    pub dry_run: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Backfilled {
    pub dry_run: bool,
    /// How many were queued, or would be.
    pub count: u64,
    pub times: Vec<BackfillTime>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct BackfillTime {
    pub scheduled_at: Stamp,
    /// This call queues it.
    pub will_run: bool,
    pub past: Past,
    /// The run that it has had.
    pub run: Option<String>,
    pub state: Option<RunState>,
}

/// What became of a due time before a backfill.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Past {
    NotRun,
    Ran,
    /// History no longer knows.
    Unknown,
    /// It is queued or running already, or the schedule is about to fire it.
    UnderWay,
}
