//! Spent timers, cancels, idempotency keys and failures are remembered for 30 days, however little
//! room history has, and are forgotten after that.

use quorate_engine::{Answer, JobRequest, Refusal, Request};
use quorate_model::{Reason, RunState, Span, Time, Timer, TimerState, Verdict};
use simulation::{World, at, timer};

use crate::timers::put;

/// Job `j` takes timers, and history has no room at all.
fn crowded() -> World {
    let mut world = World::at("09:00:00");
    world.check_invariants = false;
    world.put("j", "");
    world.request(Request::SetHistoryBytes(0)).unwrap();
    world
}

fn cancel(world: &mut World, key: &str, version: Option<u64>) -> Result<Answer, Refusal> {
    let key = key.into();
    world.try_job_request("j", JobRequest::CancelTimer { key, version })
}

fn many(count: u64, at: Time, version: u64) -> impl Iterator<Item = Timer> {
    (0..count).map(move |number| Timer::new(&format!("t{number}"), "text", at, None, version))
}

fn trigger(world: &mut World, key: &str) -> Result<Answer, Refusal> {
    let request = JobRequest::Trigger {
        payload: None,
        idempotency_key: key.into(),
    };
    world.try_job_request("j", request)
}

#[test]
fn a_repeated_load_fires_nothing_twice_at_any_age() {
    let mut world = crowded();
    let due = at("09:00:01");
    assert_eq!(put(&mut world, many(600, due, 1)), [600, 0, 0]);
    world.wait("5s");
    assert!(world.job("j").history().incomplete_through().is_some());
    assert_eq!(put(&mut world, many(600, due, 1)), [0, 0, 600]);

    world.age(Span::days(29));
    assert_eq!(put(&mut world, many(600, due, 1)), [0, 0, 600]);
    world.age(Span::days(3));
    assert!(world.timer("j", "t0").is_none());
    assert_eq!(put(&mut world, many(600, due, 1)), [600, 0, 0]);
    world.wait("5s");
    assert_eq!(world.timer("j", "t0").unwrap().state, TimerState::Expired);
    assert_eq!(world.executions.len(), 600);
}

#[test]
fn a_cancel_stands_against_its_booking_until_long_after_it_was_due() {
    let mut world = crowded();
    let due = at("09:00:00") + Span::days(40);
    put(&mut world, many(3, due, 1));
    cancel(&mut world, "t0", None).unwrap();
    cancel(&mut world, "t1", Some(2)).unwrap();
    world.age(Span::days(39));
    assert_eq!(put(&mut world, many(3, due, 1)), [0, 0, 3]);
    world.age(Span::days(2));
    assert_eq!(world.started("j").len(), 1);
}

#[test]
fn a_cancel_with_a_version_holds_back_the_put_that_it_overtook() {
    let mut world = crowded();
    assert!(matches!(
        cancel(&mut world, "t0", None),
        Err(Refusal::NotFound(_))
    ));
    cancel(&mut world, "t0", Some(2)).unwrap();
    assert_eq!(put(&mut world, many(1, at("09:00:05"), 1)), [0, 0, 1]);
    assert_eq!(put(&mut world, many(1, at("09:00:05"), 2)), [0, 0, 1]);
    world.wait("10s");
    assert!(world.executions.is_empty());
    assert_eq!(put(&mut world, many(1, at("09:00:05"), 3)), [0, 1, 0]);
}

#[test]
fn a_cancel_of_a_fired_timer_holds_back_the_move_that_it_overtook() {
    let mut world = crowded();
    put(&mut world, many(1, at("09:00:01"), 1));
    world.wait("3s");
    cancel(&mut world, "t0", Some(2)).unwrap();
    assert_eq!(put(&mut world, many(1, at("09:00:05"), 2)), [0, 0, 1]);
    world.wait("10s");
    assert_eq!(world.started("j"), ["09:00:01"]);
    assert_eq!(put(&mut world, many(1, at("09:00:05"), 3)), [0, 1, 0]);
}

