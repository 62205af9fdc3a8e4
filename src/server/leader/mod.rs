//! Drives the planner while this node leads, and answers what is asked of the leader.
//!
//! A [`LeaderTerm`] begins once the term has committed an entry and a majority's clocks agree with this
//! node's. It is dropped whole when the term ends or the clock jumps; the next starts from the
//! state alone.

mod calls;
mod clock;
mod term;

use std::sync::Arc;

use quorate_raft::IncomingRequest;
pub use term::LeaderTerm;
use tokio::sync::watch;

use crate::server::cluster::{Cluster, PeerRequest};

#[derive(Clone)]
pub struct Leader {
    cluster: Cluster,
    reign: watch::Sender<Option<Arc<LeaderTerm>>>,
}

impl Leader {
    pub fn new(cluster: Cluster) -> Leader {
        Leader {
            cluster,
            reign: watch::Sender::new(None),
        }
    }

    /// Leads whenever this node is elected. It never returns.
    pub async fn run(&self) {
        let mut guard = clock::Guard::default();
        loop {
            let term = self.cluster.replica().lead().await;
            let Some(clock) = guard.trusted_clock(&self.cluster).await else {
                continue;
            };
            let Some(reign) = LeaderTerm::begin(self.cluster.clone(), term, clock).await else {
                continue;
            };
            self.reign.send_replace(Some(reign.clone()));
            reign.rule().await;
            self.reign.send_replace(None);
        }
    }

    /// The reign under way on this node, if there is one.
    pub fn reigns(&self) -> watch::Receiver<Option<Arc<LeaderTerm>>> {
        self.reign.subscribe()
    }

    /// Answers a call that is meant for the leader, or says that this node is not it.
    pub async fn answer(&self, ask: PeerRequest, call: IncomingRequest) {
        let reign = self.reign.borrow().clone();
        match reign {
            Some(reign) => reign.answer(ask, call).await,
            None => call.decline(),
        }
    }
}
