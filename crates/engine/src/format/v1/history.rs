//! What a job remembers: finished runs, spent timers and changes, and which of them it evicts first.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use quorate_model::{Cause, Name, Reason, Run, SkippedRange, Time, Timer, Verdict};

use super::limits;
use crate::{Change, ChangeKind};

// The classes in which finished runs are kept apart.
const ORDINARY: usize = 0;
const FAILURES: usize = 1;
const SPARSE: usize = 2;

/// The two parts of the budget. Sparse runs compete only with each other.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Tier {
    Common,
    Sparse,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct History {
    /// By class, and then by number.
    pub(super) runs: [BTreeMap<u64, Arc<Run>>; 3],
    /// The numbers of the kept runs that were triggered by hand, by idempotency key.
    pub(super) triggered: BTreeMap<Name, u64>,
    /// In the order in which they were spent. Each is as it was then, and a key may come many times.
    pub(super) spent_timers: VecDeque<Arc<Timer>>,
    /// Oldest first.
    pub(super) changes: Vec<Change>,
    /// A run that was due no later than this may have been evicted.
    pub(super) runs_evicted_through: Option<Time>,
    /// An edit, pause or resume that was made no later than this may have been evicted.
    pub(super) changes_evicted_through: Option<Time>,
    run_bytes: [u64; 3],
    spent_timer_bytes: u64,
    change_bytes: u64,
}

impl History {
    /// The run with that number, or the skipped range that it was merged into.
    pub(super) fn run(&self, number: u64) -> Option<&Run> {
        let mut nearest = (self.runs.iter()).filter_map(|runs| runs.range(..=number).next_back());
        nearest.find_map(|(_, run)| (run.last_number() >= number).then_some(&**run))
    }

    /// Newest first.
    pub(super) fn failures_before(&self, number: u64) -> impl Iterator<Item = &Run> {
        self.runs[FAILURES]
            .range(..number)
            .rev()
            .map(|(_, run)| &**run)
    }

    /// The latest scheduled due time among the last few runs of each class.
    pub(super) fn last_scheduled(&self) -> Option<Time> {
        (self
            .runs
            .iter()
            .flat_map(|runs| runs.values().rev().take(16)))
        .filter(|run| run.cause == Cause::Schedule)
        .map(|run| run.through())
        .max()
    }

    /// Adds a run that has just finished.
    pub(super) fn add_run(&mut self, run: Arc<Run>) {
        let run = self.merge_with_previous_skip(&run).map_or(run, Arc::new);
        self.insert_run(run);
        if self.runs[SPARSE].len() > limits::SPARSE_RUNS
            && let Some(mut oldest) = self.oldest(SPARSE).and_then(|number| self.take_run(number))
        {
            oldest.sparse = false;
            self.insert_run(Arc::new(oldest));
        }
    }

    /// Due times in a row that were skipped for one reason are kept as one record. If this run
    /// continues such a range, the earlier record is removed and the merged one is given.
    fn merge_with_previous_skip(&mut self, run: &Run) -> Option<Run> {
        let reason = reason_if_wholly_skipped(run)?;
        let previous = self.run(run.number.wrapping_sub(1)).filter(|previous| {
            reason_if_wholly_skipped(previous) == Some(reason) && previous.revision == run.revision
        })?;
        let mut merged = self.take_run(previous.number)?;
        let count = |run: &Run| (run.skipped_range.as_ref()).map_or(Some(1), |range| range.count);
        merged.skipped_range = Some(Box::new(SkippedRange {
            through: run.through(),
            count: (count(&merged).zip(count(run))).map(|(a, b)| a.saturating_add(b)),
            reason,
            last_number: run.last_number(),
        }));
        merged.shards.clear();
        Some(merged)
    }

    /// Keeps a run just as it is.
    pub(super) fn insert_run(&mut self, run: Arc<Run>) {
        let class = match run.verdict() {
            _ if run.sparse => SPARSE,
            Some(Verdict::Failed(_) | Verdict::Lost(_)) => FAILURES,
            _ => ORDINARY,
        };
        if let Cause::Manual(manual) = &run.cause {
            (self.triggered).insert(manual.idempotency_key.clone(), run.number);
        }
        self.run_bytes[class] += run.weight();
        self.runs[class].insert(run.number, run);
    }

