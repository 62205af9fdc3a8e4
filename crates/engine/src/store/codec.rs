//! The encoding of a row's value: bincode, field by field, as in the log and in snapshots.

use bincode::config::standard;
use serde::Serialize;
use serde::de::DeserializeOwned;

/// The disk checks each block against its checksum, so only a bug can make a row unreadable.
const SOUND: &str = "a row holds what was written to it";

pub(crate) fn encode(value: &impl Serialize) -> Vec<u8> {
    let mut bytes = Vec::with_capacity(128);
    encode_onto(value, &mut bytes);
    bytes
}

pub(crate) fn encode_onto(value: &impl Serialize, bytes: &mut Vec<u8>) {
    bincode::serde::encode_into_std_write(value, bytes, standard())
        .expect("stored types use only serde features that bincode has");
}

pub(crate) fn decode<T: DeserializeOwned>(bytes: &[u8]) -> T {
    let decoded = bincode::serde::decode_from_slice(bytes, standard());
    decoded.expect(SOUND).0
}

/// Values that were encoded one after another.
pub(crate) fn decode_all<T: DeserializeOwned>(mut bytes: &[u8]) -> impl Iterator<Item = T> {
    std::iter::from_fn(move || {
        (!bytes.is_empty()).then(|| {
            let (value, used) = bincode::serde::decode_from_slice(bytes, standard()).expect(SOUND);
            bytes = &bytes[used..];
            value
        })
    })
}
