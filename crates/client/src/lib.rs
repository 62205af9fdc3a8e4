//! A client of the HTTP API that outlasts an election.
//!
//! It tries each server in turn and stays with one that answers. A write is sent again only if it
//! surely had no effect or is safe to repeat. A read that finds no quorum is answered from one
//! node's own copy, and the caller is told.

mod call;
mod events;
pub mod outbound;
mod target;

use std::sync::OnceLock;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::time::{Duration, Instant};

pub use call::Call;
pub use events::Events;
use quorate_api::wire::{self, Problem, ProblemCode};
use reqwest::header::{CONTENT_TYPE, HeaderMap};
use reqwest::{Method, Response};
use serde::de::DeserializeOwned;
pub use target::{Target, server_url};
use url::Url;

/// Several elections fit in this.
const PATIENCE: Duration = Duration::from_secs(15);
const PAUSE: Duration = Duration::from_millis(200);
/// A node that is alive answers within five seconds, if only to say that it has no quorum.
const ANSWER_TIMEOUT: Duration = Duration::from_secs(8);
const BODY_TIMEOUT: Duration = Duration::from_secs(120);
/// The slowest link that a large body is given time for, in bytes a second.
const SLOWEST_LINK: u64 = 100_000;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// `in_doubt` is set if an earlier try of the same call may have taken effect.
    #[error("{problem}")]
    Refused { problem: Problem, in_doubt: bool },
    #[error("{0}")]
    Unavailable(String),
    #[error("{0}")]
    Other(String),
}

impl Error {
    pub fn problem(&self) -> Option<&Problem> {
        match self {
            Error::Refused { problem, .. } => Some(problem),
            _ => None,
        }
    }

    pub fn is_not_found(&self) -> bool {
        (self.problem()).is_some_and(|problem| problem.code == ProblemCode::NotFound)
    }
}

/// Why one server did not serve a call.
enum Miss {
    Unreached(String),
    NoQuorum(String),
    InDoubt(String),
    Refused(Problem),
}

pub struct Client {
    http: reqwest::Client,
    target: Target,
    current: AtomicUsize,
    /// Once a server has answered, silence from all is more likely a restart than a wrong address.
    answered: AtomicBool,
    stale: OnceLock<String>,
}

impl Client {
    pub fn new(target: Target) -> anyhow::Result<Client> {
        Ok(Client {
            http: target.http_client()?,
            target,
            current: AtomicUsize::new(0),
            answered: AtomicBool::new(false),
            stale: OnceLock::new(),
        })
    }

    /// Set once a read has had to do without a quorum: how old the node's copy was.
    pub fn stale_as_of(&self) -> Option<&str> {
        self.stale.get().map(String::as_str)
    }

    pub async fn json<T: DeserializeOwned>(&self, call: Call) -> Result<T, Error> {
        let body = tokio::time::timeout(BODY_TIMEOUT, self.send(call).await?.json()).await;
        let body = body
            .map_err(|_| Error::Other("the node stopped in the middle of its answer".to_owned()))?;
        body.map_err(|error| Error::Other(format!("cannot read the answer: {}", cause(&error))))
    }

    /// Tries first the server at this place in the list, counted round and round.
    pub fn starting_at(self, place: u64) -> Client {
        let index = place % self.target.servers.len() as u64;
        self.current.store(index as usize, Relaxed);
        self
    }

    /// The place in the list of the server in use.
    pub fn current(&self) -> usize {
        self.current.load(Relaxed)
    }

    /// One try, at the server in use. Unless that answers or refuses, the next call goes to the next.
    pub async fn json_once<T: DeserializeOwned>(
        &self,
        call: Call,
        within: Duration,
    ) -> Result<T, Error> {
        let (index, servers) = (self.current(), &self.target.servers);
        let exchange = async {
            let body = self.try_one(&servers[index], &call).await?.json().await;
            body.map_err(|error| Miss::InDoubt(cause(&error)))
        };
        let cause = match tokio::time::timeout(within, exchange).await {
            Ok(Ok(answer)) => return Ok(answer),
            Ok(Err(Miss::Refused(problem))) if problem.status < 500 => {
                return Err(self.refusal(problem, false));
            }
            Ok(Err(Miss::Refused(problem))) => problem.detail,
            Ok(Err(Miss::Unreached(cause) | Miss::NoQuorum(cause) | Miss::InDoubt(cause))) => cause,
            Err(_) => format!("no answer in {within:?}"),
        };
        // Another call may have moved on already, to a server that answers.
        let _ = self
            .current
            .compare_exchange(index, (index + 1) % servers.len(), Relaxed, Relaxed);
        Err(Error::Unavailable(format!("{}: {cause}", servers[index])))
    }

