//! Which workers are alive, and what each is told at its next poll.
//!
//! The longer a worker is silent, the more the leader concludes. A poll or update ends the silence.
//!
//! | Silence | The leader | Where |
//! |---|---|---|
//! | [`RESPONSE_TIMEOUT`] after an offer, or [`SUSPECT_AFTER`] | suspects it, and places no shards on it | in memory |
//! | [`DOWN_AFTER`] | records that it is down | `Decision::Silent` |
//! | the lease of one of its attempts | gives that attempt up as lost | `Decision::Silent` |
//! | [`FORGET_AFTER`], or [`FORGET_AFTER_LEAVING`] | forgets it, if it is an application's instance | `Decision::Forget` |
//!
//! Suspicion can be quick because it is harmless: it moves only shards that nobody has claimed.
//! `Silent` is not harmless, since it lets another attempt start. Two rules keep it from ending a
//! lease that the worker still believes in:
//!
//! - Silence counts only while this leader was listening: from the start of its term, and afresh
//!   after the leader itself has stalled.
//! - Once `Silent` has been decided, no poll of the worker is answered until a later contact is in
//!   the log, for which the poll commits a `Join`. If that contact is applied first, the engine
//!   ignores the decision. If it is applied second, the answer reflects the loss.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;

use quorate_engine::{Decision, State, Worker};
use quorate_model::{Span, Spec, Ticket, Time, WorkerId, limits};
use quorate_protocol::{Caller, LONGEST_WAIT, Offer, Poll, Work, WorkerRejection};

use crate::placement::{Candidates, CandidatesKey, ShardToPlace};

/// How long a new leader waits for the workers that were up, before it places without them.
/// Otherwise the first to call would get everything.
const WARM_UP: Span = Span(150);
/// A live worker polls again well within this, so one that has not gets no more shards.
const SUSPECT_AFTER: Span = Span(LONGEST_WAIT.0 * 2);
/// After this, the cluster records that the worker is down.
const DOWN_AFTER: Span = Span::seconds(2);
/// The same for a node with attempts, since the next due times of its HTTP jobs wait for that.
const BUSY_NODE_DOWN_AFTER: Span = Span(1250);
/// An application's instance that stays down this long is forgotten.
const FORGET_AFTER: Span = Span::hours(1);
/// The same for one that has said that it is leaving. Until then its late calls are known as such.
const FORGET_AFTER_LEAVING: Span = Span::seconds(10);
const SWEEP_INTERVAL: Span = Span(100);
/// A live worker that was handed offers calls again well within this.
pub(crate) const RESPONSE_TIMEOUT: Span = Span(200);
/// A shorter queue of offers is claimed at once, whatever its order.
const LONG_QUEUE: usize = 64;
/// The timeout grows by a millisecond for this many offers, so that a busy worker is not suspected.
const OFFERS_PER_MILLISECOND: u64 = 5;

/// All times here are on the steady clock.
pub(crate) struct Liveness {
    /// Silence is counted from no earlier than this.
    listening_since: Time,
    warmed_up: bool,
    contacts: BTreeMap<WorkerId, Contact>,
    /// The workers for which `Silent` was decided, each with its count of contacts at the time.
    judged_silent: BTreeMap<WorkerId, u64>,
    /// What the next batch says about each worker, unless the worker calls first.
    decisions: BTreeMap<WorkerId, Decision>,
    next_sweep: Time,
    candidates: BTreeMap<CandidatesKey, Arc<Candidates>>,
    /// Rises whenever any job's candidates may have changed.
    version: u64,
    /// What the state's versions were when last looked at.
    workers_seen: u64,
    stops_seen: u64,
    /// The workers that were made an offer since the last tick.
    with_news: BTreeSet<WorkerId>,
}

#[derive(Default)]
struct Contact {
    incarnation: u64,
    heard: Time,
    /// The leader holds one of its polls, so a delay is not the worker's fault.
    polling: bool,
    /// It has offers to answer, and is suspect if it has not called by then.
    expected_by: Option<Time>,
    suspect: bool,
    /// The last answer had no room for all its offers.
    backed_up: bool,
    /// Shards placed on it since its last update, which its claims do not show yet.
    placed: usize,
    offers: VecDeque<Ticket>,
    timer_offers: VecDeque<Ticket>,
    stops_sent: Vec<Ticket>,
}

