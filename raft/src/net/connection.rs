//! The dialler's end of a connection: many calls at once, each matched to its response.

use std::collections::HashMap;
use std::io;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use parking_lot::Mutex;
use tokio::io::{AsyncRead, BufReader};
use tokio::runtime::Handle;
use tokio::sync::{mpsc, oneshot};
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

use super::dial::Stream;
use super::wire::{self, Request, Response};
use crate::limits::KEEPALIVE;

pub struct Connection {
    requests: mpsc::UnboundedSender<(u64, Request)>,
    next: AtomicU64,
    waiting: Mutex<HashMap<u64, oneshot::Sender<Response>>>,
    /// Cancelled when the connection breaks. Cancelling it closes the connection.
    pub closed: CancellationToken,
}

impl Connection {
    pub fn spawn(runtime: &Handle, mut stream: Stream, closed: CancellationToken) -> Arc<Self> {
        let (requests, queued) = mpsc::unbounded_channel();
        let connection = Arc::new(Self {
            requests,
            next: AtomicU64::new(0),
            waiting: Mutex::default(),
            closed,
        });
        let this = connection.clone();
        runtime.spawn(async move {
            if super::adopt(stream.get_mut().0).is_err() {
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
    pub fn call(self: &Arc<Self>, request: Request) -> impl Future<Output = Response> + use<> {
        let number = self.next.fetch_add(1, Relaxed);
        let (reply, response) = oneshot::channel();
        self.waiting.lock().insert(number, reply);
        let open = OpenCall(self.clone(), number);
        let sent = !self.closed.is_cancelled() && self.requests.send((number, request)).is_ok();
        async move {
            if !sent {
                return Response::Declined;
            }
            tokio::select! {
                biased;
                response = response => response.unwrap_or(Response::Lost),
                () = open.connection().closed.cancelled() => Response::Lost,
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

    /// Ends when the other side has gone without a word.
    async fn keep_alive(self: &Arc<Self>) {
        loop {
            sleep(KEEPALIVE).await;
            if timeout(3 * KEEPALIVE, self.call(Request::Ping))
                .await
                .is_err()
            {
                return;
            }
        }
    }
}

/// Forgets a call whose caller gave up.
struct OpenCall(Arc<Connection>, u64);

impl OpenCall {
    fn connection(&self) -> &Connection {
        &self.0
    }
}

impl Drop for OpenCall {
    fn drop(&mut self) {
        self.0.waiting.lock().remove(&self.1);
    }
}
