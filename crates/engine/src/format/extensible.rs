//! For `#[serde(with)]` on what is rarely written: a job's definition, a worker's profile, a token.
//!
//! bincode stores a struct's fields with no count, so bytes from before a field was added cannot be
//! read. Here a value is nested as MessagePack, which stores the count. A field that is added last,
//! with `#[serde(default)]`, then needs no migration. A program that does not know the field refuses
//! the value, and does not go on with part of it.

use serde::de::{self, DeserializeOwned};
use serde::{Deserialize, Deserializer, Serialize, Serializer, ser};
use serde_bytes::ByteBuf;

pub(crate) fn serialize<S: Serializer>(
    value: &impl Serialize,
    serializer: S,
) -> Result<S::Ok, S::Error> {
    serializer.serialize_bytes(&rmp_serde::to_vec(value).map_err(ser::Error::custom)?)
}

pub(crate) fn deserialize<'de, T: DeserializeOwned, D: Deserializer<'de>>(
    deserializer: D,
) -> Result<T, D::Error> {
    rmp_serde::from_slice(&ByteBuf::deserialize(deserializer)?).map_err(de::Error::custom)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::store::{decode, encode};

    #[derive(Serialize, Deserialize)]
    #[serde(bound = "T: Serialize + DeserializeOwned")]
    struct Record<T>(#[serde(with = "super")] T, u8);

    #[derive(Serialize, Deserialize)]
    struct Before {
        name: String,
    }

    #[derive(Serialize, Deserialize)]
    struct After {
        name: String,
        #[serde(default)]
        pool: Option<u32>,
    }

    #[test]
    fn a_field_that_was_added_last_takes_its_default() {
        let name = "settle".into();
        let Record(After { name, pool }, next) = decode(&encode(&Record(Before { name }, 7)));
        assert_eq!((&*name, pool, next), ("settle", None, 7));

        let newer = rmp_serde::to_vec(&After {
            name,
            pool: Some(3),
        })
        .unwrap();
        assert!(rmp_serde::from_slice::<Before>(&newer).is_err());
    }
}
