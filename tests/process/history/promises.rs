//! Spent timers, cancels, versions, idempotency keys and failures outlast the runs that history gives up.

use support::{Cluster, Node, Value, eventually, json, now, rfc3339};

use crate::cli::has;
use crate::history::{TIGHT, noisy_job, overflow, timers, wait_idle, wait_trimmed};

const TIMERS: &str = "/v1/jobs/remind/timers";

#[track_caller]
fn assert_changes_nothing(node: &Node, timers: Value) {
    let count = timers.as_array().unwrap().len();
    let counts = json!({"created": 0, "updated": 0, "unchanged": count});
    assert_eq!(node.post(TIMERS, timers).ok(), counts);
    wait_idle(node, "remind");
}

#[test]
fn a_repeated_request_sends_no_timer_twice_whichever_node_takes_it() {
    let cluster = Cluster::start_with(3, TIGHT);
    let receiver = noisy_job(&cluster, "remind");
    let fields = json!({"at": rfc3339(now()), "version": 1, "expires": "1h"});
    let request = timers("order-", 100, fields);
    cluster[0].post(TIMERS, request.clone()).ok();
    overflow(&cluster[0], "remind");
    for node in cluster.nodes() {
        assert_changes_nothing(node, request.clone());
    }
    assert_eq!(receiver.count(), 200);
}

#[test]
fn a_delayed_put_undoes_neither_a_cancel_nor_a_newer_version() {
    let cluster = Cluster::start_with(1, TIGHT);
    let (node, receiver) = (cluster.any(), noisy_job(&cluster, "remind"));
    let booking = timers("off-", 1000, json!({"at": "2099-01-01T00:00:00Z"}));
    node.post(TIMERS, booking.clone()).ok();
    assert_eq!(
        node.delete(&format!("{TIMERS}?prefix=off-")).ok()["count"],
        1000
    );
    node.post(
        TIMERS,
        timers("moved-", 50, json!({"in": "0s", "version": 2})),
    )
    .ok();
    overflow(node, "remind");

    assert_changes_nothing(node, booking);
    assert_changes_nothing(
        node,
        timers("moved-", 50, json!({"in": "1h", "version": 1})),
    );
    assert_eq!(receiver.count(), 150);
}

#[test]
fn a_repeated_trigger_makes_no_second_run_even_once_the_first_is_gone() {
    let cluster = Cluster::start_with(1, TIGHT);
    let (node, receiver) = (cluster.any(), noisy_job(&cluster, "remind"));
    let trigger = |key: &str| {
        node.call(
            "POST",
            "/v1/jobs/remind/trigger",
            &[("Idempotency-Key", key)],
            None,
        )
    };
    let first = trigger("once").ok()["id"].as_str().unwrap().to_owned();
    for other in 0..40 {
        trigger(&other.to_string()).ok();
    }
    overflow(node, "remind");
    assert_eq!(node.get(&format!("/v1/runs/{first}")).status, 404);

    let again = trigger("once");
    assert_eq!(again.status, 409);
    has(&again.text, &[&format!("made run {first}")]);
    wait_idle(node, "remind");
    assert_eq!(receiver.count(), 141);
}

#[test]
fn a_replay_takes_every_timer_that_failed() {
    let cluster = Cluster::start_with(1, TIGHT);
    let (node, receiver) = (cluster.any(), noisy_job(&cluster, "remind"));
    receiver.set_status(500);
    node.post(TIMERS, timers("order-", 300, json!({"in": "0s"})))
        .ok();
    wait_trimmed(node, "remind", 1024);

    receiver.set_status(200);
    has(
        &cluster.cli(&["timer", "replay", "remind"]).ok(),
        &["Replaying 300 timers."],
    );
    receiver.wait_for(600);
}

#[test]
fn loading_a_file_again_sends_nothing_twice() {
    let cluster = Cluster::start_with(1, TIGHT);
    let (node, receiver) = (cluster.any(), noisy_job(&cluster, "remind"));
    let at = rfc3339(now());
    let rows = String::from_iter((0..500).map(|key| format!("order-{key},{at}\n")));
    cluster.write("timers.csv", format!("key,at\n{rows}"));
    let load = || cluster.cli(&["timer", "load", "remind", "timers.csv"]).ok();
    load();
    wait_trimmed(node, "remind", 1024);
    has(&load(), &["500 unchanged"]);
    wait_idle(node, "remind");
    assert_eq!(receiver.count(), 500);
}

#[test]
fn a_fired_timer_that_has_lost_its_fraction_of_a_second_is_the_same_timer() {
    let cluster = Cluster::start(1);
    let (node, receiver) = (cluster.any(), noisy_job(&cluster, "remind"));
    let second = now() / 1000 * 1000 - 2000;
    let at = |millis| json!([{"key": "tea", "at": rfc3339(millis)}]);
    node.post(TIMERS, at(second + 400)).ok();
    wait_idle(node, "remind");
    assert_changes_nothing(node, at(second));
    assert_eq!(receiver.count(), 1);

    assert_eq!(node.post(TIMERS, at(second + 1400)).ok()["updated"], 1);
    receiver.wait_for(2);
}

#[test]
fn a_cancel_with_a_version_stands_against_the_put_that_it_overtook() {
    let cluster = Cluster::start(1);
    let (node, receiver) = (cluster.any(), noisy_job(&cluster, "remind"));
    let timer = |verb, options: &[&str]| {
        cluster.cli(&[&["timer", verb, "remind", "tea"], options].concat())
    };
    has(&timer("cancel", &[]).fails(), &["has no timer"]);
    has(
        &timer("cancel", &["--version", "2"]).ok(),
        &["is cancelled"],
    );
    has(
        &timer("put", &["--in", "0s", "--version", "1"]).fails(),
        &["newer version 2"],
    );
    assert_changes_nothing(node, json!([{"key": "tea", "in": "0s", "version": 2}]));
    assert_eq!(receiver.count(), 0);

    timer("put", &["--in", "0s", "--version", "3"]).ok();
    assert_eq!(receiver.wait_for(1)[0].fact("timer-version"), "3");
}

#[test]
fn cancelling_an_expired_timer_of_a_paused_job_raises_its_version() {
    let cluster = Cluster::start(1);
    let (node, receiver) = (cluster.any(), noisy_job(&cluster, "remind"));
    let path = format!("{TIMERS}/tea");
    cluster.cli(&["pause", "remind"]).ok();
    node.put(&path, json!({"in": "0s", "expires": "100ms", "version": 1}))
        .ok();
    eventually("it expires", || node.get(&path).ok()["state"] == "expired");
    assert_eq!(node.delete(&format!("{path}?version=5")).ok()["version"], 5);
    let stale = node
        .put(&path, json!({"at": rfc3339(now() - 5000), "version": 3}))
        .ok();
    assert_eq!(stale["version"], 5);

    cluster.cli(&["resume", "remind"]).ok();
    wait_idle(node, "remind");
    assert_eq!(receiver.count(), 0);
}
