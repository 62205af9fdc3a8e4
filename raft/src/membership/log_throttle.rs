//! Keeps a problem that persists from filling the log.

use std::time::Instant;

use crate::limits::LOG_REPEAT_INTERVAL;

#[derive(Default)]
pub(super) struct LogThrottle {
    last_logged: Option<(String, Instant)>,
}

impl LogThrottle {
    /// True if `problem` is new, or was last logged long ago.
    pub(super) fn should_log(&mut self, problem: &str) -> bool {
        let last = self.last_logged.as_ref();
        let due =
            last.is_none_or(|(logged, at)| logged != problem || at.elapsed() > LOG_REPEAT_INTERVAL);
        if due {
            self.last_logged = Some((problem.to_owned(), Instant::now()));
        }
        due
    }

    /// Forgets the problem, and returns whether one had been logged.
    pub(super) fn reset(&mut self) -> bool {
        self.last_logged.take().is_some()
    }
}
