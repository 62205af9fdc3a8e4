//! A whole snapshot on its way to a follower. A thread writes it at one end while a thread loads it
//! at the other, with a few parts in between, so neither end holds it in memory or in a file.

use std::fs::File;
use std::io::{self, Read, Write};
use std::sync::Arc;

use bytes::Bytes;
use parking_lot::Mutex;
use tokio::sync::mpsc;
use tokio::task::{JoinHandle, spawn_blocking};

use crate::error::StorageError;
use crate::limits::{QUEUED_SNAPSHOT_PARTS, SNAPSHOT_PART_BYTES};
use crate::snapshot::{SnapshotWriter, copy_checked};
use crate::storage::state::{AppliedState, ReceivedState};
use crate::types::Vote;

/// For each transfer under way, the index after which its follower will need the log.
#[derive(Default)]
pub(crate) struct Transfers(Mutex<Vec<u64>>);

impl Transfers {
    pub(crate) fn need_entries_through(&self, index: u64) -> bool {
        self.0.lock().iter().any(|after| *after < index)
    }

    pub(crate) fn hold_log_after(&self, index: u64) -> LogHold<'_> {
        self.0.lock().push(index);
        LogHold(self, index)
    }
}

pub(crate) struct LogHold<'a>(&'a Transfers, u64);

impl Drop for LogHold<'_> {
    fn drop(&mut self) {
        let mut held = self.0.0.lock();
        if let Some(place) = held.iter().position(|index| *index == self.1) {
            held.swap_remove(place);
        }
    }
}

/// Dropping it ends the thread that writes.
pub(crate) struct OutgoingSnapshot {
    pub parts: mpsc::Receiver<Bytes>,
    writer: JoinHandle<bool>,
}

impl OutgoingSnapshot {
    /// Sends the state as it is now, since the files that the folder's snapshot names have moved
    /// on. Only a state of an older format is sent as that snapshot, `file`, which is whole.
    pub(crate) fn start(state: Arc<AppliedState>, file: File, vote: Vote) -> Self {
        let (sender, parts) = mpsc::channel(QUEUED_SNAPSHOT_PARTS);
        let write = move || {
            let out = PartWriter(sender.clone());
            let written = match state.freeze() {
                // A deposed leader may have applied its successor's entries, and openraft takes no
                // snapshot that is newer than its sender's vote.
                Some((header, _)) if header.leader() > Some(vote.leader_id) => return false,
                Some((header, frozen)) => {
                    let stop = state.shutdown.token().clone();
                    SnapshotWriter::write(out, &header, stop, |out| frozen.save(out))
                }
                None => copy_checked(file, out),
            };
            let is_whole = written.is_ok();
            if let Err(error) = written
                && !sender.is_closed()
            {
                let error = StorageError::at(state.snapshot_path())(error);
                state.shutdown.fail(error.into());
            }
            is_whole
        };
        let writer = spawn_blocking(write);
        Self { parts, writer }
    }

    /// Says whether the parts, which must have ended, were all of it.
    pub(crate) async fn finish(self) -> bool {
        self.writer.await.unwrap_or(false)
    }
}

struct PartWriter(mpsc::Sender<Bytes>);

impl Write for PartWriter {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let length = bytes.len().min(SNAPSHOT_PART_BYTES);
        let sent = (self.0).blocking_send(Bytes::copy_from_slice(&bytes[..length]));
        sent.map_err(|_| io::ErrorKind::BrokenPipe)?;
        Ok(length)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Dropping it ends the thread that loads, which deletes what it had written.
pub(crate) struct IncomingSnapshot {
    parts: mpsc::Sender<Bytes>,
    loader: JoinHandle<io::Result<ReceivedState>>,
}

impl IncomingSnapshot {
    pub(crate) fn start(state: Arc<AppliedState>) -> Self {
        let (parts, queued) = mpsc::channel(QUEUED_SNAPSHOT_PARTS);
        let loader = spawn_blocking(move || state.receive(PartReader(queued, Bytes::new())));
        Self { parts, loader }
    }

    /// False if the loader has ended, in which case [`finish`](Self::finish) says why.
    pub(crate) async fn add(&self, part: Bytes) -> bool {
        self.parts.send(part).await.is_ok()
    }

    pub(crate) async fn finish(self) -> io::Result<ReceivedState> {
        drop(self.parts);
        self.loader.await?
    }
}

/// The parts to come, and the rest of the one that is being read.
struct PartReader(mpsc::Receiver<Bytes>, Bytes);

impl Read for PartReader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.1.is_empty() {
            self.1 = self.0.blocking_recv().unwrap_or_default();
        }
        let length = buffer.len().min(self.1.len());
        buffer[..length].copy_from_slice(&self.1.split_to(length));
        Ok(length)
    }
}
