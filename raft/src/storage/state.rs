//! The machine as Raft sees it: applying entries, and building and installing snapshots.
//!
//! The methods of [`AppliedState`] block. [`StateMachine`] adapts it to openraft, and runs them on
//! the blocking pool so that they do not hold up Raft's thread.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use futures_util::{Stream, StreamExt};
use openraft::RaftSnapshotBuilder;
use openraft::storage::{EntryResponder, RaftStateMachine};
use openraft::type_config::alias;
use parking_lot::Mutex;
use tokio::sync::watch;

use super::folder::{LOG, SNAPSHOT, StagedFile, publish};
use crate::error::{StorageError, damaged};
use crate::machine::{FrozenState, UntypedMachine};
use crate::shutdown::Shutdown;
use crate::snapshot::{Header, SnapshotReader, SnapshotWriter};
use crate::types::{
    Cluster, EntryRecord, LogId, Payload, Reply, SnapshotMeta, StoredMembership, TypeConfig,
};
use crate::wait::blocking;

/// How many entries are applied for each handoff to a blocking thread.
const APPLY_BATCH: usize = 256;

pub(crate) type Snapshot = alias::SnapshotOf<TypeConfig, SnapshotFile>;

/// An open snapshot, which stays readable when a newer one takes its name.
pub(crate) struct SnapshotFile {
    pub path: PathBuf,
    pub file: File,
}

impl SnapshotFile {
    pub(crate) fn open(path: &Path) -> io::Result<Snapshot> {
        let mut file = File::open(path)?;
        let meta = SnapshotReader::open(file.try_clone()?)?.header().meta()?;
        io::Seek::rewind(&mut file)?;
        let path = path.to_owned();
        Ok(Snapshot {
            meta,
            snapshot: Self { path, file },
        })
    }
}

/// The machine, its position in the log, and its snapshot file.
pub(crate) struct AppliedState {
    machine: Arc<dyn UntypedMachine>,
    cluster: Cluster,
    folder: PathBuf,
    snapshot_path: PathBuf,
    shutdown: Shutdown,
    applied: watch::Sender<u64>,
    /// The last entry and membership that were applied. The lock is held while the machine changes,
    /// so that a copy of the machine matches its position.
    position: Mutex<SnapshotMeta>,
    /// The last entry in the snapshot file. The lock is held while the file is replaced.
    published: Mutex<Option<LogId>>,
    log_bytes: AtomicU64,
    snapshot_bytes: AtomicU64,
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
            position: Mutex::default(),
            published: Mutex::default(),
            log_bytes: AtomicU64::new(0),
            snapshot_bytes: AtomicU64::new(0),
        }
    }

    pub(crate) fn snapshot_path(&self) -> &Path {
        &self.snapshot_path
    }

    /// How much log has been applied since the last snapshot began.
    pub(crate) fn log_bytes(&self) -> u64 {
        self.log_bytes.load(Relaxed)
    }

    pub(crate) fn snapshot_bytes(&self) -> u64 {
        self.snapshot_bytes.load(Relaxed)
    }

    pub(crate) fn position(&self) -> (Option<LogId>, StoredMembership) {
        let position = self.position.lock();
        (position.last_log_id, position.last_membership.clone())
    }

    pub(crate) fn apply(&self, record: EntryRecord) -> Result<Reply, StorageError> {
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
        self.applied.send_replace(record.id.index);
        Ok(reply)
    }

    pub(crate) fn with_apply_paused<R>(&self, work: impl FnOnce() -> R) -> R {
        let _position = self.position.lock();
        work()
    }

    pub(crate) fn freeze(&self) -> (Header, FrozenState) {
        let position = self.position.lock();
        let header = Header::new(self.machine.format(), &self.cluster, &position);
        (header, self.machine.freeze())
    }

    /// Writes a frozen state to a file of its own in the data folder.
    pub(crate) fn stage(
        &self,
        header: &Header,
        frozen: FrozenState,
    ) -> io::Result<(StagedFile, File)> {
        let (staged, file) = StagedFile::create(&self.folder)?;
        let file = SnapshotWriter::write(file, header, self.shutdown.token().clone(), frozen)?;
        Ok((staged, file))
    }

    /// Loads the folder's snapshot, if it has one.
    pub(crate) fn load_snapshot(&self) -> Result<(), StorageError> {
        let load = || {
            if let Some(current) = self.current()? {
                let bytes = current.snapshot.file.metadata()?.len();
                self.snapshot_bytes.store(bytes, Relaxed);
                *self.published.lock() = current.meta.last_log_id;
                self.load(current.snapshot.file)?;
            }
            Ok(())
        };
        load().map_err(StorageError::at(&self.snapshot_path))
    }

    fn current(&self) -> io::Result<Option<Snapshot>> {
        match SnapshotFile::open(&self.snapshot_path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
            opened => opened.map(Some),
        }
    }

    fn load(&self, file: File) -> io::Result<()> {
        let reader = SnapshotReader::open(file)?;
        let (cluster, meta) = (reader.header().cluster, reader.header().meta()?);
        if cluster != self.cluster.id {
            return Err(damaged(format!("it is from another cluster, {cluster}")));
        }
        let mut position = self.position.lock();
        self.machine.load(reader)?;
        self.log_bytes.store(0, Relaxed);
        self.applied
            .send_replace(meta.last_log_id.map_or(0, |id| id.index));
        *position = meta;
        Ok(())
    }

    /// Makes a synced file the folder's snapshot, unless a newer one got there first.
    fn publish(&self, staged: &Path, last: Option<LogId>) -> io::Result<()> {
        let mut published = self.published.lock();
        if last >= *published {
            self.snapshot_bytes.store(staged.metadata()?.len(), Relaxed);
            publish(staged, &self.snapshot_path)?;
            *published = last;
        }
        Ok(())
    }
}

