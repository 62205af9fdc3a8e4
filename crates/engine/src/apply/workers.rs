//! What a worker's coming, going and updates do to it and to its jobs.
//!
//! | The worker | Its running attempts |
//! |---|---|
//! | is down | go on, but its HTTP calls hold up no due time |
//! | is silent past an attempt's lease | are lost, and held until the worker must have ended them |
//! | is heard from again | stay lost, and are held until it reports them |
//! | leaves, or restarts on the same data folder | are lost, and need no hold |
//! | is a node, is down, and has been removed | are lost, and need no hold |
//! | loses its name to a process elsewhere | are lost, and held in full |

use std::sync::Arc;

use quorate_model::{ADMIN, Name, Outcome, Profile, Span, Ticket, Time, WorkerId, limits};
use quorate_protocol::{Caller, Grant, Update, WorkerRejection};

use crate::audit::Target;
use crate::context::ApplyContext;
use crate::effects::Effect;
use crate::jobs::job::Job;
use crate::jobs::read_ahead::ReadAhead;
use crate::refusal::Refusal;
use crate::state::State;
use crate::workers::{Loss, Worker};

impl State {
    /// A name stays with the token that first used it, for as long as that token is valid.
    pub fn may_take_name(&self, known: &Worker, profile: &Profile) -> bool {
        let has_lapsed = |owner: &Name| {
            let issued = self.tokens.named(owner);
            **owner != *ADMIN && issued.is_none_or(|issued| issued.token.has_expired(self.now()))
        };
        let owner = &known.profile.owner;
        profile.node || *owner == profile.owner || owner.as_ref().is_some_and(has_lapsed)
    }

    pub(super) fn join(
        &mut self,
        caller: &Caller,
        profile: Arc<Profile>,
        draining: bool,
    ) -> Result<(), WorkerRejection> {
        let now = self.now();
        if profile.handlers.len() > limits::FEW_HANDLERS {
            let others = self.workers().filter(|other| other.name != caller.worker);
            let handlers: usize = others.map(|other| other.profile.handlers.len()).sum();
            let is_known = (self.worker_named(&caller.worker))
                .is_some_and(|known| known.profile.handlers.len() >= profile.handlers.len());
            if !is_known && handlers + profile.handlers.len() > limits::ALL_HANDLERS {
                return Err(WorkerRejection::Full);
            }
        }
        let id = match self.worker_named(&caller.worker) {
            Some(known) if !self.may_take_name(known, &profile) => {
                return Err(WorkerRejection::NotYours);
            }
            Some(known) if known.has_ended(caller.incarnation) => {
                return Err(WorkerRejection::Replaced);
            }
            Some(known) if known.incarnation == caller.incarnation => known.id,
            // A poll that was long on its way must not cost a later process its attempts.
            Some(known) if known.is_present() && profile.precedes(&known.profile) => {
                return Err(WorkerRejection::NameTaken);
            }
            Some(known) => {
                let (id, follows) = (known.id, profile.succeeds(&known.profile));
                self.replace_process(id, caller.incarnation, follows);
                id
            }
            None if self.context.workers.len() >= limits::WORKERS => {
                return Err(WorkerRejection::Full);
            }
            None => {
                if profile.node {
                    let name = &caller.worker;
                    self.record_audit(name, "joined", Target::Node(name.clone()), None);
                }
                self.context.workers.register(caller, profile.clone(), now)
            }
        };
        if let Some(worker) = self.context.workers.get_mut(id) {
            // A late poll from before a drain must not seem to call it off.
            worker.draining = draining || (worker.draining && !profile.may_stop_draining());
            worker.profile = profile;
        }
        self.context.workers.version += 1;
        self.worker_heard(id);
        Ok(())
    }

    /// `has_ended` says whether the new process proves that the old one is gone.
    fn replace_process(&mut self, id: WorkerId, incarnation: u64, has_ended: bool) {
        let now = self.now();
        if !has_ended && let Some(worker) = self.context.workers.get_mut(id) {
            let losses = worker.orphan_claims(now);
            self.lose_attempts(id, &losses);
        }
        self.worker_left(id);
        if let Some(worker) = self.context.workers.get_mut(id) {
            worker.begin_incarnation(incarnation, now);
        }
    }

