//! Runs the tasks that dial and send for every server's [`Queue`].
//!
//! A call has no task of its own. It waits in its server's queue, and each busy connection has a
//! task that takes one call after another from there.

use std::borrow::Cow;
use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use quorate_model::Span;
use tokio::sync::oneshot;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;
use tracing::warn;

use super::connect::{Version, connect};
use super::connection::Connection;
use super::fair_queue::Flow;
use super::keep_alive::{OpenGuard, PooledConnection, Reuse};
use super::queue::{Dial, Place, Queue, Step, TURN};
use super::route::Route;
use super::sockets::Sockets;

const SWEEP_INTERVAL: Duration = Duration::from_secs(1);
/// The least time between two warnings that calls wait for sockets.
const WARNING_INTERVAL: Duration = Duration::from_secs(60);

/// Work that needs a connection. The pool finishes every call that it is given exactly once.
pub(crate) trait Call: Send + 'static {
    type Output: Send;

    /// The scheme, host and port that its next request goes to.
    fn origin(&self) -> &str;

    /// Its way there, if that is not the direct one.
    fn route(&self) -> Option<&Arc<Route>> {
        None
    }

    /// Whose share of that server's connections it counts against.
    fn flow(&self) -> Flow;

    /// Cancelling this drops an exchange that is under way, and closes its connection. A call that
    /// is waiting ends when its turn comes, or at [`Pool::remove_cancelled`].
    fn cancellation(&self) -> &CancellationToken;

    /// Sends at most one request. The connection is reused only if this reads the whole response.
    fn exchange(
        &mut self,
        connection: &mut Connection,
    ) -> impl Future<Output = Next<Self::Output>> + Send;

    fn finish(self: Box<Self>, ending: Ending<Self::Output>) -> impl Future<Output = ()> + Send;
}

/// What a call needs after an exchange.
pub(crate) enum Next<T> {
    /// Another connection, perhaps to another origin.
    Requeue,
    Finish(T),
}

pub(crate) enum Ending<T> {
    Finished(T),
    /// No connection could be made for its next request.
    Unreachable(anyhow::Error),
    Cancelled,
}

pub(crate) struct Pool<C> {
    connect_time: Span,
    reuse: Reuse,
    /// By origin and route. A sweeping task runs for as long as there is any.
    servers: Mutex<HashMap<Box<str>, Arc<Server<C>>>>,
}

struct Server<C> {
    origin: Box<str>,
    route: Option<Arc<Route>>,
    queue: Mutex<Queue<Box<C>>>,
    /// It has turned a request away for being in HTTP/2.
    needs_http1: AtomicBool,
}

impl<C: Call> Pool<C> {
    pub(crate) fn new(connect_time: Span, reuse: Reuse) -> Arc<Pool<C>> {
        Arc::new(Pool {
            connect_time,
            reuse,
            servers: Mutex::default(),
        })
    }

    pub(crate) fn submit(self: &Arc<Self>, call: Box<C>) {
        self.enqueue(call, Place::Back);
    }

    fn enqueue(self: &Arc<Self>, call: Box<C>, place: Place) {
        let (server, flow) = (self.server(call.origin(), call.route()), call.flow());
        let mut queue = server.queue.lock();
        // Checked under the lock, or `remove_cancelled` could pass just before the call joins.
        if call.cancellation().is_cancelled() {
            tokio::spawn(call.finish(Ending::Cancelled));
            return;
        }
        queue.push(call, flow, place);
        drop(queue);
        self.advance(&server);
    }

    /// Finishes the cancelled calls that are waiting. This takes a pass over every queue.
    pub(crate) fn remove_cancelled(self: &Arc<Self>) {
        for server in self.servers.lock().values() {
            let cancelled = server
                .queue
                .lock()
                .remove(|call| call.cancellation().is_cancelled());
            for call in cancelled {
                tokio::spawn(call.finish(Ending::Cancelled));
            }
            self.advance(server);
        }
    }

    fn server(self: &Arc<Self>, origin: &str, route: Option<&Arc<Route>>) -> Arc<Server<C>> {
        let key = route.map_or(Cow::from(origin), |it| {
            format!("{origin} {}", it.id()).into()
        });
        let mut servers = self.servers.lock();
        if let Some(server) = servers.get(&*key) {
            return server.clone();
        }
        if servers.is_empty() {
            tokio::spawn(Pool::sweep(Arc::downgrade(self)));
        }
        let server = Arc::new(Server {
            origin: origin.into(),
            route: route.cloned(),
            queue: Mutex::new(Queue::new(
                Sockets::of_process(),
                self.reuse,
                origin.starts_with("https:"),
            )),
            needs_http1: false.into(),
        });
        servers.insert(key.into(), server.clone());
        server
    }

    /// Starts every send and dial that the server's queue allows.
    fn advance(self: &Arc<Self>, server: &Arc<Server<C>>) {
        while let Some((call, connection)) = self.next_call(server) {
            tokio::spawn(self.clone().serve(server.clone(), call, connection));
        }
    }

