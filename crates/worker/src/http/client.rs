//! Posts JSON and waits for the answer, as alerts and calls to XXL-JOB executors do.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::anyhow;
use bytes::Bytes;
use hyper::header::{ACCEPT, AUTHORIZATION, CONTENT_TYPE, HeaderMap, HeaderValue};
use hyper::{Method, StatusCode, Uri};
use hyper_util::client::proxy::matcher::Matcher;
use parking_lot::Mutex;
use quorate_model::Span;
use tokio::sync::oneshot;
use tokio_util::sync::CancellationToken;
use url::Url;

use super::connect::{Version, connect};
use super::connection::{Connection, Error, Reply};
use super::fair_queue::Flow;
use super::keep_alive::Reuse;
use super::pool::{Call, Ending, Next, Pool};
use super::route::Route;
use super::signature::Signer;
use super::target::{Request, Target, basic_credentials};

/// A refusal's status has settled the outcome, so its body is worth only a short wait.
const REFUSAL_BODY_WAIT: Duration = Duration::from_secs(2);

/// Clones share their connections.
#[derive(Clone)]
pub struct Client {
    pool: Arc<Pool<PooledPost>>,
    back_to_back: Arc<Pool<PooledPost>>,
    connect_time: Span,
}

pub struct JsonPost {
    /// A user and password in it are sent as `Authorization`.
    pub url: Url,
    pub headers: HeaderMap,
    /// Encoded already.
    pub body: Bytes,
    pub signer: Option<Signer>,
    pub via: Via,
    /// How much of a successful response's body to read.
    pub response_bytes: usize,
    /// How much of any other's.
    pub refusal_bytes: usize,
}

/// Which connection a request goes on.
#[derive(Clone, Copy, PartialEq)]
pub enum Via {
    /// One that may have been used before. If the server closes it just then, the request is in doubt.
    Pool,
    /// A new one, or one that has just been answered on. The request is in doubt no more often than on
    /// a connection of its own, and a burst opens only a few.
    BackToBack,
    /// One of its own.
    NewConnection,
    /// One of its own, through the proxy that `HTTPS_PROXY` and its kin name for the URL, if any.
    EnvironmentProxy,
}

pub struct Response {
    pub status: StatusCode,
    pub headers: HeaderMap,
    pub body: Vec<u8>,
}

struct Exchange {
    target: Target,
    /// `None` once it has been sent.
    request: Option<Request>,
    response_bytes: usize,
    refusal_bytes: usize,
}

struct PooledPost {
    exchange: Exchange,
    cancellation: CancellationToken,
    /// It is never sent after this, so its caller can give up on it and know that it was not.
    send_by: Instant,
    is_sending: Arc<Mutex<bool>>,
    result: oneshot::Sender<Result<Response, Error>>,
}

impl Client {
    /// `connect_time` is for getting a connection: waiting for one, resolving a name, connecting, and
    /// agreeing on TLS.
    pub fn new(connect_time: Span) -> Client {
        Client {
            pool: Pool::new(connect_time, Reuse::WhileIdle),
            back_to_back: Pool::new(connect_time, Reuse::BackToBack),
            connect_time,
        }
    }

    /// This waits for the response without limit. Dropping the future closes the connection.
    pub async fn post(&self, post: JsonPost) -> Result<Response, Error> {
        self.post_with(post, Matcher::from_env).await
    }

    async fn post_with(
        &self,
        post: JsonPost,
        proxies: impl FnOnce() -> Matcher,
    ) -> Result<Response, Error> {
        let via = post.via;
        let proxies = (via == Via::EnvironmentProxy).then(proxies);
        let (mut exchange, route) = prepare(post, proxies).map_err(Error::Unsent)?;
        match via {
            Via::Pool => return self.post_pooled(&self.pool, exchange).await,
            Via::BackToBack => return self.post_pooled(&self.back_to_back, exchange).await,
            Via::NewConnection | Via::EnvironmentProxy => {}
        }
        // A new connection returns a request only if its server wants that one in HTTP/1.1.
        for newest in [Version::Http2, Version::Http1] {
            let origin = exchange.target.origin();
            let stream = connect(origin, route.as_ref(), newest, self.connect_time).await;
            let connection = Connection::new(stream.map_err(Error::Unsent)?).await;
            let mut connection = connection.map_err(Error::Unsent)?;
            if let Some(response) = exchange.run(&mut connection).await? {
                return Ok(response);
            }
        }
        Err(Error::Unsent(anyhow!("it refused the request")))
    }

