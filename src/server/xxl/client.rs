//! Calls to an executor. None that it may have carried out is repeated, none is redirected, and none goes to an address that an HTTP
//! action may not call.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use anyhow::anyhow;
use bytes::Bytes;
use hyper::StatusCode;
use hyper::header::{HeaderMap, HeaderName, HeaderValue};
use quorate_model::{Handler, Language, Span, limits, stable_hash};
use quorate_protocol::Grant;
use quorate_worker::http::{self, JsonPost, Via, address};
use serde::Serialize;
use serde_json::Value;
use tokio::time::timeout;
use url::Url;

use super::protocol::{APP_HEADER, SUCCESS, TOKEN_HEADER, log_id, text_of};

const CONNECT_TIME: Span = Span::seconds(2);
const CALL_TIME: Span = Span::seconds(4);
/// An executor compiles Groovy before it answers.
const RUN_TIME: Span = Span::seconds(15);
/// The call that starts a run, up to version 3.4 and from 3.5.
const RUN_CALLS: [&str; 2] = ["run", "trigger"];
/// The Java executor refuses a call that it does not know with these words, and its ports do too.
const UNKNOWN_CALL: &str = "invalid request, uri-mapping";

#[derive(Clone)]
pub(super) struct Client {
    http: http::Client,
    /// The access token, if there is one, and the app's name.
    headers: HeaderMap,
    /// Which of [`RUN_CALLS`] the executor last took.
    run_call: Arc<AtomicUsize>,
}

#[derive(Debug, thiserror::Error)]
pub(super) enum CallError {
    /// No byte of the request left this node.
    #[error("{0:#}")]
    Unsent(anyhow::Error),
    /// It may have been carried out.
    #[error("{0:#}")]
    InDoubt(anyhow::Error),
    #[error("{0}")]
    Refused(String),
    /// The executor has no such call, and so has done nothing.
    #[error("{0}")]
    Unknown(String),
}

impl Client {
    pub(super) fn new(token: &str) -> anyhow::Result<Client> {
        let mut headers = HeaderMap::new();
        if !token.is_empty() {
            let mut value = HeaderValue::try_from(token)?;
            value.set_sensitive(true);
            headers.insert(HeaderName::from_static(TOKEN_HEADER), value);
        }
        let http = http::Client::new(CONNECT_TIME);
        Ok(Client {
            http,
            headers,
            run_call: Arc::default(),
        })
    }

    /// For calls to one executor of this app. From version 3.5, it refuses any that does not name the app.
    pub(super) fn for_executor_of(&self, app: &str) -> Client {
        let mut headers = self.headers.clone();
        let app = HeaderValue::from_bytes(app.as_bytes()).ok();
        headers.extend(app.map(|app| (HeaderName::from_static(APP_HEADER), app)));
        Client {
            http: self.http.clone(),
            headers,
            run_call: Arc::default(),
        }
    }

    /// An executor at a fixed address never says which version it is, so each is asked in both ways.
    pub(super) async fn run(&self, executor: &str, body: Bytes) -> Result<Value, CallError> {
        let usual = self.run_call.load(Ordering::Relaxed);
        match self.post(executor, RUN_CALLS[usual], body.clone()).await {
            Err(CallError::Unknown(_)) => self.run_call.store(1 - usual, Ordering::Relaxed),
            answer => return answer,
        }
        self.post(executor, RUN_CALLS[1 - usual], body).await
    }

    /// Gives the payload of a successful answer.
    pub(super) async fn call(
        &self,
        executor: &str,
        name: &str,
        body: Value,
    ) -> Result<Value, CallError> {
        self.post(executor, name, body.to_string().into()).await
    }

