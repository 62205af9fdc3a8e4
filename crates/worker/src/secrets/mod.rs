//! Secrets, which never enter the cluster: each host reads them from its own files as it needs them.
//!
//! No error holds any of a secret's value.

mod folder;
mod values;

pub use folder::{SecretError, Secrets};
pub(crate) use values::SecretValues;
