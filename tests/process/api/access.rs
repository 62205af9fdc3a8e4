//! Tokens, roles and namespaces.

use std::io::Write;

use support::{Cluster, Node, Response, Value, eventually, json};

use crate::api::{Raw, column, problem, reaches, text, trigger_new};

pub(crate) fn issue(node: &Node, name: &str, role: &str, namespace: Option<&str>) -> String {
    let issued = node
        .post(
            "/v1/tokens",
            json!({"name": name, "role": role, "namespace": namespace}),
        )
        .ok();
    text(&issued["token"]).into()
}

pub(crate) fn call(node: &Node, token: &str, line: &str, body: Value) -> Response {
    let (method, path) = line.split_once(' ').unwrap();
    node.call(
        method,
        path,
        &[("Authorization", &format!("Bearer {token}"))],
        Some(&body).filter(|body| !body.is_null()),
    )
}

fn handler() -> Value {
    json!({"handler": {"group": "shop", "name": "mail"}})
}

/// Who may call each route, stated apart from the server's own table. `root` is an admin of every
/// namespace and `watcher` reads them all; the others hold tokens for one.
fn allowed(method: &str, path: &str) -> &'static [&'static str] {
    let last = path.rsplit('/').next().unwrap();
    let under = |prefixes: &[&str]| prefixes.iter().any(|prefix| path.starts_with(prefix));
    match (method, last) {
        (_, "me" | "openapi.json") | ("DELETE", "session") => &[
            "worker", "read", "watcher", "operator", "app", "admin", "root",
        ],
        _ if under(&["/v1/tokens", "/v1/cluster/", "/v1/workers/", "/v1/backup"]) => &["root"],
        _ if under(&["/v1/pools/"]) => &["root"],
        ("POST", "test") => &["operator", "admin", "root"],
        ("POST", _) if under(&["/v1/pause", "/v1/resume"]) => &["operator", "admin", "root"],
        _ if path == "/metrics" => &["watcher", "root"],
        (_, "declare") => &["app", "admin", "root"],
        _ if under(&["/v1/worker/"]) => &["worker", "app", "admin", "root"],
        ("GET", _) | ("POST", "session") => {
            &["read", "watcher", "operator", "app", "admin", "root"]
        }
        (
            _,
            "pause" | "resume" | "trigger" | "release" | "backfill" | "cancel" | "rerun" | "replay",
        ) => &["operator", "app", "admin", "root"],
        _ if under(&["/v1/jobs", "/v1/apply"]) => &["app", "admin", "root"],
        _ if under(&["/v1/calendars"]) => &["admin", "root"],
        _ => panic!("say who may call {method} {path}"),
    }
}

#[test]
fn every_route_lets_in_its_roles_and_no_others() {
    let cluster = Cluster::start(1);
    let node = cluster.any();
    let roles = ["worker", "read", "operator", "app", "admin"];
    let mut tokens = Vec::from(roles.map(|role| {
        (
            role,
            issue(node, &format!("{role}-token"), role, Some("shop")),
        )
    }));
    tokens.push(("watcher", issue(node, "watcher", "read", None)));
    tokens.push(("root", cluster.token().into()));
    let status = |line: &str, token: &str| {
        let head = Raw::send(node, line, token, "Content-Length: 1\r\n", b"?").until("\r\n");
        head.split(' ').nth(1).unwrap().to_owned()
    };
    let (document, mut walked) = (node.get("/openapi.json").ok(), 0);
    for (path, item) in document["paths"]
        .as_object()
        .unwrap()
        .iter()
        .filter(|(path, _)| *path != "/health" && !path.starts_with("/v1/oidc"))
        .filter(|(path, _)| !path.starts_with("/v1/callbacks/"))
    {
        for method in item
            .as_object()
            .unwrap()
            .keys()
            .map(|method| method.to_uppercase())
        {
            let line = format!("{method} {}", path.replace(['{', '}'], ""));
            for stranger in ["", "wrong", &format!("quorate_token_{}", "0".repeat(64))] {
                assert_eq!(status(&line, stranger), "401", "{line}");
            }
            for (role, token) in &tokens {
                let (status, allowed) =
                    (status(&line, token), allowed(&method, path).contains(role));
                let expected: &[&str] = if allowed {
                    &["200", "404", "422"]
                } else {
                    &["403"]
                };
                assert!(expected.contains(&&*status), "{line} as {role}: {status}");
            }
            let elsewhere = status(&format!("{line}?namespace=bank"), &tokens[4].1);
            assert!(
                ["403", "422"].contains(&&*elsewhere),
                "{line} in another namespace: {elsewhere}"
            );
            walked += 1;
        }
    }
    assert!(walked >= 44, "{walked}");
    assert_eq!(status("GET /health", ""), "200");
    assert_eq!(status("GET /no/such/route", ""), "401");
}

