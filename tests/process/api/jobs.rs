//! Jobs and calendars.

use support::{Cluster, Value, eventually, json};

use crate::api::{column, problem, text};

#[test]
fn a_job_is_read_and_put_back_unchanged_under_its_revision() {
    let cluster = Cluster::start(1);
    let (node, path) = (cluster.any(), "/v1/jobs/%E5%AF%B9%E8%B4%A6");
    let job = json!({"cron": "0 0 2 * * ?", "timezone": "Asia/Shanghai", "shards": ["a", "b"], "shell": "true"});
    let with = |method, header, body: Option<&Value>| node.call(method, path, &[header], body);
    let created = with("PUT", ("If-None-Match", "*"), Some(&job));
    assert_eq!((created.status, text(&created.json["name"])), (201, "对账"));
    assert!(text(&created.json["next_at"]).ends_with("T18:00:00Z"));
    problem(
        with("PUT", ("If-None-Match", "*"), Some(&job)),
        412,
        "precondition_failed",
    );

    let read = node.get(path);
    assert_eq!(read.headers["etag"], "\"1\"");
    let again = with("PUT", ("If-Match", "\"1\""), Some(&read.json));
    assert_eq!((again.status, &again.json["revision"]), (200, &json!(1)));
    assert_eq!(
        node.put(path, json!({"shell": "false"})).ok()["next_at"],
        Value::Null
    );
    problem(
        with("PUT", ("If-Match", "\"1\""), Some(&job)),
        412,
        "precondition_failed",
    );
    problem(
        with("DELETE", ("If-Match", "\"1\""), None),
        412,
        "precondition_failed",
    );

    assert_eq!(
        node.post(&format!("{path}/pause"), json!({})).ok()["paused"],
        true
    );
    assert_eq!(
        node.post(
            &format!("{path}/resume"),
            json!({"from": "2099-01-01T08:00:00+08:00"})
        )
        .ok()["paused"],
        false
    );
    let first = node.get(&format!("{path}/changes?limit=2")).ok();
    assert_eq!(
        column(&first["items"], "from"),
        json!(["2099-01-01T00:00:00Z", null])
    );
    let second = node
        .get(&format!("{path}/changes?cursor={}", text(&first["next"])))
        .ok();
    assert_eq!(
        column(&second["items"], "what"),
        json!(["edited", "created"])
    );
    assert_eq!(second["items"][0]["before"]["cron"], "0 0 2 * * ?");

    assert_eq!(with("DELETE", ("If-Match", "\"4\""), None).status, 204);
    problem(node.get(path), 404, "not_found");
}

#[test]
fn many_jobs_are_written_at_once_and_listed_by_page() {
    let cluster = Cluster::start(1);
    let node = cluster.any();
    let jobs = |count| {
        (0..count)
            .map(|n| json!({"name": format!("Job-{n:04}"), "shell": "true"}))
            .collect()
    };
    assert_eq!(
        node.post("/v1/jobs", jobs(1500)).ok(),
        json!({"created": 1500, "updated": 0, "unchanged": 0})
    );
    assert_eq!(
        node.post("/v1/jobs", jobs(1501)).ok(),
        json!({"created": 1, "updated": 0, "unchanged": 1500})
    );
    node.post("/v1/jobs?namespace=shop", jobs(1)).ok();
    let count = |path| node.list(path).len();
    assert_eq!(
        [
            count("/v1/jobs"),
            count("/v1/jobs?namespace=shop"),
            count("/v1/jobs?namespace=*")
        ],
        [1501, 1, 1502]
    );
    assert_eq!(count("/v1/jobs?search=job-001"), 10);
    assert_eq!(
        node.get("/v1/jobs").ok()["items"].as_array().unwrap().len(),
        100
    );
}

#[test]
fn a_file_is_previewed_applied_and_pruned() {
    let cluster = Cluster::start(1);
    let node = cluster.any();
    let job = |name, shell| json!({"name": name, "shell": shell});
    node.put("/v1/jobs/by-hand", json!({"shell": "true"})).ok();
    node.post("/v1/apply", json!({"jobs": [job("same", "true"), job("edited", "true"), job("gone", "true")], "calendars": [{"name": "work"}]})).ok();
    for (dry_run, left) in [
        (true, ["by-hand", "edited", "gone", "same"]),
        (false, ["by-hand", "edited", "new", "same"]),
    ] {
        let jobs = [
            job("same", "true"),
            job("edited", "false"),
            job("new", "true"),
        ];
        let calendars = [json!({"name": "work", "weekdays": "mon"})];
        let applied = node
            .post(
                "/v1/apply",
                json!({"jobs": jobs, "calendars": calendars, "prune": true, "dry_run": dry_run}),
            )
            .ok();
        assert_eq!(
            column(&applied["jobs"], "effect"),
            json!(["unchanged", "updated", "created", "deleted"])
        );
        let edited = &applied["jobs"][1];
        assert_eq!(
            [&edited["before"]["shell"], &edited["after"]["shell"]],
            ["true", "false"]
        );
        assert_eq!(applied["calendars"][0]["after"]["weekdays"], json!(["mon"]));
        assert_eq!(
            column(&node.get("/v1/jobs").ok()["items"], "name"),
            json!(left)
        );
    }
}

