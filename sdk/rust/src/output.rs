//! What attempts write, kept in memory until a node has it. An application may have no disk to write to.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;

use parking_lot::Mutex;
use quorate_api::attempt::tail_text;
use quorate_model::Fence;
use quorate_model::limits::{OUTPUT_CHUNK_BYTES, TAIL_BYTES};
use quorate_protocol::Chunk;
use quorate_worker::remote::OutputSource;

/// The start of one attempt's output that is uploaded. Readers get that, a line that says how much is
/// missing, and the tail.
const HEAD_BYTES: usize = 8 << 20;

#[derive(Default)]
pub(crate) struct Outputs {
    uploading: Mutex<HashMap<Fence, Arc<Mutex<Head>>>>,
}

/// The part of an output that is uploaded. It may outlive its attempt.
#[derive(Default)]
struct Head {
    bytes: Vec<u8>,
    finished: bool,
}

pub(crate) struct Output {
    outputs: Arc<Outputs>,
    fence: Fence,
    written: Mutex<Written>,
}

#[derive(Default)]
struct Written {
    /// It is made at the first write, so an attempt that writes nothing allocates nothing.
    head: Option<Arc<Mutex<Head>>>,
    tail: VecDeque<u8>,
    total: u64,
    finished: bool,
}

impl OutputSource for Outputs {
    const KEPT_BYTES: u64 = HEAD_BYTES as u64;
    const BUDGET_BYTES: u64 = 64 << 20;

    async fn read(&self, fence: Fence, offset: u64) -> Option<Chunk> {
        let head = self.uploading.lock().get(&fence)?.clone();
        let head = head.lock();
        let rest = head.bytes.get(offset as usize..).unwrap_or_default();
        let bytes = &rest[..rest.len().min(OUTPUT_CHUNK_BYTES as usize)];
        Some(Chunk {
            bytes: bytes.to_vec(),
            next: offset + bytes.len() as u64,
            finished: head.finished && bytes.len() == rest.len(),
        })
    }

    fn forget(&self, fence: Fence) {
        self.uploading.lock().remove(&fence);
    }
}

impl Output {
    pub(crate) fn new(outputs: Arc<Outputs>, fence: Fence) -> Output {
        Output {
            outputs,
            fence,
            written: Mutex::default(),
        }
    }

    /// What comes once the attempt has ended is dropped.
    pub(crate) fn write(&self, bytes: &[u8]) {
        let written = &mut *self.written.lock();
        if written.finished {
            return;
        }
        let register = || {
            let mut uploading = self.outputs.uploading.lock();
            uploading.entry(self.fence).or_default().clone()
        };
        let head = &mut written.head.get_or_insert_with(register).lock().bytes;
        head.extend(&bytes[..bytes.len().min(HEAD_BYTES - head.len())]);
        written.total += bytes.len() as u64;
        let tail = &mut written.tail;
        tail.extend(&bytes[bytes.len().saturating_sub(TAIL_BYTES)..]);
        tail.drain(..tail.len().saturating_sub(TAIL_BYTES));
    }

    /// Adds a line, after ending any that is open.
    pub(crate) fn write_line(&self, text: &str) {
        let is_open = (self.written.lock().tail.back()).is_some_and(|last| *last != b'\n');
        let gap = if is_open { "\n" } else { "" };
        self.write(format!("{gap}{text}\n").as_bytes());
    }

    /// Gives the tail, and the size of the whole.
    pub(crate) fn finish(&self) -> (Box<str>, u64) {
        let written = &mut *self.written.lock();
        written.finished = true;
        if let Some(head) = written.head.take() {
            head.lock().finished = true;
        }
        let is_truncated = written.total > written.tail.len() as u64;
        let tail = tail_text(
            std::mem::take(&mut written.tail).make_contiguous(),
            is_truncated,
        );
        (tail, written.total)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn only_an_attempt_that_writes_before_its_end_has_something_to_upload() {
        let outputs = Arc::new(Outputs::default());
        let [quiet, chatty] = [1, 2].map(|fence| Output::new(outputs.clone(), Fence(fence)));
        assert_eq!(quiet.finish(), ("".into(), 0));
        quiet.write(b"late");
        assert!(outputs.read(Fence(1), 0).await.is_none());

        chatty.write(&vec![b'a'; HEAD_BYTES - 1]);
        chatty.write(b"bcd");
        let (tail, total) = chatty.finish();
        assert!(tail.ends_with("abcd") && total == HEAD_BYTES as u64 + 2);
        let chunk = outputs.read(Fence(2), HEAD_BYTES as u64 - 2).await.unwrap();
        assert_eq!((&chunk.bytes[..], chunk.finished), (&b"ab"[..], true));
    }
}
