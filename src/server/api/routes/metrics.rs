//! This node's metrics for Prometheus. `docs/guides/operate/monitoring.md` says what each means.
//!
//! Every series is there from the first scrape, so that its first rise shows as one, and no label holds
//! a user's text, which keeps their number fixed. The exceptions name pools, and what crowds a worker.

use std::fmt;

use axum::Extension;
use axum::response::IntoResponse;
use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, NoLabelSet};
use prometheus_client::metrics::MetricType::{Counter, Gauge, Histogram};
use quorate_api::wire::{self, WorkerState};
use quorate_engine::{Counters, Gauges, TimedCause};
use quorate_model::{SlotKind, Span};
use quorate_planner::{Crowding, Resource, view};
use quorate_raft::{DiskSpace, Status};
use quorate_schedule::zone_data_version;

use super::exposition::{Exposition, page, seconds};
use super::pools;
use crate::server::api::context::Authorized;
use crate::server::api::error::Result;
use crate::server::cluster::{Cluster, Overview, wall_clock};

const MOST_CROWDED: usize = 100;

/// This node's metrics, in Prometheus's text format, with or without a quorum
///
/// They cover every namespace, so a token for one is refused.
#[utoipa::path(get, path = "/metrics", tag = "cluster",
    responses((status = 200, body = String, content_type = "text/plain")))]
pub(super) async fn get_metrics(Extension(context): Authorized) -> Result<impl IntoResponse> {
    let peers = context.cluster.overview().await;
    (context.compute(move |context| page(Metrics::read(&context.cluster, peers)))).await
}

#[derive(Debug)]
struct Metrics {
    counters: Counters,
    gauges: Gauges,
    history_bytes: u64,
    history_budget: u64,
    failing_destinations: u64,
    windows: usize,
    overdue: [(TimedCause, Span); 2],
    workers: [(WorkerState, u64); 3],
    crowding: Vec<Crowding>,
    pools: Vec<wire::Pool>,
    raft: Status,
    peers: Overview,
    disk_space: Option<DiskSpace>,
    resident_bytes: Option<u64>,
}

impl Metrics {
    fn read(cluster: &Cluster, peers: Overview) -> Metrics {
        let (now, state) = (wall_clock(), cluster.local());
        let overdue = |cause| {
            let first = state.first_unstarted(cause);
            (cause, first.map_or(Span::ZERO, |first| now - first))
        };
        let workers = |wanted| {
            let states = state.workers().map(view::worker_state);
            (wanted, states.filter(|each| *each == wanted).count() as u64)
        };
        Metrics {
            counters: cluster.counters(),
            gauges: state.gauges(),
            history_bytes: state.history_bytes(),
            history_budget: state.history_budget(),
            failing_destinations: state
                .alerts_due()
                .filter(|(_, to)| state.alert_failure(to).is_some())
                .count() as u64,
            windows: state.windows().count(),
            overdue: TimedCause::BOTH.map(overdue),
            workers: [WorkerState::Up, WorkerState::Draining, WorkerState::Down].map(workers),
            crowding: (state
                .workers()
                .flat_map(|worker| Crowding::of(&state, worker)))
            .take(MOST_CROWDED)
            .collect(),
            pools: (state
                .pools()
                .map(|(name, pool)| pools::show(&state, name, pool)))
            .collect(),
            raft: cluster.replica().status(),
            peers,
            disk_space: cluster.replica().disk_space().ok(),
            resident_bytes: resident_bytes(),
        }
    }

    fn firing(&self, out: &mut Exposition) -> fmt::Result {
        let help = "From due time to a shard's first attempt, while this node led.";
        let name = "quorate_lateness_seconds";
        let mut family = out.0.encode_descriptor(name, help, None, Histogram)?;
        for cause in TimedCause::BOTH {
            let late = self.counters.lateness(cause);
            let buckets = late.buckets();
            let buckets = buckets.map(|(end, count)| (end.map_or(f64::INFINITY, seconds), count));
            family
                .encode_family(&[("cause", cause.label())])?
                .encode_histogram::<NoLabelSet>(
                    seconds(late.sum),
                    late.count(),
                    &Vec::from_iter(buckets),
                    None,
                )?;
        }
        out.family(
            Counter,
            "quorate_runs_total",
            "Runs that finished while this node led.",
            self.counters.runs().map(|(cause, state, count)| {
                let labels = [
                    ("cause", cause.into()),
                    ("state", wire::variant_name(state)),
                ];
                (labels, count)
            }),
        )?;
        out.family(
            Counter,
            "quorate_skipped_runs_total",
            "Runs that were skipped while this node led.",
            (self.counters.skips())
                .map(|(reason, count)| ([("reason", wire::variant_name(reason))], count)),
        )?;
        out.family(
            Gauge,
            "quorate_overdue_seconds",
            "How long ago the oldest due time was that has not started.",
            (self.overdue).map(|(cause, late)| ([("cause", cause.label().into())], seconds(late))),
        )
    }

