//! Copies of the state: taken online, read offline, and made into a new cluster.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Seek, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::RwLock;

use crate::disk_space::{DiskSpace, free_bytes};
use crate::error::{BackupError, NoQuorum, StorageError};
use crate::machine::{DetachedState, Machine, Origin, UntypedMachine};
use crate::secret::random;
use crate::shutdown::Shutdown;
use crate::snapshot::{Header, SnapshotReader, SnapshotWriter};
use crate::storage::disk_log::DiskLog;
use crate::storage::folder::{Folder, SNAPSHOT, StagedFile, SyncingFile, publish};
use crate::storage::recovery::{Replay, recover};
use crate::storage::state::AppliedState;
use crate::types::{Cluster, ClusterId, Member, SnapshotMeta, StoredMembership, initial_log_id};
use crate::wait::blocking;

/// A backup, positioned at its start. The file is unlinked, so dropping it frees its disk space.
#[derive(Debug)]
pub struct Backup {
    pub file: File,
    pub bytes: u64,
}

/// A state that was read from a backup or a data folder.
#[derive(Debug, Clone)]
pub struct SavedState<M> {
    pub state: M,
    /// The id of the cluster that it came from.
    pub cluster: String,
    pub founding_settings: String,
    /// The last log entry in it. Of several survivors, the greatest `(term, index)` has the most.
    pub term: u64,
    pub index: u64,
}

impl<M: Machine> SavedState<M> {
    fn new(machine: &RwLock<M>, header: Header) -> Self {
        let last = header.last_log_id.unwrap_or(initial_log_id(0));
        Self {
            state: machine.read().clone(),
            cluster: header.cluster.to_string(),
            founding_settings: header.founding_settings,
            term: last.leader_id.term,
            index: last.index,
        }
    }
}

impl Backup {
    /// Writes the state as it is now to an unlinked file in the data folder, unless that would take
    /// from the disk's reserve.
    pub(crate) async fn write(
        state: Arc<AppliedState>,
        space: DiskSpace,
    ) -> Result<Self, BackupError> {
        let room = space.free.saturating_sub(space.reserve);
        if state.usage().file_bytes > room {
            return Err(BackupError::NoRoom { room });
        }
        blocking(move || {
            let (header, frozen) = state.freeze().ok_or(NoQuorum)?;
            let write = || {
                let (_unlink_on_drop, mut file) = StagedFile::create(state.folder())?;
                let out = AboveReserve {
                    file: SyncingFile::new(file.try_clone()?),
                    folder: state.folder().to_owned(),
                    reserve: space.reserve,
                };
                let stop = state.shutdown.token().clone();
                SnapshotWriter::write(out, &header, stop, |out| frozen.save(out))?;
                let bytes = file.stream_position()?;
                file.rewind()?;
                io::Result::Ok(Self { file, bytes })
            };
            write().map_err(|error| match error.kind() {
                io::ErrorKind::StorageFull => BackupError::NoRoom { room },
                _ => StorageError::at(state.folder())(error).into(),
            })
        })
        .await
    }
}

/// The machine's files may be compressed, so only writing a backup shows whether it fits.
struct AboveReserve {
    file: SyncingFile,
    folder: PathBuf,
    reserve: u64,
}

impl Write for AboveReserve {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if free_bytes(&self.folder)?.saturating_sub(self.reserve) < bytes.len() as u64 {
            return Err(io::ErrorKind::StorageFull.into());
        }
        self.file.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.file.flush()
    }
}

/// Checks every byte of a backup file, and returns the state in it, which may go on reading the
/// file. It blocks.
pub fn verify<M: Machine>(path: &Path) -> Result<SavedState<M>, StorageError> {
    let machine = RwLock::new(M::default());
    let header = read_backup(path, &machine)?;
    Ok(SavedState::new(&machine, header))
}

fn read_backup(path: &Path, machine: &dyn UntypedMachine) -> Result<Header, StorageError> {
    let read = || {
        let reader = SnapshotReader::open(File::open(path)?)?;
        let header = reader.header().clone();
        machine.swap(&mut *machine.load(reader, Origin::Backup(path))?);
        Ok(header)
    };
    read().map_err(|error| match StorageError::at(path)(error) {
        StorageError::Damaged { path, cause } => StorageError::BadBackup { path, cause },
        other => other,
    })
}

/// The state in the data folder of a stopped node. It blocks.
///
/// It includes the entries that the node holds but never saw committed, since the lost nodes may
/// have acknowledged them.
pub fn read_state<M: Machine>(data_dir: &Path) -> Result<SavedState<M>, StorageError> {
    let machine = Arc::new(RwLock::new(M::default()));
    let header = read_folder(data_dir, machine.clone())?;
    Ok(SavedState::new(&machine, header))
}

fn read_folder(data_dir: &Path, machine: Arc<dyn UntypedMachine>) -> Result<Header, StorageError> {
    let folder = Folder::open_existing(data_dir)?;
    let cluster = folder.identity.cluster.clone();
    let cluster = cluster.ok_or_else(|| StorageError::Blank(data_dir.to_owned()))?;
    let state = AppliedState::new(
        machine,
        cluster,
        data_dir,
        Shutdown::default(),
        Default::default(),
    );
    recover(&state, &DiskLog::open(data_dir)?, Replay::Everything)?;
    Ok(state.header())
}

/// Makes a blank data folder into a cluster of one that holds `state`, and returns the new
/// cluster's id. It blocks.
pub fn seed<M: Machine>(
    data_dir: &Path,
    name: &str,
    founding_settings: &str,
    state: &M,
) -> Result<String, StorageError> {
    seed_folder(
        data_dir,
        name,
        founding_settings,
        M::FORMAT,
        &mut state.clone(),
    )
}

fn seed_folder(
    data_dir: &Path,
    name: &str,
    founding_settings: &str,
    format: u16,
    state: &mut dyn DetachedState,
) -> Result<String, StorageError> {
    let folder = Folder::open(data_dir, name)?;
    if folder.identity.cluster.is_some() {
        return Err(StorageError::Occupied(data_dir.to_owned()));
    }
    let first = initial_log_id(1);
    let cluster = Cluster {
        id: ClusterId(random()),
        founding_settings: founding_settings.to_owned(),
        founders: BTreeMap::new(),
        member_since: first.index,
    };
    // The node records its address once it runs.
    let member = Member {
        name: name.to_owned(),
        address: String::new(),
        format,
    };
    let members = BTreeMap::from([(folder.identity.id, member)]);
    let meta = SnapshotMeta {
        last_log_id: Some(first),
        last_membership: StoredMembership::new(Some(first), members.into()),
    };
    let mut write = || {
        let header = Header::new(format, &cluster, &meta);
        let (staged, file) = StagedFile::create(data_dir)?;
        SnapshotWriter::write(SyncingFile::new(file), &header, Default::default(), |out| {
            state.save_checkpoint(data_dir, out)
        })?;
        publish(staged.path(), &data_dir.join(SNAPSHOT))
    };
    write().map_err(StorageError::at(data_dir))?;
    DiskLog::create(data_dir)?;
    folder.bind_to_cluster(&cluster)?;
    Ok(cluster.id.to_string())
}
