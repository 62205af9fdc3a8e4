//! Alerts that have yet to be delivered. Each destination has at most one message on its way.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use quorate_model::{Alert, Destination, Format, Name, Span, Time};
use serde::Deserialize;

use crate::alerts::listing::Listing;
use crate::alerts::{delivery, outbox, queue};

const GROUP_WAIT: Span = Span::seconds(1);
const DELIVERY_LEASE: Span = Span::seconds(45);
const PERMANENT_FAILURE_RETRIES: u32 = 5;
const FIRST_RETRY: Span = Span::seconds(1);
const LONGEST_RETRY: Span = Span::seconds(300);
const ALERT_RETRIES: Span = Span::days(1);
const ALERTS_LISTED: usize = 200;

#[derive(Clone, Debug, PartialEq, Deserialize)]
struct AlertMessage {
    id: Name,
    alerts: Vec<Alert>,
    unlisted: u64,
}

#[derive(Debug, Deserialize)]
pub(super) struct DeliveryReport {
    #[serde(with = "serde_with::As::<Arc<super::stored::StoredDestination>>")]
    destination: Arc<Destination>,
    message: Name,
    sender: u64,
    error: Option<String>,
    permanent: bool,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Outbox {
    queues: BTreeMap<Arc<Destination>, AlertQueue>,
    /// When each empty queue has a full bucket again, and so is forgotten.
    idle: BTreeSet<(Time, Arc<Destination>)>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
pub(super) struct AlertQueue {
    waiting: Vec<Alert>,
    unlisted: u64,
    since: Time,
    bucket_full_at: Time,
    delivery: Option<Delivery>,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
struct Delivery {
    message: AlertMessage,
    composed: Time,
    sender: Option<u64>,
    available_at: Time,
    failures: u32,
    error: Option<String>,
}

#[derive(Clone, Copy)]
struct TokenBucket {
    burst: u64,
    refill: Span,
}

impl TokenBucket {
    fn of(destination: &Destination) -> TokenBucket {
        let (burst, refill) = match destination.format {
            Format::Webhook => (50, Span(200)),
            _ => (3, Span::seconds(60)),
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
        if self.waiting.len() as u64 > bucket.burst
            && let Some(place) = self.waiting.iter().rposition(alike)
        {
            alert.count += self.waiting.remove(place).count;
        }
        if self.waiting.len() < ALERTS_LISTED {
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

    fn take(&mut self, sender: u64, bucket: TokenBucket, now: Time) {
        let repeated = (self.delivery.as_ref()).is_some_and(|it| it.sender == Some(sender));
        if !repeated && self.ready_at(bucket).is_none_or(|time| time > now) {
            return;
        }
        if self.delivery.is_none() {
            self.delivery = self.compose_message(bucket, now);
        }
        if let Some(delivery) = &mut self.delivery {
            (delivery.sender, delivery.available_at) = (Some(sender), now + DELIVERY_LEASE);
        }
    }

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

    fn record_report(&mut self, report: DeliveryReport, now: Time) {
        let Some(delivery) = self
            .delivery
            .as_mut()
            .filter(|delivery| delivery.message.id == report.message)
        else {
            return;
        };
        let stale = |alert: &Alert| now - alert.raised > ALERT_RETRIES;
        let give_up = delivery.message.alerts.iter().all(stale)
            || (report.permanent && delivery.failures >= PERMANENT_FAILURE_RETRIES);
        match report.error {
            None => self.delivery = None,
            Some(_) if delivery.sender != Some(report.sender) => {}
            Some(_) if give_up => self.delivery = None,
            Some(error) => {
                let wait = Span(FIRST_RETRY.0 << delivery.failures.min(16)).min(LONGEST_RETRY);
                (delivery.sender, delivery.available_at, delivery.error) =
                    (None, now + wait, Some(error));
                delivery.failures += 1;
            }
        }
    }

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

    /// A message keeps its id, and is due at once: the node that was sending it has been stopped.
    fn upgrade(self, now: Time) -> queue::AlertQueue {
        let delivery = self.delivery.map(|old| {
            let (alerts, unlisted) = (old.message.alerts, old.message.unlisted);
            let listing = Listing::new(alerts, unlisted);
            let mut new = delivery::Delivery::new(old.message.id, listing, old.composed);
            new.available_at = now;
            new.failure = old.error.map(delivery::DeliveryFailure::unavailable);
            new
        });
        let (alerts, unlisted) = (self.waiting, self.unlisted);
        let waiting = Listing::new(alerts, unlisted);
        queue::AlertQueue::resume(waiting, self.since, self.bucket_full_at, delivery)
    }
}

impl Outbox {
    pub(super) fn raise(&mut self, destination: &Arc<Destination>, alert: Alert) {
        self.change(destination, |queue, bucket| queue.add(alert, bucket));
    }

    pub(super) fn take(&mut self, from: &Arc<Destination>, sender: u64, now: Time) {
        self.change(from, |queue, bucket| queue.take(sender, bucket, now));
    }

    pub(super) fn record_report(&mut self, report: DeliveryReport, now: Time) {
        let destination = report.destination.clone();
        self.change(&destination, |queue, _| queue.record_report(report, now));
    }

    pub(super) fn leader_changed(&mut self, now: Time) {
        for destination in Vec::from_iter(self.queues.keys().cloned()) {
            self.change(&destination, |queue, bucket| {
                queue.leader_changed(bucket, now)
            });
        }
    }

    pub(super) fn forget_idle(&mut self, now: Time) {
        while self.idle.first().is_some_and(|(time, _)| *time <= now)
            && let Some((_, destination)) = self.idle.pop_first()
        {
            self.queues.remove(&destination);
        }
    }

    pub(super) fn insert(&mut self, destination: &Arc<Destination>, loaded: AlertQueue) {
        self.change(destination, |queue, _| *queue = loaded);
    }

    pub(super) fn upgrade(self, now: Time) -> outbox::Outbox {
        let mut outbox = outbox::Outbox::default();
        for (destination, queue) in self.queues {
            outbox.insert(&destination, queue.upgrade(now));
        }
        outbox
    }

    fn change(&mut self, to: &Arc<Destination>, work: impl FnOnce(&mut AlertQueue, TokenBucket)) {
        let bucket = TokenBucket::of(to);
        let queue = self.queues.entry(to.clone()).or_default();
        self.idle.remove(&(queue.bucket_full_at, to.clone()));
        work(queue, bucket);
        if queue.ready_at(bucket).is_none() {
            self.idle.insert((queue.bucket_full_at, to.clone()));
        }
    }
}
