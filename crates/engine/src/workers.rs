//! The workers that the cluster knows, what each has claimed, and what their coming and going does.

use std::sync::Arc;

use imbl::{OrdMap, OrdSet};
use quorate_model::token::ADMIN;
use quorate_model::{
    Fence, JobId, Name, Profile, RunId, Span, Spec, Ticket, Time, WorkerId, limits,
};
use quorate_protocol::{Caller, Grant, Update, WorkerRejection};
use serde::{Deserialize, Serialize};

use super::{EventKind, Job, ReadAhead, State, Surroundings};

/// How many earlier processes of a worker are remembered, so that a late message cannot revive one.
const REMEMBERED_INCARNATIONS: usize = 8;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Worker {
    pub id: WorkerId,
    pub name: Name,
    pub profile: Arc<Profile>,
    pub incarnation: u64,
    earlier: Vec<u64>,
    /// When this process joined.
    pub since: Time,
    pub absent_since: Option<Time>,
    pub draining: bool,
    /// This process has said its last word.
    pub left: bool,
    /// Joins and updates so far. A decision made from silence is void if one came in between.
    pub contacts: u64,
    /// Of its last update.
    pub sequence: u64,
    /// Its attempts that are running, or lost and still held.
    pub claims: OrdMap<Ticket, Claim>,
    pub stops: OrdSet<Ticket>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Claim {
    pub fence: Fence,
    /// The attempt is lost once its worker has been silent this long.
    pub lease: Span,
    pub(super) after_renewal: Span,
    pub(super) at_least: Time,
    /// The present silence has been held against it.
    pub timed_out: bool,
    /// Its process lost the name to one elsewhere, and will never report. Only its hold ends it.
    pub(super) orphaned: bool,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Workers {
    pub by_id: OrdMap<WorkerId, Worker>,
    names: OrdMap<Name, WorkerId>,
    pub last_id: WorkerId,
    /// Rises whenever a worker comes, goes or changes what it can run.
    pub version: u64,
    /// Rises whenever an attempt is to be stopped.
    pub stops_version: u64,
}

impl Worker {
    pub fn is_present(&self) -> bool {
        self.absent_since.is_none()
    }

    pub fn serves(&self, spec: &Spec) -> bool {
        self.is_present() && !self.draining && self.profile.can_run(spec)
    }

    /// Nothing of it can still be running.
    pub fn is_gone(&self) -> bool {
        !self.is_present() && self.claims.is_empty()
    }

    pub fn is_earlier(&self, incarnation: u64) -> bool {
        self.earlier.contains(&incarnation) || (self.left && self.incarnation == incarnation)
    }

    pub fn attempts_of(&self, job: JobId) -> usize {
        let first = Ticket {
            run: RunId { job, number: 0 },
            shard: 0,
            attempt: 0,
        };
        self.claims
            .range(first..)
            .take_while(|(ticket, _)| ticket.run.job == job)
            .count()
    }
}

impl Workers {
    pub fn get(&self, id: WorkerId) -> Option<&Worker> {
        self.by_id.get(&id)
    }

    pub fn named(&self, name: &str) -> Option<&Worker> {
        self.get(*self.names.get(name)?)
    }

    pub fn by_name(&self) -> &OrdMap<Name, WorkerId> {
        &self.names
    }

    /// The workers that `placement = "every"` counts on. A host is expected until it is forgotten;
    /// an application's instances come and go, so only those that are up count.
    pub fn expected_for<'a>(&'a self, spec: &'a Spec) -> impl Iterator<Item = &'a Worker> {
        let workers = self.names.values().filter_map(|id| self.get(*id));
        workers.filter(|worker| match worker.profile.group {
            Some(_) => worker.serves(spec),
            None => worker.profile.can_run(spec),
        })
    }

    pub fn insert(&mut self, worker: Worker) {
        self.names.insert(worker.name.clone(), worker.id);
        self.by_id.insert(worker.id, worker);
    }

    pub fn remove(&mut self, id: WorkerId) {
        if let Some(worker) = self.by_id.remove(&id) {
            self.names.remove(&worker.name);
            self.version += 1;
        }
    }

    pub fn add_claim(&mut self, id: WorkerId, ticket: Ticket, claim: Claim) {
        if let Some(worker) = self.by_id.get_mut(&id) {
            worker.claims.insert(ticket, claim);
        }
    }

    /// Whether the worker had that claim.
    pub fn drop_claim(&mut self, id: WorkerId, ticket: Ticket) -> bool {
        self.by_id.get_mut(&id).is_some_and(|worker| {
            worker.stops.remove(&ticket);
            worker.claims.remove(&ticket).is_some()
        })
    }

    pub fn stop(&mut self, id: WorkerId, ticket: Ticket) {
        if self
            .by_id
            .get_mut(&id)
            .is_some_and(|worker| worker.stops.insert(ticket).is_none())
        {
            self.stops_version += 1;
        }
    }
}

impl State {
    /// A name stays with the token that first used it, for as long as that token is valid.
    pub fn may_take_name(&self, known: &Worker, profile: &Profile) -> bool {
        let lapsed = |owner: &Name| {
            let issued = self.tokens.by_name.get(owner);
            **owner != *ADMIN
                && issued.is_none_or(|issued| issued.token.has_expired(self.around.now))
        };
        let owner = &known.profile.owner;
        profile.node || *owner == profile.owner || owner.as_ref().is_some_and(lapsed)
    }

    pub(super) fn join(
        &mut self,
        caller: &Caller,
        profile: Arc<Profile>,
        draining: bool,
    ) -> Result<(), WorkerRejection> {
        let known = self.worker_named(&caller.worker);
        if known.is_some_and(|known| !self.may_take_name(known, &profile)) {
            return Err(WorkerRejection::NotYours);
        }
        let now = self.around.now;
        let workers = &mut self.around.workers;
        let id = match workers.named(&caller.worker) {
            Some(known) if known.is_earlier(caller.incarnation) => {
                return Err(WorkerRejection::Replaced);
            }
            Some(known) => known.id,
            None if workers.by_id.len() >= limits::WORKERS => return Err(WorkerRejection::Full),
            None => {
                workers.last_id.0 += 1;
                workers.insert(Worker {
                    id: workers.last_id,
                    name: caller.worker.clone(),
                    profile: profile.clone(),
                    incarnation: caller.incarnation,
                    earlier: Vec::new(),
                    since: now,
                    absent_since: Some(now),
                    draining,
                    left: false,
                    contacts: 0,
                    sequence: 0,
                    claims: OrdMap::new(),
                    stops: OrdSet::new(),
                });
                workers.last_id
            }
        };
        let restarted = self
            .worker(id)
            .is_some_and(|worker| worker.incarnation != caller.incarnation);
        if restarted {
            // A poll that was long on its way may be from a process that ended before the known one began.
            let follows =
                |known: &Profile| known.folder == profile.folder && known.start <= profile.start;
            if self
                .worker(id)
                .is_some_and(|worker| !follows(&worker.profile))
            {
                self.orphan(id);
            }
            self.depart(id);
        }
        if let Some(worker) = self.around.workers.by_id.get_mut(&id) {
            if restarted {
                worker.earlier.insert(0, worker.incarnation);
                worker.earlier.truncate(REMEMBERED_INCARNATIONS);
                (worker.incarnation, worker.since, worker.sequence) = (caller.incarnation, now, 0);
                (worker.left, worker.draining) = (false, false);
            }
            // A drain is never called off, so a late poll from before it must not seem to. But an
            // executor that registers again keeps its incarnation.
            worker.draining = draining || (worker.draining && profile.executor.is_none());
            worker.profile = profile;
        }
        self.around.workers.version += 1;
        self.heard(id);
        Ok(())
    }

    pub(super) fn update(&mut self, update: Update) -> Result<Vec<Grant>, WorkerRejection> {
        let Update {
            caller,
            sequence,
            mut reports,
            disowned,
            mut claims,
            leaving,
        } = update;
        let id = self
            .worker_named(&caller.worker)
            .ok_or(WorkerRejection::Replaced)?
            .id;
        let worker = self
            .around
            .workers
            .by_id
            .get_mut(&id)
            .ok_or(WorkerRejection::Replaced)?;
        if worker.incarnation != caller.incarnation {
            return Err(WorkerRejection::Replaced);
        }
        if worker.left {
            return Ok(Vec::new());
        }
        // A late copy could claim what its worker has since given up waiting for. Nor may it be
        // answered with no grants, which would deny any that the first copy got.
        if sequence <= worker.sequence {
            return Err(WorkerRejection::Repeated);
        }
        worker.sequence = sequence;
        // A forced hold leaves a stop with no claim, and its job may be gone.
        for ticket in reports.iter().map(|(ticket, _)| ticket).chain(&disowned) {
            worker.stops.remove(ticket);
        }
        self.heard(id);

        reports.sort_by_key(|(ticket, _)| *ticket);
        let mut ahead =
            ReadAhead::of(reports.iter().map(|(ticket, _)| ticket.run.job)).with_history();
        let mut reports = reports.into_iter().peekable();
        while let Some(job) = reports.peek().map(|(ticket, _)| ticket.run.job) {
            ahead.reach(job, self);
            let mut group =
                std::iter::from_fn(|| reports.next_if(|(ticket, _)| ticket.run.job == job));
            let report = |job: &mut Job, around: &mut Surroundings| {
                group
                    .by_ref()
                    .for_each(|(ticket, outcome)| job.report(ticket, id, outcome, around));
            };
            self.change_then(job, report, Job::give_way_if_heaviest);
            // If the job is gone, its reports are still in the way.
            group.for_each(drop);
        }
        for ticket in disowned {
            self.change(ticket.run.job, |job, around| job.disown(ticket, id, around));
        }

        claims.sort();
        claims.dedup();
        let (mut grants, mut budget) = (Vec::with_capacity(claims.len()), limits::GRANT_BYTES);
        let mut ahead = ReadAhead::of(claims.iter().map(|ticket| ticket.run.job));
        for group in claims.chunk_by(|a, b| a.run.job == b.run.job) {
            ahead.reach(group[0].run.job, self);
            self.change(group[0].run.job, |job, around| {
                if job.deadline.is_some_and(|deadline| deadline <= around.now) {
                    job.settle(around);
                }
                grants.extend(
                    group
                        .iter()
                        .filter_map(|ticket| job.claim(*ticket, id, &mut budget, around)),
                );
            });
        }
        if leaving {
            self.depart(id);
        }
        Ok(grants)
    }

    /// The worker is in touch, so whatever it still runs has a live owner again.
    fn heard(&mut self, id: WorkerId) {
        let Some(worker) = self.around.workers.by_id.get_mut(&id) else {
            return;
        };
        worker.contacts += 1;
        if worker.absent_since.take().is_none() {
            return;
        }
        let name = worker.name.clone();
        let lost: Vec<Ticket> = worker
            .claims
            .iter()
            .filter(|(_, claim)| claim.timed_out && !claim.orphaned)
            .map(|(ticket, _)| *ticket)
            .collect();
        for ticket in &lost {
            if let Some(claim) = worker.claims.get_mut(ticket) {
                claim.timed_out = false;
            }
        }
        self.around.workers.version += 1;
        self.around
            .journal
            .record(self.around.now, EventKind::WorkerUp { worker: name });
        self.for_each_by_job(
            &lost,
            |ticket| ticket.run.job,
            |job, ticket, _| job.prolong_hold(*ticket, id),
        );
    }

    pub(super) fn silent(&mut self, id: WorkerId, contacts: u64, silence: Span) {
        let now = self.around.now;
        let Some(worker) = self
            .around
            .workers
            .by_id
            .get_mut(&id)
            .filter(|worker| worker.contacts == contacts)
        else {
            return;
        };
        let overdue = worker
            .claims
            .iter()
            .filter(|(_, claim)| !claim.timed_out && claim.lease <= silence);
        let lost: Vec<(Ticket, Time)> = overdue
            .map(|(ticket, claim)| {
                (
                    *ticket,
                    claim.at_least.max(now + (claim.after_renewal - silence)),
                )
            })
            .collect();
        for (ticket, _) in &lost {
            if let Some(claim) = worker.claims.get_mut(ticket) {
                claim.timed_out = true;
            }
        }
        self.mark_absent(id, now - silence);
        self.lose_all(id, &lost);
    }

    /// A process has taken the name that cannot vouch for the last one's end, so that one's
    /// attempts keep their holds.
    fn orphan(&mut self, id: WorkerId) {
        let now = self.around.now;
        let Some(worker) = self.around.workers.by_id.get_mut(&id) else {
            return;
        };
        let mut lost = Vec::new();
        for (ticket, claim) in worker.claims.clone() {
            if !claim.timed_out {
                lost.push((ticket, claim.at_least.max(now + claim.after_renewal)));
            }
            worker.claims.insert(
                ticket,
                Claim {
                    timed_out: true,
                    orphaned: true,
                    ..claim
                },
            );
        }
        self.lose_all(id, &lost);
    }

    /// The worker's process has ended, and its attempts with it, so none of them needs a hold.
    pub(super) fn depart(&mut self, id: WorkerId) {
        let now = self.around.now;
        let Some(worker) = self.around.workers.by_id.get_mut(&id) else {
            return;
        };
        worker.left = true;
        worker.stops.clear();
        let lost: Vec<(Ticket, Time)> = (worker.claims.iter().filter(|(_, claim)| !claim.orphaned))
            .map(|(ticket, _)| (*ticket, now))
            .collect();
        self.mark_absent(id, now);
        self.lose_all(id, &lost);
    }

    fn lose_all(&mut self, id: WorkerId, lost: &[(Ticket, Time)]) {
        let job_of = |(ticket, _): &(Ticket, Time)| ticket.run.job;
        self.for_each_by_job(lost, job_of, |job, (ticket, until), now| {
            job.lose(*ticket, id, *until, now)
        });
    }

    fn mark_absent(&mut self, id: WorkerId, since: Time) {
        if let Some(worker) = self
            .around
            .workers
            .by_id
            .get_mut(&id)
            .filter(|worker| worker.is_present())
        {
            worker.absent_since = Some(since);
            let kind = EventKind::WorkerDown {
                worker: worker.name.clone(),
            };
            self.around.workers.version += 1;
            self.around.journal.record(self.around.now, kind);
        }
    }

    /// Works through items that are in the order of their jobs, settling each job once.
    fn for_each_by_job<T>(
        &mut self,
        items: &[T],
        job_of: impl Fn(&T) -> JobId,
        work: impl Fn(&mut Job, &T, Time),
    ) {
        for group in items.chunk_by(|a, b| job_of(a) == job_of(b)) {
            self.change(job_of(&group[0]), |job, around| {
                group.iter().for_each(|item| work(job, item, around.now))
            });
        }
    }
}