#[test]
fn a_token_for_one_namespace_finds_no_way_into_another() {
    let cluster = Cluster::start(1);
    let node = cluster.any();
    let run = trigger_new(node, "payroll", json!({"shell": "echo salaries"}));
    reaches(node, &run, "succeeded");
    node.put("/v1/calendars/paydays", json!({})).ok();
    let token = issue(node, "shop", "admin", Some("shop"));
    let call = |line: &str, body| call(node, &token, line, body);

    assert_eq!(
        call("PUT /v1/jobs/mail", handler()).ok()["namespace"],
        "shop"
    );
    let foreign = json!({"name": "payroll", "namespace": "default", "shell": "true"});
    problem(
        call("PUT /v1/jobs/payroll", foreign.clone()),
        403,
        "forbidden",
    );
    problem(call("POST /v1/jobs", json!([foreign])), 403, "forbidden");
    problem(
        call(
            "POST /v1/apply",
            json!({"jobs": [foreign], "dry_run": true}),
        ),
        403,
        "forbidden",
    );
    problem(
        call(
            "POST /v1/apply",
            json!({"calendars": [{"name": "paydays", "namespace": "default"}]}),
        ),
        403,
        "forbidden",
    );
    problem(
        call("PUT /v1/calendars/paydays", json!({"namespace": "default"})),
        403,
        "forbidden",
    );
    problem(
        call("POST /v1/apply?namespace=*", json!({"prune": true})),
        422,
        "invalid",
    );
    for line in [
        format!("GET {run}"),
        format!("GET {run}/logs"),
        format!("POST {run}/cancel"),
        format!("POST {run}/rerun"),
    ] {
        problem(call(&line, Value::Null), 404, "not_found");
    }
    let names = |list: &str| {
        column(
            &call(&format!("GET /v1/{list}?namespace=*"), Value::Null).ok()["items"],
            "name",
        )
    };
    assert_eq!(
        [names("jobs"), names("runs"), names("calendars")],
        [json!(["mail"]), json!([]), json!([])]
    );
    for path in ["/v1/events", "/v1/events?namespace=*"] {
        let events = Raw::get(node, path, &token, "Last-Event-ID: 0\r\n").until("\"mail\"");
        assert!(!events.contains("payroll"), "{events}");
    }
}

