//! The worker's routes, called by hand: who may be which worker, bad input, and uploads.

use base64::prelude::{BASE64_STANDARD, Engine};
use support::{Cluster, Node, Response, Value, eventually, json};

use crate::remote::{issue, reaches, text, trigger};

#[derive(Clone)]
struct Process<'a> {
    node: &'a Node,
    token: String,
    name: &'a str,
}

impl Process<'_> {
    /// Every process here has the same incarnation, as if each had learnt the others'.
    fn call(&self, route: &str, fields: Value) -> Response {
        let mut body = json!({"worker": self.name, "incarnation": "0123456789abcdef"});
        if route.starts_with("poll") {
            (body["slots"], body["wait_ms"]) = (json!(4), json!(100));
        }
        for (field, value) in fields.as_object().unwrap() {
            body[field] = value.clone();
        }
        let bearer = format!("Bearer {}", self.token);
        let path = format!("/v1/worker/{route}");
        self.node
            .call("POST", &path, &[("Authorization", &bearer)], Some(&body))
    }

    fn poll(&self) -> Response {
        self.call("poll", json!({"group": "shop", "handlers": ["mail"]}))
    }

    /// Gives the run and the ticket of an attempt that it was granted.
    fn take_work(&self) -> (String, String) {
        self.poll().ok();
        let run = trigger(
            self.node,
            "mail",
            json!({"handler": {"group": "shop", "name": "mail"}, "lease": "10m"}),
        );
        (run, text(&self.claim(0)["ticket"]))
    }

    /// Gives the next grant, by updates whose numbers come after `sequence`.
    fn claim(&self, mut sequence: u64) -> Value {
        eventually("a claim is granted", || {
            sequence += 1;
            let claims = json!({"sequence": sequence, "claims": self.poll().ok()["offers"]});
            self.call("update", claims).ok()["grants"].get(0).cloned()
        })
    }

    fn succeed(&self, sequence: u64, grant: &Value, value: &str) {
        let report = json!({"ticket": grant["ticket"], "result": "succeeded", "elapsed_ms": 1, "value": value});
        self.call("update", json!({"sequence": sequence, "reports": [report]}))
            .ok();
    }

    fn inputs(&self, run: &Value) -> Response {
        let headers = [("Authorization", &*format!("Bearer {}", self.token))];
        (self.node).call(
            "POST",
            "/v1/worker/inputs",
            &headers,
            Some(&json!({"run": run})),
        )
    }

    fn upload(&self, ticket: &str, offset: usize, data: &str, end: bool) -> Value {
        let part = json!({"ticket": ticket, "offset": offset, "data": BASE64_STANDARD.encode(data), "end": end});
        self.call("output", json!({"parts": [part]})).ok()["next"][0].take()
    }

    fn report(&self, ticket: &str, tail: &[u8], output_bytes: usize) -> Response {
        let report = json!({"ticket": ticket, "result": "succeeded", "elapsed_ms": 1,
            "tail": BASE64_STANDARD.encode(tail), "output_bytes": output_bytes});
        self.call(
            "update",
            json!({"sequence": 1_000_000, "reports": [report]}),
        )
    }
}

fn process<'a>(node: &'a Node, name: &'a str, token: &str, role: &str) -> Process<'a> {
    let token = issue(node, token, role, None);
    Process { node, token, name }
}

#[track_caller]
fn refused(response: Response, status: u16, words: &str) {
    assert!(
        response.status == status && response.text.contains(words),
        "{response:?}"
    );
}

#[test]
fn another_token_can_neither_take_a_name_nor_touch_its_attempts() {
    let cluster = Cluster::start(1);
    let node = cluster.any();
    let (owner, other) = (
        process(node, "w", "first", "app"),
        process(node, "w", "second", "app"),
    );
    let (run, ticket) = owner.take_work();
    eventually("the owner counts as down", || {
        node.list("/v1/workers")
            .iter()
            .any(|worker| worker["name"] == "w" && worker["state"] == "down")
    });
    refused(other.poll(), 403, "another token's worker");
    refused(other.report(&ticket, b"", 0), 409, "replaced");
    assert!(other.upload(&ticket, 0, "forged", true).is_null());

    let neighbour = Process {
        name: "v",
        ..other.clone()
    };
    neighbour.poll().ok();
    neighbour.report(&ticket, b"", 0).ok();
    assert!(neighbour.upload(&ticket, 0, "forged", true).is_null());
    reaches(node, &run, "running");
    owner.report(&ticket, b"", 0).ok();
    reaches(node, &run, "succeeded");

    node.delete("/v1/tokens/first").ok();
    refused(owner.poll(), 401, "revoked");
    eventually("a revoked token's name is free", || other.poll().success());
}

