//! When a connection may be used again.
//!
//! A request that meets a closing connection is in doubt, and cannot be sent again. So a connection
//! is reused only when the server is very unlikely to be closing it. Few servers say how long they
//! keep an idle connection, so that is learnt by watching: a connection is reused only if its server
//! has been seen to leave one open for clearly longer than this one has been idle.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::sync::oneshot;

use super::connection::Connection;

/// Some servers close after each response without saying so. No connection is reused until the
/// server has left one open for this long.
const KEEP_ALIVE_PROBE: Duration = Duration::from_millis(25);
/// A server that has passed that probe is trusted for this long, with no more proof.
const SHORTEST_REUSE: Duration = Duration::from_millis(400);
/// Longer than a second, for jobs that fire each second.
const LONGEST_REUSE: Duration = Duration::from_millis(1500);
/// A connection is given up this long before its server may close it, which covers a round trip.
const IDLE_MARGIN: Duration = Duration::from_millis(500);

/// How long a connection may have been idle under [`Reuse::BackToBack`]. It is about a round trip.
const BACK_TO_BACK: Duration = Duration::from_millis(1);

/// Which connections a pool uses again.
#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) enum Reuse {
    /// Any that its server is unlikely to be closing.
    #[default]
    WhileIdle,
    /// Only one that has just been answered on. A host that has died in silence refuses no request on
    /// an open connection, which leaves that in doubt. A fresh answer shows as well as a fresh
    /// handshake that the host is there, so a burst can share connections at no more risk.
    BackToBack,
}

pub(super) struct PooledConnection {
    pub(super) connection: Connection,
    /// `None` until its first exchange is over.
    idle_since: Option<Instant>,
    /// For how long it may be idle, as judged when it was last taken.
    reuse_time: Duration,
    _guard: OpenGuard,
}

/// Dropping it tells the server's queue that a connection has closed, or was never made.
pub(super) struct OpenGuard {
    /// Gives the dial's turn back early.
    pub(super) _turn: oneshot::Sender<()>,
    /// The queue counts the clones of the first, and the process those of the second.
    pub(super) _counted: [Arc<()>; 2],
}

/// One server's connections that no call is using.
#[derive(Default)]
pub(super) struct IdleConnections {
    reuse: Reuse,
    /// The most recently used is last.
    connections: VecDeque<PooledConnection>,
    /// The longest that the server has been seen to leave an idle connection open.
    proven: Duration,
}

impl PooledConnection {
    pub(super) fn new(connection: Connection, guard: OpenGuard) -> PooledConnection {
        PooledConnection {
            connection,
            idle_since: None,
            reuse_time: Duration::MAX,
            _guard: guard,
        }
    }

    fn idle_for(&self) -> Duration {
        self.idle_since
            .map_or(Duration::ZERO, |since| since.elapsed())
    }

    pub(super) fn has_expired(&self) -> bool {
        self.idle_for() >= self.reuse_time
    }

    /// Whether its server has closed it while it was idle. This may make a system call.
    pub(super) fn was_closed(&mut self) -> bool {
        self.idle_since.is_some() && self.connection.is_closing()
    }
}

impl IdleConnections {
    pub(super) fn new(reuse: Reuse) -> IdleConnections {
        IdleConnections {
            reuse,
            ..IdleConnections::default()
        }
    }

    pub(super) fn len(&self) -> usize {
        self.connections.len()
    }

    /// Whether the server has passed the [`KEEP_ALIVE_PROBE`].
    pub(super) fn keeps_alive(&self) -> bool {
        self.proven >= KEEP_ALIVE_PROBE
    }

    pub(super) fn put(&mut self, mut connection: PooledConnection, now: Instant) {
        connection.idle_since = Some(now);
        self.connections.push_back(connection);
    }

    pub(super) fn take(&mut self) -> Option<PooledConnection> {
        let taken = self.take_newest().or_else(|| {
            self.watch_oldest();
            self.take_newest()
        });
        if taken.is_none() && self.reuse == Reuse::BackToBack && self.keeps_alive() {
            // These have all been idle too long, and there is nothing more for them to prove.
            self.connections.clear();
        }
        taken
    }

    /// The server has closed a connection sooner than expected, so it must prove itself again.
    pub(super) fn distrust(&mut self) {
        self.proven = self.proven.min(KEEP_ALIVE_PROBE);
    }

    /// Closes the connections that can neither be used nor prove anything more.
    pub(super) fn sweep(&mut self) {
        self.watch_oldest();
        let longest = LONGEST_REUSE + IDLE_MARGIN;
        let kept = if self.proven < longest {
            longest
        } else {
            LONGEST_REUSE
        };
        self.connections.retain(|each| each.idle_for() < kept);
    }

    fn take_newest(&mut self) -> Option<PooledConnection> {
        self.connections.pop_back_if(|newest| {
            let safe = reuse_time(self.proven, newest.connection.stated_idle_time());
            newest.reuse_time = match self.reuse {
                Reuse::WhileIdle => safe,
                Reuse::BackToBack => safe.min(BACK_TO_BACK),
            };
            !newest.has_expired()
        })
    }

    fn watch_oldest(&mut self) {
        while let Some(oldest) = self.connections.front_mut()
            && let idle = oldest.idle_for()
            && idle >= self.proven + KEEP_ALIVE_PROBE
        {
            if !oldest.was_closed() {
                self.proven = idle;
                return;
            }
            self.connections.pop_front();
        }
    }
}

/// For how long a connection may have been idle, and still be used.
fn reuse_time(proven: Duration, stated: Option<Duration>) -> Duration {
    let safe = match stated {
        _ if proven < KEEP_ALIVE_PROBE => Duration::ZERO,
        Some(stated) => stated.saturating_sub(IDLE_MARGIN),
        None => proven.saturating_sub(IDLE_MARGIN).max(SHORTEST_REUSE),
    };
    safe.min(LONGEST_REUSE)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_connection_is_reused_only_well_within_what_its_server_has_shown_or_stated() {
        for (proven, stated, expected) in [
            (0, None, 0),
            (0, Some(60_000), 0),
            (25, None, 400),
            // A server that closes after a second never proves more than this.
            (1000, None, 500),
            (2000, None, 1500),
            (3000, None, 1500),
            (25, Some(5000), 1500),
            (3000, Some(1000), 500),
        ] {
            let millis = Duration::from_millis;
            assert_eq!(
                reuse_time(millis(proven), stated.map(millis)),
                millis(expected)
            );
        }
    }
}
