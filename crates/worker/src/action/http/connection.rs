//! One open connection.
//!
//! A request that a closing connection swallows cannot be sent again, so a connection is used again
//! only when the server is very unlikely to be closing it.

use std::io;
use std::os::fd::{BorrowedFd, RawFd};
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::task::{self, Poll};
use std::time::{Duration, Instant};

use anyhow::{Context, ensure};
use futures_util::future::poll_fn;
use nix::poll::{PollFd, PollFlags, PollTimeout};
use quorate_model::limits::RESPONSE_HEAD_BYTES;
use tokio::io::{AsyncReadExt, AsyncWrite};
use tokio::sync::oneshot;
use tokio_util::either::Either;

use super::dial::Stream;
use super::response::{Body, Head, Piece};

/// Longer than a second, for jobs that fire each second. Shorter than two, the shortest time after
/// which common servers close an idle connection: a job with that same period would race them.
const LONGEST_IDLE: Duration = Duration::from_millis(1500);
/// Kept clear of a time that the server states.
const IDLE_MARGIN: Duration = Duration::from_millis(500);
/// The least room that a read is given.
const READ_BYTES: usize = 4096;

/// Dropping it closes it at once.
pub struct Connection {
    stream: Stream,
    /// The one that `stream` owns.
    socket: RawFd,
    request: Vec<u8>,
    /// A server may answer before it has read it all.
    written: usize,
    input: Vec<u8>,
    /// How much of the input has been dealt with.
    taken: usize,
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
    pub fn new(stream: Stream, socket: RawFd, marks: Marks) -> Connection {
        Connection {
            stream,
            socket,
            request: Vec::new(),
            written: 0,
            input: Vec::new(),
            taken: 0,
            idle: None,
            sent: Instant::now(),
            _marks: marks,
        }
    }

    pub fn is_reused(&self) -> bool {
        self.idle.is_some()
    }

    pub async fn send(&mut self, request: Vec<u8>) -> anyhow::Result<Head> {
        let asked_for_head = request.starts_with(b"HEAD ");
        (self.request, self.written, self.sent) = (request, 0, Instant::now());
        loop {
            ensure!(self.read_more().await?, "it closed the connection");
            if let Some((head, length)) = Head::parse(&self.input, asked_for_head)? {
                self.taken = length;
                return Ok(head);
            }
        }
    }

    /// The next of the body's content, or `None` at its end.
    pub async fn content(&mut self, body: &mut Body) -> anyhow::Result<Option<&[u8]>> {
        while !body.is_over() {
            match body.take(&self.input[self.taken..])? {
                Some(Piece::Content(length)) => {
                    self.taken += length;
                    return Ok(Some(&self.input[self.taken - length..self.taken]));
                }
                Some(Piece::Framing(length)) => self.taken += length,
                None if self.read_more().await? => {}
                None => {
                    ensure!(*body == Body::UntilClosed, "it closed the connection");
                    break;
                }
            }
        }
        Ok(None)
    }

    /// False if the server has closed its side.
    async fn read_more(&mut self) -> anyhow::Result<bool> {
        // A read that fills its room is of a long body, which is worth longer reads.
        let room = READ_BYTES.max(self.taken.min(16 * READ_BYTES) * 2);
        self.input.drain(..std::mem::take(&mut self.taken));
        ensure!(
            self.input.len() <= RESPONSE_HEAD_BYTES,
            "the response's headers are over {} KiB",
            RESPONSE_HEAD_BYTES >> 10
        );
        self.input.reserve(room);
        let read = poll_fn(|context| {
            // If a write fails, the read gives the server's answer or fails as well.
            let _ = self.poll_write(context);
            pin!(self.stream.read_buf(&mut self.input)).poll(context)
        });
        match read.await {
            // Many servers close without TLS's goodbye. A body that states its end still shows a cut.
            Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => Ok(false),
            read => Ok(read.context("the connection failed")? > 0),
        }
    }

    fn poll_write(&mut self, context: &mut task::Context<'_>) -> Poll<io::Result<()>> {
        while let unsent @ [_, ..] = &self.request[self.written..] {
            match task::ready!(Pin::new(&mut self.stream).poll_write(context, unsent))? {
                0 => return Poll::Ready(Err(io::ErrorKind::WriteZero.into())),
                written => self.written += written,
            }
        }
        Pin::new(&mut self.stream).poll_flush(context)
    }

    /// This response has been read to its end. Gives how long its call took, if the connection can
    /// take another.
    pub fn rest(&mut self, head: &Head, now: Instant) -> Option<Duration> {
        let stated = head.idle_time.map(|time| time.saturating_sub(IDLE_MARGIN));
        let most = stated.map_or(LONGEST_IDLE, |time| time.min(LONGEST_IDLE));
        self.idle = Some((now, most));
        let in_step = std::mem::take(&mut self.request).len() == std::mem::take(&mut self.written)
            && self.taken == self.input.len();
        // TLS may hold more than has been read from it, or the server's goodbye.
        let holds_more =
            matches!(&self.stream, Either::Right(tls) if !tls.get_ref().1.wants_read());
        (head.persists && in_step && !holds_more).then(|| now - self.sent)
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
        self.is_fresh() && {
            // SAFETY: `stream` owns the socket, and outlives this borrow.
            let socket = unsafe { BorrowedFd::borrow_raw(self.socket) };
            let mut readable = [PollFd::new(socket, PollFlags::POLLIN)];
            nix::poll::poll(&mut readable, PollTimeout::ZERO) == Ok(0)
        }
    }
}
