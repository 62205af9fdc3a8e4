//! Attempts that complete by callback.

use checker::Promise::{AccountedFor, Durable, NoRivals};
use checker::Receipt::{Conflict, Counted, NotFound, Repeated, Unavailable, Unknown};
use checker::{Ask, Callback, Execution, History, Promise, Receipt, Told};
use quorate_model::RunState::{Failed, Running, Succeeded};
use quorate_model::{HttpOptions, Reason, RunState};

use crate::samples::{call, fault_of, job, make_http, ran, running, second};

/// The call is accepted at second 90, and its attempt may wait until second 110. Each callback has
/// its second, and whether it tells of a success.
fn accepted(state: RunState, ended: i64, callbacks: &[(i64, bool, Receipt)]) -> History {
    let mut history = job("every = '10s'\ntimeout = '20s'");
    let options = HttpOptions {
        callback: true,
        ..HttpOptions::default()
    };
    make_http(&mut history, Some(options));
    let mut run = ran(state, 90, ended);
    run.shards[0].attempts[0].reason = (state == Failed).then_some(Reason::Timeout);
    history.runs.push(run);
    history.executions.push(Execution {
        alive: second(90),
        ..running("j")
    });
    let sent = callbacks.iter().map(|(at, succeeded, receipt)| Callback {
        receipt: receipt.clone(),
        ..Callback::sent(*succeeded, second(*at))
    });
    history.callbacks.insert(1, sent.collect());
    history
}

fn holds(promise: Promise, history: &History) -> bool {
    checker::check(history).broken(promise).count() == 0
}

#[test]
fn an_acknowledged_callback_decides_its_attempt_once() {
    let stands = |state, again: (i64, bool, Receipt)| {
        holds(Durable, &accepted(state, 95, &[(95, true, Counted), again]))
    };
    assert!(stands(Succeeded, (96, true, Repeated)));
    assert!(stands(Succeeded, (96, false, Conflict)));
    assert!(!stands(Succeeded, (96, true, Counted)));
    assert!(!stands(Succeeded, (96, false, Repeated)));
    assert!(!stands(Failed, (96, true, Repeated)));
    assert!(!stands(Running, (96, true, Repeated)));
}

#[test]
fn a_success_needs_a_callback_that_said_so_in_time_though_it_got_no_answer() {
    let is_true = |callbacks: &[_]| holds(AccountedFor, &accepted(Succeeded, 95, callbacks));
    assert!(is_true(&[(95, true, Unknown)]));
    assert!(!is_true(&[]));
    assert!(!is_true(&[(95, false, Unknown)]));
    assert!(!is_true(&[(95, true, Unavailable)]));
    assert!(!is_true(&[(95, true, Repeated)]));
    assert!(!is_true(&[(111, true, Counted)]));
}

#[test]
fn a_callback_is_refused_only_once_its_attempt_has_ended_in_another_way() {
    let is_right = |state, ended, receipt| {
        holds(
            AccountedFor,
            &accepted(state, ended, &[(111, true, receipt)]),
        )
    };
    assert!(is_right(Failed, 110, Conflict));
    assert!(!is_right(Failed, 109, Conflict));
    assert!(!is_right(Running, 110, Conflict));
    assert!(!is_right(Failed, 110, NotFound));
}

#[test]
fn an_accepted_call_keeps_its_shard_until_something_can_have_ended_it() {
    let may_start = |mut history: History, attempt, at| {
        history.executions.push(Execution {
            run: "2-2".into(),
            attempt,
            fence: 2,
            started: second(at),
            ..running("j")
        });
        holds(NoRivals, &history)
    };
    let called_back = |at| accepted(Succeeded, at, &[(at, true, Counted)]);
    assert!(may_start(called_back(99), 1, 100));
    assert!(!may_start(called_back(101), 1, 100));

    let silent = || accepted(Failed, 110, &[]);
    assert!(may_start(silent(), 1, 110));
    assert!(!may_start(silent(), 1, 109));

    let mut cancelled = silent();
    let cancel = Ask::Cancel { run: "2-1".into() };
    cancelled.calls.push(call(cancel, 99, 99, Told::Done));
    assert!(may_start(cancelled, 1, 100));

    // Only a new due time goes ahead, and only if the answer may never have reached the leader.
    let struck = |at| History {
        faults: vec![fault_of("a", at)],
        ..silent()
    };
    assert!(may_start(struck(90), 1, 100));
    assert!(!may_start(struck(90), 2, 100));
    assert!(!may_start(struck(95), 1, 100));
}
