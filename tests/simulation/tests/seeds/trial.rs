//! One seed: break the model cluster while clients use it, heal it, and wait for it to catch up.

use std::sync::Arc;

use checker::{self, Ask, Call, Execution, Fault, History, Pace, Workload};
use quorate_api::wire::Digest;
use quorate_engine::{Command, Request, State};
use quorate_model::{DEFAULT_NAMESPACE, Name, Profile, Span, Time, Verdict, limits};
use simulation::{Conditions, Random, World};

use crate::checkpoints::Disk;
use crate::clients::{self, Pending, Sent};
use crate::{actions, neighbours};

const FAULT_PHASE: Span = Span::seconds(15);
/// Before that, a seed with jobs of other namespaces runs for this long with no fault.
const CALM: Span = Span::seconds(3);
/// Enough for a drain, a clock that was put back, and a queue of long attempts.
const RECOVERY_LIMIT: Span = Span::seconds(300);
/// A short tail stays in its run, and one of more than 32 bytes gets a row of its own.
const OUTPUT_BYTES: [usize; 4] = [0, 32, 33, 600];
/// A few commits and messages, which take a millisecond or two each.
const LATENCY: Span = Span(25);
/// A worker's `slots` and `call_slots`. From 16 on, some are kept free for others.
const SLOTS: [(u32, u32); 7] = [
    (4, 0),
    (4, 0),
    (16, 0),
    (32, 0),
    (16, 32),
    (1024, 0),
    (1024, 20_000),
];
/// One seed in this many has a job that is as large as the limits allow. It costs as much as hundreds.
const LARGE_EVERY: u64 = 1000;
/// Budgets for history that hold nothing, and a few dozen runs.
const TINY_HISTORY_BYTES: [u64; 2] = [1, 4000];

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

struct Trial {
    world: World,
    disk: Disk,
    random: Random,
    workload: Workload,
    workers: Vec<(Name, Profile)>,
    history: History,
    pending: Vec<Pending>,
    /// The faults in force, with their places in the history.
    open: Vec<(FaultKind, usize)>,
    /// How long the tails of attempts are.
    output_bytes: &'static [usize],
    /// Applies the same log, and never goes through a snapshot or a checkpoint.
    replica: Option<State>,
    /// A new leader loads its state from a snapshot. A replay must not change this.
    reloads: bool,
    log: Vec<Command>,
}

pub fn run(seed: u64) -> History {
    run_with_log(seed, false).0
}

/// Also gives every command that was applied, if that is asked for.
pub fn run_with_log(seed: u64, logged: bool) -> (History, Vec<Command>) {
    let replayed = crate::seeds(2).count() == 1;
    let mut trial = Trial::new(seed, logged || replayed);
    trial.ask_all(trial.workload.opening());
    let asks = neighbours::opening(trial.workload.names(), trial.world.time);
    if !asks.is_empty() {
        trial.ask_all(asks);
        trial.advance(CALM);
    }
    trial.run_with_faults();
    trial.heal();
    trial.compare_replicas();
    if replayed {
        for command in &trial.log {
            println!("{} {:?}", command.now, command.kind);
        }
        let history = &trial.history;
        (history.faults.iter()).for_each(|fault| println!("{fault:?}"));
        (history.calls.iter()).for_each(|call| println!("{call:?}"));
        (history.executions.iter()).for_each(|each| println!("{each:?}"));
    }
    (trial.history, trial.log)
}

fn is_large(seed: u64) -> bool {
    seed % LARGE_EVERY == 100
}

