//! Metrics by namespace, and by job for the jobs that ask. `docs/guides/operate/monitoring.md` says what each means.

use std::collections::BTreeMap;
use std::fmt;

use axum::Extension;
use axum::response::Response;
use prometheus_client::collector::Collector;
use prometheus_client::encoding::DescriptorEncoder;
use prometheus_client::metrics::MetricType::{Counter, Gauge};
use quorate_api::wire::{JobCounts, Trouble, variant_name};
use quorate_engine::{Counters, Job, RunFilter, State};
use quorate_model::{Key, Name, RunState, Time, limits};

use super::exposition::{Exposition, page, seconds};
use super::jobs::next_at;
use super::summary::Health;
use crate::server::api::context::Authorized;
use crate::server::api::error::Result;
use crate::server::cluster::wall_clock;

/// The name and the help of each gauge that [`job_values`] gives.
const JOB_GAUGES: [(&str, &str); 7] = [
    (
        "quorate_job_failing",
        "1 if its newest run that ran to an end failed or was lost.",
    ),
    ("quorate_job_paused", "1 if it is paused."),
    (
        "quorate_job_running",
        "Its runs that have started and not finished.",
    ),
    (
        "quorate_job_pending_timers",
        "Its timers that have not started.",
    ),
    (
        "quorate_job_last_success_timestamp_seconds",
        "When its newest successful run finished.",
    ),
    (
        "quorate_job_last_success_duration_seconds",
        "How long that run took.",
    ),
    (
        "quorate_job_next_due_timestamp_seconds",
        "Its next due time.",
    ),
];

#[derive(Debug)]
struct Metrics {
    counters: Counters,
    namespaces: BTreeMap<Name, NamespaceFigures>,
    jobs: Vec<(Key, [Option<f64>; JOB_GAUGES.len()])>,
}

#[derive(Debug, Default)]
struct NamespaceFigures {
    jobs: JobCounts,
    timers: u64,
    attempts: u64,
    in_window: bool,
    jobs_left_out: u64,
}

/// Metrics by namespace, and for each job with `metrics = true`, in Prometheus's text format
///
/// It covers all namespaces by default.
#[utoipa::path(get, path = "/v1/metrics", tag = "jobs",
    responses((status = 200, body = String, content_type = "text/plain")))]
pub(super) async fn get_namespace_metrics(Extension(context): Authorized) -> Result<Response> {
    context
        .read(|context, state| {
            let only = context.namespaces_or_all()?;
            page(Metrics::read(
                state,
                only.as_ref(),
                context.cluster.counters(),
            ))
        })
        .await
}

impl Metrics {
    fn read(state: &State, only: Option<&Name>, counters: Counters) -> Metrics {
        let (mut namespaces, mut jobs) = (BTreeMap::<Name, NamespaceFigures>::new(), Vec::new());
        let now = wall_clock();
        for job in state.jobs_in(only, None) {
            let (spec, health) = (job.spec(), Health::of(state, job, now));
            let figures = namespaces.entry(spec.key.namespace.clone()).or_default();
            health.add_to(&mut figures.jobs);
            figures.timers += job.pending_timers();
            if spec.metrics && jobs.len() < limits::JOBS_WITH_METRICS {
                jobs.push((spec.key.clone(), job_values(state, job, &health, now)));
            } else {
                figures.jobs_left_out += u64::from(spec.metrics);
            }
        }
        for (name, figures) in &mut namespaces {
            figures.attempts = state.attempts_in(Some(name));
            figures.in_window = state.window_over(name).is_some();
        }
        Metrics {
            counters,
            namespaces,
            jobs,
        }
    }

    fn by_namespace(&self, out: &mut Exposition) -> fmt::Result {
        let labels =
            |name: &Name, state: String| [("namespace", name.to_string()), ("state", state)];
        let runs = self.namespaces.keys().flat_map(|name| {
            let runs = self.counters.runs_in(name);
            runs.map(move |(state, count)| (labels(name, variant_name(state)), count))
        });
        let help = "Runs that finished while this node led.";
        out.family(Counter, "quorate_namespace_runs_total", help, runs)?;
        let jobs = self.namespaces.iter().flat_map(|(name, figures)| {
            let jobs = &figures.jobs;
            let counts = [
                ("all", jobs.all),
                ("failing", jobs.failing),
                ("late", jobs.late),
                ("skipping", jobs.skipping),
                ("running", jobs.running),
                ("paused", jobs.paused),
                ("silent", jobs.silent),
                ("metrics_left_out", figures.jobs_left_out),
            ];
            counts.map(|(state, count)| (labels(name, state.into()), count))
        });
        let help = "Jobs, under each heading that fits them.";
        out.family(Gauge, "quorate_namespace_jobs", help, jobs)?;
        let series = |value: fn(&NamespaceFigures) -> u64| {
            (self.namespaces.iter())
                .map(move |(name, figures)| ([("namespace", name.to_string())], value(figures)))
        };
        let (name, help) = (
            "quorate_namespace_pending_timers",
            "Timers that have not started.",
        );
        out.family(Gauge, name, help, series(|figures| figures.timers))?;
        let (name, help) = (
            "quorate_namespace_attempts",
            "Attempts that are running or held.",
        );
        out.family(Gauge, name, help, series(|figures| figures.attempts))?;
        let (name, help) = (
            "quorate_namespace_in_maintenance",
            "1 in a maintenance window.",
        );
        out.family(
            Gauge,
            name,
            help,
            series(|figures| figures.in_window.into()),
        )
    }
}

fn job_values(
    state: &State,
    job: &Job,
    health: &Health,
    now: Time,
) -> [Option<f64>; JOB_GAUGES.len()] {
    let successes = RunFilter {
        states: vec![RunState::Succeeded],
        ..RunFilter::ALL
    };
    let success = state.runs(job).before(u64::MAX, successes).next();
    let finished = success.as_ref().and_then(|run| run.finished_at());
    let started = success.and_then(|run| run.started_at());
    let timestamp = |time: Time| time.0 as f64 / 1000.0;
    let trouble = health.symptom.as_ref().map(|symptom| symptom.trouble);
    let running = job.live_runs().iter().filter(|run| run.has_started());
    [
        Some((trouble == Some(Trouble::Failing)).into()),
        Some(job.definition().is_paused().into()),
        Some(running.count() as f64),
        Some(job.pending_timers() as f64),
        finished.map(timestamp),
        started.zip(finished).map(|(from, to)| seconds(to - from)),
        next_at(state, job, now).map(timestamp),
    ]
}

impl Collector for Metrics {
    fn encode(&self, encoder: DescriptorEncoder) -> fmt::Result {
        let mut out = Exposition(encoder);
        self.by_namespace(&mut out)?;
        for (place, (name, help)) in JOB_GAUGES.into_iter().enumerate() {
            // Prometheus keeps the label `job` for itself.
            let series = self.jobs.iter().filter_map(|(job, values)| {
                let labels = [
                    ("namespace", job.namespace.to_string()),
                    ("name", job.name.to_string()),
                ];
                Some((labels, values[place]?))
            });
            out.family(Gauge, name, help, series)?;
        }
        Ok(())
    }
}
