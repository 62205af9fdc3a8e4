//! Names what has taken the room of a worker that is short of it.

use std::fmt;

use quorate_engine::{State, Worker};
use quorate_model::{Name, SlotKind, Ticket};

use crate::input_shares::INPUT_ROOM;
use crate::shares::{Demand, Holder};
use crate::slots::WorkerSlots;

const MIB: u64 = 1 << 20;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Resource {
    Slots(SlotKind),
    /// The memory for inputs, in MiB.
    Inputs,
}

/// One of a worker's resources, of which the largest holder may take no more.
#[derive(Clone, Debug, PartialEq)]
pub struct Crowding {
    pub worker: Name,
    pub resource: Resource,
    pub size: u64,
    pub taken: u64,
    /// How much the holder has. It is the narrowest one with over half of what is taken, or else the
    /// largest namespace.
    pub held: u64,
    pub namespace: Name,
    pub destination: Option<Name>,
    pub job: Option<Name>,
}

impl Crowding {
    /// It reads all the worker's claims.
    pub fn of(state: &State, worker: &Worker) -> Vec<Crowding> {
        let has_many = SlotKind::BOTH.into_iter().any(|kind| {
            let slots = worker.profile.slots_of(worker.profile.slot_for(kind));
            worker.claims.len() >= slots as usize / 2
        });
        let is_child = |ticket: &Ticket| {
            (state.job(ticket.run.job)).is_some_and(|job| !job.spec().parents().is_empty())
        };
        if !has_many && !worker.claims.keys().any(is_child) {
            return Vec::new();
        }
        let slots = WorkerSlots::claimed(state, worker);
        let resources = SlotKind::BOTH.map(Resource::Slots).into_iter();
        (resources.chain([Resource::Inputs]))
            .filter_map(|resource| Crowding::of_resource(state, worker, &slots, resource))
            .collect()
    }

    fn of_resource(
        state: &State,
        worker: &Worker,
        slots: &WorkerSlots,
        resource: Resource,
    ) -> Option<Crowding> {
        let (holdings, size, unit) = match resource {
            Resource::Slots(kind) => (
                slots.shares(kind).holdings(),
                worker.profile.slots_of(kind),
                1,
            ),
            Resource::Inputs => (slots.inputs().holdings(), INPUT_ROOM, MIB),
        };
        let takes_it = |demand: &Demand| match resource {
            Resource::Slots(kind) => demand.kind == kind,
            Resource::Inputs => demand.input_bytes > 0,
        };
        let attempts = slots.attempts().filter(|(_, demand)| takes_it(demand));
        let (ticket, demand) = attempts.max_by_key(|(_, demand)| {
            let mut held = demand.holders().map(|holder| holdings.held_by(holder));
            [held.next(), held.next(), held.next()]
        })?;
        let has_room = match resource {
            Resource::Slots(kind) => slots.shares(kind).obstacle(size, *demand).is_none(),
            Resource::Inputs => slots.input_obstacle(*demand).is_none(),
        };
        if has_room {
            return None;
        }
        let has_most = |holder: &Holder| holdings.held_by(*holder) > holdings.total() / 2;
        let holder = (demand.holders().rfind(has_most)).or(demand.holders().next())?;
        let spec = state.job(ticket.run.job)?.spec();
        let destination = spec.action.destination().map(Name::from);
        Some(Crowding {
            worker: worker.name.clone(),
            resource,
            size: u64::from(size) / unit,
            taken: holdings.total() / unit,
            held: holdings.held_by(holder) / unit,
            namespace: spec.key.namespace.clone(),
            destination: destination.filter(|_| matches!(holder, Holder::Destination(_))),
            job: matches!(holder, Holder::Job(_)).then(|| spec.key.name.clone()),
        })
    }

    /// In words. A reader who is limited to one namespace learns no name from another.
    pub fn describe(&self, reader: Option<&str>) -> impl fmt::Display {
        let is_hidden = reader.is_some_and(|own| *own != *self.namespace);
        fmt::from_fn(move |f| {
            let Crowding {
                worker,
                size,
                taken,
                held,
                namespace,
                ..
            } = self;
            let what = match self.resource {
                Resource::Slots(SlotKind::Call) => "slots for HTTP calls",
                Resource::Slots(SlotKind::Other) => "slots",
                Resource::Inputs => "MiB for inputs",
            };
            write!(
                f,
                "{taken} of the {size} {what} of worker {worker} are taken, {held} by "
            )?;
            match (&self.job, &self.destination) {
                _ if is_hidden => write!(f, "another namespace"),
                (Some(job), _) => write!(f, "job {job:?} of namespace {namespace:?}"),
                (_, Some(name)) => write!(f, "jobs of namespace {namespace:?} that call {name}"),
                _ => write!(f, "namespace {namespace:?}"),
            }
        })
    }
}
