//! Alerts, from a failing command to real HTTP and SMTP servers.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use ring::hmac;
use support::{Cluster, Delivery, Receiver, Value, eventually, json};

fn body(call: &Delivery) -> Value {
    serde_json::from_str(&call.body).unwrap()
}

/// Runs a job that fails, and gives the run's id once it has.
fn fail(cluster: &Cluster, name: &str, notify: &Value) -> String {
    let path = format!("/v1/jobs/{name}");
    let script = "echo opening; echo 'bad row <!channel> & <at user_id=\"all\">'; exit 3";
    let job =
        json!({ "shell": script, "shards": 2, "retries": 1, "backoff": "10ms", "notify": notify });
    eventually("the job is put", || {
        cluster.any().put(&path, job.clone()).success()
    });
    let run = cluster
        .any()
        .post(&format!("{path}/trigger"), json!({}))
        .ok();
    let id = run["id"].as_str().unwrap();
    eventually("the run fails", || {
        cluster.any().get(&format!("/v1/runs/{id}")).json["state"] == "failed"
    });
    id.to_owned()
}

fn warning(cluster: &Cluster, job: &str, part: &str) -> String {
    eventually("the job shows why", || {
        let text =
            cluster.any().get(&format!("/v1/jobs/{job}")).json["status"]["warnings"].to_string();
        if text.contains(part) {
            Ok(text)
        } else {
            Err(text)
        }
    })
}

#[test]
fn a_failure_is_told_exactly_once_though_the_leader_is_killed_before_or_while_it_is_sent() {
    let (mut cluster, receiver) = (Cluster::start(3), Receiver::start());
    let notify = json!({ "url": receiver.url() });
    receiver.set_delay(Duration::from_millis(500));
    let mut runs = Vec::new();
    for arrived_before_the_kill in [0, 2] {
        let leader = cluster.leader();
        runs.push(fail(&cluster, "settle", &notify));
        receiver.wait_for(arrived_before_the_kill);
        cluster[leader].kill();
        receiver.wait_for(runs.len());
        cluster.start_all();
    }
    // A destination's messages go in order, so a repeat would come before this one.
    runs.push(fail(&cluster, "settle", &notify));
    let calls = receiver.wait_for(3);
    assert_eq!(
        json!(Vec::from_iter(
            calls.iter().map(|call| body(call)["id"].take())
        )),
        json!(runs)
    );
    let first = body(&calls[0]);
    assert_eq!(
        [&first["job"], &first["state"], &first["event"]],
        ["settle", "failed", "failed"]
    );
    assert_eq!(first["shards"][1]["attempts"][1]["exit_code"], 3);
    assert!(
        first["link"]
            .as_str()
            .unwrap()
            .ends_with(&format!("/#/runs/{}", runs[0]))
    );
}

