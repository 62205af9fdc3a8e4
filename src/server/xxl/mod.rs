//! The admin's side of XXL-JOB's executor protocol, versions 2.2 to 3.5.
//!
//! Every node takes registrations and callbacks (`listener`), and holds each until a leader has
//! committed it. An executor is a worker of its group. On the leader a `proxy` speaks the worker
//! protocol for it, and calls it through `client`.
//!
//! `/run` is not idempotent, so it is sent once, by the term that committed the claim. A later
//! term finds the claim in the state and only watches it (`watch`): until its callback, or until
//! the executor has been idle or silent for the job's lease.

mod client;
mod fixed;
mod listener;
mod log;
mod protocol;
mod proxies;
mod proxy;
mod reports;
mod watch;
mod watches;

use std::sync::Arc;

use client::Client;
pub(super) use listener::router;
use parking_lot::Mutex;
use proxies::Proxies;
use quorate_engine::ExecutorNotice;
use tracing::warn;

use crate::server::cluster::Cluster;
use crate::server::cluster::peer::{GetExecutorLog, Responder};
use crate::server::leader::Leader;

/// What this node does for executors while it leads.
pub(super) struct Executors {
    cluster: Cluster,
    /// `None` if the node's file has no `[xxl]`.
    client: Option<Client>,
    max_executors: usize,
    proxies: Mutex<Option<Arc<Proxies>>>,
}

impl Executors {
    pub(super) fn new(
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

    /// Runs a proxy for each executor whenever this node leads.
    pub(super) async fn run(self: Arc<Self>, leader: Leader) {
        let mut terms = leader.terms();
        while terms.changed().await.is_ok() {
            let Some(term) = terms.borrow_and_update().clone() else {
                continue;
            };
            let Some(client) = self.client.clone() else {
                let state = self.cluster.local();
                if state.workers().any(|each| each.profile.executor.is_some()) {
                    warn!("{}", self.not_set_up());
                }
                continue;
            };
            let proxies = Arc::new(Proxies::new(term.clone(), client, self.max_executors));
            *self.proxies.lock() = Some(proxies.clone());
            term.over.run_until_cancelled(proxies.run()).await;
            *self.proxies.lock() = None;
        }
    }

    /// Commits a registration or a callback that any node has received.
    pub(super) async fn on_notice(
        &self,
        notice: ExecutorNotice,
        responder: Responder<ExecutorNotice>,
    ) {
        let proxies = self.proxies.lock().clone();
        let answer = match proxies {
            Some(proxies) => proxies.on_notice(notice).await,
            None if self.client.is_none() => Some(Err(self.not_set_up())),
            None => None,
        };
        match answer {
            Some(answer) => responder.answer(answer),
            // A notice is safe to repeat, so it does not matter how far this one got.
            None => responder.decline(),
        }
    }

    pub(super) async fn read_log(
        &self,
        message: GetExecutorLog,
        responder: Responder<GetExecutorLog>,
    ) {
        let GetExecutorLog { run, fence, offset } = message;
        let chunk = match &self.client {
            Some(client) => log::read(client, &self.cluster, run, fence, offset).await,
            None => None,
        };
        responder.answer(chunk);
    }

    fn not_set_up(&self) -> String {
        let node = self.cluster.name();
        format!("node {node} leads, and cannot serve executors: its file has no [xxl] table")
    }
}
