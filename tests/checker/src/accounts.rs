//! P3 and P6: the cluster's history is whole, true, and keeps what clients were told.

use std::collections::BTreeMap;

use quorate_api::wire::{Attempt, Cause, Run};
use quorate_model::{Missed, Overlap, Reason, RunState, Span, Time};

use crate::history::{Ask, Execution, Told};
use crate::job_history::{FAULT_AFTEREFFECT, JobHistory, period};
use crate::report::{Promise, Report};

pub(crate) fn check(job: &JobHistory, report: &mut Report) {
    if !job.has_all_runs() {
        return;
    }
    check_due_times(job, report);
    let executions: BTreeMap<u64, &Execution> = (job.executions.iter())
        .map(|each| (each.fence, *each))
        .collect();
    for run in job.runs.values() {
        let of_shards = run.shards.iter().map(|shard| (shard.state, shard.reason));
        let of_skipped_range = run.shards.is_empty().then_some((run.state, run.reason));
        for (state, reason) in of_shards.chain(of_skipped_range) {
            if matches!(state, RunState::Skipped | RunState::Cancelled) {
                let allowed = reason.is_some_and(|reason| is_allowed_by_policy(job, run, reason));
                report.expect(Promise::AccountedFor, "skips and cancels", allowed, || {
                    format!("nothing explains {reason:?} in {run:?}")
                });
            }
        }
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
        let Some(period) = period(stable.spec).filter(|_| !stable.paused) else {
            continue;
        };
        let times = (stable.after.0 / period + 1..).map(|count| Time(count * period));
        for due in times.take_while(|due| *due < stable.before.min(job.history.healed)) {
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
    match (attempt.state, attempt.reason) {
        (RunState::Succeeded, _) => succeeded == Some(true),
        (RunState::Failed, Some(Reason::Exit)) => succeeded == Some(false),
        (RunState::Failed, Some(Reason::Timeout)) => job.ever(|spec| spec.timeout.is_some()),
        (RunState::Cancelled, reason) => reason.is_some(),
        (RunState::Lost, Some(_)) => {
            let to = attempt.finished_at.map_or(Time::MAX, |stamp| stamp.0);
            faults_near(job, attempt.started_at.0, to)
                .any(|only| only.is_none_or(|only| only == attempt.worker))
        }
        _ => false,
    }
}

/// Whom each fault struck, of those that can have been felt between two of the cluster's times.
fn faults_near<'a>(
    job: &JobHistory<'a>,
    from: Time,
    to: Time,
) -> impl Iterator<Item = Option<&'a str>> {
    let (history, skew) = (job.history, job.history.skew());
    let faults = history.faults_between(from - skew - FAULT_AFTEREFFECT, to + skew);
    faults.map(|fault| fault.only.as_deref())
}

fn is_allowed_by_policy(job: &JobHistory, run: &Run, reason: Reason) -> bool {
    let (due, skew) = (run.scheduled_at.0, job.history.skew());
    // A child has its parent's due time, but takes its place in line when that parent succeeds.
    // A timer takes it when there is room.
    let opens = if matches!(run.cause, Cause::After | Cause::Timer) {
        due.max(run.committed_at.0)
    } else {
        due
    };
    let grace_ends = opens + job.longest(|spec| spec.grace + spec.timing.jitter);
    let hindered = || {
        let busy = |other: &&Run| {
            let open = |attempt: &Attempt| {
                attempt.state == RunState::Lost
                    || attempt
                        .finished_at
                        .is_none_or(|end| end.0 + skew + FAULT_AFTEREFFECT >= due)
            };
            let mut attempts = other.shards.iter().flat_map(|shard| &shard.attempts);
            other.id != run.id && other.scheduled_at.0 <= grace_ends && attempts.any(open)
        };
        faults_near(job, due, grace_ends).next().is_some() || job.runs.values().any(busy)
    };
    let asked = |kind: &dyn Fn(&Ask) -> bool| job.asked(kind).next().is_some();
    let edited_since = |kind: &dyn Fn(&Ask) -> bool| {
        let early = job.longest(|spec| spec.timing.jitter) + skew + Span::seconds(1);
        job.asked(kind).any(|call| call.latest() + early >= due)
    };
    let pauses = |ask: &Ask| match ask {
        Ask::Put { paused, .. } => *paused == Some(true),
        ask => matches!(ask, Ask::Pause),
    };
    match reason {
        Reason::Overlap => job.ever(|spec| spec.overlap != Overlap::Allow) && hindered(),
        Reason::Replaced => job.ever(|spec| spec.overlap == Overlap::Replace),
        Reason::Missed => {
            job.ever(|spec| spec.missed != Missed::All)
                && (hindered() || had_no_room(job, grace_ends))
        }
        // A shard that is run again waits for its worker from then.
        Reason::NoWorker => {
            let mut reruns =
                job.asked(|ask| matches!(ask, Ask::Rerun { run: id } if *id == run.id));
            let grace = job.longest(|spec| spec.grace);
            hindered()
                || reruns.any(|call| {
                    faults_near(job, call.sent, call.answered + grace)
                        .next()
                        .is_some()
                })
        }
        Reason::Paused if run.cause == Cause::After => asked(&pauses),
        Reason::Paused => edited_since(&pauses),
        Reason::JobChanged => edited_since(&|ask| matches!(ask, Ask::Put { .. })),
        Reason::ByHand => asked(&|ask| matches!(ask, Ask::Cancel { run: id } if *id == run.id)),
        Reason::TimerChanged => asked(&|ask| match ask {
            Ask::PutTimer { key, at, .. } => run.timer.as_deref() == Some(key) && *at != due,
            Ask::CancelTimer { key, .. } => run.timer.as_deref() == Some(key),
            _ => false,
        }),
        Reason::Expired => {
            asked(&|ask| matches!(ask, Ask::PutTimer { at, expires: Some(_), .. } if *at == due))
        }
        _ => false,
    }
}

/// Whether some worker was seen to be at its `slots`, or at the job's `per_worker`, when a wait ran out.
fn had_no_room(job: &JobHistory, grace_ends: Time) -> bool {
    let running = |each: &&Execution| each.started <= grace_ends && each.alive >= grace_ends;
    let all: Vec<&Execution> = job.history.executions.iter().filter(running).collect();
    let own: Vec<&Execution> = job.executions.iter().copied().filter(running).collect();
    let reaches = |most: Option<u32>, among: &[&Execution]| {
        let beside = |one: &Execution| {
            among
                .iter()
                .filter(|each| each.worker == one.worker)
                .count()
        };
        most.is_some_and(|most| among.iter().any(|one| beside(one) >= most as usize))
    };
    reaches(job.history.slots, &all) || job.ever(|spec| reaches(spec.per_worker, &own))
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