impl Trial {
    fn new(seed: u64, logged: bool) -> Trial {
        let mut random = Random(seed);
        let mut world = World::empty(simulation::at("09:00:00") + random.span(Span::seconds(60)));
        world.random = Random(random.below(u64::MAX));
        world.check_invariants = random.chance(5) && !is_large(seed);
        world.behaviour = Box::new(move |grant| actions::behaviour(seed, grant));
        let reloads = random.chance(20);
        let replica = (reloads || logged).then(State::default);
        world.applied = replica.is_some().then(Vec::new);
        let (slots, call_slots) = match is_large(seed) {
            true => (Profile::DEFAULT_SLOTS, 0),
            false => random.pick(&SLOTS),
        };
        let worker = |index| {
            let node = random.chance(70);
            let profile = Profile {
                node,
                slots,
                call_slots: if node { call_slots } else { 0 },
                ..simulation::node()
            };
            (format!("w{index}").into(), profile)
        };
        let workers: Vec<(Name, Profile)> = (0..2 + seed % 2).map(worker).collect();
        for (name, profile) in &workers {
            world.start_with(name, profile.clone());
        }
        world.run_for(Span(200));
        let trimmed = random.chance(15);
        if trimmed {
            let budget = random.pick(&TINY_HISTORY_BYTES);
            world.request(Request::SetHistoryBytes(budget)).unwrap();
        }
        let pace = Pace {
            jobs: 2 + random.below(3) as usize,
            periods: random.pick(&[&[1, 2, 3, 5][..], &[2, 5], &[5, 10]]),
            leases: &[Span(1000), Span(2000), Span(4000)],
            action: Box::new(|_, longest, failing| actions::command(longest, failing)),
            notify: Vec::new(),
        };
        let mut workload = Workload::new(random.below(u64::MAX), pace);
        let has_calls = workers.iter().all(|(_, profile)| profile.node);
        let shared = if has_calls && call_slots > 0 {
            call_slots
        } else {
            slots
        };
        if is_large(seed) {
            workload.add_steady_job(neighbours::large_job(&mut random));
        } else if shared == 32 && random.chance(50) {
            let jobs =
                neighbours::hog_and_quiet_job(shared * workers.len() as u32, shared == call_slots);
            jobs.into_iter()
                .for_each(|job| workload.add_steady_job(job));
        }
        Trial {
            world,
            disk: Disk::default(),
            workload,
            output_bytes: if is_large(seed) {
                &[limits::TAIL_BYTES]
            } else {
                &OUTPUT_BYTES
            },
            random,
            workers,
            history: History {
                slots: Some(slots),
                call_slots: (call_slots > 0).then_some(call_slots),
                latency: LATENCY,
                trimmed,
                ..History::default()
            },
            pending: Vec::new(),
            open: Vec::new(),
            replica,
            reloads,
            log: Vec::new(),
        }
    }

    /// Each seed has only some kinds of fault, so that no kind always hides another.
    fn run_with_faults(&mut self) {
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
            self.advance(step);
            if self.random.chance(20) {
                self.disk
                    .step(self.world.state.store_mut(), &mut self.random);
            }
            self.end_faults(self.world.time);
            if self.random.chance(busy) {
                let (job, ask) = self.workload.next(self.world.time);
                self.ask(job, ask);
            }
            if !kinds.is_empty() && self.random.chance(12) {
                let kind = self.random.pick(&kinds);
                self.inject_fault(kind);
            }
        }
    }

    fn advance(&mut self, span: Span) {
        self.world.run_for(span);
        let answered = self
            .pending
            .extract_if(.., |each| each.is_answered(&self.world));
        let calls: Vec<Call> = answered.map(|each| each.finish(&self.world)).collect();
        calls.into_iter().for_each(|call| self.record(call));
    }

    fn ask(&mut self, job: Name, mut ask: Ask) {
        // Calls are claimed ahead of their time, and only nodes make them.
        if let Ask::Put { spec, .. } = &mut ask
            && self.workers.iter().all(|(_, profile)| profile.node)
            && *spec.key.namespace == *DEFAULT_NAMESPACE
            && spec.hash() % 4 != 0
        {
            let spec = Arc::make_mut(spec);
            spec.action = Arc::new(actions::as_call(&spec.action));
        }
        match clients::send(&mut self.world, job, ask) {
            Sent::Answered(call) => self.record(call),
            Sent::Pending(pending) => self.pending.push(pending),
        }
    }

    fn ask_all(&mut self, asks: Vec<(Name, Ask)>) {
        for (job, ask) in asks {
            self.ask(job, ask);
        }
        while !self.pending.is_empty() {
            self.advance(Span(20));
        }
    }

    fn record(&mut self, call: Call) {
        self.workload.learn(&call);
        self.history.calls.push(call);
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
                for (name, profile) in &self.workers {
                    if !self.world.hosts.contains_key(name) {
                        self.world.start_with(name, profile.clone());
                    }
                }
            }
        }
    }

    fn heal(&mut self) {
        self.end_faults(Time::MAX);
        self.disk.checkpoint(self.world.state.store_mut());
        let repeats = self.workload.late_repeats();
        self.ask_all(repeats);
        self.ask_all(self.workload.closing());
        self.world.behaviour = Box::new(|_| (Span(10), Verdict::Succeeded));
        self.history.healed = self.world.time;
        let mut wait = Span::seconds(5);
        loop {
            self.advance(wait);
            wait = wait + wait;
            self.ask_all(self.workload.names().map(|job| (job, Ask::Get)).collect());
            let (world, history) = (&self.world, &mut self.history);
            let runs = |job: Name| clients::runs(&world.state, &job);
            history.runs = self.workload.names().flat_map(runs).collect();
            let convert = |each| to_checker_execution(each, world.time);
            history.executions = world.executions.iter().map(convert).collect();
            if checker::has_recovered(history) || world.time > history.healed + RECOVERY_LIMIT {
                return history.mishaps.extend(world.state.check().err());
            }
        }
    }

    fn compare_replicas(&mut self) {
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
    }
}
