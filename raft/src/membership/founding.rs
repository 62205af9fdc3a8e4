//! How a blank node founds a cluster or joins one.
//!
//! The node asks every listed peer who it is, and publishes the set of ids that it discovered.
//! Nodes found a cluster only when all publish the same set, so their lists are compared by whom
//! they reach, and not by how they are spelled. The cluster's id is a hash of that set, so each
//! founder works it out alone and none has to go first.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_util::future::join_all;
use parking_lot::Mutex;
use ring::digest::{SHA256, digest};
use tokio::time::sleep;

use super::log_throttle::LogThrottle;
use crate::codec;
use crate::error::{FatalError, MembershipError};
use crate::limits::{LISTEN_BEFORE_FOUNDING, MAX_MEMBERS, PING_INTERVAL, PING_TIMEOUT, TICK};
use crate::local::LocalNode;
use crate::net::transport::{DialError, Transport};
use crate::net::wire::{HelloReply, Introduction, JoinState, Purpose, Refusal};
use crate::types::{Cluster, ClusterId, NodeId};

/// Nodes that start together find each other within this time. After it, they poll less often.
const FAST_POLL_PERIOD: Duration = Duration::from_secs(10);

/// Evidence that a cluster has a member with this node's name and address, but with another id.
/// Most likely this node was that member, before its data folder was wiped.
#[derive(Clone)]
pub(super) struct Claim {
    pub cluster: ClusterId,
    /// The address of the member that dialled this node.
    pub address: String,
    pub received: Instant,
}

impl Claim {
    pub(super) fn into_fatal(self, data_dir: &Path) -> FatalError {
        FatalError::Claimed {
            cluster: self.cluster.to_string(),
            address: self.address,
            data_dir: data_dir.to_owned(),
        }
    }
}

/// A listed address, and who answered there.
type Answer = (String, Result<Introduction, DialError>);

#[derive(Debug, PartialEq)]
enum Decision {
    /// Found this cluster, as every other founder will.
    Found(Cluster),
    /// The other founders have already founded this cluster, with this node in it.
    Adopt(Cluster),
    /// Ask the members at these addresses for admission.
    Join(Vec<String>),
    /// Something is wrong, which the operator may have to put right.
    Wait(String),
    /// Nothing is wrong, but a peer has yet to hear from all the others.
    Pending(String),
}

enum Outcome {
    InCluster(Cluster),
    Waiting(String),
}

pub(crate) struct Founding {
    local: Arc<LocalNode>,
    transport: Arc<Transport>,
    settings_label: &'static str,
    waiting_reason: Mutex<Option<String>>,
    claim: Mutex<Option<Claim>>,
}

impl Founding {
    pub(crate) fn new(
        local: Arc<LocalNode>,
        transport: Arc<Transport>,
        settings_label: &'static str,
    ) -> Self {
        Self {
            local,
            transport,
            settings_label,
            waiting_reason: Mutex::default(),
            claim: Mutex::default(),
        }
    }

    /// What keeps this node from founding or joining, for the operator to read.
    pub(crate) fn waiting_reason(&self) -> Option<String> {
        self.waiting_reason.lock().clone()
    }

    pub(super) fn record_claim(&self, claim: Claim) {
        *self.claim.lock() = Some(claim);
    }

    pub(crate) async fn found_or_join(&self) -> Result<Cluster, FatalError> {
        let started = Instant::now();
        let just_started = || started.elapsed() < FAST_POLL_PERIOD;
        let mut throttle = LogThrottle::default();
        loop {
            let decision = self.poll_peers().await;
            let expected = matches!(decision, Decision::Pending(_)) && just_started();
            let reason = match self.carry_out(decision, started).await? {
                Outcome::InCluster(cluster) => {
                    *self.waiting_reason.lock() = None;
                    return Ok(cluster);
                }
                Outcome::Waiting(reason) => reason,
            };
            if !expected && throttle.should_log(&reason) {
                tracing::info!("waiting: {reason}");
            }
            *self.waiting_reason.lock() = Some(reason);
            sleep(if just_started() { TICK } else { PING_INTERVAL }).await;
        }
    }

    async fn poll_peers(&self) -> Decision {
        let config = &self.local.config;
        let ask =
            async |address: &String| (address.clone(), self.transport.identify(address).await);
        let answers = join_all(config.peers.iter().map(ask)).await;
        *self.local.discovered.lock() = discovered_ids(self.local.id, &answers);
        let own = self.transport.introduction();
        decide(
            &own,
            &config.founding_settings,
            self.settings_label,
            &answers,
        )
    }

