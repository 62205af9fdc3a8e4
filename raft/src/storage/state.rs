//! The machine as Raft sees it: applying entries, and building and installing snapshots.
//!
//! [`State`] blocks; [`StateMachine`] moves each of its calls to a thread where that is harmless.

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

use super::folder::{LOG, SNAPSHOT, Staged, publish};
use super::snapshot::{Header, SnapshotReader, SnapshotWriter};
use crate::error::{StorageError, damaged};
use crate::machine::{AnyMachine, Frozen};
use crate::signal::{Alarm, blocking};
use crate::types::{Body, Cluster, LogId, Record, Reply, SnapshotMeta, StoredMembership, Types};

/// Entries applied for each visit to a blocking thread.
const APPLY_BATCH: usize = 256;

pub type Snapshot = alias::SnapshotOf<Types, SnapshotFile>;

/// An open snapshot, which stays readable when a newer one takes its name.
pub struct SnapshotFile {
    pub path: PathBuf,
    pub file: File,
}

impl SnapshotFile {
    pub fn open(path: &Path) -> io::Result<Snapshot> {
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

pub struct State {
    machine: Arc<dyn AnyMachine>,
    cluster: Cluster,
    folder: PathBuf,
    snapshot_path: PathBuf,
    alarm: Alarm,
    applied: watch::Sender<u64>,
    /// Where the machine stands. Held while it changes, so that a copy matches its position.
    position: Mutex<SnapshotMeta>,
    /// The last entry in the snapshot file. Held while the file is replaced.
    published: Mutex<Option<LogId>>,
    log_bytes: AtomicU64,
    snapshot_bytes: AtomicU64,
}

impl State {
    pub fn new(
        machine: Arc<dyn AnyMachine>,
        cluster: Cluster,
        folder: &Path,
        alarm: Alarm,
        applied: watch::Sender<u64>,
    ) -> Self {
        Self {
            machine,
            cluster,
            folder: folder.to_owned(),
            snapshot_path: folder.join(SNAPSHOT),
            alarm,
            applied,
            position: Mutex::default(),
            published: Mutex::default(),
            log_bytes: AtomicU64::new(0),
            snapshot_bytes: AtomicU64::new(0),
        }
    }

    pub fn snapshot_path(&self) -> &Path {
        &self.snapshot_path
    }

    /// How much log has been applied since the last snapshot began.
    pub fn log_bytes(&self) -> u64 {
        self.log_bytes.load(Relaxed)
    }

    pub fn snapshot_bytes(&self) -> u64 {
        self.snapshot_bytes.load(Relaxed)
    }

    pub fn position(&self) -> (Option<LogId>, StoredMembership) {
        let position = self.position.lock();
        (position.last_log_id, position.last_membership.clone())
    }

    pub fn apply(&self, record: Record) -> Result<Reply, StorageError> {
        let in_log = |error| StorageError::at(&self.folder.join(LOG))(error);
        self.log_bytes.fetch_add(record.weight() as u64, Relaxed);
        let mut position = self.position.lock();
        let mut reply = Reply::default();
        match record.body {
            Body::Blank => {}
            Body::Command(command) => reply = self.machine.apply(&command).map_err(in_log)?,
            Body::Roster(roster) => {
                let membership = roster.try_into().map_err(in_log)?;
                position.last_membership = StoredMembership::new(Some(record.id), membership);
            }
        }
        position.last_log_id = Some(record.id);
        self.applied.send_replace(record.id.index);
        Ok(reply)
    }

    /// Nothing is applied during `work`.
    pub fn while_still<R>(&self, work: impl FnOnce() -> R) -> R {
        let _position = self.position.lock();
        work()
    }

    pub fn freeze(&self) -> (Header, Frozen) {
        let position = self.position.lock();
        let header = Header::new(self.machine.format(), &self.cluster, &position);
        (header, self.machine.freeze())
    }

    /// Writes a frozen state to a file of its own in the data folder.
    pub fn stage(&self, header: &Header, frozen: Frozen) -> io::Result<(Staged, File)> {
        let (staged, file) = Staged::create(&self.folder)?;
        let file = SnapshotWriter::write(file, header, self.alarm.stop.clone(), frozen)?;
        Ok((staged, file))
    }

    /// Loads the folder's snapshot, if it has one.
    pub fn load_current(&self) -> Result<(), StorageError> {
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
pub struct StateMachine(pub Arc<State>);

impl StateMachine {
    /// Runs work on the snapshot file. A failure stops the node.
    async fn on_snapshot<T: Send + 'static>(
        &self,
        work: impl FnOnce(&State) -> io::Result<T> + Send + 'static,
    ) -> io::Result<T> {
        let state = self.0.clone();
        blocking(move || {
            let result = work(&state).map_err(StorageError::at(&state.snapshot_path));
            result.map_err(|error| state.alarm.storage(error))
        })
        .await
    }
}

impl RaftStateMachine<Types> for StateMachine {
    type SnapshotData = SnapshotFile;
    type SnapshotBuilder = Builder;

    async fn applied_state(&mut self) -> io::Result<(Option<LogId>, StoredMembership)> {
        Ok(self.0.position())
    }

    async fn apply<S>(&mut self, entries: S) -> io::Result<()>
    where
        S: Stream<Item = io::Result<EntryResponder<Types>>> + Unpin + Send,
    {
        let mut batches = entries.ready_chunks(APPLY_BATCH);
        while let Some(batch) = batches.next().await {
            let state = self.0.clone();
            let apply = move || {
                batch.into_iter().try_for_each(|item| {
                    let (entry, responder) = item?;
                    let reply = state.apply(entry.into());
                    let reply = reply.map_err(|error| state.alarm.storage(error))?;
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

    async fn get_snapshot_builder(&mut self) -> Builder {
        self.0.log_bytes.store(0, Relaxed);
        let state = self.0.clone();
        Builder {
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
        self.on_snapshot(move |state| {
            state.load(data.file)?;
            state.publish(&data.path, last)
        })
        .await
    }

    async fn get_current_snapshot(&mut self) -> io::Result<Option<Snapshot>> {
        self.on_snapshot(State::current).await
    }
}

pub struct Builder {
    machine: StateMachine,
    frozen: Mutex<Option<(Header, Frozen)>>,
}

impl RaftSnapshotBuilder<Types> for Builder {
    type SnapshotData = SnapshotFile;

    async fn build_snapshot(&mut self) -> io::Result<Snapshot> {
        let frozen = self.frozen.get_mut().take();
        let build = move |state: &State| {
            let (header, frozen) = frozen.unwrap_or_else(|| state.freeze());
            let (staged, _) = state.stage(&header, frozen)?;
            let snapshot = SnapshotFile::open(&staged.0)?;
            state.publish(&staged.0, header.last)?;
            Ok(snapshot)
        };
        self.machine.on_snapshot(build).await
    }
}
