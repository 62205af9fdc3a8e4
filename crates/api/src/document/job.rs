//! A job as users write and read it. `spec.rs` checks it.

use std::collections::BTreeMap;

use quorate_model::{
    Action, DEFAULT_NAMESPACE, Dialect, Missed, Name, Overlap, Placement, Program, Shards, Span,
    Spec, Time, Trigger,
};
use quorate_schedule::dialect_of;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::secret::{ValueDoc, written_table};
use super::{HandlerDoc, HttpDoc, NotifyListDoc, XxlDoc, optional_text, value};

/// A job: at most one trigger, exactly one action, and its policies.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields, expecting = "the fields of a job")]
#[schema(as = Job)]
pub struct JobDoc {
    /// In any script. It may be left out where the URL gives it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    /// Default: the namespace of the request, or `default`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub namespace: Option<String>,
    /// A note for people.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub description: Option<String>,
    /// Trigger: a cron expression of 5, 6 or 7 fields, or a nickname such as `@daily`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cron: Option<String>,
    /// Trigger: due at `start`, or the Unix epoch, plus each multiple of this.
    #[serde(
        default,
        with = "optional_text",
        skip_serializing_if = "Option::is_none"
    )]
    #[schema(value_type = Option<String>, example = "90s")]
    pub every: Option<Span>,
    /// Trigger: due this long after the last run ends.
    #[serde(
        default,
        with = "optional_text",
        skip_serializing_if = "Option::is_none"
    )]
    #[schema(value_type = Option<String>, example = "5m")]
    pub delay: Option<Span>,
    /// Trigger: due once. A past time is refused for a new job.
    #[serde(
        default,
        with = "optional_text",
        skip_serializing_if = "Option::is_none"
    )]
    #[schema(value_type = Option<String>, format = DateTime)]
    pub at: Option<Time>,
    /// Trigger: due once all these jobs of the namespace have succeeded since it last fired.
    #[serde(
        default,
        deserialize_with = "value::one_or_list",
        skip_serializing_if = "Option::is_none"
    )]
    pub after: Option<Vec<String>>,
    /// No due time is earlier. For `cron`, `every` and `delay`.
    #[serde(
        default,
        with = "optional_text",
        skip_serializing_if = "Option::is_none"
    )]
    #[schema(value_type = Option<String>, format = DateTime)]
    pub start: Option<Time>,
    /// No due time is later. For `cron`, `every` and `delay`.
    #[serde(
        default,
        with = "optional_text",
        skip_serializing_if = "Option::is_none"
    )]
    #[schema(value_type = Option<String>, format = DateTime)]
    pub end: Option<Time>,
    /// Keeps only the due times on the days of this calendar. For `cron`, `every` and `delay`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub calendar: Option<String>,
    /// Starts each run late by a fixed part of this, which follows from the job's name. For `cron`,
    /// `every` and `at`.
    #[serde(
        default,
        with = "optional_text",
        skip_serializing_if = "Option::is_none"
    )]
    #[schema(value_type = Option<String>, example = "10m")]
    pub jitter: Option<Span>,
    /// An IANA name or an offset. Default: the cluster's zone.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub timezone: Option<String>,
    /// How `cron` is read. Default: by its shape.
    #[serde(
        default,
        deserialize_with = "value::any_case",
        skip_serializing_if = "Option::is_none"
    )]
    pub dialect: Option<Dialect>,
    /// Action: a script for `/bin/sh -c`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub shell: Option<String>,
    /// Action: a program and its arguments, with no shell.
    #[serde(
        default,
        deserialize_with = "value::list",
        skip_serializing_if = "Option::is_none"
    )]
    pub command: Option<Vec<String>>,
    /// Action: an HTTP call.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub http: Option<HttpDoc>,
    /// Action: a function in an application.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub handler: Option<HandlerDoc>,
    /// For a `handler` that XXL-JOB executors serve.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub xxl: Option<XxlDoc>,
    /// Variables for `shell` or `command`. The worker's own are not passed on.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub env: Option<BTreeMap<String, ValueDoc>>,
    /// The working folder of `shell` or `command`. Default: the user's home.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub dir: Option<String>,
    /// The account that runs `shell` or `command`. Default: the worker's.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub user: Option<String>,
    /// The standard input of `shell` or `command`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stdin: Option<String>,
    /// Default: 1.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub shards: Option<ShardsDoc>,
    /// Which workers get the shards. Default: `spread`.
    #[serde(
        default,
        deserialize_with = "value::any_case",
        skip_serializing_if = "Option::is_none"
    )]
    pub placement: Option<Placement>,
    /// Labels that a worker must have.
    #[serde(
        default,
        deserialize_with = "value::table",
        skip_serializing_if = "Option::is_none"
    )]
    pub selector: Option<BTreeMap<String, String>>,
    /// The most attempts of this job that one worker runs at once.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub per_worker: Option<u32>,
    /// What a shard does while its last attempt still runs. Default: `queue`.
    #[serde(
        default,
        deserialize_with = "value::any_case",
        skip_serializing_if = "Option::is_none"
    )]
    pub overlap: Option<Overlap>,
    /// How late a due time still starts. Default: `30s`.
    #[serde(
        default,
        with = "optional_text",
        skip_serializing_if = "Option::is_none"
    )]
    #[schema(value_type = Option<String>, example = "30s")]
    pub grace: Option<Span>,
    /// What becomes of due times older than `grace`. Default: `latest`.
    #[serde(
        default,
        deserialize_with = "value::any_case",
        skip_serializing_if = "Option::is_none"
    )]
    pub missed: Option<Missed>,
    /// Further attempts after one fails. Default: 0.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub retries: Option<u32>,
    /// The wait before the first retry, which then doubles. Default: `1s`.
    #[serde(
        default,
        with = "optional_text",
        skip_serializing_if = "Option::is_none"
    )]
    #[schema(value_type = Option<String>, example = "1s")]
    pub backoff: Option<Span>,
    /// Of one attempt. Default: none, or `1m` for `http`.
    #[serde(
        default,
        with = "optional_text",
        skip_serializing_if = "Option::is_none"
    )]
    #[schema(value_type = Option<String>, example = "1h30m")]
    pub timeout: Option<Span>,
    /// Whether an attempt starts again elsewhere once its worker has been silent for `lease`.
    /// Default: false.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub failover: Option<bool>,
    /// Default: `10s`, or `45s` with `xxl`.
    #[serde(
        default,
        with = "optional_text",
        skip_serializing_if = "Option::is_none"
    )]
    #[schema(value_type = Option<String>, example = "10s")]
    pub lease: Option<Span>,
    /// The most runs of the job's timers under way at once. Default: 256.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub concurrency: Option<u32>,
    /// The most attempts of the job's timers that start in a second.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rate: Option<u32>,
    /// Who is told of its runs. Only an admin token sets it; for others, left out, it stays.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub notify: Option<NotifyListDoc>,
    /// Left out, it keeps its value, which is false for a new job.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub paused: Option<bool>,
    /// Creates the job paused, and leaves one that exists as it is. It is not stored.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub start_paused: Option<bool>,
    /// Rises with each edit. Ignored going in.
    #[serde(
        default,
        deserialize_with = "value::reported",
        skip_serializing_if = "Option::is_none"
    )]
    #[schema(read_only)]
    pub revision: Option<u64>,
    /// The next due time, or null if there is none. Ignored going in.
    #[serde(
        default,
        with = "value::reported_time",
        skip_serializing_if = "Option::is_none"
    )]
    #[schema(value_type = Option<String>, format = DateTime, read_only)]
    pub next_at: Option<Option<Time>>,
    /// How the job is doing, which the API adds. Ignored going in.
    #[serde(default, deserialize_with = "value::reported", skip_serializing)]
    #[schema(ignore)]
    pub status: Option<()>,
}

