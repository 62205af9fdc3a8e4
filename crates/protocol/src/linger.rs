//! Each update costs a commit on every node. In a burst more results and offers are always about
//! to come, so an update waits a moment for them, unless it has something urgent.

use quorate_model::{Span, Time};

/// A burst has at least this many attempts running, and updates of this size.
pub(super) const BUSY: usize = 8;
/// It is over once there has been no such update for this long.
const LULL: Span = Span(100);
const LONGEST: Span = Span(20);
const LONGEST_WHEN_LOADED: Span = Span(50);
const BRIEF: Span = Span(4);

/// How long the next update may wait.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Slack {
    None,
    /// For the last few attempts, here or on other nodes, whose way a commit would get in.
    Brief,
    Long,
    /// What limits this worker is its own processor, so waiting loses nothing and spares it commits.
    Loaded,
}

#[derive(Default)]
pub(super) struct Linger {
    /// Set while an update is being held back.
    pub until: Option<Time>,
    since: Option<Time>,
    burst_ends: Time,
}

impl Linger {
    pub fn holds_back(&mut self, slack: Slack, now: Time) -> bool {
        let since = *self.since.get_or_insert(now);
        let until = self.burst_ends.min(match slack {
            Slack::None => now,
            Slack::Brief => self.until.unwrap_or(Time::MAX).min(now + BRIEF),
            Slack::Long => since + LONGEST,
            Slack::Loaded => since + LONGEST_WHEN_LOADED,
        });
        self.until = (now < until).then_some(until);
        self.since = self.until.and(self.since);
        self.until.is_some()
    }

    pub fn sent(&mut self, size: usize, now: Time) {
        if size >= BUSY {
            self.burst_ends = now + LULL;
        }
    }
}