#[test]
fn a_token_for_one_group_changes_no_other_groups_jobs() {
    let cluster = Cluster::start(1);
    let node = cluster.any();
    let of = |group: &str| json!({"handler": {"group": group, "name": "mail"}});
    for name in ["theirs", "gone"] {
        node.put(&format!("/v1/jobs/{name}"), of("crm")).ok();
    }
    node.delete("/v1/jobs/gone").ok();
    let filed = json!({"set": "s", "jobs": [{"name": "filed", "handler": of("crm")["handler"]}]});
    node.post("/v1/apply", filed).ok();
    let run = node.post("/v1/jobs/theirs/trigger", json!({})).ok();
    let limited = |role| {
        node.post(
            "/v1/tokens",
            json!({"name": role, "role": role, "group": "shop"}),
        )
    };
    assert!(
        limited("operator")
            .text
            .contains("only a token with the role app")
    );
    let token = text(&limited("app").ok()["token"]).to_owned();
    let call = |line: &str, body| call(node, &token, line, body);
    let poll = json!({"worker": "w", "incarnation": "0123456789abcdef", "group": "crm", "slots": 1, "wait_ms": 0});
    for (line, body) in [
        ("PUT /v1/jobs/new", of("crm")),
        ("PUT /v1/jobs/theirs", of("shop")),
        (
            "PUT /v1/jobs/new",
            json!({"handler": of("shop")["handler"], "after": ["theirs"]}),
        ),
        (
            "PUT /v1/jobs/new",
            json!({"handler": of("shop")["handler"], "xxl": {"id": 7}}),
        ),
        ("DELETE /v1/jobs/theirs", Value::Null),
        ("POST /v1/jobs/theirs/pause", Value::Null),
        ("POST /v1/jobs/theirs/trigger", json!({"round": true})),
        ("PUT /v1/jobs/theirs/timers/a", json!({"in": "1h"})),
        ("POST /v1/jobs/gone/undelete", Value::Null),
        (
            &format!("POST /v1/runs/{}/cancel", text(&run["id"])),
            Value::Null,
        ),
        (
            "POST /v1/apply?namespace=default",
            json!({"set": "s", "prune": true, "jobs": []}),
        ),
        ("POST /v1/worker/poll", poll),
    ] {
        let answer = call(line, body);
        assert!(
            answer.status == 403 && answer.text.contains("shop"),
            "{line}: {}",
            answer.text
        );
    }
    call("PUT /v1/jobs/ours", of("shop")).ok();
    call("PUT /v1/jobs/ours/timers/a", json!({"in": "1h"})).ok();
    call("GET /v1/jobs/theirs", Value::Null).ok();
    call("DELETE /v1/jobs/ours", Value::Null).ok();
}

#[test]
fn an_app_touches_only_handler_jobs() {
    let cluster = Cluster::start(1);
    let node = cluster.any();
    node.post(
        "/v1/apply",
        json!({"jobs": [{"name": "backup", "shell": "true"}]}),
    )
    .ok();
    let token = issue(node, "shop", "app", None);
    let call = |line: &str, body| call(node, &token, line, body);
    let named = |name: &str| json!({"name": name, "handler": handler()["handler"]});
    for (line, body) in [
        ("PUT /v1/jobs/new", json!({"shell": "true"})),
        (
            "PUT /v1/jobs/new",
            json!({"http": {"url": "http://127.0.0.1/"}}),
        ),
        ("PUT /v1/jobs/backup", handler()),
        ("DELETE /v1/jobs/backup", Value::Null),
        (
            "POST /v1/jobs",
            json!([named("mail"), {"name": "new", "command": ["true"]}]),
        ),
        (
            "POST /v1/apply",
            json!({"jobs": [named("mail")], "prune": true}),
        ),
        (
            "POST /v1/apply",
            json!({"jobs": [named("backup")], "dry_run": true}),
        ),
        ("POST /v1/apply", json!({"calendars": [{"name": "work"}]})),
    ] {
        problem(call(line, body), 403, "forbidden");
    }
    assert_eq!(
        column(&node.get("/v1/jobs").ok()["items"], "shell"),
        json!(["true"])
    );
    assert_eq!(call("PUT /v1/jobs/mail", handler()).status, 201);
    assert_eq!(call("DELETE /v1/jobs/mail", Value::Null).status, 204);
}

