//! `shards_from`: which shards of a fan-out are in memory, and which of those may start.
//!
//! A shard is admitted when there is room under `concurrency`, and moves to the store when it ends.
//! So the work of one apply does not grow with the size of the run. Unless `overlap` is `allow`, the
//! job's fan-outs take turns as wholes.

use quorate_model::{Cause, FanOut, Name, Overlap, Phase, Run, Shard, Span, Time, Verdict, limits};

use super::holds::Holds;
use super::live::LiveRuns;
use super::shard::{is_running, reopen_shard};
use crate::context::ApplyContext;
use crate::deadline::{Deadline, earliest};
use crate::definition::Definition;
use crate::history::details::Details;
use crate::store::Store;

/// The parameters of a run's shards, or why it has none.
pub(crate) type Params = Result<Vec<Name>, String>;

/// Makes a new run a fan-out.
pub(crate) fn begin(
    run: &mut Run,
    params: Params,
    details: &mut Details,
    context: &mut ApplyContext,
) {
    let mut fan_out = FanOut::default();
    match params {
        Ok(params) => {
            fan_out.total = params.len() as u32;
            details.set_params(&mut context.store, run.number, &params, context.now);
        }
        Err(fault) => fan_out.error = Some(fault.into()),
    }
    run.shards.clear();
    run.fan_out = Some(Box::new(fan_out));
}

/// Removes the stored shards of a run that never started, before a new run takes its number.
pub(crate) fn discard(run: &Run, details: &mut Details, store: &mut Store) {
    let stored = details.shards(store, run.number, false, 0);
    for index in Vec::from_iter(stored.map(|(index, _)| index)) {
        details.take_shard(store, run.number, index);
    }
}

/// Sets one shard that has ended, or all that did not succeed, waiting again. Gives false if there
/// was none.
pub(crate) fn reopen(
    run: &mut Run,
    only: Option<u32>,
    details: &mut Details,
    store: &mut Store,
    now: Time,
) -> bool {
    let Some(fan_out) = &mut run.fan_out else {
        return false;
    };
    match only {
        Some(index) => readmit(run, index, details, store, now),
        None => {
            let has_failures = fan_out
                .ended
                .iter()
                .any(|(each, _)| *each != Verdict::Succeeded);
            fan_out.rerun_from = has_failures.then_some(0);
            let was_stopped = fan_out.stopped.take().is_some();
            has_failures || (was_stopped && fan_out.has_more())
        }
    }
}

pub(crate) fn apply_fan_out_policy(
    live: &mut LiveRuns,
    holds: &Holds,
    definition: &Definition,
    details: &mut Details,
    deadline: &mut Deadline,
    context: &mut ApplyContext,
) {
    if live.iter().all(|run| run.fan_out.is_none()) {
        return;
    }
    let (spec, now) = (definition.spec(), context.now);
    let mut under_way = None;
    let mut running = holds.all().len();
    for run in live.iter_mut().filter(|run| run.fan_out.is_some()) {
        store_ended(run, details, &mut context.store, now);
        running += run.shards.iter().filter(|shard| is_running(shard)).count();
        if run.shards.iter().any(|shard| !shard.tries().is_empty()) {
            under_way = under_way.or(Some(run.number));
        }
    }
    let mut room = (spec.concurrency as usize).saturating_sub(running);
    let in_memory: usize = live.iter().map(|run| run.shards.len()).sum();
    let most = spec.concurrency as usize + limits::FAN_OUT_RETRIES;
    let mut space = most.saturating_sub(in_memory);
    for run in live
        .iter_mut()
        .filter(|run| run.fan_out.is_some() && run.verdict().is_none())
    {
        let number = run.number;
        let has_turn = spec.overlap == Overlap::Allow
            || (*under_way.get_or_insert(number) == number
                && holds
                    .all()
                    .iter()
                    .all(|held| held.ticket.run.number == number));
        let is_paused = definition.is_paused() && run.cause == Cause::After;
        let mut own_room = if has_turn && !is_paused { room } else { 0 };
        room -= own_room;
        for (index, shard) in run.indexed_shards_mut() {
            if let Phase::Waiting { from, ready, .. } = &mut shard.phase {
                let is_held = !shard.attempts.is_empty() && holds.blocks(number, index as usize);
                // A first attempt waits for its time as a ready shard does, but a retry leaves its room.
                let is_due = *from <= now || shard.attempts.is_empty();
                *ready = own_room > 0 && is_due && !is_held;
                own_room -= usize::from(*ready);
                if !is_due {
                    deadline.lower_to(*from);
                }
            }
        }
        let was_rerunning = (run.fan_out.as_ref()).is_some_and(|each| each.rerun_from.is_some());
        let admitted = admit(run, own_room.min(space), details, context);
        (room, space) = (room + own_room - admitted, space - admitted);
        // The next settling marks the shards that have come back from the store.
        if was_rerunning && admitted > 0 {
            deadline.lower_to(now + Span(1));
        }
    }
}

