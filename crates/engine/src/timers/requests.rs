//! What users do to timers: put, cancel and replay.
//!
//! Requests may be repeated or may overtake each other, so a put under a known key changes the
//! timer only if it says something new. A put with a lower `version` than the timer's never does.
//!
//! | The timer is | It is queued again if the put |
//! |---|---|
//! | pending | differs from it in any way |
//! | cancelled | has a higher version, or has no version and another time |
//! | fired or expired | has another time |
//! | fired, and cancelled since | has another time, and a higher version or none |
//!
//! A recurring timer that is put again with the same schedule keeps its next due time, and one that
//! was cancelled comes back unless its version stands against the put.
//!
//! For a spent timer, another time is one that is a second or more away. Databases drop fractions
//! of a second, so a service that reloads its timers would otherwise send each one again.

use itertools::Itertools;
use quorate_model::{Key, Name, Run, Span, Time, Timer, TimerState, limits};

use super::new_keys::KeysVersion;
use super::table::{Status, TimerView, Timers, view};
use crate::context::ApplyContext;
use crate::effects::Effect;
use crate::history::History;
use crate::runs::live::LiveRuns;
use crate::runs::shard::{is_running, reopen};
use crate::store::budget::take_within;

const SAME_TIME: Span = Span::seconds(1);

/// The parts of a job that a request about timers may change.
pub(crate) struct TimerRequests<'a> {
    pub job: &'a Key,
    pub timers: &'a mut Timers,
    pub live: &'a mut LiveRuns,
    pub history: &'a mut History,
    pub context: &'a mut ApplyContext,
}

#[derive(Default)]
pub(crate) struct PutCounts {
    pub created: u64,
    pub updated: u64,
    pub unchanged: u64,
}

type Entry = (Timer, Status);