#[test]
fn only_an_admin_reads_secrets() {
    let cluster = Cluster::start(1);
    let node = cluster.any();
    for secret in ["hunter1", "hunter2"] {
        let http =
            json!({"url": format!("http://ada:{secret}@127.0.0.1/"), "headers": {"X-Key": secret}});
        node.put("/v1/jobs/hook", json!({"http": http})).ok();
        node.put(
            "/v1/jobs/backup",
            json!({"shell": "true", "env": {"KEY": secret}}),
        )
        .ok();
    }
    let token = issue(node, "shop", "app", None);
    for job in ["hook", "backup"] {
        for path in [
            "/v1/jobs".into(),
            format!("/v1/jobs/{job}"),
            format!("/v1/jobs/{job}/changes"),
            format!("/v1/jobs/{job}/why"),
        ] {
            assert!(node.get(&path).text.contains("hunter"), "{path}");
            let seen = call(node, &token, &format!("GET {path}"), Value::Null)
                .ok()
                .to_string();
            assert!(
                seen.contains("**hidden**") && !seen.contains("hunter"),
                "{path}: {seen}"
            );
        }
        let paused = call(
            node,
            &token,
            &format!("POST /v1/jobs/{job}/pause"),
            Value::Null,
        )
        .ok();
        assert!(!paused.to_string().contains("hunter"));
        // Putting that back would destroy the real values.
        problem(node.put(&format!("/v1/jobs/{job}"), paused), 422, "invalid");
    }
}

#[test]
fn a_token_works_and_stops_on_every_node_at_once() {
    let mut cluster = Cluster::start(3);
    let (kept, revoked) = (
        issue(&cluster[0], "kept", "operator", None),
        issue(&cluster[0], "revoked", "read", None),
    );
    for node in cluster.nodes() {
        assert_eq!(
            call(node, &revoked, "GET /v1/me", Value::Null).ok()["role"],
            "read"
        );
    }
    let mut stream = Raw::get(&cluster[1], "/v1/events", &revoked, "");
    stream.until("id: ");
    assert_eq!(cluster[2].delete("/v1/tokens/revoked").status, 204);
    for node in cluster.nodes() {
        problem(
            call(node, &revoked, "GET /v1/jobs?stale=true", Value::Null),
            401,
            "unauthorized",
        );
    }
    // It would time out if the stream went on.
    stream.rest();

    cluster.kill_all();
    cluster.start_all();
    let node = cluster.any();
    node.put("/v1/jobs/mail", handler()).ok();
    let headers = [
        ("Authorization", &*format!("bearer {kept}")),
        ("Quorate-Actor", "%E6%9D%8E@desk"),
    ];
    let paused = node
        .call("POST", "/v1/jobs/mail/pause", &headers, None)
        .ok();
    assert_eq!(paused["status"]["paused_by"], "kept (李@desk)");
    let listed = node.get("/v1/tokens");
    assert!(!listed.text.contains(&kept));
    assert_eq!(
        column(&listed.json["items"], "created_by"),
        json!(["admin"])
    );
}

#[test]
fn a_body_held_back_does_not_outlive_its_token() {
    let cluster = Cluster::start(1);
    let (node, body) = (cluster.any(), handler().to_string());
    let token = issue(node, "shop", "app", None);
    let mut held = Raw::send(
        node,
        "PUT /v1/jobs/mail",
        &token,
        &format!("Content-Length: {}\r\n", body.len()),
        b"",
    );
    node.delete("/v1/tokens/shop").ok();
    held.0.get_mut().write_all(body.as_bytes()).unwrap();
    held.until("401 Unauthorized");
    assert!(node.list("/v1/jobs").is_empty());
}

#[test]
fn tokens_expire_and_their_names_are_their_own() {
    let cluster = Cluster::start(1);
    let node = cluster.any();
    let create = |body| node.post("/v1/tokens", body);
    let brief = create(json!({"name": "brief", "role": "read", "expires": "500ms"})).ok();
    eventually("it has expired", || {
        call(node, text(&brief["token"]), "GET /v1/me", Value::Null).status == 401
    });
    issue(node, "ci", "read", None);
    for name in ["ci", "admin"] {
        problem(
            create(json!({"name": name, "role": "admin"})),
            409,
            "conflict",
        );
    }
    for (field, value) in [
        ("role", "owner"),
        ("name", "admin (ada)"),
        ("namespace", "*"),
        ("expires", "2001-01-01T00:00:00Z"),
    ] {
        let mut body = json!({"name": "new", "role": "read"});
        body[field] = value.into();
        assert_eq!(problem(create(body), 422, "invalid")["field"], field);
    }
    problem(node.delete("/v1/tokens/admin"), 409, "conflict");
    problem(node.delete("/v1/tokens/new"), 404, "not_found");
}
