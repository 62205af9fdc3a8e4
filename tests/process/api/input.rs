//! Bad input, and the OpenAPI document.

use std::io::Write;

use quorate_model::limits;
use support::{Cluster, Value, eventually, json};

use crate::api::{Raw, column, problem, text};

#[test]
fn every_reference_in_the_openapi_document_is_defined() {
    let generated = quorate::server::api::openapi().to_pretty_json().unwrap();
    let document: Value = serde_json::from_str(&generated).unwrap();
    for reference in generated
        .split("\"$ref\": \"#")
        .skip(1)
        .filter_map(|rest| rest.split('"').next())
    {
        assert!(
            document.pointer(reference).is_some(),
            "{reference} is not defined"
        );
    }
}

#[test]
fn a_bad_query_names_its_parameter() {
    let cluster = Cluster::start(1);
    let node = cluster.any();
    node.put("/v1/jobs/a", json!({"shell": "true"})).ok();
    for (path, field) in [
        ("/v1/jobs?serach=a", "serach"),
        ("/v1/jobs?limit=0", "limit"),
        ("/v1/jobs?limit=1001", "limit"),
        ("/v1/jobs?limit=1&limit=2", "limit"),
        ("/v1/jobs?cursor=a", "cursor"),
        ("/v1/jobs?stale=yes", "stale"),
        ("/v1/jobs?namespace=", "namespace"),
        ("/v1/jobs/a?namespace=*", "namespace"),
        ("/v1/jobs/a?limit=1", "limit"),
        ("/v1/jobs/a/next?count=-1", "count"),
        ("/v1/jobs/a/runs?state=done", "state"),
        ("/v1/jobs/a/why?at=noon", "at"),
        ("/v1/runs?since=2027-01-01", "since"),
        ("/v1/runs/1-1/logs?shard=first", "shard"),
    ] {
        assert_eq!(
            problem(node.get(path), 422, "invalid")["field"],
            field,
            "{path}"
        );
    }
    problem(node.delete("/v1/jobs/a?stale=true"), 422, "invalid");
    problem(node.get("/v1/jobs/%FF"), 422, "invalid");
    for path in [
        "/v2/jobs",
        "/v1/jobs/b",
        "/v1/runs/a",
        "/v1/runs/9-9",
        "/v1/calendars/a",
        "/v1/jobs/a/timers/b",
    ] {
        problem(node.get(path), 404, "not_found");
    }
    let refused = node.call("PATCH", "/v1/jobs/a", &[], None);
    assert!(refused.headers["allow"].to_str().unwrap().contains("PUT"));
    problem(refused, 405, "method_not_allowed");
}

#[test]
fn a_bad_item_is_named_and_nothing_is_written() {
    let cluster = Cluster::start(1);
    let node = cluster.any();
    let good = json!({"name": "good", "shell": "true"});
    for (field, value, words) in [
        ("retires", json!(3), "retries"),
        ("cron", json!("0 0 30 2 *"), "never"),
        ("timezone", json!("Asia/Shangai"), "Asia/Shanghai"),
        ("after", json!(["nobody"]), "no such job"),
        ("name", json!("good"), "twice"),
    ] {
        let mut bad = json!({"name": "bad", "shell": "true"});
        bad[field] = value;
        for (path, body) in [
            ("/v1/jobs", json!([good, bad])),
            ("/v1/apply", json!({"jobs": [good, bad]})),
        ] {
            let found = problem(node.post(path, body), 422, "invalid");
            assert_eq!(
                (&found["index"], text(&found["field"])),
                (&json!(1), field),
                "{found}"
            );
            assert!(text(&found["detail"]).contains(words), "{found}");
        }
    }
    let calendars = json!({"jobs": [good], "calendars": [{"name": "work", "weekdays": "moon"}]});
    assert_eq!(
        problem(node.post("/v1/apply", calendars), 422, "invalid")["field"],
        "calendars.weekdays[0]"
    );
    assert_eq!(
        problem(node.put("/v1/jobs/other", good.clone()), 422, "invalid")["field"],
        "name"
    );
    assert!(node.list("/v1/jobs").is_empty());

    node.put("/v1/jobs/good", good).ok();
    for order in ["pause", "resume", "trigger", "release", "replay"] {
        problem(
            node.post(&format!("/v1/jobs/good/{order}"), json!({"hurry": true})),
            422,
            "invalid",
        );
    }
    problem(
        node.post("/v1/jobs/good/trigger", json!(["payload"])),
        422,
        "invalid",
    );
    let payload = "x".repeat(limits::PAYLOAD_BYTES + 1);
    assert_eq!(
        problem(
            node.post("/v1/jobs/good/trigger", json!({"payload": payload})),
            422,
            "invalid"
        )["field"],
        "payload"
    );
}

