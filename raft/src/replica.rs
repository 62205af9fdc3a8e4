//! The handle that an application holds.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures_util::future::BoxFuture;
use parking_lot::RwLock;
use tokio::sync::{mpsc, watch};
use tokio_util::sync::DropGuard;

use crate::backup::Backup;
use crate::config::Config;
use crate::disk_space::DiskSpace;
use crate::error::{
    AskError, BackupError, FatalError, MembershipError, NoQuorum, StartError, StorageError,
};
use crate::handler::IncomingRequest;
use crate::machine::{Machine, UntypedMachine};
use crate::node::Node;
use crate::status::Status;
use crate::term::{Term, UntypedTerm};
use crate::types::Metrics;
use crate::wait::until;

/// One node's copy of the machine. It is cheap to clone, and the node stops when the last clone is
/// dropped.
#[derive(Clone)]
pub struct Replica<M> {
    untyped: Arc<UntypedReplica>,
    machine: Arc<RwLock<M>>,
}

impl<M: Machine> Replica<M> {
    /// Locks the data folder, listens for peers and applies the committed log. Founding or joining
    /// goes on in the background. The receiver yields the requests that members send to this node.
    pub async fn start(
        config: Config,
    ) -> Result<(Self, mpsc::Receiver<IncomingRequest>), StartError> {
        let machine = Arc::new(RwLock::new(M::default()));
        let (untyped, requests) = UntypedReplica::start(config, machine.clone()).await?;
        Ok((Self { untyped, machine }, requests))
    }

    /// Reads the local state. Nothing is applied meanwhile, so be brief, and do not nest reads.
    pub fn read<R>(&self, read: impl FnOnce(&M) -> R) -> R {
        read(&self.machine.read())
    }

    /// A copy of the local state, and the index of the last entry in it. It may block.
    pub fn copy(&self) -> (M, u64) {
        let consensus = &self.untyped.node.consensus;
        let copy = || (self.read(M::clone), consensus.applied_index());
        match consensus.state() {
            Some(state) => state.with_apply_paused(copy),
            None => (M::default(), 0),
        }
    }

    /// The index of the last entry that [`read`](Self::read) shows.
    pub fn applied(&self) -> watch::Receiver<u64> {
        self.untyped.node.consensus.applied.subscribe()
    }

    /// Waits until the local state has every write that was acknowledged before this call.
    pub async fn read_barrier(&self, within: Duration) -> Result<(), NoQuorum> {
        self.untyped.read_barrier(within).await
    }

    /// The name of the leader, while it is heard from and has a quorum.
    pub fn leader(&self) -> watch::Receiver<Option<String>> {
        self.untyped.node.leadership.watch_leader_name()
    }

    /// The cluster's founding settings, once this node has founded or joined it.
    pub fn founding_settings(&self) -> Option<String> {
        let cluster = self.untyped.node.local.cluster.get()?;
        Some(cluster.founding_settings.clone())
    }

    /// Whether the state is still of an older format. Unlike a read, it never waits for a command.
    pub fn is_outdated(&self) -> bool {
        let state = self.untyped.node.consensus.state();
        match state {
            Some(state) => state.usage().outdated,
            None => self.read(M::usage).outdated,
        }
    }

    /// False while this node is joining, or catching up after it lost its data.
    pub fn is_voter(&self) -> bool {
        let node = &self.untyped.node;
        let votes = |metrics: &Metrics| {
            (metrics.membership_config.voter_ids()).any(|id| id == node.local.id)
        };
        node.consensus.metrics(votes).unwrap_or(false)
    }

    /// Whether this node has no quorum, and some members answer in an older [`Machine::FORMAT`].
    pub fn awaits_upgrades(&self) -> bool {
        self.untyped.node.pinger.awaited_upgrades().is_some()
    }

    /// The names of the members that answer in an older [`Machine::FORMAT`].
    pub fn older_members(&self) -> Vec<String> {
        self.untyped.node.peers.older_members()
    }

    /// Waits while the machine's changes are coming faster than checkpoints write them. The leader
    /// calls it before a write that adds data, so that memory stays bounded.
    pub async fn checkpoints_caught_up(&self) {
        self.untyped.checkpoints_caught_up().await;
    }

    /// Resolves when this node leads, and has committed and applied an entry of its term.
    pub async fn lead(&self) -> Term<M> {
        Term::new(self.untyped.lead().await)
    }

    /// Sends a request to the leader, where it arrives as an [`IncomingRequest`]. It is sent again
    /// only if it surely had no effect.
    pub async fn ask_leader(&self, request: Bytes, within: Duration) -> Result<Bytes, AskError> {
        self.untyped.ask_leader(request, within).await
    }

    /// Sends a request once to the named member, which may be this one, as an [`IncomingRequest`].
    pub async fn ask(
        &self,
        member: &str,
        request: Bytes,
        within: Duration,
    ) -> Result<Bytes, AskError> {
        self.untyped.ask(member, request, within).await
    }

