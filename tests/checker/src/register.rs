//! Each job, as clients read and write it, is a linearizable register.

use quorate_model::{Name, Time};
use todc_utils::{Action, History, Specification, WGLChecker};

use crate::history::{Ask, Call, Told};
use crate::job_history::JobHistory;
use crate::report::{Promise, Report};

struct Register;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
enum State {
    Open {
        /// The description, and whether it is paused.
        held: Option<(Name, bool)>,
        /// The description of the job that an undelete would bring back.
        deleted: Option<Name>,
    },
    /// All answers are in. A write that never took effect can be placed here.
    Closed,
}

#[derive(Clone, Debug)]
enum Operation {
    Read(Option<(Name, bool)>),
    Write { ask: Ask, acknowledged: bool },
    Close,
}

impl Specification for Register {
    type State = State;
    type Operation = Operation;

    fn init() -> State {
        let (held, deleted) = (None, None);
        State::Open { held, deleted }
    }

    fn apply(operation: &Operation, state: &State) -> (bool, State) {
        let (State::Open { held, deleted }, Operation::Read(_) | Operation::Write { .. }) =
            (state, operation)
        else {
            return (true, State::Closed);
        };
        let Operation::Write { ask, acknowledged } = operation else {
            let same = matches!(operation, Operation::Read(seen) if seen == held);
            return (same, state.clone());
        };
        let next = match (ask, held) {
            (Ask::Put { spec, paused }, _) => {
                let paused = paused.unwrap_or(matches!(held, Some((_, true))));
                spec.description.clone().map(|text| (text, paused))
            }
            (Ask::Undelete, None) if deleted.is_some() => deleted.clone().map(|text| (text, true)),
            (Ask::Undelete, _) | (_, None) => return (false, state.clone()),
            (Ask::Delete, _) => None,
            (ask, Some((text, _))) => Some((text.clone(), matches!(ask, Ask::Pause))),
        };
        // An unanswered write that changes nothing may as well wait, which keeps the search small.
        let allowed = *acknowledged || next != *held;
        let deleted = (held.clone().map(|(text, _)| text)).filter(|_| next.is_none());
        (
            allowed,
            State::Open {
                held: next,
                deleted,
            },
        )
    }
}

fn operations(call: &Call) -> impl Iterator<Item = (Time, Time, Operation)> {
    let write = (call.ask.changes_job() && call.may_have_acted()).then(|| {
        let (ask, acknowledged) = (call.ask.clone(), !matches!(call.told, Told::Unknown));
        (
            call.sent,
            call.latest(),
            Operation::Write { ask, acknowledged },
        )
    });
    let seen = match &call.told {
        Told::Job(seen) => Some(Some((seen.description.clone(), seen.paused))),
        // This says only that no such job was deleted.
        Told::NotFound if matches!(call.ask, Ask::Undelete) => None,
        Told::NotFound if call.ask.changes_job() || matches!(call.ask, Ask::Get) => Some(None),
        _ => None,
    };
    let read = seen.map(|seen| (call.sent, call.answered, Operation::Read(seen)));
    write.into_iter().chain(read)
}

pub(crate) fn check(job: &JobHistory, report: &mut Report) {
    let end = Time(Time::MAX.0 - 1);
    let all = job.calls.iter().flat_map(|call| operations(call));
    let mut events = Vec::new();
    for (process, (from, to, operation)) in all.chain([(end, end, Operation::Close)]).enumerate() {
        match operation {
            Operation::Read(_) => report.count(Promise::Linearizable, "reads", 1),
            Operation::Write { .. } if to == Time::MAX => {
                report.count(Promise::Linearizable, "unanswered writes", 1);
            }
            Operation::Write { .. } => report.count(Promise::Linearizable, "writes", 1),
            Operation::Close => {}
        }
        events.push((from, process, Action::Call(operation.clone())));
        events.push((to, process, Action::Response(operation)));
    }
    // Within one millisecond nothing is known to come first.
    events.sort_by_key(|(time, _, action)| (*time, matches!(action, Action::Response(_))));
    let actions = events
        .into_iter()
        .map(|(_, process, action)| (process, action));
    if !WGLChecker::<Register>::is_linearizable(History::from_actions(actions.collect())) {
        let complaint = format!("no order explains the calls to {}", job.name);
        report.violations.push((Promise::Linearizable, complaint));
    }
    check_last_write(job, report);
}

/// The job's last definition is one that no acknowledged write came after.
fn check_last_write(job: &JobHistory, report: &mut Report) {
    let puts = || job.asked(|ask| matches!(ask, Ask::Put { .. }));
    let acknowledged = puts().filter(|put| put.latest() < Time::MAX);
    let Some(newest) = acknowledged.map(|put| put.sent).max() else {
        return;
    };
    let read = job.calls.iter().rfind(|call| {
        matches!(call.ask, Ask::Get) && matches!(call.told, Told::Job(_) | Told::NotFound)
    });
    let Some(read) = read.filter(|read| read.sent >= job.history.healed) else {
        return;
    };
    let mut late = job
        .asked(Ask::changes_job)
        .filter(|call| call.latest() >= newest);
    let stands = late.any(|call| match (&call.ask, &read.told) {
        (Ask::Put { spec, .. }, Told::Job(seen)) => {
            spec.description.as_ref() == Some(&seen.description)
        }
        (ask, told) => matches!((ask, told), (Ask::Delete, Told::NotFound)),
    });
    report.expect(Promise::Durable, "definitions", stands, || {
        format!("{} ended as {:?}", job.name, read.told)
    });
}
