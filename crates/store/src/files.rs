//! The store's part in each step of a checkpoint, and in saving and loading snapshots.
//!
//! A checkpoint's snapshot is published before its changes go to the disk. So at a start the disk
//! is at the snapshot's checkpoint, or else at the one before and with any part of the changes. In
//! that case they are put back in memory, and the next checkpoint takes the same number.

use std::io;
use std::path::Path;
use std::sync::Arc;

use quorate_engine::{Base, Store};
use quorate_raft::{Origin, SnapshotReader, SnapshotWriter, damaged};
use serde::{Deserialize, Serialize};

use crate::backup::BackupRows;
use crate::disk::{self, Access, Disk};
use crate::{Change, blocks};

/// The record that says what the blocks after it hold. Variants are only ever added last.
#[derive(Serialize, Deserialize)]
enum Rows {
    All,
    /// What takes the named store to this checkpoint from the one before.
    Changes {
        store: u64,
        checkpoint: u64,
    },
}

/// The files that hold a [`Store`]'s base on this node. Its methods are those of
/// [`Machine`](quorate_raft::Machine), and it is cloned whenever the store is.
#[derive(Clone, Default)]
pub struct StoreFiles {
    /// `None` until a checkpoint has rows to write, and for a store that was read from elsewhere.
    disk: Option<Arc<Disk>>,
    /// Set from saving a checkpoint until flushing it, if the disk lacks its changes.
    must_flush: bool,
}

impl StoreFiles {
    /// Writes every row, with one block of them in memory at a time.
    pub fn save(store: &Store, out: &mut SnapshotWriter) -> io::Result<()> {
        out.put(&Rows::All)?;
        blocks::write(all_rows(store), out)
    }

    pub fn load(input: &mut SnapshotReader, origin: Origin) -> io::Result<(Store, StoreFiles)> {
        let (store, disk) = match (input.take()?, origin) {
            (Rows::All, Origin::Backup(path)) => {
                (Store::on(Arc::new(BackupRows::index(path, input)?)), None)
            }
            (Rows::All, Origin::Leader(data_dir)) => {
                let disk = Disk::create(data_dir, blocks::read(input))?;
                (Store::on(disk.view()), Some(disk))
            }
            (Rows::All, Origin::Own(_) | Origin::Survivor(_)) => {
                (with_changes(Store::default(), input)?, None)
            }
            (Rows::Changes { store, checkpoint }, Origin::Own(data_dir)) => {
                let disk = Disk::open(data_dir, store, Access::Write)?;
                (catch_up(&disk, checkpoint, input)?, Some(disk))
            }
            (Rows::Changes { store, checkpoint }, Origin::Survivor(data_dir)) => {
                let disk = Disk::open(data_dir, store, Access::Read)?;
                let store = catch_up(&disk, checkpoint, input)?;
                // Reading every row checks it, as reading a backup does.
                store.rows().for_each(drop);
                (store, None)
            }
            (Rows::Changes { .. }, Origin::Backup(_) | Origin::Leader(_)) => {
                return Err(damaged(
                    "it is only a part of a node's data folder; name the folder instead",
                ));
            }
        };
        let must_flush = false;
        Ok((store, StoreFiles { disk, must_flush }))
    }

    pub fn save_checkpoint(
        &mut self,
        store: &Store,
        data_dir: &Path,
        out: &mut SnapshotWriter,
    ) -> io::Result<()> {
        let disk = match &self.disk {
            Some(disk) => {
                self.must_flush = store.changes().next().is_some();
                disk
            }
            None if store.rows().next().is_none() => return StoreFiles::save(store, out),
            // No snapshot names a new folder yet, so the rows can go straight there.
            None => (self.disk).insert(Disk::create(data_dir, all_rows(store).map(Ok))?),
        };
        out.put(&Rows::Changes {
            store: disk.name(),
            checkpoint: disk.checkpoint() + u64::from(self.must_flush),
        })?;
        blocks::write(store.changes().take_while(|_| self.must_flush), out)
    }

    pub fn flush_checkpoint(&mut self, store: &Store) -> io::Result<()> {
        match (&self.disk, std::mem::take(&mut self.must_flush)) {
            (Some(disk), true) => disk.write_checkpoint(store.changes()),
            _ => Ok(()),
        }
    }

    /// The base to finish a flushed checkpoint with.
    pub fn base(&self) -> Arc<dyn Base> {
        match &self.disk {
            Some(disk) => disk.view(),
            None => Arc::new(quorate_engine::MemoryBase::default()),
        }
    }

    pub fn bytes(&self) -> u64 {
        self.disk.as_ref().map_or(0, |disk| disk.bytes())
    }

    pub fn remove_leftovers(&self, data_dir: &Path) -> io::Result<()> {
        disk::remove_others(data_dir, self.disk.as_ref().map(|disk| disk.name()))
    }

    pub fn discard(&self) {
        if let Some(disk) = &self.disk {
            disk.discard();
        }
    }
}

fn all_rows(store: &Store) -> impl Iterator<Item = Change> {
    store.rows().map(|(key, value)| (key, Some(value)))
}

/// The store as of `checkpoint`, whose changes `input` has come to.
fn catch_up(disk: &Arc<Disk>, checkpoint: u64, input: &mut SnapshotReader) -> io::Result<Store> {
    let (store, held) = (Store::on(disk.view()), disk.checkpoint());
    match checkpoint.checked_sub(held) {
        Some(0) => blocks::skip(input).map(|()| store),
        Some(1) => with_changes(store, input),
        _ => {
            let cause = format!("it is at checkpoint {held}, and the snapshot at {checkpoint}");
            Err(disk.locate(damaged(cause)).into())
        }
    }
}

fn with_changes(mut store: Store, input: &mut SnapshotReader) -> io::Result<Store> {
    for change in blocks::read(input) {
        let (key, value) = change?;
        store.restore_change(key, value);
    }
    Ok(store)
}
