//! The audit log: what it records, and who sees it.

use support::{Cluster, Value, eventually, json};

use crate::api::access::{call, issue};
use crate::api::{column, problem, text};

/// Each entry of a page as `action kind target`.
fn lines(page: Value) -> Vec<String> {
    let line = |entry: &Value| {
        ["action", "kind", "target"]
            .map(|field| text(&entry[field]))
            .join(" ")
    };
    page["items"].as_array().unwrap().iter().map(line).collect()
}

#[test]
fn a_token_sees_the_entries_in_its_reach() {
    let cluster = Cluster::start(1);
    let node = cluster.any();
    let (shop, watcher) = (
        issue(node, "shop", "admin", Some("shop")),
        issue(node, "watcher", "read", None),
    );
    node.put("/v1/jobs/payroll", json!({"shell": "true"})).ok();
    call(node, &shop, "PUT /v1/jobs/mail", json!({"shell": "true"})).ok();
    call(node, &shop, "DELETE /v1/jobs/mail", Value::Null).ok();
    call(node, &shop, "POST /v1/session", Value::Null).ok();
    node.get("/v1/backup").ok();

    let read =
        |token: &str, query: &str| call(node, token, &format!("GET /v1/audit{query}"), Value::Null);
    let all = [
        "backed_up cluster cluster",
        "signed_in token shop",
        "deleted job mail",
        "created job mail",
        "created job payroll",
        "created token watcher",
        "created token shop",
        "joined node n1",
    ];
    assert_eq!(lines(read(cluster.token(), "").ok()), all);
    assert_eq!(lines(read(&watcher, "").ok()), all);
    for query in ["", "?namespace=*", "?job=mail"] {
        assert_eq!(lines(read(&shop, query).ok()), all[2..4]);
    }
    assert_eq!(lines(read(&watcher, "?namespace=shop").ok()), all[2..4]);
    assert!(lines(read(&shop, "?job=payroll").ok()).is_empty());
    problem(read(&shop, "?namespace=default"), 403, "forbidden");

    let newest = read(&shop, "?limit=1").ok();
    let entry = &newest["items"][0];
    assert_eq!([&entry["by"], &entry["namespace"]], ["shop", "shop"]);
    let older = read(&shop, &format!("?cursor={}", text(&newest["next"]))).ok();
    assert!(older["next"].is_null());
    assert_eq!(lines(older), all[3..4]);
    assert!(lines(read(&shop, "?since=2099-01-01T00:00:00Z").ok()).is_empty());
    for (query, field) in [
        ("?since=noon", "since"),
        ("?cursor=00", "cursor"),
        ("?job=mail&namespace=*", "namespace"),
        ("?by=shop", "by"),
    ] {
        assert_eq!(
            problem(read(&watcher, query), 422, "invalid")["field"],
            field
        );
    }
}

#[test]
fn changes_to_the_nodes_are_recorded_and_a_sign_in_needs_no_quorum() {
    let mut cluster = Cluster::start(3);
    let heir = cluster.follower();
    let (second, third) = ((heir + 1) % 3, (heir + 2) % 3);
    let names = [heir, third].map(|index| cluster[index].name.clone());
    cluster[second]
        .post("/v1/cluster/transfer", json!({"to": names[0]}))
        .ok();
    problem(
        cluster[second].delete("/v1/cluster/nodes/absent"),
        404,
        "not_found",
    );
    cluster[second]
        .delete(&format!("/v1/cluster/nodes/{}", names[1]))
        .ok();
    eventually("both are recorded", || {
        let mut entries = cluster[heir].list("/v1/audit");
        entries.retain(|entry| entry["kind"] == "node" && entry["action"] != "joined");
        let entries = Value::from(entries);
        let seen = [column(&entries, "action"), column(&entries, "target")];
        let wanted = [
            json!(["removed", "leadership_transferred"]),
            json!([names[1], names[0]]),
        ];
        (seen == wanted).then_some(()).ok_or(entries)
    });

    cluster[second].kill();
    eventually("the quorum is lost", || {
        cluster[heir].get("/health").status == 503
    });
    assert_eq!(cluster[heir].post("/v1/session", json!({})).status, 204);
    // This takes as long to fail as the entry's first try.
    assert_eq!(cluster[heir].get("/v1/jobs").status, 503);
    cluster[second].start();
    eventually("the sign-in is recorded after all", || {
        let entries = lines(cluster[heir].get("/v1/audit").success()?);
        let is_there = entries.iter().any(|entry| entry.starts_with("signed_in"));
        is_there.then_some(()).ok_or(format!("{entries:?}"))
    });
}

#[test]
fn a_node_that_is_asked_to_remove_itself_records_that_first() {
    let cluster = Cluster::start(3);
    let (leader, leaving) = (&cluster[cluster.leader()], &cluster[cluster.follower()]);
    // The node may stop before it answers.
    leaving.delete(&format!("/v1/cluster/nodes/{}", leaving.name));
    let entry = format!("removal_requested node {}", leaving.name);
    assert!(lines(leader.get("/v1/audit").ok()).contains(&entry));
}
