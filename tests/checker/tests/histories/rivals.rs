//! The one overlap that P4 allows of its own accord: an HTTP call whose node is down.

use std::sync::Arc;

use checker::{Ask, Execution, Fault, Promise};
use quorate_model::{Action, Http};

use crate::samples::{fault, fault_of, job, running, second};

/// Worker `b` starts an attempt at second 100, while that of worker `a` runs.
fn is_allowed(is_call: bool, attempt: u32, fault: Fault) -> bool {
    let mut history = job("every = '10s'");
    if let (true, Ask::Put { spec, .. }) = (is_call, &mut history.calls[0].ask) {
        Arc::make_mut(spec).action = Arc::new(Action::Http(Http {
            url: "http://host/".into(),
            method: "POST".into(),
            headers: Default::default(),
            body: None,
            result: false,
            options: None,
        }));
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
