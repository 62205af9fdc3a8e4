//! Requests that are repeated, or overtake each other. Due times are in milliseconds.

use checker::{Ask, Call, Execution, History, Promise, Told};
use quorate_api::wire::{Cause, Run, Stamp};
use quorate_model::TimerState::{self, Cancelled, Fired, Pending};
use quorate_model::{Reason, Time};

use crate::samples::{call, first_revision, job, running, second, skipped};

const DUE: i64 = 100_000;

fn shows(at: i64, state: TimerState) -> Told {
    let at = Time(at);
    Told::Timer { at, state }
}

fn put(sent: i64, at: i64, version: Option<u64>, told: Told) -> Call {
    let ask = Ask::PutTimer {
        key: "t".into(),
        at: Time(at),
        expires: None,
        version,
    };
    call(ask, sent, sent, told)
}

fn taken(sent: i64, at: i64, version: Option<u64>) -> Call {
    put(sent, at, version, shows(at, Pending))
}

fn cancel(sent: i64, version: Option<u64>, told: Told) -> Call {
    let key = "t".into();
    call(Ask::CancelTimer { key, version }, sent, sent, told)
}

/// After these calls, the timer has a run that started for each of these times.
fn history(calls: impl IntoIterator<Item = Call>, fired: &[i64]) -> History {
    let mut history = job("");
    history.calls.extend(calls);
    for (number, due) in (1..).zip(fired) {
        let id = format!("1-{number}");
        history.runs.push(Run {
            id: id.clone(),
            scheduled_at: Stamp(Time(*due)),
            timer: Some("t".into()),
            ..skipped(Cause::Timer, Reason::NoWorker, 100)
        });
        history.executions.push(Execution {
            run: id,
            due: Time(*due),
            fence: number,
            timer: Some("t".into()),
            started: second(500),
            ..running("j")
        });
    }
    history
}

fn keeps(promise: Promise, history: &History) -> bool {
    checker::check(history).broken(promise).count() == 0
}

/// The samples have no attempts on record, so claims are left out of it.
fn has_causes(mut history: History) -> bool {
    history.trimmed = true;
    keeps(Promise::CommittedFirst, &history)
}

#[test]
fn a_put_less_than_a_second_from_a_spent_timer_may_be_ignored() {
    let is_kept = |at, state, fired: &[i64]| {
        let calls = [taken(50, DUE, None), put(110, at, None, shows(DUE, state))];
        keeps(Promise::Durable, &history(calls, fired))
    };
    assert!(is_kept(DUE + 999, Fired, &[DUE]));
    assert!(is_kept(DUE - 999, Fired, &[DUE]));
    assert!(!is_kept(DUE + 1000, Fired, &[DUE]));
    assert!(!is_kept(DUE - 1000, Fired, &[DUE]));
    assert!(!is_kept(DUE + 999, Pending, &[DUE]));
    // The answer alone does not show that the timer was spent.
    assert!(!is_kept(DUE + 999, Fired, &[]));
    assert!(!is_kept(DUE + 999, Cancelled, &[]));
}

#[test]
fn a_put_less_than_a_second_from_a_fired_timer_must_not_fire() {
    let both = |at| history([taken(50, DUE, None), taken(110, at, None)], &[DUE, at]);
    assert!(keeps(Promise::Once, &both(DUE + 1000)));
    assert!(!keeps(Promise::Once, &both(DUE + 999)));
    assert!(!keeps(Promise::Once, &both(DUE)));

    let upgraded = |time, at| History {
        old_rules_until: Some(second(time)),
        ..both(at)
    };
    assert!(keeps(Promise::Once, &upgraded(120, DUE + 999)));
    assert!(!keeps(Promise::Once, &upgraded(40, DUE + 999)));
    assert!(!keeps(Promise::Once, &upgraded(120, DUE)));
}

#[test]
fn only_a_higher_version_brings_back_a_cancelled_timer_at_nearly_its_time() {
    let is_kept = |first, second| {
        let ignored = put(70, DUE + 500, second, shows(DUE, Cancelled));
        let cancel = cancel(60, first, shows(DUE, Cancelled));
        let calls = [taken(50, DUE, first), cancel, ignored];
        keeps(Promise::Durable, &history(calls, &[]))
    };
    assert!(is_kept(None, None));
    assert!(is_kept(Some(1), Some(1)));
    assert!(!is_kept(Some(1), Some(2)));
}

