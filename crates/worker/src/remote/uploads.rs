//! Copies the attempts' output from where this worker keeps it to the node in use.
//!
//! The unsent output of ended attempts has a budget. An output that does not fit in it keeps its
//! attempt's slot until it is sent, so a worker whose attempts write faster than a node reads slows
//! down and loses nothing. Such output is dropped only when no node takes any for `STALL_TIME`.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use quorate_api::wire::{self, Base64, TicketText};
use quorate_model::limits::{OUTPUT_BYTES, OUTPUT_CHUNK_BYTES, OUTPUT_STORE_BYTES, WORKER_BATCH};
use quorate_model::{Fence, Outcome, Ticket};
use quorate_protocol::session::Backlog;
use quorate_protocol::{Caller, Chunk, Grant, Update};
use tokio::sync::Notify;
use tokio::time::{Instant, sleep};
use tracing::warn;

use super::nodes::{CALL_TIME, Nodes, incarnation};
use crate::output::OutputStore;

const IDLE_PAUSE: Duration = Duration::from_millis(250);
const STALL_TIME: Duration = Duration::from_secs(15);
/// The budget also counts outputs, because each call looks at all of them.
const BUDGET_OUTPUTS: usize = 20_000;

/// Where a worker keeps its attempts' output.
pub trait OutputSource: Send + Sync + 'static {
    /// The most that it keeps of one attempt's output.
    const KEPT_BYTES: u64;
    /// The budget for the unsent output of attempts that have ended.
    const BUDGET_BYTES: u64;

    /// What there is from `offset` on, without waiting for more. `None` if none of it is kept.
    fn read(&self, fence: Fence, offset: u64) -> impl Future<Output = Option<Chunk>> + Send;

    /// This output will not be read again.
    fn forget(&self, fence: Fence);
}

impl OutputSource for OutputStore {
    const KEPT_BYTES: u64 = OUTPUT_BYTES;
    /// The rest of the store is for attempts that have a slot.
    const BUDGET_BYTES: u64 = OUTPUT_STORE_BYTES / 4;

    async fn read(&self, fence: Fence, offset: u64) -> Option<Chunk> {
        OutputStore::read(self, fence, offset).await
    }

    /// Its files stay, for whoever looks on this host, until newer ones need the room.
    fn forget(&self, fence: Fence) {
        self.mark_copied(fence);
    }
}

pub(super) struct Uploads<S> {
    source: Arc<S>,
    pending: Mutex<Pending>,
    /// It is told when the backlog may have shrunk.
    pub(super) shrunk: Notify,
}

#[derive(Default)]
struct Pending {
    /// `None` before the first update is answered, and once that incarnation is replaced.
    caller: Option<Caller>,
    /// The node that the offsets are for. Another node gets each output from its start.
    node: usize,
    outputs: BTreeMap<Ticket, Progress>,
    /// The totals of the outputs whose attempts have ended.
    owed_outputs: usize,
    owed_bytes: u64,
    kept_slots: u32,
    /// How long calls have gone on without a node taking more of those.
    stalled: Duration,
}

#[derive(Clone, Copy)]
struct Progress {
    fence: Fence,
    /// The offset to send from.
    next: u64,
    /// The end of the furthest part that was ever sent, answered or not.
    sent: u64,
    /// The furthest offset that any node has asked for.
    taken: u64,
    /// Its size, once its attempt has ended.
    ended: Option<u64>,
    keeps_slot: bool,
}

/// The report itself carries such an output.
fn fits_in_tail(outcome: &Outcome) -> bool {
    outcome.output_bytes <= outcome.tail.len() as u64
}

impl Progress {
    fn new(fence: Fence) -> Progress {
        Progress {
            fence,
            next: 0,
            sent: 0,
            taken: 0,
            ended: None,
            keeps_slot: false,
        }
    }

    /// A node ignores a part whose bytes it has, and answers as if it had taken its `end`. So bytes
    /// that it may have go without `end`, and an empty part follows them.
    fn may_end_with(&self, chunk: &Chunk) -> bool {
        chunk.finished && (chunk.bytes.is_empty() || chunk.next > self.sent)
    }
}

impl<S: OutputSource> Uploads<S> {
    pub(super) fn new(source: Arc<S>) -> Uploads<S> {
        Uploads {
            source,
            pending: Mutex::default(),
            shrunk: Notify::new(),
        }
    }

    pub(super) fn granted(&self, caller: &Caller, grants: &[Grant]) {
        let pending = &mut *self.pending.lock();
        if pending.caller.as_ref() != Some(caller) {
            self.forget_each(pending, |_| true);
            pending.caller = Some(caller.clone());
        }
        for grant in grants {
            (pending.outputs).insert(grant.ticket, Progress::new(grant.fence));
        }
    }

