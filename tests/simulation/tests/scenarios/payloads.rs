//! Payloads and large actions take bounded memory, on the nodes and on the workers.

use quorate_engine::{JobRequest, Refusal, Request};
use quorate_model::{Key, RunId, Timer, Verdict, limits};
use simulation::{World, at, span, table};

/// One worker, where every attempt takes ten seconds.
fn world_with(jobs: &[String]) -> World {
    let mut world = World::empty(at("08:59:57"));
    world.check_invariants = false;
    world.start("a");
    world.behaviour = Box::new(|_| (span("10s"), Verdict::Succeeded));
    world.wait("1s");
    world.apply_file(&jobs.concat()).unwrap();
    world
}

fn put_timers(world: &mut World, job: &str, count: usize, bytes: usize, time: &str) {
    let payload = "x".repeat(bytes);
    let timers = (0..count).map(|key| Timer::new(&key.to_string(), &payload, at(time), None, 0));
    world.job_request(job, JobRequest::PutTimers(timers.collect()));
}

fn trigger(world: &mut World, job: &str) -> Result<(), Refusal> {
    let request = JobRequest::Trigger {
        payload: Some("x".repeat(limits::PAYLOAD_BYTES).into()),
        idempotency_key: world.job(job).live_runs().last_number().to_string().into(),
    };
    world.try_job_request(job, request).map(drop)
}

#[test]
fn the_timers_of_all_jobs_share_one_bound_and_all_of_them_fire() {
    let hogs = Vec::from_iter((0..6).map(|number| format!("hog{number}")));
    let names = hogs.iter().map(|name| &**name).chain(["quiet"]);
    let mut world = world_with(&Vec::from_iter(
        names.map(|name| table(name, "concurrency = 10000")),
    ));
    for hog in &hogs {
        put_timers(&mut world, hog, 520, limits::PAYLOAD_BYTES, "09:00:00");
    }
    put_timers(&mut world, "quiet", 20, 64, "09:00:07");
    world.until("09:00:08");
    let live = Vec::from_iter(hogs.iter().map(|name| world.job(name).live_runs().len()));
    assert_eq!(live.iter().sum::<usize>(), 2033, "{live:?}");
    assert_eq!(world.job("quiet").live_runs().len(), 20);

    trigger(&mut world, "quiet").unwrap();
    let refusal = trigger(&mut world, "quiet").unwrap_err().to_string();
    assert!(refusal.contains("take 128 MiB"), "{refusal}");

    world.until("09:02:00");
    for hog in &hogs {
        assert_eq!(world.executions_of(hog).len(), 520);
    }
    trigger(&mut world, "quiet").unwrap();
}

#[test]
fn the_copies_of_a_large_body_count_as_inputs() {
    let action = format!(
        "http = {{ url = 'http://app/', body = '{}' }}",
        "x".repeat(250 << 10)
    );
    let call = table("wide", "every = '1h'; shards = 800").replace("shell = 'work'", &action);
    let mut world = world_with(&[call]);
    world.until("09:00:01");
    assert_eq!(world.executions_of("wide").len(), 524);
    world.until("09:00:12");
    assert_eq!(world.executions_of("wide").len(), 800);
}

#[test]
fn a_jobs_timers_go_on_when_other_jobs_free_their_memory() {
    let names = ["a", "b", "c", "d", "slow"];
    let mut world = world_with(&names.map(|name| table(name, "concurrency = 10000")));
    world.behaviour = Box::new(|grant| match &*grant.job.name {
        "slow" => (span("1h"), Verdict::Succeeded),
        _ => (span("10s"), Verdict::Succeeded),
    });
    for name in &names[..4] {
        put_timers(&mut world, name, 509, limits::PAYLOAD_BYTES, "09:00:00");
    }
    put_timers(&mut world, "slow", 3, 20 << 10, "09:00:07");
    world.until("09:00:09");
    assert_eq!(world.executions_of("slow").len(), 1);
    world.until("09:00:14");
    assert_eq!(world.executions_of("slow").len(), 3);
}

#[test]
fn one_jobs_triggers_and_their_reruns_have_a_bound_of_their_own() {
    let mut world = world_with(&[table("stuck", "")]);
    trigger(&mut world, "stuck").unwrap();
    let first = RunId {
        job: world.job("stuck").id(),
        number: 1,
    };
    world.until("09:00:20");
    let taken = std::iter::from_fn(|| trigger(&mut world, "stuck").ok());
    assert_eq!(taken.count(), 509);
    let rerun = Request::Rerun {
        run: first,
        shard: Some(0),
    };
    let refusal = world.request(rerun).unwrap_err().to_string();
    assert!(refusal.contains("take 32 MiB"), "{refusal}");
}

#[test]
fn large_timers_fire_at_one_pace_and_their_jobs_take_turns() {
    let mut world = world_with(&["a", "b", "large", "small"].map(|name| table(name, "")));
    world.attempts_take("1ms");
    for hog in ["a", "b"] {
        put_timers(&mut world, hog, 600, limits::PAYLOAD_BYTES, "09:00:00");
    }
    put_timers(&mut world, "large", 1, limits::PAYLOAD_BYTES, "09:00:01");
    put_timers(&mut world, "small", 1000, 4000, "09:00:01");
    world.until("09:00:02");
    let fired = ["a", "b", "large", "small"].map(|name| world.executions_of(name).len());
    assert!(
        fired[..2].iter().all(|count| (350..450).contains(count)),
        "{fired:?}"
    );
    assert_eq!(fired[2..], [1, 1000]);
    assert!(world.executions_of("large")[0].started < at("09:00:01") + span("100ms"));
    world.until("09:00:05");
    assert_eq!(world.executions.len(), 2201);
}

#[test]
fn a_namespaces_large_timers_do_not_wait_for_the_many_jobs_of_another() {
    let hogs = Vec::from_iter((0..600).map(|number| format!("hog{number}")));
    let tables = hogs.iter().map(|name| table(name, ""));
    let quiet = table("quiet", "namespace = 'other'");
    let mut world = world_with(&Vec::from_iter(tables.chain([quiet])));
    world.attempts_take("1ms");
    for hog in &hogs {
        put_timers(&mut world, hog, 2, limits::PAYLOAD_BYTES, "09:00:00");
    }
    let payload = "x".repeat(limits::PAYLOAD_BYTES);
    let timer = |key| Timer::new(key, &payload, at("09:00:01"), None, 0);
    let request = Request::Job {
        job: Key::new("other", "quiet"),
        request: JobRequest::PutTimers(["a", "b", "c"].map(timer).into()),
    };
    world.request(request).unwrap();
    world.until("09:00:01.050");
    assert_eq!(world.executions_of("quiet").len(), 3);
    assert!(world.executions.len() < 500, "the pace still holds");
}
