//! Commands end with their run, and with their node.

use std::fs;

use support::{Cluster, Signal, Value, eventually, json};

use crate::cluster::is_finished;

/// A shell with a child, both deaf to TERM. Gives its run, and their process ids.
fn start_stubborn(cluster: &Cluster, fields: Value) -> (String, Vec<String>) {
    let mut job = fields;
    job["dir"] = json!(cluster.folder());
    job["shell"] =
        json!("trap '' TERM; sleep 600 & echo $$ $! > new; mv new pids$QUORATE_ATTEMPT; wait");
    eventually("the job is applied", || {
        cluster.any().put("/v1/jobs/j", job.clone()).success()
    });
    let trigger = || {
        cluster
            .any()
            .call(
                "POST",
                "/v1/jobs/j/trigger",
                &[("Idempotency-Key", "once")],
                None,
            )
            .success()
    };
    let run = eventually("it is triggered", trigger)["id"]
        .as_str()
        .unwrap()
        .to_owned();
    (run, pids(cluster, 1))
}

fn pids(cluster: &Cluster, attempt: u32) -> Vec<String> {
    let text = eventually("it starts", || {
        fs::read_to_string(cluster.folder().join(format!("pids{attempt}")))
    });
    text.split_whitespace().map(String::from).collect()
}

/// A zombie counts as dead: whether it is reaped is up to the host's init.
fn are_dead(pids: &[String]) -> bool {
    pids.iter().all(|pid| {
        fs::read_to_string(format!("/proc/{pid}/stat")).map_or(true, |stat| stat.contains(") Z "))
    })
}

fn finished(cluster: &Cluster, run: &str) -> Value {
    eventually("the run finishes", || {
        cluster
            .any()
            .get(&format!("/v1/runs/{run}"))
            .success()
            .ok()
            .filter(is_finished)
    })
}

fn node_of(cluster: &Cluster, run: &str) -> usize {
    let run = eventually("the run is read", || {
        cluster.any().get(&format!("/v1/runs/{run}")).success()
    });
    cluster.index_of(run["shards"][0]["attempts"][0]["worker"].as_str().unwrap())
}

#[test]
fn cancelling_kills_a_group_that_ignores_term() {
    let cluster = Cluster::start(3);
    let (run, pids) = start_stubborn(&cluster, json!({ "retries": 3 }));
    eventually("it is cancelled", || {
        cluster
            .any()
            .post(&format!("/v1/runs/{run}/cancel"), json!({}))
            .success()
    });
    let run = finished(&cluster, &run);
    assert_eq!(
        (
            &run["state"],
            run["shards"][0]["attempts"].as_array().unwrap().len()
        ),
        (&json!("cancelled"), 1)
    );
    eventually("the group is dead", || are_dead(&pids));
}

#[test]
fn commands_die_with_their_node_and_the_attempt_is_lost() {
    let mut cluster = Cluster::start(3);
    let (run, pids) = start_stubborn(&cluster, json!({ "lease": "3s" }));
    let node = node_of(&cluster, &run);
    cluster[node].kill();
    eventually("the group is dead", || are_dead(&pids));
    let run = finished(&cluster, &run);
    assert_eq!(
        (&run["state"], &run["reason"]),
        (&json!("lost"), &json!("worker_lost"))
    );
}

#[test]
fn a_frozen_nodes_command_is_dead_before_its_failover_starts() {
    let mut cluster = Cluster::start(3);
    let (run, first) = start_stubborn(&cluster, json!({ "lease": "4s", "failover": true }));
    let node = node_of(&cluster, &run);
    cluster[node].freeze();
    pids(&cluster, 2);
    assert!(are_dead(&first));
}

#[test]
fn a_node_that_is_stopped_hands_over_and_waits_for_its_command() {
    let mut cluster = Cluster::start(3);
    let job = json!({ "placement": "every", "dir": cluster.folder(), "shell": "touch $QUORATE_WORKER; until [ -e go ]; do sleep 0.05; done" });
    eventually("the job is applied", || {
        cluster.any().put("/v1/jobs/j", job.clone()).success()
    });
    let run = cluster.cli(&["trigger", "j", "--json"]).json()["id"]
        .as_str()
        .unwrap()
        .to_owned();
    eventually("it runs everywhere", || {
        cluster
            .nodes()
            .iter()
            .all(|node| cluster.folder().join(&node.name).exists())
    });
    let leader = cluster.leader();
    cluster[leader].signal(Signal::SIGTERM);
    eventually("another leads", || cluster.leader() != leader);
    let waiting = format!("waiting for 1 attempt: j (run {run}, shard ");
    eventually("it says what it waits for", || {
        cluster[leader].log().contains(&waiting)
    });
    cluster.write("go", "");
    assert!(cluster[leader].wait().success());
    assert_eq!(finished(&cluster, &run)["state"], "succeeded");
}

