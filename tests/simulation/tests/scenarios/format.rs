//! What a released format stored is all there after the upgrade, and the cluster goes on from it.
//!
//! `tests/data/README.md` says what the golden files hold.

use std::path::Path;

use quorate_engine::{Answer, AuditFilter, JobRequest, Request, State, v1};
use quorate_model::{JobId, Reason, RunState, Time, Timer, TimerState, Verdict};
use quorate_raft::codec;
use simulation::{World, at, key, timer};

fn lines(name: &str) -> Vec<Vec<u8>> {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("../data/format-1");
    let text = std::fs::read_to_string(folder.join(format!("{name}.hex"))).unwrap();
    text.lines()
        .map(|line| hex::decode(line).unwrap())
        .collect()
}

fn load(name: &str) -> v1::State {
    let mut loader = v1::SnapshotLoader::default();
    let mut records = lines(name).into_iter();
    (records.find_map(|bytes| loader.add(codec::decode(&bytes).unwrap()))).unwrap()
}

/// A cluster whose leader has just upgraded that snapshot, and has no workers yet.
fn upgraded(name: &str) -> World {
    let state: State = load(name).upgrade();
    state.check().unwrap();
    let mut world = World::empty(state.now());
    world.state = state;
    world.reload();
    world
}

fn numbers(world: &World, job: &str) -> Vec<u64> {
    let mut numbers = Vec::from_iter(world.runs(job).map(|run| run.number));
    numbers.reverse();
    numbers
}

fn trigger_with(world: &mut World, job: &str, key: &str) -> u64 {
    let request = JobRequest::Trigger {
        payload: None,
        idempotency_key: key.into(),
    };
    match world.job_request(job, request) {
        Answer::Run { id, .. } => id.number,
        other => panic!("{other:?}"),
    }
}

#[test]
fn a_replayed_log_upgrades_to_the_same_state_as_its_snapshot() {
    for (start, log, end) in [
        (None, "log", "snapshot"),
        (None, "everything.log", "everything.snapshot"),
        (
            Some("forgetting.start"),
            "forgetting.log",
            "forgetting.snapshot",
        ),
        (Some("restored.start"), "restored.log", "restored.snapshot"),
    ] {
        let mut replayed = start.map(load).unwrap_or_default();
        for bytes in lines(log) {
            replayed.apply(codec::decode(&bytes).unwrap());
        }
        assert!(replayed.upgrade() == load(end).upgrade(), "{log}");
    }
}

#[test]
fn the_first_golden_files_mean_what_they_meant() {
    let world = upgraded("snapshot");
    let verdicts = |name| Vec::from_iter(world.runs(name).map(|run| run.verdict()));
    assert_eq!(verdicts("report"), [Some(Verdict::Succeeded); 2]);
    assert!(verdicts("slow").contains(&Some(Verdict::Lost(Reason::WorkerLost))));
    assert!(verdicts("slow").contains(&Some(Verdict::Skipped(Reason::Missed))));
    assert_eq!(
        world.timer("remind", "later").unwrap().timer.payload(),
        "payload"
    );

    // Bytes can decode and yet mean something else, if variants or fields change places.
    let jobs = simulation::file(include_str!("../../../data/format-1/jobs.toml")).jobs;
    assert_eq!(jobs.len(), world.state.job_count());
    for put in jobs {
        assert_eq!(world.job(&put.spec.key.name).spec(), &put.spec);
    }
}

