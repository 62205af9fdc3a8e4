//! How a blank node comes by a cluster.
//!
//! It asks every listed peer who it is, and publishes the set of ids that it found. Nodes found a
//! cluster only when all publish the same set, so lists are compared by whom they reach, not by
//! how they are spelled. The cluster's id is a hash of that set, which each founder works out alone.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use futures_util::future::join_all;
use ring::digest::{SHA256, digest};
use tokio::time::sleep;

use super::Complaint;
use crate::codec;
use crate::error::{Fatal, MembershipError};
use crate::limits::{LISTEN_BEFORE_FOUNDING, MAX_MEMBERS, PING_INTERVAL, PING_TIMEOUT, TICK};
use crate::net::dial::DialError;
use crate::net::wire::{Greeting, Introduction, Purpose, Refusal, Standing};
use crate::node::Node;
use crate::types::{Cluster, ClusterId, Id};

/// Nodes that start together find each other within this time; after it they ask less often.
const EAGER: Duration = Duration::from_secs(10);

/// What a blank node has found out so far.
#[derive(Default)]
pub struct Progress {
    pub sees: Option<BTreeSet<Id>>,
    pub waiting: Option<String>,
    /// A cluster that called this node by its name, the caller's address, and when.
    pub claim: Option<(ClusterId, String, Instant)>,
}

/// A listed address, and who answered there.
type Answer = (String, Result<Introduction, DialError>);

#[derive(Debug, PartialEq)]
enum Step {
    Found(Cluster),
    /// A cluster exists, and names this node among its founders.
    Adopt(Cluster),
    /// Ask the members at these addresses for admission.
    Join(Vec<String>),
    Wait(String),
    /// Nothing is wrong, but a peer has yet to hear from all the others.
    Settle(String),
}

pub async fn found_or_join(node: &Node) -> Result<Cluster, Fatal> {
    let started = Instant::now();
    let mut complaint = Complaint::default();
    loop {
        let step = survey(node).await;
        let passing = matches!(step, Step::Settle(_)) && started.elapsed() < EAGER;
        let reason = match take(node, step, started).await? {
            Ok(cluster) => {
                node.founding.lock().waiting = None;
                return Ok(cluster);
            }
            Err(reason) => reason,
        };
        if !passing && complaint.is_due(&reason) {
            tracing::info!("waiting: {reason}");
        }
        node.founding.lock().waiting = Some(reason);
        let eager = started.elapsed() < EAGER;
        sleep(if eager { TICK } else { PING_INTERVAL }).await;
    }
}

async fn survey(node: &Node) -> Step {
    let looks = node.config.peers.iter();
    let looks = looks.map(|address| async { (address.clone(), node.look(address).await) });
    let answers = join_all(looks).await;
    node.founding.lock().sees = sees(node.id, &answers);
    let (founding_settings, label) = (
        &node.config.founding_settings,
        node.machine.founding_settings_label(),
    );
    decide(&node.introduction(), founding_settings, label, &answers)
}

/// Gives the cluster, or the reason to wait.
async fn take(node: &Node, step: Step, started: Instant) -> Result<Result<Cluster, String>, Fatal> {
    let cluster = match step {
        Step::Wait(reason) | Step::Settle(reason) => return Ok(Err(reason)),
        Step::Join(addresses) => return join(node, addresses).await,
        Step::Adopt(cluster) => cluster,
        Step::Found(cluster) => {
            let alone = cluster.founders.len() == 1;
            if alone {
                sleep(LISTEN_BEFORE_FOUNDING.saturating_sub(started.elapsed())).await;
            }
            let claim = node.founding.lock().claim.clone();
            match claim.filter(|(_, _, at)| at.elapsed() < PING_TIMEOUT) {
                Some((claimant, address, _)) if alone => {
                    return Err(node.claimed(claimant, address));
                }
                // Every listed node was wiped, but the cluster had grown beyond them.
                Some((_, address, _)) => return join(node, vec![address]).await,
                None => cluster,
            }
        }
    };
    let names = cluster.founders.values().map(|member| &*member.name);
    let names = Vec::from_iter(BTreeSet::from_iter(names)).join(", ");
    tracing::info!("founded cluster {} of {names}", cluster.id);
    Ok(Ok(cluster))
}

