//! The attempts that have ended on one executor, until an update has committed their results.
//!
//! An executor's callback is acknowledged only after that commit. Dropping the acknowledgement
//! makes the node that holds the callback send it again, to the next leader if there is one.

use std::collections::BTreeMap;
use std::mem;

use quorate_model::limits::WORKER_BATCH;
use quorate_model::{Outcome, Ticket};
use quorate_protocol::Update;
use tokio::sync::oneshot;

#[derive(Default)]
pub(super) struct Reports {
    queued: BTreeMap<Ticket, Report>,
    in_flight: BTreeMap<Ticket, Report>,
}

#[derive(Default)]
struct Report {
    /// `None` disowns the attempt: it never began, or it already has a verdict.
    outcome: Option<Outcome>,
    acks: Vec<oneshot::Sender<()>>,
}

impl Reports {
    /// Queues an outcome, unless the attempt has one queued already. `ack` is sent once that is committed.
    pub(super) fn add(
        &mut self,
        ticket: Ticket,
        outcome: Option<Outcome>,
        ack: Option<oneshot::Sender<()>>,
    ) {
        let acks = Vec::new();
        let report = self
            .queued
            .entry(ticket)
            .or_insert(Report { outcome, acks });
        report.acks.extend(ack);
    }

    /// Gives a claim back, in place of any outcome that is queued for it.
    pub(super) fn disown(&mut self, ticket: Ticket) {
        self.queued.entry(ticket).or_default().outcome = None;
    }

    /// Lets the callbacks that are in no update yet go to the next leader.
    pub(super) fn drop_queued_acks(&mut self) {
        self.queued.values_mut().for_each(|each| each.acks.clear());
    }

    pub(super) fn contains(&self, ticket: Ticket) -> bool {
        self.queued.contains_key(&ticket) || self.in_flight.contains_key(&ticket)
    }

    pub(super) fn has_queued(&self) -> bool {
        !self.queued.is_empty()
    }

    /// Puts as much as fits into `update`. Either `committed` or `requeue` must follow.
    pub(super) fn send_in(&mut self, update: &mut Update) {
        let first = std::iter::from_fn(|| self.queued.pop_first());
        self.in_flight = first.take(WORKER_BATCH).collect();
        for (ticket, report) in &self.in_flight {
            match &report.outcome {
                Some(outcome) => update.reports.push((*ticket, outcome.clone())),
                None => update.disowned.push(*ticket),
            }
        }
    }

    pub(super) fn committed(&mut self) {
        for (ticket, report) in mem::take(&mut self.in_flight) {
            // A repeated callback that came meanwhile must not end the ticket's next claim.
            let repeated = self.queued.remove(&ticket).unwrap_or_default();
            for ack in report.acks.into_iter().chain(repeated.acks) {
                ack.send(()).ok();
            }
        }
    }

    /// Takes back an update that may not have been committed, and drops its acknowledgements.
    pub(super) fn requeue(&mut self) {
        for (ticket, report) in mem::take(&mut self.in_flight) {
            self.queued.entry(ticket).or_default().outcome = report.outcome;
        }
    }
}

#[cfg(test)]
mod tests {
    use quorate_model::{JobId, RunId};
    use quorate_protocol::Caller;

    use super::*;

    #[test]
    fn an_update_is_bounded_and_a_callback_waits_for_its_own() {
        let (mut reports, mut answers) = (Reports::default(), Vec::new());
        for number in 0..=WORKER_BATCH as u64 {
            let (job, (ack, answer)) = (JobId(1), oneshot::channel());
            let ticket = Ticket {
                run: RunId { job, number },
                shard: 0,
                attempt: 1,
            };
            reports.add(ticket, None, Some(ack));
            answers.push(answer);
        }
        for expected in [WORKER_BATCH, 1] {
            let mut update = Update {
                caller: Caller {
                    worker: "executor".into(),
                    incarnation: 1,
                },
                sequence: 1,
                reports: Vec::new(),
                disowned: Vec::new(),
                claims: Vec::new(),
                leaving: false,
            };
            reports.send_in(&mut update);
            reports.committed();
            let waiting = answers.len();
            answers.retain_mut(|answer| answer.try_recv().is_err());
            assert_eq!(
                (update.disowned.len(), waiting - answers.len()),
                (expected, expected)
            );
        }
    }
}
