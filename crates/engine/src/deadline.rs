//! When a job's policies next have something to do, if nothing else happens first.

use quorate_model::Time;
use serde::{Deserialize, Serialize};

/// The earliest of the times that the policies asked for. Each settling starts it afresh, and the
/// planner wakes the job once it has come.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Deadline(Option<Time>);

impl Deadline {
    pub(crate) fn at(time: Option<Time>) -> Deadline {
        Deadline(time)
    }

    pub(crate) fn get(self) -> Option<Time> {
        self.0
    }

    pub(crate) fn lower_to(&mut self, time: Time) {
        self.0 = earliest(self.0, time);
    }
}

pub(crate) fn earliest(so_far: Option<Time>, time: Time) -> Option<Time> {
    Some(so_far.map_or(time, |so_far| so_far.min(time)))
}
