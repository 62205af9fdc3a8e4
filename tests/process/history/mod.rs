//! What a cluster remembers when its archive is short of room. A tiny `history_bytes` stands in for
//! thousands of busy jobs.

mod archive;
mod audit;
mod promises;

use support::{Cluster, Node, Receiver, Value, eventually, json};

const TIGHT: &str = "history_bytes = '1KiB'";

/// Creates an HTTP job whose every attempt has a kibibyte of output, and gives its far end.
fn noisy_job(cluster: &Cluster, name: &str) -> Receiver {
    let receiver = Receiver::start();
    receiver.set_body(&"x".repeat(1024));
    let job = json!({"http": {"url": receiver.url()}});
    cluster.any().put(&format!("/v1/jobs/{name}"), job).ok();
    receiver
}

/// Timers with the same fields, whose keys are the prefix and a number.
fn timers(prefix: &str, count: usize, fields: Value) -> Value {
    let timer = |number| {
        let mut timer = fields.clone();
        timer["key"] = json!(format!("{prefix}{number}"));
        timer
    };
    (0..count).map(timer).collect()
}

/// Waits until the job has no timer that is pending, and no run that is unfinished.
#[track_caller]
fn wait_idle(node: &Node, job: &str) {
    eventually(&format!("{job} is idle"), || {
        let status = &node.get(&format!("/v1/jobs/{job}")).ok()["status"];
        let unfinished = node.list(&format!("/v1/jobs/{job}/runs?state=pending,running"));
        status["pending_timers"] == 0 && unfinished.is_empty()
    });
}

fn metric(node: &Node, name: &str) -> u64 {
    let page = node.get("/metrics").text;
    let value = (page.lines()).find_map(|line| line.strip_prefix(name)?.strip_prefix(' '));
    value.unwrap().parse().unwrap()
}

/// Waits until the job is idle, and the archive has shrunk to a budget of this many bytes.
#[track_caller]
fn wait_trimmed(node: &Node, job: &str, budget: u64) {
    wait_idle(node, job);
    eventually("the archive is within its budget", || {
        metric(node, "quorate_history_budget_bytes") == budget
            && metric(node, "quorate_history_bytes") <= budget
    });
}

/// Fires timers of a noisy job under `TIGHT`, until its history has given up runs.
#[track_caller]
fn overflow(node: &Node, job: &str) {
    let path = format!("/v1/jobs/{job}");
    let fillers = timers("filler-", 100, json!({"in": "0s"}));
    node.post(&format!("{path}/timers"), fillers).ok();
    wait_trimmed(node, job, 1024);
    assert!(node.get(&format!("{path}/runs")).ok()["complete_since"].is_string());
}
