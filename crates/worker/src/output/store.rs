//! The index of the output that a host keeps, and the budget for its files.
//!
//! An output is the file `FENCE.out`. Until another host has it, an empty `FENCE.uncopied` lies
//! beside it, which tells a restarted host what it still has to copy.

use std::collections::{BTreeMap, BTreeSet, btree_map};
use std::fs::{self, DirBuilder, File};
use std::io;
use std::os::unix::fs::{DirBuilderExt, FileExt};
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use parking_lot::Mutex;
use quorate_model::Fence;
use quorate_model::limits::{OUTPUT_CHUNK_BYTES, OUTPUT_STORE_BYTES};
use quorate_protocol::Chunk;
use tokio::sync::Notify;
use tokio::task::spawn_blocking;

/// What a file costs of the budget beyond its length. This also bounds the number of files.
const FILE_OVERHEAD: u64 = 16 * 1024;

pub struct OutputStore {
    dir: PathBuf,
    budget: u64,
    index: Mutex<Index>,
    refusing_files: AtomicBool,
    /// It is told when a file is finished.
    finished: Notify,
}

/// Names one writer's entry. A later writer for the same fence replaces the entry, and from then
/// on the earlier writer's id matches nothing.
#[derive(Clone, Copy)]
pub(super) struct EntryId {
    pub(super) fence: Fence,
    generation: u64,
}

/// A finished file that no other host has. An upload that begins again makes a new one for its fence.
#[derive(Clone, Copy)]
pub struct UncopiedFile {
    pub fence: Fence,
    finish: u64,
}

/// The answer to a writer that wants its file to grow.
pub(super) struct Reservation {
    pub(super) fits: bool,
    pub(super) needs_copy: bool,
    /// The outputs that were evicted to make room, whose files the writer must remove.
    pub(super) evicted: Vec<Fence>,
}

#[derive(Default)]
struct Index {
    entries: BTreeMap<Fence, Entry>,
    /// The finished entries that have files, in the order of eviction.
    evictable: BTreeMap<Rank, Fence>,
    /// How many files have been finished.
    finishes: u64,
    /// The `finish` of the file that `next_uncopied` last gave.
    last_offered: u64,
    /// The sum of the entries' costs.
    cost: u64,
    generation: u64,
}

/// Files that another host has go before those that are only here, and of each kind the oldest first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Rank {
    needs_copy: bool,
    finish: u64,
}

struct Entry {
    generation: u64,
    content: Content,
    /// Its share of the budget, which is zero unless it has a file.
    cost: u64,
    finished: bool,
    /// Its result holds all of it, so it is needed only until that has been acknowledged.
    whole_in_tail: bool,
    /// No other host is known to have it, and one should.
    needs_copy: bool,
    /// Its place among the finished files, from 1.
    finish: Option<u64>,
}

impl Entry {
    fn rank(&self) -> Option<Rank> {
        let needs_copy = self.needs_copy;
        self.finish.map(|finish| Rank { needs_copy, finish })
    }
}

#[derive(Clone)]
enum Content {
    Memory(Vec<u8>),
    File { length: u64 },
}

impl OutputStore {
    /// Makes the folder if need be, and takes over the output that it holds.
    pub fn open(dir: impl Into<PathBuf>) -> io::Result<Arc<OutputStore>> {
        OutputStore::with_budget(dir, OUTPUT_STORE_BYTES)
    }

    pub fn with_budget(dir: impl Into<PathBuf>, budget: u64) -> io::Result<Arc<OutputStore>> {
        let dir = dir.into();
        DirBuilder::new().recursive(true).mode(0o700).create(&dir)?;
        let (mut found, mut uncopied) = (Vec::new(), BTreeSet::new());
        for file in fs::read_dir(&dir)? {
            let file = file?;
            let name = file.file_name();
            let parts = name.to_str().and_then(|name| name.split_once('.'));
            match parts.map(|(number, kind)| (number.parse().map(Fence), kind)) {
                Some((Ok(fence), "out")) => {
                    let metadata = file.metadata()?;
                    found.push((metadata.modified()?, fence, metadata.len()));
                }
                Some((Ok(fence), "uncopied")) => drop(uncopied.insert(fence)),
                _ => {}
            }
        }
        found.sort_unstable();
        let mut index = Index::default();
        for (_, fence, length) in found {
            let entry = Entry {
                generation: 0,
                content: Content::File { length },
                cost: length + FILE_OVERHEAD,
                finished: true,
                whole_in_tail: false,
                needs_copy: uncopied.contains(&fence),
                finish: None,
            };
            index.cost += entry.cost;
            index.entries.insert(fence, entry);
            index.make_evictable(fence);
        }
        let index = Mutex::new(index);
        Ok(Arc::new(OutputStore {
            dir,
            budget,
            index,
            refusing_files: false.into(),
            finished: Notify::new(),
        }))
    }

