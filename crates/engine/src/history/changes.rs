//! Who did what to a job, and when.

use std::sync::Arc;

use quorate_model::{Name, RunId, Spec, Time, limits};
use serde::{Deserialize, Serialize};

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

/// A job's latest changes, oldest first. Snapshots hold them as records of their own.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct ChangeLog {
    #[serde(skip)]
    changes: Vec<Change>,
    /// The weight of all but the newest, which is never evicted.
    #[serde(skip)]
    evictable_bytes: u64,
    evicted_through: Option<Time>,
}

impl ChangeLog {
    pub(super) fn all(&self) -> &[Change] {
        &self.changes
    }

    pub(super) fn evictable_bytes(&self) -> u64 {
        self.evictable_bytes
    }

    pub(super) fn evicted_through(&self) -> Option<Time> {
        self.evicted_through
    }

    pub(super) fn push(&mut self, change: Change) {
        self.evictable_bytes += self.changes.last().map_or(0, Change::weight);
        // Most jobs have one change, and there may be a million jobs.
        self.changes.reserve_exact(1);
        self.changes.push(change);
        if self.changes.len() > limits::CHANGES_PER_JOB {
            self.evict();
        }
    }

    /// A flood of triggers must not push out the edits, so what left the job as it was goes first.
    pub(super) fn evict(&mut self) {
        let [older @ .., _newest] = &self.changes[..] else {
            return;
        };
        let unrevised = older.iter().position(|change| !change.kind.revises());
        let change = self.changes.remove(unrevised.unwrap_or(0));
        self.evictable_bytes -= change.weight();
        if change.kind.revises() {
            self.evicted_through = Some(change.at);
        }
    }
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
    pub fn label(&self) -> &'static str {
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
