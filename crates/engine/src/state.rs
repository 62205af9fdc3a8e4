//! Everything that a cluster remembers, and the one way in which a job is changed.

use std::sync::Arc;

use imbl::{OrdMap, OrdSet};
use quorate_model::{Calendar, JobId, Key, Name, Pool, Spec};

use crate::alerts::outbox::Outbox;
use crate::answers::Answers;
use crate::audit::AuditLog;
use crate::calendar_edits::CalendarEdits;
use crate::context::ApplyContext;
use crate::declarations::Declarations;
use crate::deleted::DeletedJobs;
use crate::events::EventLog;
use crate::jobs::indexes::{IndexEntries, Indexes};
use crate::jobs::job::{Job, stored_bytes};
use crate::runs::memory;
use crate::store::Store;
use crate::tokens::Tokens;
use crate::totals::Totals;
use crate::upkeep::Upkeep;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct State {
    /// A deleted job stays here while an attempt of it may be running, or its history is large.
    pub(crate) jobs: OrdMap<JobId, Arc<Job>>,
    /// A deleted job keeps its name until its last attempt has ended.
    pub(crate) names: OrdMap<Key, JobId>,
    /// Each pair is a parent's name and one of its children.
    pub(crate) children: OrdSet<(Key, JobId)>,
    pub(crate) last_job: JobId,
    pub(crate) indexes: Indexes,
    pub(crate) calendars: OrdMap<Key, Arc<Calendar>>,
    pub(crate) calendar_edits: CalendarEdits,
    pub(crate) pools: OrdMap<Name, Pool>,
    pub(crate) tokens: Tokens,
    pub(crate) declarations: Declarations,
    pub(crate) events: EventLog,
    pub(crate) outbox: Outbox,
    pub(crate) node_secrets: crate::alerts::NodeSecrets,
    pub(crate) deleted: DeletedJobs,
    pub(crate) audit: AuditLog,
    pub(crate) totals: Totals,
    pub(crate) answers: Answers,
    pub(crate) upkeep: Upkeep,
    pub(crate) context: ApplyContext,
}

impl State {
    pub fn store(&self) -> &Store {
        &self.context.store
    }

    /// For a driver's checkpoints, and for giving a loaded state its rows.
    pub fn store_mut(&mut self) -> &mut Store {
        &mut self.context.store
    }

    pub(crate) fn insert_job(&mut self, mut job: Job) {
        job.spec_bytes = stored_bytes(job.spec());
        if !job.has_ended() {
            self.names.insert(job.spec().key.clone(), job.id());
        }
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
        let job = Arc::make_mut(self.jobs.get_mut(&id)?);
        let before = IndexEntries::of(job);
        self.context.is_memory_scarce = memory::is_scarce(self.indexes.requested_bytes);
        job.follow_default_notify(&self.context);
        let result = change(job, &mut self.context);
        job.settle(&mut self.context);
        self.context.is_memory_scarce = false;
        job.ready_sequence = (job.live.has_ready_shard()).then(|| self.indexes.next_sequence());
        self.indexes.update(id, before, IndexEntries::of(job));
        if job.has_ended() {
            self.move_to_store(id);
        }
        Some(result)
    }

    pub(crate) fn remove_job(&mut self, id: JobId) -> Option<Job> {
        let job = Arc::unwrap_or_clone(self.jobs.remove(&id)?);
        (self.indexes).update(id, IndexEntries::of(&job), IndexEntries::default());
        Some(job)
    }

    pub(crate) fn next_job_id(&mut self) -> JobId {
        self.last_job.0 += 1;
        self.last_job
    }
}
