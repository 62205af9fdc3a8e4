//! Growing, shrinking, replacing nodes, and coming back from a backup or a survivor.

use std::fs;

use support::{Cluster, Port, Receiver, Value, eventually, json, now, rfc3339};

use crate::cluster::{account, between_firings, put_jobs};

fn wait_for_voters(cluster: &Cluster, count: usize) {
    eventually(&format!("{count} voters answer"), || {
        let nodes = cluster.any().get("/v1/cluster").json["nodes"].take();
        let all = nodes.as_array().filter(|nodes| nodes.len() == count);
        all.is_some_and(|nodes| {
            nodes
                .iter()
                .all(|node| node["role"] == "voter" && node["reachable"] == true)
        })
        .then_some(())
        .ok_or(nodes)
    });
}

fn remove(cluster: &Cluster, name: &str) {
    eventually("the node is removed", || {
        [204, 404].contains(
            &cluster
                .any()
                .delete(&format!("/v1/cluster/nodes/{name}"))
                .status,
        )
    });
}

fn cluster_id(cluster: &Cluster) -> Value {
    cluster.any().get("/v1/cluster").ok()["id"].take()
}

#[test]
fn one_node_grows_to_five_and_shrinks_while_jobs_fire() {
    let (mut cluster, receiver) = (Cluster::start_with(1, "peers = []"), Receiver::start());
    put_jobs(
        &cluster,
        &receiver,
        5,
        json!({ "every": "500ms", "shards": 3, "grace": "5m" }),
    );
    for size in [3, 5] {
        cluster.add("");
        cluster.add("");
        cluster.start_all();
        wait_for_voters(&cluster, size);
    }
    assert!(
        cluster
            .cli(&["cluster"])
            .ok()
            .contains("5 of 5 voters up: the cluster can bear 2 more failures")
    );
    for index in [0, 3] {
        assert!(cluster[index].terminate().success());
        remove(&cluster, &cluster[index].name);
    }
    wait_for_voters(&cluster, 3);
    assert_eq!(
        account(&cluster, &receiver, 5, 500, between_firings(&cluster)),
        Vec::<Value>::new()
    );
}

#[test]
fn a_wiped_node_rejoins_by_itself_and_a_removed_one_is_refused() {
    let mut cluster = Cluster::start(3);
    cluster.apply("[[job]]\nname = 'kept'\nshell = 'true'");
    cluster[1].kill();
    fs::remove_dir_all(&cluster[1].data_dir).unwrap();
    cluster[1].start();
    let port = cluster[1].api.address();
    eventually("it listens", || std::net::TcpStream::connect(port).is_ok());
    eventually("it is healthy", || cluster[1].get("/health").success());
    let nodes = cluster[1].get("/v1/cluster").ok()["nodes"].take();
    assert_eq!(
        nodes[1]["role"], "voter",
        "a rollout may stop the next node now"
    );
    wait_for_voters(&cluster, 3);
    cluster[1].get("/v1/jobs/kept").ok();

    cluster[2].kill();
    eventually("the status says so", || {
        let status = cluster.cli(&["cluster"]).output();
        status.status.success()
            && status
                .stdout
                .contains("2 of 3 voters up: no further failure")
    });
    assert!(
        cluster
            .cli(&["cluster", "remove", "n2"])
            .fails()
            .contains("would lose the quorum")
    );
    remove(&cluster, "n3");
    eventually("its worker is forgotten", || {
        cluster.any().get("/v1/workers").json["items"]
            .as_array()
            .map(Vec::len)
            == Some(2)
    });
    assert!(
        cluster[2]
            .command()
            .fails()
            .contains("was removed from its cluster")
    );
}

