//! The replicated state as any node sees it, and the requests that nodes send to each other.
//!
//! This module joins the engine to Raft, and imports nothing else of the server. It guarantees:
//!
//! - `Cluster::read` is linearizable: it shows every write that was acknowledged before it.
//! - `Cluster::write` ends within five seconds. When it fails, the error says whether the change
//!   surely was not made or may have been.
//! - A request's type names its answer's type. `write` does that for changes to the state, and
//!   `peer` for messages between nodes, so no caller matches on an answer's kind.

mod batch;
mod clock;
mod handle;
mod machine;
mod overview;
pub(super) mod peer;
mod status;
pub(super) mod write;

pub use clock::wall_clock;
pub(super) use handle::{Cluster, ClusterError, DEADLINE};
pub use machine::StateMachine;
pub(super) use machine::digest;
pub(super) use overview::Overview;
pub(super) use quorate_engine::PeerRequest;