#[test]
fn every_write_warns_of_a_job_that_no_worker_can_run() {
    let cluster = Cluster::start_with(1, "shell = false");
    let (node, job) = (cluster.any(), json!({"name": "a", "shell": "true"}));
    for warning in [
        &node.put("/v1/jobs/a", job.clone()).ok()["status"]["warnings"][0],
        &node.post("/v1/jobs", json!([job])).ok()["warnings"][0]["message"],
        &node.post("/v1/apply", json!({"jobs": [job]})).ok()["warnings"][0]["message"],
    ] {
        assert!(text(warning).contains("shell = true"), "{warning}");
    }
}

#[test]
fn a_calendar_shapes_the_preview_and_outlives_its_jobs() {
    let cluster = Cluster::start(1);
    let node = cluster.any();
    // The 5th of January 2099 is a Monday.
    let calendar =
        json!({"weekdays": "mon-fri", "remove": ["2099-01-06..2099-01-08"], "add": ["2099-01-10"]});
    assert_eq!(node.put("/v1/calendars/work", calendar).status, 201);
    assert_eq!(
        node.put("/v1/calendars/work", node.get("/v1/calendars/work").ok())
            .status,
        200
    );
    let put = |cron| {
        node.put("/v1/jobs/a", json!({"cron": cron, "calendar": "work", "timezone": "UTC", "shards": ["x"], "shell": "true"}))
    };
    assert_eq!(
        problem(put("0 2 * * SUN"), 422, "invalid")["field"],
        "calendar"
    );
    assert!(text(&put("0 2 * * MON-FRI").ok()["status"]["warnings"][0]).contains("2099-01-10"));
    put("0 2 * * *").ok();
    let next = node
        .get("/v1/jobs/a/next?count=3&after=2099-01-05T08:00:00+08:00")
        .ok();
    assert_eq!(
        next["times"],
        json!([
            "2099-01-05T02:00:00Z",
            "2099-01-09T02:00:00Z",
            "2099-01-10T02:00:00Z"
        ])
    );
    assert_eq!(
        next["shards"],
        json!([{"index": 0, "param": "x", "worker": "n1"}])
    );
    assert_eq!(
        node.get("/v1/jobs/a/why?at=2099-01-06+02:00").ok()["code"],
        "calendar"
    );

    problem(node.delete("/v1/calendars/work"), 409, "conflict");
    node.delete("/v1/jobs/a").ok();
    assert_eq!(node.list("/v1/calendars").len(), 1);
    assert_eq!(node.delete("/v1/calendars/work").status, 204);
}

#[test]
fn a_backfill_leaves_out_what_has_run() {
    let cluster = Cluster::start(1);
    let node = cluster.any();
    node.put(
        "/v1/jobs/a",
        json!({"cron": "0 2 * * *", "timezone": "UTC", "shell": "true", "paused": true}),
    )
    .ok();
    let backfill = |through: &str, again, dry_run| {
        let through = format!("2020-01-{through}T02:00:00Z");
        node.post("/v1/jobs/a/backfill", json!({"from": "2020-01-01T02:00:00Z", "through": through, "again": again, "dry_run": dry_run})).ok()
    };
    assert_eq!(backfill("02", false, true)["count"], 2);
    assert!(node.list("/v1/jobs/a/runs").is_empty());
    assert_eq!(backfill("02", false, false)["count"], 2);
    eventually("both have run", || {
        node.list("/v1/jobs/a/runs?state=succeeded").len() == 2
    });
    let times = &backfill("03", false, true)["times"];
    assert_eq!(
        [column(times, "past"), column(times, "will_run")],
        [
            json!(["ran", "ran", "not_run"]),
            json!([false, false, true])
        ]
    );
    let why = node.get("/v1/jobs/a/why?at=2020-01-01T02:00:00Z").ok();
    assert_eq!(
        (text(&why["code"]), &why["run"]["id"]),
        ("ran", &times[0]["run"])
    );
    assert!(
        text(&why["started_at"]) > "2021" && why["last_edit"]["by"] == "admin",
        "{why}"
    );

    // With no worker the first waits, and the rest stay queued.
    node.put("/v1/jobs/a", json!({"cron": "0 2 * * *", "timezone": "UTC", "shell": "true", "selector": {"no": "such"}})).ok();
    assert_eq!(backfill("03", true, false)["count"], 3);
    assert_eq!(backfill("03", true, false)["count"], 0);
    assert_eq!(node.get("/v1/jobs/a").ok()["status"]["backfill_queued"], 2);
    assert_eq!(node.delete("/v1/jobs/a/backfill").ok()["count"], 2);

    let span = |from, through| {
        node.post(
            "/v1/jobs/a/backfill",
            json!({"from": from, "through": through}),
        )
    };
    problem(
        span("1971-01-01T00:00:00Z", "2020-01-01T00:00:00Z"),
        413,
        "too_large",
    );
    problem(
        span("2020-01-02T00:00:00Z", "2020-01-01T00:00:00Z"),
        422,
        "invalid",
    );
}
