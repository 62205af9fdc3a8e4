//! The overview, jobs in brief, graphs and previews.

use support::{Cluster, Value, eventually, json};

use crate::api::access::{call, issue};
use crate::api::{column, problem, reaches, trigger_new};

#[test]
fn the_overview_names_each_trouble_and_only_within_the_tokens_reach() {
    let cluster = Cluster::start(1);
    let node = cluster.any();
    let unserved = json!({"group": "none", "name": "none"});
    let jobs = json!([
        {"name": "late", "every": "1s", "grace": "1h", "handler": unserved},
        {"name": "skipping", "every": "1s", "grace": "100ms", "missed": "skip", "handler": unserved},
        {"name": "paused", "namespace": "shop", "every": "1s", "paused": true, "shell": "true"},
    ]);
    node.post("/v1/jobs", jobs).ok();
    let failed = trigger_new(node, "failing", json!({"shell": "exit 1"}));
    reaches(node, &failed, "failed");
    let fine = trigger_new(node, "fine", json!({"shell": "true"}));
    reaches(node, &fine, "succeeded");

    let overview = eventually("three jobs in trouble", || {
        let overview = node.get("/v1/overview").ok();
        (overview["troubled"].as_array().unwrap().len() == 3).then_some(overview)
    });
    let troubles = json!(["failing", "late", "skipping"]);
    assert_eq!(column(&overview["troubled"], "name"), troubles);
    assert_eq!(column(&overview["troubled"], "trouble"), troubles);
    assert_eq!(overview["counts"]["all"], 5);
    for kind in ["failed", "succeeded"] {
        let counts = column(&overview["series"], kind);
        let counts = counts.as_array().unwrap().iter().flat_map(Value::as_u64);
        assert_eq!(counts.sum::<u64>(), 1, "{kind}");
    }
    let first = node
        .get("/v1/overview/jobs?state=late,failing&limit=1")
        .ok();
    assert_eq!(
        column(&first["items"][0]["recent"], "state"),
        json!(["failed"])
    );
    let next = first["next"].as_str().unwrap();
    let rest = node.get(&format!(
        "/v1/overview/jobs?state=late,failing&cursor={next}"
    ));
    assert_eq!(column(&rest.ok()["items"], "name"), json!(["late"]));
    assert_eq!(
        node.get("/v1/namespaces").ok()["items"],
        json!(["default", "shop"])
    );

    let token = issue(node, "shop", "read", Some("shop"));
    let get = |path: &str| call(node, &token, &format!("GET {path}"), Value::Null).ok();
    for path in [
        "/v1/overview",
        "/v1/overview?namespace=*",
        "/v1/overview/jobs?namespace=*",
    ] {
        let counts = json!({"all": 1, "failing": 0, "late": 0, "skipping": 0, "silent": 1, "running": 0, "paused": 1});
        assert_eq!(get(path)["counts"], counts, "{path}");
    }
    assert_eq!(get("/v1/namespaces?namespace=*")["items"], json!(["shop"]));
}

#[test]
fn a_graph_holds_ancestors_and_descendants_but_no_siblings() {
    let cluster = Cluster::start(1);
    let node = cluster.any();
    let jobs = json!([
        {"name": "a", "shell": "true"},
        {"name": "b", "shell": "true", "after": ["a"]},
        {"name": "sibling", "shell": "true", "after": ["a"]},
        {"name": "c", "shell": "true", "after": ["b"]},
        {"name": "d", "shell": "true", "after": ["b", "c"]},
    ]);
    node.post("/v1/jobs", jobs).ok();
    let graph = node.get("/v1/jobs/b/graph").ok();
    assert_eq!(column(&graph["jobs"], "name"), json!(["b", "a", "c", "d"]));
    assert_eq!(graph["complete"], true);
}

#[test]
fn a_preview_reads_and_refuses_as_a_job_would() {
    let cluster = Cluster::start(1);
    let node = cluster.any();
    let preview = node
        .get("/v1/preview?cron=0+0+2+?+1+2%231+2099&timezone=Asia/Shanghai")
        .ok();
    assert_eq!(preview["times"], json!(["2099-01-04T18:00:00Z"]));
    let first_monday = json!([{"rule": "nth_weekday", "weekday": 1, "nth": 1}]);
    assert_eq!(preview["cron"]["weekdays"], first_monday);
    for (path, field) in [
        ("/v1/preview?cron=0+0+30+2+*", "cron"),
        ("/v1/preview?every=1ms", "every"),
        ("/v1/preview?every=1s&timezone=Mars", "timezone"),
        ("/v1/overview?window=1s", "window"),
        ("/v1/overview/jobs?state=sad", "state"),
    ] {
        assert_eq!(
            problem(node.get(path), 422, "invalid")["field"],
            field,
            "{path}"
        );
    }
}

#[test]
fn a_clean_up_that_was_not_needed_is_no_trouble() {
    let cluster = Cluster::start(1);
    let node = cluster.any();
    let jobs = json!([
        {"name": "load", "shell": "true"},
        {"name": "clean-up", "after": "load", "when": "failed", "shell": "true"},
    ]);
    node.post("/v1/jobs", jobs).ok();
    node.post("/v1/jobs/load/trigger", json!({})).ok();
    let summary = eventually("it is skipped", || {
        let summary = node.get("/v1/overview/jobs?search=clean-up").ok()["items"][0].take();
        (summary["recent"][0]["reason"] == "parent").then_some(summary)
    });
    assert_eq!(summary["trouble"], Value::Null);
}
