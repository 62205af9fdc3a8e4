//! The leader's changes to the membership, one at a time.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use futures_util::future::join_all;
use openraft::async_runtime::WatchReceiver;
use openraft::{ChangeMembers, LogIdOptionExt, Precondition};
use tokio::sync::MutexGuard;
use tokio::time::{sleep, timeout};

use crate::error::MembershipError;
use crate::leadership::live_followers;
use crate::limits::{ANSWER_TIMEOUT, IDLE_TICK, MAX_MEMBERS, TICK};
use crate::net::wire::{Refusal, Response};
use crate::node::{Node, Running};
use crate::term::Tenure;
use crate::types::{Id, Member, StoredMembership};

/// The sole right to change the membership, and the membership as it stands.
struct Editor<'a> {
    tenure: Tenure,
    current: Arc<StoredMembership>,
    _turn: MutexGuard<'a, ()>,
}

impl<'a> Editor<'a> {
    async fn begin(node: &'a Node) -> Result<Self, MembershipError> {
        let turn = node.changing.lock().await;
        let tenure = node
            .leadership
            .current()
            .ok_or(MembershipError::NotLeader)?;
        let current = tenure
            .raft
            .with_raft_state(|state| state.membership_state.effective().clone());
        let current = current.await.map_err(|_| MembershipError::NotLeader)?;
        Ok(Self {
            tenure,
            current,
            _turn: turn,
        })
    }

    fn is_voter(&self, id: Id) -> bool {
        self.current.voter_ids().any(|voter| voter == id)
    }

    fn named(&self, name: &str) -> Option<Id> {
        let mut members = self.current.nodes();
        members.find_map(|(id, member)| (member.name == name).then_some(*id))
    }

    /// Gives the index at which the change was committed.
    async fn commit(&self, change: ChangeMembers<Id, Member>) -> Result<u64, MembershipError> {
        let still_leading = Precondition::CommittedLeaderId {
            committed_leader_id: self.tenure.leader,
        };
        let raft = &self.tenure.raft;
        let change = raft.change_membership_if(change, false, [still_leading]);
        match self.tenure.over.run_until_cancelled(change).await {
            Some(Ok(written)) => Ok(written.log_id.index),
            _ => Err(MembershipError::Unknown),
        }
    }

    async fn expel(&self, id: Id) -> Result<(), MembershipError> {
        let ids = BTreeSet::from([id]);
        let change = if self.is_voter(id) {
            ChangeMembers::RemoveVoters(ids)
        } else {
            ChangeMembers::RemoveNodes(ids)
        };
        self.commit(change).await.map(drop)
    }
}

impl Node {
    pub async fn remove(self: &Arc<Self>, name: &str) -> Result<(), MembershipError> {
        let editor = Editor::begin(self).await?;
        let id = editor.named(name);
        let id = id.ok_or_else(|| MembershipError::UnknownName(name.to_owned()))?;
        let remaining = editor.current.voter_ids().filter(|voter| *voter != id);
        let answers = join_all(remaining.map(|voter| self.answers(voter, ANSWER_TIMEOUT))).await;
        let (voters, reachable) = (answers.len(), answers.iter().filter(|it| **it).count());
        if 2 * reachable <= voters {
            return Err(MembershipError::WouldLoseQuorum {
                name: name.to_owned(),
                reachable,
                voters,
            });
        }
        editor.expel(id).await?;
        tracing::info!("removed {name} from the cluster");
        Ok(())
    }

    /// Makes a blank node a learner, in place of a silent member of its name.
    pub async fn admit(self: &Arc<Self>, id: Id, member: Member) -> Response {
        match self.add_learner(id, member).await {
            Ok(since) => Response::Index(since),
            // Admission is safe to repeat.
            Err(MembershipError::NotLeader | MembershipError::Unknown) => Response::Declined,
            Err(error) => Response::Refused(Refusal::NotAdmitted(error)),
        }
    }

    /// Only committed ones, since an admission that was cut short is asked for again.
    fn remember_members(&self) {
        self.metrics(|metrics| {
            let membership = &metrics.membership_config;
            if membership.log_id().next_index() <= metrics.local_committed.next_index() {
                self.ever_members
                    .lock()
                    .extend(membership.nodes().map(|(id, _)| *id));
            }
        });
    }

