//! Orders and sums over all jobs, so that nothing on the firing path scans them.
//!
//! All of it follows from the jobs, and is rebuilt when a snapshot is loaded. A change to a job takes
//! its [`IndexEntries`] before and after, and only what differs is moved.

use imbl::{OrdMap, OrdSet};
use quorate_model::{JobId, Time, limits};

use super::job::Job;
use crate::deadline::earliest;
use crate::history::Tier;
use crate::metrics::gauges::Gauges;
use crate::runs::shard::{awaits_first_attempt, is_running};

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Indexes {
    /// When the planner must next look at each job.
    pub due: OrdSet<(Time, JobId)>,
    /// The jobs with a shard to offer, in the order of their last change. A planner reads on from
    /// where it stopped, and a new leader's reads from the start.
    pub ready: OrdSet<(u64, JobId)>,
    pub last_sequence: u64,
    /// By `Tier`: the jobs that have history to evict, by the rough size of it.
    by_history_size: [OrdSet<(u32, JobId)>; 2],
    /// By `Tier`.
    pub history_bytes: [u64; 2],
    pub history_budget: u64,
    pub timer_bytes: u64,
    /// By `TimedCause`: the times at which jobs should next start something, or should have, each
    /// with its count of jobs.
    pub unstarted: [OrdMap<Time, u32>; 2],
    pub gauges: Gauges,
}

/// What one job adds to the indexes.
#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) struct IndexEntries {
    wake: Option<Time>,
    ready: Option<u64>,
    history_rank: [Option<u32>; 2],
    history_bytes: [u64; 2],
    timer_bytes: u64,
    unstarted: [Option<Time>; 2],
    gauges: Gauges,
}

impl IndexEntries {
    pub(crate) fn of(job: &Job) -> IndexEntries {
        let (gauges, unstarted) = gauges_and_unstarted(job);
        IndexEntries {
            wake: job.next_wake(),
            ready: job.ready_sequence,
            history_rank: Tier::BOTH.map(|tier| job.history.size_rank(tier)),
            history_bytes: Tier::BOTH.map(|tier| job.history.evictable_bytes(tier)),
            timer_bytes: job.timers.bytes(),
            unstarted,
            gauges,
        }
    }
}

/// Both come from one pass over the job's live runs, since this is done twice at every change.
fn gauges_and_unstarted(job: &Job) -> (Gauges, [Option<Time>; 2]) {
    let (visible, paused) = (!job.definition.is_deleted(), job.definition.is_paused());
    let mut gauges = Gauges {
        active_jobs: u64::from(visible && !paused),
        paused_jobs: u64::from(visible && paused),
        timers: job.timers.queued() as u64,
        running_attempts: 0,
    };
    let next_due = (job.cursor.next_due()).filter(|due| !job.cursor.was_requested(*due));
    let mut scheduled = next_due.map(|due| due + job.spec().offset());
    let mut timer_at = job.timers.first_queued();
    for run in &job.live {
        gauges.running_attempts +=
            run.shards.iter().filter(|shard| is_running(shard)).count() as u64;
        if !run.shards.iter().any(awaits_first_attempt) {
            continue;
        }
        if let Some(timer) = run.timer() {
            gauges.timers += u64::from(!run.has_started());
            timer_at = earliest(timer_at, timer.at);
        } else if let Some((_, time)) = job.expected_start(run) {
            scheduled = earliest(scheduled, time);
        }
    }
    let timer = timer_at.and_then(|at| job.expected_timer_start(at));
    (gauges, [scheduled, timer])
}

impl Default for Indexes {
    fn default() -> Indexes {
        Indexes {
            due: OrdSet::new(),
            ready: OrdSet::new(),
            last_sequence: 0,
            by_history_size: Default::default(),
            history_bytes: [0; 2],
            history_budget: limits::HISTORY_BYTES,
            timer_bytes: 0,
            unstarted: Default::default(),
            gauges: Gauges::default(),
        }
    }
}

impl Indexes {
    pub(crate) fn next_sequence(&mut self) -> u64 {
        self.last_sequence += 1;
        self.last_sequence
    }

    pub(crate) fn update(&mut self, id: JobId, old: IndexEntries, new: IndexEntries) {
        move_entry(&mut self.due, id, old.wake, new.wake);
        move_entry(&mut self.ready, id, old.ready, new.ready);
        for (tier, index) in self.by_history_size.iter_mut().enumerate() {
            move_entry(index, id, old.history_rank[tier], new.history_rank[tier]);
            self.history_bytes[tier] = (self.history_bytes[tier] + new.history_bytes[tier])
                .saturating_sub(old.history_bytes[tier]);
        }
        self.timer_bytes = (self.timer_bytes + new.timer_bytes).saturating_sub(old.timer_bytes);
        for (cause, index) in self.unstarted.iter_mut().enumerate() {
            move_count(index, old.unstarted[cause], new.unstarted[cause]);
        }
        self.gauges.replace(old.gauges, new.gauges);
    }

    /// If tiers of these sizes pass the budget: the tier to evict from, and the rank and id of the
    /// job that holds the most of it.
    pub(crate) fn next_to_evict(&self, [common, sparse]: [u64; 2]) -> Option<(Tier, u32, JobId)> {
        if common + sparse <= self.history_budget {
            return None;
        }
        // Sparse runs are evicted only to leave the other tier a quarter of the budget.
        let tier = match sparse > self.history_budget / 4 * 3 {
            true => Tier::Sparse,
            false => Tier::Common,
        };
        let (rank, id) = self.by_history_size[tier as usize].get_max()?;
        Some((tier, *rank, *id))
    }
}

/// Evicts from a tier of the job's history that has something to evict, until its rank is lower.
pub(crate) fn evict(job: &mut Job, tier: Tier) {
    let rank = job.history.size_rank(tier);
    while job.history.size_rank(tier) == rank {
        if let Some(timer) = job.history.evict(tier) {
            job.timers.forget_spent(&timer);
        }
    }
}

/// Evicts from a job that has just grown, if that has made it the largest, before the indexes hear
/// of its growth. It decides which records go, so a stored log replays the same only with it.
pub(crate) fn evict_if_largest(job: &mut Job, indexes: &Indexes, before: &IndexEntries) {
    let bytes = Tier::BOTH.map(|tier| {
        let grown = indexes.history_bytes[tier as usize] + job.history.evictable_bytes(tier);
        grown.saturating_sub(before.history_bytes[tier as usize])
    });
    if let Some((tier, rank, id)) = indexes.next_to_evict(bytes)
        && (job.history.size_rank(tier)).is_some_and(|own| (own, job.id()) > (rank, id))
    {
        evict(job, tier);
    }
}

fn move_entry<K: Ord + Copy>(
    index: &mut OrdSet<(K, JobId)>,
    id: JobId,
    old: Option<K>,
    new: Option<K>,
) {
    if old != new {
        if let Some(old) = old {
            index.remove(&(old, id));
        }
        if let Some(new) = new {
            index.insert((new, id));
        }
    }
}

fn move_count(counts: &mut OrdMap<Time, u32>, old: Option<Time>, new: Option<Time>) {
    if old != new {
        if let Some(old) = old {
            match counts.get_mut(&old) {
                Some(count) if *count > 1 => *count -= 1,
                _ => drop(counts.remove(&old)),
            }
        }
        if let Some(new) = new {
            match counts.get_mut(&new) {
                Some(count) => *count += 1,
                None => drop(counts.insert(new, 1)),
            }
        }
    }
}
