//! What executors call: `registry`, `registryRemove` and `callback`, under both of XXL-JOB's
//! prefixes.
//!
//! Executors read a refusal from `code` and `msg`, and take any HTTP status but 200 as no answer.

use std::sync::Arc;
use std::time::Duration;

use axum::body::Body;
use axum::extract::{Path, State};
use axum::http::{HeaderMap, StatusCode, header};
use axum::routing::post;
use axum::{Json, Router};
use futures_util::StreamExt;
use quorate_api::document::{self, check_executor_address, check_name};
use quorate_engine::ExecutorNotice;
use quorate_model::limits;
use serde::Deserialize;
use serde_json::{Value, json};
use subtle::ConstantTimeEq;
use tokio::sync::Semaphore;
use tokio::time::{sleep, timeout};

use super::client;
use super::protocol::{SUCCESS, TOKEN_HEADER, executor_result, fence_of, text_of};
use crate::server::cluster::{Cluster, DEADLINE};

const FAILURE: i64 = 500;
const RETRY_PAUSE: Duration = Duration::from_millis(100);
const NO_ROUTE: &str = "this port serves only what executors call, the login, and the routes that \
    add, change, start, stop, trigger, remove and list jobs; use Quorate's own API for the rest";

struct Listener {
    cluster: Cluster,
    token: String,
    /// Bounds the notices that wait here for a leader.
    held_calls: Arc<Semaphore>,
    body_bytes: Semaphore,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Registration {
    registry_group: String,
    registry_key: String,
    registry_value: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Callback {
    log_id: i64,
    handle_code: Option<i64>,
    #[serde(default)]
    handle_msg: Value,
    /// Version 2.2 has this in place of the two above.
    execute_result: Option<ExecuteResult>,
}

/// From version 3.5. Earlier ones send the bare list.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct WrappedCallbacks {
    callback_list: Vec<Callback>,
}

#[derive(Deserialize)]
struct ExecuteResult {
    code: i64,
    #[serde(default)]
    msg: Value,
}

pub(crate) fn router(cluster: Cluster, token: String) -> Router {
    let held_calls = Arc::new(Semaphore::new(limits::XXL_HELD_CALLS));
    Router::new()
        .route("/api/{call}", post(answer))
        .route("/xxl-job-admin/api/{call}", post(answer))
        .fallback(async || (StatusCode::NOT_FOUND, envelope(Err(NO_ROUTE.into()))))
        .with_state(Arc::new(Listener {
            cluster,
            token,
            held_calls,
            body_bytes: Semaphore::new(limits::BODIES_BYTES),
        }))
}

async fn answer(
    State(listener): State<Arc<Listener>>,
    Path(call): Path<String>,
    headers: HeaderMap,
    body: Body,
) -> Json<Value> {
    envelope(listener.answer(&call, &headers, body).await)
}

fn envelope(result: Result<(), String>) -> Json<Value> {
    let code = if result.is_ok() { SUCCESS } else { FAILURE };
    Json(json!({ "code": code, "msg": result.err() }))
}

impl Listener {
    async fn answer(&self, call: &str, headers: &HeaderMap, body: Body) -> Result<(), String> {
        let given = headers.get(TOKEN_HEADER);
        let given = given.map_or(&[][..], |token| token.as_bytes());
        if !self.token.is_empty() && !bool::from(given.ct_eq(self.token.as_bytes())) {
            return Err("the access token is wrong".into());
        }
        // On loopback the token may be empty or well known, and any web page can post there.
        if headers.contains_key(header::ORIGIN) {
            return Err("this port does not serve browsers".into());
        }
        let notices = match call {
            "registry" => vec![self.read(body, |body| registration(body, true)).await?],
            "registryRemove" => vec![self.read(body, |body| registration(body, false)).await?],
            "callback" => self.read(body, results).await?,
            _ => return Err(NO_ROUTE.into()),
        };
        let weight = notices.iter().map(|notice| match notice {
            ExecutorNotice::Registry { .. } => 1,
            ExecutorNotice::Ended(results) => results.len(),
        });
        let weight = weight.sum::<usize>().min(limits::XXL_HELD_CALLS) as u32;
        let permit = self.held_calls.clone().try_acquire_many_owned(weight);
        let permit = permit.map_err(|_| "too many calls are waiting for a leader")?;
        let cluster = self.cluster.clone();
        // An executor hangs up after three seconds, and some never call again. A task of its own
        // keeps the delivery going when that drops this future.
        let delivery = tokio::spawn(async move {
            let _permit = permit;
            for notice in notices {
                deliver(&cluster, notice).await?;
            }
            Ok(())
        });
        delivery.await.map_err(|error| error.to_string())?
    }
}

async fn deliver(cluster: &Cluster, notice: ExecutorNotice) -> Result<(), String> {
    let asking = async {
        loop {
            match cluster.ask_leader(notice.clone(), DEADLINE).await {
                Ok(answer) => return answer,
                Err(_) => sleep(RETRY_PAUSE).await,
            }
        }
    };
    hold(&notice, asking).await
}

/// Waits for a leader's answer for as long as the notice is worth delivering.
async fn hold(
    notice: &ExecutorNotice,
    asking: impl Future<Output = Result<(), String>>,
) -> Result<(), String> {
    match notice {
        // A heartbeat that was held for long could undo a `registryRemove` that came after it.
        ExecutorNotice::Registry { .. } => {
            (timeout(DEADLINE, asking).await).map_err(|_| "the cluster has no quorum")?
        }
        // The executor has hung up by now, and this may be the only copy of its results.
        ExecutorNotice::Ended(_) => asking.await,
    }
}

impl Listener {
    /// A body takes its share of `body_bytes` as it arrives, so one that stalls costs only what it has sent.
    async fn read<T>(
        &self,
        body: Body,
        parse: impl FnOnce(&[u8]) -> Result<T, String>,
    ) -> Result<T, String> {
        let (most, wait) = (limits::REQUEST_BYTES, limits::BODY_WAIT);
        let too_much = || format!("the body must come within {wait}, in at most {most} bytes");
        let (mut chunks, mut bytes, mut permits) =
            (body.into_data_stream(), Vec::new(), Vec::new());
        let receive = async {
            while let Some(chunk) = chunks.next().await {
                let chunk = chunk
                    .ok()
                    .filter(|chunk| bytes.len() + chunk.len() <= most)
                    .ok_or_else(too_much)?;
                bytes.extend_from_slice(&chunk);
                // A heartbeat is small, and must get through however many results are on their way.
                if bytes.len() > limits::UNCOUNTED_BYTES {
                    let permit = self.body_bytes.try_acquire_many(chunk.len() as u32);
                    permits.push(permit.map_err(|_| "too many large calls are arriving at once")?);
                }
            }
            Ok::<_, String>(())
        };
        timeout(wait.duration(), receive)
            .await
            .map_err(|_| too_much())??;
        document::Size::of(&bytes).check(limits::CONTAINERS_PER_REQUEST, "results")?;
        parse(&bytes)
    }
}

fn registration(body: &[u8], present: bool) -> Result<ExecutorNotice, String> {
    let describe = |invalid: document::FieldError| invalid.to_string();
    let given: Registration = document::from_json(body).map_err(describe)?;
    if given.registry_group != "EXECUTOR" {
        return Err("registryGroup: must be EXECUTOR".into());
    }
    let address =
        check_executor_address("registryValue", &given.registry_value).map_err(describe)?;
    client::check_host(&address).map_err(|error| format!("registryValue: {error}"))?;
    Ok(ExecutorNotice::Registry {
        group: check_name("registryKey", given.registry_key.trim()).map_err(describe)?,
        address,
        present,
    })
}

/// Ids that are not ours are dropped: a refusal would have the batch sent again for ever.
fn results(body: &[u8]) -> Result<Vec<ExecutorNotice>, String> {
    let batch: Result<Vec<Callback>, _> = match body.trim_ascii_start().starts_with(b"{") {
        true => document::from_json(body).map(|batch: WrappedCallbacks| batch.callback_list),
        false => document::from_json(body),
    };
    let batch = batch.map_err(|invalid| invalid.to_string())?;
    let result = |callback: Callback| {
        let fence = fence_of(u64::try_from(callback.log_id).ok()?)?;
        let (code, message) = match (callback.handle_code, callback.execute_result) {
            (None | Some(0), Some(nested)) => (nested.code, nested.msg),
            (code, _) => (code.unwrap_or(FAILURE), callback.handle_msg),
        };
        Some((fence, executor_result(code, &text_of(&message))))
    };
    let results = Vec::from_iter(batch.into_iter().filter_map(result));
    let notices = results.chunks(limits::WORKER_BATCH);
    Ok(notices
        .map(|chunk| ExecutorNotice::Ended(chunk.to_vec()))
        .collect())
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

    use super::*;

    fn register(address: &str) -> Result<ExecutorNotice, String> {
        let body =
            json!({ "registryGroup": "EXECUTOR", "registryKey": "app", "registryValue": address });
        registration(body.to_string().as_bytes(), true)
    }

    #[test]
    fn an_address_that_no_job_may_call_cannot_be_registered() {
        for address in [
            "http://169.254.169.254/",
            "http://2852039166:80/",
            "http://[fe80::1]:9999/",
            "http://[::ffff:100.100.100.200]/",
        ] {
            let refusal = register(address).unwrap_err();
            assert!(refusal.contains("link-local or metadata"), "{refusal}");
        }
    }

    /// There is no runtime here, so any timer would panic.
    #[test]
    fn results_wait_for_a_leader_with_no_timer() {
        let results = ExecutorNotice::Ended(Vec::new());
        assert_eq!(hold(&results, std::future::pending()).now_or_never(), None);
    }

    #[test]
    fn an_address_is_a_plain_base_url() {
        for address in ["http://10.0.0.7:9999/", "https://app.internal/job"] {
            assert!(register(address).is_ok(), "{address}");
        }
        for address in [
            "",
            "10.0.0.7:9999",
            "ftp://a/",
            "http://a/x?",
            "http://u:p@a/",
        ] {
            assert!(register(address).is_err(), "{address}");
        }
    }
}
