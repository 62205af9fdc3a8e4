//! Workers outside the cluster. `sdk/conformance` holds what all kinds of worker must do alike.

mod declarations;
mod hosts;
mod routes;

use support::{Node, Value, eventually, json};

fn issue(node: &Node, name: &str, role: &str, namespace: Option<&str>) -> String {
    let body = json!({"name": name, "role": role, "namespace": namespace});
    text(&node.post("/v1/tokens", body).ok()["token"])
}

fn text(value: &Value) -> String {
    value.as_str().expect("text").to_owned()
}

/// Defines a job, and gives the id of a run of it.
fn trigger(node: &Node, name: &str, job: Value) -> String {
    node.put(&format!("/v1/jobs/{name}"), job).ok();
    text(
        &node
            .post(&format!("/v1/jobs/{name}/trigger"), json!({}))
            .ok()["id"],
    )
}

#[track_caller]
fn reaches(node: &Node, run: &str, state: &str) -> Value {
    eventually(&format!("run {run} is {state}"), || {
        let run = node.get(&format!("/v1/runs/{run}")).success()?;
        if run["state"] == state {
            Ok(run)
        } else {
            Err(run.to_string())
        }
    })
}
