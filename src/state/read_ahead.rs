//! Brings a batch's jobs into the processor's cache a few at a time. It changes no result.
//!
//! With thousands of busy jobs, each is cold when its turn comes, and work on it is mostly waiting
//! for one pointer after another. Reads of different jobs do not depend on each other, so in a tight
//! loop their waits overlap.

use std::hint::black_box;

use super::history::Tier;
use super::{Job, State};
use crate::model::{Action, JobId, Run};

const AT_ONCE: usize = 32;

pub struct ReadAhead {
    /// The last is next.
    unread: Vec<JobId>,
}

impl ReadAhead {
    /// The jobs in the order in which they will be reached.
    pub fn of(jobs: impl Iterator<Item = JobId>) -> ReadAhead {
        let mut unread: Vec<JobId> = jobs.collect();
        unread.dedup();
        unread.reverse();
        ReadAhead { unread }
    }

    pub fn reach(&mut self, id: JobId, state: &State) {
        if self.unread.last() != Some(&id) {
            return;
        }
        let next = self
            .unread
            .drain(self.unread.len().saturating_sub(AT_ONCE)..);
        let jobs: Vec<&Job> = next.filter_map(|id| state.job(id)).collect();
        // Each pass follows the pointers that the one before it has fetched.
        for job in &jobs {
            black_box((job.id, job.revision, job.cursor, job.deadline, job.deleted));
            black_box((job.live.len(), job.holds.len(), job.backfill.len()));
            black_box((
                job.timers.bytes(),
                job.timers.queued(),
                job.history.bytes(Tier::Common),
            ));
        }
        for job in &jobs {
            let spec = &job.spec;
            black_box((spec.timing.jitter, spec.grace, spec.timeout, spec.overlap));
            black_box((spec.key.name.len(), spec.notify.len(), spec.shards.count()));
            black_box(
                job.live
                    .first()
                    .map(|run| (run.due, run.shards.len(), run.stretch.is_some())),
            );
            black_box(
                job.history.shelves()[0]
                    .get_min()
                    .map(|(number, _)| *number),
            );
        }
        for job in &jobs {
            let key = &job.spec.key;
            black_box((key.namespace.bytes().next(), key.name.bytes().next()));
            black_box(matches!(*job.spec.action, Action::Http(_)));
            black_box(job.live.first().and_then(|run| run.started_at()));
            black_box(oldest(job).map(|run| (run.due, run.shards.len())));
        }
        for job in &jobs {
            black_box(oldest(job).map(|run| run.weight()));
        }
    }
}

/// The run that history is likeliest to drop next.
fn oldest(job: &Job) -> Option<&Run> {
    job.history.shelves()[0].get_min().map(|(_, run)| &**run)
}
