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
            let reviews = std::mem::take(&mut self.context.reviews).into_iter();
            let mut by_child = BTreeMap::from_iter(reviews.map(|child| (child, Vec::new())));
            while budget > 0
                && let Some(notice) = self.context.notices.pop_front()
            {
                let parent = self
                    .job(notice.parent)
                    .filter(|job| !job.definition.is_deleted());
                for child in parent
                    .into_iter()
                    .flat_map(|job| self.children_of(&job.spec().key))
                {
                    by_child.entry(child).or_default().push(notice.clone());
                    budget = budget.saturating_sub(1);
                }
            }
            if by_child.is_empty() {
                return;
            }
            for (child, notices) in by_child {
                self.review_rounds(child, |review| {
                    notices
                        .into_iter()
                        .for_each(|notice| review.receive(notice))
                });
            }
        }
    }

    pub(crate) fn pair(&mut self, child: JobId, revision: u64, first: u64, pairings: &[Pairing]) {
        if (self.job(child)).is_some_and(|job| job.definition.revision() == revision) {
            self.review_rounds(child, |review| review.pair(first, pairings));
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
        self.review_rounds(child, |review| review.receive(notice));
    }

    pub(super) fn review_rounds<R>(
        &mut self,
        child: JobId,
        work: impl FnOnce(&mut Review) -> R,
    ) -> Option<R> {
        let job = self.job(child).filter(|job| !job.definition.is_deleted())?;
        let mut review = Review::new(self, job);
        let result = work(&mut review);
        let (rounds, closings) = review.finish();
        self.change_job(child, |job, context| {
            job.close_rounds(rounds, closings, context)
        });
        Some(result)
    }
}