    /// While this is set, nothing more is written to the disk.
    pub fn refuse_files(&self, refusing: bool) {
        self.refusing_files.store(refusing, Ordering::Relaxed);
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

    /// All of an output that is kept here.
    pub async fn read_all(&self, fence: Fence) -> Option<Vec<u8>> {
        let mut bytes = Vec::new();
        loop {
            let chunk = self.read(fence, bytes.len() as u64).await?;
            if chunk.bytes.is_empty() {
                return Some(bytes);
            }
            bytes.extend(chunk.bytes);
        }
    }

    /// Waits for a finished file that no other host has. Such files take turns, until each has been
    /// copied or evicted, so one that cannot be copied holds up no other.
    pub async fn next_uncopied(&self) -> UncopiedFile {
        loop {
            if let Some(file) = self.index.lock().next_uncopied() {
                return file;
            }
            self.finished.notified().await;
        }
    }

    /// Whether the file is gone from the disk. One that is there may be readable at another try.
    pub fn is_missing(&self, file: UncopiedFile) -> bool {
        matches!(self.path(file.fence).try_exists(), Ok(false))
    }

    /// Does nothing if the file has been replaced since it was offered.
    pub fn mark_file_copied(&self, file: UncopiedFile) {
        self.mark_copied_if(file.fence, |entry| entry.finish == Some(file.finish));
    }

    /// Another host has this output, or none will be given it. It need not have finished.
    pub(crate) fn mark_copied(&self, fence: Fence) {
        self.mark_copied_if(fence, |_| true);
    }

    /// For a worker that has just started, since no node takes an earlier process's output.
    pub(crate) fn mark_all_copied(&self) {
        while let Some(file) = { self.index.lock().next_uncopied() } {
            self.mark_file_copied(file);
        }
    }

    /// The marker is removed under the lock, or it could be that of a later writer.
    fn mark_copied_if(&self, fence: Fence, is_meant: impl Fn(&Entry) -> bool) {
        let mut index = self.index.lock();
        if let Some(entry) = index.entries.get(&fence).filter(|entry| is_meant(entry)) {
            if entry.cost > 0 {
                let _ = fs::remove_file(self.marker_path(fence));
            }
            index.mark_copied(fence);
        }
    }

    /// Whether this host is writing that output, or has at least this much of it in a file.
    pub(super) fn has(&self, fence: Fence, bytes: u64) -> bool {
        self.index.lock().entries.get(&fence).is_some_and(|entry| {
            !entry.finished || matches!(entry.content, Content::File { length } if length >= bytes)
        })
    }

    /// Forgets a finished output that its result holds whole, once that has been acknowledged.
    pub fn release(self: &Arc<Self>, fence: Fence) {
        let mut index = self.index.lock();
        if let btree_map::Entry::Occupied(entry) = index.entries.entry(fence)
            && entry.get().whole_in_tail
            && let cost @ 1.. = entry.remove().cost
        {
            index.cost -= cost;
            let store = self.clone();
            spawn_blocking(move || store.remove_files(fence));
        }
    }

    /// Adds an empty entry, in place of any that the fence has.
    pub(super) fn create(&self, fence: Fence) -> EntryId {
        let mut index = self.index.lock();
        index.generation += 1;
        let generation = index.generation;
        let entry = Entry {
            generation,
            content: Content::Memory(Vec::new()),
            cost: 0,
            finished: false,
            whole_in_tail: false,
            needs_copy: true,
            finish: None,
        };
        if let Some(old) = index.entries.insert(fence, entry)
            && old.cost > 0
        {
            index.cost -= old.cost;
            if let Some(rank) = old.rank() {
                index.evictable.remove(&rank);
            }
            self.remove_files(fence);
        }
        EntryId { fence, generation }
    }

    pub(super) fn append_in_memory(&self, id: EntryId, bytes: &[u8]) {
        if let Some(entry) = self.index.lock().entry(id)
            && let Content::Memory(kept) = &mut entry.content
        {
            kept.extend(bytes);
        }
    }

    /// Takes enough of the budget for a file of this length, evicting old files if need be. Gives
    /// `None` if files are being refused, or the entry has been replaced.
    pub(super) fn reserve(&self, id: EntryId, length: u64) -> Option<Reservation> {
        if self.refusing_files.load(Ordering::Relaxed) {
            return None;
        }
        let mut index = self.index.lock();
        let entry = index.entry(id)?;
        let needs_copy = entry.needs_copy;
        let more = (FILE_OVERHEAD + length).saturating_sub(entry.cost);
        let evicted = index.evict(more, self.budget);
        let fits = more == 0 || index.cost + more <= self.budget;
        if fits && let Some(entry) = index.entry(id) {
            entry.cost += more;
            index.cost += more;
        }
        Some(Reservation {
            fits,
            needs_copy,
            evicted,
        })
    }

    pub(super) fn set_file_length(&self, id: EntryId, length: u64) {
        if let Some(entry) = self.index.lock().entry(id) {
            entry.content = Content::File { length };
        }
    }

    /// Marks an entry as finished. One without a file is kept only if memory holds all its output.
    pub(super) fn close(&self, id: EntryId, has_file: bool, whole_in_tail: bool) {
        let mut index = self.index.lock();
        let Some(entry) = index.entry(id) else {
            return;
        };
        (entry.finished, entry.whole_in_tail) = (true, whole_in_tail);
        if has_file {
            if !whole_in_tail {
                index.make_evictable(id.fence);
                self.finished.notify_one();
            }
            return;
        }
        let cost = std::mem::take(&mut entry.cost);
        index.cost -= cost;
        if !whole_in_tail {
            index.entries.remove(&id.fence);
        }
    }

    pub(super) fn path(&self, fence: Fence) -> PathBuf {
        self.dir.join(format!("{}.out", fence.0))
    }

    pub(super) fn marker_path(&self, fence: Fence) -> PathBuf {
        self.dir.join(format!("{}.uncopied", fence.0))
    }

    pub(super) fn remove_files(&self, fence: Fence) {
        for path in [self.marker_path(fence), self.path(fence)] {
            let _ = fs::remove_file(path);
        }
    }
}

impl Index {
    fn entry(&mut self, id: EntryId) -> Option<&mut Entry> {
        let entry = self.entries.get_mut(&id.fence);
        entry.filter(|entry| entry.generation == id.generation)
    }

