//! One new connection: the name, the address rule, TCP and TLS.

use std::io;
use std::net::SocketAddr;
use std::os::fd::{AsRawFd, RawFd};
use std::sync::Arc;
use std::task::{self, Poll};
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use http::Uri;
use hyper_rustls::{HttpsConnector, MaybeHttpsStream};
use hyper_util::client::legacy::connect::{HttpConnector, dns};
use hyper_util::rt::TokioIo;
use tokio::net::TcpStream;
use tokio::sync::OnceCell;
use tokio_rustls::client::TlsStream;
use tokio_util::either::Either;
use tower_service::Service;
use tracing::warn;

use super::address;

pub type Stream = Either<TcpStream, Box<TlsStream<TokioIo<TokioIo<TcpStream>>>>>;

#[derive(Default)]
pub struct Dialler {
    /// Made at the first https call, since reading the system's roots takes time and memory.
    tls: OnceCell<Arc<rustls::ClientConfig>>,
}

impl Dialler {
    /// Also gives the socket that the stream owns.
    pub async fn connect(&self, origin: &str) -> anyhow::Result<(Stream, RawFd)> {
        let uri: Uri = origin.parse()?;
        let mut tcp = HttpConnector::new_with_resolver(Resolver);
        tcp.enforce_http(false);
        tcp.set_nodelay(true);
        tcp.set_keepalive(Some(Duration::from_secs(60)));
        let stream = if uri.scheme_str() == Some("https") {
            let tls = self.tls.get_or_try_init(tls_settings).await?;
            let mut https = HttpsConnector::from((tcp, tls.clone()));
            let stream = https.call(uri).await;
            stream.map_err(anyhow::Error::from_boxed)?
        } else {
            MaybeHttpsStream::Http(tcp.call(uri).await?)
        };
        Ok(match stream {
            MaybeHttpsStream::Http(tcp) => {
                let socket = tcp.inner().as_raw_fd();
                (Either::Left(tcp.into_inner()), socket)
            }
            MaybeHttpsStream::Https(tls) => {
                let socket = tls.inner().get_ref().0.inner().inner().as_raw_fd();
                (Either::Right(Box::new(tls.into_inner())), socket)
            }
        })
    }
}

async fn tls_settings() -> anyhow::Result<Arc<rustls::ClientConfig>> {
    let found = tokio::task::spawn_blocking(rustls_native_certs::load_native_certs).await?;
    for error in &found.errors {
        warn!("cannot read some root certificates: {error}");
    }
    let mut roots = rustls::RootCertStore::empty();
    roots.add_parsable_certificates(found.certs);
    anyhow::ensure!(
        !roots.is_empty(),
        "this host has no root certificates: install them, or name a file in SSL_CERT_FILE"
    );
    #[expect(deprecated, reason = "ring is the one provider that is built in")]
    let provider = Arc::new(rustls::crypto::ring::default_provider());
    let settings = rustls::ClientConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()?
        .with_root_certificates(roots)
        .with_no_client_auth();
    Ok(Arc::new(settings))
}

#[derive(Clone)]
struct Resolver;

impl Service<dns::Name> for Resolver {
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
