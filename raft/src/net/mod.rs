//! Calls between nodes: length-prefixed frames over mutual TLS, many in flight on one connection.
//!
//! A connection is made for one cluster and one member, and is refused by any other. Traffic that
//! must not wait for other traffic has a connection of its own (see [`peer::Lane`]).

pub mod connection;
pub mod dial;
pub mod peer;
pub mod replication;
pub mod server;
pub mod tls;
pub mod wire;

use std::io;
use std::os::fd::AsFd;

use tokio::net::TcpStream;

/// Has the present runtime watch the socket. Otherwise every message would wake two threads: that of
/// the runtime which opened it, and then this one.
fn adopt(socket: &mut TcpStream) -> io::Result<()> {
    *socket = TcpStream::from_std(socket.as_fd().try_clone_to_owned()?.into())?;
    Ok(())
}
