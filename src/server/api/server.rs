//! The listener: TLS, connections and their time limits.

use std::io;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use axum::Router;
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use quorate_model::limits;
use quorate_raft::Secret;
use quorate_worker::output::OutputStore;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName};
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;
use tokio::time::{Instant, interval_at, sleep, timeout};
use tokio_rustls::TlsAcceptor;
use tokio_util::sync::CancellationToken;

use super::routes::router;
use super::worker_output::Uploads;
use crate::server::auth::{self, Gate};
use crate::server::cluster::{Cluster, wall_clock};

/// How often the certificate is made afresh, or read again from its files.
const RENEWAL: Duration = Duration::from_secs(600);
/// Calls under way get this long to end when the node stops. Each needs the cluster for less.
const LAST_CALLS: Duration = Duration::from_secs(5);
/// After running out of file descriptors, say.
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);
/// How long an unread body is taken and thrown away, so that its sender gets to read the refusal.
const LINGER: Duration = Duration::from_secs(2);
/// The first byte of a TLS handshake.
const TLS_HANDSHAKE: u8 = 0x16;
const USE_HTTPS: &[u8] =
    b"HTTP/1.1 400 Bad Request\r\nconnection: close\r\ncontent-type: text/plain\r\n\r\n\
    This port speaks HTTPS. Use https://, and trust the CA that `quorate ca` prints.\n";

#[derive(Clone, Debug)]
pub struct Options {
    /// As clients reach it: `host:port`.
    pub address: String,
    pub bind: String,
    pub secret: Secret,
    pub tls: Tls,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Tls {
    /// Plain if `bind` is loopback, and otherwise under the cluster's own CA.
    Automatic,
    Plain,
    Files {
        cert: PathBuf,
        key: PathBuf,
    },
}

pub struct Server {
    options: Options,
    listener: TcpListener,
    acceptor: Option<TlsAcceptor>,
}

impl Options {
    /// Where clients reach the API.
    pub fn url(&self) -> String {
        format!(
            "{}://{}",
            if self.is_secure() { "https" } else { "http" },
            self.address
        )
    }

    /// It goes by how `bind` is spelled, so a client that reads the node's file comes to the same answer.
    pub fn is_secure(&self) -> bool {
        let bind = host_of(&self.bind);
        let loopback = bind.eq_ignore_ascii_case("localhost")
            || bind
                .parse()
                .is_ok_and(|ip: std::net::IpAddr| ip.is_loopback());
        match self.tls {
            Tls::Automatic => !loopback,
            Tls::Plain => false,
            Tls::Files { .. } => true,
        }
    }

    fn acceptor(&self) -> anyhow::Result<Option<TlsAcceptor>> {
        let (chain, key) = match &self.tls {
            _ if !self.is_secure() => return Ok(None),
            Tls::Files { cert, key } => (
                CertificateDer::pem_file_iter(cert)
                    .and_then(Iterator::collect)
                    .with_context(|| format!("cannot read tls_cert {}", cert.display()))?,
                PrivateKeyDer::from_pem_file(key)
                    .with_context(|| format!("cannot read tls_key {}", key.display()))?,
            ),
            _ => {
                let (certificate, key) =
                    auth::node_identity(&self.secret, self.hosts(), wall_clock())?;
                (vec![certificate], key)
            }
        };
        #[expect(deprecated, reason = "ring is the one provider that is built in")]
        let config = rustls::ServerConfig::builder_with_provider(Arc::new(
            rustls::crypto::ring::default_provider(),
        ))
        .with_safe_default_protocol_versions()?
        .with_no_client_auth()
        .with_single_cert(chain, key)
        .context("tls_cert must hold a certificate in PEM, and tls_key its key")?;
        Ok(Some(Arc::new(config).into()))
    }

    fn hosts(&self) -> Vec<String> {
        let own_name = nix::unistd::gethostname().unwrap_or_default();
        let hosts = [
            host_of(&self.address),
            host_of(&self.bind),
            own_name.to_str().unwrap_or_default(),
            "localhost",
            "127.0.0.1",
            "::1",
        ];
        let valid = hosts
            .into_iter()
            .filter(|host| ServerName::try_from(*host).is_ok());
        std::collections::BTreeSet::from_iter(valid)
            .into_iter()
            .map(String::from)
            .collect()
    }
}

fn host_of(address: &str) -> &str {
    address
        .rsplit_once(':')
        .map_or(address, |(host, _)| host)
        .trim_matches(['[', ']'])
}

impl Server {
    pub async fn bind(mut options: Options) -> anyhow::Result<Server> {
        let acceptor = options.acceptor()?;
        let listener = TcpListener::bind(&options.bind)
            .await
            .with_context(|| format!("the API cannot listen on {}", options.bind))?;
        if let Some(host) = options.address.strip_suffix(":0") {
            options.address = format!("{host}:{}", listener.local_addr()?.port());
        }
        Ok(Server {
            options,
            listener,
            acceptor,
        })
    }

