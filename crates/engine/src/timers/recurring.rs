//! Timers that recur. When a run of one has ended, the timer waits in a queue of its own until the
//! planner gives it its next due time, since only the planner can evaluate a schedule.
//!
//! So the runs of one timer never overlap, and a timer that has missed several due times fires once.

use quorate_model::{Recurrence, Span, Time, Timer, stable_hash};
use serde::{Deserialize, Serialize};

use super::table::{Status, Timers};
use crate::store::key::{RowKey, Table, last_number};
use crate::store::queue::time_of;
use crate::store::{Store, decode, encode};

const RETRY: Span = Span::seconds(10);

/// The planner's answer for one timer.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct NextTime {
    /// The due time and the number of the run that has ended.
    last: Time,
    run: u64,
    /// Of the recurrence that was evaluated, which a put may have changed since.
    digest: u64,
    next: Next,
}

/// What a recurrence gives after some time.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Next {
    At(Time),
    Never,
    /// This leader cannot evaluate it. A later one may have newer zone data.
    Unknown,
}

impl Timers {
    /// From when some timer waits for its next due time.
    pub fn first_lapsed(&self) -> Option<Time> {
        self.recurring.first_time()
    }

    /// The answers for the first timers that wait. `next` gives the first due time after `now`.
    pub fn next_times(
        &self,
        store: &Store,
        (now, most): (Time, usize),
        mut next: impl FnMut(&Recurrence) -> Next,
    ) -> Vec<NextTime> {
        let answer = |(key, name): crate::Row| {
            let (last, run) = (time_of(&key), last_number(&key));
            let timer = self.lapsed(store, &decode::<String>(&name), run);
            let recurrence = timer.and_then(|(timer, _)| timer.recurrence);
            NextTime {
                last,
                run,
                digest: digest(recurrence.as_deref()),
                next: recurrence.map_or(Next::Never, |recurrence| next(&recurrence)),
            }
        };
        let lapsed = (self.recurring.rows(store)).take_while(|(key, _)| time_of(key) <= now);
        lapsed.take(most).map(answer).collect()
    }

    pub(crate) fn await_next_time(&mut self, store: &mut Store, timer: &Timer, run: u64) {
        self.add_lapsed(store, timer.key(), timer.at, run);
    }

    fn add_lapsed(&mut self, store: &mut Store, timer: &str, from: Time, run: u64) {
        let key = self.recurrence_key(from, run);
        if store.get_bytes(&key).is_none() {
            self.recurring.insert(store, key, &timer);
        }
    }

    pub(crate) fn set_next_times(&mut self, store: &mut Store, times: &[NextTime], now: Time) {
        // Each removal of the queue's first row costs a seek for the next, so that one goes last.
        for time in times.iter().rev() {
            let key = self.recurrence_key(time.last, time.run);
            let Some(name) = store.get::<String>(&key) else {
                continue;
            };
            if let Some((mut timer, status)) = self.lapsed(store, &name, time.run) {
                if digest(timer.recurrence.as_deref()) != time.digest {
                    continue;
                }
                match time.next {
                    Next::Unknown => self.add_lapsed(store, &name, now + RETRY, time.run),
                    Next::At(next) if !timer.has_expired(next) => {
                        timer.at = next;
                        self.set(store, &timer, Status::Queued, now);
                    }
                    _ => self.set(store, &timer.recurring(None), status, now),
                }
            }
            self.recurring.remove(store, &key);
        }
    }

    /// The timer, unless it has been moved or cancelled since that run.
    fn lapsed(&self, store: &Store, key: &str, run: u64) -> Option<(Timer, Status)> {
        self.entry(store, key).filter(|(timer, status)| {
            timer.recurrence.is_some()
                && matches!(*status, Status::Fired(last) | Status::Expired(last) if last == run)
        })
    }

    fn recurrence_key(&self, last: Time, run: u64) -> RowKey {
        Table::RecurrenceQueue.of(self.owner).time(last).number(run)
    }
}

fn digest(recurrence: Option<&Recurrence>) -> u64 {
    stable_hash(&[&encode(&recurrence)])
}
