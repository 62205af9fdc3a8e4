//! Orders and sums over all jobs, so that nothing on the firing path scans them.
//!
//! All but `last_sequence` follows from the jobs, and is rebuilt when a snapshot is loaded. A change to
//! a job takes its [`IndexEntries`] before and after, and only what differs is moved.

use imbl::{OrdMap, OrdSet};
use quorate_model::{JobId, Name, Time};

use super::job::Job;
use crate::deadline::earliest;
use crate::history::History;
use crate::metrics::gauges::Gauges;
use crate::quotas::{Quota, counted_pool};
use crate::runs::memory::requested_bytes;
use crate::runs::shard::{awaits_first_attempt, is_running};

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Indexes {
    /// When the planner must next look at each job.
    pub due: OrdSet<(Time, JobId)>,
    /// The jobs with a shard to offer, in the order of their last change. A planner reads on from
    /// where it stopped, and a new leader's reads from the start.
    pub ready: OrdSet<(u64, JobId)>,
    pub last_sequence: u64,
    /// The jobs to wake when a maintenance window ends.
    pub in_window: OrdSet<JobId>,
    /// The jobs that have history to give up, by the rough size of it.
    pub by_history_size: OrdSet<(u32, JobId)>,
    pub history_bytes: u64,
    pub spec_bytes: u64,
    pub requested_bytes: u64,
    /// By `TimedCause`: the times at which jobs should next start something, or should have, each
    /// with its count of jobs.
    pub unstarted: [OrdMap<Time, u32>; 2],
    pub gauges: Gauges,
    /// How many attempts are running, or lost and held, in each namespace and each pool that has any.
    pub by_namespace: OrdMap<Name, u32>,
    pub by_pool: OrdMap<Quota, u32>,
}

/// What one job adds to the indexes.
#[derive(Clone, Default, PartialEq)]
pub(crate) struct IndexEntries {
    wake: Option<Time>,
    ready: Option<u64>,
    in_window: bool,
    history_bytes: u64,
    spec_bytes: u64,
    requested_bytes: u64,
    unstarted: [Option<Time>; 2],
    gauges: Gauges,
    /// Its attempts that may be running, if there are any, with its namespace and its pool.
    attempts: Option<(u32, Name, Option<Quota>)>,
}

impl IndexEntries {
    pub(crate) fn of(job: &Job) -> IndexEntries {
        let (gauges, unstarted, requested_bytes) = measure(job);
        let (attempts, spec) = (
            gauges.running_attempts as usize + job.holds().len(),
            job.spec(),
        );
        IndexEntries {
            attempts: (attempts > 0).then(|| {
                (
                    attempts as u32,
                    spec.key.namespace.clone(),
                    counted_pool(spec),
                )
            }),
            wake: job.next_wake(),
            ready: job.ready_sequence,
            in_window: job.in_window,
            history_bytes: job.history.bytes(),
            spec_bytes: job.spec_bytes,
            requested_bytes,
            unstarted,
            gauges,
        }
    }
}

/// The job's `gauges`, `unstarted` and `requested_bytes`. They come from one pass over its live runs,
/// since this is done twice at every change.
fn measure(job: &Job) -> (Gauges, [Option<Time>; 2], u64) {
    let (visible, paused) = (!job.definition.is_deleted(), job.definition.is_paused());
    let mut gauges = Gauges {
        active_jobs: u64::from(visible && !paused),
        paused_jobs: u64::from(visible && paused),
        timers: if visible { job.timers.queued() } else { 0 },
        running_attempts: 0,
    };
    let next_due = (job.cursor.next_due()).filter(|due| !job.cursor.was_requested(*due));
    let mut scheduled = next_due.map(|due| due + job.spec().offset());
    let mut timer_at = job.timers.first_queued();
    let mut bytes = 0;
    for run in &job.live {
        bytes += requested_bytes(run) as u64;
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
    // What waits for a maintenance window is not overdue.
    (
        gauges,
        if job.in_window {
            [None; 2]
        } else {
            [scheduled, timer]
        },
        bytes,
    )
}

impl Indexes {
    pub(crate) fn next_sequence(&mut self) -> u64 {
        self.last_sequence += 1;
        self.last_sequence
    }

    pub(crate) fn update(&mut self, id: JobId, old: IndexEntries, new: IndexEntries) {
        move_entry(&mut self.due, id, old.wake, new.wake);
        move_entry(&mut self.ready, id, old.ready, new.ready);
        match (old.in_window, new.in_window) {
            (false, true) => _ = self.in_window.insert(id),
            (true, false) => _ = self.in_window.remove(&id),
            _ => {}
        }
        let [old_rank, new_rank] =
            [&old, &new].map(|entries| History::size_rank(entries.history_bytes));
        move_entry(&mut self.by_history_size, id, old_rank, new_rank);
        self.history_bytes =
            (self.history_bytes + new.history_bytes).saturating_sub(old.history_bytes);
        self.spec_bytes = (self.spec_bytes + new.spec_bytes).saturating_sub(old.spec_bytes);
        self.requested_bytes =
            (self.requested_bytes + new.requested_bytes).saturating_sub(old.requested_bytes);
        for (cause, index) in self.unstarted.iter_mut().enumerate() {
            move_count(index, old.unstarted[cause], new.unstarted[cause]);
        }
        self.gauges.replace(old.gauges, new.gauges);
        if old.attempts != new.attempts {
            for (entry, sign) in [(new.attempts, 1), (old.attempts, -1)] {
                let Some((count, namespace, pool)) = entry else {
                    continue;
                };
                add(&mut self.by_namespace, namespace, sign * count as i32);
                if let Some(pool) = pool {
                    add(&mut self.by_pool, pool, sign * count as i32);
                }
            }
        }
    }
}

fn add<K: Ord + Clone>(counts: &mut OrdMap<K, u32>, name: K, change: i32) {
    match counts.get_mut(&name) {
        Some(count) if count.saturating_add_signed(change) == 0 => drop(counts.remove(&name)),
        Some(count) => *count = count.saturating_add_signed(change),
        None => drop(counts.insert(name, change.unsigned_abs())),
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
