//! What a snapshot holds. The encoding has no names, so the order of fields and variants is the format.

use std::collections::BTreeMap;
use std::sync::Arc;

use quorate_model::{Calendar, Destination, Fence, JobId, Key, Name, Run, Time, Timer, WorkerId};
use serde::Deserialize;
use serde_with::As;

use super::job::Job;
use super::outbox::AlertQueue;
use super::state::State;
use super::stored::{StoredChange, StoredIssuedToken, StoredRun, StoredTimer};
use super::timers::{ByKey, Status};
use crate::alerts::rules::AlertState;
use crate::deadline::Deadline;
use crate::declarations::Declaration;
use crate::events::EventLog;
use crate::runs::holds::Holds;
use crate::timers::rate::RateWindow;
use crate::tokens::SignOuts;
use crate::{Change, Cursor, Definition, Event, IssuedToken, LiveRuns, Worker};

#[derive(Debug, Deserialize)]
#[serde(transparent)]
pub struct Record(Part);

/// Runs, timers and changes belong to the job before them.
#[derive(Debug, Deserialize)]
enum Part {
    End,
    Header(Box<Header>),
    Calendar(Key, Arc<Calendar>),
    Worker(#[serde(with = "super::profile::StoredWorker")] Worker),
    Event(Event),
    Job(Box<StoredJob>),
    LiveRun(#[serde(with = "StoredRun")] Run),
    ParkedRun(#[serde(with = "StoredRun")] Run),
    FinishedRun(#[serde(with = "As::<Arc<StoredRun>>")] Arc<Run>),
    Timer(#[serde(with = "As::<Arc<StoredTimer>>")] Arc<Timer>, Status),
    SpentTimer(#[serde(with = "As::<Arc<StoredTimer>>")] Arc<Timer>),
    Change(#[serde(with = "StoredChange")] Change),
    Token(#[serde(with = "StoredIssuedToken")] IssuedToken),
    SignOuts([u8; 32], SignOuts),
    Declaration(Key, Declaration),
    Alerts(
        #[serde(with = "As::<Arc<super::stored::StoredDestination>>")] Arc<Destination>,
        AlertQueue,
    ),
}

#[derive(Debug, Deserialize)]
struct Header {
    now: Time,
    last_job: JobId,
    last_worker: WorkerId,
    last_fence: Fence,
    _last_ready_sequence: u64,
    workers_version: u64,
    stops_version: u64,
    history_budget: u64,
    events: EventLog,
}

#[derive(Debug, Deserialize)]
struct StoredJob {
    #[serde(deserialize_with = "super::stored::read_definition")]
    definition: Definition,
    cursor: Cursor,
    live: LiveRuns,
    holds: Holds,
    parents_done: BTreeMap<Name, Time>,
    backfill: BTreeMap<Time, Name>,
    deadline: Deadline,
    _ready_sequence: Option<u64>,
    alerts: AlertState,
    runs_evicted_through: Option<Time>,
    changes_evicted_through: Option<Time>,
    rate_window: RateWindow,
}

impl StoredJob {
    fn into_job(self) -> Job {
        let mut job = Job {
            cursor: self.cursor,
            live: self.live,
            holds: self.holds,
            parents_done: self.parents_done,
            backfill: self.backfill,
            deadline: self.deadline,
            alerts: self.alerts,
            ..Job::new(self.definition)
        };
        job.history.runs_evicted_through = self.runs_evicted_through;
        job.history.changes_evicted_through = self.changes_evicted_through;
        job.timers.rate_window = self.rate_window;
        job
    }
}

/// Builds a state from records that were decoded.
#[derive(Default)]
pub struct SnapshotLoader {
    state: State,
    /// The job whose runs, timers and changes are being read.
    job: Option<Job>,
    /// That job's timers. There may be millions, and a tree is built fastest from all of them at once.
    timers: Vec<(ByKey, Status)>,
}

impl SnapshotLoader {
    /// Gives the state once its last record has come.
    pub fn add(&mut self, record: Record) -> Option<State> {
        let state = &mut self.state;
        match (record.0, &mut self.job) {
            (Part::End, _) => {
                self.finish_job();
                return Some(std::mem::take(&mut self.state));
            }
            (Part::Header(header), _) => {
                state.context.now = header.now;
                state.last_job = header.last_job;
                state.context.workers.last_id = header.last_worker;
                state.context.last_fence = header.last_fence;
                state.context.workers.version = header.workers_version;
                state.context.workers.stops_version = header.stops_version;
                state.budget.history_limit = header.history_budget;
                state.events = header.events;
            }
            (Part::Calendar(key, days), _) => drop(state.calendars.insert(key, days)),
            (Part::Worker(worker), _) => state.context.workers.insert(worker),
            (Part::Event(event), _) => state.events.load(event),
            (Part::Token(issued), _) => state.tokens.insert(issued),
            (Part::SignOuts(token, ended), _) => drop(state.tokens.sign_outs.insert(token, ended)),
            (Part::Declaration(key, known), _) => drop(state.declarations.insert(key, known)),
            (Part::Alerts(to, queue), _) => state.outbox.insert(&to, queue),
            (Part::Job(stored), _) => {
                self.finish_job();
                self.job = Some(stored.into_job());
            }
            (Part::LiveRun(run), Some(job)) => job.live.insert(run),
            (Part::ParkedRun(run), Some(job)) => job.timers.park(run),
            (Part::FinishedRun(run), Some(job)) => job.history.insert_run(run),
            (Part::Timer(timer, status), Some(_)) => self.timers.push((ByKey(timer), status)),
            (Part::SpentTimer(timer), Some(job)) => job.history.add_spent_timer(timer),
            (Part::Change(change), Some(job)) => job.history.add_change(change),
            (_, None) => {}
        }
        None
    }

    fn finish_job(&mut self) {
        if let Some(mut job) = self.job.take() {
            job.timers.load(std::mem::take(&mut self.timers));
            if !job.definition.is_deleted() {
                self.state.link_to_parents(job.id(), job.spec());
            }
            self.state.insert_job(job);
        }
    }
}
