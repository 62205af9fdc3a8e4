//! Who leads, as far as this node can tell, and when its own term begins and ends.
//!
//! openraft leaves a cut-off leader in its role, and lets a follower go on naming a dead leader.
//! Here both lapse after [`QUORUM_TIMEOUT`]. A node in openraft's leader role moves like this:
//!
//! ```text
//!  elected --> waiting for the barrier -- barrier applied --> in a term
//!                 ^             |                                 |
//!       quorum    |             |   no quorum for QUORUM_TIMEOUT  |
//!       returns   |             v                                 |
//!                 +------- without a quorum <---------------------+
//! ```
//!
//! The barrier is an entry that this leader appends after all that its log held when it was
//! elected, or when it regained its quorum. Once the barrier is applied, so are those entries. A
//! term therefore begins with a state that includes the writes which earlier terms left in doubt.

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

use crate::consensus::{Consensus, Raft};
use crate::error::{FatalError, MembershipError};
use crate::limits::{
    ELECTION_STAGGER, HANDOVER_TIMEOUT, LEASE, MUTE_DURATION, QUORUM_TIMEOUT, RETRY_DELAY, TICK,
};
use crate::net::peer::Peers;
use crate::shutdown::Shutdown;
use crate::term::UntypedTerm;
use crate::types::{LeaderId, Metrics, NodeId, TypeConfig};
use crate::wait::until;

pub(crate) struct Leadership {
    own_id: NodeId,
    consensus: Arc<Consensus>,
    peers: Arc<Peers>,
    shutdown: Shutdown,
    leader_id: watch::Sender<Option<NodeId>>,
    leader_name: watch::Sender<Option<String>>,
    term: watch::Sender<Option<Arc<UntypedTerm>>>,
    quorum_lost: AtomicBool,
    muted: AtomicBool,
}

/// This node's time in openraft's leader role under one vote, which may hold several terms.
struct LeaderRole {
    leader: LeaderId,
    quorum_acked_at: Instant,
    /// A term begins once an entry of this leader is applied at or after this index.
    barrier_index: u64,
    /// The task that appends a blank entry as the barrier.
    barrier_write: Option<JoinHandle<()>>,
    muted_at: Option<Instant>,
}

impl Leadership {
    pub(crate) fn new(
        own_id: NodeId,
        consensus: Arc<Consensus>,
        peers: Arc<Peers>,
        shutdown: Shutdown,
    ) -> Self {
        Self {
            own_id,
            consensus,
            peers,
            shutdown,
            leader_id: watch::Sender::default(),
            leader_name: watch::Sender::default(),
            term: watch::Sender::default(),
            quorum_lost: AtomicBool::new(false),
            muted: AtomicBool::new(false),
        }
    }

    pub(crate) fn leader_name(&self) -> Option<String> {
        self.leader_name.borrow().clone()
    }

    pub(crate) fn watch_leader_name(&self) -> watch::Receiver<Option<String>> {
        self.leader_name.subscribe()
    }

    pub(crate) async fn until_leader_known(&self) -> NodeId {
        until(&self.leader_id, |leader| *leader).await
    }

    pub(crate) async fn until_deposed(&self, leader: NodeId) {
        until(&self.leader_id, |now| (*now != Some(leader)).then_some(())).await;
    }

    /// `None` unless this node leads.
    pub(crate) fn current_term(&self) -> Option<Arc<UntypedTerm>> {
        self.term.borrow().clone()
    }

    pub(crate) async fn until_leading(&self) -> Arc<UntypedTerm> {
        until(&self.term, |term| {
            term.clone().filter(|term| !term.ended.is_cancelled())
        })
        .await
    }

    /// Whether the leader, be it this node or the one that it follows, has lost its quorum.
    pub(crate) fn quorum_lost(&self) -> bool {
        self.quorum_lost.load(Relaxed)
    }

    pub(crate) fn set_quorum_lost(&self, lost: bool) {
        self.quorum_lost.store(lost, Relaxed);
    }

    /// Whether this node must send no entries or heartbeats for now.
    pub(crate) fn is_muted(&self) -> bool {
        self.muted.load(Relaxed)
    }

    /// Ends the term and forgets the leader, when the node stops.
    pub(crate) fn clear(&self) {
        self.end_term();
        self.leader_id.send_replace(None);
        self.leader_name.send_replace(None);
    }

    fn end_term(&self) {
        self.term.send_if_modified(|term| {
            let term = term.take();
            term.inspect(|term| term.ended.cancel()).is_some()
        });
    }

