//! Everything that exists in a simulation. The other modules make it move.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use checker::Random;
use quorate_engine::{
    Answer, Command, Counters, Effect, MemoryBase, Refusal, SnapshotLoader, State, Store,
};
use quorate_model::{Name, Run, Span, Ticket, Time, Verdict, WorkerId};
use quorate_planner::{FiringChange, Now, PendingClaims, Planner};
use quorate_protocol::session::{Answer as Answered, WorkerSession};
use quorate_protocol::{Grant, Poll, Update, Work};
use quorate_raft::codec;

/// How long an attempt takes, and how it ends if nothing stops it.
pub type Behaviour = Box<dyn FnMut(&Grant) -> (Span, Verdict)>;

/// The JSON that an attempt gives as its result, if it succeeds.
pub type Results = Box<dyn FnMut(&Grant) -> Option<String>>;

pub struct World {
    pub state: State,
    /// True time, which every steady clock follows.
    pub time: Time,
    /// How far the leader's wall clock is ahead of true time.
    pub skew: i64,
    pub conditions: Conditions,
    pub random: Random,
    pub behaviour: Behaviour,
    pub result: Results,
    /// What every attempt prints.
    pub output: String,
    /// What every attempt's receiver asks for.
    pub retry_after: Option<Span>,
    pub hosts: BTreeMap<Name, Host>,
    /// What workers really ran, in the order in which it started.
    pub executions: Vec<Execution>,
    /// Whether invariants are checked after every command, which is slow for a large state.
    pub check_invariants: bool,
    /// If set, every command that is applied is added to it.
    pub applied: Option<Vec<Command>>,
    /// If set, every run that finishes is added to it.
    pub finished: Option<Vec<Arc<Run>>>,
    /// If set, every effect is added to it, with the true time.
    pub effects: Option<Vec<(Time, Effect)>>,
    /// Of all commands so far.
    pub counters: Counters,
    pub(crate) leader: Option<Leader>,
    pub(crate) stale_leader: Option<StaleLeader>,
    /// Proposed, and not yet committed.
    pub(crate) log: VecDeque<Entry>,
    pub(crate) in_transit: BTreeMap<(Time, u64), Message>,
    /// By request number. `None` means that the outcome is unknown.
    pub(crate) answers: BTreeMap<u64, Option<Result<Answer, Refusal>>>,
    /// Answers that the leader keeps back until a time.
    pub(crate) withheld: BTreeMap<u64, Time>,
    pub(crate) last_number: u64,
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
pub(crate) struct Message {
    pub(crate) host: Name,
    /// Joins an answer to its request.
    pub(crate) call: u64,
    pub(crate) body: Body,
}

#[derive(Clone)]
pub(crate) enum Body {
    Poll(Poll),
    Update(Update),
    Polled(Answered<Work>),
    Updated(Answered<Vec<Grant>>),
}

/// A worker's process.
pub struct Host {
    /// Nothing that it sends arrives, and nothing reaches it.
    pub cut_off: bool,
    pub(crate) session: WorkerSession,
    /// The requests in flight, and when they were sent.
    pub(crate) poll: Option<(u64, Time)>,
    pub(crate) update: Option<(u64, Time)>,
    /// Granted, with the time at which each starts.
    pub(crate) granted: Vec<(Time, Grant)>,
    pub(crate) processes: BTreeMap<Ticket, Process>,
}

pub(crate) struct Process {
    pub(crate) execution: usize,
    pub(crate) ends: Time,
    pub(crate) verdict: Verdict,
}

#[derive(Clone, Debug)]
pub struct Execution {
    pub grant: Grant,
    pub worker: Name,
    pub started: Time,
    pub ended: Option<Time>,
    /// It was not cut short.
    pub completed: bool,
    pub succeeded: bool,
    /// The JSON that it was given as it started, if its run has parents.
    pub inputs: Option<String>,
    /// The JSON that it reported.
    pub result: Option<String>,
}

pub(crate) struct Leader {
    /// `None` until the term's first command is applied.
    pub(crate) planner: Option<Planner<PollId>>,
    pub(crate) polls: BTreeMap<PollId, OpenPoll>,
}

/// Two copies of one message are two polls, so the number of the call would not do.
pub(crate) type PollId = u64;

pub(crate) struct OpenPoll {
    pub(crate) worker: WorkerId,
    pub(crate) host: Name,
    pub(crate) call: u64,
    /// When it is answered. Waking it brings this forward.
    pub(crate) until: Time,
}

pub(crate) struct Entry {
    pub(crate) commits: Time,
    pub(crate) command: Command,
    pub(crate) origin: Origin,
}

/// Who waits for an entry to be applied.
pub(crate) enum Origin {
    Begin,
    Batch,
    Join {
        host: Name,
        call: u64,
        poll: Poll,
    },
    Update {
        host: Name,
        call: u64,
        claims: PendingClaims,
    },
    Request(u64, Option<FiringChange>),
    /// Its proposer no longer leads.
    Nobody,
}

pub(crate) struct StaleLeader {
    pub(crate) planner: Planner<PollId>,
    /// As it was when the quorum was lost.
    pub(crate) state: State,
    /// Their quorum checks had passed by then, so it still answers them.
    pub(crate) polls: BTreeMap<PollId, OpenPoll>,
    /// The hosts that still send to it, although it can no longer answer.
    pub(crate) followers: Vec<Name>,
    pub(crate) next: Time,
    pub(crate) until: Time,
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
            result: Box::new(|_| None),
            hosts: BTreeMap::new(),
            executions: Vec::new(),
            check_invariants: true,
            applied: None,
            finished: None,
            effects: None,
            retry_after: None,
            output: "done".into(),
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

    /// Goes on from a snapshot, as a node does after a restart, having seen that nothing was lost.
    pub fn reload(&mut self) {
        let mut loader = SnapshotLoader::default();
        let loaded = self
            .state
            .records()
            .find_map(|record| loader.add(codec::decode(&codec::encode(&record)).unwrap()));
        let mut loaded = loaded.unwrap();
        let rows = MemoryBase::from_iter(self.state.store().rows());
        *loaded.store_mut() = Store::on(Arc::new(rows));
        assert!(loaded == self.state, "the snapshot differs from the state");
        self.state = loaded;
    }

    pub(crate) fn number(&mut self) -> u64 {
        self.last_number += 1;
        self.last_number
    }

    pub(crate) fn send(&mut self, host: &Name, call: u64, body: Body) {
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
}

/// The same for states whose snapshots are equal.
pub fn digest(state: &State) -> String {
    let records = Vec::from_iter(state.records().flat_map(|record| codec::encode(&record)));
    let rows = Vec::from_iter(
        state
            .store()
            .rows()
            .flat_map(|(key, value)| [&*key, &*value].concat()),
    );
    format!("{:016x}", quorate_model::stable_hash(&[&records, &rows]))
}
