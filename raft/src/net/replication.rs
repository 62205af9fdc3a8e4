//! Raft's own calls, from the caller's side.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use futures_util::future::BoxFuture;
use futures_util::stream::BoxStream;
use futures_util::{Stream, StreamExt};
use openraft::errors::{RPCError, ReplicationClosed, StreamingError, Unreachable};
use openraft::network::RPCOption;
use openraft::raft::{
    AppendEntriesRequest, AppendError, AppendResult, ConflictHint, SnapshotResponse,
    TransferLeaderRequest, TransferLeaderResponse, VoteRequest, VoteResponse,
};
use openraft::{RaftNetworkFactory, RaftNetworkV2};

use super::connection::Connection;
use super::peer::{Lane, Peer};
use super::wire::{Request, Response};
use crate::error::StorageError;
use crate::limits::BATCHES_IN_FLIGHT;
use crate::node::Node;
use crate::signal::blocking;
use crate::storage::snapshot::next_frame;
use crate::storage::state::{Snapshot, SnapshotFile};
use crate::types::{Id, Member, Record, Types, Vote};

type Outcome<T> = Result<T, RPCError<Types>>;

pub struct Network(pub Arc<Node>);

impl Network {
    fn client(&self, target: Id, member: &Member, lane: Lane) -> Client {
        Client {
            node: self.0.clone(),
            peer: self.0.peers.ensure(target, member),
            lane,
        }
    }
}

impl RaftNetworkFactory<Types> for Network {
    type Network = Client;

    async fn new_client(&mut self, target: Id, member: &Member) -> Client {
        self.client(target, member, Lane::Log)
    }

    async fn new_heartbeat_client(&mut self, target: Id, member: &Member) -> Client {
        self.client(target, member, Lane::Control)
    }
}

/// No call has a deadline of its own: a large batch on a slow link is not a fault. Pings find a
/// peer that has gone and close its connections, which ends every call on them.
pub struct Client {
    node: Arc<Node>,
    peer: Arc<Peer>,
    /// Where appends go.
    lane: Lane,
}

fn unreachable(cause: impl ToString) -> Unreachable<Types> {
    Unreachable::from_string(cause)
}

fn unexpected(response: Response) -> Unreachable<Types> {
    unreachable(format!("{response:?}"))
}

impl Client {
    async fn connect(&self, lane: Lane) -> Outcome<Arc<Connection>> {
        let connection = self.peer.connect(&self.node, lane).await;
        Ok(connection.map_err(unreachable)?)
    }

    async fn control(&self, request: Request) -> Outcome<Response> {
        Ok(self.connect(Lane::Control).await?.call(request).await)
    }

    async fn canvass(&self, request: Request) -> Outcome<VoteResponse<Types>> {
        match self.control(request).await? {
            Response::Voted(response) => Ok(response),
            other => Err(unexpected(other).into()),
        }
    }

    fn append(
        &self,
        connection: &Arc<Connection>,
        append: AppendEntriesRequest<Types>,
    ) -> impl Future<Output = Outcome<AppendResult<Types>>> + use<> {
        let leadership = &self.node.leadership;
        let request = Request::Append {
            vote: append.vote,
            previous: append.prev_log_id,
            records: append.entries.into_iter().map(Record::from).collect(),
            committed: append.leader_commit,
            stranded: leadership.stranded.load(Relaxed),
        };
        let call = (!leadership.muted.load(Relaxed)).then(|| connection.call(request));
        async move {
            match call.ok_or_else(|| unreachable("muted"))?.await {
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

    /// Sends one block at a time, each checked as it is read, so that damage here stops this node
    /// and not the receiver.
    async fn send_snapshot(
        &self,
        vote: Vote,
        data: SnapshotFile,
    ) -> Result<Vote, Unreachable<Types>> {
        let stream = self
            .peer
            .dial(&self.node, Lane::Bulk)
            .await
            .map_err(unreachable)?;
        let connection = Connection::spawn(
            &self.node.carrier,
            stream,
            self.node.alarm.stop.child_token(),
        );
        let _close = connection.closed.clone().drop_guard();
        tracing::info!("sending a snapshot to {}", self.peer.member().name);
        let file = Arc::new(data.file);
        loop {
            let file = file.clone();
            let read = blocking(move || next_frame(&file)).await;
            let (frame, last) = read.map_err(|error| {
                unreachable(self.node.alarm.storage(StorageError::at(&data.path)(error)))
            })?;
            match connection.call(Request::SnapshotPart(frame.into())).await {
                Response::Done if last => break,
                Response::Done => {}
                other => return Err(unexpected(other)),
            }
        }
        match connection.call(Request::SnapshotEnd(vote)).await {
            Response::Installed(vote) => Ok(vote),
            other => Err(unexpected(other)),
        }
    }
}

impl RaftNetworkV2<Types> for Client {
    type SnapshotData = SnapshotFile;

    async fn append_entries(
        &mut self,
        append: AppendEntriesRequest<Types>,
        _: RPCOption,
    ) -> Outcome<AppendResult<Types>> {
        let connection = self.connect(self.lane).await?;
        self.append(&connection, append).await
    }

    fn stream_append<'s, S>(
        &'s mut self,
        input: S,
        _: RPCOption,
    ) -> BoxFuture<'s, Outcome<BoxStream<'s, Outcome<AppendResult<Types>>>>>
    where
        S: Stream<Item = AppendEntriesRequest<Types>> + Send + Unpin + 'static,
    {
        Box::pin(async move {
            let connection = self.connect(self.lane).await?;
            let calls = input.map(move |append| self.append(&connection, append));
            Ok(calls.buffered(BATCHES_IN_FLIGHT).boxed())
        })
    }

    async fn pre_vote(
        &mut self,
        request: VoteRequest<Types>,
        _: RPCOption,
    ) -> Outcome<VoteResponse<Types>> {
        self.canvass(Request::PreVote(request)).await
    }

    async fn vote(
        &mut self,
        request: VoteRequest<Types>,
        _: RPCOption,
    ) -> Outcome<VoteResponse<Types>> {
        self.canvass(Request::Vote(request)).await
    }

    async fn transfer_leader(
        &mut self,
        request: TransferLeaderRequest<Types>,
        _: RPCOption,
    ) -> Outcome<TransferLeaderResponse<Types>> {
        match self.control(Request::Transfer(request)).await? {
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
    ) -> Result<SnapshotResponse<Types>, StreamingError<Types>> {
        tokio::select! {
            sent = self.send_snapshot(vote, snapshot.snapshot) => Ok(SnapshotResponse::new(sent?)),
            closed = cancel => Err(closed.into()),
        }
    }
}
