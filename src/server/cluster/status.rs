//! What a node says of itself when another asks.

use quorate_model::Time;
use quorate_raft::DiskSpace;
use serde::{Deserialize, Serialize};

/// How one node is doing, in its own words.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct NodeStatus {
    pub clock: Time,
    /// The index of the last log entry that it has applied.
    pub applied: u64,
    /// The index of the first entry that its log still holds. Those before are in its snapshot.
    pub log_start: u64,
    pub room: Option<DiskSpace>,
    pub version: String,
    pub zone_data: String,
}
