//! Who leads, as far as this node can tell, and when its own term begins and ends.
//!
//! openraft keeps a cut-off leader in its role and a follower loyal to a dead one. Here both lapse
//! after [`QUORUM_TIMEOUT`].

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use openraft::LogIdOptionExt;
use openraft::async_runtime::WatchReceiver;
use openraft::type_config::alias::SerdeInstantOf;
use tokio::sync::watch;
use tokio::task::JoinHandle;
use tokio::time::{sleep, timeout};

use crate::error::{Fatal, MembershipError};
use crate::limits::{ELECTION_STAGGER, HANDOVER, LEASE, MUTE, QUORUM_TIMEOUT, RETRY, TICK};
use crate::node::{Node, Running, internal};
use crate::signal::until;
use crate::term::Tenure;
use crate::types::{Id, LeaderId, Metrics, Raft, Types};

#[derive(Default)]
pub struct Leadership {
    pub id: watch::Sender<Option<Id>>,
    pub name: watch::Sender<Option<String>>,
    pub tenure: watch::Sender<Option<Tenure>>,
    /// The leader, this node or the one that it follows, has lost its quorum.
    pub stranded: AtomicBool,
    /// This node sends no entries or heartbeats for now.
    pub muted: AtomicBool,
}

impl Leadership {
    pub fn current(&self) -> Option<Tenure> {
        self.tenure.borrow().clone()
    }

    pub fn clear(&self) {
        self.end_tenure();
        self.id.send_replace(None);
        self.name.send_replace(None);
    }

    fn end_tenure(&self) {
        self.tenure.send_if_modified(|tenure| {
            let ended = tenure.take();
            ended.inspect(|ended| ended.over.cancel()).is_some()
        });
    }
}

fn age(moment: &SerdeInstantOf<Types>) -> Duration {
    openraft::Instant::elapsed(&**moment)
}

/// The followers that acknowledged a heartbeat within the lease, with the length of their logs.
pub fn live_followers(metrics: &Metrics) -> impl Iterator<Item = (Id, u64)> {
    let heard = metrics.heartbeat.iter().flatten();
    let live = heard.filter(|(id, heard)| {
        **id != metrics.id && heard.as_ref().is_some_and(|heard| age(heard) < LEASE)
    });
    live.filter_map(|(id, _)| Some((*id, metrics.replication.as_ref()?.get(id)?.next_index())))
}

/// This node's time in Raft's leader role under one vote, which may hold several tenures.
struct Reign {
    leader: LeaderId,
    confirmed: Instant,
    /// A tenure begins once an entry of this reign is applied at or after this index.
    floor: u64,
    barrier: Option<JoinHandle<()>>,
    muted_at: Option<Instant>,
}

impl Reign {
    /// Brings the tenure up to date, and says whether there is a quorum.
    fn update(&mut self, node: &Node, raft: &Raft, metrics: &Metrics) -> bool {
        let leadership = &node.leadership;
        let now = Instant::now();
        if metrics.membership_config.voter_ids().eq([node.id]) {
            self.confirmed = now;
        } else if let Some(acked) = &metrics.last_quorum_acked {
            self.confirmed = self.confirmed.max(now - age(acked));
        }
        let silence = now - self.confirmed;
        let quorum = silence < QUORUM_TIMEOUT;
        leadership.stranded.store(!quorum, Relaxed);

        // The minority that still hears this node refuses to vote, and others may need its votes.
        let rested = self.muted_at.is_none_or(|at| now - at > 2 * MUTE);
        if silence > 2 * QUORUM_TIMEOUT && rested && live_followers(metrics).next().is_some() {
            self.muted_at = Some(now);
        }
        let muted = !quorum && self.muted_at.is_some_and(|at| now - at < MUTE);
        leadership.muted.store(muted, Relaxed);

        let length = metrics.last_log_index.map_or(0, |index| index + 1);
        if !quorum {
            leadership.end_tenure();
            self.floor = length;
        } else if leadership.tenure.borrow().is_none() {
            let applied = metrics.last_applied;
            if applied.is_some_and(|last| last.leader_id == self.leader && last.index >= self.floor)
            {
                leadership.tenure.send_replace(Some(Tenure {
                    raft: raft.clone(),
                    leader: self.leader,
                    over: node.alarm.stop.child_token(),
                }));
            } else if length <= self.floor && self.barrier.as_ref().is_none_or(|b| b.is_finished())
            {
                let raft = raft.clone();
                self.barrier = Some(tokio::spawn(async move {
                    raft.write_blank().await.ok();
                    sleep(RETRY).await;
                }));
            }
        }
        quorum
    }
}

/// Keeps [`Leadership`] true to Raft's state, until Raft stops.
pub async fn follow(node: &Node, running: &Running) -> Fatal {
    let mut changes = running.raft.metrics();
    let mut reign: Option<Reign> = None;
    let mut lost_at = None;
    loop {
        let leader = {
            let metrics = changes.borrow_and_update();
            if let Err(error) = &metrics.running_state {
                return internal(error);
            }
            observe(node, &running.raft, &metrics, &mut reign)
        };
        publish(node, leader, &mut lost_at);
        if let Ok(Err(error)) = timeout(TICK, changes.changed()).await {
            return internal(error);
        }
    }
}

