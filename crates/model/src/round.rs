//! A round: the runs of connected jobs that belong to one due time.

use serde::{Deserialize, Serialize};

use crate::name::JobId;
use crate::run::{RunId, RunState};
use crate::time::Time;

/// How a round's parents must have ended for their child to run.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum When {
    #[default]
    Succeeded,
    Failed,
    Finished,
}

/// Tells one job's rounds apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Round {
    /// That job's due time. Jobs on different schedules have different ones in one round.
    pub due: Time,
    /// `None` if the due time alone names the round, as it does for a schedule's.
    pub origin: Option<Origin>,
}

/// What began a round that no schedule did: a trigger, a timer, or a join of unrelated jobs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Origin {
    /// For a join, the number is one that no run has.
    pub run: RunId,
    /// Any number of timers may share a due time, so such a round is not looked up by it.
    pub timer: bool,
}

/// A run's place in its round.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Step {
    pub origin: Option<Origin>,
    /// A person asked for this round, so no policy skips it and it is never late.
    pub requested: bool,
    pub inputs: Vec<Input>,
}

/// One parent's part in a round.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Input {
    pub parent: JobId,
    /// `None` for a parent that shares no due times with the others, whose next run counts.
    pub due: Option<Time>,
    /// The number of its run, and how that stood.
    pub run: Option<(u64, RunState)>,
}

impl When {
    /// Each state is of a parent that has ended, or `None` for one that never had a run.
    pub fn allows(self, mut states: impl Iterator<Item = Option<RunState>> + Clone) -> bool {
        let all_ran = states.clone().all(|state| state.is_some());
        all_ran
            && match self {
                When::Succeeded => states.all(|state| state == Some(RunState::Succeeded)),
                When::Failed => {
                    states.any(|state| matches!(state, Some(RunState::Failed | RunState::Lost)))
                }
                When::Finished => true,
            }
    }
}

impl Round {
    pub fn at(due: Time) -> Round {
        Round { due, origin: None }
    }

    pub fn is_timers(self) -> bool {
        self.origin.is_some_and(|origin| origin.timer)
    }
}
