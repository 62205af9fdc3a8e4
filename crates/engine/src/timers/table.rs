//! A job's timers, indexed by key and by time, and the timers' runs that wait for a later attempt.

use std::borrow::Borrow;
use std::cmp::Ordering;
use std::ops::Bound;
use std::sync::Arc;

use imbl::{OrdMap, OrdSet};
use quorate_model::{Phase, Reason, Run, Span, Time, Timer, TimerState, Verdict};
use serde::{Deserialize, Serialize};

use super::rate::{Allowance, RateWindow};

/// Snapshots hold the timers and the parked runs as records of their own.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Timers {
    #[serde(skip)]
    by_key: OrdMap<ByKey, PackedStatus>,
    /// The timers that have no run yet, by their due times.
    #[serde(skip)]
    queue: OrdSet<(Time, ByKey)>,
    /// Runs that wait for a retry or a replay. They take no room under `concurrency`, and settling
    /// does not look at them, so a million may wait while a service is down.
    #[serde(skip)]
    parked: OrdMap<u64, Arc<Run>>,
    #[serde(skip)]
    parked_until: OrdSet<(Time, u64)>,
    /// The weight of the queue and the parked runs.
    #[serde(skip)]
    bytes: u64,
    rate_window: RateWindow,
}

/// Where a timer stands. The numbers are its run's.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum Status {
    Queued,
    /// It has a run that no worker has claimed.
    Offered(u64),
    Fired(u64),
    Cancelled,
    Expired(u64),
    /// It was cancelled after it had fired, so its run makes no more attempts.
    Recalled(u64),
}

/// A timer as users see it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TimerView {
    pub timer: Arc<Timer>,
    pub state: TimerState,
    /// The number of its run.
    pub run: Option<u64>,
}

/// A `Status` in eight bytes rather than sixteen, since there may be millions: its number, and three bits for its kind.
#[derive(Clone, Copy, Debug, PartialEq)]
struct PackedStatus(u64);

/// What is next in line for room under `concurrency`.
pub(crate) enum NextTimer {
    Queued(Arc<Timer>),
    Parked(u64),
}

/// A timer that compares as its key, so that the maps need no copy of it.
#[derive(Clone, Debug)]
struct ByKey(Arc<Timer>);

impl Timers {
    pub fn get(&self, key: &str, now: Time) -> Option<TimerView> {
        self.entry(key)
            .map(|(timer, status)| view(timer, status, now))
    }

