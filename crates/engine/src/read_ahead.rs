//! Brings a batch's jobs into the processor's cache a few at a time. It changes no result.
//!
//! With thousands of busy jobs, each is cold when its turn comes, and work on it is mostly waiting
//! for one pointer after another. Reads of different jobs do not depend on each other, so in a tight
//! loop their waits overlap.

use std::hint::black_box;
use std::sync::Arc;

use quorate_model::{Action, JobId, Run};

use super::history::Tier;
use super::{Event, EventKind, History, Job, State};

const AT_ONCE: usize = 32;

pub struct ReadAhead {
    /// The last is next.
    unread: Vec<JobId>,
    history: bool,
}

impl ReadAhead {
    /// The jobs in the order in which they will be reached.
    pub fn of(jobs: impl Iterator<Item = JobId>) -> ReadAhead {
        let mut unread: Vec<JobId> = jobs.collect();
        unread.dedup();
        unread.reverse();
        ReadAhead {
            unread,
            history: false,
        }
    }

    /// For work that finishes runs.
    pub fn with_history(self) -> ReadAhead {
        ReadAhead {
            history: true,
            ..self
        }
    }

    pub fn reach(&mut self, id: JobId, state: &State) {
        if self.unread.last() != Some(&id) {
            return;
        }
        let next = self
            .unread
            .drain(self.unread.len().saturating_sub(AT_ONCE)..);
        let jobs: Vec<&Job> = next.filter_map(|id| state.job(id)).collect();
        let histories = || jobs.iter().filter(|_| self.history).map(|job| &job.history);
        // Each pass follows the pointers that the one before it has fetched.
        for job in &jobs {
            black_box((job.id, job.revision, job.cursor, job.deadline));
            black_box((job.live.len(), job.holds.len(), job.backfill.len()));
            black_box((job.timers.bytes(), job.timers.queued()));
            black_box(job.history.bytes(Tier::Common));
        }
        for Job { spec, live, .. } in &jobs {
            black_box((spec.timing.jitter, spec.grace, spec.timeout, spec.overlap));
            black_box((spec.key.name.len(), spec.notify.len(), spec.shards.count()));
            black_box(live.first().map(|run| (run.due, run.shards.len())));
        }
        for history in histories() {
            black_box(history.oldest_ordinary());
        }
        for Job { spec, live, .. } in &jobs {
            black_box([&spec.key.namespace, &spec.key.name].map(Arc::strong_count));
            black_box(matches!(*spec.action, Action::Http(_)));
            black_box(live.first().and_then(Run::started_at));
        }
        for run in histories().filter_map(History::oldest_ordinary) {
            black_box((run.due, run.shards.len()));
        }
        for run in histories().filter_map(History::oldest_ordinary) {
            black_box(run.weight());
        }
    }
}

/// For events that are about to be dropped, and with them a count on each of their names.
pub(super) fn events<'a>(events: impl Iterator<Item = &'a Event>) {
    for event in events {
        if let EventKind::RunStarted { job, .. } | EventKind::RunFinished { job, .. } = &event.kind
        {
            black_box([&job.namespace, &job.name].map(Arc::strong_count));
        }
    }
}
