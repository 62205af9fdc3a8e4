//! What a node is told when it starts.

use std::path::PathBuf;

use crate::error::StartError;
use crate::secret::Secret;

#[derive(Debug, Clone)]
pub struct Config {
    pub name: String,
    pub data_dir: PathBuf,
    /// `host:port`, as peers reach this node.
    pub address: String,
    /// `host:port` to listen on.
    pub bind: String,
    /// The nodes to found a cluster with, or to join one through. It may include this node.
    pub peers: Vec<String>,
    pub secret: Secret,
    /// The application's settings that all founders must agree on, as text that this crate only
    /// compares. The cluster keeps the founders' value, and ignores this one from then on.
    pub founding_settings: String,
    /// How much log leads to a snapshot. By default 64 MiB, or the last snapshot's size if larger.
    pub snapshot_log_bytes: Option<u64>,
}

impl Config {
    pub(crate) fn check_addresses(&self) -> Result<(), StartError> {
        for address in [&self.address, &self.bind].into_iter().chain(&self.peers) {
            let well_formed = address
                .rsplit_once(':')
                .is_some_and(|(host, port)| !host.is_empty() && port.parse::<u16>().is_ok());
            if !well_formed {
                return Err(StartError::Address(address.clone()));
            }
        }
        Ok(())
    }
}
