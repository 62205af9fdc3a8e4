//! Remote workers: what a crowd of them costs.

use support::{eventually, json};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use crate::firing::watch;
use crate::quorate::Quorate;
use crate::receiver::Receiver;
use crate::scheduler::Scheduler;
use crate::{Options, spread, table};

const WORKERS: usize = 1000;
const JOBS: usize = 100;

pub fn crowd(options: &Options) {
    table(
        &format!("Idle remote workers, beside {JOBS} jobs a second"),
        &[
            "workers",
            "p99 late of each second, ms",
            "the nodes' cores",
            "missing / doubled / early",
        ],
    );
    let receiver = Receiver::start();
    let mut quorate = Quorate::start(&receiver);
    quorate.add_jobs(0..JOBS);
    let row = |workers: usize| {
        let (tally, cpu) = watch(&quorate, &receiver, JOBS, options.seconds);
        println!(
            "| {workers} | {} | {:.2} | {} |",
            spread(tally.p99_by_second.clone(), 1),
            cpu * JOBS as f64 / 1000.0,
            tally.faults()
        );
    };
    row(0);
    let token = token(&quorate);
    let runtime = tokio::runtime::Builder::new_multi_thread()
        .worker_threads(1)
        .enable_all()
        .build()
        .unwrap();
    for number in 0..WORKERS {
        runtime.spawn(keep_polling(
            quorate.cluster[number % 3].api.address(),
            number,
            token.clone(),
        ));
    }
    let all_up = || {
        quorate
            .cluster
            .any()
            .list("/v1/workers")
            .iter()
            .filter(|worker| worker["state"] == "up")
            .count()
            == WORKERS + 3
    };
    eventually("all workers are up", all_up);
    row(WORKERS);
    assert!(all_up(), "some workers dropped out");
}

pub fn token(quorate: &Quorate) -> String {
    let issued = quorate
        .cluster
        .any()
        .post("/v1/tokens", json!({ "name": "bench", "role": "worker" }))
        .ok();
    issued["token"].as_str().unwrap().to_owned()
}

async fn keep_polling(
    node: std::net::SocketAddr,
    number: usize,
    token: String,
) -> std::io::Result<()> {
    // Real workers start at any time, so their polls are spread over the wait.
    tokio::time::sleep(std::time::Duration::from_millis(number as u64 * 2)).await;
    let body = json!({ "worker": format!("idle{number}"), "incarnation": format!("{number:016}"), "group": "idle", "handlers": ["none"], "slots": 1, "wait_ms": 500 }).to_string();
    let request = format!(
        "POST /v1/worker/poll HTTP/1.1\r\nhost: bench\r\nauthorization: Bearer {token}\r\ncontent-length: {}\r\n\r\n{body}",
        body.len()
    );
    let (mut stream, mut answer) = (TcpStream::connect(node).await?, Vec::new());
    loop {
        stream.write_all(request.as_bytes()).await?;
        answer.clear();
        while !answer.ends_with(b"}") {
            if stream.read_buf(&mut answer).await? == 0 {
                return Ok(());
            }
        }
    }
}
