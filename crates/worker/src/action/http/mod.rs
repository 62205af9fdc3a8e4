//! HTTP actions.
//!
//! A request is never sent twice.
//! No error repeats a header's value, or a URL's password or query.
//!
//! A call has no task of its own. It stands in its server's line, and each busy connection has a
//! task that takes one call after another from there.

pub mod address;
mod call;
mod connection;
mod dial;
mod exchange;
mod host;
mod response;

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, anyhow};
use connection::{Connection, Marks};
use dial::Dialler;
use exchange::{Attempt, Next};
use host::{Dial, Host, Step, TURN};
use parking_lot::Mutex;
use quorate_model::Time;
use quorate_model::limits::CONNECT_TIME;
use tokio::sync::{oneshot, watch};
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

use super::{Ready, Shared, clock};

const SWEEP: Duration = Duration::from_secs(1);
/// Looking for ended calls takes a pass over every line, so it is done no more often than this.
const BETWEEN_REMOVALS: Duration = Duration::from_millis(10);

pub(super) struct Client {
    shared: Arc<Shared>,
    dialler: Dialler,
    servers: Mutex<HashMap<Box<str>, Arc<Server>>>,
    /// The attempts that were granted ahead of their time, by that time.
    #[expect(clippy::vec_box, reason = "they stay in their boxes through the line")]
    early: Mutex<BTreeMap<Time, Vec<Box<Attempt>>>>,
}

struct Server {
    origin: Box<str>,
    host: Mutex<Host<Box<Attempt>>>,
}

impl Client {
    /// `ends` changes when calls have been ended, and closes once all have.
    pub fn new(shared: Arc<Shared>, ends: watch::Receiver<()>) -> Arc<Client> {
        let client = Arc::new(Client {
            shared,
            dialler: Dialler::default(),
            servers: Mutex::default(),
            early: Mutex::default(),
        });
        tokio::spawn(client.clone().tend(ends));
        client
    }

    /// `wait` is how long it is until the time that the grant names, if it names one.
    pub fn start(
        self: &Arc<Self>,
        ready: Ready,
        wait: Option<(Time, Duration)>,
        ended: CancellationToken,
    ) {
        let Some(attempt) = Attempt::prepare(ready, ended, &self.shared) else {
            return;
        };
        let Some((opens, wait)) = wait else {
            return self.line_up(attempt);
        };
        let mut early = self.early.lock();
        let together = early.entry(opens).or_default();
        together.push(attempt);
        if together.len() == 1 {
            tokio::spawn(self.clone().release(opens, Instant::now() + wait));
        }
    }

    async fn release(self: Arc<Self>, opens: Time, at: Instant) {
        clock::wait_exactly(at).await;
        let attempts = self.early.lock().remove(&opens);
        for attempt in attempts.into_iter().flatten() {
            self.line_up(attempt);
        }
    }

    fn line_up(self: &Arc<Self>, attempt: Box<Attempt>) {
        let server = self.server(attempt.origin());
        let mut host = server.host.lock();
        // Under the lock, or `tend` could look for it just before it joins.
        if attempt.ended.is_cancelled() {
            return self.cut_short(attempt);
        }
        let rank = attempt.rank;
        host.join(attempt, rank);
        drop(host);
        self.advance(&server);
    }

    fn server(&self, origin: &str) -> Arc<Server> {
        let mut servers = self.servers.lock();
        if let Some(server) = servers.get(origin) {
            return server.clone();
        }
        let server = Arc::new(Server {
            origin: origin.into(),
            host: Mutex::new(Host::new()),
        });
        servers.insert(origin.into(), server.clone());
        server
    }

    /// Begins all that can be done for the server's line.
    fn advance(self: &Arc<Self>, server: &Arc<Server>) {
        while let Some((attempt, connection)) = self.next_call(server) {
            tokio::spawn(self.clone().serve(server.clone(), attempt, connection));
        }
    }

