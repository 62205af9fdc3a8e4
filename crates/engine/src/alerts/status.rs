//! What a job's alerts wait for, as the nodes that send them and the people who read the job ask it.

use std::sync::Arc;

use quorate_model::{Alert, Destination, Key, Span, Time};

use super::delivery::Delivery;
use super::listing::Listing;
use super::queue::{AlertQueue, Pace};
use crate::state::State;

/// A wait that is shorter than this is part of ordinary delivery.
const NOTABLE_WAIT: Span = Span::seconds(5);

/// How one job's alerts to one destination stand.
#[derive(Debug, Default, PartialEq)]
pub struct AlertStatus<'a> {
    /// How many have yet to get through.
    pub undelivered: u64,
    pub wait: Option<AlertWait<'a>>,
    /// When an alert to the destination was last given up, and why, if that was within a day.
    pub last_loss: Option<(Time, &'a str)>,
}

#[derive(Debug, PartialEq)]
pub enum AlertWait<'a> {
    Failed {
        since: Time,
        error: &'a str,
        /// `None` while an attempt is under way.
        next_attempt: Option<Time>,
    },
    /// The destination has yet to answer.
    Answer { since: Time },
    /// The destination asked for a pause.
    Pause { until: Time },
    /// The destination has had as many messages as its pace allows.
    Pace { until: Time },
    /// A message is due, and no node has taken it.
    Sender { since: Time },
}

impl State {
    pub fn alert_status(&self, job: &Key, destination: &Destination, now: Time) -> AlertStatus<'_> {
        let Some(queue) = self.outbox.queues.get(destination) else {
            return AlertStatus::default();
        };
        let listings = queue.deliveries.iter().map(|delivery| &delivery.listing);
        AlertStatus {
            undelivered: (listings.chain([&queue.waiting]))
                .map(|listing| count(listing, job))
                .sum(),
            wait: wait(queue, job, Pace::of(destination), now),
            last_loss: queue.last_loss(now),
        }
    }

    /// The destinations whose next message is due by then, longest due first, each with the first
    /// job that the message tells of.
    pub fn alerts_due_by(&self, time: Time) -> impl Iterator<Item = (&Arc<Destination>, &Key)> {
        (self.outbox.ready.iter())
            .take_while(move |((due, _), _)| *due <= time)
            .map(|((_, destination), job)| (destination, job))
    }

    /// Every alert that has yet to get through, once for each destination, and the count of those
    /// for which a list had no room.
    pub fn undelivered_alerts(&self) -> (Vec<&Alert>, u64) {
        let listings = Vec::from_iter(self.outbox.queues.values().flat_map(|queue| {
            let sent = queue.deliveries.iter().map(|delivery| &delivery.listing);
            sent.chain([&queue.waiting])
        }));
        (
            listings.iter().flat_map(|each| &each.alerts).collect(),
            listings.iter().map(|each| each.unlisted).sum(),
        )
    }

    /// Whether any alert for the destination is not yet part of a message.
    pub fn has_waiting_alerts(&self, destination: &Destination) -> bool {
        (self.outbox.queues.get(destination)).is_some_and(|queue| !queue.waiting.alerts.is_empty())
    }
}

fn count(listing: &Listing, job: &Key) -> u64 {
    let own = listing.alerts.iter().filter(|alert| alert.job == *job);
    own.map(|alert| alert.count).sum()
}

fn wait<'a>(queue: &'a AlertQueue, job: &Key, pace: Pace, now: Time) -> Option<AlertWait<'a>> {
    let all = || queue.deliveries.iter();
    let own = || all().filter(|delivery| count(&delivery.listing, job) > 0);
    let failed = |delivery: &'a Delivery| {
        let next_attempt = delivery.available_at.max(queue.paused_until);
        Some(AlertWait::Failed {
            since: delivery.composed,
            error: &delivery.failure.as_ref()?.error,
            next_attempt: delivery.lease.is_none().then_some(next_attempt),
        })
    };
    let unanswered = |delivery: &Delivery| {
        let since = delivery.lease?.taken;
        (now - since > NOTABLE_WAIT).then_some(AlertWait::Answer { since })
    };
    if let Some(wait) = (own().find_map(failed)).or_else(|| own().find_map(unanswered)) {
        return Some(wait);
    }
    if count(&queue.waiting, job) == 0 {
        // A destination that is unavailable to another job will be so to this one.
        return all().filter(|it| it.blocks_its_jobs()).find_map(failed);
    }
    let (due, has_token_at) = (queue.next(pace)?.at, queue.has_token_at(pace));
    if queue.paused_until > now {
        let until = queue.paused_until;
        Some(AlertWait::Pause { until })
    } else if has_token_at - now > NOTABLE_WAIT {
        let until = has_token_at;
        Some(AlertWait::Pace { until })
    } else if now - due > NOTABLE_WAIT {
        Some(AlertWait::Sender { since: due })
    } else {
        all().find_map(unanswered).filter(|_| queue.is_full())
    }
}
