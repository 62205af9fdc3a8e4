//! The admin's side of XXL-JOB's executor protocol, versions 2.2 to 3.4.
//!
//! Every node takes registrations and callbacks (`listener`), and holds each until a leader has
//! committed it. An executor is a worker of its group. On the leader a `proxy` speaks the worker
//! protocol for it, and calls it through `client`.
//!
//! `/run` is not idempotent, so it is sent once, by the reign that committed the claim. A later
//! reign finds the claim in the state and only watches it (`watch`): until its callback, or until
//! the executor has been idle or silent for the job's lease.

mod client;
mod fixed;
mod listener;
mod log;
mod proxies;
mod proxy;
mod watch;

use std::sync::Arc;

use client::Client;
pub use listener::router;
use parking_lot::Mutex;
use proxies::Proxies;
use quorate_engine::ExecutorNotice;
use quorate_model::{Fence, RunId};
use quorate_raft::{IncomingRequest, codec};
use tracing::warn;

use crate::server::cluster::Cluster;
use crate::server::leader::Leader;

const TOKEN_HEADER: &str = "xxl-job-access-token";
const SUCCESS: i64 = 200;
/// A `logId` is this plus the attempt's fence: above any row id of an XXL-JOB database, so that an
/// old system's late callback matches nothing, and below 2^53, where JavaScript loses digits.
const FIRST_LOG_ID: u64 = 1_000_000_000_000_000;

/// What this node does for executors while it leads.
pub struct Executors {
    cluster: Cluster,
    /// `None` if the node's file has no `[xxl]`.
    client: Option<Client>,
    max_executors: usize,
    proxies: Mutex<Option<Arc<Proxies>>>,
}

impl Executors {
    pub fn new(
        cluster: Cluster,
        token: Option<&str>,
        max_executors: usize,
    ) -> anyhow::Result<Arc<Executors>> {
        Ok(Arc::new(Executors {
            cluster,
            client: token.map(Client::new).transpose()?,
            max_executors,
            proxies: Mutex::new(None),
        }))
    }

    /// Keeps proxies whenever this node leads.
    pub async fn run(self: Arc<Self>, leader: Leader) {
        let mut reigns = leader.reigns();
        while reigns.changed().await.is_ok() {
            let Some(reign) = reigns.borrow_and_update().clone() else {
                continue;
            };
            let Some(client) = self.client.clone() else {
                let state = self.cluster.local();
                if state.workers().any(|each| each.profile.executor.is_some()) {
                    warn!("{}", self.not_set_up());
                }
                continue;
            };
            let proxies = Arc::new(Proxies::new(reign.clone(), client, self.max_executors));
            *self.proxies.lock() = Some(proxies.clone());
            reign.over.run_until_cancelled(proxies.keep()).await;
            *self.proxies.lock() = None;
        }
    }

    /// Answers `PeerRequest::Executors`.
    pub async fn take(&self, notice: ExecutorNotice, call: IncomingRequest) {
        let proxies = self.proxies.lock().clone();
        let answer = match proxies {
            Some(proxies) => proxies.take(notice).await,
            None if self.client.is_none() => Some(Err(self.not_set_up())),
            None => None,
        };
        match answer {
            Some(answer) => call.answer(codec::encode(&answer).into()),
            // A notice is safe to repeat, so it does not matter how far this one got.
            None => call.decline(),
        }
    }

    /// Answers `PeerRequest::ExecutorLog`.
    pub async fn read_log(&self, run: RunId, fence: Fence, offset: u64, call: IncomingRequest) {
        let chunk = match &self.client {
            Some(client) => log::read(client, &self.cluster, run, fence, offset).await,
            None => None,
        };
        call.answer(codec::encode(&chunk).into());
    }

    fn not_set_up(&self) -> String {
        let node = self.cluster.name();
        format!("node {node} leads, and cannot serve executors: its file has no [xxl] table")
    }
}

fn log_id(fence: Fence) -> u64 {
    FIRST_LOG_ID + fence.0
}

fn fence_of(log_id: u64) -> Option<Fence> {
    log_id.checked_sub(FIRST_LOG_ID).map(Fence)
}

/// A message as text, whatever JSON value it came as.
fn text_of(message: &serde_json::Value) -> String {
    match message {
        serde_json::Value::Null => String::new(),
        serde_json::Value::String(text) => text.clone(),
        other => other.to_string(),
    }
}
