//! The ends of attempts' output, each in a row of its own.
//!
//! A tail leaves its run as soon as it is reported. So memory does not grow with shards times
//! attempts times output, and the archive can give up output while it keeps the runs.

use quorate_model::{Outcome, Ticket, Time};
use serde::{Deserialize, Serialize};

use super::Eviction;
use crate::store::key::{OWNER_BYTES, OwnerId, RowKey, Table, number_at};
use crate::store::{Order, Store, decode, row_bytes};

/// A tail as short as this costs less in its run than a row's key would.
const INLINE_BYTES: usize = 32;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Output {
    owner: OwnerId,
    bytes: u64,
    /// No row is of a run with a lower number.
    lowest_number: u64,
    /// When the first row was reported.
    oldest: Time,
}

impl Output {
    pub(super) fn new(owner: OwnerId) -> Output {
        Output {
            owner,
            bytes: 0,
            lowest_number: u64::MAX,
            oldest: Time::MAX,
        }
    }

    pub(super) fn bytes(&self) -> u64 {
        self.bytes
    }

    /// Moves the tail out of an outcome. Each attempt has at most one.
    pub(crate) fn take_from(
        &mut self,
        store: &mut Store,
        ticket: Ticket,
        outcome: &mut Outcome,
        now: Time,
    ) {
        if outcome.tail.len() > INLINE_BYTES {
            let tail = std::mem::take(&mut outcome.tail);
            self.bytes += store.put_new(&self.key(ticket), &(now, tail));
            self.lowest_number = self.lowest_number.min(ticket.run.number);
            self.oldest = self.oldest.min(now);
        }
    }

    /// The tail that was moved out of this outcome, if one was and it is still kept.
    pub(crate) fn get(&self, store: &Store, ticket: Ticket, outcome: &Outcome) -> Option<Box<str>> {
        let may_be_here = outcome.tail.is_empty() && ticket.run.number >= self.lowest_number;
        let row = may_be_here.then(|| store.get::<(Time, Box<str>)>(&self.key(ticket)));
        Some(row??.1)
    }

    /// The outcome's tail, wherever it is. It leaves the store, so that a longer one can take its place.
    pub(crate) fn take_back(
        &mut self,
        store: &mut Store,
        ticket: Ticket,
        outcome: &Outcome,
    ) -> Box<str> {
        let key = self.key(ticket);
        let Some(value) = store.get_bytes(&key) else {
            return outcome.tail.clone();
        };
        store.remove(&key);
        self.bytes -= (key.len() + value.len()) as u64;
        decode::<(Time, Box<str>)>(&value).1
    }

    /// Removes the first rows, up to one that was reported no earlier than `before`.
    pub(super) fn evict(&mut self, store: &mut Store, before: Time, eviction: &mut Eviction) {
        if self.oldest >= before {
            return;
        }
        let table = Table::Output.of(self.owner);
        let range = table.clone().all().from(table.number(self.lowest_number));
        let mut old = Vec::new();
        for row in store.scan(range, Order::Ascending) {
            (self.lowest_number, self.oldest) = (number_at(&row.0, OWNER_BYTES), decode(&row.1));
            if self.oldest >= before || eviction.is_done() {
                break;
            }
            eviction.add(row_bytes(&row), None);
            self.bytes -= row_bytes(&row);
            old.push(row.0);
        }
        old.iter().for_each(|key| store.remove(key));
        if self.bytes == 0 {
            *self = Output::new(self.owner);
        }
    }

    fn key(&self, ticket: Ticket) -> RowKey {
        let attempt = u64::from(ticket.shard) << 32 | u64::from(ticket.attempt);
        (Table::Output.of(self.owner).number(ticket.run.number)).number(attempt)
    }
}
