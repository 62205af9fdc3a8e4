//! Opens the stream under a connection: name resolution, TCP, a proxy's tunnel and TLS.

use std::future::{Ready, ready};
use std::io::{self, IoSlice};
use std::net::SocketAddr;
use std::os::fd::{AsRawFd, RawFd};
use std::pin::Pin;
use std::sync::Arc;
use std::task::{self, Poll};
use std::time::Duration;

use anyhow::{Context, anyhow, bail};
use hyper::Uri;
use hyper_rustls::{HttpsConnector, MaybeHttpsStream};
use hyper_util::client::legacy::connect::proxy::Tunnel;
use hyper_util::client::legacy::connect::{HttpConnector, dns};
use hyper_util::client::proxy::matcher::Intercept;
use hyper_util::rt::TokioIo;
use quorate_model::Span;
use rustls::ClientConfig;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::sync::{Semaphore, SemaphorePermit};
use tokio::time::timeout;
use tower_service::Service;

use super::route::Route;
use super::{address, tls};

const TCP_KEEP_ALIVE: Duration = Duration::from_secs(60);
/// How long one of a name's addresses is silent before the next is tried beside it (RFC 8305).
const NEXT_ADDRESS_DELAY: Duration = Duration::from_millis(250);

/// The sockets that all dials together may have beyond one each, to try addresses side by side.
static SPARE_SOCKETS: Semaphore = Semaphore::const_new(256);

#[derive(Clone, Copy)]
pub(super) enum Version {
    Http1,
    Http2,
}

/// A byte stream to a server. It forgives two rude endings that would be reported as errors.
pub(super) struct Stream {
    transport: Box<dyn Transport>,
    /// The TCP socket that `transport` owns.
    socket: RawFd,
    version: Version,
}

trait Transport: AsyncRead + AsyncWrite + Send + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin> Transport for T {}

/// Connects to `origin`, and over TLS offers it the versions up to `newest`. With a proxy, `https`
/// goes through a tunnel, and for plain `http` the stream ends at the proxy, which must then be told
/// the whole URL in the request.
pub(super) async fn connect(
    origin: &str,
    route: Option<&Route>,
    newest: Version,
    within: Span,
) -> anyhow::Result<Stream> {
    let connecting = async {
        let server: Uri = origin.parse()?;
        let proxy = route.and_then(Route::proxy);
        let first_hop = proxy.map_or(&server, Intercept::uri).clone();
        let host = first_hop.host().unwrap_or_default();
        let addresses = address::resolve(host.trim_matches(['[', ']']), 0).await?;
        let (tcp, _spare) = tcp_connector(addresses, within);
        match proxy {
            None => connect_directly(tcp, server, route, newest).await,
            Some(proxy) if server.scheme_str() == Some("https") => {
                tunnel(tcp, proxy, server, route, newest).await
            }
            Some(_) => connect_directly(tcp, first_hop, None, Version::Http1).await,
        }
    };
    timeout(within.duration(), connecting)
        .await
        .unwrap_or_else(|_| Err(anyhow!("no answer within {within}")))
        .with_context(|| match route.and_then(Route::proxy) {
            Some(_) => format!("cannot connect to {origin} through the proxy"),
            None => format!("cannot connect to {origin}"),
        })
}

async fn connect_directly(
    mut tcp: HttpConnector<Resolved>,
    server: Uri,
    route: Option<&Route>,
    newest: Version,
) -> anyhow::Result<Stream> {
    match server.scheme_str().unwrap_or_default() {
        "http" => {
            let tcp = tcp.call(server).await?.into_inner();
            Ok(Stream::new(tcp.as_raw_fd(), Version::Http1, tcp))
        }
        "https" => {
            let mut connector = HttpsConnector::from((tcp, tls_config(route, newest).await?));
            let connected = connector.call(server).await;
            let tls = connected.map_err(tls::explain)?;
            let socket = under_tls(&tls).inner().as_raw_fd();
            Ok(Stream::new(socket, agreed_version(&tls), TokioIo::new(tls)))
        }
        scheme => bail!("unsupported scheme {scheme}"),
    }
}

async fn tunnel(
    tcp: HttpConnector<Resolved>,
    proxy: &Intercept,
    server: Uri,
    route: Option<&Route>,
    newest: Version,
) -> anyhow::Result<Stream> {
    // A plain proxy takes no TLS, so a job with its own CA needs no system roots for it.
    let for_proxy = route.filter(|_| proxy.uri().scheme_str() == Some("http"));
    let to_proxy = HttpsConnector::from((tcp, tls_config(for_proxy, Version::Http1).await?));
    let mut tunnel = Tunnel::new(proxy.uri().clone(), to_proxy);
    if let Some(credentials) = proxy.basic_auth() {
        tunnel = tunnel.with_auth(credentials.clone());
    }
    let mut connector = HttpsConnector::from((tunnel, tls_config(route, newest).await?));
    let connected = connector.call(server).await;
    let tls = connected.map_err(tls::explain)?;
    let socket = under_tls(under_tls(&tls)).inner().as_raw_fd();
    Ok(Stream::new(socket, agreed_version(&tls), TokioIo::new(tls)))
}

