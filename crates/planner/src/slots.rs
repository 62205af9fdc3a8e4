//! The slots of every worker as the leader counts them, and the jobs that wait for one.
//!
//! An attempt has a slot from its offer until its result arrives. A shard is offered only if its
//! [`Shares`] and [`InputShares`] allow, so fairness holds whatever order a worker claims in.

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::ops::RangeInclusive;

use quorate_engine::{State, Worker};
use quorate_model::{JobId, SlotKind, Span, Ticket, Time, WorkerId};

use crate::input_shares::{Awaited, InputObstacle, InputShares};
use crate::shares::{Demand, Obstacle, Shares};

/// An attempt whose hold ends is never reported, so its slot is looked for this often.
const AUDIT_INTERVAL: Span = Span::seconds(1);
/// A claim whose fate the leader never learns keeps its slot this long.
const LONGEST_COMMIT: Span = Span::seconds(10);

#[derive(Default)]
pub(crate) struct Slots {
    workers: BTreeMap<WorkerId, WorkerSlots>,
    /// The workers that have got a slot back while jobs wait for one.
    freed: BTreeSet<WorkerId>,
    /// `None` until the claims of earlier terms have been counted.
    workers_seen: Option<u64>,
    next_audit: Time,
}

#[derive(Default)]
pub(crate) struct WorkerSlots {
    taken: BTreeMap<Ticket, Slot>,
    /// By [`SlotKind`].
    shares: [Shares; 2],
    inputs: InputShares,
    lines: BTreeMap<Line, Waiting>,
}

struct Slot {
    demand: Demand,
    /// Until then its claim may be in the log, and be granted whatever becomes of its offer.
    claimed_until: Time,
}

/// The jobs in one line all wait for the same share to have room.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Line {
    Slots(SlotKind, Obstacle),
    Inputs(InputObstacle),
}

#[derive(Default)]
pub(crate) struct Waiting {
    order: VecDeque<JobId>,
    members: BTreeSet<JobId>,
}

impl Waiting {
    pub(crate) fn len(&self) -> usize {
        self.order.len()
    }

    /// A job that is in the line already keeps its place.
    pub(crate) fn join(&mut self, job: JobId) {
        if self.members.insert(job) {
            self.order.push_back(job);
        }
    }

    pub(crate) fn pop(&mut self) -> Option<JobId> {
        let job = self.order.pop_front()?;
        self.members.remove(&job);
        Some(job)
    }
}

/// What an earlier process of the worker claimed takes no slot of this one.
pub(crate) fn has_attempt(worker: &Worker, ticket: &Ticket) -> bool {
    worker
        .claims
        .get(ticket)
        .is_some_and(|claim| !claim.orphaned)
}

impl WorkerSlots {
    /// With only the attempts that the worker has claimed.
    pub(crate) fn claimed(state: &State, worker: &Worker) -> WorkerSlots {
        let (mut slots, mut last) = (WorkerSlots::default(), None);
        for ticket in worker
            .claims
            .keys()
            .filter(|ticket| has_attempt(worker, ticket))
        {
            if let Some(job) = state.job(ticket.run.job) {
                let run = job.live_runs().get(ticket.run.number);
                let demand = match last {
                    Some((id, demand)) if id == ticket.run => demand,
                    _ => Demand::of(state, job, run),
                };
                last = Some((ticket.run, demand));
                slots.take(worker, *ticket, demand);
            }
        }
        slots
    }

    pub(crate) fn attempts(&self) -> impl Iterator<Item = (&Ticket, &Demand)> {
        self.taken
            .iter()
            .map(|(ticket, slot)| (ticket, &slot.demand))
    }

    pub(crate) fn shares(&self, kind: SlotKind) -> &Shares {
        &self.shares[kind as usize]
    }

    pub(crate) fn inputs(&self) -> &InputShares {
        &self.inputs
    }

    pub(crate) fn input_obstacle(&self, demand: Demand) -> Option<InputObstacle> {
        self.inputs.obstacle(demand, self.awaited_inputs())
    }

    fn awaited_inputs(&self) -> impl Awaited {
        |range: RangeInclusive<InputObstacle>| {
            let lines = Line::Inputs(*range.start())..=Line::Inputs(*range.end());
            match self.lines.range(lines).next_back()? {
                (Line::Inputs(obstacle), _) => Some(*obstacle),
                (Line::Slots(..), _) => None,
            }
        }
    }

    /// The line that this has to wait in, if it cannot have a slot now.
    pub(crate) fn line_for(&self, worker: &Worker, demand: Demand) -> Option<Line> {
        let kind = worker.profile.slot_for(demand.kind);
        match (self.shares(kind)).obstacle(worker.profile.slots_of(kind), demand) {
            Some(obstacle) => Some(Line::Slots(kind, obstacle)),
            None => self.input_obstacle(demand).map(Line::Inputs),
        }
    }

    fn take(&mut self, worker: &Worker, ticket: Ticket, mut demand: Demand) -> u32 {
        demand.kind = worker.profile.slot_for(demand.kind);
        match self.taken.entry(ticket) {
            Entry::Occupied(mut slot) => {
                let earlier = std::mem::replace(&mut slot.get_mut().demand, demand);
                self.release(earlier);
            }
            Entry::Vacant(free) => {
                let claimed_until = Time::MIN;
                free.insert(Slot {
                    demand,
                    claimed_until,
                });
            }
        }
        self.inputs.take(demand);
        self.shares[demand.kind as usize].take(demand)
    }

