//! A large archive: its size on disk, and how long it takes to answer while jobs go on firing.

use std::time::{Duration, Instant};

use support::{eventually_within, now, rfc3339};

use crate::quorate::Quorate;
use crate::receiver::Receiver;
use crate::scheduler::Scheduler;
use crate::{Options, second_after, spread, table, usage};

const JOBS: usize = 20_000;
const QUESTIONS: usize = 100;

pub(crate) fn archive(options: &Options) {
    table(
        &format!("An archive of {} runs, of {JOBS} jobs", options.runs),
        &["", ""],
    );
    let receiver = Receiver::start();
    let mut quorate = Quorate::start(&receiver);
    quorate.add_jobs(0..JOBS);
    let (first, mut runs) = (second_after(1), 0);
    // The arrivals are only counted, since a hundred million of them would not fit in memory.
    let mut count = || {
        std::thread::sleep(Duration::from_millis(250));
        runs += std::mem::take(&mut receiver.records.lock().arrivals).len();
        runs
    };
    while count() < options.runs {}

    // Just after a checkpoint every run is on disk, and the latest are in the snapshot too.
    let data = quorate.cluster[0].data_dir.clone();
    let snapshot = || std::fs::metadata(data.join("snapshot")).ok();
    let written = || snapshot().and_then(|file| file.modified().ok());
    let before = written();
    eventually_within(Duration::from_secs(600), "a checkpoint", || {
        count() > 0 && written() != before
    });
    let (runs, last) = (count(), now());
    let bytes =
        usage::disk(&data.join("store")) * 1e6 + snapshot().map_or(0, |file| file.len()) as f64;
    println!(
        "| Bytes on disk for each run | {:.0} |",
        bytes / runs as f64
    );
    println!(
        "| Peak memory of a node, MB | {:.0} |",
        usage::memory(&quorate.pids(), "VmHWM")
    );

    // Otherwise the answers would be timed while they wait for one of the two cores.
    quorate.put_jobs(0..JOBS, |_| "0 0 29 2 *".into());
    let time = |what: &str, path: &dyn Fn(usize, String) -> String| {
        let ask = |turn: usize| {
            let due = first + (turn as i64 * 104_729_000) % ((last - first) / 1000 * 1000);
            let (path, start) = (path(turn * 7919 % JOBS, rfc3339(due)), Instant::now());
            quorate.cluster.any().get(&path).ok();
            start.elapsed().as_secs_f64() * 1000.0
        };
        println!(
            "| {what}, ms | {} |",
            spread((0..QUESTIONS).map(ask).collect(), 1)
        );
    };
    time("`why`", &|job, at| format!("/v1/jobs/{job}/why?at={at}"));
    time("A job's 100 runs up to some time", &|job, at| {
        format!("/v1/jobs/{job}/runs?until={at}")
    });
    time("A job's failures", &|job, _| {
        format!("/v1/jobs/{job}/runs?state=failed")
    });
    time("The latest 100 runs of all jobs", &|_, _| "/v1/runs".into());
    time("100 runs of all jobs up to some time", &|_, at| {
        format!("/v1/runs?until={at}")
    });
    time("The overview of 30 days", &|_, _| {
        "/v1/overview?window=30d".into()
    });
}
