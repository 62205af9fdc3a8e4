//! The replicated state as any node sees it: linearizable reads, and writes that reach the leader.
//!
//! This is the only module that joins `state` to the Raft crate. Every call here ends within five
//! seconds, and says whether a write surely did not happen or may have.

mod machine;
mod overview;
mod status;

use std::sync::Arc;
use std::time::Duration;

pub use machine::{StateMachine, digest};
pub use overview::{NodeOverview, Overview};
use parking_lot::Mutex;
pub use quorate_engine::PeerRequest;
use quorate_engine::{Answer, Command, Counters, Refusal, Reply, Request, State};
use quorate_model::{Fence, Name, Time};
use quorate_protocol::{Chunk, Grant, Poll, Update, Work, WorkerRejection};
use quorate_raft::{AskError, Backup, BackupError, Replica, Term, WriteError, codec};
use serde::de::DeserializeOwned;
pub use status::NodeStatus;
use tokio::sync::watch;

/// Long enough to wait out an election, and short enough to answer within five seconds.
pub const DEADLINE: Duration = Duration::from_millis(4500);

#[derive(Clone)]
pub struct Cluster {
    replica: Replica<StateMachine>,
    own: Arc<Own>,
}

struct Own {
    name: Name,
    /// From this node's file. It counts only until the node is a member.
    timezone: Name,
    /// Of the commands that this process has committed.
    counters: Mutex<Counters>,
}

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum ClusterError {
    #[error(transparent)]
    Refused(#[from] Refusal),
    /// Nothing was changed.
    #[error("no quorum: this node cannot reach a majority of the cluster")]
    NoQuorum,
    #[error("the leader did not answer, so the change may or may not have been made")]
    OutcomeUnknown,
}

pub fn wall_clock() -> Time {
    jiff::Timestamp::now().into()
}

impl Cluster {
    pub fn new(replica: Replica<StateMachine>, name: Name, timezone: Name) -> Cluster {
        Cluster {
            replica,
            own: Arc::new(Own {
                name,
                timezone,
                counters: Mutex::default(),
            }),
        }
    }

    pub fn replica(&self) -> &Replica<StateMachine> {
        &self.replica
    }

    pub fn name(&self) -> &str {
        &self.own.name
    }

    /// The zone of jobs that name none.
    pub fn timezone(&self) -> Name {
        self.replica
            .founding_settings()
            .map_or_else(|| self.own.timezone.clone(), Name::from)
    }

    pub fn node_names(&self) -> Vec<String> {
        let members = self.replica.status().members;
        members.into_iter().map(|member| member.name).collect()
    }

    pub fn has_quorum(&self) -> bool {
        self.replica.leader().borrow().is_some()
    }

    /// The state with every write that was acknowledged before this call. While the copy lives,
    /// whatever changes takes room twice, so drop it soon.
    pub async fn read(&self) -> Result<State, ClusterError> {
        self.replica
            .read_barrier(DEADLINE)
            .await
            .map_err(|_| ClusterError::NoQuorum)?;
        Ok(self.local())
    }

    /// This node's copy, which may be behind.
    pub fn local(&self) -> State {
        self.peek(State::clone)
    }

    /// Looks at this node's copy. Nothing is applied meanwhile, so be brief.
    pub fn peek<R>(&self, look: impl FnOnce(&State) -> R) -> R {
        self.replica.read(|machine| look(&machine.0))
    }

    pub fn changes(&self) -> watch::Receiver<u64> {
        self.replica.applied()
    }

    /// On the leader: commits a command, and counts what it did. Only the node that proposed a
    /// command counts it, so a sum over all nodes has nothing twice.
    pub async fn commit(
        &self,
        term: &Term<StateMachine>,
        command: &Command,
    ) -> Result<Reply, WriteError> {
        let (reply, effects) = term.write(command).await?;
        self.own.counters.lock().count(&effects);
        Ok(reply)
    }

    pub fn counters(&self) -> Counters {
        self.own.counters.lock().clone()
    }

    pub async fn request(&self, by: &Name, request: Request) -> Result<Answer, ClusterError> {
        if request.needs_disk_space() {
            self.check_room()?;
        }
        let deadline = tokio::time::Instant::now() + DEADLINE;
        // A node that is still joining may have filled in its own zone, where the cluster has another.
        if self.replica.founding_settings().is_none()
            && (self.read().await.is_err() || self.timezone() != self.own.timezone)
        {
            return Err(ClusterError::NoQuorum);
        }
        let within = deadline.saturating_duration_since(tokio::time::Instant::now());
        Ok(self
            .ask_leader::<Result<Answer, Refusal>>(
                &PeerRequest::Request {
                    by: by.clone(),
                    request,
                },
                within,
            )
            .await??)
    }

    /// Refuses while this node's disk is down to the room that its log and snapshots need.
    pub fn check_room(&self) -> Result<(), Refusal> {
        match self.replica.disk_space() {
            Ok(room) if room.is_low() => Err(Refusal::DiskFull(format!(
                "node {} has {} MiB of disk left and keeps {} MiB in reserve, so it takes no new jobs or timers until room is made",
                self.name(),
                room.free >> 20,
                room.reserve >> 20,
            ))),
            _ => Ok(()),
        }
    }

    /// The copy is staged on this node's disk.
    pub async fn backup(&self) -> Result<Backup, ClusterError> {
        self.check_room()?;
        self.replica
            .backup(DEADLINE)
            .await
            .map_err(|error| match error {
                BackupError::NoQuorum(_) => ClusterError::NoQuorum,
                BackupError::Storage(error) => Refusal::DiskFull(error.to_string()).into(),
            })
    }

    pub async fn remove_node(&self, name: &str) -> Result<(), ClusterError> {
        Ok(self
            .ask_leader::<Result<(), Refusal>>(&PeerRequest::Remove(name.into()), DEADLINE)
            .await??)
    }

    pub async fn transfer(&self, to: Option<&str>) -> Result<(), ClusterError> {
        Ok(self
            .ask_leader::<Result<(), Refusal>>(&PeerRequest::Transfer(to.map(Into::into)), DEADLINE)
            .await??)
    }

    pub async fn poll(&self, poll: Poll) -> Result<Result<Work, WorkerRejection>, ClusterError> {
        self.ask_leader(&PeerRequest::Poll(poll), DEADLINE).await
    }

    pub async fn update(
        &self,
        update: Update,
    ) -> Result<Result<Vec<Grant>, WorkerRejection>, ClusterError> {
        self.ask_leader(&PeerRequest::Update(update), DEADLINE)
            .await
    }

    /// Part of an attempt's full output. `None` if it was not kept, or its node cannot be reached.
    pub async fn output(&self, worker: &str, fence: Fence, offset: u64) -> Option<Chunk> {
        self.ask(worker, &PeerRequest::Output { fence, offset }, DEADLINE)
            .await?
    }

    /// Asks one node, which may be this one.
    pub async fn ask<T: DeserializeOwned>(
        &self,
        node: &str,
        ask: &PeerRequest,
        within: Duration,
    ) -> Option<T> {
        codec::decode(
            &self
                .replica
                .ask(node, codec::encode(ask).into(), within)
                .await
                .ok()?,
        )
        .ok()
    }

    pub async fn ask_leader<T: DeserializeOwned>(
        &self,
        ask: &PeerRequest,
        within: Duration,
    ) -> Result<T, ClusterError> {
        match self
            .replica
            .ask_leader(codec::encode(ask).into(), within)
            .await
        {
            Ok(answer) => codec::decode(&answer).map_err(|_| ClusterError::OutcomeUnknown),
            Err(AskError::NoQuorum) => Err(ClusterError::NoQuorum),
            Err(AskError::Unknown) => Err(ClusterError::OutcomeUnknown),
        }
    }
}
