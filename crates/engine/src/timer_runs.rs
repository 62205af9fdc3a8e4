//! What users do to timers, and how timers become runs under `concurrency`, `rate` and `expires`.

use std::sync::Arc;

use quorate_model::{
    Cause, Name, Phase, Reason, Run, Shard, Span, Time, Timer, TimerState, Verdict, limits,
};

use super::job::hasten;
use super::lanes::abandoned;
use super::orders::reopen;
use super::timers::{Next, Status, resumes_at};
use super::{Answer, Job, PutResult, Refusal, Surroundings, TimerView};

/// `rate` is spread over the second in this many slices, so that it does not come as one burst.
const SLICES: u32 = 10;
const SECOND: Span = Span::seconds(1);

impl Job {
    pub(super) fn put_timers(&mut self, mut timers: Vec<Timer>, now: Time) -> Answer {
        let last_key: Option<Name> = timers.last().map(|timer| timer.key().into());
        let (mut created, mut updated, mut unchanged) = (0, 0, 0);
        // In the order of their keys, each finds the way to its place still in the cache.
        timers.sort_by(|a, b| a.key().cmp(b.key()));
        for timer in timers {
            match self.put_timer(timer) {
                PutResult::Created => created += 1,
                PutResult::Updated => updated += 1,
                PutResult::Unchanged => unchanged += 1,
            }
        }
        Answer::Timers {
            created,
            updated,
            unchanged,
            last: last_key.and_then(|key| self.timers.get(&key, now)),
        }
    }

    fn put_timer(&mut self, mut timer: Timer) -> PutResult {
        let Some((old, status)) = self.timers.entry(timer.key()) else {
            self.timers.insert(Arc::new(timer), Status::Queued);
            return PutResult::Created;
        };
        let (versioned, newer, moved) = (
            timer.version > 0,
            timer.version > old.version,
            timer.at != old.at,
        );
        if versioned && timer.version < old.version {
            return PutResult::Unchanged;
        }
        timer.version = timer.version.max(old.version);
        let revives = match status {
            Status::Queued | Status::Offered(_) => **old != timer,
            Status::Cancelled => newer || (moved && !versioned),
            Status::Fired(_) | Status::Expired(_) | Status::Recalled(_) => moved,
        };
        if revives {
            self.replace_timer(Arc::new(timer), Status::Queued);
            return PutResult::Updated;
        }
        self.raise_version(timer.key(), timer.version);
        PutResult::Unchanged
    }

    /// A spent timer stays spent, but must stand against every version up to this one.
    fn raise_version(&mut self, key: &str, version: u64) {
        if let Some((old, status)) = self
            .timers
            .entry(key)
            .filter(|(old, status)| old.version < version && !status.is_pending())
        {
            let raised = Timer::new(key, old.payload(), old.at, old.expires(), version);
            self.replace_timer(Arc::new(raised), status);
        }
    }

    /// Takes the place of the timer with that key, and withdraws its run if none has claimed it.
    fn replace_timer(&mut self, timer: Arc<Timer>, status: Status) {
        match self.timers.entry(timer.key()) {
            Some((_, Status::Offered(number))) => {
                self.live.retain(|run| run.number != number);
                self.timers.unpark(number);
            }
            // Settling ends the retries that are no longer wanted, but it does not look at parked runs.
            Some((_, Status::Fired(number))) => self
                .timers
                .unpark(number)
                .into_iter()
                .for_each(|run| self.open(run)),
            _ => {}
        }
        self.timers.remove(timer.key());
        self.timers.insert(timer, status);
    }

    pub(super) fn cancel_timer(
        &mut self,
        key: &str,
        version: Option<u64>,
        now: Time,
    ) -> Result<TimerView, Refusal> {
        let unknown =
            || Refusal::NotFound(format!("job \"{}\" has no timer \"{key}\"", self.spec.key));
        let mut view = self.timers.get(key, now).ok_or_else(unknown)?;
        if version.is_none_or(|version| version >= view.timer.version) {
            if let Some(version) = version {
                Arc::make_mut(&mut view.timer).version = version;
            }
            view.state = self.withdraw(&view);
        }
        Ok(view)
    }

    /// Cancels a pending timer, or stops the retries of one that has fired. Gives its state then.
    fn withdraw(&mut self, view: &TimerView) -> TimerState {
        let timer = view.timer.clone();
        match (view.state, view.run) {
            (TimerState::Pending, _) => {
                self.replace_timer(timer.clone(), Status::Cancelled);
                self.history.keep_spent(timer);
                return TimerState::Cancelled;
            }
            (TimerState::Fired, Some(number)) => {
                self.replace_timer(timer, Status::Recalled(number))
            }
            _ => self.raise_version(timer.key(), timer.version),
        }
        view.state
    }

    pub(super) fn cancel_timers(&mut self, prefix: &str, after: Option<&str>, now: Time) -> Answer {
        let seen: Vec<TimerView> = self
            .timers
            .list(prefix, after, now)
            .take(limits::TIMERS_PER_STEP)
            .collect();
        let resume = seen
            .get(limits::TIMERS_PER_STEP - 1)
            .map(|view| view.timer.key().into());
        let count = seen
            .iter()
            .filter(|view| view.state != self.withdraw(view))
            .count() as u64;
        Answer::Progress { count, resume }
    }

