//! What a node says of itself when another asks.

use quorate_model::Time;
use quorate_raft::DiskSpace;
use serde::{Deserialize, Serialize};

/// It travels between nodes as positional bincode, so the order of the fields is fixed.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct NodeStatus {
    pub clock: Time,
    /// The index of the last log entry that it has applied.
    pub applied: u64,
    /// The index of the first entry that its log still holds. Those before are in its snapshot.
    pub log_start: u64,
    pub disk_space: Option<DiskSpace>,
    pub version: String,
    pub zone_data: String,
}
