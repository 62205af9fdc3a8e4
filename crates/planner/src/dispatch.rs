//! Gets ready shards claimed: offers each at its time, and moves it if its worker does not take it.
//!
//! A shard that is not claimed has surely not started, so moving it is always safe. Offers live
//! only in the leader's memory. A move is a `Decision::Assign`, and the shard is offered to its new
//! worker once that is applied.
//!
//! A job is reviewed when its ready shards change, when the live workers change, and at its
//! recheck time. The review chooses a worker for each ready shard, and then:
//!
//! | The chosen worker | The shard is | Next review |
//! |---|---|---|
//! | There is none | left waiting, and unassigned if its worker has gone | when the workers change |
//! | Is not the assigned one | moved | when the move is applied |
//! | Has it, but may not claim it yet | left waiting | when it may be claimed |
//! | Has it | offered | after [`RESPONSE_TIMEOUT`], then every [`REPEAT_INTERVAL`] |
//!
//! A timer's shard starts with no worker and is offered without a move, because its claim also
//! assigns it. That saves a commit for each timer.
//!
//! A live worker keeps a shard that it has not claimed, until another has room and the offer is
//! this old:
//!
//! | The worker | Age of the offer |
//! |---|---|
//! | Is full, and has sent no update lately | [`RESPONSE_TIMEOUT`] |
//! | Is full, but is getting through its work | [`REPEAT_INTERVAL`] |
//! | Has room | [`IGNORED_AFTER`] |

use std::collections::{BTreeMap, BTreeSet};

use quorate_engine::{Decision, Job, State};
use quorate_model::{JobId, Phase, Run, Span, Ticket, Time, WorkerId};
use quorate_protocol::{CLAIM_LEAD, Offer};
use smallvec::SmallVec;

use crate::clock::Now;
use crate::liveness::{Liveness, RESPONSE_TIMEOUT};
use crate::placement::{Candidates, ShardToPlace, TimerBatcher};

/// An open offer is made again this often, in case it was lost.
const REPEAT_INTERVAL: Span = Span::seconds(1);
/// A worker that polls, has room, and still leaves an offer open this long loses the shard.
const IGNORED_AFTER: Span = Span::seconds(3);
const RETRY_AFTER_REFUSAL: Span = Span(20);
/// The wall clock and the steady clock drift apart, so a long wait is measured again this often.
const LONGEST_SLEEP: Span = Span::seconds(60);

/// Times here are on the steady clock, unless they say otherwise.
#[derive(Default)]
pub(crate) struct Dispatch {
    /// How far the state's ready index has been read.
    ready_position: u64,
    pending: BTreeMap<JobId, PendingJob>,
    /// The jobs of `pending`, by their recheck times.
    rechecks: BTreeSet<(Time, JobId)>,
    /// Jobs with a shard that no worker can take. Only a change of workers, or of the job, can help.
    unplaceable: BTreeSet<JobId>,
    liveness_version: u64,
    /// The moves and wakes for the next batch.
    moves: BTreeMap<Ticket, Option<WorkerId>>,
    wakes: BTreeSet<JobId>,
    offered_through: Time,
}

/// A job with ready shards that have yet to be claimed.
struct PendingJob {
    recheck: Time,
    /// In the order of their tickets.
    offers: SmallVec<[OpenOffer; 1]>,
}

#[derive(Clone, Copy)]
struct OpenOffer {
    ticket: Ticket,
    worker: WorkerId,
    first_made: Time,
    last_made: Time,
}

/// A shard that may start, with what the state and the earlier offers say of it.
struct ReadyShard<'a> {
    run: &'a Run,
    ticket: Ticket,
    /// When it may start, by the wall clock.
    from: Time,
    pinned: bool,
    assigned: Option<WorkerId>,
    /// The open offer to the assigned worker.
    offer: Option<OpenOffer>,
}

/// What the shards of one job share while it is reviewed.
struct JobReview<'a> {
    state: &'a State,
    job: &'a Job,
    candidates: &'a Candidates,
    now: Now,
    batcher: TimerBatcher,
    /// How many shards this review has given each worker. It is kept only for a job with `per_worker`.
    chosen: BTreeMap<WorkerId, u32>,
}

impl Dispatch {
    pub(crate) fn new(wall: Time) -> Dispatch {
        Dispatch {
            // The last leader may have offered calls this far ahead.
            offered_through: wall + CLAIM_LEAD,
            ..Dispatch::default()
        }
    }

    /// No shard has been offered that starts later than this, by the wall clock.
    pub(crate) fn offered_through(&self) -> Time {
        self.offered_through
    }

