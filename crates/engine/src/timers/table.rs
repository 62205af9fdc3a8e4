//! A job's timers in the store, by key and by due time, and their runs that wait for a later attempt.
//!
//! A queued timer's payload is in the queue, so that a burst of timers is one read in order. It moves
//! to the row by key when the timer leaves the queue.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::sync::Arc;

use quorate_model::{
    Phase, Reason, Recurrence, Run, Span, Time, Timer, TimerState, Verdict, limits,
};
use serde::{Deserialize, Serialize};

use super::new_keys::KeysVersion;
use super::pace::Turn;
use super::rate::{Allowance, RateWindow};
use crate::context::ApplyContext;
use crate::history::singles::{Series, SingleRuns};
use crate::runs::live::LiveRuns;
use crate::store::key::{OWNER_BYTES, OwnerId, RowKey, Table, last_number, text_from};
use crate::store::queue::{Queue, time_of};
use crate::store::sweep::Sweep;
use crate::store::{Order, Row, Store, decode};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Timers {
    pub(super) owner: OwnerId,
    /// The recurring timers that wait for their next due times.
    pub(super) recurring: Queue,
    /// The timers that have no run yet.
    queue: Queue,
    /// Runs that wait for a retry or a replay. They take no room under `concurrency`, and settling
    /// does not look at them, so a million may wait while a service is down.
    parked: SingleRuns,
    retries: Queue,
    /// The live runs whose timers were moved or cancelled after they fired.
    unwanted: BTreeSet<u64>,
    spent: Sweep,
    rate_window: RateWindow,
    keys_added: u64,
    pub(super) turn: Turn,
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

/// A timer's row by key.
#[derive(Serialize, Deserialize)]
struct KeyRow<'a> {
    /// `None` while it is pending.
    kept_until: Option<Time>,
    status: Status,
    at: Time,
    /// `None` while it is queued.
    details: Option<Details<'a>>,
}

/// The rest of a timer, after its key and its due time.
#[derive(Serialize, Deserialize)]
struct Details<'a> {
    expires: Option<Time>,
    version: u64,
    payload: Cow<'a, str>,
    recurrence: Option<Arc<Recurrence>>,
}

/// What is next in line for room under `concurrency`.
pub(crate) enum NextTimer {
    Queued(Arc<Timer>),
    Parked(Run),
}

/// Reading.
impl Timers {
    pub fn get(&self, store: &Store, key: &str, now: Time) -> Option<TimerView> {
        (self.entry(store, key)).map(|(timer, status)| view(timer, status, now))
    }

