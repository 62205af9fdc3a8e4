//! The driver's [`Link`] to the leader, over the HTTP API.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use quorate_api::document::JobDoc;
use quorate_api::wire::{self, ProblemCode, TicketText};
use quorate_client as client;
use quorate_model::{RunId, Span, Ticket};
use quorate_protocol::session::Backlog;
use quorate_protocol::{Caller, Grant, Poll, Update, Work, WorkerRejection};
use serde_json::value::RawValue;
use tokio::sync::{SetOnce, watch};
use tracing::warn;

use super::nodes::{CALL_TIME, Nodes, incarnation};
use super::unsent::UnsentResults;
use super::uploads::{OutputSource, Uploads};
use crate::driver::{Finished, InputsAnswer, Link, Unanswered};

/// A poll that takes this much longer than it asked to wait is on a silent connection.
const POLL_MARGIN: Duration = Duration::from_millis(1500);
/// How long to wait before sending again what the cluster has refused as wrong.
const REFUSED_PAUSE: Duration = Duration::from_secs(1);
/// How long output gets to reach the cluster, once the last result has.
const FINAL_UPLOAD_TIME: Duration = Duration::from_secs(20);

pub struct HttpLink<S> {
    nodes: Nodes,
    uploads: Uploads<S>,
    /// `None` for a worker that has no folder.
    pub(super) unsent: Option<UnsentResults>,
    /// The user for commands that name none.
    pub(super) user: Option<String>,
    joined: watch::Sender<Option<Caller>>,
    is_leaving: AtomicBool,
    unanswered: watch::Sender<usize>,
    /// Set if the cluster refuses a worker that has never joined.
    refusal: SetOnce<wire::Problem>,
}

impl<S: OutputSource> HttpLink<S> {
    pub fn new(nodes: Nodes, outputs: Arc<S>) -> HttpLink<S> {
        HttpLink {
            nodes,
            uploads: Uploads::new(outputs),
            unsent: None,
            user: None,
            joined: watch::Sender::default(),
            is_leaving: false.into(),
            unanswered: watch::Sender::default(),
            refusal: SetOnce::new(),
        }
    }

    /// Uploads output beside `work`, which drives this link, and then what is left of it. It fails if
    /// the cluster refuses the worker before it has ever joined.
    pub async fn upload_during<T>(
        &self,
        work: impl Future<Output = T>,
    ) -> Result<T, wire::Problem> {
        let worked = tokio::select! {
            worked = work => worked,
            never = self.uploads.keep_sending(&self.nodes) => match never {},
            refusal = self.refusal.wait() => return Err(refusal.clone()),
        };
        let rest = tokio::time::timeout(FINAL_UPLOAD_TIME, self.uploads.finish(&self.nodes));
        if rest.await.is_err() {
            warn!("stopping with output that no node has taken");
        }
        Ok(worked)
    }

    /// The latest incarnation that has had a poll answered.
    pub fn joined(&self) -> watch::Receiver<Option<Caller>> {
        self.joined.subscribe()
    }

    /// How many attempts the last update spoke of, unless the cluster has taken it.
    pub fn unanswered(&self) -> watch::Receiver<usize> {
        self.unanswered.subscribe()
    }

    /// Declares jobs, all or none, at the node in use.
    pub async fn declare(&self, caller: &Caller, jobs: Vec<JobDoc>) -> Result<(), client::Error> {
        let body = wire::Declare {
            worker: caller.worker.to_string(),
            incarnation: incarnation(caller),
            jobs,
        };
        let declared = (self.nodes).post::<wire::Declared>("declare", &body, CALL_TIME);
        declared.await.map(drop)
    }

    /// Sorts what the API said into an answer, a rejection, or no answer.
    async fn classify<T>(
        &self,
        answer: Result<T, client::Error>,
    ) -> Result<Result<T, WorkerRejection>, Unanswered> {
        let error = match answer {
            Ok(answer) => return Ok(Ok(answer)),
            Err(error) => error,
        };
        let has_joined = self.joined.borrow().is_some();
        match error.problem() {
            Some(problem) if problem.code == ProblemCode::Replaced => {
                self.uploads.replaced();
                return Ok(Err(WorkerRejection::Replaced));
            }
            Some(problem)
                if matches!(problem.code, ProblemCode::Conflict | ProblemCode::Timeout) => {}
            // Once it has joined it may have attempts, which a revoked token must not kill.
            Some(_) if has_joined => tokio::time::sleep(REFUSED_PAUSE).await,
            Some(problem) => drop(self.refusal.set(problem.clone())),
            None => {}
        }
        Err(Unanswered(error.to_string()))
    }
}

