//! One store's folder, `store/NAME` in the data folder. It has a tree for each [`Space`], and an
//! empty file whose name gives the number of the last checkpoint that the trees hold in full.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::mpsc::{SyncSender, sync_channel};

use quorate_engine::{Base, ByteView, Order, Row, Space};
use quorate_raft::{StorageError, damaged};
use ring::rand::SystemRandom;

use crate::fault::stop;
use crate::tree::{Tree, TreeView, missing_is_damage};
use crate::{Change, compaction};

const STORES: &str = "store";
const MARKER_PREFIX: &str = "checkpoint-";

pub(crate) struct Disk {
    name: u64,
    path: PathBuf,
    /// In the order of [`Space::ALL`].
    trees: Vec<Tree>,
    checkpoint: AtomicU64,
    wake_compaction: SyncSender<()>,
    discarded: AtomicBool,
    /// A compaction or a reader may outlive the node's lock on the data folder.
    _lock: File,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Access {
    Read,
    Write,
}

impl Disk {
    /// Makes a store under a new name, at checkpoint 0, with rows whose keys rise.
    pub(crate) fn create(
        data_dir: &Path,
        rows: impl Iterator<Item = io::Result<Change>>,
    ) -> io::Result<Arc<Disk>> {
        let name = ring::rand::generate(&SystemRandom::new()).expect("the system has randomness");
        let name = u64::from_le_bytes(name.expose());
        let path = folder(data_dir, name);
        let create = || {
            fs::create_dir_all(&path)?;
            let lock = lock(&path)?;
            let trees = open_trees(&path, Tree::create)?;
            File::create_new(marker(&path, 0))?;
            for folder in [&path, &data_dir.join(STORES), data_dir] {
                File::open(folder)?.sync_all()?;
            }
            Disk::start(name, path.clone(), trees, 0, lock, Access::Write)
        };
        let disk = create().map_err(StorageError::at(&path))?;
        disk.add(rows).inspect_err(|_| disk.discard())?;
        Ok(disk)
    }

    pub(crate) fn open(data_dir: &Path, name: u64, access: Access) -> io::Result<Arc<Disk>> {
        let path = folder(data_dir, name);
        let open = || {
            let lock = lock(&path).map_err(missing_is_damage)?;
            let (checkpoint, trees) = (read_marker(&path)?, open_trees(&path, Tree::open)?);
            Disk::start(name, path.clone(), trees, checkpoint, lock, access)
        };
        Ok(open().map_err(StorageError::at(&path))?)
    }

    fn start(
        name: u64,
        path: PathBuf,
        trees: Vec<Tree>,
        checkpoint: u64,
        lock: File,
        access: Access,
    ) -> io::Result<Arc<Disk>> {
        let (wake_compaction, wakes) = sync_channel(1);
        let disk = Arc::new(Disk {
            name,
            path,
            trees,
            checkpoint: checkpoint.into(),
            wake_compaction,
            discarded: false.into(),
            _lock: lock,
        });
        if access == Access::Write {
            compaction::spawn(Arc::downgrade(&disk), wakes)?;
            disk.wake_compaction.try_send(()).ok();
        }
        Ok(disk)
    }

    pub(crate) fn name(&self) -> u64 {
        self.name
    }

    pub(crate) fn checkpoint(&self) -> u64 {
        self.checkpoint.load(Relaxed)
    }

    pub(crate) fn bytes(&self) -> u64 {
        self.trees.iter().map(Tree::bytes).sum()
    }

    /// The rows as they are now. Later checkpoints do not show in it.
    pub(crate) fn view(self: &Arc<Self>) -> Arc<dyn Base> {
        Arc::new(View {
            trees: self.trees.iter().map(Tree::view).collect(),
            disk: self.clone(),
        })
    }

    /// Writes the next checkpoint's changes, and once they are durable, its number.
    pub(crate) fn write_checkpoint(&self, changes: impl Iterator<Item = Change>) -> io::Result<()> {
        self.add(changes.map(Ok))?;
        let last = self.checkpoint();
        let renamed = fs::rename(marker(&self.path, last), marker(&self.path, last + 1));
        let synced = renamed.and_then(|()| File::open(&self.path)?.sync_all());
        synced.map_err(|error| self.locate(missing_is_damage(error)))?;
        self.checkpoint.store(last + 1, Relaxed);
        Ok(())
    }

