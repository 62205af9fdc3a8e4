//! A watch for each attempt that one executor has claimed.

use std::collections::hash_map::Entry;
use std::collections::{BTreeMap, HashMap};

use itertools::{EitherOrBoth, Itertools};
use quorate_engine::{State, Worker};
use quorate_model::{Ticket, Time};

use super::watch::AttemptWatch;

#[derive(Default)]
pub(super) struct Watches {
    by_ticket: BTreeMap<Ticket, AttemptWatch>,
    /// How many there are for each XXL-JOB id.
    by_job: HashMap<u32, u32>,
}

impl Watches {
    pub(super) fn len(&self) -> usize {
        self.by_ticket.len()
    }

    pub(super) fn is_empty(&self) -> bool {
        self.by_ticket.is_empty()
    }

    pub(super) fn contains(&self, ticket: &Ticket) -> bool {
        self.by_ticket.contains_key(ticket)
    }

    pub(super) fn has_job(&self, job: u32) -> bool {
        self.by_job.contains_key(&job)
    }

    pub(super) fn get_mut(&mut self, ticket: &Ticket) -> Option<&mut AttemptWatch> {
        self.by_ticket.get_mut(ticket)
    }

    pub(super) fn iter_mut(&mut self) -> impl Iterator<Item = (&Ticket, &mut AttemptWatch)> {
        self.by_ticket.iter_mut()
    }

    /// Keeps one watch for each of the worker's claims, and tells it if its attempt is to stop.
    ///
    /// This is done for every batch of a burst, so it walks both lists in step and looks nothing up.
    pub(super) fn sync(&mut self, state: &State, worker: &Worker, now: Time) {
        let is_stopped = |ticket| !worker.stops.is_empty() && worker.stops.contains(ticket);
        let (mut ended, mut begun) = (Vec::new(), Vec::new());
        let pairs = (self.by_ticket.iter_mut()).merge_join_by(&worker.claims, |a, b| a.0.cmp(b.0));
        for pair in pairs {
            match pair {
                EitherOrBoth::Both((_, watch), (ticket, claim)) if watch.fence == claim.fence => {
                    watch.check_stop(is_stopped(ticket), now)
                }
                differing => {
                    let (watched, claimed) = differing.left_and_right();
                    ended.extend(watched.map(|(ticket, _)| *ticket));
                    begun.extend(claimed);
                }
            }
        }
        ended.iter().for_each(|ticket| self.remove(ticket));
        for (ticket, claim) in begun {
            if let Some(mut watch) = AttemptWatch::of(state, *ticket, claim, now) {
                watch.check_stop(is_stopped(ticket), now);
                *self.by_job.entry(watch.job).or_default() += 1;
                self.by_ticket.insert(*ticket, watch);
            }
        }
    }

    fn remove(&mut self, ticket: &Ticket) {
        let job = self.by_ticket.remove(ticket).map(|watch| watch.job);
        if let Some(Entry::Occupied(mut count)) = job.map(|job| self.by_job.entry(job)) {
            match count.get() {
                1 => _ = count.remove(),
                _ => *count.get_mut() -= 1,
            }
        }
    }
}
