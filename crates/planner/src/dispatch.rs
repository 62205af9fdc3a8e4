//! Gets ready shards claimed: offers each at its time, and moves it if its worker does not take it.
//!
//! A shard that is not claimed has surely not started, so moving it is always safe.

use std::collections::{BTreeMap, BTreeSet};

use quorate_engine::{Decision, Job, State};
use quorate_model::{JobId, Phase, Span, Ticket, Time, WorkerId};
use quorate_protocol::{CLAIM_LEAD, Offer};
use smallvec::SmallVec;

use super::placement::{Dealer, Pool, Seat};
use super::roster::{PATIENCE, Roster};
use super::{BATCH, Now};

/// An offer that stands is made again this often, in case it went astray.
const REPEAT: Span = Span::seconds(1);
/// A worker that polls, has room, and still lets an offer stand this long is passed over.
const IGNORED: Span = Span::seconds(3);
const AFTER_REFUSAL: Span = Span(20);
/// The two clocks drift apart, so a long wait is measured again this often.
const LONGEST_SLEEP: Span = Span::seconds(60);

/// Times here are on the steady clock.
#[derive(Default)]
pub(super) struct Dispatch {
    /// How far the state's ready index has been read.
    mark: u64,
    watches: BTreeMap<JobId, Watch>,
    rechecks: BTreeSet<(Time, JobId)>,
    /// Jobs with a shard that no worker can take. Only a change of workers, or of the job, can help.
    stranded: BTreeSet<JobId>,
    roster_version: u64,
    moves: BTreeMap<Ticket, Option<WorkerId>>,
    wakes: BTreeSet<JobId>,
    /// No shard has been offered that starts later than this, by the wall clock.
    pub offered_through: Time,
}

struct Watch {
    recheck: Time,
    /// In the order of their tickets.
    offers: SmallVec<[Offered; 1]>,
}

#[derive(Clone, Copy)]
struct Offered {
    ticket: Ticket,
    worker: WorkerId,
    first: Time,
    last: Time,
}

/// One look at one job.
struct Visit<'a> {
    state: &'a State,
    job: &'a Job,
    pool: &'a Pool,
    now: Now,
    /// The job's attempts and offers on each worker, if it has a cap.
    shares: BTreeMap<WorkerId, u32>,
}

impl Dispatch {
    pub fn new(now: Time) -> Dispatch {
        Dispatch {
            // For what the last leader offered.
            offered_through: now + CLAIM_LEAD,
            ..Dispatch::default()
        }
    }

    pub fn run(&mut self, state: &State, roster: &mut Roster, now: Now) {
        let mut jobs: Vec<JobId> = state
            .ready_since(self.mark)
            .inspect(|(mark, _)| self.mark = *mark)
            .map(|(_, id)| id)
            .collect();
        jobs.extend(
            self.rechecks
                .iter()
                .take_while(|(time, _)| *time <= now.steady)
                .map(|(_, id)| *id),
        );
        loop {
            jobs.sort_unstable();
            jobs.dedup();
            for id in jobs.drain(..) {
                self.visit(id, state, roster, now);
            }
            if std::mem::replace(&mut self.roster_version, roster.version()) == self.roster_version
            {
                return;
            }
            // Shards leave a worker that has just gone at once, and not each after its own wait.
            jobs.extend(std::mem::take(&mut self.stranded));
            jobs.extend(self.watches.keys());
        }
    }

    pub fn refused(&mut self, ticket: Ticket, now: Time) {
        let id = ticket.run.job;
        if let Some(mut watch) = self.unwatch(id) {
            watch.offers.retain(|offered| offered.ticket != ticket);
            watch.recheck = watch.recheck.min(now + AFTER_REFUSAL);
            self.watch(id, watch);
        }
    }

    pub fn has_offered(&self, ticket: Ticket, to: WorkerId) -> bool {
        self.watches.get(&ticket.run.job).is_some_and(|watch| {
            let place = watch
                .offers
                .binary_search_by_key(&ticket, |offered| offered.ticket);
            place.is_ok_and(|place| watch.offers[place].worker == to)
        })
    }

    pub fn next_recheck(&self) -> Option<Time> {
        self.rechecks.first().map(|(time, _)| *time)
    }

    pub fn take_decisions(&mut self, decisions: &mut Vec<Decision>) {
        let moves = std::iter::from_fn(|| self.moves.pop_first()).take(BATCH);
        decisions.extend(moves.map(|(ticket, worker)| Decision::Assign { ticket, worker }));
        decisions.extend(
            std::iter::from_fn(|| self.wakes.pop_first())
                .take(BATCH)
                .map(Decision::Wake),
        );
    }

    fn watch(&mut self, id: JobId, watch: Watch) {
        self.rechecks.insert((watch.recheck, id));
        self.watches.insert(id, watch);
    }

    fn unwatch(&mut self, id: JobId) -> Option<Watch> {
        self.watches.remove(&id).inspect(|watch| {
            self.rechecks.remove(&(watch.recheck, id));
        })
    }

