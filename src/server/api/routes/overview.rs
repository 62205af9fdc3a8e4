//! All jobs at a glance, from one pass over the state, so that every node gives the same answer.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use axum::{Extension, Json};
use quorate_api::wire::{JobCounts, Lateness, Overview, Stamp, Step};
use quorate_engine::{Job, Period, RunTotals, SkippedTimes, State, Upcoming};
use quorate_model::{Span, Time, limits};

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
            let namespace = context.namespaces_or_all()?;
            series.add_finished(state, namespace.as_deref());
            for job in state.jobs_in(namespace.as_ref(), None) {
                let health = Health::of(state, job, now);
                health.add_to(&mut counts);
                series.add_unfinished(job);
                if let Some(symptom) = &health.symptom {
                    let place = (symptom.trouble, Reverse(symptom.at), job.id());
                    keep_first(&mut troubled, TROUBLED, place, job);
                }
                if let Upcoming::At(due) = job.upcoming(now) {
                    let is_stopped = state.window_over(&job.spec().key.namespace).is_some();
                    keep_first(&mut upcoming, UPCOMING, (is_stopped, due, job.id()), job);
                }
            }
            let summary = |job| Health::of(state, job, now).summary(state, now);
            Ok(Json(Overview {
                now: Stamp(now),
                counts,
                troubled: troubled.into_values().map(summary).collect(),
                upcoming: upcoming.into_values().map(summary).collect(),
                step_ms: series.step.0,
                incomplete_through: state
                    .totals_incomplete_through()
                    .filter(|at| *at >= series.from)
                    .map(Stamp),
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
    period: Period,
    /// Each with its count of unfinished runs.
    steps: Vec<(RunTotals, u64)>,
}

impl Series {
    /// A step is a whole number of the totals' periods. Steps start at multiples of their length, so
    /// that a chart holds still between two calls.
    fn new(now: Time, window: Span) -> Series {
        let step = window.0 / STEPS;
        let fits = |period: &Period| step.is_multiple_of(period.length().0);
        let is_kept = |period: &Period| window + window <= period.keep() || *period == Period::Hour;
        let kept = Period::ALL.into_iter().filter(is_kept);
        let period = (kept.clone().rfind(fits).or(kept.min())).unwrap_or(Period::Hour);
        let step = Span(step.next_multiple_of(period.length().0));
        let count = window.0.div_ceil(step.0).min(STEPS);
        Series {
            from: now - Span(now.0.unsigned_abs() % step.0 + (count - 1) * step.0),
            now,
            step,
            period,
            steps: vec![Default::default(); count as usize],
        }
    }

    fn add_finished(&mut self, state: &State, namespace: Option<&str>) {
        for (time, tally) in state.totals(self.period, self.from, namespace) {
            if let Some((step, _)) = self.step_at(time) {
                step.add(&tally);
            }
        }
        for times in state.skipped_times(self.from, namespace) {
            self.spread(times);
        }
    }

    fn add_unfinished(&mut self, job: &Job) {
        for run in job.live_runs() {
            if let Some((step, unfinished)) = self.step_at(run.opens) {
                step.count(run, 1);
                *unfinished += 1;
            }
        }
    }

    fn step_at(&mut self, time: Time) -> Option<&mut (RunTotals, u64)> {
        let index = (self.from..=self.now)
            .contains(&time)
            .then(|| (time - self.from).0 / self.step.0);
        self.steps.get_mut(index? as usize)
    }

    /// A skipped range keeps only its ends, so its due times are taken to lie evenly between them.
    fn spread(
        &mut self,
        SkippedTimes {
            first,
            last,
            count,
            jobs,
        }: SkippedTimes,
    ) {
        let before = |time: Time| match time {
            _ if time <= first => 0,
            _ if time > last => count,
            _ => (u128::from((time - first).0) * u128::from(count.saturating_sub(1)))
                .div_ceil(u128::from((last - first).0)) as u64,
        };
        for (from, (step, _)) in self.starts().zip(&mut self.steps) {
            step.skipped += (jobs * (before(from + self.step) - before(from))) as i64;
        }
    }

    fn starts(&self) -> impl Iterator<Item = Time> + use<> {
        let (from, step) = (self.from, self.step);
        (0..).map(move |index| from + Span(index * step.0))
    }

    fn finish(self) -> Vec<Step> {
        let shown = |count: i64| count.max(0) as u64;
        let step = |(from, (tally, unfinished)): (Time, (RunTotals, u64))| Step {
            from: Stamp(from),
            succeeded: shown(tally.succeeded),
            failed: shown(tally.failed),
            skipped: shown(tally.skipped),
            unfinished,
            lateness: tally.lateness().map(|(median, worst)| Lateness {
                median_ms: median.0,
                worst_ms: worst.0,
            }),
        };
        self.starts().zip(self.steps).map(step).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn skipped(first: i64, last: i64, count: u64) -> Vec<u64> {
        let mut series = Series::new(Time(119_500), Span::seconds(60));
        let (first, last) = (Time(first), Time(last));
        series.spread(SkippedTimes {
            first,
            last,
            count,
            jobs: 1,
        });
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
