//! Nodes die, and every due time still runs once.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeInclusive;

use support::{Cluster, Receiver, Value, eventually, json, now};

use crate::cluster::{account, between_firings, deliveries, due, put_jobs};

/// Kills a node between firings. On a busy machine the next firing may begin first, so it gives the
/// due times whose attempts the kill could have caught: as a rule, none.
fn kill(cluster: &mut Cluster, index: usize) -> RangeInclusive<i64> {
    let finished = between_firings(cluster);
    cluster[index].kill();
    finished + 1..=now()
}

fn assert_only_caught(exceptions: Vec<Value>, kills: &[RangeInclusive<i64>]) {
    for run in exceptions {
        assert!(
            run["state"] == "lost" && kills.iter().any(|caught| caught.contains(&due(&run))),
            "{run}"
        );
    }
}

/// Waits for two whole firings in a row, due from now on, whose shards ran on just these nodes.
fn runs_on(receiver: &Receiver, shards: usize, nodes: &[&str]) {
    let since = now();
    eventually(&format!("the job runs on {nodes:?}"), || {
        let mut firings = BTreeMap::<i64, Vec<String>>::new();
        for call in deliveries(receiver)
            .into_values()
            .filter(|call| call.due() > since)
        {
            firings
                .entry(call.due())
                .or_default()
                .push(call.fact("worker").to_owned());
        }
        let wanted: BTreeSet<&str> = nodes.iter().copied().collect();
        let fits = |workers: &Vec<String>| {
            workers.len() == shards && wanted == workers.iter().map(|name| &**name).collect()
        };
        let fitting: Vec<bool> = firings.values().map(fits).collect();
        fitting
            .windows(2)
            .any(|pair| pair == [true, true])
            .then_some(())
            .ok_or(firings)
    });
}

#[test]
fn shards_leave_a_dead_node_and_spread_again_when_it_returns() {
    let (mut cluster, receiver) = (Cluster::start(3), Receiver::start());
    let cities = ["Beijing", "Shanghai", "Guangzhou"];
    put_jobs(
        &cluster,
        &receiver,
        1,
        json!({ "cron": "0/2 * * * * ?", "shards": cities }),
    );
    runs_on(&receiver, 3, &["n1", "n2", "n3"]);
    let caught = kill(&mut cluster, 1);
    runs_on(&receiver, 3, &["n1", "n3"]);
    cluster.start_all();
    runs_on(&receiver, 3, &["n1", "n2", "n3"]);
    assert_only_caught(
        account(&cluster, &receiver, 1, 2000, between_firings(&cluster)),
        &[caught],
    );
    for ((_, _, shard), call) in deliveries(&receiver) {
        assert_eq!(
            (call.fact("shard-param"), call.fact("shards")),
            (cities[shard as usize], "3")
        );
    }
}

#[test]
fn the_next_oldest_takes_over_and_keeps_the_job() {
    let (mut cluster, receiver) = (Cluster::start(3), Receiver::start());
    // Workers that start together may share a millisecond.
    for index in [1, 2] {
        cluster[index].restart();
        let before = now();
        eventually("the new process joins", || {
            let workers = cluster[0].get("/v1/workers").success().ok()?;
            (support::millis(workers["items"][index]["since"].as_str()?) >= before).then_some(())
        });
    }
    put_jobs(
        &cluster,
        &receiver,
        1,
        json!({ "every": "1s", "placement": "oldest" }),
    );
    runs_on(&receiver, 1, &["n1"]);
    let caught = kill(&mut cluster, 0);
    runs_on(&receiver, 1, &["n2"]);
    cluster.start_all();
    runs_on(&receiver, 1, &["n2"]);
    assert_only_caught(
        account(&cluster, &receiver, 1, 1000, between_firings(&cluster)),
        &[caught],
    );
}

#[test]
fn a_hundred_jobs_a_second_arrive_once_each_through_leader_kills() {
    let (mut cluster, receiver) = (Cluster::start(3), Receiver::start());
    put_jobs(&cluster, &receiver, 100, json!({ "every": "1s" }));
    let mut caught = Vec::new();
    for _ in 0..4 {
        let leader = cluster.leader();
        caught.push(kill(&mut cluster, leader));
        between_firings(&cluster);
        cluster.start_all();
    }
    assert_only_caught(
        account(&cluster, &receiver, 100, 1000, between_firings(&cluster)),
        &caught,
    );
}

#[test]
fn a_frozen_leader_is_replaced_and_repeats_nothing_when_it_wakes() {
    let (mut cluster, receiver) = (Cluster::start(3), Receiver::start());
    put_jobs(
        &cluster,
        &receiver,
        10,
        json!({ "every": "1s", "overlap": "allow" }),
    );
    let (leader, finished) = (cluster.leader(), between_firings(&cluster));
    cluster[leader].freeze();
    let caught = finished + 1..=now();
    between_firings(&cluster);
    cluster[leader].thaw();
    cluster.wait_ready();
    assert_only_caught(
        account(&cluster, &receiver, 10, 1000, between_firings(&cluster)),
        &[caught],
    );
}

#[test]
fn a_rolling_restart_loses_nothing() {
    let (mut cluster, receiver) = (Cluster::start(3), Receiver::start());
    receiver.set_delay(std::time::Duration::from_millis(300));
    put_jobs(
        &cluster,
        &receiver,
        10,
        json!({ "every": "500ms", "grace": "5m" }),
    );
    for _ in 0..3 {
        receiver.wait_for(receiver.count() + 20);
        let leader = cluster.leader();
        assert!(cluster[leader].terminate().success());
        cluster.start_all();
    }
    assert_eq!(
        account(&cluster, &receiver, 10, 500, now() / 500 * 500),
        Vec::<Value>::new()
    );
}
