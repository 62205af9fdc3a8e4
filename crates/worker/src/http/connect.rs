//! Opens the stream under a connection: name resolution, TCP, a proxy's tunnel and TLS.

use std::io::{self, IoSlice};
use std::net::SocketAddr;
use std::os::fd::{AsRawFd, RawFd};
use std::pin::Pin;
use std::sync::Arc;
use std::task::{self, Poll};
use std::time::Duration;

use anyhow::{Context, anyhow, bail, ensure};
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use hyper::Uri;
use hyper::rt::{Read, ReadBufCursor, Write};
use hyper_rustls::{HttpsConnector, MaybeHttpsStream};
use hyper_util::client::legacy::connect::proxy::Tunnel;
use hyper_util::client::legacy::connect::{HttpConnector, dns};
use hyper_util::client::proxy::matcher::Intercept;
use quorate_model::Span;
use tokio::sync::OnceCell;
use tokio::time::timeout;
use tower_service::Service;
use tracing::warn;

use super::address;

const TCP_KEEP_ALIVE: Duration = Duration::from_secs(60);

/// A byte stream to a server. It forgives two rude endings that hyper would report as errors.
pub(super) struct Stream {
    transport: Box<dyn Transport>,
    /// The TCP socket that `transport` owns.
    socket: RawFd,
}

trait Transport: Read + Write + Send + Unpin {}

impl<T: Read + Write + Send + Unpin> Transport for T {}

/// Connects to `origin`. With a proxy, `https` goes through a tunnel, and for plain `http` the
/// stream ends at the proxy, which must then be told the whole URL in the request.
pub(super) async fn connect(
    origin: &str,
    proxy: Option<&Intercept>,
    within: Span,
) -> anyhow::Result<Stream> {
    let connecting = async {
        let server: Uri = origin.parse()?;
        match proxy {
            None => connect_directly(server).await,
            Some(proxy) if server.scheme_str() == Some("https") => tunnel(proxy, server).await,
            Some(proxy) => connect_directly(proxy.uri().clone()).await,
        }
    };
    timeout(within.duration(), connecting)
        .await
        .unwrap_or_else(|_| Err(anyhow!("no answer within {within}")))
        .with_context(|| format!("cannot connect to {origin}"))
}

async fn connect_directly(server: Uri) -> anyhow::Result<Stream> {
    match server.scheme_str().unwrap_or_default() {
        "http" => {
            let tcp = tcp_connector().call(server).await?;
            Ok(Stream::new(tcp.inner().as_raw_fd(), tcp))
        }
        "https" => {
            let mut connector = HttpsConnector::from((tcp_connector(), tls_config().await?));
            let connected = connector.call(server).await;
            let tls = connected.map_err(anyhow::Error::from_boxed)?;
            Ok(Stream::new(under_tls(&tls).inner().as_raw_fd(), tls))
        }
        scheme => bail!("unsupported scheme {scheme}"),
    }
}

async fn tunnel(proxy: &Intercept, server: Uri) -> anyhow::Result<Stream> {
    let config = tls_config().await?;
    let to_proxy = HttpsConnector::from((tcp_connector(), config.clone()));
    let mut tunnel = Tunnel::new(proxy.uri().clone(), to_proxy);
    if let Some(credentials) = proxy.basic_auth() {
        tunnel = tunnel.with_auth(credentials.clone());
    }
    let connected = HttpsConnector::from((tunnel, config)).call(server).await;
    let tls = connected.map_err(anyhow::Error::from_boxed)?;
    let socket = under_tls(under_tls(&tls)).inner().as_raw_fd();
    Ok(Stream::new(socket, tls))
}

fn under_tls<T>(stream: &MaybeHttpsStream<T>) -> &T {
    match stream {
        MaybeHttpsStream::Http(plain) => plain,
        MaybeHttpsStream::Https(tls) => tls.inner().get_ref().0.inner(),
    }
}

