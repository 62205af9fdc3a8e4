//! What a change to one job may read and touch outside that job.

use quorate_model::{Fence, Key, Time};

use crate::effects::Effect;
use crate::store::Store;
use crate::workers::Workers;

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct ApplyContext {
    /// The time of the command being applied, or of the last one.
    pub now: Time,
    pub store: Store,
    pub workers: Workers,
    pub last_fence: Fence,
    /// The jobs and due times of successes that have yet to reach those jobs' children. It is empty
    /// between commands.
    pub successes: Vec<(Key, Time)>,
    /// What the command has done so far. It is empty between commands.
    pub effects: Vec<Effect>,
}

impl ApplyContext {
    pub(crate) fn next_fence(&mut self) -> Fence {
        self.last_fence.0 += 1;
        self.last_fence
    }
}
