//! One node: its replica, its API, its own worker, and the leader's loop for when it is elected.

pub mod config;
pub mod recovery;
mod variables;

use std::sync::Arc;

use anyhow::Context;
pub use config::Config;
use futures_util::future::LocalBoxFuture;
use quorate_model::{Profile, limits};
use quorate_protocol::{Grant, Poll, Update, Work, WorkerRejection};
use quorate_raft::{DiskSpace, IncomingRequest, Replica, codec};
use quorate_schedule::zone_data_version;
use quorate_worker::driver::{self, Link, Unanswered};
use quorate_worker::output::OutputStore;
use quorate_worker::secrets::Secrets;
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;
use tracing::{info, warn};

use crate::server::alerts::Courier;
use crate::server::api;
use crate::server::cluster::{Cluster, PeerRequest};
use crate::server::leader::Leader;
use crate::server::xxl::{self, Executors};

const DISK_WATCH: std::time::Duration = std::time::Duration::from_millis(200);

/// Runs until `stop`, then hands over the lead and drains. An error means that it stopped by itself.
///
/// The future is boxed so that the server is compiled here, and not again in the crate that awaits it.
pub fn run(config: Config, stop: CancellationToken) -> LocalBoxFuture<'static, anyhow::Result<()>> {
    Box::pin(serve(config, stop))
}

async fn serve(config: Config, stop: CancellationToken) -> anyhow::Result<()> {
    // Whatever can be wrong with the file is found before the data folder is touched.
    let server = api::Server::bind(api_options(&config)).await?;
    let xxl_server = xxl_server(&config).await?;
    let (replica, calls) = Replica::start(quorate_raft::Config {
        name: config.name.to_string(),
        data_dir: config.data_dir.clone(),
        address: config.raft.clone(),
        bind: config.raft_bind.clone(),
        peers: config.peers.clone(),
        secret: config.secret.clone(),
        founding_settings: config.timezone.to_string(),
        snapshot_log_bytes: config.snapshot_log_bytes,
    })
    .await?;
    let folder = config.data_dir.join("output");
    let outputs =
        OutputStore::open(&folder).with_context(|| format!("cannot open {}", folder.display()))?;
    let cluster = Cluster::new(
        replica.clone(),
        config.name.clone(),
        config.timezone.clone(),
    );
    let leader = Leader::new(cluster.clone());
    info!(
        "node {} serves its API at {}, and its peers at {}",
        config.name,
        server.url(),
        config.raft
    );

    let courier = Courier {
        cluster: cluster.clone(),
        secrets: Secrets::new(config.secrets_dir.clone()),
        console_url: config
            .console_url
            .clone()
            .unwrap_or_else(|| config.api_url()),
    };
    let alerting = tokio::spawn(courier.run(stop.clone()));
    let closing = CancellationToken::new();
    let api = tokio::spawn(server.serve(cluster.clone(), outputs.clone(), closing.clone()));
    let max_executors = config.xxl.as_ref().map_or(0, |xxl| xxl.max_executors);
    let xxl_token = config.xxl.map(|xxl| xxl.token);
    let executors = Executors::new(cluster.clone(), xxl_token.as_deref(), max_executors)?;
    let proxying = tokio::spawn(executors.clone().run(leader.clone()));
    let xxl = xxl_server.zip(xxl_token).map(|(server, token)| {
        info!("it serves XXL-JOB executors at {}", server.url());
        tokio::spawn(server.serve_routes(xxl::router(cluster.clone(), token), closing.clone()))
    });
    let answering = tokio::spawn(answer_calls(
        calls,
        cluster.clone(),
        leader.clone(),
        outputs.clone(),
        executors,
    ));
    let watching = tokio::spawn(watch_disk(cluster.clone(), outputs.clone()));
    let leading = tokio::spawn(async move { leader.run().await });
    let profile = Profile {
        node: true,
        folder: replica.id(),
        start: count_start(&config.data_dir),
        shell: config.shell,
        labels: config.labels,
        slots: config.slots,
        ..Profile::default()
    };
    let options = driver::Options {
        name: config.name,
        profile,
        drain: config.drain,
        outputs,
        secrets: Secrets::new(config.secrets_dir.clone()),
    };
    let mut working = tokio::spawn(driver::run(cluster.clone(), options, stop.clone()));

    let ended = tokio::select! {
        worked = &mut working => worked?,
        fatal = replica.failed() => Err(fatal.into()),
        never = async {
            stop.cancelled().await;
            hand_over(&cluster).await;
            std::future::pending().await
        } => never,
    };
    if ended.is_ok() {
        alerting.await.ok();
        // It may have been elected again while it drained.
        hand_over(&cluster).await;
    }
    closing.cancel();
    working.abort();
    api.await.ok();
    if let Some(xxl) = xxl {
        xxl.await.ok();
    }
    for task in [proxying, leading, answering, watching] {
        task.abort();
    }
    replica.shutdown().await;
    ended
}