    pub(super) fn take_run(&mut self, number: u64) -> Option<Run> {
        let class = self
            .runs
            .iter()
            .position(|runs| runs.contains_key(&number))?;
        self.remove_run(class, number).map(Arc::unwrap_or_clone)
    }

    fn remove_run(&mut self, class: usize, number: u64) -> Option<Arc<Run>> {
        let run = self.runs[class].remove(&number)?;
        self.run_bytes[class] -= run.weight();
        if let Cause::Manual(manual) = &run.cause {
            self.triggered.remove(&manual.idempotency_key);
        }
        Some(run)
    }

    fn oldest(&self, class: usize) -> Option<u64> {
        self.runs[class].keys().next().copied()
    }

    pub(super) fn add_spent_timer(&mut self, timer: Arc<Timer>) {
        self.spent_timer_bytes += timer.weight();
        self.spent_timers.push_back(timer);
    }

    pub(super) fn add_change(&mut self, change: Change) {
        // The newest change is never evicted, so it is weighed only once another follows it.
        self.change_bytes += self.changes.last().map_or(0, change_weight);
        // Most jobs have one change, and there may be a million jobs.
        self.changes.reserve_exact(1);
        self.changes.push(change);
        if self.changes.len() > limits::CHANGES_PER_JOB {
            self.evict_change();
        }
    }

    pub(super) fn evictable_bytes(&self, tier: Tier) -> u64 {
        match tier {
            Tier::Common => self.evictable_by_kind().iter().sum(),
            Tier::Sparse => self.evictable_runs(SPARSE),
        }
    }

    fn evictable_by_kind(&self) -> [u64; 4] {
        let [ordinary, failures] = [ORDINARY, FAILURES].map(|class| self.evictable_runs(class));
        [
            ordinary,
            failures,
            self.spent_timer_bytes,
            self.change_bytes,
        ]
    }

    /// The newest run of a class is never evicted, and does not count.
    fn evictable_runs(&self, class: usize) -> u64 {
        let newest = self.runs[class].last_key_value();
        self.run_bytes[class] - newest.map_or(0, |(_, run)| run.weight())
    }

    /// Evicts the oldest record of the kind that weighs the most, but never a failure while an older
    /// ordinary run can go. If that is a spent timer, it is given, and the caller must free its key.
    pub(super) fn evict(&mut self, tier: Tier) -> Option<Arc<Timer>> {
        let [ordinary, failures, timers, changes] = self.evictable_by_kind();
        let largest = ordinary.max(failures).max(timers).max(changes);
        let class = if tier == Tier::Sparse {
            SPARSE
        } else if largest == ordinary {
            ORDINARY
        } else if largest == failures {
            match ordinary > 0 && self.oldest(ORDINARY) < self.oldest(FAILURES) {
                true => ORDINARY,
                false => FAILURES,
            }
        } else if largest == timers {
            let timer = self.spent_timers.pop_front()?;
            self.spent_timer_bytes -= timer.weight();
            return Some(timer);
        } else {
            self.evict_change();
            return None;
        };
        let run = self.remove_run(class, self.oldest(class)?)?;
        self.runs_evicted_through = self.runs_evicted_through.max(Some(run.through()));
        None
    }

    /// What left the job as it was goes before any edit.
    fn evict_change(&mut self) {
        let [older @ .., _newest] = &self.changes[..] else {
            return;
        };
        let unrevised = older.iter().position(|change| !change.kind.revises());
        let change = self.changes.remove(unrevised.unwrap_or(0));
        self.change_bytes -= change_weight(&change);
        if change.kind.revises() {
            self.changes_evicted_through = Some(change.at);
        }
    }
}

fn change_weight(change: &Change) -> u64 {
    let before = match &change.kind {
        ChangeKind::Edited { before } => {
            512 + before.action.size() + 32 * before.shards.count() as usize
        }
        _ => 0,
    };
    (96 + change.by.len() + before) as u64
}

/// The one reason for which all of a scheduled run was skipped, if it was.
fn reason_if_wholly_skipped(run: &Run) -> Option<Reason> {
    let verdict @ Verdict::Skipped(reason) = run.verdict()? else {
        return None;
    };
    let mut shards = run.shards.iter();
    let whole = shards.all(|shard| shard.verdict() == Some(verdict) && shard.attempts.is_empty());
    (whole && run.cause == Cause::Schedule).then_some(reason)
}
