//! Deleted jobs, which keep their timers and history for 30 days and can be brought back.
//!
//! A delete moves no rows, so it costs the same however many timers the job has. Once nothing of
//! the job can be running, it leaves memory for a row of its own. When its time is up, its rows are
//! purged in bounded steps.

use quorate_model::{JobId, Key, Name, Time, limits};
use serde::{Deserialize, Serialize};

use crate::apply::handler_jobs::check_open_to_applications;
use crate::definition::Attribution;
use crate::history::History;
use crate::jobs::indexes::IndexEntries;
use crate::jobs::job::Job;
use crate::refusal::Refusal;
use crate::state::State;
use crate::store::key::{OWNED_TABLES, OwnerId, RowKey, Table, last_number};
use crate::store::queue::{Queue, time_of};
use crate::store::{Order, decode};
use crate::timers::table::Timers;

/// A deleted job with this much history stays in memory, where it counts against the archive's
/// budget and can be made to give way. The budget bounds how many of those there are.
const LARGE_HISTORY_BYTES: u64 = 1 << 20;
/// What a look into one of a job's tables costs, in rows.
const ROWS_PER_TABLE: usize = 10;

/// A deleted job, as a list shows it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct DeletedJob {
    pub key: Key,
    pub id: JobId,
    pub deletion: Attribution,
    pub pending_timers: u64,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct DeletedJobs {
    by_time: Queue,
    /// The job whose rows are being purged, and the key to go on from.
    purging: Option<(OwnerId, RowKey)>,
    /// The time of the last restore, and the least run number that may follow it.
    pub restored: Option<(Time, u64)>,
}

impl DeletedJob {
    fn of(job: &Job) -> Option<DeletedJob> {
        Some(DeletedJob {
            key: job.spec().key.clone(),
            id: job.id(),
            deletion: job.deletion.clone()?,
            pending_timers: job.timers.queued(),
        })
    }

    fn name_key(&self) -> RowKey {
        let name = Table::DeletedNames.key().job(&self.key);
        name.time(self.deletion.at).number(self.id.0)
    }

    fn time_key(&self) -> RowKey {
        let table = Table::PurgeQueue.of(OwnerId::NONE);
        table.time(self.deletion.at).number(self.id.0)
    }
}

