//! Timers.

use quorate_model::limits;
use support::{Cluster, Receiver, Value, eventually, json};

use crate::api::{problem, reaches, text};

#[test]
fn a_timer_moves_and_a_cancel_says_which_came_first() {
    let (cluster, receiver) = (Cluster::start(1), Receiver::start());
    let node = cluster.any();
    node.put("/v1/jobs/remind", json!({"http": {"url": receiver.url()}}))
        .ok();
    let path = "/v1/jobs/remind/timers/acme%2F%E4%BC%9A%20%3F%25";
    let put = node.put(
        path,
        json!({"at": "2099-01-01T08:00:00+08:00", "payload": "hi", "version": 2}),
    );
    assert_eq!(
        (put.status, text(&put.json["key"]), text(&put.json["at"])),
        (201, "acme/会 ?%", "2099-01-01T00:00:00Z")
    );
    assert_eq!(node.get(&path.replace("%2F", "/")).ok(), put.json);
    assert_eq!(
        node.put(path, json!({"in": "0s", "version": 1})).ok(),
        put.json
    );
    assert_eq!(
        node.delete(&format!("{path}?version=1")).ok()["state"],
        "pending"
    );
    assert_eq!(node.delete(path).ok()["state"], "cancelled");

    assert_eq!(
        node.put(path, json!({"in": "0s", "payload": "now", "version": 3}))
            .status,
        200
    );
    assert_eq!(receiver.wait_for(1)[0].body, "now");
    let fired = node.delete(path).ok();
    assert_eq!(fired["state"], "fired");
    let run = reaches(
        node,
        &format!("/v1/runs/{}", text(&fired["run"])),
        "succeeded",
    );
    assert_eq!(
        [
            &run["timer"],
            &run["timer_version"],
            &run["shards"][0]["attempts"][0]["http_status"]
        ],
        [&fired["key"], &json!(3), &json!(200)]
    );
    problem(
        node.delete("/v1/jobs/remind/timers/unknown"),
        404,
        "not_found",
    );
    assert_eq!(
        problem(
            node.put(path, json!({"key": "other", "in": "1s"})),
            422,
            "invalid"
        )["field"],
        "key"
    );
}

#[test]
fn a_delayed_put_of_version_zero_does_not_undo_a_move() {
    let cluster = Cluster::start(1);
    let (node, path) = (cluster.any(), "/v1/jobs/remind/timers/m");
    node.put("/v1/jobs/remind", json!({"shell": "true"})).ok();
    let moved = node.put(path, json!({"in": "2d", "version": 1})).ok();
    assert_eq!(
        node.put(path, json!({"in": "1d", "version": 0})).ok(),
        moved
    );
}

#[test]
fn timers_are_loaded_listed_and_cancelled_in_bulk() {
    let cluster = Cluster::start(1);
    let (node, path) = (cluster.any(), "/v1/jobs/remind/timers");
    node.put("/v1/jobs/remind", json!({"shell": "true"})).ok();
    let timers = |tenant: &str, count| {
        (0..count)
            .map(|n| json!({"key": format!("{tenant}/{n}"), "at": "2099-01-01T00:00:00Z"}))
            .collect::<Value>()
    };
    let many = limits::TIMERS_PER_STEP + 500;
    assert_eq!(node.post(path, timers("a", many)).ok()["created"], many);
    assert_eq!(node.post(path, timers("a", many)).ok()["unchanged"], many);
    node.post(path, timers("b", 3)).ok();
    problem(
        node.post(path, timers("c", limits::TIMERS_PER_REQUEST + 1)),
        413,
        "too_large",
    );
    let bad = problem(
        node.post(path, json!([{"key": "c/1", "in": "1h"}, {"key": "c/2"}])),
        422,
        "invalid",
    );
    assert_eq!([&bad["index"], &bad["field"]], [&json!(1), &json!("at")]);
    assert_eq!(
        node.get("/v1/jobs/remind").ok()["status"]["pending_timers"],
        many + 3
    );

    for query in ["", "?prefix="] {
        problem(node.delete(&format!("{path}{query}")), 422, "invalid");
    }
    assert_eq!(
        node.delete(&format!("{path}?prefix=a/")).ok()["count"],
        many
    );
    assert_eq!(
        ["prefix=a/", "state=pending"].map(|query| node.list(&format!("{path}?{query}")).len()),
        [many, 3]
    );
}

