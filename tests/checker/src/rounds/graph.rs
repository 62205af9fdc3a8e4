//! The jobs of a pipeline, and which of their runs make a round.
//!
//! | The parents | A round is |
//! |---|---|
//! | one | each of its runs |
//! | have one schedule, or one ancestor | their shared due time |
//! | have different schedules | a due time of the slowest, with the nearest of each other. The child gets the latest |
//! | have no schedule and no shared ancestor | their next successes |
//!
//! Each schedule here is due at the multiples of a period, and no due time is halfway between two of
//! a faster one's. No child has both a parent with a schedule and one without.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeInclusive;

use quorate_api::wire::Run;
use quorate_model::{Name, Span, Spec, Time};

use super::{Act, End, Pipeline, Request};
use crate::history::Execution;
use crate::job_history::period;

pub(super) struct Graph<'a> {
    pub(super) pipeline: &'a Pipeline,
    jobs: BTreeMap<&'a str, Job<'a>>,
}

pub(super) struct Job<'a> {
    pub(super) name: &'a str,
    /// Every definition that it may have had, the first one first.
    pub(super) specs: Vec<&'a Spec>,
    pub(super) requests: Vec<&'a Request>,
    pub(super) executions: Vec<&'a Execution>,
    pub(super) ends: Vec<&'a End>,
    pub(super) runs: Vec<&'a Run>,
    /// Of the schedules of its roots, in milliseconds.
    pub(super) periods: BTreeSet<i64>,
    roots: BTreeSet<&'a str>,
    /// Its parents share neither a schedule nor an ancestor.
    pub(super) joins_next_runs: bool,
    /// An edit may have changed what its rounds are, so they are not judged.
    pub(super) is_reshaped: bool,
}

fn nearest(period: i64, time: Time) -> Time {
    Time((time.0 + period / 2).div_euclid(period) * period)
}

impl<'a> Graph<'a> {
    pub(super) fn of(pipeline: &'a Pipeline) -> Graph<'a> {
        let (history, mut jobs) = (&pipeline.history, BTreeMap::<&str, Job>::new());
        for spec in &pipeline.jobs {
            let name = &*spec.key.name;
            let requests =
                Vec::from_iter(pipeline.requests.iter().filter(|each| *each.job == *name));
            let edits = requests.iter().filter_map(|request| match &request.act {
                Act::Edit(spec) => Some(&**spec),
                _ => None,
            });
            let specs = Vec::from_iter([&**spec].into_iter().chain(edits));
            let parents = Vec::from_iter(spec.parents().iter().map(|parent| &jobs[&**parent]));
            let periods = parents.iter().flat_map(|parent| parent.periods.clone());
            let periods = BTreeSet::from_iter(periods.chain(period(spec)));
            let roots = Vec::from_iter(parents.iter().flat_map(|parent| parent.roots.clone()));
            let distinct = BTreeSet::from_iter(roots.iter().copied());
            let has_other_rounds = |edit: &&Spec| {
                (&edit.timing, edit.when, &edit.shards_from)
                    != (&spec.timing, spec.when, &spec.shards_from)
            };
            let job = Job {
                name,
                executions: (history.executions.iter())
                    .filter(|each| *each.job == *name)
                    .collect(),
                ends: pipeline
                    .ends
                    .iter()
                    .filter(|end| *end.job == *name)
                    .collect(),
                runs: history.runs.iter().filter(|run| run.job == name).collect(),
                joins_next_runs: parents.len() > 1
                    && periods.is_empty()
                    && distinct.len() == roots.len(),
                is_reshaped: specs.iter().any(has_other_rounds)
                    || parents.iter().any(|parent| parent.is_reshaped),
                roots: if parents.is_empty() {
                    [name].into()
                } else {
                    distinct
                },
                periods,
                requests,
                specs,
            };
            jobs.insert(name, job);
        }
        Graph { pipeline, jobs }
    }

    pub(super) fn jobs(&self) -> impl Iterator<Item = &Job<'a>> {
        self.jobs.values()
    }

