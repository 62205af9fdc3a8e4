//! The right to write, as a value that lives while this node leads.

use std::marker::PhantomData;
use std::sync::Arc;

use openraft::ReadPolicy;
use openraft::errors::{ClientWriteError, ForwardReason, LinearizableReadError};
use openraft::impls::ProgressResponder;
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;

use crate::codec;
use crate::error::{NoQuorum, WriteError};
use crate::limits::{MAX_COMMAND_BYTES, RETRY};
use crate::machine::Machine;
use crate::node::Node;
use crate::types::{Command, LeaderId, Raft, Reply};

/// One unbroken stretch of leadership. Cheap to clone.
#[derive(Clone)]
pub struct Term<M> {
    node: Arc<Node>,
    tenure: Tenure,
    machine: PhantomData<fn() -> M>,
}

impl<M: Machine> Term<M> {
    pub(crate) fn new(node: Arc<Node>, tenure: Tenure) -> Self {
        Self {
            node,
            tenure,
            machine: PhantomData,
        }
    }

    /// Commits and applies a command. Writes that overlap in time may commit in either order.
    pub async fn write(&self, command: &M::Command) -> Result<M::Reply, WriteError> {
        let command = Command {
            format: self.node.common_format(),
            bytes: codec::encode(command).into(),
        };
        let reply = self.tenure.write(command).await?.value;
        let reply = reply.and_then(|reply| reply.downcast().ok());
        Ok(*reply.expect("a command has its machine's reply"))
    }

    /// Checks that a quorum still follows, in a round begun after this call, and waits until all
    /// that was committed by then is applied. Concurrent callers share rounds.
    pub async fn confirm(&self) -> Result<(), NoQuorum> {
        let confirm = async {
            let index = self.tenure.read_index().await?;
            self.node.until_applied(index).await;
            Ok(())
        };
        let confirmed = self.tenure.over.run_until_cancelled(confirm).await;
        confirmed.unwrap_or(Err(NoQuorum))
    }

    /// Resolves when this node is deposed or stops, or has heard no quorum for half a second.
    pub async fn ended(&self) {
        self.tenure.over.cancelled().await;
    }

    pub fn has_ended(&self) -> bool {
        self.tenure.over.is_cancelled()
    }

    /// Raft's term. It never falls, but two stretches of leadership may share it.
    pub fn number(&self) -> u64 {
        self.tenure.leader.term
    }
}

/// A [`Term`] without the machine's type.
#[derive(Clone)]
pub(crate) struct Tenure {
    pub raft: Raft,
    pub leader: LeaderId,
    pub over: CancellationToken,
}

impl Tenure {
    async fn write(&self, command: Command) -> Result<Reply, WriteError> {
        if command.bytes.len() > MAX_COMMAND_BYTES {
            return Err(WriteError::TooLarge);
        }
        while !self.over.is_cancelled() {
            let (responder, outcome) = ProgressResponder::complete_only();
            let write = async {
                let request = self.raft.write(command.clone()).with_leader(self.leader);
                request.responder(responder).await.ok()?;
                outcome.await.ok()
            };
            match self.over.run_until_cancelled(write).await.flatten() {
                Some(Ok(written)) => return Ok(written.data),
                // A late heartbeat pauses writes well before it ends the term.
                Some(Err(ClientWriteError::ForwardToLeader(refusal)))
                    if refusal.reason == ForwardReason::LeaseExpired =>
                {
                    sleep(RETRY).await;
                }
                Some(Err(
                    ClientWriteError::ForwardToLeader(_) | ClientWriteError::PreconditionFailed(_),
                )) => break,
                Some(Err(_)) | None => return Err(WriteError::Unknown),
            }
        }
        Err(WriteError::NotLeader)
    }

    /// The index that a linearizable read begun now must see.
    pub async fn read_index(&self) -> Result<u64, NoQuorum> {
        while !self.over.is_cancelled() {
            match self.raft.get_read_linearizer(ReadPolicy::ReadIndex).await {
                Ok(read) if *read.read_log_id().committed_leader_id() == self.leader => {
                    return Ok(read.read_log_id().index());
                }
                Err(error)
                    if matches!(
                        error.api_error(),
                        Some(LinearizableReadError::QuorumNotEnough(_))
                    ) => {}
                _ => break,
            }
        }
        Err(NoQuorum)
    }
}
