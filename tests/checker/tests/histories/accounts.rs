//! Skips and missing records, and what explains them.

use checker::{Ask, Fault, History, Promise, Told};
use quorate_api::wire::Cause;
use quorate_model::Reason;

use crate::samples::{call, first_revision, job, running, second, skipped};

fn fault(at: i64) -> Fault {
    Fault {
        kind: "kill".into(),
        detail: String::new(),
        from: second(at),
        to: second(at + 1),
        only: None,
        skew: 0,
    }
}

fn is_accounted_for(history: &History) -> bool {
    checker::check(history)
        .broken(Promise::AccountedFor)
        .count()
        == 0
}

/// The due time at second 60 has no record, although a read at second 62 shows the job unpaused.
fn with_pause(sent: i64, answered: i64, told: Told) -> History {
    let mut history = job("every = '1m'");
    history.calls.push(call(Ask::Pause, sent, answered, told));
    history.calls.push(call(Ask::Get, 62, 62, first_revision()));
    history
}

#[test]
fn a_write_counts_from_when_it_was_sent_although_reads_show_it_later() {
    assert!(is_accounted_for(&with_pause(59, 63, Told::Done)));
    assert!(!is_accounted_for(&with_pause(61, 63, Told::Done)));
}

#[test]
fn an_unanswered_write_may_commit_soon_after_its_client_gave_up() {
    assert!(is_accounted_for(&with_pause(58, 59, Told::Unknown)));
    assert!(!is_accounted_for(&with_pause(40, 41, Told::Unknown)));
}

/// The run is committed 100 seconds after its due time, and a fault follows at once.
fn committed_late(cause: Cause) -> History {
    History {
        runs: vec![skipped(cause, Reason::NoWorker, 200)],
        faults: vec![fault(201)],
        ..job("")
    }
}

#[test]
fn a_child_waits_from_when_its_parent_succeeded() {
    assert!(is_accounted_for(&committed_late(Cause::After)));
    assert!(!is_accounted_for(&committed_late(Cause::Schedule)));
}

#[test]
fn a_timer_waits_from_when_there_was_room_for_it() {
    assert!(is_accounted_for(&committed_late(Cause::Timer)));
    assert!(!is_accounted_for(&committed_late(Cause::Manual)));
}

#[test]
fn a_shard_that_is_run_again_waits_for_its_worker_from_then() {
    let mut history = committed_late(Cause::Schedule);
    assert!(!is_accounted_for(&history));
    let rerun = Ask::Rerun { run: "1-1".into() };
    history.calls.push(call(rerun, 200, 200, Told::Done));
    assert!(is_accounted_for(&history));
}

#[test]
fn a_worker_at_its_slots_explains_a_missed_time() {
    let history = |slots| History {
        runs: vec![skipped(Cause::Schedule, Reason::Missed, 100)],
        executions: vec![running("other")],
        slots: Some(slots),
        ..job("every = '100s'")
    };
    assert!(is_accounted_for(&history(1)));
    assert!(!is_accounted_for(&history(2)));
}

#[test]
fn a_worker_at_the_jobs_cap_explains_a_missed_time() {
    let history = |cap: u32| History {
        runs: vec![skipped(Cause::Schedule, Reason::Missed, 100)],
        executions: vec![running("j")],
        ..job(&format!("every = '100s'\nper_worker = {cap}"))
    };
    assert!(is_accounted_for(&history(1)));
    assert!(!is_accounted_for(&history(2)));
}
