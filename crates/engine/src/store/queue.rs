//! A table that is read from its front, in the order of a time.
//!
//! A removed row leaves a mark on disk until a compaction reaches it, and a scan has to step over
//! every mark. A queue that has fired or cancelled a million timers would pay for all of them at
//! each look. So a queue remembers its first row, and the longest stretches of time that
//! inserts have shown to be empty, and scans only between those. The marks of rows that were removed
//! from its middle are stepped over once, when the front gets there.

use quorate_model::{Span, Time};
use serde::{Deserialize, Serialize};

use super::key::{OWNER_BYTES, RowKey, time_at};
use super::{Order, Row, Store};

const REMEMBERED_GAPS: usize = 8;
/// A shorter gap saves less than the extra seek costs.
const SHORTEST_GAP: Span = Span::seconds(10);

/// Its keys are a table, an owner and a time, and then whatever tells rows of one time apart.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Queue {
    len: u64,
    first: Option<Box<RowKey>>,
    /// No row has had a later time since the queue was last empty.
    latest: Time,
    /// No row has a time strictly between the two ends of any of these. They are in order.
    gaps: Vec<(Time, Time)>,
}

impl Queue {
    pub(crate) fn len(&self) -> u64 {
        self.len
    }

    pub(crate) fn first_time(&self) -> Option<Time> {
        self.first.as_deref().map(|key| time_of(key))
    }

    /// Adds a row whose key is free.
    pub(crate) fn insert(&mut self, store: &mut Store, key: RowKey, value: &impl Serialize) {
        store.put_new(&key, value);
        let time = time_of(&key);
        self.len += 1;
        let Some(first) = &mut self.first else {
            (self.first, self.latest) = (Some(Box::new(key)), time);
            return;
        };
        if key < **first {
            let next = time_of(&std::mem::replace(&mut **first, key));
            self.add_gap(time, next);
        } else if time > self.latest {
            let last = std::mem::replace(&mut self.latest, time);
            self.add_gap(last, time);
        } else if let Some(index) = (self.gaps.iter()).position(|gap| gap.0 < time && time < gap.1)
        {
            let (from, to) = self.gaps.remove(index);
            self.add_gap(from, time);
            self.add_gap(time, to);
        }
    }

    /// Removes a row that is there.
    pub(crate) fn remove(&mut self, store: &mut Store, key: &RowKey) {
        store.remove(key);
        self.len = self.len.saturating_sub(1);
        if self.first.as_deref() == Some(key) {
            let next = (self.len > 0).then(|| self.rows(store).next());
            self.set_first(next.flatten());
        }
    }

    /// Removes and gives the first rows, as long as `wanted` accepts them.
    pub(crate) fn take_while(
        &mut self,
        store: &mut Store,
        mut wanted: impl FnMut(&Row) -> bool,
    ) -> Vec<Row> {
        let (mut taken, mut next) = (Vec::new(), None);
        for row in self.rows(store).take(self.len as usize) {
            if !wanted(&row) {
                next = Some(row);
                break;
            }
            taken.push(row);
        }
        taken.iter().for_each(|(key, _)| store.remove(key));
        self.len -= taken.len() as u64;
        self.set_first(next);
        taken
    }

    /// In order. Nothing is read until it is asked for.
    pub(crate) fn rows<'a>(&'a self, store: &'a Store) -> impl Iterator<Item = Row> + 'a {
        self.first.iter().flat_map(move |first| {
            let at = |time: Time| RowKey::from(&first[..OWNER_BYTES]).time(time);
            let starts = self.gaps.iter().map(move |gap| at(gap.1));
            let ends = self.gaps.iter().map(|gap| gap.0).chain([self.latest]);
            let stretches = std::iter::once((**first).clone()).chain(starts).zip(ends);
            stretches.flat_map(move |(start, last)| {
                let mut range = at(last).all();
                range.start = start;
                store.scan(range, Order::Ascending)
            })
        })
    }

    fn set_first(&mut self, row: Option<Row>) {
        let Some((key, _)) = row else {
            *self = Queue::default();
            return;
        };
        self.gaps.retain(|gap| gap.0 >= time_of(&key));
        self.first = Some(Box::new(RowKey::from(&*key)));
    }

    fn add_gap(&mut self, from: Time, to: Time) {
        if to - from < SHORTEST_GAP {
            return;
        }
        let place = self.gaps.partition_point(|gap| gap.0 < from);
        self.gaps.insert(place, (from, to));
        if self.gaps.len() > REMEMBERED_GAPS {
            let lengths = self.gaps.iter().map(|gap| gap.1 - gap.0).zip(0..);
            lengths
                .min()
                .map(|(_, shortest)| self.gaps.remove(shortest));
        }
    }
}

pub(crate) fn time_of(key: &[u8]) -> Time {
    time_at(key, OWNER_BYTES)
}
