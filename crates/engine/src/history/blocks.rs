//! A job's successes, or its skipped due times, packed some dozens to a row.
//!
//! Nearly every one of these comes after the one before it, both by number and by due time. Those are
//! appended to an open block in memory, which becomes a row once it is full. So the blocks are in both
//! orders at once, and one mark for each block finds a time.
//!
//! Skips are packed because an overloaded cluster records one for each run that it still starts.

use quorate_model::{Run, Time};
use serde::{Deserialize, Serialize};

use super::packing::Block;
use super::singles::Series;
use super::{Eviction, age_of};
use crate::store::key::{OwnerId, RowKey, RowRange, Table, last_number};
use crate::store::{Order, Row, Store, decode, row_bytes};

/// A block is full at between one and two times this. Jobs differ, so that those which fire together
/// do not all write a row in the same step.
const BLOCK_BYTES: usize = 640;
/// A full block stays open until the next run comes, so that the newest run is read from memory,
/// unless it is larger than this.
const OPEN_BYTES: usize = 4096;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Blocks {
    owner: OwnerId,
    series: Series,
    open: Block,
    /// Of the rows.
    bytes: u64,
    /// No run has a lower number.
    lowest_number: u64,
    /// The age of the first run.
    oldest: Time,
}

impl Blocks {
    pub(super) fn new(owner: OwnerId, series: Series) -> Blocks {
        Blocks {
            owner,
            series,
            open: Block::default(),
            bytes: 0,
            lowest_number: 0,
            oldest: Time::MAX,
        }
    }

    pub(crate) fn series(&self) -> Series {
        self.series
    }

    pub(super) fn bytes(&self) -> u64 {
        self.bytes
    }

    /// The byte after which the next run is packed.
    pub(crate) fn open_end(&self) -> Option<&u8> {
        self.open.end()
    }

    /// No run here has a higher number.
    pub(crate) fn highest_number(&self) -> u64 {
        self.open.last().number
    }

    /// No run here stands for a later due time.
    pub(crate) fn latest_due(&self) -> Time {
        self.open.last().due
    }

    pub(super) fn can_follow(&self, run: &Run) -> bool {
        run.number > self.highest_number()
            && run.last_number() >= self.lowest_number
            && run.due >= self.latest_due()
    }

    pub(super) fn push(&mut self, store: &mut Store, run: Run) {
        if self.open.size() >= BLOCK_BYTES + (self.owner.0 as usize % 32) * BLOCK_BYTES / 32 {
            self.close(store);
        }
        if self.oldest == Time::MAX {
            self.oldest = age_of(&run);
        }
        self.open.push(run);
        if self.open.size() > OPEN_BYTES {
            self.close(store);
        }
    }

    /// The run with that number, or the skipped range that it was merged into.
    pub(super) fn get(&self, store: &Store, number: u64) -> Option<Run> {
        if number > self.highest_number() {
            return None;
        }
        let run = (self.back_from(store, number)).find(|run| run.number <= number);
        run.filter(|run| run.last_number() >= number)
    }

    pub(super) fn remove(&mut self, store: &mut Store, number: u64) -> Option<Run> {
        if number == self.highest_number()
            && let Some(newest) = self.open.pop()
        {
            return Some(newest);
        }
        let removed = self.get(store, number)?;
        self.close(store);
        let row = store.first(self.rows_from(number))?;
        self.rewrite(store, &row, |run| run.number != removed.number);
        Some(removed)
    }