    /// The random id of this node's data folder, which no other folder ever has.
    pub fn id(&self) -> u64 {
        self.untyped.node.local.id
    }

    pub fn status(&self) -> Status {
        self.untyped.status()
    }

    /// How much of the data folder's disk is free, and how much should stay so.
    pub fn disk_space(&self) -> std::io::Result<DiskSpace> {
        self.untyped.disk_space()
    }

    /// On the leader: removes a member, unless those that remain would have no quorum.
    pub async fn remove(&self, name: &str) -> Result<(), MembershipError> {
        self.untyped.remove(name).await
    }

    /// On the leader: hands over to the named voter, or to the one that is furthest along.
    pub async fn transfer(&self, to: Option<&str>) -> Result<(), MembershipError> {
        self.untyped.transfer(to).await
    }

    /// A copy of the state with every write acknowledged before this call, for
    /// [`verify`](crate::verify) to read. `within` bounds only the wait for a quorum.
    pub async fn backup(&self, within: Duration) -> Result<Backup, BackupError> {
        self.untyped.backup(within).await
    }

    /// Resolves if the node stops by itself, with the reason.
    pub async fn failed(&self) -> FatalError {
        self.untyped.failed().await
    }

    /// Stops the node, and waits until its port and data folder are free. It stays a member.
    pub async fn shutdown(&self) {
        self.untyped.shutdown().await;
    }
}

/// A [`Replica`] without the machine's type. Its futures are boxed, so that they are compiled here
/// and not in the application.
struct UntypedReplica {
    node: Arc<Node>,
    _stop_on_drop: DropGuard,
}

type Started = (Arc<UntypedReplica>, mpsc::Receiver<IncomingRequest>);

impl UntypedReplica {
    fn start(
        config: Config,
        machine: Arc<dyn UntypedMachine>,
    ) -> BoxFuture<'static, Result<Started, StartError>> {
        Box::pin(async {
            let (node, _stop_on_drop, requests) = Node::start(config, machine).await?;
            Ok((
                Arc::new(Self {
                    node,
                    _stop_on_drop,
                }),
                requests,
            ))
        })
    }

    fn read_barrier(&self, within: Duration) -> BoxFuture<'_, Result<(), NoQuorum>> {
        Box::pin(self.node.forwarder.read_barrier(within))
    }

    fn lead(&self) -> BoxFuture<'_, Arc<UntypedTerm>> {
        Box::pin(self.node.leadership.until_leading())
    }

    fn ask_leader(
        &self,
        request: Bytes,
        within: Duration,
    ) -> BoxFuture<'_, Result<Bytes, AskError>> {
        Box::pin(self.node.forwarder.ask_leader(request, within))
    }

    fn ask<'a>(
        &'a self,
        member: &'a str,
        request: Bytes,
        within: Duration,
    ) -> BoxFuture<'a, Result<Bytes, AskError>> {
        Box::pin(self.node.forwarder.ask(member, request, within))
    }

    fn status(&self) -> Status {
        let node = &self.node;
        let leader = node.leadership.leader_name();
        let waiting = (node.founding.waiting_reason()).or_else(|| node.pinger.awaited_upgrades());
        Status::collect(&node.local, &node.consensus, &node.peers, leader, waiting)
    }

    fn disk_space(&self) -> std::io::Result<DiskSpace> {
        let state = self.node.consensus.state();
        DiskSpace::measure(&self.node.local.config, state.map(Arc::as_ref))
    }

    fn checkpoints_caught_up(&self) -> BoxFuture<'_, ()> {
        Box::pin(async {
            if let Some(state) = self.node.consensus.state() {
                until(&state.usage, |usage| (!usage.has_backlog()).then_some(())).await;
            }
        })
    }

    fn remove<'a>(&'a self, name: &'a str) -> BoxFuture<'a, Result<(), MembershipError>> {
        Box::pin(self.node.changes.remove(name))
    }

    fn transfer<'a>(&'a self, to: Option<&'a str>) -> BoxFuture<'a, Result<(), MembershipError>> {
        Box::pin(self.node.leadership.transfer(to))
    }

    fn backup(&self, within: Duration) -> BoxFuture<'_, Result<Backup, BackupError>> {
        Box::pin(async move {
            self.read_barrier(within).await?;
            let state = self.node.consensus.state().ok_or(NoQuorum)?;
            let space = self
                .disk_space()
                .map_err(StorageError::at(state.folder()))?;
            Backup::write(state.clone(), space).await
        })
    }

    fn failed(&self) -> BoxFuture<'_, FatalError> {
        Box::pin(self.node.shutdown.until_failed())
    }

    fn shutdown(&self) -> BoxFuture<'_, ()> {
        self.node.shutdown.token().cancel();
        Box::pin(self.node.stopped.cancelled())
    }
}
