//! A leader that has lost its quorum and does not know it yet.

use std::collections::BTreeMap;

use quorate_engine::{CommandKind, Decision, State};
use quorate_model::{Name, Span, Time, WorkerId};
use quorate_planner::Planner;

use super::leader::{OpenPoll, Origin};
use super::{Body, World};

const PACE: Span = Span(150);

pub(super) struct Lingering {
    planner: Planner,
    /// As it was when the quorum was lost.
    state: State,
    /// Their quorum checks had passed by then, so it still answers them.
    polls: BTreeMap<WorkerId, OpenPoll>,
    /// They still send to it, and it can no longer answer.
    misled: Vec<Name>,
    next: Time,
    until: Time,
}

impl World {
    /// As [`World::depose`], but the leader goes on planning from its stale state for a while.
    pub fn strand(&mut self, surviving: usize, misled: Vec<Name>, lingers: Span) {
        self.lingering = self.leader.as_mut().and_then(|leader| {
            Some(Lingering {
                planner: leader.planner.take()?,
                state: self.state.clone(),
                polls: std::mem::take(&mut leader.polls),
                misled,
                next: self.time,
                until: self.time + lingers,
            })
        });
        self.depose(surviving);
    }

    pub(super) fn is_misled(&self, host: &Name) -> bool {
        self.lingering
            .as_ref()
            .is_some_and(|old| old.misled.contains(host))
    }

    pub(super) fn step_lingering(&mut self) -> Option<Time> {
        let now = self.now();
        let mut old = self.lingering.take().filter(|old| old.until > self.time)?;
        if old.next <= self.time {
            old.next = self.time + PACE;
            old.planner.offer(&old.state, now);
            for (worker, poll) in old.polls.extract_if(.., |_, poll| poll.until < old.next) {
                let work = old.planner.take_work(&old.state, worker, now);
                self.send(&poll.host, poll.call, Body::Polled(Some(Ok(work))));
            }
            // Raft keeps a deposed leader's entries out of the log. Firings and assignments must be
            // harmless even without that; a verdict on silence rests on it.
            let mut decisions = old.planner.decide(&old.state, now).unwrap_or_default();
            decisions.retain(|decision| !matches!(decision, Decision::Silent { .. }));
            if self.has_leader() && !decisions.is_empty() {
                self.propose(CommandKind::Plan(decisions), Origin::Nobody);
            }
        }
        Some(self.lingering.insert(old).next)
    }
}