    /// Keeps the leader and the term up to date with Raft's metrics. Returns why Raft stopped.
    pub(crate) async fn monitor(&self, raft: &Raft) -> FatalError {
        let mut changes = raft.metrics();
        let mut role = None;
        let mut leader_lost_at = None;
        loop {
            let leader = {
                let metrics = changes.borrow_and_update();
                if let Err(error) = &metrics.running_state {
                    return FatalError::internal(error);
                }
                self.observe(raft, &metrics, &mut role)
            };
            self.publish(leader, &mut leader_lost_at);
            if let Ok(Err(error)) = timeout(TICK, changes.changed()).await {
                return FatalError::internal(error);
            }
        }
    }

    /// Returns the leader, if there is a live one with a quorum.
    fn observe(
        &self,
        raft: &Raft,
        metrics: &Metrics,
        role: &mut Option<LeaderRole>,
    ) -> Option<NodeId> {
        let leads = metrics.state.is_leader() && metrics.current_leader == Some(self.own_id);
        let own_vote = leads.then_some(metrics.vote.leader_id);
        if role.as_ref().map(|role| role.leader) != own_vote {
            self.end_term();
            self.muted.store(false, Relaxed);
            *role = own_vote.map(|leader| LeaderRole {
                leader,
                quorum_acked_at: Instant::now(),
                barrier_index: 0,
                barrier_write: None,
                muted_at: None,
            });
        }
        if let Some(role) = role {
            let has_quorum = self.check_quorum(role, metrics);
            self.update_term(role, raft, metrics, has_quorum);
            return has_quorum.then_some(self.own_id);
        }
        let heard = metrics.last_leader_contact.as_ref();
        let live = heard.is_some_and(|heard| age(heard) < QUORUM_TIMEOUT) && !self.quorum_lost();
        metrics
            .current_leader
            .filter(|id| live && *id != self.own_id)
    }

    /// Returns whether this leader has a quorum, and mutes it at intervals while it has none.
    fn check_quorum(&self, role: &mut LeaderRole, metrics: &Metrics) -> bool {
        let now = Instant::now();
        if metrics.membership_config.voter_ids().eq([self.own_id]) {
            role.quorum_acked_at = now;
        } else if let Some(acked) = &metrics.last_quorum_acked {
            role.quorum_acked_at = role.quorum_acked_at.max(now - age(acked));
        }
        let silence = now - role.quorum_acked_at;
        let has_quorum = silence < QUORUM_TIMEOUT;
        self.set_quorum_lost(!has_quorum);

        // The followers that still hear this leader refuse to vote for anyone else, and the other
        // nodes may need their votes. Going silent for a while lets their leases run out.
        let may_mute = role.muted_at.is_none_or(|at| now - at > 2 * MUTE_DURATION);
        if silence > 2 * QUORUM_TIMEOUT && may_mute && live_followers(metrics).next().is_some() {
            role.muted_at = Some(now);
        }
        let muted = !has_quorum && role.muted_at.is_some_and(|at| now - at < MUTE_DURATION);
        self.muted.store(muted, Relaxed);
        has_quorum
    }

    fn update_term(&self, role: &mut LeaderRole, raft: &Raft, metrics: &Metrics, has_quorum: bool) {
        let log_length = metrics.last_log_index.map_or(0, |index| index + 1);
        if !has_quorum {
            self.end_term();
            role.barrier_index = log_length;
            return;
        }
        if self.term.borrow().is_some() {
            return;
        }
        let barrier_applied = metrics
            .last_applied
            .is_some_and(|last| last.leader_id == role.leader && last.index >= role.barrier_index);
        if barrier_applied {
            self.term.send_replace(Some(Arc::new(UntypedTerm {
                consensus: self.consensus.clone(),
                raft: raft.clone(),
                leader: role.leader,
                ended: self.shutdown.token().child_token(),
            })));
        } else if log_length <= role.barrier_index
            && role
                .barrier_write
                .as_ref()
                .is_none_or(JoinHandle::is_finished)
        {
            let raft = raft.clone();
            role.barrier_write = Some(tokio::spawn(async move {
                raft.write_blank().await.ok();
                sleep(RETRY_DELAY).await;
            }));
        }
    }

    fn publish(&self, leader: Option<NodeId>, lost_at: &mut Option<Instant>) {
        // The warning is delayed, so that a quick election logs only its result.
        if lost_at
            .take_if(|at| at.elapsed() > HANDOVER_TIMEOUT)
            .is_some()
        {
            tracing::warn!("no leader: this node cannot reach a majority");
        }
        if *self.leader_id.borrow() == leader {
            return;
        }
        let name = leader.and_then(|id| Some(self.peers.describe(id)?.name));
        match &name {
            Some(name) if leader == Some(self.own_id) => {
                tracing::info!("{name} (this node) is the leader");
            }
            Some(name) => tracing::info!("{name} is the leader"),
            None => {}
        }
        *lost_at = name.is_none().then(Instant::now);
        self.leader_id.send_replace(leader);
        self.leader_name.send_replace(name);
    }

