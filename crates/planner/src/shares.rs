//! How one set of a worker's slots is shared.
//!
//! Nobody knows that an attempt will hang before it does, and a slot cannot be taken back. So each
//! job, destination and namespace must leave some slots free, and more the more it holds. One that
//! holds none may take the last. What a job must leave comes on top of what its destination and its
//! namespace must, so a job that hangs blocks no other job, and a host that hangs no other host.
//!
//! | Of 1,024 slots, alone | May take | Of which timers |
//! |---|---|---|
//! | A job that calls a host or a handler | 904 | 679 |
//! | A namespace's jobs that call one host, or one handler | 962 | 722 |
//! | A namespace | 993 | 745 |
//!
//! Fewer than 16 slots are too few to keep one free.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;

use quorate_engine::{Job, State};
use quorate_model::{JobId, Run, SlotKind, stable_hash, timer_slots};

use crate::input_shares::input_memory;

/// While few slots are free, a holder leaves this many for each that it has.
const LEFT_PER_SLOT: u32 = 4;
const FEWEST_SHARED: u32 = 16;

/// Whose slots are counted together. Namespaces and destinations are known by their hashes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Holder {
    Namespace(u64),
    Destination(u64),
    Job(JobId),
}

/// What one attempt needs, and whose shares it counts against.
#[derive(Clone, Copy)]
pub(crate) struct Demand {
    pub(crate) kind: SlotKind,
    pub(crate) timer: bool,
    pub(crate) input_bytes: u32,
    job: JobId,
    namespace: u64,
    destination: Option<u64>,
}

/// The share that keeps an attempt from having a slot.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Obstacle {
    /// The widest first, down to the one whose share is used up. With none, no slot is free at all.
    holders: [Option<Holder>; 3],
    timer: bool,
}

/// How much of one thing each holder has.
#[derive(Default)]
pub(crate) struct Holdings {
    held: BTreeMap<Holder, u64>,
    total: u64,
}

#[derive(Default)]
pub(crate) struct Shares {
    holdings: Holdings,
    taken_by_timers: u32,
}

impl Demand {
    /// The run is `None` for an attempt that has outlasted it.
    pub(crate) fn of(state: &State, job: &Job, run: Option<&Run>) -> Demand {
        let spec = job.spec();
        let namespace = spec.key.namespace.as_bytes();
        let destination = spec.action.destination();
        Demand {
            kind: spec.action.slot_kind(),
            timer: run.is_some_and(Run::is_bulk),
            input_bytes: run.map_or(0, |run| input_memory(state, job, run)),
            job: job.id(),
            namespace: spec.key.namespace_hash(),
            destination: destination.map(|name| stable_hash(&[namespace, &[0], name.as_bytes()])),
        }
    }

    /// The widest first.
    pub(crate) fn holders(self) -> impl DoubleEndedIterator<Item = Holder> {
        let destination = self.destination.map(Holder::Destination);
        (std::iter::once(Holder::Namespace(self.namespace)))
            .chain(destination)
            .chain([Holder::Job(self.job)])
    }
}

impl Holdings {
    pub(crate) fn total(&self) -> u64 {
        self.total
    }

    pub(crate) fn held_by(&self, holder: Holder) -> u64 {
        self.held.get(&holder).copied().unwrap_or(0)
    }

    /// Gives how much its destination now has, or its namespace if it has no destination.
    pub(crate) fn add(&mut self, demand: Demand, amount: u32) -> u64 {
        self.total += u64::from(amount);
        let mut by_group = 0;
        for holder in demand.holders().filter(|_| amount > 0) {
            let held = self.held.entry(holder).or_default();
            *held += u64::from(amount);
            if !matches!(holder, Holder::Job(_)) {
                by_group = *held;
            }
        }
        by_group
    }

    pub(crate) fn remove(&mut self, demand: Demand, amount: u32) {
        let amount = u64::from(amount);
        self.total -= amount;
        for holder in demand.holders().filter(|_| amount > 0) {
            match self.held.entry(holder) {
                Entry::Occupied(held) if *held.get() == amount => drop(held.remove()),
                held => drop(held.and_modify(|held| *held -= amount)),
            }
        }
    }
}

impl Shares {
    pub(crate) fn holdings(&self) -> &Holdings {
        &self.holdings
    }

    fn taken(&self) -> u32 {
        self.holdings.total as u32
    }

