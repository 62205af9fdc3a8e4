//! `overlap`, `grace` and `missed`: which waiting shards are skipped, and which may start.
//!
//! The shards of one index, across all of a job's runs, form a *lane*. Lanes never wait for each
//! other, so a slow shard holds up only its own successors. Timers' runs and fan-outs are in no lane.
//!
//! A lane is *busy* from a shard's first attempt until its verdict, retries included, and for as
//! long as a lost attempt is held. When a run opens while its lane is busy:
//!
//! | `overlap` | The new shard | Older shards that wait | What is under way |
//! |---|---|---|---|
//! | `queue` | waits its turn | keep their turns | goes on |
//! | `latest` | waits | are skipped | goes on |
//! | `skip` | is skipped | | goes on |
//! | `replace` | waits for the lane to clear | are skipped | is stopped |
//! | `allow` | starts | | goes on |
//!
//! A scheduled shard that is still waiting `grace` after it opened, for whatever reason:
//!
//! | `missed` | |
//! |---|---|
//! | `all` | keeps waiting |
//! | `latest` | keeps waiting only while no newer scheduled shard of its lane has opened |
//! | `skip` | is skipped |
//!
//! An XXL-JOB job's shard that was fired in time keeps its turn in a `queue`, while it has a worker.
//!
//! An HTTP call whose node is down keeps its lane busy for everything but a new scheduled run. So
//! does one that awaits a callback, if its node was lost before the answer.
//!
//! Neither policy skips a shard that has had an attempt, or one whose due time a person asked for.

use quorate_model::{
    Cause, Missed, Overlap, Phase, Reason, Run, RunId, Shard, Span, Spec, Time, Verdict,
};
use rustc_hash::FxHashMap;

use super::holds::Holds;
use super::live::LiveRuns;
use super::shard::{
    finish_waiting, is_claimed, is_running, is_untouched, is_waiting, lane_of, stop,
    verdict_if_worker_gone,
};
use crate::context::ApplyContext;
use crate::cursor::{Cursor, CursorPosition};
use crate::deadline::{Deadline, earliest};
use crate::definition::Definition;
use crate::workers::{Worker, Workers};

/// What is known of one lane. It is worked out afresh at each settling, and never stored.
#[derive(Default)]
struct Lane {
    busy_since: Option<Time>,
    /// The same, without the attempts that a scheduled run does not wait for.
    surely_busy_since: Option<Time>,
    /// An attempt is running, or is lost and may be.
    attempt_running: bool,
    /// The newest run that has opened and has not started here.
    newest: Option<u64>,
    /// The same, among scheduled runs.
    newest_scheduled: Option<u64>,
    /// An earlier shard has been given the next turn.
    turn_taken: bool,
    /// A shard past its grace waits here, and is skipped once a newer one opens.
    has_overdue: bool,
    /// A newer run has come to replace what is under way.
    must_replace: bool,
}

/// Each settling looks up every unfinished shard's lane twice. Nothing may depend on this map's order.
type Lanes = FxHashMap<u32, Lane>;

/// What the policies need to know of a run while its shards are being changed.
#[derive(Clone, Copy)]
struct RunFacts {
    number: u64,
    opens: Time,
    committed: Time,
    scheduled: bool,
    requested: bool,
}

