//! Every job's part in one round, and the requests that act on them all.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;

use quorate_engine::{Job, PairedRound, Refusal, RoundAct, RoundRequest, RoundSteps};
use quorate_model::{JobId, Round, Time, limits};

use super::Graph;

/// The jobs that have a part in one round.
pub(super) type Members = BTreeMap<JobId, PairedRound>;

impl<'a> Graph<'a> {
    /// The request for these rounds of a job: with `whole`, of every job that has a part in them.
    pub fn request(
        &mut self,
        job: &'a Job,
        rounds: &[Round],
        act: RoundAct,
        whole: bool,
    ) -> Result<RoundRequest, Refusal> {
        let is_trigger = matches!(act, RoundAct::Trigger { .. });
        let jobs = if whole {
            self.connected(job)?
        } else {
            vec![job]
        };
        let (count, most) = (jobs.len() * rounds.len(), limits::STEPS_PER_REQUEST);
        if count > most {
            return Err(Refusal::TooLarge(format!(
                "that is {} due times of {} jobs, and one request takes at most {most} steps",
                rounds.len(),
                jobs.len()
            )));
        }
        let mut steps = BTreeMap::<JobId, BTreeMap<Round, PairedRound>>::new();
        for round in rounds {
            let mut members = match whole {
                true => self.members(job, *round),
                false => Members::from([(job.id(), self.part_of(job, *round))]),
            };
            if is_trigger && whole && !self.is_complete(&members, &jobs) {
                members = self.all_at(&jobs, round.due);
            }
            for (id, paired) in members {
                steps.entry(id).or_default().insert(paired.round, paired);
            }
        }
        let origin = rounds.first().and_then(|round| round.origin);
        let jobs = jobs.into_iter().filter_map(|job| {
            Some(RoundSteps {
                job: job.id(),
                revision: job.definition().revision(),
                is_first: job.spec().parents().is_empty()
                    || (is_trigger && !whole)
                    || origin.is_some_and(|origin| origin.run.job == job.id()),
                rounds: steps.remove(&job.id())?.into_values().collect(),
            })
        });
        let jobs = jobs.collect();
        Ok(RoundRequest { act, jobs })
    }

    /// Whether every job has a part, and a due time for each of its parents.
    fn is_complete(&self, members: &Members, jobs: &[&Job]) -> bool {
        let mut parents = members.values().flat_map(|paired| &paired.parents);
        members.len() == jobs.len() && parents.all(Option::is_some)
    }

    /// A round that no schedule has, in which every job has one due time.
    fn all_at(&self, jobs: &[&Job], due: Time) -> Members {
        let part = |job: &&Job| {
            let parents = vec![Some(due); job.spec().parents().len()];
            let round = Round::at(due);
            (job.id(), PairedRound { round, parents })
        };
        jobs.iter().map(part).collect()
    }

    /// The job and all that are connected to it, each after its parents.
    pub(super) fn connected(&self, job: &'a Job) -> Result<Vec<&'a Job>, Refusal> {
        let (mut found, mut next) = (BTreeMap::from([(job.id(), job)]), vec![job]);
        while let Some(job) = next.pop() {
            let near = self.state.parents_of(job).chain(self.children(job));
            next.extend(near.filter(|job| found.insert(job.id(), job).is_none()));
            if found.len() > limits::STEPS_PER_REQUEST {
                return Err(Refusal::TooLarge(format!(
                    "more than {} jobs are connected, which is the most for one round",
                    limits::STEPS_PER_REQUEST
                )));
            }
        }
        let lacking = found
            .iter()
            .map(|(id, job)| (*id, job.spec().parents().len()));
        let mut lacking = BTreeMap::from_iter(lacking);
        let mut order = Vec::from_iter(found.into_values().filter(|job| lacking[&job.id()] == 0));
        let mut done = 0;
        while let Some(&job) = order.get(done) {
            done += 1;
            order.extend(self.children(job).filter(|child| {
                let left = lacking.entry(child.id()).or_insert(1);
                *left -= 1;
                *left == 0
            }));
        }
        Ok(order)
    }

    fn children(&self, job: &'a Job) -> impl Iterator<Item = &'a Job> + use<'a> {
        let state = self.state;
        (state.children_of(&job.spec().key)).filter_map(|id| state.job(id))
    }

    /// A round that a trigger or a timer began has only the jobs below that.
    pub(super) fn members(&mut self, job: &'a Job, round: Round) -> Members {
        let first = round
            .origin
            .and_then(|origin| self.state.job(origin.run.job));
        let (mut members, mut next) = (Members::new(), vec![(job, round)]);
        next.extend(first.map(|first| (first, round)));
        while let Some((job, round)) = next.pop() {
            let Entry::Vacant(entry) = members.entry(job.id()) else {
                continue;
            };
            let paired = entry.insert(self.part_of(job, round));
            if round.origin.is_none() {
                let parents = self.state.parents_of(job).zip(&paired.parents);
                next.extend(parents.filter_map(|(parent, due)| Some((parent, Round::at((*due)?)))));
            }
            for child in self.children(job) {
                if members.contains_key(&child.id()) {
                    continue;
                }
                let is_recorded = (self.recorded(child, round)).is_some_and(|known| {
                    let mut parents = self.state.parents_of(child).zip(known.parents);
                    parents.any(|(parent, due)| parent.id() == job.id() && due == Some(round.due))
                });
                let found = match is_recorded {
                    true => Some(round),
                    false => (self.rounds_with(child, job.id(), round))
                        .and_then(|rounds| Some(rounds.last()?.round)),
                };
                next.extend(found.map(|round| (child, round)));
            }
        }
        members
    }

    fn part_of(&mut self, job: &Job, round: Round) -> PairedRound {
        self.recorded(job, round).unwrap_or_else(|| {
            let join = self.join(job);
            join.of(round).unwrap_or_else(|| join.shared(round))
        })
    }

    /// The parents' due times as the job's own record of the round has them. That holds even if a
    /// schedule has changed since, or a person made the round up.
    fn recorded(&self, job: &Job, round: Round) -> Option<PairedRound> {
        let waiting = job.rounds().and_then(|rounds| rounds.get(round));
        let known: Vec<(JobId, Option<Time>)> = match waiting {
            Some(waiting) => waiting
                .parents
                .iter()
                .map(|each| (each.job, each.due))
                .collect(),
            None if job.spec().parents().is_empty() => return None,
            None => {
                let run = self.state.run_of_round(job, round)?;
                let inputs = &run.step.as_ref()?.inputs;
                inputs.iter().map(|each| (each.parent, each.due)).collect()
            }
        };
        let (jobs, parents): (Vec<JobId>, _) = known.into_iter().unzip();
        (self.state.parents_of(job).map(Job::id).eq(jobs)).then_some(PairedRound { round, parents })
    }
}
