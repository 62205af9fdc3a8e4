//! The dialler's end of a connection: many requests at once, each matched to its response.

use std::collections::HashMap;
use std::io;
use std::os::fd::AsFd;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use parking_lot::Mutex;
use tokio::io::{AsyncRead, BufReader};
use tokio::net::TcpStream;
use tokio::runtime::Handle;
use tokio::sync::{mpsc, oneshot};
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

use super::transport::DialledStream;
use super::wire::{self, Request, Response};
use crate::limits::KEEPALIVE_INTERVAL;

pub(crate) struct Connection {
    requests: mpsc::UnboundedSender<(u64, Request)>,
    next_number: AtomicU64,
    waiting: Mutex<HashMap<u64, oneshot::Sender<Response>>>,
    /// Cancelled when the connection breaks. Cancelling it closes the connection.
    pub closed: CancellationToken,
}

impl Connection {
    pub(crate) fn spawn(
        runtime: &Handle,
        mut stream: DialledStream,
        closed: CancellationToken,
    ) -> Arc<Self> {
        let (requests, queued) = mpsc::unbounded_channel();
        let connection = Arc::new(Self {
            requests,
            next_number: AtomicU64::new(0),
            waiting: Mutex::default(),
            closed,
        });
        let this = connection.clone();
        runtime.spawn(async move {
            if move_to_current_runtime(stream.get_mut().0).is_err() {
                return this.closed.cancel();
            }
            let (input, output) = tokio::io::split(stream);
            tokio::select! {
                _ = wire::send_all(output, queued) => {}
                _ = this.receive_all(BufReader::new(input)) => {}
                () = this.keep_alive() => {}
                () = this.closed.cancelled() => {}
            }
            this.closed.cancel();
        });
        connection
    }

    /// Queues the request at once, so requests leave in the order of these calls.
    pub(crate) fn request(
        self: &Arc<Self>,
        request: Request,
    ) -> impl Future<Output = Response> + use<> {
        let number = self.next_number.fetch_add(1, Relaxed);
        let (reply, response) = oneshot::channel();
        self.waiting.lock().insert(number, reply);
        let pending = PendingRequest {
            connection: self.clone(),
            number,
        };
        let sent = !self.closed.is_cancelled() && self.requests.send((number, request)).is_ok();
        async move {
            // The future must own the whole guard, and not only the field that it reads.
            let pending = pending;
            if !sent {
                return Response::Declined;
            }
            tokio::select! {
                biased;
                response = response => response.unwrap_or(Response::Unknown),
                () = pending.connection.closed.cancelled() => Response::Unknown,
            }
        }
    }

    async fn receive_all(&self, mut input: impl AsyncRead + Unpin) -> io::Result<()> {
        loop {
            let (number, response): (u64, Response) = wire::receive(&mut input).await?;
            if let Some(reply) = self.waiting.lock().remove(&number) {
                reply.send(response).ok();
            }
        }
    }

    /// Returns when the other side stops answering without having closed the connection.
    async fn keep_alive(self: &Arc<Self>) {
        loop {
            sleep(KEEPALIVE_INTERVAL).await;
            if timeout(3 * KEEPALIVE_INTERVAL, self.request(Request::Ping))
                .await
                .is_err()
            {
                return;
            }
        }
    }
}

/// Registers the socket with the current runtime. Otherwise every message would wake two threads:
/// that of the runtime which opened the socket, and then this one.
pub(crate) fn move_to_current_runtime(socket: &mut TcpStream) -> io::Result<()> {
    *socket = TcpStream::from_std(socket.as_fd().try_clone_to_owned()?.into())?;
    Ok(())
}

/// Removes a request from `waiting` when its caller stops waiting for the response.
struct PendingRequest {
    connection: Arc<Connection>,
    number: u64,
}

impl Drop for PendingRequest {
    fn drop(&mut self) {
        self.connection.waiting.lock().remove(&self.number);
    }
}
