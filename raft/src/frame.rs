//! The envelope of everything on disk: version, length, checksum, payload.
//!
//! The envelope's layout never changes, and the checksum covers the version. So a frame from a
//! newer program can be told from a damaged one.

use std::io::{self, Read};

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::codec;
use crate::error::{check_format, damaged};

const VERSION: u8 = 1;
pub(crate) const HEADER_BYTES: usize = 9;

pub(crate) fn wrap(payload: &[u8]) -> Vec<u8> {
    let length = u32::try_from(payload.len()).expect("payloads are limited");
    let mut frame = Vec::with_capacity(HEADER_BYTES + payload.len());
    frame.push(VERSION);
    frame.extend(length.to_le_bytes());
    frame.extend(checksum(&frame, payload));
    frame.extend_from_slice(payload);
    frame
}

/// Reads the next frame, checks it, and returns its payload.
pub(crate) fn read(input: &mut impl Read) -> io::Result<Vec<u8>> {
    let header = read_exactly(input, HEADER_BYTES)?;
    let (version_and_length, expected) = header.split_at(5);
    let length = u32::from_le_bytes([header[1], header[2], header[3], header[4]]);
    let payload = read_exactly(input, length as usize)?;
    if checksum(version_and_length, &payload) != expected {
        return Err(damaged("a checksum does not match"));
    }
    check_format("storage", header[0].into(), VERSION.into())?;
    Ok(payload)
}

pub(crate) fn encode(value: &impl Serialize) -> Vec<u8> {
    wrap(&codec::encode(value))
}

pub(crate) fn decode<T: DeserializeOwned>(mut frame: &[u8]) -> io::Result<T> {
    Ok(codec::decode(&read(&mut frame)?)?)
}

/// The buffer grows only as bytes arrive, because a damaged length may be huge.
fn read_exactly(input: &mut impl Read, length: usize) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::with_capacity(length.min(1 << 20));
    if input.take(length as u64).read_to_end(&mut bytes)? < length {
        return Err(damaged("it ends too early"));
    }
    Ok(bytes)
}

fn checksum(version_and_length: &[u8], payload: &[u8]) -> [u8; 4] {
    let mut hasher = crc32fast::Hasher::new();
    hasher.update(version_and_length);
    hasher.update(payload);
    hasher.finalize().to_le_bytes()
}