impl Liveness {
    pub(crate) fn new(now: Time) -> Liveness {
        Liveness {
            listening_since: now,
            warmed_up: false,
            contacts: BTreeMap::new(),
            judged_silent: BTreeMap::new(),
            decisions: BTreeMap::new(),
            next_sweep: now,
            candidates: BTreeMap::new(),
            version: 0,
            workers_seen: 0,
            stops_seen: 0,
            with_news: BTreeSet::new(),
        }
    }

    /// `Ok(None)` if a `Join` must be committed before the poll is answered.
    pub(crate) fn admit(
        &mut self,
        state: &State,
        poll: &Poll,
        now: Time,
    ) -> Result<Option<WorkerId>, WorkerRejection> {
        let Some(known) = state.worker_named(&poll.caller.worker) else {
            return Ok(None);
        };
        if !state.may_take_name(known, &poll.profile) {
            return Err(WorkerRejection::NotYours);
        }
        if known.has_ended(poll.caller.incarnation) {
            return Err(WorkerRejection::Replaced);
        }
        if known.incarnation != poll.caller.incarnation {
            // A new process voids the holds of the last, so that one must really be gone. A node
            // proves it by locking its data folder; for any other, only silence can.
            let alive = known.is_present() && now - self.last_heard(known.id) < SUSPECT_AFTER;
            let taken = !poll.profile.node && (alive || known.profile.node);
            return if taken {
                Err(WorkerRejection::NameTaken)
            } else {
                Ok(None)
            };
        }
        self.record_contact(known, now).polling = true;
        let changed = known.profile != poll.profile
            || (poll.draining != known.draining
                && (poll.draining || poll.profile.may_stop_draining()));
        if changed
            || !known.is_present()
            || self.judged_silent.get(&known.id) == Some(&known.contacts)
        {
            return Ok(None);
        }
        Ok(Some(known.id))
    }

    pub(crate) fn joined(&mut self, state: &State, caller: &Caller, now: Time) -> Option<WorkerId> {
        let worker = current(state, caller)?;
        self.record_contact(worker, now).polling = true;
        Some(worker.id)
    }

    pub(crate) fn record_update(&mut self, state: &State, caller: &Caller, now: Time) {
        if let Some(worker) = current(state, caller) {
            self.record_contact(worker, now).placed = 0;
        }
    }

    fn record_contact(&mut self, worker: &Worker, now: Time) -> &mut Contact {
        let known = self
            .contacts
            .get(&worker.id)
            .filter(|contact| contact.incarnation == worker.incarnation);
        if known.is_none_or(|contact| contact.suspect) {
            self.contacts.insert(
                worker.id,
                Contact {
                    incarnation: worker.incarnation,
                    ..Contact::default()
                },
            );
            self.candidates_changed();
        }
        self.decisions.remove(&worker.id);
        let contact = self.contacts.entry(worker.id).or_default();
        (contact.heard, contact.expected_by) = (now, None);
        contact
    }

    fn last_heard(&self, id: WorkerId) -> Time {
        self.contacts
            .get(&id)
            .map_or(self.listening_since, |contact| {
                contact.heard.max(self.listening_since)
            })
    }

    /// Gives the worker no more shards until it is heard from.
    fn suspect(&mut self, id: WorkerId) {
        if let Some(contact) = self
            .contacts
            .get_mut(&id)
            .filter(|contact| !contact.suspect)
        {
            (contact.suspect, contact.expected_by) = (true, None);
            self.candidates_changed();
        }
    }

    /// Its earlier offers have yet to reach it, so repeating them would only lengthen its queue.
    pub(crate) fn is_backed_up(&self, id: WorkerId) -> bool {
        self.contacts
            .get(&id)
            .is_some_and(|contact| contact.backed_up)
    }

