//! Which due times become runs, and which are skipped as missed. No other part of the leader
//! evaluates a trigger.

use std::collections::BTreeMap;
use std::sync::Arc;

use quorate_engine::{CursorPosition, Decision, Job, State};
use quorate_model::{Calendar, Missed, Placement, Span, Spec, Time, Timing, Trigger};
use quorate_schedule::Schedule;

use crate::liveness::Liveness;
use crate::placement::ShardToPlace;

/// Runs that are past their grace start this far apart, across the cluster.
const CATCH_UP_GAP: Span = Span(2);
/// A later leader may be of a version that can evaluate what this one cannot.
const BROKEN_RETRY: Span = Span::seconds(10);
/// Past this many compiled schedules, the cache starts again.
const CACHED_SCHEDULES: usize = 20_000;

#[derive(Default)]
pub(crate) struct Firing {
    schedules: Schedules,
    /// When the next run that is past its grace may start.
    catch_up: Time,
}

/// Jobs with one timing share a compiled schedule, unless their calendars differ.
#[derive(Default)]
struct Schedules {
    by_timing: BTreeMap<Timing, Vec<Compiled>>,
    count: usize,
}

struct Compiled {
    calendar: Option<Arc<Calendar>>,
    schedule: Option<Arc<Schedule>>,
}

impl Firing {
    /// Adds decisions for the jobs that are due, earliest first, up to about `limit` shards.
    pub(crate) fn plan(
        &mut self,
        state: &State,
        liveness: &mut Liveness,
        now: Time,
        limit: usize,
        decisions: &mut Vec<Decision>,
    ) {
        let mut budget = limit;
        for job in state
            .due()
            .take_while(|(time, _)| *time <= now)
            .filter_map(|(_, id)| state.job(id))
        {
            let before = decisions.len();
            self.plan_job(state, job, liveness, now, &mut budget, decisions);
            if decisions.len() == before {
                decisions.push(Decision::Wake(job.id()));
            }
            if budget == 0 || decisions.len() >= limit {
                return;
            }
        }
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
        let is_due = |cursor| match cursor {
            CursorPosition::Next(due) if job.fire_at(due) <= now => Some(due),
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
        let Some(schedule) = self.schedules.get(spec, state.calendar_of(spec)) else {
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
            if due + spec.grace < present {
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
            if *budget == 0 {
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

impl Schedules {
    fn get(&mut self, spec: &Spec, calendar: Option<&Arc<Calendar>>) -> Option<Arc<Schedule>> {
        let same = |known: &&Compiled| {
            known.calendar.as_ref().map(Arc::as_ptr) == calendar.map(Arc::as_ptr)
        };
        if let Some(known) = self
            .by_timing
            .get(&spec.timing)
            .and_then(|all| all.iter().find(same))
        {
            return known.schedule.clone();
        }
        if self.count == CACHED_SCHEDULES {
            *self = Schedules::default();
        }
        let schedule = Schedule::new(&spec.timing, calendar).ok().map(Arc::new);
        self.count += 1;
        let compiled = Compiled {
            calendar: calendar.cloned(),
            schedule: schedule.clone(),
        };
        self.by_timing
            .entry(spec.timing.clone())
            .or_default()
            .push(compiled);
        schedule
    }
}
