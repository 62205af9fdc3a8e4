//! Sends a request to one server after another, until one serves it or retrying is unsafe.

use std::pin::Pin;
use std::sync::OnceLock;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::time::{Duration, Instant};

use bytes::Bytes;
use quorate_api::wire::{self, Problem, ProblemCode};
use reqwest::header::CONTENT_TYPE;
use reqwest::{Method, Response};
use serde::de::DeserializeOwned;
use url::Url;

use crate::error::Error;
use crate::request::Request;
use crate::target::Target;

/// How long a request is retried. Several elections fit in this time.
const RETRY_PERIOD: Duration = Duration::from_secs(15);
pub(crate) const RETRY_DELAY: Duration = Duration::from_millis(200);
/// As a busy node's `Retry-After` asks.
const BUSY_DELAY: Duration = Duration::from_secs(1);
/// A node that is alive answers within five seconds, if only to say that it has no quorum.
const ANSWER_TIMEOUT: Duration = Duration::from_secs(8);
const BODY_TIMEOUT: Duration = Duration::from_secs(120);
/// The slowest upload that a large body is given time for.
const MIN_BYTES_PER_SECOND: u64 = 100_000;

/// The retry loops are boxed so that they are compiled once, here, and not in every caller's crate.
type Boxed<'a, T> = Pin<Box<dyn Future<Output = Result<T, Error>> + Send + 'a>>;

/// Why one try at one server failed, which decides whether the request may be sent again.
enum TryError {
    /// The request never reached a node, so it had no effect.
    Unreachable(String),
    /// A node turned it away for lack of a quorum, so it had no effect.
    NoQuorum(String),
    /// The node has no room for it now, so it had no effect.
    Busy(Problem),
    /// It may have taken effect. Only a repeatable request is sent again.
    InDoubt(String),
    /// A node refused it, as any other would.
    Refused(Problem),
}

pub struct Client {
    http: reqwest::Client,
    target: Target,
    /// The index of the server to try first.
    current: AtomicUsize,
    /// Once a server has answered, silence from all is more likely a restart than a wrong address.
    answered: AtomicBool,
    /// The time of the first stale copy that was read.
    stale_as_of: OnceLock<String>,
}

impl Client {
    pub fn new(target: Target) -> anyhow::Result<Client> {
        Ok(Client {
            http: target.http_client()?,
            target,
            current: AtomicUsize::new(0),
            answered: AtomicBool::new(false),
            stale_as_of: OnceLock::new(),
        })
    }

    /// If a read had to do without a quorum, the time as of which the node's copy was current.
    pub fn stale_as_of(&self) -> Option<&str> {
        self.stale_as_of.get().map(String::as_str)
    }

    /// Sends a request with [`Client::send`], and parses its answer.
    pub async fn json<T: DeserializeOwned>(&self, request: Request) -> Result<T, Error> {
        serde_json::from_slice(&self.body(request).await?).map_err(|error| unreadable(&error))
    }

