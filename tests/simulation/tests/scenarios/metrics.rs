//! What counts as late, as overdue and as finished.

use quorate_engine::{Gauges, JobRequest, Request, TimedCause};
use quorate_model::{Reason, RunState, Span, Time, Verdict};
use simulation::{World, at, span, timer};

/// How many first attempts there were, and their lateness in all, to the second.
fn lateness(world: &World, cause: TimedCause) -> (u64, u64) {
    let late = world.counters.lateness(cause);
    (late.count(), late.sum.0 / 1000)
}

fn overdue(world: &World, cause: TimedCause) -> Option<Time> {
    let first = world.state.first_unstarted(cause);
    first.filter(|first| *first <= world.time)
}

fn finished(world: &World) -> Vec<(&str, RunState, u64)> {
    let runs = world.counters.runs();
    runs.filter(|(.., count)| *count > 0).collect()
}

fn put_timers(world: &mut World, job: &str, count: usize, time: &str) {
    let timers = (0..count).map(|number| timer(&format!("t{number}"), at(time)));
    world.job_request(job, JobRequest::PutTimers(timers.collect()));
}

#[test]
fn retries_reruns_jitter_and_triggers_are_not_lateness() {
    let mut world = World::at("08:59:50");
    world.behaviour = Box::new(|_| (Span(10), Verdict::Failed(Reason::Exit)));
    let fields = "cron = '0 9 * * *'; jitter = '1m'; shards = 2; retries = 2; backoff = '10s'";
    world.put("j", fields);
    while world.time < at("09:02:00") {
        world.wait("1s");
        let waiting = overdue(&world, TimedCause::Schedule);
        assert!(waiting.is_none_or(|since| world.time - since < Span(50)));
    }
    assert!(world.executions[0].started > at("09:00:02"), "no jitter");
    assert_eq!(world.executions.len(), 6);
    assert_eq!(finished(&world), [("schedule", RunState::Failed, 1)]);

    world.attempts_take("1s");
    let run = world.last_run("j");
    world.request(Request::Rerun { run, shard: None }).unwrap();
    world.trigger("j");
    world.wait("10s");
    assert_eq!(lateness(&world, TimedCause::Schedule), (2, 0));
    assert_eq!(
        finished(&world),
        [
            ("schedule", RunState::Succeeded, 1),
            ("schedule", RunState::Failed, 1),
            ("manual", RunState::Succeeded, 1)
        ]
    );
}

#[test]
fn an_outage_is_overdue_then_late_and_each_due_time_that_it_cost_is_a_skip() {
    let mut world = World::at("08:59:50");
    world.put("j", "every = '1m'");
    put_timers(&mut world, "j", 1, "09:05:00");
    world.depose(0);
    world.until("09:10:10");
    assert_eq!(overdue(&world, TimedCause::Schedule), Some(at("09:00:00")));
    assert_eq!(overdue(&world, TimedCause::Timer), Some(at("09:05:00")));

    world.outage_until(at("09:10:20"));
    world.wait("5s");
    assert_eq!(
        TimedCause::BOTH.map(|cause| overdue(&world, cause)),
        [None; 2]
    );
    assert_eq!(lateness(&world, TimedCause::Schedule), (1, 20));
    assert_eq!(lateness(&world, TimedCause::Timer), (1, 320));
    assert_eq!(
        finished(&world),
        [
            ("schedule", RunState::Succeeded, 1),
            ("schedule", RunState::Skipped, 10),
            ("timer", RunState::Succeeded, 1)
        ]
    );
    let skips = world.counters.skips().filter(|(_, count)| *count > 0);
    assert_eq!(Vec::from_iter(skips), [(Reason::Missed, 10)]);
}

#[test]
fn a_run_that_no_worker_takes_is_overdue_until_its_job_is_paused() {
    let mut world = World::at("08:59:50");
    world.put("j", "cron = '0 9 * * *'; selector = { disk = 'ssd' }");
    put_timers(&mut world, "j", 1, "09:00:30");
    world.until("09:01:00");
    world.reload();
    assert_eq!(overdue(&world, TimedCause::Schedule), Some(at("09:00:00")));
    assert_eq!(overdue(&world, TimedCause::Timer), Some(at("09:00:30")));
    world.job_request("j", JobRequest::Pause);
    assert_eq!(
        TimedCause::BOTH.map(|cause| overdue(&world, cause)),
        [None; 2]
    );
}

#[test]
fn what_a_pause_or_a_rate_held_back_is_not_late() {
    let mut world = World::at("08:59:50");
    world.put("paused", "every = '1m'; paused = true");
    world.put("paced", "rate = 1");
    put_timers(&mut world, "paused", 3, "09:00:00");
    put_timers(&mut world, "paced", 200, "09:00:00");
    world.until("09:02:30");
    assert_eq!(overdue(&world, TimedCause::Timer), None);
    let from = Some(at("09:00:00"));
    world.job_request("paused", JobRequest::Resume { from });
    world.wait("10s");
    assert_eq!(world.started("paused").len(), 6);
    assert_eq!(lateness(&world, TimedCause::Timer), (3, 0));
    assert_eq!(lateness(&world, TimedCause::Schedule), (0, 0));
}

#[test]
fn timers_that_queue_for_room_are_late_and_the_census_follows_them() {
    let mut world = World::at("08:59:50");
    world.attempts_take("10s");
    world.put("j", "concurrency = 2");
    world.put("idle", "paused = true");
    put_timers(&mut world, "j", 5, "09:00:00");
    let gauges = |timers, running_attempts| Gauges {
        active_jobs: 1,
        paused_jobs: 1,
        timers,
        running_attempts,
    };
    assert_eq!(world.state.gauges(), gauges(5, 0));
    world.run_until(at("09:00:00") + span("5s"));
    world.reload();
    assert_eq!(world.state.gauges(), gauges(3, 2));
    assert_eq!(overdue(&world, TimedCause::Timer), Some(at("09:00:00")));
    world.until("09:01:00");
    assert_eq!(world.state.gauges(), gauges(0, 0));
    assert_eq!(lateness(&world, TimedCause::Timer), (5, 10 + 10 + 20));
}
