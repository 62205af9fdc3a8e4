//! Forgets the rows of a table that is in no order of time, by reading through it in bounded steps.
//!
//! An index by time would cost every row a second write and a second removal. A sweep instead
//! reads the table at most once a day, which takes under a microsecond a row.

use quorate_model::{Span, Time};
use serde::{Deserialize, Serialize};

use super::budget::take_rows;
use super::key::RowKey;
use super::{Order, Store};

/// A sweep begins once a row has been kept this much longer than it had to be.
const DELAY: Span = Span::days(1);

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Sweep {
    /// No row may be forgotten sooner, apart from those that the sweep under way has yet to read.
    earliest: Option<Time>,
    resume: Option<Box<RowKey>>,
}

impl Sweep {
    /// A row was written that may be forgotten after this time.
    pub(crate) fn note(&mut self, time: Time) {
        self.earliest = crate::deadline::earliest(self.earliest, time);
    }

    /// Reads rows until the budget is used up. `kept_until` gives `None` for a row that
    /// is kept for good. The sweep is over if some of the budget is left.
    pub(crate) fn step(
        &mut self,
        store: &mut Store,
        table: RowKey,
        now: Time,
        budget: &mut usize,
        kept_until: impl Fn(&Store, &[u8]) -> Option<Time>,
    ) {
        let is_due = |earliest: &mut Time| *earliest + DELAY < now;
        let start = match self.resume.take() {
            Some(key) => *key,
            None if self.earliest.take_if(is_due).is_some() => table.clone(),
            None => return,
        };
        let mut rows = store.scan(table.all().from(start), Order::Ascending);
        let step = take_rows(rows.by_ref(), budget);
        self.resume = rows.next().map(|(key, _)| Box::new(RowKey::from(&*key)));
        drop(rows);
        for (key, value) in step {
            match kept_until(store, &value) {
                Some(time) if time < now => store.remove(&key),
                Some(time) => self.note(time),
                None => {}
            }
        }
    }
}
