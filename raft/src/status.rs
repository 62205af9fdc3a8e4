//! What this node knows of the cluster, without asking anyone.

use openraft::LogIdOptionExt;

use crate::consensus::Consensus;
use crate::local::LocalNode;
use crate::net::peer::Peers;
use crate::types::{Member, Metrics, NodeId};

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Status {
    /// The cluster's id, once this node has founded or joined it.
    pub cluster: Option<String>,
    pub name: String,
    pub leader: Option<String>,
    /// This node hears a leader that has a quorum, or is that leader.
    pub has_quorum: bool,
    /// In order of name.
    pub members: Vec<MemberStatus>,
    /// What keeps this node from founding or joining, or whose upgrade it waits for.
    pub waiting: Option<String>,
    pub term: u64,
    /// The index of the last entry that this node knows to be committed.
    pub committed: u64,
    /// The index of the last entry that was applied.
    pub applied: u64,
    /// The index of the last entry that was dropped from the log.
    pub purged: Option<u64>,
    pub snapshot_bytes: u64,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct MemberStatus {
    pub name: String,
    pub address: String,
    pub voter: bool,
    /// The member answered this node recently.
    pub reachable: bool,
    /// How many entries the member lacks. Only the leader knows.
    pub lag: Option<u64>,
    /// The member's [`Machine::FORMAT`](crate::Machine::FORMAT), as the leader last recorded it.
    pub format: u16,
}

impl Status {
    pub(crate) fn collect(
        local: &LocalNode,
        consensus: &Consensus,
        peers: &Peers,
        leader: Option<String>,
        waiting: Option<String>,
    ) -> Self {
        let applied = consensus.applied_index();
        let mut status = Self {
            cluster: local.cluster.get().map(|cluster| cluster.id.to_string()),
            name: local.config.name.clone(),
            has_quorum: leader.is_some(),
            leader,
            waiting,
            applied,
            snapshot_bytes: consensus.snapshot_bytes(),
            ..Self::default()
        };
        if let Some(metrics) = consensus.metrics(Metrics::clone) {
            let members = metrics.membership_config.nodes();
            status.members = members
                .map(|(id, member)| member_status(*id, member, &metrics, peers))
                .collect();
            status.members.sort_by(|a, b| a.name.cmp(&b.name));
            status.term = metrics.current_term;
            // Raft publishes its metrics a moment after the machine has applied an entry.
            status.committed = metrics.local_committed.index().unwrap_or(0).max(applied);
            status.purged = metrics.purged.index();
        }
        status
    }
}

fn member_status(id: NodeId, member: &Member, metrics: &Metrics, peers: &Peers) -> MemberStatus {
    let log_length = metrics.last_log_index.map_or(0, |index| index + 1);
    let matched = metrics.replication.as_ref().and_then(|all| all.get(&id));
    let mut voters = metrics.membership_config.voter_ids();
    MemberStatus {
        name: member.name.clone(),
        address: member.address.clone(),
        voter: voters.any(|voter| voter == id),
        reachable: peers.answered_recently(id),
        lag: matched.map(|matched| log_length.saturating_sub(matched.next_index())),
        format: member.format,
    }
}
