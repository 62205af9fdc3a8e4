//! What jobs and calendars are called.

use std::fmt;

use serde::{Deserialize, Serialize};

/// Short text that many records share.
pub type Name = std::sync::Arc<str>;

pub const DEFAULT_NAMESPACE: &str = "default";

/// Issued in order and never reused.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
pub struct JobId(pub u64);

/// What users call a job or a calendar.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Key {
    pub namespace: Name,
    pub name: Name,
}

impl Key {
    pub fn new(namespace: &str, name: &str) -> Key {
        Key {
            namespace: namespace.into(),
            name: name.into(),
        }
    }

    /// Stands for the namespace where shares are counted.
    pub fn namespace_hash(&self) -> u64 {
        crate::stable_hash(&[self.namespace.as_bytes()])
    }

    /// Another name in the same namespace.
    pub fn sibling(&self, name: &Name) -> Key {
        Key {
            namespace: self.namespace.clone(),
            name: name.clone(),
        }
    }
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &*self.namespace {
            DEFAULT_NAMESPACE => f.write_str(&self.name),
            namespace => write!(f, "{namespace}/{}", self.name),
        }
    }
}
