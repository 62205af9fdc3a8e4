//! A job's timers, by key and by time.
//!
//! A timer stays pending until an attempt of its run is claimed, so whether a cancel or a firing
//! wins is decided by their order in the log. A spent timer stays, to answer for its key, until
//! history drops it.

use std::borrow::Borrow;
use std::cmp::Ordering;
use std::collections::VecDeque;
use std::ops::Bound;
use std::sync::Arc;

use imbl::{OrdMap, OrdSet};
use quorate_model::{Phase, Reason, Run, Span, Time, Timer, TimerState, Verdict};
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Timers {
    #[serde(skip)]
    by_key: OrdMap<Keyed, Packed>,
    /// Those that have no run yet.
    #[serde(skip)]
    queue: OrdSet<(Time, Keyed)>,
    /// Runs that wait for a retry or a replay. They take no room under `concurrency`, and settling
    /// does not look at them, so a million may wait while a service is down.
    #[serde(skip)]
    parked: OrdMap<u64, Arc<Run>>,
    #[serde(skip)]
    parked_until: OrdSet<(Time, u64)>,
    /// Of the queue and the parked runs.
    #[serde(skip)]
    bytes: u64,
    /// When attempts started within the last second, and how many, if the job has a `rate`.
    pub(super) starts: VecDeque<(Time, u32)>,
}

/// Where a timer stands. The numbers are its run's.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Status {
    Queued,
    /// It has a run that no worker has claimed.
    Offered(u64),
    Fired(u64),
    Cancelled,
    Expired(u64),
    /// It was cancelled after it had fired, so its run makes no more attempts.
    Recalled(u64),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TimerView {
    pub timer: Arc<Timer>,
    pub state: TimerState,
    /// The number of its run.
    pub run: Option<u64>,
}

/// A `Status` in half the room: its number, and three bits for its kind.
#[derive(Clone, Copy, Debug, PartialEq)]
struct Packed(u64);

/// What is next in line for room under `concurrency`.
pub(super) enum Next {
    Timer(Arc<Timer>),
    Parked(u64),
}