    pub(super) fn replay_timers(&mut self, prefix: &str, before: u64, now: Time) -> Answer {
        let seen: Vec<&Run> = self
            .history
            .failures_before(before)
            .take(limits::TIMERS_PER_STEP)
            .collect();
        let resume = seen.get(limits::TIMERS_PER_STEP - 1).map(|run| run.number);
        // A timer that has been moved or cancelled since no longer wants this run.
        let wanted = |run: &&Run| {
            run.timer().is_some_and(|timer| {
                timer.key().starts_with(prefix)
                    && !timer.has_expired(now)
                    && self.timers.still_wants(timer, run.number)
            })
        };
        let numbers: Vec<u64> = seen
            .into_iter()
            .filter(wanted)
            .map(|run| run.number)
            .collect();
        for number in &numbers {
            if let Some(mut run) = self.history.take(*number) {
                reopen(&mut run, None, now);
                self.timers.park(run);
            }
        }
        Answer::Replayed {
            count: numbers.len() as u64,
            resume,
        }
    }

    pub(super) fn settle_timers(&mut self, around: &mut Surroundings) {
        let now = around.now;
        if self.live.iter().all(|run| run.timer().is_none()) && self.timers.next().is_none() {
            return;
        }
        for run in self.live.iter_mut().filter(|run| run.has_started()) {
            let retries = |shard: &Shard| {
                matches!(shard.phase, Phase::Waiting { .. }) && !shard.attempts.is_empty()
            };
            if run.shards.iter().any(retries)
                && run
                    .timer()
                    .is_some_and(|timer| !self.timers.still_wants(timer, run.number))
            {
                for shard in run.shards.iter_mut().filter(|shard| retries(shard)) {
                    shard.phase = Phase::Finished(Verdict::Cancelled(Reason::TimerChanged));
                }
            }
        }
        let resting = |run: &mut Run| {
            let idle = run
                .shards
                .iter()
                .all(|shard| !matches!(shard.phase, Phase::Running { .. }));
            run.timer().is_some() && idle && run.verdict().is_none() && resumes_at(run) > now
        };
        for run in self.live.extract_if(.., resting) {
            self.timers.park(run);
        }
        if self.paused.is_none() {
            self.admit_timers(around);
        }
        let (mut allowance, refill) = self.allowance(now);
        for run in &mut self.live {
            let Some(timer) = run.timer().cloned() else {
                continue;
            };
            for (index, shard) in run.shards.iter_mut().enumerate() {
                let Phase::Waiting { worker, from, .. } = shard.phase else {
                    continue;
                };
                let from = from.max(timer.at);
                let ending = timer.has_expired(now).then(|| expired(shard));
                if let Some(verdict) =
                    ending.or_else(|| abandoned(shard, &self.spec, around, &mut self.deadline))
                {
                    shard.phase = Phase::Finished(verdict);
                    continue;
                }
                let held = !shard.attempts.is_empty()
                    && self.holds.iter().any(|held| {
                        (held.ticket.run.number, held.ticket.shard) == (run.number, index as u32)
                    });
                let free = self.paused.is_none() && !held && from <= now;
                let ready = free && allowance > 0;
                allowance -= u32::from(ready);
                shard.phase = Phase::Waiting {
                    worker,
                    from,
                    ready,
                };
                let wakes = [
                    timer.expires().map(|end| end + Span(1)),
                    (from > now).then_some(from),
                    refill.filter(|_| free && !ready),
                ];
                wakes
                    .into_iter()
                    .flatten()
                    .for_each(|time| hasten(&mut self.deadline, time));
            }
        }
    }

    /// Gives runs to the timers that are due, oldest first, while there is room.
    fn admit_timers(&mut self, around: &mut Surroundings) {
        let now = around.now;
        let mut under_way = self.live.iter().filter(|run| run.timer().is_some()).count();
        let mut dropped = 0;
        while under_way < self.runs_within(self.spec.concurrency as usize)
            && let Some((time, next)) = self.timers.next()
        {
            if time > now || dropped == limits::TIMERS_PER_STEP {
                return hasten(&mut self.deadline, time);
            }
            let mut run = match next {
                Next::Timer(timer) => {
                    let run = self.new_run(timer.at, Cause::Timer(timer), now, around);
                    self.timers.offered(run.number);
                    run
                }
                Next::Parked(number) => match self.timers.unpark(number) {
                    Some(run) => run,
                    None => return,
                },
            };
            if run.timer().is_some_and(|timer| timer.has_expired(now)) {
                for shard in run
                    .shards
                    .iter_mut()
                    .filter(|shard| shard.verdict().is_none())
                {
                    shard.phase = Phase::Finished(expired(shard));
                }
                self.retire(run, around);
                dropped += 1;
            } else {
                self.open(run);
                under_way += 1;
            }
        }
    }

    /// How many more attempts `rate` lets start now, and when it will next let more.
    fn allowance(&mut self, now: Time) -> (u32, Option<Time>) {
        let starts = &mut self.timers.starts;
        // Starts in the future are from a clock that has been put back since.
        starts.retain(|(time, _)| *time + SECOND > now && *time <= now + SECOND);
        let Some(rate) = self.spec.rate else {
            return (u32::MAX, None);
        };
        let slice = Span(SECOND.0 / u64::from(SLICES.min(rate).max(1)));
        let window = |length: Span, most: u32| {
            let within = || starts.iter().filter(|(time, _)| *time + length > now);
            let used: u32 = within().map(|(_, count)| count).sum();
            (
                most.saturating_sub(used),
                within().next().map(|(time, _)| *time + length),
            )
        };
        let (second, slice) = (window(SECOND, rate), window(slice, rate.div_ceil(SLICES)));
        // If both are used up, the earlier refill only leads to another look.
        if slice.0 <= second.0 { slice } else { second }
    }
}

fn expired(shard: &Shard) -> Verdict {
    match shard.attempts.is_empty() {
        true => Verdict::Skipped(Reason::Expired),
        false => Verdict::Failed(Reason::Expired),
    }
}
