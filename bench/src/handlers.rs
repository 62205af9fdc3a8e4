//! How many jobs one worker of each SDK sustains, and how the CPU divides between it and the nodes.
//!
//! Each SDK has a program that serves the handler `empty` of the group `bench`, with 10,000 slots. The
//! handler only notes a line, `JOB DUE_MILLIS NOW_MILLIS`, and the program prints its lines ten times a second.

use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Child, Command, Stdio};

use clap::ValueEnum;
use support::{eventually, json};

use crate::firing::watch_processes;
use crate::quorate::Quorate;
use crate::receiver::{Arrival, Receiver};
use crate::scheduler::Scheduler;
use crate::workers::token;
use crate::{Options, spread, table};

const STEPS: [usize; 11] = [
    5000, 10_000, 20_000, 30_000, 40_000, 50_000, 60_000, 80_000, 100_000, 120_000, 150_000,
];

#[derive(Clone, Copy, Debug, ValueEnum)]
#[value(rename_all = "lower")]
pub enum Sdk {
    Java,
    Go,
    Rust,
    Python,
    TypeScript,
}

impl Sdk {
    /// `None` if `scripts/bench install` has not built its program.
    fn command(self) -> Option<Command> {
        let root = Path::new(env!("CARGO_MANIFEST_DIR")).parent()?;
        let program = match self {
            Sdk::Java => root.join("sdk/java/tests/programs/target/programs.jar"),
            Sdk::Go => root.join("target/go/bench"),
            Sdk::Rust => std::env::current_exe().ok()?.with_file_name("bench-worker"),
            Sdk::Python => root.join("sdk/python/tests/programs/bench.py"),
            Sdk::TypeScript => root.join("sdk/typescript/build/test/programs/bench.js"),
        };
        let path = program.to_str().filter(|_| program.exists())?;
        let words: &[&str] = match self {
            Sdk::Java => &["java", "-cp", path, "io.quorate.programs.Bench"],
            Sdk::Go | Sdk::Rust => &[path],
            Sdk::Python => &["python3", path],
            Sdk::TypeScript => &["node", path],
        };
        let mut command = Command::new(words[0]);
        command
            .args(&words[1..])
            .env("PYTHONPATH", root.join("sdk/python/src"));
        Some(command)
    }
}

/// Dropping it kills the process.
struct Worker(Child);

impl Worker {
    /// What it prints goes among the receiver's arrivals.
    fn start(mut command: Command, quorate: &Quorate, receiver: &Receiver) -> Worker {
        let nodes = quorate.cluster.nodes();
        let urls = Vec::from_iter(nodes.iter().map(|node| &*node.url));
        command
            .env("QUORATE_SERVER", urls.join(","))
            .env("QUORATE_TOKEN", token(quorate))
            .stdout(Stdio::piped());
        let mut worker = Worker(command.spawn().unwrap());
        let lines = BufReader::new(worker.0.stdout.take().unwrap()).lines();
        let records = receiver.records.clone();
        std::thread::spawn(move || {
            for arrival in lines.map_while(Result::ok).filter_map(|line| parse(&line)) {
                records.lock().arrivals.push(arrival);
            }
        });
        eventually("the worker is up", || {
            quorate.cluster.any().list("/v1/workers").len() > nodes.len()
        });
        worker
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        self.0.kill().ok();
        self.0.wait().ok();
    }
}

fn parse(line: &str) -> Option<Arrival> {
    let mut numbers = line.split(' ').map(|word| word.parse::<i64>().ok());
    let (job, due, now) = (numbers.next()??, numbers.next()??, numbers.next()??);
    Some(Arrival {
        subject: job as u32,
        due,
        late: (now - due) as f32,
    })
}

pub fn handlers(options: &Options) {
    table(
        "One worker with an empty handler",
        &[
            "",
            "jobs",
            "p99 late, ms",
            "p99 of each second",
            "the worker's CPU for a firing, µs",
            "the three nodes'",
            "missing / doubled / early",
        ],
    );
    for &sdk in &options.sdks {
        match sdk.command() {
            Some(command) => step_up(options, sdk, command),
            None => eprintln!("The {sdk:?} worker is not built; run `scripts/bench install`."),
        }
    }
}

fn step_up(options: &Options, sdk: Sdk, command: Command) {
    let receiver = Receiver::start();
    let quorate = Quorate::start(&receiver);
    let worker = Worker::start(command, &quorate, &receiver);
    let steps = if options.steps.is_empty() {
        &STEPS[..]
    } else {
        &options.steps
    };
    let job = |number: usize| json!({ "name": number.to_string(), "cron": "* * * * * *", "handler": { "group": "bench", "name": "empty" } });
    let mut added = 0;
    for &jobs in steps {
        for first in (std::mem::replace(&mut added, jobs)..jobs).step_by(5000) {
            let batch = (first..jobs.min(first + 5000)).map(job);
            quorate.post("/v1/jobs", batch.collect());
        }
        let processes = [&[worker.0.id()], &*quorate.pids()];
        let (tally, cpu) = watch_processes(processes, &receiver, jobs, options.seconds);
        let [of_worker, of_nodes] = cpu.map(|millis| millis * 1000.0);
        println!(
            "| {sdk:?} | {jobs} | {:.0} | {} | {of_worker:.1} | {of_nodes:.1} | {} |",
            tally.at(0.99),
            spread(tally.p99_by_second.clone(), 0),
            tally.faults()
        );
        if !tally.is_sustained() {
            break;
        }
    }
}
