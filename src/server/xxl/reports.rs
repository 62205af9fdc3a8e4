//! The attempts that have ended on one executor, until an update has committed their results.
//!
//! An executor's callback is acknowledged only after that commit. Dropping the acknowledgement
//! makes the node that holds the callback send it again, to the next leader if there is one.

use std::collections::BTreeMap;
use std::mem;

use quorate_model::{Outcome, Ticket};
use quorate_protocol::Update;
use tokio::sync::oneshot;

#[derive(Default)]
pub(super) struct Reports {
    queued: Batch,
    in_flight: Batch,
}

#[derive(Default)]
struct Batch {
    /// `None` disowns the attempt: it never began, or it already has a verdict.
    outcomes: BTreeMap<Ticket, Option<Outcome>>,
    acks: Vec<oneshot::Sender<()>>,
}

impl Reports {
    /// Queues an outcome, unless the attempt has one queued already.
    pub(super) fn add(&mut self, ticket: Ticket, outcome: Option<Outcome>) {
        self.queued.outcomes.entry(ticket).or_insert(outcome);
    }

    /// Gives a claim back, in place of any outcome that is queued for it.
    pub(super) fn disown(&mut self, ticket: Ticket) {
        self.queued.outcomes.insert(ticket, None);
    }

    pub(super) fn ack_when_committed(&mut self, ack: oneshot::Sender<()>) {
        self.queued.acks.push(ack);
    }

    /// Lets the callbacks that are in no update yet go to the next leader.
    pub(super) fn drop_queued_acks(&mut self) {
        self.queued.acks.clear();
    }

    pub(super) fn contains(&self, ticket: Ticket) -> bool {
        self.queued.outcomes.contains_key(&ticket) || self.in_flight.outcomes.contains_key(&ticket)
    }

    pub(super) fn has_queued(&self) -> bool {
        !self.queued.outcomes.is_empty()
    }

    /// Puts all that is queued into `update`. Either `committed` or `requeue` must follow.
    pub(super) fn send_in(&mut self, update: &mut Update) {
        self.in_flight = mem::take(&mut self.queued);
        for (ticket, outcome) in &self.in_flight.outcomes {
            match outcome {
                Some(outcome) => update.reports.push((*ticket, outcome.clone())),
                None => update.disowned.push(*ticket),
            }
        }
    }

    pub(super) fn committed(&mut self) {
        let Batch { outcomes, mut acks } = mem::take(&mut self.in_flight);
        // A repeated callback that came meanwhile must not end the ticket's next claim.
        self.queued
            .outcomes
            .retain(|ticket, _| !outcomes.contains_key(ticket));
        if !self.has_queued() {
            acks.append(&mut self.queued.acks);
        }
        for ack in acks {
            ack.send(()).ok();
        }
    }

    /// Takes back an update that may not have been committed, and drops its acknowledgements.
    pub(super) fn requeue(&mut self) {
        self.queued
            .outcomes
            .extend(mem::take(&mut self.in_flight).outcomes);
    }
}
