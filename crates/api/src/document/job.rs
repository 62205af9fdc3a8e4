//! The one definition of a job's fields.
//!
//! The OpenAPI schema, the job file's JSON Schema, `docs/reference/job-fields.md`, the order of keys
//! in an exported file and the "did you mean" suggestions are all derived from [`JobDoc`]. Its doc
//! comments are the descriptions that users read, and end with `Default: …` if there is one.
//! `spec.rs` converts it to and from the model.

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

/// A job has at most one trigger, exactly one action, and policies.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields, expecting = "the fields of a job")]
#[schema(as = Job)]
pub struct JobDoc {
    /// Its name, in any language and without `/`. It may be left out where the URL gives it.
    pub name: Option<String>,
    /// The namespace that it belongs to. Default: that of the request, or `default`.
    pub namespace: Option<String>,
    /// A note for people, which alerts include.
    pub description: Option<String>,
    /// Trigger: a cron expression of 5, 6 or 7 fields, or a nickname such as `@daily`.
    pub cron: Option<String>,
    /// Trigger: due at this interval, counted from `start` or else from the Unix epoch.
    #[serde(default, with = "optional_text")]
    #[schema(value_type = Option<String>, example = "90s")]
    pub every: Option<Span>,
    /// Trigger: due this long after the last run ends.
    #[serde(default, with = "optional_text")]
    #[schema(value_type = Option<String>, example = "5m")]
    pub delay: Option<Span>,
    /// Trigger: due once, at this time.
    #[serde(default, with = "optional_text")]
    #[schema(value_type = Option<String>, format = DateTime)]
    pub at: Option<Time>,
    /// Trigger: due when these jobs of the same namespace, its parents, have all ended their runs
    /// for one due time.
    #[serde(default, deserialize_with = "lenient::one_or_list")]
    pub after: Option<Vec<String>>,
    /// How the parents must have ended: all `succeeded`, at least one `failed` or was lost, or all
    /// `finished` in any way. Default: `succeeded`.
    #[serde(default, deserialize_with = "lenient::any_case")]
    pub when: Option<When>,
    /// The job is never due before this time.
    #[serde(default, with = "optional_text")]
    #[schema(value_type = Option<String>, format = DateTime)]
    pub start: Option<Time>,
    /// The job is never due after this time.
    #[serde(default, with = "optional_text")]
    #[schema(value_type = Option<String>, format = DateTime)]
    pub end: Option<Time>,
    /// The job is due only on the days of this calendar.
    pub calendar: Option<String>,
    /// Delays every run by the same amount, up to this, to spread out jobs that share a schedule.
    #[serde(default, with = "optional_text")]
    #[schema(value_type = Option<String>, example = "10m")]
    pub jitter: Option<Span>,
    /// An IANA name or an offset. Default: the zone that its parents share, or else the cluster's.
    pub timezone: Option<String>,
    /// How `cron` is read. Default: told from the expression.
    #[serde(default, deserialize_with = "lenient::any_case")]
    pub dialect: Option<Dialect>,
    /// Action: a script for `/bin/sh -c`.
    pub shell: Option<String>,
    /// Action: a program and its arguments, with no shell.
    #[serde(default, deserialize_with = "lenient::optional_list")]
    pub command: Option<Vec<String>>,
    /// Action: an HTTP call, which any node can make.
    pub http: Option<HttpDoc>,
    /// Action: a function in your application.
    pub handler: Option<HandlerDoc>,
    /// Settings for a `handler` that XXL-JOB executors serve.
    pub xxl: Option<XxlDoc>,
    /// Environment variables for `shell` or `command`. The worker's own are not passed on.
    pub env: Option<BTreeMap<String, ValueDoc>>,
    /// The working folder of `shell` or `command`. Default: the user's home.
    pub dir: Option<String>,
    /// The account that runs `shell` or `command`. The worker must run as root to switch to it.
    /// Default: the worker's.
    pub user: Option<String>,
    /// The standard input of `shell` or `command`.
    pub stdin: Option<String>,
    /// Splits each run into this many shards, or into one for each parameter of a list. Default: 1.
    pub shards: Option<ShardsDoc>,
    /// In place of `shards`: a parent whose result is an array of strings. Each string becomes the
    /// parameter of one shard.
    pub shards_from: Option<String>,
    /// How a worker is chosen for each shard. Default: `spread`.
    #[serde(default, deserialize_with = "lenient::any_case")]
    pub placement: Option<Placement>,
    /// Only workers with all these labels run the job.
    #[serde(default, deserialize_with = "lenient::optional_table")]
    pub selector: Option<BTreeMap<String, String>>,
    /// The most attempts of this job that one worker runs at once. Default: no limit, or 1 with
    /// `xxl`.
    pub per_worker: Option<u32>,
    /// A pool whose `size` limits its attempts, together with those of the pool's other jobs.
    pub pool: Option<String>,
    /// What happens when a shard is due while its previous run is still going. Default: `queue`.
    #[serde(default, deserialize_with = "lenient::any_case")]
    pub overlap: Option<Overlap>,
    /// How late a run may start before `missed` applies. Default: `30s`.
    #[serde(default, with = "optional_text")]
    #[schema(value_type = Option<String>, example = "30s")]
    pub grace: Option<Span>,
    /// Which due times still run once they are more than `grace` late. Default: `latest`.
    #[serde(default, deserialize_with = "lenient::any_case")]
    pub missed: Option<Missed>,
    /// How many times a failed attempt is tried again. Default: 0.
    pub retries: Option<u32>,
    /// The wait before the first retry. It doubles for each further one. Default: `1s`.
    #[serde(default, with = "optional_text")]
    #[schema(value_type = Option<String>, example = "1s")]
    pub backoff: Option<Span>,
    /// An attempt that runs longer is stopped, and fails. Default: none; `1m` for `http`, or `24h`
    /// with a callback.
    #[serde(default, with = "optional_text")]
    #[schema(value_type = Option<String>, example = "1h30m")]
    pub timeout: Option<Span>,
    /// Whether a lost attempt starts again on another worker, which may repeat its work. Default:
    /// false.
    pub failover: Option<bool>,
    /// How long a worker may be silent before its attempt counts as lost. Default: `10s`, or `45s`
    /// with `xxl`.
    #[serde(default, with = "optional_text")]
    #[schema(value_type = Option<String>, example = "10s")]
    pub lease: Option<Span>,
    /// The most runs of the job's timers, or shards from `shards_from`, that are under way at once.
    /// Default: 256.
    pub concurrency: Option<u32>,
    /// The most attempts of the job's timers that start in a second. Default: no limit.
    pub rate: Option<u32>,
    /// Where the job's alerts go. Only an `admin` token can change it. If another token omits the
    /// field, the job keeps its alerts. Default: its namespace's.
    pub notify: Option<NotifyListDoc>,
    /// Whether the job has Prometheus series of its own in `/v1/metrics`. Default: false.
    pub metrics: Option<bool>,
    /// Pauses or resumes the job. Default: as it was, or false for a new job.
    pub paused: Option<bool>,
    /// Pauses the job if it is new, and leaves an existing one as it is. The field is not stored.
    /// Default: false.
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
