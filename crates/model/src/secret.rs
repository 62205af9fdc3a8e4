//! Text that is either stated, or kept in a file on the host that uses it.

use serde::{Deserialize, Serialize};

use crate::limits;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Value {
    Plain(String),
    /// The name of a file in a host's secrets folder. What it holds never enters the cluster.
    Secret(String),
}

impl Value {
    /// The bytes of text that the cluster stores for it.
    pub fn size(&self) -> usize {
        match self {
            Value::Plain(text) | Value::Secret(text) => text.len(),
        }
    }

    /// The name of the secret, if it is one.
    pub fn secret(&self) -> Option<&str> {
        match self {
            Value::Plain(_) => None,
            Value::Secret(name) => Some(name),
        }
    }
}

impl From<&str> for Value {
    fn from(text: &str) -> Value {
        Value::Plain(text.to_owned())
    }
}

/// Whether this names a file directly within a folder, on any system, and not a hidden one.
pub fn is_secret_name(name: &str) -> bool {
    (1..=limits::SECRET_NAME_BYTES).contains(&name.len())
        && !name.starts_with('.')
        && !name.contains(|sign: char| sign == '/' || sign == '\\' || sign.is_control())
}
