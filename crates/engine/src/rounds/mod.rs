//! Joins parents to their children, round by round.
//!
//! A parent's run sends its children a [`Notice`] when it opens and when it ends. A child then keeps
//! a [`WaitingRound`], which it makes known to its own children in turn. So a whole graph knows of a
//! due time as soon as one root has fired it.
//!
//! ```text
//!                        one parent                    all have ended
//!   Notice ──────────────────────────────▶ Waiting ───────────────────▶ a run, or a skip
//!      │                                    ▲   ▲                                    │
//!      ╰──▶ inbox ──▶ the planner pairs it ─╯   ╰── a parent runs again ─────────────╯
//! ```
//!
//! A notice only says where to look. How a parent stands is always read from its run, and whether a
//! child has had its round from its own. That is why no order or repetition of notices runs a child
//! early or twice. Where history may have lost the child's run, a parent's re-run opens no round. A
//! timer's round cannot be found by its due time, so it gets one notice for each end of each parent,
//! and an index finds it if it was skipped.
//!
//! | File | Holds |
//! |---|---|
//! | `waiting` | What a child keeps |
//! | `lookup` | How a job stands in a round, and whether it may yet get a run |
//! | `review`, `next_runs`, `rechecks` | What a notice, a pairing or the time does to a child's rounds |
//! | `ending`, `closing` | Whether a round ends in a run or a skip, and the making of either |
//! | `delivery`, `requests` | The steps of one command, and what people ask of whole rounds |

mod closing;
mod delivery;
mod ending;
mod lookup;
mod next_runs;
mod rechecks;
mod requests;
mod review;
mod waiting;

use quorate_model::{Cause, JobId, Round, Run, RunState, Time};
use serde::{Deserialize, Serialize};

pub use self::requests::{RoundAct, RoundRequest, RoundSteps};
pub use self::waiting::{AwaitedParent, Rounds, Standing, WaitingRound};

/// Tells a child that something has happened in one of a parent's rounds.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Notice {
    pub parent: JobId,
    pub round: Round,
    /// The number of the parent's run, if it has one.
    pub(crate) run: Option<u64>,
    /// How that run has just ended.
    pub ended: Option<RunState>,
    /// The last due time and the count, if the run stands for several that were skipped.
    pub range: Option<(Time, Option<u64>)>,
    pub(crate) requested: bool,
    /// The run has ended before.
    pub(crate) again: bool,
    /// The children have had its success, so this can only change a round that waits or was skipped.
    pub(crate) counted: bool,
}

/// What the planner makes of a notice to a child of several parents.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Pairing {
    /// The rounds that the run is part of. Most of a frequent parent's runs are part of none.
    Rounds(Vec<PairedRound>),
    /// The parent shares no due times with the others, so its next run counts.
    Next,
    /// All of these rounds are skipped, since the parent skipped them.
    Skipped {
        first: Time,
        through: Time,
        count: Option<u64>,
    },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PairedRound {
    pub round: Round,
    /// Each parent's due time, in the order of `after`. It is `None` if its next run counts.
    pub parents: Vec<Option<Time>>,
}

impl Notice {
    pub(crate) fn of(job: JobId, run: &Run) -> Notice {
        let range = run.skipped_range.as_ref();
        Notice {
            run: Some(run.number),
            ended: run.verdict().map(|verdict| verdict.state()),
            range: (range.filter(|range| range.count != Some(1)))
                .map(|range| (range.through, range.count)),
            requested: run.has_ended_before
                || matches!(run.cause, Cause::Backfill { .. })
                || run.step.as_ref().is_some_and(|step| step.requested),
            again: run.has_ended_before,
            counted: run.counted,
            ..Notice::opened(job, run.round(job), false)
        }
    }

    /// The parent has a round that waits, and no run for it yet.
    fn opened(parent: JobId, round: Round, requested: bool) -> Notice {
        Notice {
            parent,
            round,
            run: None,
            ended: None,
            range: None,
            requested,
            again: false,
            counted: false,
        }
    }

    /// What the parent had for that round has gone, which opens no round.
    pub(crate) fn withdrawn(parent: JobId, round: Round) -> Notice {
        Notice {
            again: true,
            counted: true,
            ..Notice::opened(parent, round, false)
        }
    }
}
