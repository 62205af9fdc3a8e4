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
//! A TLS handshake costs as much as dozens of calls, so handshakes alone can starve a node until no
//! response comes fast. So past the cap such dials take longer turns, and none of their connections is
//! closed for being one too many.
//!
//! A dial is for no call in particular: the next call in the [`FairQueue`] takes whichever connection
//! is ready first. But calls do not count on a dial that began before they came, which may be stuck.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::sync::oneshot;

use super::fair_queue::{FairQueue, Flow};
use super::keep_alive::{IdleConnections, PooledConnection, Reuse};
use super::sockets::Sockets;

const TURNS: usize = 4;
pub(super) const TURN: Duration = Duration::from_millis(5);
const TLS_TURN_PAST_CAP: Duration = Duration::from_millis(40);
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
    waiting: FairQueue<Waiting<Call>>,
    /// How many waiting calls have each value of `earlier_dials`.
    arrivals: BTreeMap<u64, usize>,
    idle: IdleConnections,
    is_tls: bool,
    sockets: Arc<Sockets>,
    /// A dial has been put off for want of a socket, since the last sweep.
    lacked_socket: bool,
    /// Each dial, and then its connection, holds a clone.
    open: Arc<()>,
    turns_taken: usize,
    dials_begun: u64,
    /// The dials under way, by number. Dropping a sender abandons its dial.
    dials: BTreeMap<u64, oneshot::Sender<()>>,
    last_used: Instant,
    /// When the last [`FAST_SAMPLE`] responses came, oldest first.
    responses: VecDeque<Instant>,
    /// How long the fastest recent exchange took, and when it ended.
    fastest: (Duration, Instant),
}

struct Waiting<Call> {
    call: Call,
    /// How many dials had begun when it joined the queue.
    earlier_dials: u64,
}

/// Where a call joins those of its own job.
#[derive(Clone, Copy)]
pub(super) enum Place {
    /// The call has waited its turn once already.
    Front,
    Back,
}

/// What the pool can do next. `Dial` and `Pause` take a turn, which [`Queue::turn_ended`] gives back.
pub(super) enum Step<Call> {
    /// The call is in flight until [`Queue::finished`].
    Send(Call, PooledConnection),
    Dial(Dial),
    /// Ask again after a turn: by then the probe may have passed, or the cap been lifted.
    Pause,
}

pub(super) struct Dial {
    pub(super) number: u64,
    /// How long it keeps its turn.
    pub(super) turn: Duration,
    pub(super) counted: [Arc<()>; 2],
    pub(super) abandoned: oneshot::Receiver<()>,
}

impl<Call> Queue<Call> {
    pub(super) fn new(sockets: Arc<Sockets>, reuse: Reuse, is_tls: bool) -> Queue<Call> {
        Queue {
            waiting: FairQueue::new(),
            arrivals: BTreeMap::new(),
            idle: IdleConnections::new(reuse),
            is_tls,
            sockets,
            lacked_socket: false,
            open: Arc::new(()),
            turns_taken: 0,
            dials_begun: 0,
            dials: BTreeMap::new(),
            last_used: Instant::now(),
            responses: VecDeque::new(),
            fastest: (Duration::MAX, Instant::now()),
        }
    }

    pub(super) fn push(&mut self, call: Call, flow: Flow, place: Place) {
        let earlier_dials = self.dials_begun;
        *self.arrivals.entry(earlier_dials).or_default() += 1;
        let waiting = Waiting {
            call,
            earlier_dials,
        };
        match place {
            Place::Front => self.waiting.push_front(flow, waiting),
            Place::Back => self.waiting.push_back(flow, waiting),
        }
    }

    pub(super) fn remove(&mut self, unwanted: impl Fn(&Call) -> bool) -> Vec<Call> {
        let removed = self.waiting.remove(|each| unwanted(&each.call));
        removed.into_iter().map(|each| self.leave(each)).collect()
    }