    /// The timers whose keys start with `prefix`, in the order of their keys, past `after`.
    pub fn list<'a>(
        &'a self,
        prefix: &'a str,
        after: Option<&'a str>,
        now: Time,
    ) -> impl Iterator<Item = TimerView> + 'a {
        let start = match after {
            Some(after) if after >= prefix => Bound::Excluded(after),
            _ => Bound::Included(prefix),
        };
        self.by_key
            .range::<_, str>((start, Bound::Unbounded))
            .take_while(move |(entry, _)| entry.0.key().starts_with(prefix))
            .map(move |(entry, status)| view(&entry.0, status.get(), now))
    }

    /// How many timers have no run yet.
    pub fn queued(&self) -> usize {
        self.queue.len()
    }

    /// When the earliest timer that has no run is due.
    pub(crate) fn first_queued(&self) -> Option<Time> {
        self.queue.get_min().map(|(at, _)| *at)
    }

    /// How many timers, and runs that wait for a retry, are due by then.
    pub fn waiting_by(&self, time: Time) -> usize {
        self.queue.iter().take_while(|(at, _)| *at <= time).count()
            + self.parked_until.range(..=(time, u64::MAX)).count()
    }

    pub(crate) fn bytes(&self) -> u64 {
        self.bytes
    }

    pub(crate) fn entries(&self) -> impl Iterator<Item = (&Arc<Timer>, Status)> {
        self.by_key
            .iter()
            .map(|(entry, status)| (&entry.0, status.get()))
    }

    pub(crate) fn entry(&self, key: &str) -> Option<(&Arc<Timer>, Status)> {
        self.by_key
            .get_key_value(key)
            .map(|(entry, status)| (&entry.0, status.get()))
    }

    /// Adds a timer whose key is free.
    pub(crate) fn insert(&mut self, timer: Arc<Timer>, status: Status) {
        if status == Status::Queued {
            self.bytes += timer.weight();
            self.queue.insert((timer.at, ByKey(timer.clone())));
        }
        self.by_key.insert(ByKey(timer), status.into());
    }

    pub(crate) fn remove(&mut self, key: &str) {
        if let Some((entry, status)) = self.by_key.remove_with_key(key)
            && status.get() == Status::Queued
        {
            self.bytes -= entry.0.weight();
            self.queue.remove(&(entry.0.at, entry));
        }
    }

    pub(crate) fn next(&self) -> Option<(Time, NextTimer)> {
        let timer = self
            .queue
            .get_min()
            .map(|(at, entry)| (*at, NextTimer::Queued(entry.0.clone())));
        let parked = self
            .parked_until
            .get_min()
            .map(|(until, number)| (*until, NextTimer::Parked(*number)));
        timer
            .into_iter()
            .chain(parked)
            .min_by_key(|(time, _)| *time)
    }

    /// The first of the queue has been given a run.
    pub(crate) fn offer_first(&mut self, number: u64) {
        if let Some((_, entry)) = self.queue.remove_min() {
            self.bytes -= entry.0.weight();
            if let Some(status) = self.by_key.get_mut(entry.0.key()) {
                *status = Status::Offered(number).into();
            }
        }
    }

    /// An attempt of the timer's run was claimed. `counted_at` is set if the job has a rate.
    pub(crate) fn attempt_started(&mut self, timer: &Timer, number: u64, counted_at: Option<Time>) {
        if let Some(status) = self.by_key.get_mut(timer.key())
            && matches!(status.get(), Status::Offered(run) | Status::Expired(run) if run == number)
        {
            *status = Status::Fired(number).into();
        }
        if let Some(now) = counted_at {
            self.rate_window.record_start(now);
        }
    }

    pub(super) fn allowance(&mut self, rate: Option<u32>, now: Time) -> Allowance {
        self.rate_window.allowance(rate, now)
    }

    /// A timer whose run ends without ever having been claimed takes its status from the verdict.
    pub(crate) fn run_finished(&mut self, timer: &Timer, number: u64, verdict: Verdict) {
        if let Some(status) = self
            .by_key
            .get_mut(timer.key())
            .filter(|status| status.get() == Status::Offered(number))
        {
            *status = match verdict {
                Verdict::Cancelled(_) => Status::Cancelled,
                Verdict::Skipped(Reason::Expired) => Status::Expired(number),
                _ => Status::Fired(number),
            }
            .into();
        }
    }

    /// Whether the run's timer has not been moved or cancelled since it fired.
    pub(crate) fn still_wants(&self, timer: &Timer, number: u64) -> bool {
        self.entry(timer.key()).is_none_or(|(_, status)| {
            matches!(status, Status::Offered(run) | Status::Fired(run) | Status::Expired(run) if run == number)
        })
    }

    /// History has evicted this spent timer. Its key may have been put again since.
    pub(crate) fn forget_spent(&mut self, spent: &Timer) {
        if self
            .entry(spent.key())
            .is_some_and(|(timer, status)| timer.at == spent.at && !status.is_pending())
        {
            self.remove(spent.key());
        }
    }

    pub(crate) fn parked(&self) -> &OrdMap<u64, Arc<Run>> {
        &self.parked
    }

    pub(crate) fn park(&mut self, run: Run) {
        self.bytes += run.weight();
        self.parked_until.insert((resumes_at(&run), run.number));
        self.parked.insert(run.number, Arc::new(run));
    }

    pub(crate) fn unpark(&mut self, number: u64) -> Option<Run> {
        let run = self.parked.remove(&number)?;
        self.bytes -= run.weight();
        self.parked_until.remove(&(resumes_at(&run), number));
        Some(Arc::unwrap_or_clone(run))
    }
}

/// When a timer's run that has nothing running next needs looking at.
pub(crate) fn resumes_at(run: &Run) -> Time {
    let retries = run.shards.iter().filter_map(|shard| match shard.phase {
        Phase::Waiting { from, .. } => Some(from),
        _ => None,
    });
    let expiry = run
        .timer()
        .and_then(|timer| timer.expires())
        .map(|expires| expires + Span(1));
    retries.chain(expiry).min().unwrap_or(Time::MIN)
}

impl Status {
    pub(crate) fn is_pending(self) -> bool {
        matches!(self, Status::Queued | Status::Offered(_))
    }
}

impl From<Status> for PackedStatus {
    fn from(status: Status) -> PackedStatus {
        let (kind, number) = match status {
            Status::Queued => (0, 0),
            Status::Offered(number) => (1, number),
            Status::Fired(number) => (2, number),
            Status::Cancelled => (3, 0),
            Status::Expired(number) => (4, number),
            Status::Recalled(number) => (5, number),
        };
        PackedStatus(number << 3 | kind)
    }
}

impl PackedStatus {
    fn get(self) -> Status {
        match (self.0 & 7, self.0 >> 3) {
            (0, _) => Status::Queued,
            (1, number) => Status::Offered(number),
            (2, number) => Status::Fired(number),
            (3, _) => Status::Cancelled,
            (4, number) => Status::Expired(number),
            (_, number) => Status::Recalled(number),
        }
    }
}

fn view(timer: &Arc<Timer>, status: Status, now: Time) -> TimerView {
    let (state, run) = match status {
        // It is recorded as expired when its turn comes, but it can never start again.
        Status::Queued | Status::Offered(_) if timer.has_expired(now) => {
            (TimerState::Expired, None)
        }
        Status::Queued | Status::Offered(_) => (TimerState::Pending, None),
        Status::Fired(run) | Status::Recalled(run) => (TimerState::Fired, Some(run)),
        Status::Cancelled => (TimerState::Cancelled, None),
        Status::Expired(run) => (TimerState::Expired, Some(run)),
    };
    TimerView {
        timer: timer.clone(),
        state,
        run,
    }
}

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

impl PartialEq for ByKey {
    fn eq(&self, other: &ByKey) -> bool {
        self.0.key() == other.0.key()
    }
}

impl Eq for ByKey {}
