//! Delays updates during a burst.
//!
//! Each update costs a commit on every node. In a burst more results and offers are always about to
//! come, so an update waits a moment for them, unless it holds something urgent. Outside a burst no
//! update waits.

use quorate_model::{Span, Time};

/// An update of this size begins or prolongs a burst. A worker with this many attempts is busy.
pub(super) const BURST_SIZE: usize = 8;
/// A burst is over once there has been no such update for this long.
const BURST_GAP: Span = Span(100);
const SHORT_DELAY: Span = Span(4);
const BUSY_DELAY: Span = Span(20);
const CPU_BOUND_DELAY: Span = Span(50);

/// How long the next update may wait, during a burst.
#[derive(Clone, Copy)]
pub(super) enum AllowedDelay {
    None,
    /// Only a few attempts are left, here or on other nodes, and a commit would get in their way.
    Short,
    Busy,
    /// The worker's own processor is what limits it, so waiting loses nothing and saves commits.
    CpuBound,
}

#[derive(Default)]
pub(super) struct Batching {
    /// Both are set while an update is being delayed.
    since: Option<Time>,
    until: Option<Time>,
    burst_ends: Time,
}

impl Batching {
    pub(super) fn should_wait(&mut self, allowed: AllowedDelay, now: Time) -> bool {
        let since = *self.since.get_or_insert(now);
        let until = self.burst_ends.min(match allowed {
            AllowedDelay::None => now,
            AllowedDelay::Short => self.until.unwrap_or(Time::MAX).min(now + SHORT_DELAY),
            AllowedDelay::Busy => since + BUSY_DELAY,
            AllowedDelay::CpuBound => since + CPU_BOUND_DELAY,
        });
        self.until = (now < until).then_some(until);
        self.since = self.until.and(self.since);
        self.until.is_some()
    }

    /// When the update that is being delayed must go.
    pub(super) fn deadline(&self) -> Option<Time> {
        self.until
    }

    pub(super) fn record_sent(&mut self, size: usize, now: Time) {
        if size >= BURST_SIZE {
            self.burst_ends = now + BURST_GAP;
        }
    }
}
