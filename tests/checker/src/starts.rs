//! P1, P2 and P4: everything that started was allowed to.

use std::collections::BTreeMap;

use quorate_api::wire::Cause;
use quorate_model::{Overlap, RunState, Span};

use crate::callbacks::Handover;
use crate::history::{Ask, Execution, FAULT_AFTEREFFECT, History};
use crate::job_history::{JobHistory, LATEST_ARRIVAL, period};
use crate::report::{Promise, Report};
use crate::timers::TimerHistory;

/// The most by which the leader's clock may differ from most others.
pub(crate) const CLOCK_TOLERANCE: Span = Span::seconds(1);
/// The leader takes no node for down sooner after a fault has begun: the shortest lease, less the
/// time for which a poll is held.
const SOONEST_DOWN: Span = Span(500);

pub(crate) fn check(job: &JobHistory, report: &mut Report) {
    check_one_run_each(job, report);
    count_repeats(job, report);
    let mut attempts = BTreeMap::new();
    for each in &job.executions {
        let twin = attempts.insert((&each.run, each.shard, each.attempt), each);
        report.expect(Promise::Once, "starts", twin.is_none(), || {
            format!("{} had started before", each.name())
        });
        if each.attempt > 1 {
            let allowed = may_start_again(job, each);
            report.expect(Promise::Once, "later attempts", allowed, || {
                format!("{} had no cause", each.name())
            });
        }
        check_not_early(job.history, each, report);
        if job.has_all_runs() {
            let claim = job.attempt(&each.run, each.shard, each.attempt);
            let same = claim
                .is_some_and(|claim| (claim.fence, &*claim.worker) == (each.fence, &*each.worker));
            report.expect(Promise::CommittedFirst, "claims found", same, || {
                format!("{} is in the history as {claim:?}", each.name())
            });
        }
    }
    check_causes(job, report);
    check_no_rivals(job, report);
}

/// Timers have their own rules for this.
fn check_one_run_each(job: &JobHistory, report: &mut Report) {
    // Two runs of a parent may share a due time, and each hands it on.
    let has_parents = job.has_parents();
    // Under a clock that was put back, a new job of the same name may be due at the same time.
    let renewed = !job.never_deleted && job.history.skew() > Span::ZERO;
    let ran = job.executions.iter().map(|each| {
        let cause = (each.due, each.timer.as_deref(), each.payload.as_deref());
        (cause, &each.run)
    });
    let recorded = job.runs.values().map(|run| {
        let (timer, payload) = (run.timer.as_deref(), run.payload.as_deref());
        ((run.scheduled_at.0, timer, payload), &run.id)
    });
    let mut runs = BTreeMap::new();
    for ((due, timer, payload), id) in ran.chain(recorded) {
        if timer.is_some() || ((has_parents || renewed) && payload.is_none()) {
            continue;
        }
        let cause = (payload.is_none().then_some(due), payload);
        let other = runs.insert(cause, id);
        if other != Some(id) {
            let allowed =
                other.is_none() || payload.is_some_and(|key| may_reach_two_jobs(job, key));
            report.expect(Promise::Once, "runs", allowed, || {
                format!("{} has runs {other:?} and {id} for {cause:?}", job.name)
            });
        }
    }
}

/// An idempotency key is known only to the job that it was sent to.
fn may_reach_two_jobs(job: &JobHistory, key: &str) -> bool {
    let copies = || job.asked(|ask| matches!(ask, Ask::Trigger { payload } if **payload == *key));
    copies().any(|first| {
        copies().any(|last| !last.is(first) && job.may_be_deleted_between(first, last))
    })
}

/// The count shows that the rules about repeats had something to judge.
fn count_repeats(job: &JobHistory, report: &mut Report) {
    let calls = Vec::from_iter(job.asked(Ask::is_repeatable));
    let is_repeat =
        |place: &usize| (calls[..*place].iter()).any(|old| old.ask == calls[*place].ask);
    if let repeats @ 1.. = (0..calls.len()).filter(is_repeat).count() {
        report.count(Promise::Once, "repeated requests", repeats as u64);
    }
}

fn may_start_again(job: &JobHistory, execution: &Execution) -> bool {
    let (run, shard) = (&execution.run, execution.shard);
    if job.reruns(run) > 0 {
        return true;
    }
    let failover = job.ever(|spec| spec.failover);
    let retries = |count: usize| job.ever(|spec| spec.retries as usize >= count);
    if !job.has_all_runs() {
        return failover || retries(execution.attempt as usize - 1);
    }
    let earlier = (1..execution.attempt).map(|number| job.attempt(run, shard, number));
    let states: Vec<RunState> = earlier.flatten().map(|attempt| attempt.state).collect();
    let count = |state| states.iter().filter(|each| **each == state).count();
    let (failed, lost) = (count(RunState::Failed), count(RunState::Lost));
    failed + lost + 1 == execution.attempt as usize && retries(failed) && (lost == 0 || failover)
}

fn check_not_early(history: &History, execution: &Execution, report: &mut Report) {
    // The claim may have been granted a while before the start.
    let faults = history.faults_between(execution.started - Span::seconds(5), execution.due);
    let ahead = faults.map(|fault| fault.skew).fold(0, i64::max);
    let in_time = execution.started + Span(ahead as u64) >= execution.due;
    report.expect(Promise::CommittedFirst, "start times", in_time, || {
        format!("{} started early", execution.name())
    });
}

