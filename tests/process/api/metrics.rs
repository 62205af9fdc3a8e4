//! `/metrics`, and the files and the page that name its metrics.

use std::collections::{BTreeMap, BTreeSet};

use support::{Cluster, Node, Value, eventually, json};

use crate::api::access::{call, issue};
use crate::api::{problem, reaches, trigger_new};

const FAILED: &str = r#"quorate_runs_total{cause="manual",state="failed"}"#;

/// By the name and labels of each series.
fn samples(text: &str) -> BTreeMap<String, f64> {
    let sample = |line: &str| {
        let (series, value) = line.rsplit_once(' ').unwrap();
        (series.to_owned(), value.parse().unwrap())
    };
    let lines = text.lines().filter(|line| !line.starts_with('#'));
    lines.map(sample).collect()
}

#[track_caller]
fn scrape(node: &Node) -> BTreeMap<String, f64> {
    let answer = node.get("/metrics");
    assert_eq!(answer.status, 200, "{}", answer.text);
    samples(&answer.text)
}

fn sum(cluster: &Cluster, series: &str) -> f64 {
    cluster.live().map(|node| scrape(node)[series]).sum()
}

#[track_caller]
fn shows(node: &Node, wanted: &[(&str, f64)]) {
    eventually(&format!("{} shows {wanted:?}", node.name), || {
        let seen = scrape(node);
        let all = wanted.iter().all(|(series, value)| seen[*series] == *value);
        all.then_some(()).ok_or(seen)
    });
}

fn fail_once(node: &Node, job: &str) {
    let run = trigger_new(node, job, json!({"shell": "false"}));
    reaches(node, &run, "failed");
}

#[test]
fn a_run_counts_once_across_nodes_leaders_and_restarts() {
    let mut cluster = Cluster::start(3);
    let first = cluster.leader();
    fail_once(&cluster[cluster.follower()], "one");
    eventually("it is counted", || sum(&cluster, FAILED) == 1.0);

    let heir = cluster.follower();
    let to = json!({"to": cluster[heir].name});
    cluster[first].post("/v1/cluster/transfer", to).ok();
    fail_once(&cluster[first], "two");
    eventually("both are counted", || sum(&cluster, FAILED) == 2.0);
    eventually("one leads", || {
        sum(&cluster, "quorate_raft_is_leader") == 1.0
    });

    cluster.kill_all();
    cluster.start_all();
    for node in cluster.nodes() {
        let jobs = r#"quorate_jobs{state="active"}"#;
        shows(node, &[(jobs, 2.0), (FAILED, 0.0)]);
    }
}

