//! What workers do to a job: they claim attempts, and report, disown or lose them.
//!
//! An attempt is recorded twice, on its shard and as a claim of its worker. Everything here keeps
//! the two in step, and the invariants check that they are.

use quorate_model::{
    Attempt, Fence, Name, Outcome, Phase, Reason, Run, Shard, Ticket, Time, Verdict, WorkerId,
};
use quorate_protocol::Grant;

use super::job::Job;
use crate::context::ApplyContext;
use crate::effects::Effect;
use crate::runs::attempts::{
    bound_by_timeout, finish_attempt, grant, grant_size, new_claim, undo_attempt,
};
use crate::runs::holds::HeldAttempt;
use crate::runs::shard::{awaits_first_attempt, lane_of};
use crate::workers::{Claim, Worker};

impl Job {
    /// Starts an attempt, if this worker may start it now. `budget` is the bytes left in the answer,
    /// and `room` the attempts left in the job's pool and namespace.
    pub(crate) fn claim(
        &mut self,
        ticket: Ticket,
        worker: WorkerId,
        budget: &mut usize,
        room: &mut u32,
        context: &mut ApplyContext,
    ) -> Option<Grant> {
        let claim = match context.workers.get(worker)?.claims.get(&ticket) {
            Some(claim) => self.claim_again(ticket, worker, claim.fence, context)?,
            None if *budget == 0 || *room == 0 => return None,
            None if context.windows.over(&self.spec().key.namespace).is_some() => return None,
            None => {
                let claim = self.start_attempt(ticket, worker, context)?;
                *room -= 1;
                claim
            }
        };
        let run = self.live.get(ticket.run.number)?;
        let grant = grant(self.spec(), run, ticket, claim, context.now)?;
        *budget = budget.saturating_sub(grant_size(&grant));
        Some(grant)
    }

    /// A worker claims again when the first answer went astray, so it has started nothing. The attempt
    /// stands unless it has been given up, clocks were put back to before its time, or the worker can
    /// no longer run the job. Its terms are set anew, since the grant carries the job as it is now.
    fn claim_again(
        &mut self,
        ticket: Ticket,
        worker: WorkerId,
        fence: Fence,
        context: &mut ApplyContext,
    ) -> Option<Claim> {
        let is_due = |run: &Run| run.due <= context.now + self.claim_lead(run, ticket.attempt);
        let may_start = self.live.get(ticket.run.number).is_some_and(is_due)
            && context.workers.get(worker)?.profile.can_run(self.spec());
        let shard = self.live.running_shard(ticket).filter(|_| may_start);
        match shard.and_then(|shard| Some(shard.attempts.last()?.started)) {
            Some(started) => self.record_claim(ticket, worker, (fence, started), context),
            None => {
                self.disown(ticket, worker, context);
                None
            }
        }
    }

    /// Gives the worker its claim on an attempt, on the job's present terms.
    fn record_claim(
        &self,
        ticket: Ticket,
        worker: WorkerId,
        (fence, started): (Fence, Time),
        context: &mut ApplyContext,
    ) -> Option<Claim> {
        let (spec, run) = (self.spec(), self.live.get(ticket.run.number)?);
        let claim = new_claim(spec, run, &self.live, &self.cursor, fence, context.now);
        let claim = Claim {
            callback_by: (spec.action.completes_by_callback())
                .then(|| spec.timeout.map_or(Time::MAX, |timeout| started + timeout)),
            ..bound_by_timeout(claim, started, spec.timeout, context.now)
        };
        context.workers.add_claim(worker, ticket, claim);
        Some(claim)
    }

    /// When the attempt starts, if the worker may claim it now. The planner offered it by the same
    /// rules, but the state may have moved since, and only this check is in the log's order.
    fn claimable_from(
        &self,
        run: &Run,
        ticket: Ticket,
        worker: &Worker,
        now: Time,
    ) -> Option<Time> {
        let (spec, shard) = (self.spec(), run.shard(ticket.shard)?);
        let Phase::Waiting {
            worker: assigned,
            from,
            ready: true,
        } = shard.phase
        else {
            return None;
        };
        // A timer's or a fan-out's claim is also its assignment, which saves each of millions a commit.
        let open_to_any = run.is_bulk() && shard.pinned.is_none();
        let allowed = assigned.map_or(open_to_any, |assigned| assigned == worker.id)
            && from <= now + self.claim_lead(run, ticket.attempt)
            && shard.attempts.len() + 1 == ticket.attempt as usize
            && worker.profile.can_run(spec)
            && (spec.per_worker).is_none_or(|most| worker.attempts_of(self.id()) < most as usize);
        allowed.then_some(from.max(now))
    }

    fn start_attempt(
        &mut self,
        ticket: Ticket,
        id: WorkerId,
        context: &mut ApplyContext,
    ) -> Option<Claim> {
        let (now, worker) = (context.now, context.workers.get(id)?);
        let (spec, run) = (self.definition.spec(), self.live.get(ticket.run.number)?);
        let started = self.claimable_from(run, ticket, worker, now)?;
        let worker = worker.name.clone();

        if awaits_first_attempt(run.shard(ticket.shard)?)
            && let Some((cause, expected)) = self.expected_start(run)
        {
            let late = now - expected;
            context.effects.push(Effect::ShardStarted { cause, late });
        }
        if !run.has_started() {
            context.effects.push(Effect::RunStarted {
                job: spec.key.clone(),
                run: ticket.run,
                due: run.due,
            });
        }
        if let Some(timer) = run.timer() {
            if !run.has_started() {
                (self.timers).attempt_started(&mut context.store, timer, run.number, now);
            }
            if spec.rate.is_some() {
                self.timers.count_start(now);
            }
        }

        let fence = context.next_fence();
        let claim = self.record_claim(ticket, id, (fence, started), context)?;
        let shard = self.live.shard_mut(ticket)?;
        shard.phase = Phase::Running { stop: None };
        // Most shards have one attempt.
        shard.attempts.reserve_exact(1);
        shard.attempts.push(Attempt {
            worker,
            fence,
            started,
            verdict: None,
            outcome: None,
        });
        Some(claim)
    }

