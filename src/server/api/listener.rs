//! The listener: TLS, connections and their time limits.

use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use axum::Router;
use futures_util::FutureExt;
use hyper::server::conn::http1;
use hyper::service::{Service, service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use quorate_model::{Name, limits};
use quorate_worker::output::OutputStore;
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;
use tokio::time::{Instant, interval_at, sleep, timeout};
use tokio_rustls::TlsAcceptor;
use tokio_util::sync::CancellationToken;

use super::access::ApiState;
use super::capacity::Capacity;
use super::connection::{Activity, Connection, Connections};
use super::options::Options;
use super::router::router;
use super::threads::Runtimes;
use super::uploads::Uploads;
use crate::server::alerts::Transport;
use crate::server::auth::Authenticator;
use crate::server::auth::oidc::Oidc;
use crate::server::cluster::Cluster;

/// How often the certificate is made afresh, or read again from its files.
const CERTIFICATE_RENEWAL: Duration = Duration::from_secs(600);
/// Calls under way get this long to end when the node stops. Each needs the cluster for less.
const SHUTDOWN_GRACE: Duration = Duration::from_secs(5);
/// The pause after `accept` fails, as it does when the process is out of file descriptors, and
/// between two looks for an idle connection.
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);
/// How long an unread body is taken and thrown away, so that its sender gets to read the refusal.
const LINGER: Duration = Duration::from_secs(2);
/// The first byte of a TLS handshake.
const TLS_HANDSHAKE: u8 = 0x16;
const USE_HTTPS: &[u8] =
    b"HTTP/1.1 400 Bad Request\r\nconnection: close\r\ncontent-type: text/plain\r\n\r\n\
    This port speaks HTTPS. Use https://, and trust the CA that `quorate ca` prints.\n";

/// A plain or a TLS connection. Behind one type, hyper's server is compiled once for both.
trait Stream: AsyncRead + AsyncWrite + Send + Unpin {}

impl<S: AsyncRead + AsyncWrite + Send + Unpin> Stream for S {}

/// The API's listener, with the threads that serve it.
pub(crate) struct Server {
    listener: Listener,
    authenticator: Authenticator,
    capacity: Arc<Capacity>,
    _runtimes: Runtimes,
}

/// Serves any routes, on the caller's threads unless a route moves its connection.
pub(crate) struct Listener {
    options: Options,
    listener: TcpListener,
    acceptor: Option<TlsAcceptor>,
    max_connections: usize,
}

impl Server {
    pub(crate) async fn bind(options: Options, oidc: Option<Oidc>) -> anyhow::Result<Server> {
        let runtimes = Runtimes::start().context("cannot start the API's threads")?;
        Ok(Server {
            authenticator: Authenticator::new(&options.secret, oidc.map(Arc::new)),
            listener: Listener::bind(options).await?,
            capacity: Arc::new(Capacity::new(runtimes.threads())),
            _runtimes: runtimes,
        })
    }

    pub(crate) fn url(&self) -> String {
        self.listener.url()
    }

    /// They share this server's threads and limits, and are served on another port.
    pub(crate) fn xxl_admin_routes(
        &self,
        cluster: Cluster,
        groups: BTreeMap<u32, Name>,
        stop: CancellationToken,
    ) -> Router {
        super::xxl::router(self.api_state(cluster, stop), groups)
    }

    fn api_state(&self, cluster: Cluster, stop: CancellationToken) -> ApiState {
        ApiState {
            cluster,
            authenticator: self.authenticator.clone(),
            capacity: self.capacity.clone(),
            stop,
        }
    }

    /// Returns once `stop` is cancelled and the calls under way have ended.
    pub(crate) async fn serve(
        self,
        cluster: Cluster,
        outputs: Arc<OutputStore>,
        transport: Arc<Transport>,
        stop: CancellationToken,
    ) {
        let uploads = Uploads::start(outputs, cluster.clone());
        let router = router(self.api_state(cluster, stop.clone()));
        let router = router.layer((axum::Extension(uploads), axum::Extension(transport)));
        self.listener.serve_routes(router, stop).await
    }
}

impl Listener {
    pub(crate) async fn bind(mut options: Options) -> anyhow::Result<Listener> {
        let acceptor = options.acceptor()?;
        let listener = TcpListener::bind(&options.bind)
            .await
            .with_context(|| format!("the API cannot listen on {}", options.bind))?;
        if let Some(host) = options.address.strip_suffix(":0") {
            options.address = format!("{host}:{}", listener.local_addr()?.port());
        }
        Ok(Listener {
            options,
            listener,
            acceptor,
            max_connections: max_connections(),
        })
    }

    pub(crate) fn url(&self) -> String {
        self.options.url()
    }

    /// Returns once `stop` is cancelled and the calls under way have ended.
    pub(crate) async fn serve_routes(mut self, router: Router, stop: CancellationToken) {
        let mut connections = JoinSet::new();
        let mut renewals = interval_at(Instant::now() + CERTIFICATE_RENEWAL, CERTIFICATE_RENEWAL);
        let mut open = Connections::default();
        loop {
            while connections.try_join_next().is_some() {}
            // One too many is let in, which shows that a client wants the room of an idle one.
            let is_over = connections.len() > self.max_connections;
            if is_over {
                open.evict_one();
            }
            tokio::select! {
                () = stop.cancelled() => break,
                Some(_) = connections.join_next() => {}
                () = sleep(ACCEPT_PAUSE), if is_over => {}
                _ = renewals.tick() => match self.options.acceptor() {
                    Ok(acceptor) => self.acceptor = acceptor,
                    Err(error) => tracing::warn!("the API keeps its old certificate: {error:#}"),
                },
                accepted = self.listener.accept(), if !is_over => match accepted {
                    Ok((socket, _)) => {
                        let (acceptor, connection) = (self.acceptor.clone(), Connection::default());
                        open.add(connection.clone());
                        let routes = (router.clone(), connection.clone());
                        let work = accept(socket, acceptor, routes, stop.clone());
                        connections.spawn(connection.drive(work.map(drop).boxed()));
                    }
                    Err(error) => {
                        tracing::warn!("the API cannot accept a connection: {error}");
                        sleep(ACCEPT_PAUSE).await;
                    }
                },
            }
        }
        drop(self.listener);
        let _ = timeout(SHUTDOWN_GRACE, async {
            while connections.join_next().await.is_some() {}
        })
        .await;
    }
}

