//! A log and a snapshot of each stored format must still open, whole, and mean what they meant.
//!
//! The files of a released format are never rewritten. A new format gets files of its own, from a
//! run of these tests with `QUORATE_WRITE_GOLDEN=1`.

use std::fs;
use std::path::PathBuf;

use quorate_engine::{Command, Condition, JobRequest, Record, Request, SnapshotLoader, State};
use quorate_model::{Reason, Span, Timer, Verdict};
use quorate_raft::codec;
use simulation::{World, at, key, timer};

const JOBS: &str = r#"
[[calendar]]
name = "work"
weekdays = ["mon-fri"]
remove = [2027-03-02]
add = [2027-03-06]

[[job]]
name = "对账"
description = "Settles the day"
cron = "0 0 17 * * ?"
timezone = "Asia/Shanghai"
calendar = "work"
shards = ["Beijing", "Shanghai"]
shell = "./settle"
env = { MODE = "full", KEY = { secret = "key" } }
dir = "/srv"
user = "batch"
stdin = "go"
per_worker = 1
retries = 1
timeout = "1h"
failover = true
notify = [
    { url = "http://localhost/hook", on = ["failed", "succeeded", "late"], finish_within = "1s" },
    { url = { secret = "robot" }, format = "feishu", sign = "key" },
    { url = "smtp://localhost", from = "a@example.com", to = "b@example.com", on = "succeeded" },
]

[[job]]
name = "report"
after = ["对账"]
command = ["report", "--all"]
placement = "every"

[[job]]
name = "slow"
every = "10s"
jitter = "1s"
start = "2027-03-01T09:00:00Z"
end = "2027-04-01T00:00:00Z"
http = { url = "http://localhost/slow", method = "PUT", headers = { A = "b" }, body = "{}" }
placement = "oldest"
overlap = "skip"
missed = "skip"

[[job]]
name = "remind"
http = { url = "http://localhost/remind" }
placement = "hash"
retries = 1
backoff = "1h"
concurrency = 2
rate = 100

[[job]]
name = "poll"
delay = "20s"
handler = { group = "app", name = "poll", param = "p" }
selector = { zone = "x" }
placement = "least-busy"

[[job]]
name = "once"
at = "2027-03-01T09:00:05Z"
shell = "true"
"#;

/// Leads to a state with every kind of record in it.
fn story() -> World {
    let mut world = World::empty(at("08:59:55"));
    world.applied = Some(Vec::new());
    ["a", "b"].iter().for_each(|name| world.start(name));
    world.behaviour = Box::new(|grant| {
        match (
            &*grant.job.name,
            grant.timer.as_ref().map(|(key, _)| &**key),
        ) {
            ("slow", _) => (Span::seconds(200), Verdict::Succeeded),
            ("once", _) | (_, Some("bad")) => (Span(10), Verdict::Failed(Reason::Exit)),
            _ => (Span(10), Verdict::Succeeded),
        }
    });
    world.apply_file(JOBS).unwrap();
    let now = at("09:00:00");
    let timers = vec![
        timer("good", now),
        timer("bad", now),
        timer("gone", now),
        Timer::new("later", "payload", at("12:00:00"), Some(at("13:00:00")), 7),
    ];
    world.job_request("remind", JobRequest::PutTimers(timers));
    world.job_request(
        "remind",
        JobRequest::CancelTimer {
            key: "gone".into(),
            version: Some(1),
        },
    );
    world.until("09:00:06");
    world
        .request(Request::Rerun {
            run: world.last_run("once"),
            shard: Some(0),
        })
        .unwrap();
    let waiting = world.trigger("poll");
    world.request(Request::Cancel(waiting)).unwrap();
    world.job_request(
        "once",
        JobRequest::Trigger {
            payload: Some("again".into()),
            idempotency_key: "key".into(),
        },
    );
    world.job_request(
        "对账",
        JobRequest::Backfill {
            times: vec![at("2027-02-26T09:00:00Z")],
            again: true,
        },
    );
    for request in [
        JobRequest::Pause,
        JobRequest::Resume { from: Some(now) },
        JobRequest::CancelBackfill,
        JobRequest::Release { shard: Some(0) },
        JobRequest::CancelTimers {
            prefix: "x".into(),
            after: Some("x1".into()),
        },
        JobRequest::ReplayTimers {
            prefix: "x".into(),
            before: Some(9),
        },
    ] {
        world.job_request("remind", request);
    }
    world
        .apply_file(&JOBS.replace("rate = 100", "rate = 50"))
        .unwrap();
    world
        .try_job_request("once", JobRequest::Delete(Condition::Revision(99)))
        .unwrap_err();
    world
        .request(Request::DeleteCalendar(key("work")))
        .unwrap_err();
    world
        .request(Request::ForgetWorker("a".into()))
        .unwrap_err();
    world.request(Request::RepairCursors).unwrap();
    world.deliver_alert(None).unwrap();
    world.wait("2s");
    world.deliver_alert(Some("refused")).unwrap();
    world.outage_until(at("09:01:00"));
    world.until("09:01:12");
    world.kill(&world.executions_of("slow").last().unwrap().worker.clone());
    world.until("09:01:25");
    world
}

