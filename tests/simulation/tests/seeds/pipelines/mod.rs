//! One seed of rounds: a random graph of jobs goes through the faults, while people re-run, backfill,
//! trigger, pause and edit it. Then the cluster is healed, and brought to rest.

mod acts;
mod graphs;
mod people;

use checker::rounds::{Act, End, Pipeline};
use quorate_engine::{Apply, Condition, Effect, Job, Put, Request, State, WaitingRound};
use quorate_model::{DEFAULT_NAMESPACE, Name, Namespace, Pool, Span, Time, Verdict, limits};
use quorate_protocol::Grant;
use simulation::Random;

use self::people::People;
use crate::rig::{RECOVERY_LIMIT, Rig, is_replay};
use crate::{actions, clients};

/// Longer than a child takes to notice that a parent will get no run.
const QUIET: Span = Span::seconds(10);
/// The same in a round that has waited long, which is looked at less often.
const LONG_QUIET: Span = Span::seconds(65);

pub fn run(seed: u64) -> Pipeline {
    let mut rig = Rig::new(seed, is_replay());
    rig.world.behaviour = Box::new(move |grant| actions::behaviour(seed, grant));
    rig.world.result = Box::new(move |grant| Some(result(seed, grant)));
    rig.world.effects = Some(Vec::new());
    let slots = rig.random.pick(&[4, 16, 1024]);
    rig.start_workers(2 + seed % 2, slots, 0);
    let makes_calls = rig.has_only_nodes();
    let mut pipeline = graphs::draw(&mut rig.random, makes_calls);
    rig.world
        .request(Request::Apply(opening(&pipeline)))
        .unwrap();

    let mut people = People::new(rig.random.below(u64::MAX), &pipeline.jobs);
    rig.run_with_faults(&mut people);
    recover(&mut rig, &mut people, &mut pipeline);
    come_to_rest(&mut rig, &mut people, &mut pipeline);
    rig.history.mishaps.extend(rig.world.state.check().err());
    rig.compare_replicas();
    gather(&mut rig, &people, &mut pipeline);
    if is_replay() {
        rig.print();
        (pipeline.jobs.iter()).for_each(|spec| println!("{spec:?}"));
        (pipeline.requests.iter()).for_each(|request| println!("{request:?}"));
        (pipeline.ends.iter()).for_each(|end| println!("{end:?}"));
    }
    pipeline
}

/// A short list that names its attempt, so that any job can feed a fan-out. A few are no JSON.
fn result(seed: u64, grant: &Grant) -> String {
    let mut random = Random(!seed << 20 | grant.fence.0);
    let length = match grant.shards {
        1 => random.pick(&[0, 1, 1, 2, 3, 3, 5]),
        _ => 1,
    };
    let items = Vec::from_iter((0..length).map(|place| format!("{}.{place}", grant.fence.0)));
    match random.chance(2) {
        true => "no JSON".into(),
        false => serde_json::to_string(&items).unwrap(),
    }
}

fn opening(pipeline: &Pipeline) -> Apply {
    let put = |spec| Put {
        spec,
        paused: None,
        condition: Condition::Any,
    };
    let pool = |(name, size): (&Name, &u32)| (name.clone(), Pool { size: *size });
    let namespace = Namespace {
        slots: pipeline.slots,
        ..Namespace::default()
    };
    Apply {
        jobs: pipeline.jobs.iter().cloned().map(put).collect(),
        pools: pipeline.pools.iter().map(pool).collect(),
        namespaces: vec![(DEFAULT_NAMESPACE.into(), namespace)],
        ..Apply::default()
    }
}

/// Ends the faults and the pauses, and waits for the schedules and recurring timers to go on.
fn recover(rig: &mut Rig, people: &mut People, pipeline: &mut Pipeline) {
    rig.heal();
    for spec in &pipeline.jobs {
        people.ask(&mut rig.world, spec.key.name.clone(), Act::Resume);
    }
    rig.await_answers(people);
    rig.world.behaviour = Box::new(|_| (Span(10), Verdict::Succeeded));
    rig.history.healed = rig.world.time;
    let mut wait = Span::seconds(3);
    loop {
        rig.advance(wait, people);
        wait = wait + wait;
        gather(rig, people, pipeline);
        if checker::rounds::has_resumed(pipeline)
            || rig.world.time > rig.history.healed + RECOVERY_LIMIT
        {
            return;
        }
    }
}

