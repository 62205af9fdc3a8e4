//! Each update costs a commit on every node. In a burst of timers more results and offers are always
//! about to come, so an update that is only about timers waits a moment for them.

use crate::model::{Span, Time};

/// A burst has at least this many timers running, and updates of this size.
const BUSY: u32 = 8;
/// It is over once there has been no such update for this long.
const LULL: Span = Span(100);
const LONGEST: Span = Span(20);

#[derive(Default)]
pub(super) struct Linger {
    pub running_timers: u32,
    /// Set while an update is being held back.
    pub until: Option<Time>,
    burst_ends: Time,
}

impl Linger {
    pub fn holds_back(&mut self, only_timers: bool, now: Time) -> bool {
        let in_burst = self.running_timers >= BUSY && now < self.burst_ends;
        let until = self.until.unwrap_or(now + LONGEST);
        self.until = (only_timers && in_burst && now < until).then_some(until);
        self.until.is_some()
    }

    pub fn sent(&mut self, size: usize, now: Time) {
        if size >= BUSY as usize {
            self.burst_ends = now + LULL;
        }
    }
}