    /// The timers whose keys start with `prefix`, in the order of their keys, past `after`.
    pub fn list<'a>(
        &'a self,
        store: &'a Store,
        prefix: &str,
        after: Option<&str>,
        now: Time,
    ) -> impl Iterator<Item = TimerView> + use<'a> {
        (self.entries(store, prefix, after)).map(move |(timer, status)| view(timer, status, now))
    }

    /// How many timers have no run yet.
    pub fn queued(&self) -> u64 {
        self.queue.len()
    }

    /// How many timers have no run yet, or a run that waits for a retry.
    pub fn waiting(&self) -> u64 {
        self.queue.len() + self.retries.len()
    }

    /// How many of those are due by then. It reads each of them.
    pub fn waiting_by(&self, store: &Store, time: Time) -> u64 {
        let due = |queue: &Queue| {
            queue
                .rows(store)
                .take_while(|(key, _)| time_of(key) <= time)
                .count()
        };
        (due(&self.queue) + due(&self.retries)) as u64
    }

    /// When the earliest timer that has no run is due.
    pub(crate) fn first_queued(&self) -> Option<Time> {
        self.queue.first_time()
    }

    /// When the next timer or parked run wants room.
    pub(crate) fn next_time(&self) -> Option<Time> {
        let firsts = [self.queue.first_time(), self.retries.first_time()];
        firsts.into_iter().flatten().min()
    }

    pub(crate) fn parked(&self) -> &SingleRuns {
        &self.parked
    }

    pub(crate) fn entries<'a>(
        &'a self,
        store: &'a Store,
        prefix: &str,
        after: Option<&str>,
    ) -> impl Iterator<Item = (Timer, Status)> + use<'a> {
        (self.rows(store, prefix, after)).filter_map(|row| self.read_row(store, &row))
    }

    fn rows<'a>(
        &self,
        store: &'a Store,
        prefix: &str,
        after: Option<&str>,
    ) -> impl Iterator<Item = Row> + use<'a> {
        let mut range = self.key(prefix).all();
        if let Some(after) = after {
            range = range.from(self.key(after).successor());
        }
        store.scan(range, Order::Ascending)
    }

    fn read_row(&self, store: &Store, (key, row): &Row) -> Option<(Timer, Status)> {
        self.read(store, text_from(key, OWNER_BYTES), row)
    }

    pub(crate) fn entry(&self, store: &Store, key: &str) -> Option<(Timer, Status)> {
        self.read(store, key, &store.get_bytes(&self.key(key))?)
    }

    pub(super) fn has(&self, store: &Store, key: &str) -> bool {
        store.get_bytes(&self.key(key)).is_some()
    }

    pub(super) fn keys_version(&self) -> KeysVersion {
        KeysVersion {
            owner: self.owner,
            added: self.keys_added,
        }
    }

    /// Whether the run's timer has not been moved or cancelled since it fired.
    pub(crate) fn still_wants(&self, store: &Store, timer: &Timer, number: u64) -> bool {
        (self.entry(store, timer.key())).is_none_or(|(current, status)| match status {
            Status::Cancelled | Status::Recalled(_) => false,
            // A recurring timer has moved on by itself, which does not call off its earlier runs.
            _ if timer.recurrence.is_some() && current.recurrence.is_some() => true,
            Status::Offered(run) | Status::Fired(run) | Status::Expired(run) => run == number,
            Status::Queued => false,
        })
    }

    /// The same for a live run, without a read.
    pub(super) fn wants_live(&self, number: u64) -> bool {
        !self.unwanted.contains(&number)
    }

    fn read(&self, store: &Store, key: &str, row: &[u8]) -> Option<(Timer, Status)> {
        let KeyRow {
            status,
            at,
            details,
            ..
        } = decode(row);
        let details = details.or_else(|| store.get(&self.queue_key(at, key)))?;
        Some((details.into_timer(key, at), status))
    }

    fn key(&self, key: &str) -> RowKey {
        Table::Timers.of(self.owner).text(key)
    }

    fn queue_key(&self, at: Time, key: &str) -> RowKey {
        Table::TimerQueue.of(self.owner).time(at).text(key)
    }

    fn retry_key(&self, run: &Run) -> RowKey {
        (Table::RetryQueue.of(self.owner).time(resumes_at(run))).number(run.number)
    }
}

/// Changing.
impl Timers {
    pub(crate) fn new(owner: OwnerId) -> Timers {
        Timers::with_rate_window(owner, RateWindow::default())
    }

    pub(crate) fn with_rate_window(owner: OwnerId, rate_window: RateWindow) -> Timers {
        Timers {
            owner,
            recurring: Queue::default(),
            queue: Queue::default(),
            parked: SingleRuns::new(owner, Series::Parked),
            retries: Queue::default(),
            unwanted: BTreeSet::new(),
            spent: Sweep::default(),
            rate_window,
            keys_added: 0,
            turn: Turn::default(),
        }
    }

    /// As [`Timers::set_by_key`], for a key that is unknown. Every command that makes a key must use
    /// this, or a put that was marked as new could miss that key.
    pub(super) fn add(&mut self, store: &mut Store, timer: &Timer, status: Status, now: Time) {
        self.keys_added += 1;
        self.set_by_key(store, timer, status, now);
    }

    /// Writes a timer whose key is not in the queue. A spent one is remembered from now, or from its
    /// due time if that is later, so that a put which is repeated is either known or too old to fire.
    pub(crate) fn set(&mut self, store: &mut Store, timer: &Timer, status: Status, now: Time) {
        if status == Status::Queued {
            self.enqueue(store, timer);
        }
        self.set_by_key(store, timer, status, now);
    }

