//! Who did what to a job, and when.

use std::sync::Arc;

use itertools::Itertools;
use quorate_model::{Name, RunId, Spec, Time, limits};
use serde::{Deserialize, Serialize};

use crate::format::extensible;
use crate::store::key::{OwnerId, Table};
use crate::store::time_log::{Place, TimeLog};
use crate::store::{Order, Row, Store, decode};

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
    Undeleted,
}

/// An edit holds a definition, so it is stored as a definition is.
#[derive(Serialize, Deserialize)]
struct ChangeRow(#[serde(with = "extensible")] Change);

/// A job's changes. Those that gave it a new revision are in a log of their own, so that a flood
/// of triggers does not slow the search for what the job was at some time.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ChangeLog {
    owner: OwnerId,
    last: Place,
    revisions: TimeLog,
    acts: TimeLog,
    expired_through: Option<Time>,
    last_resumed: Option<Time>,
    /// The first and the last due time of all backfills.
    backfilled: Option<(Time, Time)>,
}

impl ChangeLog {
    pub(super) fn new(owner: OwnerId, expired_through: Option<Time>) -> ChangeLog {
        ChangeLog {
            owner,
            last: Place::default(),
            revisions: TimeLog::default(),
            acts: TimeLog::default(),
            expired_through,
            last_resumed: None,
            backfilled: None,
        }
    }

    /// The edits, pauses and the like that were made at that time or later.
    pub fn revisions<'a>(
        &self,
        store: &'a Store,
        since: Time,
        order: Order,
    ) -> impl Iterator<Item = Change> + use<'a> {
        let table = Table::Revisions.of(self.owner);
        changes_since(
            self.revisions.scan(store, &table, (since, None), order),
            since,
        )
    }

    /// The triggers, cancels and the like that were made at that time or later, oldest first.
    pub fn acts<'a>(
        &self,
        store: &'a Store,
        since: Time,
    ) -> impl Iterator<Item = Change> + use<'a> {
        let table = Table::Acts.of(self.owner);
        changes_since(
            self.acts
                .scan(store, &table, (since, None), Order::Ascending),
            since,
        )
    }

    /// Changes of both kinds, newest first.
    pub fn before<'a>(
        &self,
        store: &'a Store,
        place: Option<Place>,
    ) -> impl Iterator<Item = (Place, Change)> + use<'a> {
        let logs = [(self.revisions, Table::Revisions), (self.acts, Table::Acts)];
        let [revisions, acts] = logs.map(|(log, table)| {
            let rows = log.scan(
                store,
                &table.of(self.owner),
                (Time::MIN, place),
                Order::Descending,
            );
            rows.map(|(key, value)| (Place::of(&key), decode::<ChangeRow>(&value).0))
        });
        revisions.merge_by(acts, |a, b| a.0 > b.0)
    }

    /// An edit, pause or resume that was made no later than this may have expired.
    pub fn expired_through(&self) -> Option<Time> {
        self.expired_through
    }

    pub(crate) fn last_resumed(&self) -> Option<Time> {
        self.last_resumed
    }

    pub(crate) fn may_have_backfilled(&self, due: Time) -> bool {
        (self.backfilled).is_some_and(|(from, through)| (from..=through).contains(&due))
    }

    pub(crate) fn push(&mut self, store: &mut Store, change: &Change) {
        match change.kind {
            ChangeKind::Resumed { .. } => self.last_resumed = Some(change.at),
            ChangeKind::Backfilled { from, through, .. } => {
                let (first, last) = self.backfilled.unwrap_or((from, through));
                self.backfilled = Some((first.min(from), last.max(through)));
            }
            _ => {}
        }
        let (log, table) = match change.kind.revises() {
            true => (&mut self.revisions, Table::Revisions),
            false => (&mut self.acts, Table::Acts),
        };
        log.append(
            store,
            table.of(self.owner),
            self.last.advance(change.at),
            &ChangeRow(change.clone()),
        );
    }

    /// The latest revisions stay however old they are, since they say how the job came to be as it is.
    pub(super) fn expire(&mut self, store: &mut Store, before: Time, budget: &mut usize) {
        let table = Table::Acts.of(self.owner);
        self.acts.expire(store, &table, before, usize::MAX, budget);
        let spare = (self.revisions.len() as usize).saturating_sub(limits::LASTING_REVISIONS);
        if spare > 0 {
            let table = Table::Revisions.of(self.owner);
            let expired = self.revisions.expire(store, &table, before, spare, budget);
            let newest = expired.last().map(|(key, _)| Place::of(key).time);
            self.expired_through = self.expired_through.max(newest);
        }
    }
}

fn changes_since(rows: impl Iterator<Item = Row>, since: Time) -> impl Iterator<Item = Change> {
    let changes = rows.map(|(_, value)| decode::<ChangeRow>(&value).0);
    changes.filter(move |change| change.at >= since)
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
            ChangeKind::Undeleted => "undeleted",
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
                | Undeleted
                | CalendarChanged
                | CursorRepaired
        )
    }
}
