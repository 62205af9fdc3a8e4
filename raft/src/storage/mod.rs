//! The data folder: who this node is, its log and vote, and its snapshot.
//!
//! Whatever Raft was told is durable has been synced. Every stored byte is inside a versioned,
//! checksummed frame, which is checked before it is decoded. A fault stops the node.

pub mod disk;
mod engine;
pub mod folder;
pub mod frame;
mod journal;
pub mod log;
pub mod snapshot;
pub mod state;
#[cfg(test)]
pub(crate) mod tests;

use disk::Disk;
use openraft::LogIdOptionExt;
use state::State;

use crate::error::{StorageError, damaged};
use crate::limits::BATCH_BYTES;
use crate::types::{Body, Membership};

/// How much of the log to apply when a folder is opened.
#[derive(Clone, Copy, PartialEq)]
pub enum Replay {
    Committed,
    /// Also the entries whose fate this node never learned.
    Everything,
}

/// Loads the snapshot, checks the whole log and applies it. Gives the newest membership.
pub fn recover(state: &State, disk: &Disk, replay: Replay) -> Result<Membership, StorageError> {
    state.load_current()?;
    let (applied, membership) = state.position();
    let mut membership = membership.membership().clone();
    let in_log = StorageError::at(disk.path());
    if applied < disk.purged() {
        let cause = damaged("it is missing, or older than the log");
        return Err(StorageError::at(state.snapshot_path())(cause));
    }
    let unapplied = applied.next_index();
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
            if record.id.index < unapplied {
                continue;
            }
            if let Body::Roster(roster) = &record.body {
                membership = roster.clone().try_into().map_err(&in_log)?;
            }
            if replay == Replay::Everything || Some(record.id) <= disk.committed() {
                state.apply(record)?;
            }
        }
    }
    Ok(membership)
}
