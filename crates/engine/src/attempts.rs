//! An attempt from claim to verdict, and what follows a verdict: a retry, a failover or a hold.

use quorate_model::{
    Action, Attempt, Cause, Fence, Hold, Outcome, Phase, Reason, Run, Shard, Span, Spec, Ticket,
    Time, Trigger, Verdict, WorkerId, limits, stable_hash,
};
use quorate_protocol::{CLAIM_LEAD, Grant};

use super::gauges::awaits_first_attempt;
use super::lanes::lane_of;
use super::{Claim, Cursor, EventKind, HeldAttempt, Job, Surroundings};

/// How long an attempt may go on unheard when no later due time needs its shard.
const OPEN_HOLD: Span = Span::hours(1);
/// A hold past the lease ends by the wall clock of whoever leads then. Two leaders' clocks may each
/// be as far off as the clock guard lets pass, in opposite ways, so the worker gives up this early.
const CLOCK_MARGIN: Span = Span(2500);

impl Job {
    /// How long before its time the shard's first attempt may be claimed. Only for an HTTP call is
    /// the commit most of its lateness, and only nodes make those, whose workers know to wait.
    pub fn claim_lead(&self, run: &Run, attempt: u32) -> Span {
        let first = run.cause == Cause::Schedule && attempt == 1;
        match first && matches!(*self.spec.action, Action::Http(_)) {
            true => CLAIM_LEAD,
            false => Span::ZERO,
        }
    }

    /// Starts an attempt, if this worker may start it now. `budget` is the room left in the answer.
    pub(super) fn claim(
        &mut self,
        ticket: Ticket,
        id: WorkerId,
        budget: &mut usize,
        around: &mut Surroundings,
    ) -> Option<Grant> {
        let now = around.now;
        let worker = around.workers.get(id)?;
        if let Some(&claim) = worker.claims.get(&ticket) {
            // The answer to the first claim went astray, so the worker has started nothing.
            // Clocks may have been put back since, and then it must wait for its due time again.
            let due = self
                .run(ticket.run.number)
                .is_some_and(|run| run.due <= now + self.claim_lead(run, ticket.attempt));
            if due && self.running(ticket).is_some() {
                let grant = self.grant(ticket, claim, now)?;
                *budget = budget.saturating_sub(size(&grant));
                return Some(grant);
            }
            self.disown(ticket, id, around);
            return None;
        }
        let place = self
            .live
            .iter()
            .position(|run| run.number == ticket.run.number)?;
        let shard = self.live[place].shards.get(ticket.shard as usize)?;
        // A timer's first claim is also its assignment, which saves each of millions a commit.
        let open = self.live[place].timer().is_some() && shard.pinned.is_none();
        let Phase::Waiting {
            worker: assigned,
            from,
            ready: true,
        } = shard.phase
        else {
            return None;
        };
        let its_turn = assigned.map_or(open, |to| to == id)
            && from <= now + self.claim_lead(&self.live[place], ticket.attempt);
        if *budget == 0
            || !its_turn
            || shard.attempts.len() + 1 != ticket.attempt as usize
            || !worker.profile.can_run(&self.spec)
            || self
                .spec
                .per_worker
                .is_some_and(|most| worker.attempts_of(self.id) >= most as usize)
        {
            return None;
        }
        if awaits_first_attempt(shard)
            && let Some((cause, time)) = self.should_start(&self.live[place])
        {
            around.counters.started(cause, now - time);
        }
        let name = worker.name.clone();
        let fence = Fence(around.last_fence.0 + 1);
        around.last_fence = fence;
        let (after_renewal, at_least) = self.hold(&self.live[place], now);
        let claim = Claim {
            fence,
            lease: self.spec.lease,
            after_renewal,
            at_least,
            timed_out: false,
            orphaned: false,
        };
        around.workers.add_claim(id, ticket, claim);

        let run = &mut self.live[place];
        if !run.has_started() {
            let kind = EventKind::RunStarted {
                job: self.spec.key.clone(),
                run: ticket.run,
                due: run.due,
            };
            around.journal.record(now, kind);
        }
        if let Some(timer) = run.timer() {
            self.timers
                .started(timer, run.number, self.spec.rate.map(|_| now));
        }
        let shard = run.shards.get_mut(ticket.shard as usize)?;
        shard.phase = Phase::Running { stop: None };
        shard.attempts.reserve_exact(1);
        shard.attempts.push(Attempt {
            worker: name,
            fence,
            started: now.max(from),
            verdict: None,
            outcome: None,
        });
        let grant = self.grant(ticket, claim, now)?;
        *budget = budget.saturating_sub(size(&grant));
        Some(grant)
    }

