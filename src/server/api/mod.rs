//! The HTTP API. Any node answers any call.
//!
//! Every route but `/health` and the sign-in page is behind `access`, which checks the token, the role, the namespace and
//! the query before a byte of the body is read. A route is declared once, and that declaration gives
//! the router, those checks and the OpenAPI document. Every error is a `wire::Problem`.
//!
//! Handlers work on a copy of the state, on a blocking thread, so that no call delays a firing.

mod access;
mod apply;
mod calendars;
mod call;
mod cluster;
mod definition;
mod error;
mod events;
mod jobs;
mod logs;
mod metrics;
mod orders;
mod overview;
mod preview;
mod routes;
mod runs;
mod server;
mod session;
mod summary;
mod timers;
mod tokens;
mod worker;
mod worker_output;

pub use routes::openapi;
pub use server::{Options, Server, Tls};
