//! Delivers the alerts that the state has queued, by e-mail, to a chat or to a webhook.
//!
//! Any node may send. It takes a destination's next message with one write, which leases the
//! message to it, sends it, and reports the result with a second write. So a message arrives at
//! least once, and is repeated only if its sender dies, or gets no answer, before the report.
//!
//! The leader gives the followers a head start. A follower then usually sends, and a change of
//! leader repeats nothing.

mod mail;
mod text;
mod webhook;

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, anyhow, ensure};
use quorate_api::document::check_notify_url;
use quorate_engine::{AlertMessage, DeliveryReport};
use quorate_model::{Destination, Format, Span, Value, limits};
use quorate_worker::secrets::Secrets;
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;
use tracing::{error, info, warn};

use crate::server::cluster::write::{self, ReportResult, Write};
use crate::server::cluster::{Cluster, ClusterError, wall_clock};

const POLL_INTERVAL: Duration = Duration::from_millis(250);
/// How long the leader leaves a due message to the followers.
const LEADER_DELAY: Span = Span::seconds(2);
/// Destinations that one node sends to at once.
const CONCURRENT_DELIVERIES: usize = 32;
/// A node that stops waits this long for the messages that it is sending.
const SHUTDOWN_GRACE: Duration = Duration::from_secs(5);
const ERROR_CHARACTERS: usize = 400;

pub(super) struct AlertSender {
    pub cluster: Cluster,
    pub secrets: Secrets,
    /// Where people open the console.
    pub console_url: String,
}

impl AlertSender {
    pub(super) async fn run(self, stop: CancellationToken) {
        let sender = Arc::new(self);
        let (mut deliveries, mut busy) = (JoinSet::new(), BTreeSet::new());
        loop {
            let mut changes = sender.cluster.changes();
            changes.mark_unchanged();
            let is_queue_empty = sender
                .cluster
                .peek(|state| state.alerts_due().next().is_none());
            if !is_queue_empty {
                for destination in sender.due(&busy) {
                    busy.insert(destination.clone());
                    deliveries.spawn(sender.clone().deliver(destination));
                }
            }
            let next_poll = async {
                sleep(POLL_INTERVAL).await;
                // Only a command can raise an alert.
                if is_queue_empty {
                    changes.changed().await.ok();
                }
            };
            tokio::select! {
                Some(Ok(destination)) = deliveries.join_next() => drop(busy.remove(&destination)),
                () = next_poll => {}
                () = stop.cancelled() => break,
            }
        }
        timeout(SHUTDOWN_GRACE, deliveries.join_all()).await.ok();
    }

    /// The destinations whose next message this node should send now.
    fn due(&self, busy: &BTreeSet<Arc<Destination>>) -> Vec<Arc<Destination>> {
        // Cloned so that the borrow ends here: `node_names` takes the same lock, and would deadlock
        // behind a waiting writer.
        let leader = self.cluster.replica().leader().borrow().clone();
        let due_by = match leader {
            None => return Vec::new(),
            Some(leader) if leader != self.cluster.name() => wall_clock(),
            Some(_) if self.cluster.node_names().len() == 1 => wall_clock(),
            Some(_) => wall_clock() - LEADER_DELAY,
        };
        self.cluster.peek(|state| {
            let due = state.alerts_due().take_while(|(time, _)| *time <= due_by);
            due.map(|(_, destination)| destination.clone())
                .filter(|destination| !busy.contains(destination))
                .take(CONCURRENT_DELIVERIES - busy.len())
                .collect()
        })
    }

    async fn deliver(self: Arc<Self>, destination: Arc<Destination>) -> Arc<Destination> {
        if self.send_next(&destination).await != Some(true) {
            // This node's copy or clock was off, or it cannot get through: let another have a turn.
            sleep(POLL_INTERVAL).await;
        }
        destination
    }

