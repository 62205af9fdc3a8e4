//! A table that is appended to in the order of time, and expires from its front.

use quorate_model::Time;
use serde::{Deserialize, Serialize};

use super::budget::cost;
use super::key::{RowKey, RowRange, last_number};
use super::queue::time_of;
use super::{Order, Row, Store, row_bytes};

/// Where an entry is in a log. Places only rise, so after clocks were put back the time of a
/// place may be later than that of its entry.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Place {
    pub time: Time,
    pub number: u64,
}

/// The extent of a log. Its keys are a table, an owner and a [`Place`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct TimeLog {
    len: u64,
    /// No entry is earlier, so scans start here and not among the marks of expired rows.
    oldest: Time,
}

impl Place {
    /// Moves on to the place of the next entry, and gives it.
    pub(crate) fn advance(&mut self, now: Time) -> Place {
        (self.time, self.number) = (self.time.max(now), self.number + 1);
        *self
    }

    pub(crate) fn of(key: &[u8]) -> Place {
        Place {
            time: time_of(key),
            number: last_number(key),
        }
    }

    pub(crate) fn key(self, table: RowKey) -> RowKey {
        table.time(self.time).number(self.number)
    }

    /// The keys of a table from a time on, and before a place.
    pub(crate) fn range(table: &RowKey, since: Time, before: Option<Place>) -> RowRange {
        let range = table.clone().all().from(table.clone().time(since));
        match before {
            Some(place) => range.before(place.key(table.clone())),
            None => range,
        }
    }
}

impl TimeLog {
    pub(crate) fn len(&self) -> u64 {
        self.len
    }

    pub(crate) fn append(
        &mut self,
        store: &mut Store,
        table: RowKey,
        place: Place,
        entry: &impl Serialize,
    ) {
        if self.len == 0 {
            self.oldest = place.time;
        }
        self.len += 1;
        store.put_new(&place.key(table), entry);
    }

    pub(crate) fn scan<'a>(
        &self,
        store: &'a Store,
        table: &RowKey,
        (since, before): (Time, Option<Place>),
        order: Order,
    ) -> impl Iterator<Item = Row> + use<'a> {
        let range = (self.len > 0).then(|| Place::range(table, since.max(self.oldest), before));
        (range.into_iter()).flat_map(move |range| store.scan(range, order))
    }

    /// Removes and gives up to `most` entries from before that time, within the budget.
    pub(crate) fn expire(
        &mut self,
        store: &mut Store,
        table: &RowKey,
        before: Time,
        most: usize,
        budget: &mut usize,
    ) -> Vec<Row> {
        let mut expired = Vec::new();
        if self.oldest < before {
            for row in self.scan(store, table, (Time::MIN, None), Order::Ascending) {
                self.oldest = time_of(&row.0);
                if self.oldest >= before || expired.len() == most || *budget == 0 {
                    break;
                }
                *budget = budget.saturating_sub(cost(row_bytes(&row)));
                expired.push(row);
            }
        }
        expired.iter().for_each(|(key, _)| store.remove(key));
        self.len -= expired.len() as u64;
        expired
    }
}
