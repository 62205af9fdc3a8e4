//! Requests between nodes: length-prefixed frames over mutual TLS, many at once on a connection.
//!
//! A connection names the cluster and the member that it is for, and any other node refuses it.
//! Traffic that must not wait for other traffic has a connection of its own (see
//! [`wire::TrafficClass`]). Nothing here knows what a request does.
//!
//! | Module | Owns |
//! |---|---|
//! | [`peer`] | each other member's address, liveness and connections |
//! | [`connection`] | matching responses to requests on one connection |
//! | [`transport`] | dialling, accepting and the handshake |
//! | [`wire`] | the messages and their framing |
//! | [`tls`] | the certificate that is derived from the secret |

pub(crate) mod connection;
pub(crate) mod peer;
mod tls;
pub(crate) mod transport;
pub(crate) mod wire;