    /// A call of this flow has no more use for the connection that it was given.
    pub(super) fn finished(&mut self, flow: Flow) {
        self.waiting.finished(flow);
    }

    /// After any change to the queue, the pool must ask until this gives `None`.
    pub(super) fn next_step(&mut self) -> Option<Step<Call>> {
        let earlier_dials = *self.arrivals.first_key_value()?.0;
        if let Some(connection) = self.idle.take() {
            return Some(Step::Send(self.pop()?, connection));
        }
        if self.turns_taken == TURNS {
            return None;
        }
        let usable_dials = self.dials.range(earlier_dials + 1..).count();
        let needs_dial = usable_dials < self.waiting.len().min(MAX_DIALS);
        let is_probing = self.idle.len() > 0 && !self.idle.keeps_alive();
        let cap = self.connection_cap(Instant::now());
        let busy = self.open_connections() - self.idle.len();
        let is_capped = cap.is_some_and(|cap| busy >= cap);
        let socket = (needs_dial && !is_capped).then(|| self.sockets.take(self.open_connections()));
        self.lacked_socket |= matches!(socket, Some(None));
        let Some(socket) = socket.flatten() else {
            let pauses = is_probing || (needs_dial && is_capped);
            self.turns_taken += usize::from(pauses);
            return pauses.then_some(Step::Pause);
        };
        self.turns_taken += 1;
        if self.dials.len() == MAX_DIALS {
            self.dials.pop_first();
        }
        let (wanted, abandoned) = oneshot::channel();
        self.dials_begun += 1;
        self.dials.insert(self.dials_begun, wanted);
        Some(Step::Dial(Dial {
            number: self.dials_begun,
            turn: match self.is_tls && busy >= self.enough_connections() {
                true => TLS_TURN_PAST_CAP,
                false => TURN,
            },
            counted: [self.open.clone(), socket],
            abandoned,
        }))
    }

    pub(super) fn turn_ended(&mut self) {
        self.turns_taken -= 1;
    }

    /// Gives the call that the new connection is to take, which is then in flight.
    pub(super) fn dial_succeeded(&mut self, number: u64) -> Option<Call> {
        self.dials.remove(&number);
        self.pop()
    }

    /// Gives the call that fails with the dial: the next, if it has waited through all of it.
    pub(super) fn dial_failed(&mut self, number: u64) -> Option<Call> {
        self.dials.remove(&number);
        let (flow, next) = self.waiting.pop_if(|next| next.earlier_dials < number)?;
        self.waiting.finished(flow);
        Some(self.leave(next))
    }

    /// The server had closed an idle connection that seemed safe to use.
    pub(super) fn found_closed(&mut self) {
        self.idle.distrust();
    }

    /// Takes a reusable connection, whose exchange began at `began`. It gives the connection back
    /// if there are too many, so that the caller can close it without holding the queue's lock.
    pub(super) fn put_back(
        &mut self,
        connection: PooledConnection,
        began: Instant,
    ) -> Option<PooledConnection> {
        let now = Instant::now();
        let took = now - began;
        self.last_used = now;
        self.record_response(took, now);
        // A fast exchange shows that the node is not overloaded, however many slow ones are open.
        let cap = self
            .connection_cap(now)
            .filter(|_| took > TURN && !self.is_tls);
        let is_needless = self.waiting.len() == 0 && self.sockets.are_scarce();
        if is_needless || cap.is_some_and(|cap| self.open_connections() >= 2 * cap) {
            return Some(connection);
        }
        self.idle.put(connection, now);
        None
    }

    /// Closes the connections that have been idle too long, and the dials that have outlived their
    /// calls. Says whether to keep the queue.
    pub(super) fn sweep(&mut self) -> bool {
        self.idle.sweep();
        while self.dials.len() > self.waiting.len() {
            self.dials.pop_first();
        }
        self.waiting.len() > 0 || self.last_used.elapsed() < RETENTION
    }

