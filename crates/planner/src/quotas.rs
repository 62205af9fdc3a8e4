//! The offers that count against pools and namespaces' `slots`, and the jobs that wait for room in one.
//!
//! Apply holds the bound. This only keeps the leader from offering what apply would refuse, and lets
//! the jobs take turns.

use std::collections::{BTreeMap, BTreeSet};

use quorate_engine::{Quota, State};
use quorate_model::{JobId, Phase, Ticket};

use crate::slots::Waiting;

#[derive(Default)]
pub(crate) struct Quotas(BTreeMap<Quota, Demand>);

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
        let offered = self.0.get(quota).map_or(0, |demand| demand.offered.len());
        state.room_in(quota).saturating_sub(offered as u32)
    }

    pub(crate) fn offered(
        &mut self,
        quotas: &[Quota],
        tickets: impl Iterator<Item = Ticket> + Clone,
    ) {
        for quota in quotas {
            (self.0.entry(quota.clone()).or_default().offered).extend(tickets.clone());
        }
    }

    pub(crate) fn withdrawn(&mut self, ticket: Ticket) {
        for demand in self.0.values_mut() {
            demand.offered.remove(&ticket);
        }
    }

    pub(crate) fn wait(&mut self, quota: &Quota, job: JobId) {
        self.0.entry(quota.clone()).or_default().waiting.join(job);
    }

    /// The quotas that have room while jobs wait for it, each with the count of those jobs.
    pub(crate) fn moving_lines(&mut self, state: &State) -> Vec<(Quota, usize)> {
        self.0.retain(|quota, demand| {
            let may_move = demand.waiting.len() > 0 && state.room_in(quota) > 0;
            if may_move || demand.offered.len() > 2 * demand.cleared_at {
                demand.offered.retain(|ticket| is_unclaimed(state, *ticket));
                demand.cleared_at = demand.offered.len();
            }
            demand.waiting.len() + demand.offered.len() > 0
        });
        let lines = self
            .0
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
        self.0.get_mut(quota).filter(|_| has_room)?.waiting.pop()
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
