//! Lost attempts that may still be running.
//!
//! When a worker goes silent, its attempt is recorded as lost, but the worker may only be cut off.
//! It ends the attempt by itself when the hold that came with the grant runs out. Until then the
//! attempt is kept here, where it blocks its shard, so that no rival starts beside it.

use quorate_model::{Ticket, Time, WorkerId};
use serde::{Deserialize, Serialize};

use crate::workers::Workers;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct HeldAttempt {
    pub ticket: Ticket,
    pub worker: WorkerId,
    /// The lane that it blocks. A timer's run is in no lane.
    pub(crate) lane: Option<u32>,
    pub since: Time,
    /// `None` while its worker is back in touch: then it lasts until the worker reports.
    pub until: Option<Time>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Holds(Vec<HeldAttempt>);

impl Holds {
    pub(crate) fn all(&self) -> &[HeldAttempt] {
        &self.0
    }

    pub(crate) fn blocks(&self, run: u64, shard: usize) -> bool {
        let place = |held: &HeldAttempt| (held.ticket.run.number, held.ticket.shard as usize);
        self.0.iter().any(|held| place(held) == (run, shard))
    }

    pub(crate) fn next_expiry(&self) -> Option<Time> {
        self.0.iter().filter_map(|held| held.until).min()
    }

    pub(crate) fn add(&mut self, held: HeldAttempt) {
        self.0.push(held);
    }

    /// Gives false if that attempt is not held.
    pub(crate) fn set_end(
        &mut self,
        ticket: Ticket,
        worker: WorkerId,
        until: Option<Time>,
    ) -> bool {
        let mut all = self.0.iter_mut();
        let found = all.find(|held| (held.ticket, held.worker) == (ticket, worker));
        found.map(|held| held.until = until).is_some()
    }

    pub(crate) fn remove(&mut self, ticket: Ticket, worker: WorkerId) {
        self.0
            .retain(|held| (held.ticket, held.worker) != (ticket, worker));
    }

    pub(crate) fn expire(&mut self, now: Time, workers: &mut Workers) {
        let over = |held: &mut HeldAttempt| held.until.is_some_and(|until| until <= now);
        for held in self.0.extract_if(.., over) {
            workers.drop_claim(held.worker, held.ticket);
        }
    }

    /// Ends the holds of one shard or of all, on an operator's word. Gives their count.
    pub(crate) fn release(&mut self, shard: Option<u32>, workers: &mut Workers) -> u64 {
        let chosen = |held: &mut HeldAttempt| shard.is_none_or(|shard| held.ticket.shard == shard);
        let mut count = 0;
        for held in self.0.extract_if(.., chosen) {
            workers.drop_claim(held.worker, held.ticket);
            // Should the worker come back after all, it ends the attempt.
            workers.request_stop(held.worker, held.ticket);
            count += 1;
        }
        count
    }

    /// After clocks ran ahead, a hold that began in the future begins now, and keeps its length.
    pub(crate) fn rebase_future(&mut self, now: Time) {
        for held in self.0.iter_mut().filter(|held| held.since > now) {
            held.until = held.until.map(|until| now + (until - held.since));
            held.since = now;
        }
    }
}
