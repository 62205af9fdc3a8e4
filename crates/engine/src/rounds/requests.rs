//! What people ask of whole rounds: to trigger, backfill or re-run them.
//!
//! The caller names each job's round, since that takes schedules. The roots get their runs at once.
//! Each child gets a round that waits, which puts the steps in order.

use std::sync::Arc;

use quorate_model::{Cause, Input, JobId, Manual, Name, RunId, RunState, Step, Time};
use serde::{Deserialize, Serialize};

use super::PairedRound;
use super::waiting::Redo;
use crate::audit::Target;
use crate::jobs::job::Job;
use crate::refusal::Refusal;
use crate::runs::memory;
use crate::state::State;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RoundRequest {
    pub act: RoundAct,
    /// Parents come before their children.
    pub jobs: Vec<RoundSteps>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum RoundAct {
    /// A job none of whose parents is in the request starts at once, even if it has run.
    Trigger { payload: Option<Name> },
    /// Runs the steps that have not run, or with `again`, all.
    Backfill { again: bool },
    /// Runs the steps that did not succeed.
    Rerun,
}

/// One job's part in a request.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RoundSteps {
    pub job: JobId,
    pub revision: u64,
    /// The round begins at this job, and does not wait for its parents.
    pub is_first: bool,
    pub rounds: Vec<PairedRound>,
}

impl RoundSteps {
    fn is_unpaired(&self) -> bool {
        let mut parents = self.rounds.iter().flat_map(|paired| &paired.parents);
        parents.all(Option::is_none)
    }
}

impl State {
    /// Gives how many steps will run, and the first run that a trigger made.
    pub(crate) fn act_on_rounds(
        &mut self,
        request: RoundRequest,
        by: &Name,
    ) -> Result<(u64, Option<RunId>), Refusal> {
        for steps in &request.jobs {
            self.check_steps(steps, &request.act)?;
        }
        let (mut count, mut first_run) = (0, None);
        for steps in &request.jobs {
            count += match (&request.act, steps.is_first) {
                (RoundAct::Trigger { payload }, true) => {
                    for paired in &steps.rounds {
                        let run = self.trigger_step(steps.job, paired, payload.clone(), by);
                        first_run = first_run.or(run);
                    }
                    steps.rounds.len() as u64
                }
                (RoundAct::Backfill { again }, true) => {
                    let times = steps.rounds.iter().map(|paired| paired.round.due);
                    self.backfill_steps(steps.job, times.collect(), *again, by)
                }
                (RoundAct::Rerun, true) => self.rerun_steps(steps, by),
                // With no due time of any parent, a step has nothing to wait for.
                (RoundAct::Rerun, false) if steps.is_unpaired() => self.rerun_steps(steps, by),
                (act, false) => {
                    let redo = match act {
                        RoundAct::Trigger { .. } | RoundAct::Backfill { again: true } => Redo::Any,
                        RoundAct::Backfill { again: false } => Redo::Unstarted,
                        RoundAct::Rerun => Redo::Unsuccessful,
                    };
                    let opened = self.review_rounds(steps.job, false, |review| {
                        let rounds = steps.rounds.iter();
                        rounds.filter(|each| review.request(each, redo)).count() as u64
                    });
                    self.audit_steps(steps, act, opened.unwrap_or(0), by)
                }
            };
        }
        Ok((count, first_run))
    }

    fn check_steps(&self, steps: &RoundSteps, act: &RoundAct) -> Result<(), Refusal> {
        let job = (self.job(steps.job)).filter(|job| job.definition.revision() == steps.revision);
        let job = job.ok_or_else(|| {
            Refusal::Conflict("a job of the round has just been changed; ask again".into())
        })?;
        let mut rounds = steps.rounds.iter().filter(|_| *act == RoundAct::Rerun);
        if let Some(paired) = rounds.find(|paired| self.may_hide_run(job, paired.round)) {
            return Err(Refusal::Conflict(format!(
                "history cannot say whether job \"{}\" ran for {}; re-run the runs that failed one by one",
                job.spec().key,
                paired.round.due
            )));
        }
        match act {
            _ if !steps.is_first => Ok(()),
            RoundAct::Backfill { .. } => job.check_backfill_room(steps.rounds.len()),
            RoundAct::Trigger { .. } | RoundAct::Rerun => {
                job.check_trigger_memory(memory::is_scarce(self.indexes.requested_bytes))?;
                job.check_capacity()
            }
        }
    }

    fn trigger_step(
        &mut self,
        id: JobId,
        paired: &PairedRound,
        payload: Option<Name>,
        by: &Name,
    ) -> Option<RunId> {
        let job = self.job(id)?;
        let input = |(parent, due): (&Job, &Option<Time>)| Input {
            parent: parent.id(),
            due: *due,
            run: due.and_then(|due| {
                let run = self.run_of_round(parent, quorate_model::Round::at(due))?;
                Some((run.last_number(), run.state()))
            }),
        };
        let inputs = Vec::from_iter(self.parents_of(job).zip(&paired.parents).map(input));
        let params = self.shards_for(job, &inputs);
        let step = Step {
            origin: None,
            requested: true,
            inputs,
        };
        let cause = Cause::Manual(Arc::new(Manual {
            by: by.clone(),
            payload,
            idempotency_key: "".into(),
        }));
        self.change_job(id, |job, context| {
            let mut run = job.new_run(paired.round.due, cause, context.now, context);
            run.step = Some(Box::new(step));
            if let Some(params) = params {
                crate::runs::fan_out::begin(&mut run, params, &mut job.history.details, context);
            }
            job.open_triggered(run, by, context)
        })
    }

    fn backfill_steps(&mut self, id: JobId, times: Vec<Time>, again: bool, by: &Name) -> u64 {
        let queued = self.change_job(id, |job, context| {
            job.queue_backfill(times, again, by, context)
        });
        queued.and_then(Result::ok).unwrap_or(0)
    }

    fn rerun_steps(&mut self, steps: &RoundSteps, by: &Name) -> u64 {
        let mut count = 0;
        for PairedRound { round, .. } in &steps.rounds {
            let run = self.job(steps.job).and_then(|job| {
                let run = self.run_of_round(job, *round)?;
                (run.skipped_range.is_none()).then(|| (job.run_id(&run), run.state()))
            });
            count += match run {
                Some((_, RunState::Succeeded)) => 0,
                Some((run, _)) => {
                    let rerun =
                        self.change_job(run.job, |job, context| job.rerun(run, None, by, context));
                    u64::from(rerun == Some(Ok(())))
                }
                None if steps.is_first && round.origin.is_none() => {
                    self.backfill_steps(steps.job, vec![round.due], false, by)
                }
                None => 0,
            };
        }
        count
    }

    /// Records who asked for a child's rounds, and gives their count back.
    fn audit_steps(&mut self, steps: &RoundSteps, act: &RoundAct, count: u64, by: &Name) -> u64 {
        let times = steps.rounds.first().zip(steps.rounds.last());
        let (Some((first, last)), Some(job), 1..) = (times, self.job(steps.job), count) else {
            return count;
        };
        let (from, through, key) = (first.round.due, last.round.due, job.spec().key.clone());
        let action = match act {
            RoundAct::Trigger { .. } => "triggered",
            RoundAct::Rerun => "rerun",
            RoundAct::Backfill { .. } => {
                self.change_job(steps.job, |job, context| {
                    job.record_backfill(by, from, through, count, context)
                });
                return count;
            }
        };
        self.record_audit(
            by,
            action,
            Target::Job(key),
            Some(format!("the round of {from}")),
        );
        count
    }
}
