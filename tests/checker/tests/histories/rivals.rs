//! The one overlap that P4 allows of its own accord: an HTTP call whose node is down.

use checker::{Execution, Fault, Promise};

use crate::samples::{fault, fault_of, job, make_http, running, second};

/// Worker `b` starts an attempt at second 100, while that of worker `a` runs.
fn is_allowed(is_call: bool, attempt: u32, fault: Fault) -> bool {
    let mut history = job("every = '10s'");
    if is_call {
        make_http(&mut history, None);
    }
    let next = Execution {
        run: "2-2".into(),
        due: second(100),
        attempt,
        fence: 2,
        worker: "b".into(),
        started: second(100),
        ..running("j")
    };
    (history.executions, history.faults) = (vec![running("j"), next], vec![fault]);
    checker::check(&history).broken(Promise::NoRivals).count() == 0
}

#[test]
fn only_a_new_due_time_outruns_a_call_and_only_while_its_node_is_down() {
    assert!(is_allowed(true, 1, fault_of("a", 98)));
    assert!(!is_allowed(false, 1, fault_of("a", 98)));
    assert!(!is_allowed(true, 2, fault_of("a", 98)));
    assert!(!is_allowed(true, 1, fault_of("b", 98)));
    assert!(!is_allowed(true, 1, fault(98)));
    assert!(!is_allowed(true, 1, fault_of("a", 91)));
    assert!(!is_allowed(true, 1, fault_of("a", 100)));
}