    fn body(&self, request: Request) -> Boxed<'_, Bytes> {
        Box::pin(async move {
            let is_write = request.method != Method::GET;
            let body = tokio::time::timeout(BODY_TIMEOUT, self.send(request).await?.bytes()).await;
            body.ok().and_then(Result::ok).ok_or_else(|| {
                let made = if is_write {
                    "the change was made, but "
                } else {
                    ""
                };
                Error::Unavailable {
                    cause: format!("{made}the node stopped in the middle of its answer"),
                    in_doubt: is_write,
                }
            })
        })
    }

    /// Makes the client try first the server at this position, modulo the number of servers.
    pub fn starting_at(self, position: u64) -> Client {
        let index = position % self.target.servers.len() as u64;
        self.current.store(index as usize, Relaxed);
        self
    }

    /// The index of the server in use.
    pub fn current(&self) -> usize {
        self.current.load(Relaxed)
    }

    /// Tries once, at the current server. If that neither answers nor refuses within the time, the
    /// client moves on to the next server for later requests.
    pub async fn json_once<T: DeserializeOwned>(
        &self,
        request: Request,
        within: Duration,
    ) -> Result<T, Error> {
        let index = self.current();
        let body = self.body_once(index, request, within).await?;
        serde_json::from_slice(&body).map_err(|error| self.fail_over(index, &root_cause(&error)))
    }

    fn body_once(&self, index: usize, request: Request, within: Duration) -> Boxed<'_, Bytes> {
        Box::pin(async move {
            let exchange = async {
                let response = self
                    .try_server(&self.target.servers[index], &request)
                    .await?;
                let body = response.bytes().await;
                body.map_err(|error| TryError::InDoubt(root_cause(&error)))
            };
            let cause = match tokio::time::timeout(within, exchange).await {
                Ok(Ok(body)) => return Ok(body),
                Ok(Err(TryError::Refused(problem))) if problem.status < 500 => {
                    return Err(self.refusal(problem, false));
                }
                Ok(Err(TryError::Refused(problem) | TryError::Busy(problem))) => problem.detail,
                Ok(Err(
                    TryError::Unreachable(cause)
                    | TryError::NoQuorum(cause)
                    | TryError::InDoubt(cause),
                )) => cause,
                Err(_) => format!("no answer in {within:?}"),
            };
            Err(self.fail_over(index, &cause))
        })
    }

    /// Moves on from the server at `index`, and returns the error that says why.
    fn fail_over(&self, index: usize, cause: &str) -> Error {
        let servers = &self.target.servers;
        let next = (index + 1) % servers.len();
        // Another request may have moved on already, to a server that answers.
        let _ = self.current.compare_exchange(index, next, Relaxed, Relaxed);
        Error::Unavailable {
            cause: format!("{}: {cause}", servers[index]),
            in_doubt: true,
        }
    }

    /// Sends a delete. If an unanswered try removed the thing, the retry finds nothing, and that
    /// counts as success.
    pub async fn delete(&self, request: Request) -> Result<(), Error> {
        match self.send(request).await {
            Err(error @ Error::Refused { in_doubt: true, .. }) if error.is_not_found() => Ok(()),
            result => result.map(drop),
        }
    }

    /// Sends a request, with retries, and returns a successful response whose body is still unread.
    pub fn send(&self, request: Request) -> Boxed<'_, Response> {
        Box::pin(self.send_or_read_stale(request))
    }

    /// A read gets one round of the servers to find a quorum. If a node is alive but none has one,
    /// it and every later read ask for a node's own copy, so that a command does not wait at each
    /// read.
    async fn send_or_read_stale(&self, request: Request) -> Result<Response, Error> {
        request.check().map_err(Error::Other)?;
        if !request.may_be_stale {
            return self.send_with_retries(&request, RETRY_PERIOD).await;
        }
        if self.stale_as_of.get().is_none() {
            match self.send_with_retries(&request, Duration::ZERO).await {
                Err(Error::Unavailable { .. }) if self.answered.load(Relaxed) => {}
                result => return result,
            }
        }
        let response = self
            .send_with_retries(&request.query("stale", true), RETRY_PERIOD)
            .await?;
        let as_of = response.headers().get(wire::STALE_HEADER);
        let as_of = as_of.and_then(|value| value.to_str().ok());
        let _ = self
            .stale_as_of
            .set(as_of.unwrap_or("an unknown time").to_owned());
        Ok(response)
    }

    /// Goes round the servers until one serves or refuses the request, or `retry_period` has run
    /// out.
    async fn send_with_retries(
        &self,
        request: &Request,
        retry_period: Duration,
    ) -> Result<Response, Error> {
        let (start, servers) = (Instant::now(), &self.target.servers);
        let mut in_doubt = false;
        loop {
            let (first, mut causes) = (self.current.load(Relaxed), Vec::new());
            let mut busy = None;
            for index in (first..servers.len()).chain(0..first) {
                let cause = match self.try_server(&servers[index], request).await {
                    Ok(response) => {
                        self.current.store(index, Relaxed);
                        return Ok(response);
                    }
                    Err(TryError::Refused(problem)) => return Err(self.refusal(problem, in_doubt)),
                    Err(TryError::Unreachable(cause) | TryError::NoQuorum(cause)) => cause,
                    Err(TryError::Busy(problem)) => busy.insert(problem).detail.clone(),
                    Err(TryError::InDoubt(cause)) => {
                        in_doubt = request.method != Method::GET;
                        cause
                    }
                };
                causes.push(format!(
                    "\n  {}: {cause}",
                    servers[index].as_str().trim_end_matches('/')
                ));
                if in_doubt && !request.repeatable {
                    return Err(unavailable(request, true, &causes));
                }
            }
            // A busy node is worth the whole period, and says nothing about the quorum.
            if let Some(problem) = busy.filter(|_| !in_doubt) {
                if start.elapsed() >= RETRY_PERIOD {
                    return Err(self.refusal(problem, false));
                }
                tokio::time::sleep(BUSY_DELAY).await;
                continue;
            }
            if start.elapsed() >= retry_period || !(in_doubt || self.answered.load(Relaxed)) {
                return Err(unavailable(request, in_doubt, &causes));
            }
            tokio::time::sleep(RETRY_DELAY).await;
        }
    }

    async fn try_server(&self, server: &Url, request: &Request) -> Result<Response, TryError> {
        let mut builder = self
            .http
            .request(request.method.clone(), request.url(server));
        for (name, value) in &request.headers {
            builder = builder.header(*name, value.as_bytes());
        }
        if let Some(body) = &request.body {
            builder = builder
                .header(CONTENT_TYPE, "application/json")
                .body(body.clone());
        }
        let bytes = request.body.as_ref().map_or(0, |body| body.len() as u64);
        let timeout =
            ANSWER_TIMEOUT + request.extra_time + Duration::from_secs(bytes / MIN_BYTES_PER_SECOND);
        let response = match tokio::time::timeout(timeout, builder.send()).await {
            Ok(Ok(response)) => response,
            Ok(Err(error)) if error.is_connect() => {
                return Err(TryError::Unreachable(root_cause(&error)));
            }
            Ok(Err(error)) => return Err(TryError::InDoubt(root_cause(&error))),
            Err(_) => return Err(TryError::InDoubt(format!("no answer in {timeout:?}"))),
        };
        let status = response.status();
        if status.is_success() {
            self.answered.store(true, Relaxed);
            return Ok(response);
        }
        let body = tokio::time::timeout(ANSWER_TIMEOUT, response.text()).await;
        let body = body.ok().and_then(Result::ok).unwrap_or_default();
        let problem: Problem = serde_json::from_str(&body).map_err(|_| {
            let start = body.lines().next().unwrap_or_default().chars().take(100);
            let start = String::from_iter(start);
            let cause = format!("it answered {status}, and not as the API does: {start}");
            // A proxy may have passed the request on before it gave up.
            match status.is_server_error() {
                true => TryError::InDoubt(cause),
                false => TryError::Unreachable(cause),
            }
        })?;
        self.answered.store(true, Relaxed);
        Err(match problem.code {
            ProblemCode::NoQuorum => TryError::NoQuorum(problem.detail),
            ProblemCode::OutcomeUnknown => TryError::InDoubt(problem.detail),
            ProblemCode::Busy => TryError::Busy(problem),
            _ => TryError::Refused(problem),
        })
    }

    fn refusal(&self, mut problem: Problem, in_doubt: bool) -> Error {
        if problem.code == ProblemCode::Unauthorized {
            problem.detail = format!(
                "{} (the token came from {})",
                problem.detail, self.target.token_source
            );
        }
        Error::Refused { problem, in_doubt }
    }
}

