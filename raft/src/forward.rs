//! Sending a request to the leader or to a named member, either of which may be this node.
//!
//! A request that may have had an effect is never sent again. Only [`Response::Declined`], which
//! means that it surely had none, leads to a retry. Read barriers change nothing, so they are
//! retried after any failure.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use tokio::time::{Instant, sleep, timeout, timeout_at};

use crate::consensus::Consensus;
use crate::error::{AskError, NoQuorum};
use crate::handler::{RequestHandler, check_size};
use crate::leadership::Leadership;
use crate::limits::{HANDOVER_TIMEOUT, RETRY_DELAY, SMALL_REQUEST_BYTES, TICK};
use crate::net::peer::Peers;
use crate::net::wire::{Request, Response, TrafficClass};
use crate::shutdown::Shutdown;
use crate::types::NodeId;

pub(crate) struct Forwarder {
    pub own_id: NodeId,
    pub consensus: Arc<Consensus>,
    pub leadership: Arc<Leadership>,
    pub peers: Arc<Peers>,
    /// Answers the requests that are for this node.
    pub handler: Arc<RequestHandler>,
    pub shutdown: Shutdown,
}

impl Forwarder {
    pub(crate) async fn ask_leader(
        &self,
        request: Bytes,
        within: Duration,
    ) -> Result<Bytes, AskError> {
        if !check_size(&request) {
            return Err(AskError::NoQuorum);
        }
        into_answer(
            self.send_to_leader(Request::Application(request), within)
                .await,
        )
    }

    pub(crate) async fn ask(
        &self,
        member: &str,
        request: Bytes,
        within: Duration,
    ) -> Result<Bytes, AskError> {
        let id = self.consensus.member_named(member);
        let id = id
            .filter(|_| check_size(&request))
            .ok_or(AskError::NoQuorum)?;
        into_answer(
            self.send_once(id, Request::Application(request), sleep(within))
                .await,
        )
    }

    /// Asks the leader for its read index, and waits until this node has applied that entry.
    pub(crate) async fn read_barrier(&self, within: Duration) -> Result<(), NoQuorum> {
        let barrier = async {
            loop {
                let leader = self.leadership.until_leader_known().await;
                let deposed = self.leadership.until_deposed(leader);
                match self.send_once(leader, Request::ReadIndex, deposed).await {
                    Response::Index(index) => return self.consensus.until_applied(index).await,
                    _ => sleep(RETRY_DELAY).await,
                }
            }
        };
        let passed = timeout(within, self.shutdown.token().run_until_cancelled(barrier)).await;
        passed.ok().flatten().ok_or(NoQuorum)
    }

    /// Sends a request to whoever leads, and again for as long as it is declined.
    pub(crate) async fn send_to_leader(&self, request: Request, within: Duration) -> Response {
        let deadline = Instant::now() + within;
        loop {
            let leader = self.leadership.until_leader_known();
            let leader = timeout_at(deadline, self.shutdown.token().run_until_cancelled(leader));
            let Ok(Some(leader)) = leader.await else {
                return Response::Declined;
            };
            let give_up = async {
                timeout_at(deadline, self.until_no_answer_expected(leader))
                    .await
                    .ok();
            };
            match self.send_once(leader, request.clone(), give_up).await {
                Response::Declined if Instant::now() + RETRY_DELAY < deadline => {
                    sleep(RETRY_DELAY).await;
                }
                response => return response,
            }
        }
    }

    /// If `give_up` resolves first, the response says whether the request had been sent by then.
    async fn send_once(
        &self,
        to: NodeId,
        request: Request,
        give_up: impl Future<Output = ()>,
    ) -> Response {
        let mut sent = false;
        let response = tokio::select! {
            biased;
            response = self.send(to, request, &mut sent) => Some(response),
            () = give_up => None,
            () = self.shutdown.token().cancelled() => None,
        };
        match response {
            Some(response) => response,
            None if sent => Response::Unknown,
            None => Response::Declined,
        }
    }

    async fn send(&self, to: NodeId, request: Request, sent: &mut bool) -> Response {
        if to == self.own_id {
            *sent = true;
            return self.handler.respond(request).await;
        }
        let class = match &request {
            Request::Application(body) if body.len() > SMALL_REQUEST_BYTES => TrafficClass::Bulk,
            Request::Application(_) => TrafficClass::Application,
            _ => TrafficClass::Control,
        };
        let Some(peer) = self.peers.get(to) else {
            return Response::Declined;
        };
        let Ok(connection) = peer.connect(class).await else {
            return Response::Declined;
        };
        *sent = true;
        connection.request(request).await
    }

    /// Resolves once `leader` no longer leads, and has either fallen silent or had time to answer.
    /// A leader that has handed over can still answer the requests that it had taken.
    async fn until_no_answer_expected(&self, leader: NodeId) {
        self.leadership.until_deposed(leader).await;
        let falls_silent = async {
            while self.peers.answers_ping(leader, TICK).await {
                sleep(TICK).await;
            }
        };
        timeout(HANDOVER_TIMEOUT, falls_silent).await.ok();
    }
}

fn into_answer(response: Response) -> Result<Bytes, AskError> {
    match response {
        Response::Answer(answer) => Ok(answer),
        Response::Declined => Err(AskError::NoQuorum),
        _ => Err(AskError::Unknown),
    }
}
