//! `overlap`, `grace` and `missed`. The shards of one index, across a job's runs, stand in a lane;
//! lanes never wait for each other. Timers' runs stand in none.

use std::collections::BTreeMap;

use quorate_model::{
    Cause, JobId, Missed, Overlap, Phase, Reason, Run, RunId, Shard, Span, Spec, Ticket, Time,
    Verdict,
};

use super::job::{end_waiting, hasten, is_untouched};
use super::{Cursor, Job, Surroundings};

#[derive(Default)]
struct Lane {
    /// Since when a shard has been under way here: running, held, or between two attempts.
    busy_since: Option<Time>,
    /// An attempt is, or may be, running.
    occupied: bool,
    /// The newest runs that are due and have not started, of any cause and of the schedule.
    newest: Option<u64>,
    newest_scheduled: Option<u64>,
    /// An earlier shard has the next turn.
    taken: bool,
    /// A shard past its grace waits here, until a newer one is due.
    overdue: bool,
    replace: bool,
}

/// What a run's shards need to know of it.
#[derive(Clone, Copy)]
struct Place {
    number: u64,
    opens: Time,
    committed: Time,
    scheduled: bool,
    asked_for: bool,
}

pub(super) fn lane_of(index: usize, shard: &Shard) -> u32 {
    shard.pinned.map_or(index as u32, |worker| worker.0)
}

impl Job {
    /// Skips what the policies skip, and marks the shards that may start.
    pub(super) fn line_up(&mut self, around: &mut Surroundings) {
        let now = around.now;
        if self.paused.is_some() {
            for run in self.live.iter_mut().filter(|run| is_untouched(run)) {
                end_waiting(run, Verdict::Skipped(Reason::Paused));
            }
        }
        let waits = |shard: &Shard| matches!(shard.phase, Phase::Waiting { .. });
        if !self
            .live
            .iter()
            .any(|run| run.timer().is_none() && run.shards.iter().any(waits))
        {
            return;
        }
        let mut lanes = self.survey(now);
        // A claim's hold depends on the next due time, which is one commit away.
        let planned = !matches!(self.cursor, Cursor::PlanFrom(_));
        let spec = &*self.spec;
        for run in self.live.iter_mut().filter(|run| run.timer().is_none()) {
            let place = Place::of(run, self.owed_before);
            for (index, shard) in run.shards.iter_mut().enumerate() {
                let Phase::Waiting { worker, from, .. } = shard.phase else {
                    continue;
                };
                let lane = lanes.entry(lane_of(index, shard)).or_default();
                let ending = abandoned(shard, spec, around, &mut self.deadline).or_else(|| {
                    skipped(shard, place, lane, spec, now, &mut self.deadline).map(Verdict::Skipped)
                });
                if let Some(verdict) = ending {
                    shard.phase = Phase::Finished(verdict);
                    continue;
                }
                let free = if spec.overlap == Overlap::Allow {
                    !self.holds.iter().any(|held| {
                        (held.ticket.run.number, held.ticket.shard) == (place.number, index as u32)
                    })
                } else if shard.tries().is_empty() {
                    lane.busy_since.is_none() && !std::mem::replace(&mut lane.taken, true)
                } else {
                    !lane.occupied && !std::mem::replace(&mut lane.taken, true)
                };
                shard.phase = Phase::Waiting {
                    worker,
                    // Clocks may have been put back since an earlier attempt.
                    from: from.max(run.due),
                    ready: free && planned,
                };
            }
        }
        if lanes.values().any(|lane| lane.replace) {
            self.replace(&lanes, around);
        }
    }

    fn survey(&self, now: Time) -> BTreeMap<u32, Lane> {
        let mut lanes = BTreeMap::<u32, Lane>::new();
        for held in &self.holds {
            if let Some(lane) = held.lane {
                let lane = lanes.entry(lane).or_default();
                lane.occupied = true;
                hasten(&mut lane.busy_since, held.since);
            }
        }
        for run in self.live.iter().filter(|run| run.timer().is_none()) {
            for (index, shard) in run
                .shards
                .iter()
                .enumerate()
                .filter(|(_, shard)| shard.verdict().is_none())
            {
                let lane = lanes.entry(lane_of(index, shard)).or_default();
                if !shard.tries().is_empty() {
                    lane.occupied |= matches!(shard.phase, Phase::Running { .. });
                    // Runs caught up together were all due before this, and so do not overlap it.
                    hasten(&mut lane.busy_since, run.opens.max(run.committed));
                } else if run.opens <= now && !Place::of(run, self.owed_before).exempts(shard) {
                    lane.newest = Some(run.number);
                    if run.cause == Cause::Schedule {
                        lane.newest_scheduled = Some(run.number);
                    }
                }
            }
        }
        lanes
    }