/// A count of shards, or a parameter for each.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(untagged, expecting = "expected a count, or a list of parameters")]
#[schema(as = Shards)]
pub enum ShardsDoc {
    Count(u32),
    Params(#[serde(deserialize_with = "value::words")] Vec<String>),
}

impl JobDoc {
    /// Every value in effect. The caller adds `revision` and `next_at`.
    pub fn full(spec: &Spec, paused: bool) -> JobDoc {
        let timing = &spec.timing;
        let mut doc = JobDoc {
            name: Some(spec.key.name.to_string()),
            namespace: Some(spec.key.namespace.to_string()),
            description: spec.description.as_deref().map(str::to_owned),
            start: timing.start,
            end: timing.end,
            calendar: timing.calendar.as_deref().map(str::to_owned),
            jitter: unless(timing.jitter, Span::ZERO),
            timezone: Some(timing.timezone.to_string()),
            shards: Some(match &spec.shards {
                Shards::Count(count) => ShardsDoc::Count(*count),
                Shards::Params(params) => ShardsDoc::Params(strings(params)),
            }),
            placement: Some(spec.placement),
            selector: unless(spec.selector.clone(), BTreeMap::new()),
            per_worker: spec.per_worker,
            overlap: Some(spec.overlap),
            grace: Some(spec.grace),
            missed: Some(spec.missed),
            retries: Some(spec.retries),
            backoff: Some(spec.backoff),
            timeout: spec.timeout,
            failover: Some(spec.failover),
            lease: Some(spec.lease),
            concurrency: Some(spec.concurrency),
            rate: spec.rate,
            notify: NotifyListDoc::of(&spec.notify),
            paused: Some(paused),
            ..JobDoc::default()
        };
        doc.set_trigger(&timing.trigger);
        doc.set_action(&spec.action);
        doc
    }

