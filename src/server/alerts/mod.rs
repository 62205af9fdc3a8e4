//! Delivers the alerts that the state has queued. Every node does, but the leader holds back.
//!
//! A message arrives at least once. It is repeated only if its sender dies, or gets no answer,
//! between sending it and saying so. Since a follower sends it, the leader's death repeats nothing.

mod mail;
mod post;
mod words;

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, anyhow, ensure};
use quorate_api::document::check_notify_url;
use quorate_engine::{AlertMessage, Answer, DeliveryReport, Request};
use quorate_model::{Destination, Format, Span, Value, limits};
use quorate_worker::secrets::Secrets;
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;
use tracing::{error, info, warn};

use crate::server::cluster::{Cluster, ClusterError, wall_clock};

const LOOK_AGAIN: Duration = Duration::from_millis(250);
const LEADER_WAITS: Span = Span::seconds(2);
/// Destinations that one node sends to at once.
const AT_ONCE: usize = 32;
/// A node that stops waits this long for the messages that it is sending.
const LAST_CALL: Duration = Duration::from_secs(5);
const ERROR_CHARACTERS: usize = 400;

pub struct Courier {
    pub cluster: Cluster,
    pub secrets: Secrets,
    /// Where people open the console.
    pub console_url: String,
}

impl Courier {
    pub async fn run(self, stop: CancellationToken) {
        let courier = Arc::new(self);
        let (mut errands, mut busy) = (JoinSet::new(), BTreeSet::new());
        loop {
            for destination in courier.due(&busy) {
                busy.insert(destination.clone());
                errands.spawn(courier.clone().errand(destination));
            }
            let mut changes = courier.cluster.changes();
            changes.mark_unchanged();
            let none = courier
                .cluster
                .peek(|state| state.alerts_due().next().is_none());
            let time_to_look = async {
                sleep(LOOK_AGAIN).await;
                // Only a command can raise an alert.
                if none {
                    changes.changed().await.ok();
                }
            };
            tokio::select! {
                Some(Ok(destination)) = errands.join_next() => drop(busy.remove(&destination)),
                () = time_to_look => {}
                () = stop.cancelled() => break,
            }
        }
        timeout(LAST_CALL, errands.join_all()).await.ok();
    }

    fn due(&self, busy: &BTreeSet<Arc<Destination>>) -> Vec<Arc<Destination>> {
        if self
            .cluster
            .peek(|state| state.alerts_due().next().is_none())
        {
            return Vec::new();
        }
        // Not borrowed across the match: the status reads the same lock, and a writer may wait between.
        let leader = self.cluster.replica().leader().borrow().clone();
        let by = match leader {
            None => return Vec::new(),
            Some(leader) if leader != self.cluster.name() => wall_clock(),
            Some(_) if self.cluster.node_names().len() == 1 => wall_clock(),
            Some(_) => wall_clock() - LEADER_WAITS,
        };
        self.cluster.peek(|state| {
            let due = state.alerts_due().take_while(|(time, _)| *time <= by);
            due.map(|(_, destination)| destination.clone())
                .filter(|destination| !busy.contains(destination))
                .take(AT_ONCE - busy.len())
                .collect()
        })
    }

    async fn errand(self: Arc<Self>, destination: Arc<Destination>) -> Arc<Destination> {
        if self.carry(&destination).await != Some(true) {
            // This node's copy or clock was off, or it cannot get through: let another have a turn.
            sleep(LOOK_AGAIN).await;
        }
        destination
    }

    /// Whether it got through, or `None` if there was no message to take.
    async fn carry(&self, destination: &Arc<Destination>) -> Option<bool> {
        let random = ring::rand::generate(&ring::rand::SystemRandom::new()).ok()?;
        let courier = u64::from_le_bytes(random.expose());
        let take = Request::TakeAlert {
            destination: destination.clone(),
            sender: courier,
        };
        let Answer::AlertMessage(Some(message)) = self.insist(take).await? else {
            return None;
        };
        let sent = timeout(
            limits::ALERT_ATTEMPT.duration(),
            self.send(destination, &message),
        );
        let sent = sent
            .await
            .unwrap_or_else(|_| Err(anyhow!("no answer within {}", limits::ALERT_ATTEMPT)));
        let permanent = sent.as_ref().is_err_and(|error| {
            error.is::<post::Rejected>() || !self.is_still_named(destination, &message)
        });
        let error = sent.err().map(|error| {
            let text = format!("node {}: {error:#}", self.cluster.name());
            text.replace(char::is_control, " ")
                .chars()
                .take(ERROR_CHARACTERS)
                .collect::<String>()
        });
        let subject = words::subject(&message);
        match &error {
            None => info!("sent an alert: {subject}"),
            Some(error) => warn!("cannot send the alert \"{subject}\": {error}"),
        }
        let delivered = error.is_none();
        let receipt = DeliveryReport {
            destination: destination.clone(),
            message: message.id,
            sender: courier,
            error,
            permanent,
        };
        if self.insist(Request::AlertSent(receipt)).await == Some(Answer::GivenUp) {
            error!("gave up on the alert \"{subject}\"");
        }
        Some(delivered)
    }

    /// A URL that has been corrected, or whose jobs are gone, is not worth a day of attempts.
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

    /// Both requests are safe to repeat.
    async fn insist(&self, request: Request) -> Option<Answer> {
        loop {
            match self
                .cluster
                .request(&self.cluster.name().into(), request.clone())
                .await
            {
                Ok(answer) => return Some(answer),
                Err(ClusterError::Refused(_)) => return None,
                Err(ClusterError::NoQuorum | ClusterError::OutcomeUnknown) => {
                    sleep(LOOK_AGAIN).await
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
            self.read(&destination.url).await?.trim(),
            destination.format,
        )
        .map_err(|message| anyhow!("the URL {message}"))?;
        let body = words::notification(&self.cluster.local(), message, &self.console_url)
            .context("the message is empty")?;
        let host = url.host_str().unwrap_or_default().to_owned();
        let key = match &destination.sign {
            Some(key) => Some(self.read(key).await?),
            None => None,
        };
        let sent = match destination.format {
            Format::Email => {
                mail::send(&url, destination, message, words::with_output(&body)).await
            }
            format => {
                post::Post::new(url, format, key.as_deref(), &body, wall_clock())
                    .send(&message.id)
                    .await
            }
        };
        // Every reader of the job sees the error, and a host's name may be part of a credential.
        sent.map_err(|error| match error.is::<post::Rejected>() {
            true => error,
            false => anyhow!(format!("{error:#}").replace(&host, "(its host)")),
        })
    }

    async fn read(&self, value: &Value) -> anyhow::Result<String> {
        let (value, secrets) = (value.clone(), self.secrets.clone());
        let read = tokio::task::spawn_blocking(move || match value {
            Value::Plain(text) => Ok(text),
            Value::Secret(name) => secrets.read(&name),
        });
        Ok(read.await??)
    }
}