impl TimerRequests<'_> {
    /// Also gives the request's last timer, as it now stands.
    pub(crate) fn put(
        &mut self,
        mut timers: Vec<Timer>,
        unknown_at: Option<KeysVersion>,
    ) -> (PutCounts, Option<TimerView>) {
        let are_new = unknown_at == Some(self.timers.keys_version());
        let last_key: Option<Name> = timers.last().map(|timer| timer.key().into());
        // In the order of their keys, each finds the path to its place still in the processor's cache.
        timers.sort_by(|a, b| a.key().cmp(b.key()));
        let mut counts = PutCounts::default();
        // They are queued last, in the order of their times, for the same reason.
        let mut new = Vec::<Timer>::new();
        let mut timers = timers.into_iter().peekable();
        while let Some(timer) = timers.next() {
            let known = (!are_new).then(|| self.timers.entry(&self.context.store, timer.key()));
            if let Some(entry) = known.flatten() {
                self.put_again(timer, entry, &mut counts);
                continue;
            }
            counts.created += 1;
            self.add(&timer, Status::Queued);
            // A second put of the key reads the first from the queue.
            match timers.peek().is_some_and(|next| next.key() == timer.key()) {
                true => self.timers.enqueue(&mut self.context.store, &timer),
                false => new.push(timer),
            }
        }
        new.sort_by_key(|timer| timer.at);
        for timer in &new {
            self.timers.enqueue(&mut self.context.store, timer);
        }
        (counts, last_key.and_then(|key| self.get(&key)))
    }

    fn put_again(&mut self, mut timer: Timer, entry: Entry, counts: &mut PutCounts) {
        let (old, status) = &entry;
        let versioned = timer.version > 0;
        let is_zero = std::mem::take(&mut timer.has_version_zero);
        if (versioned || is_zero) && timer.version < old.version {
            counts.unchanged += 1;
            return;
        }
        let newer = timer.version > old.version;
        let moved = (timer.at - old.at).max(old.at - timer.at) >= SAME_TIME;
        timer.version = timer.version.max(old.version);
        let has_fired = matches!(status, Status::Fired(_) | Status::Expired(_));
        let (recurs, recurred) = (timer.recurrence.is_some(), old.recurrence.is_some());
        if recurred && has_fired && (recurs || !moved) {
            // It gets its next due time when its run has ended, by the schedule that it has then.
            timer.at = old.at;
            counts.updated += u64::from(*old != timer);
            counts.unchanged += u64::from(*old == timer);
            return self.set(&timer, *status);
        }
        if recurs && status.is_pending() && timer.recurrence == old.recurrence {
            timer.at = old.at;
        }
        let queue_again = match status {
            Status::Cancelled | Status::Recalled(_) if recurs => newer || !versioned,
            Status::Queued | Status::Offered(_) => *old != timer,
            Status::Cancelled => newer || (moved && !versioned),
            Status::Recalled(_) => moved && (newer || !versioned),
            Status::Fired(_) | Status::Expired(_) => moved,
        };
        if queue_again {
            self.replace(&entry, &timer, Status::Queued);
            counts.updated += 1;
        } else {
            self.raise_version(entry, timer.version);
            counts.unchanged += 1;
        }
    }

    /// A timer that will not fire again stays as it is, but must now stand against every version up
    /// to this one.
    fn raise_version(&mut self, (mut timer, status): Entry, version: u64) {
        if timer.version < version {
            if status == Status::Queued {
                self.timers.dequeue(&mut self.context.store, &timer);
            }
            timer.version = version;
            self.set(&timer, status);
        }
    }

    /// Takes the place of the timer with that key, and withdraws its run if none has claimed it.
    fn replace(&mut self, (old, old_status): &Entry, timer: &Timer, status: Status) {
        let store = &mut self.context.store;
        match *old_status {
            Status::Queued => self.timers.dequeue(store, old),
            Status::Offered(number) => {
                self.live.remove(number);
                self.timers.unpark(store, number);
            }
            // Settling ends the retries that are no longer wanted, but it does not look at parked runs.
            Status::Fired(number) => {
                if let Some(run) = self.timers.unpark(store, number) {
                    self.live.insert(run);
                }
                if self.live.get(number).is_some() {
                    self.timers.mark_unwanted(number);
                }
            }
            Status::Cancelled | Status::Expired(_) | Status::Recalled(_) => {}
        }
        self.set(timer, status);
    }

    /// Gives the timer as it now stands. A cancel with a version may have overtaken its put, so it is
    /// remembered even if the key is unknown. Without one, an unknown key gives `None`.
    pub(crate) fn cancel(&mut self, key: &str, version: Option<u64>) -> Option<TimerView> {
        match self.timers.entry(&self.context.store, key) {
            Some(entry) if version.is_some_and(|version| version < entry.0.version) => {}
            Some(entry) => drop(self.withdraw(entry, version.unwrap_or(0))),
            // No put could ever have such a key.
            None if key.len() > limits::TIMER_KEY_BYTES => {}
            None => {
                let cancelled = Timer::new(key, "", self.context.now, None, version?);
                self.add(&cancelled, Status::Cancelled);
            }
        }
        self.get(key)
    }

    /// Cancels a pending timer, and gives whether it was one. A timer that has fired loses its retries.
    fn withdraw(&mut self, entry: Entry, version: u64) -> bool {
        let mut timer = entry.0.clone();
        timer.version = timer.version.max(version);
        let state = view(timer.clone(), entry.1, self.context.now).state;
        match (state, entry.1) {
            (_, Status::Fired(number)) => self.replace(&entry, &timer, Status::Recalled(number)),
            (TimerState::Pending, _) => self.replace(&entry, &timer, Status::Cancelled),
            _ => self.raise_version(entry, version),
        }
        state == TimerState::Pending
    }

    /// Takes one bounded step. Gives how many it cancelled, and the key to go on from if there may be more.
    pub(crate) fn cancel_prefix(
        &mut self,
        prefix: &str,
        after: Option<&str>,
    ) -> (u64, Option<Name>) {
        let entries = self.timers.entries(&self.context.store, prefix, after);
        let mut budget = limits::TIMERS_PER_STEP;
        let mut step = take_within(entries, &mut budget, |(timer, _)| timer.weight());
        let resume = (step.last().filter(|_| budget == 0)).map(|(timer, _)| timer.key().into());
        // Each removal of the queue's first timer costs a seek for the next, so that one goes last.
        step.sort_by_key(|(timer, _)| timer.at);
        let cancelled = step.into_iter().rev().map(|entry| self.withdraw(entry, 0));
        (cancelled.map(u64::from).sum(), resume)
    }

    /// Takes one bounded step back through the failed and lost runs. Gives how many will run again,
    /// and the number to go on from if there may be more.
    pub(crate) fn replay(&mut self, prefix: &str, before: u64) -> (u64, Option<u64>) {
        let ApplyContext {
            store,
            effects,
            now,
            ..
        } = self.context;
        let failures = (self.history.singles().iter())
            .filter(|runs| runs.series().is_replayable())
            .map(|runs| runs.before(store, before))
            .kmerge_by(|a, b| a.number > b.number);
        let mut budget = limits::TIMERS_PER_STEP;
        let step = take_within(failures, &mut budget, Run::weight);
        let resume = step.last().filter(|_| budget == 0).map(|run| run.number);
        let mut count = 0;
        for mut run in step {
            let is_recent = |ended: Time| *now - ended <= limits::REMEMBERED;
            let wanted = run.timer().is_some_and(|timer| {
                timer.key().starts_with(prefix)
                    && !timer.has_expired(*now)
                    && run.finished_at().is_some_and(is_recent)
                    && self.timers.still_wants(store, timer, run.number)
            });
            if wanted {
                self.history.take_run(store, run.number);
                effects.push(Effect::reopened(self.job, &run));
                reopen(&mut run, None, *now);
                self.timers.park(store, &run);
                count += 1;
            }
        }
        (count, resume)
    }

    /// Takes the timers' runs that have nothing running out of `live`, so that they wait in the
    /// store as they would have if the job had been paused sooner.
    pub(crate) fn requeue_idle_runs(&mut self) {
        let is_idle = |run: &Run| run.timer().is_some() && !run.shards.iter().any(is_running);
        let numbers = self
            .live
            .iter()
            .filter(|run| is_idle(run) && self.timers.wants_live(run.number));
        for number in Vec::from_iter(numbers.map(|run| run.number)) {
            let Some(run) = self.live.remove(number) else {
                continue;
            };
            let entry =
                (run.timer()).and_then(|timer| self.timers.entry(&self.context.store, timer.key()));
            match entry {
                Some((timer, Status::Offered(offered))) if offered == number => {
                    self.set(&timer, Status::Queued)
                }
                _ => self.timers.park(&mut self.context.store, &run),
            }
        }
    }

    fn get(&self, key: &str) -> Option<TimerView> {
        self.timers.get(&self.context.store, key, self.context.now)
    }

    fn add(&mut self, timer: &Timer, status: Status) {
        (self.timers).add(&mut self.context.store, timer, status, self.context.now);
    }

    fn set(&mut self, timer: &Timer, status: Status) {
        (self.timers).set(&mut self.context.store, timer, status, self.context.now);
    }
}
