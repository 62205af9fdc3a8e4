//! The calls that wait for one server, and the connections that they share.
//!
//! New connections are paced: a burst to a quick server shares a few, and one to a slow server gets
//! as many as it needs. A dial is for no call in particular: a call takes whichever connection is
//! there first, and counts on no dial that began before it came.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::sync::oneshot;

use super::connection::Connection;
use super::response::Head;

/// Some servers close after each response without saying so. One that has left a connection open
/// for this long is not one of them.
const PROOF: Duration = Duration::from_millis(25);
/// Each turn allows one dial, and comes back after `TURN`, or when that connection closes. The
/// kernel completes a dial before the server accepts it, so finishing one proves nothing.
const TURNS: usize = 4;
pub const TURN: Duration = Duration::from_millis(5);
/// A node that is short of CPU sees every server as slow, and more connections would only crowd its
/// caches. So while calls come back briskly, a host gets this many for each millisecond of its
/// quickest recent answer, which would carry more than a node can send.
const PLENTY: usize = 32;
/// Calls within two turns.
const BRISK: usize = 16;
const RECENT: Duration = Duration::from_secs(3);
/// Dials under way to one host, however slow they are.
const DIALS: usize = 128;
/// How long what is known of an unused host is kept.
const MEMORY: Duration = Duration::from_secs(600);

pub struct Host<Call> {
    line: VecDeque<Waiting<Call>>,
    /// The most recently used is last.
    idle: VecDeque<Connection>,
    /// Each open connection holds a clone.
    census: Arc<()>,
    turns_taken: usize,
    dials_begun: u64,
    /// By number. Dropping a sender gives its dial up.
    dialling: BTreeMap<u64, oneshot::Sender<()>>,
    keeps_connections: bool,
    used: Instant,
    /// When the last few calls came back, oldest first.
    answers: VecDeque<Instant>,
    /// How long the quickest recent call took, and when it came back.
    quickest: (Duration, Instant),
}

struct Waiting<Call> {
    call: Call,
    rank: Rank,
    /// How many dials had begun when it joined the line.
    begun: u64,
}

#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub enum Rank {
    /// It has stood in line already.
    Again,
    Run,
    /// A burst of these must not delay a scheduled job.
    Timer,
}

/// What can be done for the line. The last two take a turn, for [`Host::turn_ended`] to give back.
pub enum Step<Call> {
    Send(Call, Connection),
    Dial(Dial),
    /// Only time can tell what is next.
    Pause,
}

pub struct Dial {
    pub number: u64,
    pub counted: Arc<()>,
    pub given_up: oneshot::Receiver<()>,
}

impl<Call> Host<Call> {
    pub fn new() -> Host<Call> {
        Host {
            line: VecDeque::new(),
            idle: VecDeque::new(),
            census: Arc::new(()),
            turns_taken: 0,
            dials_begun: 0,
            dialling: BTreeMap::new(),
            keeps_connections: false,
            used: Instant::now(),
            answers: VecDeque::new(),
            quickest: (Duration::MAX, Instant::now()),
        }
    }

    /// It goes behind the calls of its own rank, and ahead of those of a later one.
    pub fn join(&mut self, call: Call, rank: Rank) {
        let place = match self.line.back() {
            Some(last) if last.rank > rank => self.line.partition_point(|other| other.rank <= rank),
            _ => self.line.len(),
        };
        let begun = self.dials_begun;
        self.line.insert(place, Waiting { call, rank, begun });
    }

    pub fn remove(&mut self, unwanted: impl Fn(&Call) -> bool) -> Vec<Call> {
        let line = std::mem::take(&mut self.line).into_iter();
        let (gone, kept): (VecDeque<_>, _) = line.partition(|each| unwanted(&each.call));
        self.line = kept;
        gone.into_iter().map(|each| each.call).collect()
    }

    /// Ask until there is none, after every other change.
    pub fn step(&mut self) -> Option<Step<Call>> {
        let begun = self.line.front()?.begun;
        if let Some(connection) = self.take_idle() {
            return Some(Step::Send(self.line.pop_front()?.call, connection));
        }
        let short = self.dialling.range(begun + 1..).count() < self.line.len().min(DIALS);
        if self.turns_taken == TURNS || (!short && self.idle.is_empty()) {
            return None;
        }
        self.turns_taken += 1;
        let plenty = self.plenty(Instant::now());
        if !short || plenty.is_some_and(|plenty| Arc::strong_count(&self.census) > plenty) {
            return Some(Step::Pause);
        }
        if self.dialling.len() == DIALS {
            self.dialling.pop_first();
        }
        let (wanted, given_up) = oneshot::channel();
        self.dials_begun += 1;
        self.dialling.insert(self.dials_begun, wanted);
        Some(Step::Dial(Dial {
            number: self.dials_begun,
            counted: self.census.clone(),
            given_up,
        }))
    }

