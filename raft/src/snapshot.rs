//! A snapshot, be it a file, a backup or a transfer: a header, blocks, and an end.
//!
//! Each block is one frame, whose first byte gives its kind. The end block holds a checksum of all
//! the others in order, so a file that was cut short or reordered between frames is refused too.

use std::fs::File;
use std::io::{self, Read, Write};
use std::os::unix::fs::FileExt;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tokio_util::sync::CancellationToken;

use crate::error::damaged;
use crate::types::{
    Cluster, ClusterId, LeaderId, LogId, MembershipRecord, SnapshotMeta, StoredMembership,
};
use crate::{codec, frame};

const BLOCK_BYTES: usize = 256 << 10;

const HEADER: u8 = b'H';
const RECORDS: u8 = b'R';
const RAW: u8 = b'B';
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

    pub(crate) fn leader(&self) -> Option<LeaderId> {
        self.last_log_id.map(|id| id.leader_id)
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
    out: Box<dyn Write>,
    block: Vec<u8>,
    checksum: crc32fast::Hasher,
    written: u64,
    stop: CancellationToken,
}

impl SnapshotWriter {
    /// Writes and flushes a snapshot from its header to its end, unless `stop` is cancelled first.
    pub(crate) fn write(
        out: impl Write + 'static,
        header: &Header,
        stop: CancellationToken,
        save: impl FnOnce(&mut Self) -> io::Result<()>,
    ) -> io::Result<()> {
        let mut writer = Self {
            out: Box::new(out),
            block: vec![HEADER],
            checksum: crc32fast::Hasher::new(),
            written: 0,
            stop,
        };
        codec::encode_onto(header, &mut writer.block);
        writer.write_block()?;
        save(&mut writer)?;
        writer.write_block()?;
        writer.block = end_block(&writer.checksum);
        writer.write_block()?;
        writer.out.flush()
    }

    /// Adds a record. A large one makes its block as large.
    pub fn put<T: Serialize + ?Sized>(&mut self, record: &T) -> io::Result<()> {
        codec::encode_onto(record, &mut self.block);
        if self.block.len() >= BLOCK_BYTES {
            self.write_block()?;
        }
        Ok(())
    }

    /// Adds bytes as a block of their own, which [`SnapshotReader::raw_at`] can read by itself.
    pub fn put_raw(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.write_block()?;
        self.block[0] = RAW;
        self.block.extend_from_slice(bytes);
        self.write_block()
    }

    /// About how many bytes have been put so far.
    pub fn position(&self) -> u64 {
        self.written + self.block.len() as u64
    }

    fn write_block(&mut self) -> io::Result<()> {
        if self.stop.is_cancelled() {
            return Err(io::Error::other("the node is stopping"));
        }
        if self.block == [RECORDS] {
            return Ok(());
        }
        if u32::try_from(self.block.len()).is_err() {
            return Err(io::Error::other("a snapshot record is over 4 GiB"));
        }
        self.checksum.update(&self.block);
        self.out.write_all(&frame::wrap(&self.block))?;
        self.written += self.block.len() as u64;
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
    input: Box<dyn Read>,
    header: Header,
    block: Vec<u8>,
    consumed: usize,
    checksum: crc32fast::Hasher,
    position: u64,
}

impl SnapshotReader {
    pub(crate) fn open(mut input: impl Read + 'static) -> io::Result<Self> {
        let block = frame::read(&mut input)?;
        let Some((&HEADER, header)) = block.split_first() else {
            return Err(damaged("it has no snapshot header"));
        };
        let mut checksum = crc32fast::Hasher::new();
        checksum.update(&block);
        Ok(Self {
            input: Box::new(input),
            header: codec::decode(header)?,
            consumed: block.len(),
            position: (frame::HEADER_BYTES + block.len()) as u64,
            block,
            checksum,
        })
    }

    pub(crate) fn header(&self) -> &Header {
        &self.header
    }

    pub(crate) fn into_header(self) -> Header {
        self.header
    }

    /// The [`Machine::FORMAT`](crate::Machine::FORMAT) that wrote the records.
    pub fn format(&self) -> u16 {
        self.header.format
    }

    /// The offset at which the next block starts.
    pub fn position(&self) -> u64 {
        self.position
    }

    /// The next record.
    pub fn take<T: DeserializeOwned>(&mut self) -> io::Result<T> {
        // A record of no bytes, such as `()`, needs no block.
        if self.consumed == self.block.len() && codec::decode::<T>(&[]).is_err() {
            self.read_block(RECORDS)?;
        }
        let (record, length) = codec::decode_prefix(&self.block[self.consumed..])?;
        self.consumed += length;
        Ok(record)
    }

    /// The bytes of the next [`SnapshotWriter::put_raw`].
    pub fn take_raw(&mut self) -> io::Result<&[u8]> {
        if self.consumed < self.block.len() {
            return Err(damaged("it has too many records"));
        }
        self.read_block(RAW)?;
        self.consumed = self.block.len();
        Ok(&self.block[1..])
    }

    /// Reads again what [`take_raw`](Self::take_raw) gave at that [`position`](Self::position).
    pub fn raw_at(file: &File, position: u64) -> io::Result<Vec<u8>> {
        match frame::read(&mut FileAt(file, position))?.split_first() {
            Some((&RAW, bytes)) => Ok(bytes.to_vec()),
            _ => Err(damaged("it has changed while it was read")),
        }
    }

    fn read_block(&mut self, kind: u8) -> io::Result<()> {
        self.block = frame::read(&mut self.input)?;
        if self.block.first() != Some(&kind) {
            return Err(damaged("it has too few records"));
        }
        self.checksum.update(&self.block);
        self.position += (frame::HEADER_BYTES + self.block.len()) as u64;
        self.consumed = 1;
        Ok(())
    }

    /// Checks that the records taken were all of them, in the order written.
    pub(crate) fn finish(mut self) -> io::Result<()> {
        let complete = self.consumed == self.block.len()
            && frame::read(&mut self.input)? == end_block(&self.checksum)
            && self.input.read(&mut [0])? == 0;
        complete
            .then_some(())
            .ok_or_else(|| damaged("its end does not match its records"))
    }
}

/// Reads from an offset of its own, so that several can share a file.
struct FileAt<'a>(&'a File, u64);

impl Read for FileAt<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.0.read_at(buffer, self.1)?;
        self.1 += length as u64;
        Ok(length)
    }
}

/// Copies a snapshot file, checking each block first, so that its damage reaches nobody else.
pub(crate) fn copy_checked(mut file: File, mut out: impl Write) -> io::Result<()> {
    loop {
        let block = frame::read(&mut file)?;
        out.write_all(&frame::wrap(&block))?;
        if block.first() == Some(&END) {
            return out.flush();
        }
    }
}
