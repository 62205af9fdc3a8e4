//! A mock executor that keeps every call that it gets.
//!
//! Its handlers: `ok` and `fail` call back at once; `wait` runs until it is finished or killed;
//! `forget` accepts the run and is idle, as after a restart; `drop` runs like `wait`, but its answer
//! to `/run` is a gateway's error. Any other name is refused.

use std::collections::BTreeMap;
use std::sync::{Arc, LazyLock};

use axum::extract::{Path, State};
use axum::http::{HeaderMap, StatusCode};
use axum::routing::post;
use axum::{Json, Router};
use parking_lot::Mutex;
use support::{Port, Value, eventually, json};
use tokio::runtime::Runtime;
use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;

use crate::xxl::TOKEN;

static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| Runtime::new().unwrap());

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Version {
    V2_2,
    V2_4,
    V3_3,
    V3_4,
    V3_5,
}

pub(crate) struct Executor {
    app: String,
    port: Port,
    inner: Arc<Inner>,
    server: Option<(CancellationToken, JoinHandle<()>)>,
}

struct Inner {
    version: Version,
    admin: Mutex<String>,
    calls: Mutex<Vec<(String, Value)>>,
    /// The `logId` that each `jobId` is running.
    running: Mutex<BTreeMap<u64, u64>>,
}

/// Posts as an executor does, and gives the envelope.
pub(crate) fn call(url: &str, token: &str, body: &Value) -> Value {
    RUNTIME.block_on(send(url, token, body)).unwrap()
}

async fn send(url: &str, token: &str, body: &Value) -> reqwest::Result<Value> {
    let client = quorate_client::outbound::builder()
        .no_proxy()
        .tls_certs_only([]);
    let request = client.build()?.post(url).json(body);
    let answer = request.header("XXL-JOB-ACCESS-TOKEN", token).send();
    answer.await?.json().await
}

impl Executor {
    pub(crate) fn start(app: &str, version: Version, admin: String) -> Executor {
        let inner = Inner {
            version,
            admin: Mutex::new(admin),
            calls: Mutex::default(),
            running: Mutex::default(),
        };
        let mut executor = Executor {
            app: app.to_owned(),
            port: Port::reserve(),
            inner: Arc::new(inner),
            server: None,
        };
        executor.listen();
        executor
    }

    pub(crate) fn listen(&mut self) {
        let listener = tokio::net::TcpListener::bind(self.port.address());
        let listener = RUNTIME.block_on(listener).unwrap();
        let router = Router::new().route("/{name}", post(answer));
        let stop = CancellationToken::new();
        let server = axum::serve(listener, router.with_state(self.inner.clone()))
            .with_graceful_shutdown(stop.clone().cancelled_owned());
        self.server = Some((stop, RUNTIME.spawn(async { server.await.unwrap() })));
    }

    /// Closes its port and forgets what it was running, without a word to the admin.
    pub(crate) fn crash(&mut self) {
        if let Some((stop, server)) = self.server.take() {
            stop.cancel();
            RUNTIME.block_on(server).unwrap();
        }
        self.inner.running.lock().clear();
    }

    pub(crate) fn address(&self) -> String {
        format!("http://{}/", self.port.address())
    }

    /// As a worker.
    pub(crate) fn name(&self) -> String {
        format!("{}@{}", self.app, self.port.address())
    }

    pub(crate) fn use_admin(&self, admin: String) {
        *self.inner.admin.lock() = admin;
    }

    #[track_caller]
    pub(crate) fn register(&self) {
        self.tell("registry");
    }

    #[track_caller]
    pub(crate) fn tell(&self, name: &str) {
        let body = json!({
            "registryGroup": "EXECUTOR",
            "registryKey": self.app,
            "registryValue": self.address(),
        });
        eventually(name, || {
            let answer = call(&self.inner.url(name), TOKEN, &body);
            (answer["code"] == 200).then_some(()).ok_or(answer)
        });
    }

    /// The bodies of the calls with this name.
    pub(crate) fn got(&self, name: &str) -> Vec<Value> {
        let calls = self.inner.calls.lock();
        let named = calls.iter().filter(|(each, _)| each == name);
        named.map(|(_, body)| body.clone()).collect()
    }

    /// The body of its `/run` with this number, from 1.
    #[track_caller]
    pub(crate) fn await_run(&self, number: usize) -> Value {
        eventually("a /run", || self.got("run").get(number - 1).cloned())
    }

