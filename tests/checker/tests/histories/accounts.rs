//! Skips and missing records, and what explains them.

use checker::{Ask, History, Promise, Told};
use quorate_api::wire::{Attendance, Cause, Run, Stamp};
use quorate_model::{Reason, RunState};

use crate::samples::{call, fault, fault_of, first_revision, job, ran, running, second, skipped};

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

/// The leader passed over the due time at second 100.
fn passed_over(committed: i64, fault: checker::Fault) -> History {
    let range = Run {
        shards: Vec::new(),
        count: Some(1),
        ..skipped(Cause::Schedule, Reason::Missed, committed)
    };
    History {
        runs: vec![range],
        faults: vec![fault],
        ..job("every = '100s'")
    }
}

#[test]
fn a_due_time_is_passed_over_only_after_its_grace_and_a_fault_of_the_quorum() {
    assert!(is_accounted_for(&passed_over(106, fault(100))));
    assert!(!is_accounted_for(&passed_over(100, fault(100))));
    assert!(!is_accounted_for(&passed_over(106, fault_of("a", 100))));
    assert!(!is_accounted_for(&passed_over(106, fault(90))));
}

#[test]
fn a_loss_needs_a_fault_of_its_worker_or_of_the_quorum() {
    let history = |fault| History {
        runs: vec![ran(RunState::Lost, 90, 95)],
        faults: vec![fault],
        ..job("")
    };
    assert!(is_accounted_for(&history(fault_of("a", 92))));
    assert!(is_accounted_for(&history(fault(92))));
    assert!(!is_accounted_for(&history(fault_of("b", 92))));
    assert!(!is_accounted_for(&history(fault_of("a", 82))));
}

#[test]
fn a_pinned_shard_is_skipped_only_for_a_fault_of_its_own_worker() {
    let history = |struck| {
        let mut run = skipped(Cause::Schedule, Reason::NoWorker, 100);
        run.shards[0].param = Some("a".into());
        run.workers = Some(Attendance {
            expected: 1,
            succeeded: 0,
            absent: vec!["a".into()],
        });
        History {
            runs: vec![run],
            faults: vec![fault_of(struck, 101)],
            ..job("placement = 'every'")
        }
    };
    assert!(is_accounted_for(&history("a")));
    assert!(!is_accounted_for(&history("b")));
}

#[test]
fn an_overlap_needs_an_earlier_run_that_had_not_been_seen_to_end() {
    let history = |ended, faults| History {
        runs: vec![
            skipped(Cause::Schedule, Reason::Overlap, 100),
            ran(RunState::Succeeded, 90, ended),
        ],
        executions: vec![running("j")],
        faults,
        ..job("overlap = 'skip'")
    };
    assert!(is_accounted_for(&history(101, vec![])));
    assert!(!is_accounted_for(&history(99, vec![])));
    assert!(is_accounted_for(&history(99, vec![fault_of("a", 99)])));
    assert!(!is_accounted_for(&history(99, vec![fault_of("b", 99)])));
}

#[test]
fn no_fault_explains_a_shard_that_was_missed_within_its_grace() {
    let run = skipped(Cause::Schedule, Reason::Missed, 100);
    let base = History {
        runs: vec![run.clone()],
        faults: vec![fault(100)],
        ..job("")
    };
    for (at, is_right) in [(102, false), (106, true)] {
        let mut shown = base.clone();
        shown
            .calls
            .push(call(Ask::Runs, at, at, Told::Runs(vec![run.clone()])));
        assert_eq!(is_accounted_for(&shown), is_right);

        let mut overtaken = base.clone();
        overtaken.runs.push(Run {
            committed_at: Stamp(second(101)),
            ..ran(RunState::Running, at, at)
        });
        assert_eq!(is_accounted_for(&overtaken), is_right);
    }
}

#[test]
fn a_run_that_is_asked_for_before_a_due_time_opens_is_rightly_ahead_of_it() {
    for (asked, is_right) in [(99, true), (101, false)] {
        let manual = Run {
            cause: Cause::Manual,
            committed_at: Stamp(second(asked)),
            ..ran(RunState::Running, 102, 102)
        };
        let history = History {
            runs: vec![skipped(Cause::Schedule, Reason::Missed, 98), manual],
            faults: vec![fault(100)],
            ..job("")
        };
        assert_eq!(is_accounted_for(&history), is_right);
    }
}

#[test]
fn a_child_is_skipped_for_a_parent_that_did_not_succeed_and_never_for_a_pause() {
    let with = |reason, parent_state| {
        let mut history = job("after = ['parent']");
        history.calls.push(call(Ask::Pause, 90, 90, Told::Done));
        let parent = Run {
            job: "parent".into(),
            shards: Vec::new(),
            ..ran(parent_state, 100, 101)
        };
        history.runs = vec![parent, skipped(Cause::After, reason, 101)];
        is_accounted_for(&history)
    };
    assert!(with(Reason::Parent, RunState::Failed));
    assert!(!with(Reason::Parent, RunState::Succeeded));
    assert!(!with(Reason::Paused, RunState::Succeeded));
}
