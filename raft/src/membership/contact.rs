//! Every member pings every other. That keeps connections ready for an election, tells the others
//! where this node is, and tells this node if it is no longer wanted.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Instant;

use futures_util::future::join_all;
use openraft::async_runtime::WatchReceiver;
use tokio::time::{sleep, timeout};
use tokio_util::task::AbortOnDropHandle;

use super::Complaint;
use crate::error::Fatal;
use crate::leadership::hasten_election;
use crate::limits::{ANSWER_TIMEOUT, PING_INTERVAL, PING_TIMEOUT, TICK};
use crate::net::dial::DialError;
use crate::net::peer::{Lane, Peer};
use crate::net::wire::{Purpose, Refusal};
use crate::node::{Node, Running};
use crate::types::{Member, Membership};

/// Before it takes part, a member makes sure that no other process is at its recorded address.
pub async fn check_not_a_copy(node: &Node, membership: &Membership) -> Result<(), Fatal> {
    let Some(Member { address, .. }) = membership.get_node(&node.id) else {
        return Ok(());
    };
    match node.find(node.id, address).await {
        Some(found) if found.incarnation != node.incarnation => Err(Fatal::Copy {
            address: address.clone(),
            data_dir: node.config.data_dir.clone(),
        }),
        _ => Ok(()),
    }
}

/// Runs one [`keep_in_touch`] for each other member.
pub async fn keep(node: &Arc<Node>, running: &Running) {
    let mut changes = running.raft.server_metrics();
    let mut tasks = HashMap::new();
    let mut known = None;
    loop {
        let stored = changes.borrow_and_update().membership_config.clone();
        if known.replace(*stored.log_id()) != Some(*stored.log_id()) {
            node.peers.record(node.id, stored.membership());
            tasks.retain(|id, _| stored.get_node(id).is_some());
            for (id, member) in stored.nodes().filter(|(id, _)| **id != node.id) {
                tasks.entry(*id).or_insert_with(|| {
                    let task = keep_in_touch(node.clone(), node.peers.ensure(*id, member));
                    AbortOnDropHandle::new(tokio::spawn(task))
                });
            }
        }
        if changes.changed().await.is_err() {
            // `leadership::follow` reports why Raft stopped.
            return std::future::pending().await;
        }
    }
}

async fn keep_in_touch(node: Arc<Node>, peer: Arc<Peer>) {
    let mut complaint = Complaint::default();
    let mut answered = Instant::now();
    loop {
        let outcome = timeout(PING_TIMEOUT, peer.ping(&node)).await;
        let Member { name, address, .. } = peer.member();
        match outcome.unwrap_or(Err(DialError::Silent)) {
            Ok(control) => {
                answered = Instant::now();
                if complaint.withdraw() {
                    tracing::info!("{name} at {address} answers again");
                }
                let rest = async {
                    // Dialled ahead of need, so that no handshake delays a new leader.
                    for lane in [Lane::Log, Lane::Calls] {
                        peer.connect(&node, lane).await.ok();
                    }
                    std::future::pending::<()>().await
                };
                let rest = control
                    .closed
                    .run_until_cancelled(timeout(PING_INTERVAL, rest));
                if rest.await.is_none() {
                    tokio::spawn(hasten_election(node.clone(), peer.id));
                }
            }
            Err(error) => {
                if error == DialError::Silent {
                    peer.disconnect();
                }
                heed(&node, &error);
                let trouble = format!("{name} at {address} {error}");
                if answered.elapsed() > ANSWER_TIMEOUT && complaint.is_due(&trouble) {
                    tracing::warn!("{trouble}");
                }
                sleep(2 * TICK).await;
            }
        }
    }
}

/// While a member is missing, announces this node at every listed address. If all have moved, the
/// recorded addresses are useless, and the new lists are how they meet.
pub async fn seek(node: &Node) {
    let mut complaint = Complaint::default();
    loop {
        let status = node.status();
        if !status.has_quorum || status.members.iter().any(|member| !member.reachable) {
            let announce = async |address: &String| {
                let error = node.dial(address, Purpose::Announce).await.err()?;
                heed(node, &error);
                let stranger = matches!(error, DialError::Refused(Refusal::OtherCluster { .. }));
                stranger.then(|| format!("the listed peer {address} {error}"))
            };
            let strangers = join_all(node.config.peers.iter().map(announce)).await;
            let trouble = Vec::from_iter(strangers.into_iter().flatten()).join("; ");
            if !trouble.is_empty() && complaint.is_due(&trouble) {
                tracing::warn!("{trouble}");
            }
        }
        sleep(PING_INTERVAL).await;
    }
}

/// Stops this node if a fellow member says that it has no place in the cluster.
fn heed(node: &Node, error: &DialError) {
    let data_dir = node.config.data_dir.clone();
    let DialError::Refused(refusal) = error.clone() else {
        return;
    };
    let fatal = match refusal {
        // A leader that removed itself first hands over.
        Refusal::Removed if node.leadership.current().is_some() => return,
        Refusal::Removed => Fatal::Removed(data_dir),
        Refusal::Replaced(address) => Fatal::Replaced { address, data_dir },
        Refusal::Copy(address) => Fatal::Copy { address, data_dir },
        _ => return,
    };
    node.alarm.raise(fatal);
}