#[test]
fn a_body_is_json_whatever_it_claims_and_has_limits() {
    let cluster = Cluster::start(1);
    let (node, token) = (cluster.any(), cluster.token());
    let put = |headers: &str, body: &[u8]| {
        Raw::send(
            node,
            "PUT /v1/jobs/a",
            token,
            &format!("{headers}Content-Length: {}\r\n", body.len()),
            body,
        )
        .rest()
    };
    let as_curl_sends = put(
        "Content-Type: application/x-www-form-urlencoded\r\n",
        "\u{feff}{\"shell\": \"true\"}\r\n".as_bytes(),
    );
    assert!(as_curl_sends.contains("201 Created"), "{as_curl_sends}");
    for broken in [
        &b"{\"shell\": "[..],
        b"\xff\xfe",
        b"null",
        &b"[".repeat(100_000),
    ] {
        assert!(put("", broken).contains("\"code\":\"invalid\""));
    }
    assert!(
        put("Content-Encoding: gzip\r\n", b"{}").contains("\"code\":\"unsupported_media_type\"")
    );
    assert!(put("", &vec![b' '; limits::REQUEST_BYTES + 1]).contains("\"code\":\"too_large\""));
    let jobs = vec![json!({}); limits::JOBS_PER_REQUEST + 1];
    problem(node.post("/v1/jobs", jobs.into()), 413, "too_large");
    // The body never comes, so the answer cannot have waited for it.
    Raw::send(
        node,
        "POST /v1/jobs",
        "wrong",
        "Content-Length: 1000\r\n",
        b"",
    )
    .until("401 Unauthorized");
}

#[test]
fn a_client_that_never_finishes_its_headers_is_dropped() {
    let cluster = Cluster::start(1);
    let mut socket = std::net::TcpStream::connect(cluster[0].api.address()).unwrap();
    socket
        .set_read_timeout(Some(limits::HEADER_WAIT.duration() * 3))
        .unwrap();
    socket.write_all(b"GET /health HTTP/1.1\r\n").unwrap();
    assert!(!std::io::read_to_string(socket).unwrap().contains("200"));
}

#[test]
fn a_body_is_refused_by_its_count_of_items_before_any_is_read() {
    let cluster = Cluster::start(1);
    let node = cluster.any();
    node.put("/v1/jobs/a", json!({"shell": "true"})).ok();
    // The first item is bad, so a parser that had begun would say that.
    let list = format!("[{{\"bad\": 1}}{}]", ",{}".repeat(limits::JOBS_PER_REQUEST));
    let words = "0,".repeat(limits::VALUES_PER_REQUEST);
    let days = |index| json!({"name": format!("c{index}"), "add": ["2000-01-01..2054-01-01"]});
    let calendars = json!({"calendars": Vec::from_iter((0..51).map(days))});
    for (path, body, limit) in [
        ("/v1/jobs", list.clone(), "20000 jobs"),
        ("/v1/jobs/a/timers", list.clone(), "10000 timers"),
        ("/v1/apply", format!("{{\"calendars\": {list}}}"), "20000"),
        (
            "/v1/worker/update",
            format!("{{\"reports\": {list}}}"),
            "20000",
        ),
        (
            "/v1/jobs",
            format!("[{{\"shards\": [{words}0]}}]"),
            "1000000 values",
        ),
        ("/v1/apply", calendars.to_string(), "1000000 days"),
    ] {
        let found = problem(node.post_text(path, body), 413, "too_large");
        assert!(text(&found["detail"]).contains(limit), "{path}: {found}");
    }
}

