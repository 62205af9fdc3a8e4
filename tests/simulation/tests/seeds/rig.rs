//! The model cluster of one seed, and the faults that every trial puts it through.

use checker::{Execution, Fault, History};
use quorate_api::wire::Digest;
use quorate_engine::{Command, State};
use quorate_model::{Name, Profile, Span, Time};
use simulation::{Conditions, Random, World};

use crate::checkpoints::Disk;
use crate::receiver::Receiver;

const FAULT_PHASE: Span = Span::seconds(15);
/// Enough for a drain, a clock that was put back, and a queue of long attempts.
pub const RECOVERY_LIMIT: Span = Span::seconds(300);
/// A short tail stays in its run, and one of more than 32 bytes gets a row of its own.
const OUTPUT_BYTES: [usize; 4] = [0, 32, 33, 600];

#[derive(Clone, Copy, Debug)]
enum FaultKind {
    Kill,
    CutOff,
    Drain,
    BadNetwork,
    Depose,
    IsolateLeader,
    Blackout,
    /// The leader's clock, within what the clock guard lets pass.
    Skew,
    /// All clocks alike.
    Jump,
}

/// Those who use the cluster while it is being broken.
pub trait Clients {
    /// Sends one request, without waiting for its answer.
    fn ask_next(&mut self, world: &mut World);
    /// Takes the answers that have come.
    fn collect(&mut self, world: &World);
    fn are_waiting(&self) -> bool;
}

pub struct Rig {
    pub world: World,
    pub random: Random,
    pub workers: Vec<(Name, Profile)>,
    pub history: History,
    pub receiver: Receiver,
    /// How long the tails of attempts are.
    pub output_bytes: &'static [usize],
    pub log: Vec<Command>,
    disk: Disk,
    /// The faults in force, with their places in the history.
    open: Vec<(FaultKind, usize)>,
    /// Applies the same log, and never goes through a snapshot or a checkpoint.
    replica: Option<State>,
    /// A new leader loads its state from a snapshot. A replay must not change this.
    reloads: bool,
}

/// Whether one seed is being run alone, to be looked at.
pub fn is_replay() -> bool {
    crate::seeds(2).count() == 1
}

impl Rig {
    /// A leader and no workers.
    pub fn new(seed: u64, logged: bool) -> Rig {
        let mut random = Random(seed);
        let mut world = World::empty(simulation::at("09:00:00") + random.span(Span::seconds(60)));
        world.random = Random(random.below(u64::MAX));
        world.check_invariants = random.chance(5);
        let reloads = random.chance(20);
        let replica = (reloads || logged).then(State::default);
        world.applied = replica.is_some().then(Vec::new);
        Rig {
            world,
            random,
            workers: Vec::new(),
            history: History::default(),
            receiver: Receiver::new(seed),
            output_bytes: &OUTPUT_BYTES,
            log: Vec::new(),
            disk: Disk::default(),
            open: Vec::new(),
            replica,
            reloads,
        }
    }

    /// Only those that are drawn as nodes get the `call_slots`.
    pub fn start_workers(&mut self, count: u64, slots: u32, call_slots: u32) {
        for index in 0..count {
            let node = self.random.chance(70);
            let profile = Profile {
                node,
                slots,
                call_slots: if node { call_slots } else { 0 },
                ..simulation::node()
            };
            self.workers.push((format!("w{index}").into(), profile));
        }
        self.start_stopped_workers();
        self.world.run_for(Span(200));
    }

    fn start_stopped_workers(&mut self) {
        for (name, profile) in &self.workers {
            if !self.world.hosts.contains_key(name) {
                self.world.start_with(name, profile.clone());
            }
        }
    }

    /// Only nodes make HTTP calls.
    pub fn has_only_nodes(&self) -> bool {
        self.workers.iter().all(|(_, profile)| profile.node)
    }

    pub fn advance(&mut self, span: Span, clients: &mut impl Clients) {
        self.receiver.run_for(&mut self.world, span);
        clients.collect(&self.world);
    }

