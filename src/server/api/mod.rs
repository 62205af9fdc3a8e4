//! The HTTP API. Any node answers any request.
//!
//! A request passes through these files, in this order:
//!
//! | File | What it does |
//! |---|---|
//! | `listener`, `options`, `connection` | accepts the connection, with TLS and time limits |
//! | `router` | picks the route, and adds the headers that every response has |
//! | `threads` | moves the connection to threads of the call's priority |
//! | `upgrade` | holds it back while the state is of an older format |
//! | `access`, `cookie` | checks the token, the role, the query and the namespace |
//! | `extract` | reads the path and the body |
//! | `routes/` | handles it, reaching the state through `context` |
//! | `error` | turns any failure into a `wire::Problem` |
//!
//! Only `/health` and signing in answer without a token. A route is declared once, and
//! `operation` derives its checks and its part of the OpenAPI document from that. Handlers work on
//! a copy of the state, on threads of a lower priority than firing's.
//!
//! `capacity` holds all that calls may use at once. Tokens share bytes and streams by a `quota`, and
//! threads by `turns`.
//!
//! Several routes share `draft` (checking job documents), `warnings` (about jobs that are accepted),
//! `page` (bounded pages of lists), `redact` (hiding secrets from lesser roles) and `uploads` (the
//! output that remote workers send). All event streams share one `feed`. `xxl/` serves XXL-JOB's
//! admin routes behind the same checks.

mod access;
mod capacity;
mod connection;
mod context;
mod cookie;
mod draft;
mod error;
mod extract;
mod feed;
mod idempotency;
mod listener;
mod operation;
mod options;
mod page;
mod quota;
mod redact;
mod router;
mod routes;
mod threads;
mod turns;
mod upgrade;
mod uploads;
mod warnings;
mod xxl;

pub(super) use listener::{Listener, Server};
pub(super) use options::{Options, Tls};
pub(super) use routes::callbacks::CALLBACKS_PATH;
pub use routes::openapi;
