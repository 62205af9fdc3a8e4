//! The leader's changes to the membership, made one at a time.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use futures_util::future::join_all;
use openraft::async_runtime::WatchReceiver;
use openraft::{ChangeMembers, LogIdOptionExt, Precondition};
use tokio::sync::{Mutex, MutexGuard};
use tokio::time::{sleep, timeout};

use crate::consensus::{RunningRaft, member_named};
use crate::error::MembershipError;
use crate::leadership::{Leadership, live_followers};
use crate::limits::{ANSWER_TIMEOUT, IDLE_TICK, MAX_MEMBERS, TICK};
use crate::net::peer::Peers;
use crate::net::wire::{Refusal, Response};
use crate::term::UntypedTerm;
use crate::types::{Member, NodeId, StoredMembership};

pub(crate) struct MembershipChanges {
    leadership: Arc<Leadership>,
    peers: Arc<Peers>,
    /// Held for the whole of a change, including the checks that it depends on.
    change_lock: Mutex<()>,
    /// Every id that this process has seen in a committed membership.
    pub(super) ever_members: parking_lot::Mutex<BTreeSet<NodeId>>,
}

impl MembershipChanges {
    pub(crate) fn new(leadership: Arc<Leadership>, peers: Arc<Peers>) -> Self {
        Self {
            leadership,
            peers,
            change_lock: Mutex::default(),
            ever_members: parking_lot::Mutex::default(),
        }
    }

