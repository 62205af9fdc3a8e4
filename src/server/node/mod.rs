//! Assembles one node: its replica, its listeners, its own worker, and the leader's loop.
//!
//! This is the only module that knows all the others, and it owns the order of starting and
//! stopping. Listeners are bound before the data folder is touched. To stop, a node hands over
//! leadership, drains its worker, finishes its alerts and requests, and closes its replica last.

pub mod config;
mod output_copies;
mod own_worker;
pub mod recovery;

use std::sync::Arc;

use anyhow::Context;
pub use config::Config;
use futures_util::FutureExt;
use futures_util::future::LocalBoxFuture;
use quorate_engine::Refusal;
use quorate_model::{Profile, RunId, limits};
use quorate_protocol::{Grant, Poll, Update, Work, WorkerRejection};
use quorate_raft::{IncomingRequest, Replica};
use quorate_schedule::zone_data_version;
use quorate_worker::action::CallbackUrls;
use quorate_worker::driver::{self, InputsAnswer, Link, Unanswered};
use quorate_worker::output::OutputStore;
use quorate_worker::secrets::Secrets;
use tokio::sync::mpsc;
use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;
use tracing::{error, info, warn};

use crate::server::alerts::{AlertSender, Transport};
use crate::server::api;
use crate::server::auth::CallbackSigner;
use crate::server::auth::oidc::Oidc;
use crate::server::cluster::peer::{GetOutput, Incoming, KeepOutput};
use crate::server::cluster::{Cluster, DEADLINE};
use crate::server::leader::Leader;
use crate::server::xxl::{self, Executors};

const DISK_CHECK_INTERVAL: std::time::Duration = std::time::Duration::from_millis(200);

/// Runs until `stop`, then hands over the lead and drains. An error means that it stopped by
/// itself.
///
/// The future is boxed so that the server is compiled here, and not again in the crate that awaits
/// it.
pub fn run(config: Config, stop: CancellationToken) -> LocalBoxFuture<'static, anyhow::Result<()>> {
    Box::pin(serve(config, stop))
}

