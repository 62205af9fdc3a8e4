//! Free space on the data folder's disk, and how much log that space allows between snapshots.

use std::io;
use std::path::Path;

use nix::sys::statvfs::statvfs;
use serde::{Deserialize, Serialize};

use crate::config::Config;
use crate::limits::SNAPSHOT_LOG_BYTES;
use crate::storage::state::AppliedState;

/// Less log than this is never worth a snapshot, however full the disk.
const MIN_SNAPSHOT_LOG_BYTES: u64 = 256 * 1024;

/// Both figures are in bytes.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct DiskSpace {
    pub free: u64,
    /// What should stay free: enough for two snapshots, twice the log between snapshots, and the
    /// work on the machine's files. The log counts twice because it is deleted only in whole files.
    pub reserve: u64,
}

impl DiskSpace {
    /// If so, the application should stop adding to its state, and to the disk.
    pub fn is_low(self) -> bool {
        self.free < self.reserve
    }

    /// `state` is `None` while the node is blank.
    pub(crate) fn measure(config: &Config, state: Option<&AppliedState>) -> io::Result<Self> {
        let snapshot_bytes = state.map_or(0, AppliedState::snapshot_bytes);
        let working_bytes = state.map_or(0, |state| state.usage().working_bytes());
        let log_bytes = normal_threshold(config, snapshot_bytes);
        let twice = snapshot_bytes.saturating_add(log_bytes).saturating_mul(2);
        Ok(Self {
            free: free_bytes(&config.data_dir)?,
            reserve: twice.saturating_add(working_bytes),
        })
    }
}

pub(crate) fn free_bytes(folder: &Path) -> io::Result<u64> {
    let disk = statvfs(folder)?;
    // The integer types of these two figures differ between systems.
    let free = u128::from(disk.blocks_available()) * u128::from(disk.fragment_size());
    Ok(u64::try_from(free).unwrap_or(u64::MAX))
}

/// How many bytes of log lead to a snapshot. On a nearly full disk it is fewer, so that they fit.
///
/// `jitter` is a random number that takes up to a quarter off, so that the members do not all slow
/// down for a snapshot at the same time.
pub(crate) fn snapshot_threshold(config: &Config, state: &AppliedState, jitter: u64) -> u64 {
    let snapshot_bytes = state.snapshot_bytes();
    let fits = match DiskSpace::measure(config, Some(state)) {
        Ok(space) if space.is_low() => {
            (space.free.saturating_sub(snapshot_bytes) / 4).max(MIN_SNAPSHOT_LOG_BYTES)
        }
        _ => u64::MAX,
    };
    let normal = normal_threshold(config, snapshot_bytes);
    (normal - normal / 1024 * (jitter % 256)).min(fits)
}

fn normal_threshold(config: &Config, snapshot_bytes: u64) -> u64 {
    // With a snapshot's worth of log between them, snapshots at most double what is written.
    let default = SNAPSHOT_LOG_BYTES.max(snapshot_bytes);
    config.snapshot_log_bytes.unwrap_or(default)
}
