//! The folder's lock, its layout, and the identity that is made with it.

use std::fs::{self, DirBuilder, File};
use std::io::{self, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::frame;
use crate::error::{StorageError, damaged};
use crate::secret::random;
use crate::signal::acquire;
use crate::types::{Cluster, Id};

const LOCK: &str = "lock";
const IDENTITY: &str = "identity";
pub const LOG: &str = "log";
pub const WITNESS: &str = "witness";
pub const SNAPSHOT: &str = "snapshot";
/// Emptied at each start, so it has a name that nobody else would choose.
const STAGING: &str = "raft-staging";

#[derive(Debug, Serialize, Deserialize)]
pub struct Identity {
    pub id: Id,
    pub name: String,
    /// `None` while the node is blank.
    pub cluster: Option<Cluster>,
}

/// A data folder that no other process can open while this value lives.
pub struct Folder {
    pub path: PathBuf,
    pub identity: Identity,
    _lock: File,
}

impl Folder {
    /// Opens the folder of the node `name`, and makes it if need be.
    pub fn open(path: &Path, name: &str) -> Result<Self, StorageError> {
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
            // A start that died before `enrol` promised nobody anything.
            for leftover in [LOG, WITNESS, SNAPSHOT] {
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
    pub fn open_existing(path: &Path) -> Result<Self, StorageError> {
        let identity = read_identity(path)?.ok_or_else(|| StorageError::Blank(path.to_owned()))?;
        Self::open(path, &identity.name)
    }

    /// Binds the folder to a cluster, for good. Its log must exist by now.
    pub fn enrol(&self, cluster: &Cluster) -> Result<(), StorageError> {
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
    match acquire(|| Ok(file.try_lock()?)) {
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
            if [LOG, WITNESS, SNAPSHOT]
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
    // The folder may be new, and so may those above it. One that cannot be read is not ours.
    for above in folder.canonicalize()?.ancestors().skip(1) {
        if File::open(above)
            .and_then(|above| above.sync_all())
            .is_err()
        {
            break;
        }
    }
    Ok(identity)
}

fn write_identity(folder: &Path, identity: &Identity) -> io::Result<()> {
    let (staged, mut file) = Staged::create(folder)?;
    file.write_all(&frame::encode(identity))?;
    file.sync_all()?;
    publish(&staged.0, &folder.join(IDENTITY))
}

fn remove(path: &Path) -> io::Result<()> {
    match fs::symlink_metadata(path) {
        Ok(found) if found.is_dir() => fs::remove_dir_all(path),
        Ok(_) => fs::remove_file(path),
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        Err(error) => Err(error),
    }
}

/// Gives a synced file its final name, atomically and durably.
pub fn publish(staged: &Path, path: &Path) -> io::Result<()> {
    fs::rename(staged, path)?;
    File::open(path.parent().expect("it is in the data folder"))?.sync_all()
}

/// The name of a file in the making. The file goes with it, unless it was published.
pub struct Staged(pub PathBuf);

impl Staged {
    pub fn create(folder: &Path) -> io::Result<(Self, File)> {
        let path = folder.join(STAGING).join(format!("{:016x}", random()));
        let file = File::create_new(&path)?;
        Ok((Self(path), file))
    }
}

impl Drop for Staged {
    fn drop(&mut self) {
        // What cannot be removed now is removed at the next start.
        fs::remove_file(&self.0).ok();
    }
}