    /// Without the values that are defaults. The zone stays, since another cluster's may differ.
    pub fn brief(spec: &Spec, paused: bool) -> JobDoc {
        let mut doc = JobDoc::full(spec, paused);
        let plain = Spec::new(
            spec.key.clone(),
            spec.timing.timezone.clone(),
            Action::clone(&spec.action),
        );
        let plain = JobDoc::full(&plain, false);
        let evident = |cron: &String| dialect_of(cron, None).ok();
        clear(&mut doc.dialect, doc.cron.as_ref().and_then(evident));
        clear(&mut doc.namespace, Some(DEFAULT_NAMESPACE.to_owned()));
        clear(&mut doc.shards, plain.shards);
        clear(&mut doc.placement, plain.placement);
        clear(&mut doc.per_worker, plain.per_worker);
        clear(&mut doc.overlap, plain.overlap);
        clear(&mut doc.grace, plain.grace);
        clear(&mut doc.missed, plain.missed);
        clear(&mut doc.retries, plain.retries);
        clear(&mut doc.backoff, plain.backoff);
        clear(&mut doc.timeout, plain.timeout);
        clear(&mut doc.failover, plain.failover);
        clear(&mut doc.lease, plain.lease);
        clear(&mut doc.concurrency, plain.concurrency);
        clear(&mut doc.paused, plain.paused);
        if let Some(http) = &mut doc.http {
            clear(&mut http.method, Some(HttpDoc::DEFAULT_METHOD.to_owned()));
        }
        doc
    }

    fn set_trigger(&mut self, trigger: &Trigger) {
        match trigger {
            Trigger::None => {}
            Trigger::Cron {
                expression,
                dialect,
            } => (self.cron, self.dialect) = (Some(expression.to_string()), Some(*dialect)),
            Trigger::Every(step) => self.every = Some(*step),
            Trigger::Delay(delay) => self.delay = Some(*delay),
            Trigger::At(at) => self.at = Some(*at),
            Trigger::After(parents) => self.after = Some(strings(parents)),
        }
    }

    fn set_action(&mut self, action: &Action) {
        match action.clone() {
            Action::Process(process) => {
                match process.program {
                    Program::Shell(script) => self.shell = Some(script),
                    Program::Command(words) => self.command = Some(words),
                }
                self.env = written_table(process.env);
                (self.dir, self.user, self.stdin) = (process.dir, process.user, process.stdin);
            }
            Action::Http(http) => {
                self.http = Some(HttpDoc {
                    url: http.url,
                    method: Some(http.method),
                    headers: written_table(http.headers),
                    body: http.body,
                });
            }
            Action::Handler(handler) => {
                self.handler = Some(HandlerDoc {
                    group: handler.group.to_string(),
                    name: handler.name.to_string(),
                    param: handler.param,
                    stopped: handler.stopped.then_some(true),
                });
                self.xxl = handler.xxl.map(|xxl| XxlDoc::of(*xxl));
            }
        }
    }
}

fn unless<T: PartialEq>(value: T, nothing: T) -> Option<T> {
    (value != nothing).then_some(value)
}

fn clear<T: PartialEq>(field: &mut Option<T>, default: Option<T>) {
    if *field == default {
        *field = None;
    }
}

fn strings(names: &[Name]) -> Vec<String> {
    names.iter().map(Name::to_string).collect()
}
