//! The workers that the cluster knows, and what each has claimed.
//!
//! A worker is a name. Each process that runs under that name is an *incarnation* of it.

use std::sync::Arc;

use imbl::{OrdMap, OrdSet};
use quorate_model::{Fence, JobId, Name, Profile, RunId, Span, Spec, Ticket, Time, WorkerId};
use quorate_protocol::Caller;
use serde::{Deserialize, Serialize};

/// How many earlier processes of a worker are remembered, so that a late message cannot revive one.
const REMEMBERED_INCARNATIONS: usize = 8;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Worker {
    pub id: WorkerId,
    pub name: Name,
    pub profile: Arc<Profile>,
    pub incarnation: u64,
    /// Newest first.
    pub(crate) earlier_incarnations: Vec<u64>,
    /// When this process joined.
    pub since: Time,
    pub absent_since: Option<Time>,
    pub draining: bool,
    /// This process has ended, and nothing more that it says counts.
    pub left: bool,
    /// Counts its joins and updates. A decision made from silence is void if one came in between.
    pub contacts: u64,
    /// The sequence number of its last update.
    pub sequence: u64,
    /// Its attempts that are running, or lost and still held.
    pub claims: OrdMap<Ticket, Claim>,
    /// The attempts that it is to end.
    pub stops: OrdSet<Ticket>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Claim {
    pub fence: Fence,
    /// The attempt is lost once its worker has been silent this long.
    pub lease: Span,
    /// A lost attempt is held until its worker has been silent this long, and until `at_least`.
    pub(crate) after_renewal: Span,
    pub(crate) at_least: Time,
    /// The hold ends by then in any case, since the attempt has timed out.
    pub(crate) at_most: Option<Time>,
    /// The worker's present silence has outlasted the lease.
    pub timed_out: bool,
    /// Its process lost the name to one elsewhere, and will never report. Only its hold ends it.
    pub orphaned: bool,
    /// Set if the attempt ends by callback, which must come by then.
    pub(crate) callback_by: Option<Time>,
}

impl Claim {
    /// When the hold ends, if the worker has been silent for that long.
    fn held_until(&self, silence: Span, now: Time) -> Time {
        let unheard = self.at_least.max(now + (self.after_renewal - silence));
        (self.at_most).map_or(unheard, |at_most| unheard.min(at_most.max(now)))
    }
}

/// An attempt that is given up on, and the time until which it may still be running.
pub(crate) type Loss = (Ticket, Time);

impl Worker {
    /// A worker that is absent until its join is recorded as a contact.
    fn new(id: WorkerId, caller: &Caller, profile: Arc<Profile>, now: Time) -> Worker {
        Worker {
            id,
            name: caller.worker.clone(),
            profile,
            incarnation: caller.incarnation,
            earlier_incarnations: Vec::new(),
            since: now,
            absent_since: Some(now),
            draining: false,
            left: false,
            contacts: 0,
            sequence: 0,
            claims: OrdMap::new(),
            stops: OrdSet::new(),
        }
    }

    pub fn is_present(&self) -> bool {
        self.absent_since.is_none()
    }

    /// Whether it can be given shards of this job now.
    pub fn serves(&self, spec: &Spec) -> bool {
        self.is_present() && !self.draining && self.profile.can_run(spec)
    }

    /// Nothing of it can still be running.
    pub fn is_gone(&self) -> bool {
        !self.is_present() && self.claims.is_empty()
    }

    /// It is down, and every attempt of it has been given up.
    pub fn has_only_holds(&self) -> bool {
        !self.is_present() && self.claims.values().all(|claim| claim.timed_out)
    }

    /// Whether that process has left, or has been followed by another.
    pub fn has_ended(&self, incarnation: u64) -> bool {
        self.earlier_incarnations.contains(&incarnation)
            || (self.left && self.incarnation == incarnation)
    }

    pub fn attempts_of(&self, job: JobId) -> usize {
        let first = Ticket {
            run: RunId { job, number: 0 },
            shard: 0,
            attempt: 0,
        };
        let from_first = self.claims.range(first..);
        from_first
            .take_while(|(ticket, _)| ticket.run.job == job)
            .count()
    }

    pub(crate) fn begin_incarnation(&mut self, incarnation: u64, now: Time) {
        self.earlier_incarnations.insert(0, self.incarnation);
        self.earlier_incarnations.truncate(REMEMBERED_INCARNATIONS);
        (self.incarnation, self.since, self.sequence) = (incarnation, now, 0);
        (self.left, self.draining) = (false, false);
    }

    /// Gives the claims whose leases this much silence has outlasted for the first time.
    pub(crate) fn time_out_claims(&mut self, silence: Span, now: Time) -> Vec<Loss> {
        self.change_claims(|claim| {
            let overdue = !claim.timed_out && claim.lease <= silence;
            claim.timed_out |= overdue;
            overdue.then(|| claim.held_until(silence, now))
        })
    }

    /// Another process has taken the name and cannot vouch for this one's end. This one may have
    /// renewed its lease just now, so its attempts are held in full.
    pub(crate) fn orphan_claims(&mut self, now: Time) -> Vec<Loss> {
        self.change_claims(|claim| {
            let was_live = !claim.timed_out;
            (claim.timed_out, claim.orphaned) = (true, true);
            was_live.then(|| claim.held_until(Span::ZERO, now))
        })
    }

    /// The worker is back in touch. Gives its lost attempts, which have a live owner again.
    pub(crate) fn revive_claims(&mut self) -> Vec<(Ticket, ())> {
        self.change_claims(|claim| {
            let revived = claim.timed_out && !claim.orphaned;
            claim.timed_out &= !revived;
            revived.then_some(())
        })
    }

    /// The process has ended, and its attempts with it, so none of them needs a hold.
    pub(crate) fn leave(&mut self, now: Time) -> Vec<Loss> {
        self.left = true;
        self.stops.clear();
        self.change_claims(|claim| (!claim.orphaned).then_some(now))
    }

    /// Gives the tickets for which `change` gave something, in order.
    fn change_claims<T>(&mut self, change: impl Fn(&mut Claim) -> Option<T>) -> Vec<(Ticket, T)> {
        let mut chosen = Vec::new();
        for (ticket, mut claim) in self.claims.clone() {
            chosen.extend(change(&mut claim).map(|result| (ticket, result)));
            self.claims.insert(ticket, claim);
        }
        chosen
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Workers {
    by_id: OrdMap<WorkerId, Worker>,
    by_name: OrdMap<Name, WorkerId>,
    pub last_id: WorkerId,
    /// Rises whenever a worker comes, goes or changes what it can run.
    pub version: u64,
    /// Rises whenever an attempt is to be stopped.
    pub stops_version: u64,
}

impl Workers {
    pub(crate) fn len(&self) -> usize {
        self.by_id.len()
    }

    pub(crate) fn get(&self, id: WorkerId) -> Option<&Worker> {
        self.by_id.get(&id)
    }

    pub(crate) fn get_mut(&mut self, id: WorkerId) -> Option<&mut Worker> {
        self.by_id.get_mut(&id)
    }

    pub(crate) fn named(&self, name: &str) -> Option<&Worker> {
        self.get(*self.by_name.get(name)?)
    }

    pub(crate) fn in_id_order(&self) -> impl Iterator<Item = &Worker> {
        self.by_id.values()
    }

    pub(crate) fn in_name_order(&self) -> impl Iterator<Item = &Worker> {
        self.by_name.values().filter_map(|id| self.get(*id))
    }

    /// The workers that `placement = "every"` counts on. A host is expected until it is forgotten.
    /// An application's instances come and go, so only those that are up count.
    pub(crate) fn expected_for<'a>(&'a self, spec: &'a Spec) -> impl Iterator<Item = &'a Worker> {
        self.in_name_order()
            .filter(|worker| match worker.profile.group {
                Some(_) => worker.serves(spec),
                None => worker.profile.can_run(spec),
            })
    }

    pub(crate) fn register(
        &mut self,
        caller: &Caller,
        profile: Arc<Profile>,
        now: Time,
    ) -> WorkerId {
        self.last_id.0 += 1;
        self.insert(Worker::new(self.last_id, caller, profile, now));
        self.last_id
    }

    pub(crate) fn insert(&mut self, worker: Worker) {
        self.by_name.insert(worker.name.clone(), worker.id);
        self.by_id.insert(worker.id, worker);
    }

    pub(crate) fn remove(&mut self, id: WorkerId) {
        if let Some(worker) = self.by_id.remove(&id) {
            self.by_name.remove(&worker.name);
            self.version += 1;
        }
    }

    pub(crate) fn add_claim(&mut self, id: WorkerId, ticket: Ticket, claim: Claim) {
        if let Some(worker) = self.get_mut(id) {
            worker.claims.insert(ticket, claim);
        }
    }

    pub(crate) fn drop_claim(&mut self, id: WorkerId, ticket: Ticket) -> Option<Claim> {
        let worker = self.get_mut(id)?;
        worker.stops.remove(&ticket);
        worker.claims.remove(&ticket)
    }

    /// The answers to the worker's polls name the attempt from now until it is reported.
    pub(crate) fn request_stop(&mut self, id: WorkerId, ticket: Ticket) {
        if (self.get_mut(id)).is_some_and(|worker| worker.stops.insert(ticket).is_none()) {
            self.stops_version += 1;
        }
    }
}
