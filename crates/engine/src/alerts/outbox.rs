//! Alerts that have yet to be delivered, in a queue for each destination.
//!
//! A node takes a message through the log, which gives it a lease on that message. It sends the
//! message and reports how that went. If the lease runs out first, another node takes the same
//! message, under the same id. Each destination has at most one message on its way.

use std::sync::Arc;

use imbl::{OrdMap, OrdSet};
use quorate_model::{Alert, Destination, Format, Name, Span, Time, limits};
use serde::{Deserialize, Serialize};

/// The first alert waits this long, so that runs which fail together share a message.
const GROUP_WAIT: Span = Span::seconds(1);
/// A node has this long to send a message and report on it.
const DELIVERY_LEASE: Span = Span(3 * limits::ALERT_ATTEMPT.0);
/// A message that is refused for what it holds must not keep the others waiting.
const PERMANENT_FAILURE_RETRIES: u32 = 5;
const FIRST_RETRY: Span = Span::seconds(1);
const LONGEST_RETRY: Span = Span::seconds(300);

/// One post or e-mail.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct AlertMessage {
    /// The same at every attempt.
    pub id: Name,
    /// Oldest first, and never empty.
    pub alerts: Vec<Alert>,
    /// Further alerts, for which there was no room.
    pub unlisted: u64,
}

