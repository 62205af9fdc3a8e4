//! 100,000 attempts that await their callbacks at once, through a restart of every node.

use std::collections::HashSet;
use std::time::Duration;

use support::{Value, eventually_within, json, now};

use crate::quorate::Quorate;
use crate::receiver::Receiver;
use crate::scale::{BACKGROUND_JOBS, TIME_LIMIT, beside, due_at, put_timers_with};
use crate::scheduler::Scheduler;
use crate::{second_after, sleep_until, table, usage};

const ATTEMPTS: usize = 100_000;
const SENDERS: usize = 32;

pub fn callbacks() {
    measure(100, "shards", |quorate, job, count, http| {
        quorate.post(
            "/v1/jobs",
            json!([{ "name": job, "shards": count, "http": http }]),
        );
        quorate.post(&format!("/v1/jobs/{job}/trigger"), json!({}));
    });
    measure(10, "timers", |quorate, job, count, http| {
        quorate.post(
            "/v1/jobs",
            json!([{ "name": job, "concurrency": count, "http": http }]),
        );
        put_timers_with(quorate, job, 0..count, |_| due_at(now()));
    });
}

/// `open` makes a job of that name, with that many attempts of that call.
fn measure(jobs: usize, kind: &str, open: impl Fn(&Quorate, &str, usize, &Value)) {
    let each = ATTEMPTS / jobs;
    table(
        &format!("Callbacks of {jobs} jobs with {each} {kind}"),
        &["", ""],
    );
    let receiver = Receiver::start();
    let mut quorate = Quorate::start(&receiver);
    quorate.add_jobs(0..BACKGROUND_JOBS);
    let (http, start) = (json!({ "url": quorate.url, "complete": "callback" }), now());
    (0..jobs).for_each(|job| open(&quorate, &format!("later-{job}"), each, &http));
    eventually_within(TIME_LIMIT, "all calls arrive", || {
        std::thread::sleep(Duration::from_millis(100));
        receiver.records.lock().callback_urls.len() >= ATTEMPTS
    });
    println!("| Opened a second | {:.0} |", rate(start));
    let memory = usage::memory(&quorate.pids(), "VmHWM");
    println!("| Peak memory of a node, MB | {memory:.0} |");
    quorate.cluster.kill_all();
    quorate.cluster.start_all();

    let start = second_after(3);
    sleep_until(start);
    let urls = receiver.records.lock().callback_urls.clone();
    let succeeded = json!({ "state": "succeeded" });
    let counts =
        |url: &&String| support::call("POST", url, &[], Some(&succeeded)).json["repeated"] == false;
    let counted: usize = std::thread::scope(|scope| {
        let parts = urls.chunks(ATTEMPTS.div_ceil(SENDERS));
        let senders =
            Vec::from_iter(parts.map(|part| scope.spawn(|| part.iter().filter(counts).count())));
        senders
            .into_iter()
            .map(|sender| sender.join().unwrap())
            .sum()
    });
    println!(
        "| Callbacks a second, from {SENDERS} senders that connect for each, after kill -9 of all nodes | {:.0} |",
        rate(start)
    );
    beside(&receiver, "meanwhile", start);
    let calls = &receiver.records.lock().callback_urls;
    let distinct = HashSet::<&String>::from_iter(calls).len();
    println!(
        "| Calls; distinct ones; callbacks that counted | {}; {distinct}; {counted} |",
        calls.len()
    );
}

fn rate(start: i64) -> f64 {
    ATTEMPTS as f64 * 1000.0 / (now() - start) as f64
}
