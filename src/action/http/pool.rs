//! Connections to the servers that jobs call.
//!
//! A request that a closing connection swallows cannot be sent again, so a connection is used again
//! only when the server is very unlikely to be closing it. New connections are paced: a burst to a
//! quick server shares a few, and one to a slow server gets as many as it needs.

use std::collections::{HashMap, VecDeque};
use std::os::fd::{BorrowedFd, RawFd};
use std::pin::{Pin, pin};
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use anyhow::{Context, anyhow};
use bytes::Bytes;
use futures_util::future::poll_fn;
use http::{HeaderMap, Request, Response};
use http_body_util::Full;
use hyper::body::Incoming;
use hyper::client::conn::{TrySendError, http1};
use nix::poll::{PollFd, PollFlags, PollTimeout};
use parking_lot::Mutex;
use tokio::sync::{Semaphore, oneshot};

use super::dial::{Dialler, Stream};
use crate::model::limits::CONNECT_TIME;

/// Longer than a second, for jobs that fire each second. Shorter than two, the shortest time after
/// which common servers close an idle connection: a job with that same period would race them.
const LONGEST_IDLE: Duration = Duration::from_millis(1500);
/// Kept clear of a time that the server states.
const IDLE_MARGIN: Duration = Duration::from_millis(500);
/// Some servers close after each response without saying so. One that has left a connection open
/// for this long is not one of them.
const PROOF: Duration = Duration::from_millis(25);
/// Each turn allows one dial, and comes back after `TURN`, or when that connection closes. The
/// kernel completes a dial before the server accepts it, so finishing one proves nothing.
const TURNS: usize = 4;
const TURN: Duration = Duration::from_millis(5);
/// A node that is short of CPU sees every server as slow, and more connections would only crowd its
/// caches. So while calls come back briskly, a host gets this many for each millisecond of its
/// quickest recent answer, which would carry more than a node can send.
const PLENTY: usize = 32;
/// Calls within two turns.
const BRISK: usize = 16;
const RECENT: Duration = Duration::from_secs(3);
/// Dials under way to one host, however slow they are.
const DIALS: usize = 128;
/// A dial that met a full backlog is stuck for a second or more. After this long, its call takes
/// any connection that falls idle.
const SLOW_DIAL: Duration = Duration::from_millis(200);
const SWEEP: Duration = Duration::from_secs(1);
/// How long what is known of an unused host is kept.
const HOST_MEMORY: Duration = Duration::from_secs(600);

type Body = Full<Bytes>;

pub struct Pool {
    hosts: Mutex<HashMap<Box<str>, Arc<Host>>>,
    dialler: Dialler,
}

pub struct Host {
    origin: Box<str>,
    turns: Arc<Semaphore>,
    dials: Semaphore,
    /// Each open connection holds a clone.
    census: Arc<()>,
    state: Mutex<HostState>,
}

struct HostState {
    /// The most recently used is last.
    idle: VecDeque<Connection>,
    waiting: VecDeque<oneshot::Sender<Connection>>,
    keeps_connections: bool,
    used: Instant,
    /// When the last few calls came back, oldest first.
    answers: VecDeque<Instant>,
    /// How long the quickest recent call took, and when it came back.
    quickest: (Duration, Instant),
}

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
    _turn: oneshot::Sender<()>,
    _counted: Arc<()>,
}

impl Pool {
    pub fn new() -> Arc<Pool> {
        let pool = Arc::new(Pool {
            hosts: Mutex::default(),
            dialler: Dialler::default(),
        });
        tokio::spawn(sweep(Arc::downgrade(&pool)));
        pool
    }

    pub fn host(&self, origin: &str) -> Arc<Host> {
        let mut hosts = self.hosts.lock();
        if let Some(host) = hosts.get(origin) {
            return host.clone();
        }
        let host = Arc::new(Host {
            origin: origin.into(),
            turns: Arc::new(Semaphore::new(TURNS)),
            dials: Semaphore::new(DIALS),
            census: Arc::new(()),
            state: Mutex::new(HostState {
                idle: VecDeque::new(),
                waiting: VecDeque::new(),
                keeps_connections: false,
                used: Instant::now(),
                answers: VecDeque::new(),
                quickest: (Duration::MAX, Instant::now()),
            }),
        });
        hosts.insert(origin.into(), host.clone());
        host
    }

    /// An idle connection, one that falls idle, or a new one: whichever there is first.
    pub async fn connection(&self, host: &Host) -> anyhow::Result<Connection> {
        loop {
            let mut handed = match host.take_or_wait() {
                Ok(connection) if connection.is_usable() => return Ok(connection),
                Ok(_) => continue,
                Err(handed) => handed,
            };
            let leave = async {
                let dial = host.dials.acquire().await?;
                let turn = host.turns.clone().acquire_owned().await?;
                while host.has_plenty() {
                    tokio::time::sleep(TURN).await;
                }
                anyhow::Ok((dial, turn))
            };
            let (_dial, turn) = tokio::select! {
                biased;
                connection = &mut handed => match connection {
                    Ok(connection) if connection.is_usable() => return Ok(connection),
                    _ => continue,
                },
                leave = leave => leave?,
            };
            handed.close();
            let late = handed.try_recv().ok().or_else(|| host.state.lock().take());
            if let Some(connection) = late.filter(Connection::is_usable) {
                return Ok(connection);
            }
            let (open, closed) = oneshot::channel();
            tokio::spawn(async move {
                let _ = tokio::time::timeout(TURN, closed).await;
                drop(turn);
            });
            // Boxed, so that the calls that need no dial do not carry its size.
            let dialling = Box::pin(self.dial(host, open));
            let dialled = tokio::select! {
                dialled = tokio::time::timeout(CONNECT_TIME.duration(), dialling) => dialled,
                connection = host.instead_of_slow_dial() => return Ok(connection),
            };
            return dialled
                .unwrap_or_else(|_| Err(anyhow!("no answer within {CONNECT_TIME}")))
                .with_context(|| format!("cannot connect to {}", host.origin));
        }
    }

