//! Which runs of connected jobs belong together.
//!
//! | A child's parents | A round is |
//! |---|---|
//! | have one schedule, or one ancestor | their shared due time |
//! | have different schedules | a due time of the one that fires least often, with the nearest of each other |
//! | have neither | their next runs |
//!
//! Where only some parents have a schedule or an ancestor in common, those make the rounds, and the
//! next run of each of the others joins them.
//!
//! | File | Holds |
//! |---|---|
//! | `rhythm` | When a job is due, by the schedules of its roots |
//! | `pairing` | The rounds of one child that a parent's run is part of |
//! | `members` | Every job's part in one round, and the requests that act on them all |
//! | `view` | A round as the API shows it |

mod members;
mod pairing;
mod rhythm;
mod view;

use std::collections::BTreeMap;

use quorate_engine::State;
use quorate_model::JobId;
use rhythm::Join;
pub(crate) use view::{awaited_parents, parents_without_next_run};

use crate::schedules::Schedules;

/// The jobs of one state, with what has been worked out about them so far.
pub struct Graph<'a> {
    state: &'a State,
    schedules: Schedules,
    joins: BTreeMap<JobId, Join>,
}

impl<'a> Graph<'a> {
    pub fn new(state: &'a State) -> Graph<'a> {
        Graph::with_schedules(state, Schedules::default())
    }

    pub(crate) fn with_schedules(state: &'a State, schedules: Schedules) -> Graph<'a> {
        Graph {
            state,
            schedules,
            joins: BTreeMap::new(),
        }
    }

    pub(crate) fn into_schedules(self) -> Schedules {
        self.schedules
    }
}