#[test]
fn failed_timers_are_replayed_by_prefix() {
    let (cluster, receiver) = (Cluster::start(1), Receiver::start());
    let node = cluster.any();
    receiver.set_status(503);
    node.put("/v1/jobs/remind", json!({"http": {"url": receiver.url()}}))
        .ok();
    node.post(
        "/v1/jobs/remind/timers",
        json!([{"key": "a/1", "in": "0s"}, {"key": "b/1", "in": "0s"}]),
    )
    .ok();
    let runs = |state| node.list(&format!("/v1/jobs/remind/runs?state={state}"));
    eventually("both have failed", || runs("failed").len() == 2);
    receiver.set_status(200);
    assert_eq!(
        node.post("/v1/jobs/remind/replay", json!({"prefix": "a/"}))
            .ok()["count"],
        1
    );
    assert_eq!(
        eventually("one has succeeded", || runs("succeeded").pop())["timer"],
        "a/1"
    );
}

#[test]
fn a_recurring_timer_takes_its_jobs_zone_and_fires_until_it_is_cancelled() {
    let (cluster, receiver) = (Cluster::start(1), Receiver::start());
    let node = cluster.any();
    let job = json!({"timezone": "Asia/Tokyo", "http": {"url": receiver.url()}});
    node.put("/v1/jobs/remind", job).ok();
    let timers = json!([
        {"key": "own", "cron": "0 0 9 1 1 ? 2099", "timezone": "+01:00"},
        {"key": "jobs", "cron": "0 0 9 1 1 ? 2099"},
        {"key": "over", "cron": "* * * * * *", "expires": "2020-01-01T00:00:00Z"},
    ]);
    assert_eq!(
        node.post("/v1/jobs/remind/timers", timers).ok()["created"],
        3
    );
    for (key, timezone, at) in [
        ("own", "+01:00", "2099-01-01T08:00:00Z"),
        ("jobs", "Asia/Tokyo", "2099-01-01T00:00:00Z"),
    ] {
        let timer = node.get(&format!("/v1/jobs/remind/timers/{key}")).ok();
        assert_eq!(
            [&timer["cron"], &timer["timezone"], &timer["at"]],
            ["0 0 9 1 1 ? 2099", timezone, at]
        );
    }

    let path = "/v1/jobs/remind/timers/often";
    let put = node.put(path, json!({"cron": "* * * * * *", "payload": "hi"}));
    assert_eq!(
        (put.status, text(&put.json["timezone"])),
        (201, "Asia/Tokyo")
    );
    let calls = receiver.wait_for(2);
    assert!(calls.iter().all(|call| call.body == "hi"));
    assert!(calls[0].due() < calls[1].due());
    assert_eq!(node.get(path).ok()["state"], "pending");
    assert_eq!(node.delete(path).ok()["state"], "cancelled");
    assert_eq!(
        node.get("/v1/jobs/remind/timers/over").ok()["state"],
        "expired"
    );

    let bad = json!([{"key": "a", "in": "1h"}, {"key": "b", "cron": "@daily", "expires": "1h"}]);
    let refused = problem(node.post("/v1/jobs/remind/timers", bad), 422, "invalid");
    assert_eq!(
        [&refused["index"], &refused["field"]],
        [&json!(1), &json!("expires")]
    );
    problem(
        node.put("/v1/jobs/absent/timers/a", json!({"cron": "@daily"})),
        404,
        "not_found",
    );
}
