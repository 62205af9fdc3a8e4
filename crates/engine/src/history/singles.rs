//! Runs that each have a row of their own, in series by how they ended.
//!
//! A series is read by number or by due time. So a list of a job's few failures never reads its
//! many successes, and the archive can give up one series before another.

use quorate_model::{Cause, Reason, Run, RunState, Time, Verdict};
use serde::{Deserialize, Serialize};

use super::{Eviction, age_of};
use crate::store::key::{OwnerId, RowKey, Table, last_number};
use crate::store::{Order, Row, Store, decode, row_bytes};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Series {
    /// Successes that came too late, by number or by due time, for a block.
    Succeeded,
    /// Due times of the schedule that were skipped whole. No two of these records overlap in time, and
    /// like successes, most are in blocks.
    SkippedTimes,
    Skipped,
    Cancelled,
    Failed,
    Lost,
    /// These two are apart because a replay takes them, so they are never given up for room.
    FailedTimers,
    LostTimers,
    /// Timers' runs that wait for a retry or a replay.
    Parked,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct SingleRuns {
    owner: OwnerId,
    series: Series,
    len: u64,
    bytes: u64,
    /// Bounds on the last numbers, the due times and the ages of the runs. They save reads, and
    /// keep scans away from the marks of removed rows.
    numbers: (u64, u64),
    latest_due: Time,
    oldest: Time,
}

impl Series {
    pub(super) fn of(run: &Run) -> Series {
        match (run.state(), run.timer().is_some()) {
            (RunState::Succeeded, _) => Series::Succeeded,
            (RunState::Skipped, _) if reason_if_wholly_skipped(run).is_some() => {
                Series::SkippedTimes
            }
            (RunState::Skipped, _) => Series::Skipped,
            (RunState::Cancelled, _) => Series::Cancelled,
            (RunState::Failed, false) => Series::Failed,
            (RunState::Lost, false) => Series::Lost,
            (RunState::Failed, true) => Series::FailedTimers,
            (RunState::Lost, true) => Series::LostTimers,
            (RunState::Pending | RunState::Running, _) => Series::Parked,
        }
    }

    pub(crate) fn states(self) -> &'static [RunState] {
        match self {
            Series::Succeeded => &[RunState::Succeeded],
            Series::SkippedTimes | Series::Skipped => &[RunState::Skipped],
            Series::Cancelled => &[RunState::Cancelled],
            Series::Failed | Series::FailedTimers => &[RunState::Failed],
            Series::Lost | Series::LostTimers => &[RunState::Lost],
            Series::Parked => &[RunState::Pending, RunState::Running],
        }
    }

    pub(crate) fn is_replayable(self) -> bool {
        matches!(self, Series::FailedTimers | Series::LostTimers)
    }
}

impl SingleRuns {
    pub(crate) fn new(owner: OwnerId, series: Series) -> SingleRuns {
        SingleRuns {
            owner,
            series,
            len: 0,
            bytes: 0,
            numbers: (u64::MAX, 0),
            latest_due: Time::MIN,
            oldest: Time::MAX,
        }
    }

    pub(crate) fn series(&self) -> Series {
        self.series
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.len == 0
    }

    pub(super) fn bytes(&self) -> u64 {
        self.bytes
    }

    /// No run here has a higher number.
    pub(crate) fn highest_number(&self) -> u64 {
        self.numbers.1
    }

    /// No run here stands for a later due time.
    pub(crate) fn latest_due(&self) -> Time {
        self.latest_due
    }

    pub(crate) fn insert(&mut self, store: &mut Store, run: &Run) {
        let number = run.last_number();
        self.bytes +=
            store.put_new(&self.key(number), run) + store.put_new(&self.time_key(run), &());
        self.len += 1;
        self.numbers = (self.numbers.0.min(number), self.numbers.1.max(number));
        self.latest_due = self.latest_due.max(run.through());
        self.oldest = self.oldest.min(age_of(run));
    }

    /// The run with that number, or the skipped range that it was merged into.
    pub(crate) fn get(&self, store: &Store, number: u64) -> Option<Run> {
        self.find(store, number).map(|(_, run)| run)
    }