    /// Sends the destination's next message. Says whether it got through, or `None` if there was no
    /// message to take.
    async fn send_next(&self, destination: &Arc<Destination>) -> Option<bool> {
        let random = ring::rand::generate(&ring::rand::SystemRandom::new()).ok()?;
        let sender = u64::from_le_bytes(random.expose());
        let take = write::take_alert(destination.clone(), sender);
        let message = self.write_with_retry(take).await??;
        let sent = timeout(
            limits::ALERT_ATTEMPT.duration(),
            self.send(destination, &message),
        );
        let sent = sent
            .await
            .unwrap_or_else(|_| Err(anyhow!("no answer within {}", limits::ALERT_ATTEMPT)));
        let permanent = sent.as_ref().is_err_and(|error| {
            error.is::<webhook::Rejected>() || !self.is_still_named(destination, &message)
        });
        let error = sent.err().map(|error| {
            let text = format!("node {}: {error:#}", self.cluster.name());
            text.replace(char::is_control, " ")
                .chars()
                .take(ERROR_CHARACTERS)
                .collect::<String>()
        });
        let subject = text::subject(&message);
        match &error {
            None => info!("sent an alert: {subject}"),
            Some(error) => warn!("cannot send the alert \"{subject}\": {error}"),
        }
        let delivered = error.is_none();
        let report = DeliveryReport {
            destination: destination.clone(),
            message: message.id,
            sender,
            error,
            permanent,
        };
        if self.write_with_retry(write::report_alert(report)).await == Some(ReportResult::GivenUp) {
            error!("gave up on the alert \"{subject}\"");
        }
        Some(delivered)
    }

    /// Whether any job in the message still sends to the destination. If none does, retries stop.
    fn is_still_named(&self, destination: &Destination, message: &AlertMessage) -> bool {
        self.cluster.peek(|state| {
            let jobs = message
                .alerts
                .iter()
                .filter_map(|alert| state.job(alert.run.job));
            jobs.flat_map(|job| &job.spec().notify)
                .any(|notify| *notify.destination == *destination)
        })
    }

    /// Repeats a write until the leader answers it. Taking and reporting are both idempotent.
    async fn write_with_retry<A: Clone>(&self, write: Write<A>) -> Option<A> {
        loop {
            match self
                .cluster
                .write(&self.cluster.name().into(), write.clone())
                .await
            {
                Ok(answer) => return Some(answer),
                Err(ClusterError::Refused(_) | ClusterError::UnexpectedAnswer) => return None,
                Err(ClusterError::NoQuorum | ClusterError::OutcomeUnknown) => {
                    sleep(POLL_INTERVAL).await
                }
            }
        }
    }

    async fn send(&self, destination: &Destination, message: &AlertMessage) -> anyhow::Result<()> {
        let failing = self
            .cluster
            .peek(|state| state.alert_failure(destination).is_some());
        ensure!(
            !failing || self.is_still_named(destination, message),
            "its jobs no longer name this destination"
        );
        let url = check_notify_url(
            self.resolve(&destination.url).await?.trim(),
            destination.format,
        )
        .map_err(|message| anyhow!("the URL {message}"))?;
        let body = text::notification(&self.cluster.local(), message, &self.console_url)
            .context("the message is empty")?;
        let host = url.host_str().unwrap_or_default().to_owned();
        let key = match &destination.sign {
            Some(key) => Some(self.resolve(key).await?),
            None => None,
        };
        let sent = match destination.format {
            Format::Email => mail::send(&url, destination, message, text::with_output(&body)).await,
            format => {
                webhook::Post::new(url, format, key.as_deref(), &body, wall_clock())
                    .send(&message.id)
                    .await
            }
        };
        // Every reader of the job sees the error, and a host's name may be part of a credential.
        sent.map_err(|error| match error.is::<webhook::Rejected>() {
            true => error,
            false => anyhow!(format!("{error:#}").replace(&host, "(its host)")),
        })
    }

    async fn resolve(&self, value: &Value) -> anyhow::Result<String> {
        let (value, secrets) = (value.clone(), self.secrets.clone());
        let read = tokio::task::spawn_blocking(move || match value {
            Value::Plain(text) => Ok(text),
            Value::Secret(name) => secrets.read(&name),
        });
        Ok(read.await??)
    }
}
