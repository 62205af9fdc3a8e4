//! P5, and the part of P6 that needs time: what a healed cluster owes.

use quorate_model::{RunState, Trigger};

use super::subject::{Subject, period};
use super::{Ask, Promise, Report, Told};

pub fn check(subject: &Subject, report: &mut Report) {
    let healed = subject.history.healed;
    let stretches = subject.stretches();
    // A pause that got no answer may have landed after the last resume.
    let Some(last) = stretches.last().filter(|last| !last.paused) else {
        return;
    };
    for run in subject.runs.values() {
        if run.scheduled_at.0 <= healed {
            let finished = !matches!(run.state, RunState::Pending | RunState::Running);
            report.expect(Promise::NeverStuck, "runs finished", finished, || {
                format!("still unfinished: {run:?}")
            });
        }
    }
    if !subject.lasting {
        return;
    }
    if period(last.spec).is_some() || matches!(last.spec.timing.trigger, Trigger::Delay(_)) {
        let mut executions = subject.executions.iter();
        let fired = executions.any(|each| each.is_scheduled() && each.due > healed);
        report.expect(Promise::NeverStuck, "schedules resumed", fired, || {
            format!("{} has run no due time after {healed}", subject.name)
        });
    }
    for put in &subject.calls {
        let (Ask::PutTimer { key, at, .. }, Told::Timer { .. }) = (&put.ask, &put.told) else {
            continue;
        };
        let mut others = subject.asked(|ask| ask.timer() == Some(key));
        if others.all(|other| std::ptr::eq(other, *put) || other.latest() < put.sent) {
            let mut runs = subject.runs.values();
            let fired = runs.any(|run| {
                (run.timer.as_deref(), run.scheduled_at.0) == (Some(key), *at)
                    && run.state != RunState::Pending
            });
            report.expect(Promise::Durable, "timers", fired, || {
                format!("nothing came of {put:?}")
            });
        }
    }
}