    /// Reviews each job that needs it.
    pub(crate) fn run(&mut self, state: &State, liveness: &mut Liveness, now: Now) {
        let mut jobs: Vec<JobId> = state
            .ready_since(self.ready_position)
            .inspect(|(position, _)| self.ready_position = *position)
            .map(|(_, id)| id)
            .collect();
        let due = (self.rechecks.iter()).take_while(|(time, _)| *time <= now.steady);
        jobs.extend(due.map(|(_, id)| *id));
        loop {
            jobs.sort_unstable();
            jobs.dedup();
            for id in jobs.drain(..) {
                self.review_job(id, state, liveness, now);
            }
            if self.liveness_version == liveness.version() {
                return;
            }
            self.liveness_version = liveness.version();
            // All shards leave a worker as soon as it has gone, and not each after its own wait.
            jobs.extend(std::mem::take(&mut self.unplaceable));
            jobs.extend(self.pending.keys());
        }
    }

    pub(crate) fn claim_refused(&mut self, ticket: Ticket, now: Time) {
        let id = ticket.run.job;
        if let Some(mut pending) = self.remove_pending(id) {
            pending.offers.retain(|offer| offer.ticket != ticket);
            pending.recheck = pending.recheck.min(now + RETRY_AFTER_REFUSAL);
            self.insert_pending(id, pending);
        }
    }

    pub(crate) fn has_offered(&self, ticket: Ticket, to: WorkerId) -> bool {
        (self.pending.get(&ticket.run.job))
            .and_then(|pending| find_offer(&pending.offers, ticket))
            .is_some_and(|offer| offer.worker == to)
    }

    pub(crate) fn next_recheck(&self) -> Option<Time> {
        self.rechecks.first().map(|(time, _)| *time)
    }

    pub(crate) fn take_decisions(&mut self, limit: usize, decisions: &mut Vec<Decision>) {
        let moves = std::iter::from_fn(|| self.moves.pop_first()).take(limit);
        decisions.extend(moves.map(|(ticket, worker)| Decision::Assign { ticket, worker }));
        let wakes = std::iter::from_fn(|| self.wakes.pop_first()).take(limit);
        decisions.extend(wakes.map(Decision::Wake));
    }

    fn insert_pending(&mut self, id: JobId, pending: PendingJob) {
        self.rechecks.insert((pending.recheck, id));
        self.pending.insert(id, pending);
    }

    fn remove_pending(&mut self, id: JobId) -> Option<PendingJob> {
        self.pending.remove(&id).inspect(|pending| {
            self.rechecks.remove(&(pending.recheck, id));
        })
    }

    fn review_job(&mut self, id: JobId, state: &State, liveness: &mut Liveness, now: Now) {
        let earlier = self
            .remove_pending(id)
            .map(|pending| pending.offers)
            .unwrap_or_default();
        self.unplaceable.remove(&id);
        let Some(job) = state
            .job(id)
            .filter(|job| job.live_runs().has_ready_shard())
        else {
            return;
        };
        let candidates = liveness.candidates(state, job.spec());
        let mut review = JobReview {
            state,
            job,
            candidates: &candidates,
            now,
            batcher: TimerBatcher::new(job, &candidates),
            chosen: BTreeMap::new(),
        };
        let (mut recheck, mut offers) = (Time::MAX, SmallVec::<[OpenOffer; 1]>::new());
        for shard in ready_shards(job, &earlier) {
            let Some(worker) = review.choose_worker(&shard, liveness) else {
                self.leave_unplaced(&review, &shard);
                continue;
            };
            let claimable = shard.from - job.claim_lead(shard.run, shard.ticket.attempt);
            let next_review = if shard.must_move_to(worker) {
                self.moves.insert(shard.ticket, Some(worker));
                now.steady + REPEAT_INTERVAL
            } else if claimable > now.wall {
                now.steady + (claimable - now.wall).min(LONGEST_SLEEP)
            } else {
                self.offered_through = self.offered_through.max(shard.from);
                let offer = shard.offer_to(worker, liveness, now.steady);
                offers.push(offer);
                offer.next_review(liveness, now.steady)
            };
            recheck = recheck.min(next_review);
        }
        if recheck != Time::MAX {
            offers.sort_unstable_by_key(|offer| offer.ticket);
            self.insert_pending(id, PendingJob { recheck, offers });
        }
    }

    fn leave_unplaced(&mut self, review: &JobReview, shard: &ReadyShard) {
        let (id, spec) = (review.job.id(), review.job.spec());
        self.unplaceable.insert(id);
        // A worker that is only slow keeps the shard, since no other could take it.
        let serves = |id| {
            review
                .state
                .worker(id)
                .is_some_and(|worker| worker.serves(spec))
        };
        if shard.assigned.is_none_or(serves) {
            return;
        }
        if !shard.pinned {
            self.moves.insert(shard.ticket, None);
        } else if review.now.wall > shard.from + spec.grace {
            // The engine ends a pinned shard whose worker has stayed away past the grace.
            self.wakes.insert(id);
        }
    }
}

