//! All jobs at a glance, from one pass over the state, so that every node gives the same answer.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use axum::{Extension, Json};
use quorate_api::wire::{JobCounts, Lateness, Overview, Stamp, Step};
use quorate_engine::{Job, Upcoming};
use quorate_model::{Cause, Run, RunState, Span, Time, limits};

use super::summary::Health;
use crate::server::api::context::{Authorized, Reply};
use crate::server::api::error::Error;
use crate::server::cluster::wall_clock;

const STEPS: u64 = 60;
const WINDOW: Span = Span::hours(1);
const TROUBLED: usize = 12;
const UPCOMING: usize = 8;

/// What is failing or late, what fires next, and series of runs and their lateness
#[utoipa::path(get, path = "/v1/overview", tag = "jobs",
    params(("window" = Option<String>, Query, description = "How far back the series go, from `1m` to `30d`; `1h` by default.")),
    responses((status = 200, body = Overview)))]
pub(super) async fn get_overview(Extension(context): Authorized) -> Reply<Overview> {
    context
        .read(|context, state| {
            let (now, window) = (wall_clock(), context.query.get("window")?.unwrap_or(WINDOW));
            let (least, most) = (limits::SHORTEST_WINDOW, limits::LONGEST_WINDOW);
            if !(least..=most).contains(&window) {
                let fault = format!("{window} is not from {least} to {most}");
                return Err(Error::invalid("window", fault));
            }
            let (mut counts, mut series) = (JobCounts::default(), Series::new(now, window));
            let (mut troubled, mut upcoming) = (BTreeMap::new(), BTreeMap::new());
            for job in state.jobs_in(context.namespaces_or_all()?.as_ref(), None) {
                let health = Health::of(job, now);
                health.add_to(&mut counts);
                series.add(job);
                if let Some(symptom) = health.symptom {
                    let place = (symptom.trouble, Reverse(symptom.at), job.id());
                    keep_first(&mut troubled, TROUBLED, place, job);
                }
                if let Upcoming::At(due) = job.upcoming(now) {
                    keep_first(&mut upcoming, UPCOMING, (due, job.id()), job);
                }
            }
            let summary = |job| Health::of(job, now).summary(state, now);
            Ok(Json(Overview {
                now: Stamp(now),
                counts,
                troubled: troubled.into_values().map(summary).collect(),
                upcoming: upcoming.into_values().map(summary).collect(),
                step_ms: series.step.0,
                incomplete_through: series.dropped.filter(|at| *at >= series.from).map(Stamp),
                series: series.finish(),
            }))
        })
        .await
}

fn keep_first<P: Ord, T>(first: &mut BTreeMap<P, T>, most: usize, place: P, item: T) {
    first.insert(place, item);
    if first.len() > most {
        first.pop_last();
    }
}

struct Series {
    from: Time,
    now: Time,
    step: Span,
    /// Each with how late its scheduled runs started.
    steps: Vec<(Step, Vec<u64>)>,
    dropped: Option<Time>,
}

impl Series {
    /// Steps start at multiples of their length, so that a chart holds still between two calls.
    fn new(now: Time, window: Span) -> Series {
        let step = Span(window.0 / STEPS);
        let from = now - Span(now.0.unsigned_abs() % step.0 + (STEPS - 1) * step.0);
        let empty = |index| Step {
            from: Stamp(from + Span(index * step.0)),
            succeeded: 0,
            failed: 0,
            skipped: 0,
            unfinished: 0,
            lateness: None,
        };
        Series {
            from,
            now,
            step,
            steps: (0..STEPS).map(|index| (empty(index), Vec::new())).collect(),
            dropped: None,
        }
    }

    fn add(&mut self, job: &Job) {
        self.dropped = self.dropped.max(job.history().runs_evicted_through());
        // Runs are numbered as they are committed, and jitter opens one that much later.
        let earliest = self.from - job.spec().timing.jitter - self.step;
        let runs = job.runs_before(u64::MAX);
        for run in runs.take_while(|run| run.committed.max(run.through()) >= earliest) {
            match &run.skipped_range {
                Some(skipped_range) => self.spread(
                    run.due,
                    skipped_range.through,
                    skipped_range.count.unwrap_or(1),
                ),
                None if (self.from..=self.now).contains(&run.opens) => self.count(run),
                None => {}
            }
        }
    }

    fn count(&mut self, run: &Run) {
        let (step, lateness) = &mut self.steps[((run.opens - self.from).0 / self.step.0) as usize];
        *match run.state() {
            RunState::Succeeded => &mut step.succeeded,
            RunState::Failed | RunState::Lost => &mut step.failed,
            RunState::Skipped | RunState::Cancelled => &mut step.skipped,
            RunState::Pending | RunState::Running => &mut step.unfinished,
        } += 1;
        if run.cause == Cause::Schedule {
            lateness.extend(run.started_at().map(|started| (started - run.opens).0));
        }
    }

    /// A skipped range keeps only its ends, so its due times are taken to lie evenly between them.
    fn spread(&mut self, first: Time, last: Time, count: u64) {
        let before = |time: Time| match time {
            _ if time <= first => 0,
            _ if time > last => count,
            _ => (u128::from((time - first).0) * u128::from(count.saturating_sub(1)))
                .div_ceil(u128::from((last - first).0)) as u64,
        };
        for (step, _) in &mut self.steps {
            step.skipped += before(step.from.0 + self.step) - before(step.from.0);
        }
    }

    fn finish(self) -> Vec<Step> {
        let summed = |(step, mut lateness): (Step, Vec<u64>)| {
            lateness.sort_unstable();
            Step {
                lateness: lateness.last().map(|worst| Lateness {
                    median_ms: lateness[(lateness.len() - 1) / 2],
                    worst_ms: *worst,
                }),
                ..step
            }
        };
        self.steps.into_iter().map(summed).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn skipped(first: i64, last: i64, count: u64) -> Vec<u64> {
        let mut series = Series::new(Time(119_500), Span::seconds(60));
        series.spread(Time(first), Time(last), count);
        series.finish().iter().map(|step| step.skipped).collect()
    }

    #[test]
    fn a_stretch_counts_each_due_time_in_its_own_step() {
        assert_eq!(skipped(60_000, 64_000, 3)[..6], [1, 0, 1, 0, 1, 0]);
        assert_eq!(skipped(61_500, 61_500, 1)[..3], [0, 1, 0]);
        assert_eq!(skipped(0, 119_000, 120), [1; 60]);
        assert_eq!(skipped(0, 59_999, 120), [0; 60]);
    }
}
