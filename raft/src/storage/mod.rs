//! The data folder: this node's identity, its log and vote, and its snapshot.
//!
//! Whatever Raft was told is durable has been synced. Every stored byte is inside a versioned,
//! checksummed frame, which is checked before it is decoded. A fault stops the node.
//!
//! | Module | Owns |
//! |---|---|
//! | [`folder`] | the lock, the file names, the identity, and atomic replacement of files |
//! | [`log`] | openraft's log interface, the newest entries in memory, and the disk thread |
//! | [`disk_log`] | the durable log and vote, built on [`journal`] and [`sled_db`] |
//! | [`state_machine`] | openraft's state machine interface, which applies entries on the [`apply_thread`] |
//! | [`state`] | applying entries, taking checkpoints, and installing the leader's state |
//! | [`recovery`] | replaying the snapshot and the log at a start |

mod apply_thread;
pub(crate) mod disk_log;
pub(crate) mod folder;
mod journal;
pub(crate) mod log;
pub(crate) mod recovery;
mod sled_db;
pub(crate) mod state;
pub(crate) mod state_machine;
#[cfg(test)]
pub(crate) mod tests;
