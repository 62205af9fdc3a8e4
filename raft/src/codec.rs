//! The one place that knows bincode.
//!
//! The encoding names no fields and no variants. So a stored type never changes once released, an
//! enum grows only at its end, and `flatten`, tags and `skip_serializing_if` cannot be used.

use bincode::config::Config;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::limits::{DECODE_BYTES, MAX_FRAME_BYTES};

/// Bytes that are not an encoding of the expected type.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("cannot decode: {0}")]
pub struct CodecError(String);

impl From<CodecError> for std::io::Error {
    fn from(error: CodecError) -> Self {
        Self::new(std::io::ErrorKind::InvalidData, error)
    }
}

fn config() -> impl Config {
    bincode::config::standard().with_limit::<DECODE_BYTES>()
}

/// # Panics
/// If the type uses a serde feature that bincode lacks, such as `flatten`.
pub fn encode<T: Serialize + ?Sized>(value: &T) -> Vec<u8> {
    let mut bytes = Vec::new();
    encode_onto(value, &mut bytes);
    bytes
}

/// Decodes exactly one value: bytes left over are an error.
pub fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, CodecError> {
    match decode_prefix(bytes)? {
        (value, used) if used == bytes.len() => Ok(value),
        (_, used) => Err(CodecError(format!(
            "{} bytes are left over",
            bytes.len() - used
        ))),
    }
}

pub(crate) fn encode_onto<T: Serialize + ?Sized>(value: &T, bytes: &mut Vec<u8>) {
    bincode::serde::encode_into_std_write(value, bytes, config())
        .expect("the type uses only serde features that bincode has");
}

/// The first value in `bytes`, and its length.
pub(crate) fn decode_prefix<T: DeserializeOwned>(bytes: &[u8]) -> Result<(T, usize), CodecError> {
    // Only a snapshot's block can be larger than a frame. Its checksum has vouched for the lengths
    // in it, and a limit would refuse a state that this program had saved.
    let decoded = match bytes.len() > MAX_FRAME_BYTES {
        true => bincode::serde::decode_from_slice(bytes, bincode::config::standard()),
        false => bincode::serde::decode_from_slice(bytes, config()),
    };
    decoded.map_err(|error| CodecError(error.to_string()))
}

/// For `#[serde(with)]` on [`Bytes`](bytes::Bytes), which it copies whole and not byte by byte.
pub(crate) mod blob {
    use bytes::Bytes;
    use serde::{Deserializer, Serializer, de};

    pub(crate) fn serialize<S: Serializer>(
        bytes: &Bytes,
        serializer: S,
    ) -> Result<S::Ok, S::Error> {
        serializer.serialize_bytes(bytes)
    }

    pub(crate) fn deserialize<'de, D: Deserializer<'de>>(
        deserializer: D,
    ) -> Result<Bytes, D::Error> {
        deserializer.deserialize_byte_buf(Visitor)
    }

    struct Visitor;

    impl de::Visitor<'_> for Visitor {
        type Value = Bytes;

        fn expecting(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
            formatter.write_str("bytes")
        }

        fn visit_byte_buf<E>(self, bytes: Vec<u8>) -> Result<Bytes, E> {
            Ok(bytes.into())
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn trailing_bytes_are_refused() {
        assert_eq!(decode::<u8>(&[7]), Ok(7));
        assert!(decode::<u8>(&[7, 0]).is_err());
    }

    #[test]
    fn a_huge_claimed_length_is_refused_before_allocating() {
        assert!(decode::<String>(&encode(&(1u64 << 50))).is_err());
    }
}
