//! The listening end: greets each connection, then answers its requests concurrently.

use std::fs::File;
use std::io::{self, Write};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use openraft::raft::{AppendEntriesRequest, AppendError};
use parking_lot::Mutex;
use tokio::io::BufReader;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::mpsc;
use tokio::time::{sleep, timeout};
use tokio_rustls::server::TlsStream;

use super::wire::{self, Greeting, Hello, Introduction, Purpose, Request, Response};
use crate::error::{Fatal, StorageError};
use crate::limits::{HANDSHAKE_TIMEOUT, KEEPALIVE, TICK};
use crate::node::{Node, internal};
use crate::signal::blocking;
use crate::storage::folder::Staged;
use crate::storage::state::SnapshotFile;
use crate::types::{Raft, Types, Vote, entries};

pub async fn listen(node: &Arc<Node>, listener: std::net::TcpListener) -> Result<(), Fatal> {
    listener.set_nonblocking(true).map_err(internal)?;
    let listener = TcpListener::from_std(listener).map_err(internal)?;
    loop {
        let Ok((socket, from)) = listener.accept().await else {
            // Out of file descriptors, most likely; some will be freed.
            sleep(TICK).await;
            continue;
        };
        let node = node.clone();
        tokio::spawn(async move {
            if let Err(error) = serve(node, socket).await {
                tracing::debug!("the connection from {from} ended: {error}");
            }
        });
    }
}

async fn serve(node: Arc<Node>, socket: TcpStream) -> io::Result<()> {
    socket.set_nodelay(true)?;
    let mut stream = timeout(HANDSHAKE_TIMEOUT, node.tls.acceptor.accept(socket)).await??;
    let hello: Hello = timeout(HANDSHAKE_TIMEOUT, wire::receive(&mut stream)).await??;
    let greeting = node.greet(&hello).await.unwrap_or_else(Greeting::Refused);
    wire::send(&mut stream, wire::frame(&greeting)).await?;
    let (Purpose::Call { lane, .. }, Greeting::Welcome(_)) = (hello.purpose, greeting) else {
        return Ok(());
    };
    let runtime = node.runtime_of(lane).clone();
    let session = Arc::new(Session {
        node,
        from: hello.from,
        snapshot: Mutex::default(),
    });
    runtime.spawn(converse(session, stream)).await?
}

async fn converse(session: Arc<Session>, mut stream: TlsStream<TcpStream>) -> io::Result<()> {
    super::adopt(stream.get_mut().0)?;
    let (input, output) = tokio::io::split(stream);
    let (responses, queued) = mpsc::unbounded_channel();
    let receive = async {
        let mut input = BufReader::new(input);
        loop {
            let next = timeout(5 * KEEPALIVE, wire::receive(&mut input));
            let (number, request): (u64, Request) = next.await??;
            let (session, responses) = (session.clone(), responses.clone());
            // This runtime starts tasks in order, so pipelined appends reach Raft in order.
            tokio::spawn(async move {
                let response = session.respond(request).await;
                responses.send((number, response)).ok();
            });
        }
    };
    tokio::select! {
        ended = receive => ended,
        ended = wire::send_all(output, queued) => ended,
    }
}

/// One connection from a member.
struct Session {
    node: Arc<Node>,
    from: Introduction,
    snapshot: Mutex<Option<(Staged, File)>>,
}

impl Session {
    async fn respond(self: Arc<Self>, request: Request) -> Response {
        let node = self.node.clone();
        let stored = match request {
            Request::Ping => return node.pinged(&self.from),
            Request::SnapshotPart(bytes) => blocking(move || self.store(&bytes)).await,
            Request::SnapshotEnd(vote) => self.install(vote).await,
            other => return node.respond(other).await,
        };
        stored.unwrap_or_else(|error| {
            let error = StorageError::at(&node.config.data_dir)(error);
            node.alarm.raise(error.into());
            Response::Lost
        })
    }

    fn store(&self, bytes: &[u8]) -> io::Result<Response> {
        let mut snapshot = self.snapshot.lock();
        let (_, file) = match &mut *snapshot {
            Some(begun) => begun,
            none => none.insert(Staged::create(&self.node.config.data_dir)?),
        };
        file.write_all(bytes)?;
        Ok(Response::Done)
    }

    async fn install(&self, vote: Vote) -> io::Result<Response> {
        let received = self.snapshot.lock().take();
        let (Some((staged, file)), Some(running)) = (received, self.node.running.get()) else {
            return Ok(Response::Declined);
        };
        let path = staged.0.clone();
        let snapshot = blocking(move || file.sync_all().and_then(|()| SnapshotFile::open(&path)));
        let installed = running.raft.install_full_snapshot(vote, snapshot.await?);
        let Ok(installed) = installed.await else {
            return Ok(Response::Lost);
        };
        tracing::info!("received a snapshot from {}", self.from.member.name);
        Ok(Response::Installed(installed.vote))
    }
}

impl Node {
    /// Answers a request that needs no connection, from another member or from this one.
    pub async fn respond(self: &Arc<Self>, request: Request) -> Response {
        let Some(raft) = self.running.get().map(|running| &running.raft) else {
            return Response::Declined;
        };
        let response = match request {
            Request::Append {
                vote,
                previous,
                records,
                committed,
                stranded,
            } => {
                let Ok(entries) = entries(records) else {
                    return Response::Declined;
                };
                let append = AppendEntriesRequest {
                    vote,
                    prev_log_id: previous,
                    entries,
                    leader_commit: committed,
                };
                self.append(raft, append, stranded).await
            }
            Request::PreVote(request) => raft.pre_vote(request).await.ok().map(Response::Voted),
            Request::Vote(request) => raft.vote(request).await.ok().map(Response::Voted),
            Request::Transfer(request) => {
                let handled = raft.handle_transfer_leader(request).await;
                handled.ok().map(Response::Transferred)
            }
            Request::ReadIndex => match self.leadership.current() {
                Some(tenure) => tenure.read_index().await.ok().map(Response::Index),
                None => Some(Response::Declined),
            },
            Request::Admit(id, member) => Some(self.admit(id, member).await),
            Request::Ask(request) => Some(self.deliver(request).await),
            Request::Ping | Request::SnapshotPart(_) | Request::SnapshotEnd(_) => {
                Some(Response::Declined)
            }
        };
        response.unwrap_or(Response::Lost)
    }

    async fn append(
        &self,
        raft: &Raft,
        append: AppendEntriesRequest<Types>,
        stranded: bool,
    ) -> Option<Response> {
        let response = match raft.append_entries(append).await.ok()? {
            Ok(last) => Response::Appended(last),
            Err(AppendError::HigherVote(vote)) => return Some(Response::HigherVote(vote)),
            Err(AppendError::Conflict { log_id, hint }) => {
                Response::Conflict(log_id, hint.map(|hint| hint.log_ids))
            }
        };
        self.leadership.stranded.store(stranded, Relaxed);
        Some(response)
    }
}
