//! Gives a second node a copy of each finished output file, so that the loss of one node loses none.
//!
//! Only the tail of an output goes through the log. The rest may be 16 MiB, which would hold up
//! every firing behind it, so it is copied afterwards, one file at a time.

use std::sync::Arc;
use std::time::Duration;

use quorate_model::Fence;
use quorate_worker::output::OutputStore;
use tracing::debug;

use crate::server::cluster::Cluster;
use crate::server::cluster::peer::KeepOutput;

/// Enough for the largest output on a slow link.
const COPY_TIME: Duration = Duration::from_secs(30);

/// Runs for as long as the node does.
pub(super) async fn copy_outputs(cluster: Cluster, outputs: Arc<OutputStore>) {
    let mut finished = outputs.watch_finished_files();
    while let Some(fence) = finished.recv().await {
        let others = others_in_turn(&cluster, fence);
        if !others.is_empty() && !copy(&cluster, &outputs, fence, others).await {
            debug!(fence = fence.0, "no other node took a copy of an output");
        }
    }
}

async fn copy(cluster: &Cluster, outputs: &OutputStore, fence: Fence, others: Vec<String>) -> bool {
    for node in others {
        let Some(bytes) = outputs.read_all(fence).await else {
            return false;
        };
        if cluster
            .ask(&node, KeepOutput { fence, bytes }, COPY_TIME)
            .await
            == Some(true)
        {
            return true;
        }
    }
    false
}

/// The other nodes that answer. The fence says which is first, so that the copies spread evenly.
fn others_in_turn(cluster: &Cluster, fence: Fence) -> Vec<String> {
    let members = cluster.replica().status().members.into_iter();
    let others = members.filter(|member| member.reachable && member.name != cluster.name());
    let mut names = Vec::from_iter(others.map(|member| member.name));
    let first = quorate_model::stable_hash(&[&fence.0.to_le_bytes()]) as usize % names.len().max(1);
    names.rotate_left(first);
    names
}
