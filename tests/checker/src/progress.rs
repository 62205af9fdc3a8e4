//! P5, and the part of P6 that needs time: what a healed cluster owes.

use quorate_model::{RunState, Trigger};

use crate::history::{Ask, Told};
use crate::job_history::{JobHistory, period};
use crate::report::{Promise, Report};

pub(crate) fn check(job: &JobHistory, report: &mut Report) {
    let healed = job.history.healed;
    let stable_periods = job.stable_periods();
    // A pause that got no answer may have landed after the last resume.
    let Some(last) = stable_periods.last().filter(|last| !last.paused) else {
        return;
    };
    for run in job.runs.values() {
        if run.scheduled_at.0 <= healed {
            let finished = !matches!(run.state, RunState::Pending | RunState::Running);
            report.expect(Promise::NeverStuck, "runs finished", finished, || {
                format!("still unfinished: {run:?}")
            });
        }
    }
    if !job.never_deleted {
        return;
    }
    if period(last.spec).is_some() || matches!(last.spec.timing.trigger, Trigger::Delay(_)) {
        let mut executions = job.executions.iter();
        let fired = executions.any(|each| each.is_scheduled() && each.due > healed);
        report.expect(Promise::NeverStuck, "schedules resumed", fired, || {
            format!("{} has run no due time after {healed}", job.name)
        });
    }
    for put in &job.calls {
        let (Ask::PutTimer { key, at, .. }, Told::Timer { .. }) = (&put.ask, &put.told) else {
            continue;
        };
        let mut others = job.asked(|ask| ask.timer() == Some(key));
        if others.all(|other| std::ptr::eq(other, *put) || other.latest() < put.sent) {
            let mut runs = job.runs.values();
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
