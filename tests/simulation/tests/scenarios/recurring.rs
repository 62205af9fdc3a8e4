//! Timers that recur until they are cancelled.

use std::sync::Arc;

use quorate_engine::JobRequest;
use quorate_model::{Dialect, Reason, Recurrence, Span, Timer, TimerState, Verdict};
use simulation::{World, at};

fn recurring(key: &str, cron: &str, timezone: &str, first: &str) -> Timer {
    let recurrence = Recurrence {
        cron: cron.into(),
        dialect: Dialect::Unix,
        timezone: timezone.into(),
    };
    Timer::new(key, "", at(first), None, 0).recurring(Some(Arc::new(recurrence)))
}

fn put(world: &mut World, timer: Timer) {
    world.job_request("j", JobRequest::PutTimers(vec![timer]));
}

fn cancel(world: &mut World) {
    let (key, version) = ("t".into(), None);
    world.job_request("j", JobRequest::CancelTimer { key, version });
}

pub(crate) fn every_minute() -> World {
    let mut world = World::at("08:59:58");
    world.put("j", "");
    put(&mut world, recurring("t", "* * * * *", "UTC", "09:00:00"));
    world
}

#[test]
fn it_fires_at_each_time_in_its_zone_and_once_after_an_outage() {
    let mut world = every_minute();
    put(
        &mut world,
        recurring("tokyo", "0 18 * * *", "Asia/Tokyo", "09:00:00"),
    );
    world.until("09:01:30");
    world.outage_until(at("09:10:30"));
    world.until("09:11:30");
    assert_eq!(
        world.started("j"),
        ["09:00:00", "09:00:00", "09:01:00", "09:02:00", "09:11:00"]
    );
    let tokyo = world.timer("j", "tokyo").unwrap();
    assert_eq!(
        (tokyo.state, tokyo.timer.at),
        (TimerState::Pending, at("2027-03-02T09:00:00Z"))
    );
}

#[test]
fn a_repeated_put_neither_doubles_nor_skips_a_time_and_a_new_schedule_takes_over() {
    let mut world = every_minute();
    world.attempts_take("10s");
    world.until("09:00:05");
    put(&mut world, recurring("t", "* * * * *", "UTC", "09:00:00"));
    world.until("09:00:30");
    put(&mut world, recurring("t", "* * * * *", "UTC", "09:00:00"));
    world.until("09:01:05");
    put(&mut world, recurring("t", "*/5 * * * *", "UTC", "09:05:00"));
    world.until("09:06:30");
    assert_eq!(world.started("j"), ["09:00:00", "09:01:00", "09:05:00"]);
}

#[test]
fn a_cancel_ends_it_even_in_mid_run_and_a_put_brings_it_back() {
    for cancelled in ["09:00:05", "09:00:30"] {
        let mut world = every_minute();
        world.attempts_take("10s");
        world.until(cancelled);
        cancel(&mut world);
        assert_eq!(world.timer("j", "t").unwrap().state, TimerState::Cancelled);
        world.until("09:01:30");
        put(&mut world, recurring("t", "* * * * *", "UTC", "09:02:00"));
        world.until("09:02:30");
        assert_eq!(world.started("j"), ["09:00:00", "09:02:00"]);
    }
}

#[test]
fn it_goes_on_after_a_failure_which_a_replay_takes_and_ends_when_it_expires() {
    let mut world = World::at("08:59:58");
    world.put("j", "");
    world.behaviour = Box::new(
        |grant| match (grant.ticket.run.number, grant.ticket.attempt) {
            (1, 1) => (Span(10), Verdict::Failed(Reason::Exit)),
            _ => (Span(10), Verdict::Succeeded),
        },
    );
    let recurrence = recurring("t", "* * * * *", "UTC", "09:00:00").recurrence;
    let timer = Timer::new("t", "", at("09:00:00"), Some(at("09:02:30")), 0);
    put(&mut world, timer.recurring(recurrence));
    world.until("09:01:30");
    let (prefix, before) = ("".into(), None);
    world.job_request("j", JobRequest::ReplayTimers { prefix, before });
    world.until("09:05:00");
    assert_eq!(
        world.started("j"),
        ["09:00:00", "09:01:00", "09:00:00", "09:02:00"]
    );
    assert_eq!(world.timer("j", "t").unwrap().state, TimerState::Fired);
}

#[test]
fn a_zone_that_the_leader_does_not_know_does_not_end_it() {
    let mut world = World::at("08:59:58");
    world.put("j", "");
    put(
        &mut world,
        recurring("t", "* * * * *", "Mars/Olympus", "09:00:00"),
    );
    world.until("09:02:30");
    assert_eq!(world.timer("j", "t").unwrap().state, TimerState::Pending);
    put(&mut world, recurring("t", "* * * * *", "UTC", "09:03:00"));
    world.until("09:03:30");
    assert_eq!(world.started("j"), ["09:00:00", "09:03:00"]);
}
