//! HTTP actions. The rule on addresses is tested beside its code, without connecting.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;

use super::server::{Reply, Server, reply};
use super::*;

const STATUS: Verdict = Verdict::Failed(Reason::HttpStatus);

fn ok(_: &str) -> Reply {
    reply(200, "", "ok")
}

/// Answers `/307?URL` with that status and location, and anything else with 200.
fn redirecting(request: &str) -> Reply {
    let path = request.split(' ').nth(1).unwrap();
    match path[1..].split_once('?') {
        Some((status, to)) => reply(status.parse().unwrap(), &format!("Location: {to}\r\n"), ""),
        None => ok(request),
    }
}

/// It has a port, and does not listen yet.
fn silent_socket() -> tokio::net::TcpSocket {
    let socket = tokio::net::TcpSocket::new_v4().unwrap();
    socket.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    socket
}

fn with_secrets(server: &Server, path: &str) -> Action {
    Action::Http(Http {
        headers: [("X-Key".into(), "sesame".into())].into(),
        body: Some("{}".into()),
        ..call("POST", server.url(path).replace("//", "//me:p%40ss@"))
    })
}

#[tokio::test]
async fn a_call_describes_the_attempt_and_its_response_is_the_output() {
    let (mut worker, server) = (TestWorker::new().await, Server::plain(ok).await);
    worker.start(Grant {
        timer: Some(("a\r\nb".into(), 5)),
        payload: Some("naïve".into()),
        ..grant(9, with_secrets(&server, "/due?x=1#part"))
    });
    let outcome = worker.succeeded(1).await.remove(0);
    assert_eq!(
        (outcome.code, &*outcome.tail),
        (Some(Code::Http(200)), "ok")
    );
    let expected = format!(
        "POST /due?x=1 HTTP/1.1
Host: 127.0.0.1:{}
User-Agent: quorate/{}
X-Key: sesame
Authorization: Basic bWU6cEBzcw==
Quorate-Job: %E5%AF%B9%E8%B4%A6%201%25
Quorate-Namespace: default
Quorate-Run: 4-9
Quorate-Scheduled-At: 2027-01-31T01:00:00Z
Quorate-Shard: 1
Quorate-Shards: 3
Quorate-Attempt: 2
Quorate-Fence: 9
Quorate-Worker: w1
Quorate-Timer: a%0D%0Ab
Quorate-Timer-Version: 5
Idempotency-Key: default/%E5%AF%B9%E8%B4%A6%201%25/timer/a%0D%0Ab/2027-01-31T01:00:00Z/1
Quorate-Date: 2027-01-30
Quorate-Local-Time: 2027-01-30T20:00:00-05:00
Quorate-Timezone: America/New_York
Content-Type: text/plain; charset=utf-8
Content-Length: 6

naïve",
        server.port,
        env!("CARGO_PKG_VERSION")
    );
    assert_eq!(server.take(), [expected]);
}

#[tokio::test]
async fn a_header_is_sent_as_its_job_spells_it() {
    let (mut worker, server) = (TestWorker::new().await, Server::plain(ok).await);
    let names = ["SOAPAction", "x-api-key", "X-Usual", "content-TYPE"];
    let action = Action::Http(Http {
        headers: names.map(|name| (name.into(), "v".into())).into(),
        ..call("POST", server.url("/"))
    });
    worker.run_many(2, action).await;
    for request in server.take() {
        for name in names {
            assert!(request.contains(&format!("\n{name}: v\n")), "{request}");
        }
        assert!(request.contains("\nQuorate-Shard: 1\n"), "{request}");
    }
}

