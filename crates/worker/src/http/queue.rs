//! The calls that wait for one server, and the connections that they share.
//!
//! New connections are paced, so that a burst to a fast server shares a few, and a burst to a slow
//! server gets as many as it needs. Two limits do that:
//!
//! - **Turns.** Each dial takes one of [`TURNS`] turns, which comes back after [`TURN`], or sooner
//!   if that connection closes. That makes about 800 new connections a second. A turn cannot come
//!   back when the dial completes, since the kernel completes it before the server has accepted it.
//! - **A cap**, while responses are coming fast. A node that is short of CPU sees every server as
//!   slow, and more connections would only slow it further. So a server gets [`CONNECTIONS_PER_MS`]
//!   for each millisecond of its fastest recent response, which can carry more than a node can send.
//!
//! A dial is for no call in particular: the first call in the queue takes whichever connection is
//! ready first. But a call does not count on a dial that began before it came, which may be stuck.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::sync::oneshot;

use super::keep_alive::PooledConnection;

/// Some servers close after each response without saying so. No connection is reused until the
/// server has left one open for this long.
const KEEP_ALIVE_PROBE: Duration = Duration::from_millis(25);
const TURNS: usize = 4;
pub(super) const TURN: Duration = Duration::from_millis(5);
const CONNECTIONS_PER_MS: usize = 32;
/// Responses are coming fast when this many have come within two turns.
const FAST_SAMPLE: usize = 16;
/// How long a response counts as the fastest, unless a faster one comes.
const FASTEST_WINDOW: Duration = Duration::from_secs(3);
/// The most dials under way to one server. One more abandons the oldest.
const MAX_DIALS: usize = 128;
/// How long an unused queue is kept, for what it has learnt of its server.
const RETENTION: Duration = Duration::from_secs(600);

pub(super) struct Queue<Call> {
    waiting: VecDeque<Waiting<Call>>,
    /// The most recently used is last.
    idle: VecDeque<PooledConnection>,
    /// Each dial, and then its connection, holds a clone.
    open: Arc<()>,
    turns_taken: usize,
    dials_begun: u64,
    /// The dials under way, by number. Dropping a sender abandons its dial.
    dials: BTreeMap<u64, oneshot::Sender<()>>,
    /// The server has passed the [`KEEP_ALIVE_PROBE`].
    keeps_alive: bool,
    last_used: Instant,
    /// When the last [`FAST_SAMPLE`] responses came, oldest first.
    responses: VecDeque<Instant>,
    /// How long the fastest recent exchange took, and when it ended.
    fastest: (Duration, Instant),
}

struct Waiting<Call> {
    call: Call,
    priority: Priority,
    /// How many dials had begun when it joined the queue.
    earlier_dials: u64,
}

/// Calls are sent in this order, and within one priority in the order that they came.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub(crate) enum Priority {
    /// The call has waited its turn once already.
    Requeued,
    Normal,
    Low,
}

/// What the pool can do next. `Dial` and `Pause` take a turn, which [`Queue::turn_ended`] gives back.
pub(super) enum Step<Call> {
    Send(Call, PooledConnection),
    Dial(Dial),
    /// Ask again after a turn: by then the probe may have passed, or the cap been lifted.
    Pause,
}

pub(super) struct Dial {
    pub(super) number: u64,
    pub(super) counted: Arc<()>,
    pub(super) abandoned: oneshot::Receiver<()>,
}

impl<Call> Queue<Call> {
    pub(super) fn new() -> Queue<Call> {
        Queue {
            waiting: VecDeque::new(),
            idle: VecDeque::new(),
            open: Arc::new(()),
            turns_taken: 0,
            dials_begun: 0,
            dials: BTreeMap::new(),
            keeps_alive: false,
            last_used: Instant::now(),
            responses: VecDeque::new(),
            fastest: (Duration::MAX, Instant::now()),
        }
    }

    pub(super) fn push(&mut self, call: Call, priority: Priority) {
        let goes_first = |other: &Waiting<Call>| other.priority <= priority;
        let place = match self.waiting.back() {
            Some(last) if !goes_first(last) => self.waiting.partition_point(goes_first),
            _ => self.waiting.len(),
        };
        let waiting = Waiting {
            call,
            priority,
            earlier_dials: self.dials_begun,
        };
        self.waiting.insert(place, waiting);
    }

    pub(super) fn remove(&mut self, unwanted: impl Fn(&Call) -> bool) -> Vec<Call> {
        let waiting = std::mem::take(&mut self.waiting).into_iter();
        let (removed, kept): (VecDeque<_>, _) = waiting.partition(|each| unwanted(&each.call));
        self.waiting = kept;
        removed.into_iter().map(|each| each.call).collect()
    }

