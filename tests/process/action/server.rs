//! A loopback HTTP server that records what it gets and answers as a test tells it to.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use parking_lot::Mutex;
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader};
use tokio::net::TcpListener;
use tokio::sync::watch;
use tokio_rustls::TlsAcceptor;

#[derive(Clone)]
pub(crate) struct Server {
    pub port: u16,
    pub requests: Arc<Mutex<Vec<String>>>,
    pub accepted: Arc<AtomicUsize>,
    pub closed: Arc<AtomicUsize>,
    arrivals: watch::Sender<usize>,
    script: Arc<dyn Fn(&str) -> Reply + Send + Sync>,
}

#[derive(Default)]
pub(crate) struct Reply {
    pub text: String,
    /// It closes the connection afterwards, without saying so.
    pub close: bool,
    /// It drops the connection afterwards, without even TLS's goodbye.
    pub vanish: bool,
    /// It waits until this many requests have come.
    pub quorum: usize,
}

pub(crate) fn reply(status: u16, headers: &str, body: &str) -> Reply {
    let length = body.len();
    Reply {
        text: format!("HTTP/1.1 {status} X\r\n{headers}Content-Length: {length}\r\n\r\n{body}"),
        ..Reply::default()
    }
}

impl Server {
    pub(crate) async fn plain(script: impl Fn(&str) -> Reply + Send + Sync + 'static) -> Server {
        Server::start(None, script).await
    }

    pub(crate) async fn start(
        tls: Option<TlsAcceptor>,
        script: impl Fn(&str) -> Reply + Send + Sync + 'static,
    ) -> Server {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let server = Server {
            port: listener.local_addr().unwrap().port(),
            requests: Arc::default(),
            accepted: Arc::default(),
            closed: Arc::default(),
            arrivals: watch::Sender::new(0),
            script: Arc::new(script),
        };
        let shared = server.clone();
        tokio::spawn(async move {
            while let Ok((stream, _)) = listener.accept().await {
                let (server, tls) = (shared.clone(), tls.clone());
                server.accepted.fetch_add(1, Ordering::SeqCst);
                tokio::spawn(async move {
                    match tls {
                        Some(tls) => server.serve(tls.accept(stream).await.ok()?).await,
                        None => server.serve(stream).await,
                    };
                    Some(server.closed.fetch_add(1, Ordering::SeqCst))
                });
            }
        });
        server
    }

    pub(crate) fn url(&self, path: &str) -> String {
        format!("http://127.0.0.1:{}{path}", self.port)
    }

    pub(crate) fn take(&self) -> Vec<String> {
        std::mem::take(&mut self.requests.lock())
    }

    pub(crate) async fn serve(&self, stream: impl AsyncRead + AsyncWrite + Unpin) -> Option<()> {
        let mut stream = BufReader::new(stream);
        loop {
            let mut request = String::new();
            while !request.ends_with("\r\n\r\n") {
                stream
                    .read_line(&mut request)
                    .await
                    .ok()
                    .filter(|read| *read > 0)?;
            }
            let length = request
                .lines()
                .find_map(|line| line.strip_prefix("Content-Length: ")?.parse().ok());
            let mut body = (&mut stream).take(length.unwrap_or(0));
            body.read_to_string(&mut request).await.ok()?;
            let reply = (self.script)(&request);
            self.requests.lock().push(request.replace("\r\n", "\n"));
            self.arrivals.send_modify(|count| *count += 1);
            let mut arrivals = self.arrivals.subscribe();
            arrivals
                .wait_for(|count| *count >= reply.quorum)
                .await
                .ok()?;
            stream.write_all(reply.text.as_bytes()).await.ok()?;
            if reply.vanish {
                return stream.flush().await.ok();
            }
            if reply.close {
                // Dropping it would not do: another test's fork may hold a copy for a moment.
                return stream.shutdown().await.ok();
            }
        }
    }
}
