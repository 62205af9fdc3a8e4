//! Reading the state. Lists are iterators in a stable order, from a point, so that callers can page.

use std::borrow::Cow;
use std::ops::Bound;
use std::sync::Arc;

use quorate_model::{
    Calendar, Destination, JobId, Key, Name, Run, RunId, SignIn, Span, Spec, Time, WorkerId,
};

use crate::command::request::{JobRequest, Request};
use crate::effects::TimedCause;
use crate::events::{Event, Outage};
use crate::jobs::job::Job;
use crate::jobs::runs::Runs;
use crate::metrics::gauges::Gauges;
use crate::state::State;
use crate::tokens::IssuedToken;
use crate::workers::Worker;

const MANY_LIVE_SHARDS: usize = 4000;

impl State {
    /// The time of the last command.
    pub fn now(&self) -> Time {
        self.context.now
    }

    /// This may also find a deleted job, and does while its attempts still run.
    pub fn job(&self, id: JobId) -> Option<&Job> {
        self.jobs.get(&id).map(|job| &**job)
    }

    pub fn job_named(&self, key: &Key) -> Option<&Job> {
        self.job(*self.names.get(key)?)
            .filter(|job| !job.definition.is_deleted())
    }

    /// About the memory of the unfinished runs of timers and triggers.
    pub fn requested_bytes(&self) -> u64 {
        self.indexes.requested_bytes
    }

    pub fn job_count(&self) -> usize {
        self.names.len()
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
            .filter(|job| !job.definition.is_deleted())
    }

    pub fn children_of<'a>(&'a self, parent: &Key) -> impl Iterator<Item = JobId> + use<'a> {
        let range = (!self.children.is_empty())
            .then(|| (parent.clone(), JobId(0))..=(parent.clone(), JobId(u64::MAX)));
        range
            .into_iter()
            .flat_map(|range| self.children.range(range))
            .map(|(_, id)| *id)
    }

    pub fn runs<'a>(&'a self, job: &'a Job) -> Runs<'a> {
        job.runs(self.store())
    }

    /// Of a deleted job, this finds only the runs that are still going.
    pub fn run(&self, id: RunId) -> Option<(&Job, Cow<'_, Run>)> {
        let job = self.job(id.job)?;
        let run = match job.definition.is_deleted() {
            true => Cow::Borrowed(job.live.get(id.number)?),
            false => self.runs(job).get(id.number)?,
        };
        Some((job, run))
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
        self.context.workers.get(id)
    }

    pub fn worker_named(&self, name: &str) -> Option<&Worker> {
        self.context.workers.named(name)
    }

    /// In the order of their names.
    pub fn workers(&self) -> impl Iterator<Item = &Worker> {
        self.context.workers.in_name_order()
    }

    /// The workers that a job with `placement = "every"` would get a shard for now.
    pub fn expected_workers<'a>(&'a self, spec: &'a Spec) -> impl Iterator<Item = &'a Worker> {
        self.context.workers.expected_for(spec)
    }

    /// Rises whenever a worker comes, goes or changes what it can run.
    pub fn workers_version(&self) -> u64 {
        self.context.workers.version
    }

    /// Rises whenever an attempt is to be stopped.
    pub fn stops_version(&self) -> u64 {
        self.context.workers.stops_version
    }

    /// Each job that the planner must look at, with the time to, earliest first.
    pub fn due(&self) -> impl Iterator<Item = (Time, JobId)> {
        self.indexes.due.iter().copied()
    }

    /// The same, from just after that time on.
    pub fn due_after(&self, time: Time) -> impl Iterator<Item = (Time, JobId)> {
        self.indexes
            .due
            .range((time + Span(1), JobId(0))..)
            .copied()
    }

    /// Whether applying the request takes milliseconds. Any change to a job reads all its live runs.
    pub fn is_slow_to_apply(&self, request: &Request) -> bool {
        request.is_bulk() || self.live_shards_read_by(request) >= MANY_LIVE_SHARDS
    }

    fn live_shards_read_by(&self, request: &Request) -> usize {
        let job = match request.inner() {
            Request::Batch(batch) => {
                return (batch
                    .iter()
                    .map(|each| self.live_shards_read_by(&each.request)))
                .sum();
            }
            // These are how an operator stops such a job, so they wait for nothing.
            Request::Job {
                request: JobRequest::Pause | JobRequest::Delete(_),
                ..
            } => None,
            Request::Job { job, .. } => self.job_named(job),
            Request::Cancel(run) | Request::Rerun { run, .. } => self.job(run.job),
            _ => None,
        };
        let live_shards = |job: &Job| {
            let per_run = match job.spec().shards_from {
                Some(_) => job.spec().concurrency,
                None => job.spec().shards.count(),
            };
            job.live.len() * per_run as usize
        };
        job.map_or(0, live_shards)
    }

    /// The jobs with a shard to offer that have changed since that sequence number, with their own.
    pub fn ready_since(&self, sequence: u64) -> impl Iterator<Item = (u64, JobId)> {
        self.indexes
            .ready
            .range((sequence + 1, JobId(0))..)
            .copied()
    }

    /// The events past that id which are still kept. If the first is not the next id, some were dropped.
    pub fn events_after(&self, id: u64) -> impl Iterator<Item = &Event> {
        self.events.after(id)
    }

    pub fn last_event(&self) -> u64 {
        self.events.last_id()
    }

    /// Oldest first.
    pub fn outages(&self) -> impl DoubleEndedIterator<Item = &Outage> {
        self.events.outages()
    }

    pub fn gauges(&self) -> Gauges {
        self.indexes.gauges
    }

    /// The earliest time at which something of that cause should start, and has not. It may lie ahead.
    pub fn first_unstarted(&self, cause: TimedCause) -> Option<Time> {
        let first = self.indexes.unstarted[cause as usize].get_min();
        first.map(|(time, _)| *time)
    }

    /// The destinations that have alerts, by when a message for each may next be taken.
    pub fn alerts_due(&self) -> impl Iterator<Item = &(Time, Arc<Destination>)> {
        self.outbox.ready()
    }

    /// Since when a message has not got through to a destination, and the last error.
    pub fn alert_failure(&self, destination: &Destination) -> Option<(Time, &str)> {
        self.outbox.failure(destination)
    }

    /// In the order of their names, expired ones too.
    pub fn tokens(&self) -> impl Iterator<Item = &IssuedToken> {
        self.tokens.iter()
    }

    pub fn token_with(&self, digest: &[u8; 32]) -> Option<&IssuedToken> {
        self.tokens.with_digest(digest)
    }

    pub fn has_signed_out(&self, token: &[u8; 32], sign_in: SignIn) -> bool {
        self.tokens.has_signed_out(token, sign_in)
    }

    /// How many bytes the archive holds, of those that count against its budget.
    pub fn history_bytes(&self) -> u64 {
        self.indexes.history_bytes
    }

    pub fn history_budget(&self) -> u64 {
        self.upkeep.history_budget
    }
}
