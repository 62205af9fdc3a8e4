//! One message on its way: who is sending it, how it last failed, and when it is tried again.

use std::sync::Arc;

use quorate_model::{Alert, Destination, Name, Span, Time, limits};
use serde::{Deserialize, Serialize};

use super::listing::Listing;

/// A node has this long to send a message and report on it.
const DELIVERY_LEASE: Span = Span(limits::ALERT_ATTEMPT.0 + 15_000);

/// One post or e-mail.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct AlertMessage {
    /// The same at every attempt.
    pub id: Name,
    /// Oldest first, and never empty.
    pub alerts: Vec<Alert>,
    /// Further alerts, for which there was no room.
    pub unlisted: u64,
    /// The recipients who already have it, as a bit for each place in the destination's `to`.
    pub reached: u64,
}

const _: () = assert!(limits::RECIPIENTS <= u64::BITS as usize);

/// What came of a message that a node took.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct DeliveryReport {
    pub destination: Arc<Destination>,
    pub message: Name,
    /// The id under which the node took it.
    pub sender: u64,
    pub failure: Option<DeliveryFailure>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct DeliveryFailure {
    pub kind: FailureKind,
    pub error: String,
    /// The destination wants no message at all for this long.
    pub retry_after: Option<Span>,
    /// The recipients who got it all the same, as in [`AlertMessage::reached`].
    pub reached: u64,
}

/// | Kind | Is tried again after | Its jobs' later alerts |
/// |---|---|---|
/// | `Unavailable` | 1 s, doubling up to 5 minutes | wait, to stay in order |
/// | `Rejected` | the same, in halves if it tells of several jobs | pass it |
/// | `InDoubt` | 15 s, quadrupling up to 4 hours | pass it |
/// | `Final`, `Withdrawn` | never | |
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum FailureKind {
    /// The destination did not take it, for a reason that may pass or be put right.
    Unavailable,
    /// The destination may object to what this message holds, and take others.
    Rejected,
    /// It may have arrived, so each further attempt may be a copy that someone reads.
    InDoubt,
    /// Some recipients have it, and the rest are refused for good.
    Final,
    /// Its jobs no longer name the destination.
    Withdrawn,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Delivery {
    pub(super) id: Name,
    pub(super) listing: Listing,
    pub(super) composed: Time,
    pub(super) reached: u64,
    pub(super) lease: Option<Lease>,
    /// When it may be taken again: after a failure's backoff, or once its lease has run out.
    pub(crate) available_at: Time,
    backoff: Span,
    pub(crate) failure: Option<DeliveryFailure>,
    /// Another message has got through since this one failed.
    overtaken: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Lease {
    pub(super) sender: u64,
    pub(super) taken: Time,
}

impl DeliveryFailure {
    pub fn new(kind: FailureKind, error: impl Into<String>) -> DeliveryFailure {
        DeliveryFailure {
            kind,
            error: error.into(),
            retry_after: None,
            reached: 0,
        }
    }

    pub fn unavailable(error: impl Into<String>) -> DeliveryFailure {
        DeliveryFailure::new(FailureKind::Unavailable, error)
    }
}

impl Delivery {
    pub(crate) fn new(id: Name, listing: Listing, now: Time) -> Delivery {
        Delivery {
            id,
            listing,
            composed: now,
            reached: 0,
            lease: None,
            available_at: now,
            backoff: Span(0),
            failure: None,
            overtaken: false,
        }
    }

    pub(super) fn is_leased_to(&self, sender: u64) -> bool {
        self.lease.is_some_and(|lease| lease.sender == sender)
    }

    pub(super) fn has_failed_as(&self, kind: FailureKind) -> bool {
        (self.failure.as_ref()).is_some_and(|failure| failure.kind == kind)
    }

    /// Whether its jobs' later alerts wait for it, so that a recovery is not told before its failure.
    pub(super) fn blocks_its_jobs(&self) -> bool {
        self.reached == 0
            && (self.failure.is_none() || self.has_failed_as(FailureKind::Unavailable))
    }

    pub(super) fn lease_to(&mut self, sender: u64, now: Time) -> AlertMessage {
        self.lease = Some(Lease { sender, taken: now });
        self.available_at = now + DELIVERY_LEASE;
        AlertMessage {
            id: self.id.clone(),
            alerts: self.listing.alerts.clone(),
            unlisted: self.listing.unlisted,
            reached: self.reached,
        }
    }

    pub(super) fn back_off(&mut self, failure: DeliveryFailure, now: Time) {
        let (factor, first, longest) = match failure.kind {
            FailureKind::InDoubt => (4, Span::seconds(15), Span::hours(4)),
            _ => (2, Span::seconds(1), Span::seconds(300)),
        };
        self.backoff = Span(self.backoff.0 * factor).clamp(first, longest);
        (self.lease, self.available_at) = (None, now + self.backoff);
        self.failure = Some(failure);
    }

    /// The destination is taking messages, so this one is worth trying now. That holds only once,
    /// or a message that fails for its own sake would be repeated after every other.
    pub(super) fn overtake(&mut self, now: Time) {
        if self.lease.is_none() && !std::mem::replace(&mut self.overtaken, true) {
            self.available_at = self.available_at.min(now);
        }
    }

    /// Moves half of its jobs to a second message. Both need new ids.
    pub(super) fn split(&mut self) -> Option<Delivery> {
        let jobs = self.listing.jobs();
        let middle = *jobs.iter().nth(jobs.len() / 2).filter(|_| jobs.len() > 1)?;
        let alerts = self.listing.extract(|alert| alert.run.job >= middle);
        self.backoff = Span(0);
        Some(Delivery {
            listing: Listing::new(alerts, 0),
            ..self.clone()
        })
    }

    /// Takes over a later message's alerts, and then needs a new id.
    pub(super) fn absorb(&mut self, later: Delivery) {
        self.listing.append(later.listing);
        self.reached &= later.reached;
        self.overtaken &= later.overtaken;
    }

    /// A sender could not report while there was no leader, so its lease starts again.
    pub(super) fn leader_changed(&mut self, now: Time) {
        self.available_at = match &mut self.lease {
            Some(lease) => {
                lease.taken = lease.taken.min(now);
                now + DELIVERY_LEASE
            }
            None => self.available_at.min(now + self.backoff),
        };
    }
}