    fn contents(&self, out: &mut Exposition) -> fmt::Result {
        let gauges = self.gauges;
        let jobs = [
            ([("state", "active".into())], gauges.active_jobs),
            ([("state", "paused".into())], gauges.paused_jobs),
        ];
        out.family(Gauge, "quorate_jobs", "Jobs in the cluster.", jobs)?;
        out.gauge(
            "quorate_pending_timers",
            "Timers in the cluster that have not started.",
            gauges.timers,
        )?;
        out.gauge(
            "quorate_running_attempts",
            "Attempts that are running in the cluster.",
            gauges.running_attempts,
        )?;
        out.gauge(
            "quorate_history_bytes",
            "Finished runs and their output in the archive.",
            self.history_bytes,
        )?;
        out.gauge(
            "quorate_history_budget_bytes",
            "The most that the archive may hold, which is the leader's history_bytes.",
            self.history_budget,
        )?;
        out.gauge(
            "quorate_failing_destinations",
            "Destinations of jobs' alerts to which a message has not got through.",
            self.failing_destinations,
        )?;
        out.gauge(
            "quorate_maintenance_windows",
            "Maintenance windows that are open.",
            self.windows,
        )?;
        out.family(
            Gauge,
            "quorate_crowding_slots",
            "The slots of a worker's largest holder, or its MiB of inputs, while that may take no more.",
            self.crowding.iter().map(|each| {
                let kind = match each.resource {
                    Resource::Slots(SlotKind::Call) => "call",
                    Resource::Slots(SlotKind::Other) => "other",
                    Resource::Inputs => "inputs",
                };
                let labels = [
                    ("worker", each.worker.to_string()),
                    ("kind", kind.to_string()),
                    ("holder_namespace", each.namespace.to_string()),
                    (
                        "holder_destination",
                        view::text(&each.destination).unwrap_or_default(),
                    ),
                    ("holder_job", view::text(&each.job).unwrap_or_default()),
                ];
                (labels, each.held)
            }),
        )?;
        out.family(
            Gauge,
            "quorate_workers",
            "Workers that the cluster knows.",
            (self.workers).map(|(state, count)| ([("state", wire::variant_name(state))], count)),
        )
    }

    fn pools(&self, out: &mut Exposition) -> fmt::Result {
        let series = |value: fn(&wire::Pool) -> u32| {
            (self.pools.iter())
                .map(move |pool| ([("pool", pool.name.clone())], u64::from(value(pool))))
        };
        out.family(
            Gauge,
            "quorate_pool_size",
            "The most attempts that a pool may have at once.",
            series(|pool| pool.size),
        )?;
        out.family(
            Gauge,
            "quorate_pool_used",
            "A pool's attempts that are running, or are lost and still held.",
            series(|pool| pool.used),
        )
    }

    fn replication(&self, out: &mut Exposition) -> fmt::Result {
        let (raft, peers) = (&self.raft, &self.peers);
        let voters = || peers.nodes.iter().filter(|node| node.voter);
        out.gauge(
            "quorate_raft_has_leader",
            "1 if this node hears a leader that has a quorum, or is one.",
            u64::from(raft.has_quorum),
        )?;
        out.gauge(
            "quorate_raft_is_leader",
            "1 if this node leads.",
            u64::from(raft.leader.as_ref() == Some(&raft.name)),
        )?;
        out.gauge("quorate_raft_term", "It rises at an election.", raft.term)?;
        out.gauge(
            "quorate_raft_committed_index",
            "The last log entry that this node knows to be committed.",
            raft.committed,
        )?;
        out.gauge(
            "quorate_raft_applied_index",
            "The last log entry that this node has applied.",
            raft.applied,
        )?;
        out.gauge(
            "quorate_raft_voters",
            "Members that vote.",
            voters().count(),
        )?;
        out.gauge(
            "quorate_raft_reachable_voters",
            "Voters that answer this node, itself included.",
            voters().filter(|node| node.reachable).count(),
        )?;
        out.gauge(
            "quorate_raft_failures_tolerated",
            "How many more of those can fail. It is -1 if they are no majority.",
            peers.tolerates().map_or(-1, |spare| spare as i64),
        )?;
        out.gauge(
            "quorate_clock_offset_seconds",
            "How far this node's clock is ahead of a majority's.",
            peers.clock_ahead() as f64 / 1000.0,
        )
    }

    fn host(&self, out: &mut Exposition) -> fmt::Result {
        if let Some(disk_space) = self.disk_space {
            out.gauge(
                "quorate_disk_free_bytes",
                "Free on the data folder's disk.",
                disk_space.free,
            )?;
            out.gauge(
                "quorate_disk_reserve_bytes",
                "What this node keeps free for its log and snapshots.",
                disk_space.reserve,
            )?;
            out.gauge(
                "quorate_disk_below_reserve",
                "1 while this node refuses new jobs and timers for lack of room.",
                u64::from(disk_space.is_low()),
            )?;
        }
        if let Some(bytes) = self.resident_bytes {
            let help = "Resident memory size in bytes.";
            out.gauge("process_resident_memory_bytes", help, bytes)?;
        }
        let build = [
            ("version", env!("CARGO_PKG_VERSION").into()),
            ("zone_data", zone_data_version().into()),
        ];
        let help = "The versions of this binary and of its time zone data.";
        out.family(Gauge, "quorate_build_info", help, [(build, 1)])
    }
}

impl Collector for Metrics {
    fn encode(&self, encoder: DescriptorEncoder) -> fmt::Result {
        let mut out = Exposition(encoder);
        self.firing(&mut out)?;
        self.contents(&mut out)?;
        self.pools(&mut out)?;
        self.replication(&mut out)?;
        self.host(&mut out)
    }
}

/// `None` on a system without Linux's `/proc`.
fn resident_bytes() -> Option<u64> {
    let status = std::fs::read_to_string("/proc/self/status").ok()?;
    let line = status
        .lines()
        .find_map(|line| line.strip_prefix("VmRSS:"))?;
    let kibibytes: u64 = line.strip_suffix("kB")?.trim().parse().ok()?;
    Some(kibibytes * 1024)
}
