//! Gives a second node a copy of each finished output file, so that the loss of one node loses none.
//!
//! Only the tail of an output goes through the log. The rest may be 16 MiB, which would hold up
//! every firing behind it, so it is copied afterwards, one file at a time. A file is tried until
//! another node takes it or it is evicted. What waits is only a mark in the store, which outlasts a restart.

use std::sync::Arc;
use std::time::Duration;

use quorate_model::Fence;
use quorate_worker::output::{OutputStore, UncopiedFile};
use tokio::time::sleep;
use tracing::{info, warn};

use crate::server::cluster::Cluster;
use crate::server::cluster::peer::KeepOutput;

/// Enough for the largest output on a slow link.
const COPY_TIME: Duration = Duration::from_secs(30);
const SHORTEST_PAUSE: Duration = Duration::from_millis(500);
/// A node with a full disk is sent a whole file before it refuses, so those tries become rare.
const LONGEST_PAUSE: Duration = Duration::from_secs(30);

/// Runs for as long as the node does.
pub(super) async fn copy_outputs(cluster: Cluster, outputs: Arc<OutputStore>) {
    let (mut pause, mut has_warned) = (SHORTEST_PAUSE, false);
    loop {
        let file = outputs.next_uncopied().await;
        let others = others_in_turn(&cluster, file.fence);
        if copy(&cluster, &outputs, file, &others).await {
            outputs.mark_file_copied(file);
            pause = SHORTEST_PAUSE;
            if std::mem::take(&mut has_warned) {
                info!("output is copied to other nodes again");
            }
            continue;
        }
        if !has_warned && cluster.node_names().len() > 1 {
            warn!("no other node takes a copy of output, so it is only here; this keeps trying");
            has_warned = true;
        }
        pause = match others.is_empty() {
            true => SHORTEST_PAUSE,
            false => (pause * 2).min(LONGEST_PAUSE),
        };
        sleep(pause).await;
    }
}

/// Says whether there is no more to do, as there is not for a file that has gone.
async fn copy(
    cluster: &Cluster,
    outputs: &OutputStore,
    file: UncopiedFile,
    others: &[String],
) -> bool {
    let fence = file.fence;
    for node in others {
        let Some(bytes) = outputs.read_all(fence).await else {
            return outputs.is_missing(file);
        };
        let answer = cluster.ask(node, KeepOutput { fence, bytes }, COPY_TIME);
        if answer.await == Some(true) {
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