fn tcp_connector() -> HttpConnector<GuardedResolver> {
    let mut connector = HttpConnector::new_with_resolver(GuardedResolver);
    connector.enforce_http(false);
    connector.set_nodelay(true);
    connector.set_keepalive(Some(TCP_KEEP_ALIVE));
    connector
}

/// Made at the first `https` call, since reading the system's roots takes time and memory.
async fn tls_config() -> anyhow::Result<Arc<rustls::ClientConfig>> {
    static CONFIG: OnceCell<Arc<rustls::ClientConfig>> = OnceCell::const_new();
    CONFIG.get_or_try_init(load_tls_config).await.cloned()
}

async fn load_tls_config() -> anyhow::Result<Arc<rustls::ClientConfig>> {
    let found = tokio::task::spawn_blocking(rustls_native_certs::load_native_certs).await?;
    for error in &found.errors {
        warn!("cannot read some root certificates: {error}");
    }
    let mut roots = rustls::RootCertStore::empty();
    roots.add_parsable_certificates(found.certs);
    ensure!(
        !roots.is_empty(),
        "this host has no root certificates: install them, or name a file in SSL_CERT_FILE"
    );
    #[expect(deprecated, reason = "ring is the one provider that is built in")]
    let provider = Arc::new(rustls::crypto::ring::default_provider());
    let config = rustls::ClientConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()?
        .with_root_certificates(roots)
        .with_no_client_auth();
    Ok(Arc::new(config))
}

/// [`address::resolve`], in the shape that hyper's connector takes.
#[derive(Clone)]
struct GuardedResolver;

impl Service<dns::Name> for GuardedResolver {
    type Response = std::vec::IntoIter<SocketAddr>;
    type Error = io::Error;
    type Future = BoxFuture<'static, io::Result<Self::Response>>;

    fn poll_ready(&mut self, _: &mut task::Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, name: dns::Name) -> Self::Future {
        async move { Ok(address::resolve(name.as_str(), 0).await?.into_iter()) }.boxed()
    }
}

impl Stream {
    fn new(socket: RawFd, transport: impl Transport + 'static) -> Stream {
        let transport = Box::new(transport);
        Stream { transport, socket }
    }

    /// It is open for as long as this stream is.
    pub(super) fn socket(&self) -> RawFd {
        self.socket
    }

    fn transport(self: Pin<&mut Self>) -> Pin<&mut dyn Transport> {
        Pin::new(&mut *self.get_mut().transport)
    }
}

impl Read for Stream {
    fn poll_read(
        self: Pin<&mut Self>,
        context: &mut task::Context<'_>,
        buffer: ReadBufCursor<'_>,
    ) -> Poll<io::Result<()>> {
        let read = task::ready!(self.transport().poll_read(context, buffer));
        Poll::Ready(match read {
            // Many servers close without TLS's `close_notify`. A body that states its length still
            // shows that it was cut.
            Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => Ok(()),
            read => read,
        })
    }
}

impl Write for Stream {
    fn poll_write(
        self: Pin<&mut Self>,
        context: &mut task::Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        leave_errors_to_reads(self.transport().poll_write(context, bytes))
    }

    fn poll_write_vectored(
        self: Pin<&mut Self>,
        context: &mut task::Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        leave_errors_to_reads(self.transport().poll_write_vectored(context, slices))
    }

    fn poll_flush(self: Pin<&mut Self>, context: &mut task::Context<'_>) -> Poll<io::Result<()>> {
        leave_errors_to_reads(self.transport().poll_flush(context))
    }

    fn poll_shutdown(
        self: Pin<&mut Self>,
        context: &mut task::Context<'_>,
    ) -> Poll<io::Result<()>> {
        self.transport().poll_shutdown(context)
    }
}

/// A server may answer and close before it has read the whole request, and hyper would give up at
/// the failed write. The read that is waiting gives that answer, or else fails as well.
fn leave_errors_to_reads<T>(written: Poll<io::Result<T>>) -> Poll<io::Result<T>> {
    match written {
        Poll::Ready(Err(_)) => Poll::Pending,
        written => written,
    }
}