fn api_options(config: &Config) -> api::Options {
    let tls = match (config.tls_cert.clone(), config.tls_key.clone()) {
        (Some(cert), Some(key)) => api::Tls::Files { cert, key },
        _ if config.plain_http => api::Tls::Plain,
        _ => api::Tls::Automatic,
    };
    api::Options {
        address: config.api.clone(),
        bind: config.api_bind.clone(),
        secret: config.secret.clone(),
        tls,
    }
}

/// Executors speak plain HTTP, as they do to XXL-JOB's admin.
async fn xxl_server(config: &Config) -> anyhow::Result<Option<api::Server>> {
    let Some(xxl) = &config.xxl else {
        return Ok(None);
    };
    let server = api::Server::bind(api::Options {
        address: xxl.listen.clone(),
        bind: xxl.listen.clone(),
        tls: api::Tls::Plain,
        ..api_options(config)
    });
    server.await.context("xxl.listen").map(Some)
}

/// If the count is lost or cannot be written, the last process's holds only run their course.
fn count_start(data_dir: &std::path::Path) -> u64 {
    let (path, staged) = (data_dir.join("starts"), data_dir.join("starts.new"));
    let before = std::fs::read_to_string(&path)
        .ok()
        .and_then(|text| text.parse::<u64>().ok());
    let count = before.unwrap_or(0).saturating_add(1);
    let write = || {
        std::fs::write(&staged, count.to_string())?;
        std::fs::File::open(&staged)?.sync_all()?;
        std::fs::rename(&staged, &path)
    };
    write().unwrap_or_else(|error| warn!("cannot write {}: {error}", path.display()));
    count
}

/// Output gives way before the log does, since firing needs only the log.
async fn watch_disk(cluster: Cluster, outputs: Arc<OutputStore>) {
    let mut was_low = false;
    loop {
        let room = cluster.check_room();
        outputs.refuse_files(room.is_err());
        match (&room, std::mem::replace(&mut was_low, room.is_err())) {
            (Err(refusal), false) => {
                warn!("{refusal}. Firing goes on, but only the tail of each output is kept")
            }
            (Ok(()), true) => info!("this node's disk has room again"),
            _ => {}
        }
        // Output alone cannot fill a disk that has room for all that is ever kept of it.
        let ample =
            |room: DiskSpace| room.free.saturating_sub(room.reserve) > limits::OUTPUT_STORE_BYTES;
        let ample = cluster.replica().disk_space().is_ok_and(ample);
        tokio::time::sleep(if ample { 10 * DISK_WATCH } else { DISK_WATCH }).await;
    }
}

async fn hand_over(cluster: &Cluster) {
    if cluster.replica().leader().borrow().as_deref() == Some(cluster.name()) {
        // With no successor, as in a cluster of one, there is nothing to do but stop.
        cluster.replica().transfer(None).await.ok();
    }
}

async fn answer_calls(
    mut calls: mpsc::Receiver<IncomingRequest>,
    cluster: Cluster,
    leader: Leader,
    outputs: Arc<OutputStore>,
    executors: Arc<Executors>,
) {
    while let Some(call) = calls.recv().await {
        let (cluster, leader, outputs) = (cluster.clone(), leader.clone(), outputs.clone());
        let executors = executors.clone();
        tokio::spawn(async move {
            match codec::decode(&call.request) {
                Ok(PeerRequest::NodeStatus) => {
                    call.answer(codec::encode(&cluster.own_vitals(zone_data_version())).into())
                }
                Ok(PeerRequest::Output { fence, offset }) => {
                    call.answer(codec::encode(&outputs.read(fence, offset).await).into())
                }
                Ok(PeerRequest::Executors(notice)) => executors.take(notice, call).await,
                Ok(PeerRequest::ExecutorLog { run, fence, offset }) => {
                    executors.read_log(run, fence, offset, call).await
                }
                Ok(ask) => leader.answer(ask, call).await,
                Err(error) => {
                    warn!("a peer asked something that this version does not understand: {error}")
                }
            }
        });
    }
}

/// A node's own worker reaches the leader as any write does.
impl Link for Cluster {
    async fn poll(&self, poll: Poll) -> Result<Result<Work, WorkerRejection>, Unanswered> {
        Cluster::poll(self, poll)
            .await
            .map_err(|failure| Unanswered(failure.to_string()))
    }

    async fn update(
        &self,
        update: Update,
    ) -> Result<Result<Vec<Grant>, WorkerRejection>, Unanswered> {
        Cluster::update(self, update)
            .await
            .map_err(|failure| Unanswered(failure.to_string()))
    }
}
