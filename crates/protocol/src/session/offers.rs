//! The offers that wait at a worker for a free slot.

use std::collections::{BTreeMap, VecDeque};

use quorate_model::{Span, Ticket, Time};

use crate::messages::Offer;

/// The leader repeats a standing offer each second, so one not heard of for this long has gone.
const LIFETIME: Span = Span::seconds(2);

#[derive(Default)]
pub(super) struct Offers {
    expiries: BTreeMap<Ticket, Time>,
    /// Both queues are in order of first arrival. A ticket that has no expiry has been removed.
    scheduled: VecDeque<Ticket>,
    timers: VecDeque<Ticket>,
    last_sweep: Time,
}

impl Offers {
    /// A repeated offer keeps its place in the queue.
    pub(super) fn add(&mut self, offer: Offer, now: Time) {
        if now - self.last_sweep >= LIFETIME {
            self.last_sweep = now;
            self.expiries.retain(|_, expiry| *expiry > now);
            for queue in [&mut self.scheduled, &mut self.timers] {
                queue.retain(|ticket| self.expiries.contains_key(ticket));
            }
        }
        if self.expiries.insert(offer.ticket, now + LIFETIME).is_none() {
            self.queue(offer.timer).push_back(offer.ticket);
        }
    }

    pub(super) fn remove(&mut self, ticket: &Ticket) {
        self.expiries.remove(ticket);
    }

    pub(super) fn has_scheduled(&self) -> bool {
        !self.scheduled.is_empty()
    }

    pub(super) fn has_timers(&self) -> bool {
        !self.timers.is_empty()
    }

    /// Takes the oldest live offer. Timers come after all others.
    pub(super) fn pop(&mut self, allow_timers: bool, now: Time) -> Option<Offer> {
        loop {
            let timer = allow_timers && self.scheduled.is_empty();
            let ticket = self.queue(timer).pop_front()?;
            let expiry = self.expiries.remove(&ticket);
            if expiry.is_some_and(|expiry| expiry > now) {
                return Some(Offer { ticket, timer });
            }
        }
    }

    fn queue(&mut self, timer: bool) -> &mut VecDeque<Ticket> {
        match timer {
            true => &mut self.timers,
            false => &mut self.scheduled,
        }
    }
}