/// Stops whatever begins rounds. Those that still wait when nothing else moves are given their hour.
fn come_to_rest(rig: &mut Rig, people: &mut People, pipeline: &mut Pipeline) {
    people.stop_roots(&mut rig.world);
    rig.await_answers(people);
    await_quiet(rig, QUIET);
    pipeline.lingering = waiting_rounds(&rig.world.state);
    pipeline.waiting = pipeline.lingering.clone();
    // A round that was opened while the clocks ran ahead waits rightly until it is due.
    (pipeline.lingering).retain(|(_, due)| *due + QUIET <= rig.world.time);
    // A job that has been given a new parent may first hear of a round when that parent's hour is over.
    let hours = if people.reshapes {
        pipeline.jobs.len()
    } else {
        1
    };
    for _ in 0..hours {
        if pipeline.waiting.is_empty() {
            return;
        }
        rig.let_pass(limits::ABSENT_PARENT_WAIT + LONG_QUIET);
        await_quiet(rig, LONG_QUIET);
        pipeline.waiting = waiting_rounds(&rig.world.state);
    }
}

fn await_quiet(rig: &mut Rig, patience: Span) {
    let world = &mut rig.world;
    let end = world.time + RECOVERY_LIMIT;
    let (mut waiting, mut changed) = (Vec::new(), world.time);
    while world.time < end {
        world.run_for(Span::seconds(1));
        let is_busy = world.state.jobs_in(None, None).any(|job| {
            let has_inbox = job
                .rounds()
                .is_some_and(|rounds| rounds.inbox().1.next().is_some());
            has_inbox || job.live_runs().iter().next().is_some() || job.pending_timers() > 0
        });
        let before = std::mem::replace(&mut waiting, waiting_rounds(&world.state));
        if is_busy || before != waiting {
            changed = world.time;
        } else if waiting.is_empty() || world.time > changed + patience {
            return;
        }
    }
}

fn waiting_rounds(state: &State) -> Vec<(Name, Time)> {
    let jobs = state
        .jobs_in(None, None)
        .filter(|job| !is_below_mixed_join(state, job));
    let rounds = jobs.flat_map(|job| {
        let waiting = job.rounds().into_iter().flat_map(|rounds| rounds.waiting());
        waiting.map(|(round, _)| (job.spec().key.name.clone(), round.due))
    });
    rounds.collect()
}

/// Only an edit gives a job here some parents that share due times and one that does not. Its newest
/// round then rightly waits for that one's next run.
fn is_below_mixed_join(state: &State, job: &Job) -> bool {
    let mut waiting = job.rounds().into_iter().flat_map(|rounds| rounds.waiting());
    let is_mixed = |round: &WaitingRound| {
        let paired = round.parents.iter().filter(|each| each.due.is_some());
        round.is_ready() && (1..round.parents.len()).contains(&paired.count())
    };
    waiting.any(|(_, round)| is_mixed(round))
        || (state.parents_of(job)).any(|parent| is_below_mixed_join(state, parent))
}

/// Brings the checker's evidence up to date.
fn gather(rig: &mut Rig, people: &People, pipeline: &mut Pipeline) {
    rig.history.executions = rig.executions();
    pipeline.history = rig.history.clone();
    let runs =
        (pipeline.jobs.iter()).flat_map(|spec| clients::runs(&rig.world.state, &spec.key.name));
    pipeline.history.runs = runs.collect();
    pipeline.requests = people.requests();
    for (time, effect) in rig.world.effects.iter_mut().flat_map(std::mem::take) {
        if let Effect::RunFinished {
            job,
            id,
            run,
            verdict,
        } = effect
        {
            pipeline.ends.push(End {
                job: job.name,
                run: id.to_string(),
                times: run.due..=run.through(),
                state: verdict.state(),
                shards: run.shard_count(),
                time,
            });
        }
    }
}
