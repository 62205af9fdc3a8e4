//! The server that HTTP jobs and alerts call. It records what it sees, and no fault strikes it.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::Result;
use axum::extract::{Path, State};
use axum::http::{HeaderMap, StatusCode};
use axum::routing::post;
use axum::{Json, Router};
use checker::{Alert, Callback, Execution, Random, Receipt, Reception};
use parking_lot::Mutex;
use quorate::server::cluster::wall_clock;
use quorate_model::{Name, Span, Time};
use reqwest::Client;
use serde::Deserialize;
use tokio::net::TcpListener;
use tokio::runtime::{Builder, Runtime};

use crate::api;

/// A call that its node has dropped is seen to end within this time.
const CLOSING: Span = Span(500);
const STEP: Span = Span(100);

pub struct Receiver {
    url: String,
    seen: Arc<Seen>,
    _runtime: Runtime,
}

struct Seen {
    client: Client,
    /// The URLs of all nodes.
    nodes: Vec<String>,
    callbacks: Mutex<BTreeMap<u64, Vec<Callback>>>,
    executions: Mutex<Vec<Execution>>,
    alerts: Mutex<Vec<Alert>>,
    healed: AtomicBool,
}

#[derive(Deserialize)]
struct Notification {
    alerts: Vec<Alert>,
}

impl Receiver {
    pub fn start(address: &str, client: Client, nodes: Vec<String>) -> Result<Receiver> {
        let runtime = Builder::new_multi_thread()
            .worker_threads(1)
            .enable_all()
            .build()?;
        let listener = runtime.block_on(TcpListener::bind((address, 0)))?;
        let url = format!("http://{}", listener.local_addr()?);
        let seen = Arc::new(Seen {
            client,
            nodes,
            callbacks: Mutex::default(),
            executions: Mutex::default(),
            alerts: Mutex::default(),
            healed: AtomicBool::new(false),
        });
        let routes = Router::new()
            .route("/work/{longest}/{failing}", post(work))
            .route("/accept/{longest}/{failing}", post(accept))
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

    /// The answers that came after `time` are left out, since runs that were read then cannot show them.
    pub fn callbacks_as_of(&self, time: Time) -> BTreeMap<u64, Vec<Callback>> {
        let mut callbacks = self.seen.callbacks.lock().clone();
        for each in (callbacks.values_mut().flatten()).filter(|each| each.answered >= time) {
            *each = Callback::sent(each.succeeded, each.sent);
        }
        callbacks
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
    let place = push(&mut seen.executions.lock(), execution);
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

/// Takes a call that completes by callback. Its callbacks are sent even if the connection closes.
async fn accept(
    State(seen): State<Arc<Seen>>,
    Path((longest, failing)): Path<(u64, u64)>,
    headers: HeaderMap,
    body: String,
) -> StatusCode {
    let url = (headers.get("quorate-callback")).and_then(|url| url.to_str().ok());
    let mut nodes = seen.nodes.iter().enumerate();
    let named = nodes.find_map(|(node, base)| Some((node, url?.strip_prefix(base.as_str())?)));
    let (Some(execution), Some((node, path))) = (arrival(&headers, &body), named) else {
        return StatusCode::BAD_REQUEST;
    };
    let fence = execution.fence;
    let reception = match seen.healed.load(Ordering::Relaxed) {
        true => Reception::prompt(),
        false => Reception::draw(Random(fence), longest, failing),
    };
    seen.callbacks.lock().entry(fence).or_default();
    let place = push(&mut seen.executions.lock(), execution);
    for (after, succeeded) in reception.callbacks {
        let (seen, path) = (seen.clone(), path.to_string());
        tokio::spawn(async move {
            tokio::time::sleep(after.duration()).await;
            call_back(&seen, fence, node, &path, succeeded).await;
        });
    }
    tokio::time::sleep(reception.answers_after.duration()).await;
    let execution = &mut seen.executions.lock()[place];
    (execution.alive, execution.succeeded) = (wall_clock(), Some(reception.accepts));
    match reception.accepts {
        true => StatusCode::ACCEPTED,
        false => StatusCode::INTERNAL_SERVER_ERROR,
    }
}

/// Tries the node that made the call, and then each of the others in turn, until one gives an answer.
async fn call_back(seen: &Seen, fence: u64, first: usize, path: &str, succeeded: bool) {
    for node in seen.nodes.iter().cycle().skip(first).take(Reception::TRIES) {
        // It is noted first, since it may count long before it is answered.
        let callback = Callback::sent(succeeded, wall_clock());
        let place = push(seen.callbacks.lock().entry(fence).or_default(), callback);
        let receipt = api::call_back(&seen.client, &format!("{node}{path}"), succeeded).await;
        let is_answered = !matches!(receipt, Receipt::Unknown | Receipt::Unavailable);
        if let Some(sent) = seen.callbacks.lock().get_mut(&fence) {
            (sent[place].answered, sent[place].receipt) = (wall_clock(), receipt);
        }
        if is_answered {
            return;
        }
        tokio::time::sleep(Reception::RETRY_AFTER.duration()).await;
    }
}

/// Gives the item's place.
fn push<T>(list: &mut Vec<T>, item: T) -> usize {
    list.push(item);
    list.len() - 1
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
