//! How many runs ended in each way, and how late they were, by namespace and by when they opened.
//!
//! A chart reads these, and so costs the same however many runs it stands for.

use std::collections::BTreeMap;

use quorate_model::{Cause, Name, Run, RunState, Span, Time, limits};
use serde::{Deserialize, Serialize};

use crate::effects::Effect;
use crate::state::State;
use crate::store::key::{RowKey, Table, text_from, time_at};
use crate::store::{Order, Store, decode};

/// A key holds a table, a period and a time, and then its namespace.
const TIME_OFFSET: usize = 2;
const NAMESPACE_OFFSET: usize = TIME_OFFSET + 8;
/// This takes the place of the period in the keys of skipped ranges.
const RANGES: u8 = Period::ALL.len() as u8;
/// Lateness is rounded down to this many leading bits, which is within 7%.
const LATENESS_BITS: u32 = 5;

/// Each run counts in one period of each length.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Period {
    Second,
    Minute,
    Hour,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct RunTotals {
    pub succeeded: i64,
    /// Failed or lost.
    pub failed: i64,
    /// Skipped or cancelled.
    pub skipped: i64,
    /// How many scheduled runs started about so many milliseconds late.
    lateness: BTreeMap<u64, i64>,
    worst_lateness: Span,
}

/// Due times that were skipped in one step, and that lie between these two.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct SkippedTimes {
    pub first: Time,
    pub last: Time,
    /// Of one job.
    pub count: u64,
    /// How many jobs skipped just these.
    pub jobs: u64,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Totals {
    /// By period, and then for the ranges: no row is earlier.
    expired_before: [Time; 4],
    /// Runs up to this time may be uncounted, because of a restore or an upgrade.
    pub incomplete_through: Option<Time>,
}

impl Period {
    pub const ALL: [Period; 3] = [Period::Second, Period::Minute, Period::Hour];

    pub fn length(self) -> Span {
        Span::seconds([1, 60, 3600][self as usize])
    }

    /// How far back periods of this length go.
    pub fn keep(self) -> Span {
        let longest = limits::LONGEST_WINDOW + Span::days(1);
        [Span::hours(2), Span::days(3), longest][self as usize]
    }

    fn start(self, time: Time) -> Time {
        time - Span(time.0.rem_euclid(self.length().0 as i64) as u64)
    }
}

impl RunTotals {
    /// A `count` of -1 takes back a run that was counted.
    pub fn count(&mut self, run: &Run, count: i64) {
        match run.state() {
            RunState::Succeeded => self.succeeded += count,
            RunState::Failed | RunState::Lost => self.failed += count,
            RunState::Skipped | RunState::Cancelled => self.skipped += count,
            RunState::Pending | RunState::Running => {}
        }
        if let (Cause::Schedule, Some(started)) = (&run.cause, run.started_at()) {
            let late = started - run.opens;
            let dropped = (u64::BITS - late.0.leading_zeros()).saturating_sub(LATENESS_BITS);
            *self
                .lateness
                .entry(late.0 >> dropped << dropped)
                .or_default() += count;
            self.worst_lateness = self.worst_lateness.max(late);
        }
    }

    pub fn add(&mut self, other: &RunTotals) {
        self.succeeded += other.succeeded;
        self.failed += other.failed;
        self.skipped += other.skipped;
        for (late, count) in &other.lateness {
            *self.lateness.entry(*late).or_default() += count;
        }
        self.worst_lateness = self.worst_lateness.max(other.worst_lateness);
    }

    /// The median and the worst, if any scheduled run started.
    pub fn lateness(&self) -> Option<(Span, Span)> {
        let (total, mut seen) = (self.lateness.values().sum::<i64>(), 0);
        let mut counts = self.lateness.iter().filter(|_| total > 0);
        let (median, _) = counts.find(|(_, count)| {
            seen += **count;
            2 * seen >= total
        })?;
        Some((Span(*median), self.worst_lateness))
    }
}

