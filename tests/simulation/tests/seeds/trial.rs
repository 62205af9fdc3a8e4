//! One seed: break the model cluster while clients use it, heal it, and wait for it to catch up.

use std::sync::Arc;

use checker::{self, Ask, Call, History, Pace, Random, Workload};
use quorate_engine::{Command, Request};
use quorate_model::{DEFAULT_NAMESPACE, Name, Profile, Span, Verdict, limits};
use simulation::World;

use crate::clients::{self, Pending, Sent};
use crate::rig::{Clients, RECOVERY_LIMIT, Rig, is_replay};
use crate::{actions, neighbours};

/// Before the faults, a seed with jobs of other namespaces runs for this long with no fault.
const CALM: Span = Span::seconds(3);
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

struct Users {
    workload: Workload,
    makes_calls: bool,
    pending: Vec<Pending>,
    calls: Vec<Call>,
}

pub fn run(seed: u64) -> History {
    run_with_log(seed, false).0
}

/// Also gives every command that was applied, if that is asked for.
pub fn run_with_log(seed: u64, logged: bool) -> (History, Vec<Command>) {
    let (mut rig, mut users) = set_up(seed, logged || is_replay());
    users.ask_all(&mut rig, users.workload.opening());
    let asks = neighbours::opening(users.workload.names(), rig.world.time);
    if !asks.is_empty() {
        users.ask_all(&mut rig, asks);
        rig.advance(CALM, &mut users);
    }
    rig.run_with_faults(&mut users);
    recover(&mut rig, &mut users);
    rig.compare_replicas();
    if is_replay() {
        rig.print();
    }
    (rig.history, rig.log)
}

fn is_large(seed: u64) -> bool {
    seed % LARGE_EVERY == 100
}

fn set_up(seed: u64, logged: bool) -> (Rig, Users) {
    let mut rig = Rig::new(seed, logged);
    rig.world.behaviour = Box::new(move |grant| actions::behaviour(seed, grant));
    let (slots, call_slots) = match is_large(seed) {
        true => (Profile::DEFAULT_SLOTS, 0),
        false => rig.random.pick(&SLOTS),
    };
    rig.start_workers(2 + seed % 2, slots, call_slots);
    let (makes_calls, random) = (rig.has_only_nodes(), &mut rig.random);
    let trimmed = random.chance(15);
    if trimmed {
        let budget = random.pick(&TINY_HISTORY_BYTES);
        rig.world.request(Request::SetHistoryBytes(budget)).unwrap();
    }
    let pace = Pace {
        jobs: 2 + random.below(3) as usize,
        periods: random.pick(&[&[1, 2, 3, 5][..], &[2, 5], &[5, 10]]),
        leases: &[Span(1000), Span(2000), Span(4000)],
        action: Box::new(move |job, longest, failing| {
            let command = actions::command(longest, failing);
            // This depends on `longest`, so that some edits change how a job completes.
            match makes_calls && Random((seed << 20) + longest + job as u64).chance(35) {
                true => actions::as_call_with_callback(&command),
                false => command,
            }
        }),
        notify: Vec::new(),
    };
    let mut workload = Workload::new(random.below(u64::MAX), pace);
    let shared = if makes_calls && call_slots > 0 {
        call_slots
    } else {
        slots
    };
    if is_large(seed) {
        workload.add_steady_job(neighbours::large_job(random));
        (rig.world.check_invariants, rig.output_bytes) = (false, &[limits::TAIL_BYTES]);
    } else if shared == 32 && random.chance(50) {
        let jobs =
            neighbours::hog_and_quiet_job(shared * rig.workers.len() as u32, shared == call_slots);
        jobs.into_iter()
            .for_each(|job| workload.add_steady_job(job));
    }
    rig.history = History {
        slots: Some(slots),
        call_slots: (call_slots > 0).then_some(call_slots),
        latency: LATENCY,
        trimmed,
        ..History::default()
    };
    let users = Users {
        workload,
        makes_calls,
        pending: Vec::new(),
        calls: Vec::new(),
    };
    (rig, users)
}

fn recover(rig: &mut Rig, users: &mut Users) {
    rig.heal();
    let repeats = users.workload.late_repeats();
    users.ask_all(rig, repeats);
    users.ask_all(rig, users.workload.closing());
    rig.world.behaviour = Box::new(|_| (Span(10), Verdict::Succeeded));
    rig.receiver.healed = true;
    rig.history.healed = rig.world.time;
    let mut wait = Span::seconds(5);
    loop {
        rig.advance(wait, users);
        wait = wait + wait;
        users.ask_all(
            rig,
            users.workload.names().map(|job| (job, Ask::Get)).collect(),
        );
        rig.history.executions = rig.executions();
        rig.history.callbacks = rig.receiver.callbacks.clone();
        let (world, history) = (&rig.world, &mut rig.history);
        let runs = |job: Name| clients::runs(&world.state, &job);
        history.runs = users.workload.names().flat_map(runs).collect();
        history.calls.append(&mut users.calls);
        if checker::has_recovered(history) || world.time > history.healed + RECOVERY_LIMIT {
            return history.mishaps.extend(world.state.check().err());
        }
    }
}

impl Users {
    fn ask(&mut self, world: &mut World, job: Name, mut ask: Ask) {
        // Calls are claimed ahead of their time.
        if let Ask::Put { spec, .. } = &mut ask
            && self.makes_calls
            && *spec.key.namespace == *DEFAULT_NAMESPACE
            && !spec.action.completes_by_callback()
            && spec.hash() % 4 != 0
        {
            let spec = Arc::make_mut(spec);
            spec.action = Arc::new(actions::as_call(&spec.action));
        }
        match clients::send(world, job, ask) {
            Sent::Answered(call) => self.record(call),
            Sent::Pending(pending) => self.pending.push(pending),
        }
    }

    fn ask_all(&mut self, rig: &mut Rig, asks: Vec<(Name, Ask)>) {
        for (job, ask) in asks {
            self.ask(&mut rig.world, job, ask);
        }
        rig.await_answers(self);
    }

    fn record(&mut self, call: Call) {
        self.workload.learn(&call);
        self.calls.push(call);
    }
}

impl Clients for Users {
    fn ask_next(&mut self, world: &mut World) {
        let (job, ask) = self.workload.next(world.time);
        self.ask(world, job, ask);
    }

    fn collect(&mut self, world: &World) {
        let answered = self.pending.extract_if(.., |each| each.is_answered(world));
        let calls: Vec<Call> = answered.map(|each| each.finish(world)).collect();
        calls.into_iter().for_each(|call| self.record(call));
    }

    fn are_waiting(&self) -> bool {
        !self.pending.is_empty()
    }
}