    pub(super) fn job(&self, name: &str) -> &Job<'a> {
        &self.jobs[name]
    }

    pub(super) fn parents(&self, job: &Job<'a>) -> impl Iterator<Item = &Job<'a>> {
        job.spec()
            .parents()
            .iter()
            .map(|name: &Name| self.job(name))
    }

    /// Each parent, with its due time in the child's round of that due time.
    pub(super) fn round(&self, child: &Job<'a>, due: Time) -> Vec<(&Job<'a>, Time)> {
        let anchor = child.anchor_of(due);
        let own = |parent: &Job| anchor.and_then(|anchor| parent.due_near(anchor));
        (self
            .parents(child)
            .map(|parent| (parent, own(parent).unwrap_or(due))))
        .collect()
    }

    /// Whether its roots' schedules are all written alike.
    pub(super) fn has_one_schedule(&self, job: &Job) -> bool {
        let timings = Vec::from_iter(job.roots.iter().map(|root| &self.job(root).spec().timing));
        timings.windows(2).all(|pair| pair[0] == pair[1])
    }

    /// What people asked that may have been for the job's round of that due time.
    pub(super) fn asked_of(&self, job: &Job, due: Time) -> Vec<&'a Request> {
        // Jobs on different schedules have different due times in a round, less than a period apart.
        let periods = BTreeSet::from_iter(self.jobs().flat_map(|each| each.periods.clone()));
        let is_uneven = periods.len() > 1 || self.jobs().any(|each| each.is_reshaped);
        let slack = Span(
            periods
                .last()
                .filter(|_| is_uneven)
                .map_or(0, |most| *most as u64),
        );
        let concerns = |request: &&Request| {
            request
                .act
                .reach()
                .is_some_and(|(times, whole)| match whole {
                    true => (*times.start() - slack..=*times.end() + slack).contains(&due),
                    false => *request.job == *job.name && times.contains(&due),
                })
        };
        self.pipeline.requests.iter().filter(concerns).collect()
    }

    /// The same, with what they asked of its ancestors in that round.
    pub(super) fn asked_above(&self, job: &Job<'a>, due: Time) -> Vec<&'a Request> {
        let mut requests = self.asked_of(job, due);
        for (parent, due) in self.round(job, due) {
            match job.joins_next_runs || job.is_reshaped {
                true => requests.extend(
                    (self.pipeline.requests.iter()).filter(|each| each.act.reach().is_some()),
                ),
                false => requests.extend(self.asked_above(parent, due)),
            }
        }
        requests
    }
}

impl<'a> Job<'a> {
    pub(super) fn spec(&self) -> &'a Spec {
        self.specs[0]
    }

    pub(super) fn ever(&self, holds: impl Fn(&Spec) -> bool) -> bool {
        self.specs.iter().any(|spec| holds(spec))
    }

    /// Its due time in the round of a slower schedule's due time, or of its own slowest's.
    pub(super) fn due_near(&self, anchor: Time) -> Option<Time> {
        self.periods
            .iter()
            .map(|period| nearest(*period, anchor))
            .max()
    }

    /// The due time of its slowest schedule in that round. `None` if no schedule gives it that time.
    pub(super) fn anchor_of(&self, due: Time) -> Option<Time> {
        let anchor = nearest(*self.periods.last()?, due);
        (self.due_near(anchor) == Some(due)).then_some(anchor)
    }

    /// A skipped range stands only for the times that a schedule gives.
    pub(super) fn covers(&self, times: &RangeInclusive<Time>, due: Time) -> bool {
        *times.start() == due || (times.contains(&due) && self.anchor_of(due).is_some())
    }

    pub(super) fn runs_at(&self, due: Time) -> Vec<&'a Run> {
        let times = |run: &Run| run.scheduled_at.0..=run.through.unwrap_or(run.scheduled_at).0;
        let runs = self.runs.iter().copied();
        runs.filter(|run| self.covers(&times(run), due)).collect()
    }

    pub(super) fn run(&self, id: &str) -> Option<&'a Run> {
        self.runs.iter().copied().find(|run| run.id == id)
    }

    /// Whether a person asked by then for one of the run's shards by name, which even a success obeys.
    pub(super) fn shard_was_rerun(&self, id: &str, by: Time) -> bool {
        self.requests.iter().any(|request| {
            request.sent <= by
                && matches!(&request.act, Act::Rerun { run, shard: Some(_), .. } if run == id)
        })
    }
}