    /// Whether a dial has been put off for want of a socket since this was last asked. Nothing
    /// tells the queue when one is free again, so the pool must then ask for its next step.
    pub(super) fn take_lacked_socket(&mut self) -> bool {
        std::mem::take(&mut self.lacked_socket)
    }

    /// Dials count too.
    pub(super) fn open_connections(&self) -> usize {
        Arc::strong_count(&self.open) - 1
    }

    fn pop(&mut self) -> Option<Call> {
        let (_, next) = self.waiting.pop_if(|_| true)?;
        Some(self.leave(next))
    }

    fn leave(&mut self, waiting: Waiting<Call>) -> Call {
        match self.arrivals.get_mut(&waiting.earlier_dials) {
            Some(count) if *count > 1 => *count -= 1,
            _ => drop(self.arrivals.remove(&waiting.earlier_dials)),
        }
        waiting.call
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
        (fast && self.idle.keeps_alive()).then(|| self.enough_connections())
    }

    /// There is no such number until a response has come.
    fn enough_connections(&self) -> usize {
        let millis = usize::try_from(self.fastest.0.as_millis()).unwrap_or(usize::MAX);
        CONNECTIONS_PER_MS.saturating_mul(millis.saturating_add(1))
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

    fn queue_of(calls: usize, sockets: &Arc<Sockets>) -> Queue<usize> {
        let mut queue = Queue::new(sockets.clone(), Reuse::WhileIdle, false);
        (0..calls).for_each(|call| queue.push(call, Flow::default(), Place::Back));
        queue
    }

    #[test]
    fn a_server_stops_dialling_at_its_share_of_the_sockets_and_another_does_not() {
        let sockets = Sockets::within(180);
        let (mut greedy, mut other) = (queue_of(1000, &sockets), queue_of(1, &sockets));
        let held = dials(&mut greedy);
        assert_eq!((held.len(), greedy.take_lacked_socket()), (80, true));
        assert_eq!(
            (dials(&mut other).len(), other.take_lacked_socket()),
            (1, false)
        );
    }

    #[test]
    fn handshakes_slow_down_past_what_a_quick_server_needs_and_not_for_a_slow_one() {
        for (is_tls, answer_millis, quick_turns) in
            [(true, 1, 64), (true, 200, 100), (false, 1, 100)]
        {
            let mut queue = queue_of(100, &Sockets::within(4096));
            queue.is_tls = is_tls;
            queue.record_response(Duration::from_millis(answer_millis), Instant::now());
            let dials = dials(&mut queue);
            let quick = dials.iter().take_while(|dial| dial.turn == TURN);
            assert_eq!((dials.len(), quick.count()), (100, quick_turns));
        }
    }

    #[test]
    fn a_sweep_abandons_the_dials_that_no_call_is_left_for() {
        let mut queue = queue_of(5, &Sockets::within(4096));
        let mut stuck = dials(&mut queue);
        queue.remove(|call| *call > 1);
        queue.sweep();
        let abandoned = |dial: &mut Dial| {
            dial.abandoned.try_recv() == Err(oneshot::error::TryRecvError::Closed)
        };
        assert_eq!(
            Vec::from_iter(stuck.iter_mut().map(abandoned)),
            [true, true, true, false, false]
        );
    }

    #[test]
    fn dials_that_outlive_their_calls_neither_hold_up_nor_fail_a_later_one() {
        let mut queue = queue_of(1000, &Sockets::within(4096));
        let mut stuck = dials(&mut queue);
        assert_eq!(stuck.len(), MAX_DIALS);
        assert_eq!(queue.remove(|_| true).len(), 1000);

        queue.push(1000, Flow::default(), Place::Back);
        let own = dials(&mut queue);
        assert_eq!(own.len(), 1);
        let abandoned = stuck[0].abandoned.try_recv();
        assert_eq!(abandoned, Err(oneshot::error::TryRecvError::Closed));
        assert_eq!(queue.dial_failed(stuck[1].number), None);
        assert_eq!(queue.dial_failed(own[0].number), Some(1000));
    }
}
