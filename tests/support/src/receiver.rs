//! The far end of `http` jobs: an outside count of what was delivered, and when.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use axum::body::Bytes;
use axum::extract::State;
use axum::http::{HeaderMap, Method, StatusCode, Uri};
use parking_lot::Mutex;
use percent_encoding::percent_decode;

use crate::{RUNTIME, eventually, millis, now};

#[derive(Clone, Debug)]
pub struct Delivery {
    /// Milliseconds since the Unix epoch.
    pub arrived: i64,
    pub method: String,
    /// With its query.
    pub path: String,
    /// Names are in lower case, and the values of `quorate-*` are percent-decoded.
    pub headers: BTreeMap<String, String>,
    pub body: String,
}

pub struct Receiver {
    url: String,
    shared: Arc<Mutex<Shared>>,
    server: tokio::task::JoinHandle<()>,
}

#[derive(Default)]
struct Shared {
    calls: Vec<Delivery>,
    status: StatusCode,
    delay: Duration,
    /// `None` repeats the request's.
    body: Option<String>,
}

impl Delivery {
    /// The header `Quorate-NAME`, such as `job`, `shard`, `attempt`, `worker` or `timer`.
    #[track_caller]
    pub fn fact(&self, name: &str) -> &str {
        match self.headers.get(&format!("quorate-{name}")) {
            Some(value) => value,
            None => panic!("no Quorate-{name} in {self:?}"),
        }
    }

    /// In milliseconds, as `arrived` is.
    pub fn due(&self) -> i64 {
        millis(self.fact("scheduled-at"))
    }
}

impl Receiver {
    /// It answers 200 at once until told otherwise.
    pub fn start() -> Receiver {
        let _entered = RUNTIME.enter();
        let socket = tokio::net::TcpSocket::new_v4().unwrap();
        socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
        let listener = socket.listen(4096).unwrap();
        let shared = Arc::<Mutex<Shared>>::default();
        shared.lock().body = Some(String::new());
        let routes = axum::Router::new()
            .fallback(record)
            .with_state(shared.clone());
        Receiver {
            url: format!("http://{}/", listener.local_addr().unwrap()),
            shared,
            server: RUNTIME.spawn(async { axum::serve(listener, routes).await.unwrap() }),
        }
    }

    /// Ends with a slash. Any path below it is recorded too.
    pub fn url(&self) -> &str {
        &self.url
    }

    pub fn set_status(&self, status: u16) {
        self.shared.lock().status = StatusCode::from_u16(status).unwrap();
    }

    pub fn set_body(&self, body: &str) {
        self.shared.lock().body = Some(body.to_owned());
    }

    pub fn set_echo(&self) {
        self.shared.lock().body = None;
    }

    /// A call is recorded when it arrives, and answered this much later.
    pub fn set_delay(&self, delay: Duration) {
        self.shared.lock().delay = delay;
    }

    pub fn count(&self) -> usize {
        self.shared.lock().calls.len()
    }

    /// In the order of arrival.
    pub fn calls(&self) -> Vec<Delivery> {
        self.shared.lock().calls.clone()
    }

    /// All calls, once there are at least that many.
    #[track_caller]
    pub fn wait_for(&self, count: usize) -> Vec<Delivery> {
        eventually(&format!("{count} calls arrive"), || match self.count() {
            arrived if arrived >= count => Ok(self.calls()),
            arrived => Err(arrived),
        })
    }
}

impl Drop for Receiver {
    fn drop(&mut self) {
        self.server.abort();
    }
}

async fn record(
    State(shared): State<Arc<Mutex<Shared>>>,
    method: Method,
    uri: Uri,
    headers: HeaderMap,
    body: Bytes,
) -> (StatusCode, String) {
    let arrived = now();
    let headers = headers.iter().map(|(name, value)| {
        let value = match name.as_str().starts_with("quorate-") {
            true => percent_decode(value.as_bytes()).decode_utf8_lossy(),
            false => String::from_utf8_lossy(value.as_bytes()),
        };
        (name.to_string(), value.into_owned())
    });
    let call = Delivery {
        arrived,
        method: method.to_string(),
        path: uri.to_string(),
        headers: headers.collect(),
        body: String::from_utf8_lossy(&body).into_owned(),
    };
    let (answer, delay) = {
        let mut shared = shared.lock();
        let body = shared.body.clone().unwrap_or_else(|| call.body.clone());
        shared.calls.push(call);
        ((shared.status, body), shared.delay)
    };
    if !delay.is_zero() {
        tokio::time::sleep(delay).await;
    }
    answer
}
