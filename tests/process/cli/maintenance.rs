//! `pause --all` and `resume --all`.

use support::{Cluster, Receiver, eventually, json, now};

use crate::cli::has;

#[test]
fn a_window_outlasts_its_leader_and_stops_only_its_own_jobs() {
    let (mut cluster, stopped, other) = (Cluster::start(3), Receiver::start(), Receiver::start());
    for (namespace, receiver) in [("default", &stopped), ("shop", &other)] {
        let job = json!({"every": "200ms", "http": {"url": receiver.url()}});
        let path = format!("/v1/jobs/tick?namespace={namespace}");
        cluster.any().put(&path, job).ok();
    }
    stopped.wait_for(1);
    let said = cluster.cli(&["pause", "--all"]).ok();
    let began = now();
    has(
        &said,
        &["Nothing starts in namespace default until `quorate resume --all"],
    );
    for command in [
        &["trigger", "tick", "--namespace", "default"][..],
        &["jobs"],
        &["cluster"],
        &["resume", "tick"],
    ] {
        has(
            &cluster.cli(command).output().stderr,
            &["warning: Nothing starts"],
        );
    }
    let mistyped = ["pause", "--all", "--namespace", "shpo", "--for", "100ms"];
    has(&cluster.cli(&mistyped).output().stderr, &["has no jobs"]);
    let leader = cluster.leader();
    cluster[leader].restart();
    cluster.wait_ready();
    other.wait_for(other.count() + 5);
    assert!(stopped.calls().iter().all(|call| call.due() <= began));
    has(
        &cluster.cli(&["why", "tick"]).ok(),
        &["the namespace's maintenance window"],
    );

    cluster.cli(&["pause", "--all", "--namespace", "*"]).ok();
    has(
        &cluster.cli(&["resume", "--all"]).fails(),
        &["the cluster's maintenance window"],
    );
    cluster
        .cli(&["pause", "--all", "--namespace", "*", "--for", "300ms"])
        .ok();
    eventually("the window ends by itself", || {
        stopped.calls().iter().any(|call| call.due() > began)
    });
    assert_eq!(cluster.any().get("/v1/pause").ok()["windows"], json!([]));
    has(
        &cluster.cli(&["audit"]).ok(),
        &["paused", "resumed", "(time limit)"],
    );
}
