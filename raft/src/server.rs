//! The listening end: answers each connection's hello, and then its requests, concurrently.

use std::io;
use std::sync::Arc;

use bytes::Bytes;
use tokio::io::BufReader;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{Mutex, mpsc};
use tokio::time::{sleep, timeout};

use crate::consensus::Consensus;
use crate::error::{FatalError, MembershipError, StorageError};
use crate::forward::Forwarder;
use crate::handler::RequestHandler;
use crate::limits::{ANSWER_TIMEOUT, KEEPALIVE_INTERVAL, TICK};
use crate::local::LocalNode;
use crate::membership::callers::CallerChecks;
use crate::net::connection::move_to_current_runtime;
use crate::net::transport::{AcceptedStream, Transport};
use crate::net::wire::{
    self, Hello, HelloReply, Introduction, Purpose, Refusal, Request, Response,
};
use crate::shutdown::Shutdown;
use crate::storage::state_machine::{Snapshot, SnapshotData};
use crate::transfer::IncomingSnapshot;
use crate::types::{Cluster, Vote};

pub(crate) struct Server {
    pub local: Arc<LocalNode>,
    pub consensus: Arc<Consensus>,
    pub transport: Arc<Transport>,
    pub checks: CallerChecks,
    pub handler: Arc<RequestHandler>,
    /// Passes a blank node's request to join on to the leader.
    pub forwarder: Arc<Forwarder>,
    pub shutdown: Shutdown,
}

impl Server {
    /// Returns only if the listener cannot be used.
    pub(crate) async fn listen(
        self: Arc<Self>,
        listener: std::net::TcpListener,
    ) -> Result<(), FatalError> {
        listener
            .set_nonblocking(true)
            .map_err(FatalError::internal)?;
        let listener = TcpListener::from_std(listener).map_err(FatalError::internal)?;
        loop {
            let Ok((socket, from)) = listener.accept().await else {
                // The process has most likely run out of file descriptors, and some will be freed.
                sleep(TICK).await;
                continue;
            };
            let server = self.clone();
            tokio::spawn(async move {
                if let Err(error) = server.accept(socket).await {
                    tracing::debug!("the connection from {from} ended: {error}");
                }
            });
        }
    }

    async fn accept(self: Arc<Self>, socket: TcpStream) -> io::Result<()> {
        let (mut stream, hello) = self.transport.accept(socket).await?;
        let reply = self
            .answer_hello(&hello)
            .await
            .unwrap_or_else(HelloReply::Refused);
        wire::send(&mut stream, &reply).await?;
        let (Purpose::Requests { class, .. }, HelloReply::Accepted(_)) = (hello.purpose, reply)
        else {
            return Ok(());
        };
        let runtime = self.transport.runtime_for(class).clone();
        let connection = Arc::new(InboundConnection {
            server: self,
            from: hello.from,
            snapshot: Mutex::default(),
        });
        runtime.spawn(serve_connection(connection, stream)).await?
    }

    async fn answer_hello(&self, hello: &Hello) -> Result<HelloReply, Refusal> {
        let from = &hello.from;
        let own_name = &self.local.config.name;
        // A cluster that counts this node as a member does so whatever its format.
        if let Purpose::Requests {
            cluster, id, name, ..
        } = &hello.purpose
            && *id != self.local.id
            && name == own_name
        {
            self.checks.handle_claim(*cluster, &from.member.address);
        }
        let (own, its) = (self.local.format, from.member.format);
        if own != its {
            // Every release decodes this refusal.
            return Err(Refusal::NotAdmitted(MembershipError::Outdated {
                needed: own.max(its),
                known: own.min(its),
            }));
        }
        match &hello.purpose {
            Purpose::Identify => {}
            Purpose::Join => return self.request_admission(from).await.map(HelloReply::Admitted),
            Purpose::Announce => self.checks.verify_member(from).await?,
            Purpose::Requests { id, .. } => {
                self.checks.verify_member(from).await?;
                if *id != self.local.id {
                    return Err(Refusal::OtherMember(own_name.clone()));
                }
                self.consensus.running().ok_or(Refusal::Starting)?;
            }
        }
        Ok(HelloReply::Accepted(self.transport.introduction()))
    }

