//! The loop that joins a [`WorkerSession`] to a [`Link`] and to a [`Runner`].
//!
//! The session makes every decision. Nothing in the loop here waits for a disk, a process or a
//! server, so the next poll always follows its answer at once.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use anyhow::anyhow;
use futures_util::FutureExt;
use futures_util::future::Fuse;
use quorate_model::{Key, Name, Profile, RunId, Span, Ticket, Time};
use quorate_protocol::session::{Answer, Backlog, Command, PATIENCE_WITH_RESULTS, WorkerSession};
use quorate_protocol::{Caller, Grant, Poll, Update, Work, WorkerRejection};
use tokio_util::sync::CancellationToken;
use tracing::{info, warn};

use crate::action::{Actions, CallbackUrls};
pub use crate::attempt::{Finished, INTERRUPTED};
use crate::clock;
use crate::drain_log::DrainLog;
pub use crate::drain_log::describe as describe_running;
pub use crate::inputs::{InputsAnswer, InputsSource};
use crate::output::OutputStore;
use crate::secrets::Secrets;

/// An outage shorter than this is an election or a restart, and not worth a line in the log.
const QUIET_OUTAGE: Span = Span::seconds(3);

/// The way to the leader. It finds the leader itself, and gives up on a request by its own deadline.
pub trait Link: Send + Sync + 'static {
    /// How long a drained worker goes on trying to deliver its results over this link.
    const PATIENCE: Span = PATIENCE_WITH_RESULTS;

    fn poll(
        &self,
        poll: Poll,
    ) -> impl Future<Output = Result<Result<Work, WorkerRejection>, Unanswered>> + Send;

    fn update(
        &self,
        update: Update,
    ) -> impl Future<Output = Result<Result<Vec<Grant>, WorkerRejection>, Unanswered>> + Send;

    fn inputs(&self, run: RunId) -> impl Future<Output = InputsAnswer> + Send;

    /// Hears of an attempt's end before its slot can be claimed again. Only a link that uploads output
    /// needs this and the next two.
    fn finished(&self, _attempt: &Finished) {}

    fn backlog(&self) -> Backlog {
        Backlog::default()
    }

    /// Waits until the backlog may have shrunk. Safe to cancel.
    fn backlog_shrunk(&self) -> impl Future<Output = ()> + Send {
        std::future::pending()
    }
}

/// Runs a worker's attempts. Each that is started comes back once through [`Runner::finished`].
pub trait Runner {
    /// This must never wait.
    fn carry_out(&mut self, command: Command);

    /// Records that the leader's wall clock has passed this time since the Unix epoch. Only attempts
    /// that were claimed early need it.
    fn set_leader_time(&mut self, _time: Duration) {}

    /// Waits for an attempt to finish, and adds all that have to `batch`. Safe to cancel.
    fn finished(&mut self, batch: &mut Vec<Finished>) -> impl Future<Output = ()> + Send;

    /// The attempts that have not come back yet, with their jobs.
    fn running(&self) -> impl Iterator<Item = (&Ticket, &Key)>;
}

/// Why a request got no answer. It may still have taken effect.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{0}")]
pub struct Unanswered(pub String);

pub struct Options {
    pub name: Name,
    pub profile: Profile,
    /// How long attempts get to finish once the worker is stopped. `None` waits for them all.
    pub drain: Option<Span>,
    pub outputs: Arc<OutputStore>,
    pub secrets: Secrets,
    pub callback_urls: Option<CallbackUrls>,
}

/// Runs commands and HTTP calls until `stop`, then drains. Dropping the future kills every attempt.
/// Like [`drive`], it gives the updates that are left.
pub async fn run(
    link: Arc<impl Link>,
    options: Options,
    stop: CancellationToken,
) -> anyhow::Result<Vec<Update>> {
    let Options {
        name,
        profile,
        drain,
        outputs,
        secrets,
        callback_urls,
    } = options;
    let inputs = inputs_source(link.clone());
    let mut actions = Actions::open(
        name.clone(),
        profile.shell,
        outputs,
        secrets,
        inputs,
        callback_urls,
    )
    .await?;
    let unsent = drive(&*link, &mut actions, name, profile, drain, stop).await?;
    actions.close().await;
    Ok(unsent)
}

