//! A round as the API shows it.

use std::borrow::Cow;
use std::collections::BTreeMap;

use quorate_api::wire::{self, Stamp, StepState};
use quorate_engine::{Job, Refusal, RunFilter, State, WaitingRound};
use quorate_model::{JobId, Name, Reason, Round, Run, RunId, Time, Verdict, When};

use super::Graph;
use crate::view::shard_counts;

/// How many of a child's runs are read to find the one that took a parent's next run.
const SEARCHED: usize = 100;

type Runs<'a> = BTreeMap<JobId, Cow<'a, Run>>;

impl<'a> Graph<'a> {
    pub fn view(&mut self, job: &'a Job, round: Round) -> Result<wire::Round, Refusal> {
        let (jobs, members) = (self.connected(job)?, self.members(job, round));
        let own = |job: &'a Job| {
            let run = self
                .state
                .run_of_round(job, members.get(&job.id())?.round)?;
            Some((job.id(), run))
        };
        let mut runs = Runs::from_iter(jobs.iter().filter_map(|job| own(job)));
        self.add_next_runs(&jobs, &mut runs, |job| members.contains_key(&job.id()));
        let half_joined = self.add_half_joins(&jobs, &mut runs, job, round.due);
        let (mut steps, mut state) = (Vec::new(), StepState::NotRun);
        for job in jobs {
            let part = members.get(&job.id()).map(|paired| paired.round);
            let run = runs.get(&job.id()).map(|run| &**run);
            let mut step = step(self.state, job, part, run, round.due);
            if half_joined.contains(&job.id()) {
                let awaited = parents_without_next_run(self.state, job).into_iter();
                step.waits_for = awaited.map(|job| job.spec().key.name.to_string()).collect();
                step.state = StepState::Waiting;
            }
            if step.reason != Some(Reason::Parent) || job.spec().when != When::Failed {
                state = state.min(step.state);
            }
            steps.push(step);
        }
        let spec = job.spec();
        Ok(wire::Round {
            namespace: spec.key.namespace.to_string(),
            job: spec.key.name.to_string(),
            scheduled_at: Stamp(round.due),
            timezone: spec.timing.timezone.to_string(),
            state,
            steps,
        })
    }

    /// Jobs that share no due times are joined only by the runs that a child took.
    fn add_next_runs(
        &self,
        jobs: &[&'a Job],
        runs: &mut Runs<'a>,
        is_member: impl Fn(&Job) -> bool,
    ) {
        let state = self.state;
        for job in jobs.iter().filter(|job| !is_member(job)) {
            let took_one = |run: &Cow<Run>| {
                inputs(run).any(|id| runs.get(&id.job).is_some_and(|run| run.number == id.number))
            };
            if state
                .parents_of(job)
                .any(|parent| runs.contains_key(&parent.id()))
            {
                let recent = state.runs(job).before(u64::MAX, RunFilter::ALL);
                let found = recent.take(SEARCHED).find(took_one);
                runs.extend(found.map(|run| (job.id(), run)));
            }
        }
        for job in jobs.iter().rev() {
            let taken = Vec::from_iter(runs.get(&job.id()).into_iter().flat_map(|run| inputs(run)));
            for (parent, run) in taken.into_iter().filter_map(|id| state.run(id)) {
                runs.entry(parent.id()).or_insert(run);
            }
        }
    }

    /// The children that hold a run of this round, and wait for the next run of another parent.
    fn add_half_joins(
        &mut self,
        jobs: &[&'a Job],
        runs: &mut Runs<'a>,
        asked: &Job,
        due: Time,
    ) -> Vec<JobId> {
        let (state, mut found) = (self.state, Vec::new());
        for job in jobs {
            if runs.contains_key(&job.id()) || !self.is_half_joined(job) {
                continue;
            }
            let held = job.rounds().into_iter().flat_map(|all| all.next_runs());
            let held = Vec::from_iter(held.filter_map(|id| state.run(id)));
            let is_shown = held.iter().any(|(parent, run)| {
                (runs.get(&parent.id())).is_some_and(|shown| shown.number == run.number)
            });
            if is_shown || (job.id() == asked.id() && held.iter().all(|(_, run)| run.due <= due)) {
                found.push(job.id());
                for (parent, run) in held {
                    runs.entry(parent.id()).or_insert(run);
                }
            }
        }
        found
    }
}

pub(crate) fn parents_without_next_run<'a>(state: &'a State, job: &'a Job) -> Vec<&'a Job> {
    let has_next = |parent: &Job| job.rounds().is_some_and(|all| all.has_next_of(parent.id()));
    let parents = state.parents_of(job);
    parents.filter(|parent| !has_next(parent)).collect()
}

fn inputs(run: &Run) -> impl Iterator<Item = RunId> {
    let inputs = run.step.iter().flat_map(|step| &step.inputs);
    inputs.filter_map(|input| {
        let (job, (number, _)) = (input.parent, input.run?);
        Some(RunId { job, number })
    })
}

/// The parents that have not ended, or whose next runs have not come.
pub(crate) fn awaited_parents(state: &State, job: &Job, waiting: &WaitingRound) -> Vec<Name> {
    let has_next = |parent| job.rounds().is_some_and(|all| all.has_next_of(parent));
    let awaited = (waiting.parents.iter())
        .filter(|each| !each.standing.has_ended() && (each.due.is_some() || !has_next(each.job)));
    let name = |id| Some(state.job(id)?.spec().key.name.clone());
    awaited.filter_map(|each| name(each.job)).collect()
}

fn step(
    state: &State,
    job: &Job,
    part: Option<Round>,
    run: Option<&Run>,
    due: Time,
) -> wire::RoundStep {
    let is_waiting = part.is_some_and(|round| job.awaits(round));
    let waiting = part.and_then(|round| job.rounds()?.get(round));
    let waits_for = waiting.map(|waiting| awaited_parents(state, job, waiting));
    let names = |names: &[Name]| names.iter().map(Name::to_string).collect();
    // While it waits for a new turn, an earlier run is only history.
    let current = run.filter(|_| !is_waiting);
    wire::RoundStep {
        job: job.spec().key.name.to_string(),
        scheduled_at: Stamp(
            (part.map(|round| round.due).or(run.map(|run| run.due))).unwrap_or(due),
        ),
        run: run.map(|run| job.run_id(run).to_string()),
        state: match is_waiting {
            true => StepState::Waiting,
            false => run.map_or(StepState::NotRun, |run| run.state().into()),
        },
        reason: current.and_then(Run::verdict).and_then(Verdict::reason),
        after: names(job.spec().parents()),
        waits_for: names(&waits_for.unwrap_or_default()),
        started_at: current.and_then(Run::started_at).map(Stamp),
        finished_at: current.and_then(Run::finished_at).map(Stamp),
        shard_counts: current
            .filter(|run| !run.is_placeholder())
            .map(shard_counts),
    }
}
