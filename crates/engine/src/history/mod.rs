//! What a job remembers: finished runs, spent timers, and who did what to it.
//!
//! All jobs share one budget of bytes. When it is passed, the job that holds the most evicts first
//! (see `jobs::indexes`), so a busy job cannot push out a quiet one. Within a job, the kind of record
//! that weighs the most is evicted, oldest first, but never a failure while an older success remains.

pub(crate) mod changes;

use std::sync::Arc;

use changes::{Change, ChangeLog};
use imbl::{OrdMap, Vector};
use quorate_model::{Cause, Name, Reason, Run, SkippedRange, Time, Timer, Verdict, limits};
use serde::{Deserialize, Serialize};

/// Snapshots hold the runs and the spent timers as records of their own.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct History {
    /// By `RetentionClass`.
    #[serde(skip)]
    runs: [KeptRuns; 3],
    /// The numbers of the kept runs that were triggered by hand, by idempotency key.
    #[serde(skip)]
    triggered: OrdMap<Name, u64>,
    /// In the order in which they were spent.
    #[serde(skip)]
    spent_timers: Vector<Arc<Timer>>,
    #[serde(skip)]
    spent_timer_bytes: u64,
    runs_evicted_through: Option<Time>,
    changes: ChangeLog,
}

/// Finished runs are kept apart by how much it matters to lose them.
#[derive(Clone, Copy, PartialEq)]
enum RetentionClass {
    Ordinary,
    /// Failed and lost runs.
    Failure,
    /// The latest runs of a job that fires about daily or less.
    Sparse,
}

/// The two parts of the budget. Sparse runs compete only with each other.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Tier {
    Common,
    Sparse,
}

#[derive(Clone, Debug, Default, PartialEq)]
struct KeptRuns {
    by_number: OrdMap<u64, Arc<Run>>,
    bytes: u64,
    newest_bytes: u64,
}

impl Tier {
    pub(crate) const BOTH: [Tier; 2] = [Tier::Common, Tier::Sparse];
}

impl KeptRuns {
    fn insert(&mut self, run: Arc<Run>) {
        self.bytes += run.weight();
        self.by_number.insert(run.number, run);
        self.weigh_newest();
    }

    fn remove(&mut self, number: u64) -> Option<Arc<Run>> {
        let run = self.by_number.remove(&number)?;
        self.bytes -= run.weight();
        self.weigh_newest();
        Some(run)
    }

    fn weigh_newest(&mut self) {
        self.newest_bytes = self.by_number.get_max().map_or(0, |(_, run)| run.weight());
    }

    fn oldest(&self) -> Option<u64> {
        self.by_number.get_min().map(|(number, _)| *number)
    }

    /// The newest run is never evicted. If it counted, many jobs with one run each could fill the
    /// budget and push out all that can go.
    fn evictable_bytes(&self) -> u64 {
        self.bytes - self.newest_bytes
    }
}

impl History {
    /// Oldest first.
    pub fn changes(&self) -> &[Change] {
        self.changes.all()
    }

    /// A run that was due no later than this may have been evicted.
    pub fn runs_evicted_through(&self) -> Option<Time> {
        self.runs_evicted_through
    }

    /// An edit, pause or resume that was made no later than this may have been evicted.
    pub fn changes_evicted_through(&self) -> Option<Time> {
        self.changes.evicted_through()
    }

    /// The runs of each retention class, by number.
    pub(crate) fn runs(&self) -> impl Iterator<Item = &OrdMap<u64, Arc<Run>>> {
        self.runs.iter().map(|kept| &kept.by_number)
    }

    pub(crate) fn spent_timers(&self) -> impl Iterator<Item = &Arc<Timer>> {
        self.spent_timers.iter()
    }

    /// The run with that number, or the skipped range that it was merged into.
    pub(crate) fn run(&self, number: u64) -> Option<&Arc<Run>> {
        let mut nearest = self.runs().filter_map(|runs| runs.get_prev(&number));
        nearest.find_map(|(_, run)| (run.last_number() >= number).then_some(run))
    }

    pub(crate) fn triggered_with(&self, idempotency_key: &str) -> Option<u64> {
        self.triggered.get(idempotency_key).copied()
    }

    /// Newest first.
    pub(crate) fn failures_before(&self, number: u64) -> impl Iterator<Item = &Run> {
        let failures = &self.class(RetentionClass::Failure).by_number;
        failures.range(..number).rev().map(|(_, run)| &**run)
    }

    /// The scheduled run with the latest due time, among the last few of each class.
    pub(crate) fn newest_scheduled(&self) -> Option<&Run> {
        (self.runs().flat_map(|runs| runs.values().rev().take(16)))
            .filter(|run| run.cause == Cause::Schedule)
            .max_by_key(|run| run.through())
            .map(|run| &**run)
    }

    fn class(&self, class: RetentionClass) -> &KeptRuns {
        &self.runs[class as usize]
    }

    /// Adds a run that has just finished.
    pub(crate) fn add_run(&mut self, run: Arc<Run>) {
        let run = self.merge_with_previous_skip(&run).map_or(run, Arc::new);
        self.insert_run(run);
        let sparse = self.class(RetentionClass::Sparse);
        if sparse.by_number.len() > limits::SPARSE_RUNS
            && let Some(oldest) = sparse.oldest().and_then(|number| self.take_run(number))
        {
            self.insert_run(Arc::new(Run {
                sparse: false,
                ..oldest
            }));
        }
    }

