//! A leader that has lost its quorum and does not know it yet.

use quorate_engine::{CommandKind, Decision};
use quorate_model::{Name, Span, Time};

use crate::world::{Origin, StaleLeader, World};

const TICK_INTERVAL: Span = Span(150);

impl World {
    /// As [`World::depose`], but the leader goes on planning from its stale state for a while.
    pub fn isolate_leader(&mut self, surviving: usize, followers: Vec<Name>, lasts: Span) {
        self.stale_leader = self.leader.as_mut().and_then(|leader| {
            Some(StaleLeader {
                planner: leader.planner.take()?,
                state: self.state.clone(),
                polls: std::mem::take(&mut leader.polls),
                followers,
                next: self.time,
                until: self.time + lasts,
            })
        });
        self.depose(surviving);
    }

    pub(crate) fn follows_stale_leader(&self, host: &Name) -> bool {
        self.stale_leader
            .as_ref()
            .is_some_and(|old| old.followers.contains(host))
    }

    pub(crate) fn step_stale_leader(&mut self) -> Option<Time> {
        let now = self.now();
        let mut old = self
            .stale_leader
            .take()
            .filter(|old| old.until > self.time)?;
        if old.next <= self.time {
            old.next = self.time + TICK_INTERVAL;
            let tick = old.planner.tick(&old.state, now, |_| {});
            old.planner.batch_applied();
            for (_, poll) in old.polls.extract_if(.., |_, poll| poll.until < old.next) {
                let work = old.planner.take_work(&old.state, poll.worker, now);
                self.answer_poll(&poll.host, poll.call, Ok(work));
            }
            // Raft keeps a deposed leader's entries out of the log. Firings and assignments must be
            // harmless even without that, so they are let in. `Silent` relies on it, and is not.
            if let Some(mut batch) = tick.batch
                && let CommandKind::Plan(decisions) = &mut batch.kind
            {
                decisions.retain(|decision| !matches!(decision, Decision::Silent { .. }));
                if self.has_leader() && !decisions.is_empty() {
                    self.append(batch, Origin::Nobody);
                }
            }
        }
        Some(self.stale_leader.insert(old).next)
    }
}