    pub(super) fn update(&mut self, update: Update) -> Result<Vec<Grant>, WorkerRejection> {
        let Update {
            caller,
            sequence,
            reports,
            disowned,
            claims,
            leaving,
        } = update;
        let id = self.worker_named(&caller.worker).map(|worker| worker.id);
        let worker = (id.and_then(|id| self.context.workers.get_mut(id)))
            .filter(|worker| worker.incarnation == caller.incarnation)
            .ok_or(WorkerRejection::Replaced)?;
        if worker.left {
            return Ok(Vec::new());
        }
        // A late copy could claim what its worker has since given up waiting for. Nor may it be
        // answered with no grants, which would deny any that the first copy got.
        if sequence <= worker.sequence {
            return Err(WorkerRejection::Repeated);
        }
        worker.sequence = sequence;
        // A hold that was released by hand leaves a stop with no claim, and its job may be gone.
        for ticket in reports.iter().map(|(ticket, _)| ticket).chain(&disowned) {
            worker.stops.remove(ticket);
        }
        let id = worker.id;
        self.worker_heard(id);

        // Results come first, since each may clear the way for one of the claims.
        self.apply_reports(id, reports);
        for ticket in disowned {
            self.change_job(ticket.run.job, |job, context| {
                job.disown(ticket, id, context)
            });
        }
        let grants = self.apply_claims(id, claims);
        if leaving {
            self.worker_left(id);
        }
        Ok(grants)
    }

    /// Each job settles once, however many of the reports are its own.
    fn apply_reports(&mut self, worker: WorkerId, mut reports: Vec<(Ticket, Outcome)>) {
        reports.sort_by_key(|(ticket, _)| *ticket);
        let mut ahead = ReadAhead::of(reports.iter().map(|(ticket, _)| ticket.run.job));
        let mut reports = reports.into_iter().peekable();
        while let Some(id) = reports.peek().map(|(ticket, _)| ticket.run.job) {
            ahead.reach(id, self);
            let mut group =
                std::iter::from_fn(|| reports.next_if(|(ticket, _)| ticket.run.job == id));
            let feeds = (!self.children.is_empty())
                .then(|| self.fed_by(self.job(id)?))
                .flatten();
            let report = |job: &mut Job, context: &mut ApplyContext| {
                for (ticket, outcome) in group.by_ref() {
                    job.report(ticket, worker, outcome, feeds.as_ref(), context);
                }
            };
            self.change_job(id, report);
            // If the job is gone, its reports have not been read.
            group.for_each(drop);
        }
    }

    fn apply_claims(&mut self, worker: WorkerId, mut claims: Vec<Ticket>) -> Vec<Grant> {
        claims.sort();
        claims.dedup();
        let (mut grants, mut budget) = (Vec::with_capacity(claims.len()), limits::GRANT_BYTES);
        let mut ahead = ReadAhead::of(claims.iter().map(|ticket| ticket.run.job));
        for group in claims.chunk_by(|a, b| a.run.job == b.run.job) {
            let id = group[0].run.job;
            ahead.reach(id, self);
            let has_quotas = !self.pools.is_empty() || !self.context.namespaces.0.is_empty();
            // A lock is a pool that nobody has defined.
            let job = (self.job(id)).filter(|job| has_quotas || job.spec().pool.is_some());
            let mut room = job.map_or(u32::MAX, |job| self.room_for(job.spec()));
            let has_children = !self.children.is_empty()
                && (self.job(id))
                    .is_some_and(|job| self.children_of(&job.spec().key).next().is_some());
            self.change_job(id, |job, context| {
                // A shard that is marked ready may have run out of grace since the job last settled.
                if job
                    .deadline()
                    .is_some_and(|deadline| deadline <= context.now)
                {
                    job.settle(context);
                }
                for ticket in group {
                    let grant = job.claim(*ticket, worker, &mut budget, &mut room, context);
                    grants.extend(grant.map(|grant| Grant {
                        has_children,
                        ..grant
                    }));
                }
            });
        }
        grants
    }

