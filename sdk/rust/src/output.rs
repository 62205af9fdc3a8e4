//! What attempts write, kept in memory until a node has it. An application may have no disk to write to.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;

use parking_lot::Mutex;
use quorate_api::attempt::tail_text;
use quorate_model::Fence;
use quorate_model::limits::{OUTPUT_CHUNK_BYTES, TAIL_BYTES};
use quorate_protocol::Chunk;
use quorate_worker::remote::OutputSource;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

/// The start of one attempt's output that is uploaded. Readers get that, a line that says how much is
/// missing, and the tail.
const HEAD_BYTES: usize = 8 << 20;
/// For the heads of all attempts, so that handlers which write faster than a node reads cost no more.
const BUDGET_BYTES: usize = 256 << 20;

pub(crate) struct Outputs {
    uploading: Mutex<HashMap<Fence, Arc<Output>>>,
    budget: Arc<Semaphore>,
}

pub(crate) struct Output {
    written: Mutex<Written>,
    budget: Arc<Semaphore>,
}

#[derive(Default)]
struct Written {
    head: Vec<u8>,
    /// The head's share of the budget.
    share: Option<OwnedSemaphorePermit>,
    tail: VecDeque<u8>,
    total: u64,
    finished: bool,
}

impl Outputs {
    pub(crate) fn new() -> Outputs {
        Outputs {
            uploading: Mutex::default(),
            budget: Arc::new(Semaphore::new(BUDGET_BYTES)),
        }
    }

    pub(crate) fn open(&self, fence: Fence) -> Arc<Output> {
        let output = Arc::new(Output {
            written: Mutex::default(),
            budget: self.budget.clone(),
        });
        self.uploading.lock().insert(fence, output.clone());
        output
    }
}

impl OutputSource for Outputs {
    async fn read(&self, fence: Fence, offset: u64) -> Option<Chunk> {
        let output = self.uploading.lock().get(&fence)?.clone();
        let written = output.written.lock();
        let rest = written.head.get(offset as usize..).unwrap_or_default();
        let bytes = &rest[..rest.len().min(OUTPUT_CHUNK_BYTES as usize)];
        Some(Chunk {
            bytes: bytes.to_vec(),
            next: offset + bytes.len() as u64,
            finished: written.finished && bytes.len() == rest.len(),
        })
    }

    fn forget(&self, fence: Fence) {
        self.uploading.lock().remove(&fence);
    }
}

impl Output {
    /// What comes once the attempt has ended is dropped.
    pub(crate) fn write(&self, bytes: &[u8]) {
        let written = &mut *self.written.lock();
        if written.finished {
            return;
        }
        let fitting = &bytes[..bytes.len().min(HEAD_BYTES - written.head.len())];
        // The head must have no gap, so it takes nothing more once it has missed a byte.
        if written.head.len() as u64 == written.total
            && let Ok(more) = (self.budget.clone()).try_acquire_many_owned(fitting.len() as u32)
        {
            written.head.extend(fitting);
            match &mut written.share {
                Some(share) => share.merge(more),
                none => *none = Some(more),
            }
        }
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
    async fn a_head_that_found_no_room_takes_no_later_bytes_and_the_tail_is_kept() {
        let outputs = Outputs {
            budget: Arc::new(Semaphore::new(10)),
            ..Outputs::new()
        };
        let (first, second) = (outputs.open(Fence(1)), outputs.open(Fence(2)));
        first.write(b"12345678");
        second.write(b"ab");
        second.write(b"cd");
        drop(first);
        outputs.forget(Fence(1));
        assert_eq!(outputs.budget.available_permits(), 8);
        second.write(b"ef");
        assert_eq!(second.finish(), ("abcdef".into(), 6));
        let chunk = outputs.read(Fence(2), 0).await.unwrap();
        assert_eq!((&chunk.bytes[..], chunk.finished), (&b"ab"[..], true));
    }
}