    /// More offers wait for it than one answer holds.
    pub(crate) fn has_long_queue(&self, id: WorkerId) -> bool {
        self.contacts
            .get(&id)
            .is_some_and(|contact| contact.offers.len() > limits::WORKER_BATCH)
    }

    fn candidates_changed(&mut self) {
        self.candidates.clear();
        self.version += 1;
    }

    pub(crate) fn version(&self) -> u64 {
        self.version
    }

    pub(crate) fn is_warmed_up(&self) -> bool {
        self.warmed_up
    }

    pub(crate) fn next_sweep(&self) -> Time {
        self.next_sweep
    }

    /// Catches up with the state and the time.
    pub(crate) fn refresh(&mut self, state: &State, now: Time) {
        if std::mem::replace(&mut self.workers_seen, state.workers_version()) != self.workers_seen {
            self.contacts.retain(|id, _| state.worker(*id).is_some());
            self.judged_silent
                .retain(|id, _| state.worker(*id).is_some());
            self.candidates_changed();
        }
        if now >= self.next_sweep {
            self.sweep(state, now);
        }
        if !self.warmed_up {
            let heard = |worker: &Worker| {
                !worker.is_present() || worker.draining || self.contacts.contains_key(&worker.id)
            };
            if now - self.listening_since >= WARM_UP || state.workers().all(heard) {
                self.warmed_up = true;
                self.candidates_changed();
            } else {
                self.next_sweep = self.next_sweep.min(self.listening_since + WARM_UP);
            }
        }
    }

    /// Acts on each worker's silence, and works out when the next limit will be reached.
    fn sweep(&mut self, state: &State, now: Time) {
        // If the leader itself was held up, the workers had nobody to talk to.
        if now - self.next_sweep > LONGEST_WAIT {
            self.listening_since = now;
        }
        self.next_sweep = now + LONGEST_WAIT;
        for worker in state.workers() {
            match self
                .contacts
                .get(&worker.id)
                .and_then(|contact| contact.expected_by)
            {
                Some(time) if time <= now => self.suspect(worker.id),
                Some(time) => self.next_sweep = self.next_sweep.min(time),
                None => {}
            }
            let heard = self.last_heard(worker.id);
            let silence = now - heard;
            if silence < SUSPECT_AFTER {
                self.next_sweep = self
                    .next_sweep
                    .min((heard + SUSPECT_AFTER).max(now + SWEEP_INTERVAL));
                continue;
            }
            self.suspect(worker.id);
            let leases = worker
                .claims
                .values()
                .filter(|claim| !claim.timed_out)
                .map(|claim| claim.lease);
            let down_after = match worker.profile.node && !worker.claims.is_empty() {
                true => BUSY_NODE_DOWN_AFTER,
                false => DOWN_AFTER,
            };
            match leases
                .chain(worker.is_present().then_some(down_after))
                .min()
            {
                Some(limit) if silence >= limit => {
                    self.judged_silent.insert(worker.id, worker.contacts);
                    let decision = Decision::Silent {
                        worker: worker.id,
                        contacts: worker.contacts,
                        silence,
                    };
                    self.decisions.insert(worker.id, decision);
                }
                Some(limit) => {
                    self.next_sweep = self
                        .next_sweep
                        .min((heard + limit).max(now + SWEEP_INTERVAL))
                }
                None => {
                    let wait = match worker.left {
                        true => FORGET_AFTER_LEAVING,
                        false => FORGET_AFTER,
                    };
                    let long_gone = worker
                        .absent_since
                        .is_some_and(|since| state.now() - since >= wait);
                    if long_gone && worker.is_gone() && worker.profile.group.is_some() {
                        self.decisions
                            .insert(worker.id, Decision::Forget(worker.id));
                    }
                }
            }
        }
        self.contacts
            .values_mut()
            .for_each(|contact| contact.placed = 0);
    }

    pub(crate) fn take_decisions(&mut self) -> Vec<Decision> {
        std::mem::take(&mut self.decisions).into_values().collect()
    }