async fn serve(config: Config, stop: CancellationToken) -> anyhow::Result<()> {
    // Whatever can be wrong with the file is found before the data folder is touched.
    let console_url = (config.console_url.clone()).unwrap_or_else(|| config.api_url());
    let oidc =
        (config.oidc.clone()).map(|oidc| Oidc::new(oidc, &config.secret, console_url.clone()));
    let server =
        api::Server::bind(api_options(&config), oidc.transpose().context("[oidc]")?).await?;
    let callback_urls = callback_urls(&config, server.url());
    let xxl_server = xxl_server(&config).await?;
    let (replica, requests) = Replica::start(quorate_raft::Config {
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
    let leader = Leader::new(cluster.clone(), config.history_bytes);
    info!(
        "node {} serves its API at {}, and its peers at {}",
        config.name,
        server.url(),
        config.raft
    );

    let transport = Arc::new(Transport::new(
        cluster.clone(),
        Secrets::new(config.secrets_dir.clone()),
        console_url,
    ));
    let alert_sender = AlertSender {
        cluster: cluster.clone(),
        secrets_dir: config.secrets_dir.clone(),
        transport: transport.clone(),
    };
    // A drain may take hours, and a node that has no successor leads all that time.
    let drained = CancellationToken::new();
    let alerting = spawn(alert_sender.run(drained.clone()));
    let closing = CancellationToken::new();
    let xxl_routes = config.xxl.as_ref().map(|xxl| {
        let admin = server.xxl_admin_routes(cluster.clone(), xxl.groups.clone(), closing.clone());
        xxl::router(cluster.clone(), xxl.token.clone()).merge(admin)
    });
    let api = spawn(server.serve(cluster.clone(), outputs.clone(), transport, closing.clone()));
    let max_executors = config.xxl.as_ref().map_or(0, |xxl| xxl.max_executors);
    let xxl_token = config.xxl.map(|xxl| xxl.token);
    let executors = Executors::new(cluster.clone(), xxl_token.as_deref(), max_executors)?;
    let proxying = spawn(executors.clone().run(leader.clone()));
    let xxl = xxl_server.zip(xxl_routes).map(|(server, routes)| {
        info!("it serves XXL-JOB executors at {}", server.url());
        spawn(server.serve_routes(routes, closing.clone()))
    });
    let answering = spawn(answer_peers(
        requests,
        cluster.clone(),
        leader.clone(),
        outputs.clone(),
        executors,
    ));
    let watching = spawn(watch_disk(cluster.clone(), outputs.clone()));
    let copying = spawn(output_copies::copy_outputs(
        cluster.clone(),
        outputs.clone(),
    ));
    let leading = spawn(async move { leader.run().await });
    let profile = Profile {
        node: true,
        folder: replica.id(),
        start: count_start(&config.data_dir),
        shell: config.shell,
        labels: config.labels,
        slots: config.slots.unwrap_or(Profile::DEFAULT_SLOTS),
        call_slots: (config.slots).map_or_else(quorate_worker::http::max_calls_in_flight, |_| 0),
        ..Profile::default()
    };
    let options = driver::Options {
        name: config.name,
        profile,
        drain: config.drain,
        outputs,
        secrets: Secrets::new(config.secrets_dir.clone()),
        callback_urls: Some(callback_urls),
    };
    let mut working = tokio::spawn(own_worker::run(
        cluster.clone(),
        options,
        config.data_dir.join("unsent.json"),
        stop.clone(),
    ));

    let ended = tokio::select! {
        worked = &mut working => worked?,
        fatal = replica.failed() => Err(fatal.into()),
        never = async {
            stop.cancelled().await;
            hand_over(&cluster).await;
            std::future::pending().await
        } => never,
    };
    drained.cancel();
    match &ended {
        Ok(()) => {
            alerting.await.ok();
            // It may have been elected again while it drained.
            hand_over(&cluster).await;
        }
        // Closing the API can take seconds, so the log says now when the fault came.
        Err(fault) => error!("stopping: {fault:#}"),
    }
    closing.cancel();
    working.abort();
    api.await.ok();
    if let Some(xxl) = xxl {
        xxl.await.ok();
    }
    for task in [proxying, leading, answering, watching, copying] {
        task.abort();
    }
    replica.shutdown().await;
    ended
}

/// Boxing the future compiles the runtime's task code once for all of a node's tasks.
fn spawn(task: impl Future<Output = ()> + Send + 'static) -> JoinHandle<()> {
    tokio::spawn(task.boxed())
}

fn callback_urls(config: &Config, own_url: String) -> CallbackUrls {
    let base = config.callback_url.clone().unwrap_or(own_url) + api::CALLBACKS_PATH;
    let signer = CallbackSigner::new(&config.secret);
    Box::new(move |grant| format!("{base}{}", signer.sign(grant)))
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
async fn xxl_server(config: &Config) -> anyhow::Result<Option<api::Listener>> {
    let Some(xxl) = &config.xxl else {
        return Ok(None);
    };
    let server = api::Listener::bind(api::Options {
        address: xxl.listen.clone(),
        bind: xxl.listen.clone(),
        tls: api::Tls::Plain,
        ..api_options(config)
    });
    server.await.context("xxl.listen").map(Some)
}

/// Counts this start in the data folder. A higher count proves to the leader that the last process
/// is dead. If the count is lost, that process's holds just last until they expire.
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

/// Stops keeping output files while the disk is low, since firing needs only the log.
async fn watch_disk(cluster: Cluster, outputs: Arc<OutputStore>) {
    let mut was_low = false;
    loop {
        let space = cluster.replica().disk_space().ok();
        let refusal = space.and_then(|space| cluster.refusal_for(space));
        outputs.refuse_files(refusal.is_some());
        match (&refusal, std::mem::replace(&mut was_low, refusal.is_some())) {
            (Some(refusal), false) => {
                warn!("{refusal}. Firing goes on, but only the tail of each output is kept")
            }
            (None, true) => info!("this node's disk has room again"),
            _ => {}
        }
        // Output alone cannot fill a disk that has space for all that is ever kept of it.
        let ample = space.is_some_and(|space| {
            space.free.saturating_sub(space.reserve) > limits::OUTPUT_STORE_BYTES
        });
        tokio::time::sleep(if ample {
            10 * DISK_CHECK_INTERVAL
        } else {
            DISK_CHECK_INTERVAL
        })
        .await;
    }
}

async fn hand_over(cluster: &Cluster) {
    if cluster.replica().leader().borrow().as_deref() == Some(cluster.name()) {
        // With no successor, as in a cluster of one, there is nothing to do but stop.
        cluster.replica().transfer(None).await.ok();
    }
}

async fn answer_peers(
    mut requests: mpsc::Receiver<IncomingRequest>,
    cluster: Cluster,
    leader: Leader,
    outputs: Arc<OutputStore>,
    executors: Arc<Executors>,
) {
    while let Some(request) = requests.recv().await {
        let (cluster, leader, outputs) = (cluster.clone(), leader.clone(), outputs.clone());
        let executors = executors.clone();
        spawn(async move {
            match Incoming::decode(request) {
                Some(Incoming::Status(responder)) => {
                    responder.answer(cluster.local_status(zone_data_version()))
                }
                Some(Incoming::Output(GetOutput { fence, offset }, responder)) => {
                    responder.answer(outputs.read(fence, offset).await)
                }
                Some(Incoming::KeepOutput(KeepOutput { fence, bytes }, responder)) => {
                    responder.answer(outputs.keep_copy(fence, bytes).await)
                }
                Some(Incoming::ExecutorNotice(notice, responder)) => {
                    executors.on_notice(notice, responder).await
                }
                Some(Incoming::ExecutorLog(message, responder)) => {
                    executors.read_log(message, responder).await
                }
                Some(Incoming::ForLeader(message, raw)) => leader.answer(message, raw).await,
                None => {}
            }
        });
    }
}

/// A node's own worker reaches the leader as any write does.
impl Link for Cluster {
    async fn poll(&self, poll: Poll) -> Result<Result<Work, WorkerRejection>, Unanswered> {
        self.ask_leader(poll, DEADLINE)
            .await
            .map_err(|failure| Unanswered(failure.to_string()))
    }

    async fn update(
        &self,
        update: Update,
    ) -> Result<Result<Vec<Grant>, WorkerRejection>, Unanswered> {
        self.ask_leader(update, DEADLINE)
            .await
            .map_err(|failure| Unanswered(failure.to_string()))
    }

    /// The leader granted the attempt, so this node may not have applied its run yet.
    async fn inputs(&self, run: RunId) -> InputsAnswer {
        let state = (self.read().await).map_err(|failure| Unanswered(failure.to_string()))?;
        let reading = tokio::task::spawn_blocking(move || {
            let (_, found) = state.run(run).ok_or_else(|| Refusal::no_run(run))?;
            state.inputs(&found)
        });
        let read = (reading.await).map_err(|failure| Unanswered(failure.to_string()))?;
        Ok(read.map_err(|refusal| refusal.to_string()))
    }
}