    fn make_evictable(&mut self, fence: Fence) {
        if let Some(entry) = self.entries.get_mut(&fence) {
            self.finishes += 1;
            entry.finish = Some(self.finishes);
            (self.evictable).extend(entry.rank().map(|rank| (rank, fence)));
        }
    }

    fn mark_copied(&mut self, fence: Fence) {
        let Some(entry) = self.entries.get_mut(&fence) else {
            return;
        };
        let before = entry.rank();
        entry.needs_copy = false;
        if let Some((before, after)) = before.zip(entry.rank()) {
            self.evictable.remove(&before);
            self.evictable.insert(after, fence);
        }
    }

    fn next_uncopied(&mut self) -> Option<UncopiedFile> {
        let first_from = |finish| {
            let needs_copy = true;
            self.evictable.range(Rank { needs_copy, finish }..).next()
        };
        let (&Rank { finish, .. }, &fence) =
            first_from(self.last_offered + 1).or_else(|| first_from(0))?;
        self.last_offered = finish;
        Some(UncopiedFile { fence, finish })
    }

    /// Forgets files until `more` would fit or none is left, and names them.
    fn evict(&mut self, more: u64, budget: u64) -> Vec<Fence> {
        let mut evicted = Vec::new();
        while self.cost + more > budget
            && let Some((_, fence)) = self.evictable.pop_first()
        {
            self.cost -= self.entries.remove(&fence).map_or(0, |entry| entry.cost);
            evicted.push(fence);
        }
        evicted
    }
}
