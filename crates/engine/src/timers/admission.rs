//! `concurrency`, `rate` and `expires`: which timers get a run, and which of those may start.

use quorate_model::{Cause, Phase, Reason, Run, Shard, Span, Time, Timer, Verdict, limits};

use super::table::{NextTimer, Status, Timers, last_first_start, resumes_at};
use crate::context::ApplyContext;
use crate::deadline::Deadline;
use crate::definition::Definition;
use crate::runs::holds::Holds;
use crate::runs::live::LiveRuns;
use crate::runs::memory;
use crate::runs::shard::{is_fresh, is_running, is_waiting, verdict_if_worker_gone};
use crate::store::budget::cost;

const MEMORY_RECHECK: Span = Span::seconds(1);

/// Brings the timers' runs up to date, and lowers `deadline` to the next time at which they could
/// change by themselves. Gives the runs that expired before they had a turn, which never were live.
pub(crate) fn apply_timer_policies(
    timers: &mut Timers,
    live: &mut LiveRuns,
    holds: &Holds,
    definition: &Definition,
    deadline: &mut Deadline,
    context: &mut ApplyContext,
) -> Vec<Run> {
    if live.iter().all(|run| run.timer().is_none()) && timers.next_time().is_none() {
        return Vec::new();
    }
    cancel_unwanted_retries(timers, live);
    let waits_for_later = |run: &Run| {
        run.timer().is_some()
            && !run.shards.iter().any(is_running)
            && run.verdict().is_none()
            && resumes_at(run) > context.now
    };
    for run in live.extract(waits_for_later) {
        timers.park(&mut context.store, &run);
    }
    let in_window = context
        .windows
        .over(&definition.spec().key.namespace)
        .is_some();
    let expired = match definition.is_paused() || definition.is_deleted() || in_window {
        true => Vec::new(),
        false => admit_due(timers, live, definition, deadline, context),
    };
    mark_ready(timers, live, holds, definition, deadline, context);
    expired
}

/// A timer that was moved or cancelled after it fired gets no further attempts.
fn cancel_unwanted_retries(timers: &Timers, live: &mut LiveRuns) {
    let awaits_retry = |shard: &Shard| is_waiting(shard) && !shard.attempts.is_empty();
    for run in live.iter_mut() {
        if !timers.wants_live(run.number) {
            for shard in run.shards.iter_mut().filter(|shard| awaits_retry(shard)) {
                shard.phase = Phase::Finished(Verdict::Cancelled(Reason::TimerChanged));
            }
        }
    }
}

/// Makes live the timers and parked runs that are due, oldest first, while there is room. Those that
/// have expired take no room, so their number is bounded by itself.
fn admit_due(
    timers: &mut Timers,
    live: &mut LiveRuns,
    definition: &Definition,
    deadline: &mut Deadline,
    context: &mut ApplyContext,
) -> Vec<Run> {
    let (now, spec) = (context.now, definition.spec());
    let (mut admitted, mut bytes) = (0, 0);
    for run in live.iter().filter(|run| run.timer().is_some()) {
        admitted += 1;
        bytes += memory::requested_bytes(run);
    }
    let (mut expired, mut budget) = (Vec::new(), limits::TIMERS_PER_STEP);
    while let room @ 1.. = (live.within_shard_limit(spec, spec.concurrency as usize))
        .saturating_sub(admitted)
        .min(memory::timers_that_fit(bytes, context.is_memory_scarce))
        && let Some(time) = timers.next_time()
    {
        let time = time.max(timers.turn.awaited(now).unwrap_or(time));
        if time > now || budget == 0 {
            deadline.lower_to(time);
            break;
        }
        for next in timers.take_due(context, spec.key.namespace_hash(), room) {
            let mut run = match next {
                NextTimer::Queued(timer) => {
                    let run = live.new_run(
                        definition,
                        timer.at,
                        Cause::Timer(timer.clone()),
                        now,
                        context,
                    );
                    timers.set(&mut context.store, &timer, Status::Offered(run.number), now);
                    run
                }
                NextTimer::Parked(run) => run,
            };
            let is_late = |timer: &Timer| {
                run.shards
                    .iter()
                    .all(|shard| now > last_start(timer, shard))
            };
            if run.timer().is_some_and(|timer| is_late(timer)) {
                for shard in run
                    .shards
                    .iter_mut()
                    .filter(|shard| shard.verdict().is_none())
                {
                    shard.phase = Phase::Finished(expiry_verdict(shard));
                }
                budget = budget.saturating_sub(cost(run.weight()));
                expired.push(run);
            } else {
                bytes += memory::requested_bytes(&run);
                live.insert(run);
                admitted += 1;
            }
        }
    }
    // Nothing tells this job when other jobs free their memory, so it looks again.
    if context.is_memory_scarce
        && let Some(time) = timers.next_time()
    {
        deadline.lower_to(time.max(now + MEMORY_RECHECK));
    }
    expired
}

/// Marks as many waiting shards ready as `rate` allows, and ends those that can no longer start.
fn mark_ready(
    timers: &mut Timers,
    live: &mut LiveRuns,
    holds: &Holds,
    definition: &Definition,
    deadline: &mut Deadline,
    context: &ApplyContext,
) {
    let (now, spec) = (context.now, definition.spec());
    let mut allowance = timers.allowance(spec.rate, now);
    for run in live.iter_mut() {
        let Cause::Timer(timer) = &run.cause else {
            continue;
        };
        for (index, shard) in run.shards.iter_mut().enumerate() {
            let Phase::Waiting { worker, from, .. } = shard.phase else {
                continue;
            };
            let last_start = last_start(timer, shard);
            let verdict = ((now > last_start).then(|| expiry_verdict(shard)))
                .or_else(|| verdict_if_worker_gone(shard, spec, context, deadline));
            if let Some(verdict) = verdict {
                shard.phase = Phase::Finished(verdict);
                continue;
            }
            let from = from.max(timer.at);
            let held = !shard.attempts.is_empty() && holds.blocks(run.number, index);
            let may_start = !definition.is_paused() && !held && from <= now;
            let ready = may_start && allowance.starts > 0;
            allowance.starts -= u32::from(ready);
            shard.phase = Phase::Waiting {
                worker,
                from,
                ready,
            };
            let changes = [
                (last_start < Time::MAX).then(|| last_start + Span(1)),
                (from > now).then_some(from),
                allowance.refill.filter(|_| may_start && !ready),
            ];
            for time in changes.into_iter().flatten() {
                deadline.lower_to(time);
            }
        }
    }
}

fn last_start(timer: &Timer, shard: &Shard) -> Time {
    match is_fresh(shard) {
        true => last_first_start(timer),
        false => timer.expires().unwrap_or(Time::MAX),
    }
}

fn expiry_verdict(shard: &Shard) -> Verdict {
    match shard.attempts.is_empty() {
        true => Verdict::Skipped(Reason::Expired),
        false => Verdict::Failed(Reason::Expired),
    }
}
