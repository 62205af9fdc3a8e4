//! Default alerts, and `notify test`.

use support::{Cluster, Receiver, Value, json};

use crate::api::access::{call, issue};
use crate::cli::has;

#[test]
fn a_default_covers_an_applications_job_and_can_be_tried() {
    let (cluster, receiver) = (Cluster::start(1), Receiver::start());
    let node = cluster.any();
    let silent = || node.get("/v1/overview").ok()["counts"]["silent"].clone();
    let body = |count: usize| -> Value {
        serde_json::from_str(&receiver.wait_for(count)[count - 1].body).unwrap()
    };
    let app = issue(node, "app", "app", None);
    let job = json!({"every": "1s", "grace": "100ms", "handler": {"group": "g", "name": "n"}, "paused": true});
    call(node, &app, "PUT /v1/jobs/mail", job).ok();
    assert_eq!(silent(), 1);
    has(
        &cluster.cli(&["notify", "test", "mail"]).fails(),
        &["nobody is told"],
    );

    let url = receiver.url();
    cluster.apply(&format!(
        "[[namespace]]\nname = '*'\nnotify = {{ url = '{url}', on = ['failed', 'skipped'] }}"
    ));
    assert_eq!(silent(), 0);
    has(
        &cluster.cli(&["notify", "test", "mail"]).ok(),
        &["webhook", "sent"],
    );
    assert_eq!(
        [&body(1)["trial"], &body(1)["job"]],
        [&json!(true), &json!("mail")]
    );
    receiver.set_status(404);
    let refused = cluster
        .cli(&["notify", "test", "--namespace", "*"])
        .output();
    has(&refused.stdout, &["404"]);
    has(&refused.stderr, &["1 destination did not take it"]);
    receiver.set_status(200);
    cluster.cli(&["resume", "mail"]).ok();
    assert_eq!(
        [&body(3)["event"], &body(3)["trial"]],
        [&json!("skipped"), &Value::Null]
    );

    let mut statuses = (0..6).map(|_| node.post("/v1/notify/test", json!({})).status);
    assert_eq!(statuses.find(|status| *status != 200), Some(503));

    has(&cluster.cli(&["export"]).ok(), &[url]);
    let reader = issue(node, "reader", "read", None);
    let seen = call(node, &reader, "GET /v1/namespace-settings", Value::Null).ok();
    assert_eq!(seen["items"][0]["notify"]["url"], "**hidden**");
    let written = node.post("/v1/apply", json!({"namespaces": seen["items"]}));
    assert_eq!(written.json["field"], "namespaces.notify");
}
