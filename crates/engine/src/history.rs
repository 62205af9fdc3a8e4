//! What a job remembers: finished runs, spent timers, and who did what to it.
//!
//! All jobs share one byte budget (see `index`). Within a job, the kind of record that takes the
//! most room gives way, oldest first, but a failure never goes while an older success remains.

use std::sync::Arc;

use imbl::{OrdMap, Vector};
use quorate_model::{
    Cause, Name, Reason, Run, RunId, SkippedRange, Spec, Time, Timer, Verdict, limits,
};
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct History {
    /// By `Shelf`, then by number.
    #[serde(skip)]
    shelves: [OrdMap<u64, Arc<Run>>; 3],
    #[serde(skip)]
    shelf_bytes: [u64; 3],
    #[serde(skip)]
    last_run_bytes: [u64; 3],
    /// The runs on the shelves that were triggered by hand, by idempotency key.
    #[serde(skip)]
    keys: OrdMap<Name, u64>,
    #[serde(skip)]
    spent: Vector<Arc<Timer>>,
    #[serde(skip)]
    spent_bytes: u64,
    #[serde(skip)]
    changes: Vec<Change>,
    #[serde(skip)]
    change_bytes: u64,
    #[serde(skip)]
    last_change_bytes: u64,
    /// A run due no later than this may have been dropped.
    pub runs_dropped_through: Option<Time>,
    /// An edit, pause or resume made no later than this may have been dropped.
    pub changes_dropped_through: Option<Time>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Change {
    pub at: Time,
    pub by: Name,
    /// The job's revision after it.
    pub revision: u64,
    pub kind: ChangeKind,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum ChangeKind {
    Created,
    Edited {
        before: Arc<Spec>,
    },
    Paused,
    Resumed {
        from: Option<Time>,
    },
    Deleted,
    /// Its calendar was edited.
    CalendarChanged,
    CursorRepaired,
    Triggered(RunId),
    Cancelled(RunId),
    Rerun {
        run: RunId,
        shard: Option<u32>,
    },
    Released {
        holds: u64,
    },
    Backfilled {
        from: Time,
        through: Time,
        count: u64,
    },
    BackfillCancelled {
        count: u64,
    },
}

#[derive(Clone, Copy, PartialEq)]
enum Shelf {
    Ordinary,
    Failures,
    Sparse,
}

/// The two parts of the budget.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Tier {
    Common,
    Sparse,
}

impl Tier {
    pub const BOTH: [Tier; 2] = [Tier::Common, Tier::Sparse];
}

impl History {
    /// Oldest first.
    pub fn changes(&self) -> &[Change] {
        &self.changes
    }

    pub(super) fn shelves(&self) -> &[OrdMap<u64, Arc<Run>>; 3] {
        &self.shelves
    }

    pub(super) fn spent(&self) -> impl Iterator<Item = &Arc<Timer>> {
        self.spent.iter()
    }

    /// The run with that number, or the stretch that it was folded into.
    pub(super) fn get(&self, number: u64) -> Option<&Arc<Run>> {
        let nearest = self
            .shelves
            .iter()
            .filter_map(|shelf| shelf.get_prev(&number));
        nearest
            .map(|(_, run)| run)
            .find(|run| run.last_number() >= number)
    }

    pub(super) fn triggered_with(&self, key: &str) -> Option<u64> {
        self.keys.get(key).copied()
    }

    pub(super) fn failures_before(&self, number: u64) -> impl Iterator<Item = &Run> {
        self.shelves[Shelf::Failures as usize]
            .range(..number)
            .rev()
            .map(|(_, run)| &**run)
    }

    /// The scheduled run with the latest due time among the last few of each shelf.
    pub(super) fn newest_scheduled(&self) -> Option<&Run> {
        let last_few = self
            .shelves
            .iter()
            .flat_map(|shelf| shelf.values().rev().take(16));
        last_few
            .filter(|run| run.cause == Cause::Schedule)
            .max_by_key(|run| run.through())
            .map(|run| &**run)
    }

    /// Keeps a finished run, folding it into the one before if both were skipped for one reason.
    pub(super) fn keep(&mut self, mut run: Run) {
        if let Some(reason) = skipped_whole(&run)
            && let Some(earlier) = self.get(run.number.wrapping_sub(1))
            && skipped_whole(earlier) == Some(reason)
            && earlier.revision == run.revision
            && let Some(earlier) = self.take(earlier.number)
        {
            let count = |run: &Run| {
                run.skipped_range
                    .as_ref()
                    .map_or(Some(1), |skipped_range| skipped_range.count)
            };
            let count = count(&earlier)
                .zip(count(&run))
                .map(|(a, b)| a.saturating_add(b));
            let skipped_range = SkippedRange {
                through: run.through(),
                count,
                reason,
                last_number: run.last_number(),
            };
            run = Run {
                shards: Default::default(),
                skipped_range: Some(Box::new(skipped_range)),
                ..earlier
            };
        }
        self.shelve(Arc::new(run));
        let sparse = &self.shelves[Shelf::Sparse as usize];
        if sparse.len() > limits::SPARSE_RUNS
            && let Some(oldest) = self
                .oldest(Shelf::Sparse)
                .and_then(|number| self.take(number))
        {
            self.shelve(Arc::new(Run {
                sparse: false,
                ..oldest
            }));
        }
    }

    pub(super) fn shelve(&mut self, run: Arc<Run>) {
        let shelf = match run.verdict() {
            _ if run.sparse => Shelf::Sparse,
            Some(Verdict::Failed(_) | Verdict::Lost(_)) => Shelf::Failures,
            _ => Shelf::Ordinary,
        } as usize;
        if let Cause::Manual(manual) = &run.cause {
            self.keys.insert(manual.idempotency_key.clone(), run.number);
        }
        self.shelf_bytes[shelf] += run.weight();
        self.shelves[shelf].insert(run.number, run);
        self.weigh_last(shelf);
    }

    fn weigh_last(&mut self, shelf: usize) {
        self.last_run_bytes[shelf] = self.shelves[shelf]
            .get_max()
            .map_or(0, |(_, run)| run.weight());
    }

    pub(super) fn take(&mut self, number: u64) -> Option<Run> {
        let shelf = [Shelf::Ordinary, Shelf::Failures, Shelf::Sparse]
            .into_iter()
            .find(|shelf| self.shelves[*shelf as usize].contains_key(&number))?;
        self.unshelve(shelf, number).map(Arc::unwrap_or_clone)
    }

    fn unshelve(&mut self, shelf: Shelf, number: u64) -> Option<Arc<Run>> {
        let run = self.shelves[shelf as usize].remove(&number)?;
        self.shelf_bytes[shelf as usize] -= run.weight();
        self.weigh_last(shelf as usize);
        if let Cause::Manual(manual) = &run.cause {
            self.keys.remove(&manual.idempotency_key);
        }
        Some(run)
    }

    pub(super) fn keep_spent(&mut self, timer: Arc<Timer>) {
        self.spent_bytes += timer.weight();
        self.spent.push_back(timer);
    }

    pub(super) fn note(&mut self, change: Change) {
        self.last_change_bytes = change.weight();
        self.change_bytes += self.last_change_bytes;
        self.changes.reserve_exact(1);
        self.changes.push(change);
        if self.changes.len() > limits::CHANGES_PER_JOB {
            self.drop_change();
        }
    }

    /// A flood of triggers must not push out the edits, so what left the job as it was goes first.
    fn drop_change(&mut self) {
        let Some((_, older)) = self.changes.split_last() else {
            return;
        };
        let change = self.changes.remove(
            older
                .iter()
                .position(|change| !change.kind.revises())
                .unwrap_or(0),
        );
        self.change_bytes -= change.weight();
        if change.kind.revises() {
            self.changes_dropped_through = Some(change.at);
        }
    }

    /// What a tier could give up. A job always keeps the last record on each shelf and its last
    /// change, so those do not count: they would crowd out all that can go.
    pub(super) fn bytes(&self, tier: Tier) -> u64 {
        match tier {
            Tier::Common => self.spare().iter().sum(),
            Tier::Sparse => self.spare_on(Shelf::Sparse),
        }
    }

    /// The size of a tier in steps of about an eighth, so that the index of sizes seldom changes.
    /// `None` if it has nothing to give up.
    pub(super) fn rank(&self, tier: Tier) -> Option<u32> {
        let bytes = self.bytes(tier);
        let magnitude = bytes.checked_ilog2()?;
        Some(magnitude * 8 + (bytes >> magnitude.saturating_sub(3)) as u32 % 8)
    }

    /// Of ordinary runs, failures, spent timers and changes.
    fn spare(&self) -> [u64; 4] {
        let changes = self.change_bytes - self.last_change_bytes;
        [
            self.spare_on(Shelf::Ordinary),
            self.spare_on(Shelf::Failures),
            self.spent_bytes,
            changes,
        ]
    }

    fn spare_on(&self, shelf: Shelf) -> u64 {
        self.shelf_bytes[shelf as usize] - self.last_run_bytes[shelf as usize]
    }

    /// Drops one record of a tier that has a rank. If it was a spent timer, its key must be freed.
    pub(super) fn evict(&mut self, tier: Tier) -> Option<Arc<Timer>> {
        let [ordinary, failures, spent, changes] = self.spare();
        let largest = ordinary.max(failures).max(spent).max(changes);
        let shelf = if tier == Tier::Sparse {
            Shelf::Sparse
        } else if largest == ordinary
            || (largest == failures
                && ordinary > 0
                && self.oldest(Shelf::Ordinary) < self.oldest(Shelf::Failures))
        {
            Shelf::Ordinary
        } else if largest == failures {
            Shelf::Failures
        } else if largest == spent {
            return self
                .spent
                .pop_front()
                .inspect(|timer| self.spent_bytes -= timer.weight());
        } else {
            self.drop_change();
            return None;
        };
        let run = self.unshelve(shelf, self.oldest(shelf)?)?;
        self.runs_dropped_through = self.runs_dropped_through.max(Some(run.through()));
        None
    }

    /// The run that is likeliest to be dropped next.
    pub(super) fn oldest_ordinary(&self) -> Option<&Run> {
        let oldest = self.shelves[Shelf::Ordinary as usize].get_min();
        oldest.map(|(_, run)| &**run)
    }

    fn oldest(&self, shelf: Shelf) -> Option<u64> {
        self.shelves[shelf as usize]
            .get_min()
            .map(|(number, _)| *number)
    }
}

/// The one reason for which all of a scheduled run was skipped, if it was.
fn skipped_whole(run: &Run) -> Option<Reason> {
    let verdict @ Verdict::Skipped(reason) = run.verdict()? else {
        return None;
    };
    let whole = run
        .shards
        .iter()
        .all(|shard| shard.verdict() == Some(verdict) && shard.attempts.is_empty());
    (whole && run.cause == Cause::Schedule).then_some(reason)
}

impl Change {
    fn weight(&self) -> u64 {
        let before = match &self.kind {
            ChangeKind::Edited { before } => {
                512 + before.action.size() + 32 * before.shards.count() as usize
            }
            _ => 0,
        };
        (96 + self.by.len() + before) as u64
    }
}

impl ChangeKind {
    /// The name by which the API knows it.
    pub fn word(&self) -> &'static str {
        match self {
            ChangeKind::Created => "created",
            ChangeKind::Edited { .. } => "edited",
            ChangeKind::Paused => "paused",
            ChangeKind::Resumed { .. } => "resumed",
            ChangeKind::Deleted => "deleted",
            ChangeKind::CalendarChanged => "calendar_changed",
            ChangeKind::CursorRepaired => "cursor_repaired",
            ChangeKind::Triggered(_) => "triggered",
            ChangeKind::Cancelled(_) => "cancelled",
            ChangeKind::Rerun { .. } => "rerun",
            ChangeKind::Released { .. } => "released",
            ChangeKind::Backfilled { .. } => "backfilled",
            ChangeKind::BackfillCancelled { .. } => "backfill_cancelled",
        }
    }

    /// Whether it gave the job a new revision.
    pub fn revises(&self) -> bool {
        use ChangeKind::*;
        matches!(
            self,
            Created
                | Edited { .. }
                | Paused
                | Resumed { .. }
                | Deleted
                | CalendarChanged
                | CursorRepaired
        )
    }
}
