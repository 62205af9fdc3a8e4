//! Who has been heard from in this term, what waits to be told to them, and when silence counts.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;

use quorate_engine::{Decision, State, Worker};
use quorate_model::{Span, Spec, Ticket, Time, WorkerId, limits};
use quorate_protocol::{Caller, LONGEST_WAIT, Offer, Poll, Work, WorkerRejection};

use super::placement::{Need, Pool, Seat};

/// How long a new leader waits for the workers that were up, before it places without them.
/// Otherwise the first to call would get everything.
const SETTLING: Span = Span(150);
/// A live worker polls again well within this, so one that has not gets no more shards.
const QUIET: Span = Span(LONGEST_WAIT.0 * 2);
/// After this, the cluster records that the worker is down.
const ABSENT: Span = Span::seconds(2);
/// An application's instance that stays down this long is forgotten.
const FORGOTTEN: Span = Span::hours(1);
const SWEEP: Span = Span(100);
/// A live worker that was handed offers calls again well within this.
pub(super) const PATIENCE: Span = Span(200);
/// It gets a millisecond more for each so many offers, so that load is not taken for death.
const OFFERS_PER_MILLISECOND: u64 = 5;

#[derive(Debug, PartialEq)]
pub enum Admission {
    Known(WorkerId),
    /// A `Join` must be committed before the poll is answered.
    MustJoin,
    Refused(WorkerRejection),
}

/// All times here are on the steady clock.
pub(super) struct Roster {
    /// Silence is counted from no earlier than this.
    listening_since: Time,
    settled: bool,
    contacts: BTreeMap<WorkerId, Contact>,
    /// A verdict on their silence was decided at this count of contacts. Their leases are not renewed
    /// until a later contact is in the log, which either voids the verdict or follows it.
    doubted: BTreeMap<WorkerId, u64>,
    verdicts: BTreeMap<WorkerId, Decision>,
    next_sweep: Time,
    pools: BTreeMap<Need, Arc<Pool>>,
    /// Rises whenever a pool may have changed.
    version: u64,
    /// What the state's versions were when last looked at.
    workers_seen: u64,
    stops_seen: u64,
    woken: BTreeSet<WorkerId>,
}

#[derive(Default)]
struct Contact {
    incarnation: u64,
    heard: Time,
    updated: Time,
    /// The leader holds a poll of its, so any delay is the leader's.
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
    stops_told: Vec<Ticket>,
}

impl Roster {
    pub fn new(now: Time) -> Roster {
        Roster {
            listening_since: now,
            settled: false,
            contacts: BTreeMap::new(),
            doubted: BTreeMap::new(),
            verdicts: BTreeMap::new(),
            next_sweep: now,
            pools: BTreeMap::new(),
            version: 0,
            workers_seen: 0,
            stops_seen: 0,
            woken: BTreeSet::new(),
        }
    }

    pub fn admit(&mut self, state: &State, poll: &Poll, now: Time) -> Admission {
        let Some(known) = state.worker_named(&poll.caller.worker) else {
            return Admission::MustJoin;
        };
        if !state.may_take_name(known, &poll.profile) {
            return Admission::Refused(WorkerRejection::NotYours);
        }
        if known.has_ended(poll.caller.incarnation) {
            return Admission::Refused(WorkerRejection::Replaced);
        }
        if known.incarnation != poll.caller.incarnation {
            // A new process voids the holds of the last, so that one must really be gone. A node
            // proves it by locking its data folder; for any other, only silence can.
            let alive = known.is_present() && now - self.last_heard(known.id) < QUIET;
            let taken = !poll.profile.node && (alive || known.profile.node);
            return if taken {
                Admission::Refused(WorkerRejection::NameTaken)
            } else {
                Admission::MustJoin
            };
        }
        self.hear(known, now).polling = true;
        let changed = known.profile != poll.profile
            || (poll.draining != known.draining
                && (poll.draining || poll.profile.may_stop_draining()));
        if changed || !known.is_present() || self.doubted.get(&known.id) == Some(&known.contacts) {
            return Admission::MustJoin;
        }
        Admission::Known(known.id)
    }

    pub fn joined(&mut self, state: &State, caller: &Caller, now: Time) -> Option<WorkerId> {
        let worker = current(state, caller)?;
        self.hear(worker, now).polling = true;
        Some(worker.id)
    }

    pub fn heard_update(&mut self, state: &State, caller: &Caller, now: Time) {
        if let Some(worker) = current(state, caller) {
            let contact = self.hear(worker, now);
            (contact.placed, contact.updated) = (0, now);
        }
    }

