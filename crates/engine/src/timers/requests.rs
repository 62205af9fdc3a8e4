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

use std::sync::Arc;

use quorate_model::{Name, Run, Time, Timer, TimerState, limits};

use super::table::{Status, TimerView, Timers};
use crate::history::History;
use crate::runs::live::LiveRuns;
use crate::runs::shard::reopen;

/// The parts of a job that a request about timers may change.
pub(crate) struct TimerRequests<'a> {
    pub timers: &'a mut Timers,
    pub live: &'a mut LiveRuns,
    pub history: &'a mut History,
    pub now: Time,
}

#[derive(Default)]
pub(crate) struct PutCounts {
    pub created: u64,
    pub updated: u64,
    pub unchanged: u64,
}

impl TimerRequests<'_> {
    /// Also gives the request's last timer, as it now stands.
    pub(crate) fn put(&mut self, mut timers: Vec<Timer>) -> (PutCounts, Option<TimerView>) {
        let last_key: Option<Name> = timers.last().map(|timer| timer.key().into());
        // In the order of their keys, each finds the path to its place still in the processor's cache.
        timers.sort_by(|a, b| a.key().cmp(b.key()));
        let mut counts = PutCounts::default();
        for timer in timers {
            self.put_one(timer, &mut counts);
        }
        (
            counts,
            last_key.and_then(|key| self.timers.get(&key, self.now)),
        )
    }

    fn put_one(&mut self, mut timer: Timer, counts: &mut PutCounts) {
        let Some((old, status)) = self.timers.entry(timer.key()) else {
            self.timers.insert(Arc::new(timer), Status::Queued);
            counts.created += 1;
            return;
        };
        let versioned = timer.version > 0;
        if versioned && timer.version < old.version {
            counts.unchanged += 1;
            return;
        }
        let (newer, moved) = (timer.version > old.version, timer.at != old.at);
        timer.version = timer.version.max(old.version);
        let queue_again = match status {
            Status::Queued | Status::Offered(_) => **old != timer,
            Status::Cancelled => newer || (moved && !versioned),
            Status::Fired(_) | Status::Expired(_) | Status::Recalled(_) => moved,
        };
        if queue_again {
            self.replace(Arc::new(timer), Status::Queued);
            counts.updated += 1;
        } else {
            self.raise_version(timer.key(), timer.version);
            counts.unchanged += 1;
        }
    }

    /// A spent timer stays spent, but must now stand against every version up to this one.
    fn raise_version(&mut self, key: &str, version: u64) {
        if let Some((old, status)) = self.timers.entry(key)
            && old.version < version
            && !status.is_pending()
        {
            let raised = Timer::new(key, old.payload(), old.at, old.expires(), version);
            self.replace(Arc::new(raised), status);
        }
    }

    /// Takes the place of the timer with that key, and withdraws its run if none has claimed it.
    fn replace(&mut self, timer: Arc<Timer>, status: Status) {
        match self.timers.entry(timer.key()) {
            Some((_, Status::Offered(number))) => {
                self.live.remove(number);
                self.timers.unpark(number);
            }
            // Settling ends the retries that are no longer wanted, but it does not look at parked runs.
            Some((_, Status::Fired(number))) => {
                if let Some(run) = self.timers.unpark(number) {
                    self.live.insert(run);
                }
            }
            _ => {}
        }
        self.timers.remove(timer.key());
        self.timers.insert(timer, status);
    }

    /// Gives the timer as it now stands, or `None` if the key is unknown.
    pub(crate) fn cancel(&mut self, key: &str, version: Option<u64>) -> Option<TimerView> {
        let mut view = self.timers.get(key, self.now)?;
        if version.is_none_or(|version| version >= view.timer.version) {
            if let Some(version) = version {
                Arc::make_mut(&mut view.timer).version = version;
            }
            view.state = self.withdraw(&view);
        }
        Some(view)
    }

    /// Cancels a pending timer, or stops the retries of one that has fired. Gives its state then.
    fn withdraw(&mut self, view: &TimerView) -> TimerState {
        let timer = view.timer.clone();
        match (view.state, view.run) {
            (TimerState::Pending, _) => {
                self.replace(timer.clone(), Status::Cancelled);
                self.history.add_spent_timer(timer);
                return TimerState::Cancelled;
            }
            (TimerState::Fired, Some(number)) => self.replace(timer, Status::Recalled(number)),
            _ => self.raise_version(timer.key(), timer.version),
        }
        view.state
    }

    /// Takes one bounded step. Gives how many it cancelled, and the key to go on from if there may be more.
    pub(crate) fn cancel_prefix(
        &mut self,
        prefix: &str,
        after: Option<&str>,
    ) -> (u64, Option<Name>) {
        let listed = self.timers.list(prefix, after, self.now);
        let step: Vec<TimerView> = listed.take(limits::TIMERS_PER_STEP).collect();
        let resume = (step.get(limits::TIMERS_PER_STEP - 1)).map(|view| view.timer.key().into());
        let cancelled = step.iter().filter(|view| view.state != self.withdraw(view));
        (cancelled.count() as u64, resume)
    }

    /// Takes one bounded step back through the failed and lost runs. Gives how many will run again,
    /// and the number to go on from if there may be more.
    pub(crate) fn replay(&mut self, prefix: &str, before: u64) -> (u64, Option<u64>) {
        let failures = self.history.failures_before(before);
        let step: Vec<&Run> = failures.take(limits::TIMERS_PER_STEP).collect();
        let resume = step.get(limits::TIMERS_PER_STEP - 1).map(|run| run.number);
        let wanted = |run: &&Run| {
            run.timer().is_some_and(|timer| {
                timer.key().starts_with(prefix)
                    && !timer.has_expired(self.now)
                    && self.timers.still_wants(timer, run.number)
            })
        };
        let numbers = Vec::from_iter(step.into_iter().filter(wanted).map(|run| run.number));
        for number in &numbers {
            if let Some(mut run) = self.history.take_run(*number) {
                reopen(&mut run, None, self.now);
                self.timers.park(run);
            }
        }
        (numbers.len() as u64, resume)
    }
}
