//! openraft's state machine interface. It runs the methods of [`AppliedState`] on other threads,
//! so that they do not hold up Raft's thread.

use std::fs::File;
use std::io::{self, Seek};
use std::sync::Arc;

use futures_util::{Stream, StreamExt};
use openraft::RaftSnapshotBuilder;
use openraft::storage::{EntryResponder, RaftStateMachine};
use openraft::type_config::alias;

use super::apply_thread::ApplyThread;
use super::state::{AppliedState, ReceivedState};
use crate::error::StorageError;
use crate::snapshot::SnapshotReader;
use crate::types::{LogId, SnapshotMeta, StoredMembership, TypeConfig};
use crate::wait::blocking;

/// How many entries are applied for each handoff to the thread.
const APPLY_BATCH: usize = 256;

pub(crate) type Snapshot = alias::SnapshotOf<TypeConfig, SnapshotData>;

pub(crate) enum SnapshotData {
    /// The folder's snapshot, which stays readable when a newer one takes its name.
    File(File),
    Received(ReceivedState),
}

pub(crate) struct StateMachine {
    state: Arc<AppliedState>,
    thread: ApplyThread,
}

impl StateMachine {
    pub(crate) fn start(state: Arc<AppliedState>) -> io::Result<Self> {
        let thread = ApplyThread::start()?;
        Ok(Self { state, thread })
    }

    /// Runs work on the snapshot file. A failure stops the node.
    async fn with_snapshot_file<T: Send + 'static>(
        &self,
        work: impl FnOnce(&AppliedState) -> io::Result<T> + Send + 'static,
    ) -> io::Result<T> {
        let state = self.state.clone();
        blocking(move || {
            let result = work(&state).map_err(StorageError::at(state.snapshot_path()));
            result.map_err(|error| state.shutdown.fail_storage(error))
        })
        .await
    }
}

fn current_snapshot(state: &AppliedState) -> io::Result<Option<Snapshot>> {
    let Some(mut file) = state.open_snapshot()? else {
        return Ok(None);
    };
    let meta = SnapshotReader::open(file.try_clone()?)?.header().meta()?;
    file.rewind()?;
    let snapshot = SnapshotData::File(file);
    Ok(Some(Snapshot { meta, snapshot }))
}

impl RaftStateMachine<TypeConfig> for StateMachine {
    type SnapshotData = SnapshotData;
    type SnapshotBuilder = BuiltSnapshot;

    async fn applied_state(&mut self) -> io::Result<(Option<LogId>, StoredMembership)> {
        Ok(self.state.position())
    }

    async fn apply<S>(&mut self, entries: S) -> io::Result<()>
    where
        S: Stream<Item = io::Result<EntryResponder<TypeConfig>>> + Unpin + Send,
    {
        let mut batches = entries.ready_chunks(APPLY_BATCH);
        while let Some(batch) = batches.next().await {
            let state = self.state.clone();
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
            self.thread.run(apply).await?;
        }
        Ok(())
    }

    /// openraft queues this behind all that it has yet to apply, which is too late to bound memory.
    /// So `compaction` takes the checkpoints, and unless it is forced this only reports the last.
    async fn try_create_snapshot_builder(&mut self, force: bool) -> Option<BuiltSnapshot> {
        Some(match force {
            true => self.get_snapshot_builder().await,
            false => BuiltSnapshot(Some(self.get_current_snapshot().await.transpose()?)),
        })
    }

    async fn get_snapshot_builder(&mut self) -> BuiltSnapshot {
        let built = self.with_snapshot_file(|state| {
            state.checkpoint()?;
            current_snapshot(state)
        });
        BuiltSnapshot(built.await.transpose())
    }

    async fn install_snapshot(&mut self, _: &SnapshotMeta, data: SnapshotData) -> io::Result<()> {
        self.with_snapshot_file(move |state| match data {
            SnapshotData::Received(received) => state.install(received),
            SnapshotData::File(file) => state.install(state.receive(file)?),
        })
        .await
    }

    async fn get_current_snapshot(&mut self) -> io::Result<Option<Snapshot>> {
        self.with_snapshot_file(current_snapshot).await
    }
}

pub(crate) struct BuiltSnapshot(Option<io::Result<Snapshot>>);

impl RaftSnapshotBuilder<TypeConfig> for BuiltSnapshot {
    type SnapshotData = SnapshotData;

    async fn build_snapshot(&mut self) -> io::Result<Snapshot> {
        let missing = || Err(io::Error::other("there is no snapshot"));
        self.0.take().unwrap_or_else(missing)
    }
}
