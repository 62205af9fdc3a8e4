//! The bytes that all jobs share, and which job evicts when history has too many.
//!
//! The job that holds the most evicts, until its rank is lower. Of equal ranks, the higher id does.

use std::collections::{BTreeMap, BTreeSet};

use quorate_model::JobId;

use super::history::Tier;
use super::job::Job;
use super::limits;

#[derive(Clone, Debug, PartialEq)]
pub(super) struct Budget {
    pub(super) history_limit: u64,
    /// Of all jobs together.
    pub(super) total: Weights,
    /// By `Tier`: the jobs that have history to evict, by the rank of its size.
    by_rank: [BTreeSet<(u32, JobId)>; 2],
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) struct Weights {
    /// By `Tier`. Only what can be evicted counts.
    history: [u64; 2],
    pub(super) timers: u64,
}

impl Weights {
    pub(super) fn of(job: &Job) -> Weights {
        Weights {
            history: [Tier::Common, Tier::Sparse].map(|tier| job.history.evictable_bytes(tier)),
            timers: job.timers.bytes,
        }
    }

    fn replace(self, old: Weights, new: Weights) -> Weights {
        Weights {
            history: [0, 1].map(|tier| self.history[tier] + new.history[tier] - old.history[tier]),
            timers: self.timers + new.timers - old.timers,
        }
    }
}

impl Default for Budget {
    fn default() -> Budget {
        Budget {
            history_limit: limits::HISTORY_BYTES,
            total: Weights::default(),
            by_rank: Default::default(),
        }
    }
}

impl Budget {
    pub(super) fn update(&mut self, id: JobId, old: Weights, new: Weights) {
        self.total = self.total.replace(old, new);
        for (tier, index) in self.by_rank.iter_mut().enumerate() {
            let (old, new) = (rank(old.history[tier]), rank(new.history[tier]));
            if old != new {
                if let Some(old) = old {
                    index.remove(&(old, id));
                }
                index.extend(new.map(|new| (new, id)));
            }
        }
    }

    /// Ends every command.
    pub(super) fn trim(&mut self, jobs: &mut BTreeMap<JobId, Box<Job>>) {
        while let Some((tier, (_, id))) = self.next_to_evict(self.total)
            && let Some(job) = jobs.get_mut(&id)
        {
            let before = Weights::of(job);
            evict(job, tier);
            self.update(id, before, Weights::of(job));
        }
    }

    /// A job that a worker's reports have made the largest evicts at once, and not at the end of
    /// the command. It is compared with the ranks as they were, its own old one among them.
    pub(super) fn evict_if_largest(&self, job: &mut Job, before: Weights) {
        let grown = Weights::of(job);
        if let Some((tier, largest)) = self.next_to_evict(self.total.replace(before, grown))
            && rank(grown.history[tier as usize]).is_some_and(|own| (own, job.id()) > largest)
        {
            evict(job, tier);
        }
    }

    /// If these weights pass the limit: the tier to evict from, and the job that holds the most of it.
    fn next_to_evict(&self, total: Weights) -> Option<(Tier, (u32, JobId))> {
        let [common, sparse] = total.history;
        if common + sparse <= self.history_limit {
            return None;
        }
        // Sparse runs are evicted only to leave the other tier a quarter of the budget.
        let tier = match sparse > self.history_limit / 4 * 3 {
            true => Tier::Sparse,
            false => Tier::Common,
        };
        Some((tier, *self.by_rank[tier as usize].last()?))
    }
}

/// A size on a logarithmic scale, with eight steps to a doubling. Zero has no rank.
fn rank(bytes: u64) -> Option<u32> {
    let magnitude = bytes.checked_ilog2()?;
    Some(magnitude * 8 + (bytes >> magnitude.saturating_sub(3)) as u32 % 8)
}

fn evict(job: &mut Job, tier: Tier) {
    let before = rank(job.history.evictable_bytes(tier));
    while rank(job.history.evictable_bytes(tier)) == before {
        if let Some(timer) = job.history.evict(tier) {
            job.timers.forget_spent(&timer);
        }
    }
}
