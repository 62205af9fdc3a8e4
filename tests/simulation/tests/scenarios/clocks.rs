//! Every clock is put back while something is under way.

use quorate_engine::{JobRequest, Request};
use quorate_model::{Reason, Span, Verdict};
use simulation::{World, at, key, timer};

/// A leader that sees its clock jump starts a new term.
fn put_clocks_back(world: &mut World, seconds: i64) {
    world.skew = -1000 * seconds;
    world.elect();
}

/// Job `j` is next due at 09:00:10, and no leader fires it.
fn leaderless(fields: &str) -> World {
    let mut world = World::at("09:00:01");
    world.put("j", &format!("every = '10s'; {fields}"));
    world.wait("1s");
    world.depose(0);
    world
}

/// The first attempt starts at 09:01:00, and fails after clocks have gone back by 30 seconds.
fn assert_retry_waits_for_the_due_time(mut world: World) {
    world.behaviour = Box::new(|_| (Span::seconds(2), Verdict::Failed(Reason::Exit)));
    world.until("09:01:01");
    put_clocks_back(&mut world, 30);
    world.until("09:01:29");
    assert_eq!(world.started("j"), ["09:01:00"]);
    world.until("09:01:31");
    assert_eq!(world.started("j"), ["09:01:00", "09:01:00"]);
}

#[test]
fn a_retry_does_not_start_before_its_due_time() {
    let mut world = World::at("09:00:01");
    world.put("j", "every = '1m'; retries = 1; backoff = '1s'");
    assert_retry_waits_for_the_due_time(world);
}

#[test]
fn a_timers_retry_does_not_start_before_the_timers_time() {
    let mut world = World::at("09:00:01");
    world.put("j", "retries = 1; backoff = '1s'");
    world.job_request("j", JobRequest::PutTimers(vec![timer("k", at("09:01:00"))]));
    assert_retry_waits_for_the_due_time(world);
}

#[test]
fn a_repeated_claim_is_not_granted_before_its_due_time() {
    let mut world = leaderless("");
    world.until("09:00:10");
    world.inject_firing("j", "09:00:10", "09:00:20");
    assert!(world.inject_claim("j", 1).is_some());
    assert!(world.inject_claim("j", 1).is_some());
    world.skew = -5000;
    assert!(world.inject_claim("j", 1).is_none());
}

#[test]
fn a_pause_does_not_rewind_the_schedule_past_a_run_that_has_started() {
    let mut world = leaderless("overlap = 'allow'; missed = 'all'");
    world.until("09:00:20");
    world.inject_firing("j", "09:00:10", "09:00:20");
    world.inject_firing("j", "09:00:20", "09:00:30");
    assert!(world.inject_claim("j", 2).is_some());
    // The first run has not started, so it now looks like one that was fired ahead of its time.
    world.skew = -15_000;
    for request in [JobRequest::Pause, JobRequest::Resume { from: None }] {
        world.inject_request(Request::Job {
            job: key("j"),
            request,
        });
    }
    world.elect();
    world.until("09:00:40");
    let history = world.history("j");
    let runs = history.iter().filter(|run| run.starts_with("09:00:20"));
    assert_eq!(runs.count(), 1, "{history:?}");
}

#[test]
fn a_delay_counts_from_no_earlier_than_the_last_due_time() {
    let mut world = World::at("09:00:00");
    world.attempts_take("2s");
    world.put("j", "delay = '10s'");
    world.until("09:00:11");
    put_clocks_back(&mut world, 30);
    world.until("09:00:55");
    assert_eq!(world.started("j"), ["09:00:10", "09:00:20"]);
}

#[test]
fn a_new_schedule_keeps_its_due_times_before_a_firing_that_was_taken_back() {
    let mut world = World::at("09:00:01");
    world.put("j", "every = '10s'");
    world.until("09:00:09.800");
    put_clocks_back(&mut world, 5);
    world.put("j", "every = '3s'");
    world.until("09:00:15");
    assert_eq!(world.started("j"), ["09:00:06", "09:00:09"]);
}