/// A timer that compares as its key, so that the maps need no copy of it.
#[derive(Clone, Debug)]
struct Keyed(Arc<Timer>);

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
            .take_while(move |(keyed, _)| keyed.0.key().starts_with(prefix))
            .map(move |(keyed, status)| view(&keyed.0, status.get(), now))
    }

    /// How many have no run yet.
    pub fn queued(&self) -> usize {
        self.queue.len()
    }

    /// When the earliest of those is due.
    pub(super) fn first_queued(&self) -> Option<Time> {
        self.queue.get_min().map(|(at, _)| *at)
    }

    /// How many timers, and runs that wait for a retry, are due by then.
    pub fn waiting_by(&self, time: Time) -> usize {
        self.queue.iter().take_while(|(at, _)| *at <= time).count()
            + self.parked_until.range(..=(time, u64::MAX)).count()
    }

    pub(super) fn bytes(&self) -> u64 {
        self.bytes
    }

    pub(super) fn entries(&self) -> impl Iterator<Item = (&Arc<Timer>, Status)> {
        self.by_key
            .iter()
            .map(|(keyed, status)| (&keyed.0, status.get()))
    }

    pub(super) fn entry(&self, key: &str) -> Option<(&Arc<Timer>, Status)> {
        self.by_key
            .get_key_value(key)
            .map(|(keyed, status)| (&keyed.0, status.get()))
    }

    /// Adds a timer whose key is free.
    pub(super) fn insert(&mut self, timer: Arc<Timer>, status: Status) {
        if status == Status::Queued {
            self.bytes += timer.weight();
            self.queue.insert((timer.at, Keyed(timer.clone())));
        }
        self.by_key.insert(Keyed(timer), status.into());
    }

    pub(super) fn remove(&mut self, key: &str) {
        if let Some((keyed, status)) = self.by_key.remove_with_key(key)
            && status.get() == Status::Queued
        {
            self.bytes -= keyed.0.weight();
            self.queue.remove(&(keyed.0.at, keyed));
        }
    }

    pub(super) fn next(&self) -> Option<(Time, Next)> {
        let timer = self
            .queue
            .get_min()
            .map(|(at, keyed)| (*at, Next::Timer(keyed.0.clone())));
        let parked = self
            .parked_until
            .get_min()
            .map(|(until, number)| (*until, Next::Parked(*number)));
        timer
            .into_iter()
            .chain(parked)
            .min_by_key(|(time, _)| *time)
    }

    /// The first of the queue has been given a run.
    pub(super) fn offered(&mut self, number: u64) {
        if let Some((_, keyed)) = self.queue.remove_min() {
            self.bytes -= keyed.0.weight();
            if let Some(status) = self.by_key.get_mut(keyed.0.key()) {
                *status = Status::Offered(number).into();
            }
        }
    }

    /// An attempt of the timer's run was claimed. `counted_at` is set if the job has a rate.
    pub(super) fn started(&mut self, timer: &Timer, number: u64, counted_at: Option<Time>) {
        if let Some(status) = self.by_key.get_mut(timer.key())
            && matches!(status.get(), Status::Offered(run) | Status::Expired(run) if run == number)
        {
            *status = Status::Fired(number).into();
        }
        match (counted_at, self.starts.back_mut()) {
            (Some(now), Some((time, count))) if *time >= now => *count += 1,
            (Some(now), _) => self.starts.push_back((now, 1)),
            (None, _) => {}
        }
    }

    pub(super) fn finished(&mut self, timer: &Timer, number: u64, verdict: Verdict) {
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
    pub(super) fn still_wants(&self, timer: &Timer, number: u64) -> bool {
        self.entry(timer.key()).is_none_or(|(_, status)| {
            matches!(status, Status::Offered(run) | Status::Fired(run) | Status::Expired(run) if run == number)
        })
    }

    /// History has dropped this spent timer. Its key may have been put again since.
    pub(super) fn forget(&mut self, spent: &Timer) {
        if self
            .entry(spent.key())
            .is_some_and(|(timer, status)| timer.at == spent.at && !status.is_pending())
        {
            self.remove(spent.key());
        }
    }

    pub(super) fn parked(&self) -> &OrdMap<u64, Arc<Run>> {
        &self.parked
    }

    pub(super) fn park(&mut self, run: Run) {
        self.bytes += run.weight();
        self.parked_until.insert((resumes_at(&run), run.number));
        self.parked.insert(run.number, Arc::new(run));
    }

    pub(super) fn unpark(&mut self, number: u64) -> Option<Run> {
        let run = self.parked.remove(&number)?;
        self.bytes -= run.weight();
        self.parked_until.remove(&(resumes_at(&run), number));
        Some(Arc::unwrap_or_clone(run))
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
        .and_then(|timer| timer.expires())
        .map(|expires| expires + Span(1));
    retries.chain(expiry).min().unwrap_or(Time::MIN)
}

impl Status {
    pub(super) fn is_pending(self) -> bool {
        matches!(self, Status::Queued | Status::Offered(_))
    }
}

impl From<Status> for Packed {
    fn from(status: Status) -> Packed {
        let (kind, number) = match status {
            Status::Queued => (0, 0),
            Status::Offered(number) => (1, number),
            Status::Fired(number) => (2, number),
            Status::Cancelled => (3, 0),
            Status::Expired(number) => (4, number),
            Status::Recalled(number) => (5, number),
        };
        Packed(number << 3 | kind)
    }
}

impl Packed {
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

impl Borrow<str> for Keyed {
    fn borrow(&self) -> &str {
        self.0.key()
    }
}

impl Ord for Keyed {
    fn cmp(&self, other: &Keyed) -> Ordering {
        self.0.key().cmp(other.0.key())
    }
}

impl PartialOrd for Keyed {
    fn partial_cmp(&self, other: &Keyed) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Keyed {
    fn eq(&self, other: &Keyed) -> bool {
        self.0.key() == other.0.key()
    }
}

impl Eq for Keyed {}
