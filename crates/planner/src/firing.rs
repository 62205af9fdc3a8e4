//! Which due times become runs, and which are skipped as missed. No other part of the leader
//! evaluates a trigger.
//!
//! While more is due than a batch holds, a job that is behind gets one run at a time. What it is owed
//! beyond that stays in its cursor, where it costs nothing until it is fired or missed.

use std::collections::BTreeSet;

use quorate_engine::{CursorPosition, Decision, Job, Next, ReadAhead, State};
use quorate_model::{Missed, Placement, Recurrence, Span, Time, Trigger};
use quorate_schedule::Schedule;

use crate::liveness::Liveness;
use crate::placement::ShardToPlace;
use crate::precedence::quiet_jobs;
use crate::rounds::Graph;
use crate::schedules::Schedules;

/// Runs that are past their grace start this far apart, across the cluster.
const CATCH_UP_GAP: Span = Span(2);
/// A leader that has planned nothing for this long was not running.
const LONGEST_PAUSE: Span = Span::seconds(2);
/// A run is surely offered within this time of its firing, however busy the cluster is.
const TIME_TO_START: Span = Span::seconds(1);
/// When firing is this far behind, the cluster is overloaded, and batches shrink to this many shards.
const OVERLOAD_LAG: Span = Span::seconds(1);
const OVERLOAD_BATCH: usize = 512;
/// Where each commit is slow, small batches would only fire less, so they keep up this rate.
const OVERLOAD_SHARDS_PER_MS: usize = 10;
/// A later leader may be of a version that can evaluate what this one cannot.
const BROKEN_RETRY: Span = Span::seconds(10);
/// The most notices, or recurring timers, that one job gets answers for in a batch.
const ANSWERS_PER_JOB: usize = 1024;
/// That many of those answers are as much work as one firing.
const ANSWERS_PER_FIRING: usize = 4;

#[derive(Default)]
pub(crate) struct Firing {
    schedules: Schedules,
    /// When the next run that is past its grace may start.
    catch_up: Time,
    last_planned: Time,
    /// What was due before this was missed for want of a leader.
    running_since: Time,
    /// The last batch had no room for all that was due.
    is_behind: bool,
    /// The jobs that came due up to this time have had their chance to go first.
    sorted_through: Time,
}

impl Firing {
    /// Adds decisions for the jobs that are due, earliest first, up to about `limit` shards.
    pub(crate) fn plan(
        &mut self,
        state: &State,
        liveness: &mut Liveness,
        now: Time,
        mut limit: usize,
        decisions: &mut Vec<Decision>,
    ) {
        let last_took = now - std::mem::replace(&mut self.last_planned, now);
        if last_took > LONGEST_PAUSE {
            self.running_since = now;
        }
        let mut first = BTreeSet::new();
        if self.is_behind {
            let since = std::mem::replace(&mut self.sorted_through, now);
            let quiet_shards;
            (first, quiet_shards) = quiet_jobs(state, since, now, limit / 2);
            // A quiet job's firing and its claim each wait for the batches ahead of them.
            if (state.due().next()).is_some_and(|(time, _)| now - time > OVERLOAD_LAG) {
                let least = (last_took.0 as usize).saturating_mul(OVERLOAD_SHARDS_PER_MS);
                limit = limit.min(quiet_shards.saturating_add(least.max(OVERLOAD_BATCH)));
            }
        }
        let due = state.due().take_while(|(time, _)| *time <= now);
        let rest = due.map(|(_, id)| id).filter(|id| !first.contains(id));
        // Each job takes some of the budget, so no more than this fit.
        let jobs = Vec::from_iter(first.iter().copied().chain(rest).take(limit));
        let (mut budget, mut ahead) = (limit, ReadAhead::of(jobs.iter().copied()));
        for job in jobs.into_iter().filter_map(|id| state.job(id)) {
            ahead.reach(job.id(), state);
            let (before, budget_before) = (decisions.len(), budget);
            self.plan_job(state, job, liveness, now, &mut budget, decisions);
            let answers = self.plan_rounds(state, job, decisions)
                + self.plan_recurrences(state, job, now, decisions);
            budget = budget.saturating_sub(answers.div_ceil(ANSWERS_PER_FIRING));
            if decisions.len() == before {
                decisions.push(Decision::Wake(job.id()));
            }
            // A skip beside a firing takes no more, or batches would halve once `grace` runs out.
            budget = budget.min(budget_before - 1);
            if budget == 0 {
                self.is_behind = true;
                return;
            }
        }
        // One run for each job may fit where all that they are owed does not.
        let owes_more = |decision: &Decision| matches!(decision, Decision::Fire { next: CursorPosition::Next(next), .. } if *next <= now);
        self.is_behind &= decisions.iter().filter(|each| owes_more(each)).count() > limit / 16;
        self.sorted_through = now;
    }

    /// Gives how many notices it has paired.
    fn plan_rounds(&mut self, state: &State, job: &Job, decisions: &mut Vec<Decision>) -> usize {
        let Some((first, notices)) = job.rounds().map(|rounds| rounds.inbox()) else {
            return 0;
        };
        let mut graph = Graph::with_schedules(state, std::mem::take(&mut self.schedules));
        let notices = notices.take(ANSWERS_PER_JOB);
        let pairings = Vec::from_iter(notices.map(|notice| graph.pair(job, notice)));
        self.schedules = graph.into_schedules();
        let count = pairings.len();
        decisions.extend((count > 0).then(|| Decision::Pair {
            job: job.id(),
            revision: job.definition().revision(),
            first,
            pairings,
        }));
        count
    }

