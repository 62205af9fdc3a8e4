//! Free space on the data folder's disk, and how much log that space allows between snapshots.

use std::io;

use nix::sys::statvfs::statvfs;
use serde::{Deserialize, Serialize};

use crate::config::Config;
use crate::limits::SNAPSHOT_LOG_BYTES;

/// Less log than this is never worth a snapshot, however full the disk.
const MIN_SNAPSHOT_LOG_BYTES: u64 = 256 * 1024;

/// Both figures are in bytes.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct DiskSpace {
    pub free: u64,
    /// What should stay free: enough for two snapshots and for twice the log between snapshots. The
    /// log counts twice because it is deleted only in whole files.
    pub reserve: u64,
}

impl DiskSpace {
    /// If so, the application should stop adding to its state, and to the disk.
    pub fn is_low(self) -> bool {
        self.free < self.reserve
    }

    pub(crate) fn measure(config: &Config, snapshot_bytes: u64) -> io::Result<Self> {
        let disk = statvfs(&config.data_dir)?;
        // The integer types of these two figures differ between systems.
        let free = u128::from(disk.blocks_available()) * u128::from(disk.fragment_size());
        let log_bytes = normal_threshold(config, snapshot_bytes);
        Ok(Self {
            free: u64::try_from(free).unwrap_or(u64::MAX),
            reserve: snapshot_bytes.saturating_add(log_bytes).saturating_mul(2),
        })
    }
}

/// How many bytes of log lead to a snapshot. On a nearly full disk it is fewer, so that they fit.
///
/// `jitter` is a random number that takes up to a quarter off, so that the members do not all slow
/// down for a snapshot at the same time.
pub(crate) fn snapshot_threshold(config: &Config, snapshot_bytes: u64, jitter: u64) -> u64 {
    let fits = match DiskSpace::measure(config, snapshot_bytes) {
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
