//! The parts of runs that are too large to stay in them: results, and the shards of a fan-out.
//!
//! A run's rows lie together, and each begins with the time at which it was written.

use quorate_model::{Name, Shard, Time, Verdict};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::Eviction;
use crate::store::key::{OWNER_BYTES, OwnerId, RowKey, Table, last_number, number_at};
use crate::store::{Order, Store, decode, row_bytes};

/// So many parameters share a row, which keeps the start of a large fan-out short.
const PARAMS_PER_ROW: usize = 256;

#[derive(Clone, Copy)]
enum Kind {
    /// How many bytes the run's results have.
    ResultBytes,
    Result,
    Params,
    SucceededShard,
    /// These are apart so that a re-run, or a person, finds them at once.
    OtherShard,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Details {
    owner: OwnerId,
    bytes: u64,
    /// No row is of a run with a lower number.
    lowest_number: u64,
    /// No run with a higher number has lost a row.
    evicted_through: u64,
}

impl Details {
    pub(super) fn new(owner: OwnerId) -> Details {
        Details {
            owner,
            bytes: 0,
            lowest_number: u64::MAX,
            evicted_through: 0,
        }
    }

    pub(crate) fn bytes(&self) -> u64 {
        self.bytes
    }

    pub(crate) fn may_have_lost(&self, run: u64) -> bool {
        run <= self.evicted_through
    }

    /// Whether the run's results, if it had any, are all here.
    pub(crate) fn has_all_results(&self, store: &Store, run: u64) -> bool {
        !self.may_have_lost(run) || self.result_bytes(store, run).is_some()
    }

    pub(crate) fn result_bytes(&self, store: &Store, run: u64) -> Option<usize> {
        self.get(store, run, Kind::ResultBytes, 0)
    }

    /// How many bytes the results of the run's other shards have.
    pub(crate) fn other_result_bytes(&self, store: &Store, run: u64, shard: u32) -> usize {
        let Some(all) = self.result_bytes(store, run) else {
            return 0;
        };
        let own = self.get::<Box<str>>(store, run, Kind::Result, shard);
        all.saturating_sub(own.map_or(0, |own| own.len()))
    }

    /// Takes the place of the shard's earlier result.
    pub(crate) fn set_result(
        &mut self,
        store: &mut Store,
        (run, shard): (u64, u32),
        result: Option<&str>,
        now: Time,
    ) {
        let total = self.other_result_bytes(store, run, shard) + result.map_or(0, str::len);
        let had_one = self
            .take::<Box<str>>(store, run, Kind::Result, shard)
            .is_some();
        if had_one || result.is_some() {
            self.take::<usize>(store, run, Kind::ResultBytes, 0);
            self.put(store, (run, Kind::ResultBytes, 0), &total, now);
        }
        if let Some(result) = result {
            self.put(store, (run, Kind::Result, shard), &result, now);
        }
    }