    fn give_back(&mut self, ticket: Ticket) -> bool {
        let slot = self.taken.remove(&ticket);
        slot.inspect(|slot| self.release(slot.demand)).is_some()
    }

    fn release(&mut self, demand: Demand) {
        self.shares[demand.kind as usize].give_back(demand);
        self.inputs.give_back(demand);
    }

    fn room(&self, worker: &Worker, line: Line) -> u32 {
        match line {
            Line::Slots(kind, obstacle) => {
                (self.shares(kind)).room(worker.profile.slots_of(kind), obstacle)
            }
            Line::Inputs(obstacle) => self.inputs.room(obstacle, self.awaited_inputs()),
        }
    }
}

impl Slots {
    /// Counts the claims of earlier terms. Only the first call does anything.
    pub(crate) fn begin(&mut self, state: &State) {
        if self.workers_seen.is_none() {
            self.workers_seen = Some(state.workers_version());
            let claimed = |worker: &Worker| (worker.id, WorkerSlots::claimed(state, worker));
            self.workers = state.workers().map(claimed).collect();
        }
    }

    /// Frees the slots of the attempts that have ended with no word from their workers.
    pub(crate) fn audit(
        &mut self,
        state: &State,
        now: Time,
        is_offered: impl Fn(Ticket, WorkerId) -> bool,
    ) {
        let version = Some(state.workers_version());
        if std::mem::replace(&mut self.workers_seen, version) == version && now < self.next_audit {
            return;
        }
        self.next_audit = now + AUDIT_INTERVAL;
        self.workers.retain(|id, slots| {
            let Some(worker) = state.worker(*id) else {
                return false;
            };
            let ended = slots.taken.iter_mut().filter_map(|(ticket, slot)| {
                if has_attempt(worker, ticket) {
                    slot.claimed_until = Time::MIN;
                    return None;
                }
                (slot.claimed_until < now && !is_offered(*ticket, *id)).then_some(*ticket)
            });
            for ticket in Vec::from_iter(ended) {
                slots.give_back(ticket);
            }
            if !slots.lines.is_empty() {
                self.freed.insert(*id);
            }
            true
        });
    }

    pub(crate) fn line_for(&self, worker: &Worker, demand: Demand) -> Option<Line> {
        self.workers.get(&worker.id)?.line_for(worker, demand)
    }

    /// Gives what [`Shares::take`] does.
    pub(crate) fn take(&mut self, worker: &Worker, ticket: Ticket, demand: Demand) -> u32 {
        (self.workers.entry(worker.id).or_default()).take(worker, ticket, demand)
    }

    pub(crate) fn claim_arrived(&mut self, worker: WorkerId, ticket: Ticket, now: Time) {
        if let Some(slot) =
            (self.workers.get_mut(&worker)).and_then(|slots| slots.taken.get_mut(&ticket))
        {
            slot.claimed_until = now + LONGEST_COMMIT;
        }
    }

    pub(crate) fn offer_withdrawn(&mut self, worker: WorkerId, ticket: Ticket, now: Time) {
        let slot = (self.workers.get(&worker)).and_then(|slots| slots.taken.get(&ticket));
        if slot.is_some_and(|slot| slot.claimed_until < now) {
            self.give_back(worker, ticket);
        }
    }

    pub(crate) fn give_back(&mut self, worker: WorkerId, ticket: Ticket) {
        if let Some(slots) = self.workers.get_mut(&worker)
            && slots.give_back(ticket)
            && !slots.lines.is_empty()
        {
            self.freed.insert(worker);
        }
    }

    pub(crate) fn wait(&mut self, worker: WorkerId, line: Line, job: JobId) {
        let lines = &mut self.workers.entry(worker).or_default().lines;
        lines.entry(line).or_default().join(job);
    }

    /// The lines that may have room now, each with its length. Of one worker's, those whose holders
    /// have the least come first.
    pub(crate) fn take_moving_lines(&mut self, state: &State) -> Vec<(WorkerId, Line, usize)> {
        let mut moving = Vec::new();
        for id in std::mem::take(&mut self.freed) {
            let Some((slots, worker)) = self.workers.get(&id).zip(state.worker(id)) else {
                continue;
            };
            let lines = slots.lines.iter();
            moving.extend(lines.filter_map(|(line, waiting)| {
                let room = slots.room(worker, *line);
                (room > 0).then_some((room, (id, *line, waiting.len())))
            }));
        }
        moving.sort_by_key(|(room, _)| std::cmp::Reverse(*room));
        moving.into_iter().map(|(_, line)| line).collect()
    }

    /// Takes the first job out of a line, if the line has room.
    pub(crate) fn next_in(&mut self, state: &State, worker: WorkerId, line: Line) -> Option<JobId> {
        let slots = self.workers.get_mut(&worker)?;
        if slots.room(state.worker(worker)?, line) == 0 {
            return None;
        }
        let waiting = slots.lines.get_mut(&line)?;
        let job = waiting.pop()?;
        if waiting.order.is_empty() {
            slots.lines.remove(&line);
        }
        Some(job)
    }

    pub(crate) fn workers_with_lines(&self) -> impl Iterator<Item = WorkerId> {
        let workers = self.workers.iter();
        workers.filter_map(|(id, slots)| (!slots.lines.is_empty()).then_some(*id))
    }
}
