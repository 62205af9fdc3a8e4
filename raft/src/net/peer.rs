//! The other members: where each is now, whether it answers, and the connections to it.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

use super::connection::Connection;
use super::transport::{DialError, DialledStream, Transport};
use super::wire::{Introduction, Purpose, Refusal, Request, Response, TrafficClass};
use crate::limits::{ANSWER_TIMEOUT, PING_INTERVAL, REDIAL_DELAY};
use crate::local::LocalNode;
use crate::types::{Member, Membership, NodeId};

pub(crate) struct Peers {
    local: Arc<LocalNode>,
    transport: Arc<Transport>,
    by_id: Mutex<HashMap<NodeId, Arc<Peer>>>,
}

impl Peers {
    pub(crate) fn new(local: Arc<LocalNode>, transport: Arc<Transport>) -> Self {
        Self {
            local,
            transport,
            by_id: Mutex::default(),
        }
    }

    pub(crate) fn get(&self, id: NodeId) -> Option<Arc<Peer>> {
        self.by_id.lock().get(&id).cloned()
    }

    /// `member` is used only if the peer is new.
    pub(crate) fn get_or_insert(&self, id: NodeId, member: &Member) -> Arc<Peer> {
        let mut peers = self.by_id.lock();
        let peer = peers.entry(id).or_insert_with(|| {
            let state = PeerState {
                member: member.clone(),
                ..PeerState::default()
            };
            Arc::new(Peer {
                id,
                local: self.local.clone(),
                transport: self.transport.clone(),
                state: Mutex::new(state),
                slots: Default::default(),
            })
        });
        peer.clone()
    }

    /// A peer that has moved knows its address before the membership does. So what the peer said
    /// about itself is overwritten only when its entry in the membership changes.
    pub(crate) fn update_from_membership(&self, membership: &Membership) {
        for (id, member) in membership.nodes().filter(|(id, _)| **id != self.local.id) {
            let peer = self.get_or_insert(*id, member);
            let mut state = peer.state.lock();
            let before = state.in_membership.replace(member.clone());
            if before.is_some_and(|before| before != *member) {
                state.member = member.clone();
            }
        }
    }

    pub(crate) fn update_from_introduction(&self, from: &Introduction) {
        let peer = self.get_or_insert(from.id, &from.member);
        let mut state = peer.state.lock();
        state.member = from.member.clone();
        state.incarnation = Some(from.incarnation);
    }

    /// A member, which may be this node, as it last described itself or else as the membership
    /// does.
    pub(crate) fn describe(&self, id: NodeId) -> Option<Member> {
        if id == self.local.id {
            return Some(self.local.member());
        }
        Some(self.get(id)?.member())
    }

    /// It is always true of this node.
    pub(crate) fn answered_recently(&self, id: NodeId) -> bool {
        let answered = self.get(id).and_then(|peer| peer.state.lock().last_answer);
        id == self.local.id
            || answered.is_some_and(|at| at.elapsed() < PING_INTERVAL + ANSWER_TIMEOUT)
    }

    /// The members that have just answered in an older format, by name.
    pub(crate) fn older_members(&self) -> Vec<String> {
        let peers = Vec::from_iter(self.by_id.lock().values().cloned());
        let older = peers.iter().filter_map(|peer| {
            let state = peer.state.lock();
            let is_recent = state.seen_older?.elapsed() < PING_INTERVAL + ANSWER_TIMEOUT;
            is_recent.then(|| state.member.name.clone())
        });
        Vec::from_iter(BTreeSet::from_iter(older))
    }

    /// Says whom this node waits for, if there are such members.
    pub(crate) fn awaited_upgrades(&self) -> Option<String> {
        let names = self.older_members().join(", ");
        (!names.is_empty()).then(|| {
            format!("this node is upgraded, and carries on once a majority is. Not upgraded yet: {names}")
        })
    }

    /// Pings a member now. It is always true of this node.
    pub(crate) async fn answers_ping(&self, id: NodeId, within: Duration) -> bool {
        match self.get(id) {
            Some(peer) => matches!(timeout(within, peer.ping()).await, Ok(Ok(_))),
            None => id == self.local.id,
        }
    }
}