#[test]
fn a_repeat_fires_again_only_if_it_moves_the_timer_back() {
    let is_once = |away, [first, second]: [Option<u64>; 2]| {
        let moved = taken(110, away, second);
        let calls = [taken(50, DUE, first), moved, taken(120, DUE, first)];
        keeps(Promise::Once, &history(calls, &[DUE, DUE]))
    };
    assert!(is_once(DUE + 1000, [None, None]));
    assert!(!is_once(DUE + 999, [None, None]));
    assert!(!is_once(DUE + 1000, [Some(1), Some(2)]));
}

#[test]
fn a_repeat_does_not_undo_a_cancel() {
    let fired_after = |between: Option<Call>| {
        let cancelled = [
            taken(50, DUE, None),
            cancel(60, None, shows(DUE, Cancelled)),
        ];
        let calls = cancelled.into_iter().chain(between);
        history(calls.chain([put(80, DUE, None, Told::Unknown)]), &[DUE])
    };
    assert!(has_causes(fired_after(Some(taken(70, 2 * DUE, None)))));
    assert!(!has_causes(fired_after(None)));
}

#[test]
fn a_cancel_of_a_timer_that_was_moved_back_says_nothing_of_its_first_run() {
    let cancelled_after = |away| {
        let puts = [(50, DUE), (110, away), (120, DUE)].map(|(sent, at)| taken(sent, at, None));
        let cancel = cancel(130, None, shows(DUE, Cancelled));
        history(puts.into_iter().chain([cancel]), &[DUE])
    };
    assert!(has_causes(cancelled_after(2 * DUE)));
    assert!(!has_causes(cancelled_after(DUE)));
}

#[test]
fn a_cancel_stands_against_the_put_that_it_overtook() {
    let fired = |version, state| {
        let cancel = cancel(110, Some(2), shows(20_000, state));
        history([cancel, taken(120, DUE, Some(version))], &[DUE])
    };
    for state in [Cancelled, Fired] {
        assert!(has_causes(fired(3, state)));
        assert!(!has_causes(fired(2, state)));
        assert!(!has_causes(fired(1, state)));
    }
}

#[test]
fn a_cancel_with_a_version_is_kept_although_its_key_is_unknown() {
    let unknown = |version| history([cancel(50, version, Told::NotFound)], &[]);
    assert!(keeps(Promise::Durable, &unknown(None)));
    assert!(!keeps(Promise::Durable, &unknown(Some(1))));
}

#[test]
fn a_timer_is_owed_whatever_repeats_and_lower_versions_follow() {
    let is_kept = |later: Call| {
        let calls = [taken(50, DUE, Some(2)), later];
        keeps(Promise::Durable, &history(calls, &[]))
    };
    assert!(is_kept(cancel(60, Some(2), Told::Unknown)));
    assert!(!is_kept(cancel(60, Some(1), Told::Unknown)));
    assert!(!is_kept(put(60, DUE, Some(2), Told::Unknown)));
}

#[test]
fn a_repeated_trigger_runs_again_only_in_a_new_job() {
    let is_once = |deleted| {
        let mut history = job("");
        for (sent, run) in [(50, "1-1"), (70, "2-1")] {
            let payload = "key".into();
            let trigger = call(Ask::Trigger { payload }, sent, sent, Told::Done);
            history.calls.push(trigger);
            history.executions.push(Execution {
                run: run.into(),
                payload: Some("key".into()),
                ..running("j")
            });
        }
        let delete = call(Ask::Delete, deleted, deleted, Told::Done);
        history.calls.push(delete);
        keeps(Promise::Once, &history)
    };
    assert!(is_once(60));
    assert!(!is_once(80));
}

#[test]
fn an_undeleted_job_is_paused() {
    let is_linearizable = |paused| {
        let (mut history, mut shown) = (job(""), first_revision());
        if let Told::Job(sighting) = &mut shown {
            sighting.paused = paused;
        }
        history.calls.push(call(Ask::Delete, 10, 10, Told::Done));
        history.calls.push(call(Ask::Undelete, 20, 20, shown));
        keeps(Promise::Linearizable, &history)
    };
    assert!(is_linearizable(true));
    assert!(!is_linearizable(false));
}
