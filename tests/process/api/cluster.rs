//! Nodes, workers, events, the loss of the quorum, and TLS.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::sync::Arc;

use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use support::{Cluster, Node, Value, eventually, json};

use crate::api::access::{call, issue};
use crate::api::{Raw, column, problem, reaches, text, trigger_new};

#[test]
fn an_operator_moves_the_lead_and_removes_a_dead_node() {
    let mut cluster = Cluster::start(3);
    let seen = eventually("all are reachable", || {
        Some(cluster[0].get("/v1/cluster").ok()).filter(|seen| seen["tolerates"] == 1)
    });
    assert_eq!(
        column(&seen["nodes"], "role"),
        json!(["voter", "voter", "voter"])
    );
    let heir = cluster.follower();
    cluster[0]
        .post("/v1/cluster/transfer", json!({"to": cluster[heir].name}))
        .ok();
    eventually("it leads", || cluster.leader() == heir);

    let dead = cluster.follower();
    let name = cluster[dead].name.clone();
    problem(
        cluster[heir].delete(&format!("/v1/workers/{name}")),
        409,
        "conflict",
    );
    cluster[dead].kill();
    let node = &cluster[heir];
    eventually("its worker can be forgotten", || {
        node.delete(&format!("/v1/workers/{name}")).success()
    });
    eventually("it can be removed", || {
        node.delete(&format!("/v1/cluster/nodes/{name}")).success()
    });
    assert_eq!(node.list("/v1/workers").len(), 2);
    assert_eq!(
        node.get("/v1/cluster").ok()["nodes"]
            .as_array()
            .unwrap()
            .len(),
        2
    );

    node.put("/v1/jobs/daily", json!({"cron": "@daily", "shell": "true"}))
        .ok();
    eventually("its cursor is ahead", || {
        node.post("/v1/cluster/repair-cursors", json!({})).ok()["count"] == 1
    });
}

#[test]
fn without_a_quorum_only_stale_reads_answer() {
    let mut cluster = Cluster::start(3);
    cluster[0]
        .put("/v1/jobs/tick", json!({"every": "1s", "shell": "true"}))
        .ok();
    let token = issue(&cluster[0], "on-call", "read", None);
    call(&cluster[0], &token, "GET /v1/jobs/tick", Value::Null).ok();
    cluster[1].kill();
    cluster[2].kill();
    let node = &cluster[0];
    eventually("it knows", || node.get("/health").status == 503);
    std::thread::scope(|scope| {
        scope.spawn(|| problem(node.get("/v1/jobs/tick"), 503, "no_quorum"));
        scope.spawn(|| {
            problem(
                node.post("/v1/jobs/tick/pause", json!({})),
                503,
                "no_quorum",
            )
        });
        scope.spawn(|| {
            problem(
                call(node, &token, "GET /v1/jobs", Value::Null),
                503,
                "no_quorum",
            )
        });
    });
    let why = call(
        node,
        &token,
        "GET /v1/jobs/tick/why?stale=true",
        Value::Null,
    );
    assert_eq!(why.json["code"], "no_quorum", "{}", why.text);
    assert_eq!(
        why.headers["quorate-stale"],
        text(&why.json["outage"]["from"])
    );
    assert_eq!(
        call(node, &token, "GET /v1/cluster", Value::Null).ok()["leader"],
        Value::Null
    );
}

#[test]
fn events_resume_on_another_node() {
    let cluster = Cluster::start(3);
    let mut stream = Raw::get(&cluster[0], "/v1/events?job=wanted", cluster.token(), "");
    assert!(stream.until("id: ").contains("text/event-stream"));
    reaches(
        &cluster[0],
        &trigger_new(&cluster[0], "other", json!({"shell": "true"})),
        "succeeded",
    );
    trigger_new(&cluster[0], "wanted", json!({"shell": "false"}));
    let seen = stream.until("\"type\":\"run_started\"");
    assert!(
        seen.contains("\"what\":\"triggered\"") && !seen.contains("other"),
        "{seen}"
    );
    let last = seen
        .lines()
        .filter_map(|line| line.strip_prefix("id: "))
        .next_back()
        .unwrap();

    let resumed = format!("Last-Event-ID: {last}\r\n");
    let rest = Raw::get(
        &cluster[1],
        "/v1/events?job=wanted",
        cluster.token(),
        &resumed,
    )
    .until("\"state\":\"failed\"");
    assert!(
        rest.contains("event: run_finished") && !rest.contains("run_started"),
        "{rest}"
    );
}

