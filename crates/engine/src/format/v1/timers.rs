//! A job's timers, by key and by time, and the timers' runs that wait for a later attempt.

use std::borrow::Borrow;
use std::cmp::Ordering;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use quorate_model::{Phase, Reason, Run, Span, Time, Timer, Verdict};
use serde::Deserialize;

use crate::timers::rate::RateWindow;

#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Timers {
    /// A spent timer stays, to answer for its key, until history evicts it.
    pub(super) by_key: BTreeMap<ByKey, Status>,
    /// The timers that have no run yet.
    pub(super) queue: BTreeSet<(Time, ByKey)>,
    /// Runs that wait for a retry or a replay, by number. They take no room under `concurrency`.
    pub(super) parked: BTreeMap<u64, Box<Run>>,
    pub(super) parked_until: BTreeSet<(Time, u64)>,
    /// The weight of the queue and the parked runs.
    pub(super) bytes: u64,
    pub(super) rate_window: RateWindow,
}

/// Where a timer stands. The numbers are its run's.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
pub(super) enum Status {
    Queued,
    /// It has a run that no worker has claimed.
    Offered(u64),
    Fired(u64),
    Cancelled,
    Expired(u64),
    /// It was cancelled after it had fired, so its run makes no more attempts.
    Recalled(u64),
}

impl Status {
    pub(super) fn is_pending(self) -> bool {
        matches!(self, Status::Queued | Status::Offered(_))
    }
}

impl Timers {
    /// Fills a table that has no timers yet.
    pub(super) fn load(&mut self, timers: Vec<(ByKey, Status)>) {
        let queued = (timers.iter()).filter(|(_, status)| *status == Status::Queued);
        self.bytes += queued
            .clone()
            .map(|(timer, _)| timer.0.weight())
            .sum::<u64>();
        let mut queue = Vec::from_iter(queued.map(|(timer, _)| (timer.0.at, timer.clone())));
        // They come in the order of their keys, so this sorts them without reading any key.
        queue.sort_by_key(|(at, _)| *at);
        (self.queue, self.by_key) = (BTreeSet::from_iter(queue), BTreeMap::from_iter(timers));
    }

    pub(super) fn entry(&self, key: &str) -> Option<(&Arc<Timer>, Status)> {
        let (timer, status) = self.by_key.get_key_value(key)?;
        Some((&timer.0, *status))
    }

    /// Adds a timer whose key is free.
    pub(super) fn insert(&mut self, timer: Arc<Timer>, status: Status) {
        if status == Status::Queued {
            self.bytes += timer.weight();
            self.queue.insert((timer.at, ByKey(timer.clone())));
        }
        self.by_key.insert(ByKey(timer), status);
    }

    pub(super) fn remove(&mut self, key: &str) {
        if let Some((timer, Status::Queued)) = self.by_key.remove_entry(key) {
            self.bytes -= timer.0.weight();
            self.queue.remove(&(timer.0.at, timer));
        }
    }

    /// When the next in line for room is due, and its number if it is a parked run. Of equal times,
    /// a queued timer is first.
    pub(super) fn next(&self) -> Option<(Time, Option<u64>)> {
        let queued = self.queue.first().map(|(at, _)| (*at, None));
        let parked = (self.parked_until.first()).map(|(until, number)| (*until, Some(*number)));
        queued.into_iter().chain(parked).min()
    }

    /// Takes the first of the queue, and has `new_run` make its run.
    pub(super) fn offer_first(&mut self, new_run: impl FnOnce(Arc<Timer>) -> Run) -> Option<Run> {
        let (_, timer) = self.queue.pop_first()?;
        self.bytes -= timer.0.weight();
        let status = self.by_key.get_mut(&timer)?;
        let run = new_run(timer.0);
        *status = Status::Offered(run.number);
        Some(run)
    }

    pub(super) fn attempt_started(&mut self, timer: &Timer, number: u64) {
        if let Some(status) = self.by_key.get_mut(timer.key())
            && matches!(*status, Status::Offered(run) | Status::Expired(run) if run == number)
        {
            *status = Status::Fired(number);
        }
    }

    /// A timer whose run ends without ever having been claimed takes its status from the verdict.
    pub(super) fn run_finished(&mut self, timer: &Timer, number: u64, verdict: Verdict) {
        if let Some(status) = self.by_key.get_mut(timer.key())
            && *status == Status::Offered(number)
        {
            *status = match verdict {
                Verdict::Cancelled(_) => Status::Cancelled,
                Verdict::Skipped(Reason::Expired) => Status::Expired(number),
                _ => Status::Fired(number),
            };
        }
    }

    /// Whether the run's timer has not been moved or cancelled since it fired, as far as is remembered.
    pub(super) fn still_wants(&self, timer: &Timer, number: u64) -> bool {
        self.entry(timer.key()).is_none_or(|(_, status)| {
            matches!(status, Status::Offered(run) | Status::Fired(run) | Status::Expired(run) if run == number)
        })
    }

    /// History has evicted this spent timer. Its key may have been put again since.
    pub(super) fn forget_spent(&mut self, spent: &Timer) {
        if let Some((timer, status)) = self.entry(spent.key())
            && timer.at == spent.at
            && !status.is_pending()
        {
            self.remove(spent.key());
        }
    }

    pub(super) fn park(&mut self, run: Run) {
        self.bytes += run.weight();
        self.parked_until.insert((resumes_at(&run), run.number));
        self.parked.insert(run.number, Box::new(run));
    }

    pub(super) fn unpark(&mut self, number: u64) -> Option<Run> {
        let run = self.parked.remove(&number)?;
        self.bytes -= run.weight();
        self.parked_until.remove(&(resumes_at(&run), number));
        Some(*run)
    }
}

/// When a timer's run that has nothing running next needs looking at.
pub(super) fn resumes_at(run: &Run) -> Time {
    let retries = run.shards.iter().filter_map(|shard| match shard.phase {
        Phase::Waiting { from, .. } => Some(from),
        _ => None,
    });
    let expiry = run
        .timer()
        .and_then(|timer| Some(timer.expires()? + Span(1)));
    retries.chain(expiry).min().unwrap_or(Time::MIN)
}

/// A timer that is ordered by its key, so that the maps need no copy of it. Equality takes in the
/// whole timer, so that equal states hold equal timers; no map holds two with one key.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct ByKey(pub(super) Arc<Timer>);

impl Borrow<str> for ByKey {
    fn borrow(&self) -> &str {
        self.0.key()
    }
}

impl Ord for ByKey {
    fn cmp(&self, other: &ByKey) -> Ordering {
        self.0.key().cmp(other.0.key())
    }
}

impl PartialOrd for ByKey {
    fn partial_cmp(&self, other: &ByKey) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}