    async fn carry_out(&self, decision: Decision, started: Instant) -> Result<Outcome, FatalError> {
        let cluster = match decision {
            Decision::Wait(reason) | Decision::Pending(reason) => {
                return Ok(Outcome::Waiting(reason));
            }
            Decision::Join(addresses) => return self.join(addresses).await,
            Decision::Adopt(cluster) => cluster,
            Decision::Found(cluster) => {
                let alone = cluster.founders.len() == 1;
                if alone {
                    sleep(LISTEN_BEFORE_FOUNDING.saturating_sub(started.elapsed())).await;
                }
                let claim = self.claim.lock().clone();
                match claim.filter(|claim| claim.received.elapsed() < PING_TIMEOUT) {
                    Some(claim) if alone => {
                        return Err(claim.into_fatal(&self.local.config.data_dir));
                    }
                    // Every listed node was wiped, but the cluster had grown beyond them.
                    Some(claim) => return self.join(vec![claim.address]).await,
                    None => cluster,
                }
            }
        };
        let names = cluster.founders.values().map(|member| &*member.name);
        let names = Vec::from_iter(BTreeSet::from_iter(names)).join(", ");
        tracing::info!("founded cluster {} of {names}", cluster.id);
        Ok(Outcome::InCluster(cluster))
    }

    async fn join(&self, addresses: Vec<String>) -> Result<Outcome, FatalError> {
        let mut reasons = Vec::new();
        for address in addresses {
            let error = match self.transport.dial(&address, Purpose::Join).await {
                Ok((_, HelloReply::Admitted(cluster))) => {
                    tracing::info!("joined cluster {} through {address}", cluster.id);
                    return Ok(Outcome::InCluster(cluster));
                }
                Ok(_) => DialError::OtherProtocol,
                Err(DialError::Refused(Refusal::NotAdmitted(MembershipError::NameTaken {
                    name,
                    address,
                }))) => return Err(FatalError::NameTaken { name, address }),
                Err(error) => error,
            };
            reasons.push(format!("{address} {error}"));
        }
        Ok(Outcome::Waiting(reasons.join("; ")))
    }
}

/// The ids of this node and of every listed peer, or `None` if a peer did not answer.
fn discovered_ids(own: NodeId, answers: &[Answer]) -> Option<BTreeSet<NodeId>> {
    let ids = answers
        .iter()
        .map(|(_, answer)| Some(answer.as_ref().ok()?.id));
    ids.chain([Some(own)]).collect()
}

/// The first row that applies gives the decision.
///
/// | The listed peers | Decision |
/// |---|---|
/// | one is in a cluster that has this node among its founders | `Adopt` |
/// | some are members, all of one cluster | `Join` |
/// | some are members, of different clusters | `Wait` |
/// | one is unreachable, a copy or a namesake, or has other settings or other peers | `Wait` |
/// | they and this node are more than a cluster may have | `Wait` |
/// | one has yet to hear from all of its own peers | `Pending` |
/// | all are blank, and discovered the same ids as this node | `Found` |
fn decide(
    own: &Introduction,
    founding_settings: &str,
    label: &str,
    answers: &[Answer],
) -> Decision {
    let answered = || {
        let answers = answers.iter();
        answers.filter_map(|(address, answer)| Some((address, answer.as_ref().ok()?)))
    };
    let members = answered().filter_map(|(address, peer)| Some((address, peer.cluster()?)));
    let members: Vec<_> = members.collect();
    if !members.is_empty() {
        return decide_to_join(own.id, &members);
    }

    let mut founders = BTreeMap::from([(own.id, own)]);
    for (_, peer) in answered() {
        founders.entry(peer.id).or_insert(peer);
    }
    let all = discovered_ids(own.id, answers);
    let (mut problems, mut pending) = (Vec::new(), Vec::new());
    for (address, answer) in answers {
        let peer = match answer {
            Ok(peer) => peer,
            Err(error) => {
                problems.push(format!("{address} {error}"));
                continue;
            }
        };
        let JoinState::Blank {
            peers,
            founding_settings: peer_settings,
            discovered,
        } = &peer.join_state
        else {
            continue;
        };
        let (name, list) = (&peer.member.name, peers.join(", "));
        let mut others = founders.values().filter(|other| other.id != peer.id);
        if founders[&peer.id].incarnation != peer.incarnation {
            problems.push(format!(
                "{address} has a copy of another node's data folder"
            ));
        } else if peer.id == own.id {
            // The list may include this node.
        } else if others.any(|other| other.member.name == *name) {
            problems.push(format!("{address} is named {name}, and so is another node"));
        } else if peer_settings != founding_settings {
            problems.push(format!(
                "{address} has {label} {peer_settings}, and this node has {founding_settings}"
            ));
        } else if discovered.is_none() {
            pending.push(format!("{address} is waiting for its own peers [{list}]"));
        } else if all.is_some() && *discovered != all {
            problems.push(format!("{address} has another list of peers: [{list}]"));
        }
    }
    if founders.len() > MAX_MEMBERS {
        problems.push(format!("a cluster has at most {MAX_MEMBERS} nodes"));
    }
    if !problems.is_empty() {
        return Decision::Wait(problems.join("; "));
    }
    if !pending.is_empty() {
        return Decision::Pending(pending.join("; "));
    }
    let hash = digest(&SHA256, &codec::encode(&all));
    let id = hash.as_ref().first_chunk().expect("SHA-256 gives 32 bytes");
    let founders = founders.into_iter().map(|(id, it)| (id, it.member.clone()));
    Decision::Found(Cluster {
        id: ClusterId(u64::from_be_bytes(*id)),
        founding_settings: founding_settings.to_owned(),
        founders: founders.collect(),
        member_since: 0,
    })
}