/// The leader, if there is a live one.
fn observe(node: &Node, raft: &Raft, metrics: &Metrics, reign: &mut Option<Reign>) -> Option<Id> {
    let leadership = &node.leadership;
    let leads = metrics.state.is_leader() && metrics.current_leader == Some(node.id);
    let own = leads.then_some(metrics.vote.leader_id);
    if reign.as_ref().map(|reign| reign.leader) != own {
        leadership.end_tenure();
        leadership.muted.store(false, Relaxed);
        *reign = own.map(|leader| Reign {
            leader,
            confirmed: Instant::now(),
            floor: 0,
            barrier: None,
            muted_at: None,
        });
    }
    if let Some(reign) = reign {
        return reign.update(node, raft, metrics).then_some(node.id);
    }
    let heard = metrics.last_leader_contact.as_ref();
    let live = heard.is_some_and(|heard| age(heard) < QUORUM_TIMEOUT);
    let live = live && !leadership.stranded.load(Relaxed);
    metrics.current_leader.filter(|id| live && *id != node.id)
}

fn publish(node: &Node, leader: Option<Id>, lost_at: &mut Option<Instant>) {
    // An election that is over quickly is worth one line, for its result.
    if lost_at.take_if(|at| at.elapsed() > HANDOVER).is_some() {
        tracing::warn!("no leader: this node cannot reach a majority");
    }
    if *node.leadership.id.borrow() == leader {
        return;
    }
    let name = leader.and_then(|id| Some(node.describe(id)?.name));
    match &name {
        Some(name) if leader == Some(node.id) => tracing::info!("{name} (this node) is the leader"),
        Some(name) => tracing::info!("{name} is the leader"),
        None => {}
    }
    *lost_at = name.is_none().then(Instant::now);
    node.leadership.id.send_replace(leader);
    node.leadership.name.send_replace(name);
}

/// Campaigns as soon as the lease allows, because the leader's connection closed: a dead process
/// need not be waited for as a slow one must. It is only a pre-vote, so a live leader is safe.
pub async fn hasten_election(node: Arc<Node>, leader: Id) {
    let Some(running) = node.running.get() else {
        return;
    };
    let (vote, turn, voters) = running.metrics(|metrics| {
        let voters = || {
            metrics
                .membership_config
                .voter_ids()
                .filter(|id| *id != leader)
        };
        let turn = voters().filter(|id| *id > node.id).count();
        (metrics.vote, turn as u32, voters().count() as u32)
    });
    let silence = || {
        running.metrics(|metrics| {
            let unchanged = metrics.vote == vote && metrics.current_leader == Some(leader);
            metrics
                .last_leader_contact
                .as_ref()
                .filter(|_| unchanged)
                .map(age)
        })
    };
    // The first round fails if another voter heard the leader later than this one did.
    for round in 0..2 {
        let due = LEASE + RETRY + ELECTION_STAGGER * (turn + round * voters);
        let Some(so_far) = silence() else { return };
        sleep(due.saturating_sub(so_far)).await;
        if silence().is_some_and(|silence| silence > LEASE) {
            running.raft.trigger().elect(true).await.ok();
        }
    }
}

impl Node {
    pub async fn transfer(&self, to: Option<&str>) -> Result<(), MembershipError> {
        let tenure = self
            .leadership
            .current()
            .ok_or(MembershipError::NotLeader)?;
        let unknown = |name: &str| MembershipError::UnknownName(name.to_owned());
        let wanted = to.map(|name| self.member_named(name).ok_or_else(|| unknown(name)));
        let wanted = wanted.transpose()?;
        if wanted == Some(self.id) {
            return Ok(());
        }
        let successor = self.successor(wanted).await.ok_or_else(|| match to {
            Some(name) => MembershipError::NotReady(name.to_owned()),
            None => MembershipError::NoSuccessor,
        })?;
        let asked = tenure.raft.trigger().transfer_leader(successor).await;
        asked.map_err(|_| MembershipError::NotLeader)?;
        let handed_over = until(&self.leadership.id, |leader| {
            leader.filter(|id| *id != self.id && wanted.is_none_or(|wanted| wanted == *id))
        });
        let handed_over = timeout(HANDOVER, handed_over).await;
        handed_over.map(drop).map_err(|_| MembershipError::Unknown)
    }

    /// A live voter that has the log as it is now. Writes stop during a handover, so one to a
    /// voter that is behind would be an outage.
    async fn successor(&self, wanted: Option<Id>) -> Option<Id> {
        let running = self.running.get()?;
        let last = running.metrics(|metrics| metrics.last_log_index)?;
        let started = Instant::now();
        loop {
            let (best, voters) = running.metrics(|metrics| {
                let voters: Vec<_> = metrics.membership_config.voter_ids().collect();
                let candidates = live_followers(metrics).filter(|(id, _)| {
                    voters.contains(id) && self.reaches(*id) && wanted.is_none_or(|w| w == *id)
                });
                (candidates.max_by_key(|(_, length)| *length), voters.len())
            });
            match best {
                Some((id, length)) if length > last => return Some(id),
                _ if voters == 1 || started.elapsed() > HANDOVER => return None,
                _ => sleep(RETRY / 5).await,
            }
        }
    }
}