#[tokio::test]
async fn no_call_is_sent_on_a_connection_that_its_server_is_about_to_give_up() {
    use tokio::io::{AsyncReadExt, AsyncWriteExt};
    // As nginx with `keepalive_timeout 1s`, but with the race made wide: it drops a request that
    // comes in the last 100 ms.
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}/", listener.local_addr().unwrap());
    tokio::spawn(async move {
        while let Ok((mut stream, _)) = listener.accept().await {
            tokio::spawn(async move {
                let (mut request, mut idle_since) = ([0; 4096], None::<Instant>);
                while let read = stream.read(&mut request)
                    && let Ok(Ok(1..)) = tokio::time::timeout(Duration::from_secs(1), read).await
                    && idle_since.is_none_or(|since| since.elapsed() < Duration::from_millis(900))
                {
                    let _ = stream.write_all(b"HTTP/1.1 204 None\r\n\r\n").await;
                    idle_since = Some(Instant::now());
                }
            });
        }
    });
    let mut worker = TestWorker::new().await;
    for pause in [50, 950, 950, 0] {
        worker.run_many(1, post(url.clone())).await;
        tokio::time::sleep(Duration::from_millis(pause)).await;
    }
}

#[tokio::test]
async fn another_status_than_2xx_fails() {
    let server = Server::plain(|_| reply(503, "", "busy")).await;
    let outcome = TestWorker::new().await.run(post(server.url("/"))).await;
    assert_eq!(
        (outcome.verdict, outcome.code),
        (STATUS, Some(Code::Http(503)))
    );
    assert_eq!(&*outcome.tail, "busy");
    assert!(server.take()[0].contains("Content-Length: 0\n"));
}

#[tokio::test]
async fn an_error_names_its_cause_and_no_secret() {
    let mut worker = TestWorker::new().await;
    let deaf = tokio::net::TcpSocket::new_v4().unwrap();
    deaf.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let url = format!("http://me:sesame@{}/?sesame", deaf.local_addr().unwrap());
    let bad_header = Action::Http(Http {
        headers: [("X-Key".into(), "sesame\n".into())].into(),
        ..call("POST", url.clone())
    });
    for (action, cause) in [(post(url), "refused"), (bad_header, "X-Key")] {
        let Outcome { verdict, tail, .. } = worker.run(action).await;
        assert_eq!(verdict, ERROR);
        assert!(tail.contains(cause) && !tail.contains("sesame"), "{tail}");
    }
}

#[tokio::test]
async fn a_burst_to_a_quick_server_shares_connections() {
    let (mut worker, server) = (TestWorker::new().await, Server::plain(ok).await);
    worker.run_many(2000, post(server.url("/"))).await;
    assert_eq!(server.take().len(), 2000);
    assert!(server.accepted.load(SeqCst) < 1000);
}

#[tokio::test]
async fn a_call_whose_dial_is_stuck_takes_a_connection_that_is_free() {
    let listener = silent_socket().listen(0).unwrap();
    let address = listener.local_addr().unwrap();
    let server = Server::plain(|_| reply(200, "Keep-Alive: timeout=60\r\n", "")).await;
    let mut worker = TestWorker::new().await;
    worker.start(grant(1, post(format!("http://{address}/"))));
    let (only, _) = listener.accept().await.unwrap();
    // It fills the backlog, so no other dial completes.
    let _queued = tokio::net::TcpStream::connect(address).await.unwrap();
    worker.start(grant(2, post(format!("http://{address}/"))));
    tokio::spawn(async move { server.serve(only).await });
    worker.succeeded(2).await;
}

#[tokio::test]
async fn a_thousand_slow_calls_run_at_once() {
    let mut worker = TestWorker::new().await;
    let server = Server::plain(|request| Reply {
        quorum: 1000,
        ..ok(request)
    });
    let server = server.await;
    worker.run_many(1000, post(server.url("/"))).await;
    assert_eq!(server.accepted.load(SeqCst), 1000);
}

#[tokio::test]
async fn a_request_is_not_sent_again_when_a_reused_connection_dies_under_it() {
    let server = Server::plain(|request| match request.starts_with("POST /drop") {
        true => Reply {
            close: true,
            ..Reply::default()
        },
        false => ok(request),
    });
    let (mut worker, server) = (TestWorker::new().await, server.await);
    worker.run_many(500, post(server.url("/"))).await;
    server.take();
    let outcome = worker.run(post(server.url("/drop"))).await;
    assert_eq!(outcome.verdict, ERROR);
    assert!(outcome.tail.contains("no answer from"), "{}", outcome.tail);
    assert_eq!(server.take().len(), 1);
}

