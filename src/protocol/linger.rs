//! Each update costs a commit on every node. In a burst more results and offers are always about
//! to come, so an update that holds up no scheduled shard waits a moment for them.

use crate::model::{Span, Time};

/// A burst has at least this many attempts running, and updates of this size.
pub(super) const BUSY: usize = 8;
/// It is over once there has been no such update for this long.
const LULL: Span = Span(100);
const LONGEST: Span = Span(20);

#[derive(Default)]
pub(super) struct Linger {
    /// Set while an update is being held back.
    pub until: Option<Time>,
    burst_ends: Time,
}

impl Linger {
    pub fn holds_back(&mut self, may_linger: bool, now: Time) -> bool {
        let until = self.until.unwrap_or(now + LONGEST);
        self.until = (may_linger && now < until.min(self.burst_ends)).then_some(until);
        self.until.is_some()
    }

    pub fn sent(&mut self, size: usize, now: Time) {
        if size >= BUSY {
            self.burst_ends = now + LULL;
        }
    }
}
