//! Nodes and workers.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::common::Stamp;

/// The cluster as the answering node sees it, with or without a quorum.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Cluster {
    /// Null until the node has founded or joined a cluster.
    pub id: Option<String>,
    /// The node that answered.
    pub node: String,
    pub leader: Option<String>,
    pub has_quorum: bool,
    /// How many more voters can fail before the quorum is lost. Null if it is lost.
    pub tolerates: Option<u64>,
    /// What keeps the node from founding or joining, or whose upgrade it waits for.
    pub waiting: Option<String>,
    /// The nodes that are up, but have an older stored format. If they are a majority, they carry on by themselves.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub not_upgraded: Vec<String>,
    /// The zone of jobs that name none.
    pub timezone: String,
    pub nodes: Vec<Node>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Node {
    pub name: String,
    pub role: NodeRole,
    pub reachable: bool,
    /// Where its peers reach it.
    pub address: String,
    /// How many log entries it lacks, if that is known.
    pub lag: Option<u64>,
    /// How far its clock is ahead of the answering node's.
    pub clock_offset_ms: Option<i64>,
    /// The index of the first entry in its log. Those before are in its snapshot.
    pub log_start: Option<u64>,
    /// On its data folder's disk.
    pub disk_free_bytes: Option<u64>,
    /// With less free than this, it refuses new jobs and timers, and keeps no more output.
    pub disk_reserve_bytes: Option<u64>,
    /// The release of the time zone data by which it plans when it leads.
    pub zone_data: Option<String>,
    pub version: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum NodeRole {
    Voter,
    Learner,
}

/// A node's copy of the state, once it had applied the log up to `index`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Digest {
    pub node: String,
    pub index: u64,
    /// SHA-256, in hexadecimal. Only nodes of one version can be compared.
    pub digest: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Transfer {
    /// The node that is to lead. Left out, the leader chooses.
    pub to: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Worker {
    pub name: String,
    pub group: Option<String>,
    pub handlers: Vec<String>,
    pub labels: BTreeMap<String, String>,
    /// When its process joined.
    pub since: Stamp,
    pub state: WorkerState,
    pub down_since: Option<Stamp>,
    /// It is a node's own worker, and runs `http` actions.
    pub node: bool,
    /// It runs `shell` and `command` actions.
    pub shell: bool,
    /// It is an XXL-JOB executor, which does not say what `handlers` it has.
    pub executor: bool,
    /// It runs jobs of this namespace only.
    pub namespace: Option<String>,
    pub slots: u32,
    /// The most HTTP calls that it makes at once. With 0, they count against `slots`.
    #[serde(default)]
    pub call_slots: u32,
    /// Its attempts that are running, or lost and still held.
    pub attempts: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum WorkerState {
    Up,
    Draining,
    Down,
}