#[test]
fn a_token_bounds_what_a_worker_can_be() {
    let cluster = Cluster::start(1);
    let node = cluster.any();
    refused(
        process(node, "w", "app", "app").call("poll", json!({"shell": true})),
        403,
        "needs worker",
    );
    refused(
        process(node, "n1", "root", "admin").poll(),
        403,
        "belongs to a node",
    );
    let token = issue(node, "shop", "worker", Some("shop"));
    let confined = Process {
        node,
        token,
        name: "w",
    };
    refused(confined.call("poll", json!({"node": true})), 422, "node");
    refused(
        confined.call("poll?namespace=bank", json!({})),
        403,
        "does not reach",
    );
    confined
        .call("poll?namespace=*", json!({"shell": true}))
        .ok();
    let workers = node.list("/v1/workers");
    let worker = workers.iter().find(|worker| worker["name"] == "w");
    assert_eq!(worker.unwrap()["namespace"], "shop");
}

#[test]
fn bad_input_is_refused_by_its_field() {
    let cluster = Cluster::start(1);
    let worker = process(cluster.any(), "w", "app", "app");
    worker.poll().ok();
    let job = json!({"name": "a", "handler": {"group": "shop", "name": "mail"}});
    for (route, fields, status, words) in [
        ("poll", json!({"worker": "a/b"}), 422, "worker"),
        ("poll", json!({"worker": "w".repeat(201)}), 422, "200"),
        ("poll", json!({"incarnation": "1"}), 422, "incarnation"),
        ("poll", json!({"slots": 0}), 422, "slots"),
        ("poll", json!({"slots": 100_001}), 422, "slots"),
        ("poll", json!({"handlers": ["a"]}), 422, "group"),
        (
            "poll",
            json!({"group": "g", "handlers": vec!["a"; 10_001]}),
            413,
            "handlers",
        ),
        (
            "poll",
            json!({"labels": {"a": "\u{1b}[2J"}}),
            422,
            "labels.a",
        ),
        (
            "update",
            json!({"sequence": 1, "claims": ["1-1"]}),
            422,
            "claims[0]",
        ),
        (
            "update",
            json!({"sequence": 1, "claims": vec!["1-1.0.1"; 2001]}),
            413,
            "claims",
        ),
        (
            "output",
            json!({"parts": [{"ticket": "1-1.0.1", "offset": 0, "data": "?"}]}),
            422,
            "base64",
        ),
        ("declare", json!({"jobs": [job, job]}), 422, "twice"),
        (
            "declare",
            json!({"jobs": [{"name": "a", "shell": "id"}]}),
            422,
            "own group",
        ),
    ] {
        refused(worker.call(route, fields), status, words);
    }
    refused(worker.report("1-1.0.1", &[b'x'; 2049], 2049), 413, "tail");
    worker.report("1-1.4294967295.0", b"", 0).ok();
    refused(worker.report("1-1.0.1", b"", 0), 409, "sequence");
}

#[test]
fn output_is_whole_after_a_change_of_node_and_says_so_when_it_is_not() {
    let cluster = Cluster::start(3);
    let first = process(&cluster[0], "w", "app", "app");
    let second = Process {
        node: &cluster[1],
        ..first.clone()
    };
    let (run, ticket) = first.take_work();
    let logs = || cluster[2].get(&format!("/v1/runs/{run}/logs")).text;
    let (start, rest) = ("a".repeat(3000), "b".repeat(3000));
    assert_eq!(first.upload(&ticket, 0, &start, false), 3000);
    assert_eq!(first.upload(&ticket, 0, &start, false), 3000);
    assert_eq!(logs(), start);
    assert_eq!(second.upload(&ticket, 3000, &rest, false), 0);
    assert_eq!(
        second.upload(&ticket, 0, &(start.clone() + &rest), true),
        6000
    );
    assert_eq!(logs(), start.clone() + &rest);

    second.report(&ticket, &"对账".as_bytes()[1..], 10_000).ok();
    assert_eq!(
        logs(),
        format!("{start}{rest}\n[quorate: 3997 bytes of output are missing here]\n账")
    );
}

#[test]
fn a_node_without_a_leader_turns_a_worker_away() {
    let mut cluster = Cluster::start(3);
    let token = issue(&cluster[0], "app", "app", None);
    cluster[0].get("/v1/jobs").ok();
    cluster[1].kill();
    cluster[2].kill();
    eventually("the last node misses its quorum", || {
        cluster[0].get("/health").status == 503
    });
    let worker = Process {
        node: &cluster[0],
        token,
        name: "w",
    };
    refused(worker.poll(), 503, "no_quorum");
}

