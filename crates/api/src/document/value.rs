//! A value that may be kept secret: plain text, or `{ secret = "NAME" }` in its place.

use std::collections::BTreeMap;
use std::fmt;

use quorate_model::{Value, is_secret_name, limits};
use serde::de::value::MapAccessDeserializer;
use serde::de::{self, MapAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize};
use utoipa::ToSchema;

use super::check;
use super::error::FieldError;

/// Stands for a value that only an admin may read.
pub const HIDDEN: &str = "**hidden**";

/// Text, or the name of a secret that stands for it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, ToSchema)]
#[serde(untagged)]
#[schema(as = TextOrSecret)]
pub enum ValueDoc {
    Plain(String),
    Secret {
        /// A file in the secrets folder of the host that uses the value.
        secret: String,
    },
}

/// The name of a secret, where plain text is not allowed.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(try_from = "ValueDoc", deny_unknown_fields)]
#[schema(as = Secret)]
pub struct SecretDoc {
    /// A file in the secrets folder of each node.
    pub secret: String,
}

impl TryFrom<ValueDoc> for SecretDoc {
    type Error = &'static str;

    /// The error leaves the text out, since it may be the secret itself.
    fn try_from(value: ValueDoc) -> Result<SecretDoc, &'static str> {
        match value {
            ValueDoc::Secret { secret } => Ok(SecretDoc { secret }),
            ValueDoc::Plain(_) => {
                Err("must name a file in the secrets folder, as in { secret = \"NAME\" }")
            }
        }
    }
}

impl SecretDoc {
    pub(super) fn checked(self, field: &str) -> Result<String, FieldError> {
        let secret = self.secret.clone();
        ValueDoc::Secret { secret }.checked(field)?;
        Ok(self.secret)
    }
}

impl ValueDoc {
    /// Checks a secret's name. The caller checks plain text, since its rules depend on the field.
    pub(super) fn checked(self, field: &str) -> Result<Value, FieldError> {
        match self {
            ValueDoc::Plain(text) => Ok(Value::Plain(text)),
            ValueDoc::Secret { secret } if is_secret_name(&secret) => Ok(Value::Secret(secret)),
            // The message leaves the name out, in case the value itself was put there.
            ValueDoc::Secret { .. } => Err(FieldError::new(
                &format!("{field}.secret"),
                format!(
                    "must be the name of a file in the secrets folder: 1 to {} bytes, with no / or \\ and no dot at the start",
                    limits::SECRET_NAME_BYTES
                ),
            )),
        }
    }
}

/// Checks the names and the number of the secrets in a table of variables or headers.
pub(super) fn checked_table(
    field: &str,
    table: Option<BTreeMap<String, ValueDoc>>,
) -> Result<BTreeMap<String, Value>, FieldError> {
    let checked = |(name, value): (String, ValueDoc)| {
        let value = value.checked(&format!("{field}.{name}"))?;
        Ok::<_, FieldError>((name, value))
    };
    let table: BTreeMap<String, Value> =
        Result::from_iter(table.into_iter().flatten().map(checked))?;
    let count = table.values().filter_map(Value::secret).count();
    check::at_most(field, count, limits::SECRETS_PER_JOB, "secrets")?;
    Ok(table)
}

/// A table of variables or headers as users write it. An empty one is left out.
pub(super) fn table_doc(table: BTreeMap<String, Value>) -> Option<BTreeMap<String, ValueDoc>> {
    let pairs = table.into_iter().map(|(name, value)| (name, value.into()));
    Some(BTreeMap::from_iter(pairs)).filter(|table| !table.is_empty())
}

impl From<Value> for ValueDoc {
    fn from(value: Value) -> ValueDoc {
        match value {
            Value::Plain(text) => ValueDoc::Plain(text),
            Value::Secret(secret) => ValueDoc::Secret { secret },
        }
    }
}

impl From<ValueDoc> for Value {
    /// Makes no checks, so it is only for values that the cluster has checked, such as a grant's.
    fn from(value: ValueDoc) -> Value {
        match value {
            ValueDoc::Plain(text) => Value::Plain(text),
            ValueDoc::Secret { secret } => Value::Secret(secret),
        }
    }
}

impl From<&str> for ValueDoc {
    fn from(text: &str) -> ValueDoc {
        ValueDoc::Plain(text.to_owned())
    }
}

/// A bare number or boolean is read as its text, so that `PORT = 8080` works.
impl<'de> Deserialize<'de> for ValueDoc {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<ValueDoc, D::Error> {
        from.deserialize_any(ValueVisitor)
    }
}

struct ValueVisitor;

impl<'de> Visitor<'de> for ValueVisitor {
    type Value = ValueDoc;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a string, or a table with a `secret`")
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<ValueDoc, E> {
        Ok(text.into())
    }

    fn visit_i64<E: de::Error>(self, number: i64) -> Result<ValueDoc, E> {
        Ok(ValueDoc::Plain(number.to_string()))
    }

    fn visit_u64<E: de::Error>(self, number: u64) -> Result<ValueDoc, E> {
        Ok(ValueDoc::Plain(number.to_string()))
    }

    fn visit_bool<E: de::Error>(self, truth: bool) -> Result<ValueDoc, E> {
        Ok(ValueDoc::Plain(truth.to_string()))
    }

    fn visit_map<A: MapAccess<'de>>(self, table: A) -> Result<ValueDoc, A::Error> {
        #[derive(Deserialize)]
        #[serde(deny_unknown_fields)]
        struct Reference {
            secret: String,
        }
        let Reference { secret } = Reference::deserialize(MapAccessDeserializer::new(table))?;
        Ok(ValueDoc::Secret { secret })
    }
}
