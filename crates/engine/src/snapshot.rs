//! The state as a stream of small records, so that neither writing nor reading it holds a second copy.

use std::borrow::Cow;
use std::sync::Arc;

use quorate_model::{Calendar, Destination, Fence, JobId, Key, Run, Time, Timer, WorkerId};
use serde::{Deserialize, Serialize};

use super::declarations::Declaration;
use super::events::Journal;
use super::index::Footprint;
use super::outbox::Queue;
use super::sign_outs::SignOuts;
use super::timers::Status;
use super::{Change, Event, IssuedToken, Job, State, Worker};

/// Runs, timers and changes belong to the job before them. Variants are only ever added last.
#[derive(Debug, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Record<'a>(Part<'a>);

#[derive(Debug, Serialize, Deserialize)]
enum Part<'a> {
    End,
    Head(Box<Head>),
    Calendar(Cow<'a, Key>, Cow<'a, Calendar>),
    Worker(Cow<'a, Worker>),
    Event(Cow<'a, Event>),
    Job(Arc<Job>),
    LiveRun(Cow<'a, Run>),
    ParkedRun(Cow<'a, Run>),
    FinishedRun(Cow<'a, Run>),
    Timer(Cow<'a, Timer>, Status),
    SpentTimer(Cow<'a, Timer>),
    Change(Cow<'a, Change>),
    Token(Cow<'a, IssuedToken>),
    SignOuts([u8; 32], Cow<'a, SignOuts>),
    Declaration(Cow<'a, Key>, Cow<'a, Declaration>),
    Alerts(Arc<Destination>, Arc<Queue>),
}

#[derive(Debug, Serialize, Deserialize)]
struct Head {
    now: Time,
    last_job: JobId,
    last_worker: WorkerId,
    last_fence: Fence,
    last_mark: u64,
    workers_version: u64,
    stops_version: u64,
    history_budget: u64,
    journal: Journal,
}

impl State {
    pub fn records(&self) -> impl Iterator<Item = Record<'_>> {
        let around = &self.around;
        let head = Head {
            now: around.now,
            last_job: self.last_job,
            last_worker: around.workers.last_id,
            last_fence: around.last_fence,
            last_mark: self.indexes.last_mark,
            workers_version: around.workers.version,
            stops_version: around.workers.stops_version,
            history_budget: self.indexes.history_budget,
            journal: Journal {
                events: Default::default(),
                ..around.journal.clone()
            },
        };
        std::iter::once(Part::Head(Box::new(head)))
            .chain(
                self.calendars.iter().map(|(key, calendar)| {
                    Part::Calendar(Cow::Borrowed(key), Cow::Borrowed(calendar))
                }),
            )
            .chain(
                around
                    .workers
                    .by_id
                    .values()
                    .map(Cow::Borrowed)
                    .map(Part::Worker),
            )
            .chain(
                around
                    .journal
                    .events
                    .iter()
                    .map(Cow::Borrowed)
                    .map(Part::Event),
            )
            .chain(self.tokens().map(Cow::Borrowed).map(Part::Token))
            .chain(
                self.sign_outs
                    .iter()
                    .map(|(token, ended)| Part::SignOuts(*token, Cow::Borrowed(ended))),
            )
            .chain(self.declarations.iter().map(|(key, declaration)| {
                Part::Declaration(Cow::Borrowed(key), Cow::Borrowed(declaration))
            }))
            .chain(
                around
                    .outbox
                    .queues()
                    .map(|(to, queue)| Part::Alerts(to.clone(), queue.clone())),
            )
            .chain(self.jobs.iter().flat_map(parts_of))
            .chain([Part::End])
            .map(Record)
    }
}

fn parts_of(job: &Arc<Job>) -> impl Iterator<Item = Part<'_>> {
    let finished = job
        .history
        .shelves()
        .iter()
        .flat_map(|shelf| shelf.values());
    std::iter::once(Part::Job(job.clone()))
        .chain(job.live.iter().map(Cow::Borrowed).map(Part::LiveRun))
        .chain(
            job.timers
                .parked()
                .values()
                .map(|run| Part::ParkedRun(Cow::Borrowed(run))),
        )
        .chain(finished.map(|run| Part::FinishedRun(Cow::Borrowed(run))))
        .chain(
            job.timers
                .entries()
                .map(|(timer, status)| Part::Timer(Cow::Borrowed(timer), status)),
        )
        .chain(
            job.history
                .spent()
                .map(|timer| Part::SpentTimer(Cow::Borrowed(timer))),
        )
        .chain(
            job.history
                .changes()
                .iter()
                .map(Cow::Borrowed)
                .map(Part::Change),
        )
}

/// Builds a state from records that were decoded.
#[derive(Default)]
pub struct SnapshotLoader {
    state: State,
    job: Option<Job>,
}

impl SnapshotLoader {
    /// Gives the state once its last record has come.
    pub fn add(&mut self, record: Record<'_>) -> Option<State> {
        let around = &mut self.state.around;
        match (record.0, &mut self.job) {
            (Part::End, _) => {
                self.close_job();
                return Some(std::mem::take(&mut self.state));
            }
            (Part::Head(head), _) => {
                (around.now, around.last_fence, around.journal) =
                    (head.now, head.last_fence, head.journal);
                around.workers.last_id = head.last_worker;
                around.workers.version = head.workers_version;
                around.workers.stops_version = head.stops_version;
                self.state.last_job = head.last_job;
                self.state.indexes.last_mark = head.last_mark;
                self.state.indexes.history_budget = head.history_budget;
            }
            (Part::Calendar(key, calendar), _) => {
                self.state
                    .calendars
                    .insert(key.into_owned(), Arc::new(calendar.into_owned()));
            }
            (Part::Worker(worker), _) => around.workers.insert(worker.into_owned()),
            (Part::Token(issued), _) => self.state.tokens.insert(issued.into_owned()),
            (Part::SignOuts(token, ended), _) => {
                self.state.sign_outs.insert(token, ended.into_owned());
            }
            (Part::Declaration(key, declaration), _) => {
                self.state
                    .declarations
                    .insert(key.into_owned(), declaration.into_owned());
            }
            (Part::Alerts(to, queue), _) => around.outbox.insert(&to, Arc::unwrap_or_clone(queue)),
            (Part::Event(event), _) => around.journal.events.push_back(event.into_owned()),
            (Part::Job(job), _) => {
                self.close_job();
                self.job = Some(Arc::unwrap_or_clone(job));
            }
            (Part::LiveRun(run), Some(job)) => job.open(run.into_owned()),
            (Part::ParkedRun(run), Some(job)) => job.timers.park(run.into_owned()),
            (Part::FinishedRun(run), Some(job)) => job.history.shelve(Arc::new(run.into_owned())),
            (Part::Timer(timer, status), Some(job)) => {
                job.timers.insert(Arc::new(timer.into_owned()), status)
            }
            (Part::SpentTimer(timer), Some(job)) => {
                let shared = job
                    .timers
                    .entry(timer.key())
                    .map(|(kept, _)| kept.clone())
                    .filter(|kept| **kept == *timer);
                job.history
                    .keep_spent(shared.unwrap_or_else(|| Arc::new(timer.into_owned())));
            }
            (Part::Change(change), Some(job)) => job.history.note(change.into_owned()),
            (_, None) => {}
        }
        None
    }

    fn close_job(&mut self) {
        let Some(job) = self.job.take() else { return };
        let state = &mut self.state;
        state.names.insert(job.spec.key.clone(), job.id);
        if !job.deleted {
            state.children.extend(
                job.spec
                    .parents()
                    .iter()
                    .map(|parent| (job.spec.key.sibling(parent), job.id)),
            );
        }
        state
            .indexes
            .update(job.id, Footprint::default(), Footprint::of(&job));
        state.jobs.insert(job);
    }
}