#[test]
fn a_variable_that_an_attempt_is_given_is_refused_or_keeps_the_jobs_own_value() {
    let cluster = Cluster::start(1);
    let node = cluster.any();
    node.put("/v1/jobs/a", json!({"shell": "env", "shards": ["x"]}))
        .ok();
    node.put(
        "/v1/jobs/a/timers/t",
        json!({"in": "0s", "payload": "p", "version": 1}),
    )
    .ok();
    let run = eventually("its run", || {
        node.list("/v1/jobs/a/runs?state=succeeded").pop()
    });
    let output = node
        .get(&format!("/v1/runs/{}/logs", text(&run["id"])))
        .text;
    let names = output
        .lines()
        .filter_map(|line| Some(line.split_once('=')?.0));
    let names = Vec::from_iter(names.filter(|name| name.starts_with("QUORATE_")));
    assert!(names.contains(&"QUORATE_NAMESPACE"), "{output}");
    let own = ["DATE", "LOCAL_TIME", "TIMEZONE", "RESULT", "INPUTS"]
        .map(|name| format!("QUORATE_{name}"));
    for name in names
        .into_iter()
        .filter(|name| !own.contains(&(*name).into()))
    {
        let job = json!({"shell": "true", "env": {name: "x"}});
        problem(node.put("/v1/jobs/b", job), 422, "invalid");
    }
    let env = Value::from_iter(own.iter().map(|name| (name, "x")));
    let all = String::from_iter(own.iter().map(|name| format!("${name}")));
    let job = json!({"shell": format!("test {all} = xxxxx"), "env": env});
    node.put("/v1/jobs/own", job).ok();
    cluster.cli(&["trigger", "own", "--wait"]).ok();
    let call = json!({"url": "http://localhost/", "headers": {"Quorate-Namespace": "x"}});
    problem(
        node.put("/v1/jobs/b", json!({"http": call})),
        422,
        "invalid",
    );
}

#[test]
fn a_setting_that_will_not_do_what_it_seems_to_is_warned_of() {
    let cluster = Cluster::start(1);
    let node = cluster.any();
    let past = json!({"name": "past", "at": "2001-01-01T00:00:00Z", "shell": "true"});
    let jobs = json!([
        {"name": "broadcast", "placement": "every", "failover": true, "shell": "true"},
        {"name": "paced", "cron": "@daily", "rate": 5, "shell": "true"},
        {"name": "narrow", "cron": "@daily", "concurrency": 1, "shell": "true"},
        {"name": "for-timers", "rate": 5, "failover": true, "shell": "true"},
        past,
    ]);
    problem(node.post("/v1/jobs", jobs.clone()), 422, "invalid");
    problem(
        node.post("/v1/apply", json!({"jobs": [past]})),
        422,
        "invalid",
    );
    let apply = || node.post("/v1/apply", json!({"jobs": jobs})).ok()["warnings"].clone();
    let warnings = apply();
    assert_eq!(
        column(&warnings, "job"),
        json!(["broadcast", "paced", "narrow", "past"])
    );
    for (index, words) in ["cannot move", "`rate`", "`concurrency`", "has passed"]
        .iter()
        .enumerate()
    {
        assert!(
            text(&warnings[index]["message"]).contains(words),
            "{warnings}"
        );
    }
    node.put("/v1/jobs/paced/timers/t", json!({"in": "1h"}))
        .ok();
    assert_eq!(column(&apply(), "job"), json!(["broadcast", "narrow"]));
}
