//! Hours of mixed work, to show whether memory, disk or descriptors creep up.

use std::net::TcpListener;

use support::{Cluster, Value, json, now};

use crate::quorate::Quorate;
use crate::receiver::Receiver;
use crate::scheduler::Scheduler;
use crate::{Options, second_after, sleep_until, table, usage};

const PARTS: i64 = 12;
const JOBS: usize = 300;
/// A spent timer is remembered for 30 days, so only keys that come round again let the disk level off.
const TIMER_KEYS: i64 = 20_000;
const TIMERS_A_SECOND: i64 = 100;
/// About 400 KB a shard, so that a node's output files reach their limit within half an hour.
const PRINTS: &str = "seq 70000";

pub fn soak(options: &Options) {
    let columns = [
        "until, s",
        "p99 late, ms",
        "latest, ms",
        "missing / doubled / early",
        "memory, MB",
        "disk, MB",
        "descriptors",
    ];
    table("Mixed work", &columns);
    let (receiver, others) = (Receiver::start(), Receiver::start());
    // It takes connections until its backlog is full, and answers none.
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let silent = format!("http://{}/", silent.local_addr().unwrap());
    let cluster = Cluster::start_with(3, "history_bytes = \"16MiB\"");
    let mut quorate = Quorate::on(cluster, &receiver);
    quorate.add_jobs(0..JOBS);
    let http = json!({ "url": format!("http://{}/", others.address) });
    let notify = json!({ "url": silent });
    quorate.post("/v1/jobs", json!([
        { "name": "timers", "http": http },
        { "name": "prints", "every": "1s", "shards": 3, "shell": PRINTS },
        { "name": "child", "after": ["prints"], "shell": ":" },
        { "name": "fails", "every": "5s", "retries": 2, "backoff": "1s", "shell": "exit 1", "notify": notify },
        { "name": "hangs", "every": "5s", "shards": 20, "timeout": "3s", "http": { "url": silent } },
        { "name": "overruns", "every": "5s", "timeout": "1s", "shell": "sleep 60" },
    ]));
    let (start, length) = (second_after(2), options.soak / PARTS * 1000);
    for end in (1..=PARTS).map(|part| start + part * length) {
        while now() < end + 2000 {
            sleep_until(second_after(0) + 500);
            use_the_api(&quorate, now() / 1000, &http);
            others.records.lock().arrivals.clear();
        }
        let (tally, pids) = (receiver.tally(JOBS, end - length..end), quorate.pids());
        let disks = quorate
            .cluster
            .live()
            .map(|node| usage::disk(&node.data_dir));
        println!(
            "| {} | {:.0} | {:.0} | {} | {:.0} | {:.0} | {} |",
            (end - start) / 1000,
            tally.at(0.99),
            tally.at(1.0),
            tally.faults(),
            usage::memory(&pids, "VmRSS"),
            disks.fold(0.0, f64::max),
            usage::descriptors(&pids),
        );
    }
}

fn use_the_api(quorate: &Quorate, second: i64, http: &Value) {
    let node = &quorate.cluster[second as usize % 3];
    let key = |place: i64| format!("{:06}", (second * TIMERS_A_SECOND + place) % TIMER_KEYS);
    let timer = |place| json!({ "key": key(place), "in": "5s", "payload": "p".repeat(64) });
    quorate.post(
        "/v1/jobs/timers/timers",
        (0..TIMERS_A_SECOND).map(timer).collect(),
    );
    node.delete(&format!("/v1/jobs/timers/timers/{}", key(0)))
        .ok();
    for path in [
        "/v1/overview",
        "/v1/runs?limit=20",
        "/v1/jobs/hangs/why",
        "/metrics",
    ] {
        assert_eq!(node.get(path).status, 200, "{path}");
    }
    match second % 20 {
        0 => drop(
            node.put("/v1/jobs/brief", json!({ "every": "1s", "http": http }))
                .ok(),
        ),
        10 => drop(node.delete("/v1/jobs/brief")),
        _ => {}
    }
}
