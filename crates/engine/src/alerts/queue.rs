//! The alerts for one destination: its pace, and which message goes next.
//!
//! Alerts wait in a list until a node asks for a message, which is then composed from them. A
//! message that fails is kept apart with a backoff of its own, so the alerts of other jobs pass it.
//! Messages go one at a time while the destination answers promptly, and overlap when it does not.

use std::collections::{BTreeMap, BTreeSet};

use quorate_model::{Alert, Destination, Format, JobId, Key, Name, Span, Time, limits};
use serde::{Deserialize, Serialize};

use super::delivery::{AlertMessage, Delivery, DeliveryFailure, DeliveryReport, FailureKind};
use super::listing::Listing;

/// The first alert waits this long, so that runs which fail together share a message.
const GROUP_WAIT: Span = Span::seconds(1);
/// The next message waits this long for the answer to the last.
const ANSWER_WAIT: Span = Span::seconds(1);
/// How long a job shows that an alert to its destination was lost.
const LOSS_SHOWN: Span = Span::days(1);

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct AlertQueue {
    pub(super) waiting: Listing,
    /// Since when some waiting alert has been free to go.
    since: Time,
    /// A token bucket, stored as the time at which it is full again. A new message takes a token.
    bucket_full_at: Time,
    /// Oldest first.
    pub(super) deliveries: Vec<Delivery>,
    /// The jobs whose waiting alerts must follow one of `deliveries`.
    blocked: BTreeSet<JobId>,
    /// The end of a pause that the destination asked for.
    pub(super) paused_until: Time,
    /// No rejected message is tried again before this.
    next_resubmission: Time,
    /// How many ids it has had to number, to keep them distinct.
    numbered_ids: u64,
    /// When an alert was last given up, and why.
    last_loss: Option<(Time, String)>,
}

#[derive(Clone, Copy)]
pub(super) struct Pace {
    /// A destination takes this many new messages at once, and one more after each `refill`.
    burst: u64,
    refill: Span,
    /// The least time between two retries of rejected messages.
    resubmission_gap: Span,
    failed_messages: usize,
}

impl Pace {
    /// DingTalk and WeCom take 20 messages a minute and people read fewer, so all but webhooks are slow.
    pub(super) fn of(destination: &Destination) -> Pace {
        let ((burst, refill), resubmission_gap, failed_messages) = match destination.format {
            Format::Webhook => (limits::WEBHOOK_PACE, Span(0), limits::FAILED_WEBHOOK_POSTS),
            _ => (
                limits::MESSAGE_PACE,
                Span::seconds(10),
                limits::FAILED_MESSAGES,
            ),
        };
        Pace {
            burst,
            refill,
            resubmission_gap,
            failed_messages,
        }
    }
}

/// The message that goes next.
pub(super) struct Next<'a> {
    pub(super) at: Time,
    /// The first job that it tells of.
    pub(super) job: &'a Key,
    /// Its place among the deliveries, unless it has yet to be composed.
    place: Option<usize>,
}

impl AlertQueue {
    /// A queue that an earlier format stored.
    pub(crate) fn resume(
        waiting: Listing,
        since: Time,
        bucket_full_at: Time,
        delivery: Option<Delivery>,
    ) -> AlertQueue {
        let mut queue = AlertQueue {
            waiting,
            since,
            bucket_full_at,
            deliveries: Vec::from_iter(delivery),
            ..AlertQueue::default()
        };
        queue.update_blocked(since);
        queue
    }

    pub(super) fn add(&mut self, alert: Alert, pace: Pace, now: Time) {
        if self.unblocked().next().is_none() {
            self.since = now;
        }
        // Past the burst they will go as one message anyway, which lists each kind once.
        let merge = self.waiting.alerts.len() as u64 > pace.burst;
        self.waiting.add(alert, merge);
    }

    /// Takes out those alerts that no recipient is known to have. The count of a list's unlisted alerts
    /// goes with its last.
    pub(super) fn withdraw(&mut self, moves: impl Fn(&Alert) -> bool, now: Time) -> Listing {
        let undelivered = self.deliveries.iter_mut().filter(|it| it.reached == 0);
        let listings = undelivered.map(|delivery| &mut delivery.listing);
        let mut taken = Listing::default();
        for listing in listings.chain([&mut self.waiting]) {
            taken.alerts.extend(listing.extract(&moves));
            if listing.alerts.is_empty() {
                taken.unlisted += std::mem::take(&mut listing.unlisted);
            }
        }
        self.deliveries.retain(|it| !it.listing.alerts.is_empty());
        self.update_blocked(now);
        taken
    }

