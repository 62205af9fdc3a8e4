//! A large archive: its size on disk, what copying it to new nodes does to the jobs that fire
//! meanwhile, and how long it takes to answer.

use std::time::{Duration, Instant};

use ::quorate::server::cluster::StateMachine;
use quorate_model::Time;
use support::{Cluster, eventually_within, now, rfc3339};

use crate::quorate::Quorate;
use crate::receiver::Receiver;
use crate::scale::{BACKGROUND_JOBS, beside};
use crate::scheduler::Scheduler;
use crate::{Options, past, second_after, sleep_until, spread, table, usage};

const JOBS: usize = 20_000;
const QUESTIONS: usize = 100;

pub(crate) fn archive(options: &Options) {
    let (turns, period) = (options.runs.div_ceil(JOBS) as i64, past::PERIOD.0 as i64);
    let (runs, first) = (turns as usize * JOBS, (now() / period - turns) * period);
    table(
        &format!("An archive of {runs} runs, of {JOBS} jobs"),
        &["", ""],
    );
    let receiver = Receiver::start();
    let mut quorate = Quorate::on(Cluster::prepare(3, |_| String::new()), &receiver);
    let (data, state) = (
        &quorate.cluster[0].data_dir,
        past::state(JOBS, Time(first), turns as u64),
    );
    quorate_raft::seed(data, "n1", "UTC", &StateMachine::from(state)).unwrap();
    println!(
        "| Bytes on disk for each run | {:.0} |",
        usage::disk(data) * 1e6 / runs as f64
    );

    quorate.cluster[0].start();
    quorate.cluster.wait_ready();
    quorate.add_jobs(0..BACKGROUND_JOBS);
    sleep_until(second_after(1));
    let start = now();
    (1..3).for_each(|node| quorate.cluster[node].start());
    eventually_within(Duration::from_secs(1800), "the others have joined", || {
        std::thread::sleep(Duration::from_millis(250));
        quorate
            .cluster
            .live()
            .all(|node| node.get("/health").status == 200)
    });
    quorate.cluster.wait_ready();
    println!(
        "| Copying it to two new nodes, s | {:.1} |",
        (now() - start) as f64 / 1000.0
    );
    beside(&receiver, "meanwhile", start);

    let time = |what: &str, path: &dyn Fn(String, String) -> String| {
        let ask = |turn: usize| {
            let due = first + turn as i64 * 104_729 % turns * period;
            let (path, start) = (
                path(past::job_name(turn * 7919 % JOBS), rfc3339(due)),
                Instant::now(),
            );
            quorate.cluster[turn % 3].get(&path).ok();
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
    println!(
        "| Peak memory of a node, MB | {:.0} |",
        usage::memory(&quorate.pids(), "VmHWM")
    );
}
