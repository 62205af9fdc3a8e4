//! Answering a request, whether it came from another member or from this one.

use std::sync::Arc;

use bytes::Bytes;
use openraft::raft::{AppendEntriesRequest, AppendError};
use tokio::sync::{mpsc, oneshot};

use crate::consensus::{Consensus, Raft};
use crate::leadership::Leadership;
use crate::limits::MAX_REQUEST_BYTES;
use crate::membership::changes::MembershipChanges;
use crate::net::wire::{Request, Response};
use crate::types::{TypeConfig, into_entries};

/// A request that the application on some member sent to the application on this one. If it is
/// dropped unanswered, the sender gets [`AskError::Unknown`](crate::AskError::Unknown).
#[derive(Debug)]
pub struct IncomingRequest {
    pub request: Bytes,
    reply: oneshot::Sender<Response>,
}

impl IncomingRequest {
    pub fn answer(self, answer: Bytes) {
        if check_size(&answer) {
            self.reply.send(Response::Answer(answer)).ok();
        }
    }

    /// Says that the request had no effect, so that it may be sent again.
    pub fn decline(self) {
        self.reply.send(Response::Declined).ok();
    }
}

/// Returns whether a request or an answer is small enough to send, and logs it if it is not.
pub(crate) fn check_size(body: &Bytes) -> bool {
    let size = body.len();
    if size > MAX_REQUEST_BYTES {
        tracing::error!("dropped a message of {size} bytes: the limit is {MAX_REQUEST_BYTES}");
    }
    size <= MAX_REQUEST_BYTES
}

pub(crate) struct RequestHandler {
    pub consensus: Arc<Consensus>,
    pub leadership: Arc<Leadership>,
    pub changes: Arc<MembershipChanges>,
    /// The sender is weak, so that the application's receiver ends when the node stops.
    pub application: mpsc::WeakSender<IncomingRequest>,
}

impl RequestHandler {
    pub(crate) async fn respond(&self, request: Request) -> Response {
        let Some(raft) = self.consensus.running().map(|running| &running.raft) else {
            return Response::Declined;
        };
        let response = match request {
            Request::Append {
                vote,
                previous,
                records,
                committed,
                quorum_lost,
            } => {
                let Ok(entries) = into_entries(records) else {
                    return Response::Declined;
                };
                let append = AppendEntriesRequest {
                    vote,
                    prev_log_id: previous,
                    entries,
                    leader_commit: committed,
                };
                self.append(raft, append, quorum_lost).await
            }
            Request::PreVote(request) => raft.pre_vote(request).await.ok().map(Response::Voted),
            Request::Vote(request) => raft.vote(request).await.ok().map(Response::Voted),
            Request::Transfer(request) => {
                let handled = raft.handle_transfer_leader(request).await;
                handled.ok().map(Response::Transferred)
            }
            Request::ReadIndex => match self.leadership.current_term() {
                Some(term) => term.read_index().await.ok().map(Response::Index),
                None => Some(Response::Declined),
            },
            Request::Admit(id, member) => Some(self.changes.admit(id, member).await),
            Request::Application(request) => Some(self.ask_application(request).await),
            // These depend on the connection that they came on, so `server` answers them.
            Request::Ping | Request::SnapshotPart(_) | Request::SnapshotEnd(_) => {
                Some(Response::Declined)
            }
        };
        response.unwrap_or(Response::Unknown)
    }

    async fn append(
        &self,
        raft: &Raft,
        append: AppendEntriesRequest<TypeConfig>,
        quorum_lost: bool,
    ) -> Option<Response> {
        let response = match raft.append_entries(append).await.ok()? {
            Ok(last) => Response::Appended(last),
            // The sender no longer leads, so what it says about its quorum is ignored.
            Err(AppendError::HigherVote(vote)) => return Some(Response::HigherVote(vote)),
            Err(AppendError::Conflict { log_id, hint }) => {
                Response::Conflict(log_id, hint.map(|hint| hint.log_ids))
            }
        };
        self.leadership.set_quorum_lost(quorum_lost);
        Some(response)
    }

    async fn ask_application(&self, request: Bytes) -> Response {
        let (reply, response) = oneshot::channel();
        let Some(application) = self.application.upgrade() else {
            return Response::Declined;
        };
        let queued = application.send(IncomingRequest { request, reply }).await;
        if queued.is_err() {
            return Response::Declined;
        }
        // Holding the sender while waiting would keep the receiver open after the node stops.
        drop(application);
        response.await.unwrap_or(Response::Unknown)
    }
}