impl Totals {
    /// A command mostly finishes many runs of one second, so they are summed before a row is read.
    pub(crate) fn record(&mut self, store: &mut Store, now: Time, effects: &[Effect]) {
        let mut seconds = BTreeMap::<(Time, &Name), RunTotals>::new();
        let mut ranges = BTreeMap::<(Time, &Name, Time, u64), u64>::new();
        for effect in effects {
            let (job, run, count): (_, &Run, _) = match effect {
                Effect::RunFinished { job, run, .. } => (job, run, 1),
                Effect::RunReopened { job, run } => (job, run, -1),
                _ => continue,
            };
            if let Some(range) = &run.skipped_range {
                let count = range.count.unwrap_or(1);
                *(ranges.entry((range.through, &job.namespace, run.due, count))).or_default() += 1;
            } else {
                let second = (Period::Second.start(run.opens), &job.namespace);
                seconds.entry(second).or_default().count(run, count);
            }
        }
        for ((through, namespace, first, count), jobs) in ranges {
            if through >= self.expired_before[usize::from(RANGES)] {
                let key = (key(RANGES, through).name(namespace).time(first)).number(count);
                store.put(&key, &(store.get::<u64>(&key).unwrap_or(0) + jobs));
            }
        }
        for ((time, namespace), tally) in &seconds {
            for period in Period::ALL {
                let start = period.start(*time);
                if start >= (now - period.keep()).max(self.expired_before[period as usize]) {
                    let key = key(period as u8, start).text(namespace);
                    let mut total: RunTotals = store.get(&key).unwrap_or_default();
                    total.add(tally);
                    store.put(&key, &total);
                }
            }
        }
    }

    /// All that is old has gone if some of the budget is left.
    pub(crate) fn expire(&mut self, store: &mut Store, now: Time, budget: &mut usize) {
        let keeps = Period::ALL
            .into_iter()
            .chain([Period::Hour])
            .map(Period::keep);
        for ((kind, keep), expired_before) in (0..).zip(keeps).zip(&mut self.expired_before) {
            let range = Table::Totals.key().all().from(key(kind, *expired_before));
            let rows = store.drain(range.before(key(kind, now - keep)), budget);
            if let Some((key, _)) = rows.last() {
                *expired_before = time_at(key, TIME_OFFSET);
            }
        }
    }
}

impl State {
    pub fn totals_incomplete_through(&self) -> Option<Time> {
        self.totals.incomplete_through
    }

    /// The periods that start at `from` or later, of one namespace or of all.
    pub fn totals<'a>(
        &'a self,
        period: Period,
        from: Time,
        namespace: Option<&'a str>,
    ) -> impl Iterator<Item = (Time, RunTotals)> + 'a {
        let range = Table::Totals.key().bytes(&[period as u8]).all();
        (self
            .store()
            .scan(range.from(key(period as u8, from)), Order::Ascending))
        .filter(move |(key, _)| {
            namespace.is_none_or(|only| only == text_from(key, NAMESPACE_OFFSET))
        })
        .map(|(key, value)| (time_at(&key, TIME_OFFSET), decode(&value)))
    }

    /// The skipped ranges that end at `from` or later. They are in no period's tally.
    pub fn skipped_times<'a>(
        &'a self,
        from: Time,
        namespace: Option<&'a str>,
    ) -> impl Iterator<Item = SkippedTimes> + 'a {
        let range = Table::Totals
            .key()
            .bytes(&[RANGES])
            .all()
            .from(key(RANGES, from));
        let rows = self.store().scan(range, Order::Ascending);
        rows.filter_map(move |(key, value)| {
            let (front, times) = key.split_at(key.len() - 16);
            let name = text_from(&front[..front.len() - 1], NAMESPACE_OFFSET);
            namespace
                .is_none_or(|only| only == name)
                .then(|| SkippedTimes {
                    first: time_at(times, 0),
                    last: time_at(&key, TIME_OFFSET),
                    count: crate::store::key::last_number(times),
                    jobs: decode(&value),
                })
        })
    }
}

fn key(kind: u8, time: Time) -> RowKey {
    Table::Totals.key().bytes(&[kind]).time(time)
}
