//! A job's chosen statuses, `Retry-After`, and its own CA, client certificate and proxy.

use std::sync::atomic::Ordering::SeqCst;

use rcgen::{CertifiedKey, KeyPair, generate_simple_self_signed};
use rustls::pki_types::PrivatePkcs8KeyDer;
use rustls::server::WebPkiClientVerifier;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};

use super::server::{Server, reply};
use super::*;

fn with(url: String, change: impl FnOnce(&mut HttpOptions)) -> Action {
    let mut options = Box::default();
    change(&mut options);
    Action::Http(Http {
        options: Some(options),
        ..call("POST", url)
    })
}

fn identity(name: &str) -> CertifiedKey<KeyPair> {
    generate_simple_self_signed([name.into()]).unwrap()
}

/// It lets in only that client, and redirects a request to the URL in its query, if it has one.
#[expect(deprecated, reason = "ring is the one provider that is built in")]
async fn mutual_tls(own: &CertifiedKey<KeyPair>, client: &CertifiedKey<KeyPair>) -> Server {
    let mut roots = rustls::RootCertStore::empty();
    roots.add(client.cert.der().clone()).unwrap();
    let key = PrivatePkcs8KeyDer::from(own.signing_key.serialize_der());
    let settings = rustls::ServerConfig::builder()
        .with_client_cert_verifier(WebPkiClientVerifier::builder(roots.into()).build().unwrap())
        .with_single_cert(vec![own.cert.der().clone()], key.into());
    Server::start(
        Some(Arc::new(settings.unwrap()).into()),
        |request| match request
            .split(' ')
            .nth(1)
            .and_then(|path| path.split_once('?'))
        {
            Some((_, to)) => reply(307, &format!("Location: {to}\r\n"), ""),
            None => reply(200, "", "ok"),
        },
    )
    .await
}

/// Serves the secrets `ca` and `client` too.
async fn mutual_servers(worker: &TestWorker) -> [Server; 2] {
    let (own, client) = (identity("localhost"), identity("quorate"));
    worker.secret("ca", own.cert.pem().replace('\n', "\r\n"));
    worker.secret(
        "client",
        client.signing_key.serialize_pem() + &client.cert.pem(),
    );
    [
        mutual_tls(&own, &client).await,
        mutual_tls(&own, &client).await,
    ]
}

fn secure(server: &Server, path: &str, ca: &str, client_cert: Option<&str>) -> Action {
    with(
        format!("https://localhost:{}{path}", server.port),
        |options| {
            (options.ca, options.client_cert) = (Some(ca.into()), client_cert.map(Into::into));
        },
    )
}

#[tokio::test]
async fn only_the_listed_statuses_succeed_and_a_listed_redirect_is_not_followed() {
    let server = Server::plain(|request| {
        let status = request[6..9].parse().unwrap();
        reply(status, "Location: /200\r\n", "")
    });
    let (server, mut worker) = (server.await, TestWorker::new().await);
    for (status, succeeds) in [(404, true), (303, true), (307, true), (200, false)] {
        let url = server.url(&format!("/{status}"));
        let outcome = worker
            .run(with(url, |it| it.success = [303, 307, 404].into()))
            .await;
        assert_eq!(outcome.verdict == Verdict::Succeeded, succeeds);
        assert_eq!(
            (outcome.code, server.take().len()),
            (Some(Code::Http(status)), 1)
        );
    }
}

#[tokio::test]
async fn a_failure_reports_its_retry_after_up_to_an_hour() {
    let server = Server::plain(|request| {
        let (status, seconds) = (request[6..9].parse().unwrap(), &request[10..14]);
        reply(status, &format!("Retry-After: {seconds}\r\n"), "")
    });
    let (server, mut worker) = (server.await, TestWorker::new().await);
    for (path, seconds) in [
        ("/429/0120", Some(120)),
        ("/503/9999", Some(3600)),
        ("/200/0120", None),
    ] {
        let outcome = worker.run(post(server.url(path))).await;
        assert_eq!(outcome.retry_after, seconds.map(Span::seconds));
    }
}