    pub fn await_answers(&mut self, clients: &mut impl Clients) {
        while clients.are_waiting() {
            self.advance(Span(20), clients);
        }
    }

    /// Each seed has only some kinds of fault, so that no kind always hides another.
    pub fn run_with_faults(&mut self, clients: &mut impl Clients) {
        use FaultKind::*;
        let mut kinds = vec![
            Kill,
            CutOff,
            CutOff,
            Drain,
            BadNetwork,
            Depose,
            IsolateLeader,
            Blackout,
            Skew,
        ];
        kinds.retain(|_| self.random.chance(60));
        kinds.extend(self.random.chance(5).then_some(Jump));
        let (end, busy) = (
            self.world.time + FAULT_PHASE,
            self.random.pick(&[10, 60, 90]),
        );
        while self.world.time < end {
            // Some steps are shorter than a commit, so that faults strike in the middle of one.
            let longest = Span(self.random.pick(&[4, 400, 800]));
            let step = self.random.span(longest);
            self.world.output = "x".repeat(self.random.pick(self.output_bytes));
            self.advance(step, clients);
            if self.random.chance(20) {
                self.disk
                    .step(self.world.state.store_mut(), &mut self.random);
            }
            self.end_faults(self.world.time);
            if self.random.chance(busy) {
                clients.ask_next(&mut self.world);
            }
            if !kinds.is_empty() && self.random.chance(12) {
                let kind = self.random.pick(&kinds);
                self.inject_fault(kind);
            }
        }
    }

    fn inject_fault(&mut self, kind: FaultKind) {
        let (world, random) = (&mut self.world, &mut self.random);
        let (worker, _) = random.pick(&self.workers);
        let longest = Span(random.pick(&[300, 3000, 8000]));
        let mut fault = Fault {
            kind: format!("{kind:?}"),
            detail: String::new(),
            from: world.time,
            to: world.time + random.span(longest),
            struck: match kind {
                FaultKind::Depose | FaultKind::Skew | FaultKind::Jump => Vec::new(),
                // An isolated leader holds every worker's poll, and may never answer it.
                FaultKind::BadNetwork | FaultKind::Blackout | FaultKind::IsolateLeader => {
                    self.workers.iter().map(|(name, _)| name.clone()).collect()
                }
                _ => vec![worker.clone()],
            },
            quorum: !matches!(kind, FaultKind::Kill | FaultKind::CutOff | FaultKind::Drain),
            skew: 0,
        };
        let surviving = random.below(4) as usize;
        match kind {
            FaultKind::Kill => world.kill(&worker),
            FaultKind::CutOff => world.cut_off(&worker, true),
            FaultKind::Drain => world.drain(&worker),
            FaultKind::BadNetwork => {
                world.conditions = Conditions {
                    lost_percent: random.pick(&[0, 5, 30]),
                    repeated_percent: random.pick(&[0, 30]),
                    longest_delay: Span(random.pick(&[2, 50, 600])),
                    longest_commit: Span(random.pick(&[2, 50, 600])),
                }
            }
            FaultKind::Depose => world.depose(surviving),
            FaultKind::IsolateLeader => {
                world.isolate_leader(surviving, vec![worker], fault.to - fault.from);
                world.elect();
            }
            FaultKind::Blackout => {
                self.workers.iter().for_each(|(name, _)| world.kill(name));
                world.depose(surviving);
            }
            FaultKind::Skew | FaultKind::Jump => {
                let most = if let FaultKind::Skew = kind {
                    1000
                } else {
                    20_000
                };
                fault.skew = random.below(2 * most + 1) as i64 - most as i64;
                self.set_clock(fault.skew);
            }
        }
        if matches!(kind, FaultKind::Depose | FaultKind::Blackout) && self.reloads {
            self.world.reload();
            self.disk = Disk::holding(self.world.state.store());
        }
        self.open.push((kind, self.history.faults.len()));
        self.history.faults.push(fault);
    }

