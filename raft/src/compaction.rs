//! Keeping the log short: a snapshot when it has grown enough, and a purge some time later.

use std::time::Instant;

use openraft::LogIdOptionExt;
use tokio::sync::watch;
use tokio::time::{sleep, timeout};

use crate::consensus::RunningRaft;
use crate::disk_space::snapshot_threshold;
use crate::limits::{IDLE_TICK, MAX_PURGE_DELAY, PURGE_DELAY, TICK};
use crate::local::LocalNode;
use crate::net::peer::Peers;

/// Never returns.
pub(crate) async fn compact(
    local: &LocalNode,
    running: &RunningRaft,
    peers: &Peers,
    mut applied: watch::Receiver<u64>,
) {
    let (state, trigger) = (&running.state, running.raft.trigger());
    // The last index of a snapshot whose entries are still in the log, and when it was noticed.
    let mut pending_purge: Option<(u64, Instant)> = None;
    loop {
        if pending_purge.is_none() {
            timeout(IDLE_TICK, applied.changed()).await.ok();
        }
        sleep(TICK).await;
        let threshold =
            snapshot_threshold(&local.config, state.snapshot_bytes(), local.incarnation);
        if state.log_bytes() > threshold {
            trigger.snapshot().await.ok();
        }
        let Some((through, noticed)) = pending_purge else {
            let unpurged =
                running.metrics(|now| now.snapshot.filter(|_| now.purged < now.snapshot));
            pending_purge = unpurged.map(|last| (last.index, Instant::now()));
            continue;
        };
        let follower_needs_entries = running.metrics(|metrics| {
            let mut followers = metrics.replication.iter().flatten();
            followers.any(|(id, matched)| {
                matched.next_index() <= through && peers.answered_recently(*id)
            })
        });
        let delay = if follower_needs_entries {
            MAX_PURGE_DELAY
        } else {
            PURGE_DELAY
        };
        if noticed.elapsed() > delay {
            trigger.purge_log(through).await.ok();
            pending_purge = None;
        }
    }
}
