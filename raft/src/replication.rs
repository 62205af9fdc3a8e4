//! openraft's network interface: sending entries, votes and snapshots to the other members.

use std::sync::Arc;

use futures_util::future::BoxFuture;
use futures_util::stream::BoxStream;
use futures_util::{Stream, StreamExt};
use openraft::errors::{RPCError, ReplicationClosed, StreamingError, Unreachable};
use openraft::network::RPCOption;
use openraft::raft::{
    AppendEntriesRequest, AppendError, AppendResult, ConflictHint, SnapshotResponse,
    TransferLeaderRequest, TransferLeaderResponse, VoteRequest, VoteResponse,
};
use openraft::{LogIdOptionExt, RaftNetworkFactory, RaftNetworkV2};

use crate::leadership::Leadership;
use crate::limits::BATCHES_IN_FLIGHT;
use crate::net::connection::Connection;
use crate::net::peer::{Peer, Peers};
use crate::net::wire::{Request, Response, TrafficClass};
use crate::storage::state::AppliedState;
use crate::storage::state_machine::{Snapshot, SnapshotData};
use crate::transfer::{OutgoingSnapshot, Transfers};
use crate::types::{EntryRecord, Member, NodeId, TypeConfig, Vote};

type RpcResult<T> = Result<T, RPCError<TypeConfig>>;

pub(crate) struct Network {
    pub peers: Arc<Peers>,
    pub leadership: Arc<Leadership>,
    pub state: Arc<AppliedState>,
    pub transfers: Arc<Transfers>,
}

impl Network {
    fn client(&self, target: NodeId, member: &Member, append_class: TrafficClass) -> PeerClient {
        PeerClient {
            peer: self.peers.get_or_insert(target, member),
            leadership: self.leadership.clone(),
            state: self.state.clone(),
            transfers: self.transfers.clone(),
            append_class,
        }
    }
}

impl RaftNetworkFactory<TypeConfig> for Network {
    type Network = PeerClient;

    async fn new_client(&mut self, target: NodeId, member: &Member) -> PeerClient {
        self.client(target, member, TrafficClass::Log)
    }

    async fn new_heartbeat_client(&mut self, target: NodeId, member: &Member) -> PeerClient {
        self.client(target, member, TrafficClass::Control)
    }
}

/// No request has a deadline of its own, because a large batch on a slow link is not a fault. Pings
/// detect a peer that has gone and close its connections, which ends every request on them.
pub(crate) struct PeerClient {
    peer: Arc<Peer>,
    leadership: Arc<Leadership>,
    state: Arc<AppliedState>,
    transfers: Arc<Transfers>,
    /// Heartbeats are appends too, but go on the control connection so that no entries delay them.
    append_class: TrafficClass,
}

fn unreachable(cause: impl ToString) -> Unreachable<TypeConfig> {
    Unreachable::from_string(cause)
}

fn unexpected(response: Response) -> Unreachable<TypeConfig> {
    unreachable(format!("{response:?}"))
}

impl PeerClient {
    async fn connect(&self, class: TrafficClass) -> RpcResult<Arc<Connection>> {
        let connection = self.peer.connect(class).await;
        Ok(connection.map_err(unreachable)?)
    }

    async fn send_control(&self, request: Request) -> RpcResult<Response> {
        Ok(self
            .connect(TrafficClass::Control)
            .await?
            .request(request)
            .await)
    }

    async fn request_vote(&self, request: Request) -> RpcResult<VoteResponse<TypeConfig>> {
        match self.send_control(request).await? {
            Response::Voted(response) => Ok(response),
            other => Err(unexpected(other).into()),
        }
    }

    fn append(
        &self,
        connection: &Arc<Connection>,
        append: AppendEntriesRequest<TypeConfig>,
    ) -> impl Future<Output = RpcResult<AppendResult<TypeConfig>>> + use<> {
        let request = Request::Append {
            vote: append.vote,
            previous: append.prev_log_id,
            records: append.entries.into_iter().map(EntryRecord::from).collect(),
            committed: append.leader_commit,
            quorum_lost: self.leadership.quorum_lost(),
        };
        let response = (!self.leadership.is_muted()).then(|| connection.request(request));
        async move {
            match response.ok_or_else(|| unreachable("muted"))?.await {
                Response::Appended(last) => Ok(Ok(last)),
                Response::HigherVote(vote) => Ok(Err(AppendError::HigherVote(vote))),
                Response::Conflict(log_id, hint) => Ok(Err(AppendError::Conflict {
                    log_id,
                    hint: hint.map(ConflictHint::new),
                })),
                other => Err(unexpected(other).into()),
            }
        }
    }

