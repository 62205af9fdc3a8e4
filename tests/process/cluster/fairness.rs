//! Calls that hang, or whose node has died, hold up no other due time.

use std::time::Duration;

use support::{Cluster, Receiver, eventually, json, now};

/// It takes calls, and answers none within a test.
fn hanging() -> Receiver {
    let receiver = Receiver::start();
    receiver.set_delay(Duration::from_secs(300));
    receiver
}

#[test]
fn a_job_that_hangs_leaves_room_and_is_named_by_why_the_log_and_the_metrics() {
    let (cluster, slow, quick) = (
        Cluster::start_with(1, "slots = 32"),
        hanging(),
        Receiver::start(),
    );
    let node = cluster.any();
    let hog = |shards: u32| json!({ "http": { "url": slow.url() }, "shards": shards });
    node.put("/v1/jobs/hog%22", hog(100)).ok();
    node.post("/v1/jobs/hog%22/trigger", json!({})).ok();
    slow.wait_for(29);
    let quiet = json!({ "every": "1s", "http": { "url": quick.url() } });
    node.put("/v1/jobs/quiet?namespace=team", quiet).ok();
    quick.wait_for(2);
    assert_eq!(slow.count(), 29);

    node.put("/v1/jobs/second", hog(1)).ok();
    node.post("/v1/jobs/second/trigger", json!({})).ok();
    let mut third = hog(1);
    third["every"] = json!("1s");
    slow.wait_for(30);
    node.put("/v1/jobs/third", third).ok();
    let holder = r#"29 by job "hog\"" of namespace "default""#;
    eventually("`why` names the holder", || {
        let answer = node.get("/v1/jobs/third/why").text;
        let answer = serde_json::from_str::<support::Value>(&answer).unwrap()["answer"].take();
        answer
            .as_str()
            .is_some_and(|text| text.contains(holder))
            .then_some(())
            .ok_or(answer)
    });
    eventually("the log names it", || node.log().contains(holder));
    let labels = r#"worker="n1",kind="other",holder_namespace="default",holder_destination="",holder_job="hog\"""#;
    let metrics = node.get("/metrics").text;
    assert!(
        metrics.contains(&format!("quorate_crowding_slots{{{labels}}} 29")),
        "{metrics}"
    );
}

#[test]
fn due_times_go_on_while_a_dead_nodes_call_is_in_doubt_and_a_trigger_says_that_it_waits() {
    let (mut cluster, receiver) = (Cluster::start(3), hanging());
    let http = json!({ "url": receiver.url() });
    // Neither lease runs out within the test by accident: the first is long, and the second is awaited.
    let often = json!({ "every": "1s", "lease": "10m", "timeout": "10m", "placement": "oldest", "http": http });
    let rarely = json!({ "lease": "2s", "timeout": "10m", "placement": "oldest", "http": http });
    cluster.any().put("/v1/jobs/often", often).ok();
    cluster.any().put("/v1/jobs/rarely", rarely).ok();
    cluster.cli(&["trigger", "rarely"]).ok();
    let victim = cluster.index_of(receiver.wait_for(2)[0].fact("worker"));
    receiver.set_delay(Duration::ZERO);
    cluster[victim].kill();
    let killed = now();
    eventually("a later due time starts", || {
        receiver
            .calls()
            .iter()
            .any(|call| call.fact("job") == "often" && call.due() > killed)
    });

    eventually("the attempt is held", || {
        cluster.any().get("/v1/jobs/rarely").json["status"]["holds"][0].is_object()
    });
    let waiting = cluster.cli(&["trigger", "rarely"]).output();
    assert!(
        waiting
            .stderr
            .contains("waits for the hold of 1 lost attempt"),
        "{}",
        waiting.stderr
    );
    let calls = || {
        receiver
            .calls()
            .iter()
            .filter(|call| call.fact("job") == "rarely")
            .count()
    };
    let holds = || cluster.any().get("/v1/jobs/rarely").ok()["status"]["holds"].take();
    let held = holds();
    let run = held[0]["run"].as_str().unwrap();
    let refusal = cluster
        .cli(&["rerun", run, "--shard", "7", "--force"])
        .fails();
    assert!(refusal.contains("has no shard 7"), "{refusal}");
    assert_eq!(holds(), held);
    assert_eq!(calls(), 1);
    cluster
        .cli(&["trigger", "rarely", "--force", "--wait"])
        .ok();
    assert_eq!(calls(), 3);
}