#[tokio::test]
async fn a_jobs_ca_and_certificate_serve_only_that_job_and_that_origin() {
    let mut worker = TestWorker::new().await;
    let [server, other] = mutual_servers(&worker).await;
    worker
        .run_many(20, secure(&server, "/", "ca", Some("client")))
        .await;
    worker.secret("stranger", identity("localhost").cert.pem());
    let elsewhere = format!("/?https://localhost:{}/", other.port);
    // Each comes while a connection of the job above is open, or may be.
    for (action, cause) in [
        (secure(&server, "/", "ca", None), "localhost"),
        (
            post(format!("https://localhost:{}/", server.port)),
            "http.ca",
        ),
        (
            secure(&server, "/", "stranger", Some("client")),
            "certificate",
        ),
        (secure(&server, "/", "ca", Some("ca")), "private key"),
        (secure(&server, "/", "absent", None), "absent"),
        (
            secure(&server, &elsewhere, "ca", Some("client")),
            &other.port.to_string(),
        ),
    ] {
        let outcome = worker.run(action).await;
        assert_eq!(outcome.verdict, ERROR, "{outcome:?}");
        assert!(outcome.tail.contains(cause), "{cause}: {}", outcome.tail);
    }
    assert_eq!((server.take().len(), other.take().len()), (21, 0));
    assert_eq!(other.accepted.load(SeqCst), 1);
}

#[tokio::test]
async fn a_proxy_gets_a_plain_call_whole_and_a_secure_one_through_a_tunnel() {
    let mut worker = TestWorker::new().await;
    let plain = Server::plain(|request| reply(200, "", request)).await;
    worker.secret("proxy", format!("http://p:q@127.0.0.1:{}\n", plain.port));
    let proxy = Some(Value::Secret("proxy".into()));
    let url = "http://localhost:1/run?day=1";
    let echoed = worker
        .run(with(url.into(), |it| it.proxy = proxy))
        .await
        .tail;
    assert!(
        echoed.contains("Proxy-Authorization: Basic ***"),
        "{echoed}"
    );
    let request = plain.take().remove(0);
    assert!(
        request.starts_with(&format!("POST {url} HTTP/1.1\n")),
        "{request}"
    );
    assert!(request.contains("\nProxy-Authorization: Basic cDpx\n"));

    let [server, _] = mutual_servers(&worker).await;
    let (listener, port) = (TcpListener::bind("127.0.0.1:0").await.unwrap(), server.port);
    let proxy = format!("http://p:q@{}", listener.local_addr().unwrap());
    let tunnel = tokio::spawn(async move {
        let (mut client, mut head) = (listener.accept().await.unwrap().0, Vec::with_capacity(1024));
        client.read_buf(&mut head).await.unwrap();
        client.write_all(b"HTTP/1.1 200 OK\r\n\r\n").await.unwrap();
        let mut server = TcpStream::connect(("127.0.0.1", port)).await.unwrap();
        tokio::spawn(async move { tokio::io::copy_bidirectional(&mut client, &mut server).await });
        String::from_utf8(head).unwrap()
    });
    let Action::Http(mut http) = secure(&server, "/", "ca", Some("client")) else {
        unreachable!()
    };
    http.options.as_mut().unwrap().proxy = Some(Value::Plain(proxy));
    worker.run_many(1, Action::Http(http)).await;
    assert!(
        tunnel
            .await
            .unwrap()
            .starts_with(&format!("CONNECT localhost:{port} "))
    );
    assert!(!server.take()[0].contains("Proxy-Authorization"));
}

#[tokio::test]
async fn a_signature_goes_to_no_other_origin_and_a_bad_key_sends_nothing() {
    let other = Server::plain(|_| reply(200, "", "")).await;
    let location = format!("Location: {}\r\n", other.url("/"));
    let server = Server::plain(move |_| reply(307, &location, "")).await;
    let mut worker = TestWorker::new().await;
    let signed = || with(server.url("/"), |it| it.sign = Some("key".into()));
    worker.secret("key", "hunter2");
    let outcome = worker.run(signed()).await;
    assert!(outcome.tail.contains("whsec_") && !outcome.tail.contains("hunter2"));
    assert!(server.take().is_empty());
    worker.secret("key", "A".repeat(32));
    worker.run_many(1, signed()).await;
    assert!(server.take()[0].contains("Webhook-Signature: v1,"));
    assert!(!other.take()[0].contains("Webhook"));
}