#[derive(Clone)]
pub(crate) struct StateMachine(pub Arc<AppliedState>);

impl StateMachine {
    /// Runs work on the snapshot file. A failure stops the node.
    async fn with_snapshot_file<T: Send + 'static>(
        &self,
        work: impl FnOnce(&AppliedState) -> io::Result<T> + Send + 'static,
    ) -> io::Result<T> {
        let state = self.0.clone();
        blocking(move || {
            let result = work(&state).map_err(StorageError::at(&state.snapshot_path));
            result.map_err(|error| state.shutdown.fail_storage(error))
        })
        .await
    }
}

impl RaftStateMachine<TypeConfig> for StateMachine {
    type SnapshotData = SnapshotFile;
    type SnapshotBuilder = SnapshotBuilder;

    async fn applied_state(&mut self) -> io::Result<(Option<LogId>, StoredMembership)> {
        Ok(self.0.position())
    }

    async fn apply<S>(&mut self, entries: S) -> io::Result<()>
    where
        S: Stream<Item = io::Result<EntryResponder<TypeConfig>>> + Unpin + Send,
    {
        let mut batches = entries.ready_chunks(APPLY_BATCH);
        while let Some(batch) = batches.next().await {
            let state = self.0.clone();
            let apply = move || {
                batch.into_iter().try_for_each(|item| {
                    let (entry, responder) = item?;
                    let reply = state.apply(entry.into());
                    let reply = reply.map_err(|error| state.shutdown.fail_storage(error))?;
                    if let Some(responder) = responder {
                        responder.send(reply);
                    }
                    io::Result::Ok(())
                })
            };
            blocking(apply).await?;
        }
        Ok(())
    }

    async fn get_snapshot_builder(&mut self) -> SnapshotBuilder {
        self.0.log_bytes.store(0, Relaxed);
        let state = self.0.clone();
        SnapshotBuilder {
            machine: self.clone(),
            frozen: Mutex::new(Some(blocking(move || state.freeze()).await)),
        }
    }

    async fn install_snapshot(
        &mut self,
        meta: &SnapshotMeta,
        data: SnapshotFile,
    ) -> io::Result<()> {
        let last = meta.last_log_id;
        self.with_snapshot_file(move |state| {
            state.load(data.file)?;
            state.publish(&data.path, last)
        })
        .await
    }

    async fn get_current_snapshot(&mut self) -> io::Result<Option<Snapshot>> {
        self.with_snapshot_file(AppliedState::current).await
    }
}

pub(crate) struct SnapshotBuilder {
    machine: StateMachine,
    frozen: Mutex<Option<(Header, FrozenState)>>,
}

impl RaftSnapshotBuilder<TypeConfig> for SnapshotBuilder {
    type SnapshotData = SnapshotFile;

    async fn build_snapshot(&mut self) -> io::Result<Snapshot> {
        let frozen = self.frozen.get_mut().take();
        let build = move |state: &AppliedState| {
            let (header, frozen) = frozen.unwrap_or_else(|| state.freeze());
            let (staged, _) = state.stage(&header, frozen)?;
            let snapshot = SnapshotFile::open(staged.path())?;
            state.publish(staged.path(), header.last_log_id)?;
            Ok(snapshot)
        };
        self.machine.with_snapshot_file(build).await
    }
}
