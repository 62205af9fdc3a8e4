//! Orders over all jobs, so that nothing on the firing path scans them. All follow from the jobs,
//! and are rebuilt when a snapshot is loaded.

use imbl::{OrdMap, OrdSet};
use quorate_model::{JobId, Time, limits};

use super::history::Tier;
use super::{Gauges, Job, State};

#[derive(Clone, Debug, PartialEq)]
pub(super) struct Indexes {
    /// When the planner must next look at each job.
    pub due: OrdSet<(Time, JobId)>,
    /// Jobs with a shard to offer, in the order of their last change. A planner reads on from where
    /// it stopped, and a new leader's from the start.
    pub ready: OrdSet<(u64, JobId)>,
    pub last_mark: u64,
    /// By tier: the jobs that have history to give up, by the rough size of it.
    heavy: [OrdSet<(u32, JobId)>; 2],
    pub history_bytes: [u64; 2],
    pub history_budget: u64,
    pub timer_bytes: u64,
    /// By cause: when jobs should next start something, or should have, and how many they are.
    pub unstarted: [OrdMap<Time, u32>; 2],
    pub gauges: Gauges,
}

/// What one job adds to the indexes.
#[derive(Clone, Copy, Default, PartialEq)]
pub(super) struct Footprint {
    wake: Option<Time>,
    ready: Option<u64>,
    rank: [Option<u32>; 2],
    history_bytes: [u64; 2],
    timer_bytes: u64,
    unstarted: [Option<Time>; 2],
    gauges: Gauges,
}

impl Footprint {
    pub fn of(job: &Job) -> Footprint {
        let (gauges, unstarted) = job.gauges();
        Footprint {
            wake: job.wake(),
            ready: job.ready_mark,
            rank: Tier::BOTH.map(|tier| job.history.rank(tier)),
            history_bytes: Tier::BOTH.map(|tier| job.history.bytes(tier)),
            timer_bytes: job.timers.bytes(),
            unstarted,
            gauges,
        }
    }
}

impl Default for Indexes {
    fn default() -> Indexes {
        Indexes {
            due: OrdSet::new(),
            ready: OrdSet::new(),
            last_mark: 0,
            heavy: Default::default(),
            history_bytes: [0; 2],
            history_budget: limits::HISTORY_BYTES,
            timer_bytes: 0,
            unstarted: Default::default(),
            gauges: Gauges::default(),
        }
    }
}

impl Indexes {
    pub fn next_mark(&mut self) -> u64 {
        self.last_mark += 1;
        self.last_mark
    }

    pub fn update(&mut self, id: JobId, old: Footprint, new: Footprint) {
        shift(&mut self.due, id, old.wake, new.wake);
        shift(&mut self.ready, id, old.ready, new.ready);
        for tier in 0..2 {
            shift(&mut self.heavy[tier], id, old.rank[tier], new.rank[tier]);
            self.history_bytes[tier] = (self.history_bytes[tier] + new.history_bytes[tier])
                .saturating_sub(old.history_bytes[tier]);
        }
        self.timer_bytes = (self.timer_bytes + new.timer_bytes).saturating_sub(old.timer_bytes);
        for (cause, index) in self.unstarted.iter_mut().enumerate() {
            recount(index, old.unstarted[cause], new.unstarted[cause]);
        }
        self.gauges.exchange(old.gauges, new.gauges);
    }

    /// The job that must give up history next, if the tiers have these sizes and they pass the budget.
    fn heaviest(&self, [common, sparse]: [u64; 2]) -> Option<(Tier, u32, JobId)> {
        let budget = self.history_budget;
        if common + sparse <= budget {
            return None;
        }
        // Sparse runs give way only to each other, and leave the rest a quarter to live in.
        let tier = if sparse > budget / 4 * 3 {
            Tier::Sparse
        } else {
            Tier::Common
        };
        self.heavy[tier as usize]
            .get_max()
            .map(|(rank, id)| (tier, *rank, *id))
    }
}

fn recount(index: &mut OrdMap<Time, u32>, old: Option<Time>, new: Option<Time>) {
    if old != new {
        if let Some(old) = old {
            match index.get_mut(&old) {
                Some(count) if *count > 1 => *count -= 1,
                _ => drop(index.remove(&old)),
            }
        }
        if let Some(new) = new {
            match index.get_mut(&new) {
                Some(count) => *count += 1,
                None => drop(index.insert(new, 1)),
            }
        }
    }
}

fn shift<K: Ord + Copy>(index: &mut OrdSet<(K, JobId)>, id: JobId, old: Option<K>, new: Option<K>) {
    if old != new {
        if let Some(old) = old {
            index.remove(&(old, id));
        }
        if let Some(new) = new {
            index.insert((new, id));
        }
    }
}

impl State {
    /// An empty state with a small history, so that a test can fill it.
    pub fn with_history_budget(bytes: u64) -> State {
        let mut state = State::default();
        state.indexes.history_budget = bytes;
        state
    }

    /// Takes from whichever job holds the most, so a busy job cannot push out a quiet one.
    pub(super) fn trim_history(&mut self) {
        while let Some((tier, _, id)) = self.indexes.heaviest(self.indexes.history_bytes) {
            let Some(job) = self.jobs.get_mut(id) else {
                return;
            };
            let before = Footprint::of(job);
            job.give_way(tier);
            self.indexes.update(id, before, Footprint::of(job));
        }
    }
}

impl Job {
    /// Gives up history of a tier that has a rank, until the rank is lower.
    fn give_way(&mut self, tier: Tier) {
        let rank = self.history.rank(tier);
        while self.history.rank(tier) == rank {
            if let Some(timer) = self.history.evict(tier) {
                self.timers.forget(&timer);
            }
        }
    }

    /// Among like jobs, the one that has just grown is next to give way. Doing so at once mostly
    /// leaves its rank as it was, which spares the indexes two moves.
    pub(super) fn give_way_if_heaviest(&mut self, indexes: &Indexes, before: &Footprint) {
        let bytes = Tier::BOTH.map(|tier| {
            let grown = indexes.history_bytes[tier as usize] + self.history.bytes(tier);
            grown.saturating_sub(before.history_bytes[tier as usize])
        });
        if let Some((tier, rank, id)) = indexes.heaviest(bytes)
            && self
                .history
                .rank(tier)
                .is_some_and(|own| (own, self.id) > (rank, id))
        {
            self.give_way(tier);
        }
    }
}
