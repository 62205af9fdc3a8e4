//! An append-only sequence of frames, split across files. A sync is one fdatasync.
//!
//! A frame's *offset* counts bytes from the first that was ever written, and each file is named by
//! the offset at which it starts. Only the last file may hold anything after its frames:
//! preallocated zeros, or a write that was never synced.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, BufReader, Seek, SeekFrom};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use crate::error::damaged;
use crate::frame;

const FILE_BYTES: u64 = 16 << 20;
/// Zeros are written this far ahead, because a sync that need not record a new file length is about
/// twice as quick.
const PREALLOCATE_BYTES: usize = 64 << 10;
const SUFFIX: &str = ".entries";

pub(super) struct Journal {
    folder: PathBuf,
    /// The files, by the offset at which each starts. There is always at least one.
    files: BTreeMap<u64, File>,
    end: u64,
    synced: u64,
    /// Where the last file's zeros end.
    preallocated: u64,
}

impl Journal {
    pub(super) fn create(folder: &Path) -> io::Result<Self> {
        let mut journal = Self::empty(folder, 0);
        journal.add_file()?;
        Ok(journal)
    }

    /// Calls `on_frame` with each frame's payload and offsets, starting at `from`. Everything
    /// before `synced` is known to have been durable, so a bad frame there is damage, not a torn
    /// write.
    pub(super) fn open(
        folder: &Path,
        from: u64,
        synced: u64,
        mut on_frame: impl FnMut(&[u8], Range<u64>) -> io::Result<()>,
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
            let mut input = BufReader::with_capacity(PREALLOCATE_BYTES, file);
            input.seek(SeekFrom::Start(journal.end - start))?;
            loop {
                let payload = match frame::read(&mut input) {
                    Err(error) if error.kind() == io::ErrorKind::InvalidData => break,
                    read => read?,
                };
                let offset = journal.end;
                journal.end += (frame::HEADER_BYTES + payload.len()) as u64;
                on_frame(&payload, offset..journal.end)?;
            }
        }
        let (start, last) = journal.file_at(journal.end)?;
        if journal.end < synced || start + last.metadata()?.len() < journal.end {
            return Err(damaged("writes that had been synced are gone"));
        }
        // The frames after `synced` may be only in the page cache, and Raft is about to rely on
        // them. After a failed sync Linux marks such pages clean, so another sync alone would skip
        // them. They are written again first.
        let maybe_unsynced = synced.max(from).max(start)..journal.end;
        last.write_all_at(
            &journal.read(&maybe_unsynced)?,
            maybe_unsynced.start - start,
        )?;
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
            preallocated: end,
        }
    }

    pub(super) fn end(&self) -> u64 {
        self.end
    }

    pub(super) fn synced(&self) -> u64 {
        self.synced
    }

    pub(super) fn read(&self, span: &Range<u64>) -> io::Result<Vec<u8>> {
        let (start, file) = self.file_at(span.start)?;
        let mut bytes = vec![0; (span.end - span.start) as usize];
        file.read_exact_at(&mut bytes, span.start - start)?;
        Ok(bytes)
    }

    pub(super) fn append(&mut self, frame: &[u8]) -> io::Result<Range<u64>> {
        if self.end - self.file_at(self.end)?.0 >= FILE_BYTES {
            self.rotate()?;
        }
        let span = self.end..self.end + frame.len() as u64;
        let (start, file) = self.file_at(self.end)?;
        file.write_all_at(frame, span.start - start)?;
        if span.end > self.preallocated {
            file.write_all_at(&vec![0; PREALLOCATE_BYTES], span.end - start)?;
            self.preallocated = span.end + PREALLOCATE_BYTES as u64;
        }
        self.end = span.end;
        Ok(span)
    }

    pub(super) fn sync(&mut self) -> io::Result<()> {
        if self.synced < self.end {
            self.file_at(self.end)?.1.sync_data()?;
            self.synced = self.end;
        }
        Ok(())
    }

    /// Starts a new file, so that the current one can be deleted once its entries are purged.
    pub(super) fn rotate(&mut self) -> io::Result<()> {
        if !self.files.contains_key(&self.end) {
            self.trim()?;
            self.add_file()?;
        }
        Ok(())
    }

    /// Deletes the files that lie wholly before an offset.
    pub(super) fn delete_before(&mut self, offset: u64) -> io::Result<()> {
        let kept = self.files.split_off(&self.file_at(offset)?.0);
        let obsolete = std::mem::replace(&mut self.files, kept);
        obsolete
            .keys()
            .try_for_each(|start| fs::remove_file(self.path(*start)))
    }

    /// Cuts off whatever follows the last frame, and syncs the file.
    fn trim(&mut self) -> io::Result<()> {
        let (start, file) = self.file_at(self.end)?;
        file.set_len(self.end - start)?;
        file.sync_all()?;
        (self.synced, self.preallocated) = (self.end, self.end);
        File::open(&self.folder)?.sync_all()
    }

    fn add_file(&mut self) -> io::Result<()> {
        let file = File::create_new(self.path(self.end))?;
        self.files.insert(self.end, file);
        File::open(&self.folder)?.sync_all()
    }

    fn file_at(&self, offset: u64) -> io::Result<(u64, &File)> {
        let found = self.files.range(..=offset).next_back();
        let (start, file) =
            found.ok_or_else(|| damaged(format!("the file with byte {offset} is missing")))?;
        Ok((*start, file))
    }

    fn path(&self, start: u64) -> PathBuf {
        self.folder.join(format!("{start:020}{SUFFIX}"))
    }
}