fn ready_shards<'a>(job: &'a Job, offers: &'a [OpenOffer]) -> impl Iterator<Item = ReadyShard<'a>> {
    job.live_runs().into_iter().flat_map(move |run| {
        run.shards
            .iter()
            .zip(0..)
            .filter_map(move |(shard, index)| {
                let Phase::Waiting {
                    worker,
                    from,
                    ready: true,
                } = shard.phase
                else {
                    return None;
                };
                let ticket = Ticket {
                    run: job.run_id(run),
                    shard: index,
                    attempt: shard.attempts.len() as u32 + 1,
                };
                let offer = find_offer(offers, ticket);
                // Until a timer's shard is moved, only its offer says whose it is.
                let timer_offer = offer.filter(|_| run.timer().is_some());
                let assigned = worker.or(timer_offer.map(|offer| offer.worker));
                Some(ReadyShard {
                    run,
                    ticket,
                    from,
                    pinned: shard.pinned.is_some(),
                    assigned,
                    offer: offer.filter(|offer| Some(offer.worker) == assigned),
                })
            })
    })
}

fn find_offer(offers: &[OpenOffer], ticket: Ticket) -> Option<OpenOffer> {
    let index = offers.binary_search_by_key(&ticket, |offer| offer.ticket);
    Some(offers[index.ok()?])
}

impl ReadyShard<'_> {
    fn must_move_to(&self, worker: WorkerId) -> bool {
        match self.assigned {
            Some(assigned) => assigned != worker,
            None => self.run.timer().is_none(),
        }
    }

    /// Makes an offer, unless it was made a moment ago.
    fn offer_to(&self, worker: WorkerId, liveness: &mut Liveness, now: Time) -> OpenOffer {
        if let Some(recent) = self
            .offer
            .filter(|offer| now - offer.last_made < REPEAT_INTERVAL)
        {
            return recent;
        }
        let (ticket, timer) = (self.ticket, self.run.timer().is_some());
        if self.offer.is_none() || !liveness.is_backed_up(worker) {
            liveness.offer(worker, Offer { ticket, timer }, now);
        }
        OpenOffer {
            ticket,
            worker,
            first_made: self.offer.map_or(now, |offer| offer.first_made),
            last_made: now,
        }
    }
}

impl OpenOffer {
    fn next_review(&self, liveness: &Liveness, now: Time) -> Time {
        // An offer in a long queue may not have reached the worker, so an early look shows nothing.
        if now - self.last_made < RESPONSE_TIMEOUT && !liveness.has_long_queue(self.worker) {
            self.last_made + RESPONSE_TIMEOUT
        } else {
            self.last_made + REPEAT_INTERVAL
        }
    }
}

impl JobReview<'_> {
    /// The worker that should have the shard: the one that has it, unless there is cause to move it.
    fn choose_worker(&mut self, shard: &ReadyShard, liveness: &mut Liveness) -> Option<WorkerId> {
        let ReadyShard {
            run,
            ticket,
            assigned,
            ..
        } = *shard;
        let to_place = ShardToPlace {
            job: self.job,
            index: ticket.shard,
            turn: run.number + u64::from(ticket.attempt - 1),
            timer: (run.timer()).map(|timer| {
                (
                    self.batcher.turn(run.number, assigned.is_none()),
                    timer.key(),
                )
            }),
        };
        let current = assigned.filter(|id| self.candidates.contains(*id) && self.is_under_cap(*id));
        let worker = match current {
            _ if shard.pinned => current?,
            Some(current) => self
                .replacement(current, to_place, shard.offer, liveness)
                .unwrap_or(current),
            None if !liveness.is_warmed_up() => return None,
            None => liveness.place(self.state, self.candidates, to_place, |(id, _)| {
                self.is_under_cap(id)
            })?,
        };
        if self.job.spec().per_worker.is_some() {
            *self.chosen.entry(worker).or_default() += 1;
        }
        Some(worker)
    }

    /// Another worker with room, if `current` has left the offer open for too long.
    fn replacement(
        &self,
        current: WorkerId,
        shard: ShardToPlace<'_>,
        offer: Option<OpenOffer>,
        liveness: &mut Liveness,
    ) -> Option<WorkerId> {
        let age = self.now.steady - offer?.first_made;
        let slots = |id| {
            self.state.worker(id).map_or(0, |worker| match shard.timer {
                Some(_) => worker.profile.timer_slots(),
                None => worker.profile.slots,
            }) as usize
        };
        let is_full = (self.state.worker(current))
            .is_some_and(|worker| worker.claims.len() >= slots(current));
        // In a burst every worker is full now and then, and moving shards about would only add to it.
        let age_limit = match is_full {
            true if liveness.updated_recently(current, self.now.steady) => REPEAT_INTERVAL,
            true => RESPONSE_TIMEOUT,
            false => IGNORED_AFTER,
        };
        if age < age_limit {
            return None;
        }
        let has_room = |(id, load)| id != current && load < slots(id) && self.is_under_cap(id);
        liveness.place(self.state, self.candidates, shard, has_room)
    }

    fn is_under_cap(&self, id: WorkerId) -> bool {
        self.job.spec().per_worker.is_none_or(|cap| {
            let running =
                (self.state.worker(id)).map_or(0, |worker| worker.attempts_of(self.job.id()));
            running + (*self.chosen.get(&id).unwrap_or(&0) as usize) < cap as usize
        })
    }
}
