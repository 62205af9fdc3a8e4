//! Deleted jobs, and the sets that bound a prune.

use support::{Cluster, Value, json};

use crate::api::access::{call, issue};
use crate::api::{column, problem, reaches, text, trigger_new};

#[test]
fn a_deleted_job_comes_back_by_its_id_with_its_history() {
    let cluster = Cluster::start(1);
    let node = cluster.any();
    let run = trigger_new(node, "report", json!({"shell": "echo first"}));
    reaches(node, &run, "succeeded");
    node.delete("/v1/jobs/report").ok();
    for name in ["report", "rep", "report-2"] {
        node.put(&format!("/v1/jobs/{name}"), json!({"shell": "echo second"}))
            .ok();
        node.delete(&format!("/v1/jobs/{name}")).ok();
    }
    let all = Value::from(node.list("/v1/deleted-jobs"));
    assert_eq!(
        column(&all, "name"),
        json!(["rep", "report", "report", "report-2"])
    );
    let first = node.get("/v1/deleted-jobs?name=report&limit=1").ok();
    let rest = node
        .get(&format!(
            "/v1/deleted-jobs?name=report&cursor={}",
            text(&first["next"])
        ))
        .ok();
    assert_eq!(rest, json!({"items": [all[2]], "next": null}));

    let undelete = |body| node.post("/v1/jobs/report/undelete", body);
    problem(undelete(json!({"id": all[0]["id"]})), 404, "not_found");
    assert_eq!(
        problem(undelete(json!({"id": "last"})), 422, "invalid")["field"],
        "id"
    );
    assert_eq!(undelete(json!({})).ok()["shell"], "echo second");
    let oldest = json!({"id": first["items"][0]["id"]});
    problem(undelete(oldest.clone()), 409, "conflict");
    node.delete("/v1/jobs/report").ok();
    let back = undelete(oldest).ok();
    assert_eq!(
        [&back["shell"], &back["paused"]],
        [&json!("echo first"), &json!(true)]
    );
    assert_eq!(node.get(&format!("{run}/logs")).text, "first\n");
}

#[test]
fn an_app_brings_back_only_the_handler_jobs_of_its_namespace() {
    let cluster = Cluster::start(1);
    let node = cluster.any();
    let handler = json!({"handler": {"group": "shop", "name": "mail"}});
    for (path, job) in [
        ("mail?namespace=shop", handler.clone()),
        ("sweep?namespace=shop", json!({"shell": "true"})),
        ("payroll", handler),
    ] {
        node.put(&format!("/v1/jobs/{path}"), job).ok();
        node.delete(&format!("/v1/jobs/{path}")).ok();
    }
    let token = issue(node, "app", "app", Some("shop"));
    let call = |line: &str| call(node, &token, line, Value::Null);
    let listed = call("GET /v1/deleted-jobs?namespace=*").ok();
    assert_eq!(column(&listed["items"], "name"), json!(["mail", "sweep"]));
    problem(call("POST /v1/jobs/sweep/undelete"), 403, "forbidden");
    problem(call("POST /v1/jobs/payroll/undelete"), 404, "not_found");
    call("POST /v1/jobs/mail/undelete").ok();
}

#[test]
fn calls_that_name_no_set_share_one_of_their_own() {
    let cluster = Cluster::start(1);
    let node = cluster.any();
    let apply = |name: &str, set: Option<&str>| {
        let jobs = json!([{"name": name, "shell": "true"}]);
        node.post(
            "/v1/apply",
            json!({"jobs": jobs, "set": set, "prune": true}),
        )
    };
    apply("a", None).ok();
    apply("b", Some("named")).ok();
    node.put("/v1/jobs/c", json!({"shell": "true"})).ok();
    let applied = apply("d", None).ok();
    assert_eq!(column(&applied["jobs"], "name"), json!(["d", "a"]));
    assert_eq!(applied["jobs"][1]["pending_timers"], 0);
    let statuses = column(&node.list("/v1/jobs").into(), "status");
    assert_eq!(column(&statuses, "set"), json!(["named", null, ""]));
    for set in ["", "a\nb", &"x".repeat(201)] {
        assert_eq!(
            problem(apply("e", Some(set)), 422, "invalid")["field"],
            "set"
        );
    }
}
