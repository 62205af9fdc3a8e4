//! The snapshot file, which is also the backup file: a header, blocks of records, and an end.
//!
//! Each block is one frame, whose first byte gives its kind. The end block holds a checksum of all
//! the others in order, so a file that was cut short or reordered between frames is refused too.

use std::fs::File;
use std::io::{self, Read, Write};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tokio_util::sync::CancellationToken;

use crate::error::damaged;
use crate::limits::MAX_FRAME_BYTES;
use crate::types::{Cluster, ClusterId, LogId, MembershipRecord, SnapshotMeta, StoredMembership};
use crate::{codec, frame};

const BLOCK_BYTES: usize = 256 << 10;
/// The writer syncs this often, because one huge sync at the end would stall the log's syncs.
const SYNC_BYTES: usize = 4 << 20;

const HEADER: u8 = b'H';
const RECORDS: u8 = b'R';
const END: u8 = b'E';

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Header {
    pub format: u16,
    pub cluster: ClusterId,
    pub founding_settings: String,
    pub last_log_id: Option<LogId>,
    membership_log_id: Option<LogId>,
    membership: MembershipRecord,
}

impl Header {
    pub(crate) fn new(format: u16, cluster: &Cluster, meta: &SnapshotMeta) -> Self {
        Self {
            format,
            cluster: cluster.id,
            founding_settings: cluster.founding_settings.clone(),
            last_log_id: meta.last_log_id,
            membership_log_id: *meta.last_membership.log_id(),
            membership: meta.last_membership.membership().into(),
        }
    }

    pub(crate) fn meta(&self) -> io::Result<SnapshotMeta> {
        Ok(SnapshotMeta {
            last_log_id: self.last_log_id,
            last_membership: StoredMembership::new(
                self.membership_log_id,
                self.membership.clone().try_into()?,
            ),
        })
    }
}

/// Writes a machine's state record by record, with one block of it in memory at a time.
pub struct SnapshotWriter {
    file: File,
    block: Vec<u8>,
    checksum: crc32fast::Hasher,
    unsynced_bytes: usize,
    stop: CancellationToken,
}

impl SnapshotWriter {
    /// Writes and syncs a whole file, unless `stop` is cancelled first.
    pub(crate) fn write(
        file: File,
        header: &Header,
        stop: CancellationToken,
        save: impl FnOnce(&mut Self) -> io::Result<()>,
    ) -> io::Result<File> {
        let mut writer = Self {
            file,
            block: vec![HEADER],
            checksum: crc32fast::Hasher::new(),
            unsynced_bytes: 0,
            stop,
        };
        codec::encode_onto(header, &mut writer.block);
        writer.write_block()?;
        save(&mut writer)?;
        writer.write_block()?;
        writer.block = end_block(&writer.checksum);
        writer.write_block()?;
        writer.file.sync_all()?;
        Ok(writer.file)
    }

    /// Adds a record of up to 64 MiB.
    pub fn put<T: Serialize + ?Sized>(&mut self, record: &T) -> io::Result<()> {
        let before = self.block.len();
        codec::encode_onto(record, &mut self.block);
        if self.block.len() - before > MAX_FRAME_BYTES {
            return Err(io::Error::other("a snapshot record is too large"));
        }
        if self.block.len() >= BLOCK_BYTES {
            self.write_block()?;
        }
        Ok(())
    }

    fn write_block(&mut self) -> io::Result<()> {
        if self.stop.is_cancelled() {
            return Err(io::Error::other("the node is stopping"));
        }
        if self.block == [RECORDS] {
            return Ok(());
        }
        self.checksum.update(&self.block);
        self.file.write_all(&frame::wrap(&self.block))?;
        self.unsynced_bytes += self.block.len();
        if self.unsynced_bytes >= SYNC_BYTES {
            self.file.sync_data()?;
            self.unsynced_bytes = 0;
        }
        self.block.clear();
        self.block.push(RECORDS);
        Ok(())
    }
}

fn end_block(checksum: &crc32fast::Hasher) -> Vec<u8> {
    [&[END][..], &checksum.clone().finalize().to_le_bytes()].concat()
}

/// Gives back the records of a snapshot, each from a block whose checksum has been checked.
pub struct SnapshotReader {
    file: File,
    header: Header,
    block: Vec<u8>,
    consumed: usize,
    checksum: crc32fast::Hasher,
}

impl SnapshotReader {
    pub(crate) fn open(mut file: File) -> io::Result<Self> {
        let block = frame::read(&mut file)?;
        let Some((&HEADER, header)) = block.split_first() else {
            return Err(damaged("it has no snapshot header"));
        };
        let mut checksum = crc32fast::Hasher::new();
        checksum.update(&block);
        Ok(Self {
            file,
            header: codec::decode(header)?,
            consumed: block.len(),
            block,
            checksum,
        })
    }

    pub(crate) fn header(&self) -> &Header {
        &self.header
    }

    /// The [`Machine::FORMAT`](crate::Machine::FORMAT) that wrote the records.
    pub fn format(&self) -> u16 {
        self.header.format
    }

    /// The next record.
    pub fn take<T: DeserializeOwned>(&mut self) -> io::Result<T> {
        // A record of no bytes, such as `()`, needs no block.
        if self.consumed == self.block.len() && codec::decode::<T>(&[]).is_err() {
            self.block = frame::read(&mut self.file)?;
            if self.block.first() != Some(&RECORDS) {
                return Err(damaged("it has too few records"));
            }
            self.checksum.update(&self.block);
            self.consumed = 1;
        }
        let (record, length) = codec::decode_prefix(&self.block[self.consumed..])?;
        self.consumed += length;
        Ok(record)
    }

    /// Checks that the records taken were all of them, in the order written.
    pub(crate) fn finish(mut self) -> io::Result<()> {
        let complete = self.consumed == self.block.len()
            && frame::read(&mut self.file)? == end_block(&self.checksum)
            && self.file.read(&mut [0])? == 0;
        complete
            .then_some(())
            .ok_or_else(|| damaged("its end does not match its records"))
    }
}

/// The next frame of a snapshot file, checked and ready to send, and whether it is the last.
pub(crate) fn read_checked_frame(mut file: &File) -> io::Result<(Vec<u8>, bool)> {
    let block = frame::read(&mut file)?;
    Ok((frame::wrap(&block), block.first() == Some(&END)))
}
