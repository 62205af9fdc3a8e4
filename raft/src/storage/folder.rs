//! The folder's lock, its layout, and the identity that is made with it.

use std::fs::{self, DirBuilder, File};
use std::io::{self, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::error::{StorageError, damaged};
use crate::frame;
use crate::limits::SYNC_BYTES;
use crate::secret::random;
use crate::types::{Cluster, NodeId};
use crate::wait::retry_while_held;

const LOCK: &str = "lock";
const IDENTITY: &str = "identity";
pub(super) const LOG: &str = "log";
pub(super) const WATERMARK: &str = "witness";
pub(crate) const SNAPSHOT: &str = "snapshot";
/// This folder is emptied at each start, so its name must not be one that a user would choose.
const STAGING: &str = "raft-staging";

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Identity {
    pub id: NodeId,
    pub name: String,
    /// `None` while the node is blank.
    pub cluster: Option<Cluster>,
}

/// A data folder that no other process can open while this value lives.
pub(crate) struct Folder {
    pub path: PathBuf,
    pub identity: Identity,
    _lock: File,
}

impl Folder {
    /// Opens the folder of the node `name`, and makes it if need be.
    pub(crate) fn open(path: &Path, name: &str) -> Result<Self, StorageError> {
        let in_folder = StorageError::at(path);
        let mut builder = DirBuilder::new();
        builder.recursive(true).mode(0o700);
        builder.create(path).map_err(&in_folder)?;
        let lock = lock(path)?;
        remove(&path.join(STAGING)).map_err(&in_folder)?;
        builder.create(path.join(STAGING)).map_err(&in_folder)?;
        let identity = match read_identity(path)? {
            Some(identity) => identity,
            None => create_identity(path, name).map_err(&in_folder)?,
        };
        if identity.name != name {
            return Err(StorageError::OtherName {
                path: path.to_owned(),
                owner: identity.name,
                name: name.to_owned(),
            });
        }
        if identity.cluster.is_none() {
            // These are from a start that died before `bind_to_cluster`. Raft had not run yet, so
            // no vote or acknowledgement depends on them.
            for leftover in [LOG, WATERMARK, SNAPSHOT] {
                remove(&path.join(leftover)).map_err(&in_folder)?;
            }
        }
        Ok(Self {
            path: path.to_owned(),
            identity,
            _lock: lock,
        })
    }

    /// Opens a folder that some node has used.
    pub(crate) fn open_existing(path: &Path) -> Result<Self, StorageError> {
        let identity = read_identity(path)?.ok_or_else(|| StorageError::Blank(path.to_owned()))?;
        Self::open(path, &identity.name)
    }

    /// Binds the folder to a cluster, permanently. The log must have been created first.
    pub(crate) fn bind_to_cluster(&self, cluster: &Cluster) -> Result<(), StorageError> {
        let identity = Identity {
            id: self.identity.id,
            name: self.identity.name.clone(),
            cluster: Some(cluster.clone()),
        };
        write_identity(&self.path, &identity).map_err(StorageError::at(&self.path))
    }
}

fn lock(path: &Path) -> Result<File, StorageError> {
    let file = File::create(path.join(LOCK)).map_err(StorageError::at(path))?;
    match retry_while_held(|| Ok(file.try_lock()?)) {
        Ok(()) => Ok(file),
        Err(error) if error.kind() == io::ErrorKind::WouldBlock => {
            Err(StorageError::Locked(path.to_owned()))
        }
        Err(error) => Err(StorageError::at(path)(error)),
    }
}

fn read_identity(folder: &Path) -> Result<Option<Identity>, StorageError> {
    let path = folder.join(IDENTITY);
    let identity = match fs::read(&path) {
        Ok(bytes) => frame::decode(&bytes).map(Some),
        Err(error) if error.kind() != io::ErrorKind::NotFound => Err(error),
        Err(_)
            if [LOG, WATERMARK, SNAPSHOT]
                .iter()
                .any(|part| folder.join(part).exists()) =>
        {
            Err(damaged("it is missing, though the folder holds other data"))
        }
        Err(_) => Ok(None),
    };
    identity.map_err(StorageError::at(&path))
}

fn create_identity(folder: &Path, name: &str) -> io::Result<Identity> {
    let identity = Identity {
        id: random(),
        name: name.to_owned(),
        cluster: None,
    };
    write_identity(folder, &identity)?;
    // The folder's ancestors may be new too, so their entries are synced. An ancestor that cannot
    // be opened was not created by this process, and neither were those above it.
    for ancestor in folder.canonicalize()?.ancestors().skip(1) {
        if File::open(ancestor)
            .and_then(|ancestor| ancestor.sync_all())
            .is_err()
        {
            break;
        }
    }
    Ok(identity)
}

fn write_identity(folder: &Path, identity: &Identity) -> io::Result<()> {
    let (staged, mut file) = StagedFile::create(folder)?;
    file.write_all(&frame::encode(identity))?;
    file.sync_all()?;
    publish(staged.path(), &folder.join(IDENTITY))
}

fn remove(path: &Path) -> io::Result<()> {
    match fs::symlink_metadata(path) {
        Ok(found) if found.is_dir() => fs::remove_dir_all(path),
        Ok(_) => fs::remove_file(path),
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        Err(error) => Err(error),
    }
}

/// Syncs a file, or a folder with all that is in it. It skips one that is missing, since the code
/// that reads it can better say what is wrong.
pub(super) fn sync_tree(path: &Path) -> io::Result<()> {
    let file = match File::open(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(()),
        opened => opened?,
    };
    if file.metadata()?.is_dir() {
        for entry in fs::read_dir(path)? {
            sync_tree(&entry?.path())?;
        }
    }
    file.sync_all()
}

/// Gives a synced file its final name, atomically and durably.
pub(crate) fn publish(staged: &Path, path: &Path) -> io::Result<()> {
    fs::rename(staged, path)?;
    File::open(path.parent().expect("it is in the data folder"))?.sync_all()
}

/// A large file that is synced as it is written. Flushing it makes all of it durable.
pub(crate) struct SyncingFile {
    file: File,
    unsynced_bytes: usize,
}

impl SyncingFile {
    pub(crate) fn new(file: File) -> Self {
        Self {
            file,
            unsynced_bytes: 0,
        }
    }
}

impl Write for SyncingFile {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let length = self.file.write(bytes)?;
        self.unsynced_bytes += length;
        if self.unsynced_bytes >= SYNC_BYTES {
            self.file.sync_data()?;
            self.unsynced_bytes = 0;
        }
        Ok(length)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.file.sync_all()
    }
}

/// The path of a file that is being written. Dropping it deletes the file, unless [`publish`] has
/// moved the file away.
pub(crate) struct StagedFile(PathBuf);

impl StagedFile {
    pub(crate) fn create(folder: &Path) -> io::Result<(Self, File)> {
        let path = folder.join(STAGING).join(format!("{:016x}", random()));
        let file = File::create_new(&path)?;
        Ok((Self(path), file))
    }

    pub(crate) fn path(&self) -> &Path {
        &self.0
    }
}

impl Drop for StagedFile {
    fn drop(&mut self) {
        // What cannot be removed now is removed at the next start.
        fs::remove_file(&self.0).ok();
    }
}