#[test]
fn every_kind_of_record_is_there_after_the_upgrade() {
    let mut world = upgraded("everything.snapshot");
    assert_eq!(numbers(&world, "daily"), Vec::from_iter(1..=71));
    assert_eq!(numbers(&world, "remind"), Vec::from_iter(1..=7));
    assert!(world.history("skipper")[0].ends_with("x71 Skipped(Missed)"));
    assert_eq!(world.job("slow").holds().len(), 1);
    assert_eq!(world.job("refill").backfill().len(), 3);
    assert_eq!(world.changes("restless").len(), 200);
    assert_eq!(world.state.tokens().count(), 5);
    assert_eq!(world.state.alerts_due().count(), 6);
    for (keys, state) in [
        (&["later", "batch-1", "moved"][..], TimerState::Pending),
        (
            &["good", "last", "busy", "bad", "bad-recalled"],
            TimerState::Fired,
        ),
        (&["gone", "batch-2"], TimerState::Cancelled),
        (&["stale"], TimerState::Expired),
    ] {
        for key in keys {
            assert_eq!(world.timer("remind", key).unwrap().state, state, "{key}");
        }
    }
    let filter = AuditFilter {
        job: Some(key("remind")),
        since: Time::MIN,
        before: None,
    };
    assert_eq!(
        &*world.state.audit(filter).last().unwrap().1.action,
        "created"
    );
    let deleted = Vec::from_iter(world.state.deleted_jobs(None, None).map(|job| job.id));
    assert_eq!(deleted, [JobId(16)]);
    assert_eq!(trigger_with(&mut world, "slow", "cancelled"), 3);
    assert_eq!(trigger_with(&mut world, "slow", "waiting"), 4);

    world.start("new");
    world.outage_until(at("12:00:00"));
    world.wait("1m");
    let timers = world.executions_of("remind").into_iter();
    let mut fired =
        Vec::from_iter(timers.map(|each| each.grant.timer.clone().unwrap().0.to_string()));
    fired.sort();
    assert_eq!(fired, ["bad", "batch-1", "later", "moved"]);
}

#[test]
fn what_format_1_had_evicted_is_said_to_be_gone_and_the_rest_is_kept() {
    let mut world = upgraded("forgetting.snapshot");
    assert_eq!(numbers(&world, "remind"), [69, 75, 76, 77]);
    assert_eq!(
        world.job("remind").history().incomplete_through(),
        Some(at("09:00:04"))
    );
    assert_eq!(trigger_with(&mut world, "manual", "reused"), 17);

    // Its run was kept and the timer itself was not.
    let due = world.runs("remind").last().unwrap().due;
    let repeats = vec![
        timer("bad-07", due),
        Timer::new("stays-off", "", at("12:00:00"), None, 1),
    ];
    let answer = world.job_request("remind", JobRequest::PutTimers(repeats));
    assert!(
        matches!(answer, Answer::Timers { unchanged: 2, .. }),
        "{answer:?}"
    );

    world.start("a");
    let replay = JobRequest::ReplayTimers {
        prefix: "".into(),
        before: None,
    };
    assert!(matches!(
        world.job_request("remind", replay),
        Answer::Replayed { count: 2, .. }
    ));
    world.wait("5s");
    assert!(
        world
            .runs("remind")
            .all(|run| run.state() == RunState::Succeeded)
    );
}

#[test]
fn no_prune_takes_an_upgraded_job_until_a_file_has_applied_it() {
    let mut world = upgraded("snapshot");
    let prune = quorate_engine::Apply {
        prune: vec!["default".into()],
        ..simulation::file(&simulation::table("other", ""))
    };
    world.request(Request::Apply(prune)).unwrap();
    assert_eq!(world.state.job_count(), 7);
}

#[test]
fn the_alerts_that_waited_are_delivered_after_the_upgrade() {
    let mut world = upgraded("everything.snapshot");
    let mut destinations = world.state.alerts_due().map(|(_, to)| to);
    let failure = destinations.find_map(|to| world.state.alert_failure(to));
    assert_eq!(failure.unwrap().1, "refused");
    drop(destinations);
    world.outage_until(world.time + quorate_model::Span::hours(1));
    let messages = std::iter::from_fn(|| world.deliver_alert(None));
    assert!(
        messages
            .filter(|it| &*it.alerts[0].job.name == "broken")
            .count()
            >= 6
    );
    assert_eq!(world.state.alerts_due().count(), 0);
}

#[test]
fn a_half_finished_join_goes_on_after_the_upgrade_and_no_child_runs_twice() {
    let mut world = upgraded("everything.snapshot");
    world.start("a");
    world.wait("3s");
    assert!(world.started("audit").is_empty());
    for job in ["broken", "settle"] {
        let (run, shard) = (
            world.job(job).run_id(&world.runs(job).last().unwrap()),
            Some(0),
        );
        world.request(Request::Rerun { run, shard }).unwrap();
        world.wait("3s");
        assert_eq!(world.started("audit").len(), 1);
    }
    assert_eq!(numbers(&world, "report"), [1]);
}
