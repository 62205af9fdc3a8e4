//! What really ran at once stays within each pool, the namespace's `slots` and a fan-out's `concurrency`.

use quorate_model::Time;

use super::graph::{Graph, Job};
use super::shards::has_sure_holds;
use crate::report::{Promise, Report};

pub(super) fn check(graph: &Graph, report: &mut Report) {
    let mut judge =
        |unit: &'static str, name: &str, size: u32, is_member: &dyn Fn(&Job) -> bool| {
            let jobs = graph
                .jobs()
                .filter(|job| is_member(job) && has_sure_holds(graph, job));
            let (most, time) = peak(jobs);
            // A bound that was never reached has shown nothing, so it is not counted.
            if most >= size as i32 {
                report.expect(Promise::WithinPools, unit, most == size as i32, || {
                    format!("{name} had {most} attempts at {time}, and has room for {size}")
                });
            }
        };
    for (name, size) in &graph.pipeline.pools {
        let is_member = |job: &Job| job.spec().pool.as_ref() == Some(name);
        judge("full pools", name, *size, &is_member);
    }
    if let Some(slots) = graph.pipeline.slots {
        judge("full namespaces", "the namespace", slots, &|_| true);
    }
    for job in graph
        .jobs()
        .filter(|job| !job.ever(|spec| spec.shards_from.is_none()))
    {
        let is_it = |other: &Job| other.name == job.name;
        judge("full fan-outs", job.name, job.spec().concurrency, &is_it);
    }
}

/// The most attempts at once, and when. One may start in the millisecond in which another ends.
fn peak<'a>(jobs: impl Iterator<Item = &'a Job<'a>>) -> (i32, Time) {
    let executions = jobs.flat_map(|job| &job.executions);
    let mut changes =
        Vec::from_iter(executions.flat_map(|each| [(each.started, 1), (each.alive, -1)]));
    changes.sort();
    let counts = changes.into_iter().scan(0, |count, (time, change)| {
        *count += change;
        Some((*count, time))
    });
    counts.max().unwrap_or((0, Time::MIN))
}