#[test]
fn a_node_without_a_quorum_answers_and_shows_what_is_overdue() {
    let mut cluster = Cluster::start(3);
    let token = issue(&cluster[0], "prometheus", "read", None);
    let tick = json!({"every": "1s", "shell": "true"});
    cluster[0].put("/v1/jobs/tick", tick).ok();
    eventually("a start is measured", || {
        sum(
            &cluster,
            r#"quorate_lateness_seconds_count{cause="schedule"}"#,
        ) > 0.0
    });
    let raft = |leader, reachable, tolerated| {
        [
            ("quorate_raft_voters", 3.0),
            ("quorate_raft_has_leader", leader),
            ("quorate_raft_reachable_voters", reachable),
            ("quorate_raft_failures_tolerated", tolerated),
        ]
    };
    shows(&cluster[0], &raft(1.0, 3.0, 1.0));
    cluster[2].kill();
    shows(&cluster[0], &raft(1.0, 2.0, 0.0));
    shows(&cluster[0], &[(r#"quorate_workers{state="down"}"#, 1.0)]);
    cluster[1].kill();
    shows(&cluster[0], &raft(0.0, 1.0, -1.0));

    let seen = eventually("the tick is overdue", || {
        let answer = call(&cluster[0], &token, "GET /metrics", Value::Null);
        assert_eq!(answer.status, 200, "{}", answer.text);
        let seen = samples(&answer.text);
        (seen[r#"quorate_overdue_seconds{cause="schedule"}"#] > 1.0).then_some(seen)
    });
    assert_eq!(seen["quorate_raft_is_leader"], 0.0);
    assert!(seen["quorate_raft_applied_index"] > 0.0 && seen["quorate_raft_term"] > 0.0);
    assert!(seen["quorate_raft_committed_index"] >= seen["quorate_raft_applied_index"]);
}

#[test]
fn the_series_are_the_same_from_the_start_and_for_no_one_namespace() {
    let mut cluster = Cluster::prepare(2, |_| String::new());
    cluster[0].start();
    let alone = eventually("it answers", || {
        Some(cluster[0].get("/metrics")).filter(|answer| answer.status == 200)
    });
    let kind = &alone.headers["content-type"];
    assert_eq!(kind, "text/plain; version=0.0.4; charset=utf-8");
    let before = samples(&alone.text);
    assert_eq!(before["quorate_raft_has_leader"], 0.0);

    cluster.start_all();
    let node = &cluster[0];
    fail_once(node, "payroll");
    node.put("/v1/jobs/payroll/timers/june", json!({"in": "1h"}))
        .ok();
    shows(node, &[("quorate_pending_timers", 1.0)]);
    assert!(scrape(node).keys().eq(before.keys()));

    let token = issue(node, "shop", "admin", Some("shop"));
    problem(
        call(node, &token, "GET /metrics", Value::Null),
        403,
        "forbidden",
    );
}

#[test]
fn a_namespace_has_its_own_metrics_and_so_has_a_job_that_asks() {
    let cluster = Cluster::start(1);
    let node = cluster.any();
    fail_once(node, "plain");
    let run = trigger_new(node, "asks", json!({"shell": "true", "metrics": true}));
    reaches(node, &run, "succeeded");
    let job = json!({"name": "a\"b", "namespace": "shop", "shell": "true", "metrics": true});
    node.post("/v1/jobs", json!([job])).ok();
    node.post("/v1/pause?namespace=shop", json!({})).ok();

    let all = samples(&node.get("/v1/metrics").text);
    for series in [
        r#"quorate_namespace_runs_total{namespace="default",state="failed"}"#,
        r#"quorate_namespace_jobs{namespace="default",state="failing"}"#,
        r#"quorate_namespace_in_maintenance{namespace="shop"}"#,
    ] {
        assert_eq!(all[series], 1.0, "{series}");
    }
    let success = r#"quorate_job_last_success_timestamp_seconds{namespace="default",name="asks"}"#;
    assert!(all[success] > 1e9 && !all.keys().any(|series| series.contains("plain")));
    let token = issue(node, "shop", "read", Some("shop"));
    let own = call(node, &token, "GET /v1/metrics", Value::Null).text;
    assert!(
        own.contains(r#"name="a\"b""#) && !own.contains("default"),
        "{own}"
    );
    let refused = call(
        node,
        &issue(node, "op", "operator", Some("shop")),
        "POST /v1/pause?namespace=*",
        json!({}),
    );
    problem(refused, 403, "forbidden");
}

#[test]
fn a_disk_at_its_reserve_shows() {
    // The reserve is twice this, which no disk has.
    let cluster = Cluster::start_with(1, "snapshot_log_bytes = 1_000_000_000_000_000");
    let seen = scrape(&cluster[0]);
    assert_eq!(seen["quorate_disk_below_reserve"], 1.0);
    assert!(seen["quorate_disk_free_bytes"] < seen["quorate_disk_reserve_bytes"]);
    assert!((1e6..1e10).contains(&seen["process_resident_memory_bytes"]));
}

/// The metrics that a text names, each with the braces that follow it.
fn selectors(text: &str) -> Vec<(&str, &str)> {
    let starts = ["quorate_", "process_"].map(|prefix| text.match_indices(prefix));
    let selector = |(start, _)| {
        let rest: &str = &text[start..];
        let end = rest.find(|letter: char| !letter.is_ascii_lowercase() && letter != '_');
        let (name, rest) = rest.split_at(end.unwrap_or(rest.len()));
        let braces = rest.strip_prefix('{').and_then(|rest| rest.split_once('}'));
        (name, braces.map_or("", |(labels, _)| labels))
    };
    starts.into_iter().flatten().map(selector).collect()
}

#[test]
fn the_rules_the_dashboard_and_the_manual_name_real_metrics() {
    let cluster = Cluster::start(1);
    let page = cluster[0].get("/metrics").text + &cluster[0].get("/v1/metrics").text;
    let series = selectors(&page);
    let read = |path: &str| {
        let text = std::fs::read_to_string(format!("{}/{path}", env!("CARGO_MANIFEST_DIR")));
        text.unwrap().replace("\\\"", "\"")
    };
    for file in ["rules.yml", "rules.test.yml", "dashboard.json"] {
        let text = read(&format!("cluster-configs/monitoring/{file}"));
        let named = selectors(&text);
        assert!(named.len() >= 10, "{file}: {named:?}");
        for (name, labels) in named {
            let exists = |label: &str| {
                let mut all = series.iter();
                all.any(|(known, labels)| *known == name && labels.contains(label))
            };
            assert!(exists(""), "{file}: {name}");
            let matchers = labels.split(',').filter_map(|label| label.split_once('='));
            for (label, values) in matchers {
                // Prometheus adds these two.
                if !["job", "instance"].contains(&label.trim()) {
                    for value in values.trim_matches(['~', '"']).split('|') {
                        let label = format!("{}=\"{value}\"", label.trim());
                        assert!(exists(&label), "{file}: {name}{{{label}}}");
                    }
                }
            }
        }
    }
    let manual = read("docs/guides/operate/monitoring.md");
    let described: BTreeSet<&str> = selectors(&manual).iter().map(|(name, _)| *name).collect();
    let types = page.lines().filter_map(|line| line.strip_prefix("# TYPE "));
    let served: BTreeSet<&str> = types.filter_map(|line| line.split(' ').next()).collect();
    assert_eq!(described, served);
}
