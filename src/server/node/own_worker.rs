//! A node's own worker, whose results outlive a stop without a quorum.
//!
//! When a whole cluster is stopped, the idle nodes go first, and leave the others' attempts to end with
//! no leader to report to.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use quorate_protocol::Update;
use quorate_worker::driver::{self, Link};
use quorate_worker::results_file;
use tokio_util::sync::CancellationToken;
use tracing::{info, warn};

use crate::server::cluster::Cluster;

const RETRY_PAUSE: Duration = Duration::from_millis(100);

/// Works until `stop`, then drains. The file at `unsent` holds results between one process and the next.
pub(super) async fn run(
    cluster: Cluster,
    options: driver::Options,
    unsent: PathBuf,
    stop: CancellationToken,
) -> anyhow::Result<()> {
    // These must go first: joining as a new incarnation marks the old one's attempts as lost.
    let delivering = stop.run_until_cancelled(deliver(&cluster, &unsent));
    if delivering.await.is_none() {
        return Ok(());
    }
    let updates = driver::run(Arc::new(cluster), options, stop).await?;
    if !updates.is_empty() {
        results_file::write(&unsent, &updates)
            .with_context(|| format!("cannot keep results in {}", unsent.display()))?;
        info!("those results are kept for the next start");
    }
    Ok(())
}

/// Sends what the last process left, however long the cluster takes to come back.
async fn deliver(cluster: &Cluster, path: &Path) {
    let updates: Vec<Update> = match results_file::read(path) {
        Ok(None) => return,
        Ok(Some(updates)) => updates,
        // The cluster needs this node more than it needs them.
        Err(error) => return warn!("cannot read the results in {}: {error}", path.display()),
    };
    info!("delivering the results that the last process left");
    for update in updates {
        let answer = loop {
            match cluster.update(update.clone()).await {
                Ok(answer) => break answer,
                Err(_) => tokio::time::sleep(RETRY_PAUSE).await,
            }
        };
        if let Err(rejection) = answer {
            warn!("the cluster no longer takes them: {rejection}");
        }
    }
    // A file that is left over only repeats what the cluster knows.
    let _ = tokio::fs::remove_file(path).await;
}
