//! What the cluster holds of a job's variables and headers, and who can read it.

use std::fs;
use std::path::Path;

use support::{Cluster, Receiver, Value, json};

use crate::api::access::{call, issue};
use crate::api::{Raw, reaches, trigger_new};

/// The files under `folder` that hold `wanted`.
fn holders(folder: &Path, wanted: &str) -> usize {
    let count = |path: &Path| match fs::read(path) {
        Ok(bytes) => usize::from(String::from_utf8_lossy(&bytes).contains(wanted)),
        Err(_) if path.is_dir() => holders(path, wanted),
        Err(_) => 0,
    };
    let entries = fs::read_dir(folder).unwrap().flatten();
    entries.map(|entry| count(&entry.path())).sum()
}

#[test]
fn a_secret_reaches_its_attempt_and_no_export_history_log_or_backup() {
    let (cluster, receiver) = (Cluster::start(1), Receiver::start());
    let node = cluster.any();
    fs::create_dir(cluster.folder().join("secrets")).unwrap();
    cluster.write("secrets/db-password", "sesame\r\n");
    let file = format!(
        r#"[[job]]
name = "dump"
timezone = "UTC"
shell = "echo $KEY ${{#KEY}}"
env = {{ KEY = {{ secret = "db-password" }} }}

[[job]]
name = "hook"
timezone = "UTC"
http = {{ url = "{}", method = "POST", headers = {{ X-Key = {{ secret = "db-password" }} }} }}
"#,
        receiver.url()
    );
    cluster.apply(&file);
    let run = cluster.cli(&["trigger", "dump"]).ok();
    reaches(node, &format!("/v1/runs/{}", run.trim()), "succeeded");
    assert_eq!(cluster.cli(&["logs", run.trim()]).ok(), "*** 6\n");
    cluster.cli(&["trigger", "hook", "--wait"]).ok();
    assert_eq!(receiver.calls()[0].headers["x-key"], "sesame");

    // Any role sees which secret a job names.
    let reader = issue(node, "viewer", "read", None);
    let export = cluster.cli(&["export"]).env("QUORATE_TOKEN", reader).ok();
    assert_eq!(export.matches(r#"{ secret = "db-password" }"#).count(), 2);
    cluster.apply(&export);
    assert_eq!(node.get("/v1/jobs/hook").ok()["revision"], 1);

    cluster.cli(&["backup", "backup"]).ok();
    assert!(holders(cluster.folder(), "*** 6") > 0);
    assert_eq!(holders(cluster.folder(), "sesame"), 1, "its own file");
    assert!(!node.log().contains("sesame"));
}

#[test]
fn no_route_shows_a_lesser_role_a_variable_a_header_or_the_credentials_in_a_url() {
    let (cluster, receiver) = (Cluster::start(1), Receiver::start());
    let node = cluster.any();
    receiver.set_status(500);
    let roles = ["read", "operator", "app", "worker"];
    let tokens = roles.map(|role| issue(node, &format!("{role}-token"), role, None));
    let mut events = Raw::get(node, "/v1/events", &tokens[0], "");
    events.until("id: ");
    let jobs = |secret: &str| {
        let url = receiver
            .url()
            .replace("//", &format!("//{secret}:{secret}@"));
        [
            (
                "hook",
                json!({"http": {"url": url, "headers": {"X-Key": secret}}}),
            ),
            ("dump", json!({"shell": "false", "env": {"KEY": secret}})),
        ]
    };
    for (name, job) in jobs("hunter1") {
        node.put(&format!("/v1/jobs/{name}"), job).ok();
    }
    let runs = jobs("hunter2").map(|(name, job)| (name, trigger_new(node, name, job)));
    for (_, run) in &runs {
        reaches(node, run, "failed");
    }

    let (document, mut shown_to_admin) = (node.get("/openapi.json").ok(), 0);
    let paths = document["paths"].as_object().unwrap().iter();
    for (path, _) in paths.filter(|(path, item)| !item["get"].is_null() && *path != "/v1/events") {
        for (name, run) in &runs {
            let path = path.replace("{name}", name).replace("/v1/runs/{id}", run);
            let path = path.replace(['{', '}'], "");
            for token in &tokens {
                let seen = call(node, token, &format!("GET {path}"), Value::Null).text;
                assert!(!seen.contains("hunter"), "{path}: {seen}");
            }
            shown_to_admin += usize::from(node.get(&path).text.contains("hunter"));
        }
    }
    assert!(shown_to_admin >= 8, "{shown_to_admin}");
    let export = cluster
        .cli(&["export"])
        .env("QUORATE_TOKEN", &tokens[0])
        .ok();
    assert!(
        export.contains("//**hidden**@") && !export.contains("hunter"),
        "{export}"
    );

    // A write's answer shows nothing, and does not tell a right guess from a wrong one.
    let app = &tokens[2];
    for ((name, right), (_, wrong)) in jobs("hunter2").into_iter().zip(jobs("guess")) {
        let handler = json!({"handler": {"group": "shop", "name": "mail"}});
        let answers = [right, wrong, handler].map(|mut job| {
            job["name"] = name.into();
            let declare = json!({"worker": "w", "incarnation": "0123456789abcdef", "jobs": [job]});
            [
                (
                    "POST /v1/apply".into(),
                    json!({"jobs": [job], "dry_run": true}),
                ),
                ("POST /v1/apply".into(), json!({"jobs": [job]})),
                ("POST /v1/jobs".into(), json!([job])),
                ("POST /v1/worker/declare".into(), declare),
                (format!("PUT /v1/jobs/{name}"), job),
            ]
            .map(|(line, body)| {
                let answer = call(node, app, &line, body);
                assert!(
                    answer.status >= 400 && !answer.text.contains("hunter"),
                    "{line}: {}",
                    answer.text
                );
                answer.text
            })
        });
        assert_eq!(answers[0], answers[1]);
        for order in ["pause", "resume", "trigger"] {
            let answer = call(
                node,
                app,
                &format!("POST /v1/jobs/{name}/{order}"),
                Value::Null,
            );
            assert!(!answer.ok().to_string().contains("hunter"));
        }
    }

    node.put("/v1/jobs/last-of-all", json!({"shell": "true"}))
        .ok();
    let seen = events.until("last-of-all");
    assert!(seen.contains("hook") && !seen.contains("hunter"), "{seen}");
    assert!(!node.log().contains("hunter"));
}
