//! Takes one attempt's output as it comes, and keeps its head and its end.

use std::collections::VecDeque;
use std::fs::{self, OpenOptions};
use std::io;
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::PathBuf;
use std::sync::Arc;

use quorate_api::attempt::tail_text;
use quorate_model::Fence;
use quorate_model::limits::{OUTPUT_BYTES, OUTPUT_END_BYTES, TAIL_BYTES};
use tokio::task::spawn_blocking;
use tracing::warn;

use super::mask::Mask;
use super::store::{EntryId, OutputStore};

const HEAD_BYTES: u64 = OUTPUT_BYTES - OUTPUT_END_BYTES as u64;
/// Room for the line that says how much was cut.
const NOTICE_BYTES: usize = 100;

/// What a result says of its output.
pub struct OutputSummary {
    pub tail: Box<str>,
    pub bytes: u64,
}

/// Trouble with the disk loses output, and is never an error.
pub struct OutputWriter {
    store: Arc<OutputStore>,
    id: EntryId,
    total: u64,
    /// The last bytes: enough for the tail, and for what the file is still to get.
    recent: VecDeque<u8>,
    /// The file is open only during a write, so that a stalled attempt holds no descriptor for it.
    has_file: bool,
    /// How much of the head is in the file.
    stored: u64,
    /// The file takes no more of the head: it has all that it may, or a write failed.
    head_closed: bool,
    /// The attempt has finished, and its result's tail stands for all of its output.
    whole_in_tail: bool,
    /// All output passes through this before any is counted or kept.
    mask: Option<Box<Mask>>,
}

impl OutputStore {
    /// Begins an attempt's output, in place of any that it has.
    pub fn writer(self: &Arc<Self>, fence: Fence) -> OutputWriter {
        OutputWriter {
            store: self.clone(),
            id: self.create(fence),
            total: 0,
            recent: VecDeque::new(),
            has_file: false,
            stored: 0,
            head_closed: false,
            whole_in_tail: false,
            mask: None,
        }
    }

    /// Keeps another node's finished output just as it is. Says whether this host has it now.
    pub async fn keep_copy(self: &Arc<Self>, fence: Fence, bytes: Vec<u8>) -> bool {
        if self.has(fence, bytes.len() as u64) {
            return true;
        }
        let mut writer = self.writer(fence);
        self.mark_copied(fence);
        writer.append(bytes, false).await
    }
}

impl OutputWriter {
    pub(crate) fn mask_with(&mut self, mask: Mask) {
        self.mask = Some(Box::new(mask));
    }

    /// Safe to cancel: `finish` stores what this had not.
    pub async fn write(&mut self, bytes: &[u8]) {
        let masked = self.mask.as_mut().map(|mask| mask.feed(bytes));
        self.write_masked(masked.as_deref().unwrap_or(bytes)).await;
    }

    /// Writes what the mask has held back.
    async fn flush_mask(&mut self) {
        if let Some(rest) = self.mask.as_mut().map(|mask| mask.flush()) {
            self.write_masked(&rest).await;
        }
    }

    async fn write_masked(&mut self, bytes: &[u8]) {
        self.total += bytes.len() as u64;
        self.recent.extend(bytes);
        if self.total <= TAIL_BYTES as u64 && !self.has_file {
            return self.store.append_in_memory(self.id, bytes);
        }
        self.store_head().await;
        let needed = match self.head_closed {
            true => OUTPUT_END_BYTES,
            false => TAIL_BYTES,
        };
        self.recent
            .drain(..self.recent.len().saturating_sub(needed));
    }

    /// Writes even a short output to a file, and from then on the rest as it comes.
    pub(crate) async fn save(&mut self) {
        self.store_head().await;
    }

    /// Adds a line of Quorate's own.
    pub(crate) async fn write_note(&mut self, text: &str) {
        self.flush_mask().await;
        let gap = match self.recent.back() {
            None | Some(b'\n') => "",
            Some(_) => "\n",
        };
        self.write(format!("{gap}quorate: {text}\n").as_bytes())
            .await;
    }

    pub async fn finish(mut self) -> OutputSummary {
        self.summarize().await
    }

