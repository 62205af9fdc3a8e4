//! sled, set up so that it flushes only when told to, and never hangs after a fault.
//!
//! Once one of its flushes has failed, the next waits for ever, and closing it is a flush.

use std::fs::File;
use std::io;
use std::ops::Deref;
use std::path::Path;

use super::folder::sync_tree;
use crate::wait::retry_while_held;

/// A flush rewrites whole leaves, so they must be small.
const LEAF_FANOUT: usize = 4;
const CACHE_BYTES: usize = 1 << 20;
/// One of zstd's fast levels: compression is on the path of every election.
const COMPRESSION: i32 = -3;
/// With no interval at all, sled flushes whenever an iterator is dropped, and hides the errors.
const FLUSH_NEVER: Option<usize> = Some(usize::MAX);

type Db = sled::Db<LEAF_FANOUT>;

pub(super) struct SledDb {
    /// The handle is boxed because a few copies of it would overflow a stack. It is `None` only
    /// during `drop`.
    db: Option<Box<Db>>,
    flush_failed: bool,
}

impl SledDb {
    pub(super) fn open(path: &Path) -> io::Result<Self> {
        let config = sled::Config::new()
            .path(path)
            .flush_every_ms(FLUSH_NEVER)
            .cache_capacity_bytes(CACHE_BYTES)
            .zstd_compression_level(COMPRESSION);
        let db = Self {
            db: Some(Box::new(retry_while_held(|| config.open())?)),
            flush_failed: false,
        };
        // sled leaves what it writes while opening to a `sync` of the whole host, which a node does
        // not let it run. A power cut would then leave its format file empty, and the log unreadable.
        sync_tree(path)?;
        for folder in path.ancestors().skip(1).take(2) {
            File::open(folder.join("."))?.sync_all()?;
        }
        Ok(db)
    }

    pub(super) fn flush(&mut self) -> io::Result<()> {
        self.flush_failed = true;
        (**self).flush()?;
        self.flush_failed = false;
        self.check_error()
    }
}

impl Deref for SledDb {
    type Target = Db;

    fn deref(&self) -> &Db {
        self.db.as_ref().expect("it is taken only by `drop`")
    }
}

impl Drop for SledDb {
    fn drop(&mut self) {
        if self.flush_failed || self.check_error().is_err() || self.flush().is_err() {
            // Its files stay open until the process ends, which a storage fault leads to.
            std::mem::forget(self.db.take());
        }
    }
}
