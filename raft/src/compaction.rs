//! Keeping the log short: a checkpoint when it has grown enough, and a purge some time later.

use std::time::Instant;

use openraft::LogIdOptionExt;
use tokio::sync::watch;
use tokio::time::{sleep, timeout};

use crate::consensus::RunningRaft;
use crate::disk_space::{DiskSpace, snapshot_threshold};
use crate::error::StorageError;
use crate::limits::{IDLE_TICK, MAX_PURGE_DELAY, PURGE_DELAY, TICK};
use crate::local::LocalNode;
use crate::net::peer::Peers;
use crate::transfer::Transfers;
use crate::wait::blocking;

/// Returns only if a checkpoint fails.
pub(crate) async fn compact(
    local: &LocalNode,
    running: &RunningRaft,
    peers: &Peers,
    transfers: &Transfers,
    mut applied: watch::Receiver<u64>,
) -> StorageError {
    let (state, trigger) = (&running.state, running.raft.trigger());
    // The last index of a snapshot whose entries are still in the log, and when it was noticed.
    let mut pending_purge: Option<(u64, Instant)> = None;
    loop {
        if pending_purge.is_none() {
            timeout(IDLE_TICK, applied.changed()).await.ok();
        }
        sleep(TICK).await;
        let threshold = snapshot_threshold(&local.config, state, local.incarnation);
        if state.log_bytes() > threshold || state.usage().wants_checkpoint() {
            let state = state.clone();
            if let Err(error) = blocking(move || state.checkpoint()).await {
                return error;
            }
        }
        if running.metrics(|now| now.snapshot) < state.published() {
            trigger.snapshot().await.ok();
        }
        let Some((through, noticed)) = pending_purge else {
            let unpurged =
                running.metrics(|now| now.snapshot.filter(|_| now.purged < now.snapshot));
            pending_purge = unpurged.map(|last| (last.index, Instant::now()));
            continue;
        };
        // A follower that found its next entries purged would need the whole state again. Only a
        // disk that is filling up counts for more.
        let is_low = || DiskSpace::measure(&local.config, Some(state)).is_ok_and(DiskSpace::is_low);
        if transfers.need_entries_through(through) && !is_low() {
            pending_purge = Some((through, Instant::now()));
            continue;
        }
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
