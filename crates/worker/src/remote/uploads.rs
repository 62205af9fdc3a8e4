//! Copies the attempts' output from this host's store to the node in use.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use quorate_api::wire::{self, Base64, TicketText};
use quorate_model::limits::{OUTPUT_CHUNK_BYTES, WORKER_BATCH};
use quorate_model::{Fence, Ticket};
use quorate_protocol::{Caller, Grant, Update};
use tokio::time::sleep;

use super::link::{CALL_TIME, Nodes, incarnation};
use crate::action::OutputStore;

const PAUSE: Duration = Duration::from_millis(250);

pub struct Uploads {
    store: Arc<OutputStore>,
    owed: Mutex<Owed>,
}

#[derive(Default)]
struct Owed {
    caller: Option<Caller>,
    /// The node that the offsets are for.
    node: usize,
    outputs: BTreeMap<Ticket, Progress>,
}

#[derive(Clone, Copy)]
struct Progress {
    fence: Fence,
    next: u64,
    ended: bool,
}

impl Uploads {
    pub fn new(store: Arc<OutputStore>) -> Uploads {
        let owed = Mutex::default();
        Uploads { store, owed }
    }

    pub fn granted(&self, caller: &Caller, grants: &[Grant]) {
        let mut owed = self.owed.lock();
        owed.caller = Some(caller.clone());
        for &Grant { ticket, fence, .. } in grants {
            let (next, ended) = (0, false);
            owed.outputs.insert(ticket, Progress { fence, next, ended });
        }
    }

    pub fn ended(&self, update: &Update) {
        let outputs = &mut self.owed.lock().outputs;
        for (ticket, outcome) in &update.reports {
            if outcome.output_bytes <= outcome.tail.len() as u64 {
                outputs.remove(ticket);
            } else if let Some(progress) = outputs.get_mut(ticket) {
                progress.ended = true;
            }
        }
        for ticket in &update.disowned {
            outputs.remove(ticket);
        }
    }

    pub fn forget_all(&self) {
        self.owed.lock().outputs.clear();
    }

    pub async fn keep_sending(&self, nodes: &Nodes) -> Infallible {
        loop {
            if !self.send(nodes).await {
                sleep(PAUSE).await;
            }
        }
    }

    /// Sends until nothing is owed of the attempts that have ended.
    pub async fn finish(&self, nodes: &Nodes) {
        let owes = || {
            self.owed
                .lock()
                .outputs
                .values()
                .any(|progress| progress.ended)
        };
        while owes() {
            if !self.send(nodes).await && owes() {
                sleep(PAUSE).await;
            }
        }
    }

    /// Makes one call, if there is anything to send. Says whether more is ready at once.
    async fn send(&self, nodes: &Nodes) -> bool {
        let (caller, outputs) = {
            let mut owed = self.owed.lock();
            if std::mem::replace(&mut owed.node, nodes.current()) != owed.node {
                owed.outputs
                    .values_mut()
                    .for_each(|progress| progress.next = 0);
            }
            (owed.caller.clone(), owed.outputs.clone())
        };
        let (parts, more) = self.gather(outputs).await;
        let Some(caller) = caller.filter(|_| !parts.is_empty()) else {
            return false;
        };
        let body = wire::Upload {
            worker: caller.worker.to_string(),
            incarnation: incarnation(&caller),
            parts,
        };
        let Ok(wire::Uploaded { next }) = nodes.post("output", &body, CALL_TIME).await else {
            return false;
        };
        let outputs = &mut self.owed.lock().outputs;
        for (part, next) in body.parts.iter().zip(next) {
            let end = (part.end == Some(true)).then_some(part.offset + part.data.0.len() as u64);
            match (next, outputs.get_mut(&part.ticket.0)) {
                (Some(next), Some(progress)) if Some(next) != end => progress.next = next,
                _ => drop(outputs.remove(&part.ticket.0)),
            }
        }
        more
    }

    /// The parts of one call, and whether it is full.
    async fn gather(&self, outputs: BTreeMap<Ticket, Progress>) -> (Vec<wire::UploadPart>, bool) {
        let (mut parts, mut bytes) = (Vec::new(), 0);
        for (ticket, progress) in outputs {
            match self.store.read(progress.fence, progress.next).await {
                Some(chunk) if !chunk.bytes.is_empty() || (chunk.finished && progress.ended) => {
                    bytes += chunk.bytes.len() as u64;
                    parts.push(wire::UploadPart {
                        ticket: TicketText(ticket),
                        offset: progress.next,
                        data: Base64(chunk.bytes),
                        end: Some(chunk.finished),
                    });
                }
                None if progress.ended => drop(self.owed.lock().outputs.remove(&ticket)),
                _ => {}
            }
            if bytes >= OUTPUT_CHUNK_BYTES || parts.len() == WORKER_BATCH {
                return (parts, true);
            }
        }
        (parts, false)
    }
}