    /// Due times in a row that were skipped for one reason are kept as one record. If this run
    /// continues such a range, the earlier record is removed and the merged one is given.
    fn merge_with_previous_skip(&mut self, run: &Run) -> Option<Run> {
        let reason = reason_if_wholly_skipped(run)?;
        let previous = self.run(run.number.wrapping_sub(1)).filter(|previous| {
            reason_if_wholly_skipped(previous) == Some(reason) && previous.revision == run.revision
        })?;
        let previous = self.take_run(previous.number)?;
        let count = |run: &Run| {
            run.skipped_range
                .as_ref()
                .map_or(Some(1), |range| range.count)
        };
        let range = SkippedRange {
            through: run.through(),
            count: (count(&previous).zip(count(run))).map(|(a, b)| a.saturating_add(b)),
            reason,
            last_number: run.last_number(),
        };
        Some(Run {
            shards: Default::default(),
            skipped_range: Some(Box::new(range)),
            ..previous
        })
    }

    /// Keeps a run just as it is, as when a snapshot is loaded.
    pub(crate) fn insert_run(&mut self, run: Arc<Run>) {
        let class = match run.verdict() {
            _ if run.sparse => RetentionClass::Sparse,
            Some(Verdict::Failed(_) | Verdict::Lost(_)) => RetentionClass::Failure,
            _ => RetentionClass::Ordinary,
        };
        if let Cause::Manual(manual) = &run.cause {
            self.triggered
                .insert(manual.idempotency_key.clone(), run.number);
        }
        self.runs[class as usize].insert(run);
    }

    pub(crate) fn take_run(&mut self, number: u64) -> Option<Run> {
        let class = self.runs().position(|runs| runs.contains_key(&number))?;
        self.remove_run(class, number).map(Arc::unwrap_or_clone)
    }

    fn remove_run(&mut self, class: usize, number: u64) -> Option<Arc<Run>> {
        let run = self.runs[class].remove(number)?;
        if let Cause::Manual(manual) = &run.cause {
            self.triggered.remove(&manual.idempotency_key);
        }
        Some(run)
    }

    pub(crate) fn add_spent_timer(&mut self, timer: Arc<Timer>) {
        self.spent_timer_bytes += timer.weight();
        self.spent_timers.push_back(timer);
    }

    pub(crate) fn add_change(&mut self, change: Change) {
        self.changes.push(change);
    }

    /// Whatever ran up to this time may not be on record, and must not pass for not run.
    pub(crate) fn mark_incomplete_through(&mut self, time: Time) {
        self.runs_evicted_through = Some(time);
    }

    pub(crate) fn evictable_bytes(&self, tier: Tier) -> u64 {
        match tier {
            Tier::Common => self.evictable_by_kind().iter().sum(),
            Tier::Sparse => self.class(RetentionClass::Sparse).evictable_bytes(),
        }
    }

    /// The weights of the common tier's ordinary runs, failures, spent timers and changes.
    fn evictable_by_kind(&self) -> [u64; 4] {
        [
            self.class(RetentionClass::Ordinary).evictable_bytes(),
            self.class(RetentionClass::Failure).evictable_bytes(),
            self.spent_timer_bytes,
            self.changes.evictable_bytes(),
        ]
    }

    /// A tier's evictable bytes on a logarithmic scale, with eight steps to a doubling, so that the
    /// index of jobs by size seldom changes. It is `None` if there is nothing to evict.
    pub(crate) fn size_rank(&self, tier: Tier) -> Option<u32> {
        let bytes = self.evictable_bytes(tier);
        let magnitude = bytes.checked_ilog2()?;
        Some(magnitude * 8 + (bytes >> magnitude.saturating_sub(3)) as u32 % 8)
    }

    /// Evicts one record of a tier that has something to evict. If that is a spent timer, it is
    /// given, and the caller must free its key.
    pub(crate) fn evict(&mut self, tier: Tier) -> Option<Arc<Timer>> {
        let [ordinary, failures, timers, changes] = self.evictable_by_kind();
        let largest = ordinary.max(failures).max(timers).max(changes);
        let oldest = |class| self.class(class).oldest();
        let class = if tier == Tier::Sparse {
            RetentionClass::Sparse
        } else if largest == ordinary {
            RetentionClass::Ordinary
        } else if largest == failures {
            match ordinary > 0 && oldest(RetentionClass::Ordinary) < oldest(RetentionClass::Failure)
            {
                true => RetentionClass::Ordinary,
                false => RetentionClass::Failure,
            }
        } else if largest == timers {
            let timer = self.spent_timers.pop_front()?;
            self.spent_timer_bytes -= timer.weight();
            return Some(timer);
        } else {
            self.changes.evict();
            return None;
        };
        let run = self.remove_run(class as usize, oldest(class)?)?;
        self.runs_evicted_through = self.runs_evicted_through.max(Some(run.through()));
        None
    }
}

/// The one reason for which all of a scheduled run was skipped, if it was.
fn reason_if_wholly_skipped(run: &Run) -> Option<Reason> {
    let verdict @ Verdict::Skipped(reason) = run.verdict()? else {
        return None;
    };
    let whole = run
        .shards
        .iter()
        .all(|shard| shard.verdict() == Some(verdict) && shard.attempts.is_empty());
    (whole && run.cause == Cause::Schedule).then_some(reason)
}
