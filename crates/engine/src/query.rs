//! Reading the state. Lists are iterators in a stable order, from a point, so that callers can page.

use std::iter::Peekable;
use std::ops::Bound;
use std::sync::Arc;

use quorate_model::{Calendar, JobId, Key, Name, Run, RunId, Spec, Time, WorkerId};

use super::{Event, Job, Outage, State, Worker};

impl State {
    /// The time of the last command.
    pub fn now(&self) -> Time {
        self.around.now
    }

    /// Also one that was deleted while its attempts still run.
    pub fn job(&self, id: JobId) -> Option<&Job> {
        self.jobs.get(id)
    }

    pub fn job_named(&self, key: &Key) -> Option<&Job> {
        self.job(*self.names.get(key)?).filter(|job| !job.deleted)
    }

    pub fn job_count(&self) -> usize {
        self.jobs.len()
    }

    /// The jobs of one namespace or of all, in the order of their keys, past `after`.
    pub fn jobs_in<'a>(
        &'a self,
        namespace: Option<&Name>,
        after: Option<&Key>,
    ) -> impl Iterator<Item = &'a Job> + use<'a> {
        let first = namespace.map(|namespace| Key::new(namespace, ""));
        let start = match (first, after) {
            (first, Some(after)) if first.as_ref() <= Some(after) => Bound::Excluded(after.clone()),
            (Some(first), _) => Bound::Included(first),
            (None, _) => Bound::Unbounded,
        };
        let namespace = namespace.cloned();
        (self.names.range((start, Bound::Unbounded)))
            .take_while(move |(key, _)| {
                namespace.as_ref().is_none_or(|only| key.namespace == *only)
            })
            .filter_map(|(_, id)| self.job(*id))
            .filter(|job| !job.deleted)
    }

    pub fn children_of<'a>(&'a self, parent: &Key) -> impl Iterator<Item = JobId> + use<'a> {
        let range = (!self.children.is_empty())
            .then(|| (parent.clone(), JobId(0))..=(parent.clone(), JobId(u64::MAX)));
        range
            .into_iter()
            .flat_map(|range| self.children.range(range))
            .map(|(_, id)| *id)
    }

    pub fn run(&self, id: RunId) -> Option<(&Job, &Run)> {
        let job = self.job(id.job)?;
        Some((job, job.run(id.number)?))
    }

    pub fn calendar(&self, key: &Key) -> Option<&Arc<Calendar>> {
        self.calendars.get(key)
    }

    pub fn calendar_of(&self, spec: &Spec) -> Option<&Arc<Calendar>> {
        self.calendar(&spec.key.sibling(spec.timing.calendar.as_ref()?))
    }

    pub fn calendars(&self) -> impl Iterator<Item = (&Key, &Arc<Calendar>)> {
        self.calendars.iter()
    }

    pub fn worker(&self, id: WorkerId) -> Option<&Worker> {
        self.around.workers.get(id)
    }

    pub fn worker_named(&self, name: &str) -> Option<&Worker> {
        self.around.workers.named(name)
    }

    /// In the order of their names.
    pub fn workers(&self) -> impl Iterator<Item = &Worker> {
        self.around
            .workers
            .by_name()
            .values()
            .filter_map(|id| self.worker(*id))
    }

    /// The workers that a job with `placement = "every"` would get a shard for now.
    pub fn expected_workers<'a>(&'a self, spec: &'a Spec) -> impl Iterator<Item = &'a Worker> {
        self.around.workers.expected_for(spec)
    }

    /// Rises whenever a worker comes, goes or changes what it can run.
    pub fn workers_version(&self) -> u64 {
        self.around.workers.version
    }

    /// Rises whenever an attempt is to be stopped.
    pub fn stops_version(&self) -> u64 {
        self.around.workers.stops_version
    }

    /// Each job that the planner must look at, with the time to, earliest first.
    pub fn due(&self) -> impl Iterator<Item = (Time, JobId)> {
        self.indexes.due.iter().copied()
    }

    /// The jobs with a shard to offer that have changed since that mark, with their own marks.
    pub fn ready_since(&self, mark: u64) -> impl Iterator<Item = (u64, JobId)> {
        self.indexes.ready.range((mark + 1, JobId(0))..).copied()
    }

    /// The events past that id which are still kept. If the first is not the next id, some were dropped.
    pub fn events_after(&self, id: u64) -> impl Iterator<Item = &Event> {
        let journal = &self.around.journal;
        let newer = usize::try_from(journal.last_id.saturating_sub(id)).unwrap_or(usize::MAX);
        (journal.events.len().saturating_sub(newer)..journal.events.len())
            .filter_map(|place| journal.events.get(place))
    }

    pub fn last_event(&self) -> u64 {
        self.around.journal.last_id
    }

    /// Oldest first.
    pub fn outages(&self) -> impl DoubleEndedIterator<Item = &Outage> {
        self.around.journal.outages.iter()
    }

    /// What history and pending timers weigh, in that order.
    pub fn weights(&self) -> (u64, u64) {
        (
            self.indexes.history_bytes.iter().sum(),
            self.indexes.timer_bytes,
        )
    }
}

impl Job {
    /// The run with that number, or the stretch that it was folded into.
    pub fn run(&self, number: u64) -> Option<&Run> {
        let kept = || {
            self.timers
                .parked()
                .get(&number)
                .or_else(|| self.history.get(number))
                .map(|run| &**run)
        };
        self.live
            .iter()
            .find(|run| run.number == number)
            .or_else(kept)
    }

    /// The runs with lower numbers, finished or not, newest first.
    pub fn runs_before(&self, number: u64) -> impl Iterator<Item = &Run> {
        let mut live: Vec<&Run> = self.live.iter().filter(|run| run.number < number).collect();
        live.sort_by_key(|run| std::cmp::Reverse(run.number));
        let kept = self.history.shelves().iter().chain([self.timers.parked()]);
        let mut sources: Vec<Peekable<Box<dyn Iterator<Item = &Run>>>> = kept
            .map(|runs| {
                Box::new(runs.range(..number).rev().map(|(_, run)| &**run))
                    as Box<dyn Iterator<Item = &Run>>
            })
            .chain([Box::new(live.into_iter()) as Box<dyn Iterator<Item = &Run>>])
            .map(Iterator::peekable)
            .collect();
        std::iter::from_fn(move || {
            let heads = sources
                .iter_mut()
                .filter_map(|source| Some((source.peek()?.number, source)));
            heads.max_by_key(|(number, _)| *number)?.1.next()
        })
    }
}
