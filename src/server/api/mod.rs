//! The HTTP API. Any node answers any request.
//!
//! A request passes through these files, in this order:
//!
//! | File | What it does |
//! |---|---|
//! | `listener`, `options` | accepts the connection, with TLS and time limits |
//! | `router` | picks the route, and adds the headers that every response has |
//! | `upgrade` | holds it back while the state is of an older format |
//! | `access`, `cookie` | checks the token, the role, the query and the namespace |
//! | `extract` | reads the path and the body |
//! | `routes/` | handles it, reaching the state through `context` |
//! | `error` | turns any failure into a `wire::Problem` |
//!
//! Only `/health` and the sign-in page answer without a token. A route is declared once, and
//! `operation` derives its checks and its part of the OpenAPI document from that. Handlers work on
//! a copy of the state, on a blocking thread, so that no request delays a firing.
//!
//! Several routes share `draft` (checking job documents), `redact` (hiding secrets from lesser
//! roles) and `uploads` (the output that remote workers send).

mod access;
mod context;
mod cookie;
mod draft;
mod error;
mod extract;
mod listener;
mod operation;
mod options;
mod redact;
mod router;
mod routes;
mod upgrade;
mod uploads;

pub(super) use listener::Server;
pub(super) use options::{Options, Tls};
pub use routes::openapi;
