//! Brings a batch's jobs into the processor's cache a few at a time. It changes no result.
//!
//! With thousands of busy jobs, each is cold when its turn comes, and work on it is mostly waiting
//! for one pointer after another. Different jobs do not depend on each other, so their waits can
//! overlap.

use quorate_model::{Action, JobId};
use smallvec::SmallVec;

use super::job::Job;
use crate::history::blocks::Blocks;
use crate::prefetch::prefetch;
use crate::state::State;

const AT_ONCE: usize = 16;

pub struct ReadAhead {
    /// The last is next.
    unread: Vec<JobId>,
}

impl ReadAhead {
    /// The jobs in the order in which they will be reached.
    pub fn of(jobs: impl DoubleEndedIterator<Item = JobId>) -> ReadAhead {
        let mut unread = Vec::from_iter(jobs.rev());
        unread.dedup();
        ReadAhead { unread }
    }

    /// Call this before the work on each job.
    pub fn reach(&mut self, id: JobId, state: &State) {
        if self.unread.last() != Some(&id) {
            return;
        }
        let next = (self.unread).drain(self.unread.len().saturating_sub(AT_ONCE)..);
        let jobs: SmallVec<[&Job; AT_ONCE]> = (next.rev())
            .filter_map(|id| state.job(id))
            .inspect(|job| prefetch(*job))
            .collect();
        // Each pass follows the pointers that the one before it has fetched.
        for job in &jobs {
            prefetch(&**job.spec());
            job.live.iter().take(1).for_each(prefetch);
            let ends = job.history.blocks().filter_map(Blocks::open_end);
            ends.for_each(prefetch);
        }
        for job in &jobs {
            let spec = job.spec();
            prefetch(&*spec.action);
            for name in [&spec.key.namespace, &spec.key.name, &spec.timing.timezone] {
                prefetch(&**name);
            }
            let shard = job.live.iter().next().and_then(|run| run.shards.first());
            shard.and_then(|shard| shard.attempts.last()).map(prefetch);
        }
        for job in &jobs {
            if let Action::Http(http) = &*job.spec().action {
                http.url.as_bytes().first().map(prefetch);
            }
        }
    }
}
