//! One open connection.
//!
//! A request that a closing connection swallows cannot be sent again, so a connection is used again
//! only when the server is very unlikely to be closing it.

use std::os::fd::{BorrowedFd, RawFd};
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::Bytes;
use futures_util::future::poll_fn;
use http::{HeaderMap, Request, Response};
use http_body_util::Full;
use hyper::body::Incoming;
use hyper::client::conn::{TrySendError, http1};
use nix::poll::{PollFd, PollFlags, PollTimeout};
use tokio::sync::oneshot;

use super::dial::Stream;

/// Longer than a second, for jobs that fire each second. Shorter than two, the shortest time after
/// which common servers close an idle connection: a job with that same period would race them.
const LONGEST_IDLE: Duration = Duration::from_millis(1500);
/// Kept clear of a time that the server states.
const IDLE_MARGIN: Duration = Duration::from_millis(500);

type Body = Full<Bytes>;

/// It has no task of its own. Whoever holds it drives it, and dropping it closes it at once.
pub struct Connection {
    sender: http1::SendRequest<Body>,
    /// `None` once it has closed.
    driver: Option<Box<http1::Connection<Stream, Body>>>,
    /// Open for as long as `driver` is set.
    socket: RawFd,
    /// When it last fell idle, and for how long it may stay so.
    idle: Option<(Instant, Duration)>,
    sent: Instant,
    _marks: Marks,
}

/// What tells its host that a connection has closed.
pub struct Marks {
    pub _turn: oneshot::Sender<()>,
    pub _counted: Arc<()>,
}

impl Connection {
    pub async fn open(stream: Stream, socket: RawFd, marks: Marks) -> hyper::Result<Connection> {
        let mut builder = http1::Builder::new();
        builder.title_case_headers(true);
        let (sender, driver) = builder.handshake(stream).await?;
        Ok(Connection {
            sender,
            driver: Some(Box::new(driver)),
            socket,
            idle: None,
            sent: Instant::now(),
            _marks: marks,
        })
    }

    pub fn is_reused(&self) -> bool {
        self.idle.is_some()
    }

    /// The error holds the request if none of it was written.
    pub async fn send(
        &mut self,
        request: Request<Body>,
    ) -> Result<Response<Incoming>, Box<TrySendError<Request<Body>>>> {
        self.sent = Instant::now();
        let response = self.sender.try_send_request(request);
        self.drive(response).await.map_err(Box::new)
    }

    /// Does the connection's reading and writing while `work`, which depends on it, is waiting.
    pub async fn drive<T>(&mut self, work: impl Future<Output = T>) -> T {
        let mut work = pin!(work);
        poll_fn(|context| {
            // Its errors reach the request or the body that they concern.
            self.driver
                .take_if(|driver| Pin::new(driver).poll(context).is_ready());
            work.as_mut().poll(context)
        })
        .await
    }

    /// A response with these headers has been read to its end. Gives how long its call took, if
    /// the connection can take another.
    pub fn rest(&mut self, headers: &HeaderMap, now: Instant) -> Option<Duration> {
        let stated = stated_idle_time(headers).map(|time| time.saturating_sub(IDLE_MARGIN));
        let most = stated.map_or(LONGEST_IDLE, |time| time.min(LONGEST_IDLE));
        self.idle = Some((now, most));
        (self.driver.is_some() && self.sender.is_ready()).then(|| now - self.sent)
    }

    pub fn idle_for(&self) -> Duration {
        self.idle
            .map_or(Duration::ZERO, |(since, _)| since.elapsed())
    }

    pub fn is_fresh(&self) -> bool {
        self.idle.is_some_and(|(_, most)| self.idle_for() < most)
    }

    /// Asks the kernel, since a busy runtime hears of a close late. An idle connection with
    /// anything to read is closing.
    pub fn is_usable(&self) -> bool {
        self.is_fresh() && self.driver.is_some() && {
            // SAFETY: `driver` owns the socket, and outlives this borrow.
            let socket = unsafe { BorrowedFd::borrow_raw(self.socket) };
            let mut readable = [PollFd::new(socket, PollFlags::POLLIN)];
            nix::poll::poll(&mut readable, PollTimeout::ZERO) == Ok(0)
        }
    }
}

/// From `Keep-Alive: timeout=5, max=100`.
fn stated_idle_time(headers: &HeaderMap) -> Option<Duration> {
    let mut parts = headers.get("keep-alive")?.to_str().ok()?.split(',');
    let seconds = parts.find_map(|part| part.trim().strip_prefix("timeout="))?;
    seconds.parse().ok().map(Duration::from_secs)
}