fn store_ended(run: &mut Run, details: &mut Details, store: &mut Store, now: Time) {
    let Some(fan_out) = &mut run.fan_out else {
        return;
    };
    let (indexes, mut kept) = (std::mem::take(&mut fan_out.indexes), 0..);
    run.shards.retain(|shard| {
        let index = indexes[kept.next().unwrap_or_default()];
        let Some(verdict) = shard.verdict() else {
            fan_out.indexes.push(index);
            return true;
        };
        fan_out.count(verdict, 1);
        for attempt in &shard.attempts {
            fan_out.started = earliest(fan_out.started, attempt.started);
            fan_out.finished = fan_out.finished.max(attempt.verdict.map(|(_, time)| time));
        }
        details.put_shard(store, (run.number, index), shard, now);
        false
    });
}

/// Brings in up to `most` shards: first those that a re-run asks for, and then new ones, which are ready.
fn admit(run: &mut Run, most: usize, details: &mut Details, context: &mut ApplyContext) -> usize {
    let (store, before) = (&mut context.store, run.shards.len());
    let Some(fan_out) = run
        .fan_out
        .as_mut()
        .filter(|each| most > 0 && each.has_more())
    else {
        return 0;
    };
    if let Some(from) = fan_out.rerun_from {
        let failures = details
            .shards(store, run.number, false, from)
            .take(most + 1);
        let mut indexes = Vec::from_iter(failures.map(|(index, _)| index));
        fan_out.rerun_from = (indexes.len() > most).then(|| indexes.pop()).flatten();
        for index in indexes {
            readmit(run, index, details, store, context.now);
        }
    }
    let left = most - (run.shards.len() - before);
    if let Some(fan_out) = run.fan_out.as_mut().filter(|_| left > 0) {
        let wanted = left.min((fan_out.total - fan_out.admitted) as usize);
        for param in details
            .params(store, run.number, fan_out.admitted)
            .take(wanted)
        {
            fan_out.indexes.push(fan_out.admitted);
            fan_out.admitted += 1;
            let phase = Phase::Waiting {
                worker: None,
                from: context.now.max(run.due),
                ready: true,
            };
            run.shards.push(Shard {
                param: Some(param),
                pinned: None,
                phase,
                attempts: Vec::new(),
                rerun_after: None,
            });
        }
    }
    run.shards.len() - before
}

fn readmit(run: &mut Run, index: u32, details: &mut Details, store: &mut Store, now: Time) -> bool {
    let Some(fan_out) = &mut run.fan_out else {
        return false;
    };
    let Some(mut shard) = details.take_shard(store, run.number, index) else {
        return false;
    };
    if shard.attempts.len() >= limits::ATTEMPTS {
        details.put_shard(store, (run.number, index), &shard, now);
        return false;
    }
    (shard.verdict().into_iter()).for_each(|verdict| fan_out.count(verdict, -1));
    reopen_shard(&mut shard, now);
    let position = fan_out.indexes.partition_point(|each| *each < index);
    fan_out.indexes.insert(position, index);
    run.shards.insert(position, shard);
    true
}
