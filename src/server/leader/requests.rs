//! The leader's answers to users' requests and to workers.

use std::time::{Duration, Instant};

use quorate_engine::{Answer, Command, CommandKind, Refusal, Reply, Request};
use quorate_model::{Name, Span};
use quorate_planner::{AcceptedPoll, Admission, FiringChange};
use quorate_protocol::{Grant, Poll, Update, Work, WorkerRejection};
use quorate_raft::{IncomingRequest, MembershipError, WriteError, codec};
use serde::Serialize;
use tokio::sync::oneshot;
use tokio::task::spawn_blocking;
use tracing::info;

use super::term::{LeaderTerm, wake};
use crate::server::cluster::PeerRequest;

/// A bulk request that took longer was held up by something else, such as an election.
const LONGEST_BULK: Duration = Duration::from_millis(150);
const BULK_RECHECK: Duration = Duration::from_millis(2);

impl LeaderTerm {
    pub(super) async fn answer(&self, request: PeerRequest, call: IncomingRequest) {
        let replica = self.cluster.replica();
        match request {
            PeerRequest::Request { by, request } => respond(call, self.request(by, request).await),
            PeerRequest::Poll(poll) => respond(call, self.poll(poll).await),
            PeerRequest::Update(update) => respond(call, self.update(update).await),
            PeerRequest::Remove(name) => respond(call, membership(replica.remove(&name).await)),
            PeerRequest::Transfer(to) => {
                respond(call, membership(replica.transfer(to.as_deref()).await))
            }
            PeerRequest::Executors(_)
            | PeerRequest::ExecutorLog { .. }
            | PeerRequest::KeepOutput { .. }
            | PeerRequest::NodeStatus
            | PeerRequest::Output { .. } => call.decline(),
        }
    }

    async fn request(
        &self,
        by: Name,
        mut request: Request,
    ) -> Result<Result<Answer, Refusal>, WriteError> {
        // A firing waits for whatever is ahead of it in the log, so that is one long request at most.
        let mut turn = match self.cluster.peek(|state| state.is_slow_to_apply(&request)) {
            true => Some(self.bulk_turn.lock().await),
            false => None,
        };
        if request.needs_disk_space() {
            if let Err(refusal) = self.cluster.check_room() {
                return Ok(Err(refusal));
            }
            self.cluster.await_checkpoints().await?;
        }
        if let Some(last) = &turn {
            let state = self.cluster.local();
            let marking = spawn_blocking(move || {
                state.mark_new_timers(&mut request);
                request
            });
            request = marking.await.map_err(|_| WriteError::NotLeader)?;
            self.yield_to_firing(**last).await?;
        }
        let began = Instant::now();
        let written = self.write_request(by, request).await;
        if let Some(last) = &mut turn {
            **last = began.elapsed().min(LONGEST_BULK);
        }
        match written {
            Ok(Reply::Request(answer)) => Ok(answer),
            Ok(_) => Err(WriteError::Unknown),
            Err(error @ WriteError::TooLarge) => Ok(Err(Refusal::TooLarge(error.to_string()))),
            Err(error) => Err(error),
        }
    }

    /// Waits until a request that takes this long would hold up no start. A cluster that never stops
    /// firing has no such time, and then gives bulk requests a third of its own.
    async fn yield_to_firing(&self, takes: Duration) -> Result<(), WriteError> {
        let (patience, span) = (Instant::now() + 2 * takes, Span(takes.as_millis() as u64));
        while Instant::now() < patience
            && self.with_planner(|planner, _, now| planner.offers_within(span, now))?
        {
            tokio::time::sleep(BULK_RECHECK).await;
        }
        Ok(())
    }

    async fn write_request(&self, by: Name, request: Request) -> Result<Reply, WriteError> {
        let change = FiringChange::of(&request);
        let kind = CommandKind::Request { by, request };
        let Some(change) = change else {
            return self.write(kind).await;
        };
        let now = self.with_planner(|planner, _, now| planner.effective_time(change, now))?;
        let reply = self
            .cluster
            .commit(&self.term, &Command { now, kind })
            .await?;
        let delay = self.with_planner(|planner, _, now| planner.answer_delay(change, now));
        let delay = delay.unwrap_or(FiringChange::LONGEST_DELAY);
        if delay > Span::ZERO {
            tokio::time::sleep(delay.duration()).await;
        }
        Ok(reply)
    }

    async fn admit(
        &self,
        poll: &Poll,
    ) -> Result<Result<AcceptedPoll, WorkerRejection>, WriteError> {
        match self.with_planner(|planner, state, now| planner.poll_arrived(state, poll, now))? {
            Admission::Accepted(accepted) => Ok(Ok(accepted)),
            Admission::Refused(rejection) => Ok(Err(rejection)),
            Admission::MustJoin(join) => {
                let reply = self.write(join).await?;
                if !matches!(reply, Reply::Worker(Err(_))) {
                    let status = if poll.draining { "draining" } else { "up" };
                    info!("worker {} is {status}", poll.caller.worker);
                }
                self.with_planner(|planner, state, now| {
                    planner.join_applied(state, poll, reply, now)
                })
            }
        }
    }

    pub(crate) async fn poll(
        &self,
        poll: Poll,
    ) -> Result<Result<Work, WorkerRejection>, WriteError> {
        let AcceptedPoll { worker, wait } = match self.admit(&poll).await? {
            Ok(accepted) => accepted,
            Err(rejection) => return Ok(Err(rejection)),
        };
        let (waker, woken) = oneshot::channel();
        let held =
            self.with_planner(|planner, state, _| planner.hold_poll(state, worker, waker))?;
        drop(held.superseded);
        if let Some(ready) = held.ready {
            wake(ready);
        }
        self.tick_needed.notify_one();
        // The answer renews the worker's lease, so it needs proof that this node still led after
        // the poll arrived. Getting that now keeps it out of the way of the next offer.
        let wait = tokio::time::timeout(wait.duration(), woken);
        match self
            .over
            .run_until_cancelled(async { tokio::join!(self.term.confirm(), wait) })
            .await
        {
            Some((Ok(()), Ok(Err(_superseded)))) => Ok(Ok(Work::default())),
            Some((Ok(()), _)) => {
                let work =
                    self.with_planner(|planner, state, now| planner.take_work(state, worker, now))?;
                let clock = std::time::UNIX_EPOCH.elapsed().ok();
                Ok(Ok(Work { clock, ..work }))
            }
            Some((Err(_), _)) | None => Err(WriteError::NotLeader),
        }
    }

    pub(crate) async fn update(
        &self,
        mut update: Update,
    ) -> Result<Result<Vec<Grant>, WorkerRejection>, WriteError> {
        let claims = self
            .with_planner(|planner, state, now| planner.update_arrived(state, &mut update, now))?;
        let Reply::Worker(answer) = self.write(CommandKind::Update(update)).await? else {
            return Err(WriteError::Unknown);
        };
        if let Some(refused) = claims.refused(&answer) {
            self.with_planner(|planner, _, now| planner.claims_refused(refused, now))
                .ok();
            self.tick_needed.notify_one();
        }
        Ok(answer)
    }
}

/// A call that is dropped tells the caller that the outcome is unknown.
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