    pub(super) fn ended(&self, ticket: &Ticket, outcome: &Outcome) {
        if fits_in_tail(outcome) {
            return;
        }
        let pending = &mut *self.pending.lock();
        if pending.caller.is_some()
            && let Some(progress) = pending.outputs.get_mut(ticket)
        {
            let size = outcome.output_bytes.min(S::KEPT_BYTES);
            pending.owed_outputs += 1;
            pending.owed_bytes += size;
            progress.ended = Some(size);
            progress.keeps_slot =
                pending.owed_bytes > S::BUDGET_BYTES || pending.owed_outputs > BUDGET_OUTPUTS;
            pending.kept_slots += u32::from(progress.keeps_slot);
        }
    }

    /// Forgets the update's attempts that have nothing to upload.
    pub(super) fn reported(&self, update: &Update) {
        let pending = &mut *self.pending.lock();
        let whole = (update.reports.iter()).filter(|(_, outcome)| fits_in_tail(outcome));
        for ticket in whole.map(|(ticket, _)| ticket).chain(&update.disowned) {
            self.forget(pending, ticket);
        }
    }

    /// Attempts that still run may write more, so their output is forgotten when the next incarnation
    /// gets its first grants. They have all ended by then.
    pub(super) fn replaced(&self) {
        let pending = &mut *self.pending.lock();
        pending.caller = None;
        self.forget_each(pending, |progress| progress.ended.is_some());
    }

    pub(super) fn backlog(&self) -> Backlog {
        let pending = self.pending.lock();
        Backlog {
            slots: pending.kept_slots,
            is_sending: pending.owed_outputs > 0 && pending.stalled < STALL_TIME,
        }
    }

    fn forget(&self, pending: &mut Pending, ticket: &Ticket) {
        let Some(progress) = pending.outputs.remove(ticket) else {
            return;
        };
        self.source.forget(progress.fence);
        if let Some(size) = progress.ended {
            pending.owed_outputs -= 1;
            pending.owed_bytes -= size;
            pending.kept_slots -= u32::from(progress.keeps_slot);
            self.shrunk.notify_one();
        }
    }

    fn forget_each(&self, pending: &mut Pending, is_chosen: impl Fn(&Progress) -> bool) {
        let chosen = (pending.outputs.iter()).filter(|(_, progress)| is_chosen(progress));
        for ticket in Vec::from_iter(chosen.map(|(ticket, _)| *ticket)) {
            self.forget(pending, &ticket);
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
        let has_more = || self.pending.lock().owed_outputs > 0;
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
            let Some(caller) = pending.caller.clone() else {
                return false;
            };
            let outputs = pending.outputs.iter();
            let outputs = outputs.map(|(ticket, progress)| (*ticket, *progress));
            (caller, Vec::from_iter(outputs))
        };
        let (parts, more) = self.gather(outputs).await;
        if parts.is_empty() {
            return false;
        }
        let body = wire::Upload {
            worker: caller.worker.to_string(),
            incarnation: incarnation(&caller),
            parts,
        };
        let started = Instant::now();
        let answer = nodes.post("output", &body, CALL_TIME).await;
        let wanted = answer.map_or(Vec::new(), |wire::Uploaded { next }| next);
        self.answered(&body.parts, &wanted, started.elapsed());
        more && !wanted.is_empty()
    }

    /// Takes the offsets that a node wants next. There are none if the call failed.
    fn answered(&self, parts: &[wire::UploadPart], wanted: &[Option<u64>], took: Duration) {
        let pending = &mut *self.pending.lock();
        let mut advanced = false;
        for (part, next) in parts.iter().zip(wanted) {
            let Some(progress) = pending.outputs.get_mut(&part.ticket.0) else {
                continue;
            };
            let end = (part.end == Some(true)).then_some(part.offset + part.data.0.len() as u64);
            let next = next.filter(|next| Some(*next) != end);
            advanced |= progress.ended.is_some() && next.is_none_or(|next| next > progress.taken);
            match next {
                Some(next) => (progress.next, progress.taken) = (next, next.max(progress.taken)),
                None => self.forget(pending, &part.ticket.0),
            }
        }
        pending.stalled = match advanced || pending.owed_outputs == 0 {
            true => Duration::ZERO,
            // A call seems longer than its limit if this process was frozen, which is not the node's fault.
            false => pending.stalled + took.min(CALL_TIME) + IDLE_PAUSE,
        };
        if pending.stalled >= STALL_TIME {
            if let attempts @ 1.. = pending.kept_slots {
                warn!("no node takes output, so {attempts} attempts keep only the end of theirs");
                self.forget_each(pending, |progress| progress.keeps_slot);
            }
            self.shrunk.notify_one();
        }
    }