/// What came of a message that a node took.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct DeliveryReport {
    pub destination: Arc<Destination>,
    pub message: Name,
    /// The id under which the node took it.
    pub sender: u64,
    pub error: Option<String>,
    /// No later attempt is likely to do better.
    pub permanent: bool,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Outbox {
    queues: OrdMap<Arc<Destination>, Arc<AlertQueue>>,
    /// When each queue next has a message to be taken.
    ready: OrdSet<(Time, Arc<Destination>)>,
    /// When each empty queue has a full bucket again, and so can be forgotten.
    idle: OrdSet<(Time, Arc<Destination>)>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct AlertQueue {
    waiting: Vec<Alert>,
    unlisted: u64,
    /// When the oldest waiting alert was raised.
    since: Time,
    /// A token bucket, stored as the time at which it is full again. Each message takes a token.
    bucket_full_at: Time,
    delivery: Option<Delivery>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Delivery {
    message: AlertMessage,
    composed: Time,
    sender: Option<u64>,
    /// When it may be taken again: after a failure's backoff, or once its sender's lease has run out.
    available_at: Time,
    failures: u32,
    error: Option<String>,
}

/// A destination takes `burst` messages at once, and one more after each `refill`.
#[derive(Clone, Copy)]
struct TokenBucket {
    burst: u64,
    refill: Span,
}

impl TokenBucket {
    /// DingTalk and WeCom take 20 messages a minute and people read fewer, so all but webhooks are slow.
    fn of(destination: &Destination) -> TokenBucket {
        let (burst, refill) = match destination.format {
            Format::Webhook => limits::WEBHOOK_PACE,
            _ => limits::MESSAGE_PACE,
        };
        TokenBucket { burst, refill }
    }
}

impl AlertQueue {
    fn add(&mut self, mut alert: Alert, bucket: TokenBucket) {
        if self.waiting.is_empty() {
            self.since = alert.raised;
        }
        let alike =
            |other: &Alert| (other.run.job, other.occasion) == (alert.run.job, alert.occasion);
        // Past the burst they will go as one message anyway, which lists each kind once.
        if self.waiting.len() as u64 > bucket.burst
            && let Some(place) = self.waiting.iter().rposition(alike)
        {
            alert.count += self.waiting.remove(place).count;
        }
        if self.waiting.len() < limits::ALERTS_LISTED {
            self.waiting.push(alert);
        } else {
            self.unlisted += 1;
        }
    }

    fn ready_at(&self, bucket: TokenBucket) -> Option<Time> {
        let has_token_at = self.bucket_full_at - Span(bucket.refill.0 * (bucket.burst - 1));
        match &self.delivery {
            Some(delivery) => Some(delivery.available_at),
            None => (!self.waiting.is_empty()).then(|| has_token_at.max(self.since + GROUP_WAIT)),
        }
    }

    fn take(&mut self, sender: u64, bucket: TokenBucket, now: Time) -> Option<AlertMessage> {
        let repeated = self
            .delivery
            .as_ref()
            .is_some_and(|delivery| delivery.sender == Some(sender));
        if !repeated && self.ready_at(bucket)? > now {
            return None;
        }
        let mut delivery = self
            .delivery
            .take()
            .or_else(|| self.compose_message(bucket, now))?;
        (delivery.sender, delivery.available_at) = (Some(sender), now + DELIVERY_LEASE);
        Some(self.delivery.insert(delivery).message.clone())
    }

    /// Each alert is a message of its own, unless more wait than there are tokens.
    fn compose_message(&mut self, bucket: TokenBucket, now: Time) -> Option<Delivery> {
        let allowed = bucket
            .burst
            .saturating_sub((self.bucket_full_at - now).0.div_ceil(bucket.refill.0));
        let first = self.waiting.first()?;
        let id = format!("{}.{}.{:?}", first.run, first.raised.0, first.occasion).to_lowercase();
        let count = match self.waiting.len() {
            waiting if waiting as u64 > allowed => waiting,
            _ => 1,
        };
        self.bucket_full_at = self.bucket_full_at.max(now) + bucket.refill;
        Some(Delivery {
            message: AlertMessage {
                id: id.into(),
                alerts: self.waiting.drain(..count).collect(),
                unlisted: std::mem::take(&mut self.unlisted),
            },
            composed: now,
            sender: None,
            available_at: now,
            failures: 0,
            error: None,
        })
    }

    /// Gives false if the message was given up.
    fn record_report(&mut self, report: DeliveryReport, now: Time) -> bool {
        let Some(delivery) = self
            .delivery
            .as_mut()
            .filter(|delivery| delivery.message.id == report.message)
        else {
            return true;
        };
        let stale = |alert: &Alert| now - alert.raised > limits::ALERT_RETRIES;
        let give_up = delivery.message.alerts.iter().all(stale)
            || (report.permanent && delivery.failures >= PERMANENT_FAILURE_RETRIES);
        match report.error {
            None => self.delivery = None,
            Some(_) if delivery.sender != Some(report.sender) => {}
            Some(_) if give_up => {
                self.delivery = None;
                return false;
            }
            Some(error) => {
                let wait = Span(FIRST_RETRY.0 << delivery.failures.min(16)).min(LONGEST_RETRY);
                (delivery.sender, delivery.available_at, delivery.error) =
                    (None, now + wait, Some(error));
                delivery.failures += 1;
            }
        }
        true
    }

    /// A sender could not report while there was no leader, so its lease starts again. The other
    /// times are brought within reach, since the new leader's clock may be behind the last one's.
    fn leader_changed(&mut self, bucket: TokenBucket, now: Time) {
        self.since = self.since.min(now);
        self.bucket_full_at = self
            .bucket_full_at
            .min(now + Span(bucket.refill.0 * bucket.burst));
        if let Some(delivery) = &mut self.delivery {
            delivery.available_at = match delivery.sender {
                Some(_) => now + DELIVERY_LEASE,
                None => delivery.available_at.min(now + LONGEST_RETRY),
            };
        }
    }
}

impl Outbox {
    pub(crate) fn raise(&mut self, destination: &Arc<Destination>, alert: Alert) {
        self.change(destination, |queue, bucket| queue.add(alert, bucket));
    }

    pub(crate) fn take(
        &mut self,
        from: &Arc<Destination>,
        sender: u64,
        now: Time,
    ) -> Option<AlertMessage> {
        self.change(from, |queue, bucket| queue.take(sender, bucket, now))
    }

    pub(crate) fn record_report(&mut self, report: DeliveryReport, now: Time) -> bool {
        self.change(&report.destination.clone(), |queue, _| {
            queue.record_report(report, now)
        })
    }

    pub(crate) fn leader_changed(&mut self, now: Time) {
        for destination in self.queues.clone().keys() {
            self.change(destination, |queue, bucket| {
                queue.leader_changed(bucket, now)
            });
        }
    }

    pub(crate) fn forget_idle(&mut self, now: Time) {
        while self
            .idle
            .get_min()
            .is_some_and(|(bucket_full_at, _)| *bucket_full_at <= now)
            && let Some((_, destination)) = self.idle.remove_min()
        {
            self.queues.remove(&destination);
        }
    }

    /// The destinations that have alerts, by when a message for each may next be taken.
    pub(crate) fn ready(&self) -> impl Iterator<Item = &(Time, Arc<Destination>)> {
        self.ready.iter()
    }

    /// Since when a message has not got through to a destination, and the last error.
    pub(crate) fn failure(&self, destination: &Destination) -> Option<(Time, &str)> {
        let delivery = self.queues.get(destination)?.delivery.as_ref()?;
        Some((delivery.composed, delivery.error.as_deref()?))
    }

    pub(crate) fn queues(&self) -> impl Iterator<Item = (&Arc<Destination>, &Arc<AlertQueue>)> {
        self.queues.iter()
    }

    pub(crate) fn insert(&mut self, destination: &Arc<Destination>, loaded: AlertQueue) {
        self.change(destination, |queue, _| *queue = loaded);
    }

    fn change<R>(
        &mut self,
        to: &Arc<Destination>,
        work: impl FnOnce(&mut AlertQueue, TokenBucket) -> R,
    ) -> R {
        let bucket = TokenBucket::of(to);
        let queue = Arc::make_mut(self.queues.entry(to.clone()).or_default());
        match queue.ready_at(bucket) {
            Some(time) => self.ready.remove(&(time, to.clone())),
            None => self.idle.remove(&(queue.bucket_full_at, to.clone())),
        };
        let result = work(queue, bucket);
        match queue.ready_at(bucket) {
            Some(time) => self.ready.insert((time, to.clone())),
            None => self.idle.insert((queue.bucket_full_at, to.clone())),
        };
        result
    }
}