    pub fn turn_ended(&mut self) {
        self.turns_taken -= 1;
    }

    /// Gives the call that the new connection is to take.
    pub fn dialled(&mut self, number: u64) -> Option<Call> {
        self.dialling.remove(&number);
        self.line.pop_front().map(|first| first.call)
    }

    /// Gives the call that fails with it: one that has waited through all of the dial.
    pub fn dial_failed(&mut self, number: u64) -> Option<Call> {
        self.dialling.remove(&number);
        let waited = self.line.pop_front_if(|first| first.begun < number);
        waited.map(|first| first.call)
    }

    /// Takes a connection whose response has been read to its end. Gives it back if it is not wanted,
    /// since closing takes a system call, which other calls need not wait for.
    pub fn put_back(&mut self, mut connection: Connection, head: &Head) -> Option<Connection> {
        let now = Instant::now();
        let Some(took) = connection.rest(head, now) else {
            return Some(connection);
        };
        self.used = now;
        self.note_answer(took, now);
        let open = Arc::strong_count(&self.census);
        // A call that came back at once was not crowded, however many slow ones are open beside it.
        if took > TURN && self.plenty(now).is_some_and(|plenty| open > 2 * plenty) {
            return Some(connection);
        }
        self.idle.push_back(connection);
        None
    }

    /// Closes what has been idle too long, and says whether anything is worth remembering.
    pub fn sweep(&mut self) -> bool {
        self.idle.retain(Connection::is_fresh);
        self.used.elapsed() < MEMORY
    }

    fn note_answer(&mut self, took: Duration, now: Instant) {
        if self.answers.len() == BRISK {
            self.answers.pop_front();
        }
        self.answers.push_back(now);
        if took <= self.quickest.0 || now - self.quickest.1 > RECENT {
            self.quickest = (took, now);
        }
    }

    /// How many connections are enough, if calls come back briskly.
    fn plenty(&self, now: Instant) -> Option<usize> {
        let brisk = self.answers.len() == BRISK && now - self.answers[0] < 2 * TURN;
        (brisk && self.keeps_connections)
            .then(|| PLENTY * (1 + self.quickest.0.as_millis() as usize))
    }

    fn take_idle(&mut self) -> Option<Connection> {
        while !self.keeps_connections {
            let rested = |oldest: &mut Connection| oldest.idle_for() >= PROOF;
            let oldest = self.idle.pop_front_if(rested)?;
            if oldest.is_usable() {
                self.keeps_connections = true;
                return Some(oldest);
            }
        }
        self.idle.pop_back()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn dials(host: &mut Host<usize>) -> Vec<Dial> {
        let next = || match host.step()? {
            Step::Dial(dial) => {
                host.turn_ended();
                Some(dial)
            }
            _ => panic!("there is no connection"),
        };
        std::iter::from_fn(next).collect()
    }

    #[test]
    fn timers_wait_behind_other_runs() {
        use Rank::*;
        let mut host = Host::new();
        for (call, rank) in [Timer, Timer, Run, Again, Run, Timer]
            .into_iter()
            .enumerate()
        {
            host.join(call, rank);
        }
        assert_eq!(host.remove(|_| true), [3, 2, 4, 0, 1, 5]);
    }

    #[test]
    fn dials_that_outlive_their_calls_neither_hold_up_nor_fail_a_later_one() {
        let mut host = Host::new();
        (0..1000).for_each(|call| host.join(call, Rank::Run));
        let mut stuck = dials(&mut host);
        assert_eq!(stuck.len(), DIALS);
        assert_eq!(host.remove(|_| true).len(), 1000);

        host.join(1000, Rank::Run);
        let own = dials(&mut host);
        assert_eq!(own.len(), 1);
        let given_up = stuck[0].given_up.try_recv();
        assert_eq!(given_up, Err(oneshot::error::TryRecvError::Closed));
        assert_eq!(host.dial_failed(stuck[1].number), None);
        assert_eq!(host.dial_failed(own[0].number), Some(1000));
    }
}