    /// How long after its last renewal, and until when at least, a cut-off attempt may go on.
    fn hold(&self, run: &Run, now: Time) -> (Span, Time) {
        let lease = self.spec.lease;
        if self.spec.failover {
            return (lease, now);
        }
        let fired = self.live.iter().find(|later| {
            later.cause == Cause::Schedule && later.opens > run.opens && !later.has_started()
        });
        match (fired, self.cursor, &self.spec.timing.trigger) {
            _ if run.timer().is_some() => (lease.max(OPEN_HOLD), now),
            (Some(later), ..) => (lease, later.opens),
            (None, Cursor::Next(due), _) => (lease, due + self.spec.offset()),
            (None, Cursor::AfterRun, Trigger::Delay(delay)) => (lease.max(*delay), now),
            _ => (lease.max(OPEN_HOLD), now),
        }
    }

    fn grant(&self, ticket: Ticket, claim: Claim, now: Time) -> Option<Grant> {
        let run = self
            .live
            .iter()
            .find(|run| run.number == ticket.run.number)?;
        let shard = run.shards.get(ticket.shard as usize)?;
        let starts = shard.attempts.last()?.started;
        let early = starts > now && self.claim_lead(run, ticket.attempt) > Span::ZERO;
        Some(Grant {
            ticket,
            fence: claim.fence,
            hold: Hold {
                after_renewal: claim.lease.max(claim.after_renewal - CLOCK_MARGIN),
                after_claim: claim.at_least - now - CLOCK_MARGIN,
            },
            job: self.spec.key.clone(),
            action: self.spec.action.clone(),
            timeout: self.spec.timeout,
            due: run.due,
            opens: early.then_some(starts),
            shards: run.shards.len() as u32,
            param: shard.param.clone(),
            timer: run.timer().map(|timer| (timer.key().into(), timer.version)),
            payload: run.payload().map(Into::into),
            manual: matches!(run.cause, Cause::Manual(_) | Cause::After),
            prompt: run.timer().is_none() && self.spec.overlap.may_skip(),
        })
    }

    /// The shard, if this attempt of it is the one that is running.
    fn running(&mut self, ticket: Ticket) -> Option<&mut Shard> {
        let shard = self
            .live_mut(ticket.run.number)?
            .shards
            .get_mut(ticket.shard as usize)?;
        (matches!(shard.phase, Phase::Running { .. })
            && shard.attempts.len() == ticket.attempt as usize)
            .then_some(shard)
    }

    pub(super) fn report(
        &mut self,
        ticket: Ticket,
        id: WorkerId,
        outcome: Outcome,
        around: &mut Surroundings,
    ) {
        if around.workers.drop_claim(id, ticket) && self.running(ticket).is_some() {
            return self.conclude(ticket, outcome.verdict, Some(outcome), around.now);
        }
        self.drop_hold(ticket, id);
        // The attempt was given up as lost. That stands, but its result is worth seeing.
        let Some(worker) = around.workers.get(id) else {
            return;
        };
        let late = |attempt: &Attempt| {
            attempt.worker == worker.name
                && attempt.outcome.is_none()
                && matches!(attempt.verdict, Some((Verdict::Lost(_), _)))
        };
        let place = (
            ticket.shard as usize,
            (ticket.attempt as usize).wrapping_sub(1),
        );
        if self
            .run(ticket.run.number)
            .and_then(|run| run.shards.get(place.0)?.attempts.get(place.1))
            .is_some_and(late)
        {
            self.amend(ticket.run.number, |run| {
                run.shards[place.0].attempts[place.1].outcome = Some(outcome)
            });
        }
    }

    /// Changes a run wherever it is kept.
    pub(super) fn amend(&mut self, number: u64, work: impl FnOnce(&mut Run)) {
        if let Some(run) = self.live_mut(number) {
            work(run);
        } else if let Some(mut run) = self.timers.unpark(number) {
            work(&mut run);
            self.timers.park(run);
        } else if let Some(mut run) = self.history.take(number) {
            work(&mut run);
            self.history.keep(run);
        }
    }

    /// The worker never started the attempt, so the shard is unclaimed again.
    pub(super) fn disown(&mut self, ticket: Ticket, id: WorkerId, around: &mut Surroundings) {
        self.drop_hold(ticket, id);
        let deleted = self.deleted.then_some(Reason::JobChanged);
        if around.workers.drop_claim(id, ticket)
            && let Some(shard) = self.running(ticket)
            && let Phase::Running { stop } = shard.phase
        {
            // An early claim was ahead of the shard's time, which still stands.
            let time = shard
                .attempts
                .pop()
                .map_or(around.now, |attempt| attempt.started);
            shard.phase = match stop.or(deleted) {
                Some(reason) => Phase::Finished(Verdict::Cancelled(reason)),
                None => Phase::Waiting {
                    worker: shard.pinned,
                    from: time.clamp(around.now, around.now + CLAIM_LEAD),
                    ready: false,
                },
            };
        }
    }