impl State {
    /// The deleted jobs of one namespace or of all, by name and then oldest first, past `after`.
    pub fn deleted_jobs<'a>(
        &'a self,
        namespace: Option<&str>,
        after: Option<&DeletedJob>,
    ) -> impl Iterator<Item = DeletedJob> + use<'a> {
        let table = Table::DeletedNames.key();
        let mut range = namespace.into_iter().fold(table, RowKey::name).all();
        if let Some(after) = after {
            range = range.from(after.name_key().successor());
        }
        (self.store().scan(range, Order::Ascending)).map(|(_, value)| decode(&value))
    }

    /// The deleted jobs that had this name, newest first.
    /// The latest of that name, unless `id` says which.
    pub(crate) fn find_deleted(&self, key: &Key, id: Option<JobId>) -> Option<(DeletedJob, Job)> {
        let deleted =
            (self.deleted_named(key)).find(|deleted| id.is_none_or(|id| id == deleted.id))?;
        let job = self.read_deleted(deleted.id)?;
        Some((deleted, job))
    }

    pub fn deleted_named<'a>(&'a self, key: &Key) -> impl Iterator<Item = DeletedJob> + use<'a> {
        let range = Table::DeletedNames.key().job(key).all();
        (self.store().scan(range, Order::Descending)).map(|(_, value)| decode(&value))
    }

    /// The refusal for a name that no job has. It says so if a deleted one could be brought back.
    pub fn no_job(&self, key: &Key) -> Refusal {
        let advice = match self.deleted_named(key).next() {
            Some(_) => "; it was deleted, and `undelete` brings it back",
            None if key.name.contains('/') => "; a name has no /, so give the namespace by itself",
            None => "",
        };
        Refusal::NotFound(format!("there is no job named \"{key}\"{advice}"))
    }

    pub(crate) fn delete(&mut self, id: JobId, by: &Name) {
        let earlier = (self.job(id)).and_then(|job| self.deleted_named(&job.spec().key).next());
        let deleted = self.change_job(id, |job, context| {
            job.delete(by, context);
            // An undelete takes the latest, which must be this one even if clocks have been put back.
            if let Some((deletion, earlier)) = job.deletion.as_mut().zip(earlier) {
                deletion.at = deletion.at.max(earlier.deletion.at);
            }
            DeletedJob::of(job)
        });
        if let Some(deleted) = deleted.flatten() {
            self.list_deleted(&deleted);
        }
    }

    /// For a job that was deleted under an earlier format.
    pub(crate) fn remember_if_deleted(&mut self, job: &Job) {
        if let Some(deleted) = DeletedJob::of(job) {
            self.list_deleted(&deleted);
        }
    }

    pub(crate) fn undelete(
        &mut self,
        key: &Key,
        id: Option<JobId>,
        handlers_only: bool,
        by: &Name,
    ) -> Result<(), Refusal> {
        let Some((deleted, mut job)) = self.find_deleted(key, id) else {
            let which = id.map_or(String::new(), |id| format!(" with id {}", id.0));
            return Err(Refusal::NotFound(format!(
                "no job named \"{key}\"{which} has been deleted in the last {}",
                limits::REMEMBERED
            )));
        };
        if handlers_only {
            check_open_to_applications(job.spec(), "undelete")?;
        }
        self.check_undelete(&job)?;

        // A job that had left memory missed what the restore did to the others.
        if let Some((time, floor)) = self
            .deleted
            .restored
            .filter(|(time, _)| *time >= deleted.deletion.at)
        {
            job.live.raise_numbers(floor);
            job.history.mark_incomplete_through(time);
        }
        self.unlist_deleted(&deleted);
        self.link_to_parents(deleted.id, job.spec());
        self.remove_job(deleted.id);
        self.insert_job(job);
        self.names.insert(key.clone(), deleted.id);
        self.change_job(deleted.id, |job, context| job.undelete(by, context));
        Ok(())
    }

    fn check_undelete(&self, job: &Job) -> Result<(), Refusal> {
        let key = &job.spec().key;
        if let Some(other) = self.names.get(key).filter(|other| **other != job.id()) {
            return Err(Refusal::Conflict(match self.job_named(key) {
                Some(_) => format!(
                    "another job is named \"{key}\" now; delete it, and then undelete this one by its id, {}",
                    job.id().0
                ),
                None => format!(
                    "deleted job {} of that name still has an attempt running",
                    other.0
                ),
            }));
        }
        self.check_references(job.spec())
            .map_err(|refusal| match refusal {
                Refusal::Invalid { message, .. } => {
                    Refusal::Conflict(format!("{message}; bring that back first"))
                }
                other => other,
            })
    }

    /// Frees the name of a deleted job that has nothing running, and moves the job to the store.
    pub(crate) fn move_to_store(&mut self, id: JobId) {
        let Some(job) = self.jobs.get(&id) else {
            return;
        };
        if self.names.get(&job.spec().key) == Some(&id) {
            self.names.remove(&job.spec().key);
        }
        if job.history.bytes() < LARGE_HISTORY_BYTES
            && let Some(job) = self.remove_job(id)
        {
            self.context.store.put(&job_key(id), &job);
        }
    }

    /// A job is about to be made under the name of a deleted one whose attempts still run. It takes
    /// over that job's id, runs and holds, so that it starts no rivals of them. The deleted job goes
    /// on under a new id, with the timers and the history.
    pub(crate) fn split_from_deleted(&mut self, id: JobId) {
        let Some(deleted) = self.job(id).and_then(DeletedJob::of) else {
            return;
        };
        let new_id = self.next_job_id();
        let Some(job) = self.jobs.get_mut(&id).map(std::sync::Arc::make_mut) else {
            return;
        };
        let (mut old, before) = (job.clone(), IndexEntries::of(job));
        (job.history, job.timers) = (
            History::new(OwnerId(new_id.0)),
            Timers::new(OwnerId(new_id.0)),
        );
        // The timers of these runs stay with the deleted job, where nobody could cancel a retry.
        for run in job.live.iter().filter(|run| run.timer().is_some()) {
            job.timers.mark_unwanted(run.number);
            // Nor will that job see them end, and a recurring one must go on if it is brought back.
            if let Some(timer) = run.timer().filter(|timer| timer.recurrence.is_some()) {
                (old.timers).await_next_time(&mut self.context.store, timer, run.number);
            }
        }
        self.indexes.update(id, before, IndexEntries::of(job));

        old.definition.set_id(new_id);
        (old.live, old.holds) = (old.live.emptied(), Default::default());
        self.unlist_deleted(&deleted);
        self.list_deleted(&DeletedJob {
            id: new_id,
            ..deleted
        });
        self.insert_job(old);
        self.change_job(new_id, |_, _| {});
    }

    /// Purges the jobs that were deleted too long ago. All have gone if some of the budget is left.
    pub(crate) fn purge_deleted(&mut self, now: Time, budget: &mut usize) {
        while *budget > 0 {
            let Some((owner, from)) = self
                .deleted
                .purging
                .take()
                .or_else(|| self.begin_purge(now))
            else {
                return;
            };
            for table in OWNED_TABLES {
                let range = table.of(owner).all().from(from.clone());
                let rows = self.context.store.drain(range, budget);
                if let Some((last, _)) = rows.last().filter(|_| *budget == 0) {
                    self.deleted.purging = Some((owner, RowKey::from(&**last)));
                    return;
                }
            }
            *budget = budget.saturating_sub(ROWS_PER_TABLE * OWNED_TABLES.len());
        }
    }

    /// From here on the job cannot be brought back.
    fn begin_purge(&mut self, now: Time) -> Option<(OwnerId, RowKey)> {
        let job = (self.deleted.by_time.rows(self.store()))
            .take_while(|(key, _)| time_of(key) + limits::REMEMBERED < now)
            .filter_map(|(key, _)| self.read_deleted(JobId(last_number(&key))))
            .find(Job::has_ended)?;
        self.unlist_deleted(&DeletedJob::of(&job)?);
        self.remove_job(job.id());
        Some((job.history.owner(), OWNED_TABLES[0].key()))
    }

    fn read_deleted(&self, id: JobId) -> Option<Job> {
        (self.job(id).cloned()).or_else(|| self.store().get(&job_key(id)))
    }

    fn list_deleted(&mut self, deleted: &DeletedJob) {
        let store = &mut self.context.store;
        store.put(&deleted.name_key(), deleted);
        self.deleted.by_time.insert(store, deleted.time_key(), &());
    }

    fn unlist_deleted(&mut self, deleted: &DeletedJob) {
        let store = &mut self.context.store;
        store.remove(&deleted.name_key());
        store.remove(&job_key(deleted.id));
        self.deleted.by_time.remove(store, &deleted.time_key());
    }
}

fn job_key(id: JobId) -> RowKey {
    Table::DeletedJobs.key().number(id.0)
}
