//! Why a request changed nothing.

use quorate_model::{RunId, limits};
use serde::{Deserialize, Serialize};

/// It travels between nodes, so variants are only ever added last.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, thiserror::Error)]
pub enum Refusal {
    #[error("{0}")]
    NotFound(String),
    #[error("{0}")]
    PreconditionFailed(String),
    /// It is well formed, but something else must change first.
    #[error("{0}")]
    Conflict(String),
    #[error("{0}")]
    TooLarge(String),
    /// One job of an `Apply` is wrong.
    #[error("{message}")]
    Invalid {
        index: usize,
        field: String,
        message: String,
    },
    /// The caller's role does not allow it.
    #[error("{0}")]
    Forbidden(String),
    /// A node's disk is down to its reserve. Apply never gives this, since disks differ.
    #[error("{0}")]
    DiskFull(String),
    #[error(
        "one request prunes at most {} jobs; `quorate apply` deletes more in steps",
        limits::JOBS_PER_REQUEST
    )]
    TooManyToPrune,
    #[error("the token has been revoked")]
    TokenRevoked,
}

impl Refusal {
    pub(crate) fn invalid(index: usize, field: &str, message: String) -> Refusal {
        Refusal::Invalid {
            index,
            field: field.into(),
            message,
        }
    }

    pub fn no_run(id: RunId) -> Refusal {
        Refusal::NotFound(format!(
            "there is no run {id}, or history no longer holds it"
        ))
    }
}