#[test]
fn a_result_outlives_a_stop_of_the_whole_cluster() {
    let mut cluster = Cluster::start(3);
    let shell = "echo $$ > new; mv new pids1; until [ -e go ]; do sleep 0.05; done; echo done";
    let job = json!({ "dir": cluster.folder(), "shell": shell, "lease": "5m" });
    eventually("the job is applied", || {
        cluster.any().put("/v1/jobs/j", job.clone()).success()
    });
    let run = cluster.cli(&["trigger", "j", "--json"]).json();
    let run = run["id"].as_str().unwrap();
    pids(&cluster, 1);
    let busy = node_of(&cluster, run);
    cluster[busy].signal(Signal::SIGTERM);
    for idle in (0..3).filter(|node| *node != busy) {
        assert!(cluster[idle].terminate().success());
    }
    cluster.write("go", "");
    assert!(cluster[busy].wait().success());

    cluster.start_all();
    assert_eq!(finished(&cluster, run)["state"], "succeeded");
    assert_eq!(cluster.cli(&["logs", run]).ok(), "done\n");
    let unsent = cluster[busy].data_dir.join("unsent.json");
    eventually("the file is gone", || !unsent.exists());
}

#[test]
fn a_set_drain_ends_what_outlasts_it_and_says_so() {
    let mut cluster = Cluster::start_with(1, "drain = '200ms'");
    let job =
        json!({ "dir": cluster.folder(), "shell": "echo $$ > new; mv new pids1; exec sleep 600" });
    cluster.any().put("/v1/jobs/j", job).ok();
    cluster.cli(&["trigger", "j"]).ok();
    let pids = pids(&cluster, 1);
    assert!(cluster[0].terminate().success() && are_dead(&pids));
    let log = cluster[0].log();
    assert!(
        log.contains("the drain of 200ms is over, so it is ending 1 attempt: j"),
        "{log}"
    );
}

#[test]
fn a_short_output_is_still_there_when_its_killed_node_comes_back() {
    let mut cluster = Cluster::start(1);
    cluster.apply("[[job]]\nname = 'j'\nshell = 'echo step one; exec sleep 600'");
    let triggered = cluster.any().post("/v1/jobs/j/trigger", json!({})).ok();
    let run = triggered["id"].as_str().unwrap();
    eventually("it is saved", || {
        let mut files = fs::read_dir(cluster[0].data_dir.join("output")).unwrap();
        files.any(|file| file.unwrap().metadata().unwrap().len() > 0)
    });
    cluster[0].restart();
    assert_eq!(finished(&cluster, run)["state"], "lost");
    assert_eq!(cluster.cli(&["logs", run]).ok(), "step one\n");
}

#[test]
fn long_output_outlives_the_node_that_ran_it() {
    let mut cluster = Cluster::start(3);
    cluster.apply("[[job]]\nname = 'j'\nshell = 'seq 100000'");
    let triggered = cluster.any().post("/v1/jobs/j/trigger", json!({})).ok();
    let run = triggered["id"].as_str().unwrap();
    let fence = finished(&cluster, run)["shards"][0]["attempts"][0]["fence"].take();
    let expected = String::from_iter((1..=100_000).map(|line| format!("{line}\n")));
    eventually("two nodes have it", || {
        let file = |node: &support::Node| node.data_dir.join(format!("output/{fence}.out"));
        let copies = cluster
            .live()
            .filter_map(|node| fs::read_to_string(file(node)).ok());
        copies.filter(|text| *text == expected).count() == 2
    });
    let node = node_of(&cluster, run);
    cluster[node].kill();
    cluster.leader();
    assert!(cluster.cli(&["logs", run]).ok() == expected);
}

#[test]
fn output_that_ends_while_no_other_node_is_up_is_copied_once_one_is() {
    let mut cluster = Cluster::start(3);
    let script = "touch started; until [ -e go ]; do sleep 0.05; done; seq 100000";
    let job = json!({ "shell": script, "dir": cluster.folder() });
    cluster.any().put("/v1/jobs/j", job).ok();
    let triggered = cluster.any().post("/v1/jobs/j/trigger", json!({})).ok();
    eventually("it starts", || cluster.folder().join("started").exists());
    let node = node_of(&cluster, triggered["id"].as_str().unwrap());
    let other = (node + 1) % 3;
    cluster[other].kill();
    cluster[(node + 2) % 3].kill();
    cluster.write("go", "");
    eventually("the copy fails", || {
        cluster[node].log().contains("no other node takes a copy")
    });

    cluster[other].start();
    let expected = String::from_iter((1..=100_000).map(|line| format!("{line}\n")));
    eventually("the other node has it", || {
        let files = fs::read_dir(cluster[other].data_dir.join("output")).unwrap();
        (files.flatten()).any(|file| fs::read_to_string(file.path()).unwrap() == expected)
    });
}