#[test]
fn only_the_worker_that_was_offered_a_command_is_sent_its_variables() {
    let cluster = Cluster::start_with(1, "shell = false");
    let node = cluster.any();
    let (own, other, app) = (
        process(node, "own", "own", "worker"),
        process(node, "other", "other", "worker"),
        process(node, "app", "app", "app"),
    );
    let poll = |host: &Process| {
        let profile = json!({"shell": true, "labels": {"host": host.name}});
        host.call("poll", profile).ok()["offers"].take()
    };
    let env = json!({"PLAIN": "hunter2", "KEY": {"secret": "key"}});
    let job = json!({"shell": "true", "env": env, "selector": {"host": "own"}, "grace": "10m"});
    trigger(node, "dump", job);
    let mut sequence = 0;
    let grant = eventually("a claim is granted", || {
        sequence += 1;
        assert_eq!(poll(&other), json!([]));
        app.poll().ok();
        let claims = json!({"sequence": sequence, "claims": poll(&own)});
        for stranger in [&other, &app] {
            assert_eq!(
                stranger.call("update", claims.clone()).ok()["grants"],
                json!([])
            );
        }
        own.call("update", claims).ok()["grants"].get(0).cloned()
    });
    assert_eq!(grant["process"]["env"], env);
    let again = json!({"sequence": sequence + 1, "claims": [grant["ticket"]]});
    assert_eq!(other.call("update", again).ok()["grants"], json!([]));
}

#[test]
fn a_worker_gets_the_inputs_of_an_unfinished_run_in_its_namespace() {
    let cluster = Cluster::start(1);
    let node = cluster.any();
    let worker = process(node, "w", "hosts", "worker");
    worker.poll().ok();
    let handler = json!({"group": "shop", "name": "mail"});
    let parent = json!({"handler": handler, "timezone": "Asia/Shanghai", "lease": "10m"});
    node.put("/v1/jobs/rates", parent).ok();
    let child = json!({"handler": handler, "after": ["rates"], "lease": "10m"});
    node.put("/v1/jobs/settle", child).ok();
    let at = json!({"at": "2020-01-04T18:00:00Z"});
    node.post("/v1/jobs/rates/trigger", at).ok();

    let grant = worker.claim(0);
    assert_eq!(
        json!([
            grant["date"],
            grant["local_time"],
            grant["timezone"],
            grant["inputs"]
        ]),
        json!([
            "2020-01-05",
            "2020-01-05T02:00:00+08:00",
            "Asia/Shanghai",
            null
        ])
    );
    assert_eq!(worker.inputs(&grant["run"]).ok(), json!({}));
    worker.succeed(100_000, &grant, &BASE64_STANDARD.encode(r#"{"€": 7.8}"#));

    let grant = worker.claim(100_000);
    assert!(grant["inputs"].is_string());
    assert_eq!(
        worker.inputs(&grant["run"]).ok(),
        json!({"rates": {"state": "succeeded", "results": [{"€": 7.8}]}})
    );
    let stranger = Process {
        token: issue(node, "bank", "worker", Some("bank")),
        ..worker.clone()
    };
    refused(stranger.inputs(&grant["run"]), 404, "run");
    worker.succeed(200_000, &grant, "");
    refused(worker.inputs(&grant["run"]), 409, "has ended");
}

#[test]
fn a_bad_result_fails_its_attempt_and_the_update_is_still_taken() {
    let cluster = Cluster::start(1);
    let node = cluster.any();
    let worker = process(node, "w", "app", "app");
    worker.poll().ok();
    let values = [
        ("[1]".to_owned(), "not base64"),
        (BASE64_STANDARD.encode(b"\"\xff\""), "not JSON"),
        (BASE64_STANDARD.encode("[1,"), "not JSON"),
        (BASE64_STANDARD.encode("1".repeat(2 << 20)), "too large"),
    ];
    for (sequence, (value, cause)) in (0..).step_by(100_000).zip(values) {
        let job = json!({"handler": {"group": "shop", "name": "mail"}, "lease": "10m"});
        let run = trigger(node, "mail", job);
        worker.succeed(sequence + 100_000, &worker.claim(sequence), &value);
        let run = reaches(node, &run, "failed");
        assert_eq!(run["reason"], "bad_result");
        let output = text(&run["shards"][0]["attempts"][0]["output"]);
        assert!(output.contains(cause), "{output}");
    }
}