    pub(crate) fn remove(&mut self, store: &mut Store, number: u64) -> Option<Run> {
        let (row, run) = self.find(store, number)?;
        self.remove_row(store, &row, &run);
        Some(run)
    }

    /// The runs whose records end below that number, highest first.
    pub(crate) fn before<'a>(
        &self,
        store: &'a Store,
        number: u64,
    ) -> impl Iterator<Item = Run> + use<'a> {
        let end = number.min(self.numbers.1.saturating_add(1));
        let range = self.table(Table::SingleRuns).all();
        let range = range.from(self.key(self.numbers.0)).before(self.key(end));
        (store.scan(range, Order::Descending)).map(|(_, value)| decode(&value))
    }

    /// The runs that are due at `time` or beyond it, in that direction.
    pub(crate) fn by_due<'a>(
        &'a self,
        store: &'a Store,
        time: Time,
        order: Order,
    ) -> impl Iterator<Item = Run> + 'a {
        let table = self.table(Table::SingleRunTimes);
        let at = table.clone().time(time).all();
        let range = match order {
            Order::Ascending => table.all().from(at.start),
            Order::Descending => table.all().before(at.end),
        };
        (store.scan(range, order)).filter_map(|(key, _)| store.get(&self.key(last_number(&key))))
    }

    /// Removes the first runs, up to one that is no older than `before` or has the number `kept`.
    pub(super) fn evict(
        &mut self,
        store: &mut Store,
        (before, kept): (Time, Option<u64>),
        eviction: &mut Eviction,
    ) {
        if self.oldest >= before || (self.len == 1 && Some(self.numbers.1) == kept) {
            return;
        }
        let range = (self.table(Table::SingleRuns).all()).from(self.key(self.numbers.0));
        let mut old = Vec::new();
        for row in store.scan(range, Order::Ascending) {
            let run: Run = decode(&row.1);
            (self.numbers.0, self.oldest) = (run.last_number(), age_of(&run));
            if self.oldest >= before || Some(run.last_number()) == kept || eviction.is_done() {
                break;
            }
            eviction.add(row_bytes(&row), Some(run.through()));
            old.push((row, run));
        }
        for (row, run) in old {
            self.remove_row(store, &row, &run);
        }
    }

    fn find(&self, store: &Store, number: u64) -> Option<(Row, Run)> {
        let key = self.key(number);
        let row = match self.series {
            _ if number > self.numbers.1 => return None,
            Series::SkippedTimes => store.first(self.table(Table::SingleRuns).all().from(key))?,
            _ if number < self.numbers.0 => return None,
            _ => ((*key).into(), store.get_bytes(&key)?),
        };
        let run: Run = decode(&row.1);
        (run.number <= number).then_some((row, run))
    }

    fn remove_row(&mut self, store: &mut Store, row: &Row, run: &Run) {
        let time_key = self.time_key(run);
        store.remove(&row.0);
        store.remove(&time_key);
        self.bytes -= row_bytes(row) + time_key.len() as u64;
        self.len -= 1;
        if self.len == 0 {
            *self = SingleRuns::new(self.owner, self.series);
        }
    }

    fn table(&self, table: Table) -> RowKey {
        table.of(self.owner).bytes(&[self.series as u8])
    }

    fn key(&self, number: u64) -> RowKey {
        self.table(Table::SingleRuns).number(number)
    }

    fn time_key(&self, run: &Run) -> RowKey {
        (self.table(Table::SingleRunTimes).time(run.due)).number(run.last_number())
    }
}

/// The one reason for which all of a scheduled run was skipped, if it was.
pub(super) fn reason_if_wholly_skipped(run: &Run) -> Option<Reason> {
    let verdict @ Verdict::Skipped(reason) = run.verdict()? else {
        return None;
    };
    let whole = run
        .shards
        .iter()
        .all(|shard| shard.verdict() == Some(verdict) && shard.attempts.is_empty());
    (whole && run.cause == Cause::Schedule).then_some(reason)
}