    fn worker_heard(&mut self, id: WorkerId) {
        let Some(worker) = self.context.workers.get_mut(id) else {
            return;
        };
        worker.contacts += 1;
        if worker.absent_since.take().is_none() {
            return;
        }
        let revived = worker.revive_claims();
        self.context
            .effects
            .push(Effect::WorkerUp(worker.name.clone()));
        self.context.workers.version += 1;
        self.change_jobs_of(&revived, |job, ticket, (), _| {
            job.hold_until_reported(ticket, id)
        });
        self.settle_jobs_of(id);
    }

    /// `contacts` is the worker's count when the planner judged it silent.
    pub(super) fn worker_silent(&mut self, id: WorkerId, contacts: u64, silence: Span) {
        let now = self.now();
        if let Some(worker) = self.context.workers.get_mut(id)
            && worker.contacts == contacts
        {
            let (losses, was_present) = (worker.time_out_claims(silence, now), worker.is_present());
            self.mark_absent(id, now - silence);
            self.lose_attempts(id, &losses);
            if was_present {
                self.settle_jobs_of(id);
            }
        }
    }

    /// Whether a worker is up bears on what waits for its attempts.
    fn settle_jobs_of(&mut self, id: WorkerId) {
        self.change_jobs_of(&self.attempts_of(id), |_, _, (), _| {});
    }

    fn attempts_of(&self, id: WorkerId) -> Vec<(Ticket, ())> {
        let tickets = self
            .worker(id)
            .into_iter()
            .flat_map(|worker| worker.claims.keys());
        tickets.map(|ticket| (*ticket, ())).collect()
    }

    pub(super) fn worker_left(&mut self, id: WorkerId) {
        let now = self.now();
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
            self.context
                .effects
                .push(Effect::WorkerDown(worker.name.clone()));
            self.context.workers.version += 1;
        }
    }

    fn lose_attempts(&mut self, worker: WorkerId, losses: &[Loss]) {
        self.change_jobs_of(losses, |job, ticket, until, context| {
            job.lose(ticket, worker, until, context)
        });
    }

    /// Works through attempts that are in the order of their tickets, settling each job once.
    fn change_jobs_of<T: Copy>(
        &mut self,
        attempts: &[(Ticket, T)],
        change: impl Fn(&mut Job, Ticket, T, &mut ApplyContext),
    ) {
        for group in attempts.chunk_by(|(a, _), (b, _)| a.run.job == b.run.job) {
            self.change_job(group[0].0.run.job, |job, context| {
                for &(ticket, detail) in group {
                    change(job, ticket, detail, context);
                }
            });
        }
    }

    pub(super) fn forget_worker_if_gone(&mut self, id: WorkerId) {
        if self.worker(id).is_some_and(Worker::is_gone) {
            self.context.workers.remove(id);
        }
    }

    /// Whoever removes a node gives their word that it has stopped. Gives whether it was forgotten.
    pub(super) fn forget_node(&mut self, name: &str) -> bool {
        let worker = self
            .worker_named(name)
            .filter(|worker| worker.has_only_holds());
        let Some(id) = worker.map(|worker| worker.id) else {
            return false;
        };
        self.change_jobs_of(&self.attempts_of(id), |job, ticket, (), _| {
            job.holds.remove(ticket, id)
        });
        self.context.workers.remove(id);
        true
    }

    pub(super) fn forget_worker(&mut self, name: &str) -> Result<(), Refusal> {
        let unknown = || Refusal::NotFound(format!("there is no worker named \"{name}\""));
        let worker = self.worker_named(name).ok_or_else(unknown)?;
        if worker.is_present() {
            return Err(Refusal::Conflict(format!(
                "worker \"{name}\" is still up; stop it first"
            )));
        }
        if let Some(ticket) = worker.claims.keys().next() {
            let run = ticket.run;
            return Err(Refusal::Conflict(format!(
                "worker \"{name}\" may still be running run {run}; wait for its hold, or release it"
            )));
        }
        self.context.workers.remove(worker.id);
        Ok(())
    }
}
