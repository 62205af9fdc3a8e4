//! What workers do to a job: they claim attempts, and report, disown or lose them.

use quorate_model::{Attempt, Outcome, Phase, Reason, Run, Ticket, Time, Verdict, WorkerId};

use super::job::Job;
use crate::context::ApplyContext;
use crate::runs::attempts::{claim_lead, finish_attempt, new_claim, undo_attempt};
use crate::runs::shard::lane_of;
use crate::{Effect, HeldAttempt};

impl Job {
    /// `budget` is the bytes that were left in the answer. Once it is used up, no attempt starts.
    pub(super) fn claim(
        &mut self,
        ticket: Ticket,
        worker: WorkerId,
        budget: &mut usize,
        context: &mut ApplyContext,
    ) -> Option<()> {
        if context.workers.get(worker)?.claims.contains_key(&ticket) {
            self.confirm_claim(ticket, worker, context)?;
        } else if *budget > 0 {
            self.start_attempt(ticket, worker, context)?;
        }
        let run = self.live.get(ticket.run.number)?;
        let param = run.shards.get(ticket.shard as usize)?.param.as_deref();
        let texts = run.payload().map_or(0, str::len) + param.map_or(0, str::len);
        *budget = budget.saturating_sub(self.spec().action.size() + texts);
        Some(())
    }

    /// A worker claims again when the first answer went astray, so it has started nothing. The
    /// claim stands unless the attempt has been given up, or clocks were put back to before its time.
    fn confirm_claim(
        &mut self,
        ticket: Ticket,
        worker: WorkerId,
        context: &mut ApplyContext,
    ) -> Option<()> {
        let is_due =
            |run: &Run| run.due <= context.now + claim_lead(self.spec(), run, ticket.attempt);
        let stands = self.live.get(ticket.run.number).is_some_and(is_due)
            && self.live.running_shard(ticket).is_some();
        if !stands {
            self.disown(ticket, worker, context);
        }
        stands.then_some(())
    }

    fn start_attempt(
        &mut self,
        ticket: Ticket,
        id: WorkerId,
        context: &mut ApplyContext,
    ) -> Option<()> {
        let (now, worker) = (context.now, context.workers.get(id)?);
        let (spec, run) = (self.definition.spec(), self.live.get(ticket.run.number)?);
        let shard = run.shards.get(ticket.shard as usize)?;
        let Phase::Waiting {
            worker: assigned,
            from,
            ready,
        } = shard.phase
        else {
            return None;
        };
        // A timer's first claim is also its assignment.
        let open_to_any = run.timer().is_some() && shard.pinned.is_none();
        let allowed = ready
            && assigned.map_or(open_to_any, |assigned| assigned == id)
            && from <= now + claim_lead(spec, run, ticket.attempt)
            && shard.attempts.len() + 1 == ticket.attempt as usize
            && worker.profile.can_run(spec)
            && (spec.per_worker).is_none_or(|most| worker.attempts_of(self.id()) < most as usize);
        let worker = allowed.then(|| worker.name.clone())?;

        if !run.has_started() {
            let (job, run, due) = (spec.key.clone(), ticket.run, run.due);
            context.effects.push(Effect::RunStarted { job, run, due });
        }
        if let Some(timer) = run.timer() {
            self.timers.attempt_started(timer, run.number);
            if spec.rate.is_some() {
                self.timers.rate_window.record_start(now);
            }
        }
        let fence = context.next_fence();
        let claim = new_claim(spec, run, &self.live, &self.cursor, fence, now);
        context.workers.add_claim(id, ticket, claim);
        let shard = self.live.shard_mut(ticket)?;
        shard.phase = Phase::Running { stop: None };
        // Most shards have one attempt, and history keeps the vector as it is.
        shard.attempts.reserve_exact(1);
        shard.attempts.push(Attempt {
            worker,
            fence,
            started: from.max(now),
            verdict: None,
            outcome: None,
        });
        Some(())
    }

    pub(super) fn report(
        &mut self,
        ticket: Ticket,
        worker: WorkerId,
        outcome: Outcome,
        context: &mut ApplyContext,
    ) {
        if context.workers.drop_claim(worker, ticket).is_some()
            && let Some(shard) = self.live.running_shard(ticket)
        {
            let (verdict, now) = (outcome.verdict, context.now);
            return finish_attempt(shard, verdict, Some(outcome), &self.definition, now);
        }
        self.holds.remove(ticket, worker);
        // An attempt that was given up as lost stays lost, but its result is recorded.
        let (number, shard) = (ticket.run.number, ticket.shard as usize);
        let index = (ticket.attempt as usize).wrapping_sub(1);
        if let Some(worker) = context.workers.get(worker)
            && let Some(run) = self.run(number)
            && let Some(attempt) =
                (run.shards.get(shard)).and_then(|shard| shard.attempts.get(index))
            && attempt.worker == worker.name
            && attempt.outcome.is_none()
            && matches!(attempt.verdict, Some((Verdict::Lost(_), _)))
        {
            self.amend_run(number, |run| {
                run.shards[shard].attempts[index].outcome = Some(outcome)
            });
        }
    }

    /// The worker says that it never started the attempt.
    pub(super) fn disown(&mut self, ticket: Ticket, worker: WorkerId, context: &mut ApplyContext) {
        self.holds.remove(ticket, worker);
        if context.workers.drop_claim(worker, ticket).is_some()
            && let Some(shard) = self.live.running_shard(ticket)
        {
            undo_attempt(shard, &self.definition, context.now);
        }
    }

    /// Gives up on an attempt whose worker is gone. It may still be running until `until`.
    pub(super) fn lose(&mut self, ticket: Ticket, worker: WorkerId, until: Time, now: Time) {
        if self.holds.set_end(ticket, worker, Some(until)) {
            return;
        }
        let is_timers = (self.live.get(ticket.run.number)).is_some_and(|run| run.timer().is_some());
        let Some(shard) = self.live.running_shard(ticket) else {
            return;
        };
        self.holds.add(HeldAttempt {
            ticket,
            worker,
            lane: (!is_timers).then(|| lane_of(ticket.shard as usize, shard)),
            since: shard.attempts.last().map_or(now, |attempt| attempt.started),
            until: Some(until),
        });
        let verdict = Verdict::Lost(Reason::WorkerLost);
        finish_attempt(shard, verdict, None, &self.definition, now);
    }
}