async fn join(node: &Node, addresses: Vec<String>) -> Result<Result<Cluster, String>, Fatal> {
    let mut reasons = Vec::new();
    for address in addresses {
        let error = match node.dial(&address, Purpose::Join).await {
            Ok((_, Greeting::Admitted(cluster))) => {
                tracing::info!("joined cluster {} through {address}", cluster.id);
                return Ok(Ok(cluster));
            }
            Ok(_) => DialError::OtherProtocol,
            Err(DialError::Refused(Refusal::NotAdmitted(MembershipError::NameTaken {
                name,
                address,
            }))) => return Err(Fatal::NameTaken { name, address }),
            Err(error) => error,
        };
        reasons.push(format!("{address} {error}"));
    }
    Ok(Err(reasons.join("; ")))
}

fn sees(own: Id, answers: &[Answer]) -> Option<BTreeSet<Id>> {
    let ids = answers
        .iter()
        .map(|(_, answer)| Some(answer.as_ref().ok()?.id));
    ids.chain([Some(own)]).collect()
}

fn decide(own: &Introduction, founding_settings: &str, label: &str, answers: &[Answer]) -> Step {
    let answered = || {
        let answers = answers.iter();
        answers.filter_map(|(address, answer)| Some((address, answer.as_ref().ok()?)))
    };
    let members = answered().filter_map(|(address, peer)| Some((address, peer.cluster()?)));
    let members: Vec<_> = members.collect();
    if !members.is_empty() {
        return decide_among_members(own.id, &members);
    }

    let mut founders = BTreeMap::from([(own.id, own)]);
    for (_, peer) in answered() {
        founders.entry(peer.id).or_insert(peer);
    }
    let all = sees(own.id, answers);
    let (mut faults, mut unsettled) = (Vec::new(), Vec::new());
    for (address, answer) in answers {
        let peer = match answer {
            Ok(peer) => peer,
            Err(error) => {
                faults.push(format!("{address} {error}"));
                continue;
            }
        };
        let Standing::Blank {
            peers,
            founding_settings: its_founding_settings,
            sees,
        } = &peer.standing
        else {
            continue;
        };
        let (name, list) = (&peer.member.name, peers.join(", "));
        let mut others = founders.values().filter(|other| other.id != peer.id);
        if founders[&peer.id].incarnation != peer.incarnation {
            faults.push(format!(
                "{address} has a copy of another node's data folder"
            ));
        } else if peer.id == own.id {
            // The list may include this node.
        } else if others.any(|other| other.member.name == *name) {
            faults.push(format!("{address} is named {name}, and so is another node"));
        } else if its_founding_settings != founding_settings {
            faults.push(format!(
                "{address} has {label} {its_founding_settings}, and this node has {founding_settings}"
            ));
        } else if sees.is_none() {
            unsettled.push(format!("{address} is waiting for its own peers [{list}]"));
        } else if all.is_some() && *sees != all {
            faults.push(format!("{address} has another list of peers: [{list}]"));
        }
    }
    if founders.len() > MAX_MEMBERS {
        faults.push(format!("a cluster has at most {MAX_MEMBERS} nodes"));
    }
    if !faults.is_empty() {
        return Step::Wait(faults.join("; "));
    }
    if !unsettled.is_empty() {
        return Step::Settle(unsettled.join("; "));
    }
    let hash = digest(&SHA256, &codec::encode(&all));
    let id = hash.as_ref().first_chunk().expect("SHA-256 gives 32 bytes");
    let founders = founders.into_iter().map(|(id, it)| (id, it.member.clone()));
    Step::Found(Cluster {
        id: ClusterId(u64::from_be_bytes(*id)),
        founding_settings: founding_settings.to_owned(),
        founders: founders.collect(),
        since: 0,
    })
}

