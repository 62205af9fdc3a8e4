//! The rows of a backup, read where they lie. Checking or restoring one thus needs no scratch
//! space, and memory for only one key of each block.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::Mutex;
use quorate_engine::{Base, ByteView, Order, Row};
use quorate_raft::{SnapshotReader, StorageError};

use crate::blocks;
use crate::fault::stop;

/// A restore goes through the jobs in order, so it reads on in a few tables at once.
const CACHED_BLOCKS: usize = 16;

pub(crate) struct BackupRows {
    path: PathBuf,
    file: File,
    /// The first key of each block, and the block's position in the file.
    index: Vec<(ByteView, u64)>,
    /// The blocks that were read last, by position, the newest first.
    cache: Mutex<Vec<(u64, Arc<[Row]>)>>,
}

impl BackupRows {
    /// `input` reads the file at `path`, and has come to its rows.
    pub(crate) fn index(path: &Path, input: &mut SnapshotReader) -> io::Result<BackupRows> {
        let index = blocks::read_blocks(input)
            .map(|block| block.map(|(position, rows)| (rows[0].0.clone(), position)));
        Ok(BackupRows {
            path: path.to_owned(),
            file: File::open(path)?,
            index: index.collect::<io::Result<_>>()?,
            cache: Mutex::default(),
        })
    }

    fn block(&self, number: usize) -> Arc<[Row]> {
        let (position, mut cache) = (self.index[number].1, self.cache.lock());
        let rows = match cache.iter().position(|(cached, _)| *cached == position) {
            Some(place) => cache.remove(place).1,
            None => self.read(position).unwrap_or_else(|error| {
                let (path, cause) = (self.path.clone(), error.to_string());
                stop(StorageError::BadBackup { path, cause })
            }),
        };
        cache.insert(0, (position, rows.clone()));
        cache.truncate(CACHED_BLOCKS);
        rows
    }

    fn read(&self, position: u64) -> io::Result<Arc<[Row]>> {
        let changes = blocks::decode(&SnapshotReader::raw_at(&self.file, position)?)?;
        let rows = changes
            .into_iter()
            .filter_map(|(key, value)| Some((key, value?)));
        Ok(rows.collect())
    }

    /// The last block that starts at or before `key`.
    fn block_of(&self, key: &[u8]) -> Option<usize> {
        (self.index.partition_point(|(first, _)| **first <= *key)).checked_sub(1)
    }
}

impl Base for BackupRows {
    fn get(&self, key: &[u8]) -> Option<ByteView> {
        let rows = self.block(self.block_of(key)?);
        let place = rows.binary_search_by(|row| (*row.0).cmp(key)).ok()?;
        Some(rows[place].1.clone())
    }

    fn range<'a>(
        &'a self,
        start: &[u8],
        end: &[u8],
        order: Order,
    ) -> Box<dyn Iterator<Item = Row> + 'a> {
        let blocks =
            self.block_of(start).unwrap_or(0)..self.block_of(end).map_or(0, |last| last + 1);
        let (start, end) = (ByteView::from(start), ByteView::from(end));
        let rows = blocks.flat_map(move |number| {
            let rows = self.block(number);
            let place = |key: &ByteView| rows.partition_point(|row| row.0 < *key);
            (place(&start)..place(&end)).map(move |place| rows[place].clone())
        });
        order.arrange(rows)
    }
}
