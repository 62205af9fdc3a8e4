//! One stretch of leadership: the loop that turns the planner's decisions into log entries.

use std::collections::HashMap;
use std::pin::pin;
use std::sync::Arc;

use futures_util::FutureExt;
use futures_util::future::{Fuse, FusedFuture};
use parking_lot::Mutex;
use quorate_engine::{Command, CommandKind, Reply, Request, State};
use quorate_model::{Name, WorkerId};
use quorate_planner::{Now, Planner};
use quorate_raft::{Term, WriteError};
use tokio::sync::{Notify, oneshot};
use tokio_util::sync::CancellationToken;
use tracing::warn;

use super::clock::{Clock, Comparison, compare};
use crate::server::cluster::Cluster;

const ROUNDS: std::time::Duration = std::time::Duration::from_secs(2);

pub struct LeaderTerm {
    pub cluster: Cluster,
    pub term: Term<crate::server::cluster::StateMachine>,
    clock: Clock,
    desk: Mutex<Desk>,
    /// The planner has learnt something that the state does not show.
    pub(super) news: Notify,
    pub over: CancellationToken,
}

/// The planner, and the polls that wait on it.
pub(super) struct Desk {
    pub planner: Planner,
    /// A worker's newest poll. An older one may be on a dead connection, and gets no offers.
    pub polls: HashMap<WorkerId, oneshot::Sender<()>>,
}

impl LeaderTerm {
    pub(super) async fn begin(
        cluster: Cluster,
        term: Term<crate::server::cluster::StateMachine>,
        clock: Clock,
    ) -> Option<Arc<LeaderTerm>> {
        let step = CommandKind::Begin {
            leader: cluster.name().into(),
        };
        let now = clock.now()?.wall;
        cluster
            .commit(&term, &Command { now, kind: step })
            .await
            .ok()?;
        let desk = Mutex::new(Desk {
            planner: Planner::new(clock.now()?),
            polls: HashMap::new(),
        });
        Some(Arc::new(LeaderTerm {
            cluster,
            term,
            clock,
            desk,
            news: Notify::new(),
            over: CancellationToken::new(),
        }))
    }

    /// Returns when the term ends or the clock goes wrong.
    pub(super) async fn rule(&self) {
        tokio::select! {
            _ = self.plan() => {}
            () = self.make_rounds() => {}
            () = self.term.ended() => {}
            () = self.over.cancelled() => {}
        }
        self.over.cancel();
    }

    /// Returns if the clock has drifted away from the majority's, which shows as no jump.
    async fn make_rounds(&self) {
        loop {
            tokio::time::sleep(ROUNDS).await;
            if matches!(compare(&self.cluster).await, Comparison::Outvoted(_)) {
                return;
            }
            // A node that was removed must not be waited for by `placement = "every"`.
            let members = self.cluster.replica().status().members;
            let removed: Vec<Name> = self.cluster.peek(|state| {
                let gone = state
                    .workers()
                    .filter(|worker| worker.profile.node && worker.is_gone());
                let names = gone.map(|worker| worker.name.clone());
                names
                    .filter(|name| members.iter().all(|member| member.name != **name))
                    .collect()
            });
            for name in removed {
                let (by, request) = (self.cluster.name().into(), Request::ForgetWorker(name));
                self.write(CommandKind::Request { by, request }).await.ok();
            }
        }
    }

    async fn plan(&self) -> Result<(), WriteError> {
        let mut applied = self.cluster.changes();
        // One batch at a time, since each is planned from the state that the last one left.
        let mut batch = pin!(Fuse::terminated());
        loop {
            applied.mark_unchanged();
            let free = batch.is_terminated();
            let (command, idle) = self.at_desk(|desk, state, now| {
                for worker in desk.planner.offer(state, now) {
                    desk.polls.remove(&worker).map(|poll| poll.send(()));
                }
                let decisions = free.then(|| desk.planner.decide(state, now)).flatten();
                let idle = desk
                    .planner
                    .idle_for(state, now, !free || decisions.is_some());
                (
                    decisions.map(|decisions| Command {
                        now: now.wall,
                        kind: CommandKind::Plan(decisions),
                    }),
                    idle,
                )
            })?;
            if let Some(command) = command {
                batch.set(async move { self.cluster.commit(&self.term, &command).await }.fuse());
            }
            tokio::select! {
                written = &mut batch => drop(written?),
                _ = applied.changed() => {}
                () = self.news.notified() => {}
                () = tokio::time::sleep(idle.duration()) => {}
            }
        }
    }

    /// The clock is read under the lock, so that the planner never sees time run backwards.
    pub(super) fn at_desk<R>(
        &self,
        work: impl FnOnce(&mut Desk, &State, Now) -> R,
    ) -> Result<R, WriteError> {
        let mut desk = self.desk.lock();
        self.cluster
            .peek(|state| Ok(work(&mut desk, state, self.now()?)))
    }

    pub(super) async fn write(&self, step: CommandKind) -> Result<Reply, WriteError> {
        let now = self.now()?.wall;
        self.cluster
            .commit(&self.term, &Command { now, kind: step })
            .await
    }

    fn now(&self) -> Result<Now, WriteError> {
        if self.over.is_cancelled() {
            return Err(WriteError::NotLeader);
        }
        self.clock.now().ok_or_else(|| {
            warn!(
                "this node's clock has jumped; checking it against the others before firing more"
            );
            self.over.cancel();
            WriteError::NotLeader
        })
    }
}
