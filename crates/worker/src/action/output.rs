//! The output of attempts, kept on the host that ran them.
//!
//! Output that fits in a result's tail stays in memory until it is released. Longer output goes to
//! a file named after the attempt's fence. A file only grows, so an offset into it stays good: its
//! start is written as it comes, and the end of an output that is too long is added at the finish.

use std::collections::{BTreeMap, VecDeque};
use std::fs::{self, DirBuilder, File, OpenOptions};
use std::io;
use std::os::unix::fs::{DirBuilderExt, FileExt, OpenOptionsExt};
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use parking_lot::Mutex;
use quorate_model::Fence;
use quorate_model::limits::{
    OUTPUT_BYTES, OUTPUT_CHUNK_BYTES, OUTPUT_END_BYTES, OUTPUT_STORE_BYTES, TAIL_BYTES,
};
use quorate_protocol::Chunk;
use tokio::task::spawn_blocking;
use tracing::warn;

use super::mask::Mask;

const START_BYTES: u64 = OUTPUT_BYTES - OUTPUT_END_BYTES as u64;
/// Room for the line that says how much was cut.
const NOTICE_BYTES: usize = 100;
/// What a file counts for beyond its length. It also bounds their number.
const FILE_WEIGHT: u64 = 16 * 1024;

pub struct OutputStore {
    dir: PathBuf,
    budget: u64,
    index: Mutex<Index>,
    refusing: AtomicBool,
}

/// What a result says of its output.
pub struct Written {
    pub tail: Box<str>,
    pub bytes: u64,
}

/// Takes one attempt's output. Trouble with the disk loses output, and is never an error.
pub struct OutputWriter {
    store: Arc<OutputStore>,
    fence: Fence,
    /// Tells this writer from a later one for the same fence, which takes its place.
    serial: u64,
    total: u64,
    /// The last bytes: enough for the tail, and what the file is still to get.
    recent: VecDeque<u8>,
    file: Option<Arc<File>>,
    /// How much of the start is in the file.
    stored: u64,
    /// The file takes no more of the start.
    full: bool,
    finished: bool,
    /// All output passes through it before any is counted or kept.
    mask: Option<Box<Mask>>,
}

#[derive(Default)]
struct Index {
    entries: BTreeMap<Fence, Entry>,
    /// Finished files, oldest first, with their writers' serials.
    files: VecDeque<(Fence, u64)>,
    weight: u64,
    serial: u64,
}

#[derive(Default)]
struct Entry {
    serial: u64,
    content: Content,
    weight: u64,
    finished: bool,
}

#[derive(Clone)]
enum Content {
    Memory(Vec<u8>),
    File { length: u64 },
}

impl Default for Content {
    fn default() -> Content {
        Content::Memory(Vec::new())
    }
}

impl OutputStore {
    /// Makes the folder if need be, and takes over the output that it holds.
    pub fn open(dir: impl Into<PathBuf>) -> io::Result<Arc<OutputStore>> {
        OutputStore::with_budget(dir, OUTPUT_STORE_BYTES)
    }

    pub fn with_budget(dir: impl Into<PathBuf>, budget: u64) -> io::Result<Arc<OutputStore>> {
        let dir = dir.into();
        DirBuilder::new().recursive(true).mode(0o700).create(&dir)?;
        let mut found = Vec::new();
        for file in fs::read_dir(&dir)? {
            let file = file?;
            let name = file.file_name();
            let number = name.to_str().and_then(|name| name.strip_suffix(".out"));
            if let Some(number) = number.and_then(|number| number.parse().ok()) {
                let metadata = file.metadata()?;
                found.push((metadata.modified()?, Fence(number), metadata.len()));
            }
        }
        found.sort_unstable();
        let mut index = Index::default();
        for (_, fence, length) in found {
            let entry = Entry {
                serial: 0,
                content: Content::File { length },
                weight: length + FILE_WEIGHT,
                finished: true,
            };
            index.weight += entry.weight;
            index.entries.insert(fence, entry);
            index.files.push_back((fence, 0));
        }
        let index = Mutex::new(index);
        Ok(Arc::new(OutputStore {
            dir,
            budget,
            index,
            refusing: false.into(),
        }))
    }

    /// While this is set, nothing more is written to the disk.
    pub fn refuse_files(&self, refusing: bool) {
        self.refusing.store(refusing, Ordering::Relaxed);
    }

