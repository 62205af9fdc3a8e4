//! Reaching an address and exchanging greetings, with a plain reason for each way it can fail.

use std::io;

use rustls::AlertDescription;
use tokio::net::{TcpStream, lookup_host};
use tokio::time::timeout;
use tokio_rustls::client::TlsStream;

use super::wire::{self, Greeting, Hello, Introduction, Purpose, Refusal, Standing};
use crate::limits::{CONNECT_TIMEOUT, HANDSHAKE_TIMEOUT, RESOLVE_TIMEOUT};
use crate::node::Node;

pub type Stream = TlsStream<TcpStream>;

/// The messages read as the end of a sentence about the node that was dialled.
#[derive(Debug, Clone, PartialEq, thiserror::Error)]
pub enum DialError {
    #[error("has a host name that does not resolve")]
    Unresolved,
    #[error("is not listening")]
    NotListening,
    #[error("does not answer")]
    Silent,
    #[error("has a different secret")]
    WrongSecret,
    #[error("runs a version that speaks another protocol")]
    OtherProtocol,
    #[error("is not the raft port of a node")]
    NotANode,
    #[error("cannot be reached: {0}")]
    Broken(String),
    #[error(transparent)]
    Refused(Refusal),
}

impl From<io::Error> for DialError {
    fn from(error: io::Error) -> Self {
        use rustls::Error::{AlertReceived, InvalidCertificate};
        match error.get_ref().and_then(|inner| inner.downcast_ref()) {
            Some(InvalidCertificate(_)) => Self::WrongSecret,
            Some(AlertReceived(AlertDescription::NoApplicationProtocol)) => Self::OtherProtocol,
            Some(_) => Self::NotANode,
            None if error.kind() == io::ErrorKind::ConnectionRefused => Self::NotListening,
            None => Self::Broken(error.kind().to_string()),
        }
    }
}

impl Node {
    pub fn introduction(&self) -> Introduction {
        let standing = match self.cluster.get() {
            Some(cluster) => Standing::Member(cluster.clone()),
            None => Standing::Blank {
                peers: self.config.peers.clone(),
                founding_settings: self.config.founding_settings.clone(),
                sees: self.founding.lock().sees.clone(),
            },
        };
        Introduction {
            id: self.id,
            incarnation: self.incarnation,
            member: self.member(),
            standing,
        }
    }

    /// Gives any greeting but a refusal.
    pub async fn dial(
        &self,
        address: &str,
        purpose: Purpose,
    ) -> Result<(Stream, Greeting), DialError> {
        let socket = connect(address).await?;
        let handshake = async {
            let name = self.tls.name.clone();
            let mut stream = self.tls.connector.connect(name, socket).await?;
            let from = self.introduction();
            wire::send(&mut stream, wire::frame(&Hello { from, purpose })).await?;
            match wire::receive(&mut stream).await? {
                Greeting::Refused(refusal) => Err(DialError::Refused(refusal)),
                greeting => Ok((stream, greeting)),
            }
        };
        let greeted = timeout(HANDSHAKE_TIMEOUT, handshake).await;
        greeted.unwrap_or(Err(DialError::Silent))
    }

    /// Who is at an address.
    pub async fn look(&self, address: &str) -> Result<Introduction, DialError> {
        match self.dial(address, Purpose::Look).await? {
            (_, Greeting::Welcome(introduction)) => Ok(introduction),
            _ => Err(DialError::OtherProtocol),
        }
    }
}

/// Resolves the name anew, and tries each of its addresses.
async fn connect(address: &str) -> Result<TcpStream, DialError> {
    let mut failure = DialError::Unresolved;
    let Ok(Ok(candidates)) = timeout(RESOLVE_TIMEOUT, lookup_host(address)).await else {
        return Err(failure);
    };
    for candidate in candidates {
        failure = match timeout(CONNECT_TIMEOUT, TcpStream::connect(candidate)).await {
            Ok(Ok(socket)) => {
                socket.set_nodelay(true)?;
                return Ok(socket);
            }
            Ok(Err(error)) => error.into(),
            Err(_) => DialError::Silent,
        };
    }
    Err(failure)
}
