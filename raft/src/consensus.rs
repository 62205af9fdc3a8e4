//! The openraft instance, and what can be read from it.
//!
//! A node listens and answers before it is in a cluster, so the other parts exist before Raft does.
//! They share a [`Consensus`], which is filled in once.

use std::sync::{Arc, OnceLock};

use openraft::SnapshotPolicy;
use openraft::async_runtime::WatchReceiver;
use tokio::sync::watch;

use crate::limits::{ELECTION_TIMEOUT_MIN, HEARTBEAT_INTERVAL, LEASE};
use crate::storage::state::AppliedState;
use crate::storage::state_machine::StateMachine;
use crate::types::{Metrics, NodeId, StoredMembership, TypeConfig};
use crate::wait::until;

pub(crate) type Raft = openraft::Raft<TypeConfig, StateMachine>;

/// What exists only once the node is in a cluster.
pub(crate) struct RunningRaft {
    pub raft: Raft,
    pub state: Arc<AppliedState>,
}

impl RunningRaft {
    /// Raft cannot publish new metrics while `pick` runs, so it must be brief.
    pub(crate) fn metrics<T>(&self, pick: impl FnOnce(&Metrics) -> T) -> T {
        pick(&self.raft.metrics().borrow_watched())
    }
}

pub(crate) struct Consensus {
    /// The machine format of every command that this node writes.
    pub format: u16,
    running: OnceLock<RunningRaft>,
    /// The index of the last entry that was applied. [`AppliedState`] advances it.
    pub applied: watch::Sender<u64>,
}

impl Consensus {
    pub(crate) fn new(format: u16) -> Self {
        Self {
            format,
            running: OnceLock::new(),
            applied: watch::Sender::default(),
        }
    }

    pub(crate) fn set_running(&self, raft: Raft, state: Arc<AppliedState>) -> &RunningRaft {
        self.running.get_or_init(|| RunningRaft { raft, state })
    }

    /// `None` until the node is in a cluster.
    pub(crate) fn running(&self) -> Option<&RunningRaft> {
        self.running.get()
    }

    /// `None` until the node is in a cluster.
    pub(crate) fn metrics<T>(&self, pick: impl FnOnce(&Metrics) -> T) -> Option<T> {
        Some(self.running()?.metrics(pick))
    }

    pub(crate) fn member_named(&self, name: &str) -> Option<NodeId> {
        self.metrics(|metrics| member_named(&metrics.membership_config, name))?
    }

    /// `None` until the node is in a cluster.
    pub(crate) fn state(&self) -> Option<&Arc<AppliedState>> {
        Some(&self.running()?.state)
    }

    pub(crate) fn snapshot_bytes(&self) -> u64 {
        self.state().map_or(0, |state| state.snapshot_bytes())
    }

    pub(crate) fn applied_index(&self) -> u64 {
        *self.applied.borrow()
    }

    pub(crate) async fn until_applied(&self, index: u64) {
        until(&self.applied, |applied| (*applied >= index).then_some(())).await;
    }
}

pub(crate) fn member_named(membership: &StoredMembership, name: &str) -> Option<NodeId> {
    let mut members = membership.nodes();
    members.find_map(|(id, member)| (member.name == name).then_some(*id))
}

pub(crate) fn raft_config() -> Arc<openraft::Config> {
    let config = openraft::Config {
        heartbeat_interval: HEARTBEAT_INTERVAL.as_millis() as u64,
        election_timeout_min: ELECTION_TIMEOUT_MIN.as_millis() as u64,
        election_timeout_max: LEASE.as_millis() as u64,
        enable_pre_vote: Some(true),
        // A restarted leader campaigns like any node, or it would depose its successor.
        enable_leader_restore: Some(false),
        // Otherwise a follower started on an old copy of its folder makes the leader panic.
        allow_log_reversion: Some(true),
        // A backlog of entries to apply must not hold up heartbeats.
        enable_unbounded_state_machine_buffer: Some(true),
        broadcast_submitted_on_append: Some(true),
        backoff: Some("20ms 40ms ...100ms".into()),
        max_payload_entries: 1024,
        // `compaction` decides when to take a snapshot and when to purge.
        snapshot_policy: SnapshotPolicy::Never,
        max_in_snapshot_log_to_keep: u64::MAX,
        // A large snapshot may take long. The keepalive ends a transfer to a peer that has gone.
        install_snapshot_timeout: 24 * 60 * 60 * 1000,
        ..Default::default()
    };
    Arc::new(config.validate().expect("the timings are consistent"))
}
