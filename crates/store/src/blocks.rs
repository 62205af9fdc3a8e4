//! Rows in a snapshot: blocks of them in the order of their keys, and then an empty block.
//!
//! A row is the length of its key in two bytes, the length of its value in four, the key and the
//! value. The numbers are little-endian, and the greatest length stands for a row that was removed.

use std::io;

use quorate_engine::{ByteView, Space};
use quorate_raft::{SnapshotReader, SnapshotWriter, damaged};

use crate::Change;

/// A look-up in a backup reads one block, and memory holds one key for each.
const BLOCK_BYTES: usize = 64 << 10;
const REMOVED: u32 = u32::MAX;

pub(crate) fn write(
    changes: impl Iterator<Item = Change>,
    out: &mut SnapshotWriter,
) -> io::Result<()> {
    let mut block = Vec::new();
    for (key, value) in changes {
        let value_bytes = (value.as_ref()).map_or(Ok(REMOVED), |value| value.len().try_into());
        block.extend(
            u16::try_from(key.len())
                .map_err(io::Error::other)?
                .to_le_bytes(),
        );
        block.extend(value_bytes.map_err(io::Error::other)?.to_le_bytes());
        block.extend_from_slice(&key);
        block.extend_from_slice(value.as_deref().unwrap_or_default());
        if block.len() >= BLOCK_BYTES {
            out.put_raw(&block)?;
            block.clear();
        }
    }
    if !block.is_empty() {
        out.put_raw(&block)?;
    }
    out.put_raw(&[])
}

/// Each block, with its position in the snapshot. The keys are checked to rise, as a tree demands.
pub(crate) fn read_blocks(
    input: &mut SnapshotReader,
) -> impl Iterator<Item = io::Result<(u64, Vec<Change>)>> {
    let mut last = ByteView::default();
    let mut next = move || {
        let position = input.position();
        let changes = decode(input.take_raw()?)?;
        for (key, _) in &changes {
            if *key <= last || Space::of(key).is_none() {
                return Err(damaged("its rows are out of order"));
            }
            last = key.clone();
        }
        Ok((!changes.is_empty()).then_some((position, changes)))
    };
    std::iter::from_fn(move || next().transpose()).fuse()
}

pub(crate) fn read(input: &mut SnapshotReader) -> impl Iterator<Item = io::Result<Change>> {
    read_blocks(input).flat_map(|block| {
        let (changes, error) = match block {
            Ok((_, changes)) => (changes, None),
            Err(error) => (Vec::new(), Some(Err(error))),
        };
        changes.into_iter().map(Ok).chain(error)
    })
}

/// Checks the blocks without decoding their rows.
pub(crate) fn skip(input: &mut SnapshotReader) -> io::Result<()> {
    while !input.take_raw()?.is_empty() {}
    Ok(())
}

pub(crate) fn decode(mut block: &[u8]) -> io::Result<Vec<Change>> {
    let mut changes = Vec::new();
    while !block.is_empty() {
        changes.push(take_change(&mut block).ok_or_else(|| damaged("a row is cut short"))?);
    }
    Ok(changes)
}

fn take_change(block: &mut &[u8]) -> Option<Change> {
    let key_bytes = u16::from_le_bytes(block.split_off(..2)?.try_into().ok()?);
    let value_bytes = u32::from_le_bytes(block.split_off(..4)?.try_into().ok()?);
    let key = block.split_off(..usize::from(key_bytes))?.into();
    Some(match value_bytes {
        REMOVED => (key, None),
        _ => (key, Some(block.split_off(..value_bytes as usize)?.into())),
    })
}
