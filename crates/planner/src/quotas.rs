//! The offers that count against pools and namespaces' `slots`, and the jobs that wait for room in one.
//!
//! Apply holds the bound. This only keeps the leader from offering what apply would refuse, and lets
//! the jobs take turns.

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, BTreeSet};

use quorate_engine::{Quota, State};
use quorate_model::{JobId, Phase, Ticket};

use crate::slots::Waiting;

#[derive(Default)]
pub(crate) struct Quotas {
    demands: BTreeMap<Quota, Demand>,
    /// The quotas whose `offered` has each ticket. Every claim withdraws an offer, and must not look
    /// through all the quotas for it.
    counted_in: BTreeMap<Ticket, Vec<Quota>>,
}

#[derive(Default)]
struct Demand {
    /// Some may have been claimed since, and so count twice until they are cleared out.
    offered: BTreeSet<Ticket>,
    /// How many were left when that was last done.
    cleared_at: usize,
    waiting: Waiting,
}

impl Quotas {
    /// The tightest of these, and how many more offers it allows.
    pub(crate) fn tightest<'a>(
        &self,
        state: &State,
        quotas: &'a [Quota],
    ) -> Option<(u32, &'a Quota)> {
        quotas
            .iter()
            .map(|quota| (self.room(state, quota), quota))
            .min()
    }

    fn room(&self, state: &State, quota: &Quota) -> u32 {
        let offered = self
            .demands
            .get(quota)
            .map_or(0, |demand| demand.offered.len());
        state.room_in(quota).saturating_sub(offered as u32)
    }

    pub(crate) fn offered(
        &mut self,
        quotas: &[Quota],
        tickets: impl Iterator<Item = Ticket> + Clone,
    ) {
        for quota in quotas {
            let offered = &mut self.demands.entry(quota.clone()).or_default().offered;
            for ticket in tickets.clone().filter(|ticket| offered.insert(*ticket)) {
                (self.counted_in.entry(ticket).or_default()).push(quota.clone());
            }
        }
    }

    pub(crate) fn withdrawn(&mut self, ticket: Ticket) {
        for quota in self.counted_in.remove(&ticket).into_iter().flatten() {
            if let Some(demand) = self.demands.get_mut(&quota) {
                demand.offered.remove(&ticket);
            }
        }
    }

    pub(crate) fn wait(&mut self, quota: &Quota, job: JobId) {
        self.demands
            .entry(quota.clone())
            .or_default()
            .waiting
            .join(job);
    }

    /// The quotas that have room while jobs wait for it, each with the count of those jobs.
    pub(crate) fn moving_lines(&mut self, state: &State) -> Vec<(Quota, usize)> {
        self.demands.retain(|quota, demand| {
            let may_move = demand.waiting.len() > 0 && state.room_in(quota) > 0;
            if may_move || demand.offered.len() > 2 * demand.cleared_at {
                let is_claimed = |ticket: &Ticket| !is_unclaimed(state, *ticket);
                for ticket in demand.offered.extract_if(.., is_claimed) {
                    if let Entry::Occupied(mut quotas) = self.counted_in.entry(ticket) {
                        quotas.get_mut().retain(|each| each != quota);
                        if quotas.get().is_empty() {
                            quotas.remove();
                        }
                    }
                }
                demand.cleared_at = demand.offered.len();
            }
            demand.waiting.len() + demand.offered.len() > 0
        });
        let lines = self
            .demands
            .iter()
            .map(|(quota, demand)| (quota, demand.waiting.len()));
        let moving = lines.filter(|(quota, length)| *length > 0 && self.room(state, quota) > 0);
        moving
            .map(|(quota, length)| (quota.clone(), length))
            .collect()
    }

    /// Takes the first job out of a line, if its quota has room.
    pub(crate) fn next_in(&mut self, state: &State, quota: &Quota) -> Option<JobId> {
        let has_room = self.room(state, quota) > 0;
        self.demands
            .get_mut(quota)
            .filter(|_| has_room)?
            .waiting
            .pop()
    }
}

fn is_unclaimed(state: &State, ticket: Ticket) -> bool {
    let run = (state.job(ticket.run.job)).and_then(|job| job.live_runs().get(ticket.run.number));
    run.and_then(|run| run.shard(ticket.shard))
        .is_some_and(|shard| {
            matches!(shard.phase, Phase::Waiting { ready: true, .. })
                && shard.attempts.len() + 1 == ticket.attempt as usize
        })
}

#[cfg(test)]
mod tests {
    use quorate_model::RunId;

    use super::*;

    #[test]
    fn an_offer_leaves_nothing_behind_whether_it_is_withdrawn_or_cleared_out() {
        let (state, mut quotas) = (State::default(), Quotas::default());
        let both = [Quota::Pool("db".into()), Quota::Namespace("shop".into())];
        let tickets = [0, 1].map(|shard| Ticket {
            run: RunId {
                job: JobId(1),
                number: 1,
            },
            shard,
            attempt: 1,
        });
        let taken = |quotas: &Quotas| {
            both.each_ref()
                .map(|each| u32::MAX - quotas.room(&state, each))
        };
        // Its job was given a pool between two reviews.
        quotas.offered(&both[1..], tickets.into_iter());
        quotas.offered(&both, tickets.into_iter());
        assert_eq!(taken(&quotas), [2, 2]);
        quotas.withdrawn(tickets[0]);
        assert_eq!(taken(&quotas), [1, 1]);
        assert!(quotas.moving_lines(&state).is_empty());
        assert!(quotas.demands.is_empty() && quotas.counted_in.is_empty());
    }
}
