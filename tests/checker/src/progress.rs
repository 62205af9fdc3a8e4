//! P5, and the part of P6 that needs time: what a healed cluster owes.

use quorate_model::{RunState, Trigger};

use crate::job_history::{JobHistory, period};
use crate::report::{Promise, Report};
use crate::timers::TimerHistory;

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
    if job.has_all_runs() {
        TimerHistory::all(job).for_each(|timer| timer.check_fired(report));
    }
}