/// Clients must leave file descriptors for the log, the peers and the attempts.
fn max_connections() -> usize {
    let files = nix::sys::resource::getrlimit(nix::sys::resource::Resource::RLIMIT_NOFILE);
    files.map_or(limits::CONNECTIONS, |(soft, _)| {
        (soft / 2).min(limits::CONNECTIONS as u64) as usize
    })
}

async fn accept(
    mut socket: TcpStream,
    acceptor: Option<TlsAcceptor>,
    routes: (Router, Connection),
    stop: CancellationToken,
) -> io::Result<()> {
    socket.set_nodelay(true)?;
    // The kernel drops a client that stops taking its answer.
    #[cfg(target_os = "linux")]
    socket2::SockRef::from(&socket).set_tcp_user_timeout(Some(limits::BODY_WAIT.duration()))?;
    let Some(acceptor) = acceptor else {
        return serve_connection(Box::new(socket), routes, stop).await;
    };
    let handshake = async {
        let mut first = [0];
        if socket.peek(&mut first).await? == 1 && first != [TLS_HANDSHAKE] {
            socket.write_all(USE_HTTPS).await?;
            return close_gracefully(Box::new(socket)).await.map(|()| None);
        }
        acceptor.accept(socket).await.map(Some)
    };
    match stop
        .run_until_cancelled(timeout(limits::HEADER_WAIT.duration(), handshake))
        .await
    {
        Some(Ok(Ok(Some(stream)))) => serve_connection(Box::new(stream), routes, stop).await,
        _ => Ok(()),
    }
}

async fn serve_connection(
    mut stream: Box<dyn Stream>,
    (router, handle): (Router, Connection),
    stop: CancellationToken,
) -> io::Result<()> {
    let router = TowerToHyperService::new(router);
    let service = service_fn(move |mut request: hyper::Request<hyper::body::Incoming>| {
        request.extensions_mut().insert(handle.clone());
        let handle = handle.clone();
        handle.set_activity(Activity::Working);
        router.call(request).inspect(move |_| handle.note_answer())
    });
    let mut connection = http1::Builder::new()
        .timer(TokioTimer::new())
        .header_read_timeout(limits::HEADER_WAIT.duration())
        .max_buf_size(limits::HEADER_BYTES)
        .serve_connection(TokioIo::new(&mut stream), service);
    if stop.run_until_cancelled(&mut connection).await.is_none() {
        std::pin::Pin::new(&mut connection).graceful_shutdown();
        return connection.await.map_err(io::Error::other);
    }
    drop(connection);
    close_gracefully(stream).await
}

/// Closing with unread data resets the connection, which can cost the client the answer.
async fn close_gracefully(mut stream: Box<dyn Stream>) -> io::Result<()> {
    let drain = async {
        stream.shutdown().await?;
        tokio::io::copy(&mut stream, &mut tokio::io::sink())
            .await
            .map(drop)
    };
    timeout(LINGER, drain).await?
}

#[cfg(test)]
mod tests {
    use axum::routing::get;
    use tokio::io::AsyncReadExt;
    use tokio::sync::Semaphore;

    use super::super::options::Tls;
    use super::*;

    async fn send(address: &str, request: &str) -> TcpStream {
        let mut socket = TcpStream::connect(address).await.unwrap();
        socket.write_all(request.as_bytes()).await.unwrap();
        socket
    }

    async fn answer(mut socket: TcpStream) -> String {
        let mut text = String::new();
        socket.read_to_string(&mut text).await.ok();
        text
    }

    #[tokio::test]
    async fn a_full_listener_closes_an_idle_connection_and_no_call_under_way() {
        let options = Options {
            address: "127.0.0.1:0".into(),
            bind: "127.0.0.1:0".into(),
            secret: quorate_raft::Secret::new(&"x".repeat(64)).unwrap(),
            tls: Tls::Plain,
        };
        let mut listener = Listener::bind(options).await.unwrap();
        listener.max_connections = 2;
        let address = listener.options.address.clone();
        let (began, release) = (Arc::new(Semaphore::new(0)), CancellationToken::new());
        let (beginning, released) = (began.clone(), release.clone());
        let slow = async move || {
            beginning.add_permits(1);
            released.cancelled().await;
            "done"
        };
        let routes = Router::new().route("/", get(slow));
        tokio::spawn(listener.serve_routes(routes, CancellationToken::new()));

        let call = "GET / HTTP/1.0\r\n\r\n";
        let first = send(&address, call).await;
        began.acquire().await.unwrap().forget();
        let idle = send(&address, "GET / HT").await;
        let second = send(&address, call).await;
        let evicted = timeout(limits::HEADER_WAIT.duration() / 2, answer(idle));
        assert_eq!(evicted.await.unwrap(), "");
        release.cancel();
        for call in [first, second] {
            assert!(answer(call).await.ends_with("done"));
        }
    }
}