#[derive(Default)]
struct PeerState {
    /// The newest description of the peer, which has the address to dial.
    member: Member,
    in_membership: Option<Member>,
    incarnation: Option<u64>,
    last_answer: Option<Instant>,
    /// When it last turned out to run an older format, unless it has answered in this one since.
    seen_older: Option<Instant>,
    /// Cancelling this closes the connection in every slot.
    connections: CancellationToken,
}

type DialResult = Result<Arc<Connection>, DialError>;
/// The result of the last dial for one traffic class, and when it came. The lock is held during a
/// dial, so that concurrent callers share it.
type Slot = Arc<tokio::sync::Mutex<Option<(DialResult, Instant)>>>;

pub(crate) struct Peer {
    pub id: NodeId,
    local: Arc<LocalNode>,
    transport: Arc<Transport>,
    state: Mutex<PeerState>,
    /// One for each [`TrafficClass`].
    slots: [Slot; 4],
}

impl Peer {
    pub(crate) fn member(&self) -> Member {
        self.state.lock().member.clone()
    }

    pub(crate) fn incarnation(&self) -> Option<u64> {
        self.state.lock().incarnation
    }

    /// The shared connection for `class`, dialled if need be. The dial is a task of its own, so it
    /// finishes for the next caller even if this one gives up.
    pub(crate) async fn connect(self: &Arc<Self>, class: TrafficClass) -> DialResult {
        let mut slot = self.slots[class as usize].clone().lock_owned().await;
        match &*slot {
            Some((Ok(open), _)) if !open.closed.is_cancelled() => return Ok(open.clone()),
            Some((Err(error), at)) if at.elapsed() < REDIAL_DELAY => return Err(error.clone()),
            _ => {}
        }
        let peer = self.clone();
        let raft_runtime = self.transport.runtime_for(TrafficClass::Control);
        let dial = raft_runtime.spawn(async move {
            let result = peer.dial(class).await.map(|stream| {
                let closed = peer.state.lock().connections.child_token();
                Connection::spawn(peer.transport.runtime_for(class), stream, closed)
            });
            *slot = Some((result.clone(), Instant::now()));
            result
        });
        dial.await.unwrap_or(Err(DialError::Silent))
    }

    /// A new connection that no other caller shares. It stays open until `closed` is cancelled.
    pub(crate) async fn connect_exclusive(
        &self,
        class: TrafficClass,
        closed: CancellationToken,
    ) -> DialResult {
        let stream = self.dial(class).await?;
        Ok(Connection::spawn(
            self.transport.runtime_for(class),
            stream,
            closed,
        ))
    }

    async fn dial(&self, class: TrafficClass) -> Result<DialledStream, DialError> {
        let Member { name, address, .. } = self.member();
        let cluster = self.local.cluster.get();
        let purpose = Purpose::Requests {
            cluster: cluster.ok_or(DialError::Refused(Refusal::Blank))?.id,
            id: self.id,
            name,
            class,
        };
        let dialled = self.transport.dial(&address, purpose).await;
        let (mut state, now) = (self.state.lock(), Some(Instant::now()));
        match &dialled {
            Ok(_) => (state.last_answer, state.seen_older) = (now, None),
            Err(DialError::OlderFormat(_)) => state.seen_older = now,
            Err(_) => {}
        }
        Ok(dialled?.0)
    }

    /// Returns the control connection, if the peer answered on it.
    pub(crate) async fn ping(self: &Arc<Self>) -> DialResult {
        let ping = async {
            let connection = self.connect(TrafficClass::Control).await?;
            match connection.request(Request::Ping).await {
                Response::Done => Ok(connection),
                Response::Refused(refusal) => Err(DialError::Refused(refusal)),
                _ => Err(DialError::Broken("the connection closed".into())),
            }
        };
        let result = ping.await;
        self.state.lock().last_answer = result.is_ok().then(Instant::now);
        result
    }

    /// Closes the shared connections. After a partition, a new connection works sooner than TCP's
    /// retransmissions revive an old one.
    pub(crate) fn disconnect(&self) {
        std::mem::take(&mut self.state.lock().connections).cancel();
    }
}
