//! Frames in the order in which they were written, across a row of files. A sync is one fdatasync.
//!
//! A frame's *place* counts bytes from the first that was ever written, and each file is named by
//! the place at which it starts. Only the last file may hold anything after its frames: zeros, or a
//! write that was never synced.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, BufReader, Seek, SeekFrom};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use super::frame;
use crate::error::damaged;

const FILE_BYTES: u64 = 16 << 20;
/// Zeros are written this far ahead. A sync that need not record a new length is about twice as quick.
const AHEAD: usize = 64 << 10;
const SUFFIX: &str = ".entries";

pub struct Journal {
    folder: PathBuf,
    /// By the place at which each starts. There is always one.
    files: BTreeMap<u64, File>,
    end: u64,
    synced: u64,
    /// Where the last file's zeros end.
    prepared: u64,
}

impl Journal {
    pub fn create(folder: &Path) -> io::Result<Self> {
        let mut journal = Self::empty(folder, 0);
        journal.add_file()?;
        Ok(journal)
    }

    /// Passes on each frame's payload and places, starting at `from`. Whatever ends
    /// before `synced` is known to have been whole, so a fault there is damage and not a torn write.
    pub fn open(
        folder: &Path,
        from: u64,
        synced: u64,
        mut each: impl FnMut(&[u8], Range<u64>) -> io::Result<()>,
    ) -> io::Result<Self> {
        let mut journal = Self::empty(folder, from);
        for entry in fs::read_dir(folder)? {
            let entry = entry?;
            let name = entry.file_name();
            let start = name
                .to_str()
                .and_then(|name| name.strip_suffix(SUFFIX)?.parse().ok());
            if let Some(start) = start {
                let file = File::options().read(true).write(true).open(entry.path())?;
                journal.files.insert(start, file);
            }
        }
        let first = journal.file_at(from)?.0;
        for (start, file) in journal.files.range(first..) {
            if *start != first && *start != journal.end {
                return Err(damaged(format!(
                    "it cannot be read from byte {} to {start}",
                    journal.end
                )));
            }
            let mut input = BufReader::with_capacity(AHEAD, file);
            input.seek(SeekFrom::Start(journal.end - start))?;
            loop {
                let payload = match frame::read(&mut input) {
                    Err(error) if error.kind() == io::ErrorKind::InvalidData => break,
                    read => read?,
                };
                let place = journal.end;
                journal.end += (frame::HEADER_BYTES + payload.len()) as u64;
                each(&payload, place..journal.end)?;
            }
        }
        let (start, last) = journal.file_at(journal.end)?;
        if journal.end < synced || start + last.metadata()?.len() < journal.end {
            return Err(damaged("writes that had been synced are gone"));
        }
        // The rest may be only in the page cache, and is about to be relied on. After a sync has
        // failed, Linux counts such pages as clean, so they must be written again.
        let doubtful = synced.max(from).max(start)..journal.end;
        last.write_all_at(&journal.read(&doubtful)?, doubtful.start - start)?;
        journal.trim()?;
        journal.delete_before(from)?;
        Ok(journal)
    }

    fn empty(folder: &Path, end: u64) -> Self {
        Self {
            folder: folder.to_owned(),
            files: BTreeMap::new(),
            end,
            synced: end,
            prepared: end,
        }
    }

    pub fn end(&self) -> u64 {
        self.end
    }

    pub fn synced(&self) -> u64 {
        self.synced
    }

    pub fn read(&self, places: &Range<u64>) -> io::Result<Vec<u8>> {
        let (start, file) = self.file_at(places.start)?;
        let mut bytes = vec![0; (places.end - places.start) as usize];
        file.read_exact_at(&mut bytes, places.start - start)?;
        Ok(bytes)
    }

    pub fn append(&mut self, frame: &[u8]) -> io::Result<Range<u64>> {
        if self.end - self.file_at(self.end)?.0 >= FILE_BYTES {
            self.turn_over()?;
        }
        let places = self.end..self.end + frame.len() as u64;
        let (start, file) = self.file_at(self.end)?;
        file.write_all_at(frame, places.start - start)?;
        if places.end > self.prepared {
            file.write_all_at(&vec![0; AHEAD], places.end - start)?;
            self.prepared = places.end + AHEAD as u64;
        }
        self.end = places.end;
        Ok(places)
    }

    pub fn sync(&mut self) -> io::Result<()> {
        if self.synced < self.end {
            self.file_at(self.end)?.1.sync_data()?;
            self.synced = self.end;
        }
        Ok(())
    }

    /// Goes on in a new file, so that the present one can be deleted in time.
    pub fn turn_over(&mut self) -> io::Result<()> {
        if !self.files.contains_key(&self.end) {
            self.trim()?;
            self.add_file()?;
        }
        Ok(())
    }

    /// Deletes the files that lie wholly before a place.
    pub fn delete_before(&mut self, place: u64) -> io::Result<()> {
        let kept = self.files.split_off(&self.file_at(place)?.0);
        let gone = std::mem::replace(&mut self.files, kept);
        gone.keys()
            .try_for_each(|start| fs::remove_file(self.path(*start)))
    }

    fn trim(&mut self) -> io::Result<()> {
        let (start, file) = self.file_at(self.end)?;
        file.set_len(self.end - start)?;
        file.sync_all()?;
        (self.synced, self.prepared) = (self.end, self.end);
        File::open(&self.folder)?.sync_all()
    }

    fn add_file(&mut self) -> io::Result<()> {
        let file = File::create_new(self.path(self.end))?;
        self.files.insert(self.end, file);
        File::open(&self.folder)?.sync_all()
    }

    fn file_at(&self, place: u64) -> io::Result<(u64, &File)> {
        let found = self.files.range(..=place).next_back();
        let (start, file) =
            found.ok_or_else(|| damaged(format!("the file with byte {place} is missing")))?;
        Ok((*start, file))
    }

    fn path(&self, start: u64) -> PathBuf {
        self.folder.join(format!("{start:020}{SUFFIX}"))
    }
}