    /// Calls back once, and gives the answer.
    pub(crate) fn finish(&self, run: &Value, code: u32) -> Value {
        let job = run["jobId"].as_u64().unwrap();
        self.inner.running.lock().remove(&job);
        let log_id = run["logId"].as_u64().unwrap();
        RUNTIME.block_on(self.inner.clone().call_back(log_id, code))
    }
}

impl Drop for Executor {
    fn drop(&mut self) {
        self.crash();
    }
}

impl Inner {
    fn url(&self, name: &str) -> String {
        let prefix = match self.version {
            Version::V3_4 | Version::V3_5 => "",
            _ => "/xxl-job-admin",
        };
        format!("{}{prefix}/api/{name}", self.admin.lock())
    }

    async fn call_back(self: Arc<Self>, log_id: u64, code: u32) -> Value {
        let message = format!("结果 {code}");
        let result = match self.version {
            Version::V2_2 => {
                json!({ "logId": log_id, "logDateTim": 1, "executeResult": { "code": code, "msg": message } })
            }
            _ => {
                json!({ "logId": log_id, "logDateTim": 1, "handleCode": code, "handleMsg": message })
            }
        };
        // Beside it, a late result of the old admin's.
        let batch = json!([{ "logId": 7, "handleCode": 500 }, result]);
        let batch = match self.version {
            Version::V3_5 => json!({ "callbackList": batch }),
            _ => batch,
        };
        let answer = send(&self.url("callback"), TOKEN, &batch).await;
        answer.unwrap_or_default()
    }

    fn page(&self, request: &Value) -> Value {
        let from = request["fromLineNum"].as_u64().unwrap();
        let second = format!("第二行 of {}\n", request["logId"]);
        let content = ["first<br>line\n", &second]
            .get(from as usize - 1)
            .map(|line| line.to_string());
        let to = match self.version {
            _ if content.is_some() => from,
            Version::V3_4 | Version::V3_5 => 0,
            _ => 2,
        };
        let page =
            json!({ "fromLineNum": from, "toLineNum": to, "logContent": content, "isEnd": false });
        match self.version {
            Version::V2_2 | Version::V2_4 => json!({ "code": 200, "content": page }),
            Version::V3_3 | Version::V3_4 | Version::V3_5 => json!({ "code": 200, "data": page }),
        }
    }
}

async fn answer(
    State(inner): State<Arc<Inner>>,
    Path(name): Path<String>,
    headers: HeaderMap,
    Json(body): Json<Value>,
) -> (StatusCode, String) {
    let refuse = |message: &str| {
        (
            StatusCode::OK,
            json!({ "code": 500, "msg": message }).to_string(),
        )
    };
    if headers
        .get("XXL-JOB-ACCESS-TOKEN")
        .is_none_or(|token| token != TOKEN)
    {
        return refuse("wrong token");
    }
    let is_new = matches!(inner.version, Version::V3_5);
    if is_new
        && headers
            .get("XXL-JOB-APPNAME")
            .is_none_or(|app| app != "app")
    {
        return refuse("wrong app");
    }
    let name = match (&*name, is_new) {
        ("run", true) | ("trigger", false) => {
            return refuse(&format!("invalid request, uri-mapping(/{name}) not found."));
        }
        ("trigger", true) => "run".into(),
        _ => name,
    };
    let (job, log_id) = (body["jobId"].as_u64(), body["logId"].as_u64());
    let (job, log_id) = (job.unwrap_or(0), log_id.unwrap_or(0));
    let call_back = |log_id, code| drop(tokio::spawn(inner.clone().call_back(log_id, code)));
    let mut running = inner.running.lock();
    inner.calls.lock().push((name.clone(), body.clone()));
    match (&*name, body["executorHandler"].as_str()) {
        ("run", _) if running.contains_key(&job) => return refuse("a rival is running"),
        ("run", Some("ok" | "")) => call_back(log_id, 200),
        ("run", Some("fail")) => call_back(log_id, 500),
        ("run", Some("forget")) => {}
        ("run", Some("wait")) => drop(running.insert(job, log_id)),
        ("run", Some("drop")) => {
            running.insert(job, log_id);
            return (StatusCode::BAD_GATEWAY, String::new());
        }
        ("run", _) => return refuse("no such handler"),
        ("idleBeat", _) if running.contains_key(&job) => return refuse("busy"),
        ("kill", _) => running
            .remove(&job)
            .into_iter()
            .for_each(|log_id| call_back(log_id, 500)),
        ("log", _) => return (StatusCode::OK, inner.page(&body).to_string()),
        _ => {}
    }
    (StatusCode::OK, json!({ "code": 200 }).to_string())
}
