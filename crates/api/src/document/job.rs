//! The one definition of a job's fields.
//!
//! The OpenAPI schema, the job file's JSON Schema, the order of keys in an exported file and the
//! "did you mean" suggestions are all derived from [`JobDoc`], and its doc comments are the
//! descriptions that users read. `spec.rs` converts it to and from the model.

use std::collections::BTreeMap;

use quorate_model::{Dialect, Missed, Overlap, Placement, Span, Time, When};
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;
use utoipa::ToSchema;

use super::action::HandlerDoc;
use super::http::HttpDoc;
use super::lenient::{self, optional_text};
use super::notify::NotifyListDoc;
use super::value::ValueDoc;
use super::xxl::XxlDoc;

/// A job: at most one trigger, exactly one action, and its policies.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields, expecting = "the fields of a job")]
#[schema(as = Job)]
pub struct JobDoc {
    /// In any script. It may be left out where the URL gives it.
    pub name: Option<String>,
    /// Default: the namespace of the request, or `default`.
    pub namespace: Option<String>,
    /// A note for people.
    pub description: Option<String>,
    /// Trigger: a cron expression of 5, 6 or 7 fields, or a nickname such as `@daily`.
    pub cron: Option<String>,
    /// Trigger: due at `start`, or the Unix epoch, plus each multiple of this.
    #[serde(default, with = "optional_text")]
    #[schema(value_type = Option<String>, example = "90s")]
    pub every: Option<Span>,
    /// Trigger: due this long after the last run ends.
    #[serde(default, with = "optional_text")]
    #[schema(value_type = Option<String>, example = "5m")]
    pub delay: Option<Span>,
    /// Trigger: due once. A past time is refused for a new job, unless a file has it among other jobs.
    #[serde(default, with = "optional_text")]
    #[schema(value_type = Option<String>, format = DateTime)]
    pub at: Option<Time>,
    /// Trigger: due once for each round, when the runs of that round of all these jobs of the
    /// namespace have ended.
    #[serde(default, deserialize_with = "lenient::one_or_list")]
    pub after: Option<Vec<String>>,
    /// How the jobs in `after` must have ended: all `succeeded`, at least one `failed` or was lost, or
    /// all `finished` in any way. Default: `succeeded`.
    #[serde(default, deserialize_with = "lenient::any_case")]
    pub when: Option<When>,
    /// No due time is earlier. For `cron`, `every` and `delay`.
    #[serde(default, with = "optional_text")]
    #[schema(value_type = Option<String>, format = DateTime)]
    pub start: Option<Time>,
    /// No due time is later. For `cron`, `every` and `delay`.
    #[serde(default, with = "optional_text")]
    #[schema(value_type = Option<String>, format = DateTime)]
    pub end: Option<Time>,
    /// Keeps only the due times on the days of this calendar. For `cron`, `every` and `delay`.
    pub calendar: Option<String>,
    /// Starts each run late by a fixed part of this, which follows from the job's name. For `cron`,
    /// `every` and `at`.
    #[serde(default, with = "optional_text")]
    #[schema(value_type = Option<String>, example = "10m")]
    pub jitter: Option<Span>,
    /// An IANA name or an offset. Default: the one that all its parents have, or else the cluster's.
    pub timezone: Option<String>,
    /// How `cron` is read. Default: by its shape.
    #[serde(default, deserialize_with = "lenient::any_case")]
    pub dialect: Option<Dialect>,
    /// Action: a script for `/bin/sh -c`.
    pub shell: Option<String>,
    /// Action: a program and its arguments, with no shell.
    #[serde(default, deserialize_with = "lenient::optional_list")]
    pub command: Option<Vec<String>>,
    /// Action: an HTTP call.
    pub http: Option<HttpDoc>,
    /// Action: a function in an application.
    pub handler: Option<HandlerDoc>,
    /// For a `handler` that XXL-JOB executors serve.
    pub xxl: Option<XxlDoc>,
    /// Variables for `shell` or `command`. The worker's own are not passed on.
    pub env: Option<BTreeMap<String, ValueDoc>>,
    /// The working folder of `shell` or `command`. Default: the user's home.
    pub dir: Option<String>,
    /// The account that runs `shell` or `command`. Default: the worker's.
    pub user: Option<String>,
    /// The standard input of `shell` or `command`.
    pub stdin: Option<String>,
    /// Default: 1.
    pub shards: Option<ShardsDoc>,
    /// In place of `shards`: a job in `after` whose result is an array of strings. Each string is the
    /// parameter of one shard.
    pub shards_from: Option<String>,
    /// Which workers get the shards. Default: `spread`.
    #[serde(default, deserialize_with = "lenient::any_case")]
    pub placement: Option<Placement>,
    /// Labels that a worker must have.
    #[serde(default, deserialize_with = "lenient::optional_table")]
    pub selector: Option<BTreeMap<String, String>>,
    /// The most attempts of this job that one worker runs at once.
    pub per_worker: Option<u32>,
    /// Its attempts count against this pool's size, with those of the pool's other jobs.
    pub pool: Option<String>,
    /// What a shard does while its last attempt still runs. Default: `queue`.
    #[serde(default, deserialize_with = "lenient::any_case")]
    pub overlap: Option<Overlap>,
    /// How late a due time still starts. Default: `30s`.
    #[serde(default, with = "optional_text")]
    #[schema(value_type = Option<String>, example = "30s")]
    pub grace: Option<Span>,
    /// What becomes of due times older than `grace`. Default: `latest`.
    #[serde(default, deserialize_with = "lenient::any_case")]
    pub missed: Option<Missed>,
    /// Further attempts after one fails. Default: 0.
    pub retries: Option<u32>,
    /// The wait before the first retry, which then doubles. Default: `1s`.
    #[serde(default, with = "optional_text")]
    #[schema(value_type = Option<String>, example = "1s")]
    pub backoff: Option<Span>,
    /// Of one attempt. Default: none, or `1m` for `http`.
    #[serde(default, with = "optional_text")]
    #[schema(value_type = Option<String>, example = "1h30m")]
    pub timeout: Option<Span>,
    /// Whether an attempt starts again elsewhere once its worker has been silent for `lease`.
    /// Default: false.
    pub failover: Option<bool>,
    /// Default: `10s`, or `45s` with `xxl`.
    #[serde(default, with = "optional_text")]
    #[schema(value_type = Option<String>, example = "10s")]
    pub lease: Option<Span>,
    /// The most runs of the job's timers, or shards from `shards_from`, under way at once.
    /// Default: 256.
    pub concurrency: Option<u32>,
    /// The most attempts of the job's timers that start in a second.
    pub rate: Option<u32>,
    /// Who is told of its runs. Default: its namespace's `notify`. Only an admin token sets it; for
    /// others, left out, it stays.
    pub notify: Option<NotifyListDoc>,
    /// Whether it has series of its own in `/v1/metrics`. Default: false.
    pub metrics: Option<bool>,
    /// Left out, it keeps its value, which is false for a new job.
    pub paused: Option<bool>,
    /// Creates the job paused, and leaves one that exists as it is. It is not stored.
    pub start_paused: Option<bool>,
    /// Rises with each edit. Ignored going in.
    #[serde(default, deserialize_with = "lenient::read_only")]
    #[schema(read_only)]
    pub revision: Option<u64>,
    /// The next due time, or null if there is none. Ignored going in.
    #[serde(default, with = "lenient::read_only_time")]
    #[schema(value_type = Option<String>, format = DateTime, read_only)]
    pub next_at: Option<Option<Time>>,
    /// How the job is doing, which the API adds. Ignored going in.
    #[serde(default, deserialize_with = "lenient::read_only", skip_serializing)]
    #[schema(ignore)]
    pub status: Option<()>,
}

/// A count of shards, or a parameter for each.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(untagged, expecting = "expected a count, or a list of parameters")]
#[schema(as = Shards)]
pub enum ShardsDoc {
    Count(u32),
    Params(#[serde(deserialize_with = "lenient::list")] Vec<String>),
}
