//! Random graphs of jobs: chains, diamonds, fan-outs, and joins on one schedule, on two, and on none.

use std::collections::BTreeSet;
use std::sync::Arc;

use checker::rounds::Pipeline;
use quorate_model::{
    Dialect, Key, Missed, Name, Overlap, Placement, Shards, Span, Spec, Trigger, When,
};
use simulation::Random;

use crate::actions;

/// Each root's period in seconds, or 0 if only triggers and timers start it. No due time of a slower
/// one is halfway between two of a faster one.
const ROOTS: [&[u64]; 12] = [
    &[2],
    &[2, 2],
    &[3, 3],
    &[2, 2, 2],
    &[1, 3],
    &[3, 4],
    &[5, 3],
    &[3, 4, 3],
    &[0],
    &[0, 0],
    &[0, 0, 0],
    &[3, 3, 0],
];
const POOLS: [&str; 2] = ["p0", "p1"];

/// Where a job's rounds come from.
#[derive(Clone)]
struct Lineage {
    is_scheduled: bool,
    /// The root, or the join of next runs, that begins each of its rounds.
    source: usize,
    roots: BTreeSet<usize>,
}

/// Has only the jobs, the pools and the namespace's slots.
pub fn draw(random: &mut Random, makes_calls: bool) -> Pipeline {
    let mut pipeline = Pipeline::default();
    if random.chance(50) {
        pipeline
            .pools
            .extend(POOLS.map(|name| (name.into(), 1 + random.below(3) as u32)));
    }
    pipeline.slots = random.chance(25).then(|| 2 + random.below(4) as u32);
    let (periods, mut lineages) = (random.pick(&ROOTS), Vec::<Lineage>::new());
    for index in 0..periods.len() + 1 + random.below(4) as usize {
        let mut spec = job(random, index, makes_calls);
        if !pipeline.pools.is_empty() && random.chance(60) {
            spec.pool = Some(random.pick(&POOLS).into());
        }
        let lineage = match periods.get(index) {
            Some(&seconds) => {
                spec.timing.trigger = schedule(random, seconds);
                Lineage {
                    is_scheduled: seconds > 0,
                    source: index,
                    roots: [index].into(),
                }
            }
            None => {
                let parents = parents(random, &lineages);
                put_after(random, &mut spec, &parents);
                descend(
                    index,
                    &Vec::from_iter(parents.iter().map(|each| &lineages[*each])),
                )
            }
        };
        lineages.push(lineage);
        pipeline.jobs.push(Arc::new(spec));
    }
    pipeline
}

fn name(index: usize) -> Name {
    format!("j{index}").into()
}

fn job(random: &mut Random, index: usize, makes_calls: bool) -> Spec {
    let mut action = actions::command(random.pick(&[100, 500, 2500]), random.pick(&[0, 15, 40]));
    if makes_calls && random.chance(50) {
        action = actions::as_call(&action);
    }
    let mut spec = Spec::new(Key::new("default", &name(index)), "UTC".into(), action);
    (spec.failover, spec.lease) = (random.chance(50), Span(random.pick(&[1000, 2000])));
    spec.concurrency = random.pick(&[1, 2, 256]);
    draw_policies(random, &mut spec);
    spec
}

/// Those that an edit may change without changing what the job's rounds are.
pub fn draw_policies(random: &mut Random, spec: &mut Spec) {
    use Overlap::{Allow, Latest, Queue, Skip};
    spec.overlap = random.pick(&[Queue, Queue, Queue, Allow, Allow, Allow, Latest, Skip]);
    spec.placement = random.pick(&[Placement::Spread, Placement::LeastBusy]);
    spec.missed = random.pick(&[Missed::Latest, Missed::All, Missed::Skip]);
    spec.grace = Span::seconds(random.pick(&[2, 30]));
    (spec.retries, spec.backoff) = (random.pick(&[0, 0, 1, 2]), Span(random.pick(&[100, 1000])));
    if spec.shards_from.is_none() {
        spec.shards = Shards::Count(random.pick(&[1, 1, 2]));
    }
}

/// The two ways to write a period give the same due times, and so the same rounds.
pub fn schedule(random: &mut Random, seconds: u64) -> Trigger {
    match seconds {
        0 => Trigger::None,
        _ if random.chance(25) => Trigger::Cron {
            expression: format!("*/{seconds} * * * * *").into(),
            dialect: Dialect::Spring,
        },
        _ => Trigger::Every(Span::seconds(seconds)),
    }
}

pub fn put_after(random: &mut Random, spec: &mut Spec, parents: &[usize]) {
    use When::{Failed, Finished, Succeeded};
    spec.timing.trigger = Trigger::After(parents.iter().map(|each| name(*each)).collect());
    spec.when = random.pick(&[Succeeded, Succeeded, Succeeded, Finished, Failed]);
    spec.shards_from = random.chance(30).then(|| name(random.pick(parents)));
    if spec.shards_from.is_some() {
        spec.shards = Shards::Count(1);
    }
}

/// Up to three jobs that all have a schedule, or all have one source, or are all unrelated.
fn parents(random: &mut Random, jobs: &[Lineage]) -> Vec<usize> {
    let mut parents = vec![random.below(jobs.len() as u64) as usize];
    for _ in 0..random.pick(&[0, 2, 2, 3]) {
        let index = random.below(jobs.len() as u64) as usize;
        let all = |holds: fn(&Lineage, &Lineage) -> bool| {
            let chosen = Vec::from_iter(parents.iter().chain([&index]).map(|each| &jobs[*each]));
            (1..chosen.len())
                .all(|last| chosen[..last].iter().all(|each| holds(each, chosen[last])))
        };
        let fits = all(|a, b| a.is_scheduled && b.is_scheduled)
            || all(|a, b| !a.is_scheduled && !b.is_scheduled && a.source == b.source)
            || all(|a, b| !a.is_scheduled && !b.is_scheduled && a.roots.is_disjoint(&b.roots));
        if fits && parents.len() < 3 && !parents.contains(&index) {
            parents.push(index);
        }
    }
    parents
}

fn descend(index: usize, parents: &[&Lineage]) -> Lineage {
    let first = parents[0];
    let has_one_source = parents.iter().all(|each| each.source == first.source);
    Lineage {
        is_scheduled: first.is_scheduled,
        source: if has_one_source { first.source } else { index },
        roots: parents.iter().flat_map(|each| each.roots.clone()).collect(),
    }
}
