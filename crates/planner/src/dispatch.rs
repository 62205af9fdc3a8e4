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
//! | Has no slot for it, and no other has | left waiting | when its turn in [`Slots`] comes |
//! | Has it, but its pool or namespace is full | left waiting | when its turn in [`Quotas`] comes |
//! | Has it | offered | after [`RESPONSE_TIMEOUT`], then every [`REPEAT_INTERVAL`] |
//!
//! A timer's or a fan-out's shard starts with no worker and is offered without a move, because its claim also
//! assigns it. That saves a commit for each timer.
//!
//! A live worker that leaves an offer open loses the shard after a while, if another has room.

use std::collections::{BTreeMap, BTreeSet};

use quorate_engine::{Decision, Job, ReadAhead, State, Worker};
use quorate_model::{JobId, Phase, Span, Ticket, Time, WorkerId};
use quorate_protocol::{CLAIM_LEAD, Offer};
use smallvec::SmallVec;

use crate::clock::Now;
use crate::liveness::{Liveness, RESPONSE_TIMEOUT};
use crate::quotas::Quotas;
use crate::review::{JobReview, OpenOffer, ReadyShard, find_offer, ready_shards};
use crate::shares::Demand;
use crate::slots::{Slots, has_attempt};

/// An open offer is made again this often, in case it was lost.
const REPEAT_INTERVAL: Span = Span::seconds(1);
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
    /// Jobs with a shard that no worker can take or has room for, which a change of workers may help.
    unplaceable: BTreeSet<JobId>,
    slots: Slots,
    quotas: Quotas,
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
        self.slots.begin(state);
        let pending = &self.pending;
        (self.slots).audit(state, now.steady, |ticket, to| {
            has_offered(pending, ticket, to)
        });
        self.review_waiting(state, liveness, now);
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
            let mut ahead = ReadAhead::of(jobs.iter().copied());
            for id in jobs.drain(..) {
                ahead.reach(id, state);
                self.review_job(id, state, liveness, now);
            }
            if self.liveness_version == liveness.version() {
                // An offer that a review has withdrawn leaves a slot free.
                return self.review_waiting(state, liveness, now);
            }
            self.liveness_version = liveness.version();
            // All shards leave a worker as soon as it has gone, and not each after its own wait.
            jobs.extend(std::mem::take(&mut self.unplaceable));
            jobs.extend(self.pending.keys());
        }
    }

    /// Gives the slots that have come free to the jobs that waited for them. One that wants more goes
    /// to the back of its line.
    fn review_waiting(&mut self, state: &State, liveness: &mut Liveness, now: Now) {
        for (worker, line, length) in self.slots.take_moving_lines(state) {
            for _ in 0..length {
                let Some(id) = self.slots.next_in(state, worker, line) else {
                    break;
                };
                self.review_job(id, state, liveness, now);
            }
        }
        for (quota, length) in self.quotas.moving_lines(state) {
            for _ in 0..length {
                let Some(id) = self.quotas.next_in(state, &quota) else {
                    break;
                };
                self.review_job(id, state, liveness, now);
            }
        }
    }

    /// A worker may claim what an earlier leader assigned and offered to it. That is allowed if this
    /// leader could make the same offer now, and it then counts as made.
    pub(crate) fn adopt_offer(
        &mut self,
        state: &State,
        worker: &Worker,
        ticket: Ticket,
        now: Time,
    ) -> bool {
        let id = ticket.run.job;
        let found = state.job(id).and_then(|job| {
            let run = job.live_runs().get(ticket.run.number)?;
            let is_assigned = matches!(run.shard(ticket.shard)?.phase,
                Phase::Waiting { worker: Some(assigned), .. } if assigned == worker.id);
            is_assigned.then(|| Demand::of(state, job, Some(run)))
        });
        let is_moving =
            (self.pending.get(&id)).is_some_and(|job| find_offer(&job.offers, ticket).is_some());
        let Some(demand) =
            found.filter(|each| !is_moving && self.slots.line_for(worker, *each).is_none())
        else {
            return false;
        };
        self.slots.take(worker, ticket, demand);
        let mut pending = self.remove_pending(id).unwrap_or(PendingJob {
            recheck: Time::MAX,
            offers: SmallVec::new(),
        });
        let offer = OpenOffer {
            ticket,
            worker: worker.id,
            made: Some((now, now)),
            is_quiet: false,
        };
        let place = pending.offers.partition_point(|each| each.ticket < ticket);
        pending.offers.insert(place, offer);
        pending.recheck = pending.recheck.min(now + RESPONSE_TIMEOUT);
        self.insert_pending(id, pending);
        true
    }

    pub(crate) fn attempts_ended(
        &mut self,
        state: &State,
        worker: WorkerId,
        tickets: impl Iterator<Item = Ticket>,
    ) {
        self.slots.begin(state);
        tickets.for_each(|ticket| self.slots.give_back(worker, ticket));
    }

    pub(crate) fn slots(&self) -> &Slots {
        &self.slots
    }

    pub(crate) fn claim_arrived(&mut self, worker: WorkerId, ticket: Ticket, now: Time) {
        self.slots.claim_arrived(worker, ticket, now);
    }

    pub(crate) fn claim_refused(&mut self, worker: WorkerId, ticket: Ticket, now: Time) {
        let id = ticket.run.job;
        self.slots.give_back(worker, ticket);
        if let Some(mut pending) = self.remove_pending(id) {
            if let Some(offer) = find_offer(&pending.offers, ticket) {
                self.slots.offer_withdrawn(offer.worker, ticket, now);
                self.quotas.withdrawn(ticket);
            }
            pending.offers.retain(|offer| offer.ticket != ticket);
            pending.recheck = pending.recheck.min(now + RETRY_AFTER_REFUSAL);
            self.insert_pending(id, pending);
        }
    }

    pub(crate) fn has_offered(&self, ticket: Ticket, to: WorkerId) -> bool {
        has_offered(&self.pending, ticket, to)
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
        let job = state.job(id);
        let pending = (job.filter(|job| job.live_runs().has_ready_shard()))
            .and_then(|job| self.review_shards(job, &earlier, state, liveness, now));
        let offers = pending.as_ref().map_or(&[][..], |pending| &pending.offers);
        for &OpenOffer { ticket, worker, .. } in &earlier {
            let stands = find_offer(offers, ticket).is_some_and(|offer| offer.worker == worker)
                || (state.worker(worker)).is_some_and(|worker| has_attempt(worker, &ticket));
            if !stands {
                self.slots.offer_withdrawn(worker, ticket, now.steady);
            }
            if find_offer(offers, ticket).is_none() {
                self.quotas.withdrawn(ticket);
            }
        }
        if let Some(pending) = pending {
            self.insert_pending(id, pending);
        }
    }

    /// Gives `None` if no shard needs another look at any set time.
    fn review_shards(
        &mut self,
        job: &Job,
        earlier: &[OpenOffer],
        state: &State,
        liveness: &mut Liveness,
        now: Now,
    ) -> Option<PendingJob> {
        let candidates = liveness.candidates(state, job.spec());
        let quotas = Vec::from_iter(state.quotas_of(job.spec()));
        let (room, tightest) = self.quotas.tightest(state, &quotas).unzip();
        let mut review = JobReview::new(state, job, &candidates, room.unwrap_or(u32::MAX), now);
        let (mut recheck, mut offers) = (Time::MAX, SmallVec::<[OpenOffer; 1]>::new());
        for shard in ready_shards(job, earlier) {
            let claimable = shard.from - job.claim_lead(shard.run, shard.ticket.attempt);
            let is_due = claimable <= now.wall;
            let Some((worker, mut offer)) = review.place(&shard, is_due, liveness, &mut self.slots)
            else {
                self.leave_unplaced(&review, &shard);
                continue;
            };
            let next_review = if shard.must_move_to(worker) {
                self.moves.insert(shard.ticket, Some(worker));
                now.steady + REPEAT_INTERVAL
            } else if !is_due {
                now.steady + (claimable - now.wall).min(LONGEST_SLEEP)
            } else if let Some(offer) = &mut offer {
                self.offered_through = self.offered_through.max(shard.from);
                make_offer(offer, shard.run.is_bulk(), liveness, now.steady)
            } else {
                Time::MAX
            };
            offers.extend(offer);
            recheck = recheck.min(next_review);
        }
        (self.quotas).offered(&quotas, offers.iter().map(|offer| offer.ticket));
        if let Some(quota) = tightest.filter(|_| review.lacks_quota) {
            self.quotas.wait(quota, job.id());
        }
        for (worker, line) in review.into_lines() {
            self.slots.wait(worker, line, job.id());
            self.unplaceable.insert(job.id());
        }
        offers.sort_unstable_by_key(|offer| offer.ticket);
        (recheck != Time::MAX).then_some(PendingJob { recheck, offers })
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

fn has_offered(pending: &BTreeMap<JobId, PendingJob>, ticket: Ticket, to: WorkerId) -> bool {
    (pending.get(&ticket.run.job))
        .and_then(|pending| find_offer(&pending.offers, ticket))
        .is_some_and(|offer| offer.worker == to)
}

/// Makes an offer, unless it was made a moment ago. Gives when to look at it again.
fn make_offer(offer: &mut OpenOffer, timer: bool, liveness: &mut Liveness, now: Time) -> Time {
    let OpenOffer { ticket, worker, .. } = *offer;
    let (first, last) = match offer.made {
        Some((first, last)) if now - last < REPEAT_INTERVAL => (first, last),
        made => {
            if made.is_none() || !liveness.is_backed_up(worker) {
                liveness.offer(worker, Offer { ticket, timer }, offer.is_quiet, now);
            }
            (made.map_or(now, |(first, _)| first), now)
        }
    };
    offer.made = Some((first, last));
    // An offer in a long queue may not have reached the worker, so an early look shows nothing.
    if now - last < RESPONSE_TIMEOUT && !liveness.has_long_queue(worker) {
        last + RESPONSE_TIMEOUT
    } else {
        last + REPEAT_INTERVAL
    }
}