    /// Ends what is under way in the lanes where a newer run has come to replace it.
    fn replace(&mut self, lanes: &BTreeMap<u32, Lane>, around: &mut Surroundings) {
        let replaced = |lane: u32| lanes.get(&lane).is_some_and(|lane| lane.replace);
        for held in self
            .holds
            .iter()
            .filter(|held| held.lane.is_some_and(replaced))
        {
            around.workers.stop(held.worker, held.ticket);
        }
        for run in self.live.iter_mut().filter(|run| run.timer().is_none()) {
            for (index, shard) in run.shards.iter_mut().enumerate() {
                if replaced(lane_of(index, shard)) && !shard.tries().is_empty() {
                    // A retry that ends here frees its lane, which the next settling must see.
                    if matches!(shard.phase, Phase::Waiting { .. }) {
                        hasten(&mut self.deadline, around.now);
                    }
                    stop_shard(self.id, run.number, index, shard, Reason::Replaced, around);
                }
            }
        }
    }
}

impl Place {
    fn of(run: &Run, owed_before: Time) -> Place {
        Place {
            number: run.number,
            opens: run.opens,
            committed: run.committed,
            scheduled: run.cause == Cause::Schedule,
            asked_for: match run.cause {
                Cause::Backfill { .. } => true,
                Cause::Schedule => run.due < owed_before,
                _ => false,
            },
        }
    }

    /// A person asked for this very due time, so it waits its turn and is never skipped.
    fn exempts(self, shard: &Shard) -> bool {
        self.asked_for || shard.rerun_after.is_some()
    }
}

/// Why a waiting shard is skipped now, if it is. If not, `deadline` learns when it might be.
fn skipped(
    shard: &Shard,
    place: Place,
    lane: &mut Lane,
    spec: &Spec,
    now: Time,
    deadline: &mut Option<Time>,
) -> Option<Reason> {
    let Phase::Waiting { worker, ready, .. } = shard.phase else {
        return None;
    };
    if !shard.tries().is_empty() || place.exempts(shard) {
        return None;
    }
    let minds_overlap = spec.overlap.may_skip();
    if place.opens > now {
        if lane.overdue || (minds_overlap && lane.busy_since.is_some()) {
            hasten(deadline, place.opens);
        }
    } else if minds_overlap && lane.busy_since.is_some_and(|since| since <= place.opens) {
        if spec.overlap == Overlap::Skip || lane.newest != Some(place.number) {
            return Some(Reason::Overlap);
        }
        lane.replace = spec.overlap == Overlap::Replace;
    }
    if !place.scheduled || spec.missed == Missed::All {
        return None;
    }
    let last_chance = place.opens + spec.grace;
    if now <= last_chance {
        hasten(deadline, last_chance + Span(1));
        return None;
    }
    if spec.missed == Missed::Latest && lane.newest_scheduled == Some(place.number) {
        lane.overdue = true;
        return None;
    }
    let in_line = spec.overlap != Overlap::Allow;
    Some(match worker {
        _ if place.committed > last_chance => Reason::Missed,
        _ if in_line && lane.busy_since.is_some() => Reason::Overlap,
        None => Reason::NoWorker,
        Some(_) if in_line && !ready && place.committed < now => Reason::Overlap,
        Some(_) => Reason::Missed,
    })
}

/// How a shard ends that is pinned to a worker which has stayed away past the job's grace.
pub(super) fn abandoned(
    shard: &Shard,
    spec: &Spec,
    around: &Surroundings,
    deadline: &mut Option<Time>,
) -> Option<Verdict> {
    let (Some(pinned), Phase::Waiting { from, .. }) = (shard.pinned, shard.phase) else {
        return None;
    };
    if around.now <= from + spec.grace {
        hasten(deadline, from + spec.grace + Span(1));
        return None;
    }
    if around
        .workers
        .get(pinned)
        .is_some_and(|worker| worker.serves(spec))
    {
        return None;
    }
    let last = shard.tries().last().and_then(|attempt| attempt.verdict);
    Some(last.map_or(Verdict::Skipped(Reason::NoWorker), |(verdict, _)| verdict))
}

/// Cancels a shard that waits, or tells its worker to end it.
pub(super) fn stop_shard(
    job: JobId,
    number: u64,
    index: usize,
    shard: &mut Shard,
    reason: Reason,
    around: &mut Surroundings,
) {
    match (&mut shard.phase, shard.attempts.last()) {
        (Phase::Waiting { .. }, _) => shard.phase = Phase::Finished(Verdict::Cancelled(reason)),
        (Phase::Running { stop: stop @ None }, Some(attempt)) => {
            *stop = Some(reason);
            let ticket = Ticket {
                run: RunId { job, number },
                shard: index as u32,
                attempt: shard.attempts.len() as u32,
            };
            if let Some(worker) = around
                .workers
                .named(&attempt.worker)
                .map(|worker| worker.id)
            {
                around.workers.stop(worker, ticket);
            }
        }
        _ => {}
    }
}
