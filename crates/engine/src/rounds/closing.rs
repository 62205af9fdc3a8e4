//! What a child does with the end of a review: the run or the skip that a round comes to.

use std::sync::Arc;

use quorate_model::{
    Cause, Input, Name, Origin, Reason, Round, RunId, SkippedRange, Step, Time, Verdict,
};

use super::Notice;
use super::waiting::{Rounds, WaitingRound};
use crate::context::ApplyContext;
use crate::effects::Effect;
use crate::jobs::job::Job;
use crate::runs::fan_out::{self, Params};
use crate::runs::shard::finish_waiting;

pub(super) enum Closing {
    Run {
        round: Round,
        waiting: WaitingRound,
        /// An earlier run of the round that never started. The new one takes its number.
        replaces: Option<u64>,
        skip: Option<Reason>,
        params: Option<Params>,
    },
    /// The shards of that run which did not succeed start again, with these inputs.
    Rerun(u64, Vec<Input>),
    SkipRange {
        first: Time,
        through: Time,
        count: Option<u64>,
    },
    /// The round is late for the entry of `notify` at that place.
    Late(Round, usize),
    Announce(Notice),
    /// The round has come to nothing, and the job's children must not wait for it.
    Withdraw(Round),
}

/// The key under which a skipped round of a timer is remembered, among the job's idempotency keys.
/// None of those holds a control character.
pub(super) fn skip_key(origin: Origin) -> String {
    format!("\0{}", origin.run)
}

impl Job {
    /// How many more runs its rounds may become now.
    pub(crate) fn room_for_rounds(&self) -> usize {
        let runs = self.live.iter().filter(|run| run.timer().is_none());
        match self.definition.is_paused() {
            true => 0,
            false => self.run_capacity().saturating_sub(runs.count()),
        }
    }

    pub(super) fn close_rounds(
        &mut self,
        rounds: Rounds,
        closings: Vec<Closing>,
        context: &mut ApplyContext,
    ) {
        self.rounds = (rounds != Rounds::default()).then(|| Arc::new(rounds));
        for closing in closings {
            match closing {
                Closing::Run {
                    round,
                    waiting,
                    replaces,
                    skip,
                    params,
                } => self.open_step(round, &waiting, replaces, skip, params, context),
                Closing::Rerun(number, inputs) => self.rerun_step(number, inputs, context),
                Closing::SkipRange {
                    first,
                    through,
                    count,
                } => {
                    let mut run = (self.live).new_empty_run(&self.definition, first, context.now);
                    (run.cause, run.step) = (Cause::After, Some(Box::default()));
                    run.skipped_range = Some(Box::new(SkippedRange {
                        through,
                        count,
                        reason: Reason::Parent,
                        last_number: run.number,
                    }));
                    self.retire(run, context);
                }
                Closing::Late(round, place) => {
                    (self.alerts).round_is_late(&self.definition, round.due, place, context)
                }
                Closing::Announce(notice) => context.notices.push_back(notice),
                Closing::Withdraw(round) => context
                    .notices
                    .push_back(Notice::withdrawn(self.id(), round)),
            }
        }
    }

    fn open_step(
        &mut self,
        round: Round,
        waiting: &WaitingRound,
        replaces: Option<u64>,
        skip: Option<Reason>,
        params: Option<Params>,
        context: &mut ApplyContext,
    ) {
        let earlier = replaces.and_then(|number| self.history.take_run(&mut context.store, number));
        let last_number = self.live.last_number();
        let mut run = self.new_run(round.due, Cause::After, context.now, context);
        run.told_late = waiting.told_late;
        run.step = Some(Box::new(Step {
            origin: round.origin,
            requested: waiting.requested,
            inputs: waiting.inputs(),
        }));
        if let Some(mut earlier) = earlier {
            self.live.take_back_number(last_number);
            // A re-run that did not mend the round is no news to alerts or to the children.
            if skip.is_some() {
                earlier.step = run.step;
                self.history.add_run(&mut context.store, Arc::new(earlier));
                return (context.notices).push_back(Notice::withdrawn(self.id(), round));
            }
            fan_out::discard(&earlier, &mut self.history.details, &mut context.store);
            (run.number, run.has_ended_before) = (earlier.number, true);
            (context.effects).push(Effect::reopened(&self.spec().key, &earlier));
        }
        if self.cursor.last_due() < Some(round.due) {
            self.cursor.set_last_due(round.due);
        }
        if let Some(params) = params {
            fan_out::begin(&mut run, params, &mut self.history.details, context);
        }
        if let Some(reason) = skip {
            finish_waiting(&mut run, Verdict::Skipped(reason));
        }
        if let Some(origin) = round
            .origin
            .filter(|each| each.timer && run.is_placeholder())
        {
            let (keys, key) = (&mut self.history.trigger_keys, skip_key(origin));
            keys.insert(&mut context.store, &key, run.number, context.now);
        }
        match run.verdict() {
            Some(_) => self.retire(run, context),
            None => self.open_run(run, context),
        }
    }

    fn rerun_step(&mut self, number: u64, inputs: Vec<Input>, context: &mut ApplyContext) {
        let (job, by) = (self.id(), Name::from("(round)"));
        let id = RunId { job, number };
        let round = self
            .runs(&context.store)
            .get(number)
            .map(|run| run.round(job));
        if self.rerun(id, None, &by, context).is_err() {
            return (context.notices).extend(round.map(|round| Notice::withdrawn(job, round)));
        }
        if let Some(step) = (self.live.get_mut(number)).and_then(|run| run.step.as_mut()) {
            step.inputs = inputs;
        }
    }
}