fn decide_to_join(own: NodeId, members: &[(&String, &Cluster)]) -> Decision {
    let mut clusters = members.iter().map(|(_, cluster)| *cluster);
    if let Some(cluster) = clusters.clone().find(|it| it.founders.contains_key(&own)) {
        return Decision::Adopt(Cluster {
            member_since: 0,
            ..cluster.clone()
        });
    }
    if clusters.all(|cluster| cluster.id == members[0].1.id) {
        return Decision::Join(members.iter().map(|(at, _)| at.to_string()).collect());
    }
    let locations = members
        .iter()
        .map(|(at, it)| format!("{at} is in {}", it.id));
    let locations = Vec::from_iter(locations).join(", ");
    Decision::Wait(format!("the peers are in different clusters: {locations}"))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::types::Member;

    fn blank(id: NodeId, discovered: &[NodeId]) -> Introduction {
        Introduction {
            id,
            incarnation: id,
            member: Member {
                name: format!("n{id}"),
                address: format!("host{id}:1"),
                format: 1,
            },
            join_state: JoinState::Blank {
                peers: discovered.iter().map(|id| format!("host{id}:1")).collect(),
                founding_settings: "UTC".into(),
                discovered: (!discovered.is_empty()).then(|| discovered.iter().copied().collect()),
            },
        }
    }

    fn decision_for(own: NodeId, founding_settings: &str, peers: &[Introduction]) -> Decision {
        let answer = |peer: &Introduction| (peer.member.address.clone(), Ok(peer.clone()));
        let answers: Vec<_> = peers.iter().map(answer).collect();
        decide(&blank(own, &[]), founding_settings, "time zone", &answers)
    }

    fn founded(ids: &[NodeId]) -> Cluster {
        let peers: Vec<_> = ids.iter().map(|id| blank(*id, ids)).collect();
        match decision_for(ids[0], "UTC", &peers) {
            Decision::Found(cluster) => cluster,
            other => panic!("{other:?}"),
        }
    }

    fn member(id: NodeId, cluster: &Cluster) -> Introduction {
        Introduction {
            join_state: JoinState::Member(cluster.clone()),
            ..blank(id, &[])
        }
    }

    #[test]
    fn founders_reach_the_same_cluster_whatever_their_order() {
        assert_eq!(founded(&[1, 2, 3]), founded(&[3, 1, 2]));
        assert_ne!(founded(&[1, 2, 3]).id, founded(&[1, 2, 4]).id);
    }

    #[test]
    fn a_disagreement_is_named() {
        let wait = |reason: &str| Decision::Wait(reason.into());
        assert_eq!(
            decision_for(1, "Asia/Tokyo", &[blank(2, &[1, 2])]),
            wait("host2:1 has time zone UTC, and this node has Asia/Tokyo")
        );
        assert_eq!(
            decision_for(1, "UTC", &[blank(2, &[2, 3])]),
            wait("host2:1 has another list of peers: [host2:1, host3:1]")
        );
        let mut namesake = blank(2, &[1, 2]);
        namesake.member.name = "n1".into();
        assert_eq!(
            decision_for(1, "UTC", &[namesake]),
            wait("host2:1 is named n1, and so is another node")
        );
        let copy = Introduction {
            id: 1,
            ..blank(2, &[1])
        };
        assert_eq!(
            decision_for(1, "UTC", &[copy]),
            wait("host2:1 has a copy of another node's data folder")
        );
    }

    #[test]
    fn nobody_founds_before_every_peer_has_seen_all_the_others() {
        let peers = [blank(2, &[1, 2, 3]), blank(3, &[])];
        assert!(matches!(
            decision_for(1, "UTC", &peers),
            Decision::Pending(_)
        ));
    }

    #[test]
    fn a_late_founder_adopts_the_cluster_and_any_other_node_joins_it() {
        let cluster = founded(&[1, 2, 3]);
        let peers = [member(2, &cluster)];
        assert_eq!(decision_for(1, "UTC", &peers), Decision::Adopt(cluster));
        assert_eq!(
            decision_for(4, "UTC", &peers),
            Decision::Join(vec!["host2:1".into()])
        );
    }

    #[test]
    fn a_node_does_not_choose_between_two_clusters() {
        let peers = [member(1, &founded(&[1])), member(2, &founded(&[2]))];
        assert!(
            matches!(decision_for(3, "UTC", &peers), Decision::Wait(why) if why.contains("different"))
        );
    }
}