    pub fn url(&self) -> String {
        self.options.url()
    }

    /// Returns once `stop` is cancelled and the calls under way have ended.
    pub async fn serve(self, cluster: Cluster, outputs: Arc<OutputStore>, stop: CancellationToken) {
        let uploads = Uploads::start(outputs, cluster.clone());
        let router = router(cluster, Gate::new(&self.options.secret), stop.clone());
        self.serve_routes(router.layer(axum::Extension(uploads)), stop)
            .await
    }

    /// The same, for routes other than the API's.
    pub async fn serve_routes(mut self, router: Router, stop: CancellationToken) {
        let mut connections = JoinSet::new();
        let mut renewals = interval_at(Instant::now() + RENEWAL, RENEWAL);
        let most = most_connections();
        loop {
            tokio::select! {
                () = stop.cancelled() => break,
                Some(_) = connections.join_next() => {}
                _ = renewals.tick() => match self.options.acceptor() {
                    Ok(acceptor) => self.acceptor = acceptor,
                    Err(error) => tracing::warn!("the API keeps its old certificate: {error:#}"),
                },
                accepted = self.listener.accept(), if connections.len() < most => match accepted {
                    Ok((socket, _)) => drop(connections.spawn(welcome(socket, self.acceptor.clone(), router.clone(), stop.clone()))),
                    Err(error) => {
                        tracing::warn!("the API cannot accept a connection: {error}");
                        sleep(ACCEPT_PAUSE).await;
                    }
                },
            }
        }
        drop(self.listener);
        let _ = timeout(LAST_CALLS, async {
            while connections.join_next().await.is_some() {}
        })
        .await;
    }
}

/// Clients must leave file descriptors for the log, the peers and the attempts.
fn most_connections() -> usize {
    let files = nix::sys::resource::getrlimit(nix::sys::resource::Resource::RLIMIT_NOFILE);
    files.map_or(limits::CONNECTIONS, |(soft, _)| {
        (soft / 2).min(limits::CONNECTIONS as u64) as usize
    })
}

async fn welcome(
    mut socket: TcpStream,
    acceptor: Option<TlsAcceptor>,
    router: Router,
    stop: CancellationToken,
) -> io::Result<()> {
    socket.set_nodelay(true)?;
    // The kernel drops a client that stops taking its answer.
    #[cfg(target_os = "linux")]
    socket2::SockRef::from(&socket).set_tcp_user_timeout(Some(limits::BODY_WAIT.duration()))?;
    let Some(acceptor) = acceptor else {
        return converse(socket, router, stop).await;
    };
    let handshake = async {
        let mut first = [0];
        if socket.peek(&mut first).await? == 1 && first != [TLS_HANDSHAKE] {
            socket.write_all(USE_HTTPS).await?;
            return part(socket).await.map(|()| None);
        }
        acceptor.accept(socket).await.map(Some)
    };
    match stop
        .run_until_cancelled(timeout(limits::HEADER_WAIT.duration(), handshake))
        .await
    {
        Some(Ok(Ok(Some(stream)))) => converse(stream, router, stop).await,
        _ => Ok(()),
    }
}

async fn converse(
    mut stream: impl AsyncRead + AsyncWrite + Unpin,
    router: Router,
    stop: CancellationToken,
) -> io::Result<()> {
    let mut connection = http1::Builder::new()
        .timer(TokioTimer::new())
        .header_read_timeout(limits::HEADER_WAIT.duration())
        .max_buf_size(limits::HEADER_BYTES)
        .serve_connection(TokioIo::new(&mut stream), TowerToHyperService::new(router));
    if stop.run_until_cancelled(&mut connection).await.is_none() {
        std::pin::Pin::new(&mut connection).graceful_shutdown();
        return connection.await.map_err(io::Error::other);
    }
    drop(connection);
    part(stream).await
}

/// Closing with unread data resets the connection, which can cost the client the answer.
async fn part(mut stream: impl AsyncRead + AsyncWrite + Unpin) -> io::Result<()> {
    let drain = async {
        stream.shutdown().await?;
        tokio::io::copy(&mut stream, &mut tokio::io::sink())
            .await
            .map(drop)
    };
    timeout(LINGER, drain).await?
}