    /// Begins an attempt's output, in place of any that it has.
    pub fn writer(self: &Arc<Self>, fence: Fence) -> OutputWriter {
        let mut index = self.index.lock();
        index.serial += 1;
        let serial = index.serial;
        let entry = Entry {
            serial,
            ..Entry::default()
        };
        if let Some(old) = index.entries.insert(fence, entry)
            && old.weight > 0
        {
            index.weight -= old.weight;
            let _ = fs::remove_file(self.path(fence));
        }
        OutputWriter {
            store: self.clone(),
            fence,
            serial,
            total: 0,
            recent: VecDeque::new(),
            file: None,
            stored: 0,
            full: false,
            finished: false,
            mask: None,
        }
    }

    /// What there is from `offset` on, without waiting for more. `None` if none of it is kept here.
    pub async fn read(&self, fence: Fence, offset: u64) -> Option<Chunk> {
        let (content, finished) = {
            let index = self.index.lock();
            let entry = index.entries.get(&fence)?;
            (entry.content.clone(), entry.finished)
        };
        let (bytes, length) = match content {
            Content::Memory(bytes) => {
                let rest = bytes.get(offset as usize..).unwrap_or_default();
                (rest.to_vec(), bytes.len() as u64)
            }
            Content::File { length } => {
                let path = self.path(fence);
                let size = length.saturating_sub(offset).min(OUTPUT_CHUNK_BYTES);
                let read = spawn_blocking(move || {
                    let mut bytes = vec![0; size as usize];
                    File::open(path)?.read_exact_at(&mut bytes, offset)?;
                    io::Result::Ok(bytes)
                });
                (read.await.ok()?.ok()?, length)
            }
        };
        let next = offset + bytes.len() as u64;
        Some(Chunk {
            bytes,
            next,
            finished: finished && next >= length,
        })
    }

    /// Forgets a finished output if it has no file, once its result has been acknowledged.
    pub fn release(&self, fence: Fence) {
        let mut index = self.index.lock();
        let entry = index.entries.get(&fence);
        if entry.is_some_and(|entry| entry.finished && entry.weight == 0) {
            index.entries.remove(&fence);
        }
    }

    fn path(&self, fence: Fence) -> PathBuf {
        self.dir.join(format!("{}.out", fence.0))
    }
}

impl Index {
    fn entry(&mut self, fence: Fence, serial: u64) -> Option<&mut Entry> {
        let entry = self.entries.get_mut(&fence);
        entry.filter(|entry| entry.serial == serial)
    }

    /// Drops the oldest files until `weight` more would fit or none is left, and names them.
    fn make_room(&mut self, weight: u64, budget: u64) -> Vec<Fence> {
        let mut dropped = Vec::new();
        while self.weight + weight > budget
            && let Some((fence, serial)) = self.files.pop_front()
        {
            if let Some(weight) = self.entry(fence, serial).map(|entry| entry.weight) {
                self.weight -= weight;
                self.entries.remove(&fence);
                dropped.push(fence);
            }
        }
        dropped
    }
}

impl OutputWriter {
    pub(super) fn mask_with(&mut self, mask: Mask) {
        self.mask = Some(Box::new(mask));
    }

    /// Safe to cancel: `finish` stores what this had not.
    pub async fn write(&mut self, bytes: &[u8]) {
        let masked = self.mask.as_mut().map(|mask| mask.pass(bytes));
        self.take(masked.as_deref().unwrap_or(bytes)).await;
    }

    /// Takes what the mask has held back.
    async fn flush(&mut self) {
        if let Some(rest) = self.mask.as_mut().map(|mask| mask.flush()) {
            self.take(&rest).await;
        }
    }

    async fn take(&mut self, bytes: &[u8]) {
        self.total += bytes.len() as u64;
        self.recent.extend(bytes);
        if self.total <= TAIL_BYTES as u64 {
            return self.edit(|entry| {
                if let Content::Memory(kept) = &mut entry.content {
                    kept.extend(bytes);
                }
            });
        }
        self.store_start().await;
        let needed = match self.full {
            true => OUTPUT_END_BYTES,
            false => TAIL_BYTES,
        };
        self.recent
            .drain(..self.recent.len().saturating_sub(needed));
    }

    /// Adds a line of Quorate's own.
    pub(super) async fn remark(&mut self, text: &str) {
        self.flush().await;
        let gap = match self.recent.back() {
            None | Some(b'\n') => "",
            Some(_) => "\n",
        };
        self.write(format!("{gap}quorate: {text}\n").as_bytes())
            .await;
    }