    async fn post_pooled(
        &self,
        pool: &Arc<Pool<PooledPost>>,
        exchange: Exchange,
    ) -> Result<Response, Error> {
        let (result, mut finished) = oneshot::channel();
        let cancellation = CancellationToken::new();
        let _cancel_on_drop = cancellation.clone().drop_guard();
        let send_by = Instant::now() + self.connect_time.duration();
        let is_sending = Arc::<Mutex<bool>>::default();
        pool.submit(Box::new(PooledPost {
            exchange,
            cancellation,
            send_by,
            is_sending: is_sending.clone(),
            result,
        }));
        let finished = match tokio::time::timeout_at(send_by.into(), &mut finished).await {
            Ok(finished) => finished,
            Err(_) if *is_sending.lock() => finished.await,
            Err(_) => return Err(no_connection()),
        };
        finished.unwrap_or_else(|_| Err(Error::InDoubt(anyhow!("the runtime is shutting down"))))
    }
}

fn no_connection() -> Error {
    Error::Unsent(anyhow!("it got no connection in time"))
}

fn prepare(post: JsonPost, proxies: Option<Matcher>) -> anyhow::Result<(Exchange, Option<Route>)> {
    let mut headers = post.headers;
    (headers.entry(ACCEPT)).or_insert(HeaderValue::from_static("*/*"));
    headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
    if let Some(credentials) = basic_credentials(&post.url) {
        headers.entry(AUTHORIZATION).or_insert(credentials);
    }
    let target = Target::new(post.url)?;
    if let Some(signer) = &post.signer {
        signer.sign(&mut headers, &post.body);
    }
    let mut request = target.request(Method::POST, &headers, post.body)?;
    let route = match proxies {
        Some(proxies) => (proxies.intercept(&target.origin().parse::<Uri>()?)).map(Route::through),
        None => None,
    };
    if let Some(route) = &route {
        route.address(&target, &mut request)?;
    }
    let exchange = Exchange {
        target,
        request: Some(request),
        response_bytes: post.response_bytes,
        refusal_bytes: post.refusal_bytes,
    };
    Ok((exchange, route))
}

impl Exchange {
    /// Gives `None` if the connection returned the request unsent.
    async fn run(&mut self, connection: &mut Connection) -> Result<Option<Response>, Error> {
        let request = self.request.take().expect("a request is sent only once");
        let head = match connection.send(request).await? {
            Reply::Head(head) => head,
            Reply::Returned(request) => {
                self.request = Some(request);
                return Ok(None);
            }
        };
        let (status, headers, mut body) = (head.status, head.headers, Vec::new());
        if status.is_success() {
            let reading = read_body(connection, &mut body, self.response_bytes);
            reading.await.map_err(Error::InDoubt)?;
        } else {
            let reading = read_body(connection, &mut body, self.refusal_bytes);
            tokio::time::timeout(REFUSAL_BODY_WAIT, reading).await.ok();
        }
        Ok(Some(Response {
            status,
            headers,
            body,
        }))
    }
}

async fn read_body(
    connection: &mut Connection,
    body: &mut Vec<u8>,
    most: usize,
) -> anyhow::Result<()> {
    while body.len() < most
        && let Some(bytes) = connection.read_body().await?
    {
        body.extend(bytes.iter().take(most - body.len()));
    }
    Ok(())
}

impl Call for PooledPost {
    type Output = Result<Response, Error>;

