//! Large states: pending timers and idle jobs, and what they do to the jobs that fire beside them.

use std::ops::Range;
use std::time::{Duration, Instant};

use support::{Value, eventually, eventually_within, json, millis, now, rfc3339};

use crate::drain::{Drained, burst};
use crate::firing::watch;
use crate::quorate::Quorate;
use crate::receiver::Receiver;
use crate::scheduler::Scheduler;
use crate::{Options, machine, second_after, sleep_until, spread, table, usage};

pub const BACKGROUND_JOBS: usize = 100;
const BATCH: usize = 5000;
const BURST: usize = 200_000;
const COMMANDS: usize = 10_000;
pub const TIME_LIMIT: Duration = Duration::from_secs(600);

fn put_timers(
    quorate: &Quorate,
    job: &str,
    numbers: Range<usize>,
    at: impl Fn(usize) -> i64 + Sync,
) {
    put_timers_with(quorate, job, numbers, |number| due_at(at(number)));
}

pub fn due_at(time: i64) -> String {
    format!(r#""at":"{}""#, rfc3339(time))
}

/// 16-byte keys and 64-byte payloads, from two callers. The keys of `pending` are random, and the
/// others are the numbers that the receiver counts. `timing` gives the JSON fields that say when.
pub fn put_timers_with(
    quorate: &Quorate,
    job: &str,
    numbers: Range<usize>,
    timing: impl Fn(usize) -> String + Sync,
) {
    let node = &quorate.cluster[quorate.cluster.follower()];
    let (path, payload) = (format!("/v1/jobs/{job}/timers"), "p".repeat(64));
    let (first, count) = (numbers.start, numbers.len());
    let batches = parking_lot::Mutex::new((0..count).step_by(BATCH));
    let caller = || {
        while let Some(start) = { batches.lock().next() } {
            // A prime stride visits every number once, since the counts are round.
            let scattered =
                (start..count.min(start + BATCH)).map(|place| first + place * 7919 % count);
            let timers = scattered.map(|number| {
                let key = match job {
                    "pending" => format!(
                        "{:016x}",
                        (number as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15)
                    ),
                    _ => format!("{number:016}"),
                };
                format!(
                    r#"{{"key":"{key}",{},"payload":"{payload}"}}"#,
                    timing(number)
                )
            });
            let body = format!("[{}]", timers.collect::<Vec<_>>().join(","));
            eventually("timers are put", || {
                node.post_text(&path, body.clone()).success()
            });
        }
    };
    std::thread::scope(|scope| (0..2).for_each(|_| drop(scope.spawn(caller))));
}

fn log_starts(quorate: &Quorate) -> Vec<Option<u64>> {
    let cluster = eventually("the cluster answers", || {
        quorate.cluster.any().get("/v1/cluster").success()
    });
    cluster["nodes"]
        .as_array()
        .unwrap()
        .iter()
        .map(|node| node["log_start"].as_u64())
        .collect()
}

/// Prints how late the background jobs have been since `from`.
pub fn beside(receiver: &Receiver, what: &str, from: i64) {
    let end = second_after(0);
    sleep_until(end + 1000);
    let tally = receiver.tally(BACKGROUND_JOBS, (from / 1000 + 1) * 1000..end);
    println!(
        "| Jobs {what}: p99 and latest, ms; missing / doubled / early | {:.0}, {:.0}; {} |",
        tally.at(0.99),
        tally.at(1.0),
        tally.faults()
    );
}

pub fn timers(options: &Options) {
    let count = options.timers;
    table(
        &format!("{count} pending timers, beside {BACKGROUND_JOBS} jobs a second"),
        &["", ""],
    );
    let receiver = Receiver::start();
    let mut quorate = Quorate::start(&receiver);
    quorate.add_jobs(0..BACKGROUND_JOBS);
    let http = |name: &str| json!({ "name": name, "http": { "url": quorate.url } });
    let mut flood = http("flood");
    flood["concurrency"] = json!(2000);
    quorate.post("/v1/jobs", json!([http("pending"), http("burst"), flood, { "name": "commands", "shell": ":", "paused": true }]));
    let beside = |what, from| beside(&receiver, what, from);

    sleep_until(second_after(1));
    let (start, tomorrow) = (now(), now() + 86_400_000);
    put_timers(&quorate, "pending", 0..count, |number| {
        tomorrow + (number as i64 * 104_729) % 86_400_000
    });
    println!(
        "| Loaded a second | {:.0} |",
        count as f64 * 1000.0 / (now() - start) as f64
    );
    beside("during the load", start);

    // Moving a few timers to and fro fills the log until every node has taken another snapshot.
    sleep_until(second_after(2));
    let (start, before) = (now(), log_starts(&quorate));
    while log_starts(&quorate)
        .iter()
        .zip(&before)
        .any(|(now, before)| now <= before)
    {
        let timer = |number| json!({ "key": format!("filler{number}"), "at": rfc3339(now() + 86_400_000), "payload": "p".repeat(60_000) });
        quorate.post("/v1/jobs/pending/timers", (0..8).map(timer).collect());
        std::thread::sleep(Duration::from_millis(20));
    }
    beside("through a snapshot", start);
    println!(
        "| Peak memory of a node, MB | {:.0} |",
        usage::memory(&quorate.pids(), "VmHWM")
    );
    let stored = usage::disk(&quorate.cluster[0].data_dir.join("store"));
    println!(
        "| Bytes on disk for each timer | {:.0} |",
        stored * 1e6 / count as f64
    );

    // Between firings, so that no attempt is in doubt.
    sleep_until(second_after(0) + 600);
    quorate.cluster.kill_all();
    let (start, arrived) = (Instant::now(), receiver.records.lock().arrivals.len());
    (0..3).for_each(|node| quorate.cluster[node].start());
    eventually_within(TIME_LIMIT, "firing resumes", || {
        receiver.records.lock().arrivals.len() > arrived
    });
    println!(
        "| From restarting all nodes to firing, s | {:.1} |",
        start.elapsed().as_secs_f64()
    );
    quorate.cluster.wait_ready();

    for (job, concurrency) in [("burst", "default"), ("flood", "2000")] {
        let due = second_after(8 + count as i64 / 10_000_000);
        let numbers = BACKGROUND_JOBS..BACKGROUND_JOBS + BURST;
        let Drained {
            rate,
            missing,
            doubled,
        } = burst(&quorate, &receiver, job, numbers, due);
        println!(
            "| {BURST} due together, `concurrency` {concurrency}: drained a second; missing / doubled | {rate:.0}; {missing} / {doubled} |"
        );
        beside("during the burst", due - 1000);
    }

    // The machine's speed drifts, so it is measured on either side. No other job runs meanwhile.
    for number in 0..BACKGROUND_JOBS {
        quorate.post(&format!("/v1/jobs/{number}/pause"), json!({}));
    }
    let (before, rate, after) = (machine::spawns(), commands(&quorate), machine::spawns());
    let spawn_rate = before.midpoint(after);
    println!(
        "| `shell = \":\"` a second; share of the machine's | {rate:.0}; {:.0}% |",
        rate * 100.0 / spawn_rate
    );
}

/// An empty command can call no receiver, so this goes by the cluster's own record.
fn commands(quorate: &Quorate) -> f64 {
    let (node, start) = (quorate.cluster.any(), now());
    put_timers(quorate, "commands", 0..COMMANDS, |_| start);
    quorate.post("/v1/jobs/commands/resume", json!({}));
    eventually_within(TIME_LIMIT, "the commands finish", || {
        std::thread::sleep(Duration::from_millis(250));
        let status = node.get("/v1/jobs/commands").json["status"].take();
        (status["pending_timers"] == 0 && status["running"] == 0)
            .then_some(())
            .ok_or(status)
    });
    let runs = node.list("/v1/jobs/commands/runs?state=succeeded");
    assert_eq!(runs.len(), COMMANDS);
    let times = |field: &'static str| {
        runs.iter()
            .map(move |run: &Value| millis(run[field].as_str().unwrap()))
    };
    COMMANDS as f64 * 1000.0
        / (times("finished_at").max().unwrap() - times("committed_at").min().unwrap()) as f64
}

