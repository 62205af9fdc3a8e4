//! What a change to one job may read and touch outside that job.

use std::collections::{BTreeSet, VecDeque};

use quorate_model::{Fence, JobId, Key, Time};

use crate::effects::Effect;
use crate::maintenance::Windows;
use crate::namespaces::Namespaces;
use crate::rounds::Notice;
use crate::store::Store;
use crate::timers::pace::Pace;
use crate::workers::Workers;

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct ApplyContext {
    /// The time of the command being applied, or of the last one.
    pub now: Time,
    pub store: Store,
    pub workers: Workers,
    pub namespaces: Namespaces,
    pub windows: Windows,
    pub last_fence: Fence,
    /// Only format 1 uses this: the successes that have yet to reach their jobs' children.
    pub successes: Vec<(Key, Time)>,
    /// What children have yet to be told of their parents' runs, oldest first.
    pub notices: VecDeque<Notice>,
    /// The children whose rounds must be looked at. It is empty between commands.
    pub reviews: BTreeSet<JobId>,
    /// How many shards this command has made for rounds. It is zero between commands.
    pub round_shards: usize,
    /// Whether the runs of timers and triggers are at their limit. It is set only while a job changes.
    pub is_memory_scarce: bool,
    pub pace: Pace,
    /// The due time of the last run that was triggered by hand for a job with children.
    pub last_triggered: Time,
    /// What the command has done so far. It is empty between commands.
    pub effects: Vec<Effect>,
}

impl ApplyContext {
    pub(crate) fn next_fence(&mut self) -> Fence {
        self.last_fence.0 += 1;
        self.last_fence
    }
}
