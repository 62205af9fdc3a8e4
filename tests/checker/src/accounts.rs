//! P3 and P6: the cluster's history is whole, true, and keeps what clients were told.

use std::collections::BTreeMap;

use quorate_api::wire::{Attempt, Cause, Run};
use quorate_model::{Action, Reason, RunState, Time};

use crate::callbacks::Handover;
use crate::history::{Ask, Execution, Told};
use crate::job_history::JobHistory;
use crate::report::{Promise, Report};
use crate::skips;

pub(crate) fn check(job: &JobHistory, report: &mut Report) {
    if !job.has_all_runs() {
        return;
    }
    check_due_times(job, report);
    let executions: BTreeMap<u64, &Execution> = (job.executions.iter())
        .map(|each| (each.fence, *each))
        .collect();
    for run in job.runs.values() {
        skips::check(job, run, report);
        for shard in &run.shards {
            let last = shard.attempts.last().map(|attempt| attempt.state);
            if shard.state == RunState::Succeeded && last != Some(shard.state) {
                let complaint = format!("no attempt succeeded in {run:?}");
                report.violations.push((Promise::AccountedFor, complaint));
            }
            for attempt in &shard.attempts {
                let execution = executions.get(&attempt.fence).copied();
                let unit = match attempt.state {
                    RunState::Running => continue,
                    RunState::Lost => "losses",
                    _ => "results",
                };
                let truthful = matches_execution(job, attempt, execution);
                report.expect(Promise::AccountedFor, unit, truthful, || {
                    format!("run {} has {attempt:?}, against {execution:?}", run.id)
                });
            }
        }
    }
    check_results_kept(job, report);
}

fn check_due_times(job: &JobHistory, report: &mut Report) {
    let scheduled = job.runs.values();
    let accounts: BTreeMap<Time, Time> = scheduled
        .filter(|run| run.cause == Cause::Schedule)
        .map(|run| {
            (
                run.scheduled_at.0,
                run.through.unwrap_or(run.scheduled_at).0,
            )
        })
        .collect();
    for stable in job.stable_periods() {
        for due in stable.due_times(job.history.healed) {
            let last = accounts.range(..=due).next_back();
            let found = last.is_some_and(|(_, through)| *through >= due);
            report.expect(Promise::AccountedFor, "due times", found, || {
                format!("{} has no record of {due}", job.name)
            });
        }
    }
}

fn matches_execution(job: &JobHistory, attempt: &Attempt, execution: Option<&Execution>) -> bool {
    let succeeded = execution.and_then(|execution| execution.succeeded);
    let end = attempt.finished_at.map_or(Time::MAX, |stamp| stamp.0);
    let mut faults = job.history.faults_near(attempt.started_at.0, end);
    let handover = execution.and_then(|call| Handover::of(job, call));
    match (attempt.state, attempt.reason) {
        (RunState::Succeeded, _) => {
            handover.map_or(succeeded == Some(true), |each| each.may_have_said(true))
        }
        (RunState::Failed, Some(Reason::Callback)) => {
            handover.is_some_and(|each| each.may_have_said(false))
        }
        (RunState::Failed, Some(Reason::Exit | Reason::HttpStatus)) => succeeded == Some(false),
        // A handler has raised, or a call has got no answer.
        (RunState::Failed, Some(Reason::Error)) => {
            let is_call = job.ever(|spec| matches!(*spec.action, Action::Http(_)));
            match is_call {
                true => faults.any(|fault| fault.strikes(&attempt.worker)),
                false => succeeded == Some(false),
            }
        }
        (RunState::Failed, Some(Reason::Timeout)) => job.ever(|spec| spec.timeout.is_some()),
        (RunState::Cancelled, reason) => reason.is_some(),
        (RunState::Lost, Some(_)) => faults.any(|fault| fault.touches(&attempt.worker)),
        _ => false,
    }
}

/// The runs and results that clients were shown are still there.
fn check_results_kept(job: &JobHistory, report: &mut Report) {
    for call in &job.calls {
        let Told::Runs(runs) = &call.told else {
            continue;
        };
        if let Ask::Trigger { payload } = &call.ask {
            let same = |shown: &Run| {
                let run = job.runs.get(&*shown.id);
                run.is_some_and(|run| run.payload.as_deref() == Some(payload))
            };
            report.expect(Promise::Durable, "triggers", runs.iter().all(same), || {
                format!("the run of {call:?} is gone")
            });
        }
        for (run, shard) in (runs.iter()).flat_map(|run| run.shards.iter().map(move |s| (run, s))) {
            for shown in (shard.attempts.iter()).filter(|each| each.state != RunState::Running) {
                let now = job.attempt(&run.id, shard.index, shown.number);
                let same =
                    now.is_some_and(|now| (now.fence, now.state) == (shown.fence, shown.state));
                report.expect(Promise::Durable, "results shown", same, || {
                    format!("run {} showed {shown:?}, and now {now:?}", run.id)
                });
            }
        }
    }
}