/// Skips what the policies skip, marks the shards that may start, and lowers `deadline` to the next
/// time at which either could change by itself. A scheduled run does not wait for an attempt whose worker
/// is down, if that attempt's run is numbered `calls_from` or higher.
pub(crate) fn apply_overlap_policy(
    live: &mut LiveRuns,
    holds: &Holds,
    definition: &Definition,
    cursor: &Cursor,
    calls_from: u64,
    deadline: &mut Deadline,
    context: &mut ApplyContext,
) {
    let (now, spec) = (context.now, &**definition.spec());
    if definition.is_paused() {
        for run in (live.iter_mut()).filter(|run| is_untouched(run) && run.step.is_none()) {
            finish_waiting(run, Verdict::Skipped(Reason::Paused));
        }
    }
    let waits = |run: &Run| !run.is_bulk() && run.shards.iter().any(is_waiting);
    if !live.iter().any(waits) {
        return;
    }
    let mut lanes = survey_lanes(live, holds, cursor, calls_from, context);
    // A claim's hold depends on the next due time, so nothing starts until the planner has found it.
    let planned = !matches!(cursor.position(), CursorPosition::PlanFrom(_));
    for run in live.iter_mut().filter(|run| !run.is_bulk()) {
        let facts = RunFacts::of(run, cursor);
        // A child's run is not skipped for a pause, since no later due time would do its round's work.
        let is_paused = definition.is_paused() && is_untouched(run);
        for (index, shard) in run.shards.iter_mut().enumerate() {
            let Phase::Waiting { worker, from, .. } = shard.phase else {
                continue;
            };
            let lane = lanes.entry(lane_of(index, shard)).or_default();
            let verdict = verdict_if_worker_gone(shard, spec, context, deadline).or_else(|| {
                skip_reason(shard, facts, lane, spec, now, deadline).map(Verdict::Skipped)
            });
            if let Some(verdict) = verdict {
                shard.phase = Phase::Finished(verdict);
                continue;
            }
            let may_start = match spec.overlap {
                _ if is_paused => false,
                Overlap::Allow => !holds.blocks(facts.number, index),
                _ => lane.take_turn(shard, facts),
            };
            shard.phase = Phase::Waiting {
                worker,
                // Clocks may have been put back since an earlier attempt.
                from: from.max(run.due),
                ready: may_start && planned,
            };
        }
    }
    if lanes.values().any(|lane| lane.must_replace) {
        stop_replaced(live, holds, definition, &lanes, deadline, context);
    }
}

fn survey_lanes(
    live: &LiveRuns,
    holds: &Holds,
    cursor: &Cursor,
    calls_from: u64,
    context: &ApplyContext,
) -> Lanes {
    let (workers, now) = (&context.workers, context.now);
    let mut lanes = Lanes::default();
    let first = live.iter().find(|run| !run.is_bulk());
    lanes.reserve(first.map_or(0, |run| run.shards.len()));
    for held in holds.all() {
        if let Some(lane) = held.lane {
            let lane = lanes.entry(lane).or_default();
            lane.attempt_running = true;
            let is_silent =
                || held.ticket.run.number >= calls_from && is_down(workers.get(held.worker));
            lane.occupy(held.since, is_silent);
        }
    }
    for run in live.iter().filter(|run| !run.is_bulk()) {
        let shards = run.shards.iter().enumerate();
        for (index, shard) in shards.filter(|(_, shard)| shard.verdict().is_none()) {
            let lane = lanes.entry(lane_of(index, shard)).or_default();
            if !shard.tries().is_empty() {
                lane.attempt_running |= is_running(shard);
                let is_silent = || run.number >= calls_from && runs_on_down_worker(shard, workers);
                // Runs that are caught up together opened before any of them was committed. So
                // they do not count as overlapping each other, and run in turn.
                lane.occupy(run.opens.max(run.committed), is_silent);
            } else if run.opens <= now && !RunFacts::of(run, cursor).never_skips(shard) {
                lane.newest = Some(run.number);
                if run.cause == Cause::Schedule {
                    lane.newest_scheduled = Some(run.number);
                }
            }
        }
    }
    lanes
}

/// Whether all that is left of the run is calls on nodes that are down, which no due time waits for.
pub(crate) fn has_only_silent_calls(run: &Run, calls_from: u64, workers: &Workers) -> bool {
    let mut unfinished = run.shards.iter().filter(|shard| shard.verdict().is_none());
    run.number >= calls_from && unfinished.all(|shard| runs_on_down_worker(shard, workers))
}

fn runs_on_down_worker(shard: &Shard, workers: &Workers) -> bool {
    let running = shard.attempts.last().filter(|_| is_claimed(shard));
    shard.awaits_in_doubt()
        || running.is_some_and(|attempt| is_down(workers.named(&attempt.worker)))
}

fn is_down(worker: Option<&Worker>) -> bool {
    worker.is_some_and(|worker| !worker.is_present())
}

impl Lane {
    /// `is_silent` reads an attempt, which is slow among thousands, so it is asked only if it matters.
    fn occupy(&mut self, since: Time, is_silent: impl FnOnce() -> bool) {
        self.busy_since = earliest(self.busy_since, since);
        if self.surely_busy_since.is_none_or(|known| since < known) && !is_silent() {
            self.surely_busy_since = Some(since);
        }
    }

    fn busy_since(&self, run: RunFacts) -> Option<Time> {
        match run.scheduled {
            true => self.surely_busy_since,
            false => self.busy_since,
        }
    }

