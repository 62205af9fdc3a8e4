//! What this node knows of the cluster, without asking anyone.

use openraft::LogIdOptionExt;

use crate::node::Node;
use crate::types::{Id, Member, Metrics};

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
    /// What keeps this node from founding or joining.
    pub waiting: Option<String>,
    pub term: u64,
    /// The index of the last entry that this node knows to be committed.
    pub committed: u64,
    /// The index of the last entry that was applied.
    pub applied: u64,
    /// The index of the last entry in the snapshot.
    pub snapshot: Option<u64>,
    /// The index of the last entry that was dropped from the log.
    pub purged: Option<u64>,
    pub snapshot_bytes: u64,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct MemberStatus {
    pub name: String,
    pub address: String,
    pub voter: bool,
    /// It answered this node lately.
    pub reachable: bool,
    /// How many entries it lacks. Known only on the leader.
    pub lag: Option<u64>,
    /// The newest [`Machine::FORMAT`](crate::Machine::FORMAT) that it reads.
    pub format: u16,
}

impl Node {
    pub fn status(&self) -> Status {
        let leader = self.leadership.name.borrow().clone();
        // Inside the literal, each guard would be held until its end, while the next lock is taken.
        let waiting = self.founding.lock().waiting.clone();
        let applied = *self.applied.borrow();
        let mut status = Status {
            cluster: self.cluster.get().map(|cluster| cluster.id.to_string()),
            name: self.config.name.clone(),
            has_quorum: leader.is_some(),
            leader,
            waiting,
            applied,
            ..Status::default()
        };
        if let Some(running) = self.running.get() {
            let metrics = running.metrics(Metrics::clone);
            let members = metrics.membership_config.nodes();
            status.members = members
                .map(|(id, member)| self.member_status(*id, member, &metrics))
                .collect();
            status.members.sort_by(|a, b| a.name.cmp(&b.name));
            status.term = metrics.current_term;
            // Raft publishes its figures a moment after the machine has moved.
            status.committed = metrics.local_committed.index().unwrap_or(0).max(applied);
            status.snapshot = metrics.snapshot.index();
            status.purged = metrics.purged.index();
            status.snapshot_bytes = running.state.snapshot_bytes();
        }
        status
    }

    fn member_status(&self, id: Id, member: &Member, metrics: &Metrics) -> MemberStatus {
        let length = metrics.last_log_index.map_or(0, |index| index + 1);
        let matched = metrics.replication.as_ref().and_then(|all| all.get(&id));
        MemberStatus {
            name: member.name.clone(),
            address: member.address.clone(),
            voter: metrics
                .membership_config
                .voter_ids()
                .any(|voter| voter == id),
            reachable: self.reaches(id),
            lag: matched.map(|matched| length.saturating_sub(matched.next_index())),
            format: member.format,
        }
    }
}
