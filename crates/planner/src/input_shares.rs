//! How the memory that a worker has for inputs is shared.
//!
//! An attempt's inputs count from its offer until its result arrives, as its slot does. So one that
//! has to wait for room waits unclaimed, and its `timeout` has not begun.
//!
//! A namespace and a job must each leave free half as much as they hold. So a job alone takes about
//! half of the room, and a namespace two thirds. A job that holds some also leaves enough for the largest
//! inputs that wait in its namespace, which would otherwise never find that much free at once. A namespace
//! does the same for those that hold less than it.

use std::ops::RangeInclusive;

use quorate_api::attempt::uses_of_inputs;
use quorate_engine::{Job, State};
use quorate_model::limits::{HELD_INPUT_BYTES, UNCOUNTED_TEXT_BYTES};
use quorate_model::{JobId, Run};

use crate::shares::{Demand, Holder, Holdings};

pub(crate) const INPUT_ROOM: u32 = HELD_INPUT_BYTES as u32;

/// The share that has no room for an attempt's inputs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct InputObstacle {
    /// The namespace, and the job unless the namespace's share is the one that is used up.
    holders: [Option<Holder>; 2],
    bytes: u32,
}

/// Gives the last of the obstacles, in that range, for which a job waits.
pub(crate) trait Awaited:
    Fn(RangeInclusive<InputObstacle>) -> Option<InputObstacle>
{
}

impl<F: Fn(RangeInclusive<InputObstacle>) -> Option<InputObstacle>> Awaited for F {}

#[derive(Default)]
pub(crate) struct InputShares(Holdings);

/// The memory that an attempt of the run needs: its parents' results, its action and its payload, with
/// each copy that it makes of them.
pub(crate) fn input_memory(state: &State, job: &Job, run: &Run) -> u32 {
    let (action, payload) = (&job.spec().action, run.payload());
    if action.handler().is_some() {
        return 0;
    }
    let text = match action.size() + payload.map_or(0, str::len) {
        ..=UNCOUNTED_TEXT_BYTES => 0,
        bytes => 2 * bytes,
    };
    let results = match run
        .has_inputs()
        .then(|| uses_of_inputs(action, payload.is_some()))
    {
        None | Some(0) => 0,
        Some(uses) => state.input_bytes(run) * (1 + uses),
    };
    (text + results).min(HELD_INPUT_BYTES / 2) as u32
}

/// The largest inputs for which each namespace's share has no room. It steps from one namespace to the
/// next, since one may have thousands of sizes waiting.
fn largest_of_each_namespace(awaited: impl Awaited) -> impl Iterator<Item = InputObstacle> {
    let bound = |namespace, job, bytes| InputObstacle {
        holders: [namespace, job],
        bytes,
    };
    let last_job = Some(Holder::Job(JobId(u64::MAX)));
    let mut end = bound(Some(Holder::Namespace(u64::MAX)), last_job, u32::MAX);
    let each = std::iter::from_fn(move || {
        let namespace = awaited(bound(None, None, 0)..=end)?.holders[0];
        end = bound(namespace, None, 0);
        Some(awaited(end..=bound(namespace, None, u32::MAX)))
    });
    each.flatten()
}

impl InputShares {
    pub(crate) fn holdings(&self) -> &Holdings {
        &self.0
    }

    pub(crate) fn take(&mut self, demand: Demand) {
        self.0.add(demand, demand.input_bytes);
    }

    pub(crate) fn give_back(&mut self, demand: Demand) {
        self.0.remove(demand, demand.input_bytes);
    }

    /// The widest share that leaves no room for this, if any does.
    pub(crate) fn obstacle(&self, demand: Demand, awaited: impl Awaited) -> Option<InputObstacle> {
        let bytes = Some(demand.input_bytes).filter(|bytes| *bytes > 0)?;
        let (namespace, job) = (demand.holders().next(), demand.holders().next_back());
        let shares = [[namespace, None], [namespace, job]];
        (shares.into_iter())
            .map(|holders| InputObstacle { holders, bytes })
            .find(|obstacle| self.room(*obstacle, &awaited) == 0)
    }

    /// How many times over those inputs fit in what these holders need not leave.
    pub(crate) fn room(
        &self,
        InputObstacle { holders, bytes }: InputObstacle,
        awaited: impl Awaited,
    ) -> u32 {
        let [namespace, job] = holders;
        let held_by = |holder: Option<Holder>| holder.map_or(0, |holder| self.0.held_by(holder));
        let is_owed = |waiting: &InputObstacle| match waiting.holders[0] {
            own if own == namespace => held_by(job) > 0,
            other => held_by(other) < held_by(namespace),
        };
        let owed = largest_of_each_namespace(awaited).filter(is_owed);
        let larger = (owed.map(|waiting| waiting.bytes).max()).filter(|most| *most > bytes);
        let left = (holders.into_iter().flatten()).map(|holder| self.0.held_by(holder) / 2);
        let left = left.sum::<u64>() + larger.map_or(0, u64::from);
        u64::from(INPUT_ROOM).saturating_sub(self.0.total() + left) as u32 / bytes
    }
}
