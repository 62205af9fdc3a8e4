//! HTTP jobs that complete by callback, and calls and alerts that are signed.

use std::time::Duration;

use hyper::HeaderMap;
use standardwebhooks::Webhook;
use support::Response;
use support::{Cluster, Delivery, Receiver, Value, eventually, json};

fn trigger(cluster: &Cluster, job: Value) -> String {
    eventually("the job is put", || {
        cluster.any().put("/v1/jobs/j", job.clone()).success()
    });
    let run = cluster.any().post("/v1/jobs/j/trigger", json!({})).ok();
    format!("/v1/runs/{}", run["id"].as_str().unwrap())
}

fn accepting(receiver: &Receiver) -> Value {
    receiver.set_status(202);
    json!({"http": {"url": receiver.url(), "complete": "callback", "body": r#"{"to": "${QUORATE_CALLBACK}"}"#}})
}

fn call_back(url: &str, body: Value) -> Response {
    support::call("POST", url, &[], Some(&body))
}

#[test]
fn an_accepted_call_completes_after_every_node_has_restarted_and_only_then_its_child_starts() {
    let (mut cluster, receiver, child) = (Cluster::start(3), Receiver::start(), Receiver::start());
    receiver.set_body("queued");
    let run = trigger(&cluster, accepting(&receiver));
    let call = receiver.wait_for(1).remove(0);
    let url = call.fact("callback");
    assert_eq!(call.body, format!(r#"{{"to": "{url}"}}"#));
    let job = json!({"after": ["j"], "http": {"url": child.url(), "body": "${QUORATE_INPUTS}"}});
    cluster.any().put("/v1/jobs/child", job).ok();
    eventually("the answer is committed", || {
        cluster.any().get(&run).json["shards"][0]["callback_by"].is_string()
    });
    cluster.kill_all();
    cluster.start_all();
    assert_eq!(cluster.any().get(&run).ok()["state"], "running");
    assert!(cluster.cli(&["why", "j"]).ok().contains("to call back"));
    assert_eq!(child.count(), 0);

    let caller = cluster.index_of(call.fact("worker"));
    let path = url.strip_prefix(&cluster[caller].url).unwrap();
    cluster[caller].kill();
    let url = format!("{}{path}", cluster.any().url);
    let done = json!({"state": "succeeded", "output": "12 rows", "result": {"rows": 12}});
    eventually("another node takes it", || {
        call_back(&url, done.clone()).success()
    });
    assert_eq!(call_back(&url, done).ok()["repeated"], true);
    let inputs: Value = child.wait_for(1)[0].body.parse().unwrap();
    assert_eq!(inputs["j"]["results"], json!([{"rows": 12}]));
    assert_eq!(
        cluster.any().get(&format!("{run}/logs")).text,
        "queued\n12 rows"
    );
    assert_eq!(receiver.count(), 1);
}

#[test]
fn a_callback_that_is_forged_malformed_or_late_changes_nothing_and_says_why() {
    let (cluster, receiver) = (Cluster::start(1), Receiver::start());
    receiver.set_delay(Duration::from_secs(600));
    let run = trigger(&cluster, accepting(&receiver));
    let call = receiver.wait_for(1).remove(0);
    let (url, succeeded) = (call.fact("callback"), json!({"state": "succeeded"}));
    let large = json!({"state": "succeeded", "result": "x".repeat(1 << 20)});
    for (url, body, status, cause) in [
        (
            &url.replacen("/Wz", "/Wx", 1)[..],
            &succeeded,
            403,
            "did not issue",
        ),
        (&url[..url.len() - 1], &succeeded, 403, "did not issue"),
        (&format!("{url}/"), &succeeded, 403, "did not issue"),
        (url, &json!({}), 422, "state"),
        (url, &json!({"state": "done"}), 422, "succeeded"),
        (
            url,
            &json!({"state": "failed", "outptu": ""}),
            422,
            "output",
        ),
        (url, &large, 413, "too large"),
    ] {
        let answer = call_back(url, body.clone());
        assert_eq!(answer.status, status, "{}", answer.text);
        assert!(answer.text.contains(cause), "{}", answer.text);
    }
    assert_eq!(cluster[0].get(&run).ok()["state"], "running");

    // The call itself has still not been answered.
    call_back(
        url,
        json!({"state": "failed", "output": "对".repeat(10_000)}),
    )
    .ok();
    let late = call_back(url, succeeded);
    assert_eq!(late.status, 409);
    assert!(late.text.contains("said that it failed"), "{}", late.text);
    let ended = cluster[0].get(&run).ok();
    assert_eq!([&ended["state"], &ended["reason"]], ["failed", "callback"]);
    let output = cluster[0].get(&format!("{run}/logs")).text;
    assert!(output.starts_with("[quorate: only the end of 30000 bytes") && output.ends_with('对'));
}

#[test]
fn followed_output_goes_on_to_the_callback_and_never_shows_its_url() {
    let (cluster, receiver) = (Cluster::start(1), Receiver::start());
    receiver.set_echo();
    let run = trigger(&cluster, accepting(&receiver));
    let call = receiver.wait_for(1).remove(0);
    eventually("the answer is committed", || {
        cluster[0].get(&run).json["shards"][0]["callback_by"].is_string()
    });
    let answer = format!(r#"{{"to": "{}/v1/callbacks/***"}}"#, cluster[0].url);
    assert_eq!(cluster[0].get(&format!("{run}/logs")).text, answer);
    std::thread::scope(|scope| {
        let following = scope.spawn(|| cluster[0].get(&format!("{run}/logs?follow=true")).text);
        call_back(
            call.fact("callback"),
            json!({"state": "succeeded", "output": "done"}),
        )
        .ok();
        assert_eq!(following.join().unwrap(), format!("{answer}\ndone"));
    });
}

fn is_signed_by(key: &str, call: &Delivery) -> bool {
    let headers = HeaderMap::try_from(&std::collections::HashMap::<_, _>::from_iter(
        call.headers.clone(),
    ));
    (Webhook::new(key)
        .unwrap()
        .verify(call.body.as_bytes(), &headers.unwrap()))
    .is_ok()
}

#[test]
fn a_published_library_accepts_the_signatures_of_calls_and_alerts() {
    let (mut cluster, receiver, hook) = (
        Cluster::prepare(1, |_| "secrets_dir = 'keys'".into()),
        Receiver::start(),
        Receiver::start(),
    );
    let [old, new, other] = ["A", "Q", "g"].map(|letter| format!("whsec_{}", letter.repeat(32)));
    std::fs::create_dir(cluster.folder().join("keys")).unwrap();
    cluster.write("keys/keys", format!("\u{feff}{old}\r\n{new}\r\n"));
    cluster.write("keys/token", "Bearer not-for-readers\n");
    cluster.start_all();
    receiver.set_status(500);
    let sign = json!({"secret": "keys"});
    let headers = json!({"Authorization": {"secret": "token"}, "X-Team": "billing"});
    trigger(
        &cluster,
        json!({
            "http": {"url": receiver.url(), "body": r#"{"try": ${QUORATE_ATTEMPT}, "t": "对账"}"#, "sign": sign},
            "retries": 1,
            "backoff": "10ms",
            "notify": {"url": hook.url(), "sign": sign, "headers": headers},
        }),
    );
    let (calls, alert) = (receiver.wait_for(2), hook.wait_for(1).remove(0));
    for call in calls.iter().chain([&alert]) {
        assert_eq!(
            [&old, &new, &other].map(|key| is_signed_by(key, call)),
            [true, true, false]
        );
    }
    assert_eq!(
        calls[0].headers["webhook-id"],
        calls[1].headers["webhook-id"]
    );
    assert_eq!(alert.headers["authorization"], "Bearer not-for-readers");
    assert_eq!(alert.headers["x-team"], "billing");
}