    /// Campaigns as soon as the lease allows, if `peer`, whose connection has closed, is the
    /// leader.
    ///
    /// The usual timeout allows for a leader that is only slow, but a closed connection suggests a
    /// dead one. The voters take turns in order of id, to avoid a split vote. The campaign begins
    /// with a pre-vote, so it cannot depose a leader that is alive.
    pub(crate) async fn campaign_early(self: Arc<Self>, peer: NodeId) {
        let Some(running) = self.consensus.running() else {
            return;
        };
        let (vote, turn, voters) = running.metrics(|metrics| {
            let voters = || {
                metrics
                    .membership_config
                    .voter_ids()
                    .filter(|id| *id != peer)
            };
            let turn = voters().filter(|id| *id > self.own_id).count();
            (metrics.vote, turn as u32, voters().count() as u32)
        });
        let leader_silence = || {
            running.metrics(|metrics| {
                let still_leader = metrics.vote == vote && metrics.current_leader == Some(peer);
                let heard = metrics.last_leader_contact.as_ref();
                heard.filter(|_| still_leader).map(age)
            })
        };
        // The first round fails if another voter heard the leader later than this one did.
        for round in 0..2 {
            let due = LEASE + RETRY_DELAY + ELECTION_STAGGER * (turn + round * voters);
            let Some(so_far) = leader_silence() else {
                return;
            };
            sleep(due.saturating_sub(so_far)).await;
            if leader_silence().is_some_and(|silence| silence > LEASE) {
                running.raft.trigger().elect(true).await.ok();
            }
        }
    }

    pub(crate) async fn transfer(&self, to: Option<&str>) -> Result<(), MembershipError> {
        let term = self.current_term().ok_or(MembershipError::NotLeader)?;
        let unknown = |name: &str| MembershipError::UnknownName(name.to_owned());
        let wanted = to.map(|name| {
            self.consensus
                .member_named(name)
                .ok_or_else(|| unknown(name))
        });
        let wanted = wanted.transpose()?;
        if wanted == Some(self.own_id) {
            return Ok(());
        }
        let successor = self.find_successor(wanted).await.ok_or_else(|| match to {
            Some(name) => MembershipError::NotReady(name.to_owned()),
            None => MembershipError::NoSuccessor,
        })?;
        let asked = term.raft.trigger().transfer_leader(successor).await;
        asked.map_err(|_| MembershipError::NotLeader)?;
        let handed_over = until(&self.leader_id, |leader| {
            leader.filter(|id| *id != self.own_id && wanted.is_none_or(|wanted| wanted == *id))
        });
        let handed_over = timeout(HANDOVER_TIMEOUT, handed_over).await;
        handed_over.map(drop).map_err(|_| MembershipError::Unknown)
    }

    /// Waits for a live voter to have the log as it is now. Writes stop during a handover, so
    /// handing over to a voter that is behind would be an outage.
    async fn find_successor(&self, wanted: Option<NodeId>) -> Option<NodeId> {
        let running = self.consensus.running()?;
        let last_index = running.metrics(|metrics| metrics.last_log_index)?;
        let started = Instant::now();
        loop {
            let (best, voters) = running.metrics(|metrics| {
                let voters: Vec<_> = metrics.membership_config.voter_ids().collect();
                let candidates = live_followers(metrics).filter(|(id, _)| {
                    voters.contains(id)
                        && self.peers.answered_recently(*id)
                        && wanted.is_none_or(|wanted| wanted == *id)
                });
                (
                    candidates.max_by_key(|(_, log_length)| *log_length),
                    voters.len(),
                )
            });
            match best {
                Some((id, log_length)) if log_length > last_index => return Some(id),
                _ if voters == 1 || started.elapsed() > HANDOVER_TIMEOUT => return None,
                _ => sleep(RETRY_DELAY / 5).await,
            }
        }
    }
}

/// The followers that acknowledged a heartbeat within the lease, with the length of their logs.
pub(crate) fn live_followers(metrics: &Metrics) -> impl Iterator<Item = (NodeId, u64)> {
    let heard = metrics.heartbeat.iter().flatten();
    let live = heard.filter(|(id, heard)| {
        **id != metrics.id && heard.as_ref().is_some_and(|heard| age(heard) < LEASE)
    });
    live.filter_map(|(id, _)| Some((*id, metrics.replication.as_ref()?.get(id)?.next_index())))
}

fn age(moment: &SerdeInstantOf<TypeConfig>) -> Duration {
    openraft::Instant::elapsed(&**moment)
}