    /// Gives a call and a connection for it, or else dials as far as the queue allows.
    fn next_call(self: &Arc<Self>, server: &Arc<Server<C>>) -> Option<(Box<C>, PooledConnection)> {
        loop {
            let dial = match server.queue.lock().next_step()? {
                Step::Send(call, connection) => return Some((call, connection)),
                Step::Dial(dial) => Some(dial),
                Step::Pause => None,
            };
            tokio::spawn(self.clone().take_turn(server.clone(), dial));
        }
    }

    async fn take_turn(self: Arc<Self>, server: Arc<Server<C>>, dial: Option<Dial>) {
        match dial {
            Some(dial) => {
                let ((turn, closed), length) = (oneshot::channel(), dial.turn);
                tokio::spawn(self.clone().dial(server.clone(), dial, turn));
                let _ = timeout(length, closed).await;
            }
            None => sleep(TURN).await,
        }
        server.queue.lock().turn_ended();
        self.advance(&server);
    }

    async fn dial(self: Arc<Self>, server: Arc<Server<C>>, dial: Dial, turn: oneshot::Sender<()>) {
        let guard = OpenGuard {
            _turn: turn,
            _counted: dial.counted,
        };
        let dialling = async {
            let newest = match server.needs_http1.load(Ordering::Relaxed) {
                true => Version::Http1,
                false => Version::Http2,
            };
            let stream = connect(
                &server.origin,
                server.route.as_deref(),
                newest,
                self.connect_time,
            )
            .await?;
            Ok(PooledConnection::new(Connection::new(stream).await?, guard))
        };
        let dialled = tokio::select! {
            dialled = dialling => dialled,
            _ = dial.abandoned => return,
        };
        match dialled {
            Ok(connection) => {
                let call = server.queue.lock().dial_succeeded(dial.number);
                if let Some(call) = call {
                    tokio::spawn(self.clone().serve(server.clone(), call, connection));
                }
            }
            Err(error) => {
                let call = server.queue.lock().dial_failed(dial.number);
                if let Some(call) = call {
                    call.finish(Ending::Unreachable(error)).await;
                }
            }
        }
        self.advance(&server);
    }

    /// Makes this call, and then others for as long as one is waiting and a connection is idle.
    async fn serve(
        self: Arc<Self>,
        server: Arc<Server<C>>,
        call: Box<C>,
        connection: PooledConnection,
    ) {
        let mut next = Some((call, connection));
        while let Some((mut call, connection)) = next {
            let (cancellation, flow) = (call.cancellation().clone(), call.flow());
            let exchanged = tokio::select! {
                biased;
                () = cancellation.cancelled() => None,
                exchanged = server.exchange(&mut call, connection) => Some(exchanged),
            };
            server.queue.lock().finished(flow);
            match exchanged {
                Some(Next::Requeue) => self.enqueue(call, Place::Front),
                Some(Next::Finish(output)) => call.finish(Ending::Finished(output)).await,
                None => call.finish(Ending::Cancelled).await,
            }
            next = self.next_call(&server);
        }
    }

    /// Closes expired connections and forgets unused servers, until no server is left.
    async fn sweep(pool: Weak<Self>) {
        let mut warned = None::<Instant>;
        loop {
            sleep(SWEEP_INTERVAL).await;
            let Some(pool) = pool.upgrade() else {
                return;
            };
            let mut servers = pool.servers.lock();
            servers
                .retain(|_, server| server.queue.lock().sweep() || Arc::strong_count(server) > 1);
            if servers.is_empty() {
                return;
            }
            let lacking = servers
                .values()
                .filter(|server| server.queue.lock().take_lacked_socket());
            let lacking = Vec::from_iter(lacking.cloned());
            if !lacking.is_empty() && warned.is_none_or(|at| at.elapsed() >= WARNING_INTERVAL) {
                warned = Some(Instant::now());
                let held = servers
                    .values()
                    .map(|server| (server.queue.lock().open_connections(), &server.origin));
                if let Some((held, origin)) = held.max() {
                    warn!("HTTP calls are waiting for sockets. {origin} holds the most: {held}");
                }
            }
            drop(servers);
            lacking.iter().for_each(|server| pool.advance(server));
        }
    }
}

impl<C: Call> Server<C> {
    /// Lends the connection to the call, and then keeps it or closes it.
    async fn exchange(&self, call: &mut C, mut pooled: PooledConnection) -> Next<C::Output> {
        if pooled.has_expired() {
            return Next::Requeue;
        }
        if pooled.was_closed() {
            self.queue.lock().found_closed();
            return Next::Requeue;
        }
        let began = Instant::now();
        let next = call.exchange(&mut pooled.connection).await;
        if pooled.connection.end_exchange() {
            let _surplus = self.queue.lock().put_back(pooled, began);
        } else if pooled.connection.needs_http1() {
            self.needs_http1.store(true, Ordering::Relaxed);
        }
        next
    }
}
