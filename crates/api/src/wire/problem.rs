//! The body of every error answer.

use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;
use utoipa::ToSchema;

/// Every error, as RFC 9457 shapes it.
#[skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema, thiserror::Error)]
#[error("{detail}")]
pub struct Problem {
    pub title: String,
    pub status: u16,
    pub code: ProblemCode,
    pub detail: String,
    /// The item at fault, from 0, where the body holds a list.
    pub index: Option<usize>,
    /// The field or query parameter at fault. In `/v1/apply`, a calendar's starts with `calendars.`.
    pub field: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum ProblemCode {
    Unauthorized,
    Forbidden,
    NotFound,
    MethodNotAllowed,
    /// The client took too long to send its body.
    Timeout,
    Conflict,
    /// To a worker: the cluster has replaced or forgotten this incarnation.
    Replaced,
    PreconditionFailed,
    TooLarge,
    /// The body is compressed.
    UnsupportedMediaType,
    Invalid,
    /// Nothing was changed.
    NoQuorum,
    /// The write may or may not have been committed. Repeat it.
    OutcomeUnknown,
    /// A node has only its reserve of disk left, so it refuses what would grow.
    DiskFull,
    /// This token has its share of what the node's API holds at once. Nothing was changed.
    Busy,
    /// The sign-in provider does not answer, or not as it should.
    ProviderUnavailable,
    /// A fault in the node, or a code that this client does not know.
    #[serde(other)]
    Internal,
}
