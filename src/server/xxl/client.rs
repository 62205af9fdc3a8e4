//! Calls to an executor. None is repeated or redirected, and none goes to an address that an HTTP
//! action may not call.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use anyhow::anyhow;
use http_body_util::{BodyExt, Limited};
use quorate_model::{Handler, Language, limits, stable_hash};
use quorate_protocol::Grant;
use quorate_worker::action::address;
use reqwest::header::{HeaderMap, HeaderName, HeaderValue};
use serde_json::{Value, json};
use url::Url;

use super::{SUCCESS, TOKEN_HEADER, log_id, text_of};

const CONNECT_TIME: Duration = Duration::from_secs(2);
const CALL_TIME: Duration = Duration::from_secs(4);
/// An executor compiles Groovy before it answers.
const RUN_TIME: Duration = Duration::from_secs(15);
/// Shorter than any executor keeps an idle connection.
const IDLE_TIME: Duration = Duration::from_secs(3);

#[derive(Clone)]
pub struct Client {
    pooled: reqwest::Client,
    /// A kept connection may turn out to be closed, which would leave a `/run` in doubt.
    fresh: reqwest::Client,
}

#[derive(Debug, thiserror::Error)]
pub enum Trouble {
    /// No byte of the request left this node.
    #[error("{0:#}")]
    Unsent(anyhow::Error),
    /// It may have been carried out.
    #[error("{0:#}")]
    InDoubt(anyhow::Error),
    #[error("{0}")]
    Refused(String),
}

impl Client {
    pub fn new(token: &str) -> anyhow::Result<Client> {
        let mut headers = HeaderMap::new();
        if !token.is_empty() {
            let mut value = HeaderValue::try_from(token)?;
            value.set_sensitive(true);
            headers.insert(HeaderName::from_static(TOKEN_HEADER), value);
        }
        let roots = quorate_client::outbound::system_roots();
        let builder = || {
            quorate_client::outbound::builder()
                .tls_certs_only(roots.clone())
                .default_headers(headers.clone())
                // Some executors match the header's name letter for letter.
                .http1_title_case_headers()
                .dns_resolver(Arc::new(address::Permitted))
                .no_proxy()
                .retry(reqwest::retry::never())
                .connect_timeout(CONNECT_TIME)
        };
        Ok(Client {
            pooled: builder().pool_idle_timeout(IDLE_TIME).build()?,
            fresh: builder().pool_max_idle_per_host(0).build()?,
        })
    }

    /// Gives the payload of a successful answer.
    pub async fn call(&self, executor: &str, name: &str, body: Value) -> Result<Value, Trouble> {
        check_host(executor).map_err(|error| Trouble::Unsent(error.into()))?;
        let (client, patience) = match name {
            "run" => (&self.fresh, RUN_TIME),
            _ => (&self.pooled, CALL_TIME),
        };
        let url = format!("{}/{name}", executor.trim_end_matches('/'));
        let sent = client.post(url).timeout(patience).json(&body).send().await;
        let response = sent.map_err(|error| match error.is_connect() || error.is_builder() {
            true => Trouble::Unsent(error.into()),
            false => Trouble::InDoubt(error.into()),
        })?;
        let status = response.status();
        // A gateway's 5xx does not say whether the executor behind it got the call.
        if status.is_server_error() {
            return Err(Trouble::InDoubt(anyhow!("HTTP status {status}")));
        } else if !status.is_success() {
            return Err(Trouble::Refused(format!("HTTP status {status}")));
        }
        let body = Limited::new(reqwest::Body::from(response), limits::OUTPUT_BYTES as usize);
        let body = body.collect().await;
        let body = body.map_err(|error| Trouble::InDoubt(anyhow!(error)))?;
        open(&body.to_bytes())
    }
}

fn open(answer: &[u8]) -> Result<Value, Trouble> {
    let mut answer: Value = serde_json::from_str(&String::from_utf8_lossy(answer))
        .map_err(|_| Trouble::InDoubt(anyhow!("the answer is not JSON")))?;
    match answer["code"].as_i64() {
        // The key is `content` up to version 3.2, and `data` from 3.3.
        Some(SUCCESS) if answer["content"].is_null() => Ok(answer["data"].take()),
        Some(SUCCESS) => Ok(answer["content"].take()),
        Some(_) => Err(Trouble::Refused(text_of(&answer["msg"]))),
        // The Go executor refuses a run in the shape of a callback.
        None if answer[0].is_object() => Err(Trouble::Refused(text_of(&answer[0]["handleMsg"]))),
        None => Err(Trouble::InDoubt(anyhow!("the answer has no code"))),
    }
}

pub fn check_host(executor: &str) -> io::Result<()> {
    address::check_url(&Url::parse(executor).map_err(io::Error::other)?)
}

/// The body of `/run`. `worker` is the executor's name as a worker.
pub fn run_request(grant: &Grant, handler: &Handler, worker: &str) -> Value {
    let glue = handler.xxl.as_ref().and_then(|xxl| xxl.glue.as_ref());
    // A broadcast's shard has its worker's name as its parameter, which no handler expects.
    let of_shard = grant.param.as_deref().filter(|param| *param != worker);
    let param = grant.payload.as_deref().or(handler.param.as_deref());
    let seconds = grant.timeout.map_or(0, |timeout| timeout.0.div_ceil(1000));
    json!({
        "jobId": handler.xxl_id(grant.ticket.run.job),
        "executorHandler": handler.name,
        "executorParams": param.or(of_shard).unwrap_or_default(),
        // Overlap is settled before the claim. The other strategies would act on the moment in
        // which an executor has sent its callback and still counts as busy.
        "executorBlockStrategy": "SERIAL_EXECUTION",
        "executorTimeout": seconds,
        "logId": log_id(grant.fence),
        "logDateTime": grant.due.0,
        "glueType": glue.map_or("BEAN", |glue| glue_type(glue.language)),
        "glueSource": glue.map_or("", |glue| &glue.source),
        // An executor keeps a script for as long as this number is the same.
        "glueUpdatetime": glue.map_or(0, |glue| {
            stable_hash(&[glue_type(glue.language).as_bytes(), glue.source.as_bytes()]) >> 12
        }),
        "broadcastIndex": grant.ticket.shard,
        "broadcastTotal": grant.shards,
    })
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
