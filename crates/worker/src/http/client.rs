//! Posts JSON and waits for the answer, as alerts and calls to XXL-JOB executors do.

use std::sync::Arc;
use std::time::Duration;

use anyhow::anyhow;
use hyper::header::{ACCEPT, AUTHORIZATION, CONTENT_TYPE, HeaderMap, HeaderValue};
use hyper::{Method, StatusCode, Uri};
use hyper_util::client::proxy::matcher::Matcher;
use quorate_model::Span;
use tokio::sync::oneshot;
use tokio_util::sync::CancellationToken;
use url::Url;

use super::connect::{Version, connect};
use super::connection::{Connection, Error, Reply};
use super::fair_queue::Flow;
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
    connect_time: Span,
}

pub struct JsonPost {
    /// A user and password in it are sent as `Authorization`.
    pub url: Url,
    pub headers: HeaderMap,
    pub body: serde_json::Value,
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
    result: oneshot::Sender<Result<Response, Error>>,
}

impl Client {
    /// `connect_time` is for resolving a name, connecting, and agreeing on TLS.
    pub fn new(connect_time: Span) -> Client {
        let pool = Pool::new(connect_time);
        Client { pool, connect_time }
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
        if via == Via::Pool {
            return self.post_pooled(exchange).await;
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

    async fn post_pooled(&self, exchange: Exchange) -> Result<Response, Error> {
        let (result, finished) = oneshot::channel();
        let cancellation = CancellationToken::new();
        let _cancel_on_drop = cancellation.clone().drop_guard();
        let call = PooledPost {
            exchange,
            cancellation,
            result,
        };
        self.pool.submit(Box::new(call));
        let stopped = |_| Err(Error::InDoubt(anyhow!("the runtime is shutting down")));
        finished.await.unwrap_or_else(stopped)
    }
}

fn prepare(post: JsonPost, proxies: Option<Matcher>) -> anyhow::Result<(Exchange, Option<Route>)> {
    let mut headers = post.headers;
    (headers.entry(ACCEPT)).or_insert(HeaderValue::from_static("*/*"));
    headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
    if let Some(credentials) = basic_credentials(&post.url) {
        headers.entry(AUTHORIZATION).or_insert(credentials);
    }
    let target = Target::new(post.url)?;
    let body = serde_json::to_vec(&post.body)?;
    if let Some(signer) = &post.signer {
        signer.sign(&mut headers, &body);
    }
    let mut request = target.request(Method::POST, &headers, body.into())?;
    let origin: Uri = target.origin().parse()?;
    let route = proxies
        .and_then(|it| it.intercept(&origin))
        .map(Route::through);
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
        let result = self.exchange.run(connection).await.transpose();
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
            body: 7.into(),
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
        for via in [Via::Pool, Via::NewConnection] {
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