#[test]
fn a_cancel_of_a_timer_that_expired_in_a_pause_raises_its_version() {
    let mut world = crowded();
    world.job_request("j", JobRequest::Pause);
    put(
        &mut world,
        [Timer::new(
            "t0",
            "",
            at("09:00:01"),
            Some(at("09:00:02")),
            1,
        )],
    );
    world.wait("5s");
    cancel(&mut world, "t0", Some(5)).unwrap();
    assert_eq!(put(&mut world, many(1, at("09:00:10"), 3)), [0, 0, 1]);
    world.job_request("j", JobRequest::Resume { from: None });
    world.wait("20s");
    assert!(world.executions.is_empty());
}

#[test]
fn a_fired_timer_that_lost_its_fraction_of_a_second_is_the_same_timer() {
    let mut world = crowded();
    put(&mut world, [timer("m", at("09:00:01.400"))]);
    world.wait("3s");
    for same in ["09:00:01", "09:00:02", "09:00:02.399"] {
        assert_eq!(put(&mut world, [timer("m", at(same))]), [0, 0, 1], "{same}");
    }
    assert_eq!(put(&mut world, [timer("m", at("09:00:02.400"))]), [0, 1, 0]);
}

#[test]
fn a_key_makes_one_run_for_30_days_even_once_its_record_has_gone() {
    let mut world = crowded();
    trigger(&mut world, "once").unwrap();
    for _ in 0..100 {
        world.trigger("j");
        world.wait("50ms");
    }
    world.age(Span::days(29));
    let refusal = trigger(&mut world, "once").unwrap_err();
    assert_eq!(
        refusal.to_string(),
        "that key made run 1-1, which history no longer holds"
    );
    assert_eq!(world.executions.len(), 101);
    world.age(Span::days(3));
    trigger(&mut world, "once").unwrap();
}

#[test]
fn a_replay_takes_every_failure_of_the_last_30_days() {
    let mut world = crowded();
    world.behaviour = Box::new(|_| (Span(1), Verdict::Failed(Reason::Exit)));
    put(&mut world, [timer("old", at("09:00:00"))]);
    world.wait("1s");
    world.age(Span::days(2));
    let now = world.time;
    put(&mut world, many(2500, now, 0));
    world.wait("5s");
    world.age(Span::days(29));

    world.attempts_take("1ms");
    let (mut total, mut before) = (0, None);
    loop {
        let step = JobRequest::ReplayTimers {
            prefix: "".into(),
            before,
        };
        let Answer::Replayed { count, resume } = world.job_request("j", step) else {
            panic!()
        };
        (total, before) = (total + count, resume);
        if before.is_none() {
            break;
        }
    }
    world.wait("5s");
    assert_eq!((total, world.executions.len()), (2500, 5001));
    let failed = world
        .runs("j")
        .filter(|run| run.state() == RunState::Failed);
    assert_eq!(Vec::from_iter(failed.map(|run| run.number)), [1]);
}

#[test]
fn clocks_that_jump_a_year_ahead_make_the_cluster_forget_nothing() {
    let mut world = World::at("09:00:00");
    world.put("j", "");
    put(&mut world, many(3, at("09:00:00"), 0));
    world.wait("1s");
    world.outage_until(world.time + Span::days(365));
    world.wait("10m");
    assert_eq!(world.runs("j").count(), 3);
    assert_eq!(world.timer("j", "t0").unwrap().state, TimerState::Fired);
}

#[test]
fn a_timer_whose_retry_has_waited_for_over_30_days_can_still_be_cancelled() {
    let mut world = crowded();
    world.behaviour = Box::new(|_| (Span(1), Verdict::Failed(Reason::Exit)));
    world.put("j", "retries = 1; backoff = '40d'");
    put(&mut world, many(1, at("09:00:00"), 0));
    world.wait("1s");
    world.age(Span::days(35));
    cancel(&mut world, "t0", None).unwrap();
    world.age(Span::days(20));
    assert_eq!(world.executions.len(), 1);
}

#[test]
fn a_cancel_of_a_key_that_no_put_could_have_is_not_remembered() {
    let refusal = cancel(&mut crowded(), &"k".repeat(257), Some(1));
    assert!(matches!(refusal, Err(Refusal::NotFound(_))));
}