    async fn add_learner(self: &Arc<Self>, id: Id, member: Member) -> Result<u64, MembershipError> {
        let editor = Editor::begin(self).await?;
        let (name, known, needed) = (member.name.clone(), member.format, self.common_format());
        if known < needed {
            return Err(MembershipError::Outdated { needed, known });
        }
        // A request to join that a partition held up can arrive after its node has come and gone.
        if editor.current.get_node(&id).is_none() && self.ever_members.lock().contains(&id) {
            return Err(MembershipError::Removed(name));
        }
        match editor.named(&name) {
            Some(old) if old == id => {}
            Some(old) if self.answers(old, ANSWER_TIMEOUT).await => {
                let address = self.describe(old).unwrap_or_default().address;
                return Err(MembershipError::NameTaken { name, address });
            }
            Some(old) => {
                editor.expel(old).await?;
                tracing::info!("the old {name} does not answer, and a blank node takes its name");
            }
            None if editor.current.nodes().count() >= MAX_MEMBERS => {
                return Err(MembershipError::Full);
            }
            None => {}
        }
        let address = member.address.clone();
        let learner = ChangeMembers::AddNodes(BTreeMap::from([(id, member)]));
        let since = editor.commit(learner).await?;
        tracing::info!("{name} at {address} joined as a learner");
        Ok(since)
    }
}

/// While this node leads: finishes a change that was cut short, records new addresses and
/// formats, and promotes learners.
pub async fn tend(node: &Node, running: &Running) {
    let mut changes = running.raft.server_metrics();
    loop {
        let settled = running.metrics(|metrics| {
            let membership = metrics.membership_config.membership();
            membership.get_joint_config().len() == 1
                && membership.voter_ids().count() == membership.nodes().count()
        });
        if settled {
            timeout(IDLE_TICK, changes.changed()).await.ok();
        }
        node.remember_members();
        // A learner has caught up when it has what was committed a moment ago.
        let goal = node.metrics(|metrics| metrics.local_committed.next_index());
        sleep(TICK).await;
        // What fails is still to do at the next round.
        if let Ok(editor) = Editor::begin(node).await {
            tend_once(node, &editor, goal.unwrap_or(0)).await.ok();
        }
    }
}

async fn tend_once(node: &Node, editor: &Editor<'_>, goal: u64) -> Result<(), MembershipError> {
    if editor.current.get_joint_config().len() > 1 {
        let nobody = ChangeMembers::AddVoterIds(BTreeSet::new());
        return editor.commit(nobody).await.map(drop);
    }
    for (id, recorded) in editor.current.nodes() {
        if let Some(member) = node.describe(*id).filter(|now| now != recorded) {
            let note = format!("{} is at {}", member.name, member.address);
            let moved = member.address != recorded.address;
            let update = ChangeMembers::SetNodes(BTreeMap::from([(*id, member)]));
            editor.commit(update).await?;
            if moved {
                tracing::info!("{note} now");
            }
            return Ok(());
        }
    }
    let ready = node.metrics(|metrics| {
        live_followers(metrics).find(|(id, length)| *length >= goal && !editor.is_voter(*id))
    });
    if let Some((id, _)) = ready.flatten()
        && let Some(learner) = editor.current.get_node(&id)
    {
        let voter = ChangeMembers::AddVoterIds(BTreeSet::from([id]));
        editor.commit(voter).await?;
        tracing::info!("{} has caught up, and is a voter", learner.name);
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use std::net::TcpListener;

    use parking_lot::RwLock;

    use super::*;
    use crate::storage::tests::Lines;
    use crate::{Config, Machine, Secret};

    #[tokio::test]
    async fn a_late_request_to_join_does_not_bring_back_a_removed_node() {
        let (folder, silent) = (
            tempfile::tempdir().unwrap(),
            TcpListener::bind("127.0.0.1:0").unwrap(),
        );
        let config = Config {
            name: "one".into(),
            data_dir: folder.path().into(),
            address: "127.0.0.1:0".into(),
            bind: "127.0.0.1:0".into(),
            peers: Vec::new(),
            secret: Secret::new(&"s".repeat(32)).unwrap(),
            founding_settings: String::new(),
            snapshot_log_bytes: None,
        };
        let (node, _running, _calls) = Node::start(config, Arc::new(RwLock::new(Lines::default())))
            .await
            .unwrap();
        let member = Member {
            name: "two".into(),
            address: silent.local_addr().unwrap().to_string(),
            format: Lines::FORMAT,
        };
        let story = async {
            while node.add_learner(2, member.clone()).await.is_err()
                || !node.ever_members.lock().contains(&2)
            {
                sleep(TICK).await;
            }
            while node.remove("two").await != Err(MembershipError::UnknownName("two".into())) {
                sleep(TICK).await;
            }
            loop {
                match node.add_learner(2, member.clone()).await {
                    Err(MembershipError::NotLeader) => sleep(TICK).await,
                    answer => return answer,
                }
            }
        };
        let answer = tokio::time::timeout(TICK * 1200, story).await.unwrap();
        assert_eq!(answer, Err(MembershipError::Removed("two".into())));
    }
}