    pub(crate) fn candidates(&mut self, state: &State, spec: &Spec) -> Arc<Candidates> {
        let contacts = &self.contacts;
        let alive = |worker: &&Worker| {
            contacts.get(&worker.id).is_some_and(|contact| {
                contact.incarnation == worker.incarnation && !contact.suspect
            })
        };
        self.candidates
            .entry(CandidatesKey::of(spec))
            .or_insert_with(|| Arc::new(Candidates::of(state.workers().filter(alive), spec)))
            .clone()
    }

    /// Chooses a worker among those that fit, and counts the shard against it.
    pub(crate) fn place(
        &mut self,
        state: &State,
        candidates: &Candidates,
        shard: ShardToPlace<'_>,
        fits: impl Fn(WorkerId) -> bool,
    ) -> Option<WorkerId> {
        let load = |id| {
            state.worker(id).map_or(0, |worker| worker.claims.len())
                + self.contacts.get(&id).map_or(0, |contact| contact.placed)
        };
        let id = candidates.choose(shard, load, fits)?;
        self.contacts.get_mut(&id)?.placed += 1;
        Some(id)
    }

    /// Queues an offer for the worker's next answer. Scheduled runs go ahead of timers, so that a
    /// burst of timers does not delay them, and a `quiet` offer goes ahead of its own kind.
    pub(crate) fn offer(&mut self, id: WorkerId, offer: Offer, quiet: bool, now: Time) {
        if let Some(contact) = self.contacts.get_mut(&id) {
            let queue = if offer.timer {
                &mut contact.timer_offers
            } else {
                &mut contact.offers
            };
            match quiet && queue.len() >= LONG_QUEUE {
                true => queue.push_front(offer.ticket),
                false => queue.push_back(offer.ticket),
            }
            self.with_news.insert(id);
            if !contact.polling {
                self.next_sweep = self
                    .next_sweep
                    .min(*contact.expected_by.get_or_insert(now + RESPONSE_TIMEOUT));
            }
        }
    }

    pub(crate) fn take_workers_with_news(&mut self, state: &State) -> Vec<WorkerId> {
        let mut with_news = std::mem::take(&mut self.with_news);
        if std::mem::replace(&mut self.stops_seen, state.stops_version()) != self.stops_seen {
            with_news.extend(self.contacts.keys().filter(|id| self.has_news(state, **id)));
        }
        with_news.into_iter().collect()
    }

    pub(crate) fn has_news(&self, state: &State, id: WorkerId) -> bool {
        self.contacts
            .get(&id)
            .zip(state.worker(id))
            .is_some_and(|(contact, worker)| {
                let unsent = |ticket| contact.stops_sent.binary_search(ticket).is_err();
                !contact.offers.is_empty()
                    || !contact.timer_offers.is_empty()
                    || worker.stops.iter().any(unsent)
            })
    }

    pub(crate) fn take_work(&mut self, state: &State, id: WorkerId, now: Time) -> Work {
        let Some((contact, worker)) = self.contacts.get_mut(&id).zip(state.worker(id)) else {
            return Work::default();
        };
        contact.stops_sent = worker.stops.iter().copied().collect();
        let next = || {
            let scheduled = contact.offers.pop_front().map(|ticket| Offer {
                ticket,
                timer: false,
            });
            scheduled.or_else(|| {
                contact.timer_offers.pop_front().map(|ticket| Offer {
                    ticket,
                    timer: true,
                })
            })
        };
        let offers: Vec<Offer> = std::iter::from_fn(next)
            .take(limits::WORKER_BATCH)
            .collect();
        (contact.polling, contact.backed_up) = (false, offers.len() == limits::WORKER_BATCH);
        if !offers.is_empty() {
            let by = now + RESPONSE_TIMEOUT + Span(offers.len() as u64 / OFFERS_PER_MILLISECOND);
            (contact.expected_by, self.next_sweep) = (Some(by), self.next_sweep.min(by));
        }
        Work {
            offers,
            stops: contact.stops_sent.clone(),
            clock: None,
        }
    }
}

/// The caller's record, unless another process has taken its name.
fn current<'a>(state: &'a State, caller: &Caller) -> Option<&'a Worker> {
    state
        .worker_named(&caller.worker)
        .filter(|worker| worker.incarnation == caller.incarnation)
}
