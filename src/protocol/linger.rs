//! Each update costs a commit on every node. In a burst more results and offers are always about
//! to come, so an update that holds up no scheduled shard waits a moment for them.

use crate::model::{Span, Time};

/// A burst has at least this many attempts running, and updates of this size.
pub(super) const BUSY: usize = 8;
/// It is over once there has been no such update for this long.
const LULL: Span = Span(100);
const LONGEST: Span = Span(20);
/// A host ends only a few commands a millisecond, so a batch of them takes longer to gather.
const LONGEST_WITH_COMMANDS: Span = Span(50);
const BRIEF: Span = Span(4);

/// How long the next update may wait.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Slack {
    None,
    /// For the last few attempts, here or on other nodes, whose way a commit would get in.
    Brief,
    Long,
}

#[derive(Default)]
pub(super) struct Linger {
    /// Set while an update is being held back.
    pub until: Option<Time>,
    /// The last attempt that started was a command.
    pub commands: bool,
    since: Option<Time>,
    burst_ends: Time,
}

impl Linger {
    pub fn holds_back(&mut self, slack: Slack, now: Time) -> bool {
        let most = if self.commands {
            LONGEST_WITH_COMMANDS
        } else {
            LONGEST
        };
        let longest = self.burst_ends.min(*self.since.get_or_insert(now) + most);
        let until = match slack {
            Slack::None => now,
            Slack::Brief => self.until.unwrap_or(longest).min(now + BRIEF),
            Slack::Long => longest,
        };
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
