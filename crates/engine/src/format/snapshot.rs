//! The state's memory as a stream of small records, so that neither writing nor reading it holds a
//! second copy. The driver saves the rows of the store beside them.

use std::borrow::Cow;
use std::sync::Arc;

use quorate_model::{
    Calendar, Destination, Fence, JobId, Key, Name, Namespace, Pool, Run, Time, WorkerId,
};
use serde::{Deserialize, Serialize};

use crate::alerts::{NodeSecrets, queue::AlertQueue};
use crate::answers::Answers;
use crate::audit::AuditLog;
use crate::calendar_edits::CalendarEdits;
use crate::declarations::Declaration;
use crate::deleted::DeletedJobs;
use crate::events::{Event, EventLog};
use crate::format::extensible;
use crate::jobs::job::Job;
use crate::maintenance::Windows;
use crate::rounds::Notice;
use crate::state::State;
use crate::timers::pace::Pace;
use crate::tokens::{IssuedToken, SignOuts};
use crate::totals::Totals;
use crate::upkeep::Upkeep;
use crate::workers::Worker;

/// Runs belong to the job before them. Variants are only ever added last.
#[derive(Debug, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Record<'a>(Part<'a>);

#[derive(Debug, Serialize, Deserialize)]
enum Part<'a> {
    End,
    Header(Box<Header>),
    Calendar(Cow<'a, Key>, Cow<'a, Calendar>),
    Worker(#[serde(with = "extensible")] Cow<'a, Worker>),
    Event(Cow<'a, Event>),
    Job(Arc<Job>),
    LiveRun(Cow<'a, Run>),
    Namespace(Name, #[serde(with = "extensible")] Namespace),
    Token(#[serde(with = "extensible")] Cow<'a, IssuedToken>),
    SignOuts([u8; 32], Cow<'a, SignOuts>),
    Declaration(Cow<'a, Key>, Cow<'a, Declaration>),
    Alerts(Arc<Destination>, Arc<AlertQueue>),
    Pool(Name, #[serde(with = "extensible")] Pool),
    Notice(Cow<'a, Notice>),
}

#[derive(Debug, Serialize, Deserialize)]
struct Header {
    now: Time,
    last_job: JobId,
    last_worker: WorkerId,
    last_fence: Fence,
    last_ready_sequence: u64,
    workers_version: u64,
    stops_version: u64,
    events: EventLog,
    deleted: DeletedJobs,
    audit: AuditLog,
    totals: Totals,
    upkeep: Upkeep,
    answers: Answers,
    node_secrets: NodeSecrets,
    last_triggered: Time,
    pace: Pace,
    calendar_edits: CalendarEdits,
    windows: Windows,
}

impl State {
    /// Equal states give equal records.
    pub fn records(&self) -> impl Iterator<Item = Record<'_>> {
        use Cow::Borrowed;
        let workers = &self.context.workers;
        let header = Header {
            now: self.context.now,
            last_job: self.last_job,
            last_worker: workers.last_id,
            last_fence: self.context.last_fence,
            last_ready_sequence: self.indexes.last_sequence,
            workers_version: workers.version,
            stops_version: workers.stops_version,
            events: self.events.clone(),
            deleted: self.deleted.clone(),
            audit: self.audit.clone(),
            totals: self.totals.clone(),
            upkeep: self.upkeep.clone(),
            answers: self.answers.clone(),
            node_secrets: self.node_secrets.clone(),
            last_triggered: self.context.last_triggered,
            pace: self.context.pace.clone(),
            calendar_edits: self.calendar_edits.clone(),
            windows: self.context.windows.clone(),
        };
        let calendars = (self.calendars.iter())
            .map(|(key, days)| Part::Calendar(Borrowed(key), Borrowed(days)));
        let sign_outs = (self.tokens.sign_outs.iter())
            .map(|(token, ended)| Part::SignOuts(*token, Borrowed(ended)));
        let declarations = (self.declarations.iter())
            .map(|(key, known)| Part::Declaration(Borrowed(key), Borrowed(known)));
        let alerts =
            (self.outbox.queues()).map(|(to, queue)| Part::Alerts(to.clone(), queue.clone()));
        std::iter::once(Part::Header(Box::new(header)))
            .chain(calendars)
            .chain(
                self.namespaces()
                    .map(|(name, settings)| Part::Namespace(name.clone(), settings.clone())),
            )
            .chain(workers.in_id_order().map(Borrowed).map(Part::Worker))
            .chain(self.events.iter().map(Borrowed).map(Part::Event))
            .chain(self.tokens.iter().map(Borrowed).map(Part::Token))
            .chain(sign_outs)
            .chain(declarations)
            .chain(alerts)
            .chain((self.pools()).map(|(name, pool)| Part::Pool(name.clone(), pool.clone())))
            .chain(self.context.notices.iter().map(Borrowed).map(Part::Notice))
            .chain(self.jobs.values().flat_map(parts_of))
            .chain([Part::End])
            .map(Record)
    }
}

fn parts_of(job: &Arc<Job>) -> impl Iterator<Item = Part<'_>> {
    let runs = job.live.iter().map(Cow::Borrowed).map(Part::LiveRun);
    std::iter::once(Part::Job(job.clone())).chain(runs)
}

/// Builds a state from records that were decoded. Its store is empty until the driver sets it.
#[derive(Default)]
pub struct SnapshotLoader {
    state: State,
    /// The job whose runs are being read.
    job: Option<Job>,
}

impl SnapshotLoader {
    /// Gives the state once its last record has come.
    pub fn add(&mut self, record: Record<'_>) -> Option<State> {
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
                state.indexes.last_sequence = header.last_ready_sequence;
                state.context.workers.version = header.workers_version;
                state.context.workers.stops_version = header.stops_version;
                state.events = header.events;
                state.deleted = header.deleted;
                state.audit = header.audit;
                state.totals = header.totals;
                (state.upkeep, state.answers) = (header.upkeep, header.answers);
                state.node_secrets = header.node_secrets;
                state.context.last_triggered = header.last_triggered;
                state.context.pace = header.pace;
                state.calendar_edits = header.calendar_edits;
                state.context.windows = header.windows;
            }
            (Part::Calendar(key, days), _) => {
                state
                    .calendars
                    .insert(key.into_owned(), Arc::new(days.into_owned()));
            }
            (Part::Worker(worker), _) => state.context.workers.insert(worker.into_owned()),
            (Part::Event(event), _) => state.events.load(event.into_owned()),
            (Part::Token(issued), _) => state.tokens.insert(issued.into_owned()),
            (Part::SignOuts(token, ended), _) => {
                state.tokens.sign_outs.insert(token, ended.into_owned());
            }
            (Part::Declaration(key, known), _) => {
                state
                    .declarations
                    .insert(key.into_owned(), known.into_owned());
            }
            (Part::Alerts(to, queue), _) => state.outbox.insert(&to, Arc::unwrap_or_clone(queue)),
            (Part::Job(job), _) => {
                self.finish_job();
                self.job = Some(Arc::unwrap_or_clone(job));
            }
            (Part::LiveRun(run), Some(job)) => job.live.insert(run.into_owned()),
            (Part::Namespace(name, settings), _) => {
                drop(state.context.namespaces.0.insert(name, settings))
            }
            (Part::Pool(name, pool), _) => drop(state.pools.insert(name, pool)),
            (Part::Notice(notice), _) => state.context.notices.push_back(notice.into_owned()),
            (_, None) => {}
        }
        None
    }

    fn finish_job(&mut self) {
        if let Some(job) = self.job.take() {
            if !job.definition.is_deleted() {
                self.state.link_to_parents(job.id(), job.spec());
            }
            self.state.insert_job(job);
        }
    }
}