    fn origin(&self) -> &str {
        self.exchange.target.origin()
    }

    fn flow(&self) -> Flow {
        Flow::default()
    }

    fn cancellation(&self) -> &CancellationToken {
        &self.cancellation
    }

    async fn exchange(&mut self, connection: &mut Connection) -> Next<Self::Output> {
        {
            // The clock is read under the lock, so a caller who has seen `false` there after `send_by` is right.
            let mut is_sending = self.is_sending.lock();
            if Instant::now() >= self.send_by {
                return Next::Finish(Err(no_connection()));
            }
            *is_sending = true;
        }
        let result = self.exchange.run(connection).await.transpose();
        *self.is_sending.lock() = result.is_some();
        result.map_or(Next::Requeue, Next::Finish)
    }

    async fn finish(self: Box<Self>, ending: Ending<Self::Output>) {
        let _ = self.result.send(match ending {
            Ending::Finished(result) => result,
            Ending::Unreachable(error) => Err(Error::Unsent(error)),
            Ending::Cancelled => return,
        });
    }
}

#[cfg(test)]
mod tests {
    use quorate_model::limits::CONNECT_TIME;
    use tokio::io::{AsyncReadExt, AsyncWriteExt};
    use tokio::net::{TcpListener, TcpSocket, TcpStream};

    use super::*;

    const OK: &str = "HTTP/1.1 200 OK\r\nKeep-Alive: timeout=60\r\nContent-Length: 2\r\n\r\nok";

    fn post(url: &str, via: Via) -> JsonPost {
        JsonPost {
            url: url.parse().unwrap(),
            headers: HeaderMap::new(),
            body: "7".into(),
            signer: None,
            via,
            response_bytes: 100,
            refusal_bytes: 0,
        }
    }

    /// Gives the request that it answered.
    async fn answer(stream: &mut TcpStream, response: &str) -> String {
        let mut request = Vec::with_capacity(1024);
        stream.read_buf(&mut request).await.unwrap();
        stream.write_all(response.as_bytes()).await.unwrap();
        String::from_utf8(request).unwrap()
    }

    async fn answer_once(listener: &TcpListener, response: &str) -> String {
        let accepted = tokio::time::timeout(CONNECT_TIME.duration(), listener.accept()).await;
        let (mut stream, _) = accepted.expect("the client connects").unwrap();
        answer(&mut stream, response).await
    }

    #[tokio::test]
    async fn a_failure_says_whether_the_request_may_have_arrived() {
        let client = Client::new(CONNECT_TIME);
        for via in [Via::Pool, Via::BackToBack, Via::NewConnection] {
            let socket = TcpSocket::new_v4().unwrap();
            socket.bind("127.0.0.1:0".parse().unwrap()).unwrap();
            let url = format!("http://{}/", socket.local_addr().unwrap());
            let refused = client.post(post(&url, via)).await;
            assert!(matches!(refused, Err(Error::Unsent(_))));
            let listener = socket.listen(1).unwrap();
            let (dropped, _) =
                tokio::join!(client.post(post(&url, via)), answer_once(&listener, ""));
            assert!(matches!(dropped, Err(Error::InDoubt(_))));
        }
    }

