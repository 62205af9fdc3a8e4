//! Carries notices from parents to children, in steps of bounded work.

use std::collections::BTreeMap;

use quorate_model::{JobId, Key, RunState, Time, limits};

use super::review::Review;
use super::{Notice, Pairing};
use crate::jobs::runs::RunFilter;
use crate::state::State;
use crate::store::Order;

impl State {
    /// Ends every command. It is a queue and not recursion, so that a long chain of jobs cannot
    /// overflow the stack, and what is left over goes on with the next command.
    pub(crate) fn advance_rounds(&mut self) {
        let mut budget = limits::NOTICES_PER_STEP;
        if self.children.is_empty() {
            self.context.notices.clear();
        }
        loop {
            let by_child = self.take_notices(&mut budget);
            let is_settled = by_child.is_empty();
            for (child, notices) in by_child {
                self.review_rounds(child, false, |review| {
                    notices
                        .into_iter()
                        .for_each(|notice| review.receive(notice))
                });
            }
            if !is_settled {
                continue;
            }
            if self.context.reviews.is_empty() {
                break;
            }
            for child in std::mem::take(&mut self.context.reviews) {
                self.review_rounds(child, true, |_| {});
            }
            // Each of those has asked to be woken for what it had no room to close.
            if self.context.round_shards >= limits::ROUND_SHARDS_PER_STEP {
                self.context.reviews.clear();
            }
        }
        self.context.round_shards = 0;
    }

    fn take_notices(&mut self, budget: &mut usize) -> BTreeMap<JobId, Vec<Notice>> {
        let mut by_child = BTreeMap::<JobId, Vec<Notice>>::new();
        while *budget > 0
            && let Some(notice) = self.context.notices.pop_front()
        {
            let parent = (self.job(notice.parent)).filter(|job| !job.definition.is_deleted());
            for child in parent
                .into_iter()
                .flat_map(|job| self.children_of(&job.spec().key))
            {
                by_child.entry(child).or_default().push(notice.clone());
                *budget = budget.saturating_sub(1);
            }
        }
        by_child
    }

    pub(crate) fn pair(&mut self, child: JobId, revision: u64, first: u64, pairings: &[Pairing]) {
        if (self.job(child)).is_some_and(|job| job.definition.revision() == revision) {
            self.review_rounds(child, false, |review| review.pair(first, pairings));
        }
    }

    /// For an upgrade: the parent had succeeded at that due time since the child last ran.
    pub(crate) fn resume_join(&mut self, child: JobId, parent: &Key, due: Time) {
        let Some(parent) = self.job_named(parent) else {
            return;
        };
        let successes = RunFilter {
            states: vec![RunState::Succeeded],
            ..RunFilter::between(due, due)
        };
        let run = self
            .runs(parent)
            .by_due(successes, Order::Descending)
            .next();
        let (number, round) = match run {
            Some(run) => (run.number, run.round(parent.id())),
            None => (0, quorate_model::Round::at(due)),
        };
        let notice = Notice {
            run: Some(number),
            ended: Some(RunState::Succeeded),
            ..Notice::opened(parent.id(), round, false)
        };
        self.review_rounds(child, false, |review| review.receive(notice));
    }

    pub(super) fn review_rounds<R>(
        &mut self,
        child: JobId,
        is_settled: bool,
        work: impl FnOnce(&mut Review) -> R,
    ) -> Option<R> {
        let job = self.job(child).filter(|job| !job.definition.is_deleted())?;
        let mut review = Review::new(self, job, is_settled);
        let result = work(&mut review);
        let (rounds, closings, shards) = review.finish();
        self.context.round_shards = shards;
        self.change_job(child, |job, context| {
            job.close_rounds(rounds, closings, context)
        });
        Some(result)
    }
}
