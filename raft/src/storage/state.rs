//! The machine with its place in the log: applying entries, taking checkpoints, and replacing it
//! with the leader's. Every method that touches the machine or the disk blocks.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use parking_lot::Mutex;
use tokio::sync::watch;

use super::folder::{LOG, SNAPSHOT, StagedFile, SyncingFile, publish};
use crate::error::{StorageError, damaged};
use crate::frame;
use crate::machine::{DetachedState, Origin, UntypedMachine};
use crate::shutdown::Shutdown;
use crate::snapshot::{Header, SnapshotReader, SnapshotWriter};
use crate::types::{Cluster, EntryRecord, LogId, Payload, Reply, SnapshotMeta, StoredMembership};
use crate::usage::Usage;

pub(crate) struct AppliedState {
    machine: Arc<dyn UntypedMachine>,
    cluster: Cluster,
    folder: PathBuf,
    snapshot_path: PathBuf,
    pub shutdown: Shutdown,
    applied: watch::Sender<u64>,
    /// A copy of the machine's, so that Raft's thread can read it without the machine's lock.
    pub usage: watch::Sender<Usage>,
    /// The last entry and membership that were applied. The lock is held while the machine changes,
    /// so that a copy of the machine matches its position.
    position: Mutex<SnapshotMeta>,
    /// Held for the whole of a checkpoint or an install, and taken before `position`.
    snapshot_lock: Mutex<()>,
    /// The last entry in the snapshot file.
    published: Mutex<Option<LogId>>,
    log_bytes: AtomicU64,
    snapshot_bytes: AtomicU64,
}

/// The leader's state, loaded and with a snapshot of its own staged. Dropping it deletes its files.
pub(crate) struct ReceivedState {
    pub meta: SnapshotMeta,
    /// `None` once the files may be in use.
    state: Option<Box<dyn DetachedState>>,
    staged: StagedFile,
}

impl Drop for ReceivedState {
    fn drop(&mut self) {
        if let Some(state) = &self.state {
            state.discard();
        }
    }
}

impl AppliedState {
    pub(crate) fn new(
        machine: Arc<dyn UntypedMachine>,
        cluster: Cluster,
        folder: &Path,
        shutdown: Shutdown,
        applied: watch::Sender<u64>,
    ) -> Self {
        Self {
            machine,
            cluster,
            folder: folder.to_owned(),
            snapshot_path: folder.join(SNAPSHOT),
            shutdown,
            applied,
            usage: watch::Sender::default(),
            position: Mutex::default(),
            snapshot_lock: Mutex::default(),
            published: Mutex::default(),
            log_bytes: AtomicU64::new(0),
            snapshot_bytes: AtomicU64::new(0),
        }
    }

    pub(crate) fn folder(&self) -> &Path {
        &self.folder
    }

    pub(crate) fn snapshot_path(&self) -> &Path {
        &self.snapshot_path
    }

    /// How much log has been applied since the last checkpoint began.
    pub(crate) fn log_bytes(&self) -> u64 {
        self.log_bytes.load(Relaxed)
    }

    pub(crate) fn snapshot_bytes(&self) -> u64 {
        self.snapshot_bytes.load(Relaxed)
    }

    pub(crate) fn published(&self) -> Option<LogId> {
        *self.published.lock()
    }

    pub(crate) fn usage(&self) -> Usage {
        *self.usage.borrow()
    }

    pub(crate) fn position(&self) -> (Option<LogId>, StoredMembership) {
        let position = self.position.lock();
        (position.last_log_id, position.last_membership.clone())
    }

    pub(crate) fn apply(&self, record: EntryRecord) -> Result<Reply, StorageError> {
        let usage = self.usage();
        if usage.is_full() && usage.flushing_bytes > 0 {
            // The checkpoint that is under way must end before memory may grow further.
            drop(self.snapshot_lock.lock());
        }
        let in_log = |error| StorageError::at(&self.folder.join(LOG))(error);
        self.log_bytes
            .fetch_add(record.approximate_bytes() as u64, Relaxed);
        let mut position = self.position.lock();
        let mut reply = Reply::default();
        match record.payload {
            Payload::Blank => {}
            Payload::Command(command) => reply = self.machine.apply(&command).map_err(in_log)?,
            Payload::Membership(recorded) => {
                let membership = recorded.try_into().map_err(in_log)?;
                position.last_membership = StoredMembership::new(Some(record.id), membership);
            }
        }
        position.last_log_id = Some(record.id);
        self.usage.send_replace(self.machine.usage());
        self.applied.send_replace(record.id.index);
        Ok(reply)
    }

    pub(crate) fn with_apply_paused<R>(&self, work: impl FnOnce() -> R) -> R {
        let _position = self.position.lock();
        work()
    }

    pub(crate) fn header(&self) -> Header {
        self.header_at(&self.position.lock())
    }

    fn header_at(&self, position: &SnapshotMeta) -> Header {
        Header::new(self.machine.format(), &self.cluster, position)
    }

    /// A copy of the state as it is now, or `None` while it is of an older format.
    pub(crate) fn freeze(&self) -> Option<(Header, Box<dyn DetachedState>)> {
        let position = self.position.lock();
        (!self.usage().outdated).then(|| (self.header_at(&position), self.machine.freeze()))
    }

