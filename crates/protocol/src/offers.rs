//! The offers that wait at a worker for a free slot.

use std::collections::{BTreeMap, VecDeque};

use quorate_model::{Span, Ticket, Time};

use super::Offer;

/// The leader repeats a standing offer each second, so one not heard of for this long has gone.
const LIFETIME: Span = Span::seconds(2);

#[derive(Default)]
pub(super) struct Offers {
    expiries: BTreeMap<Ticket, Time>,
    /// Both in order of first arrival. A ticket with no expiry has been removed.
    scheduled: VecDeque<Ticket>,
    timers: VecDeque<Ticket>,
    swept: Time,
}

impl Offers {
    /// A repeated offer keeps its place in line.
    pub fn add(&mut self, offer: Offer, now: Time) {
        if now - self.swept >= LIFETIME {
            self.swept = now;
            self.expiries.retain(|_, expiry| *expiry > now);
            for line in [&mut self.scheduled, &mut self.timers] {
                line.retain(|ticket| self.expiries.contains_key(ticket));
            }
        }
        if self.expiries.insert(offer.ticket, now + LIFETIME).is_none() {
            self.line(offer.timer).push_back(offer.ticket);
        }
    }

    pub fn remove(&mut self, ticket: &Ticket) {
        self.expiries.remove(ticket);
    }

    pub fn has_scheduled(&self) -> bool {
        !self.scheduled.is_empty()
    }

    pub fn has_timers(&self) -> bool {
        !self.timers.is_empty()
    }

    pub fn next(&mut self, timers_too: bool, now: Time) -> Option<Offer> {
        loop {
            let timer = timers_too && self.scheduled.is_empty();
            let ticket = self.line(timer).pop_front()?;
            let expiry = self.expiries.remove(&ticket);
            if expiry.is_some_and(|expiry| expiry > now) {
                return Some(Offer { ticket, timer });
            }
        }
    }

    fn line(&mut self, timer: bool) -> &mut VecDeque<Ticket> {
        match timer {
            true => &mut self.timers,
            false => &mut self.scheduled,
        }
    }
}
