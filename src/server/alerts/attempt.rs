//! One attempt at a message: reads its secrets, sends it, and words the failure for all to read.

use std::collections::BTreeMap;
use std::sync::{Arc, Weak};

use hyper::header::{HeaderMap, HeaderName, HeaderValue};
use parking_lot::Mutex;
use quorate_api::document::check_notify_url;
use quorate_api::wire::Notification;
use quorate_engine::{AlertMessage, DeliveryFailure, FailureKind, State};
use quorate_model::{Destination, Format, Name, Value, limits};
use quorate_worker::secrets::Secrets;
use tokio::task::spawn_blocking;
use tokio::time::{Instant, timeout};
use tracing::warn;

use super::accounts::Accounts;
use super::slots::Claim;
use super::text::{self, Detail};
use super::{mail, webhook};
use crate::server::cluster::{Cluster, wall_clock};
use crate::server::token_bucket::TokenBucket;

const ERROR_CHARACTERS: usize = 400;

pub(super) type Sent = Result<(), DeliveryFailure>;

/// What all of a node's attempts share.
pub(crate) struct Transport {
    pub(super) cluster: Cluster,
    secrets: Secrets,
    /// Where people open the console.
    pub(super) console_url: String,
    accounts: Accounts,
    /// The namespace of each trial under way, for as long as that holds it.
    pub(super) trials: Mutex<Vec<Weak<Name>>>,
    pub(super) trial_paces: Mutex<BTreeMap<Arc<Destination>, TokenBucket>>,
}

struct Attempt<'a> {
    claim: &'a Claim,
    message: &'a AlertMessage,
    deadline: Instant,
    /// An earlier attempt at this destination has failed.
    is_failing: bool,
}

impl Transport {
    pub(crate) fn new(cluster: Cluster, secrets: Secrets, console_url: String) -> Transport {
        Transport {
            cluster,
            secrets,
            console_url,
            accounts: Accounts::default(),
            trials: Mutex::default(),
            trial_paces: Mutex::default(),
        }
    }

    pub(super) async fn attempt(self: Arc<Self>, claim: Arc<Claim>, message: AlertMessage) -> Sent {
        let attempt = Attempt {
            claim: &claim,
            message: &message,
            deadline: Instant::now() + limits::ALERT_ATTEMPT.duration(),
            is_failing: (self.cluster).peek(|it| it.alert_failure(&claim.destination).is_some()),
        };
        (self.send_whole_or_brief(&attempt).await).map_err(|failure| self.format_failure(failure))
    }

    pub(super) fn format_failure(&self, mut failure: DeliveryFailure) -> DeliveryFailure {
        let error = format!("node {}: {}", self.cluster.name(), failure.error);
        let error = error.replace(char::is_control, " ");
        failure.error = error.chars().take(ERROR_CHARACTERS).collect();
        failure
    }

    /// What a destination objects to is nearly always a job's output, or a link. So the message is
    /// offered again without them, rather than lost.
    async fn send_whole_or_brief(&self, attempt: &Attempt<'_>) -> Sent {
        if attempt.is_failing && self.is_withdrawn(attempt).await {
            let error = "its jobs no longer name this destination";
            return Err(DeliveryFailure::new(FailureKind::Withdrawn, error));
        }
        match self.send(attempt, Detail::Whole).await {
            Err(whole) if whole.kind == FailureKind::Rejected => {
                self.send(attempt, Detail::Brief).await?;
                let (subject, cause) = (text::subject(attempt.message), whole.error);
                warn!("the alert \"{subject}\" went without its details, since {cause:?}");
                Ok(())
            }
            sent => sent,
        }
    }

    /// Whether no job in the message still sends to the destination.
    async fn is_withdrawn(&self, attempt: &Attempt<'_>) -> bool {
        let is_unnamed = |state: &State| {
            let jobs = (attempt.message.alerts.iter()).filter_map(|alert| state.job(alert.run.job));
            jobs.flat_map(|job| state.notify_of(job.spec()))
                .all(|notify| notify.destination != attempt.claim.destination)
        };
        // This node's copy may be too far behind to know the jobs.
        self.cluster.peek(is_unnamed) && self.cluster.read().await.is_ok_and(|it| is_unnamed(&it))
    }

    async fn send(&self, attempt: &Attempt<'_>, detail: Detail) -> Sent {
        let (destination, message) = (&*attempt.claim.destination, attempt.message);
        let body = text::notification(&self.cluster.local(), message, &self.console_url, detail)
            .ok_or_else(|| DeliveryFailure::unavailable("the message is empty"))?;
        (attempt.claim).set_bytes(serde_json::to_vec(&body).map_or(1, |json| json.len()));
        // Status 500 is more often a passing fault than a receiver that chokes on the details. So they
        // are suspected only when it comes again.
        let is_suspect = attempt.is_failing && detail == Detail::Whole;
        (self.transmit(destination, message, body, is_suspect, attempt.deadline)).await
    }

    pub(super) async fn transmit(
        &self,
        destination: &Destination,
        message: &AlertMessage,
        body: Notification,
        is_suspect: bool,
        deadline: Instant,
    ) -> Sent {
        let url = self.resolve(&destination.url).await?;
        let url = check_notify_url(url.trim(), destination.format)
            .map_err(|fault| DeliveryFailure::unavailable(format!("the URL {fault}")))?;
        let key = match &destination.sign {
            Some(key) => Some(self.resolve(key).await?),
            None => None,
        };
        let host = url.host_str().unwrap_or_default().to_owned();
        let sent = match destination.format {
            Format::Email => {
                let letter = mail::Letter::new(destination, message, text::with_output(body));
                letter.send(&url, &self.accounts, deadline).await
            }
            format => {
                let post = webhook::Post::new(url, format, key.as_deref(), body, wall_clock());
                let headers = self.headers(destination).await?;
                post.send(&message.id, headers, is_suspect, deadline).await
            }
        };
        // Every reader of the job sees the error, and a host's name may be part of a credential.
        sent.map_err(|failure| DeliveryFailure {
            error: failure.error.replace(&host, "(its host)"),
            ..failure
        })
    }

    async fn headers(&self, destination: &Destination) -> Result<HeaderMap, DeliveryFailure> {
        let mut headers = HeaderMap::new();
        for (name, value) in &destination.headers {
            let value = HeaderValue::try_from(self.resolve(value).await?).ok();
            let Some((name, value)) = HeaderName::try_from(name).ok().zip(value) else {
                let error = format!("the header {name:?} has a character that it cannot carry");
                return Err(DeliveryFailure::unavailable(error));
            };
            headers.insert(name, value);
        }
        Ok(headers)
    }

    async fn resolve(&self, value: &Value) -> Result<String, DeliveryFailure> {
        let name = match value {
            Value::Plain(text) => return Ok(text.clone()),
            Value::Secret(name) => name,
        };
        let (secrets, wanted) = (self.secrets.clone(), name.clone());
        let reading = spawn_blocking(move || secrets.read(&wanted));
        let error = match timeout(limits::SECRET_WAIT.duration(), reading).await {
            Ok(Ok(Ok(text))) => return Ok(text),
            Ok(Ok(Err(error))) => error.to_string(),
            _ => format!(
                "cannot read the secret {name:?} within {}",
                limits::SECRET_WAIT
            ),
        };
        Err(DeliveryFailure::unavailable(error))
    }
}