/// Works until `stop`, then drains. Gives the updates whose results no leader has acknowledged.
pub async fn drive<L: Link>(
    link: &L,
    runner: &mut impl Runner,
    name: Name,
    profile: Profile,
    drain: Option<Span>,
    stop: CancellationToken,
) -> anyhow::Result<Vec<Update>> {
    let caller = Caller {
        worker: name,
        incarnation: random_number()?,
    };
    let drain_time = drain.unwrap_or(Span(u64::MAX));
    let mut session =
        WorkerSession::new(caller, Arc::new(profile), drain_time).with_patience(L::PATIENCE);
    let mut outages = OutageLog::default();
    let mut drain_log = DrainLog::new(drain);
    let mut poll = pin!(Fuse::terminated());
    let mut update = pin!(Fuse::terminated());
    let mut stopped = pin!(stop.cancelled().fuse());
    let mut finished = Vec::new();
    loop {
        let now = clock::now();
        session.set_backlog(link.backlog());
        if let Some(request) = session.poll(now) {
            poll.set(link.poll(request).fuse());
        }
        if let Some(request) = session.update(now) {
            update.set(link.update(request).fuse());
        }
        for command in session.commands() {
            runner.carry_out(command);
        }
        drain_log.tick(now, runner);
        if session.is_done() {
            break;
        }
        outages.leaving = stop.is_cancelled() && session.running() == 0;
        tokio::select! {
            answer = &mut poll => {
                if let Ok(Ok(Work { clock: Some(time), .. })) = answer {
                    runner.set_leader_time(time);
                }
                session.polled(outages.record(answer), clock::now());
            }
            answer = &mut update => session.updated(outages.record(answer), clock::now()),
            () = runner.finished(&mut finished) => {
                for attempt in finished.drain(..) {
                    link.finished(&attempt);
                    session.finished(attempt.0, attempt.1);
                }
            }
            () = link.backlog_shrunk() => {}
            () = clock::sleep_towards(session.deadline().unwrap_or(Time::MAX)) => {}
            () = &mut stopped => {
                poll.set(Fuse::terminated());
                let now = clock::now();
                session.drain(now);
                drain_log.begin(now);
            }
        }
        // A link that answers without waiting must not keep the attempts from their turn.
        tokio::task::consume_budget().await;
    }
    let unsent = session.into_unsent();
    for (ticket, outcome) in unsent.iter().flat_map(|update| &update.reports) {
        warn!(
            run = %ticket.run,
            shard = ticket.shard,
            attempt = ticket.attempt,
            verdict = ?outcome.verdict,
            code = ?outcome.code,
            "stopping with a result that no leader has acknowledged"
        );
    }
    Ok(unsent)
}

fn inputs_source(link: Arc<impl Link>) -> InputsSource {
    Box::new(move |run| {
        let link = link.clone();
        async move { link.inputs(run).await }.boxed()
    })
}

pub fn random_number() -> anyhow::Result<u64> {
    ring::rand::generate(&ring::rand::SystemRandom::new())
        .map(|random| u64::from_le_bytes(random.expose()))
        .map_err(|_| anyhow!("the system gave no random numbers"))
}

/// Logs once when the leader has been out of reach for a while, and once when it is back.
#[derive(Default)]
struct OutageLog {
    since: Option<Time>,
    logged: bool,
    leaving: bool,
}

impl OutageLog {
    fn record<T>(&mut self, answer: Result<Result<T, WorkerRejection>, Unanswered>) -> Answer<T> {
        match &answer {
            Ok(Ok(_)) => {
                if std::mem::take(self).logged {
                    info!("the worker is in touch with the leader");
                }
            }
            // A poll may reach the leader after the worker's final update.
            Ok(Err(WorkerRejection::Replaced)) if self.leaving => {}
            Ok(Err(rejection @ WorkerRejection::Replaced)) => {
                warn!("{rejection}; ending its attempts")
            }
            Ok(Err(rejection)) => self.failed(rejection),
            Err(unanswered) => self.failed(unanswered),
        }
        answer.ok()
    }

    fn failed(&mut self, cause: &dyn std::fmt::Display) {
        let now = clock::now();
        if now - *self.since.get_or_insert(now) >= QUIET_OUTAGE && !self.logged {
            self.logged = true;
            warn!("the worker can take no work, and keeps trying: {cause}");
        }
    }
}