    fn add(&self, changes: impl Iterator<Item = io::Result<Change>>) -> io::Result<()> {
        let mut changes = changes.peekable();
        for (space, tree) in Space::ALL.into_iter().zip(&self.trees) {
            // An error belongs to whichever tree meets it, and ends the write there.
            let belongs = |change: &io::Result<Change>| {
                (change.as_ref()).map_or(true, |(key, _)| Space::of(key) == Some(space))
            };
            if changes.peek().is_some_and(belongs) {
                let own = std::iter::from_fn(|| changes.next_if(belongs));
                tree.add(own).map_err(|error| self.locate(error))?;
            }
        }
        self.wake_compaction.try_send(()).ok();
        Ok(())
    }

    /// Does one step of merging in each tree, and says whether any had one to do.
    pub(crate) fn compact(&self) -> Result<bool, StorageError> {
        let step = |any: bool, tree: &Tree| io::Result::Ok(tree.compact()? || any);
        (self.trees.iter().try_fold(false, step)).map_err(|error| self.locate(error))
    }

    /// Has the folder deleted once nothing reads it any more.
    pub(crate) fn discard(&self) {
        self.discarded.store(true, Relaxed);
    }

    pub(crate) fn locate(&self, error: io::Error) -> StorageError {
        StorageError::at(&self.path)(error)
    }
}

impl Drop for Disk {
    fn drop(&mut self) {
        if *self.discarded.get_mut() {
            // What cannot be removed now is removed at the next start.
            fs::remove_dir_all(&self.path).ok();
        }
    }
}

/// Deletes every store in the data folder but `kept`. Files that no node made are left alone.
pub(crate) fn remove_others(data_dir: &Path, kept: Option<u64>) -> io::Result<()> {
    let entries = match fs::read_dir(data_dir.join(STORES)) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(()),
        entries => entries?,
    };
    for entry in entries {
        let entry = entry?;
        let name = u64::from_str_radix(&entry.file_name().to_string_lossy(), 16).ok();
        if name != kept && name.is_some_and(|name| entry.path() == folder(data_dir, name)) {
            fs::remove_dir_all(entry.path())?;
        }
    }
    Ok(())
}

fn folder(data_dir: &Path, name: u64) -> PathBuf {
    data_dir.join(STORES).join(format!("{name:016x}"))
}

fn lock(path: &Path) -> io::Result<File> {
    let folder = File::open(path)?;
    folder.lock()?;
    Ok(folder)
}

fn open_trees(path: &Path, open: fn(&Path, Space) -> io::Result<Tree>) -> io::Result<Vec<Tree>> {
    let name = |space| match space {
        Space::Keyed => "keyed",
        Space::Queues => "queues",
        Space::Archive => "archive",
    };
    let trees = Space::ALL.map(|space| open(&path.join(name(space)), space));
    trees.into_iter().collect()
}

fn marker(path: &Path, checkpoint: u64) -> PathBuf {
    path.join(format!("{MARKER_PREFIX}{checkpoint}"))
}

fn read_marker(path: &Path) -> io::Result<u64> {
    let mut numbers = Vec::<u64>::new();
    for entry in fs::read_dir(path)? {
        let name = entry?.file_name();
        let number = (name.to_str()).and_then(|name| name.strip_prefix(MARKER_PREFIX));
        numbers.extend(number.and_then(|number| number.parse::<u64>().ok()));
    }
    match numbers[..] {
        [number] => Ok(number),
        _ => Err(damaged("it does not say which checkpoint it holds")),
    }
}

struct View {
    trees: Vec<TreeView>,
    disk: Arc<Disk>,
}

impl View {
    fn tree_of(&self, key: &[u8]) -> &TreeView {
        &self.trees[Space::of(key).expect("the engine reads only its own tables") as usize]
    }

    fn or_stop<T>(&self, read: io::Result<T>) -> T {
        read.unwrap_or_else(|error| stop(self.disk.locate(error)))
    }
}

impl Base for View {
    fn get(&self, key: &[u8]) -> Option<ByteView> {
        self.or_stop(self.tree_of(key).get(key))
    }

    fn range<'a>(
        &'a self,
        start: &[u8],
        end: &[u8],
        order: Order,
    ) -> Box<dyn Iterator<Item = Row> + 'a> {
        let rows = self.tree_of(start).range(start, end);
        let rows = rows.map(|row| self.or_stop(row));
        order.arrange(rows)
    }
}
