//! Requests from one member to another: the application's asks, and read barriers.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use tokio::sync::oneshot;
use tokio::time::{Instant, sleep, timeout, timeout_at};

use crate::error::{AskError, NoQuorum};
use crate::limits::{HANDOVER, MAX_CALL_BYTES, RETRY, SMALL_CALL_BYTES, TICK};
use crate::net::peer::Lane;
use crate::net::wire::{Request, Response};
use crate::node::Node;
use crate::signal::until;
use crate::types::Id;

/// An ask from some member. If it is dropped unanswered, the asker gets [`AskError::Unknown`].
#[derive(Debug)]
pub struct IncomingRequest {
    pub request: Bytes,
    reply: oneshot::Sender<Response>,
}

impl IncomingRequest {
    pub fn answer(self, answer: Bytes) {
        if fits(&answer) {
            self.reply.send(Response::Answer(answer)).ok();
        }
    }

    /// Says that the request had no effect, so that it may be sent again.
    pub fn not_leader(self) {
        self.reply.send(Response::Declined).ok();
    }
}

fn fits(body: &Bytes) -> bool {
    let fits = body.len() <= MAX_CALL_BYTES;
    if !fits {
        let size = body.len();
        tracing::error!("dropped a message of {size} bytes: the limit is {MAX_CALL_BYTES}");
    }
    fits
}

impl Node {
    pub async fn ask_leader(
        self: &Arc<Self>,
        request: Bytes,
        within: Duration,
    ) -> Result<Bytes, AskError> {
        if !fits(&request) {
            return Err(AskError::NoQuorum);
        }
        into_answer(self.call_leader(Request::Ask(request), within).await)
    }

    pub async fn ask(
        self: &Arc<Self>,
        member: &str,
        request: Bytes,
        within: Duration,
    ) -> Result<Bytes, AskError> {
        let id = self.member_named(member).filter(|_| fits(&request));
        let id = id.ok_or(AskError::NoQuorum)?;
        into_answer(self.call(id, Request::Ask(request), sleep(within)).await)
    }

    pub async fn sync(self: &Arc<Self>, within: Duration) -> Result<(), NoQuorum> {
        let sync = async {
            loop {
                // A read changes nothing, so any failure is worth another try.
                let leader = until(&self.leadership.id, |leader| *leader).await;
                let deposed = self.until_deposed(leader);
                match self.call(leader, Request::ReadIndex, deposed).await {
                    Response::Index(index) => return self.until_applied(index).await,
                    _ => sleep(RETRY).await,
                }
            }
        };
        let synced = timeout(within, self.alarm.stop.run_until_cancelled(sync)).await;
        synced.ok().flatten().ok_or(NoQuorum)
    }

    pub async fn until_applied(&self, index: u64) {
        until(&self.applied, |applied| (*applied >= index).then_some(())).await;
    }

    /// Gives an ask to the application, and waits for its answer.
    pub async fn deliver(&self, request: Bytes) -> Response {
        let (reply, response) = oneshot::channel();
        let Some(calls) = self.calls.upgrade() else {
            return Response::Declined;
        };
        if calls
            .send(IncomingRequest { request, reply })
            .await
            .is_err()
        {
            return Response::Declined;
        }
        drop(calls);
        response.await.unwrap_or(Response::Lost)
    }

    /// Calls whoever leads, again and again while the request is declined.
    pub async fn call_leader(self: &Arc<Self>, request: Request, within: Duration) -> Response {
        let deadline = Instant::now() + within;
        loop {
            let leader = until(&self.leadership.id, |leader| *leader);
            let leader = timeout_at(deadline, self.alarm.stop.run_until_cancelled(leader));
            let Ok(Some(leader)) = leader.await else {
                return Response::Declined;
            };
            let give_up = async {
                timeout_at(deadline, self.until_gone(leader)).await.ok();
            };
            match self.call(leader, request.clone(), give_up).await {
                Response::Declined if Instant::now() + RETRY < deadline => sleep(RETRY).await,
                response => return response,
            }
        }
    }

    /// One try. The response is `Declined` if the request was never sent.
    async fn call(
        self: &Arc<Self>,
        id: Id,
        request: Request,
        give_up: impl Future<Output = ()>,
    ) -> Response {
        let mut sent = false;
        let call = async {
            if id == self.id {
                sent = true;
                return self.respond(request).await;
            }
            let lane = match &request {
                Request::Ask(body) if body.len() > SMALL_CALL_BYTES => Lane::Bulk,
                Request::Ask(_) => Lane::Calls,
                _ => Lane::Control,
            };
            let Some(peer) = self.peers.get(id) else {
                return Response::Declined;
            };
            let Ok(connection) = peer.connect(self, lane).await else {
                return Response::Declined;
            };
            sent = true;
            connection.call(request).await
        };
        let response = tokio::select! {
            biased;
            response = call => Some(response),
            () = give_up => None,
            () = self.alarm.stop.cancelled() => None,
        };
        response.unwrap_or(if sent {
            Response::Lost
        } else {
            Response::Declined
        })
    }

    async fn until_deposed(&self, leader: Id) {
        until(&self.leadership.id, |now| {
            (*now != Some(leader)).then_some(())
        })
        .await;
    }

    /// Resolves once `leader` no longer leads, and has either fallen silent or had time to answer.
    async fn until_gone(self: &Arc<Self>, leader: Id) {
        self.until_deposed(leader).await;
        let alive = async {
            while self.answers(leader, TICK).await {
                sleep(TICK).await;
            }
        };
        timeout(HANDOVER, alive).await.ok();
    }
}

fn into_answer(response: Response) -> Result<Bytes, AskError> {
    match response {
        Response::Answer(answer) => Ok(answer),
        Response::Declined => Err(AskError::NoQuorum),
        _ => Err(AskError::Unknown),
    }
}