/// Nothing ran that was paused, rescheduled, moved or cancelled in time, or never asked for.
fn check_causes(job: &JobHistory, report: &mut Report) {
    let stable_periods = job.stable_periods();
    for each in job.executions.iter().filter(|each| each.attempt == 1) {
        let wanted = match (&each.timer, &each.payload) {
            _ if job.reruns(&each.run) > 0 => continue,
            (Some(key), _) => TimerHistory::of(job, key).was_current(each),
            (None, Some(given)) => job
                .asked(|ask| matches!(ask, Ask::Trigger { payload } if payload == given))
                .next()
                .is_some(),
            (None, None) if job.has_parents() => continue,
            (None, None) => stable_periods
                .iter()
                .filter(|stable| stable.after < each.due && each.due < stable.before)
                .all(|stable| {
                    !stable.paused && period(stable.spec).is_none_or(|p| each.due.0 % p == 0)
                }),
        };
        report.expect(Promise::CommittedFirst, "causes", wanted, || {
            format!("{} was not due at all", each.name())
        });
    }
    for run in job.runs.values().filter(|run| run.cause == Cause::After) {
        if let Some(started) = run.started_at.filter(|_| job.reruns(&run.id) == 0) {
            let mut pauses = stable_periods.iter().filter(|stable| stable.paused);
            let waited = !pauses.any(|pause| pause.after < started.0 && started.0 < pause.before);
            report.expect(Promise::CommittedFirst, "children's starts", waited, || {
                format!("{run:?} started while its job was paused")
            });
        }
    }
    let scheduled = job.runs.values().filter(|run| run.cause == Cause::Schedule);
    let mut spans: Vec<_> = scheduled
        .map(|run| {
            (
                run.scheduled_at.0,
                run.through.unwrap_or(run.scheduled_at).0,
            )
        })
        .collect();
    spans.sort();
    for pair in spans.windows(2).filter(|pair| pair[0].1 >= pair[1].0) {
        let complaint = format!("{} accounts twice for a time in {pair:?}", job.name);
        report.violations.push((Promise::Once, complaint));
    }
}

fn check_no_rivals(job: &JobHistory, report: &mut Report) {
    // A hold that is longer than the lease ends by the cluster's clock, so it needs most clocks right.
    if job.history.skew() > CLOCK_TOLERANCE && job.ever(|spec| !spec.failover) {
        return;
    }
    let overlaps = job.ever(|spec| spec.overlap == Overlap::Allow);
    let mut last = BTreeMap::new();
    for each in (job.executions.iter()).filter(|each| has_true_times(job.history, each)) {
        let own_run = (overlaps || each.timer.is_some()).then_some(&each.run);
        // With `placement = "every"` a shard is known by its worker, which is its parameter.
        let shard = each.param.as_ref().ok_or(each.shard);
        if let Some(before) = last.insert((own_run, shard), each) {
            let in_order = before.fence < each.fence;
            let (older, newer) = match in_order {
                true => (before, each),
                // The grant of the call that was outrun reached its node late.
                false => (each, before),
            };
            let (unit, apart) = match Handover::of(job, older) {
                Some(handover) => ("waits for callbacks", handover.makes_way_for(newer)),
                None => {
                    let had_ended = in_order && older.alive <= newer.started;
                    ("successions", had_ended || may_outrun(job, older, newer))
                }
            };
            report.expect(Promise::NoRivals, unit, apart, || {
                format!(
                    "{} with fence {} rivals {} with fence {}",
                    each.name(),
                    each.fence,
                    before.name(),
                    before.fence
                )
            });
        }
    }
}

/// A receiver may see a call arrive or end long after its node sent or dropped it, if that was struck.
fn has_true_times(history: &History, execution: &Execution) -> bool {
    let mut faults = history.faults_between(execution.started - LATEST_ARRIVAL, execution.alive);
    !execution.by_receiver || !faults.any(|fault| fault.strikes(&execution.worker))
}

/// The first attempt of an HTTP job's scheduled run does not wait for a call whose node is down. A fault
/// must have struck that very node long enough before, and one must still have kept it from returning.
fn may_outrun(job: &JobHistory, call: &Execution, next: &Execution) -> bool {
    let since = call.started.min(next.started) - FAULT_AFTEREFFECT;
    let mut causes = (job.history).faults_between(since, next.started - SOONEST_DOWN);
    let mut lasting = (job.history).faults_between(next.started - FAULT_AFTEREFFECT, next.started);
    job.ever(|spec| spec.action.outruns_silent_attempts())
        && next.is_scheduled()
        && next.attempt == 1
        && call.worker != next.worker
        && causes.any(|fault| fault.strikes(&call.worker))
        && lasting.any(|fault| fault.touches(&call.worker))
}

pub(crate) fn check_fences(history: &History, report: &mut Report) {
    let mut fences = BTreeMap::new();
    for each in &history.executions {
        let twin = fences.insert(each.fence, each).map(Execution::name);
        report.expect(Promise::NoRivals, "fences", twin.is_none(), || {
            format!("{} has the fence of {twin:?}", each.name())
        });
    }
}