    /// By shard, for those that have one.
    pub(crate) fn results<'a>(
        &self,
        store: &'a Store,
        run: u64,
    ) -> impl Iterator<Item = (u32, Box<str>)> + use<'a> {
        self.scan(store, run, Kind::Result, 0)
    }

    pub(crate) fn set_params(&mut self, store: &mut Store, run: u64, params: &[Name], now: Time) {
        for (row, index) in params.chunks(PARAMS_PER_ROW).zip(0..) {
            self.take::<Vec<Name>>(store, run, Kind::Params, index);
            self.put(store, (run, Kind::Params, index), &row, now);
        }
    }

    /// Those of the shards from that index on.
    pub(crate) fn params<'a>(
        &self,
        store: &'a Store,
        run: u64,
        from: u32,
    ) -> impl Iterator<Item = Name> + use<'a> {
        let per_row = PARAMS_PER_ROW as u32;
        let rows = self.scan::<Vec<Name>>(store, run, Kind::Params, from / per_row);
        rows.flat_map(|(_, row)| row)
            .skip((from % per_row) as usize)
    }

    /// Adds a shard that has ended.
    pub(crate) fn put_shard(
        &mut self,
        store: &mut Store,
        (run, index): (u64, u32),
        shard: &Shard,
        now: Time,
    ) {
        let kind = shard_kind(shard.verdict() == Some(Verdict::Succeeded));
        self.put(store, (run, kind, index), shard, now);
    }

    pub(crate) fn shard(&self, store: &Store, run: u64, index: u32) -> Option<Shard> {
        (self.get(store, run, Kind::SucceededShard, index))
            .or_else(|| self.get(store, run, Kind::OtherShard, index))
    }

    pub(crate) fn take_shard(&mut self, store: &mut Store, run: u64, index: u32) -> Option<Shard> {
        (self.take(store, run, Kind::OtherShard, index))
            .or_else(|| self.take(store, run, Kind::SucceededShard, index))
    }

    /// The shards that have succeeded, or those that have ended otherwise, from that index on.
    pub(crate) fn shards<'a>(
        &self,
        store: &'a Store,
        run: u64,
        succeeded: bool,
        from: u32,
    ) -> impl Iterator<Item = (u32, Shard)> + use<'a> {
        self.scan(store, run, shard_kind(succeeded), from)
    }

    /// Removes the first rows, up to one that is no older than `before` or is of the run `first_live`
    /// or a later one.
    pub(super) fn evict(
        &mut self,
        store: &mut Store,
        (before, first_live): (Time, u64),
        eviction: &mut Eviction,
    ) {
        if self.bytes == 0 {
            return;
        }
        let table = Table::Details.of(self.owner);
        let range = table
            .clone()
            .all()
            .from(table.clone().number(self.lowest_number));
        let mut old = Vec::new();
        for row in store.scan(range.before(table.number(first_live)), Order::Ascending) {
            self.lowest_number = number_at(&row.0, OWNER_BYTES);
            if decode::<Time>(&row.1) >= before || eviction.is_done() {
                break;
            }
            eviction.add(row_bytes(&row), None);
            self.bytes -= row_bytes(&row);
            self.evicted_through = self.evicted_through.max(self.lowest_number);
            old.push(row.0);
        }
        old.iter().for_each(|key| store.remove(key));
    }

    fn get<T: DeserializeOwned>(
        &self,
        store: &Store,
        run: u64,
        kind: Kind,
        index: u32,
    ) -> Option<T> {
        let row = (self.bytes > 0).then(|| store.get::<(Time, T)>(&self.key(run, kind, index)));
        Some(row??.1)
    }

    fn take<T: DeserializeOwned>(
        &mut self,
        store: &mut Store,
        run: u64,
        kind: Kind,
        index: u32,
    ) -> Option<T> {
        let key = self.key(run, kind, index);
        let value = (self.bytes > 0).then(|| store.get_bytes(&key))??;
        store.remove(&key);
        self.bytes -= (key.len() + value.len()) as u64;
        Some(decode::<(Time, T)>(&value).1)
    }

    /// The key must have no row.
    fn put(
        &mut self,
        store: &mut Store,
        (run, kind, index): (u64, Kind, u32),
        value: &impl Serialize,
        now: Time,
    ) {
        self.bytes += store.put_new(&self.key(run, kind, index), &(now, value));
        self.lowest_number = self.lowest_number.min(run);
    }

    fn scan<'a, T: DeserializeOwned>(
        &self,
        store: &'a Store,
        run: u64,
        kind: Kind,
        from: u32,
    ) -> impl Iterator<Item = (u32, T)> + use<'a, T> {
        let range = self
            .rows_of(run, kind)
            .all()
            .from(self.key(run, kind, from));
        let rows = (self.bytes > 0).then(|| store.scan(range, Order::Ascending));
        let rows = rows.into_iter().flatten();
        rows.map(|(key, value)| (last_number(&key) as u32, decode::<(Time, T)>(&value).1))
    }

    fn rows_of(&self, run: u64, kind: Kind) -> RowKey {
        (Table::Details.of(self.owner).number(run)).bytes(&[kind as u8])
    }

    fn key(&self, run: u64, kind: Kind, index: u32) -> RowKey {
        self.rows_of(run, kind).number(index.into())
    }
}

fn shard_kind(succeeded: bool) -> Kind {
    match succeeded {
        true => Kind::SucceededShard,
        false => Kind::OtherShard,
    }
}
