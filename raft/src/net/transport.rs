//! Opening connections in either direction, with a plain reason for each way that a dial can fail.

use std::cmp::Ordering;
use std::io;
use std::sync::Arc;

use rustls::AlertDescription;
use tokio::net::{TcpStream, lookup_host};
use tokio::runtime::Handle;
use tokio::time::timeout;
use tokio_rustls::{client, server};

use super::tls::Tls;
use super::wire::{
    self, Hello, HelloReply, Introduction, JoinState, Purpose, Refusal, TrafficClass,
};
use crate::error::MembershipError;
use crate::limits::{ANSWER_TIMEOUT, CONNECT_TIMEOUT, HANDSHAKE_TIMEOUT, RESOLVE_TIMEOUT};
use crate::local::LocalNode;
use crate::types::NodeId;

pub(crate) type DialledStream = client::TlsStream<TcpStream>;
pub(crate) type AcceptedStream = server::TlsStream<TcpStream>;

/// The messages read as the end of a sentence about the node that was dialled.
#[derive(Debug, Clone, PartialEq, thiserror::Error)]
pub(crate) enum DialError {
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
    #[error("runs an older version, of format {0}, and must be upgraded")]
    OlderFormat(u16),
    #[error("runs a newer version, of format {0}, so this node must be upgraded")]
    NewerFormat(u16),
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

pub(crate) struct Transport {
    local: Arc<LocalNode>,
    tls: Tls,
    /// Runs Raft, and the control connections.
    raft_runtime: Handle,
    /// Encodes, encrypts and decodes for all other connections, whose frames can be large.
    io_runtime: Handle,
}

impl Transport {
    pub(crate) fn new(local: Arc<LocalNode>, raft_runtime: Handle, io_runtime: Handle) -> Self {
        Self {
            tls: Tls::new(&local.config.secret),
            local,
            raft_runtime,
            io_runtime,
        }
    }

    pub(crate) fn runtime_for(&self, class: TrafficClass) -> &Handle {
        match class {
            TrafficClass::Control => &self.raft_runtime,
            TrafficClass::Log | TrafficClass::Application | TrafficClass::Bulk => &self.io_runtime,
        }
    }

    pub(crate) fn introduction(&self) -> Introduction {
        let local = &self.local;
        let join_state = match local.cluster.get() {
            Some(cluster) => JoinState::Member(cluster.clone()),
            None => JoinState::Blank {
                peers: local.config.peers.clone(),
                founding_settings: local.config.founding_settings.clone(),
                discovered: local.discovered.lock().clone(),
            },
        };
        Introduction {
            id: local.id,
            incarnation: local.incarnation,
            member: local.member(),
            join_state,
        }
    }

    /// Completes the TLS handshake and reads the dialler's hello, which the caller must answer.
    pub(crate) async fn accept(&self, socket: TcpStream) -> io::Result<(AcceptedStream, Hello)> {
        socket.set_nodelay(true)?;
        let mut stream = timeout(HANDSHAKE_TIMEOUT, self.tls.acceptor.accept(socket)).await??;
        let hello = timeout(HANDSHAKE_TIMEOUT, wire::receive(&mut stream)).await??;
        Ok((stream, hello))
    }

    /// Connects and sends a hello. A refusal comes back as an error, and never as the reply.
    pub(crate) async fn dial(
        &self,
        address: &str,
        purpose: Purpose,
    ) -> Result<(DialledStream, HelloReply), DialError> {
        let socket = connect(address).await?;
        let handshake = async {
            let name = self.tls.name.clone();
            let mut stream = self.tls.connector.connect(name, socket).await?;
            let from = self.introduction();
            wire::send(&mut stream, &Hello { from, purpose }).await?;
            let reply = wire::receive(&mut stream).await?;
            self.check_format(&reply)?;
            match reply {
                HelloReply::Refused(refusal) => Err(DialError::Refused(refusal)),
                reply => Ok((stream, reply)),
            }
        };
        let replied = timeout(HANDSHAKE_TIMEOUT, handshake).await;
        replied.unwrap_or(Err(DialError::Silent))
    }

    /// The first release accepts a newer node's hello, so the dialler has to look too.
    fn check_format(&self, reply: &HelloReply) -> Result<(), DialError> {
        let own = self.local.format;
        let its = match reply {
            HelloReply::Accepted(introduction) => introduction.member.format,
            HelloReply::Refused(Refusal::NotAdmitted(MembershipError::Outdated {
                needed,
                known,
            })) => *(if *known == own { needed } else { known }),
            _ => own,
        };
        match its.cmp(&own) {
            Ordering::Less => Err(DialError::OlderFormat(its)),
            Ordering::Equal => Ok(()),
            Ordering::Greater => Err(DialError::NewerFormat(its)),
        }
    }

    /// Asks the node at `address` who it is.
    pub(crate) async fn identify(&self, address: &str) -> Result<Introduction, DialError> {
        match self.dial(address, Purpose::Identify).await? {
            (_, HelloReply::Accepted(introduction)) => Ok(introduction),
            _ => Err(DialError::OtherProtocol),
        }
    }

    /// Whether another process with the same id answers at `address`. If so, the given incarnation
    /// runs on a copy of that process's data folder.
    pub(crate) async fn finds_other_incarnation(
        &self,
        address: &str,
        id: NodeId,
        incarnation: u64,
    ) -> bool {
        let found = timeout(ANSWER_TIMEOUT, self.identify(address)).await;
        matches!(found, Ok(Ok(found)) if found.id == id && found.incarnation != incarnation)
    }
}

/// Resolves the host name on every dial, since its addresses may change, and tries each address.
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
