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

use super::nodes::{CALL_TIME, Nodes, incarnation};
use crate::output::OutputStore;

const IDLE_PAUSE: Duration = Duration::from_millis(250);

pub(super) struct Uploads {
    store: Arc<OutputStore>,
    pending: Mutex<Pending>,
}

#[derive(Default)]
struct Pending {
    caller: Option<Caller>,
    /// The node that the offsets are for. Another node gets each output from its start.
    node: usize,
    outputs: BTreeMap<Ticket, Progress>,
}

#[derive(Clone, Copy)]
struct Progress {
    fence: Fence,
    /// The offset to send from.
    next: u64,
    ended: bool,
}

impl Uploads {
    pub(super) fn new(store: Arc<OutputStore>) -> Uploads {
        let pending = Mutex::default();
        Uploads { store, pending }
    }

    pub(super) fn granted(&self, caller: &Caller, grants: &[Grant]) {
        let mut pending = self.pending.lock();
        pending.caller = Some(caller.clone());
        for &Grant { ticket, fence, .. } in grants {
            let (next, ended) = (0, false);
            pending
                .outputs
                .insert(ticket, Progress { fence, next, ended });
        }
    }

    pub(super) fn ended(&self, update: &Update) {
        let outputs = &mut self.pending.lock().outputs;
        for (ticket, outcome) in &update.reports {
            // The result itself carries an output that fits in its tail.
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

    pub(super) fn forget_all(&self) {
        self.pending.lock().outputs.clear();
    }

    pub(super) async fn keep_sending(&self, nodes: &Nodes) -> Infallible {
        loop {
            if !self.send(nodes).await {
                sleep(IDLE_PAUSE).await;
            }
        }
    }

    /// Sends until the node has all output of the attempts that have ended.
    pub(super) async fn finish(&self, nodes: &Nodes) {
        let has_more = || {
            self.pending
                .lock()
                .outputs
                .values()
                .any(|progress| progress.ended)
        };
        while has_more() {
            if !self.send(nodes).await && has_more() {
                sleep(IDLE_PAUSE).await;
            }
        }
    }

    /// Makes one call, if there is anything to send. Says whether more is ready at once.
    async fn send(&self, nodes: &Nodes) -> bool {
        let (caller, outputs) = {
            let mut pending = self.pending.lock();
            if std::mem::replace(&mut pending.node, nodes.current()) != pending.node {
                pending
                    .outputs
                    .values_mut()
                    .for_each(|progress| progress.next = 0);
            }
            (pending.caller.clone(), pending.outputs.clone())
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
        let outputs = &mut self.pending.lock().outputs;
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
                None if progress.ended => drop(self.pending.lock().outputs.remove(&ticket)),
                _ => {}
            }
            if bytes >= OUTPUT_CHUNK_BYTES || parts.len() == WORKER_BATCH {
                return (parts, true);
            }
        }
        (parts, false)
    }
}