#[tokio::test]
async fn connections_that_the_server_has_closed_fail_no_call() {
    let closing = Arc::new(AtomicBool::new(true));
    let close = closing.clone();
    let server = Server::plain(move |request| Reply {
        close: close.load(SeqCst),
        ..ok(request)
    });
    let (mut worker, server) = (TestWorker::new().await, server.await);
    // First a server that never keeps a connection, then one that does, then one that stops.
    for close in [true, false, true] {
        closing.store(close, SeqCst);
        worker.run_many(300, post(server.url("/"))).await;
        assert_eq!(server.take().len(), 300);
    }
}

#[tokio::test]
async fn an_ended_call_hangs_up() {
    let server = Server::plain(|_| Reply::default());
    let (mut worker, server) = (TestWorker::new().await, server.await);
    worker.start(grant(1, post(server.url("/"))));
    until("it arrives", async || server.take().pop()).await;
    worker.actions.end(ticket(1), Time::MAX);
    let outcome = worker.outcome().await;
    assert_eq!(outcome.verdict, LOST);
    assert!(outcome.tail.contains("after its request was sent"));
    let closed = async || (server.closed.load(SeqCst) == 1).then_some(());
    until("it is closed", closed).await;
}

#[tokio::test]
async fn a_call_that_is_ended_in_line_is_never_sent() {
    let listener = silent_socket().listen(0).unwrap();
    let address = listener.local_addr().unwrap();
    // It fills the backlog, so no dial completes.
    let _queued = tokio::net::TcpStream::connect(address).await.unwrap();
    let mut worker = TestWorker::new().await;
    (1..=300).for_each(|number| worker.start(grant(number, post(format!("http://{address}/")))));
    (101..=300).for_each(|number| worker.actions.end(ticket(number), Time::MAX));
    let mut ended = worker.finished(200).await;
    ended.sort_by_key(|(ticket, _)| *ticket);
    let never_begun: Vec<_> = (101..=300).map(|number| (ticket(number), None)).collect();
    assert_eq!(ended, never_begun);
}

#[tokio::test]
async fn every_call_to_a_closed_port_fails() {
    let socket = silent_socket();
    let url = format!("http://{}/", socket.local_addr().unwrap());
    let mut worker = TestWorker::new().await;
    (1..=300).for_each(|number| worker.start(grant(number, post(url.clone()))));
    for (_, outcome) in worker.finished(300).await {
        assert!(outcome.unwrap().tail.contains("cannot connect to"));
    }
}

#[tokio::test]
async fn an_early_grant_waits_for_the_leaders_clock() {
    let (mut worker, server) = (TestWorker::new().await, Server::plain(ok).await);
    let early = |number| Grant {
        opens: Some(Time(7008)),
        ..grant(number, post(server.url("/")))
    };
    worker.run(post(server.url("/"))).await;
    let began = Instant::now();
    worker.actions.set_leader_time(Duration::from_secs(7));
    worker.start(early(2));
    worker.start(early(3));
    worker.actions.end(ticket(3), Time::MAX);
    let mut finished = worker.finished(2).await;
    assert!(began.elapsed() >= Duration::from_millis(8));
    finished.sort_by_key(|(ticket, _)| *ticket);
    assert_eq!(finished[0].1.as_ref().unwrap().verdict, Verdict::Succeeded);
    assert_eq!(finished[1], (ticket(3), None));
    assert_eq!(server.take().len(), 2);
}

