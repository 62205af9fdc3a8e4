//! One look at a job's ready shards: the worker that each should have, and whether it has a slot there.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;

use quorate_engine::{Job, State};
use quorate_model::{Phase, Placement, Run, Span, Ticket, Time, WorkerId};

use crate::clock::Now;
use crate::liveness::Liveness;
use crate::placement::{Candidates, ShardToPlace, TimerBatcher};
use crate::shares::Demand;
use crate::slots::{Line, Slots};

/// A worker that polls, and still leaves an offer open this long, loses the shard.
const IGNORED_AFTER: Span = Span::seconds(3);

const FEW_SLOTS: u32 = 16;

/// A slot that is kept for a shard.
#[derive(Clone, Copy)]
pub(crate) struct OpenOffer {
    pub(crate) ticket: Ticket,
    pub(crate) worker: WorkerId,
    /// When the worker was first and last told. `None` while the shard is being moved to it.
    pub(crate) made: Option<(Time, Time)>,
    /// Its destination, or else its namespace, had few of the worker's slots.
    pub(crate) is_quiet: bool,
}

/// A shard that may start, with what the state and the earlier offers say of it.
pub(crate) struct ReadyShard<'a> {
    pub(crate) run: &'a Run,
    pub(crate) ticket: Ticket,
    /// When it may start, by the wall clock.
    pub(crate) from: Time,
    pub(crate) pinned: bool,
    pub(crate) assigned: Option<WorkerId>,
    offer: Option<OpenOffer>,
}

/// What the shards of one job share while it is reviewed.
pub(crate) struct JobReview<'a> {
    pub(crate) state: &'a State,
    pub(crate) job: &'a Job,
    pub(crate) now: Now,
    candidates: &'a Candidates,
    batcher: TimerBatcher,
    /// Each worker's attempts of the job, with the shards that this review has given it. It is kept only
    /// for a job with `per_worker`.
    attempts: RefCell<BTreeMap<WorkerId, usize>>,
    /// The workers that were found to have no room, for timers or for other runs.
    full: RefCell<BTreeMap<(WorkerId, bool), Line>>,
    /// What a shard of the run with this number needs. Working that out may read the store.
    demand: Cell<Option<(u64, Demand)>>,
    is_waiting: bool,
    /// How many more shards the job's pool and namespace allow offers for.
    quota_room: u32,
    pub(crate) lacks_quota: bool,
}

/// `offers` are in the order of their tickets.
pub(crate) fn ready_shards<'a>(
    job: &'a Job,
    offers: &'a [OpenOffer],
) -> impl Iterator<Item = ReadyShard<'a>> {
    job.live_runs().into_iter().flat_map(move |run| {
        run.indexed_shards().filter_map(move |(index, shard)| {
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
            // Until a timer's or a fan-out's shard is moved, only its offer says whose it is.
            let timer_offer = offer.filter(|_| run.is_bulk());
            Some(ReadyShard {
                run,
                ticket,
                from,
                pinned: shard.pinned.is_some(),
                assigned: worker.or(timer_offer.map(|offer| offer.worker)),
                offer,
            })
        })
    })
}

pub(crate) fn find_offer(offers: &[OpenOffer], ticket: Ticket) -> Option<OpenOffer> {
    let index = offers.binary_search_by_key(&ticket, |offer| offer.ticket);
    Some(offers[index.ok()?])
}

impl ReadyShard<'_> {
    pub(crate) fn must_move_to(&self, worker: WorkerId) -> bool {
        match self.assigned {
            Some(assigned) => assigned != worker,
            None => !self.run.is_bulk(),
        }
    }
}

impl<'a> JobReview<'a> {
    pub(crate) fn new(
        state: &'a State,
        job: &'a Job,
        candidates: &'a Candidates,
        quota_room: u32,
        now: Now,
    ) -> Self {
        JobReview {
            state,
            job,
            now,
            candidates,
            batcher: TimerBatcher::new(job, candidates),
            attempts: RefCell::default(),
            full: RefCell::default(),
            demand: Cell::default(),
            is_waiting: false,
            quota_room,
            lacks_quota: false,
        }
    }