fn path(name: &str) -> PathBuf {
    [
        env!("CARGO_MANIFEST_DIR"),
        "..",
        "data",
        &format!("format-{}", quorate_engine::FORMAT),
        name,
    ]
    .iter()
    .collect()
}

/// One record a line, in hex, so that a change shows in a diff.
fn golden(name: &str, records: impl Iterator<Item = Vec<u8>>) -> Vec<Vec<u8>> {
    if std::env::var_os("QUORATE_WRITE_GOLDEN").is_some() {
        fs::create_dir_all(path("")).unwrap();
        fs::write(
            path(name),
            records
                .map(|record| hex::encode(record) + "\n")
                .collect::<String>(),
        )
        .unwrap();
    }
    fs::read_to_string(path(name))
        .unwrap()
        .lines()
        .map(|line| hex::decode(line).unwrap())
        .collect()
}

#[test]
fn the_stored_log_replays_to_the_stored_snapshot() {
    let world = story();
    let log = golden("log.hex", world.applied.iter().flatten().map(codec::encode));
    let snapshot = golden(
        "snapshot.hex",
        world.state.records().map(|record| codec::encode(&record)),
    );

    let mut replayed = State::default();
    for bytes in &log {
        let command: Command = codec::decode(bytes).unwrap();
        assert_eq!(codec::encode(&command), *bytes);
        replayed.apply(command);
    }
    let mut loader = SnapshotLoader::default();
    let loaded = snapshot
        .iter()
        .find_map(|bytes| loader.add(codec::decode::<Record>(bytes).unwrap()))
        .unwrap();
    assert!(loaded == replayed, "the snapshot and the log disagree");
    assert_eq!(
        loaded
            .records()
            .map(|record| codec::encode(&record))
            .collect::<Vec<_>>(),
        snapshot
    );

    // Bytes can decode and yet mean something else, if variants or fields change places.
    for job in world.state.jobs_in(None, None) {
        assert_eq!(
            loaded.job_named(&job.spec().key).map(|job| job.spec()),
            Some(job.spec())
        );
    }
    let job = |name| loaded.job_named(&key(name)).unwrap();
    let verdicts = |name| {
        job(name)
            .runs_before(u64::MAX)
            .map(|run| run.verdict())
            .collect::<Vec<_>>()
    };
    assert_eq!(verdicts("report"), [Some(Verdict::Succeeded); 2]);
    assert!(verdicts("slow").contains(&Some(Verdict::Lost(Reason::WorkerLost))));
    assert!(verdicts("slow").contains(&Some(Verdict::Skipped(Reason::Missed))));
    assert_eq!(
        job("remind")
            .timers()
            .get("later", at("09:02:00"))
            .unwrap()
            .timer
            .payload(),
        "payload"
    );
}
