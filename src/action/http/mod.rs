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
use std::time::Duration;

use anyhow::{Context, anyhow};
use parking_lot::Mutex;
use tokio::sync::oneshot;

use super::{Ready, Shared};
use crate::model::Time;
use crate::model::limits::CONNECT_TIME;
use connection::{Connection, Marks};
use dial::Dialler;
use exchange::{Attempt, Next};
use host::{Dial, Host, Step, TURN};

const SWEEP: Duration = Duration::from_secs(1);

pub(super) struct Client {
    shared: Arc<Shared>,
    dialler: Dialler,
    servers: Mutex<HashMap<Box<str>, Arc<Server>>>,
    /// The attempts that were granted ahead of their time, by that time.
    early: Mutex<BTreeMap<Time, Vec<Box<Attempt>>>>,
}

struct Server {
    origin: Box<str>,
    host: Mutex<Host<Box<Attempt>>>,
}

impl Client {
    pub fn new(shared: Arc<Shared>) -> Arc<Client> {
        let client = Arc::new(Client {
            shared,
            dialler: Dialler::default(),
            servers: Mutex::default(),
            early: Mutex::default(),
        });
        tokio::spawn(client.clone().tend());
        client
    }

    /// `wait` is how long it is until the time that the grant names, if it names one.
    pub fn start(self: &Arc<Self>, ready: Ready, wait: Option<(Time, Duration)>) {
        let Some(attempt) = Attempt::prepare(ready, &self.shared) else {
            return;
        };
        let Some((opens, wait)) = wait else {
            return self.line_up(attempt, Host::join);
        };
        let mut early = self.early.lock();
        let together = early.entry(opens).or_default();
        together.push(attempt);
        if together.len() == 1 {
            let (client, until) = (self.clone(), std::time::Instant::now() + wait);
            // The runtime's own timers ring up to two milliseconds late.
            tokio::task::spawn_blocking(move || {
                std::thread::sleep(until.saturating_duration_since(std::time::Instant::now()));
                let attempts = client.early.lock().remove(&opens);
                for attempt in attempts.into_iter().flatten() {
                    client.line_up(attempt, Host::join);
                }
            });
        }
    }

    fn line_up(
        self: &Arc<Self>,
        attempt: Box<Attempt>,
        join: fn(&mut Host<Box<Attempt>>, Box<Attempt>),
    ) {
        let (server, ticket) = (self.server(attempt.origin()), attempt.ticket());
        join(&mut server.host.lock(), attempt);
        // `tend` may have looked for it while it stood in no line.
        if self.shared.ended.has(ticket) {
            self.remove_ended(&server);
        }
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
                let _ = tokio::time::timeout(TURN, closed).await;
            }
            None => tokio::time::sleep(TURN).await,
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
        let dialled = tokio::time::timeout(CONNECT_TIME.duration(), dialling).await;
        let dialled = dialled
            .unwrap_or_else(|_| Err(anyhow!("no answer within {CONNECT_TIME}")))
            .with_context(|| format!("cannot connect to {}", server.origin));
        match dialled {
            Ok(connection) => {
                let attempt = server.host.lock().dialled();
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
        let mut ended = self.shared.ended.clone();
        let mut next = Some((attempt, connection));
        while let Some((mut attempt, connection)) = next {
            // Dropping the exchange closes its connection there and then.
            let exchanged = tokio::select! {
                biased;
                () = ended.wait(attempt.ticket()) => Ok(Next::CutShort),
                exchanged = attempt.exchange(connection, &server.host, &self.shared) => exchanged,
            };
            match exchanged {
                Ok(Next::Again) => self.line_up(attempt, Host::rejoin),
                last => attempt.conclude(last, &self.shared).await,
            }
            next = self.next_call(&server);
        }
    }

    fn remove_ended(&self, server: &Server) {
        let ended = |attempt: &Box<Attempt>| self.shared.ended.has(attempt.ticket());
        for attempt in server.host.lock().remove(ended) {
            let shared = self.shared.clone();
            tokio::spawn(async move { attempt.conclude(Ok(Next::CutShort), &shared).await });
        }
    }

    /// Takes ended attempts out of line and closes idle connections, until the worker has gone.
    async fn tend(self: Arc<Self>) {
        let mut ended = self.shared.ended.clone();
        let mut sweeps = tokio::time::interval(SWEEP);
        sweeps.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Delay);
        loop {
            tokio::select! {
                more = ended.changed() => {
                    self.servers.lock().values().for_each(|server| self.remove_ended(server));
                    if !more {
                        return;
                    }
                }
                _ = sweeps.tick() => self.servers.lock().retain(|_, server| {
                    server.host.lock().sweep() || Arc::strong_count(server) > 1
                }),
            }
        }
    }
}