    pub(crate) fn report(
        &mut self,
        ticket: Ticket,
        worker: WorkerId,
        mut outcome: Outcome,
        feeds: Option<&Name>,
        context: &mut ApplyContext,
    ) {
        let claim = context.workers.drop_claim(worker, ticket);
        if let Some(claim) = claim.filter(|_| self.live.running_shard(ticket).is_some()) {
            return match claim.callback_by {
                Some(until) => self.take_answer(ticket, until, outcome, context),
                None => self.finish(ticket, outcome, feeds, context),
            };
        }
        if let Some(until) = self.awaits_answer(ticket, worker, context) {
            return self.take_answer(ticket, until, outcome, context);
        }
        outcome.result = None;
        self.holds.remove(ticket, worker);
        if let Some(worker) = context.workers.get(worker) {
            self.record_late_result(ticket, &worker.name.clone(), outcome, context);
        }
    }

    /// Ends an attempt that is running.
    pub(super) fn finish(
        &mut self,
        ticket: Ticket,
        mut outcome: Outcome,
        feeds: Option<&Name>,
        context: &mut ApplyContext,
    ) {
        self.take_result(ticket, &mut outcome, feeds, context);
        (self.history.output).take_from(&mut context.store, ticket, &mut outcome, context.now);
        if let Some(shard) = self.live.shard_mut(ticket) {
            let verdict = outcome.verdict;
            finish_attempt(shard, verdict, Some(outcome), &self.definition, context.now);
        }
    }

    /// An attempt that was given up as lost stays lost, but its result is worth seeing.
    fn record_late_result(
        &mut self,
        ticket: Ticket,
        worker: &str,
        mut outcome: Outcome,
        context: &mut ApplyContext,
    ) {
        let (number, attempt) = (ticket.run.number, (ticket.attempt as usize).wrapping_sub(1));
        let awaits_result = |attempt: &Attempt| {
            *attempt.worker == *worker
                && attempt.outcome.is_none()
                && matches!(attempt.verdict, Some((Verdict::Lost(_), _)))
        };
        let store = &mut context.store;
        let runs = self.runs(store);
        let shard = (runs.get(number)).and_then(|run| runs.shard(&run, ticket.shard));
        if !shard.is_some_and(|shard| shard.attempts.get(attempt).is_some_and(awaits_result)) {
            return;
        }
        (self.history.output).take_from(store, ticket, &mut outcome, context.now);
        match (self.history.details).take_shard(store, number, ticket.shard) {
            Some(mut shard) => {
                set_outcome(&mut shard, attempt, outcome);
                let place = (number, ticket.shard);
                (self.history.details).put_shard(store, place, &shard, context.now);
            }
            None => self.amend_run(store, number, |run| {
                if let Some(shard) = run.shard_mut(ticket.shard) {
                    set_outcome(shard, attempt, outcome);
                }
            }),
        }
    }

    /// The worker says that it never started the attempt.
    pub(crate) fn disown(&mut self, ticket: Ticket, worker: WorkerId, context: &mut ApplyContext) {
        self.holds.remove(ticket, worker);
        let was_claimed = context.workers.drop_claim(worker, ticket).is_some()
            && self.live.running_shard(ticket).is_some();
        if (was_claimed || self.awaits_answer(ticket, worker, context).is_some())
            && let Some(shard) = self.live.shard_mut(ticket)
        {
            undo_attempt(shard, &self.definition, context.now);
        }
    }

    /// Gives up on an attempt whose worker is gone. It may still be running until `until`.
    pub(crate) fn lose(
        &mut self,
        ticket: Ticket,
        worker: WorkerId,
        until: Time,
        context: &mut ApplyContext,
    ) {
        if self.holds.set_end(ticket, worker, Some(until))
            || self.outlive_worker(ticket, worker, context)
        {
            return;
        }
        let now = context.now;
        let is_bulk = self.live.get(ticket.run.number).is_some_and(Run::is_bulk);
        let Some(shard) = self.live.running_shard(ticket) else {
            return;
        };
        self.holds.add(HeldAttempt {
            ticket,
            worker,
            lane: (!is_bulk).then(|| lane_of(ticket.shard as usize, shard)),
            since: shard.attempts.last().map_or(now, |attempt| attempt.started),
            until: Some(until),
        });
        finish_attempt(
            shard,
            Verdict::Lost(Reason::WorkerLost),
            None,
            &self.definition,
            now,
        );
    }

    /// The worker of a lost attempt is renewing its lease again, so the attempt may outlast its hold.
    pub(crate) fn hold_until_reported(&mut self, ticket: Ticket, worker: WorkerId) {
        self.holds.set_end(ticket, worker, None);
    }
}

fn set_outcome(shard: &mut Shard, attempt: usize, outcome: Outcome) {
    if let Some(attempt) = shard.attempts.get_mut(attempt) {
        attempt.outcome = Some(outcome);
    }
}