    /// Gives what [`Holdings::add`] does.
    pub(crate) fn take(&mut self, demand: Demand) -> u32 {
        self.taken_by_timers += u32::from(demand.timer);
        self.holdings.add(demand, 1) as u32
    }

    pub(crate) fn give_back(&mut self, demand: Demand) {
        self.taken_by_timers -= u32::from(demand.timer);
        self.holdings.remove(demand, 1);
    }

    /// The widest share that leaves no room for this, if any does.
    pub(crate) fn obstacle(&self, slots: u32, demand: Demand) -> Option<Obstacle> {
        // No share is used up before half the slots are, which spares most attempts the look-ups.
        if self.taken() < slots / 2 {
            return None;
        }
        let (mut holders, timer) = (demand.holders().enumerate(), demand.timer);
        let mut obstacle = Obstacle {
            holders: [None; 3],
            timer,
        };
        while self.room(slots, obstacle) > 0 {
            let (depth, holder) = holders.next()?;
            obstacle.holders[depth] = Some(holder);
        }
        Some(obstacle)
    }

    /// How many free slots are beyond those that these holders must leave. Timers must leave some of
    /// their own part too.
    pub(crate) fn room(&self, slots: u32, Obstacle { holders, timer }: Obstacle) -> u32 {
        let room_in = |slots: u32, taken: u32| {
            let left = (holders.into_iter().flatten()).map(|holder| self.must_leave(slots, holder));
            slots.saturating_sub(taken + left.sum::<u32>())
        };
        let room = room_in(slots, self.taken());
        match timer {
            true => room.min(room_in(timer_slots(slots), self.taken_by_timers)),
            false => room,
        }
    }

    fn must_leave(&self, slots: u32, holder: Holder) -> u32 {
        let parts = match holder {
            Holder::Namespace(_) | Holder::Destination(_) => 64,
            Holder::Job(_) => 32,
        };
        let reserve = ((slots + parts / 2) / parts).max(u32::from(slots >= FEWEST_SHARED));
        let held = self.holdings.held_by(holder) as u32;
        (LEFT_PER_SLOT * held).min(reserve) + held / parts
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn demand(namespace: u64, destination: u64, job: u64, timer: bool) -> Demand {
        Demand {
            kind: SlotKind::Call,
            timer,
            input_bytes: 0,
            job: JobId(job),
            namespace,
            destination: Some(destination),
        }
    }

    /// Gives how many slots the demands got before one was refused.
    fn fill(shares: &mut Shares, slots: u32, demand: impl Fn(u64) -> Demand) -> u64 {
        let mut count = 0;
        while shares.obstacle(slots, demand(count)).is_none() {
            shares.take(demand(count));
            count += 1;
        }
        count
    }

    #[test]
    fn each_holder_alone_takes_nearly_all() {
        let alone =
            |slots, demand: &dyn Fn(u64) -> Demand| fill(&mut Shares::default(), slots, demand);
        for (timer, most) in [(false, [904, 962, 993]), (true, [679, 722, 745])] {
            let job = alone(1024, &|_| demand(0, 0, 0, timer));
            let destination = alone(1024, &|turn| demand(0, 0, turn, timer));
            let namespace = alone(1024, &|turn| demand(0, turn, turn, timer));
            assert_eq!([job, destination, namespace], most);
        }
        for slots in 1..16 {
            assert_eq!(alone(slots, &|_| demand(0, 0, 0, false)), u64::from(slots));
        }
    }

    #[test]
    fn a_namespace_leaves_a_slot_of_a_small_worker_with_timers_too() {
        for (slots, timer) in (16..64).flat_map(|slots| [(slots, false), (slots, true)]) {
            let mut shares = Shares::default();
            fill(&mut shares, slots, |_| demand(0, 0, 0, false));
            fill(&mut shares, slots, |turn| {
                demand(0, turn + 1, turn + 1, timer)
            });
            assert_eq!(shares.obstacle(slots, demand(1, 99, 99, false)), None);
        }
    }

    #[test]
    fn a_newcomer_finds_room_after_ten_namespaces_have_taken_all_that_they_may() {
        let mut shares = Shares::default();
        for hog in 0..10 {
            let each = |turn| demand(hog, hog << 20 | turn, hog << 20 | turn, false);
            assert!(fill(&mut shares, 1024, each) > 0);
        }
        assert_eq!(
            shares.obstacle(1024, demand(10, 1 << 40, 1 << 40, false)),
            None
        );
    }
}