    /// The leader's driver starts afresh when it sees its clock jump.
    fn set_clock(&mut self, skew: i64) {
        let before = self.world.now();
        self.world.skew = skew;
        if self.world.now().has_jumped_since(before) && self.world.has_leader() {
            self.world.elect();
        }
    }

    /// Ends the faults that were to end by then.
    fn end_faults(&mut self, time: Time) {
        let faults = &mut self.history.faults;
        let over = self.open.extract_if(.., |(_, at)| faults[*at].to <= time);
        for (kind, place) in over.collect::<Vec<_>>() {
            let fault = &mut self.history.faults[place];
            fault.to = fault.to.max(self.world.time);
            let worker = fault.struck.first().cloned().unwrap_or_default();
            match kind {
                FaultKind::CutOff => self.world.cut_off(&worker, false),
                FaultKind::BadNetwork => self.world.conditions = Conditions::HEALTHY,
                FaultKind::Skew | FaultKind::Jump => self.set_clock(0),
                FaultKind::Drain | FaultKind::Kill => self.world.kill(&worker),
                FaultKind::Depose | FaultKind::IsolateLeader | FaultKind::Blackout => {}
            }
            if matches!(kind, FaultKind::Depose | FaultKind::Blackout) {
                self.world.elect();
            }
            if matches!(
                kind,
                FaultKind::Drain | FaultKind::Kill | FaultKind::Blackout
            ) {
                self.start_stopped_workers();
            }
        }
    }

    pub fn heal(&mut self) {
        self.end_faults(Time::MAX);
        self.disk.checkpoint(self.world.state.store_mut());
    }

    /// Lets a long time pass with nothing running, and brings the same workers back.
    pub fn let_pass(&mut self, length: Span) {
        (self.workers.iter()).for_each(|(name, _)| self.world.kill(name));
        self.world.age(length);
        self.start_stopped_workers();
    }

    pub fn executions(&self) -> Vec<Execution> {
        let convert = |each| to_checker_execution(each, self.world.time);
        self.world.executions.iter().map(convert).collect()
    }

    pub fn compare_replicas(&mut self) {
        let Some(replica) = &mut self.replica else {
            return;
        };
        self.log = self.world.applied.take().unwrap_or_default();
        for command in &self.log {
            replica.apply(command.clone());
        }
        assert!(*replica == self.world.state, "the replicas differ");
        for (node, state) in [("reloaded", &self.world.state), ("replica", replica)] {
            self.history.digests.push(Digest {
                node: node.into(),
                index: self.log.len() as u64,
                digest: simulation::digest(state),
            });
        }
    }

    pub fn print(&self) {
        for command in &self.log {
            println!("{} {:?}", command.now, command.kind);
        }
        (self.history.faults.iter()).for_each(|fault| println!("{fault:?}"));
        (self.history.calls.iter()).for_each(|call| println!("{call:?}"));
        (self.history.executions.iter()).for_each(|each| println!("{each:?}"));
        (self.history.callbacks.iter()).for_each(|(fence, all)| println!("fence {fence}: {all:?}"));
    }
}

fn to_checker_execution(execution: &simulation::Execution, now: Time) -> Execution {
    let grant = &execution.grant;
    Execution {
        job: grant.job.name.clone(),
        run: grant.ticket.run.to_string(),
        due: grant.due,
        shard: grant.ticket.shard,
        param: grant.param.clone(),
        attempt: grant.ticket.attempt,
        fence: grant.fence.0,
        worker: execution.worker.clone(),
        timer: grant.timer.clone().map(|(key, _)| key),
        payload: grant.payload.clone(),
        started: execution.started,
        alive: execution.ended.unwrap_or(now),
        succeeded: execution.completed.then_some(execution.succeeded),
        by_receiver: false,
        inputs: execution.inputs.clone(),
        result: execution.result.clone(),
    }
}