pub fn idle(options: &Options) {
    const JOBS: usize = 100_000;
    table("Idle", &["", ""]);
    let receiver = Receiver::start();
    let mut quorate = Quorate::start(&receiver);
    let pids = quorate.pids();
    let used = || {
        pids.iter()
            .map(|pid| usage::cpu_seconds(&[*pid]))
            .collect::<Vec<_>>()
    };
    sleep_until(second_after(1));
    let before = used();
    sleep_until(now() + options.seconds * 1000);
    let shares = used()
        .into_iter()
        .zip(before)
        .map(|(after, before)| (after - before) * 100.0 / options.seconds as f64);
    println!(
        "| An idle node, % of a core | {} |",
        spread(shares.collect(), 1)
    );
    println!(
        "| An idle node, MB | {:.0} |",
        usage::memory(&pids, "VmRSS")
    );

    quorate.add_jobs(0..BACKGROUND_JOBS);
    let p99 = || {
        spread(
            watch(&quorate, &receiver, BACKGROUND_JOBS, options.seconds)
                .0
                .p99_by_second,
            1,
        )
    };
    println!(
        "| {BACKGROUND_JOBS} jobs a second, alone: p99 late of each second, ms | {} |",
        p99()
    );
    let start = Instant::now();
    quorate.put_jobs(BACKGROUND_JOBS..BACKGROUND_JOBS + JOBS, |number| {
        format!("{} {} 29 2 *", number % 60, number / 60 % 24)
    });
    println!(
        "| {JOBS} idle jobs: created a second | {:.0} |",
        JOBS as f64 / start.elapsed().as_secs_f64()
    );
    println!(
        "| {BACKGROUND_JOBS} jobs a second, beside them: p99 late of each second, ms | {} |",
        p99()
    );
    let mut cursor = String::new();
    let page = |_| {
        let start = Instant::now();
        let page = quorate
            .cluster
            .any()
            .get(&format!("/v1/jobs?limit=100{cursor}"))
            .ok();
        cursor = format!("&cursor={}", page["next"].as_str().unwrap());
        start.elapsed().as_secs_f64() * 1000.0
    };
    println!(
        "| A page of 100 jobs, ms | {} |",
        spread((0..200).map(page).collect(), 1)
    );
    println!(
        "| Memory of a node, MB | {:.0} |",
        usage::memory(&pids, "VmRSS")
    );
}
