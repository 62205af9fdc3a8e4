//! The JSON bodies of the HTTP API, for the server and its clients alike. Jobs, calendars, pools and
//! timers are sent as the types in [`crate::document`].
//!
//! Request bodies refuse unknown fields. Answers may have them, so that an older client can read a
//! newer node. Times are accepted with any offset, and returned in UTC.
//!
//! The names and doc comments of these types are published in `docs/openapi.json`.

mod alerts;
mod audit;
mod cluster;
mod common;
mod events;
mod jobs;
mod maintenance;
mod overview;
mod pools;
mod preview;
mod problem;
mod rounds;
mod runs;
mod sign_in;
mod timers;
mod tokens;
mod why;
mod worker;
mod worker_codec;

pub use alerts::*;
pub use audit::*;
pub use cluster::*;
pub use common::*;
pub use events::*;
pub use jobs::*;
pub use maintenance::*;
pub use overview::*;
pub use pools::*;
pub use preview::*;
pub use problem::*;
pub use rounds::*;
pub use runs::*;
pub use sign_in::*;
pub use timers::*;
pub use tokens::*;
pub use why::*;
pub use worker::*;

/// Names the person who uses the token, such as `ada@laptop`, percent-encoded. The node records it
/// and does not verify it.
pub const ACTOR_HEADER: &str = "quorate-actor";
/// An answer to `?stale=true` gives here the time of the last command that the node had applied.
pub const STALE_HEADER: &str = "quorate-stale";
/// An answer with logs sets this to `true` when only the end of the output, or none of it, is kept.
pub const TAIL_HEADER: &str = "quorate-tail-only";
/// A request to run a job that repeats an earlier one's key does not start a second run.
pub const IDEMPOTENCY_HEADER: &str = "idempotency-key";
/// As `?namespace=`, lists all namespaces that the token reaches.
pub const ALL_NAMESPACES: &str = "*";

/// The API's spelling of an enum's variant, such as a state, a reason or a role.
pub fn variant_name(value: impl serde::Serialize) -> String {
    match serde_json::to_value(value) {
        Ok(serde_json::Value::String(variant_name)) => variant_name,
        _ => String::new(),
    }
}
