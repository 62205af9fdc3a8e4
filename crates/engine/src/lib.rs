//! The replicated state: every job, run, timer and worker, and the commands that change them.
//!
//! [`State::apply`] is a function of the state and the command alone. It reads no clock, zone table
//! or random source, never evaluates a trigger, and cannot panic on input. A repeated or stale
//! command changes nothing.
//!
//! Every change to a job goes through [`State::change`], which then lets the job's policies settle
//! and brings the indexes up to date. The maps are persistent, so a clone costs next to nothing:
//! snapshots and long reads work on one while firing goes on.

mod alerts;
mod attempts;
mod command;
mod counters;
mod cursor;
mod declarations;
mod edit;
mod events;
mod gauges;
mod history;
mod index;
mod invariants;
mod job;
mod jobs;
mod lanes;
mod orders;
mod outbox;
mod peer;
mod query;
mod read_ahead;
mod repair;
mod restore;
mod sign_outs;
mod snapshot;
mod timer_runs;
mod timers;
mod tokens;
mod workers;

use std::sync::Arc;

pub use command::*;
pub use counters::{Counters, Histogram, TimedCause};
pub use cursor::{Cursor, LOOKAHEAD, Upcoming};
pub use declarations::{Declare, DeclareResult};
use events::Journal;
pub use events::{Event, EventKind, Outage};
pub use gauges::Gauges;
pub use history::{Change, ChangeKind, History};
use imbl::{OrdMap, OrdSet};
use index::{Footprint, Indexes};
pub use job::{Attribution, HeldAttempt, Job};
pub use outbox::{AlertMessage, DeliveryReport};
pub use peer::{ExecutorNotice, ExecutorResult, PeerRequest};
use quorate_model::{Calendar, Fence, JobId, Key, Time, WorkerId};
pub use read_ahead::ReadAhead;
pub use snapshot::{Record, SnapshotLoader};
pub use timers::{TimerView, Timers};
pub use tokens::IssuedToken;
pub use workers::{Claim, Worker};

/// The version of the stored format.
pub const FORMAT: u16 = 1;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct State {
    jobs: jobs::Jobs,
    /// A deleted job keeps its name until its last attempt has ended.
    names: OrdMap<Key, JobId>,
    /// Parent, then child.
    children: OrdSet<(Key, JobId)>,
    calendars: OrdMap<Key, Arc<Calendar>>,
    tokens: tokens::Tokens,
    /// By the digest of their token.
    sign_outs: OrdMap<[u8; 32], sign_outs::SignOuts>,
    declarations: OrdMap<Key, declarations::Declaration>,
    last_job: JobId,
    indexes: Indexes,
    around: Surroundings,
}

/// What a change to one job may touch outside that job.
#[derive(Clone, Debug, Default, PartialEq)]
struct Surroundings {
    /// The time of the command being applied, or of the last one.
    now: Time,
    workers: workers::Workers,
    last_fence: Fence,
    journal: Journal,
    outbox: outbox::Outbox,
    /// Runs whose jobs' children have yet to be told. Empty between commands.
    succeeded: Vec<(Key, Time)>,
    /// Of the command being applied. Empty between commands.
    counters: Counters,
}

impl State {
    pub fn apply(&mut self, command: Command) -> Reply {
        self.apply_and_tally(command).0
    }

    pub fn apply_and_tally(&mut self, command: Command) -> (Reply, Counters) {
        let before = std::mem::replace(&mut self.around.now, command.now);
        let reply = match command.step {
            CommandKind::Begin { leader } => {
                self.around.journal.begin(before, command.now, leader);
                self.around.outbox.begin(command.now);
                Reply::Done
            }
            CommandKind::Plan(decisions) => {
                self.plan(&decisions);
                Reply::Done
            }
            CommandKind::Join {
                caller,
                profile,
                draining,
            } => Reply::Worker(self.join(&caller, profile, draining).map(|()| Vec::new())),
            CommandKind::Update(update) => Reply::Worker(self.update(update)),
            CommandKind::Request { by, request } => Reply::Request(self.request(&by, request)),
        };
        self.tell_children();
        self.trim_history();
        self.around.journal.trim();
        self.around.outbox.forget_idle(command.now);
        (reply, std::mem::take(&mut self.around.counters))
    }

    fn plan(&mut self, decisions: &[Decision]) {
        let mut ahead = ReadAhead::of(decisions.iter().filter_map(Decision::job));
        // A job with a thousand decisions in a row settles once.
        for group in decisions.chunk_by(|a, b| a.job().is_some() && a.job() == b.job()) {
            match group {
                [
                    Decision::Silent {
                        worker,
                        contacts,
                        silence,
                    },
                ] => self.silent(*worker, *contacts, *silence),
                [Decision::Forget(worker)] => self.forget_if_gone(*worker),
                _ => {
                    if let Some(id) = group.first().and_then(Decision::job) {
                        ahead.reach(id, self);
                        self.change(id, |job, around| {
                            group.iter().for_each(|each| job.decide(each, around))
                        });
                    }
                }
            }
        }
    }

    fn forget_if_gone(&mut self, id: WorkerId) {
        if self.worker(id).is_some_and(Worker::is_gone) {
            self.around.workers.remove(id);
        }
    }

    /// Changes one job, and lets its policies settle. `None` if there is no such job.
    fn change<R>(
        &mut self,
        id: JobId,
        work: impl FnOnce(&mut Job, &mut Surroundings) -> R,
    ) -> Option<R> {
        self.change_then(id, work, |_, _, _| {})
    }

    /// `afterwards` sees the job settled, the indexes as they were, and the job's part of them.
    fn change_then<R>(
        &mut self,
        id: JobId,
        work: impl FnOnce(&mut Job, &mut Surroundings) -> R,
        afterwards: fn(&mut Job, &Indexes, &Footprint),
    ) -> Option<R> {
        let job = self.jobs.get_mut(id)?;
        let before = Footprint::of(job);
        let result = work(job, &mut self.around);
        job.settle(&mut self.around);
        afterwards(job, &self.indexes, &before);
        job.ready_mark = job.has_ready_shard().then(|| self.indexes.next_mark());
        if job.is_spent() {
            self.names.remove(&job.spec.key);
            self.jobs.remove(id);
            self.indexes.update(id, before, Footprint::default());
        } else {
            self.indexes.update(id, before, Footprint::of(job));
        }
        Some(result)
    }

    /// A queue and not recursion, so that a long chain of jobs cannot overflow the stack.
    fn tell_children(&mut self) {
        while !self.around.succeeded.is_empty() {
            for (parent, due) in std::mem::take(&mut self.around.succeeded) {
                let children: Vec<JobId> = self.children_of(&parent).collect();
                for child in children {
                    self.change(child, |job, around| {
                        job.parent_succeeded(&parent.name, due, around)
                    });
                }
            }
        }
    }
}