    /// Takes the steps that [`Machine`](crate::Machine) describes. A state of an older format takes
    /// none, so that the release which wrote the folder can still open it.
    pub(crate) fn checkpoint(&self) -> Result<(), StorageError> {
        let _snapshot = self.snapshot_lock.lock();
        let (header, mut copy) = {
            let position = self.position.lock();
            if self.usage().outdated {
                return Ok(());
            }
            self.log_bytes.store(0, Relaxed);
            let copy = self.machine.begin_checkpoint();
            self.usage.send_replace(self.machine.usage());
            (self.header_at(&position), copy)
        };
        let mut write = || {
            let (staged, file) = StagedFile::create(&self.folder)?;
            self.save_checkpoint(file, &header, &mut *copy)?;
            self.publish(&staged, header.last_log_id)?;
            copy.flush_checkpoint()
        };
        write().map_err(StorageError::at(&self.snapshot_path))?;
        self.with_apply_paused(|| {
            self.machine.finish_checkpoint(&*copy);
            self.usage.send_replace(self.machine.usage());
        });
        Ok(())
    }

    fn save_checkpoint(
        &self,
        file: File,
        header: &Header,
        state: &mut dyn DetachedState,
    ) -> io::Result<()> {
        let stop = self.shutdown.token().clone();
        SnapshotWriter::write(SyncingFile::new(file), header, stop, |out| {
            state.save_checkpoint(&self.folder, out)
        })
    }

    fn publish(&self, staged: &StagedFile, last: Option<LogId>) -> io::Result<()> {
        let bytes = staged.path().metadata()?.len();
        publish(staged.path(), &self.snapshot_path)?;
        self.snapshot_bytes.store(bytes, Relaxed);
        *self.published.lock() = last;
        Ok(())
    }

    /// `None` if the folder has no snapshot yet.
    pub(crate) fn open_snapshot(&self) -> io::Result<Option<File>> {
        match File::open(&self.snapshot_path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
            opened => opened.map(Some),
        }
    }

    /// Loads the folder's snapshot, if it has one.
    pub(crate) fn load_snapshot(&self, origin: Origin) -> Result<(), StorageError> {
        let load = || {
            if let Some(file) = self.open_snapshot()? {
                self.snapshot_bytes.store(file.metadata()?.len(), Relaxed);
                let reader = SnapshotReader::open(file)?;
                let meta = self.check_header(reader.header())?;
                *self.published.lock() = meta.last_log_id;
                self.swap(&mut *self.machine.load(reader, origin)?, meta);
            }
            Ok(())
        };
        load().map_err(StorageError::at(&self.snapshot_path))
    }

    pub(crate) fn remove_leftovers(&self) -> Result<(), StorageError> {
        let removed = self.machine.freeze().remove_leftovers(&self.folder);
        removed.map_err(StorageError::at(&self.folder))
    }

    fn check_header(&self, header: &Header) -> io::Result<SnapshotMeta> {
        match header.cluster {
            cluster if cluster == self.cluster.id => header.meta(),
            cluster => Err(damaged(format!("it is from another cluster, {cluster}"))),
        }
    }

    fn swap(&self, other: &mut dyn DetachedState, meta: SnapshotMeta) {
        let mut position = self.position.lock();
        self.machine.swap(other);
        self.log_bytes.store(0, Relaxed);
        self.usage.send_replace(self.machine.usage());
        self.applied
            .send_replace(meta.last_log_id.map_or(0, |id| id.index));
        *position = meta;
    }

    /// Loads a whole snapshot as it arrives, beside the live state. This is all the slow part of
    /// an install, and Raft goes on answering the leader meanwhile.
    pub(crate) fn receive(&self, mut input: impl Read + 'static) -> io::Result<ReceivedState> {
        let first = frame::wrap(&frame::read(&mut input)?);
        let header = SnapshotReader::open(io::Cursor::new(first.clone()))?.into_header();
        let mut input = io::Cursor::new(first).chain(input);
        let (staged, file) = StagedFile::create(&self.folder)?;
        let mut received = ReceivedState {
            meta: self.check_header(&header)?,
            state: None,
            staged,
        };
        let origin = Origin::Leader(&self.folder);
        if header.format < self.machine.format() {
            // An older state cannot be saved, so its file is kept as it came.
            let mut file = SyncingFile::new(file);
            io::copy(&mut input, &mut file)?;
            io::Write::flush(&mut file)?;
            let reader = SnapshotReader::open(File::open(received.staged.path())?)?;
            received.state = Some(self.machine.load(reader, origin)?);
        } else {
            let state = self.machine.load(SnapshotReader::open(input)?, origin)?;
            self.save_checkpoint(file, &header, &mut **received.state.insert(state))?;
        }
        Ok(received)
    }

    /// Makes a received state the live one. The old one's files go only once no snapshot names them.
    pub(crate) fn install(&self, mut received: ReceivedState) -> io::Result<()> {
        let _snapshot = self.snapshot_lock.lock();
        let mut state = received.state.take().expect("it is installed only once");
        self.publish(&received.staged, received.meta.last_log_id)?;
        self.swap(&mut *state, received.meta.clone());
        state.discard();
        Ok(())
    }
}
