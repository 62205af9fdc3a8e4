//! The right to write, as a value that lives while this node leads.

use std::marker::PhantomData;
use std::sync::Arc;

use futures_util::future::BoxFuture;
use openraft::ReadPolicy;
use openraft::errors::{ClientWriteError, ForwardReason, LinearizableReadError};
use openraft::impls::ProgressResponder;
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;

use crate::codec;
use crate::consensus::{Consensus, Raft};
use crate::error::{NoQuorum, WriteError};
use crate::limits::{MAX_COMMAND_BYTES, RETRY_DELAY};
use crate::machine::Machine;
use crate::types::{Command, LeaderId, Reply};

/// One unbroken stretch of leadership. It is cheap to clone.
///
/// A leader that loses its quorum and regains it begins a new term, even if no election has raised
/// Raft's term number meanwhile.
#[derive(Clone)]
pub struct Term<M> {
    untyped: Arc<UntypedTerm>,
    machine: PhantomData<fn() -> M>,
}

impl<M: Machine> Term<M> {
    pub(crate) fn new(untyped: Arc<UntypedTerm>) -> Self {
        Self {
            untyped,
            machine: PhantomData,
        }
    }

    /// Commits and applies a command. Writes that overlap in time may commit in either order.
    pub async fn write(&self, command: &M::Command) -> Result<M::Reply, WriteError> {
        let reply = self.untyped.write(codec::encode(command)).await?.value;
        let reply = reply.and_then(|reply| reply.downcast().ok());
        Ok(*reply.expect("a command has its machine's reply"))
    }

    /// Checks that a quorum still follows, in a round begun after this call, and waits until all
    /// that was committed by then is applied. Concurrent callers share rounds.
    pub async fn confirm(&self) -> Result<(), NoQuorum> {
        self.untyped.confirm().await
    }

    /// Resolves when this node is deposed or stops, or has heard no quorum for half a second.
    pub async fn ended(&self) {
        self.untyped.ended.cancelled().await;
    }

    pub fn has_ended(&self) -> bool {
        self.untyped.ended.is_cancelled()
    }
}

/// A [`Term`] without the machine's type. What `Term` awaits is boxed, so that it is compiled here.
pub(crate) struct UntypedTerm {
    pub consensus: Arc<Consensus>,
    pub raft: Raft,
    /// Every write is conditional on this, so none is appended after another election.
    pub leader: LeaderId,
    pub ended: CancellationToken,
}

impl UntypedTerm {
    fn write(&self, encoded: Vec<u8>) -> BoxFuture<'_, Result<Reply, WriteError>> {
        Box::pin(self.write_command(Command {
            format: self.consensus.format,
            bytes: encoded.into(),
        }))
    }

    async fn write_command(&self, command: Command) -> Result<Reply, WriteError> {
        if command.bytes.len() > MAX_COMMAND_BYTES {
            return Err(WriteError::TooLarge);
        }
        while !self.ended.is_cancelled() {
            let (responder, outcome) = ProgressResponder::complete_only();
            let write = async {
                let request = self.raft.write(command.clone()).with_leader(self.leader);
                request.responder(responder).await.ok()?;
                outcome.await.ok()
            };
            match self.ended.run_until_cancelled(write).await.flatten() {
                Some(Ok(written)) => return Ok(written.data),
                // A late heartbeat makes openraft refuse writes well before it ends the term.
                Some(Err(ClientWriteError::ForwardToLeader(refusal)))
                    if refusal.reason == ForwardReason::LeaseExpired =>
                {
                    sleep(RETRY_DELAY).await;
                }
                Some(Err(
                    ClientWriteError::ForwardToLeader(_) | ClientWriteError::PreconditionFailed(_),
                )) => break,
                Some(Err(_)) | None => return Err(WriteError::Unknown),
            }
        }
        Err(WriteError::NotLeader)
    }

    fn confirm(&self) -> BoxFuture<'_, Result<(), NoQuorum>> {
        Box::pin(async {
            let confirm = async {
                let index = self.read_index().await?;
                self.consensus.until_applied(index).await;
                Ok(())
            };
            let confirmed = self.ended.run_until_cancelled(confirm).await;
            confirmed.unwrap_or(Err(NoQuorum))
        })
    }

    /// The index that a linearizable read begun now must see.
    pub(crate) async fn read_index(&self) -> Result<u64, NoQuorum> {
        while !self.ended.is_cancelled() {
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