    async fn post(&self, executor: &str, name: &str, body: Bytes) -> Result<Value, CallError> {
        let (via, time_limit) = match name {
            // An idle connection may turn out to be dead, which would leave the run in doubt.
            _ if RUN_CALLS.contains(&name) => (Via::BackToBack, RUN_TIME),
            _ => (Via::Pool, CALL_TIME),
        };
        let url = Url::parse(&format!("{}/{name}", executor.trim_end_matches('/')));
        let post = JsonPost {
            url: url.map_err(|error| CallError::Unsent(error.into()))?,
            headers: self.headers.clone(),
            body,
            signer: None,
            via,
            response_bytes: limits::OUTPUT_BYTES as usize,
            refusal_bytes: 0,
        };
        let response = match timeout(time_limit.duration(), self.http.post(post)).await {
            Ok(Ok(response)) => response,
            Ok(Err(http::Error::Unsent(error))) => return Err(CallError::Unsent(error)),
            Ok(Err(http::Error::InDoubt(error))) => return Err(CallError::InDoubt(error)),
            Err(_) => return Err(CallError::InDoubt(anyhow!("no answer within {time_limit}"))),
        };
        let status = response.status;
        // A gateway's 5xx does not say whether the executor behind it got the call.
        if status.is_server_error() {
            return Err(CallError::InDoubt(anyhow!("HTTP status {status}")));
        } else if status == StatusCode::NOT_FOUND {
            return Err(CallError::Unknown(format!("HTTP status {status}")));
        } else if !status.is_success() {
            return Err(CallError::Refused(format!("HTTP status {status}")));
        }
        payload_of(&response.body)
    }
}

fn payload_of(answer: &[u8]) -> Result<Value, CallError> {
    let mut answer: Value = serde_json::from_str(&String::from_utf8_lossy(answer))
        .map_err(|_| CallError::InDoubt(anyhow!("the answer is not JSON")))?;
    match answer["code"].as_i64() {
        // The key is `content` up to version 3.2, and `data` from 3.3.
        Some(SUCCESS) if answer["content"].is_null() => Ok(answer["data"].take()),
        Some(SUCCESS) => Ok(answer["content"].take()),
        Some(_) => match text_of(&answer["msg"]) {
            message if message.starts_with(UNKNOWN_CALL) => Err(CallError::Unknown(message)),
            message => Err(CallError::Refused(message)),
        },
        // The Go executor refuses a run in the shape of a callback.
        None if answer[0].is_object() => Err(CallError::Refused(text_of(&answer[0]["handleMsg"]))),
        None => Err(CallError::InDoubt(anyhow!("the answer has no code"))),
    }
}

pub(super) fn check_host(executor: &str) -> io::Result<()> {
    address::check_url(&Url::parse(executor).map_err(io::Error::other)?)
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct RunRequest<'a> {
    job_id: u32,
    executor_handler: &'a str,
    executor_params: &'a str,
    executor_block_strategy: &'a str,
    executor_timeout: u64,
    log_id: u64,
    log_date_time: i64,
    glue_type: &'a str,
    glue_source: &'a str,
    glue_updatetime: u64,
    broadcast_index: u32,
    broadcast_total: u32,
}

/// The body of `/run`. `worker` is the executor's name as a worker.
pub(super) fn run_request(grant: &Grant, handler: &Handler, worker: &str) -> Bytes {
    let glue = handler.xxl.as_ref().and_then(|xxl| xxl.glue.as_ref());
    // A broadcast's shard has its worker's name as its parameter, which no handler expects.
    let of_shard = grant.param.as_deref().filter(|param| *param != worker);
    let param = grant.payload.as_deref().or(handler.param.as_deref());
    let seconds = grant.timeout.map_or(0, |timeout| timeout.0.div_ceil(1000));
    let request = RunRequest {
        job_id: handler.xxl_id(grant.ticket.run.job),
        executor_handler: &handler.name,
        executor_params: param.or(of_shard).unwrap_or_default(),
        // Overlap is settled before the claim. The other strategies would act on the moment in
        // which an executor has sent its callback and still counts as busy.
        executor_block_strategy: "SERIAL_EXECUTION",
        executor_timeout: seconds,
        log_id: log_id(grant.fence),
        log_date_time: grant.due.0,
        glue_type: glue.map_or("BEAN", |glue| glue_type(glue.language)),
        glue_source: glue.map_or("", |glue| &glue.source),
        // An executor keeps a script for as long as this number is the same.
        glue_updatetime: glue.map_or(0, |glue| {
            stable_hash(&[glue_type(glue.language).as_bytes(), glue.source.as_bytes()]) >> 12
        }),
        broadcast_index: grant.ticket.shard,
        broadcast_total: grant.shards,
    };
    serde_json::to_vec(&request)
        .expect("it holds only text and numbers")
        .into()
}

fn glue_type(language: Language) -> &'static str {
    match language {
        Language::Groovy => "GLUE_GROOVY",
        Language::Shell => "GLUE_SHELL",
        Language::Python => "GLUE_PYTHON",
        Language::Python2 => "GLUE_PYTHON2",
        Language::Php => "GLUE_PHP",
        Language::Nodejs => "GLUE_NODEJS",
        Language::Powershell => "GLUE_POWERSHELL",
    }
}
