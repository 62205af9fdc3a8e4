//! The other members: where each is now, whether it answers, and the connections to it.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::runtime::Handle;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

use super::connection::Connection;
use super::dial::{DialError, Stream};
use super::wire::{Introduction, Purpose, Refusal, Request, Response};
use crate::limits::{ANSWER_TIMEOUT, PING_INTERVAL, REDIAL};
use crate::node::Node;
use crate::types::{Id, Member, Membership};

/// Each lane is a connection, so that none waits behind another's bytes. A snapshot also gets one.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub enum Lane {
    /// Heartbeats, votes, pings and read barriers.
    Control,
    Log,
    Calls,
    /// Calls with large requests.
    Bulk,
}

#[derive(Default)]
pub struct Peers(Mutex<HashMap<Id, Arc<Peer>>>);

impl Peers {
    pub fn get(&self, id: Id) -> Option<Arc<Peer>> {
        self.0.lock().get(&id).cloned()
    }

    /// The peer with this id, taken to be as `member` says if it is new.
    pub fn ensure(&self, id: Id, member: &Member) -> Arc<Peer> {
        let mut peers = self.0.lock();
        let peer = peers.entry(id).or_insert_with(|| {
            let known = Known {
                member: member.clone(),
                ..Known::default()
            };
            Arc::new(Peer {
                id,
                known: Mutex::new(known),
                lanes: Default::default(),
            })
        });
        peer.clone()
    }

    /// Takes in a membership. What a peer said of itself stands until its record changes.
    pub fn record(&self, own: Id, membership: &Membership) {
        for (id, member) in membership.nodes().filter(|(id, _)| **id != own) {
            let peer = self.ensure(*id, member);
            let mut known = peer.known.lock();
            let before = known.recorded.replace(member.clone());
            if before.is_some_and(|before| before != *member) {
                known.member = member.clone();
            }
        }
    }

    /// Takes a member's word for where and what it is.
    pub fn learn(&self, from: &Introduction) {
        let peer = self.ensure(from.id, &from.member);
        let mut known = peer.known.lock();
        known.member = from.member.clone();
        known.incarnation = Some(from.incarnation);
    }
}

#[derive(Default)]
struct Known {
    member: Member,
    recorded: Option<Member>,
    incarnation: Option<u64>,
    answered: Option<Instant>,
    /// The parent of every lane's token.
    connected: CancellationToken,
}

type Dialled = Result<Arc<Connection>, DialError>;
/// The outcome of a lane's last dial, and when it came.
type Slot = Arc<tokio::sync::Mutex<Option<(Dialled, Instant)>>>;

pub struct Peer {
    pub id: Id,
    known: Mutex<Known>,
    lanes: [Slot; 4],
}

impl Peer {
    pub fn member(&self) -> Member {
        self.known.lock().member.clone()
    }

    pub fn incarnation(&self) -> Option<u64> {
        self.known.lock().incarnation
    }

    /// The lane's connection, dialled if need be. A dial goes on when its caller gives up.
    pub async fn connect(self: &Arc<Self>, node: &Arc<Node>, lane: Lane) -> Dialled {
        let mut slot = self.lanes[lane as usize].clone().lock_owned().await;
        match &*slot {
            Some((Ok(open), _)) if !open.closed.is_cancelled() => return Ok(open.clone()),
            Some((Err(error), at)) if at.elapsed() < REDIAL => return Err(error.clone()),
            _ => {}
        }
        let (peer, dialler) = (self.clone(), node.clone());
        let dial = node.runtime.spawn(async move {
            let dialled = peer.dial(&dialler, lane).await.map(|stream| {
                Connection::spawn(
                    dialler.runtime_of(lane),
                    stream,
                    peer.known.lock().connected.child_token(),
                )
            });
            *slot = Some((dialled.clone(), Instant::now()));
            dialled
        });
        dial.await.unwrap_or(Err(DialError::Silent))
    }

    pub async fn dial(&self, node: &Node, lane: Lane) -> Result<Stream, DialError> {
        let Member { name, address, .. } = self.member();
        let cluster = node
            .cluster
            .get()
            .ok_or(DialError::Refused(Refusal::Blank))?;
        let purpose = Purpose::Call {
            cluster: cluster.id,
            id: self.id,
            name,
            lane,
        };
        let (stream, _) = node.dial(&address, purpose).await?;
        self.known.lock().answered = Some(Instant::now());
        Ok(stream)
    }

    /// Gives the control connection, if the peer answered on it.
    pub async fn ping(self: &Arc<Self>, node: &Arc<Node>) -> Dialled {
        let ping = async {
            let connection = self.connect(node, Lane::Control).await?;
            match connection.call(Request::Ping).await {
                Response::Done => Ok(connection),
                Response::Refused(refusal) => Err(DialError::Refused(refusal)),
                _ => Err(DialError::Broken("the connection closed".into())),
            }
        };
        let outcome = ping.await;
        self.known.lock().answered = outcome.is_ok().then(Instant::now);
        outcome
    }

    /// Closes every lane. After a partition, a new connection works sooner than TCP retries.
    pub fn disconnect(&self) {
        std::mem::take(&mut self.known.lock().connected).cancel();
    }
}

impl Node {
    pub fn runtime_of(&self, lane: Lane) -> &Handle {
        match lane {
            Lane::Control => &self.runtime,
            Lane::Log | Lane::Calls | Lane::Bulk => &self.carrier,
        }
    }

    /// A member as it last described itself, or else as the membership does.
    pub fn describe(&self, id: Id) -> Option<Member> {
        if id == self.id {
            return Some(self.member());
        }
        Some(self.peers.get(id)?.member())
    }

    /// Whether a member answered lately.
    pub fn reaches(&self, id: Id) -> bool {
        let answered = self
            .peers
            .get(id)
            .and_then(|peer| peer.known.lock().answered);
        id == self.id || answered.is_some_and(|at| at.elapsed() < PING_INTERVAL + ANSWER_TIMEOUT)
    }

    /// Whether a member answers now.
    pub async fn answers(self: &Arc<Self>, id: Id, within: Duration) -> bool {
        match self.peers.get(id) {
            Some(peer) => matches!(timeout(within, peer.ping(self)).await, Ok(Ok(_))),
            None => id == self.id,
        }
    }
}
