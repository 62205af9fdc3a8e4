//! The driver's [`Link`] to the leader, over the HTTP API.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use quorate_api::wire::{self, ProblemCode, TicketText};
use quorate_client as client;
use quorate_model::{RunId, Span, Ticket};
use quorate_protocol::{Grant, Poll, Update, Work, WorkerRejection};
use serde_json::value::RawValue;
use tokio::sync::mpsc;

use super::nodes::{CALL_TIME, Nodes, incarnation};
use super::unsent::UnsentResults;
use super::uploads::Uploads;
use crate::driver::{InputsAnswer, Link, Unanswered};

/// A poll that takes this much longer than it asked to wait is on a silent connection.
const POLL_MARGIN: Duration = Duration::from_millis(1500);
/// How long to wait before sending again what the cluster has refused as wrong.
const REFUSED_PAUSE: Duration = Duration::from_secs(1);

pub(super) struct HttpLink {
    nodes: Arc<Nodes>,
    unsent: UnsentResults,
    uploads: Arc<Uploads>,
    /// The user for commands that name none.
    user: Option<String>,
    /// The cluster has answered this process at least once.
    joined: AtomicBool,
    refusals: mpsc::Sender<String>,
}

impl HttpLink {
    /// The future ends, with the reason, if the cluster refuses a worker that has never joined.
    pub(super) fn new(
        nodes: Arc<Nodes>,
        unsent: UnsentResults,
        uploads: Arc<Uploads>,
        user: Option<String>,
    ) -> (HttpLink, impl Future<Output = String>) {
        let (refusals, mut refused) = mpsc::channel(1);
        let link = HttpLink {
            nodes,
            unsent,
            uploads,
            user,
            joined: AtomicBool::new(false),
            refusals,
        };
        let refusal = async move {
            match refused.recv().await {
                Some(refusal) => refusal,
                None => std::future::pending().await,
            }
        };
        (link, refusal)
    }

    /// Sorts what the API said into an answer, a rejection, or no answer.
    async fn classify<T>(
        &self,
        answer: Result<T, client::Error>,
    ) -> Result<Result<T, WorkerRejection>, Unanswered> {
        let error = match answer {
            Ok(answer) => {
                self.joined.store(true, Relaxed);
                return Ok(Ok(answer));
            }
            Err(error) => error,
        };
        match error.problem().map(|problem| problem.code) {
            Some(ProblemCode::Replaced) => {
                self.uploads.forget_all();
                return Ok(Err(WorkerRejection::Replaced));
            }
            None | Some(ProblemCode::Conflict) => {}
            // Once it has joined it may have attempts, which a revoked token must not kill.
            Some(_) if self.joined.load(Relaxed) => tokio::time::sleep(REFUSED_PAUSE).await,
            Some(_) => drop(self.refusals.try_send(error.to_string())),
        }
        Err(Unanswered(error.to_string()))
    }
}

impl Link for HttpLink {
    const PATIENCE: Span = Span::seconds(30);

    async fn poll(&self, poll: Poll) -> Result<Result<Work, WorkerRejection>, Unanswered> {
        let body = wire::Poll {
            worker: poll.caller.worker.to_string(),
            incarnation: incarnation(&poll.caller),
            folder: Some(wire::Decimal(poll.profile.folder)),
            group: None,
            handlers: None,
            shell: Some(poll.profile.shell),
            labels: Some(poll.profile.labels.clone()),
            slots: poll.profile.slots,
            draining: Some(poll.draining),
            wait_ms: poll.wait.0,
        };
        let within = poll.wait.duration() + POLL_MARGIN;
        let answer = self.nodes.post::<wire::Work>("poll", &body, within).await;
        self.classify(answer.map(Work::from)).await
    }

    async fn update(
        &self,
        update: Update,
    ) -> Result<Result<Vec<Grant>, WorkerRejection>, Unanswered> {
        self.uploads.ended(&update);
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
        match &answer {
            Err(error) if !replaced(error) => self.unsent.save(body).await,
            _ => self.unsent.clear().await,
        }
        let grants = answer.map(|answer| {
            let commands = answer
                .grants
                .into_iter()
                .map(|grant| grant.into_command(self.user.as_deref()));
            let grants = Vec::from_iter(commands);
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
}
