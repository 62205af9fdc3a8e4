//! Free space on the data folder's disk.

use std::io;

use nix::sys::statvfs::statvfs;
use serde::{Deserialize, Serialize};

use crate::limits::SNAPSHOT_LOG_BYTES;
use crate::node::Node;

/// Less log than this is never worth a snapshot, however full the disk.
const LEAST_LOG_BYTES: u64 = 256 * 1024;

/// In bytes.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct DiskSpace {
    pub free: u64,
    /// Enough for two snapshots, and the log between them twice over, since it is deleted by whole files.
    pub reserve: u64,
}

impl DiskSpace {
    /// The application should stop adding to its state, and to the disk.
    pub fn is_low(self) -> bool {
        self.free < self.reserve
    }
}

impl Node {
    pub fn disk_space(&self) -> io::Result<DiskSpace> {
        let disk = statvfs(&self.config.data_dir)?;
        // The two are narrower on some systems.
        let free = u128::from(disk.blocks_available()) * u128::from(disk.fragment_size());
        let free = u64::try_from(free).unwrap_or(u64::MAX);
        Ok(DiskSpace {
            free,
            reserve: self
                .snapshot_bytes()
                .saturating_add(self.usual_log_bytes())
                .saturating_mul(2),
        })
    }

    /// How much log leads to a snapshot. On a nearly full disk it is less, so that the log fits.
    pub fn most_log_bytes(&self) -> u64 {
        let fits = match self.disk_space() {
            Ok(room) if room.is_low() => {
                (room.free.saturating_sub(self.snapshot_bytes()) / 4).max(LEAST_LOG_BYTES)
            }
            _ => u64::MAX,
        };
        // Up to a quarter less, by chance, so that the members do not all slow down at once.
        let usual = self.usual_log_bytes();
        (usual - usual / 1024 * (self.incarnation % 256)).min(fits)
    }

    fn usual_log_bytes(&self) -> u64 {
        // Waiting for as much log as the last snapshot bounds the writing to twice the log's.
        self.config
            .snapshot_log_bytes
            .unwrap_or(SNAPSHOT_LOG_BYTES.max(self.snapshot_bytes()))
    }

    fn snapshot_bytes(&self) -> u64 {
        self.running
            .get()
            .map_or(0, |running| running.state.snapshot_bytes())
    }
}
