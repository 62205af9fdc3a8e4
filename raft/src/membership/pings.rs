//! Every member pings every other. That keeps connections ready for an election, tells the others
//! where this node is, and tells this node if it has been removed.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Instant;

use futures_util::future::join_all;
use openraft::async_runtime::WatchReceiver;
use tokio::time::{sleep, timeout};
use tokio_util::task::AbortOnDropHandle;

use super::log_throttle::LogThrottle;
use crate::consensus::{Raft, RunningRaft};
use crate::error::FatalError;
use crate::leadership::Leadership;
use crate::limits::{ANSWER_TIMEOUT, PING_INTERVAL, PING_TIMEOUT, TICK};
use crate::local::LocalNode;
use crate::net::peer::{Peer, Peers};
use crate::net::transport::{DialError, Transport};
use crate::net::wire::{Purpose, Refusal, TrafficClass};
use crate::shutdown::Shutdown;
use crate::types::{Member, Membership};

pub(crate) struct Pinger {
    pub local: Arc<LocalNode>,
    pub transport: Arc<Transport>,
    pub peers: Arc<Peers>,
    pub leadership: Arc<Leadership>,
    pub shutdown: Shutdown,
}

impl Pinger {
    /// Fails if another process with this node's id answers at this node's recorded address. It
    /// must pass before Raft starts, since two processes with one id could vote twice.
    pub(crate) async fn check_not_a_copy(&self, membership: &Membership) -> Result<(), FatalError> {
        let LocalNode {
            id,
            incarnation,
            config,
            ..
        } = &*self.local;
        if let Some(Member { address, .. }) = membership.get_node(id)
            && self
                .transport
                .finds_other_incarnation(address, *id, *incarnation)
                .await
        {
            return Err(FatalError::Copy {
                address: address.clone(),
                data_dir: config.data_dir.clone(),
            });
        }
        Ok(())
    }

    /// Keeps one task pinging each other member, as the membership changes. Never returns.
    pub(crate) async fn ping_members(self: &Arc<Self>, raft: &Raft) {
        let mut changes = raft.server_metrics();
        let mut tasks = HashMap::new();
        let mut last_seen = None;
        loop {
            let stored = changes.borrow_and_update().membership_config.clone();
            if last_seen.replace(*stored.log_id()) != Some(*stored.log_id()) {
                self.peers.update_from_membership(stored.membership());
                tasks.retain(|id, _| stored.get_node(id).is_some());
                for (id, member) in stored.nodes().filter(|(id, _)| **id != self.local.id) {
                    tasks.entry(*id).or_insert_with(|| {
                        let peer = self.peers.get_or_insert(*id, member);
                        AbortOnDropHandle::new(tokio::spawn(self.clone().ping_forever(peer)))
                    });
                }
            }
            if changes.changed().await.is_err() {
                // `Leadership::monitor` reports why Raft stopped.
                return std::future::pending().await;
            }
        }
    }

    async fn ping_forever(self: Arc<Self>, peer: Arc<Peer>) {
        let mut throttle = LogThrottle::default();
        let mut last_answer = Instant::now();
        loop {
            let outcome = timeout(PING_TIMEOUT, peer.ping()).await;
            let Member { name, address, .. } = peer.member();
            match outcome.unwrap_or(Err(DialError::Silent)) {
                Ok(control) => {
                    last_answer = Instant::now();
                    if throttle.reset() {
                        tracing::info!("{name} at {address} answers again");
                    }
                    let pause = timeout(PING_INTERVAL, async {
                        // These are dialled ahead of need, so that no handshake delays a new
                        // leader.
                        for class in [TrafficClass::Log, TrafficClass::Application] {
                            peer.connect(class).await.ok();
                        }
                        std::future::pending::<()>().await
                    });
                    let closed = control.closed.run_until_cancelled(pause).await.is_none();
                    if closed {
                        tokio::spawn(self.leadership.clone().campaign_early(peer.id));
                    }
                }
                Err(error) => {
                    if error == DialError::Silent {
                        peer.disconnect();
                    }
                    self.stop_if_removed(&error);
                    let problem = format!("{name} at {address} {error}");
                    if last_answer.elapsed() > ANSWER_TIMEOUT && throttle.should_log(&problem) {
                        tracing::warn!("{problem}");
                    }
                    sleep(2 * TICK).await;
                }
            }
        }
    }

    /// While the leader or a member is missing, announces this node at every listed address. If all
    /// members have moved, their recorded addresses are useless, and they meet through their new
    /// lists. Never returns.
    pub(crate) async fn announce_while_members_missing(&self, running: &RunningRaft) {
        let (mut throttle, mut upgrade_throttle) = (LogThrottle::default(), LogThrottle::default());
        loop {
            if let Some(reason) = self.awaited_upgrades()
                && upgrade_throttle.should_log(&reason)
            {
                tracing::info!("waiting: {reason}");
            }
            let membership = running.metrics(|metrics| metrics.membership_config.clone());
            let all_answer = membership
                .nodes()
                .all(|(id, _)| self.peers.answered_recently(*id));
            if self.leadership.leader_name().is_none() || !all_answer {
                let announce = async |address: &String| {
                    let error = self
                        .transport
                        .dial(address, Purpose::Announce)
                        .await
                        .err()?;
                    self.stop_if_removed(&error);
                    let foreign = matches!(error, DialError::Refused(Refusal::OtherCluster { .. }));
                    foreign.then(|| format!("the listed peer {address} {error}"))
                };
                let problems = join_all(self.local.config.peers.iter().map(announce)).await;
                let problem = Vec::from_iter(problems.into_iter().flatten()).join("; ");
                if !problem.is_empty() && throttle.should_log(&problem) {
                    tracing::warn!("{problem}");
                }
            }
            sleep(PING_INTERVAL).await;
        }
    }

    /// Whom this node waits for, if it has no quorum and some members run an older format.
    pub(crate) fn awaited_upgrades(&self) -> Option<String> {
        match self.leadership.leader_name() {
            Some(_) => None,
            None => self.peers.awaited_upgrades(),
        }
    }

    /// Stops this node if a fellow member says that it was removed or replaced, or is a copy.
    fn stop_if_removed(&self, error: &DialError) {
        let DialError::Refused(refusal) = error.clone() else {
            return;
        };
        let data_dir = self.local.config.data_dir.clone();
        let fatal = match refusal {
            // A leader that has removed itself keeps running until it has handed over.
            Refusal::Removed if self.leadership.current_term().is_some() => return,
            Refusal::Removed => FatalError::Removed(data_dir),
            Refusal::Replaced(address) => FatalError::Replaced { address, data_dir },
            Refusal::Copy(address) => FatalError::Copy { address, data_dir },
            _ => return,
        };
        self.shutdown.fail(fatal);
    }
}
