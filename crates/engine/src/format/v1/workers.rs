//! What a worker's coming, going and updates do to it and to its jobs.

use std::sync::Arc;

use quorate_model::{ADMIN, Name, Outcome, Profile, Span, Ticket, Time, WorkerId};
use quorate_protocol::{Caller, Update};

use super::budget::Budget;
use super::job::Job;
use super::limits;
use super::state::State;
use crate::context::ApplyContext;
use crate::workers::Loss;
use crate::{Effect, Worker};

impl State {
    pub(super) fn join(&mut self, caller: &Caller, profile: Arc<Profile>, draining: bool) {
        let id = match self.context.workers.named(&caller.worker) {
            Some(known) if !self.may_take_name(known, &profile) => return,
            Some(known) if known.has_ended(caller.incarnation) => return,
            Some(known) if known.incarnation == caller.incarnation => known.id,
            Some(known) => {
                let (id, has_ended) = (known.id, profile.succeeds(&known.profile));
                self.replace_process(id, caller.incarnation, has_ended);
                id
            }
            None if self.context.workers.len() >= limits::WORKERS => return,
            None => (self.context.workers).register(caller, profile.clone(), self.context.now),
        };
        if let Some(worker) = self.context.workers.get_mut(id) {
            // A late poll from before a drain must not seem to call it off.
            worker.draining = draining || (worker.draining && !profile.may_stop_draining());
            worker.profile = profile;
        }
        self.context.workers.version += 1;
        self.worker_heard(id);
    }

    /// A name stays with the token that first used it, for as long as that token is valid.
    fn may_take_name(&self, known: &Worker, profile: &Profile) -> bool {
        let has_lapsed = |owner: &Name| {
            let (issued, now) = (self.tokens.named(owner), self.context.now);
            **owner != *ADMIN && issued.is_none_or(|issued| issued.token.has_expired(now))
        };
        let owner = &known.profile.owner;
        profile.node || *owner == profile.owner || owner.as_ref().is_some_and(has_lapsed)
    }

    /// `has_ended` says whether the new process proves that the old one is gone.
    fn replace_process(&mut self, id: WorkerId, incarnation: u64, has_ended: bool) {
        let now = self.context.now;
        if !has_ended && let Some(worker) = self.context.workers.get_mut(id) {
            let losses = worker.orphan_claims(now);
            self.lose_attempts(id, &losses);
        }
        self.worker_left(id);
        if let Some(worker) = self.context.workers.get_mut(id) {
            worker.begin_incarnation(incarnation, now);
        }
    }

    pub(super) fn update(&mut self, update: Update) {
        let workers = &mut self.context.workers;
        let id = workers.named(&update.caller.worker).map(|worker| worker.id);
        let Some(worker) = id.and_then(|id| workers.get_mut(id)) else {
            return;
        };
        let is_current = worker.incarnation == update.caller.incarnation && !worker.left;
        if !is_current || update.sequence <= worker.sequence {
            return;
        }
        worker.sequence = update.sequence;
        // A hold that was released by hand leaves a stop with no claim, and its job may be gone.
        let reported = update.reports.iter().map(|(ticket, _)| ticket);
        for ticket in reported.chain(&update.disowned) {
            worker.stops.remove(ticket);
        }
        let id = worker.id;
        self.worker_heard(id);

        self.apply_reports(id, update.reports);
        for ticket in update.disowned {
            self.change_job(ticket.run.job, |job, context| {
                job.disown(ticket, id, context)
            });
        }
        self.apply_claims(id, update.claims);
        if update.leaving {
            self.worker_left(id);
        }
    }

    /// Each job settles once, however many of the reports are its own.
    fn apply_reports(&mut self, worker: WorkerId, mut reports: Vec<(Ticket, Outcome)>) {
        reports.sort_by_key(|(ticket, _)| *ticket);
        let mut reports = reports.into_iter().peekable();
        while let Some(id) = reports.peek().map(|(ticket, _)| ticket.run.job) {
            let mut group =
                std::iter::from_fn(|| reports.next_if(|(ticket, _)| ticket.run.job == id));
            let report = |job: &mut Job, context: &mut ApplyContext| {
                for (ticket, outcome) in group.by_ref() {
                    job.report(ticket, worker, outcome, context);
                }
            };
            self.change_job_then(id, report, Budget::evict_if_largest);
            // If the job is gone, its reports have not been read.
            group.for_each(drop);
        }
    }

    fn apply_claims(&mut self, worker: WorkerId, mut claims: Vec<Ticket>) {
        claims.sort();
        claims.dedup();
        let mut budget = limits::GRANT_BYTES;
        for group in claims.chunk_by(|a, b| a.run.job == b.run.job) {
            self.change_job(group[0].run.job, |job, context| {
                // A shard that is marked ready may have run out of grace since the job last settled.
                if job.deadline.get().is_some_and(|time| time <= context.now) {
                    job.settle(context);
                }
                for ticket in group {
                    job.claim(*ticket, worker, &mut budget, context);
                }
            });
        }
    }

    fn worker_heard(&mut self, id: WorkerId) {
        let Some(worker) = self.context.workers.get_mut(id) else {
            return;
        };
        worker.contacts += 1;
        if worker.absent_since.take().is_some() {
            let revived = worker.revive_claims();
            (self.context.effects).push(Effect::WorkerUp(worker.name.clone()));
            self.context.workers.version += 1;
            // Its lost attempts stay lost, and are now held until it reports them.
            self.change_jobs_of(&revived, |job, ticket, ()| {
                _ = job.holds.set_end(ticket, id, None)
            });
        }
    }

    /// `contacts` is the worker's count when the planner judged it silent.
    pub(super) fn worker_silent(&mut self, id: WorkerId, contacts: u64, silence: Span) {
        let now = self.context.now;
        if let Some(worker) = self.context.workers.get_mut(id)
            && worker.contacts == contacts
        {
            let losses = worker.time_out_claims(silence, now);
            self.mark_absent(id, now - silence);
            self.lose_attempts(id, &losses);
        }
    }

    fn worker_left(&mut self, id: WorkerId) {
        let now = self.context.now;
        if let Some(worker) = self.context.workers.get_mut(id) {
            let losses = worker.leave(now);
            self.mark_absent(id, now);
            self.lose_attempts(id, &losses);
        }
    }

    fn mark_absent(&mut self, id: WorkerId, since: Time) {
        if let Some(worker) = self.context.workers.get_mut(id)
            && worker.is_present()
        {
            worker.absent_since = Some(since);
            (self.context.effects).push(Effect::WorkerDown(worker.name.clone()));
            self.context.workers.version += 1;
        }
    }

    fn lose_attempts(&mut self, worker: WorkerId, losses: &[Loss]) {
        let now = self.context.now;
        self.change_jobs_of(losses, |job, ticket, until| {
            job.lose(ticket, worker, until, now)
        });
    }

    /// Works through attempts that are in the order of their tickets, settling each job once.
    fn change_jobs_of<T: Copy>(
        &mut self,
        attempts: &[(Ticket, T)],
        change: impl Fn(&mut Job, Ticket, T),
    ) {
        for group in attempts.chunk_by(|(a, _), (b, _)| a.run.job == b.run.job) {
            self.change_job(group[0].0.run.job, |job, _| {
                for &(ticket, detail) in group {
                    change(job, ticket, detail);
                }
            });
        }
    }

    pub(super) fn forget_worker_if_gone(&mut self, id: WorkerId) {
        if self.context.workers.get(id).is_some_and(Worker::is_gone) {
            self.context.workers.remove(id);
        }
    }
}
