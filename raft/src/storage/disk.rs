//! The log and the vote in sled. Synchronous, and used by one thread at a time.
//!
//! sled treats damage in its own journal as a torn last write, and silently opens an older state.
//! A voter that forgot what it acknowledged could lose committed entries. So every flush has a
//! number, stored with what it wrote and afterwards in the *witness*, a file outside sled. The
//! witness is never synced: it may lag, but it can be ahead only if sled lost something.

use std::fs::{self, File};
use std::io;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use openraft::LogIdOptionExt;
use serde::{Deserialize, Serialize};

use super::engine::Sled;
use super::folder::{LOG, WITNESS};
use super::frame;
use crate::error::{StorageError, damaged};
use crate::types::{LogId, Record, Vote};

/// How long one flush may be held up by deleting purged entries.
const SWEEP: Duration = Duration::from_millis(1);
const MARKS_KEY: [u8; 1] = [0];

fn key(index: u64) -> [u8; 9] {
    let mut key = [1; 9];
    key[1..].copy_from_slice(&index.to_be_bytes());
    key
}

#[derive(Default, Serialize, Deserialize)]
struct Marks {
    vote: Option<Vote>,
    purged: Option<LogId>,
}

#[derive(Default, Clone, Copy, PartialEq, Serialize, Deserialize)]
struct Witness {
    flushes: u64,
    committed: Option<LogId>,
}

pub struct Disk {
    path: PathBuf,
    db: Sled,
    witness_file: File,
    witnessed: Witness,
    marks: Marks,
    last: Option<LogId>,
    committed: Option<LogId>,
    flushes: u64,
    /// Writes since the last flush.
    writes: usize,
    /// Purged entries that are still stored.
    unswept: Range<u64>,
}

impl Disk {
    pub fn create(folder: &Path) -> Result<Self, StorageError> {
        let create = || {
            let mut disk = Self::attach(folder)?;
            disk.write_marks()?;
            disk.flush()?;
            Ok(disk)
        };
        create().map_err(StorageError::at(&folder.join(LOG)))
    }

    pub fn open(folder: &Path) -> Result<Self, StorageError> {
        let open = || Self::attach(folder)?.load(folder);
        open().map_err(StorageError::at(&folder.join(LOG)))
    }

    fn attach(folder: &Path) -> io::Result<Self> {
        let path = folder.join(LOG);
        let db = Sled::open(&path)?;
        let mut options = File::options();
        options.write(true).create(true).truncate(false);
        Ok(Self {
            path,
            db,
            witness_file: options.open(folder.join(WITNESS))?,
            witnessed: Witness::default(),
            marks: Marks::default(),
            last: None,
            committed: None,
            flushes: 0,
            writes: 0,
            unswept: 0..0,
        })
    }