    async fn dial(&self, host: &Host, turn: oneshot::Sender<()>) -> anyhow::Result<Connection> {
        let (stream, socket) = self.dialler.connect(&host.origin).await?;
        let mut builder = http1::Builder::new();
        builder.title_case_headers(true);
        let (sender, driver) = builder.handshake(stream).await?;
        Ok(Connection {
            sender,
            driver: Some(Box::new(driver)),
            socket,
            idle: None,
            sent: Instant::now(),
            _turn: turn,
            _counted: host.census.clone(),
        })
    }
}

impl Host {
    fn has_plenty(&self) -> bool {
        let plenty = self.state.lock().plenty(Instant::now());
        plenty.is_some_and(|plenty| Arc::strong_count(&self.census) > plenty)
    }

    fn take_or_wait(&self) -> Result<Connection, oneshot::Receiver<Connection>> {
        let mut state = self.state.lock();
        state.take().ok_or_else(|| {
            let (hand, handed) = oneshot::channel();
            state.waiting.push_back(hand);
            handed
        })
    }

    async fn instead_of_slow_dial(&self) -> Connection {
        tokio::time::sleep(SLOW_DIAL).await;
        loop {
            let connection = match self.take_or_wait() {
                Ok(connection) => Some(connection),
                Err(handed) => handed.await.ok(),
            };
            if let Some(connection) = connection.filter(Connection::is_usable) {
                return connection;
            }
        }
    }

    /// Keeps a connection whose response, with these headers, has been read to its end.
    pub fn put_back(&self, mut connection: Connection, headers: &HeaderMap) {
        if connection.driver.is_none() || !connection.sender.is_ready() {
            return;
        }
        let now = Instant::now();
        let stated = stated_idle_time(headers).map(|time| time.saturating_sub(IDLE_MARGIN));
        connection.idle = Some((
            now,
            stated.map_or(LONGEST_IDLE, |time| time.min(LONGEST_IDLE)),
        ));
        let mut state = self.state.lock();
        state.used = now;
        state.note_answer(now - connection.sent, now);
        let open = Arc::strong_count(&self.census);
        // A call that came back at once was not crowded, however many slow ones are open beside it.
        if now - connection.sent > TURN && state.plenty(now).is_some_and(|plenty| open > 2 * plenty)
        {
            // Closing takes a system call, which other calls need not wait for.
            return drop(state);
        }
        state.idle.push_back(connection);
        while state.keeps_connections
            && !state.idle.is_empty()
            && let Some(hand) = state.waiting.pop_front()
        {
            let refused = state.idle.pop_back().and_then(|idle| hand.send(idle).err());
            state.idle.extend(refused);
        }
    }
}

impl HostState {
    fn note_answer(&mut self, took: Duration, now: Instant) {
        if self.answers.len() == BRISK {
            self.answers.pop_front();
        }
        self.answers.push_back(now);
        if took <= self.quickest.0 || now - self.quickest.1 > RECENT {
            self.quickest = (took, now);
        }
    }

    /// How many connections are enough, if calls come back briskly.
    fn plenty(&self, now: Instant) -> Option<usize> {
        let brisk = self.answers.len() == BRISK && now - self.answers[0] < 2 * TURN;
        (brisk && self.keeps_connections)
            .then(|| PLENTY * (1 + self.quickest.0.as_millis() as usize))
    }

    fn take(&mut self) -> Option<Connection> {
        while !self.keeps_connections {
            let rested = |oldest: &mut Connection| oldest.idle_for() >= PROOF;
            let oldest = self.idle.pop_front_if(rested)?;
            if oldest.is_usable() {
                self.keeps_connections = true;
                return Some(oldest);
            }
        }
        self.idle.pop_back()
    }
}

impl Connection {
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

    fn idle_for(&self) -> Duration {
        self.idle
            .map_or(Duration::ZERO, |(since, _)| since.elapsed())
    }

    fn is_fresh(&self) -> bool {
        self.idle.is_some_and(|(_, most)| self.idle_for() < most)
    }

    /// Asks the kernel, since a busy runtime hears of a close late. An idle connection with
    /// anything to read is closing.
    fn is_usable(&self) -> bool {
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

async fn sweep(pool: Weak<Pool>) {
    loop {
        tokio::time::sleep(SWEEP).await;
        let Some(pool) = pool.upgrade() else { return };
        pool.hosts.lock().retain(|_, host| {
            let mut state = host.state.lock();
            state.idle.retain(Connection::is_fresh);
            state.waiting.retain(|hand| !hand.is_closed());
            Arc::strong_count(host) > 1 || state.used.elapsed() < HOST_MEMORY
        });
    }
}
