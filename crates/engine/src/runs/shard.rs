//! The questions about a shard, and the changes to one, that several policies share.

use quorate_model::{
    Cause, Phase, Reason, Run, RunId, Shard, Span, Spec, Ticket, Time, Verdict, WorkerId,
};

use crate::context::ApplyContext;
use crate::deadline::Deadline;
use crate::workers::Workers;

/// A shard starts to wait unready. The settling that follows every change says whether it may start.
pub(crate) fn waiting(worker: Option<WorkerId>, from: Time) -> Phase {
    Phase::Waiting {
        worker,
        from,
        ready: false,
    }
}

pub(crate) fn is_waiting(shard: &Shard) -> bool {
    matches!(shard.phase, Phase::Waiting { .. })
}

pub(crate) fn is_running(shard: &Shard) -> bool {
    matches!(shard.phase, Phase::Running { .. } | Phase::Awaiting { .. })
}

/// Its attempt is running, and a worker has a claim on it.
pub(crate) fn is_claimed(shard: &Shard) -> bool {
    matches!(shard.phase, Phase::Running { .. })
}

/// No worker has tried it, and nobody has re-run it.
pub(crate) fn is_fresh(shard: &Shard) -> bool {
    shard.attempts.is_empty() && shard.rerun_after.is_none()
}

/// A retry, a failover and a re-run are not first attempts.
pub(crate) fn awaits_first_attempt(shard: &Shard) -> bool {
    is_waiting(shard) && is_fresh(shard)
}

/// The run came from the job's own trigger, and not from a person or a timer.
pub(crate) fn is_automatic(run: &Run) -> bool {
    matches!(run.cause, Cause::Schedule | Cause::After)
}

/// An automatic run that neither a worker nor a person has acted on.
pub(crate) fn is_untouched(run: &Run) -> bool {
    is_automatic(run) && run.shards.iter().all(is_fresh)
}

/// The lane in which `overlap` compares it with other runs' shards: its index, or with
/// `placement = "every"`, its worker.
pub(crate) fn lane_of(index: usize, shard: &Shard) -> u32 {
    shard.pinned.map_or(index as u32, |worker| worker.0)
}

/// The ticket of the shard's latest attempt.
pub(crate) fn current_ticket(run: RunId, index: usize, shard: &Shard) -> Ticket {
    Ticket {
        run,
        shard: index as u32,
        attempt: shard.attempts.len() as u32,
    }
}

/// How a shard ends that will get no further attempt: as its last one did, or else as skipped.
pub(crate) fn last_verdict_or_skip(shard: &Shard, reason: Reason) -> Verdict {
    let last = shard.tries().last().and_then(|attempt| attempt.verdict);
    last.map_or(Verdict::Skipped(reason), |(verdict, _)| verdict)
}

pub(crate) fn finish_waiting(run: &mut Run, verdict: Verdict) {
    for shard in run.shards.iter_mut().filter(|shard| is_waiting(shard)) {
        shard.phase = Phase::Finished(verdict);
    }
    stop_admitting(run, verdict);
}

/// Gives whether the run is a fan-out that had more shards to admit.
pub(crate) fn stop_admitting(run: &mut Run, verdict: Verdict) -> bool {
    let fan_out = run.fan_out.as_mut().filter(|fan_out| fan_out.has_more());
    let stopped = fan_out.map(|each| (each.stopped, each.rerun_from) = (Some(verdict), None));
    stopped.is_some()
}

/// Cancels a shard that waits for a worker or a callback, or tells the worker of one that runs to end it.
pub(crate) fn stop(
    run: RunId,
    index: usize,
    shard: &mut Shard,
    reason: Reason,
    workers: &mut Workers,
    now: Time,
) {
    let ticket = current_ticket(run, index, shard);
    match (&mut shard.phase, shard.attempts.last_mut()) {
        (Phase::Awaiting { .. }, Some(attempt)) => {
            attempt.verdict = Some((Verdict::Cancelled(reason), now.max(attempt.started)));
            shard.phase = Phase::Finished(Verdict::Cancelled(reason));
        }
        (Phase::Waiting { .. }, _) => shard.phase = Phase::Finished(Verdict::Cancelled(reason)),
        (Phase::Running { stop: stop @ None }, Some(attempt)) => {
            *stop = Some(reason);
            if let Some(worker) = workers.named(&attempt.worker) {
                workers.request_stop(worker.id, ticket);
            }
        }
        _ => {}
    }
}

/// Sets one finished shard, or all that did not succeed, waiting again. Gives false if there was none.
pub(crate) fn reopen(run: &mut Run, only: Option<u32>, now: Time) -> bool {
    let mut any = false;
    for (index, shard) in run.shards.iter_mut().enumerate() {
        let wanted = shard.verdict().is_some_and(|verdict| match only {
            Some(only) => only as usize == index,
            None => verdict != Verdict::Succeeded,
        });
        if wanted {
            reopen_shard(shard, now);
            any = true;
        }
    }
    any
}

pub(crate) fn reopen_shard(shard: &mut Shard, now: Time) {
    shard.phase = waiting(shard.pinned, now);
    shard.rerun_after = Some(shard.attempts.len() as u32);
}

/// How a waiting shard ends if it is pinned to a worker that has stayed away past the job's `grace`.
/// Until then, `deadline` learns when that could be.
pub(crate) fn verdict_if_worker_gone(
    shard: &Shard,
    spec: &Spec,
    context: &ApplyContext,
    deadline: &mut Deadline,
) -> Option<Verdict> {
    let (Some(pinned), Phase::Waiting { from, .. }) = (shard.pinned, shard.phase) else {
        return None;
    };
    if context.now <= from + spec.grace {
        deadline.lower_to(from + spec.grace + Span(1));
        return None;
    }
    let serves = (context.workers.get(pinned)).is_some_and(|worker| worker.serves(spec));
    (!serves).then(|| last_verdict_or_skip(shard, Reason::NoWorker))
}
