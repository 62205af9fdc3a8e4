//! Delivers the alerts that the state has queued, by e-mail, to a chat or to a webhook.
//!
//! Any node may send. It takes a destination's next message with one write, which leases the
//! message to it, sends it, and reports the result with a second write. So a message arrives at
//! least once, and is repeated only if its sender dies, or gets no answer, before the report.
//!
//! The leader gives the followers a head start. A follower then usually sends, and a change of
//! leader repeats nothing. Messages are built and sent on a thread of their own, so that neither a
//! storm nor a slow resolver delays a firing.
//!
//! | File | Job |
//! |---|---|
//! | `slots` | Chooses the destinations to send to, in fair shares |
//! | `attempt` | Makes one attempt at a message |
//! | `text` | Puts a message into words |
//! | `webhook`, `answer` | Posts it, and judges the response |
//! | `mail`, `accounts` | Mails it, and keeps a wrong password from locking its account |
//! | `trial` | Tries destinations for whoever asks |
//! | `secrets` | Tells the cluster which secrets this node has |

mod accounts;
mod answer;
mod attempt;
mod mail;
mod secrets;
mod slots;
mod text;
mod trial;
mod webhook;

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use nix::sys::resource::{Resource, getrlimit};
use quorate_engine::DeliveryReport;
use quorate_model::{Destination, Key, Span, Time, limits};
use tokio::runtime::{self, Handle};
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
use tracing::{error, info, warn};

pub(super) use self::attempt::Transport;
use self::slots::{Claim, Slots};
use crate::server::cluster::write::{self, ReportResult, Write};
use crate::server::cluster::{Cluster, ClusterError, wall_clock};

const POLL_INTERVAL: Duration = Duration::from_millis(250);
/// How long the leader leaves a due message to the followers.
const LEADER_DELAY: Span = Span::seconds(2);
/// A node that stops waits this long for the messages that it is sending.
const SHUTDOWN_GRACE: Duration = Duration::from_secs(5);
/// The least time between two log lines about a lack of slots.
const CROWDING_LOG_INTERVAL: Duration = Duration::from_secs(10);

pub(super) struct AlertSender {
    pub cluster: Cluster,
    pub secrets_dir: PathBuf,
    pub transport: Arc<Transport>,
}

#[derive(Clone)]
struct Dispatcher {
    cluster: Cluster,
    transport: Arc<Transport>,
    /// The thread that builds and sends messages.
    runtime: Handle,
    stop: CancellationToken,
}

impl AlertSender {
    pub(super) async fn run(self, stop: CancellationToken) {
        let finished = CancellationToken::new();
        let _end_thread = finished.clone().drop_guard();
        let runtime = match start_thread(finished) {
            Ok(runtime) => runtime,
            Err(error) => return error!("this node cannot send alerts: {error}"),
        };
        let dispatcher = Dispatcher {
            cluster: self.cluster.clone(),
            transport: self.transport,
            runtime,
            stop: stop.clone(),
        };
        let deliveries = TaskTracker::new();
        tokio::select! {
            () = dispatcher.dispatch(&deliveries) => {}
            () = secrets::keep_listed(&self.cluster, self.secrets_dir) => {}
            () = stop.cancelled() => {}
        }
        deliveries.close();
        timeout(SHUTDOWN_GRACE, deliveries.wait()).await.ok();
    }
}

fn start_thread(finished: CancellationToken) -> std::io::Result<Handle> {
    let runtime = runtime::Builder::new_current_thread()
        .enable_all()
        .build()?;
    let handle = runtime.handle().clone();
    let thread = std::thread::Builder::new().name("alerts".into());
    thread.spawn(move || {
        runtime.block_on(finished.cancelled());
        runtime.shutdown_background();
    })?;
    Ok(handle)
}

