//! Timers that are put one at a time, as an application does while it serves its own requests.

use std::time::{Duration, Instant};

use serde::Deserialize;
use support::{json, now, rfc3339};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::task::JoinSet;

use crate::bullmq::BullMq;
use crate::quorate::Quorate;
use crate::receiver::Receiver;
use crate::scheduler::Scheduler;
use crate::{Options, ROUNDS, quantile, spread, table, usage};

const CONNECTIONS: u64 = 32;

#[derive(Deserialize)]
struct Round {
    /// Of each put that was acknowledged, in ms.
    latencies: Vec<f64>,
    stored: i64,
}

pub fn puts(options: &Options) {
    let columns = [
        "Through",
        "a second",
        "p99, ms",
        "CPU of all servers, µs each",
        "missing",
    ];
    table(
        &format!("Single puts on {CONNECTIONS} connections"),
        &columns,
    );
    let receiver = Receiver::start();
    let quorate = Quorate::start(&receiver);
    let cluster = &quorate.cluster;
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()
        .unwrap();
    let token = cluster
        .any()
        .post("/v1/tokens", json!({ "name": "app", "role": "app" }))
        .ok();
    let token = token["token"].as_str().unwrap();
    let time = Duration::from_secs(options.seconds as u64);
    for (job, node) in [
        ("leader", cluster.leader()),
        ("follower", cluster.follower()),
    ] {
        quorate.post(
            "/v1/jobs",
            json!([{ "name": job, "http": { "url": quorate.url } }]),
        );
        let address = cluster[node].api.address();
        let pending = || {
            let job = cluster.any().get(&format!("/v1/jobs/{job}")).ok();
            job["status"]["pending_timers"].as_i64().unwrap()
        };
        measure(&format!("the {job}"), &quorate.pids(), time, |round| {
            let before = pending();
            let latencies = runtime.block_on(async {
                let mut callers = JoinSet::new();
                for caller in round * CONNECTIONS..(round + 1) * CONNECTIONS {
                    let stream = TcpStream::connect(address).await.unwrap();
                    callers.spawn(keep_putting(stream, job, token.into(), caller, time));
                }
                callers.join_all().await.concat()
            });
            let stored = pending() - before;
            Round { latencies, stored }
        });
    }
    drop(quorate);
    if let Some(peer) = BullMq::start(options) {
        measure("BullMQ", &peer.pids(), time, |_| {
            peer.run("puts", &[CONNECTIONS, time.as_secs()])
        });
    }
}

fn measure(name: &str, pids: &[u32], time: Duration, mut run: impl FnMut(u64) -> Round) {
    let (mut rates, mut p99s, mut costs, mut missing) = (vec![], vec![], vec![], 0);
    for round in 0..ROUNDS {
        let before = usage::cpu_seconds(pids);
        let Round {
            mut latencies,
            stored,
        } = run(round);
        let cpu = usage::cpu_seconds(pids) - before;
        latencies.sort_by(f64::total_cmp);
        missing += latencies.len() as i64 - stored;
        rates.push(latencies.len() as f64 / time.as_secs_f64());
        p99s.push(quantile(&latencies, 0.99));
        costs.push(cpu * 1e6 / latencies.len() as f64);
    }
    let (rates, p99s, costs) = (spread(rates, 0), spread(p99s, 1), spread(costs, 0));
    println!("| {name} | {rates} | {p99s} | {costs} | {missing} |");
}

/// Puts new timers with random 16-byte keys and 64-byte payloads. Gives each one's latency in ms.
async fn keep_putting(
    mut stream: TcpStream,
    job: &'static str,
    token: String,
    caller: u64,
    time: Duration,
) -> Vec<f64> {
    stream.set_nodelay(true).unwrap();
    let (start, tomorrow, payload) = (Instant::now(), now() + 86_400_000, "p".repeat(64));
    let (mut latencies, mut answer) = (Vec::new(), Vec::with_capacity(2048));
    while start.elapsed() < time {
        let key = (caller << 32 | latencies.len() as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        let at = rfc3339(tomorrow + (key % 86_400_000) as i64);
        let body = format!(r#"{{"at":"{at}","payload":"{payload}"}}"#);
        let request = format!(
            "PUT /v1/jobs/{job}/timers/{key:016x} HTTP/1.1\r\nhost: 127.0.0.1\r\nauthorization: Bearer {token}\r\n\
             content-type: application/json\r\ncontent-length: {}\r\n\r\n{body}",
            body.len()
        );
        let sent = Instant::now();
        stream.write_all(request.as_bytes()).await.unwrap();
        answer.clear();
        // A timer is one flat object, so only its last byte is a brace.
        while !answer.ends_with(b"}") {
            assert!(stream.read_buf(&mut answer).await.unwrap() > 0);
        }
        assert!(
            answer.starts_with(b"HTTP/1.1 201"),
            "{}",
            answer.escape_ascii()
        );
        latencies.push(sent.elapsed().as_secs_f64() * 1000.0);
    }
    latencies
}
