//! Rebuilding the machine's state from the snapshot and the log, when a data folder is opened.

use openraft::LogIdOptionExt;

use super::disk_log::DiskLog;
use super::state::AppliedState;
use crate::error::{StorageError, damaged};
use crate::limits::BATCH_BYTES;
use crate::machine::Origin;
use crate::types::{Membership, Payload};

/// How much of the log to apply when a folder is opened.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Replay {
    /// What a node does at its start.
    Committed,
    /// Also the entries that the node holds but never saw committed. No state is written.
    Everything,
}

/// Loads the snapshot, checks the whole log and applies it. Returns the newest membership, even if
/// it is not committed, because Raft uses a membership as soon as it is in the log.
pub(crate) fn recover(
    state: &AppliedState,
    disk: &DiskLog,
    replay: Replay,
) -> Result<Membership, StorageError> {
    state.load_snapshot(match replay {
        Replay::Committed => Origin::Own(state.folder()),
        Replay::Everything => Origin::Survivor(state.folder()),
    })?;
    let (applied, membership) = state.position();
    let mut membership = membership.membership().clone();
    let in_log = StorageError::at(disk.path());
    if applied < disk.purged() {
        let cause = damaged("it is missing, or older than the log");
        return Err(StorageError::at(state.snapshot_path())(cause));
    }
    if replay == Replay::Committed {
        state.remove_leftovers()?;
    }
    let first_unapplied = applied.next_index();
    let end = disk.last().next_index();
    let mut next = disk.purged().next_index();
    while next < end {
        let missing = |index| in_log(damaged(format!("entry {index} is missing")));
        let records = disk.read(next..end, BATCH_BYTES).map_err(&in_log)?;
        if records.is_empty() {
            return Err(missing(next));
        }
        for record in records {
            if record.id.index != next {
                return Err(missing(next));
            }
            next += 1;
            if record.id.index < first_unapplied {
                continue;
            }
            if let Payload::Membership(recorded) = &record.payload {
                membership = recorded.clone().try_into().map_err(&in_log)?;
            }
            if replay == Replay::Everything || Some(record.id) <= disk.committed() {
                state.apply(record)?;
            }
            // A follower that was catching up may have logged far more than it had applied.
            if replay == Replay::Committed && state.usage().is_full() {
                state.checkpoint()?;
            }
        }
    }
    Ok(membership)
}
