//! What can go wrong, in words for the operator.

use std::io;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use thiserror::Error;

use crate::limits::{MAX_COMMAND_BYTES, MAX_MEMBERS};

#[derive(Debug, Error)]
pub enum StartError {
    #[error("{0:?} is not an address of the form host:port")]
    Address(String),
    #[error("cannot listen for peers on {address}: {cause}")]
    Bind { address: String, cause: io::Error },
    #[error("cannot start the replication thread: {0}")]
    Thread(io::Error),
    #[error(transparent)]
    Storage(#[from] StorageError),
}

/// A data folder or a backup that cannot be used.
#[derive(Debug, Clone, PartialEq, Eq, Error)]
pub enum StorageError {
    #[error("the data folder {0} is in use by another process")]
    Locked(PathBuf),
    #[error("the data folder {path} belongs to node {owner}, not to {name}")]
    OtherName {
        path: PathBuf,
        owner: String,
        name: String,
    },
    #[error("{0} holds no cluster's data")]
    Blank(PathBuf),
    #[error("{0} already holds a cluster's data; move it away, or use an empty folder")]
    Occupied(PathBuf),
    #[error(
        "{path} is damaged: {cause}. If a majority of the other nodes is healthy, move the data \
         folder away and start this node again: it will copy their state. If not, restore a backup"
    )]
    Damaged { path: PathBuf, cause: String },
    #[error("{path} is not a whole, undamaged backup: {cause}")]
    BadBackup { path: PathBuf, cause: String },
    #[error("{path} holds data from a newer version ({cause}); upgrade this program")]
    Newer { path: PathBuf, cause: String },
    #[error("cannot use {path}: {cause}. Put that right, then start again")]
    Io { path: PathBuf, cause: String },
}

impl StorageError {
    /// For `map_err`: says where an I/O error happened, and what its kind means there.
    /// An error that knows its place already keeps it.
    pub fn at(path: &Path) -> impl Fn(io::Error) -> Self + '_ {
        move |error| {
            let error = match error.downcast() {
                Ok(placed) => return placed,
                Err(error) => error,
            };
            let (path, cause) = (path.to_owned(), error.to_string());
            // sled puts a trail of its own source lines before the cause.
            let cause = cause.rsplit(" -> ").next().unwrap_or_default().to_owned();
            match error.kind() {
                io::ErrorKind::InvalidData | io::ErrorKind::UnexpectedEof => {
                    Self::Damaged { path, cause }
                }
                io::ErrorKind::Unsupported if error.raw_os_error().is_none() => {
                    Self::Newer { path, cause }
                }
                _ => Self::Io { path, cause },
            }
        }
    }
}

impl From<StorageError> for io::Error {
    fn from(error: StorageError) -> Self {
        Self::other(error)
    }
}

/// An error that [`StorageError::at`] reports as damage.
pub fn damaged(cause: impl Into<String>) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, cause.into())
}

/// Refuses data in a format that this program does not know.
pub(crate) fn check_format(what: &str, found: u16, known: u16) -> io::Result<()> {
    if found <= known {
        return Ok(());
    }
    let cause = format!("{what} format {found}, and this program reads up to {known}");
    Err(io::Error::new(io::ErrorKind::Unsupported, cause))
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Error)]
#[error("no quorum: a majority of the nodes cannot be reached")]
pub struct NoQuorum;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Error)]
pub enum AskError {
    /// The request had no effect, so it is safe to repeat.
    #[error("no node that could handle the request was reached")]
    NoQuorum,
    #[error("the request was sent but not answered, so it may have taken effect")]
    Unknown,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Error)]
pub enum WriteError {
    /// The command was not appended, so it is safe to repeat.
    #[error("this node no longer leads")]
    NotLeader,
    #[error("leadership ended before the write was confirmed, so it may have taken effect")]
    Unknown,
    #[error("the write is larger than {} MiB", MAX_COMMAND_BYTES >> 20)]
    TooLarge,
}

/// Nodes send this to each other, so new variants go at the end.
#[derive(Debug, Clone, PartialEq, Eq, Error, Serialize, Deserialize)]
pub enum MembershipError {
    /// Nothing changed, so the change is safe to repeat.
    #[error("this node does not lead")]
    NotLeader,
    #[error("the change was not confirmed, and may or may not take effect")]
    Unknown,
    #[error("no node is named {0}")]
    UnknownName(String),
    #[error(
        "removing {name} would lose the quorum: {reachable} of the {voters} voters that would \
         remain can be reached"
    )]
    WouldLoseQuorum {
        name: String,
        reachable: usize,
        voters: usize,
    },
    #[error("{0} cannot lead: it is not a reachable voter that has caught up")]
    NotReady(String),
    #[error("no other voter can take over")]
    NoSuccessor,
    #[error("a node named {name} still answers at {address}")]
    NameTaken { name: String, address: String },
    #[error("the cluster already has {MAX_MEMBERS} nodes, which is the limit")]
    Full,
    #[error("the cluster uses format {needed}, and this program reads up to {known}; upgrade it")]
    Outdated { needed: u16, known: u16 },
    #[error("{0} was removed; to join as a new member, it needs an empty data folder")]
    Removed(String),
}

#[derive(Debug, Clone, PartialEq, Eq, Error)]
pub enum BackupError {
    #[error(transparent)]
    NoQuorum(#[from] NoQuorum),
    #[error(
        "a backup is written to the node's disk first, and does not fit in the {} MiB that are \
         free beyond its reserve. Make room, or ask another node",
        room >> 20
    )]
    NoRoom { room: u64 },
    #[error(transparent)]
    Storage(#[from] StorageError),
}

/// Why a replica stopped by itself.
#[derive(Debug, Clone, PartialEq, Eq, Error)]
pub enum FatalError {
    #[error(transparent)]
    Storage(#[from] StorageError),
    #[error(
        "this node was removed from its cluster. To join as a new member, empty {0} and start it \
         again"
    )]
    Removed(PathBuf),
    #[error(
        "this node was replaced by another of its name, at {address}. To join as a new member, \
         give it another name, empty {data_dir} and start it again"
    )]
    Replaced { address: String, data_dir: PathBuf },
    #[error(
        "{data_dir} is a copy of the data folder of the node that runs at {address}. To add a \
         node, give it a name of its own and an empty folder"
    )]
    Copy { address: String, data_dir: PathBuf },
    #[error(
        "cannot join: a node named {name} still answers at {address}. Give this node another name \
         and an empty data folder, or stop that one first"
    )]
    NameTaken { name: String, address: String },
    #[error(
        "cluster {cluster} counts this node as a member, so it must not be a cluster of its own. \
         To rejoin, list {address} in `peers`, empty {data_dir} and start it again"
    )]
    Claimed {
        cluster: String,
        address: String,
        data_dir: PathBuf,
    },
    #[error("replication stopped: {0}. Start the node again")]
    Internal(String),
}

impl FatalError {
    pub(crate) fn internal(error: impl ToString) -> Self {
        Self::Internal(error.to_string())
    }
}
