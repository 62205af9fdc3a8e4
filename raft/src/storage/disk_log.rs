//! The log and the vote on disk. It is synchronous, and used by one thread at a time.
//!
//! Entries are in a [`Journal`], because a flush of sled is three to six syncs in a row and every
//! commit would wait for one. sled keeps the metadata, which seldom changes: the vote, and how far
//! the log is purged.
//!
//! Damage at the end of either store looks like a torn last write, which is normally dropped. But a
//! voter that dropped what it had acknowledged could lose committed entries. So after each flush
//! the *watermark*, in the file `witness`, records how far both stores have been synced.
//!
//! The watermark itself is never synced. It is written only after the data that it describes is
//! durable, so a power cut can leave it behind the stores, but never ahead of them. If it is ahead,
//! synced data has been lost, and the log is refused.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use openraft::LogIdOptionExt;
use serde::{Deserialize, Serialize};

use super::folder::{LOG, WATERMARK, sync_tree};
use super::journal::Journal;
use super::sled_db::SledDb;
use crate::error::{StorageError, damaged};
use crate::types::{EntryRecord, LogId, Vote};
use crate::{codec, frame};

/// sled's folder, within the log's.
pub(super) const METADATA: &str = "marks";
const METADATA_KEY: [u8; 1] = [0];

#[derive(Default, Serialize, Deserialize)]
struct Metadata {
    /// Rises with each write, so that the watermark can show when a write has been lost.
    revision: u64,
    vote: Option<Vote>,
    purged: Option<LogId>,
    /// The journal offset before which every entry is purged.
    start: u64,
}

#[derive(Default, Clone, Copy, PartialEq, Serialize, Deserialize)]
struct Watermark {
    metadata_revision: u64,
    /// The journal offset up to which everything was synced.
    synced: u64,
    committed: Option<LogId>,
}

/// One frame of the journal.
#[derive(Serialize, Deserialize)]
enum Operation {
    Entry(EntryRecord),
    /// Discards the entries with a later index than this, wherever they are earlier in the journal.
    Truncate(Option<LogId>),
}

#[derive(Default)]
struct Index {
    /// The journal offsets of each entry that is neither purged nor truncated, by log index.
    spans: BTreeMap<u64, Range<u64>>,
    last: Option<LogId>,
}

