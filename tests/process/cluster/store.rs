//! Timers and runs that have left memory: through restarts, transfers, backups and damage.

use std::fs;
use std::path::{Path, PathBuf};

use support::{Cluster, Node, Value, eventually, json};

use crate::cluster::restart::{SMALL_LOG, log_start};

const BATCH: usize = 200;

/// Makes a job with one finished run, and gives it timers until every live node has written some to
/// its store. Gives the number of timers.
fn fill(cluster: &Cluster) -> usize {
    cluster.apply("[[job]]\nname = 'remind'\nshell = 'echo hello'");
    cluster
        .any()
        .post("/v1/jobs/remind/trigger", json!({}))
        .ok();
    eventually("the run succeeds", || {
        cluster.any().get("/v1/jobs/remind/runs").json["items"][0]["state"] == "succeeded"
    });
    add_timers(cluster, 0)
}

/// Adds timers from that number on, until every live node has taken another checkpoint of them,
/// and then some that are only in the log.
fn add_timers(cluster: &Cluster, mut count: usize) -> usize {
    let mut put_batch = || {
        let timers: Value = (count..count + BATCH).map(timer).collect();
        eventually("the timers are put", || {
            let put = cluster.any().post("/v1/jobs/remind/timers", timers.clone());
            put.success()
        });
        count += BATCH;
    };
    put_batch();
    let first = cluster.any().get("/v1/cluster/digest").ok()["index"].as_u64();
    eventually("every node has purged the first of them", || {
        put_batch();
        let mut live = (0..cluster.nodes().len()).filter(|index| cluster[*index].is_live());
        live.all(|index| Some(log_start(cluster, index)) > first)
    });
    put_batch();
    count
}

fn timer(number: usize) -> Value {
    json!({ "key": format!("t{number:06}"), "in": "30d", "payload": format!("{number:0>64}") })
}

#[track_caller]
fn assert_holds(node: &Node, count: usize) {
    let mut timers = node.list("/v1/jobs/remind/timers?state=pending");
    timers.sort_by_key(|timer| timer["key"].to_string());
    assert_eq!(timers.len(), count);
    for (number, found) in timers.iter().enumerate() {
        assert_eq!(found["key"], timer(number)["key"]);
    }
    let first = node.get("/v1/jobs/remind/timers/t000000").ok();
    assert_eq!(first["payload"], timer(0)["payload"]);
    assert_eq!(node.list("/v1/jobs/remind/runs")[0]["state"], "succeeded");
}

fn assert_digests_agree(cluster: &Cluster) {
    let digests = eventually("the nodes are at one index", || {
        let digest = |node: &Node| node.get("/v1/cluster/digest").ok();
        let all = Vec::from_iter(cluster.live().map(digest));
        (all.iter().all(|each| each["index"] == all[0]["index"])).then_some(all)
    });
    assert!(
        digests
            .iter()
            .all(|each| each["digest"] == digests[0]["digest"])
    );
}

fn entries(folder: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(folder).unwrap();
    entries.map(|entry| entry.unwrap().path()).collect()
}

#[test]
fn a_restart_and_a_kill_after_checkpoints_keep_every_timer() {
    let mut cluster = Cluster::start_with(1, &format!("peers = []\n{SMALL_LOG}"));
    let count = fill(&cluster);
    assert!(cluster[0].terminate().success());
    cluster.start_all();
    assert_holds(&cluster[0], count);
    let count = add_timers(&cluster, count);
    cluster.kill_all();
    cluster.start_all();
    assert_holds(&cluster[0], count);
}

#[test]
fn a_wiped_node_and_one_left_behind_get_the_rows_back() {
    let mut cluster = Cluster::start_with(3, SMALL_LOG);
    let count = fill(&cluster);
    cluster[1].kill();
    fs::remove_dir_all(&cluster[1].data_dir).unwrap();
    cluster.start_all();
    assert_holds(&cluster[1], count);
    assert_digests_agree(&cluster);

    eventually("it votes again", || {
        cluster[1].get("/v1/cluster").json["tolerates"] == 1
    });
    cluster[2].kill();
    let stores = cluster[2].data_dir.join("store");
    let old = entries(&stores);
    let count = add_timers(&cluster, count);
    cluster.start_all();
    assert_holds(&cluster[2], count);
    eventually("a new store has replaced the old", || {
        let now = entries(&stores);
        now.len() == 1 && now != old
    });
    cluster.kill_all();
    cluster.start_all();
    assert_digests_agree(&cluster);
}

#[test]
fn a_backup_and_a_survivor_hold_the_rows() {
    let mut cluster = Cluster::start_with(1, &format!("peers = []\n{SMALL_LOG}"));
    let count = fill(&cluster);
    let report = cluster.cli(&["backup", "saved"]).ok();
    assert!(report.contains(" pending timers"), "{report}");
    cluster.kill_all();
    fs::rename(&cluster[0].data_dir, cluster.folder().join("survivor")).unwrap();
    for source in ["saved", "survivor"] {
        cluster
            .cli(&["restore", source, "--config", "n1.toml"])
            .ok();
        fs::rename(
            cluster.folder().join(source),
            cluster.folder().join(format!("{source}.moved")),
        )
        .unwrap();
        cluster.start_all();
        assert_holds(&cluster[0], count);
        cluster.kill_all();
        fs::remove_dir_all(&cluster[0].data_dir).unwrap();
    }
}

#[test]
fn damage_in_the_store_stops_its_node_with_advice_that_heals_it() {
    let mut cluster = Cluster::start_with(3, SMALL_LOG);
    let count = fill(&cluster);
    cluster[2].kill();
    let store = &entries(&cluster[2].data_dir.join("store"))[0];
    // A file starts with its first rows, which a start does not read.
    for path in entries(&store.join("queues/tables")) {
        let mut bytes = fs::read(&path).unwrap();
        if let Some(byte) = bytes.get_mut(60) {
            *byte ^= 1;
        }
        fs::write(path, bytes).unwrap();
    }
    cluster[2].start();
    eventually("it finds the damage", || {
        cluster[2].get("/v1/cluster/digest");
        cluster[2].log().contains("is damaged")
    });
    assert_eq!(cluster[2].wait().code(), Some(1));
    assert!(cluster[2].log().contains("move the data folder away"));

    fs::remove_dir_all(&cluster[2].data_dir).unwrap();
    cluster.start_all();
    assert_holds(&cluster[2], count);
}
