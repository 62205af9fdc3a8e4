//! Pipelines: how soon a child follows its parent, the largest fan-out, and what recurring timers cost.

use std::collections::{BTreeMap, HashSet};
use std::ops::Range;
use std::time::Duration;

use support::{Value, eventually_within, json, now};

use crate::quorate::Quorate;
use crate::receiver::Receiver;
use crate::scale::{BACKGROUND_JOBS, TIME_LIMIT, beside, due_at, put_timers_with};
use crate::scheduler::Scheduler;
use crate::{Options, quantile, second_after, sleep_until, table, usage};

/// The jobs of one chain. The first ones come after the job before them, and the rest after two.
const CHAINED: Range<u32> = 1..11;
const JOINED: Range<u32> = 11..21;
/// The parameters of the fan-out's shards, above the numbers of the jobs beside it.
const SHARDS: Range<u32> = 1000..101_000;
/// The number of the job that comes after the fan-out.
const JOIN: u32 = SHARDS.end;
const DAY_MS: i64 = 86_400_000;
const ZONES: [&str; 23] = [
    "Africa/Cairo",
    "Africa/Lagos",
    "America/Anchorage",
    "America/Chicago",
    "America/Denver",
    "America/Los_Angeles",
    "America/Mexico_City",
    "America/New_York",
    "America/Sao_Paulo",
    "Asia/Dubai",
    "Asia/Jakarta",
    "Asia/Kathmandu",
    "Asia/Kolkata",
    "Asia/Shanghai",
    "Asia/Tehran",
    "Asia/Tokyo",
    "Australia/Sydney",
    "Europe/Berlin",
    "Europe/London",
    "Europe/Moscow",
    "Pacific/Auckland",
    "Pacific/Honolulu",
    "UTC",
];

pub fn rounds(options: &Options) {
    hand_over(options);
    fan_out();
    recurring_timers(options);
}

/// The receiver answers a call as it arrives, so one arrival is the parent's result and the next is the
/// child's start.
fn hand_over(options: &Options) {
    let columns = [
        "The child has",
        "starts",
        "p50, ms",
        "p99, ms",
        "missing / doubled",
    ];
    table("From a parent's result to its child's start", &columns);
    let receiver = Receiver::start();
    let quorate = Quorate::start(&receiver);
    let job = |number: u32| {
        let mut job =
            json!({ "name": number.to_string(), "http": { "url": quorate.url, "result": true } });
        let parents = if JOINED.contains(&number) { 2 } else { 1 };
        match number {
            0 => job["every"] = json!("1s"),
            _ => {
                job["after"] = (number - parents..number)
                    .map(|each| each.to_string())
                    .collect()
            }
        }
        job
    };
    quorate.post("/v1/jobs", (0..JOINED.end).map(job).collect());
    let start = second_after(2);
    let window = start..start + options.seconds * 2000;
    sleep_until(window.end + 1000);
    let mut arrivals = BTreeMap::<(i64, u32), Vec<f32>>::new();
    for arrival in &receiver.records.lock().arrivals {
        arrivals
            .entry((arrival.due, arrival.subject))
            .or_default()
            .push(arrival.late);
    }
    for (what, children) in [("one parent", CHAINED), ("two parents", JOINED)] {
        let (mut delays, mut missing, mut doubled) = (Vec::new(), 0, 0);
        for due in window.clone().step_by(1000) {
            for child in children.clone() {
                let Some((own, parent)) = arrivals
                    .get(&(due, child))
                    .zip(arrivals.get(&(due, child - 1)))
                else {
                    missing += 1;
                    continue;
                };
                doubled += own.len() - 1;
                delays.push(f64::from(own[0] - parent[0]));
            }
        }
        delays.sort_by(f64::total_cmp);
        let [p50, p99] = [0.5, 0.99].map(|share| quantile(&delays, share));
        println!(
            "| {what} | {} | {p50:.1} | {p99:.1} | {missing} / {doubled} |",
            delays.len()
        );
    }
}

