//! Which attempts have been told to end. Few ever are, so they share one list and not a channel each.

use std::collections::BTreeSet;

use tokio::sync::watch;

use crate::model::Ticket;

/// Dropping it ends every attempt.
#[derive(Default)]
pub(super) struct Ender(watch::Sender<BTreeSet<Ticket>>);

#[derive(Clone)]
pub(super) struct Ended(watch::Receiver<BTreeSet<Ticket>>);

impl Ender {
    pub fn watch(&self) -> Ended {
        Ended(self.0.subscribe())
    }

    pub fn end(&self, ticket: Ticket) {
        self.0.send_if_modified(|ended| ended.insert(ticket));
    }

    /// These attempts are over. A ticket that was disowned may be granted again.
    pub fn forget(&self, tickets: impl Iterator<Item = Ticket>) {
        self.0.send_if_modified(|ended| {
            for ticket in tickets {
                ended.remove(&ticket);
            }
            false
        });
    }
}

impl Ended {
    pub fn has(&self, ticket: Ticket) -> bool {
        self.0.has_changed().is_err() || self.0.borrow().contains(&ticket)
    }

    pub async fn wait(&mut self, ticket: Ticket) {
        let _ = self.0.wait_for(|ended| ended.contains(&ticket)).await;
    }

    /// Waits until more have ended. False if that is all of them, for good.
    pub async fn changed(&mut self) -> bool {
        self.0.changed().await.is_ok()
    }
}
