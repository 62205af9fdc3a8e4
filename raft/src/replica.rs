//! The handle that an application holds.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use parking_lot::RwLock;
use tokio::sync::{mpsc, watch};
use tokio_util::sync::DropGuard;

use crate::backup::Backup;
use crate::config::Config;
use crate::error::{AskError, BackupError, Fatal, MembershipError, NoQuorum, StartError};
use crate::forward::IncomingRequest;
use crate::machine::Machine;
use crate::node::Node;
use crate::room::DiskSpace;
use crate::signal::until;
use crate::status::Status;
use crate::term::Term;

/// One node's copy of the machine. Cheap to clone; the node stops when the last clone is dropped.
#[derive(Clone)]
pub struct Replica<M> {
    node: Arc<Node>,
    machine: Arc<RwLock<M>>,
    _running: Arc<DropGuard>,
}

impl<M: Machine> Replica<M> {
    /// Locks the data folder, listens for peers and applies the committed log. Founding or joining
    /// goes on in the background. The receiver gives the asks that reach this node.
    pub async fn start(
        config: Config,
    ) -> Result<(Self, mpsc::Receiver<IncomingRequest>), StartError> {
        let machine = Arc::new(RwLock::new(M::default()));
        let (node, running, calls) = Node::start(config, machine.clone()).await?;
        let replica = Self {
            node,
            machine,
            _running: Arc::new(running),
        };
        Ok((replica, calls))
    }

    /// Reads the local state. Nothing is applied meanwhile, so be brief, and do not nest reads.
    pub fn read<R>(&self, read: impl FnOnce(&M) -> R) -> R {
        read(&self.machine.read())
    }

    /// A copy of the local state, and the index of the last entry in it. It may block.
    pub fn copy(&self) -> (M, u64) {
        let copy = || (self.read(M::clone), *self.node.applied.borrow());
        match self.node.running.get() {
            Some(running) => running.state.while_still(copy),
            None => (M::default(), 0),
        }
    }

    /// The index of the last entry that [`read`](Self::read) shows.
    pub fn applied(&self) -> watch::Receiver<u64> {
        self.node.applied.subscribe()
    }

    /// Waits until the local state has every write that was acknowledged before this call.
    pub async fn sync(&self, within: Duration) -> Result<(), NoQuorum> {
        self.node.sync(within).await
    }

    /// The name of the leader, while it is heard from and has a quorum.
    pub fn leader(&self) -> watch::Receiver<Option<String>> {
        self.node.leadership.name.subscribe()
    }

    /// The cluster's founding_settings, once this node has founded or joined it.
    pub fn founding_settings(&self) -> Option<String> {
        Some(self.node.cluster.get()?.founding_settings.clone())
    }

    /// The newest [`Machine::FORMAT`] that every member reads.
    pub fn format(&self) -> u16 {
        self.node.common_format()
    }

    /// Resolves when this node leads, and has committed and applied an entry of its term.
    pub async fn lead(&self) -> Term<M> {
        let tenure = until(&self.node.leadership.tenure, |tenure| {
            tenure.clone().filter(|tenure| !tenure.over.is_cancelled())
        });
        Term::new(self.node.clone(), tenure.await)
    }

    /// Hands a request to the leader as a [`IncomingRequest`], and tries again while it surely was not handled.
    pub async fn ask_leader(&self, request: Bytes, within: Duration) -> Result<Bytes, AskError> {
        self.node.ask_leader(request, within).await
    }

    /// Hands a request to one member, which may be this one, as a [`IncomingRequest`]. It tries once.
    pub async fn ask(
        &self,
        member: &str,
        request: Bytes,
        within: Duration,
    ) -> Result<Bytes, AskError> {
        self.node.ask(member, request, within).await
    }

    /// Made with the data folder, and never used for another.
    pub fn id(&self) -> u64 {
        self.node.id
    }

    pub fn status(&self) -> Status {
        self.node.status()
    }

    /// How much of the data folder's disk is free, and how much should stay so.
    pub fn disk_space(&self) -> std::io::Result<DiskSpace> {
        self.node.disk_space()
    }

    /// On the leader: removes a member, unless those that remain would have no quorum.
    pub async fn remove(&self, name: &str) -> Result<(), MembershipError> {
        self.node.remove(name).await
    }

    /// On the leader: hands over to the named voter, or to the one that is furthest along.
    pub async fn transfer(&self, to: Option<&str>) -> Result<(), MembershipError> {
        self.node.transfer(to).await
    }

    /// A copy of the state with every write acknowledged before this call, for
    /// [`verify`](crate::verify) to read. `within` bounds only the wait for a quorum.
    pub async fn backup(&self, within: Duration) -> Result<Backup, BackupError> {
        self.node.backup(within).await
    }

    /// Resolves if the node stops by itself.
    pub async fn failed(&self) -> Fatal {
        self.node.alarm.raised().await
    }

    /// Stops the node, and waits until its port and data folder are free. It stays a member.
    pub async fn shutdown(&self) {
        self.node.alarm.stop.cancel();
        self.node.stopped.cancelled().await;
    }
}
