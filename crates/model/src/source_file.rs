//! Where a job file was, which tells apart two files that have one name.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::name::Key;

/// Where a job file is, in a form that is the same in every checkout.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(deny_unknown_fields)]
pub struct SourceFile {
    /// Its path within its repository, or else its absolute path. At most 200 characters.
    pub path: String,
    /// The repository's name, of at most 200 characters.
    pub repository: Option<String>,
}

impl SourceFile {
    /// Refuses to let this file prune a job that was last applied from another.
    pub fn check_may_prune(&self, job: &Key, last: Option<&SourceFile>) -> Result<(), String> {
        match last.filter(|last| *last != self) {
            Some(last) => Err(format!(
                "this would delete job \"{job}\", which was last applied from {last}, and not from {self}; give each file a --set of its own, or if the file has only moved, give --set its name"
            )),
            None => Ok(()),
        }
    }
}

impl fmt::Display for SourceFile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.repository {
            Some(repository) => write!(f, "{} in {repository}", self.path),
            None => f.write_str(&self.path),
        }
    }
}