impl Index {
    fn apply(&mut self, operation: &Operation, span: Range<u64>, purged: Option<LogId>) {
        match operation {
            Operation::Entry(record) if record.id.index < purged.next_index() => {}
            Operation::Entry(record) => {
                self.spans.insert(record.id.index, span);
                self.last = Some(record.id);
            }
            Operation::Truncate(kept) => {
                self.spans.split_off(&kept.next_index());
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

pub(crate) struct DiskLog {
    path: PathBuf,
    db: SledDb,
    metadata: Metadata,
    journal: Journal,
    index: Index,
    watermark_file: File,
    last_watermark: Watermark,
    committed: Option<LogId>,
}

impl DiskLog {
    pub(crate) fn create(folder: &Path) -> Result<Self, StorageError> {
        let path = folder.join(LOG);
        let create = || {
            let mut disk = Self {
                db: SledDb::open(&path.join(METADATA))?,
                metadata: Metadata::default(),
                journal: Journal::create(&path)?,
                index: Index::default(),
                watermark_file: open_watermark(folder)?,
                last_watermark: Watermark::default(),
                committed: None,
                path: path.clone(),
            };
            disk.write_metadata()?;
            Ok(disk)
        };
        create().map_err(StorageError::at(&path))
    }

    pub(crate) fn open(folder: &Path) -> Result<Self, StorageError> {
        Self::load(folder).map_err(StorageError::at(&folder.join(LOG)))
    }

    fn load(folder: &Path) -> io::Result<Self> {
        let path = folder.join(LOG);
        // A process that was killed may have left a vote or a rename only in the page cache, and
        // Raft is about to rely on what it reads.
        sync_tree(&path)?;
        File::open(folder)?.sync_all()?;
        let db = SledDb::open(&path.join(METADATA))?;
        let metadata = db.get(METADATA_KEY)?;
        let metadata: Metadata =
            frame::decode(&metadata.ok_or_else(|| damaged("the vote is missing"))?)?;
        let watermark_file = open_watermark(folder)?;
        // Power loss may tear the watermark. The default then claims that nothing was synced.
        let last_watermark: Watermark =
            frame::decode(&fs::read(folder.join(WATERMARK))?).unwrap_or_default();
        if last_watermark.metadata_revision > metadata.revision {
            return Err(damaged("a vote that had been synced is gone"));
        }
        let mut index = Index {
            last: metadata.purged,
            ..Index::default()
        };
        let journal = Journal::open(
            &path,
            metadata.start,
            last_watermark.synced,
            |payload, span| {
                index.apply(&codec::decode(payload)?, span, metadata.purged);
                Ok(())
            },
        )?;
        Ok(Self {
            committed: last_watermark.committed.min(index.last),
            path,
            db,
            metadata,
            journal,
            index,
            watermark_file,
            last_watermark,
        })
    }

    pub(crate) fn path(&self) -> &Path {
        &self.path
    }

    pub(crate) fn vote(&self) -> Option<Vote> {
        self.metadata.vote
    }

    pub(crate) fn purged(&self) -> Option<LogId> {
        self.metadata.purged
    }

    pub(crate) fn last(&self) -> Option<LogId> {
        self.index.last
    }

    /// This may be too low after a power loss, since only the unsynced watermark records it.
    pub(crate) fn committed(&self) -> Option<LogId> {
        self.committed
    }

    /// The entries in `range`, up to and including the one that reaches `max_bytes`.
    pub(crate) fn read(&self, range: Range<u64>, max_bytes: usize) -> io::Result<Vec<EntryRecord>> {
        let (mut records, mut bytes) = (Vec::new(), 0);
        for (index, span) in self
            .index
            .spans
            .range(range.start..range.end.max(range.start))
        {
            let Operation::Entry(record) = frame::decode(&self.journal.read(span)?)? else {
                return Err(damaged(format!("entry {index} is missing")));
            };
            bytes += record.approximate_bytes();
            records.push(record);
            if bytes >= max_bytes {
                break;
            }
        }
        Ok(records)
    }

    pub(crate) fn append(&mut self, record: &EntryRecord) -> io::Result<()> {
        self.write(&Operation::Entry(record.clone()))
    }

    pub(crate) fn truncate_after(&mut self, kept: Option<LogId>) -> io::Result<()> {
        self.write(&Operation::Truncate(kept))
    }

    pub(crate) fn save_vote(&mut self, vote: Vote) -> io::Result<()> {
        self.metadata.vote = Some(vote);
        self.write_metadata()
    }

    pub(crate) fn save_committed(&mut self, committed: Option<LogId>) {
        self.committed = committed;
    }

    pub(crate) fn purge(&mut self, through: LogId) -> io::Result<()> {
        let index = &mut self.index;
        index.spans = index.spans.split_off(&(through.index + 1));
        let first = index.spans.values().next();
        if first.is_none() {
            index.last = Some(through);
        }
        self.metadata.start = first.map_or(self.journal.end(), |span| span.start);
        self.metadata.purged = Some(through);
        self.write_metadata()?;
        self.journal.rotate()?;
        self.journal.delete_before(self.metadata.start)
    }

    /// Makes every write so far durable.
    pub(crate) fn flush(&mut self) -> io::Result<()> {
        self.journal.sync()?;
        let watermark = Watermark {
            metadata_revision: self.metadata.revision,
            synced: self.journal.synced(),
            committed: self.committed,
        };
        if watermark != self.last_watermark {
            let frame = frame::encode(&watermark);
            self.watermark_file.write_all_at(&frame, 0)?;
            self.last_watermark = watermark;
        }
        Ok(())
    }

    /// Syncs the journal and then the metadata, so that after a crash the metadata is never ahead
    /// of the entries that were written before it.
    fn write_metadata(&mut self) -> io::Result<()> {
        self.journal.sync()?;
        self.metadata.revision += 1;
        self.db
            .insert(METADATA_KEY, frame::encode(&self.metadata))?;
        self.db.flush()?;
        self.flush()
    }

    fn write(&mut self, operation: &Operation) -> io::Result<()> {
        let span = self.journal.append(&frame::encode(operation))?;
        self.index.apply(operation, span, self.metadata.purged);
        Ok(())
    }
}

fn open_watermark(folder: &Path) -> io::Result<File> {
    let mut options = File::options();
    options.write(true).create(true).truncate(false);
    options.open(folder.join(WATERMARK))
}
