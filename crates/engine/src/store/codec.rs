//! The encoding of a row's value: bincode, field by field, as in the log and in snapshots.

use bincode::config::standard;
use serde::Serialize;
use serde::de::DeserializeOwned;

pub(crate) fn encode(value: &impl Serialize) -> Vec<u8> {
    let mut bytes = Vec::with_capacity(128);
    encode_onto(value, &mut bytes);
    bytes
}

pub(crate) fn encode_onto(value: &impl Serialize, bytes: &mut Vec<u8>) {
    bincode::serde::encode_into_std_write(value, bytes, standard())
        .expect("stored types use only serde features that bincode has");
}

/// The disk checks each block against its checksum, so only a bug can make a row unreadable.
pub(crate) fn decode<T: DeserializeOwned>(bytes: &[u8]) -> T {
    let decoded = bincode::serde::decode_from_slice(bytes, standard());
    decoded.expect("a row holds what was written to it").0
}