async fn tls_config(route: Option<&Route>, newest: Version) -> anyhow::Result<Arc<ClientConfig>> {
    let configs = match route {
        Some(route) => route.configs().await?,
        None => tls::system().await?,
    };
    Ok(configs.offering(newest))
}

fn agreed_version<T>(stream: &MaybeHttpsStream<T>) -> Version {
    match stream {
        MaybeHttpsStream::Https(tls)
            if tls.inner().get_ref().1.alpn_protocol() == Some(tls::HTTP2) =>
        {
            Version::Http2
        }
        _ => Version::Http1,
    }
}

fn under_tls<T>(stream: &MaybeHttpsStream<T>) -> &T {
    match stream {
        MaybeHttpsStream::Http(plain) => plain,
        MaybeHttpsStream::Https(tls) => tls.inner().get_ref().0.inner(),
    }
}

/// The permit must be held for as long as the connector dials.
fn tcp_connector(
    addresses: Vec<SocketAddr>,
    within: Span,
) -> (HttpConnector<Resolved>, Option<SemaphorePermit<'static>>) {
    let others = addresses.len().saturating_sub(1);
    let spare = SPARE_SOCKETS.try_acquire_many(others as u32).ok();
    let mut connector = HttpConnector::new_with_resolver(Resolved(addresses));
    connector.enforce_http(false);
    connector.set_nodelay(true);
    connector.set_keepalive(Some(TCP_KEEP_ALIVE));
    connector.set_happy_eyeballs_timeout(None);
    match spare {
        _ if others == 0 => {}
        Some(_) => connector.set_connection_attempt_delay(Some(NEXT_ADDRESS_DELAY)),
        // The addresses are then tried in turn, each for its part of the time.
        None => connector.set_connect_timeout(Some(within.duration())),
    }
    (connector, spare)
}

/// What [`address::resolve`] gave, in the shape that hyper's connector takes.
#[derive(Clone)]
struct Resolved(Vec<SocketAddr>);

impl Service<dns::Name> for Resolved {
    type Response = std::vec::IntoIter<SocketAddr>;
    type Error = io::Error;
    type Future = Ready<io::Result<Self::Response>>;

    fn poll_ready(&mut self, _: &mut task::Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, _: dns::Name) -> Self::Future {
        ready(Ok(self.0.clone().into_iter()))
    }
}

impl Stream {
    fn new(socket: RawFd, version: Version, transport: impl Transport + 'static) -> Stream {
        let transport = Box::new(transport);
        Stream {
            transport,
            socket,
            version,
        }
    }

    pub(super) fn version(&self) -> Version {
        self.version
    }

    /// It is open for as long as this stream is.
    pub(super) fn socket(&self) -> RawFd {
        self.socket
    }

    fn transport(self: Pin<&mut Self>) -> Pin<&mut dyn Transport> {
        Pin::new(&mut *self.get_mut().transport)
    }
}

impl AsyncRead for Stream {
    fn poll_read(
        self: Pin<&mut Self>,
        context: &mut task::Context<'_>,
        buffer: &mut ReadBuf<'_>,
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

impl AsyncWrite for Stream {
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

#[cfg(test)]
mod tests {
    use tokio::net::{TcpListener, TcpSocket, TcpStream};

    use super::*;

    #[tokio::test]
    async fn the_next_address_is_tried_when_one_is_silent_with_or_without_spare_sockets() {
        let silent = TcpSocket::new_v4().unwrap();
        silent.bind("127.0.0.1:0".parse().unwrap()).unwrap();
        let silent = silent.listen(0).unwrap();
        // It fills the backlog, so no other dial completes.
        let _queued = TcpStream::connect(silent.local_addr().unwrap()).await;
        let sound = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let [silent, sound] = [&silent, &sound].map(|each| each.local_addr().unwrap());
        let reached = async |within| {
            let (mut connector, spare) = tcp_connector(vec![silent, sound], within);
            // With no port in the URL, each address keeps its own.
            let stream = connector.call(Uri::from_static("http://two.test")).await;
            (
                stream.unwrap().inner().peer_addr().unwrap(),
                spare.is_some(),
            )
        };
        assert_eq!(reached(Span::hours(1)).await, (sound, true));
        let _all = SPARE_SOCKETS.acquire_many(256).await;
        assert_eq!(reached(Span::seconds(2)).await, (sound, false));
    }
}
