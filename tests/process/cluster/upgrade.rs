//! What the release of format 1 left behind opens whole.
//!
//! That release made all three parts of `nodes.tar.gz`. Each node is named `n1`, and was killed.
//!
//! | Part | Is |
//! |---|---|
//! | `folder` | a cluster of one. Its snapshot has the timers `t00000` to `t00199`, and its log puts those up to `t00299` and cancels the first |
//! | `backup` | a backup of the same state |
//! | `member` | one node of three, with a log and no snapshot |

use std::fs;
use std::process::Command;

use support::{Cluster, Node, eventually, json};

use crate::cluster::restart::{SMALL_LOG, log_start};

/// A node that has not started, with the three parts beside its file.
fn unpack() -> Cluster {
    let cluster = Cluster::prepare(1, |_| format!("peers = []\n{SMALL_LOG}"));
    let archive = concat!(
        env!("CARGO_MANIFEST_DIR"),
        "/tests/data/format-1/nodes.tar.gz"
    );
    let mut tar = Command::new("tar");
    tar.args(["-xzf", archive]).current_dir(cluster.folder());
    assert!(tar.status().unwrap().success());
    fs::create_dir_all(cluster[0].data_dir.parent().unwrap()).unwrap();
    cluster
}

#[track_caller]
fn assert_whole(node: &Node) {
    assert_eq!(node.list("/v1/jobs").len(), 2);
    assert_eq!(node.list("/v1/tokens")[0]["name"], "reader");
    let timers = node.list("/v1/jobs/remind/timers?state=pending");
    let keys = timers.iter().map(|timer| timer["key"].as_str().unwrap());
    assert!(keys.eq((1..300).map(|number| format!("t{number:05}"))));
    for number in [1, 299] {
        let timer = node.get(&format!("/v1/jobs/remind/timers/t{number:05}"));
        assert_eq!(timer.ok()["payload"], format!("payload {number}"));
    }
}

#[test]
fn a_folder_of_format_1_opens_whole_before_and_after_its_first_checkpoint() {
    let mut cluster = unpack();
    fs::rename(cluster.folder().join("folder"), &cluster[0].data_dir).unwrap();
    for _ in 0..2 {
        cluster.start_all();
        assert_whole(&cluster[0]);
        cluster.kill_all();
    }
    cluster.start_all();
    let converted = cluster[0].get("/v1/cluster/digest").ok()["index"].as_u64();
    let mut turn = 0;
    eventually("the log of format 1 is purged", || {
        turn += 1;
        let job = json!({ "shell": format!(": {turn} {}", "x".repeat(4000)) });
        cluster[0].put("/v1/jobs/report", job).ok();
        Some(log_start(&cluster, 0)) > converted
    });
    cluster.kill_all();
    cluster.start_all();
    assert_whole(&cluster[0]);
}

#[test]
fn a_backup_and_a_survivor_of_format_1_are_restored_whole() {
    for source in ["backup", "folder"] {
        let mut cluster = unpack();
        let report = cluster
            .cli(&["restore", source, "--config", "n1.toml"])
            .ok();
        assert!(report.contains("2 jobs and 299 pending timers"), "{report}");
        assert!(!cluster.folder().join("folder/store").exists());
        cluster.start_all();
        assert_whole(&cluster[0]);
    }
}

#[test]
fn a_member_that_has_not_converted_answers_nothing_from_its_state() {
    let mut cluster = unpack();
    fs::rename(cluster.folder().join("member"), &cluster[0].data_dir).unwrap();
    cluster[0].start();
    let node = &cluster[0];
    eventually("it lists its members", || {
        node.get("/v1/cluster").json["nodes"][2]["name"] == "n3"
    });
    let issued = format!("Bearer quorate_token_{}", "0".repeat(64));
    let calls = [
        ("/v1/jobs?stale=true", &[][..]),
        ("/v1/jobs/remind?stale=true", &[]),
        ("/v1/cluster/digest", &[]),
        ("/v1/backup", &[]),
        ("/v1/cluster", &[("Authorization", &*issued)]),
    ];
    std::thread::scope(|scope| {
        for (path, headers) in calls {
            scope.spawn(move || {
                let answer = node.call("GET", path, headers, None);
                assert_eq!(
                    (answer.status, &answer.json["code"]),
                    (503, &json!("no_quorum")),
                    "{path}"
                );
            });
        }
    });
    assert!(!node.data_dir.join("snapshot").exists());
}