    pub(super) fn next(&self, pace: Pace) -> Option<Next<'_>> {
        let is_full = self.is_full();
        let composed = self.deliveries.iter().enumerate();
        let retries = composed
            .filter(|(_, delivery)| !is_full || delivery.lease.is_some())
            .filter_map(|(place, delivery)| {
                let at = match delivery.has_failed_as(FailureKind::Rejected) {
                    true => delivery.available_at.max(self.next_resubmission),
                    false => delivery.available_at,
                };
                let (job, place) = (&delivery.listing.alerts.first()?.job, Some(place));
                Some(Next { at, job, place })
            });
        let first_waiting = self.unblocked().next().filter(|_| !is_full);
        let fresh = first_waiting.map(|alert| Next {
            at: self.has_token_at(pace).max(self.since + GROUP_WAIT),
            job: &alert.job,
            place: None,
        });
        let mut next = retries.chain(fresh).min_by_key(|next| next.at)?;
        let leases = self.deliveries.iter().filter_map(|delivery| delivery.lease);
        next.at = (leases.map(|lease| lease.taken + ANSWER_WAIT))
            .fold(next.at.max(self.paused_until), Time::max);
        Some(next)
    }

    pub(super) fn is_full(&self) -> bool {
        let in_flight = self.deliveries.iter().filter(|it| it.lease.is_some());
        in_flight.count() >= limits::ALERTS_IN_FLIGHT
    }

    pub(super) fn has_token_at(&self, pace: Pace) -> Time {
        self.bucket_full_at - Span(pace.refill.0 * (pace.burst - 1))
    }

    pub(super) fn last_loss(&self, now: Time) -> Option<(Time, &str)> {
        let (time, error) = self.last_loss.as_ref()?;
        (now < *time + LOSS_SHOWN).then_some((*time, error))
    }

    /// From when the queue, if it is empty, holds nothing that a new one would not.
    pub(super) fn idle_at(&self) -> Time {
        let loss_shown = self.last_loss.iter().map(|(time, _)| *time + LOSS_SHOWN);
        loss_shown.fold(self.bucket_full_at.max(self.paused_until), Time::max)
    }

    pub(super) fn take(&mut self, sender: u64, pace: Pace, now: Time) -> Option<AlertMessage> {
        let repeated = self
            .deliveries
            .iter()
            .position(|it| it.is_leased_to(sender));
        let place = match repeated {
            Some(place) => place,
            None => match self.next(pace).filter(|next| next.at <= now)?.place {
                Some(place) => place,
                None => self.compose_message(pace, now)?,
            },
        };
        let delivery = &mut self.deliveries[place];
        if delivery.has_failed_as(FailureKind::Rejected) {
            self.next_resubmission = now + pace.resubmission_gap;
        }
        Some(delivery.lease_to(sender, now))
    }

    /// Each alert is a message of its own, unless more wait than there are tokens. Gives its place.
    fn compose_message(&mut self, pace: Pace, now: Time) -> Option<usize> {
        let spent = (self.bucket_full_at - now).0.div_ceil(pace.refill.0);
        let all_at_once = self.unblocked().count() as u64 > pace.burst.saturating_sub(spent);
        let mut is_first = true;
        let alerts = self.waiting.extract(|alert| {
            !self.blocked.contains(&alert.run.job) && (std::mem::take(&mut is_first) || all_at_once)
        });
        let id = message_id(alerts.first()?);
        let is_taken = self.deliveries.iter().any(|delivery| delivery.id == id);
        let unlisted = std::mem::take(&mut self.waiting.unlisted);
        let place = self.deliveries.len();
        (self.deliveries).push(Delivery::new(id, Listing::new(alerts, unlisted), now));
        if is_taken {
            self.renumber(place);
        }
        self.bucket_full_at = self.bucket_full_at.max(now) + pace.refill;
        self.update_blocked(now);
        Some(place)
    }

    /// Gives false if any alert was given up.
    pub(super) fn record_report(&mut self, report: DeliveryReport, pace: Pace, now: Time) -> bool {
        let Some(place) = self
            .deliveries
            .iter()
            .position(|it| it.id == report.message)
        else {
            return true;
        };
        let mut is_kept = true;
        match report.failure {
            // A success counts even from a node whose lease has run out.
            None => {
                self.deliveries.remove(place);
                self.deliveries.iter_mut().for_each(|it| it.overtake(now));
            }
            Some(failure) => {
                self.deliveries[place].reached |= failure.reached;
                if self.deliveries[place].is_leased_to(report.sender) {
                    is_kept = self.record_failure(place, failure, pace, now);
                }
            }
        }
        self.update_blocked(now);
        is_kept
    }

    fn record_failure(
        &mut self,
        place: usize,
        failure: DeliveryFailure,
        pace: Pace,
        now: Time,
    ) -> bool {
        if let Some(pause) = failure.retry_after {
            self.paused_until = (self.paused_until).max(now + pause.min(limits::ALERT_RETRY_AFTER));
        }
        let kind = failure.kind;
        let is_last = matches!(kind, FailureKind::Final | FailureKind::Withdrawn);
        let listing = &mut self.deliveries[place].listing;
        let given_up = listing.extract(|it| is_last || now - it.raised > limits::ALERT_RETRIES);
        if !given_up.is_empty() && kind != FailureKind::Withdrawn {
            self.last_loss = Some((now, failure.error.clone()));
        }
        if listing.alerts.is_empty() {
            self.deliveries.remove(place);
            return false;
        }
        if kind == FailureKind::Rejected {
            self.bisect(place, failure, pace, now);
        } else {
            self.deliveries[place].back_off(failure, now);
        }
        while self.failed().count() > pace.failed_messages
            && let Some((earlier, later)) = self.alike_pair().or_else(|| self.oldest_pair())
        {
            let absorbed = self.deliveries.remove(later);
            self.deliveries[earlier].absorb(absorbed);
            self.renumber(earlier);
        }
        given_up.is_empty()
    }

    /// Halves a rejected message of several jobs, so that those not to blame get through. If the
    /// halves would only be merged with other jobs' messages again, it stays whole.
    fn bisect(&mut self, place: usize, failure: DeliveryFailure, pace: Pace, now: Time) {
        let has_room =
            self.failed().count() + 2 <= pace.failed_messages || self.alike_pair().is_some();
        if has_room && let Some(mut half) = self.deliveries[place].split() {
            half.back_off(failure.clone(), now);
            self.deliveries.insert(place + 1, half);
            self.renumber(place);
            self.renumber(place + 1);
        }
        self.deliveries[place].back_off(failure, now);
    }

    /// The messages that wait for another attempt, with their places.
    fn failed(&self) -> impl Iterator<Item = (usize, &Delivery)> {
        (self.deliveries.iter().enumerate()).filter(|(_, delivery)| delivery.lease.is_none())
    }

    /// The places of two failed messages that tell the same recipients of the same jobs.
    fn alike_pair(&self) -> Option<(usize, usize)> {
        let mut seen = BTreeMap::new();
        self.failed().find_map(|(place, delivery)| {
            let earlier = seen.insert((delivery.listing.jobs(), delivery.reached), place)?;
            Some((earlier, place))
        })
    }

    fn oldest_pair(&self) -> Option<(usize, usize)> {
        let mut places = self.failed().map(|(place, _)| place);
        places.next().zip(places.next())
    }

    /// A receiver drops a message whose id it has seen, so other content needs another id.
    fn renumber(&mut self, place: usize) {
        let delivery = &mut self.deliveries[place];
        if let Some(first) = delivery.listing.alerts.first() {
            self.numbered_ids += 1;
            delivery.id = format!("{}.{}", message_id(first), self.numbered_ids).into();
        }
    }

    /// The waiting alerts that need not follow an earlier message.
    fn unblocked(&self) -> impl Iterator<Item = &Alert> {
        (self.waiting.alerts.iter()).filter(|alert| !self.blocked.contains(&alert.run.job))
    }

    fn update_blocked(&mut self, now: Time) {
        if self.unblocked().next().is_none() {
            // Any alert that this frees is due now, and not overdue.
            self.since = self.since.max(now - GROUP_WAIT);
        }
        let blocking = self.deliveries.iter().filter(|it| it.blocks_its_jobs());
        self.blocked = blocking.flat_map(|it| it.listing.jobs()).collect();
    }

    /// Brings its times within reach, since the new leader's clock may be behind the last one's.
    pub(super) fn leader_changed(&mut self, pace: Pace, now: Time) {
        self.since = self.since.min(now);
        self.bucket_full_at = (self.bucket_full_at).min(now + Span(pace.refill.0 * pace.burst));
        self.paused_until = self.paused_until.min(now + limits::ALERT_RETRY_AFTER);
        self.next_resubmission = self.next_resubmission.min(now + pace.resubmission_gap);
        for delivery in &mut self.deliveries {
            delivery.leader_changed(now);
        }
    }
}

fn message_id(first: &Alert) -> Name {
    let id = format!("{}.{}.{:?}", first.run, first.raised.0, first.occasion);
    id.to_lowercase().into()
}
