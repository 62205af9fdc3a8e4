//! Runs and their output.

use support::{Cluster, Value, eventually, json};

use crate::api::{Raw, column, problem, reaches, text, trigger_new};

#[test]
fn a_trigger_is_safe_to_repeat_and_one_shard_runs_again() {
    let cluster = Cluster::start(1);
    let node = cluster.any();
    let script = r#"echo "$QUORATE_PAYLOAD $QUORATE_SHARD/$QUORATE_ATTEMPT"; [ $QUORATE_SHARD$QUORATE_ATTEMPT != 11 ] || exit 7"#;
    node.put(
        "/v1/jobs/a",
        json!({"shell": script, "shards": ["x", "y"], "paused": true}),
    )
    .ok();
    let trigger = || {
        node.call(
            "POST",
            "/v1/jobs/a/trigger",
            &[("Idempotency-Key", "k")],
            Some(&json!({"payload": "<b>"})),
        )
    };
    let first = trigger();
    assert_eq!(
        (first.status, &first.json["id"]),
        (202, &trigger().json["id"])
    );

    let path = format!("/v1/runs/{}", text(&first.json["id"]));
    let run = reaches(node, &path, "failed");
    assert_eq!(
        [&run["cause"], &run["triggered_by"], &run["reason"]],
        ["manual", "admin", "exit"]
    );
    let attempt = &run["shards"][1]["attempts"][0];
    assert_eq!(
        [
            &attempt["exit_code"],
            &attempt["output"],
            &attempt["output_bytes"]
        ],
        [&json!(7), &json!("<b> 1/1\n"), &json!(8)]
    );
    assert_eq!(
        node.get("/v1/jobs/a").ok()["status"]["last_run"]["state"],
        "failed"
    );

    problem(
        node.post(&format!("{path}/rerun"), json!({"shard": 2})),
        404,
        "not_found",
    );
    assert_eq!(
        node.post(&format!("{path}/rerun"), json!({"shard": 1}))
            .status,
        202
    );
    assert_eq!(
        reaches(node, &path, "succeeded")["scheduled_at"],
        run["scheduled_at"]
    );
    let logs = |query| node.get(&format!("{path}/logs{query}"));
    assert_eq!(
        ["", "?shard=1", "?shard=1&attempt=1"].map(|query| logs(query).text),
        ["<b> 0/1\n", "<b> 1/2\n", "<b> 1/1\n"]
    );
    let headers = logs("").headers;
    assert_eq!(
        [&headers["content-type"], &headers["x-content-type-options"]],
        ["text/plain; charset=utf-8", "nosniff"]
    );
    for query in ["?shard=2", "?attempt=0", "?attempt=2"] {
        problem(logs(query), 404, "not_found");
    }
}

#[test]
fn runs_are_listed_across_jobs_by_state_and_time() {
    let cluster = Cluster::start(1);
    let node = cluster.any();
    let due = [
        ("a", "true", "succeeded"),
        ("b", "false", "failed"),
        ("a", "true", "succeeded"),
    ]
    .map(|(job, shell, state)| {
        reaches(
            node,
            &trigger_new(node, job, json!({"shell": shell})),
            state,
        )["scheduled_at"]
            .clone()
    });
    let times = |path: &str| column(&node.get(path).ok()["items"], "scheduled_at");
    assert_eq!(times("/v1/runs?state=failed,lost"), json!([due[1]]));
    assert_eq!(
        times(&format!("/v1/runs?since={}", text(&due[1]))),
        json!([due[2], due[1]])
    );
    assert_eq!(
        times(&format!("/v1/jobs/a/runs?until={}", text(&due[1]))),
        json!([due[0]])
    );
    for (list, rest) in [
        ("/v1/runs", json!([due[1], due[0]])),
        ("/v1/jobs/a/runs", json!([due[0]])),
    ] {
        let first = node.get(&format!("{list}?limit=1")).ok();
        assert_eq!(
            times(&format!("{list}?cursor={}", text(&first["next"]))),
            rest
        );
    }
}

#[test]
fn skipped_times_are_one_item_and_why_names_the_run_in_the_way() {
    let cluster = Cluster::start(1);
    let node = cluster.any();
    node.put(
        "/v1/jobs/a",
        json!({"every": "200ms", "overlap": "skip", "shell": "sleep 600"}),
    )
    .ok();
    let stretch = eventually("several are skipped", || {
        node.list("/v1/runs?state=skipped")
            .into_iter()
            .find(|run| run["count"].as_u64() > Some(2))
    });
    let why = node
        .get(&format!("/v1/jobs/a/why?at={}", text(&stretch["through"])))
        .ok();
    assert_eq!(why["code"], "overlap", "{why}");
    let blocker = format!("/v1/runs/{}", text(&why["blocked_by"]));
    node.post(&format!("{blocker}/cancel"), json!({})).ok();
    assert_eq!(reaches(node, &blocker, "cancelled")["reason"], "by_hand");
}

#[test]
fn output_is_followed_from_any_node_and_its_tail_outlives_its_worker() {
    let mut cluster = Cluster::start(3);
    let script = "echo ready; until [ -e go ]; do sleep 0.05; done; seq 200000";
    let path = trigger_new(
        &cluster[0],
        "a",
        json!({"shell": script, "dir": cluster.folder()}),
    );
    let mut streams: Vec<Raw> = cluster
        .live()
        .map(|node| {
            Raw::get(
                node,
                &format!("{path}/logs?follow=true"),
                cluster.token(),
                "",
            )
        })
        .collect();
    streams
        .iter_mut()
        .for_each(|stream| drop(stream.until("ready\n")));
    assert_eq!(cluster[0].get(&format!("{path}/logs")).text, "ready\n");
    cluster.write("go", "");
    let numbers: String = (1..=200_000).map(|number| format!("{number}\n")).collect();
    for stream in streams {
        assert!(stream.rest() == numbers);
    }

    let shard = reaches(&cluster[0], &path, "succeeded")["shards"][0].take();
    let worker = cluster.index_of(text(&shard["worker"]));
    cluster[worker].kill();
    let copy = format!("output/{}.out", shard["attempts"][0]["fence"]);
    let tail = eventually("the others answer without their copy", || {
        for node in cluster.live() {
            std::fs::remove_file(node.data_dir.join(&copy)).ok();
        }
        let logs = cluster.any().get(&format!("{path}/logs"));
        logs.headers
            .contains_key("quorate-tail-only")
            .then_some(logs)
    });
    assert_eq!(tail.headers["quorate-tail-only"], "true");
    assert!(
        tail.text.starts_with("[quorate: only the end") && tail.text.ends_with("200000\n"),
        "{}",
        tail.text
    );
}

#[test]
fn a_lost_attempt_holds_its_shard_until_it_is_released() {
    let mut cluster = Cluster::start(3);
    let path = trigger_new(
        &cluster[0],
        "a",
        json!({"shell": "sleep 600", "lease": "1s"}),
    );
    let worker = cluster.index_of(text(
        &reaches(&cluster[0], &path, "running")["shards"][0]["worker"],
    ));
    cluster[worker].kill();
    let node = cluster.any();
    assert_eq!(
        reaches(node, &path, "lost")["shards"][0]["attempts"][0]["late"],
        Value::Null
    );
    let holds = || column(&node.get("/v1/jobs/a").ok()["status"]["holds"], "worker");
    assert_eq!(holds(), json!([cluster[worker].name]));
    assert_eq!(
        node.post("/v1/jobs/a/release", json!({"shard": 0})).ok()["count"],
        1
    );
    assert_eq!(holds(), json!([]));
}