    async fn begin(&self) -> Result<Change<'_>, MembershipError> {
        let lock = self.change_lock.lock().await;
        let term = self
            .leadership
            .current_term()
            .ok_or(MembershipError::NotLeader)?;
        let current = term
            .raft
            .with_raft_state(|state| state.membership_state.effective().clone());
        let current = current.await.map_err(|_| MembershipError::NotLeader)?;
        Ok(Change {
            term,
            current,
            _lock: lock,
        })
    }

    pub(crate) async fn remove(&self, name: &str) -> Result<(), MembershipError> {
        let change = self.begin().await?;
        let id = member_named(&change.current, name);
        let id = id.ok_or_else(|| MembershipError::UnknownName(name.to_owned()))?;
        let remaining = change.current.voter_ids().filter(|voter| *voter != id);
        let pings = remaining.map(|voter| self.peers.answers_ping(voter, ANSWER_TIMEOUT));
        let answers = join_all(pings).await;
        let (voters, reachable) = (answers.len(), answers.iter().filter(|it| **it).count());
        if 2 * reachable <= voters {
            return Err(MembershipError::WouldLoseQuorum {
                name: name.to_owned(),
                reachable,
                voters,
            });
        }
        change.remove(id).await?;
        tracing::info!("removed {name} from the cluster");
        Ok(())
    }

    /// Answers a blank node's request to join.
    pub(crate) async fn admit(&self, id: NodeId, member: Member) -> Response {
        match self.add_learner(id, member).await {
            Ok(member_since) => Response::Index(member_since),
            // Admission is safe to repeat, even if the first try took effect.
            Err(MembershipError::NotLeader | MembershipError::Unknown) => Response::Declined,
            Err(error) => Response::Refused(Refusal::NotAdmitted(error)),
        }
    }

    /// Makes a node a learner, in place of a member of the same name if that one does not answer.
    /// Returns the log index of the new membership.
    pub(super) async fn add_learner(
        &self,
        id: NodeId,
        member: Member,
    ) -> Result<u64, MembershipError> {
        let change = self.begin().await?;
        let name = member.name.clone();
        // A request to join that a partition held up can arrive after its node has come and gone.
        if change.current.get_node(&id).is_none() && self.ever_members.lock().contains(&id) {
            return Err(MembershipError::Removed(name));
        }
        match member_named(&change.current, &name) {
            Some(old) if old == id => {}
            Some(old) if self.peers.answers_ping(old, ANSWER_TIMEOUT).await => {
                let address = self.peers.describe(old).unwrap_or_default().address;
                return Err(MembershipError::NameTaken { name, address });
            }
            Some(old) => {
                change.remove(old).await?;
                tracing::info!("the old {name} does not answer, and a blank node takes its name");
            }
            None if change.current.nodes().count() >= MAX_MEMBERS => {
                return Err(MembershipError::Full);
            }
            None => {}
        }
        let address = member.address.clone();
        let learner = ChangeMembers::AddNodes(BTreeMap::from([(id, member)]));
        let member_since = change.commit(learner).await?;
        tracing::info!("{name} at {address} joined as a learner");
        Ok(member_since)
    }

    /// While this node leads, finishes a change that was cut short, records new addresses and
    /// formats, and promotes learners. Never returns.
    pub(crate) async fn reconcile(&self, running: &RunningRaft) {
        let mut server_metrics = running.raft.server_metrics();
        loop {
            let settled = running.metrics(|metrics| {
                let membership = metrics.membership_config.membership();
                membership.get_joint_config().len() == 1
                    && membership.voter_ids().count() == membership.nodes().count()
            });
            if settled {
                timeout(IDLE_TICK, server_metrics.changed()).await.ok();
            }
            self.remember_members(running);
            // A learner has caught up when it has what was committed a moment ago. Under steady
            // writes, it might never have the very latest entry.
            let caught_up_length = running.metrics(|metrics| metrics.local_committed.next_index());
            sleep(TICK).await;
            // A step that fails is tried again in the next round.
            if let Ok(change) = self.begin().await {
                self.reconcile_once(running, &change, caught_up_length)
                    .await
                    .ok();
            }
        }
    }

    /// An uncommitted membership does not count, because a node whose admission was cut short asks
    /// again with the same id.
    fn remember_members(&self, running: &RunningRaft) {
        running.metrics(|metrics| {
            let membership = &metrics.membership_config;
            if membership.log_id().next_index() <= metrics.local_committed.next_index() {
                let ids = membership.nodes().map(|(id, _)| *id);
                self.ever_members.lock().extend(ids);
            }
        });
    }

    /// Commits at most one change, since `change.current` is out of date after it.
    async fn reconcile_once(
        &self,
        running: &RunningRaft,
        change: &Change<'_>,
        caught_up_length: u64,
    ) -> Result<(), MembershipError> {
        if change.current.get_joint_config().len() > 1 {
            // A change that adds nobody makes openraft leave the joint configuration.
            let leave_joint = ChangeMembers::AddVoterIds(BTreeSet::new());
            return change.commit(leave_joint).await.map(drop);
        }
        for (id, recorded) in change.current.nodes() {
            if let Some(member) = self.peers.describe(*id).filter(|now| now != recorded) {
                let update = ChangeMembers::SetNodes(BTreeMap::from([(*id, member.clone())]));
                change.commit(update).await?;
                if member.address != recorded.address {
                    tracing::info!("{} is at {} now", member.name, member.address);
                }
                return Ok(());
            }
        }
        let caught_up = running.metrics(|metrics| {
            live_followers(metrics)
                .find(|(id, log_length)| *log_length >= caught_up_length && !change.is_voter(*id))
        });
        if let Some((id, _)) = caught_up
            && let Some(learner) = change.current.get_node(&id)
        {
            let voter = ChangeMembers::AddVoterIds(BTreeSet::from([id]));
            change.commit(voter).await?;
            tracing::info!("{} has caught up, and is a voter", learner.name);
        }
        Ok(())
    }
}

/// The exclusive right to change the membership, and the membership as it was when that began.
struct Change<'a> {
    term: Arc<UntypedTerm>,
    current: Arc<StoredMembership>,
    _lock: MutexGuard<'a, ()>,
}

impl Change<'_> {
    fn is_voter(&self, id: NodeId) -> bool {
        self.current.voter_ids().any(|voter| voter == id)
    }

    /// Returns the index at which the change was committed.
    async fn commit(&self, change: ChangeMembers<NodeId, Member>) -> Result<u64, MembershipError> {
        let still_leading = Precondition::CommittedLeaderId {
            committed_leader_id: self.term.leader,
        };
        let commit = self
            .term
            .raft
            .change_membership_if(change, false, [still_leading]);
        match self.term.ended.run_until_cancelled(commit).await {
            Some(Ok(written)) => Ok(written.log_id.index),
            _ => Err(MembershipError::Unknown),
        }
    }

    async fn remove(&self, id: NodeId) -> Result<(), MembershipError> {
        let ids = BTreeSet::from([id]);
        let removal = if self.is_voter(id) {
            ChangeMembers::RemoveVoters(ids)
        } else {
            ChangeMembers::RemoveNodes(ids)
        };
        self.commit(removal).await.map(drop)
    }
}
