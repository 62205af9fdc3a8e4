//! Payloads and large actions take bounded memory, on the nodes and on the workers.

use quorate_engine::{JobRequest, Refusal};
use quorate_model::{Timer, Verdict, limits};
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
    put_timers(&mut world, "quiet", 20, 64, "09:00:01");
    world.until("09:00:02");
    let live = Vec::from_iter(hogs.iter().map(|name| world.job(name).live_runs().len()));
    assert_eq!(live, [509, 509, 509, 509, 1, 1]);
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
        _ => (span("5s"), Verdict::Succeeded),
    });
    for name in &names[..4] {
        put_timers(&mut world, name, 509, limits::PAYLOAD_BYTES, "09:00:00");
    }
    put_timers(&mut world, "slow", 3, 20 << 10, "09:00:01");
    world.until("09:00:03");
    assert_eq!(world.executions_of("slow").len(), 1);
    world.until("09:00:08");
    assert_eq!(world.executions_of("slow").len(), 3);
}
