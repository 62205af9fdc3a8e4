//! A durable replicated state machine that knows nothing of jobs.
//!
//! Implement [`Machine`], call [`Replica::start`] on each node, and the nodes found a Raft group or
//! join one. Any node reads ([`Replica::sync`], [`Replica::read`]) and forwards
//! ([`Replica::ask_leader`]). Only the holder of a [`Term`] writes.
//!
//! A module imports only from its own row and the rows below it, and never in a circle.
//!
//! | Modules | Own |
//! |---|---|
//! | `replica` | the handle that the application holds |
//! | `node` | the wiring of the parts below, and the threads that they run on |
//! | `server`, `status` | connections from other nodes, and the report on this one |
//! | `forward`, `handler` | sending a request to a member, and answering one |
//! | `membership` | founding, joining, removal, and pings between members |
//! | `replication`, `compaction` | sending entries and snapshots, and keeping the log short |
//! | `transfer` | streaming a whole snapshot, at both ends |
//! | `leadership`, `term` | who leads, and the right to write |
//! | `net` | requests and responses over mutual TLS |
//! | `consensus`, `local` | the openraft instance, and who this node is |
//! | `backup`, `disk_space` | copies of the state, and the disk reserve |
//! | `storage` | the data folder: identity, log and snapshot |
//! | `machine`, `usage`, `snapshot`, `frame` | the application's state, its size, and its form on disk |
//!
//! The other modules are shared types and helpers.
//!
//! Raft's thread never applies a command, encodes a large frame, waits for a disk or takes the
//! machine's lock, so neither a slow machine nor a busy caller delays a heartbeat.
//!
//! # Build time
//!
//! Generic code, and the body of any `async fn`, is compiled in the crate that uses it. So only
//! thin wrappers here know the machine's type, and they reach the rest through plain functions that
//! return boxed futures. openraft and the networking are then compiled once, in this crate.

#![warn(unreachable_pub)]

mod backup;
pub mod codec;
mod compaction;
mod config;
mod consensus;
mod disk_space;
mod error;
mod forward;
mod frame;
mod handler;
mod leadership;
mod limits;
mod local;
mod machine;
mod membership;
mod net;
mod node;
mod replica;
mod replication;
mod secret;
mod server;
mod shutdown;
mod snapshot;
mod status;
mod storage;
mod term;
mod transfer;
mod types;
mod usage;
mod wait;

pub use backup::{Backup, SavedState, read_state, seed, verify};
pub use config::Config;
pub use disk_space::DiskSpace;
pub use error::{
    AskError, BackupError, FatalError, MembershipError, NoQuorum, StartError, StorageError,
    WriteError, damaged,
};
pub use handler::IncomingRequest;
pub use limits::MAX_COMMAND_BYTES;
pub use machine::{Machine, Origin};
pub use replica::Replica;
pub use secret::{Secret, ShortSecret};
pub use snapshot::{SnapshotReader, SnapshotWriter};
pub use status::{MemberStatus, Status};
pub use term::Term;
pub use usage::Usage;