fn decide_among_members(own: Id, members: &[(&String, &Cluster)]) -> Step {
    let mut clusters = members.iter().map(|(_, cluster)| *cluster);
    if let Some(cluster) = clusters.clone().find(|it| it.founders.contains_key(&own)) {
        return Step::Adopt(Cluster {
            since: 0,
            ..cluster.clone()
        });
    }
    if clusters.all(|cluster| cluster.id == members[0].1.id) {
        return Step::Join(members.iter().map(|(at, _)| at.to_string()).collect());
    }
    let places = members
        .iter()
        .map(|(at, it)| format!("{at} is in {}", it.id));
    let places = Vec::from_iter(places).join(", ");
    Step::Wait(format!("the peers are in different clusters: {places}"))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::types::Member;

    fn blank(id: Id, sees: &[Id]) -> Introduction {
        Introduction {
            id,
            incarnation: id,
            member: Member {
                name: format!("n{id}"),
                address: format!("host{id}:1"),
                format: 1,
            },
            standing: Standing::Blank {
                peers: sees.iter().map(|id| format!("host{id}:1")).collect(),
                founding_settings: "UTC".into(),
                sees: (!sees.is_empty()).then(|| sees.iter().copied().collect()),
            },
        }
    }

    fn step(own: Id, founding_settings: &str, peers: &[Introduction]) -> Step {
        let answer = |peer: &Introduction| (peer.member.address.clone(), Ok(peer.clone()));
        let answers: Vec<_> = peers.iter().map(answer).collect();
        decide(&blank(own, &[]), founding_settings, "time zone", &answers)
    }

    fn founded(ids: &[Id]) -> Cluster {
        let peers: Vec<_> = ids.iter().map(|id| blank(*id, ids)).collect();
        match step(ids[0], "UTC", &peers) {
            Step::Found(cluster) => cluster,
            other => panic!("{other:?}"),
        }
    }

    fn member(id: Id, cluster: &Cluster) -> Introduction {
        Introduction {
            standing: Standing::Member(cluster.clone()),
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
        let wait = |reason: &str| Step::Wait(reason.into());
        assert_eq!(
            step(1, "Asia/Tokyo", &[blank(2, &[1, 2])]),
            wait("host2:1 has time zone UTC, and this node has Asia/Tokyo")
        );
        assert_eq!(
            step(1, "UTC", &[blank(2, &[2, 3])]),
            wait("host2:1 has another list of peers: [host2:1, host3:1]")
        );
        let mut twin = blank(2, &[1, 2]);
        twin.member.name = "n1".into();
        assert_eq!(
            step(1, "UTC", &[twin]),
            wait("host2:1 is named n1, and so is another node")
        );
        let copy = Introduction {
            id: 1,
            ..blank(2, &[1])
        };
        assert_eq!(
            step(1, "UTC", &[copy]),
            wait("host2:1 has a copy of another node's data folder")
        );
    }

    #[test]
    fn nobody_founds_before_every_peer_has_seen_all_the_others() {
        let peers = [blank(2, &[1, 2, 3]), blank(3, &[])];
        assert!(matches!(step(1, "UTC", &peers), Step::Settle(_)));
    }

    #[test]
    fn a_late_founder_adopts_the_cluster_and_any_other_node_joins_it() {
        let cluster = founded(&[1, 2, 3]);
        let peers = [member(2, &cluster)];
        assert_eq!(step(1, "UTC", &peers), Step::Adopt(cluster));
        assert_eq!(step(4, "UTC", &peers), Step::Join(vec!["host2:1".into()]));
    }

    #[test]
    fn a_node_does_not_choose_between_two_clusters() {
        let peers = [member(1, &founded(&[1])), member(2, &founded(&[2]))];
        assert!(matches!(step(3, "UTC", &peers), Step::Wait(why) if why.contains("different")));
    }
}
