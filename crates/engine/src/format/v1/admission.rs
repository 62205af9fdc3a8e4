//! `concurrency`, `rate` and `expires`: which timers get a run, and which of those may start.

use quorate_model::{Cause, Phase, Reason, Run, Shard, Span, Verdict};

use super::job::Job;
use super::limits;
use super::timers::resumes_at;
use crate::context::ApplyContext;
use crate::runs::shard::{is_running, is_waiting, verdict_if_worker_gone};

impl Job {
    /// Gives the runs that expired before they had a turn, which never were live.
    pub(super) fn apply_timer_policies(&mut self, context: &ApplyContext) -> Vec<Run> {
        if self.live.iter().all(|run| run.timer().is_none()) && self.timers.next().is_none() {
            return Vec::new();
        }
        self.cancel_unwanted_retries();
        let waits_for_later = |run: &Run| {
            run.timer().is_some()
                && !run.shards.iter().any(is_running)
                && run.verdict().is_none()
                && resumes_at(run) > context.now
        };
        for run in self.live.extract(waits_for_later) {
            self.timers.park(run);
        }
        let expired = match self.definition.is_paused() {
            true => Vec::new(),
            false => self.admit_due(context),
        };
        self.mark_ready(context);
        expired
    }

    /// A timer that was moved or cancelled after it fired gets no further attempts.
    fn cancel_unwanted_retries(&mut self) {
        let awaits_retry = |shard: &Shard| is_waiting(shard) && !shard.attempts.is_empty();
        for run in self.live.iter_mut() {
            if run.shards.iter().any(awaits_retry)
                && (run.timer()).is_some_and(|timer| !self.timers.still_wants(timer, run.number))
            {
                for shard in run.shards.iter_mut().filter(|shard| awaits_retry(shard)) {
                    shard.phase = Phase::Finished(Verdict::Cancelled(Reason::TimerChanged));
                }
            }
        }
    }

    /// Makes live the timers and parked runs that are due, oldest first, while there is room.
    fn admit_due(&mut self, context: &ApplyContext) -> Vec<Run> {
        let (now, definition, live) = (context.now, &self.definition, &mut self.live);
        let spec = definition.spec();
        let mut admitted = live.iter().filter(|run| run.timer().is_some()).count();
        let mut expired = Vec::new();
        while admitted < live.within_shard_limit(spec, spec.concurrency as usize)
            && let Some((time, parked)) = self.timers.next()
        {
            if time > now || expired.len() == limits::TIMERS_PER_STEP {
                self.deadline.lower_to(time);
                break;
            }
            let new_run = |timer| live.new_run(definition, time, Cause::Timer(timer), now, context);
            let run = match parked {
                Some(number) => self.timers.unpark(number),
                None => self.timers.offer_first(new_run),
            };
            let Some(mut run) = run else { break };
            if run.timer().is_some_and(|timer| timer.has_expired(now)) {
                for shard in (run.shards.iter_mut()).filter(|shard| shard.verdict().is_none()) {
                    shard.phase = Phase::Finished(expiry_verdict(shard));
                }
                expired.push(run);
            } else {
                live.insert(run);
                admitted += 1;
            }
        }
        expired
    }

    /// Marks as many waiting shards ready as `rate` allows, and ends those that can no longer start.
    fn mark_ready(&mut self, context: &ApplyContext) {
        let (now, spec, deadline) = (context.now, self.definition.spec(), &mut self.deadline);
        let mut allowance = self.timers.rate_window.allowance(spec.rate, now);
        for run in self.live.iter_mut() {
            let Cause::Timer(timer) = &run.cause else {
                continue;
            };
            for (index, shard) in run.shards.iter_mut().enumerate() {
                let Phase::Waiting { worker, from, .. } = shard.phase else {
                    continue;
                };
                let verdict = (timer.has_expired(now).then(|| expiry_verdict(shard)))
                    .or_else(|| verdict_if_worker_gone(shard, spec, context, deadline));
                if let Some(verdict) = verdict {
                    shard.phase = Phase::Finished(verdict);
                    continue;
                }
                let from = from.max(timer.at);
                let held = !shard.attempts.is_empty() && self.holds.blocks(run.number, index);
                let may_start = !self.definition.is_paused() && !held && from <= now;
                let ready = may_start && allowance.starts > 0;
                allowance.starts -= u32::from(ready);
                shard.phase = Phase::Waiting {
                    worker,
                    from,
                    ready,
                };
                let changes = [
                    timer.expires().map(|expires| expires + Span(1)),
                    (from > now).then_some(from),
                    allowance.refill.filter(|_| may_start && !ready),
                ];
                for time in changes.into_iter().flatten() {
                    deadline.lower_to(time);
                }
            }
        }
    }
}

fn expiry_verdict(shard: &Shard) -> Verdict {
    match shard.attempts.is_empty() {
        true => Verdict::Skipped(Reason::Expired),
        false => Verdict::Failed(Reason::Expired),
    }
}
