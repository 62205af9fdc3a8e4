//! Remote workers: what a crowd of them costs, and how much one can carry.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Command, Stdio};

use support::{eventually, json};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use crate::firing::watch;
use crate::quorate::Quorate;
use crate::receiver::Receiver;
use crate::scheduler::Scheduler;
use crate::{Options, second_after, sleep_until, spread, table};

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

fn token(quorate: &Quorate) -> String {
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

/// The worker measures itself, and prints a line for each second.
pub fn java(options: &Options, jar: &Path, jobs: usize) {
    table(
        "One Java worker",
        &["jobs", "p99 late of each second, ms", "missing / doubled"],
    );
    let receiver = Receiver::start();
    let quorate = Quorate::start(&receiver);
    let urls: Vec<&str> = quorate
        .cluster
        .nodes()
        .iter()
        .map(|node| &*node.url)
        .collect();
    let mut command = Command::new("java");
    command
        .arg("-cp")
        .arg(jar)
        .arg("io.quorate.programs.Bench")
        .stdout(Stdio::piped())
        .stderr(Stdio::null());
    let mut worker = command
        .env("QUORATE_SERVER", urls.join(","))
        .env("QUORATE_TOKEN", token(&quorate))
        .spawn()
        .unwrap();
    eventually("the worker is up", || {
        quorate.cluster.any().list("/v1/workers").len() == 4
    });
    // In steps, so that the JVM has compiled its hot paths before the whole load comes.
    for first in (0..jobs).step_by(2500) {
        let job = |number: usize| json!({ "name": number.to_string(), "cron": "* * * * * *", "handler": { "group": "bench", "name": "empty" } });
        quorate.post(
            "/v1/jobs",
            (first..jobs.min(first + 2500)).map(job).collect(),
        );
        sleep_until(second_after(0));
    }
    let window = second_after(5)..second_after(5 + options.seconds);
    sleep_until(window.end + 2500);
    worker.kill().unwrap();
    let mut seconds = BTreeMap::<i64, [f64; 3]>::new();
    for line in BufReader::new(worker.stdout.take().unwrap())
        .lines()
        .map_while(Result::ok)
    {
        if let [due, count, doubled, p99] =
            line.split(' ').flat_map(str::parse).collect::<Vec<f64>>()[..]
            && window.contains(&(due as i64))
        {
            let second = seconds.entry(due as i64).or_default();
            *second = [second[0] + count, second[1] + doubled, second[2].max(p99)];
        }
    }
    worker.wait().unwrap();
    let sum = |field: usize| seconds.values().map(|second| second[field]).sum::<f64>();
    let missing = (jobs as i64 * (window.end - window.start) / 1000) as f64 - sum(0) + sum(1);
    println!(
        "| {jobs} | {} | {missing} / {} |",
        spread(seconds.values().map(|second| second[2]).collect(), 0),
        sum(1)
    );
}