impl Dispatcher {
    async fn dispatch(&self, deliveries: &TaskTracker) {
        let mut claims = Vec::<Arc<Claim>>::new();
        let mut next_crowding_log = Instant::now();
        loop {
            let mut changes = self.cluster.changes();
            changes.mark_unchanged();
            let first_due = (self.cluster).peek(|state| state.alerts_due().next().map(|it| it.0));
            claims.retain(|claim| !claim.is_released());
            if let Some(due_by) = self.due_by()
                && first_due.is_some_and(|time| time <= due_by)
                && let Some(choice) = self.choose(claims.clone(), due_by).await
            {
                for (destination, job) in choice.chosen {
                    let claim = Arc::new(Claim::new(destination, job));
                    claims.push(claim.clone());
                    deliveries.spawn(self.clone().deliver(claim));
                }
                if let Some(crowding) = choice.crowding
                    && Instant::now() >= next_crowding_log
                {
                    warn!("{crowding}");
                    next_crowding_log = Instant::now() + CROWDING_LOG_INTERVAL;
                }
            }
            sleep(POLL_INTERVAL).await;
            // Only a command can raise an alert.
            if first_due.is_none() {
                changes.changed().await.ok();
            }
        }
    }

    /// This node sends the messages that were due by then. `None` while there is no leader.
    fn due_by(&self) -> Option<Time> {
        // Cloned so that the borrow ends here: `node_names` takes the same lock, and would deadlock
        // behind a waiting writer.
        let leader = self.cluster.replica().leader().borrow().clone()?;
        match leader == self.cluster.name() && self.cluster.node_names().len() > 1 {
            true => Some(wall_clock() - LEADER_DELAY),
            false => Some(wall_clock()),
        }
    }

    /// This looks at every destination that is due, so it keeps off the node's own thread.
    async fn choose(&self, claims: Vec<Arc<Claim>>, due_by: Time) -> Option<slots::Choice> {
        let cluster = self.cluster.clone();
        let choosing = self.runtime.spawn(async move {
            let starting = claims.iter().filter(|claim| claim.is_starting());
            let starting = BTreeSet::from_iter(starting.map(|claim| &claim.destination));
            let state = cluster.local();
            let due = state.alerts_due_by(due_by);
            let due: Vec<(&Arc<Destination>, &Key)> =
                due.filter(|(to, _)| !starting.contains(to)).collect();
            Slots::new(slot_count(), &claims).choose(&due)
        });
        choosing.await.ok()
    }

    /// Sends the destination's messages for as long as they get through and more are due.
    async fn deliver(self, claim: Arc<Claim>) {
        let _release = claim.release_on_drop();
        let more_wait = || (self.cluster).peek(|it| it.has_waiting_alerts(&claim.destination));
        while self.send_next(&claim).await == Some(true) && more_wait() && !self.stop.is_cancelled()
        {
        }
    }

    /// Sends the destination's next message. Says whether it got through, or `None` if there was no
    /// message to take.
    async fn send_next(&self, claim: &Arc<Claim>) -> Option<bool> {
        let random = ring::rand::generate(&ring::rand::SystemRandom::new()).ok()?;
        let sender = u64::from_le_bytes(random.expose());
        let destination = claim.destination.clone();
        let take = write::take_alert(destination.clone(), sender);
        let message = self.write_with_retry(take).await??;
        let (id, subject) = (message.id.clone(), text::subject(&message));
        let attempt = self.transport.clone().attempt(claim.clone(), message);
        let failure = self.runtime.spawn(attempt).await.ok()?.err();
        match &failure {
            None => info!("sent an alert: {subject}"),
            Some(failure) => warn!("cannot send the alert \"{subject}\": {}", failure.error),
        }
        let delivered = failure.is_none();
        let report = DeliveryReport {
            destination,
            message: id,
            sender,
            failure,
        };
        if self.write_with_retry(write::report_alert(report)).await == Some(ReportResult::GivenUp) {
            error!("gave up on the alert \"{subject}\"");
        }
        Some(delivered)
    }

    /// Repeats a write until the leader answers it. Taking and reporting are both idempotent.
    async fn write_with_retry<A: Clone>(&self, write: Write<A>) -> Option<A> {
        let node = self.cluster.name().into();
        loop {
            match self.cluster.write(&node, write.clone()).await {
                Ok(answer) => return Some(answer),
                Err(ClusterError::Refused(_) | ClusterError::UnexpectedAnswer) => return None,
                Err(ClusterError::NoQuorum | ClusterError::OutcomeUnknown) => {
                    sleep(POLL_INTERVAL).await
                }
            }
        }
    }
}

/// Each send holds a connection, and most file descriptors are for the API and the attempts.
fn slot_count() -> usize {
    getrlimit(Resource::RLIMIT_NOFILE).map_or(limits::ALERT_SLOTS, |(soft, _)| {
        (soft / 8).min(limits::ALERT_SLOTS as u64) as usize
    })
}