#[test]
fn a_refused_alert_shows_on_the_job_and_is_sent_again_under_the_same_key() {
    let (cluster, receiver) = (Cluster::start(1), Receiver::start());
    let notify = json!({ "url": { "secret": "robot" }, "format": "dingtalk" });
    fail(&cluster, "settle", &notify);
    warning(&cluster, "settle", "there is no such file");
    assert!(
        cluster[0]
            .get("/metrics")
            .text
            .contains("\nquorate_failing_destinations 1\n")
    );

    receiver.set_body(r#"{"errcode":310000,"errmsg":"keywords not in content"}"#);
    std::fs::create_dir_all(cluster.folder().join("secrets")).unwrap();
    cluster.write(
        "secrets/robot",
        format!("{}?access_token=hunter2\r\n", receiver.url()),
    );
    let shown = warning(&cluster, "settle", "keywords not in content");
    assert!(!shown.contains("127.0.0.1"), "{shown}");
    receiver.set_body(r#"{"errcode":0,"errmsg":"ok"}"#);
    eventually("it is sent", || cluster[0].log().contains("sent an alert"));
    let calls = receiver.calls();
    assert!(calls.len() > 1);
    assert!(
        calls
            .iter()
            .all(|call| call.headers["idempotency-key"] == calls[0].headers["idempotency-key"])
    );
    assert!(!(shown + &cluster[0].log()).contains("hunter2"));
}

#[test]
fn each_chat_gets_its_own_form_in_which_output_stays_text() {
    let (cluster, receiver) = (Cluster::start(1), Receiver::start());
    let to = |format: &str, sign: Option<&str>| json!({ "url": format!("{}{format}?token=t", receiver.url()), "format": format, "sign": sign });
    let notify = json!([
        to("slack", None),
        to("dingtalk", Some("SECd")),
        to("wecom", None),
        to("feishu", Some("f"))
    ]);
    fail(&cluster, "settle", &notify);
    let mut calls = receiver.wait_for(4);
    calls.sort_by_key(|call| call.path.clone());
    let [dingtalk, feishu, slack, wecom] = [0, 1, 2, 3].map(|index| body(&calls[index]));
    let signed = |key: &str, text: &str| {
        BASE64_STANDARD.encode(hmac::sign(
            &hmac::Key::new(hmac::HMAC_SHA256, key.as_bytes()),
            text.as_bytes(),
        ))
    };

    let query = calls[0].path.split_once('?').unwrap().1;
    let query = BTreeMap::from_iter(url::form_urlencoded::parse(query.as_bytes()).into_owned());
    assert_eq!(query["token"], "t");
    assert!((query["timestamp"].parse::<i64>().unwrap() - calls[0].arrived).abs() < 3_600_000);
    assert_eq!(
        query["sign"],
        signed("SECd", &format!("{}\nSECd", query["timestamp"]))
    );
    let seconds = feishu["timestamp"].as_str().unwrap();
    assert!((seconds.parse::<i64>().unwrap() - calls[1].arrived / 1000).abs() < 3600);
    assert_eq!(feishu["sign"], signed(&format!("{seconds}\nf"), ""));
    assert_eq!(
        [&dingtalk["msgtype"], &wecom["msgtype"], &feishu["msg_type"]],
        ["text"; 3]
    );

    for (text, output) in [
        (&dingtalk["text"]["content"], "bad row <!channel>"),
        (&wecom["text"]["content"], "bad row ‹!channel> & ‹at"),
        (&feishu["content"]["text"], "bad row ‹!channel> & ‹at"),
        (&slack["text"], "bad row &lt;!channel&gt; &amp; &lt;at"),
    ] {
        let text = text.as_str().unwrap();
        assert!(
            text.starts_with("Quorate: settle failed (exit)\n") && text.contains(output),
            "{text}"
        );
    }

    let reader = cluster
        .any()
        .post("/v1/tokens", json!({ "name": "r", "role": "read" }))
        .ok();
    let bearer = format!("Bearer {}", reader["token"].as_str().unwrap());
    let url = format!("{}/v1/jobs/settle", cluster[0].url);
    let job = support::call("GET", &url, &[("Authorization", &bearer)], None).ok();
    assert_eq!(
        job["notify"][1],
        json!({ "url": "**hidden**", "format": "dingtalk", "sign": "**hidden**" })
    );
    assert_eq!(cluster.any().put("/v1/jobs/settle", job).status, 422);
}

/// Takes one e-mail over SMTP, and gives every line that the client sent.
fn take_mail(listener: TcpListener) -> Vec<String> {
    let (mut stream, _) = listener.accept().unwrap();
    stream.write_all(b"220 ready\r\n").unwrap();
    let (mut lines, mut in_data) = (Vec::new(), false);
    for line in BufReader::new(stream.try_clone().unwrap()).lines() {
        let line = line.unwrap();
        let answer = match line.split(' ').next().unwrap() {
            "." => "250 queued\r\n",
            _ if in_data => "",
            "EHLO" => "250-hello\r\n250 AUTH PLAIN\r\n",
            "AUTH" => "235 welcome\r\n",
            "RCPT" if line.contains("gone@") => "550 no such user\r\n",
            "DATA" => "354 go on\r\n",
            "QUIT" => break,
            _ => "250 fine\r\n",
        };
        in_data = (in_data || line == "DATA") && line != ".";
        stream.write_all(answer.as_bytes()).unwrap();
        lines.push(line);
    }
    lines
}

#[test]
fn mail_reaches_every_recipient_that_the_server_takes() {
    let cluster = Cluster::start_with(1, "console_url = 'https://cron.example.com/'");
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("smtp://ops:p%2Fw@{}", listener.local_addr().unwrap());
    let server = std::thread::spawn(|| take_mail(listener));
    let to = [
        "a@example.com",
        "gone@example.com",
        "On call <b@example.com>",
    ];
    let run = fail(
        &cluster,
        "settle",
        &json!({ "url": url, "from": "cron@example.com", "to": to }),
    );
    eventually("the mail is taken", || server.is_finished());
    let lines = server.join().unwrap();
    for line in [
        &format!("AUTH PLAIN {}", BASE64_STANDARD.encode("\0ops\0p/w")),
        "MAIL FROM:<cron@example.com>",
        "RCPT TO:<a@example.com>",
        "RCPT TO:<b@example.com>",
        "opening",
        "Subject: Quorate: settle failed (exit)",
        &format!("https://cron.example.com/#/runs/{run}"),
    ] {
        assert!(
            lines.iter().any(|sent| sent == line),
            "no {line} in {lines:#?}"
        );
    }
}

#[test]
fn a_url_that_has_been_corrected_gets_nothing_more() {
    let (cluster, wrong) = (Cluster::start(1), Receiver::start());
    wrong.set_status(404);
    fail(&cluster, "settle", &json!({ "url": wrong.url() }));
    warning(&cluster, "settle", "404");
    cluster[0]
        .put("/v1/jobs/settle", json!({ "shell": "true" }))
        .ok();
    eventually("it is not sent", || {
        cluster[0].log().contains("no longer name this destination")
    });
    let attempts = cluster[0].log().matches("404 Not Found").count();
    assert_eq!(wrong.count(), attempts);
}
