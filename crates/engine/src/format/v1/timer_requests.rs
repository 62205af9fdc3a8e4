//! What users do to timers: put, cancel and replay.

use std::ops::Bound;
use std::sync::Arc;

use quorate_model::{Run, Time, Timer};

use super::job::Job;
use super::limits;
use super::timers::Status;
use crate::runs::shard::reopen;

impl Job {
    pub(super) fn put_timers(&mut self, mut timers: Vec<Timer>) {
        // In the order of their keys, each finds the path to its place still in the processor's cache.
        timers.sort_by(|a, b| a.key().cmp(b.key()));
        for timer in timers {
            self.put_timer(timer);
        }
    }

    /// A put under a known key queues the timer again only if it says something new.
    fn put_timer(&mut self, mut timer: Timer) {
        let Some((old, status)) = self.timers.entry(timer.key()) else {
            return self.timers.insert(Arc::new(timer), Status::Queued);
        };
        let versioned = timer.version > 0;
        if versioned && timer.version < old.version {
            return;
        }
        let (newer, moved) = (timer.version > old.version, timer.at != old.at);
        timer.version = timer.version.max(old.version);
        let queue_again = match status {
            Status::Queued | Status::Offered(_) => **old != timer,
            Status::Cancelled => newer || (moved && !versioned),
            Status::Fired(_) | Status::Expired(_) | Status::Recalled(_) => moved,
        };
        match queue_again {
            true => self.replace_timer(Arc::new(timer), Status::Queued),
            false => self.raise_version(timer.key(), timer.version),
        }
    }

    /// A spent timer stays spent, but must now stand against every version up to this one.
    fn raise_version(&mut self, key: &str, version: u64) {
        if let Some((old, status)) = self.timers.entry(key)
            && old.version < version
            && !status.is_pending()
        {
            let raised = Timer::new(key, old.payload(), old.at, old.expires(), version);
            self.replace_timer(Arc::new(raised), status);
        }
    }

    /// Takes the place of the timer with that key, and withdraws its run if none has claimed it.
    fn replace_timer(&mut self, timer: Arc<Timer>, status: Status) {
        match self.timers.entry(timer.key()) {
            Some((_, Status::Offered(number))) => {
                self.live.remove(number);
                self.timers.unpark(number);
            }
            // Settling ends the retries that are no longer wanted, but it does not look at parked runs.
            Some((_, Status::Fired(number))) => self.make_live_if_parked(number),
            _ => {}
        }
        self.timers.remove(timer.key());
        self.timers.insert(timer, status);
    }

    /// Cancels a pending timer, or stops the retries of one that has fired.
    pub(super) fn cancel_timer(&mut self, key: &str, version: Option<u64>, now: Time) {
        let Some((timer, status)) = self.timers.entry(key) else {
            return;
        };
        let mut timer = timer.clone();
        match version {
            Some(version) if version < timer.version => return,
            Some(version) => Arc::make_mut(&mut timer).version = version,
            None => {}
        }
        match status {
            Status::Queued | Status::Offered(_) if !timer.has_expired(now) => {
                self.replace_timer(timer.clone(), Status::Cancelled);
                self.history.add_spent_timer(timer);
            }
            Status::Fired(number) | Status::Recalled(number) => {
                self.replace_timer(timer, Status::Recalled(number));
            }
            _ => self.raise_version(key, timer.version),
        }
    }

    /// Takes one bounded step through the keys that start with `prefix`, past `after`.
    pub(super) fn cancel_timers(&mut self, prefix: &str, after: Option<&str>, now: Time) {
        let start = match after {
            Some(after) if after >= prefix => Bound::Excluded(after),
            _ => Bound::Included(prefix),
        };
        let step = (self
            .timers
            .by_key
            .range::<str, _>((start, Bound::Unbounded)))
        .map(|(timer, _)| timer.0.clone())
        .take_while(|timer| timer.key().starts_with(prefix))
        .take(limits::TIMERS_PER_STEP);
        for timer in Vec::from_iter(step) {
            self.cancel_timer(timer.key(), None, now);
        }
    }

    /// Takes one bounded step back through the failed and lost runs.
    pub(super) fn replay_timers(&mut self, prefix: &str, before: u64, now: Time) {
        let wanted = |run: &&Run| {
            run.timer().is_some_and(|timer| {
                timer.key().starts_with(prefix)
                    && !timer.has_expired(now)
                    && self.timers.still_wants(timer, run.number)
            })
        };
        let step = self
            .history
            .failures_before(before)
            .take(limits::TIMERS_PER_STEP);
        for number in Vec::from_iter(step.filter(wanted).map(|run| run.number)) {
            if let Some(mut run) = self.history.take_run(number) {
                reopen(&mut run, None, now);
                self.timers.park(run);
            }
        }
    }
}
