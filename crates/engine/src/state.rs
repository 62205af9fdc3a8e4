//! Everything that a cluster remembers, and the one way in which a job is changed.

use std::sync::Arc;

use imbl::{OrdMap, OrdSet};
use quorate_model::{Calendar, JobId, Key, Spec};

use crate::alerts::outbox::Outbox;
use crate::context::ApplyContext;
use crate::declarations::Declarations;
use crate::events::EventLog;
use crate::jobs::indexes::{IndexEntries, Indexes};
use crate::jobs::job::Job;
use crate::tokens::Tokens;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct State {
    pub(crate) jobs: OrdMap<JobId, Arc<Job>>,
    /// A deleted job keeps its name until its last attempt has ended.
    pub(crate) names: OrdMap<Key, JobId>,
    /// Each pair is a parent's name and one of its children.
    pub(crate) children: OrdSet<(Key, JobId)>,
    pub(crate) last_job: JobId,
    pub(crate) indexes: Indexes,
    pub(crate) calendars: OrdMap<Key, Arc<Calendar>>,
    pub(crate) tokens: Tokens,
    pub(crate) declarations: Declarations,
    pub(crate) events: EventLog,
    pub(crate) outbox: Outbox,
    pub(crate) context: ApplyContext,
}

impl State {
    /// An empty state with a small history, so that a test can fill it.
    pub fn with_history_budget(bytes: u64) -> State {
        let mut state = State::default();
        state.indexes.history_budget = bytes;
        state
    }

    pub(crate) fn insert_job(&mut self, job: Job) {
        self.names.insert(job.spec().key.clone(), job.id());
        self.indexes
            .update(job.id(), IndexEntries::default(), IndexEntries::of(&job));
        self.jobs.insert(job.id(), Arc::new(job));
    }

    pub(crate) fn link_to_parents(&mut self, id: JobId, spec: &Spec) {
        let links = spec.parents().iter();
        self.children
            .extend(links.map(|parent| (spec.key.sibling(parent), id)));
    }

    pub(crate) fn unlink_from_parents(&mut self, id: JobId) {
        if let Some(spec) = self.jobs.get(&id).map(|job| job.spec()) {
            for parent in spec.parents() {
                self.children.remove(&(spec.key.sibling(parent), id));
            }
        }
    }

    /// Changes one job, lets its policies settle, and brings the indexes up to date. Gives `None`
    /// if there is no such job.
    pub(crate) fn change_job<R>(
        &mut self,
        id: JobId,
        change: impl FnOnce(&mut Job, &mut ApplyContext) -> R,
    ) -> Option<R> {
        self.change_job_then(id, change, |_, _, _| {})
    }

    /// `afterwards` sees the job settled, the indexes as they were, and the job's entries in them.
    pub(crate) fn change_job_then<R>(
        &mut self,
        id: JobId,
        change: impl FnOnce(&mut Job, &mut ApplyContext) -> R,
        afterwards: fn(&mut Job, &Indexes, &IndexEntries),
    ) -> Option<R> {
        let job = Arc::make_mut(self.jobs.get_mut(&id)?);
        let before = IndexEntries::of(job);
        let result = change(job, &mut self.context);
        job.settle(&mut self.context);
        afterwards(job, &self.indexes, &before);
        job.ready_sequence = (job.live.has_ready_shard()).then(|| self.indexes.next_sequence());
        if job.can_be_dropped() {
            self.names.remove(&job.spec().key);
            self.jobs.remove(&id);
            self.indexes.update(id, before, IndexEntries::default());
        } else {
            self.indexes.update(id, before, IndexEntries::of(job));
        }
        Some(result)
    }
}
