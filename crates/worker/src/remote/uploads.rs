//! Copies the attempts' output from where this worker keeps it to the node in use.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use quorate_api::wire::{self, Base64, TicketText};
use quorate_model::limits::{OUTPUT_CHUNK_BYTES, WORKER_BATCH};
use quorate_model::{Fence, Ticket};
use quorate_protocol::{Caller, Chunk, Grant, Update};
use tokio::time::sleep;

use super::nodes::{CALL_TIME, Nodes, incarnation};
use crate::output::OutputStore;

const IDLE_PAUSE: Duration = Duration::from_millis(250);
/// Past this many outputs of ended attempts that no node has taken, the oldest keep only their tails.
const BACKLOG: usize = 20_000;

/// Where a worker keeps its attempts' output.
pub trait OutputSource: Send + Sync + 'static {
    /// What there is from `offset` on, without waiting for more. `None` if none of it is kept.
    fn read(&self, fence: Fence, offset: u64) -> impl Future<Output = Option<Chunk>> + Send;

    /// This output will not be read again.
    fn forget(&self, fence: Fence);
}

impl OutputSource for OutputStore {
    async fn read(&self, fence: Fence, offset: u64) -> Option<Chunk> {
        OutputStore::read(self, fence, offset).await
    }

    /// Its files stay, for whoever looks on this host, until newer ones need the room.
    fn forget(&self, _: Fence) {}
}

pub(super) struct Uploads<S> {
    source: Arc<S>,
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
    /// The end of the furthest part that was ever sent, answered or not.
    sent: u64,
    ended: bool,
}

impl Progress {
    /// A node ignores a part whose bytes it has, and answers as if it had taken its `end`. So bytes
    /// that it may have go without `end`, and an empty part follows them.
    fn may_end_with(&self, chunk: &Chunk) -> bool {
        chunk.finished && (chunk.bytes.is_empty() || chunk.next > self.sent)
    }
}

impl<S: OutputSource> Uploads<S> {
    pub(super) fn new(source: Arc<S>) -> Uploads<S> {
        let pending = Mutex::default();
        Uploads { source, pending }
    }

    pub(super) fn granted(&self, caller: &Caller, grants: &[Grant]) {
        let mut pending = self.pending.lock();
        pending.caller = Some(caller.clone());
        for &Grant { ticket, fence, .. } in grants {
            let progress = Progress {
                fence,
                next: 0,
                sent: 0,
                ended: false,
            };
            pending.outputs.insert(ticket, progress);
        }
    }

    pub(super) fn ended(&self, update: &Update) {
        let outputs = &mut self.pending.lock().outputs;
        for (ticket, outcome) in &update.reports {
            // The result itself carries an output that fits in its tail.
            if outcome.output_bytes <= outcome.tail.len() as u64 {
                self.forget(outputs, ticket);
            } else if let Some(progress) = outputs.get_mut(ticket) {
                progress.ended = true;
            }
        }
        for ticket in &update.disowned {
            self.forget(outputs, ticket);
        }
    }

    fn forget(&self, outputs: &mut BTreeMap<Ticket, Progress>, ticket: &Ticket) {
        if let Some(progress) = outputs.remove(ticket) {
            self.source.forget(progress.fence);
        }
    }

    fn limit_backlog(&self, outputs: &mut BTreeMap<Ticket, Progress>) {
        let ended = outputs.iter().filter(|(_, progress)| progress.ended);
        let mut ended = Vec::from_iter(ended.map(|(ticket, progress)| (progress.fence, *ticket)));
        if let Some(excess @ 1..) = ended.len().checked_sub(BACKLOG) {
            for (_, ticket) in ended.select_nth_unstable(excess).0 {
                self.forget(outputs, ticket);
            }
        }
    }

    pub(super) fn forget_all(&self) {
        for progress in std::mem::take(&mut self.pending.lock().outputs).values() {
            self.source.forget(progress.fence);
        }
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
            self.limit_backlog(&mut pending.outputs);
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
                _ => self.forget(outputs, &part.ticket.0),
            }
        }
        more
    }

    /// The parts of one call, and whether it is full.
    async fn gather(&self, outputs: BTreeMap<Ticket, Progress>) -> (Vec<wire::UploadPart>, bool) {
        let (mut parts, mut bytes) = (Vec::new(), 0);
        for (ticket, progress) in outputs {
            match self.source.read(progress.fence, progress.next).await {
                Some(chunk) if !chunk.bytes.is_empty() || (chunk.finished && progress.ended) => {
                    bytes += chunk.bytes.len() as u64;
                    if let Some(progress) = self.pending.lock().outputs.get_mut(&ticket) {
                        progress.sent = progress.sent.max(chunk.next);
                    }
                    parts.push(wire::UploadPart {
                        ticket: TicketText(ticket),
                        offset: progress.next,
                        end: Some(progress.may_end_with(&chunk)),
                        data: Base64(chunk.bytes),
                    });
                }
                None if progress.ended => self.forget(&mut self.pending.lock().outputs, &ticket),
                _ => {}
            }
            if bytes >= OUTPUT_CHUNK_BYTES || parts.len() == WORKER_BATCH {
                return (parts, true);
            }
        }
        (parts, false)
    }
}

#[cfg(test)]
mod tests {
    use quorate_model::{JobId, RunId};

    use super::*;

    /// One output, and whether it is finished.
    struct Written(Mutex<(&'static [u8], bool)>);

    impl OutputSource for Written {
        async fn read(&self, _: Fence, offset: u64) -> Option<Chunk> {
            let (bytes, finished) = *self.0.lock();
            Some(Chunk {
                bytes: bytes[offset as usize..].to_vec(),
                next: bytes.len() as u64,
                finished,
            })
        }

        fn forget(&self, _: Fence) {}
    }

    fn ticket(number: u64) -> Ticket {
        let job = JobId(1);
        Ticket {
            run: RunId { job, number },
            shard: 0,
            attempt: 1,
        }
    }

    fn progress(fence: u64, ended: bool) -> Progress {
        Progress {
            fence: Fence(fence),
            next: 0,
            sent: 0,
            ended,
        }
    }

    #[test]
    fn a_full_backlog_gives_up_the_oldest_ended_outputs() {
        let uploads = Uploads::new(Arc::new(Written(Mutex::new((b"", true)))));
        let all =
            (0..BACKLOG as u64 + 3).map(|number| (ticket(number), progress(number, number > 0)));
        let mut outputs = BTreeMap::from_iter(all);
        uploads.limit_backlog(&mut outputs);
        assert_eq!(outputs.len(), BACKLOG + 1);
        assert!(outputs.keys().take(2).eq(&[ticket(0), ticket(3)]));
    }

    #[tokio::test]
    async fn bytes_whose_answer_was_lost_are_sent_again_without_the_end() {
        let written = Arc::new(Written(Mutex::new((b"done", false))));
        let uploads = Uploads::new(written.clone());
        let (ticket, progress) = (ticket(1), progress(1, true));
        uploads.pending.lock().outputs.insert(ticket, progress);
        let part_from = async |next| {
            let mut outputs = uploads.pending.lock().outputs.clone();
            outputs.get_mut(&ticket).unwrap().next = next;
            let part = uploads.gather(outputs).await.0.remove(0);
            (part.data.0.len(), part.end.unwrap())
        };
        assert_eq!(part_from(0).await, (4, false));
        written.0.lock().1 = true;
        assert_eq!(part_from(0).await, (4, false));
        assert_eq!(part_from(4).await, (0, true));
    }
}