    /// Gives a call that has a connection, or else dials as far as the host allows.
    fn next_call(self: &Arc<Self>, server: &Arc<Server>) -> Option<(Box<Attempt>, Connection)> {
        loop {
            let dial = match server.host.lock().step()? {
                Step::Send(attempt, connection) => return Some((attempt, connection)),
                Step::Dial(dial) => Some(dial),
                Step::Pause => None,
            };
            tokio::spawn(self.clone().take_turn(server.clone(), dial));
        }
    }

    async fn take_turn(self: Arc<Self>, server: Arc<Server>, dial: Option<Dial>) {
        match dial {
            Some(dial) => {
                let (turn, closed) = oneshot::channel();
                tokio::spawn(self.clone().dial(server.clone(), dial, turn));
                let _ = timeout(TURN, closed).await;
            }
            None => sleep(TURN).await,
        }
        server.host.lock().turn_ended();
        self.advance(&server);
    }

    async fn dial(self: Arc<Self>, server: Arc<Server>, dial: Dial, turn: oneshot::Sender<()>) {
        let marks = Marks {
            _turn: turn,
            _counted: dial.counted,
        };
        let dialling = async {
            let (stream, socket) = self.dialler.connect(&server.origin).await?;
            Ok(Connection::new(stream, socket, marks))
        };
        let dialled = tokio::select! {
            dialled = timeout(CONNECT_TIME.duration(), dialling) => dialled,
            _ = dial.given_up => return,
        };
        let dialled = dialled
            .unwrap_or_else(|_| Err(anyhow!("no answer within {CONNECT_TIME}")))
            .with_context(|| format!("cannot connect to {}", server.origin));
        match dialled {
            Ok(connection) => {
                let attempt = server.host.lock().dialled(dial.number);
                if let Some(attempt) = attempt {
                    tokio::spawn(self.clone().serve(server.clone(), attempt, connection));
                }
            }
            Err(error) => {
                let attempt = server.host.lock().dial_failed(dial.number);
                if let Some(attempt) = attempt {
                    attempt.conclude(Err(error), &self.shared).await;
                }
            }
        }
        self.advance(&server);
    }

    /// Makes this call, and then others for as long as there is one with a connection for it.
    async fn serve(
        self: Arc<Self>,
        server: Arc<Server>,
        attempt: Box<Attempt>,
        connection: Connection,
    ) {
        let mut next = Some((attempt, connection));
        while let Some((mut attempt, connection)) = next {
            let ended = attempt.ended.clone();
            // Dropping the exchange closes its connection there and then.
            let exchanged = tokio::select! {
                biased;
                () = ended.cancelled() => Ok(Next::CutShort),
                exchanged = attempt.exchange(connection, &server.host, &self.shared) => exchanged,
            };
            match exchanged {
                Ok(Next::Again) => self.line_up(attempt),
                last => attempt.conclude(last, &self.shared).await,
            }
            next = self.next_call(&server);
        }
    }

    fn cut_short(&self, attempt: Box<Attempt>) {
        let shared = self.shared.clone();
        tokio::spawn(async move { attempt.conclude(Ok(Next::CutShort), &shared).await });
    }

    /// Takes ended attempts out of line and closes idle connections, until the worker has gone.
    async fn tend(self: Arc<Self>, mut ends: watch::Receiver<()>) {
        let mut sweeps = tokio::time::interval(SWEEP);
        sweeps.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Delay);
        loop {
            tokio::select! {
                more = ends.changed() => {
                    for server in self.servers.lock().values() {
                        let ended = server.host.lock().remove(|call| call.ended.is_cancelled());
                        ended.into_iter().for_each(|attempt| self.cut_short(attempt));
                        self.advance(server);
                    }
                    if more.is_err() {
                        return;
                    }
                    sleep(BETWEEN_REMOVALS).await;
                }
                _ = sweeps.tick() => self.servers.lock().retain(|_, server| {
                    server.host.lock().sweep() || Arc::strong_count(server) > 1
                }),
            }
        }
    }
}