    /// Only one shard of a lane is ready at a time. A retry keeps the lane busy for the others, and
    /// itself waits only for an attempt that may still be running.
    fn take_turn(&mut self, shard: &Shard, run: RunFacts) -> bool {
        let clear = match shard.tries().is_empty() {
            true if shard.rerun_after.is_some() => self.busy_since.is_none(),
            true => self.busy_since(run).is_none(),
            false => !self.attempt_running,
        };
        clear && !std::mem::replace(&mut self.turn_taken, true)
    }
}

impl RunFacts {
    fn of(run: &Run, cursor: &Cursor) -> RunFacts {
        RunFacts {
            number: run.number,
            opens: run.opens,
            committed: run.committed,
            scheduled: run.cause == Cause::Schedule,
            requested: match run.cause {
                Cause::Backfill { .. } => true,
                Cause::Schedule => cursor.was_requested(run.due),
                Cause::After | Cause::Manual(_) => {
                    run.step.as_ref().is_some_and(|step| step.requested)
                }
                Cause::Timer(_) => false,
            },
        }
    }

    /// A person asked for this very due time, so it waits its turn however long that takes.
    fn never_skips(self, shard: &Shard) -> bool {
        self.requested || shard.rerun_after.is_some()
    }
}

/// Why a waiting shard is skipped now, if it is. If not, `deadline` learns when it might be.
fn skip_reason(
    shard: &Shard,
    run: RunFacts,
    lane: &mut Lane,
    spec: &Spec,
    now: Time,
    deadline: &mut Deadline,
) -> Option<Reason> {
    let Phase::Waiting { worker, .. } = shard.phase else {
        return None;
    };
    if !shard.tries().is_empty() || run.never_skips(shard) {
        return None;
    }

    // First `overlap`.
    let may_skip = spec.overlap.may_skip();
    if run.opens > now {
        if lane.has_overdue || (may_skip && lane.busy_since.is_some()) {
            deadline.lower_to(run.opens);
        }
    } else if may_skip && lane.busy_since(run).is_some_and(|since| since <= run.opens) {
        if spec.overlap == Overlap::Skip || lane.newest != Some(run.number) {
            return Some(Reason::Overlap);
        }
        lane.must_replace = spec.overlap == Overlap::Replace;
    }

    // Then `grace` and `missed`.
    if !run.scheduled || spec.missed == Missed::All {
        return None;
    }
    let grace_ends = run.opens + spec.grace;
    if now <= grace_ends {
        deadline.lower_to(grace_ends + Span(1));
        return None;
    }
    let is_queued = spec.overlap == Overlap::Queue
        && run.committed <= grace_ends
        && (worker.is_some() || lane.busy_since(run).is_some());
    if is_queued && spec.action.queues_past_grace() {
        return None;
    }
    if spec.missed == Missed::Latest && lane.newest_scheduled == Some(run.number) {
        lane.has_overdue = true;
        return None;
    }

    // The shard is skipped. The reason names what kept it from starting within its grace.
    let takes_turns = spec.overlap != Overlap::Allow;
    Some(match worker {
        _ if run.committed > grace_ends => Reason::Missed,
        _ if takes_turns && lane.busy_since(run).is_some() => Reason::Overlap,
        None => Reason::NoWorker,
        Some(_) => Reason::Missed,
    })
}

/// Stops what is under way in the lanes where a newer run has come to replace it.
fn stop_replaced(
    live: &mut LiveRuns,
    holds: &Holds,
    definition: &Definition,
    lanes: &Lanes,
    deadline: &mut Deadline,
    context: &mut ApplyContext,
) {
    let is_replaced = |lane: u32| lanes.get(&lane).is_some_and(|lane| lane.must_replace);
    for held in holds.all() {
        if held.lane.is_some_and(is_replaced) {
            context.workers.request_stop(held.worker, held.ticket);
        }
    }
    for run in live.iter_mut().filter(|run| !run.is_bulk()) {
        let id = RunId {
            job: definition.id(),
            number: run.number,
        };
        for (index, shard) in run.shards.iter_mut().enumerate() {
            if is_replaced(lane_of(index, shard)) && !shard.tries().is_empty() {
                // A shard that ends here clears its lane, which the next settling must see.
                if shard.verdict().is_none() && !is_claimed(shard) {
                    deadline.lower_to(context.now);
                }
                stop(
                    id,
                    index,
                    shard,
                    Reason::Replaced,
                    &mut context.workers,
                    context.now,
                );
            }
        }
    }
}