#[test]
fn a_reader_that_fell_behind_is_told_of_the_gap() {
    let cluster = Cluster::start(1);
    let jobs: Value = (0..10_001)
        .map(|n| json!({"name": format!("j{n}"), "shell": "true", "paused": true}))
        .collect();
    cluster[0].post("/v1/jobs", jobs).ok();
    for id in [1, u64::MAX] {
        Raw::get(
            &cluster[0],
            "/v1/events",
            cluster.token(),
            &format!("Last-Event-ID: {id}\r\n"),
        )
        .until("event: gap");
    }
}

/// The answer to `/health`, from a client that trusts only that CA.
fn over_tls(node: &Node, ca: &str, host: &str) -> std::io::Result<String> {
    let mut roots = rustls::RootCertStore::empty();
    roots
        .add(CertificateDer::from_pem_slice(ca.as_bytes()).unwrap())
        .unwrap();
    #[expect(deprecated, reason = "ring is the one provider that is built in")]
    let provider = Arc::new(rustls::crypto::ring::default_provider());
    let config = rustls::ClientConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_root_certificates(roots)
        .with_no_client_auth();
    let host = host.to_owned().try_into().unwrap();
    let connection = rustls::ClientConnection::new(Arc::new(config), host).unwrap();
    let mut stream = rustls::StreamOwned::new(connection, TcpStream::connect(node.api.address())?);
    stream.write_all(b"GET /health HTTP/1.0\r\n\r\n")?;
    let mut answer = String::new();
    stream.read_to_string(&mut answer).map(|_| answer)
}

#[test]
fn off_loopback_it_is_https_under_the_clusters_ca() {
    let mut cluster = Cluster::prepare(1, |_| String::new());
    // The test stays on loopback, under a spelling that the node does not take for it.
    let port = cluster[0].api.number();
    cluster.configure(
        0,
        &format!("api = \"cron.test:{port}\"\napi_bind = \"[::ffff:127.0.0.1]:{port}\""),
    );
    cluster[0].start();
    let ca = cluster.cli(&["ca", "--config", "n1.toml"]).ok();
    for host in ["cron.test", "localhost", "127.0.0.1"] {
        eventually("it answers", || {
            over_tls(&cluster[0], &ca, host).is_ok_and(|answer| answer.ends_with("ok\n"))
        });
    }
    assert!(over_tls(&cluster[0], &ca, "other.test").is_err());
    let foreign = Cluster::prepare(1, |_| String::new())
        .cli(&["ca", "--config", "n1.toml"])
        .ok();
    assert!(over_tls(&cluster[0], &foreign, "localhost").is_err());
    assert!(cluster[0].get("/health").text.contains("speaks HTTPS"));
}

#[test]
fn a_pods_certificate_covers_its_service_and_the_clusters_domain() {
    for (suffix, domain) in [("", "cluster.local"), (".east.test", "east.test")] {
        let mut cluster = Cluster::prepare(1, |_| String::new());
        let port = cluster[0].api.number();
        let api = format!("api = 'cron-0.cron.jobs.svc{suffix}:{port}'");
        cluster.configure(0, &format!("{api}\napi_bind = '[::ffff:127.0.0.1]:{port}'"));
        cluster[0].start();
        let ca = cluster.cli(&["ca", "--config", "n1.toml"]).ok();
        eventually("it answers", || over_tls(&cluster[0], &ca, "localhost"));
        for name in ["cron", "cron-0.cron"] {
            for rest in ["", ".jobs", ".jobs.svc", &format!(".jobs.svc.{domain}")] {
                let answer = over_tls(&cluster[0], &ca, &format!("{name}{rest}"));
                assert!(answer.is_ok(), "{name}{rest}: {answer:?}");
            }
        }
        for other in ["cron-1.cron.jobs.svc", "cron.other.svc", "jobs.svc"] {
            assert!(over_tls(&cluster[0], &ca, other).is_err(), "{other}");
        }
    }
}

#[test]
fn it_serves_a_certificate_from_files() {
    let mut cluster = Cluster::prepare(1, |_| {
        "tls_cert = \"api.crt\"\ntls_key = \"api.key\"".into()
    });
    let [own, other] =
        [(); 2].map(|()| rcgen::generate_simple_self_signed(["cron.test".into()]).unwrap());
    cluster.write("api.crt", own.cert.pem());
    cluster.write("api.key", other.signing_key.serialize_pem());
    assert!(cluster[0].command().fails().contains("tls_key"));
    cluster.write("api.key", own.signing_key.serialize_pem());
    cluster[0].start();
    eventually("it answers", || {
        over_tls(&cluster[0], &own.cert.pem(), "cron.test")
    });
}