    #[tokio::test]
    async fn pooled_posts_share_a_connection() {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}/", listener.local_addr().unwrap());
        let client = Client::new(CONNECT_TIME);
        let serving = async {
            let (mut only, _) = listener.accept().await.unwrap();
            answer(&mut only, OK).await;
            answer(&mut only, OK).await;
        };
        let posting = async {
            for _ in 0..2 {
                let response = client.post(post(&url, Via::Pool)).await.unwrap();
                assert_eq!(response.body, b"ok");
                tokio::time::sleep(Duration::from_millis(50)).await;
            }
        };
        tokio::join!(serving, posting);
    }

    /// Answers every request at once, and counts its connections.
    async fn start_server() -> (String, Arc<Mutex<usize>>) {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}/", listener.local_addr().unwrap());
        let connections = Arc::new(Mutex::new(0));
        let counter = connections.clone();
        tokio::spawn(async move {
            while let Ok((mut stream, _)) = listener.accept().await {
                *counter.lock() += 1;
                tokio::spawn(async move {
                    while let Ok(1..) = stream.read(&mut [0; 1024]).await {
                        stream.write_all(OK.as_bytes()).await.ok();
                    }
                });
            }
        });
        (url, connections)
    }

    #[tokio::test]
    async fn back_to_back_posts_share_connections_only_within_a_burst() {
        let (url, connections) = start_server().await;
        let client = Client::new(Span::seconds(60));
        let send = || client.post(post(&url, Via::BackToBack));
        let answers = futures_util::future::join_all((0..1000).map(|_| send())).await;
        assert!(answers.iter().all(Result::is_ok));
        assert!(*connections.lock() < 1000);
        for _ in 0..3 {
            tokio::time::sleep(Duration::from_millis(50)).await;
            let before = *connections.lock();
            send().await.unwrap();
            assert!(*connections.lock() > before);
        }
    }

    #[tokio::test]
    async fn a_post_that_gets_no_connection_in_time_is_unsent_and_never_goes_later() {
        // This server answers nothing, so each post needs a connection, and those are paced.
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}/", listener.local_addr().unwrap());
        let client = Client::new(Span(50));
        let (ended, mut endings) = tokio::sync::mpsc::unbounded_channel();
        for _ in 0..500 {
            let (client, post, ended) =
                (client.clone(), post(&url, Via::BackToBack), ended.clone());
            tokio::spawn(async move { ended.send(client.post(post).await).ok() });
        }
        let (mut unsent, mut arrived) = (0, Vec::new());
        let (read, mut requests) = tokio::sync::mpsc::unbounded_channel();
        tokio::spawn(async move {
            while let Ok((mut stream, _)) = listener.accept().await {
                let read = read.clone();
                tokio::spawn(async move {
                    if let Ok(1..) = stream.read(&mut [0; 1024]).await {
                        read.send(stream).ok();
                    }
                });
            }
        });
        while unsent + arrived.len() < 500 {
            tokio::select! {
                Some(stream) = requests.recv() => arrived.push(stream),
                Some(ending) = endings.recv() => {
                    assert!(matches!(ending, Err(Error::Unsent(_))));
                    unsent += 1;
                }
            }
        }
        assert!(unsent > 0);
        let later = tokio::time::timeout(Duration::from_millis(100), requests.recv());
        assert!(later.await.is_err());
    }

    #[tokio::test]
    async fn a_proxy_is_given_the_whole_url_or_asked_for_a_tunnel() {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let address = listener.local_addr().unwrap();
        let proxies = || {
            Matcher::builder()
                .all(format!("http://p:q@{address}"))
                .build_lossy()
        };
        let client = Client::new(CONNECT_TIME);
        let via = Via::EnvironmentProxy;

        let plain = post(&format!("http://u:v@{address}/hook?key=1"), via);
        let (response, request) =
            tokio::join!(client.post_with(plain, proxies), answer_once(&listener, OK));
        assert_eq!(response.unwrap().body, b"ok");
        assert!(request.starts_with(&format!("POST http://{address}/hook?key=1 HTTP/1.1\r\n")));
        assert!(request.contains("\nAuthorization: Basic dTp2\r\n"));
        assert!(request.contains("\nProxy-Authorization: Basic cDpx\r\n"));

        let secure = post(&format!("https://{address}/hook?key=1"), via);
        let refusing = answer_once(&listener, "HTTP/1.1 403 No\r\n\r\n");
        let (response, request) = tokio::join!(client.post_with(secure, proxies), refusing);
        assert!(matches!(response, Err(Error::Unsent(_))));
        assert!(request.starts_with(&format!("CONNECT {address} HTTP/1.1\r\n")));
        assert!(
            request.contains("\nProxy-Authorization: Basic cDpx\r\n") && !request.contains("key")
        );
    }
}