    /// The runs whose records end below that number, highest first.
    pub(crate) fn before<'a>(
        &'a self,
        store: &'a Store,
        number: u64,
    ) -> impl Iterator<Item = Run> + 'a {
        (self.back_from(store, number)).skip_while(move |run| run.last_number() >= number)
    }

    /// The open block's runs, and then those from the row that would hold this number, highest first.
    fn back_from<'a>(&'a self, store: &'a Store, number: u64) -> impl Iterator<Item = Run> + 'a {
        let closed = (self.bytes > 0)
            .then_some(())
            .into_iter()
            .flat_map(move |()| {
                let rows = self.rows_from(0);
                let rows = match store.first(self.rows_from(number.min(self.highest_number() + 1)))
                {
                    Some((key, _)) => rows.before(RowKey::from(&*key).successor()),
                    None => rows,
                };
                store.scan(rows, Order::Descending).flat_map(unpack)
            });
        self.open.runs().chain(closed)
    }

    /// A number that is above those of all the runs due by this time, and within a block of them.
    pub(crate) fn number_after(&self, store: &Store, time: Time) -> u64 {
        let later = (time < self.latest_due() && self.bytes > 0).then(|| {
            let marks = self.table(Table::BlockMarks);
            store.first((marks.clone().all()).from(marks.time(time).all().end))
        });
        (later.flatten()).map_or(u64::MAX, |(key, _)| last_number(&key) + 1)
    }

    /// The runs that are due at `time` or beyond it, in that direction.
    pub(crate) fn by_due<'a>(
        &'a self,
        store: &'a Store,
        time: Time,
        order: Order,
    ) -> Box<dyn Iterator<Item = Run> + 'a> {
        if order == Order::Descending {
            let runs = self.before(store, self.number_after(store, time));
            return Box::new(runs.skip_while(move |run| run.due > time));
        }
        let first = self.number_after(store, Time(time.0.saturating_sub(1))) - 1;
        let closed = store.scan(self.rows_from(first), order).map(unpack);
        let blocks = closed.chain(std::iter::once_with(|| Vec::from_iter(self.open.runs())));
        let runs = blocks.flat_map(|runs| runs.into_iter().rev());
        Box::new(runs.skip_while(move |run| run.due < time))
    }

    /// Removes the oldest rows whole, to make room.
    pub(super) fn trim(&mut self, store: &mut Store, eviction: &mut Eviction) {
        self.remove_rows(store, eviction, |_| true);
    }

    /// Removes the first runs, up to one that is no older than `before` or has the number `kept`.
    pub(super) fn expire(
        &mut self,
        store: &mut Store,
        (before, kept): (Time, u64),
        eviction: &mut Eviction,
    ) {
        if self.oldest >= before || self.lowest_number == kept {
            return;
        }
        let is_old = |run: &Run| age_of(run) < before && run.last_number() != kept;
        self.remove_rows(store, eviction, |block| {
            block.runs().all(|run| is_old(&run))
        });
        if eviction.is_done() {
            return;
        }
        // A quiet job's block may span years, so the first is cut and does not wait to go whole.
        if self.bytes == 0 && self.open.runs().any(|run| is_old(&run)) {
            self.close(store);
        }
        if let Some(row) = store.first(self.rows_from(0)) {
            let runs = unpack(row.clone());
            let old = runs
                .iter()
                .filter(|run| is_old(run))
                .map(Run::through)
                .max();
            if old.is_some() {
                self.rewrite(store, &row, |run| !is_old(run));
                eviction.add(row_bytes(&row), old);
            }
        }
        let first = self.by_due(store, Time::MIN, Order::Ascending).next();
        self.oldest = first.as_ref().map_or(Time::MAX, age_of);
        self.lowest_number = first.map_or(self.lowest_number, |run| run.last_number());
    }

    fn remove_rows(
        &mut self,
        store: &mut Store,
        eviction: &mut Eviction,
        goes: impl Fn(&Block) -> bool,
    ) {
        let mut old = Vec::new();
        for row in store.scan(self.rows_from(0), Order::Ascending) {
            let block: Block = decode(&row.1);
            if eviction.is_done() || !goes(&block) {
                break;
            }
            eviction.add(row_bytes(&row), Some(block.last().due));
            self.lowest_number = block.last().number;
            old.push((row, block));
        }
        for (row, block) in old {
            self.remove_row(store, &row, &block);
        }
    }

    fn rewrite(&mut self, store: &mut Store, row: &Row, keep: impl FnMut(&Run) -> bool) {
        let block: Block = decode(&row.1);
        self.remove_row(store, row, &block);
        self.add_row(store, &block.filter(keep));
    }

    fn close(&mut self, store: &mut Store) {
        let block = self.open.take();
        self.add_row(store, &block);
    }

    fn add_row(&mut self, store: &mut Store, block: &Block) {
        if block.size() > 0 {
            let key = self.table(Table::Blocks).number(block.last().number);
            self.bytes += store.put_new(&key, block) + store.put_new(&self.mark(block), &());
        }
    }

    fn remove_row(&mut self, store: &mut Store, row: &Row, block: &Block) {
        let mark = self.mark(block);
        store.remove(&row.0);
        store.remove(&mark);
        self.bytes -= row_bytes(row) + mark.len() as u64;
    }

    fn table(&self, table: Table) -> RowKey {
        table.of(self.owner).bytes(&[self.series as u8])
    }

    fn mark(&self, block: &Block) -> RowKey {
        let last = block.last();
        (self.table(Table::BlockMarks).time(last.due)).number(last.number)
    }

    /// The rows that end at this number or a higher one.
    fn rows_from(&self, number: u64) -> RowRange {
        let table = self.table(Table::Blocks);
        (table.clone().all()).from(table.number(number.max(self.lowest_number)))
    }
}

/// Newest first.
fn unpack((_, value): Row) -> Vec<Run> {
    decode::<Block>(&value).runs().collect()
}