#[test]
fn nodes_re_form_on_new_addresses_and_under_a_new_secret() {
    let mut cluster = Cluster::start(3);
    cluster.apply("[[job]]\nname = 'kept'\nshell = 'true'");
    let reader = cluster
        .any()
        .post("/v1/tokens", json!({ "name": "reader", "role": "read" }))
        .ok()["token"]
        .take();
    let id = cluster_id(&cluster);
    cluster.kill_all();
    cluster.write(
        "cluster.secret",
        format!("{} has a new secret now", cluster.folder().display()),
    );
    let ports = [(); 3].map(|()| Port::reserve());
    let peers = ports.each_ref().map(|port| port.address().to_string());
    for index in 0..3 {
        cluster.configure(
            index,
            &format!("raft = {:?}\npeers = {peers:?}", peers[index]),
        );
        cluster[index].start();
    }
    let bearer = format!("Bearer {}", reader.as_str().unwrap());
    for node in cluster.nodes() {
        eventually("the job is there", || {
            node.call("GET", "/v1/jobs/kept", &[("Authorization", &bearer)], None)
                .success()
        });
        assert_eq!(node.get("/v1/jobs/kept").status, 401);
    }
    assert_eq!(
        cluster
            .cli(&["cluster", "--json"])
            .env("QUORATE_TOKEN", reader.as_str().unwrap())
            .json()["id"],
        id
    );
}

/// `save` gives what to restore from, and leaves every node stopped.
fn comes_back_paused(save: impl FnOnce(&mut Cluster, &Receiver) -> &'static str) {
    let (mut cluster, receiver) = (Cluster::start(3), Receiver::start());
    put_jobs(&cluster, &receiver, 1, json!({ "every": "500ms" }));
    cluster.apply("[[job]]\nname = 'off'\nevery = '1s'\nshell = 'true'\npaused = true");
    cluster
        .any()
        .put(
            "/v1/jobs/j0/timers/later",
            json!({ "at": rfc3339(now() + 86_400_000) }),
        )
        .ok();
    receiver.wait_for(2);
    let old_id = cluster_id(&cluster);
    let source = save(&mut cluster, &receiver);
    let stopped = now();
    eventually("a due time passes", || now() > stopped + 1000);
    cluster
        .nodes()
        .iter()
        .for_each(|node| drop(fs::remove_dir_all(&node.data_dir)));

    let report = cluster
        .cli(&["restore", source, "--config", "n1.toml"])
        .ok();
    assert!(
        report.contains("2 jobs and 1 pending timer")
            && report.lines().any(|line| line.starts_with("j0 ")),
        "{report}"
    );
    assert!(
        cluster
            .cli(&["restore", source, "--config", "n1.toml"])
            .fails()
            .contains("already holds")
    );
    let before = receiver.calls();
    cluster.start_all();
    wait_for_voters(&cluster, 3);
    assert_ne!(cluster_id(&cluster), old_id);
    assert!(
        cluster[2]
            .list("/v1/jobs")
            .iter()
            .all(|job| job["paused"] == true)
    );
    assert_eq!(receiver.count(), before.len());

    let why = cluster.any().get(&format!(
        "/v1/jobs/j0/why?at={}",
        rfc3339(stopped / 500 * 500 + 1000)
    ));
    assert_eq!(why.ok()["code"], "history_expired");

    let resumed = now();
    assert!(cluster.cli(&["cluster", "resume"]).ok().contains("1 job"));
    let first = &receiver.wait_for(before.len() + 1)[before.len()];
    let fence = |call: &support::Delivery| call.fact("fence").parse::<u64>().unwrap();
    assert!(
        first.due() >= resumed
            && before
                .iter()
                .all(|old| fence(old) < fence(first) && old.fact("run") != first.fact("run"))
    );
    assert_eq!(cluster.any().get("/v1/jobs/off").ok()["paused"], true);
    assert_eq!(
        cluster.any().get("/v1/jobs/j0/timers/later").ok()["state"],
        "pending"
    );
}

