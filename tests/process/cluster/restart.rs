//! What was acknowledged is on disk, in the log or in a snapshot.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;

use support::{Cluster, Receiver, eventually, json, now};

use crate::cluster::{account, between_firings, put_jobs};

pub(super) const SMALL_LOG: &str = "snapshot_log_bytes = 65536";

/// Creates jobs one by one, through each live node in turn.
fn create(cluster: &Cluster, names: std::ops::Range<usize>) {
    let nodes: Vec<_> = cluster.live().collect();
    for number in names {
        let job = json!({ "cron": "0 0 1 1 *", "shell": format!(": {}", "x".repeat(4000)) });
        let node = nodes[number % nodes.len()];
        eventually("the job is acknowledged", || {
            node.put(&format!("/v1/jobs/idle{number}"), job.clone())
                .success()
        });
    }
}

fn survives_killing_all(mut cluster: Cluster, before_kill: impl Fn(&Cluster)) {
    let receiver = Receiver::start();
    put_jobs(
        &cluster,
        &receiver,
        10,
        json!({ "every": "500ms", "grace": "1s" }),
    );
    create(&cluster, 0..60);
    between_firings(&cluster);
    before_kill(&cluster);
    create(&cluster, 60..63);
    cluster.kill_all();
    let killed = now();
    eventually("the gap is longer than the grace", || now() > killed + 2500);
    cluster.start_all();
    for node in cluster.nodes() {
        assert_eq!(node.list("/v1/jobs").len(), 73);
    }
    let exceptions = account(&cluster, &receiver, 10, 500, between_firings(&cluster));
    assert!(
        exceptions
            .iter()
            .filter(|run| run["state"] == "skipped")
            .count()
            >= 10
    );
}

#[test]
fn everything_survives_killing_all_nodes() {
    survives_killing_all(Cluster::start(3), |_| {});
}

#[test]
fn everything_survives_killing_a_cluster_of_one() {
    survives_killing_all(Cluster::start_with(1, "peers = []"), |_| {});
}

#[test]
fn a_start_does_not_sync_the_whole_host() {
    let mut cluster = Cluster::prepare(1, |_| String::new());
    let folder = cluster.folder().to_owned();
    cluster.write("sync", "#!/bin/sh\n: >\"$0.ran\"\n");
    fs::set_permissions(folder.join("sync"), Permissions::from_mode(0o755)).unwrap();
    // The first start makes the log, and the second opens it.
    for _ in 0..2 {
        let command = cluster[0].command().env("PATH", &folder);
        cluster[0].start_as(command);
        cluster.wait_ready();
        cluster[0].kill();
    }
    assert!(!folder.join("sync.ran").exists());
}

#[test]
fn everything_survives_killing_all_nodes_after_the_log_was_purged() {
    survives_killing_all(Cluster::start_with(3, SMALL_LOG), |cluster| {
        eventually("every node has purged its log", || {
            (0..3).all(|index| log_start(cluster, index) > 20)
        });
    });
}

#[test]
fn a_follower_that_needs_a_snapshot_catches_up_and_can_lead() {
    let (mut cluster, receiver) = (Cluster::start_with(3, SMALL_LOG), Receiver::start());
    let behind = cluster.follower();
    cluster[behind].kill();
    put_jobs(&cluster, &receiver, 10, json!({ "every": "500ms" }));
    create(&cluster, 0..60);
    eventually("the others have purged what it lacks", || {
        (0..3).all(|index| index == behind || log_start(&cluster, index) > 40)
    });
    cluster.start_all();
    eventually("it leads", || {
        cluster
            .any()
            .post(
                "/v1/cluster/transfer",
                json!({ "to": cluster[behind].name }),
            )
            .success()
    });
    assert_eq!(cluster[behind].list("/v1/jobs").len(), 70);
    assert!(account(&cluster, &receiver, 10, 500, between_firings(&cluster)).is_empty());
}

#[test]
fn nodes_found_a_cluster_in_any_order_and_say_whom_they_wait_for() {
    let mut cluster = Cluster::prepare(3, |_| String::new());
    cluster[2].start();
    let missing = cluster[0].raft.address().to_string();
    eventually("it names a missing peer", || {
        cluster[2]
            .log()
            .lines()
            .any(|line| line.contains("waiting") && line.contains(&missing))
    });
    assert_eq!(cluster[2].get("/health").status, 503);
    cluster[0].start();
    cluster.start_all();
    let nodes = cluster.any().get("/v1/cluster").ok()["nodes"].take();
    assert_eq!(
        nodes
            .as_array()
            .unwrap()
            .iter()
            .filter(|node| node["role"] == "voter")
            .count(),
        3
    );
}

/// The index of the first entry in a node's log.
pub(super) fn log_start(cluster: &Cluster, index: usize) -> u64 {
    cluster[index].get("/v1/cluster").json["nodes"][index]["log_start"]
        .as_u64()
        .unwrap_or(0)
}