    fn visit(&mut self, id: JobId, state: &State, roster: &mut Roster, now: Now) {
        let earlier = self
            .unwatch(id)
            .map(|watch| watch.offers)
            .unwrap_or_default();
        self.stranded.remove(&id);
        let Some(job) = state
            .job(id)
            .filter(|job| job.live_runs().has_ready_shard())
        else {
            return;
        };
        let pool = roster.pool(state, job.spec());
        let mut visit = Visit {
            state,
            job,
            pool: &pool,
            now,
            shares: BTreeMap::new(),
        };
        let mut watch = Watch {
            recheck: Time::MAX,
            offers: SmallVec::new(),
        };
        let mut dealer = Dealer::new(job, &pool);
        for run in job.live_runs() {
            for (index, shard) in run.shards.iter().enumerate() {
                let Phase::Waiting {
                    worker: assigned,
                    from,
                    ready: true,
                } = shard.phase
                else {
                    continue;
                };
                let ticket = Ticket {
                    run: job.run_id(run),
                    shard: index as u32,
                    attempt: shard.attempts.len() as u32 + 1,
                };
                let place = earlier
                    .binary_search_by_key(&ticket, |offered| offered.ticket)
                    .ok();
                let offered = place.map(|place| earlier[place]);
                // Until a timer's shard is moved, only its offer says whose it is.
                let open = run.timer().is_some() && assigned.is_none();
                let assigned = assigned.or(offered.filter(|_| open).map(|offered| offered.worker));
                let offered = offered.filter(|offered| Some(offered.worker) == assigned);
                let alive = assigned.filter(|worker| pool.contains(*worker));
                let timer = (run.timer())
                    .map(|timer| (dealer.turn(run.number, assigned.is_none()), timer.key()));
                let target = match shard.pinned {
                    Some(_) => alive.filter(|worker| visit.is_under_cap(*worker)),
                    None => visit.choose(
                        Seat {
                            job,
                            shard: ticket.shard,
                            turn: run.number + shard.attempts.len() as u64,
                            timer,
                        },
                        alive,
                        offered,
                        roster,
                    ),
                };
                if let Some(worker) = target.filter(|_| job.spec().per_worker.is_some()) {
                    *visit.shares.entry(worker).or_default() += 1;
                }
                let claimable = from - job.claim_lead(run, ticket.attempt);
                let again = match target {
                    None => {
                        self.stranded.insert(id);
                        // A worker that is only slow keeps the shard, since no other could take it.
                        let gone = assigned.is_some_and(|id| {
                            !state
                                .worker(id)
                                .is_some_and(|worker| worker.serves(job.spec()))
                        });
                        if gone && shard.pinned.is_none() {
                            self.moves.insert(ticket, None);
                        } else if gone && now.wall > from + job.spec().grace {
                            self.wakes.insert(id);
                        }
                        continue;
                    }
                    Some(_) if target != assigned && !(open && assigned.is_none()) => {
                        self.moves.insert(ticket, target);
                        now.steady + REPEAT
                    }
                    Some(_) if claimable > now.wall => {
                        now.steady + (claimable - now.wall).min(LONGEST_SLEEP)
                    }
                    Some(worker) => {
                        self.offered_through = self.offered_through.max(from);
                        let offered = offer(
                            Offer {
                                ticket,
                                timer: timer.is_some(),
                            },
                            worker,
                            offered,
                            roster,
                            now.steady,
                        );
                        watch.offers.push(offered);
                        // One that stands in a long line has not been passed over, however it waits.
                        let soon =
                            now.steady - offered.last < PATIENCE && !roster.has_long_line(worker);
                        offered.last + if soon { PATIENCE } else { REPEAT }
                    }
                };
                watch.recheck = watch.recheck.min(again);
            }
        }
        if watch.recheck != Time::MAX {
            watch.offers.sort_unstable_by_key(|offered| offered.ticket);
            self.watch(id, watch);
        }
    }
}

/// Makes an offer, unless it was made a moment ago.
fn offer(
    offer: Offer,
    worker: WorkerId,
    earlier: Option<Offered>,
    roster: &mut Roster,
    now: Time,
) -> Offered {
    earlier
        .filter(|earlier| now - earlier.last < REPEAT)
        .unwrap_or_else(|| {
            if earlier.is_none() || !roster.is_backed_up(worker) {
                roster.offer(worker, offer, now);
            }
            Offered {
                ticket: offer.ticket,
                worker,
                first: earlier.map_or(now, |earlier| earlier.first),
                last: now,
            }
        })
}

impl Visit<'_> {
    fn is_under_cap(&self, id: WorkerId) -> bool {
        self.job.spec().per_worker.is_none_or(|most| {
            let running = self
                .state
                .worker(id)
                .map_or(0, |worker| worker.attempts_of(self.job.id()));
            running + (*self.shares.get(&id).unwrap_or(&0) as usize) < most as usize
        })
    }

    /// The worker that should have the shard: the one that has it, unless there is cause to move it.
    fn choose(
        &self,
        seat: Seat<'_>,
        assigned: Option<WorkerId>,
        offered: Option<Offered>,
        roster: &mut Roster,
    ) -> Option<WorkerId> {
        let Some(assigned) = assigned.filter(|worker| self.is_under_cap(*worker)) else {
            return roster.is_settled().then(|| {
                roster.place(self.state, self.pool, seat, |(id, _)| self.is_under_cap(id))
            })?;
        };
        let slots = |id| {
            let profile = self.state.worker(id).map(|worker| &worker.profile);
            profile.map_or(0, |profile| {
                if seat.timer.is_some() {
                    profile.timer_slots()
                } else {
                    profile.slots
                }
            }) as usize
        };
        let waited = offered.map_or(Span::ZERO, |offered| self.now.steady - offered.first);
        let full = self
            .state
            .worker(assigned)
            .is_some_and(|worker| worker.claims.len() >= slots(assigned));
        let has_room = |(id, load)| id != assigned && load < slots(id) && self.is_under_cap(id);
        // In a burst every worker is full now and then, and moving shards about would only add to it.
        let patience = match full {
            true if roster.is_getting_on(assigned, self.now.steady) => REPEAT,
            true => PATIENCE,
            false => IGNORED,
        };
        let moved =
            (waited >= patience).then(|| roster.place(self.state, self.pool, seat, has_room));
        moved.flatten().or(Some(assigned))
    }
}
