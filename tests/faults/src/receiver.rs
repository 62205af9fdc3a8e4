//! The server that HTTP jobs and alerts call. It records what it sees, and no fault strikes it.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::Result;
use axum::extract::{Path, State};
use axum::http::{HeaderMap, StatusCode};
use axum::routing::post;
use axum::{Json, Router};
use checker::{Alert, Execution, Random};
use parking_lot::Mutex;
use quorate::server::cluster::wall_clock;
use quorate_model::{Name, Span};
use serde::Deserialize;
use tokio::net::TcpListener;
use tokio::runtime::{Builder, Runtime};

/// A call that its node has dropped is seen to end within this time.
const CLOSING: Span = Span(500);
const STEP: Span = Span(100);

pub struct Receiver {
    url: String,
    seen: Arc<Seen>,
    _runtime: Runtime,
}

#[derive(Default)]
struct Seen {
    executions: Mutex<Vec<Execution>>,
    alerts: Mutex<Vec<Alert>>,
    healed: AtomicBool,
}

#[derive(Deserialize)]
struct Notification {
    alerts: Vec<Alert>,
}

impl Receiver {
    pub fn start(address: &str) -> Result<Receiver> {
        let runtime = Builder::new_multi_thread()
            .worker_threads(1)
            .enable_all()
            .build()?;
        let listener = runtime.block_on(TcpListener::bind((address, 0)))?;
        let (url, seen) = (format!("http://{}", listener.local_addr()?), Arc::default());
        let routes = Router::new()
            .route("/work/{longest}/{failing}", post(work))
            .route("/alerts", post(note_alerts))
            .route("/hang", post(|_: String| std::future::pending::<()>()))
            .with_state(Arc::clone(&seen));
        runtime.spawn(async { axum::serve(listener, routes).await });
        Ok(Receiver {
            url,
            seen,
            _runtime: runtime,
        })
    }

    pub fn url(&self) -> &str {
        &self.url
    }

    /// From now on every call that does not hang is answered at once.
    pub fn finish_at_once(&self) {
        self.seen.healed.store(true, Ordering::Relaxed);
    }

    pub fn executions(&self) -> Vec<Execution> {
        self.seen.executions.lock().clone()
    }

    pub fn alerts(&self) -> Vec<Alert> {
        self.seen.alerts.lock().clone()
    }
}

async fn note_alerts(State(seen): State<Arc<Seen>>, Json(told): Json<Notification>) {
    seen.alerts.lock().extend(told.alerts);
}

/// Behaves as `job.sh` does. The server drops it when the connection closes.
async fn work(
    State(seen): State<Arc<Seen>>,
    Path((longest, failing)): Path<(u64, u64)>,
    headers: HeaderMap,
    body: String,
) -> StatusCode {
    // The checker finds nothing that explains this status.
    let Some(execution) = arrival(&headers, &body) else {
        return StatusCode::BAD_REQUEST;
    };
    let (mut random, started) = (Random(execution.fence), execution.started);
    // Most are quick, so that a queue which the long ones build up drains again.
    let longest = if random.chance(25) {
        longest
    } else {
        longest.min(50)
    };
    let end = started + random.span(Span(longest));
    let place = {
        let mut executions = seen.executions.lock();
        executions.push(execution);
        executions.len() - 1
    };
    while wall_clock() < end && !seen.healed.load(Ordering::Relaxed) {
        tokio::time::sleep((end - wall_clock()).min(STEP).duration()).await;
        seen.executions.lock()[place].alive = started.max(wall_clock() - CLOSING);
    }
    let succeeded = !random.chance(failing);
    seen.executions.lock()[place].succeeded = Some(succeeded);
    match succeeded {
        true => StatusCode::OK,
        false => StatusCode::INTERNAL_SERVER_ERROR,
    }
}

fn arrival(headers: &HeaderMap, body: &str) -> Option<Execution> {
    let header = |name: &str| headers.get(format!("quorate-{name}"))?.to_str().ok();
    let optional = |text: Option<&str>| text.filter(|text| !text.is_empty()).map(Name::from);
    let now = wall_clock();
    Some(Execution {
        job: header("job")?.into(),
        run: header("run")?.into(),
        due: header("scheduled-at")?.parse().ok()?,
        shard: header("shard")?.parse().ok()?,
        param: optional(header("shard-param")),
        attempt: header("attempt")?.parse().ok()?,
        fence: header("fence")?.parse().ok()?,
        worker: header("worker")?.into(),
        timer: optional(header("timer")),
        payload: optional(Some(body)),
        started: now,
        alive: now,
        succeeded: None,
        by_receiver: true,
        inputs: None,
        result: None,
    })
}
