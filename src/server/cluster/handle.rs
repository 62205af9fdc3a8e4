//! Reads, writes and requests to other nodes, over this node's replica.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use parking_lot::Mutex;
use quorate_engine::{
    Answer, BatchedRequest, Command, Counters, PeerRequest, Refusal, Reply, Request, State,
};
use quorate_model::Name;
use quorate_raft::{AskError, Backup, BackupError, DiskSpace, Replica, Term, WriteError, codec};
use tokio::sync::watch;
use tokio::time::Instant;

use super::batch::Batcher;
use super::machine::StateMachine;
use super::peer::{PeerMessage, Submit};
use super::write::Write;

/// Long enough to wait out an election, and short enough to answer within five seconds.
pub(crate) const DEADLINE: Duration = Duration::from_millis(4500);

/// How long the leader holds a request for its checkpoints, before the sender has to ask again.
const CHECKPOINT_WAIT: Duration = Duration::from_secs(1);

#[derive(Clone)]
pub(crate) struct Cluster {
    replica: Replica<StateMachine>,
    node: Arc<LocalNode>,
}

struct LocalNode {
    name: Name,
    /// The zone in this node's file. Once the node is a member, the cluster's zone replaces it.
    timezone: Name,
    /// What the commands that this process proposed have done, for the metrics.
    counters: Mutex<Counters>,
    /// A full disk refuses a batch of puts whole, so cancels have batches of their own.
    puts: Arc<Batcher>,
    cancels: Arc<Batcher>,
    /// A batch of timers may have to wait for its turn, and a callback has a deadline.
    callbacks: Arc<Batcher>,
}

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub(crate) enum ClusterError {
    #[error(transparent)]
    Refused(#[from] Refusal),
    /// Nothing was changed.
    #[error("no quorum: this node cannot reach a majority of the cluster")]
    NoQuorum,
    #[error("the leader did not answer, so the change may or may not have been made")]
    OutcomeUnknown,
    #[error("the leader gave an answer of the wrong kind")]
    UnexpectedAnswer,
}

impl Cluster {
    pub(crate) fn new(replica: Replica<StateMachine>, name: Name, timezone: Name) -> Cluster {
        Cluster {
            replica,
            node: Arc::new(LocalNode {
                name,
                timezone,
                counters: Mutex::default(),
                puts: Arc::default(),
                cancels: Arc::default(),
                callbacks: Arc::default(),
            }),
        }
    }

    pub(crate) fn replica(&self) -> &Replica<StateMachine> {
        &self.replica
    }

    pub(crate) fn name(&self) -> &str {
        &self.node.name
    }

    /// The zone of jobs that name none.
    pub(crate) fn timezone(&self) -> Name {
        self.replica
            .founding_settings()
            .map_or_else(|| self.node.timezone.clone(), Name::from)
    }

    pub(crate) fn node_names(&self) -> Vec<String> {
        let members = self.replica.status().members;
        members.into_iter().map(|member| member.name).collect()
    }

    pub(crate) fn has_quorum(&self) -> bool {
        self.replica.leader().borrow().is_some()
    }

    /// A copy of the state with every write that was acknowledged before this call. Drop it soon:
    /// while it lives, whatever changes is held in memory twice.
    pub(crate) async fn read(&self) -> Result<State, ClusterError> {
        let deadline = Instant::now() + DEADLINE;
        self.replica
            .read_barrier(DEADLINE)
            .await
            .map_err(|_| ClusterError::NoQuorum)?;
        // After an upgrade there is a quorum a moment before its leader's first command.
        let mut changes = self.changes();
        while !self.is_converted() {
            let Ok(Ok(())) = tokio::time::timeout_at(deadline, changes.changed()).await else {
                return Err(ClusterError::NoQuorum);
            };
        }
        Ok(self.local())
    }

    /// False while this node holds the state of an older release, which reads as an empty one.
    pub(crate) fn is_converted(&self) -> bool {
        !self.replica.is_outdated()
    }

    /// This node's copy, which may be behind.
    pub(crate) fn local(&self) -> State {
        self.peek(State::clone)
    }

    /// Reads this node's state without copying it. No command is applied until `look` returns.
    pub(crate) fn peek<R>(&self, look: impl FnOnce(&State) -> R) -> R {
        self.replica.read(|machine| look(&machine.state))
    }

    /// Changes whenever this node applies a log entry.
    pub(crate) fn changes(&self) -> watch::Receiver<u64> {
        self.replica.applied()
    }

    /// On the leader: commits a command, and counts what it did. Only the node that proposed a
    /// command counts it, so a sum over all nodes has nothing twice.
    pub(crate) async fn commit(
        &self,
        term: &Term<StateMachine>,
        command: &Command,
    ) -> Result<Reply, WriteError> {
        let (reply, effects) = term.write(command).await?;
        self.node.counters.lock().count(&effects);
        Ok(reply)
    }

    pub(crate) fn counters(&self) -> Counters {
        self.node.counters.lock().clone()
    }

    /// Has the leader commit a change. `by` is the author that the audit log records.
    pub(crate) async fn write<A>(&self, by: &Name, write: Write<A>) -> Result<A, ClusterError> {
        let answer = (self.submit(by, write.request, Instant::now() + DEADLINE)).await?;
        (write.unpack)(answer).ok_or(ClusterError::UnexpectedAnswer)
    }

    /// Whether the write may share a log entry. One that is slow to apply must take its own turn.
    pub(crate) fn can_batch<A>(&self, write: &Write<A>) -> bool {
        write.request.fits_in_batch() && !self.peek(|state| state.is_slow_to_apply(&write.request))
    }

    /// As `write`, for one that passes `can_batch`. It is refused if `token` is revoked before it.
    pub(crate) async fn write_in_batch<A>(
        &self,
        by: &Name,
        token: Option<[u8; 32]>,
        Write { request, unpack }: Write<A>,
    ) -> Result<A, ClusterError> {
        let batcher = match request {
            Request::Callback(_) => &self.node.callbacks,
            _ if request.needs_disk_space() => &self.node.puts,
            _ => &self.node.cancels,
        };
        let by = by.clone();
        let answer = batcher.submit(self, BatchedRequest { by, token, request });
        unpack(answer.await?).ok_or(ClusterError::UnexpectedAnswer)
    }

    pub(super) async fn submit_batch(
        &self,
        batch: Vec<BatchedRequest>,
        deadline: Instant,
    ) -> Result<Vec<Result<Answer, Refusal>>, ClusterError> {
        match (self.submit(&self.node.name, Request::Batch(batch), deadline)).await? {
            Answer::Batch(answers) => Ok(answers),
            _ => Err(ClusterError::UnexpectedAnswer),
        }
    }

    async fn submit(
        &self,
        by: &Name,
        request: Request,
        deadline: Instant,
    ) -> Result<Answer, ClusterError> {
        if request.needs_disk_space() {
            self.check_room()?;
        }
        // A node that is still joining may have filled in its own zone, where the cluster has
        // another.
        if self.replica.founding_settings().is_none()
            && (self.read().await.is_err() || self.timezone() != self.node.timezone)
        {
            return Err(ClusterError::NoQuorum);
        }
        let within = deadline.saturating_duration_since(Instant::now());
        let by = by.clone();
        Ok(self.ask_leader(Submit { by, request }, within).await??)
    }

    /// Refuses while this node's disk is down to the space that its log, snapshots and store need.
    pub(crate) fn check_room(&self) -> Result<(), Refusal> {
        let space = self.replica.disk_space().ok();
        space
            .and_then(|space| self.refusal_for(space))
            .map_or(Ok(()), Err)
    }

    /// On the leader: holds a request that adds data while checkpoints are behind, so that memory
    /// stays bounded. The error makes its sender repeat it, for as long as the sender still waits.
    pub(crate) async fn await_checkpoints(&self) -> Result<(), WriteError> {
        let caught_up = tokio::time::timeout(CHECKPOINT_WAIT, self.replica.checkpoints_caught_up());
        caught_up.await.map_err(|_| WriteError::NotLeader)
    }

    /// The refusal that this node gives to new jobs and timers with that much disk space, if any.
    pub(crate) fn refusal_for(&self, space: DiskSpace) -> Option<Refusal> {
        space.is_low().then(|| Refusal::DiskFull(format!(
                "node {} has {} MiB of disk left and keeps {} MiB in reserve, so it takes no new jobs or timers until room is made",
                self.name(),
                space.free >> 20,
                space.reserve >> 20,
            )))
    }

    /// Takes a backup, which is staged on this node's disk.
    pub(crate) async fn backup(&self) -> Result<Backup, ClusterError> {
        self.check_room()?;
        self.replica
            .backup(DEADLINE)
            .await
            .map_err(|error| match error {
                BackupError::NoQuorum(_) => ClusterError::NoQuorum,
                BackupError::NoRoom { .. } | BackupError::Storage(_) => {
                    Refusal::DiskFull(error.to_string()).into()
                }
            })
    }

    /// Asks one node, which may be this one. `None` if it does not answer in time.
    pub(crate) async fn ask<M: PeerMessage>(
        &self,
        name: &str,
        message: M,
        within: Duration,
    ) -> Option<M::Answer> {
        let answer = self
            .replica
            .ask(name, encode(message.into_request()), within)
            .await;
        codec::decode(&answer.ok()?).ok()
    }

    /// Asks whichever node leads, waiting out an election if there is time.
    pub(crate) async fn ask_leader<M: PeerMessage>(
        &self,
        message: M,
        within: Duration,
    ) -> Result<M::Answer, ClusterError> {
        let answer = self
            .replica
            .ask_leader(encode(message.into_request()), within)
            .await?;
        codec::decode(&answer).map_err(|_| ClusterError::OutcomeUnknown)
    }
}

fn encode(request: PeerRequest) -> Bytes {
    codec::encode(&request).into()
}

impl From<AskError> for ClusterError {
    fn from(error: AskError) -> ClusterError {
        match error {
            AskError::NoQuorum => ClusterError::NoQuorum,
            AskError::Unknown => ClusterError::OutcomeUnknown,
        }
    }
}
