//! The log and the vote on disk. Synchronous, and used by one thread at a time.
//!
//! Entries are in a [`Journal`], since a flush of sled is three to six syncs in a row and every
//! firing waits for one. sled keeps what seldom changes: the vote, and how far the log is purged.
//!
//! Damage at the end of either looks like a torn last write, and a voter that forgot what it
//! acknowledged could lose committed entries. So after each flush the *witness*, a file of its own,
//! says how far both have come. It is never synced: it may lag, but it can be ahead only of a loss.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use openraft::LogIdOptionExt;
use serde::{Deserialize, Serialize};

use super::engine::Sled;
use super::folder::{LOG, WITNESS};
use super::frame;
use super::journal::Journal;
use crate::codec;
use crate::error::{StorageError, damaged};
use crate::types::{LogId, Record, Vote};

/// sled's folder, within the log's.
pub const MARKS: &str = "marks";
const MARKS_KEY: [u8; 1] = [0];

#[derive(Default, Serialize, Deserialize)]
struct Marks {
    /// Rises with each write.
    revision: u64,
    vote: Option<Vote>,
    purged: Option<LogId>,
    /// The journal has nothing of use before this place.
    start: u64,
}

#[derive(Default, Clone, Copy, PartialEq, Serialize, Deserialize)]
struct Witness {
    marks: u64,
    synced: u64,
    committed: Option<LogId>,
}

/// One frame of the journal.
#[derive(Serialize, Deserialize)]
enum Item {
    Entry(Record),
    /// The entries after this one, which came before in the journal, are void.
    Truncate(Option<LogId>),
}

#[derive(Default)]
struct Index {
    /// Of each entry that is neither purged nor void.
    places: BTreeMap<u64, Range<u64>>,
    last: Option<LogId>,
}

impl Index {
    fn note(&mut self, item: &Item, places: Range<u64>, purged: Option<LogId>) {
        match item {
            Item::Entry(record) if record.id.index < purged.next_index() => {}
            Item::Entry(record) => {
                self.places.insert(record.id.index, places);
                self.last = Some(record.id);
            }
            Item::Truncate(kept) => {
                self.places.split_off(&kept.next_index());
                if self.last.next_index() > kept.next_index() {
                    self.last = if kept.next_index() < purged.next_index() {
                        purged
                    } else {
                        *kept
                    };
                }
            }
        }
    }
}

pub struct Disk {
    path: PathBuf,
    db: Sled,
    marks: Marks,
    journal: Journal,
    index: Index,
    witness_file: File,
    witnessed: Witness,
    committed: Option<LogId>,
}

impl Disk {
    pub fn create(folder: &Path) -> Result<Self, StorageError> {
        let path = folder.join(LOG);
        let create = || {
            let mut disk = Self {
                db: Sled::open(&path.join(MARKS))?,
                marks: Marks::default(),
                journal: Journal::create(&path)?,
                index: Index::default(),
                witness_file: open_witness(folder)?,
                witnessed: Witness::default(),
                committed: None,
                path: path.clone(),
            };
            disk.write_marks()?;
            Ok(disk)
        };
        create().map_err(StorageError::at(&path))
    }

    pub fn open(folder: &Path) -> Result<Self, StorageError> {
        Self::load(folder).map_err(StorageError::at(&folder.join(LOG)))
    }

    fn load(folder: &Path) -> io::Result<Self> {
        let path = folder.join(LOG);
        let db = Sled::open(&path.join(MARKS))?;
        let marks = db.get(MARKS_KEY)?;
        let marks: Marks = frame::decode(&marks.ok_or_else(|| damaged("the vote is missing"))?)?;
        let witness_file = open_witness(folder)?;
        // Power loss may tear the witness, which then says nothing.
        let witnessed: Witness =
            frame::decode(&fs::read(folder.join(WITNESS))?).unwrap_or_default();
        if witnessed.marks > marks.revision {
            return Err(damaged("a vote that had been synced is gone"));
        }
        let mut index = Index {
            last: marks.purged,
            ..Index::default()
        };
        let journal = Journal::open(&path, marks.start, witnessed.synced, |payload, places| {
            index.note(&codec::decode(payload)?, places, marks.purged);
            Ok(())
        })?;
        Ok(Self {
            committed: witnessed.committed.min(index.last),
            path,
            db,
            marks,
            journal,
            index,
            witness_file,
            witnessed,
        })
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
        self.index.last
    }

    /// May lag after a power loss.
    pub fn committed(&self) -> Option<LogId> {
        self.committed
    }

    /// The entries in `range`, up to and including the one that exceeds `budget` bytes.
    pub fn read(&self, range: Range<u64>, budget: usize) -> io::Result<Vec<Record>> {
        let (mut records, mut bytes) = (Vec::new(), 0);
        for (index, places) in self
            .index
            .places
            .range(range.start..range.end.max(range.start))
        {
            let Item::Entry(record) = frame::decode(&self.journal.read(places)?)? else {
                return Err(damaged(format!("entry {index} is missing")));
            };
            bytes += record.weight();
            records.push(record);
            if bytes >= budget {
                break;
            }
        }
        Ok(records)
    }

    pub fn append(&mut self, record: &Record) -> io::Result<()> {
        self.write(&Item::Entry(record.clone()))
    }

    pub fn truncate_after(&mut self, kept: Option<LogId>) -> io::Result<()> {
        self.write(&Item::Truncate(kept))
    }

    pub fn save_vote(&mut self, vote: Vote) -> io::Result<()> {
        self.marks.vote = Some(vote);
        self.write_marks()
    }

    pub fn save_committed(&mut self, committed: Option<LogId>) {
        self.committed = committed;
    }

    pub fn purge(&mut self, through: LogId) -> io::Result<()> {
        let index = &mut self.index;
        index.places = index.places.split_off(&(through.index + 1));
        let first = index.places.values().next();
        if first.is_none() {
            index.last = Some(through);
        }
        self.marks.start = first.map_or(self.journal.end(), |places| places.start);
        self.marks.purged = Some(through);
        self.write_marks()?;
        self.journal.turn_over()?;
        self.journal.delete_before(self.marks.start)
    }

    /// Makes every write so far durable.
    pub fn flush(&mut self) -> io::Result<()> {
        self.journal.sync()?;
        let witness = Witness {
            marks: self.marks.revision,
            synced: self.journal.synced(),
            committed: self.committed,
        };
        if witness != self.witnessed {
            let frame = frame::encode(&witness);
            self.witness_file.write_all_at(&frame, 0)?;
            self.witnessed = witness;
        }
        Ok(())
    }

    /// Durable at once, and after all that came before, so that no crash reorders the two stores.
    fn write_marks(&mut self) -> io::Result<()> {
        self.journal.sync()?;
        self.marks.revision += 1;
        self.db.insert(MARKS_KEY, frame::encode(&self.marks))?;
        self.db.flush()?;
        self.flush()
    }

    fn write(&mut self, item: &Item) -> io::Result<()> {
        let places = self.journal.append(&frame::encode(item))?;
        self.index.note(item, places, self.marks.purged);
        Ok(())
    }
}

fn open_witness(folder: &Path) -> io::Result<File> {
    let mut options = File::options();
    options.write(true).create(true).truncate(false);
    options.open(folder.join(WITNESS))
}
