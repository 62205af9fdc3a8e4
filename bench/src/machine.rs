//! What the machine can do with no scheduler in the way.

use std::io::Write;
use std::process::Command;
use std::time::{Duration, Instant};

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use crate::receiver::{ANSWER, Receiver};
use crate::{spread, table};

const ROUNDS: usize = 3;
const ROUND: Duration = Duration::from_secs(1);

pub fn report() {
    let field = |file: &str, name: &str| {
        let text = std::fs::read_to_string(file).unwrap_or_default();
        text.lines()
            .find_map(|line| {
                Some(
                    line.strip_prefix(name)?
                        .split_once(':')?
                        .1
                        .trim()
                        .to_owned(),
                )
            })
            .unwrap_or_default()
    };
    table("The machine", &["", "median (least to most)"]);
    println!(
        "| Hardware | {} cores of {}, {} |",
        cores(),
        field("/proc/cpuinfo", "model name"),
        field("/proc/meminfo", "MemTotal")
    );
    println!(
        "| Bare HTTP calls a second | {} |",
        spread((0..ROUNDS).map(|_| calls()).collect(), 0)
    );
    println!(
        "| `sh -c :` a second | {} |",
        spread((0..ROUNDS).map(|_| spawns()).collect(), 0)
    );
    println!("| fdatasync of 1 KiB, ms | {} |", spread(flushes(), 2));
}

fn cores() -> usize {
    std::thread::available_parallelism().map_or(1, usize::from)
}

fn calls() -> f64 {
    let receiver = Receiver::start();
    let caller = |address: String| async move {
        let mut stream = TcpStream::connect(address).await.unwrap();
        let (start, mut count) = (Instant::now(), 0u32);
        while start.elapsed() < ROUND {
            stream
                .write_all(b"POST / HTTP/1.1\r\nhost: bench\r\ncontent-length: 0\r\n\r\n")
                .await
                .unwrap();
            stream.read_exact(&mut [0; ANSWER.len()]).await.unwrap();
            count += 1;
        }
        count
    };
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()
        .unwrap();
    let counts = runtime.block_on(async {
        (0..64)
            .map(|_| caller(receiver.address.clone()))
            .collect::<tokio::task::JoinSet<_>>()
            .join_all()
            .await
    });
    f64::from(counts.iter().sum::<u32>()) / ROUND.as_secs_f64()
}

/// The rate at which the machine can run an empty shell.
pub fn spawns() -> f64 {
    let start = Instant::now();
    let spawner = || {
        let spawn = || {
            Command::new("/bin/sh")
                .args(["-c", ":"])
                .env_clear()
                .status()
                .unwrap()
        };
        std::iter::repeat_with(spawn)
            .take_while(|_| start.elapsed() < ROUND)
            .count()
    };
    let count: usize = std::thread::scope(|scope| {
        let threads: Vec<_> = (0..cores() * 2).map(|_| scope.spawn(spawner)).collect();
        threads
            .into_iter()
            .map(|thread| thread.join().unwrap())
            .sum()
    });
    count as f64 / ROUND.as_secs_f64()
}

fn flushes() -> Vec<f64> {
    let mut file = tempfile::tempfile().unwrap();
    let flush = |_| {
        file.write_all(&[1; 1024]).unwrap();
        let start = Instant::now();
        file.sync_data().unwrap();
        start.elapsed().as_secs_f64() * 1000.0
    };
    (0..200).map(flush).collect()
}