    /// After any change to the queue, the pool must ask until this gives `None`.
    pub(super) fn next_step(&mut self) -> Option<Step<Call>> {
        let earlier_dials = self.waiting.front()?.earlier_dials;
        if let Some(connection) = self.take_idle() {
            return Some(Step::Send(self.waiting.pop_front()?.call, connection));
        }
        let usable_dials = self.dials.range(earlier_dials + 1..).count();
        let needs_dial = usable_dials < self.waiting.len().min(MAX_DIALS);
        let is_probing = !self.idle.is_empty();
        if self.turns_taken == TURNS || !(needs_dial || is_probing) {
            return None;
        }
        self.turns_taken += 1;
        let cap = self.connection_cap(Instant::now());
        if !needs_dial || cap.is_some_and(|cap| self.open_connections() >= cap) {
            return Some(Step::Pause);
        }
        if self.dials.len() == MAX_DIALS {
            self.dials.pop_first();
        }
        let (wanted, abandoned) = oneshot::channel();
        self.dials_begun += 1;
        self.dials.insert(self.dials_begun, wanted);
        Some(Step::Dial(Dial {
            number: self.dials_begun,
            counted: self.open.clone(),
            abandoned,
        }))
    }

    pub(super) fn turn_ended(&mut self) {
        self.turns_taken -= 1;
    }

    /// Gives the call that the new connection is to take.
    pub(super) fn dial_succeeded(&mut self, number: u64) -> Option<Call> {
        self.dials.remove(&number);
        self.waiting.pop_front().map(|first| first.call)
    }

    /// Gives the call that fails with the dial: the first, if it has waited through all of it.
    pub(super) fn dial_failed(&mut self, number: u64) -> Option<Call> {
        self.dials.remove(&number);
        let waited = |first: &mut Waiting<Call>| first.earlier_dials < number;
        self.waiting.pop_front_if(waited).map(|first| first.call)
    }

    /// Takes a reusable connection, whose exchange began at `began`. It gives the connection back
    /// if there are too many, so that the caller can close it without holding the queue's lock.
    pub(super) fn put_back(
        &mut self,
        mut connection: PooledConnection,
        began: Instant,
    ) -> Option<PooledConnection> {
        let now = Instant::now();
        let took = now - began;
        self.last_used = now;
        self.record_response(took, now);
        // A fast exchange shows that the node is not overloaded, however many slow ones are open.
        let cap = self.connection_cap(now).filter(|_| took > TURN);
        if cap.is_some_and(|cap| self.open_connections() >= 2 * cap) {
            return Some(connection);
        }
        connection.mark_idle(now);
        self.idle.push_back(connection);
        None
    }

    /// Closes the connections that have been idle too long, and says whether to keep the queue.
    pub(super) fn sweep(&mut self) -> bool {
        self.idle.retain(|connection| !connection.has_expired());
        self.last_used.elapsed() < RETENTION
    }

    fn open_connections(&self) -> usize {
        Arc::strong_count(&self.open) - 1
    }

    fn record_response(&mut self, took: Duration, now: Instant) {
        if self.responses.len() == FAST_SAMPLE {
            self.responses.pop_front();
        }
        self.responses.push_back(now);
        if took <= self.fastest.0 || now - self.fastest.1 > FASTEST_WINDOW {
            self.fastest = (took, now);
        }
    }

    fn connection_cap(&self, now: Instant) -> Option<usize> {
        let fast = self.responses.len() == FAST_SAMPLE && now - self.responses[0] < 2 * TURN;
        (fast && self.keeps_alive)
            .then(|| CONNECTIONS_PER_MS * (1 + self.fastest.0.as_millis() as usize))
    }

    fn take_idle(&mut self) -> Option<PooledConnection> {
        while !self.keeps_alive {
            let probed = |oldest: &mut PooledConnection| oldest.idle_for() >= KEEP_ALIVE_PROBE;
            let oldest = self.idle.pop_front_if(probed)?;
            if !oldest.is_stale() {
                self.keeps_alive = true;
                return Some(oldest);
            }
        }
        self.idle.pop_back()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn dials(queue: &mut Queue<usize>) -> Vec<Dial> {
        let next = || match queue.next_step()? {
            Step::Dial(dial) => {
                queue.turn_ended();
                Some(dial)
            }
            _ => panic!("there is no connection"),
        };
        std::iter::from_fn(next).collect()
    }

    #[test]
    fn calls_wait_behind_those_of_a_higher_priority() {
        use Priority::*;
        let mut queue = Queue::new();
        for (call, priority) in [Low, Low, Normal, Requeued, Normal, Low]
            .into_iter()
            .enumerate()
        {
            queue.push(call, priority);
        }
        assert_eq!(queue.remove(|_| true), [3, 2, 4, 0, 1, 5]);
    }

    #[test]
    fn dials_that_outlive_their_calls_neither_hold_up_nor_fail_a_later_one() {
        let mut queue = Queue::new();
        (0..1000).for_each(|call| queue.push(call, Priority::Normal));
        let mut stuck = dials(&mut queue);
        assert_eq!(stuck.len(), MAX_DIALS);
        assert_eq!(queue.remove(|_| true).len(), 1000);

        queue.push(1000, Priority::Normal);
        let own = dials(&mut queue);
        assert_eq!(own.len(), 1);
        let abandoned = stuck[0].abandoned.try_recv();
        assert_eq!(abandoned, Err(oneshot::error::TryRecvError::Closed));
        assert_eq!(queue.dial_failed(stuck[1].number), None);
        assert_eq!(queue.dial_failed(own[0].number), Some(1000));
    }
}