#[tokio::test]
async fn a_real_servers_responses_are_read_whole_on_shared_connections() {
    use axum::body::Body;
    let parts = || (0..300).map(|part| std::io::Result::Ok(format!("{part:01000}")));
    let routes = axum::Router::new()
        .route(
            "/chunks",
            axum::routing::any(async move || {
                Body::from_stream(futures_util::stream::iter(parts()))
            }),
        )
        .route("/echo", axum::routing::any(async |body: Body| body))
        .route(
            "/none",
            axum::routing::any(async || axum::http::StatusCode::NO_CONTENT),
        );
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap();
    tokio::spawn(axum::serve(listener, routes).into_future());
    let mut worker = TestWorker::new().await;
    // The echo is more than the sockets hold, so it must be read while it is still being sent.
    for (method, path, sent, received) in [
        ("GET", "chunks", 0, 300_000),
        ("HEAD", "chunks", 0, 0),
        ("POST", "echo", 12_000_000, 12_000_000),
        ("POST", "none", 0, 0),
    ]
    .repeat(3)
    {
        let action = Action::Http(Http {
            body: Some("x".repeat(sent)),
            ..call(method, format!("http://{address}/{path}"))
        });
        let outcome = worker.run_many(1, action).await.remove(0);
        assert_eq!(outcome.output_bytes, received, "{method} {path}");
    }
}

#[tokio::test]
async fn a_response_that_breaks_off_or_never_ends_its_head_says_so() {
    let server = Server::plain(|request| Reply {
        text: match request.starts_with("POST /short") {
            true => "HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\nok".into(),
            false => format!("HTTP/1.1 200 OK\r\nLong: {}", "x".repeat(1 << 20)),
        },
        close: true,
        ..Reply::default()
    });
    let (mut worker, server) = (TestWorker::new().await, server.await);
    let short = worker.run(post(server.url("/short"))).await;
    assert_eq!(short.verdict, Verdict::Succeeded);
    assert!(
        short
            .tail
            .starts_with("ok\nquorate: the response broke off"),
        "{}",
        short.tail
    );
    let long = worker.run(post(server.url("/long"))).await;
    assert_eq!(long.verdict, ERROR);
    assert!(
        long.tail.contains("headers are over 512 KiB"),
        "{}",
        long.tail
    );
}

#[tokio::test]
async fn a_call_whose_hold_has_run_out_is_never_sent() {
    let (mut worker, server) = (TestWorker::new().await, Server::plain(ok).await);
    worker.start(Grant {
        hold: Hold::default(),
        ..grant(1, post(server.url("/")))
    });
    assert_eq!(worker.finished(1).await, [(ticket(1), None)]);
    assert!(server.take().is_empty());
}

#[tokio::test]
async fn secrets_follow_a_redirect_only_within_their_origin() {
    let (home, away) = (
        Server::plain(redirecting).await,
        Server::plain(redirecting).await,
    );
    let path = format!(
        "/307?/308?{}",
        away.url(&format!("/307?{}", home.url("/back")))
    );
    let mut worker = TestWorker::new().await;
    worker.run_many(1, with_secrets(&home, &path)).await;
    let requests = [home.take(), away.take()].concat();
    for secret in ["X-Key", "Authorization"] {
        let sent: Vec<_> = requests.iter().map(|text| text.contains(secret)).collect();
        assert_eq!(sent, [true, true, false, false]);
    }
    for request in requests {
        assert!(request.starts_with("POST") && request.ends_with("{}"));
        assert!(request.contains("Content-Type: application/json"));
    }
}

#[tokio::test]
async fn a_redirect_that_would_turn_a_post_into_a_get_is_not_followed() {
    let (mut worker, server) = (TestWorker::new().await, Server::plain(redirecting).await);
    for path in ["/301?/sign-in", "/302?/sign-in", "/303?/sign-in"] {
        let outcome = worker.run(post(server.url(path))).await;
        assert_eq!((outcome.verdict, server.take().len()), (STATUS, 1));
        assert!(outcome.tail.contains("/sign-in not followed"));
    }
    let get = Action::Http(call("GET", server.url("/303?/result")));
    worker.run_many(1, get).await;
    assert!(server.take()[1].starts_with("GET /result"));
}

#[tokio::test]
async fn five_redirects_are_followed_and_no_more() {
    let (mut worker, server) = (TestWorker::new().await, Server::plain(redirecting).await);
    for (count, verdict) in [(5, Verdict::Succeeded), (6, STATUS)] {
        let url = server.url(&("/302?".repeat(count) + "/end"));
        let outcome = worker.run(Action::Http(call("GET", url))).await;
        assert_eq!((outcome.verdict, server.take().len()), (verdict, 6));
    }
}
