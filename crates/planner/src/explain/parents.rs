//! What a child's parents have to do with its due time.

use quorate_api::wire::{WhyCode, variant_name};
use quorate_engine::{Job, Standing, WaitingRound};
use quorate_model::{Input, Name, Run, RunId, RunState, Time, When};

use super::inquiry::{Finding, Inquiry};
use crate::rounds::{Graph, awaited_parents, parents_without_next_run};

impl Inquiry<'_> {
    /// If the job has a round at that time which has no run yet, or is to have a new one.
    pub(super) fn waiting_round(&self) -> Option<Finding> {
        let mut rounds = self.job.rounds()?.waiting();
        let (_, waiting) = rounds.find(|(round, _)| round.due == self.at)?;
        let parents = awaited_parents(self.state, self.job, waiting);
        if parents.is_empty() {
            return Some(self.ready_round());
        }
        let awaited = (waiting.parents.iter()).filter_map(|each| {
            let parent = self.state.job(each.job)?;
            parents
                .contains(&parent.spec().key.name)
                .then_some((parent, each))
        });
        let clauses = awaited.map(|(parent, each)| {
            let how = match (each.standing, each.due) {
                (_, None) => "has not run since".into(),
                (Standing::Run(number, state), _) => {
                    let job = parent.id();
                    format!(
                        "is {} as run {}",
                        variant_name(state),
                        RunId { job, number }
                    )
                }
                (Standing::Awaited, _) => "waits itself".into(),
                (_, Some(due)) => format!("has no run for {} yet", self.local(due)),
            };
            format!("\"{}\" {how}", parent.spec().key.name)
        });
        let answer = format!(
            "It waits for its parents: {}.",
            Vec::from_iter(clauses).join("; ")
        );
        Some(Finding {
            blocked_by: unfinished_run(waiting),
            parents,
            ..self.finding(WhyCode::ParentPending, answer)
        })
    }

    fn ready_round(&self) -> Finding {
        match self.job.definition().paused() {
            Some(pause) => {
                let answer = format!(
                    "Its parents have ended, and it waits for the job to be resumed. {} paused it at {}.",
                    pause.by,
                    self.local(pause.at)
                );
                Finding {
                    by: Some(pause.by.clone()),
                    ..self.finding(WhyCode::Paused, answer)
                }
            }
            None => {
                let answer = format!(
                    "Its parents have ended, and it waits its turn behind {} unfinished runs.",
                    self.job.live_runs().len()
                );
                self.finding(WhyCode::Pending, answer)
            }
        }
    }

    pub(super) fn skipped_for_parents(&self, run: &Run) -> Finding {
        let inputs = run.step.as_ref().map_or(&[][..], |step| &step.inputs);
        let when = self.past.spec.when;
        let must_succeed = |parent| match when {
            When::Finished => (self.state.job(parent)).is_some_and(|job| {
                self.past.spec.shards_from.as_ref() == Some(&job.spec().key.name)
            }),
            when => when == When::Succeeded,
        };
        let is_cause = |input: &&Input| match input.run {
            Some((_, state)) => {
                !state.has_ended() || (must_succeed(input.parent) && state != RunState::Succeeded)
            }
            None => input.due.is_some(),
        };
        let named = |input: &'_ Input| Some((self.state.job(input.parent)?, *input));
        let causes = Vec::from_iter(inputs.iter().filter(is_cause).filter_map(named));
        let clause = |(parent, input): &(&Job, Input)| {
            let how = match input.run {
                Some((number, state)) => {
                    let job = parent.id();
                    format!(
                        "was {} (run {})",
                        variant_name(state),
                        RunId { job, number }
                    )
                }
                None => "had no run of this round".into(),
            };
            format!(
                "its parent \"{}\" {}",
                parent.spec().key.name,
                how.replace("was failed", "failed")
            )
        };
        if when == When::Failed && !inputs.is_empty() && causes.is_empty() {
            let answer = "It was not needed: none of its parents failed.";
            return self.finding(WhyCode::NotNeeded, answer.to_owned());
        }
        let answer = match Vec::from_iter(causes.iter().map(clause)).join(", and ") {
            _ if inputs.is_empty() => "It was skipped, since a parent skipped that time.".into(),
            cause if !cause.is_empty() => {
                format!(
                    "It was skipped: {cause}. It runs if a re-run or a backfill mends the round."
                )
            }
            _ => "It was skipped: a later round came before the next run of a parent.".into(),
        };
        Finding {
            parents: Vec::from_iter(causes.iter().map(|(job, _)| job.spec().key.name.clone())),
            blocked_by: causes.iter().find_map(|(job, input)| {
                let (job, (number, _)) = (job.id(), input.run?);
                Some(RunId { job, number })
            }),
            ..self.finding(WhyCode::ParentFailed, answer)
        }
    }

    /// A time at which the child has neither a run nor a round that waits.
    pub(super) fn no_round(&self) -> Finding {
        let (at, mut graph) = (self.at, Graph::new(self.state));
        let parents: Vec<Name> = self.past.spec.parents().into();
        let times = graph.due_times(self.job, at, Time::MAX);
        let (previous, ran_next) = self.nearest_runs();
        let finding = match times.map(|mut times| times.next()) {
            Some(next) if next != Some(at) => {
                return self.not_scheduled(
                    ": the job takes its due times from its parents",
                    previous,
                    next,
                );
            }
            Some(_) if at > self.now => self.not_due_yet(at),
            Some(_) => {
                let answer = format!(
                    "No parent has a run of that round: \"{}\".",
                    parents.join("\", \"")
                );
                self.finding(WhyCode::ParentPending, answer)
            }
            None => return self.awaited_next_runs(previous, ran_next),
        };
        Finding { parents, ..finding }
    }

    /// The parents have no schedule.
    fn awaited_next_runs(&self, previous: Option<Time>, next: Option<Time>) -> Finding {
        if next.is_some() {
            return self.not_scheduled(
                ": the job takes its due times from its parents",
                previous,
                next,
            );
        }
        let awaited = parents_without_next_run(self.state, self.job);
        let parents = Vec::from_iter(awaited.iter().map(|each| each.spec().key.name.clone()));
        let failed = awaited.iter().find_map(|parent| {
            let run = self.state.runs(parent).all().next()?;
            let has_failed = run.state().has_ended() && run.state() != RunState::Succeeded;
            (has_failed && Some(run.due) > previous).then_some((parent, run))
        });
        let finding = match &failed {
            Some((parent, run)) => {
                let answer = format!(
                    "Its parent \"{}\" did not succeed: run {} ended as {}.",
                    parent.spec().key.name,
                    parent.run_id(run),
                    variant_name(run.state())
                );
                self.finding(WhyCode::ParentFailed, answer)
            }
            None => {
                let answer = format!(
                    "It waits for the next runs of its parents: \"{}\".",
                    parents.join("\", \"")
                );
                self.finding(WhyCode::ParentPending, answer)
            }
        };
        Finding {
            blocked_by: failed.map(|(parent, run)| parent.run_id(&run)),
            parents,
            previous,
            ..finding
        }
    }
}

fn unfinished_run(waiting: &WaitingRound) -> Option<RunId> {
    waiting.parents.iter().find_map(|each| {
        let (job, (number, state)) = (each.job, each.standing.run()?);
        (!state.has_ended()).then_some(RunId { job, number })
    })
}