    pub async fn finish(mut self) -> Written {
        self.flush().await;
        let last = self.last(TAIL_BYTES as u64);
        // The cut may have fallen inside a character.
        let cut = self.total > last.len() as u64;
        let inside = |byte: &&u8| cut && **byte & 0xc0 == 0x80;
        let partial = last.iter().take(3).take_while(inside).count();
        let text = String::from_utf8_lossy(&last[partial..]);
        let excess = text.ceil_char_boundary(text.len().saturating_sub(TAIL_BYTES));
        if cut || excess > 0 {
            self.store_start().await;
            self.store_end().await;
        }
        // Without its file, a long output must not pass for whole in memory.
        self.finished = !cut || self.file.is_some();
        Written {
            tail: text[excess..].into(),
            bytes: self.total,
        }
    }

    /// Finishes an output that no result may come to hold, so that even a short one gets a file.
    pub async fn keep(mut self) {
        self.store_start().await;
        self.finish().await;
    }

    fn last(&self, count: u64) -> Vec<u8> {
        let from = self.recent.len().saturating_sub(count as usize);
        self.recent.range(from..).copied().collect()
    }

    async fn store_start(&mut self) {
        if self.full || self.stored == self.total {
            return;
        }
        let mut bytes = self.last(self.total - self.stored);
        bytes.truncate((START_BYTES - self.stored) as usize);
        let length = bytes.len() as u64;
        if self.append(bytes, false).await {
            self.stored += length;
        }
        self.full = self.stored < self.total;
    }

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
        if (cut == 0 || !self.append(ending, false).await) && self.file.is_some() {
            self.append(notice(rest).into(), true).await;
        }
    }

    /// Writes after the stored start, and says whether it could. `prepaid` bytes are part of the
    /// file's own weight.
    async fn append(&mut self, bytes: Vec<u8>, prepaid: bool) -> bool {
        if self.store.refusing.load(Ordering::Relaxed) {
            return false;
        }
        let (store, fence, offset) = (self.store.clone(), self.fence, self.stored);
        let length = offset + bytes.len() as u64;
        let weight = FILE_WEIGHT + if prepaid { offset } else { length };
        let (dropped, fits) = {
            let mut index = store.index.lock();
            let Some(entry) = index.entry(fence, self.serial) else {
                return false;
            };
            let more = weight.saturating_sub(entry.weight);
            let dropped = index.make_room(more, store.budget);
            let fits = more == 0 || index.weight + more <= store.budget;
            if fits && let Some(entry) = index.entry(fence, self.serial) {
                entry.weight += more;
                index.weight += more;
            }
            (dropped, fits)
        };
        let file = self.file.clone();
        let written = spawn_blocking(move || {
            for fence in dropped {
                let _ = fs::remove_file(store.path(fence));
            }
            if !fits {
                return Err(io::Error::other("running attempts fill the output store"));
            }
            write_at(file, store.path(fence), &bytes, offset)
        });
        match written.await.map_err(io::Error::from).flatten() {
            Ok(file) => {
                self.file = Some(file);
                self.edit(|entry| entry.content = Content::File { length });
                true
            }
            Err(error) => {
                if !self.full {
                    warn!(fence = fence.0, "some output is not kept: {error}");
                }
                false
            }
        }
    }

    fn edit(&self, change: impl FnOnce(&mut Entry)) {
        if let Some(entry) = self.store.index.lock().entry(self.fence, self.serial) {
            change(entry);
        }
    }
}

/// Writes all or nothing, making the file if there is none yet.
fn write_at(
    file: Option<Arc<File>>,
    path: PathBuf,
    bytes: &[u8],
    offset: u64,
) -> io::Result<Arc<File>> {
    let file = match file {
        Some(file) => file,
        None => {
            let mut options = OpenOptions::new();
            options.write(true).create(true).truncate(false).mode(0o600);
            Arc::new(options.open(&path)?)
        }
    };
    file.write_all_at(bytes, offset).inspect_err(|_| {
        let _ = match offset {
            0 => fs::remove_file(&path),
            _ => file.set_len(offset),
        };
    })?;
    Ok(file)
}

impl Drop for OutputWriter {
    fn drop(&mut self) {
        let mut index = self.store.index.lock();
        let Some(entry) = index.entry(self.fence, self.serial) else {
            return;
        };
        entry.finished = true;
        if self.file.is_some() {
            return index.files.push_back((self.fence, self.serial));
        }
        let weight = std::mem::take(&mut entry.weight);
        index.weight -= weight;
        if !self.finished {
            index.entries.remove(&self.fence);
        }
    }
}
