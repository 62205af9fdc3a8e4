//! Drives the planner while this node leads, and answers what is asked of the leader.
//!
//! The planner takes the decisions. This module has only the I/O: the lock, commits, quorum checks
//! and timers.
//!
//! A [`LeaderTerm`] begins once the term has committed an entry and a majority's clocks agree with this
//! node's. It is dropped whole when the term ends or the clock jumps; the next starts from the
//! state alone.

mod clock;
mod requests;
mod term;

use std::sync::Arc;

use quorate_raft::IncomingRequest;
pub(super) use term::LeaderTerm;
use tokio::sync::watch;

use crate::server::cluster::{Cluster, PeerRequest};

#[derive(Clone)]
pub(super) struct Leader {
    cluster: Cluster,
    /// The archive's budget in this node's file.
    history_bytes: u64,
    current: watch::Sender<Option<Arc<LeaderTerm>>>,
}

impl Leader {
    pub(super) fn new(cluster: Cluster, history_bytes: u64) -> Leader {
        Leader {
            cluster,
            history_bytes,
            current: watch::Sender::new(None),
        }
    }

    /// Leads whenever this node is elected. It never returns.
    pub(super) async fn run(&self) {
        let mut guard = clock::ClockGuard::default();
        loop {
            let term = self.cluster.replica().lead().await;
            let Some(clock) = guard.trusted_clock(&self.cluster).await else {
                continue;
            };
            let Some(leader_term) = LeaderTerm::begin(self.cluster.clone(), term, clock).await
            else {
                continue;
            };
            self.current.send_replace(Some(leader_term.clone()));
            leader_term.run(self.history_bytes).await;
            self.current.send_replace(None);
        }
    }

    /// The term under way on this node, if there is one.
    pub(super) fn terms(&self) -> watch::Receiver<Option<Arc<LeaderTerm>>> {
        self.current.subscribe()
    }

    /// Answers a call that is meant for the leader, or says that this node is not it.
    pub(super) async fn answer(&self, request: PeerRequest, call: IncomingRequest) {
        let current = self.current.borrow().clone();
        match current {
            Some(term) => term.answer(request, call).await,
            None => call.decline(),
        }
    }
}
