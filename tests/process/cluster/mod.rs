//! The promises, on real processes. They assert counts and order; timings are the benchmark's.

mod alerts;
mod callbacks;
mod failover;
mod fairness;
mod operations;
mod processes;
mod restart;
mod store;
mod timers;
mod upgrade;

use std::collections::{BTreeMap, BTreeSet};

use support::{Cluster, Delivery, Receiver, Value, eventually, json, millis, now};

/// Creates jobs `j0`, `j1`, ... that call the receiver.
fn put_jobs(cluster: &Cluster, receiver: &Receiver, count: usize, fields: Value) {
    let job = |number| {
        let mut job = fields.clone();
        job["name"] = json!(format!("j{number}"));
        job["http"] = json!({ "url": receiver.url() });
        job
    };
    let jobs: Value = (0..count).map(job).collect();
    eventually("the jobs are applied", || {
        cluster.any().post("/v1/jobs", jobs.clone()).success()
    });
}

fn runs(cluster: &Cluster, job: &str) -> Vec<Value> {
    eventually("runs are listed", || {
        cluster
            .any()
            .get(&format!("/v1/jobs/{job}/runs?limit=1000"))
            .success()
    })["items"]
        .as_array()
        .unwrap()
        .clone()
}

fn due(run: &Value) -> i64 {
    millis(run["scheduled_at"].as_str().unwrap())
}

fn is_finished(run: &Value) -> bool {
    run["state"] != "pending" && run["state"] != "running"
}

/// Waits until a new firing has finished and nothing is claimed, and gives its due time. It lists only
/// the runs that decide this, since on a slow machine a list of all would never be quick enough.
fn between_firings(cluster: &Cluster) -> i64 {
    let since = support::rfc3339(now());
    let list = |query: &str| {
        let page = cluster
            .any()
            .get(&format!("/v1/runs?since={since}&{query}"));
        page.success().ok()?["items"].as_array().cloned()
    };
    eventually("a firing finishes", || {
        let newest = due(list("limit=1&state=succeeded,failed,lost,skipped,cancelled")?.first()?);
        let unfinished = list("limit=1000&state=pending,running")?;
        let asked = now();
        (unfinished.iter().all(|run| due(run) > asked)).then_some(newest)
    })
}

/// The calls by job, due time and shard, none of which came twice or early.
fn deliveries(receiver: &Receiver) -> BTreeMap<(String, i64, u64), Delivery> {
    let mut deliveries = BTreeMap::new();
    for call in receiver.calls() {
        assert!(call.arrived >= call.due(), "early: {call:?}");
        let key = (
            call.fact("job").to_owned(),
            call.due(),
            call.fact("shard").parse().unwrap(),
        );
        assert!(
            deliveries.insert(key, call.clone()).is_none(),
            "twice: {call:?}"
        );
    }
    deliveries
}

/// Checks the jobs' history up to `through` against the receiver: a due time each `step` with no
/// gap, each shard delivered unless it is on record as skipped or lost. Gives those two kinds of run.
fn account(
    cluster: &Cluster,
    receiver: &Receiver,
    jobs: usize,
    step: i64,
    through: i64,
) -> Vec<Value> {
    let mut exceptions = Vec::new();
    let histories: Vec<(String, Vec<Value>)> = (0..jobs)
        .map(|number| format!("j{number}"))
        .map(|job| {
            let runs = eventually("the runs finish", || {
                let runs: Vec<Value> = runs(cluster, &job)
                    .into_iter()
                    .rev()
                    .filter(|run| due(run) <= through)
                    .collect();
                if runs.iter().all(is_finished) && runs.last().map(due) == Some(through) {
                    Ok(runs)
                } else {
                    Err(runs)
                }
            });
            (job, runs)
        })
        .collect();
    let mut delivered: BTreeSet<_> = deliveries(receiver)
        .into_keys()
        .filter(|(_, due, _)| *due <= through)
        .collect();
    for (job, runs) in histories {
        let mut next = due(&runs[0]);
        for run in runs {
            assert_eq!(due(&run), next, "a gap before {run}");
            next += step * run["count"].as_i64().unwrap_or(1);
            for shard in run["shards"].as_array().unwrap() {
                let arrived =
                    delivered.remove(&(job.clone(), due(&run), shard["index"].as_u64().unwrap()));
                match shard["state"].as_str().unwrap() {
                    "succeeded" => assert!(arrived, "never arrived: {run}"),
                    "skipped" => assert!(!arrived, "skipped, yet it arrived: {run}"),
                    state => assert_eq!(state, "lost", "{run}"),
                }
            }
            if run["state"] != "succeeded" {
                exceptions.push(run);
            }
        }
    }
    assert!(
        delivered.is_empty(),
        "arrived, but not on record: {delivered:?}"
    );
    exceptions
}
