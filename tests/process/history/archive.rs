//! The archive's budget, what gives way to it, and how lists and logs say so.

use quorate_model::limits;
use support::{Cluster, Receiver, eventually, json, rfc3339};

use crate::cli::has;
use crate::history::{TIGHT, metric, noisy_job, overflow, timers, wait_idle, wait_trimmed};

#[test]
fn a_busy_job_gives_up_its_output_and_a_quiet_one_keeps_its_runs() {
    let cluster = Cluster::start_with(1, "history_bytes = '100KiB'");
    let (node, ticks) = (cluster.any(), Receiver::start());
    let quiet = json!({"every": "100ms", "missed": "all", "http": {"url": ticks.url()}});
    node.put("/v1/jobs/quiet", quiet).ok();
    let _receiver = noisy_job(&cluster, "busy");
    let first = cluster.cli(&["trigger", "busy"]).ok();
    wait_idle(node, "busy");
    has(&cluster.cli(&["logs", first.trim()]).ok(), &["xxxx"]);
    let due = ticks.wait_for(31)[0].due();
    node.post("/v1/jobs/busy/timers", timers("", 300, json!({"in": "0s"})))
        .ok();
    wait_trimmed(node, "busy", 100 << 10);

    let why = node
        .get(&format!("/v1/jobs/quiet/why?at={}", rfc3339(due)))
        .ok();
    assert_eq!(why["code"], "ran");
    for job in ["quiet", "busy"] {
        let listed = cluster.cli(&["runs", job, "--since", "1h"]).output();
        assert_eq!(listed.stderr, "");
    }
    has(
        &cluster.cli(&["logs", first.trim()]).ok(),
        &["history has given up", "bytes of output"],
    );
}

#[test]
fn a_list_that_lacks_runs_says_since_when_it_is_complete() {
    let cluster = Cluster::start_with(1, TIGHT);
    let _receiver = noisy_job(&cluster, "busy");
    overflow(cluster.any(), "busy");
    for options in [&["busy"][..], &[], &["busy", "--csv"], &["--json"]] {
        let listed = cluster
            .cli(&[&["runs", "--since", "1h"], options].concat())
            .output();
        assert!(listed.status.success(), "{listed:?}");
        has(
            &listed.stderr,
            &["warning: history is complete only since 20"],
        );
    }
    let since = cluster.cli(&["runs", "busy", "--json"]).json()["complete_since"].take();
    let since = since.as_str().unwrap();
    let complete = cluster
        .cli(&["runs", "busy", "--json", "--since", since])
        .output();
    has(&complete.stdout, &[r#""complete_since":null"#]);
    assert_eq!(complete.stderr, "");
}

#[test]
fn csv_and_json_cover_every_page_and_no_cell_is_a_formula() {
    let cluster = Cluster::start(1);
    let (node, receiver) = (cluster.any(), Receiver::start());
    node.put("/v1/jobs/@sum", json!({"http": {"url": receiver.url()}}))
        .ok();
    let count = limits::PAGE_MOST + 50;
    node.post(
        "/v1/jobs/@sum/timers",
        timers("=1+\"a\",", count, json!({"in": "0s"})),
    )
    .ok();
    wait_idle(node, "@sum");

    let text = cluster.cli(&["runs", "--csv"]).ok();
    let mut reader = csv::Reader::from_reader(text.as_bytes());
    let header = reader.headers().unwrap().clone();
    let column = |title| header.iter().position(|each| each == title).unwrap();
    let rows = Vec::from_iter(reader.records().map(Result::unwrap));
    assert_eq!(rows.len(), count);
    for row in &rows {
        assert_eq!(
            [&row[column("job")], &row[column("state")]],
            ["'@sum", "succeeded"]
        );
        assert!(row[column("timer")].starts_with("'=1+\"a\","));
    }
    let all = cluster.cli(&["runs", "@sum", "--json"]).json();
    assert_eq!(all["items"].as_array().unwrap().len(), count);

    let lines = |options: &[&str]| {
        cluster
            .cli(&[&["runs", "--csv"], options].concat())
            .ok()
            .lines()
            .count()
    };
    assert_eq!(
        [lines(&["--limit", "3"]), lines(&["--state", "failed"])],
        [4, 1]
    );
    for (other, error) in [
        ("--json", "not both"),
        (&rows[0][0], "is one run"),
        ("absent", "no job"),
    ] {
        has(&cluster.cli(&["runs", "--csv", other]).fails(), &[error]);
    }
}

#[test]
fn the_budget_is_the_leaders() {
    let sizes = ["65536", "'${SIZE}'", "'1.5GB'"];
    let mut cluster = Cluster::prepare(3, |index| format!("history_bytes = {}", sizes[index]));
    let with_variable = cluster[1].command().env("SIZE", "2 MiB");
    cluster[1].start_as(with_variable);
    cluster.start_all();
    for (name, budget) in [("n1", 65536), ("n2", 2 << 20), ("n3", 1_500_000_000)] {
        cluster.cli(&["cluster", "transfer", name]).ok();
        eventually(&format!("all nodes have the budget of {name}"), || {
            (cluster.live()).all(|node| metric(node, "quorate_history_budget_bytes") == budget)
        });
    }
    has(&cluster.cli(&["audit"]).ok(), &["history_bytes = 65536"]);
}

#[test]
fn a_bad_budget_is_named_with_its_line() {
    for (value, error) in [
        ("10", "give it a unit"),
        ("'lots'", "such as"),
        ("-1", "such as"),
    ] {
        let cluster = Cluster::prepare(1, |_| format!("history_bytes = {value}"));
        has(
            &cluster[0].command().fails(),
            &["n1.toml:8: history_bytes: ", error],
        );
    }
}

#[test]
fn a_run_with_thousands_of_noisy_attempts_stays_bounded_and_readable() {
    let cluster = Cluster::start_with(1, "snapshot_log_bytes = 1_000_000");
    let (node, receiver) = (cluster.any(), Receiver::start());
    receiver.set_status(500);
    receiver.set_body(&"x".repeat(limits::TAIL_BYTES));
    let job =
        json!({"shards": 100, "retries": 24, "backoff": "0s", "http": {"url": receiver.url()}});
    node.put("/v1/jobs/storm", job).ok();
    let id = cluster.cli(&["trigger", "storm"]).ok().trim().to_owned();
    receiver.wait_for(2500);
    wait_idle(node, "storm");

    let run = node.get(&format!("/v1/runs/{id}")).ok();
    assert_eq!(run["state"], "failed");
    let shards = run["shards"].as_array().unwrap();
    let attempts = shards
        .iter()
        .flat_map(|shard| shard["attempts"].as_array().unwrap());
    let shown: usize = attempts
        .map(|attempt| attempt["output"].as_str().map_or(0, str::len))
        .sum();
    assert!((1..=limits::RUN_OUTPUT_BYTES).contains(&shown), "{shown}");
    has(
        &cluster
            .cli(&["logs", &id, "--shard", "99", "--attempt", "1"])
            .ok(),
        &["xxxx"],
    );
}