    /// Half of [`Timers::set`], for a caller with so many timers that each table is best written in its
    /// own order.
    pub(crate) fn enqueue(&mut self, store: &mut Store, timer: &Timer) {
        let key = self.queue_key(timer.at, timer.key());
        self.queue.insert(store, key, &Details::of(timer));
    }

    /// The other half.
    pub(crate) fn set_by_key(
        &mut self,
        store: &mut Store,
        timer: &Timer,
        status: Status,
        now: Time,
    ) {
        let details = (status != Status::Queued).then(|| Details::of(timer));
        let kept_until = (!status.is_pending()).then(|| now.max(timer.at) + limits::REMEMBERED);
        kept_until
            .into_iter()
            .for_each(|time| self.spent.note(time));
        let row = KeyRow {
            kept_until,
            status,
            at: timer.at,
            details,
        };
        store.put(&self.key(timer.key()), &row);
    }

    /// Takes a queued timer out of the queue. The caller then sets its key anew.
    pub(super) fn dequeue(&mut self, store: &mut Store, timer: &Timer) {
        self.queue
            .remove(store, &self.queue_key(timer.at, timer.key()));
    }

    /// Takes at most `most` of the timers and parked runs that are due, oldest first. The caller
    /// gives each timer a run, and sets it as offered. It stops at a large one whose turn has not come.
    pub(super) fn take_due(
        &mut self,
        context: &mut ApplyContext,
        namespace: u64,
        most: usize,
    ) -> Vec<NextTimer> {
        let (store, pace, now) = (&mut context.store, &mut context.pace, context.now);
        let (timer, retry) = (self.queue.first_time(), self.retries.first_time());
        let timers_first = retry.is_none() || (timer.is_some() && timer <= retry);
        let (queue, other) = match timers_first {
            true => (&mut self.queue, retry),
            false => (&mut self.retries, timer),
        };
        let (through, mut count) = (other.map_or(now, |other| other.min(now)), 0..most);
        let is_next = |(key, value): &Row| {
            time_of(key) <= through
                && count.next().is_some()
                && self.turn.take(value.len(), pace, namespace, now)
        };
        let taken = queue.take_while(store, is_next).into_iter();
        taken
            .filter_map(|(key, value)| match timers_first {
                true => {
                    let name = text_from(&key, OWNER_BYTES + size_of::<Time>());
                    let timer = decode::<Details>(&value).into_timer(name, time_of(&key));
                    Some(NextTimer::Queued(Arc::new(timer)))
                }
                false => self
                    .parked
                    .remove(store, last_number(&key))
                    .map(NextTimer::Parked),
            })
            .collect()
    }

    /// An attempt of the timer's run was claimed.
    pub(crate) fn attempt_started(
        &mut self,
        store: &mut Store,
        timer: &Timer,
        number: u64,
        now: Time,
    ) {
        if let Some((timer, Status::Offered(run) | Status::Expired(run))) =
            self.entry(store, timer.key())
            && run == number
        {
            self.set(store, &timer, Status::Fired(number), now);
        }
    }

    /// Counts an attempt against the job's `rate`.
    pub(crate) fn count_start(&mut self, now: Time) {
        self.rate_window.record_start(now);
    }

    pub(super) fn allowance(&mut self, rate: Option<u32>, now: Time) -> Allowance {
        self.rate_window.allowance(rate, now)
    }

    /// The timer of this live run has been moved or cancelled since it fired.
    pub(crate) fn mark_unwanted(&mut self, number: u64) {
        self.unwanted.insert(number);
    }

