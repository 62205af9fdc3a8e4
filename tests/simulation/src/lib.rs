//! The pure core on a manual clock: the real state, planner and worker sessions, joined by a model
//! log and a model network. Time jumps from one event to the next, and a seed replays exactly.

mod host;
mod leader;
mod script;
mod stale_leader;

use std::collections::{BTreeMap, VecDeque};

pub use checker::Random;
pub use host::{Execution, Host};
use quorate_engine::{Answer, Command, Counters, Refusal, SnapshotLoader, State};
use quorate_model::{Name, Span, Time, Verdict};
use quorate_planner::Now;
use quorate_protocol::session::Answer as Answered;
use quorate_protocol::{Grant, Poll, Update, Work};
use quorate_raft::codec;
pub use script::*;

/// How long an attempt takes, and how it ends if nothing stops it.
pub type Behaviour = Box<dyn FnMut(&Grant) -> (Span, Verdict)>;

pub struct World {
    pub state: State,
    /// True time, which every steady clock follows.
    pub time: Time,
    /// How far the leader's wall clock is ahead of true time.
    pub skew: i64,
    pub conditions: Conditions,
    pub random: Random,
    pub behaviour: Behaviour,
    pub hosts: BTreeMap<Name, Host>,
    /// What workers really ran, in the order in which it started.
    pub executions: Vec<Execution>,
    /// Whether invariants are checked after every command, which is slow for a large state.
    pub check_invariants: bool,
    /// If set, every command that is applied is added to it.
    pub applied: Option<Vec<Command>>,
    /// Of all commands so far.
    pub counters: Counters,
    leader: Option<leader::Leader>,
    stale_leader: Option<stale_leader::StaleLeader>,
    /// Proposed, and not yet committed.
    log: VecDeque<leader::Entry>,
    in_transit: BTreeMap<(Time, u64), Message>,
    /// By request number. `None` means that the outcome is unknown.
    answers: BTreeMap<u64, Option<Result<Answer, Refusal>>>,
    /// Answers that the leader keeps back until a time.
    withheld: BTreeMap<u64, Time>,
    last_number: u64,
}

/// What the network and the disks do to each message and entry.
#[derive(Clone, Copy)]
pub struct Conditions {
    pub lost_percent: u64,
    pub repeated_percent: u64,
    pub longest_delay: Span,
    pub longest_commit: Span,
}

impl Conditions {
    pub const HEALTHY: Conditions = Conditions {
        lost_percent: 0,
        repeated_percent: 0,
        longest_delay: Span(1),
        longest_commit: Span(2),
    };
}

#[derive(Clone)]
struct Message {
    host: Name,
    /// Joins an answer to its request.
    call: u64,
    body: Body,
}

#[derive(Clone)]
enum Body {
    Poll(Poll),
    Update(Update),
    Polled(Answered<Work>),
    Updated(Answered<Vec<Grant>>),
}

impl World {
    /// A leader and no workers.
    pub fn empty(time: Time) -> World {
        let mut world = World {
            state: State::default(),
            time,
            skew: 0,
            conditions: Conditions::HEALTHY,
            random: Random(0),
            behaviour: Box::new(|_| (Span(10), Verdict::Succeeded)),
            hosts: BTreeMap::new(),
            executions: Vec::new(),
            check_invariants: true,
            applied: None,
            counters: Counters::default(),
            leader: None,
            stale_leader: None,
            withheld: BTreeMap::new(),
            log: VecDeque::new(),
            in_transit: BTreeMap::new(),
            answers: BTreeMap::new(),
            last_number: 0,
        };
        world.elect();
        world
    }

    pub fn now(&self) -> Now {
        Now {
            wall: Time(self.time.0 + self.skew),
            steady: self.time,
        }
    }

    pub fn run_for(&mut self, span: Span) {
        self.run_until(self.time + span);
    }

    pub fn run_until(&mut self, end: Time) {
        self.run_while(end, |_| true);
    }

    /// Stops at `end`, or as soon as the condition fails.
    pub fn run_while(&mut self, end: Time, condition: impl Fn(&World) -> bool) {
        loop {
            self.commit_due();
            self.withheld.retain(|_, until| *until > self.time);
            self.deliver_due();
            let wakes = [
                self.step_hosts(),
                self.step_leader(),
                self.step_stale_leader(),
            ];
            if self.time >= end || !condition(self) {
                return;
            }
            let queued = [
                self.log.front().map(|entry| entry.commits),
                self.in_transit.keys().next().map(|key| key.0),
                self.withheld.values().min().copied(),
            ];
            let next = wakes
                .into_iter()
                .chain(queued)
                .flatten()
                .min()
                .unwrap_or(end);
            self.time = next.clamp(self.time + Span(1), end);
        }
    }

    /// Goes on from a snapshot, as a node does after a restart, having seen that nothing was lost.
    pub fn reload(&mut self) {
        let mut loader = SnapshotLoader::default();
        let loaded = self
            .state
            .records()
            .find_map(|record| loader.add(codec::decode(&codec::encode(&record)).unwrap()));
        assert!(
            loaded.as_ref() == Some(&self.state),
            "the snapshot differs from the state"
        );
        self.state = loaded.unwrap();
    }

    fn number(&mut self) -> u64 {
        self.last_number += 1;
        self.last_number
    }

    fn send(&mut self, host: &Name, call: u64, body: Body) {
        let Conditions {
            lost_percent,
            repeated_percent,
            longest_delay,
            ..
        } = self.conditions;
        let copies = usize::from(!self.random.chance(lost_percent))
            + usize::from(self.random.chance(repeated_percent));
        for copy in 0..copies {
            // A second copy may come long after everything else has moved on.
            let longest = Span(longest_delay.0 * if copy == 0 { 1 } else { 50 });
            let key = (self.time + self.random.span(longest), self.number());
            self.in_transit.insert(
                key,
                Message {
                    host: host.clone(),
                    call,
                    body: body.clone(),
                },
            );
        }
    }

    fn deliver_due(&mut self) {
        while let Some(entry) = self
            .in_transit
            .first_entry()
            .filter(|entry| entry.key().0 <= self.time)
        {
            let Message { host, call, body } = entry.remove();
            if self.hosts.get(&host).is_some_and(|host| host.cut_off) {
                continue;
            }
            match body {
                Body::Poll(_) | Body::Update(_) if self.follows_stale_leader(&host) => {}
                Body::Poll(poll) => self.receive_poll(host, call, poll),
                Body::Update(update) => self.receive_update(host, call, update),
                Body::Polled(answer) => self
                    .hosts
                    .get_mut(&host)
                    .into_iter()
                    .for_each(|host| host.polled(call, answer.clone(), self.time)),
                Body::Updated(answer) => self
                    .hosts
                    .get_mut(&host)
                    .into_iter()
                    .for_each(|host| host.updated(call, answer.clone(), self.time)),
            }
        }
    }
}

/// The same for states whose snapshots are equal.
pub fn digest(state: &State) -> String {
    let records = Vec::from_iter(state.records().flat_map(|record| codec::encode(&record)));
    format!("{:016x}", quorate_model::stable_hash(&[&records]))
}