    /// Asks the leader to admit a blank node.
    async fn request_admission(&self, from: &Introduction) -> Result<Cluster, Refusal> {
        let cluster = self.local.cluster.get().ok_or(Refusal::Blank)?;
        let admit = Request::Admit(from.id, from.member.clone());
        match self
            .forwarder
            .send_to_leader(admit, 2 * ANSWER_TIMEOUT)
            .await
        {
            Response::Index(member_since) => Ok(Cluster {
                member_since,
                ..cluster.clone()
            }),
            Response::Refused(refusal) => Err(refusal),
            _ => Err(Refusal::NoLeader),
        }
    }
}

async fn serve_connection(
    connection: Arc<InboundConnection>,
    mut stream: AcceptedStream,
) -> io::Result<()> {
    move_to_current_runtime(stream.get_mut().0)?;
    let (input, output) = tokio::io::split(stream);
    let (responses, queued) = mpsc::unbounded_channel();
    let receive = async {
        let mut input = BufReader::new(input);
        loop {
            let next = timeout(5 * KEEPALIVE_INTERVAL, wire::receive(&mut input));
            let (number, request): (u64, Request) = next.await??;
            let (connection, responses) = (connection.clone(), responses.clone());
            // This runtime starts tasks in order, so pipelined appends reach Raft in order.
            tokio::spawn(async move {
                let response = connection.respond(request).await;
                responses.send((number, response)).ok();
            });
        }
    };
    tokio::select! {
        ended = receive => ended,
        ended = wire::send_all(output, queued) => ended,
    }
}

struct InboundConnection {
    server: Arc<Server>,
    from: Introduction,
    /// The snapshot that is arriving. If the connection breaks, what came of it is deleted.
    snapshot: Mutex<Option<IncomingSnapshot>>,
}

impl InboundConnection {
    async fn respond(self: Arc<Self>, request: Request) -> Response {
        let server = self.server.clone();
        let stored = match request {
            Request::Ping => return server.checks.answer_ping(&self.from),
            Request::SnapshotPart(part) => self.load_snapshot_part(part).await,
            Request::SnapshotEnd(vote) => self.install_snapshot(vote).await,
            other => return server.handler.respond(other).await,
        };
        stored.unwrap_or_else(|error| {
            let error = StorageError::at(&server.local.config.data_dir)(error);
            server.shutdown.fail(error.into());
            Response::Unknown
        })
    }

    async fn load_snapshot_part(&self, part: Bytes) -> io::Result<Response> {
        let Some(state) = self.server.consensus.state() else {
            return Ok(Response::Declined);
        };
        let mut snapshot = self.snapshot.lock().await;
        let incoming = (snapshot.take()).unwrap_or_else(|| IncomingSnapshot::start(state.clone()));
        if !incoming.add(part).await {
            return incoming.finish().await.map(|_| Response::Declined);
        }
        *snapshot = Some(incoming);
        Ok(Response::Done)
    }

    async fn install_snapshot(&self, vote: Vote) -> io::Result<Response> {
        let incoming = self.snapshot.lock().await.take();
        let (Some(incoming), Some(running)) = (incoming, self.server.consensus.running()) else {
            return Ok(Response::Declined);
        };
        let received = incoming.finish().await?;
        let snapshot = Snapshot {
            meta: received.meta.clone(),
            snapshot: SnapshotData::Received(received),
        };
        let installed = running.raft.install_full_snapshot(vote, snapshot);
        let Ok(installed) = installed.await else {
            return Ok(Response::Unknown);
        };
        tracing::info!("received a snapshot from {}", self.from.member.name);
        Ok(Response::Installed(installed.vote))
    }
}