    /// A timer whose run ends without ever having been claimed takes its status from the verdict.
    /// One whose run failed is remembered from now, for as long as a replay can take it.
    pub(crate) fn run_finished(
        &mut self,
        store: &mut Store,
        run: &Run,
        verdict: Verdict,
        now: Time,
    ) {
        self.unwanted.remove(&run.number);
        let timer = (run.timer())
            .filter(|timer| verdict != Verdict::Succeeded || timer.recurrence.is_some());
        let Some((timer, status)) = timer.and_then(|timer| self.entry(store, timer.key())) else {
            return;
        };
        let status = match (status, verdict) {
            (Status::Offered(number) | Status::Fired(number), _) if number != run.number => return,
            // Its job was deleted before it started, and an undelete must bring it back.
            (Status::Offered(_) | Status::Fired(_), Verdict::Cancelled(Reason::JobChanged))
                if !run.has_started() =>
            {
                Status::Queued
            }
            (Status::Offered(_), Verdict::Cancelled(_)) if timer.recurrence.is_none() => {
                Status::Cancelled
            }
            (Status::Offered(number), Verdict::Skipped(Reason::Expired)) => Status::Expired(number),
            (Status::Offered(number) | Status::Fired(number), _) => Status::Fired(number),
            _ => return,
        };
        self.set(store, &timer, status, now);
        if timer.recurrence.is_some() && status != Status::Queued {
            self.await_next_time(store, &timer, run.number);
        }
    }

    pub(crate) fn park(&mut self, store: &mut Store, run: &Run) {
        self.retries.insert(store, self.retry_key(run), &());
        self.parked.insert(store, run);
    }

    pub(crate) fn unpark(&mut self, store: &mut Store, number: u64) -> Option<Run> {
        let run = self.parked.remove(store, number)?;
        self.retries.remove(store, &self.retry_key(&run));
        Some(run)
    }

    /// Forgets the spent timers whose time is up. One whose run may still make an attempt stays, so
    /// that it can be cancelled. All have gone if some of the budget is left.
    pub(crate) fn expire(
        &mut self,
        store: &mut Store,
        live: &LiveRuns,
        now: Time,
        budget: &mut usize,
    ) {
        let is_unfinished = |store: &Store, row: &[u8]| match decode::<KeyRow>(row).status {
            Status::Fired(number) => {
                live.get(number).is_some() || self.parked.get(store, number).is_some()
            }
            _ => false,
        };
        // The time comes first in the row, so the rest is mostly not decoded.
        let kept_until = |store: &Store, row: &[u8]| match decode::<Option<Time>>(row)? {
            time if time < now && is_unfinished(store, row) => Some(now),
            time => Some(time),
        };
        (self.spent).step(store, Table::Timers.of(self.owner), now, budget, kept_until);
    }
}

impl<'a> Details<'a> {
    fn of(timer: &'a Timer) -> Details<'a> {
        Details {
            expires: timer.expires(),
            version: timer.version,
            payload: timer.payload().into(),
            recurrence: timer.recurrence.clone(),
        }
    }

    fn into_timer(self, key: &str, at: Time) -> Timer {
        Timer::new(key, &self.payload, at, self.expires, self.version).recurring(self.recurrence)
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

/// The last instant at which a timer may have its first attempt. One that is due longer ago than
/// spent timers are remembered may be the repeat of a forgotten one, so it never fires.
pub(crate) fn last_first_start(timer: &Timer) -> Time {
    (timer.at + limits::REMEMBERED).min(timer.expires().unwrap_or(Time::MAX))
}

impl Status {
    pub(crate) fn is_pending(self) -> bool {
        matches!(self, Status::Queued | Status::Offered(_))
    }
}

pub(super) fn view(timer: Timer, status: Status, now: Time) -> TimerView {
    let recurs = timer.recurrence.is_some() && !timer.has_expired(now);
    let (state, run) = match status {
        Status::Queued | Status::Offered(_) if recurs => (TimerState::Pending, None),
        Status::Fired(run) | Status::Expired(run) if recurs => (TimerState::Pending, Some(run)),
        Status::Recalled(run) if recurs => (TimerState::Cancelled, Some(run)),
        // It is recorded as expired when its turn comes, but it can never start again.
        Status::Queued | Status::Offered(_) if now > last_first_start(&timer) => {
            (TimerState::Expired, None)
        }
        Status::Queued | Status::Offered(_) => (TimerState::Pending, None),
        Status::Fired(run) | Status::Recalled(run) => (TimerState::Fired, Some(run)),
        Status::Cancelled => (TimerState::Cancelled, None),
        Status::Expired(run) => (TimerState::Expired, Some(run)),
    };
    let timer = Arc::new(timer);
    TimerView { timer, state, run }
}
