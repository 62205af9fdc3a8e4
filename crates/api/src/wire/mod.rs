//! The JSON bodies of the HTTP API, for the server and its clients alike. Jobs, calendars and timers
//! go in as `document` spells them.
//!
//! A request's body refuses unknown fields. An answer's accepts them, so that an older client can
//! read a newer node. Times go in with any offset and come out in UTC.

mod alerts;
mod cluster;
mod events;
mod jobs;
mod overview;
mod preview;
mod runs;
mod timers;
mod tokens;
mod why;
mod worker;
mod worker_codec;

pub use alerts::*;
pub use cluster::*;
pub use events::*;
pub use jobs::*;
pub use overview::*;
pub use preview::*;
use quorate_model::Time;
pub use runs::*;
use serde::{Deserialize, Serialize};
pub use timers::*;
pub use tokens::*;
use utoipa::ToSchema;
pub use why::*;
pub use worker::*;

/// Who is behind the token, such as `ada@laptop`, percent-encoded. It is recorded, not checked.
pub const ACTOR_HEADER: &str = "quorate-actor";
/// On the answer to `?stale=true`: the time of the last command that the node had applied.
pub const STALE_HEADER: &str = "quorate-stale";
/// On logs, set to `true` when only the end of the output is left.
pub const TAIL_HEADER: &str = "quorate-tail-only";
pub const IDEMPOTENCY_HEADER: &str = "idempotency-key";
/// As `?namespace=`, lists all namespaces that the token reaches.
pub const ALL_NAMESPACES: &str = "*";

/// A time in RFC 3339.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
#[serde(try_from = "String", into = "String")]
#[schema(value_type = String, format = DateTime)]
pub struct Stamp(pub Time);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Page<T> {
    pub items: Vec<T>,
    /// The `?cursor=` of the next page, or null on the last.
    pub next: Option<String>,
}

/// How many things a call acted on.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Count {
    pub count: u64,
}

/// What a bulk write did.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Counts {
    pub created: u64,
    pub updated: u64,
    pub unchanged: u64,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<Warning>,
}

/// Every error, as RFC 9457 shapes it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema, thiserror::Error)]
#[error("{detail}")]
pub struct Problem {
    pub title: String,
    pub status: u16,
    pub code: ProblemCode,
    pub detail: String,
    /// The item at fault, from 0, where the body holds a list.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub index: Option<usize>,
    /// The field or query parameter at fault. In `/v1/apply`, a calendar's starts with `calendars.`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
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
    /// A fault in the node, or a code that this client does not know.
    #[serde(other)]
    Internal,
}

/// The name by which the API knows a state, reason, role or other such value.
pub fn word(value: impl Serialize) -> String {
    match serde_json::to_value(value) {
        Ok(serde_json::Value::String(word)) => word,
        _ => String::new(),
    }
}

impl TryFrom<String> for Stamp {
    type Error = String;

    fn try_from(text: String) -> Result<Stamp, String> {
        text.parse().map(Stamp)
    }
}

impl From<Stamp> for String {
    fn from(stamp: Stamp) -> String {
        stamp.0.to_string()
    }
}

impl std::fmt::Display for Stamp {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.0.fmt(f)
    }
}