    /// For a delete: if a try that went unanswered removed it, the next finds nothing, which is success.
    pub async fn remove(&self, call: Call) -> Result<(), Error> {
        match self.send(call).await {
            Err(error @ Error::Refused { in_doubt: true, .. }) if error.is_not_found() => Ok(()),
            result => result.map(drop),
        }
    }

    /// Gives a successful response, with its body still to be read.
    pub async fn send(&self, call: Call) -> Result<Response, Error> {
        call.check().map_err(Error::Other)?;
        if !call.may_be_stale {
            return self.persist(&call, PATIENCE).await;
        }
        if self.stale.get().is_none() {
            match self.persist(&call, Duration::ZERO).await {
                Err(Error::Unavailable(_)) if self.answered.load(Relaxed) => {}
                result => return result,
            }
        }
        let response = self.persist(&call.query("stale", true), PATIENCE).await?;
        let as_of = header(response.headers(), wire::STALE_HEADER);
        let _ = self
            .stale
            .set(as_of.unwrap_or("an unknown time").to_owned());
        Ok(response)
    }

    async fn persist(&self, call: &Call, patience: Duration) -> Result<Response, Error> {
        let (start, servers) = (Instant::now(), &self.target.servers);
        let mut in_doubt = false;
        loop {
            let (first, mut causes) = (self.current.load(Relaxed), Vec::new());
            for index in (first..servers.len()).chain(0..first) {
                let cause = match self.try_one(&servers[index], call).await {
                    Ok(response) => {
                        self.current.store(index, Relaxed);
                        return Ok(response);
                    }
                    Err(Miss::Refused(problem)) => return Err(self.refusal(problem, in_doubt)),
                    Err(Miss::Unreached(cause) | Miss::NoQuorum(cause)) => cause,
                    Err(Miss::InDoubt(cause)) => {
                        in_doubt = call.method != Method::GET;
                        cause
                    }
                };
                causes.push(format!(
                    "\n  {}: {cause}",
                    servers[index].as_str().trim_end_matches('/')
                ));
                if in_doubt && !call.repeatable {
                    return Err(unavailable(call, true, &causes));
                }
            }
            if start.elapsed() >= patience || !(in_doubt || self.answered.load(Relaxed)) {
                return Err(unavailable(call, in_doubt, &causes));
            }
            tokio::time::sleep(PAUSE).await;
        }
    }

    async fn try_one(&self, server: &Url, call: &Call) -> Result<Response, Miss> {
        let mut request = self.http.request(call.method.clone(), call.url(server));
        for (name, value) in &call.headers {
            request = request.header(*name, value);
        }
        if let Some(body) = &call.body {
            request = request
                .header(CONTENT_TYPE, "application/json")
                .body(body.clone());
        }
        let bytes = call.body.as_ref().map_or(0, |body| body.len() as u64);
        let timeout = ANSWER_TIMEOUT + call.work + Duration::from_secs(bytes / SLOWEST_LINK);
        let response = match tokio::time::timeout(timeout, request.send()).await {
            Ok(Ok(response)) => response,
            Ok(Err(error)) if error.is_connect() => return Err(Miss::Unreached(cause(&error))),
            Ok(Err(error)) => return Err(Miss::InDoubt(cause(&error))),
            Err(_) => return Err(Miss::InDoubt(format!("no answer in {timeout:?}"))),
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
            // A proxy may have passed the call on before it gave up.
            match status.is_server_error() {
                true => Miss::InDoubt(cause),
                false => Miss::Unreached(cause),
            }
        })?;
        self.answered.store(true, Relaxed);
        Err(match problem.code {
            ProblemCode::NoQuorum => Miss::NoQuorum(problem.detail),
            ProblemCode::OutcomeUnknown => Miss::InDoubt(problem.detail),
            _ => Miss::Refused(problem),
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

pub fn header<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    headers.get(name)?.to_str().ok()
}

fn unavailable(call: &Call, in_doubt: bool, causes: &[String]) -> Error {
    let outcome = match (in_doubt, call.repeatable) {
        (true, true) => "the change may or may not have been made",
        (true, false) => "the change may or may not have been made, so look before you repeat it",
        _ if call.method == Method::GET => "no node could answer",
        _ => "no node could take the change, and nothing was changed",
    };
    Error::Unavailable(format!("{outcome}:{}", causes.concat()))
}

/// The innermost error is the one that says what happened.
fn cause(error: &reqwest::Error) -> String {
    let chain = std::iter::successors(Some(error as &dyn std::error::Error), |error| {
        error.source()
    });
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
    let advice = advice.iter().find(|(sign, _)| cause.contains(sign));
    cause + advice.map_or("", |(_, advice)| advice)
}