    /// What is sent may be newer than `snapshot`. openraft then goes on with the entries after
    /// `snapshot`, and the follower skips those that it has.
    async fn send_snapshot(
        &self,
        vote: Vote,
        snapshot: Snapshot,
    ) -> Result<Vote, Unreachable<TypeConfig>> {
        let SnapshotData::File(file) = snapshot.snapshot else {
            return Err(unreachable("it is not this node's snapshot"));
        };
        let closed = self.state.shutdown.token().child_token();
        let connection = self
            .peer
            .connect_exclusive(TrafficClass::Bulk, closed)
            .await;
        let connection = connection.map_err(unreachable)?;
        let _close = connection.closed.clone().drop_guard();
        tracing::info!("sending a snapshot to {}", self.peer.member().name);
        let _hold = (self.transfers).hold_log_after(snapshot.meta.last_log_id.index().unwrap_or(0));
        let mut outgoing = OutgoingSnapshot::start(self.state.clone(), file, vote);
        while let Some(part) = outgoing.parts.recv().await {
            match connection.request(Request::SnapshotPart(part)).await {
                Response::Done => {}
                other => return Err(unexpected(other)),
            }
        }
        if !outgoing.finish().await {
            return Err(unreachable("the snapshot was cut short"));
        }
        match connection.request(Request::SnapshotEnd(vote)).await {
            Response::Installed(vote) => Ok(vote),
            other => Err(unexpected(other)),
        }
    }
}

impl RaftNetworkV2<TypeConfig> for PeerClient {
    type SnapshotData = SnapshotData;

    async fn append_entries(
        &mut self,
        append: AppendEntriesRequest<TypeConfig>,
        _: RPCOption,
    ) -> RpcResult<AppendResult<TypeConfig>> {
        let connection = self.connect(self.append_class).await?;
        self.append(&connection, append).await
    }

    fn stream_append<'s, S>(
        &'s mut self,
        input: S,
        _: RPCOption,
    ) -> BoxFuture<'s, RpcResult<BoxStream<'s, RpcResult<AppendResult<TypeConfig>>>>>
    where
        S: Stream<Item = AppendEntriesRequest<TypeConfig>> + Send + Unpin + 'static,
    {
        Box::pin(async move {
            let connection = self.connect(self.append_class).await?;
            let responses = input.map(move |append| self.append(&connection, append));
            Ok(responses.buffered(BATCHES_IN_FLIGHT).boxed())
        })
    }

    async fn pre_vote(
        &mut self,
        request: VoteRequest<TypeConfig>,
        _: RPCOption,
    ) -> RpcResult<VoteResponse<TypeConfig>> {
        self.request_vote(Request::PreVote(request)).await
    }

    async fn vote(
        &mut self,
        request: VoteRequest<TypeConfig>,
        _: RPCOption,
    ) -> RpcResult<VoteResponse<TypeConfig>> {
        self.request_vote(Request::Vote(request)).await
    }

    async fn transfer_leader(
        &mut self,
        request: TransferLeaderRequest<TypeConfig>,
        _: RPCOption,
    ) -> RpcResult<TransferLeaderResponse<TypeConfig>> {
        match self.send_control(Request::Transfer(request)).await? {
            Response::Transferred(response) => Ok(response),
            other => Err(unexpected(other).into()),
        }
    }

    async fn full_snapshot(
        &mut self,
        vote: Vote,
        snapshot: Snapshot,
        cancel: impl Future<Output = ReplicationClosed> + Send + 'static,
        _: RPCOption,
    ) -> Result<SnapshotResponse<TypeConfig>, StreamingError<TypeConfig>> {
        tokio::select! {
            sent = self.send_snapshot(vote, snapshot) => Ok(SnapshotResponse::new(sent?)),
            closed = cancel => Err(closed.into()),
        }
    }
}