#[test]
fn a_backup_restores_to_a_paused_cluster_with_higher_fences() {
    comes_back_paused(|cluster, receiver| {
        assert!(cluster.cli(&["backup", "saved"]).ok().contains("is whole"));
        assert!(
            cluster
                .cli(&["backup", "n1.toml"])
                .fails()
                .contains("--overwrite")
        );
        let mut bytes = fs::read(cluster.folder().join("saved")).unwrap();
        let middle = bytes.len() / 2;
        bytes[middle] ^= 1;
        cluster.write("damaged", bytes);
        assert!(
            cluster
                .cli(&["backup", "--verify", "damaged"])
                .fails()
                .contains("not a whole, undamaged backup")
        );
        receiver.wait_for(receiver.count() + 3);
        cluster.kill_all();
        "saved"
    });
}

#[test]
fn one_survivor_is_enough() {
    comes_back_paused(|cluster, _| {
        cluster[1].get("/v1/jobs/j0/timers/later").ok();
        cluster.kill_all();
        fs::rename(&cluster[1].data_dir, cluster.folder().join("survivor")).unwrap();
        "survivor"
    });
}

#[test]
fn a_restore_lists_the_open_rounds_and_unsent_alerts_that_it_drops() {
    let (cluster, closed) = (Cluster::start(1), Port::reserve());
    let notify = json!({ "url": format!("http://{}/", closed.address()) });
    let jobs = json!([
        { "name": "load", "shell": "exit 1", "notify": notify },
        { "name": "fetch", "shell": "true" },
        { "name": "mend", "shell": "true", "after": ["load"], "when": "failed", "paused": true },
        { "name": "join", "shell": "true", "after": ["load", "fetch"] },
    ]);
    cluster[0].post("/v1/jobs", jobs).ok();
    cluster.cli(&["trigger", "load", "--wait"]).fails();
    cluster.cli(&["trigger", "fetch", "--wait"]).ok();
    cluster.cli(&["backup", "saved"]).ok();

    let report = cluster.cli(&["restore", "saved", "--dry-run"]).ok();
    let words = Vec::from_iter(report.split_whitespace()).join(" ");
    let run = cluster[0].list("/v1/jobs/load/runs").remove(0);
    let (id, due) = (
        run["id"].as_str().unwrap(),
        run["scheduled_at"].as_str().unwrap(),
    );
    for row in [
        "join 1 ".into(),
        format!("mend 1 {due} {due}"),
        format!("load failed {id} {due}"),
    ] {
        assert!(words.contains(&row), "{row:?} is not in:\n{report}");
    }
}

#[test]
fn a_node_at_its_disk_reserve_refuses_growth_but_fires_and_deletes() {
    let (mut cluster, receiver) = (Cluster::start_with(1, "peers = []"), Receiver::start());
    put_jobs(&cluster, &receiver, 2, json!({ "every": "500ms" }));
    assert!(cluster[0].terminate().success());
    // The reserve is twice this, which no disk has.
    cluster.configure(
        0,
        &format!("peers = []\nsnapshot_log_bytes = {}", 1u64 << 55),
    );
    cluster.start_all();
    let refused = cluster[0].put("/v1/jobs/j0/timers/new", json!({ "in": "1h" }));
    assert_eq!(
        (refused.status, &refused.json["code"]),
        (507, &json!("disk_full"))
    );
    assert!(
        cluster
            .cli(&["cluster"])
            .ok()
            .contains("n1 is down to its disk reserve")
    );
    cluster[0].delete("/v1/jobs/j1").ok();
    receiver.wait_for(receiver.count() + 3);
}

#[test]
fn asking_after_the_cluster_while_it_writes_hangs_no_node() {
    let cluster = Cluster::start(3);
    std::thread::scope(|scope| {
        for node in cluster.nodes() {
            scope.spawn(move || (0..300).for_each(|_| drop(node.get("/v1/cluster").ok())));
            scope.spawn(move || {
                for turn in 0..300 {
                    // A loaded machine may hold an election, so only silence is a failure.
                    let job = json!({ "shell": format!("echo {turn}") });
                    assert_ne!(node.put("/v1/jobs/busy", job).status, 0);
                }
            });
        }
    });
}