    fn drop_hold(&mut self, ticket: Ticket, id: WorkerId) {
        self.holds
            .retain(|held| (held.ticket, held.worker) != (ticket, id));
    }

    /// Gives up on an attempt whose worker is gone. It may still be running until `until`.
    pub(super) fn lose(&mut self, ticket: Ticket, id: WorkerId, until: Time, now: Time) {
        if let Some(held) = self
            .holds
            .iter_mut()
            .find(|held| (held.ticket, held.worker) == (ticket, id))
        {
            held.until = Some(until);
            return;
        }
        let timer = self
            .live_mut(ticket.run.number)
            .is_some_and(|run| run.timer().is_some());
        let Some(shard) = self.running(ticket) else {
            return;
        };
        let lane = (!timer).then(|| lane_of(ticket.shard as usize, shard));
        let since = shard.attempts.last().map_or(now, |attempt| attempt.started);
        self.holds.push(HeldAttempt {
            ticket,
            worker: id,
            lane,
            since,
            until: Some(until),
        });
        self.conclude(ticket, Verdict::Lost(Reason::WorkerLost), None, now);
    }

    /// The worker of a lost attempt is renewing its lease again, so the attempt may outlast its hold.
    pub(super) fn prolong_hold(&mut self, ticket: Ticket, id: WorkerId) {
        for held in self
            .holds
            .iter_mut()
            .filter(|held| (held.ticket, held.worker) == (ticket, id))
        {
            held.until = None;
        }
    }

    fn conclude(&mut self, ticket: Ticket, reported: Verdict, outcome: Option<Outcome>, now: Time) {
        let (spec, deleted) = (self.spec.clone(), self.deleted);
        let Some(shard) = self.running(ticket) else {
            return;
        };
        let (Phase::Running { stop }, Some(attempt)) = (shard.phase, shard.attempts.last_mut())
        else {
            return;
        };
        let verdict = match (reported, stop) {
            (Verdict::Cancelled(_), Some(reason)) => Verdict::Cancelled(reason),
            // Those two are the cluster's to decide.
            (Verdict::Cancelled(_) | Verdict::Skipped(_), _) => Verdict::Failed(Reason::Error),
            (verdict, _) => verdict,
        };
        // A result may wait out an election, so the worker's own measure says best when it ended.
        let ended = outcome
            .as_ref()
            .map_or(now, |outcome| now.min(attempt.started + outcome.elapsed));
        attempt.verdict = Some((verdict, ended.max(attempt.started)));
        attempt.outcome = outcome;
        let fence = attempt.fence;
        shard.phase = match (wait_before_another(shard, verdict, &spec, fence), stop) {
            (Some(wait), None) if !deleted => Phase::Waiting {
                worker: shard.pinned,
                from: now + wait,
                ready: false,
            },
            (Some(_), Some(reason)) if matches!(verdict, Verdict::Failed(_)) => {
                Phase::Finished(Verdict::Cancelled(reason))
            }
            _ => Phase::Finished(verdict),
        };
    }
}

/// How long until the shard's next attempt, if the job allows one after this verdict.
fn wait_before_another(shard: &Shard, verdict: Verdict, spec: &Spec, fence: Fence) -> Option<Span> {
    if verdict == Verdict::Succeeded || shard.attempts.len() >= limits::ATTEMPTS {
        return None;
    }
    let alike = shard
        .tries()
        .iter()
        .filter(|attempt| attempt.state() == verdict.state())
        .count();
    match verdict {
        Verdict::Failed(_) if alike <= spec.retries as usize => {
            let doubled = spec
                .backoff
                .0
                .saturating_mul(1 << alike.saturating_sub(1).min(40));
            let wait = doubled.min(limits::LONGEST_BACKOFF.0.max(spec.backoff.0));
            // Up to a quarter more, so that attempts which failed together do not return together.
            Some(Span(wait) + Span(stable_hash(&[&fence.0.to_le_bytes()]) % (wait / 4 + 1)))
        }
        Verdict::Lost(_) if spec.failover && alike <= limits::FAILOVERS => Some(Span::ZERO),
        _ => None,
    }
}

fn size(grant: &Grant) -> usize {
    let text = [&grant.payload, &grant.param]
        .into_iter()
        .flatten()
        .map(|text| text.len());
    grant.action.size() + text.sum::<usize>()
}
