//! A client of the HTTP API that outlasts an election.
//!
//! It tries each server in turn and stays with one that answers. A write is sent again only if it
//! surely had no effect or is safe to repeat. A read that finds no quorum is answered from one
//! node's own copy, and the caller is told.

mod client;
mod error;
mod events;
pub mod outbound;
mod request;
mod target;

pub use client::Client;
pub use error::Error;
pub use events::Events;
pub use request::Request;
pub use target::{Target, server_url};
