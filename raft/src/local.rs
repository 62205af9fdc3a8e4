//! Who this node is: the facts that it tells other nodes about itself.

use std::collections::BTreeSet;
use std::sync::OnceLock;

use parking_lot::Mutex;

use crate::config::Config;
use crate::secret::random;
use crate::types::{Cluster, Member, NodeId};

pub(crate) struct LocalNode {
    pub config: Config,
    pub id: NodeId,
    /// A random number that tells this process from another on a copy of the data folder.
    pub incarnation: u64,
    /// The machine format of this program. It works only with nodes of the same.
    pub format: u16,
    /// Empty while the node is blank.
    pub cluster: OnceLock<Cluster>,
    /// While the node is blank: its own id and those of its listed peers, once all have answered.
    pub discovered: Mutex<Option<BTreeSet<NodeId>>>,
}

impl LocalNode {
    pub(crate) fn new(config: Config, id: NodeId, format: u16) -> Self {
        Self {
            config,
            id,
            incarnation: random(),
            format,
            cluster: OnceLock::new(),
            discovered: Mutex::default(),
        }
    }

    /// This node as the membership should describe it.
    pub(crate) fn member(&self) -> Member {
        Member {
            name: self.config.name.clone(),
            address: self.config.address.clone(),
            format: self.format,
        }
    }
}