    fn load(mut self, folder: &Path) -> io::Result<Self> {
        let marks = self.db.get(MARKS_KEY)?;
        let marks = marks.ok_or_else(|| damaged("the vote is missing"))?;
        (self.flushes, self.marks) = frame::decode(&marks)?;
        self.last = self.marks.purged;
        if let Some((_, value)) = self.db.last()?.filter(|(key, _)| **key != MARKS_KEY) {
            let (flush, record): (u64, Record) = frame::decode(&value)?;
            self.flushes = self.flushes.max(flush);
            if record.id.index >= self.marks.purged.next_index() {
                self.last = Some(record.id);
            }
        }
        if let Some((_, value)) = self.db.range(key(0)..).next().transpose()? {
            let (_, first): (u64, Record) = frame::decode(&value)?;
            self.unswept = first.id.index..self.marks.purged.next_index();
        }
        // Power loss may tear the witness, which then says nothing.
        self.witnessed = frame::decode(&fs::read(folder.join(WITNESS))?).unwrap_or_default();
        if self.witnessed.flushes > self.flushes {
            return Err(damaged("writes that had been synced are gone"));
        }
        self.committed = self.witnessed.committed.min(self.last);
        Ok(self)
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn vote(&self) -> Option<Vote> {
        self.marks.vote
    }

    pub fn purged(&self) -> Option<LogId> {
        self.marks.purged
    }

    pub fn last(&self) -> Option<LogId> {
        self.last
    }

    /// May lag after a power loss.
    pub fn committed(&self) -> Option<LogId> {
        self.committed
    }

    /// The entries in `range`, up to and including the one that exceeds `budget` bytes.
    pub fn read(&self, range: Range<u64>, budget: usize) -> io::Result<Vec<Record>> {
        let start = range.start.max(self.marks.purged.next_index());
        let (mut records, mut bytes) = (Vec::new(), 0);
        for index in start..range.end.min(self.last.next_index()) {
            let Some(value) = self.db.get(key(index))? else {
                continue;
            };
            let (_, record): (u64, Record) = frame::decode(&value)?;
            bytes += record.weight();
            records.push(record);
            if bytes >= budget {
                break;
            }
        }
        Ok(records)
    }

    pub fn append(&mut self, record: &Record) -> io::Result<()> {
        self.last = Some(record.id);
        self.write(&key(record.id.index), record)
    }

    pub fn save_vote(&mut self, vote: Vote) -> io::Result<()> {
        self.marks.vote = Some(vote);
        self.write_marks()
    }

    pub fn save_committed(&mut self, committed: Option<LogId>) {
        self.committed = committed;
    }

    pub fn truncate_after(&mut self, kept: Option<LogId>) -> io::Result<()> {
        // The marks carry the flush number once the last entry no longer does.
        self.write_marks()?;
        // Newest first, so that no crash leaves a hole.
        for index in (kept.next_index()..self.last.next_index()).rev() {
            self.db.remove(key(index))?;
        }
        self.last = self.last.min(kept).max(self.marks.purged);
        Ok(())
    }

    /// Hides the entries at once. They are deleted a few at each flush.
    pub fn purge(&mut self, through: LogId) -> io::Result<()> {
        if self.unswept.is_empty() {
            self.unswept.start = self.marks.purged.next_index();
        }
        self.unswept.end = through.index + 1;
        self.marks.purged = Some(through);
        self.last = self.last.max(Some(through));
        self.write_marks()
    }

    pub fn has_unswept(&self) -> bool {
        !self.unswept.is_empty()
    }

    /// Makes every write so far durable.
    pub fn flush(&mut self) -> io::Result<()> {
        if self.writes > 0 || self.has_unswept() {
            self.sweep()?;
            self.db.flush()?;
            self.flushes += u64::from(self.writes > 0);
            self.writes = 0;
        }
        let witness = Witness {
            flushes: self.flushes,
            committed: self.committed,
        };
        if witness != self.witnessed {
            let frame = frame::encode(&witness);
            self.witness_file.write_all_at(&frame, 0)?;
            self.witnessed = witness;
        }
        Ok(())
    }

    /// Deletes more than was written, however slow that is, so that it always catches up.
    fn sweep(&mut self) -> io::Result<()> {
        let started = Instant::now();
        let mut swept = 0;
        while self.has_unswept() && (swept <= self.writes || started.elapsed() < SWEEP) {
            self.unswept.start = match self.db.remove(key(self.unswept.start))? {
                Some(_) => self.unswept.start + 1,
                // A snapshot from the leader purges far past the end of the log.
                None => self.next_stored(self.unswept.clone())?,
            };
            swept += 1;
        }
        Ok(())
    }

    fn next_stored(&self, range: Range<u64>) -> io::Result<u64> {
        match self.db.range(key(range.start)..key(range.end)).next() {
            Some(found) => Ok(frame::decode::<(u64, Record)>(&found?.1)?.1.id.index),
            None => Ok(range.end),
        }
    }

    fn write_marks(&mut self) -> io::Result<()> {
        let marks = Marks { ..self.marks };
        self.write(&MARKS_KEY, &marks)
    }

    fn write(&mut self, key: &[u8], value: &impl Serialize) -> io::Result<()> {
        self.writes += 1;
        let frame = frame::encode(&(self.flushes + 1, value));
        self.db.insert(key, frame).map(drop)
    }
}