    /// The worker that should have the shard, which is the one that has it unless there is cause to
    /// move it, and the slot that the shard has there. Only one that is due takes a slot.
    pub(crate) fn place(
        &mut self,
        shard: &ReadyShard,
        is_due: bool,
        liveness: &mut Liveness,
        slots: &mut Slots,
    ) -> Option<(WorkerId, Option<OpenOffer>)> {
        let ReadyShard {
            run,
            ticket,
            assigned,
            ..
        } = *shard;
        let mut to_place = ShardToPlace {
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
        // A fan-out's shards go to the workers in blocks, as timers do.
        if run.fan_out.is_some() && self.job.spec().placement != Placement::Hash {
            let turn = self.batcher.turn(ticket.shard.into(), assigned.is_none());
            to_place.index = turn as u32;
        }
        let can_keep = |id: &WorkerId| self.candidates.contains(*id) && self.is_under_cap(*id);
        // A shard that is being moved to a slot goes on to that one.
        let offered = shard.offer.map(|offer| offer.worker).filter(can_keep);
        let chosen = match offered.or(assigned.filter(can_keep)) {
            Some(current) => current,
            None if shard.pinned || !liveness.is_warmed_up() => return None,
            None => liveness.place(self.state, self.candidates, to_place, |id| {
                self.is_under_cap(id)
            })?,
        };
        let made = shard.offer.and_then(|offer| offer.made);
        let is_ignored = made.is_some_and(|(first, _)| self.now.steady - first >= IGNORED_AFTER);
        let mut placed = (chosen, shard.offer.filter(|_| is_due && offered.is_some()));
        let needs_quota = is_due && shard.offer.is_none();
        if needs_quota && self.quota_room == 0 {
            self.lacks_quota = true;
        } else if is_due && (offered.is_none() || is_ignored) {
            let has_room = |id| self.has_room(id, run, slots);
            let other = |id| id != chosen && self.is_under_cap(id) && has_room(id);
            let with_room = match offered.is_none() && has_room(chosen) {
                true => Some(chosen),
                false if shard.pinned => None,
                false => liveness.place(self.state, self.candidates, to_place, other),
            };
            match with_room.and_then(|id| self.state.worker(id)) {
                Some(worker) => {
                    self.quota_room -= u32::from(needs_quota);
                    let is_quiet = slots.take(worker, ticket, self.demand_of(run)) <= FEW_SLOTS;
                    let (worker, made) = (worker.id, None);
                    placed = (
                        worker,
                        Some(OpenOffer {
                            ticket,
                            worker,
                            made,
                            is_quiet,
                        }),
                    );
                }
                None => self.is_waiting |= offered.is_none(),
            }
        }
        if let Some(attempts) = self.attempts.get_mut().get_mut(&placed.0) {
            *attempts += 1;
        }
        Some(placed)
    }

    /// The lines that the job must wait in, if a shard that is due got no slot.
    pub(crate) fn into_lines(self) -> impl Iterator<Item = (WorkerId, Line)> + use<> {
        let (full, is_waiting) = (self.full.into_inner().into_iter(), self.is_waiting);
        full.filter_map(move |((worker, _), line)| is_waiting.then_some((worker, line)))
    }

    fn demand_of(&self, run: &Run) -> Demand {
        let demand = match self.demand.get() {
            Some((number, demand)) if number == run.number => demand,
            _ => Demand::of(self.state, self.job, Some(run)),
        };
        self.demand.set(Some((run.number, demand)));
        demand
    }

    fn has_room(&self, id: WorkerId, run: &Run, slots: &Slots) -> bool {
        let mut full = self.full.borrow_mut();
        if full.contains_key(&(id, run.is_bulk())) {
            return false;
        }
        let worker = self.state.worker(id);
        let line = worker.and_then(|worker| slots.line_for(worker, self.demand_of(run)));
        full.extend(line.map(|line| ((id, run.is_bulk()), line)));
        line.is_none()
    }

    fn is_under_cap(&self, id: WorkerId) -> bool {
        self.job.spec().per_worker.is_none_or(|cap| {
            let running =
                || (self.state.worker(id)).map_or(0, |worker| worker.attempts_of(self.job.id()));
            *self.attempts.borrow_mut().entry(id).or_insert_with(running) < cap as usize
        })
    }
}
