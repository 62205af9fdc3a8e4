//! The leader's answers to users' requests and to workers.

use std::collections::HashSet;

use quorate_engine::{Answer, Command, CommandKind, Refusal, Reply, Request};
use quorate_model::{Name, Span};
use quorate_planner::Admission;
use quorate_protocol::{CLAIM_LEAD, Grant, LONGEST_WAIT, Poll, Update, Work, WorkerRejection};
use quorate_raft::{IncomingRequest, MembershipError, WriteError, codec};
use serde::Serialize;
use tokio::sync::oneshot;
use tracing::info;

use super::term::LeaderTerm;
use crate::server::cluster::PeerRequest;

impl LeaderTerm {
    pub async fn answer(&self, ask: PeerRequest, call: IncomingRequest) {
        let replica = self.cluster.replica();
        match ask {
            PeerRequest::Request { by, request } => respond(call, self.request(by, request).await),
            PeerRequest::Poll(poll) => respond(call, self.poll(poll).await),
            PeerRequest::Update(update) => respond(call, self.update(update).await),
            PeerRequest::Remove(name) => respond(call, membership(replica.remove(&name).await)),
            PeerRequest::Transfer(to) => {
                respond(call, membership(replica.transfer(to.as_deref()).await))
            }
            PeerRequest::Executors(_)
            | PeerRequest::ExecutorLog { .. }
            | PeerRequest::NodeStatus
            | PeerRequest::Output { .. } => call.decline(),
        }
    }

    async fn request(
        &self,
        by: Name,
        request: Request,
    ) -> Result<Result<Answer, Refusal>, WriteError> {
        if request.needs_disk_space()
            && let Err(refusal) = self.cluster.check_room()
        {
            return Ok(Err(refusal));
        }
        match self.write_request(by, request).await {
            Ok(Reply::Request(answer)) => Ok(answer),
            Ok(_) => Err(WriteError::Unknown),
            Err(error @ WriteError::TooLarge) => Ok(Err(Refusal::TooLarge(error.to_string()))),
            Err(error) => Err(error),
        }
    }

    /// A pause or an edit cannot hold back a call that has been claimed early. So it counts as made
    /// once that call's time has come, and is not answered before.
    async fn write_request(&self, by: Name, request: Request) -> Result<Reply, WriteError> {
        let affects_next_firing = request.affects_next_firing();
        let step = CommandKind::Request { by, request };
        if !affects_next_firing {
            return self.write(step).await;
        }
        let now = self.at_desk(|desk, _, now| now.wall + desk.planner.claimed_ahead(now))?;
        let reply = self
            .cluster
            .commit(&self.term, &Command { now, kind: step })
            .await?;
        // More may have been claimed while it was being committed.
        let ahead = self.at_desk(|desk, _, now| desk.planner.claimed_ahead(now));
        let ahead = ahead.unwrap_or(CLAIM_LEAD);
        if ahead > Span::ZERO {
            tokio::time::sleep(ahead.duration()).await;
        }
        Ok(reply)
    }

    pub async fn poll(&self, poll: Poll) -> Result<Result<Work, WorkerRejection>, WriteError> {
        let worker = match self.at_desk(|desk, state, now| desk.planner.admit(state, &poll, now))? {
            Admission::Known(worker) => worker,
            Admission::Refused(rejection) => return Ok(Err(rejection)),
            Admission::MustJoin => {
                let Poll {
                    caller,
                    profile,
                    draining,
                    ..
                } = poll.clone();
                if let Reply::Worker(Err(rejection)) = self
                    .write(CommandKind::Join {
                        caller,
                        profile,
                        draining,
                    })
                    .await?
                {
                    return Ok(Err(rejection));
                }
                info!(
                    "worker {} is {}",
                    poll.caller.worker,
                    if draining { "draining" } else { "up" }
                );
                match self
                    .at_desk(|desk, state, now| desk.planner.joined(state, &poll.caller, now))?
                {
                    Some(worker) => worker,
                    None => return Ok(Err(WorkerRejection::Replaced)),
                }
            }
        };
        let (sender, woken) = oneshot::channel();
        self.at_desk(|desk, state, _| {
            if desk.planner.has_news(state, worker) {
                desk.polls.remove(&worker);
                sender.send(()).ok();
            } else {
                desk.polls.insert(worker, sender);
            }
        })?;
        self.news.notify_one();
        // The answer renews the worker's lease, so it needs proof that this node still led after
        // the poll arrived. Getting that now keeps it out of the way of the next offer.
        let wait = tokio::time::timeout(poll.wait.min(LONGEST_WAIT).duration(), woken);
        match self
            .over
            .run_until_cancelled(async { tokio::join!(self.term.confirm(), wait) })
            .await
        {
            Some((Ok(()), Ok(Err(_superseded)))) => Ok(Ok(Work::default())),
            Some((Ok(()), _)) => {
                let work =
                    self.at_desk(|desk, state, now| desk.planner.take_work(state, worker, now))?;
                let clock = std::time::UNIX_EPOCH.elapsed().ok();
                Ok(Ok(Work { clock, ..work }))
            }
            Some((Err(_), _)) | None => Err(WriteError::NotLeader),
        }
    }

    pub async fn update(
        &self,
        mut update: Update,
    ) -> Result<Result<Vec<Grant>, WorkerRejection>, WriteError> {
        self.at_desk(|desk, state, now| desk.planner.heard(state, &mut update, now))?;
        let claims = update.claims.clone();
        let Reply::Worker(answer) = self.write(CommandKind::Update(update)).await? else {
            return Err(WriteError::Unknown);
        };
        if let Ok(grants) = &answer
            && grants.len() < claims.len()
        {
            let granted: HashSet<_> = grants.iter().map(|grant| grant.ticket).collect();
            let refused = claims
                .into_iter()
                .filter(|ticket| !granted.contains(ticket));
            self.at_desk(|desk, _, now| desk.planner.refused(refused, now))
                .ok();
            self.news.notify_one();
        }
        Ok(answer)
    }
}

/// A call that is dropped tells its asker that the outcome is unknown.
fn respond(call: IncomingRequest, answer: Result<impl Serialize, WriteError>) {
    match answer {
        Ok(answer) => call.answer(codec::encode(&answer).into()),
        Err(WriteError::NotLeader) => call.decline(),
        Err(WriteError::Unknown | WriteError::TooLarge) => drop(call),
    }
}

fn membership(result: Result<(), MembershipError>) -> Result<Result<(), Refusal>, WriteError> {
    match result {
        Ok(()) => Ok(Ok(())),
        Err(MembershipError::NotLeader) => Err(WriteError::NotLeader),
        Err(MembershipError::Unknown) => Err(WriteError::Unknown),
        Err(error @ MembershipError::UnknownName(_)) => {
            Ok(Err(Refusal::NotFound(error.to_string())))
        }
        Err(error) => Ok(Err(Refusal::Conflict(error.to_string()))),
    }
}