    async fn summarize(&mut self) -> OutputSummary {
        self.flush_mask().await;
        let last = self.last(TAIL_BYTES as u64);
        let cut = self.total > last.len() as u64;
        let tail = tail_text(&last, cut);
        // Bytes that are not UTF-8 grow as they become text, which may push the start out of the tail.
        let overflows = String::from_utf8_lossy(&last).len() > TAIL_BYTES;
        if cut || overflows {
            self.store_head().await;
            self.store_end().await;
        }
        self.whole_in_tail = !cut && (!overflows || !self.has_file);
        OutputSummary {
            tail,
            bytes: self.total,
        }
    }

    /// Finishes an output that no result may come to hold, so that even a short one gets a file.
    pub async fn keep(mut self) {
        self.store_head().await;
        self.summarize().await;
        self.whole_in_tail &= !self.has_file;
    }

    fn last(&self, count: u64) -> Vec<u8> {
        let from = self.recent.len().saturating_sub(count as usize);
        self.recent.range(from..).copied().collect()
    }

    async fn store_head(&mut self) {
        if self.head_closed || self.stored == self.total {
            return;
        }
        let mut bytes = self.last(self.total - self.stored);
        bytes.truncate((HEAD_BYTES - self.stored) as usize);
        let length = bytes.len() as u64;
        if self.append(bytes, false).await {
            self.stored += length;
        }
        self.head_closed = self.stored < self.total;
    }

    /// Adds the rest of the output to the file, or else a notice of the cut and as much of the end as
    /// fits, or else only the notice.
    async fn store_end(&mut self) {
        let rest = self.total - self.stored;
        if rest == 0 || rest <= OUTPUT_END_BYTES as u64 && self.append(self.last(rest), false).await
        {
            return;
        }
        let notice = |cut: u64| format!("\n[quorate: {cut} bytes of output were cut here]\n");
        let end = self.last(rest.min((OUTPUT_END_BYTES - NOTICE_BYTES) as u64));
        let cut = rest - end.len() as u64;
        let ending = [notice(cut).as_bytes(), &end].concat();
        if (cut == 0 || !self.append(ending, false).await) && self.has_file {
            self.append(notice(rest).into(), true).await;
        }
    }

    /// Writes after the stored head, and says whether it could. Bytes that are `in_overhead` take
    /// none of the budget, so that a notice fits even in a store that is full.
    async fn append(&mut self, bytes: Vec<u8>, in_overhead: bool) -> bool {
        let (fence, offset) = (self.id.fence, self.stored);
        let length = offset + bytes.len() as u64;
        let counted = if in_overhead { offset } else { length };
        let Some(reservation) = self.store.reserve(self.id, counted) else {
            return false;
        };
        let store = self.store.clone();
        let written = spawn_blocking(move || {
            for evicted in reservation.evicted {
                store.remove_files(evicted);
            }
            if !reservation.fits {
                return Err(io::Error::other("running attempts fill the output store"));
            }
            write_at(store.path(fence), &bytes, offset)?;
            if offset == 0 && reservation.needs_copy {
                // Without its marker the output is still copied, unless the host restarts first.
                let _ = fs::write(store.marker_path(fence), []);
            }
            Ok(())
        });
        match written.await.map_err(io::Error::from).flatten() {
            Ok(()) => {
                self.has_file = true;
                self.store.set_file_length(self.id, length);
                true
            }
            Err(error) => {
                if !self.head_closed {
                    warn!(fence = fence.0, "some output is not kept: {error}");
                }
                false
            }
        }
    }
}

/// Writes all or nothing, making the file if there is none yet.
fn write_at(path: PathBuf, bytes: &[u8], offset: u64) -> io::Result<()> {
    let mut options = OpenOptions::new();
    options.write(true).create(offset == 0).truncate(false);
    let file = options.mode(0o600).open(&path)?;
    file.write_all_at(bytes, offset).inspect_err(|_| {
        let _ = match offset {
            0 => fs::remove_file(&path),
            _ => file.set_len(offset),
        };
    })
}

impl Drop for OutputWriter {
    fn drop(&mut self) {
        self.store.close(self.id, self.has_file, self.whole_in_tail);
    }
}
