//! When a connection may be used again.
//!
//! A request that meets a closing connection is in doubt, and cannot be sent again. So a connection
//! is reused only when the server is very unlikely to be closing it.

use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::sync::oneshot;

use super::connection::Connection;

/// Longer than a second, for jobs that fire each second. Shorter than two, the shortest time after
/// which common servers close an idle connection: a job with that same period would race them.
const LONGEST_IDLE: Duration = Duration::from_millis(1500);
/// A connection is given up this long before the idle time that its server states.
const IDLE_MARGIN: Duration = Duration::from_millis(500);

pub(super) struct PooledConnection {
    pub(super) connection: Connection,
    /// `None` until its first exchange is over.
    idle_since: Option<Instant>,
    _guard: OpenGuard,
}

/// Dropping it tells the server's queue that a connection has closed, or was never made.
pub(super) struct OpenGuard {
    /// Gives the dial's turn back early.
    pub(super) _turn: oneshot::Sender<()>,
    /// The queue counts the clones of this.
    pub(super) _counted: Arc<()>,
}

impl PooledConnection {
    pub(super) fn new(connection: Connection, guard: OpenGuard) -> PooledConnection {
        PooledConnection {
            connection,
            idle_since: None,
            _guard: guard,
        }
    }

    pub(super) fn mark_idle(&mut self, now: Instant) {
        self.idle_since = Some(now);
    }

    pub(super) fn idle_for(&self) -> Duration {
        self.idle_since
            .map_or(Duration::ZERO, |since| since.elapsed())
    }

    pub(super) fn has_expired(&self) -> bool {
        let stated = self.connection.stated_idle_time();
        let allowed = stated.map_or(LONGEST_IDLE, |time| time.saturating_sub(IDLE_MARGIN));
        self.idle_for() >= allowed.min(LONGEST_IDLE)
    }

    /// Whether it has been idle and is no longer safe to send on. This makes a system call.
    pub(super) fn is_stale(&self) -> bool {
        self.idle_since.is_some() && (self.has_expired() || self.connection.is_closing())
    }
}
