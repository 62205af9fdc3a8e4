//! Far more firings than the cluster can make, and attempts that hang, beside a quiet job of another
//! namespace.

use std::net::TcpListener;
use std::time::Duration;

use support::{Value, json, now};

use crate::quorate::Quorate;
use crate::receiver::Receiver;
use crate::scheduler::Scheduler;
use crate::{Options, second_after, sleep_until, table, usage};

const PART: i64 = 10_000;
/// The receiver does the same for every call, so this shows when the machine itself has slowed.
const RECEIVER_COST: &str = "the receiver's CPU, µs each";

/// Three nodes, and the receiver of the quiet job.
fn start(receiver: &Receiver) -> (Quorate, Receiver) {
    let (quorate, quiet) = (Quorate::start(receiver), Receiver::start());
    let http = json!({ "url": format!("http://{}/", quiet.address) });
    quorate.post(
        "/v1/jobs?namespace=quiet",
        json!([{ "name": "0", "every": "1s", "http": http }]),
    );
    (quorate, quiet)
}

fn quiet_and_memory(quorate: &Quorate, quiet: &Receiver, from: i64, end: i64) -> String {
    sleep_until(end + 1000);
    let (tally, memory) = (
        quiet.tally(1, from..end),
        usage::memory(&quorate.pids(), "VmHWM"),
    );
    format!("{:.0} | {} | {memory:.0}", tally.at(1.0), tally.faults())
}

pub fn overload(options: &Options) {
    let jobs = options.jobs.unwrap_or(150_000);
    let rest = [
        "the quiet job's latest, ms",
        "missing / doubled / early",
        "peak memory, MB",
    ];
    table(
        &format!("{jobs} jobs a second"),
        &[&["until, s", "firings a second", RECEIVER_COST], &rest[..]].concat(),
    );
    let receiver = Receiver::start();
    let (mut quorate, quiet) = start(&receiver);
    quorate.add_jobs(0..jobs);
    let begin = second_after(0);
    let part = |quorate: &Quorate, from: i64, what: String| {
        receiver.records.lock().arrivals.clear();
        let own_cpu = || usage::cpu_seconds(&[std::process::id()]);
        let (since, before) = (now(), own_cpu());
        let rest = quiet_and_memory(quorate, &quiet, from, from + PART);
        let calls = receiver.records.lock().arrivals.len();
        let rate = calls as i64 * 1000 / (now() - since);
        let cost = (own_cpu() - before) * 1e6 / calls.max(1) as f64;
        println!("| {what} | {rate} | {cost:.1} | {rest} |");
    };
    // This goes on well past the default `grace`.
    for from in (0..9).map(|part| begin + part * PART) {
        part(&quorate, from, ((from + PART - begin) / 1000).to_string());
    }
    let ending = now();
    quorate.put_jobs(0..jobs, |_| "0 0 29 2 *".into());
    let edited = now();
    while !std::mem::take(&mut receiver.records.lock().arrivals).is_empty() {
        std::thread::sleep(Duration::from_millis(500));
    }
    let (took, rest) = (edited - ending, now() - edited);
    part(
        &quorate,
        second_after(0),
        format!("after {took} ms of edits that end the load, and {rest} ms more"),
    );
}

pub fn hanging(options: &Options) {
    let columns = [
        "What hangs",
        "attempts at once",
        "the quiet job's latest, ms",
        "missing / doubled / early",
        "peak memory, MB",
    ];
    table("Attempts that hang", &columns);
    // It takes connections until its backlog is full, and answers none.
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let call = json!({ "http": { "url": format!("http://{}/", silent.local_addr().unwrap()) } });
    let command = json!({ "command": ["sleep", "60"] });
    let timing_out = json!({ "command": ["sleep", "60"], "timeout": "3s" });
    let cases = [
        ("4 jobs of 1,000 calls", 4, 1000, &call),
        ("3,500 jobs of one call", 3500, 1, &call),
        ("4 jobs of 1,000 commands", 4, 1000, &command),
        ("The same, with a `timeout` of 3 s", 4, 1000, &timing_out),
    ];
    for (what, jobs, shards, action) in cases {
        let (quorate, quiet) = start(&Receiver::start());
        let job = |number: usize| -> Value {
            let mut job = action.clone();
            (job["name"], job["every"], job["shards"]) =
                (number.to_string().into(), "1s".into(), shards.into());
            job
        };
        let from = second_after(0);
        sleep_until(from - 900);
        quorate.post("/v1/jobs", (0..jobs).map(job).collect());
        let rest = quiet_and_memory(&quorate, &quiet, from, from + options.seconds * 1000);
        let workers = quorate.cluster.any().list("/v1/workers");
        let attempts: u64 = workers
            .iter()
            .filter_map(|each| each["attempts"].as_u64())
            .sum();
        println!("| {what} | {attempts} | {rest} |");
    }
}