    fn hear(&mut self, worker: &Worker, now: Time) -> &mut Contact {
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
            self.pools_changed();
        }
        self.verdicts.remove(&worker.id);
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
            self.pools_changed();
        }
    }

    /// Whether it has claimed or reported something lately.
    pub fn is_getting_on(&self, id: WorkerId, now: Time) -> bool {
        self.contacts
            .get(&id)
            .is_some_and(|contact| now - contact.updated < SWEEP)
    }

    /// Its earlier offers have yet to reach it, so repeating them would only lengthen the line.
    pub fn is_backed_up(&self, id: WorkerId) -> bool {
        self.contacts
            .get(&id)
            .is_some_and(|contact| contact.backed_up)
    }

    /// More offers wait for it than one answer holds.
    pub fn has_long_line(&self, id: WorkerId) -> bool {
        self.contacts
            .get(&id)
            .is_some_and(|contact| contact.offers.len() > limits::WORKER_BATCH)
    }

    fn pools_changed(&mut self) {
        self.pools.clear();
        self.version += 1;
    }

    pub fn version(&self) -> u64 {
        self.version
    }

    pub fn is_settled(&self) -> bool {
        self.settled
    }

    pub fn next_sweep(&self) -> Time {
        self.next_sweep
    }

    /// Catches up with the state and the time.
    pub fn refresh(&mut self, state: &State, now: Time) {
        if std::mem::replace(&mut self.workers_seen, state.workers_version()) != self.workers_seen {
            self.contacts.retain(|id, _| state.worker(*id).is_some());
            self.doubted.retain(|id, _| state.worker(*id).is_some());
            self.pools_changed();
        }
        if now >= self.next_sweep {
            self.sweep(state, now);
        }
        if !self.settled {
            let heard = |worker: &Worker| {
                !worker.is_present() || worker.draining || self.contacts.contains_key(&worker.id)
            };
            if now - self.listening_since >= SETTLING || state.workers().all(heard) {
                self.settled = true;
                self.pools_changed();
            } else {
                self.next_sweep = self.next_sweep.min(self.listening_since + SETTLING);
            }
        }
    }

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
            if silence < QUIET {
                self.next_sweep = self.next_sweep.min((heard + QUIET).max(now + SWEEP));
                continue;
            }
            self.suspect(worker.id);
            let leases = worker
                .claims
                .values()
                .filter(|claim| !claim.timed_out)
                .map(|claim| claim.lease);
            match leases.chain(worker.is_present().then_some(ABSENT)).min() {
                Some(limit) if silence >= limit => {
                    self.doubted.insert(worker.id, worker.contacts);
                    let verdict = Decision::Silent {
                        worker: worker.id,
                        contacts: worker.contacts,
                        silence,
                    };
                    self.verdicts.insert(worker.id, verdict);
                }
                Some(limit) => {
                    self.next_sweep = self.next_sweep.min((heard + limit).max(now + SWEEP))
                }
                None => {
                    let long_gone = worker
                        .absent_since
                        .is_some_and(|since| state.now() - since >= FORGOTTEN);
                    if long_gone && worker.is_gone() && worker.profile.group.is_some() {
                        self.verdicts.insert(worker.id, Decision::Forget(worker.id));
                    }
                }
            }
        }
        self.contacts
            .values_mut()
            .for_each(|contact| contact.placed = 0);
    }

    pub fn take_verdicts(&mut self) -> Vec<Decision> {
        std::mem::take(&mut self.verdicts).into_values().collect()
    }

    pub fn pool(&mut self, state: &State, spec: &Spec) -> Arc<Pool> {
        let contacts = &self.contacts;
        let alive = |worker: &&Worker| {
            contacts.get(&worker.id).is_some_and(|contact| {
                contact.incarnation == worker.incarnation && !contact.suspect
            })
        };
        self.pools
            .entry(Need::of(spec))
            .or_insert_with(|| Arc::new(Pool::of(state.workers().filter(alive), spec)))
            .clone()
    }

    /// Chooses a worker among those whose id and load fit, and counts the shard against it.
    pub fn place(
        &mut self,
        state: &State,
        pool: &Pool,
        seat: Seat<'_>,
        fits: impl Fn((WorkerId, usize)) -> bool,
    ) -> Option<WorkerId> {
        let load = |id| {
            state.worker(id).map_or(0, |worker| worker.claims.len())
                + self.contacts.get(&id).map_or(0, |contact| contact.placed)
        };
        let id = pool.choose(seat, load, |id| fits((id, load(id))))?;
        self.contacts.get_mut(&id)?.placed += 1;
        Some(id)
    }

    pub fn offer(&mut self, id: WorkerId, offer: Offer, now: Time) {
        if let Some(contact) = self.contacts.get_mut(&id) {
            let queue = if offer.timer {
                &mut contact.timer_offers
            } else {
                &mut contact.offers
            };
            queue.push_back(offer.ticket);
            self.woken.insert(id);
            if !contact.polling {
                self.next_sweep = self
                    .next_sweep
                    .min(*contact.expected_by.get_or_insert(now + PATIENCE));
            }
        }
    }

    pub fn take_woken(&mut self, state: &State) -> Vec<WorkerId> {
        let mut woken = std::mem::take(&mut self.woken);
        if std::mem::replace(&mut self.stops_seen, state.stops_version()) != self.stops_seen {
            woken.extend(self.contacts.keys().filter(|id| self.has_news(state, **id)));
        }
        woken.into_iter().collect()
    }

    pub fn has_news(&self, state: &State, id: WorkerId) -> bool {
        self.contacts
            .get(&id)
            .zip(state.worker(id))
            .is_some_and(|(contact, worker)| {
                let untold = |ticket| contact.stops_told.binary_search(ticket).is_err();
                !contact.offers.is_empty()
                    || !contact.timer_offers.is_empty()
                    || worker.stops.iter().any(untold)
            })
    }

    pub fn take_work(&mut self, state: &State, id: WorkerId, now: Time) -> Work {
        let Some((contact, worker)) = self.contacts.get_mut(&id).zip(state.worker(id)) else {
            return Work::default();
        };
        contact.stops_told = worker.stops.iter().copied().collect();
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
            let by = now + PATIENCE + Span(offers.len() as u64 / OFFERS_PER_MILLISECOND);
            (contact.expected_by, self.next_sweep) = (Some(by), self.next_sweep.min(by));
        }
        Work {
            offers,
            stops: contact.stops_told.clone(),
            clock: None,
        }
    }
}

fn current<'a>(state: &'a State, caller: &Caller) -> Option<&'a Worker> {
    state
        .worker_named(&caller.worker)
        .filter(|worker| worker.incarnation == caller.incarnation)
}
