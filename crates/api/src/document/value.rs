//! How single values are spelled, for serde's `with` and `deserialize_with`.

use std::collections::BTreeMap;
use std::fmt::{self, Display};
use std::marker::PhantomData;
use std::str::FromStr;

use quorate_model::Time;
use serde::de::{self, DeserializeOwned, IntoDeserializer, Visitor};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// A value that is written as text. A bare number or boolean is read as its text too, so that
/// `PORT = 8080` works, and `timeout = 30` is told what a duration looks like.
struct Text<T>(T);

impl<T: Display> Serialize for Text<T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(&self.0)
    }
}

impl<'de, T: FromStr<Err: Display>> Deserialize<'de> for Text<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Text<T>, D::Error> {
        deserializer.deserialize_any(TextVisitor(PhantomData))
    }
}

struct TextVisitor<T>(PhantomData<T>);

impl<T: FromStr<Err: Display>> Visitor<'_> for TextVisitor<T> {
    type Value = Text<T>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a string")
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<Text<T>, E> {
        text.parse().map(Text).map_err(E::custom)
    }

    fn visit_i64<E: de::Error>(self, number: i64) -> Result<Text<T>, E> {
        self.visit_str(&number.to_string())
    }

    fn visit_u64<E: de::Error>(self, number: u64) -> Result<Text<T>, E> {
        self.visit_str(&number.to_string())
    }

    fn visit_bool<E: de::Error>(self, truth: bool) -> Result<Text<T>, E> {
        self.visit_str(&truth.to_string())
    }
}

/// A `Time` or a `Span` as users write it.
pub mod text {
    use super::*;

    pub fn serialize<T: Display, S: Serializer>(value: &T, to: S) -> Result<S::Ok, S::Error> {
        Text(value).serialize(to)
    }

    pub fn deserialize<'de, T: FromStr<Err: Display>, D: Deserializer<'de>>(
        from: D,
    ) -> Result<T, D::Error> {
        Ok(Text::deserialize(from)?.0)
    }
}

/// An optional `Time` or `Span` as users write it.
pub mod optional_text {
    use super::*;

    pub fn serialize<T: Display, S: Serializer>(
        value: &Option<T>,
        to: S,
    ) -> Result<S::Ok, S::Error> {
        value.as_ref().map(Text).serialize(to)
    }

    pub fn deserialize<'de, T: FromStr<Err: Display>, D: Deserializer<'de>>(
        from: D,
    ) -> Result<Option<T>, D::Error> {
        Ok(Option::deserialize(from)?.map(|Text(value)| value))
    }
}

/// A time that only the cluster sets: absent, null or text going out, and never a fault coming in.
pub mod reported_time {
    use super::*;

    pub fn serialize<S: Serializer>(time: &Option<Option<Time>>, to: S) -> Result<S::Ok, S::Error> {
        time.flatten().map(Text).serialize(to)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(
        from: D,
    ) -> Result<Option<Option<Time>>, D::Error> {
        Ok(Some(reported(from)?.map(|Text(time)| time)))
    }
}

/// A value that only the cluster sets, and so is never a fault coming in.
pub fn reported<'de, T: DeserializeOwned, D: Deserializer<'de>>(
    from: D,
) -> Result<Option<T>, D::Error> {
    Ok(serde_json::from_value(Deserialize::deserialize(from)?).ok())
}

/// A variant of an enum, in any letter case.
pub fn any_case<'de, T: Deserialize<'de>, D: Deserializer<'de>>(
    from: D,
) -> Result<Option<T>, D::Error> {
    Option::deserialize(from)?.map(variant).transpose()
}

/// One such variant, or a list of them.
pub fn variants<'de, T: Deserialize<'de>, D: Deserializer<'de>>(
    from: D,
) -> Result<Option<Vec<T>>, D::Error> {
    let each = |words: Vec<String>| words.into_iter().map(variant).collect();
    one_or_list(from)?.map(each).transpose()
}

fn variant<'de, T: Deserialize<'de>, E: de::Error>(word: String) -> Result<T, E> {
    T::deserialize(
        word.trim()
            .to_lowercase()
            .replace('_', "-")
            .into_deserializer(),
    )
}

pub fn table<'de, D: Deserializer<'de>>(
    from: D,
) -> Result<Option<BTreeMap<String, String>>, D::Error> {
    let table = Option::<BTreeMap<String, Text<String>>>::deserialize(from)?;
    Ok(table.map(|table| {
        table
            .into_iter()
            .map(|(name, text)| (name, text.0))
            .collect()
    }))
}

pub fn words<'de, D: Deserializer<'de>>(from: D) -> Result<Vec<String>, D::Error> {
    let words = Vec::<Text<String>>::deserialize(from)?;
    Ok(words.into_iter().map(|word| word.0).collect())
}

pub fn list<'de, D: Deserializer<'de>>(from: D) -> Result<Option<Vec<String>>, D::Error> {
    #[derive(Deserialize)]
    #[serde(transparent)]
    struct List(#[serde(deserialize_with = "words")] Vec<String>);
    Ok(Option::deserialize(from)?.map(|List(words)| words))
}

/// A list, where a lone string is a list of one.
pub fn one_or_list<'de, D: Deserializer<'de>>(from: D) -> Result<Option<Vec<String>>, D::Error> {
    #[derive(Deserialize)]
    #[serde(untagged, expecting = "expected a string, or a list of strings")]
    enum Either {
        One(String),
        List(Vec<String>),
    }
    Ok(Option::deserialize(from)?.map(|either| match either {
        Either::One(word) => vec![word],
        Either::List(words) => words,
    }))
}