impl<S: OutputSource> Link for HttpLink<S> {
    const PATIENCE: Span = Span::seconds(30);

    async fn poll(&self, poll: Poll) -> Result<Result<Work, WorkerRejection>, Unanswered> {
        let joined = Some(poll.caller.clone());
        let has_joined = *self.joined.borrow() == joined;
        let handlers = poll.profile.handlers.iter();
        let body = wire::Poll {
            worker: poll.caller.worker.to_string(),
            incarnation: incarnation(&poll.caller),
            folder: Some(wire::Decimal(poll.profile.folder)),
            group: poll.profile.group.as_deref().map(String::from),
            handlers: Some(handlers.map(|name| name.to_string()).collect()),
            shell: Some(poll.profile.shell),
            labels: Some(poll.profile.labels.clone()),
            one_namespace: poll.profile.group.is_some(),
            slots: poll.profile.slots,
            draining: Some(poll.draining),
            // Declaring and leaving both wait for the first answer.
            wait_ms: if has_joined { poll.wait.0 } else { 0 },
        };
        let within = poll.wait.duration() + POLL_MARGIN;
        let answer = self.nodes.post::<wire::Work>("poll", &body, within).await;
        if answer.is_ok() && !has_joined {
            self.joined.send_replace(joined);
        }
        // A poll that the final update has overtaken is told that it was replaced, which is untrue.
        if self.is_leaving.load(Relaxed) {
            return Err(Unanswered("the worker is leaving".into()));
        }
        self.classify(answer.map(Work::from)).await
    }

    async fn update(
        &self,
        update: Update,
    ) -> Result<Result<Vec<Grant>, WorkerRejection>, Unanswered> {
        self.unanswered
            .send_replace(update.reports.len() + update.disowned.len() + update.claims.len());
        if update.leaving {
            self.is_leaving.store(true, Relaxed);
            // If this overtook the first poll, that would register a worker which never leaves. The
            // session's patience bounds the wait.
            let has_joined = |joined: &Option<Caller>| joined.as_ref() == Some(&update.caller);
            drop(self.joined().wait_for(has_joined).await);
        }
        self.uploads.reported(&update);
        let texts = |tickets: Vec<Ticket>| Some(tickets.into_iter().map(TicketText).collect());
        let body = wire::Update {
            worker: update.caller.worker.to_string(),
            incarnation: incarnation(&update.caller),
            sequence: update.sequence,
            reports: Some(update.reports.into_iter().map(Into::into).collect()),
            disowned: texts(update.disowned),
            claims: texts(update.claims),
            leaving: Some(update.leaving),
        };
        let answer = self
            .nodes
            .post::<wire::Grants>("update", &body, CALL_TIME)
            .await;
        let replaced = |error: &client::Error| {
            error
                .problem()
                .is_some_and(|problem| problem.code == ProblemCode::Replaced)
        };
        match (&self.unsent, &answer) {
            (Some(unsent), Err(error)) if !replaced(error) => unsent.save(body).await,
            (Some(unsent), _) => unsent.clear().await,
            (None, _) => {}
        }
        let grants = answer.map(|answer| {
            self.unanswered.send_replace(0);
            let decode = |grant: wire::Grant| grant.decode(self.user.as_deref());
            let grants = Vec::from_iter(answer.grants.into_iter().map(decode));
            self.uploads.granted(&update.caller, &grants);
            grants
        });
        self.classify(grants).await
    }

    async fn inputs(&self, run: RunId) -> InputsAnswer {
        let run = run.to_string();
        let body = wire::InputsRequest { run };
        let is_final =
            |problem: &wire::Problem| problem.status < 500 && problem.code != ProblemCode::Busy;
        match self.nodes.fetch::<Box<RawValue>>("inputs", &body).await {
            Ok(json) => Ok(Ok(Box::<str>::from(json).into())),
            Err(error) if error.problem().is_some_and(is_final) => Ok(Err(error.to_string())),
            Err(error) => Err(Unanswered(error.to_string())),
        }
    }

    fn finished(&self, (ticket, outcome): &Finished) {
        if let Some(outcome) = outcome {
            self.uploads.ended(ticket, outcome);
        }
    }

    fn backlog(&self) -> Backlog {
        self.uploads.backlog()
    }

    async fn backlog_shrunk(&self) {
        self.uploads.shrunk.notified().await;
    }
}
