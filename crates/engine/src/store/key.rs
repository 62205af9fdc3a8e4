//! Every table of the store, and keys whose bytes sort as their parts do.

use std::ops::Deref;

use quorate_model::{Key, Time};
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

/// Tables are grouped by how they are read, so that a disk can tune for each group.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Space {
    /// Mostly read one row at a time, and often for a key that has none.
    Keyed,
    /// Read from the front, and removed as they are read.
    Queues,
    /// Appended to, and read in ranges.
    Archive,
}

/// A key's first byte names its table, and the top two bits of that byte its space. Each line gives
/// the rest of the key, and the value. An owner is a job's [`OwnerId`].
#[derive(Clone, Copy, Debug, PartialEq)]
#[repr(u8)]
pub(crate) enum Table {
    /// Owner, timer key: where the timer stands.
    Timers = 0x01,
    /// Owner, idempotency key: the run that a trigger made, or that skipped a timer's round.
    IdempotencyKeys,
    /// Job id: a deleted job that has left memory.
    DeletedJobs,
    /// Namespace, name, time of deletion, job id: what a list of deleted jobs shows.
    DeletedNames,
    /// Period, time, namespace: how the runs that opened then ended, and how late they were.
    Totals,
    /// Idempotency key: the answer to a request other than a trigger.
    Answers,

    /// Owner, due time, timer key: a timer that has no run yet, with its payload.
    TimerQueue = 0x41,
    /// Owner, time, run number: when each parked run is next looked at.
    RetryQueue,
    /// No owner, time of deletion, job id: nothing. Deleted jobs are purged in this order.
    PurgeQueue,
    /// Owner, last due time, run number: the key of a recurring timer that needs its next due time.
    RecurrenceQueue,

    /// Owner, series, last run number: successes or skipped due times, packed.
    Blocks = 0x81,
    /// Owner, series, due time, run number: nothing. It marks where in the blocks a time is.
    BlockMarks,
    /// Owner, series, last run number: a run that is neither live nor in a block.
    SingleRuns,
    /// Owner, series, due time, last run number: nothing. It finds single runs by time.
    SingleRunTimes,
    /// Owner, run number, shard, attempt: the end of an attempt's output.
    Output,
    /// Owner, time, sequence number: a change that gave the job a new revision.
    Revisions,
    /// Owner, time, sequence number: any other act on the job.
    Acts,
    /// No owner, time, sequence number: an entry of the audit log.
    Audit,
    /// Namespace, job name, time, sequence number: nothing. It finds a job's entries.
    AuditByJob,
    /// Owner, run number, kind, index: a result, or part of a fan-out.
    Details,
}

/// The tables that hold a job's rows, in the order of their keys.
pub(crate) const OWNED_TABLES: [Table; 13] = {
    use Table::*;
    [
        Timers,
        IdempotencyKeys,
        TimerQueue,
        RetryQueue,
        RecurrenceQueue,
        Blocks,
        BlockMarks,
        SingleRuns,
        SingleRunTimes,
        Output,
        Revisions,
        Acts,
        Details,
    ]
};

/// Names a job's rows. It is not the job's id, because a job that is deleted and made again while
/// its attempts still run keeps its id, and must not see its old rows.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct OwnerId(pub u64);

impl OwnerId {
    /// For rows of the cluster as a whole. No job has it.
    pub(crate) const NONE: OwnerId = OwnerId(0);
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct RowKey(SmallVec<[u8; 64]>);

/// The keys from `start` up to but without `end`.
#[derive(Clone, Debug)]
pub(crate) struct RowRange {
    pub start: RowKey,
    pub end: RowKey,
}

impl Space {
    pub const ALL: [Space; 3] = [Space::Keyed, Space::Queues, Space::Archive];

    /// `None` for a key that the engine never writes.
    pub fn of(key: &[u8]) -> Option<Space> {
        Space::ALL.get(usize::from(key.first()? >> 6)).copied()
    }

    pub(super) fn range(self) -> RowRange {
        let first = |space: u8| RowKey::from(&[space << 6][..]);
        RowRange {
            start: first(self as u8),
            end: first(self as u8 + 1),
        }
    }
}

impl Table {
    pub(crate) fn key(self) -> RowKey {
        RowKey::from(&[self as u8][..])
    }

    pub(crate) fn of(self, owner: OwnerId) -> RowKey {
        self.key().number(owner.0)
    }
}

impl RowKey {
    pub(crate) fn bytes(mut self, bytes: &[u8]) -> RowKey {
        self.0.extend_from_slice(bytes);
        self
    }

    pub(crate) fn number(self, number: u64) -> RowKey {
        self.bytes(&number.to_be_bytes())
    }

    /// Flipping the sign bit makes times before 1970 sort first.
    pub(crate) fn time(self, time: Time) -> RowKey {
        self.number((time.0 ^ i64::MIN) as u64)
    }

    /// Text that ends the key.
    pub(crate) fn text(self, text: &str) -> RowKey {
        self.bytes(text.as_bytes())
    }

    /// A name that other parts may follow. No name holds a control character.
    pub(crate) fn name(self, name: &str) -> RowKey {
        self.text(name).bytes(&[0])
    }

    pub(crate) fn job(self, job: &Key) -> RowKey {
        self.name(&job.namespace).name(&job.name)
    }

    /// The least key that is greater than this one.
    pub(crate) fn successor(self) -> RowKey {
        self.bytes(&[0])
    }

    /// All the keys that start with this.
    pub(crate) fn all(self) -> RowRange {
        let mut end = self.clone();
        // No table's byte is the highest, so there is always one to raise.
        while end.0.last() == Some(&u8::MAX) {
            end.0.pop();
        }
        if let Some(last) = end.0.last_mut() {
            *last += 1;
        }
        RowRange { start: self, end }
    }
}

impl RowRange {
    pub(crate) fn from(self, start: RowKey) -> RowRange {
        let start = self.start.max(start);
        RowRange { start, ..self }
    }

    pub(crate) fn before(self, end: RowKey) -> RowRange {
        let end = self.end.min(end);
        RowRange { end, ..self }
    }
}

/// The number that [`RowKey::number`] put this many bytes into a key.
pub(crate) fn number_at(key: &[u8], offset: usize) -> u64 {
    let bytes = key.get(offset..).and_then(<[u8]>::first_chunk);
    bytes.map_or(0, |bytes| u64::from_be_bytes(*bytes))
}

pub(crate) fn time_at(key: &[u8], offset: usize) -> Time {
    Time(number_at(key, offset) as i64 ^ i64::MIN)
}

/// The number that ends a key.
pub(crate) fn last_number(key: &[u8]) -> u64 {
    number_at(key, key.len().saturating_sub(8))
}

pub(crate) fn text_from(key: &[u8], offset: usize) -> &str {
    let text = key.get(offset..).map(str::from_utf8);
    text.and_then(Result::ok).unwrap_or_default()
}

/// How many bytes of a key name its table and its owner.
pub(crate) const OWNER_BYTES: usize = 9;

impl From<&[u8]> for RowKey {
    fn from(bytes: &[u8]) -> RowKey {
        RowKey(bytes.into())
    }
}

impl Deref for RowKey {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.0
    }
}
