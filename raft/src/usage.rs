//! What a machine holds in memory and on disk, and what follows for its checkpoints.
//!
//! Changes wait in memory for a checkpoint, so they must not come faster than it writes them. Three
//! marks, all multiples of one threshold, keep them bounded: a checkpoint begins, the leader holds
//! back new data, and at last applying waits. A follower has only the first and the last.

use crate::limits::{
    BACKLOG_CHECKPOINTS, CHECKPOINT_BYTES, MAX_BACKLOG_CHECKPOINTS, MAX_COMPACTION_BYTES,
};

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Usage {
    /// The state is still that of an older format, and cannot be saved. The machine converts it
    /// when it applies the first command of its own format.
    pub outdated: bool,
    /// The memory taken by the changes since the last checkpoint began.
    pub open_bytes: u64,
    /// The memory taken by the changes that a checkpoint is writing now.
    pub flushing_bytes: u64,
    /// What every checkpoint writes, however little has changed.
    pub record_bytes: u64,
    /// The size of the machine's own files.
    pub file_bytes: u64,
}

impl Usage {
    /// With as many changes as records, the records at most double what a checkpoint writes.
    fn threshold(self) -> u64 {
        CHECKPOINT_BYTES.max(self.record_bytes)
    }

    pub(crate) fn wants_checkpoint(self) -> bool {
        self.open_bytes > self.threshold()
    }

    pub(crate) fn has_backlog(self) -> bool {
        self.open_bytes + self.flushing_bytes > BACKLOG_CHECKPOINTS * self.threshold()
    }

    pub(crate) fn is_full(self) -> bool {
        self.open_bytes > MAX_BACKLOG_CHECKPOINTS * self.threshold()
    }

    /// The disk space for writing the changes, to the snapshot and to the files, and for one
    /// compaction of the files.
    pub(crate) fn working_bytes(self) -> u64 {
        2 * (self.open_bytes + self.flushing_bytes) + self.file_bytes.min(MAX_COMPACTION_BYTES)
    }
}