fn unreadable(error: &dyn std::error::Error) -> Error {
    Error::Other(format!("cannot read the answer: {}", root_cause(error)))
}

fn unavailable(request: &Request, in_doubt: bool, causes: &[String]) -> Error {
    let outcome = match (in_doubt, request.repeatable) {
        (true, true) => "the change may or may not have been made",
        (true, false) => "the change may or may not have been made, so look before you repeat it",
        _ if request.method == Method::GET => "no node could answer",
        _ => "no node could take the change, and nothing was changed",
    };
    let cause = format!("{outcome}:{}", causes.concat());
    Error::Unavailable { cause, in_doubt }
}

/// The innermost error, which says what happened, with advice for the usual mistakes with TLS.
fn root_cause(error: &dyn std::error::Error) -> String {
    let chain = std::iter::successors(Some(error), |&error| error.source());
    let cause = chain.last().map(ToString::to_string).unwrap_or_default();
    let advice = [
        (
            "UnknownIssuer",
            "; set QUORATE_CA to a file with what `quorate ca` prints",
        ),
        ("BadSignature", "; the CA in use is another cluster's"),
        (
            "InvalidContentType",
            "; it seems to speak http://, not https://",
        ),
    ];
    let advice = advice.iter().find(|(symptom, _)| cause.contains(symptom));
    cause + advice.map_or("", |(_, advice)| advice)
}
