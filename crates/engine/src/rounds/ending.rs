//! Whether a child is owed a run of a round, and what a round that is ready comes to.
//!
//! | The child's earlier run of the round | The round |
//! |---|---|
//! | none | becomes a run, or a skip |
//! | was skipped for its parents | takes that run's place |
//! | any other | comes to nothing, unless a person asks or every parent has had a new run |

use std::borrow::Cow;

use quorate_model::{Cause, Input, Reason, Round, Run, RunId, RunState, Span, When, limits};

use super::Notice;
use super::closing::{Closing, skip_key};
use super::review::Review;
use super::waiting::{AwaitedParent, Redo, Rounds, Standing, WaitingRound};
use crate::jobs::job::Job;
use crate::jobs::runs::RunFilter;
use crate::store::Order;

impl<'a> Review<'a> {
    /// The child's run of that round. For a timer's, only one that was skipped can be found.
    pub(super) fn own_run(&self, round: Round, again: bool) -> Option<Cow<'a, Run>> {
        let (state, job) = (self.state, self.job);
        match round.origin.filter(|origin| origin.timer) {
            Some(_) if !again => None,
            Some(origin) => {
                let number = (job.history.trigger_keys).get(state.store(), &skip_key(origin))?;
                state.runs(job).get(number)
            }
            None => state.run_of_round(job, round),
        }
    }

    /// The same, without a range, which a run does not replace.
    pub(super) fn earlier_run(&self, round: Round, waiting: &WaitingRound) -> Option<Cow<'a, Run>> {
        let run = match waiting.redo {
            Redo::None => self.own_run(round, waiting.requested),
            _ => self.state.run_of_round(self.job, round),
        };
        run.filter(|run| run.skipped_range.is_none())
    }

    /// A child that has had its round gets another only if a person asks, or if each parent has had a
    /// new run of it.
    pub(super) fn is_owed(&self, waiting: &WaitingRound, earlier: &Run) -> bool {
        let is_newer = |parent: &AwaitedParent| {
            let Some((number, _)) = parent.standing.run() else {
                return parent.standing == Standing::Awaited;
            };
            match &earlier.step {
                Some(step) => {
                    let used = step.inputs.iter().find(|input| input.parent == parent.job);
                    used.and_then(|input| input.run)
                        .is_some_and(|(used, _)| number > used)
                }
                None => (self.state.run(RunId {
                    job: parent.job,
                    number,
                }))
                .is_some_and(|(_, run)| run.committed > earlier.committed),
            }
        };
        let ended = earlier.verdict().map(|verdict| verdict.state());
        earlier.is_placeholder()
            || (waiting.paired().next().is_some() && waiting.paired().all(is_newer))
            || match waiting.redo {
                Redo::None => false,
                Redo::Unstarted => ended.is_some() && is_unstarted(earlier),
                Redo::Unsuccessful => ended.is_some_and(|state| state != RunState::Succeeded),
                Redo::Any => ended.is_some(),
            }
    }

    /// Format 1 gave a child the due time of whichever parents came last, which may not be the round's.
    pub(super) fn ran_in_an_earlier_release(&self, round: Round, waiting: &WaitingRound) -> bool {
        let earliest = waiting.paired().filter_map(|parent| parent.due).min();
        earliest
            .filter(|due| *due < round.due)
            .is_some_and(|since| {
                let filter = RunFilter::between(since, round.due - Span(1));
                let mut runs = self.state.runs(self.job).by_due(filter, Order::Descending);
                runs.next()
                    .is_some_and(|run| run.cause == Cause::After && run.step.is_none())
            })
    }

    /// Closes the rounds that are ready, as far as the child has room for runs and the command for
    /// their shards. Also gives how many shards the command has made by now.
    pub(super) fn finish(mut self) -> (Rounds, Vec<Closing>, usize) {
        let mut room = self.job.room_for_rounds();
        while room > 0
            && let Some(&round) = self.rounds.ready.get_min()
        {
            if self.shards >= limits::ROUND_SHARDS_PER_STEP {
                self.rounds.look_by(self.now + Span(1));
                break;
            }
            let Some(mut waiting) = self.rounds.remove(round) else {
                break;
            };
            // A parent may be running again, and not have said so yet.
            for parent in &mut waiting.parents {
                self.refresh(parent, round, None, false);
            }
            if !waiting.is_ready() {
                self.keep(round, waiting);
            } else if self.take_next_runs(round, &mut waiting) {
                let runs = self.can_run(&waiting);
                room -= usize::from(runs);
                self.close(round, waiting, (!runs).then_some(Reason::Parent));
            }
        }
        let most = limits::WAITING_ROUNDS.min(limits::WAITING_INPUTS / self.parents.len().max(1));
        while self.rounds.waiting.len() > most
            && let Some(&(round, _)) = self.rounds.waiting.get_min()
            && let Some(waiting) = self.rounds.remove(round)
        {
            let could_run = waiting.is_ready() && self.can_run(&waiting);
            let reason = if could_run {
                Reason::Backlog
            } else {
                Reason::Parent
            };
            self.close(round, waiting, Some(reason));
        }
        for round in self.opened.iter().filter(|round| !round.is_timers()) {
            if let Some(waiting) = self.rounds.get(*round) {
                let notice = Notice::opened(self.job.id(), *round, waiting.requested);
                self.closings.push(Closing::Announce(notice));
            }
        }
        (self.rounds, self.closings, self.shards)
    }

    /// Whether the parents ended as `when` asks. Only a success has a result, so under `finished` the
    /// parent that lists the shards must still succeed. A clean-up that lacks its list fails instead,
    /// since a skip would read as if it had not been needed.
    fn can_run(&self, waiting: &WaitingRound) -> bool {
        let (when, source) = (self.job.spec().when, self.shard_source().map(Job::id));
        let state = |parent: &AwaitedParent| Some(parent.standing.run()?.1);
        let lacks_list = |parent: &AwaitedParent| {
            Some(parent.job) == source && state(parent) != Some(RunState::Succeeded)
        };
        when.allows(waiting.parents.iter().map(state))
            && !(when == When::Finished && waiting.parents.iter().any(lacks_list))
    }

    /// The parent that `shards_from` names.
    fn shard_source(&self) -> Option<&'a Job> {
        let spec = self.job.spec();
        self.state
            .job_named(&spec.key.sibling(spec.shards_from.as_ref()?))
    }

    /// Whether a fan-out's shards now come from another run than they did. Its old ones are then of no use.
    fn has_new_list(&self, waiting: &WaitingRound, earlier: &Run) -> bool {
        let source = self.shard_source();
        let number_in = |inputs: &[Input]| {
            let input = inputs
                .iter()
                .find(|input| Some(input.parent) == source.map(Job::id));
            Some(input?.run?.0)
        };
        let before = earlier
            .step
            .as_ref()
            .and_then(|step| number_in(&step.inputs));
        before != number_in(&waiting.inputs())
    }

    pub(super) fn close(&mut self, round: Round, waiting: WaitingRound, skip: Option<Reason>) {
        let earlier = self.earlier_run(round, &waiting);
        let replaces = match earlier {
            None => None,
            Some(run) if !self.is_owed(&waiting, &run) => return self.withdraw(round),
            Some(run) if run.verdict().is_some() && is_unstarted(&run) => Some(run.number),
            Some(_) if skip.is_some() && waiting.redo == Redo::Unsuccessful => {
                return self.withdraw(round);
            }
            Some(run)
                if waiting.redo == Redo::Unsuccessful && !self.has_new_list(&waiting, &run) =>
            {
                return self
                    .closings
                    .push(Closing::Rerun(run.number, waiting.inputs()));
            }
            Some(_) => None,
        };
        self.opened.remove(&round);
        let inputs = waiting.inputs();
        let params = (skip.is_none()).then(|| self.state.shards_for(self.job, &inputs));
        let listed = params.iter().flatten().flatten().next().map(Vec::len);
        self.shards += listed.unwrap_or(self.job.spec().shards.count() as usize);
        self.closings.push(Closing::Run {
            round,
            waiting,
            replaces,
            skip,
            params: params.flatten(),
        });
    }
}

/// Whether every parent stands as it did when the round was skipped. A notice may come after a review
/// that has read the same for itself, and must not start another wait for a parent that has no run.
pub(super) fn is_as_skipped(waiting: &WaitingRound, earlier: &Run) -> bool {
    waiting.redo == Redo::None
        && earlier.is_placeholder()
        && (waiting.parents.iter()).all(|parent| parent.standing != Standing::Awaited)
        && (earlier.step.as_ref()).is_some_and(|step| step.inputs == waiting.inputs())
}

/// A fan-out over an empty list succeeds with no attempt.
fn is_unstarted(run: &Run) -> bool {
    !run.has_started() && run.state() != RunState::Succeeded
}