    /// Gives how many timers it has found next times for. Due times that have passed are left out.
    fn plan_recurrences(
        &mut self,
        state: &State,
        job: &Job,
        now: Time,
        decisions: &mut Vec<Decision>,
    ) -> usize {
        if job.timers().first_lapsed().is_none_or(|time| time > now) {
            return 0;
        }
        let next = |recurrence: &Recurrence| match self.schedules.get(&recurrence.timing(), None) {
            Some(schedule) => schedule.next(now).map_or(Next::Never, Next::At),
            None => Next::Unknown,
        };
        let times = (job.timers()).next_times(state.store(), (now, ANSWERS_PER_JOB), next);
        let (job, count) = (job.id(), times.len());
        decisions.push(Decision::Recur { job, times });
        count
    }

    fn plan_job(
        &mut self,
        state: &State,
        job: &Job,
        liveness: &mut Liveness,
        now: Time,
        budget: &mut usize,
        decisions: &mut Vec<Decision>,
    ) {
        let may_fire = state.window_over(&job.spec().key.namespace).is_none();
        let is_due = |cursor| match cursor {
            CursorPosition::Next(due) if may_fire && job.fire_at(due) <= now => Some(due),
            _ => None,
        };
        let mut cursor = job.cursor().position();
        let from = match cursor {
            CursorPosition::PlanFrom(time) => time,
            CursorPosition::Broken { from, retry } if retry <= now => from,
            _ => match is_due(cursor) {
                Some(due) => due - Span(1),
                None => return,
            },
        };
        let (id, revision, spec) = (job.id(), job.definition().revision(), &**job.spec());
        let mut advance = |cursor: &mut CursorPosition, to, missed| {
            decisions.push(Decision::Advance {
                job: id,
                revision,
                from: std::mem::replace(cursor, to),
                to,
                missed,
            });
        };
        // One job that cannot be evaluated is set aside, and the others go on.
        let Some(schedule) = self.schedules.get(&spec.timing, state.calendar_of(spec)) else {
            return advance(
                &mut cursor,
                CursorPosition::Broken {
                    from,
                    retry: now + BROKEN_RETRY,
                },
                None,
            );
        };
        let first_after = |time| {
            schedule
                .next(time)
                .map_or(CursorPosition::Idle, CursorPosition::Next)
        };
        let following = |due| match spec.timing.trigger {
            Trigger::Delay(_) => CursorPosition::AfterRun,
            _ => first_after(due),
        };
        if is_due(cursor).is_none() {
            advance(&mut cursor, first_after(from), None);
        }
        // Due times do not include the job's jitter, so it is taken off the time that they are compared with.
        let present = now - spec.offset();
        if let Some(missed @ (through, _)) =
            is_due(cursor).and_then(|due| missed_range(job, &schedule, due, present))
        {
            advance(&mut cursor, following(through), Some(missed));
        }
        let mut turn = job.live_runs().last_number();
        while let Some(due) = is_due(cursor) {
            turn += 1;
            cursor = following(due);
            let mut start_delay = Span::ZERO;
            let is_catch_up = || {
                due < self.running_since
                    || job.cursor().was_requested(due)
                    || state.past_window_over(&spec.key.namespace, due).is_some()
            };
            if due + spec.grace < present && is_catch_up() {
                start_delay = self.catch_up - now;
                self.catch_up = now + start_delay + CATCH_UP_GAP;
            }
            // With `every`, apply makes a shard for each worker that it expects.
            let shards = if spec.placement == Placement::Every {
                0
            } else {
                spec.shards.count()
            };
            let candidates = liveness.candidates(state, spec);
            let to_place = (0..shards).map(|shard| ShardToPlace {
                job,
                index: shard,
                turn,
                timer: None,
            });
            let workers = to_place
                .map(|shard| liveness.place(state, &candidates, shard, |_| true))
                .collect();
            decisions.push(Decision::Fire {
                job: id,
                revision,
                due,
                next: cursor,
                start_delay,
                workers,
            });
            let width = match shards {
                0 => state.expected_workers(spec).count().max(1),
                shards => shards as usize,
            };
            *budget = budget.saturating_sub(width);
            let may_be_skipped =
                spec.missed == Missed::Skip && due + spec.grace < present + TIME_TO_START;
            if *budget == 0 || (self.is_behind && !may_be_skipped) {
                return;
            }
        }
    }
}

/// The last of the due times from `due` on that get no run, and their count, if there are any.
fn missed_range(job: &Job, schedule: &Schedule, due: Time, present: Time) -> Option<(Time, u64)> {
    let spec = job.spec();
    let count_through = |time: Time| match spec.timing.trigger {
        _ if time < due => 0,
        Trigger::Delay(_) => 1,
        _ => 1 + schedule.count(due, time),
    };
    let owed = count_through(present);
    let late = count_through(present - spec.grace - Span(1));
    let by_policy = match spec.missed {
        _ if job.cursor().was_requested(due) => 0,
        Missed::Skip => late,
        Missed::Latest => late.min(owed.saturating_sub(1)),
        Missed::All => 0,
    };
    match by_policy.max(owed.saturating_sub(job.run_capacity() as u64)) {
        0 => None,
        1 => Some((due, 1)),
        count => Some((schedule.nth(due, count - 1)?, count)),
    }
}
