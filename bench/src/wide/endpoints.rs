//! More far ends for a [`Receiver`]: slow, failing and encrypted servers, and a pipe for commands.

use std::convert::Infallible;
use std::net::{Ipv4Addr, SocketAddr};
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Request, Response, StatusCode};
use hyper_util::rt::TokioIo;
use nix::sys::stat::Mode;
use parking_lot::Mutex;
use rcgen::{CertificateParams, KeyPair, SignatureAlgorithm};
use rustls::pki_types::PrivatePkcs8KeyDer;
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncWrite, BufReader};
use tokio::net::TcpSocket;
use tokio::net::unix::pipe;
use tokio::runtime::Runtime;
use tokio_rustls::TlsAcceptor;

use crate::receiver::{Arrival, BACKLOG, Receiver, Records};

pub struct Endpoints {
    records: Arc<Mutex<Records>>,
    runtime: Runtime,
}

/// A call's path is `/` and the number that its arrival is recorded under.
#[derive(Clone, Default)]
pub struct Server {
    pub tls: Option<TlsAcceptor>,
    pub delay: Duration,
    /// If set, every first attempt fails, and a retry is recorded under a number this much higher.
    pub retries_from: Option<u32>,
}

/// A self-signed certificate for 127.0.0.1, and its PEM.
pub fn identity(algorithm: &'static SignatureAlgorithm) -> (TlsAcceptor, String) {
    let key = KeyPair::generate_for(algorithm).unwrap();
    let params = CertificateParams::new(["127.0.0.1".to_owned()]).unwrap();
    let certificate = params.self_signed(&key).unwrap();
    let key = PrivatePkcs8KeyDer::from(key.serialize_der());
    #[expect(deprecated, reason = "ring is the one provider that is built in")]
    let settings = rustls::ServerConfig::builder()
        .with_no_client_auth()
        .with_single_cert(vec![certificate.der().clone()], key.into())
        .unwrap();
    (Arc::new(settings).into(), certificate.pem())
}

impl Endpoints {
    pub fn of(receiver: &Receiver) -> Endpoints {
        let mut builder = tokio::runtime::Builder::new_multi_thread();
        Endpoints {
            records: receiver.records.clone(),
            runtime: builder.worker_threads(1).enable_all().build().unwrap(),
        }
    }

    /// `host` is a loopback address.
    pub fn listen(&self, host: Ipv4Addr, server: Server) -> SocketAddr {
        let _entered = self.runtime.enter();
        let socket = TcpSocket::new_v4().unwrap();
        socket.bind((host, 0).into()).unwrap();
        let listener = socket.listen(BACKLOG).unwrap();
        let (address, records) = (listener.local_addr().unwrap(), self.records.clone());
        tokio::spawn(async move {
            while let Ok((stream, _)) = listener.accept().await {
                let (server, records) = (server.clone(), records.clone());
                tokio::spawn(async move {
                    stream.set_nodelay(true).ok()?;
                    match &server.tls {
                        Some(tls) => server.serve(tls.accept(stream).await.ok()?, &records).await,
                        None => server.serve(stream, &records).await,
                    }
                });
            }
        });
        address
    }

    /// Makes a named pipe, to which each command writes a line with its number and its due time.
    pub fn pipe(&self, path: &Path) {
        let _entered = self.runtime.enter();
        nix::unistd::mkfifo(path, Mode::S_IRWXU).unwrap();
        // Being a writer too keeps it from ending between two commands.
        let pipe = pipe::OpenOptions::new()
            .read_write(true)
            .open_receiver(path);
        let (mut lines, records) = (BufReader::new(pipe.unwrap()).lines(), self.records.clone());
        tokio::spawn(async move {
            while let Ok(Some(line)) = lines.next_line().await {
                let (number, due) = line.split_once(' ').unwrap();
                record(&records, number.parse().unwrap(), due);
            }
        });
    }
}

impl Server {
    async fn serve(
        &self,
        stream: impl AsyncRead + AsyncWrite + Unpin + 'static,
        records: &Mutex<Records>,
    ) -> Option<()> {
        let service = service_fn(|request: Request<Incoming>| {
            let (status, delay) = (self.receive(&request, records), self.delay);
            async move {
                if !delay.is_zero() {
                    tokio::time::sleep(delay).await;
                }
                let mut response = Response::new(String::new());
                *response.status_mut() = status;
                Ok::<_, Infallible>(response)
            }
        });
        let connection = http1::Builder::new().serve_connection(TokioIo::new(stream), service);
        connection.await.ok()
    }

    fn receive(&self, request: &Request<Incoming>, records: &Mutex<Records>) -> StatusCode {
        let header = |name: &str| request.headers()[name].to_str().unwrap();
        let number: u32 = request.uri().path()[1..].parse().unwrap();
        let (number, status) = match self.retries_from {
            None => (number, StatusCode::OK),
            Some(_) if header("quorate-attempt") == "1" => {
                (number, StatusCode::INTERNAL_SERVER_ERROR)
            }
            Some(first) => (first + number, StatusCode::OK),
        };
        record(records, number, header("quorate-scheduled-at"));
        status
    }
}

fn record(records: &Mutex<Records>, subject: u32, due: &str) {
    let arrived = SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs_f64() * 1000.0;
    let due = support::millis(due);
    let late = (arrived - due as f64) as f32;
    records.lock().arrivals.push(Arrival { subject, due, late });
}