fn fan_out() {
    let title = format!(
        "{} HTTP shards from a result, beside {BACKGROUND_JOBS} jobs a second",
        SHARDS.len()
    );
    table(&title, &["", ""]);
    let receiver = Receiver::start();
    let mut quorate = Quorate::start(&receiver);
    quorate.add_jobs(0..BACKGROUND_JOBS);
    let params = Value::from_iter(SHARDS.map(|number| number.to_string()));
    quorate.cluster.write("shards.json", params.to_string());
    let file = quorate.cluster.folder().join("shards.json");
    let list =
        json!({ "name": "list", "command": ["sh", "-c", r#"cat "$0" >"$QUORATE_RESULT""#, file] });
    let http = json!({ "url": quorate.url });
    let join = json!({ "name": JOIN.to_string(), "after": ["each"], "http": http });
    for concurrency in [None, Some(2000)] {
        let mut each =
            json!({ "name": "each", "after": ["list"], "shards_from": "list", "http": http });
        if let Some(concurrency) = concurrency {
            each["concurrency"] = json!(concurrency);
        }
        quorate.post("/v1/jobs", json!([list, each, join]));
        sleep_until(second_after(2));
        let start = now();
        quorate.post("/v1/jobs/list/trigger", json!({}));
        let (seconds, missing, doubled) = await_join(&receiver);
        let concurrency = concurrency.map_or("default".into(), |most| most.to_string());
        println!(
            "| `concurrency` {concurrency}: from the trigger to the join's start, s; missing / doubled | {seconds:.1}; {missing} / {doubled} |"
        );
        beside(&receiver, "meanwhile", start - 1000);
    }
    println!(
        "| Peak memory of a node, MB | {:.0} |",
        usage::memory(&quorate.pids(), "VmHWM")
    );
}

/// Gives the seconds since the round's due time. A shard that arrives after the join counts as missing.
fn await_join(receiver: &Receiver) -> (f32, usize, usize) {
    let place = eventually_within(TIME_LIMIT, "the join starts", || {
        std::thread::sleep(Duration::from_millis(200));
        (receiver.records.lock().arrivals.iter()).position(|arrival| arrival.subject == JOIN)
    });
    let arrivals = receiver.records.lock().arrivals.clone();
    let shards = |end: usize| {
        let subjects = arrivals[..end].iter().map(|arrival| arrival.subject);
        subjects.filter(|subject| SHARDS.contains(subject))
    };
    let distinct = |end: usize| HashSet::<u32>::from_iter(shards(end)).len();
    (
        arrivals[place].late / 1000.0,
        SHARDS.len() - distinct(place),
        shards(arrivals.len()).count() - distinct(arrivals.len()),
    )
}

/// Each kind has a cluster of its own, and its timers are spread over the minutes of the coming day.
fn recurring_timers(options: &Options) {
    let count = options.timers;
    let columns = [
        "",
        "loaded a second",
        "a node's memory, MB",
        "its peak, MB",
        "bytes on disk for each",
    ];
    table(&format!("{count} timers of one job"), &columns);
    let minute = |number: usize| number * 104_729 % (24 * 60);
    let measure = |what: &str, timing: &(dyn Fn(usize) -> String + Sync)| {
        let receiver = Receiver::start();
        let quorate = Quorate::start(&receiver);
        quorate.post(
            "/v1/jobs",
            json!([{ "name": "reminders", "http": { "url": quorate.url } }]),
        );
        let start = now();
        put_timers_with(&quorate, "reminders", 0..count, timing);
        let rate = count as f64 * 1000.0 / (now() - start) as f64;
        sleep_until(now() + options.seconds * 1000);
        let [memory, peak] = ["VmRSS", "VmHWM"].map(|field| usage::memory(&quorate.pids(), field));
        let bytes = usage::disk(&quorate.cluster[0].data_dir.join("store")) * 1e6 / count as f64;
        println!("| {what} | {rate:.0} | {memory:.0} | {peak:.0} | {bytes:.0} |");
    };
    let start = now();
    measure("one-shot", &|number| {
        due_at(start + DAY_MS - minute(number) as i64 * 60_000)
    });
    measure(&format!("daily, in {} zones", ZONES.len()), &|number| {
        let (minute, zone) = (minute(number), ZONES[number % ZONES.len()]);
        format!(
            r#""cron":"{} {} * * *","timezone":"{zone}""#,
            minute % 60,
            minute / 60
        )
    });
}
