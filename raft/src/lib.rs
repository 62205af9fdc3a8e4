//! A durable replicated state machine that knows nothing of jobs.
//!
//! Implement [`Machine`], call [`Replica::start`] on each node, and the nodes found a Raft group or
//! join one. Any node reads ([`Replica::sync`], [`Replica::read`]) and forwards
//! ([`Replica::ask_leader`]). Only the holder of a [`Term`] writes.
//!
//! | Module | Owns |
//! |---|---|
//! | `replica`, `term`, `forward`, `status` | what callers use |
//! | `node` | one running member, on a thread of its own |
//! | `leadership` | who leads, and when a term begins and ends |
//! | `membership` | founding, joining, removal, and keeping in touch |
//! | `net` | framed calls over mutual TLS |
//! | `storage` | the data folder: identity, log and snapshot |
//! | `room` | the disk reserve |
//! | `backup` | copies of the state, and new clusters made from them |
//!
//! Raft's thread never applies a command, encodes a large frame, waits for a disk or takes the
//! machine's lock, so neither a slow machine nor a busy caller delays a heartbeat.

mod backup;
pub mod codec;
mod config;
mod error;
mod forward;
mod leadership;
mod limits;
mod machine;
mod membership;
mod net;
mod node;
mod replica;
mod room;
mod secret;
mod signal;
mod status;
mod storage;
mod term;
mod types;

pub use backup::{Backup, Saved, read_state, seed, verify};
pub use config::Config;
pub use error::{
    AskError, BackupError, Fatal, MembershipError, NoQuorum, StartError, StorageError, WriteError,
};
pub use forward::IncomingRequest;
pub use limits::{MAX_CALL_BYTES, MAX_COMMAND_BYTES, MAX_MEMBERS};
pub use machine::Machine;
pub use replica::Replica;
pub use room::DiskSpace;
pub use secret::{Secret, ShortSecret};
pub use status::{MemberStatus, Status};
pub use storage::snapshot::{SnapshotReader, SnapshotWriter};
pub use term::Term;