    /// The parts of one call, and whether it is full.
    async fn gather(&self, mut outputs: Vec<(Ticket, Progress)>) -> (Vec<wire::UploadPart>, bool) {
        // What has ended goes first, because sending it frees memory and slots.
        outputs.sort_unstable_by_key(|(_, progress)| (progress.ended.is_none(), progress.fence));
        let (mut parts, mut bytes) = (Vec::new(), 0);
        for (ticket, progress) in outputs {
            let has_ended = progress.ended.is_some();
            match self.source.read(progress.fence, progress.next).await {
                Some(chunk) if !chunk.bytes.is_empty() || (chunk.finished && has_ended) => {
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
                None if has_ended => self.forget(&mut self.pending.lock(), &ticket),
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
    use quorate_model::{JobId, RunId, Span, Verdict};

    use super::*;

    /// One output, and whether it is finished.
    struct Written(Mutex<(&'static [u8], bool)>);

    impl OutputSource for Written {
        const KEPT_BYTES: u64 = 4;
        const BUDGET_BYTES: u64 = 8;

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

    /// The uploads of `count` attempts that have ended, each with 4 bytes to send.
    fn owing(written: Arc<Written>, count: u64) -> Uploads<Written> {
        let (uploads, worker) = (Uploads::new(written), "w".into());
        let incarnation = 1;
        uploads.granted(
            &Caller {
                worker,
                incarnation,
            },
            &[],
        );
        let outcome = Outcome {
            verdict: Verdict::Succeeded,
            code: None,
            elapsed: Span::ZERO,
            tail: "".into(),
            output_bytes: 100,
            result: None,
            retry_after: None,
        };
        for number in 1..=count {
            let progress = Progress::new(Fence(number));
            (uploads.pending.lock().outputs).insert(ticket(number), progress);
            uploads.ended(&ticket(number), &outcome);
        }
        uploads
    }

    async fn next_parts(uploads: &Uploads<Written>) -> Vec<wire::UploadPart> {
        let outputs = uploads.pending.lock().outputs.clone();
        uploads.gather(Vec::from_iter(outputs)).await.0
    }

    fn backlog(slots: u32, is_sending: bool) -> Backlog {
        Backlog { slots, is_sending }
    }

    #[tokio::test]
    async fn output_past_the_budget_keeps_its_slot_until_it_is_sent() {
        let uploads = owing(Arc::new(Written(Mutex::new((b"done", true)))), 4);
        assert_eq!(uploads.backlog(), backlog(2, true));
        let parts = next_parts(&uploads).await;
        uploads.answered(&parts[..3], &[Some(4); 3], Duration::ZERO);
        assert_eq!(uploads.backlog(), backlog(1, true));
        uploads.answered(&parts[3..], &[Some(4)], Duration::ZERO);
        assert_eq!(uploads.backlog(), backlog(0, false));
    }

    #[tokio::test]
    async fn output_past_the_budget_is_dropped_only_when_no_node_takes_any() {
        let uploads = owing(Arc::new(Written(Mutex::new((b"done", true)))), 4);
        let parts = next_parts(&uploads).await;
        // A node that asks for an offset again has taken nothing new.
        for wanted in [&[][..], &[], &[Some(2)], &[], &[Some(2)]] {
            uploads.answered(&parts, wanted, Duration::from_secs(3600));
            assert_eq!(uploads.backlog(), backlog(2, true));
        }
        uploads.answered(&parts, &[], CALL_TIME);
        assert_eq!(uploads.backlog(), backlog(0, false));
        assert_eq!(next_parts(&uploads).await.len(), 2);
    }

    #[test]
    fn a_replaced_worker_keeps_no_slots() {
        let uploads = owing(Arc::new(Written(Mutex::new((b"done", true)))), 4);
        uploads.replaced();
        assert_eq!(uploads.backlog(), backlog(0, false));
    }

    #[tokio::test]
    async fn bytes_whose_answer_was_lost_are_sent_again_without_the_end() {
        let written = Arc::new(Written(Mutex::new((b"done", false))));
        let uploads = owing(written.clone(), 1);
        let part_from = async |next| {
            (uploads.pending.lock().outputs.values_mut()).for_each(|progress| progress.next = next);
            let part = next_parts(&uploads).await.remove(0);
            (part.data.0.len(), part.end.unwrap())
        };
        assert_eq!(part_from(0).await, (4, false));
        written.0.lock().1 = true;
        assert_eq!(part_from(0).await, (4, false));
        assert_eq!(part_from(4).await, (0, true));
    }
}
