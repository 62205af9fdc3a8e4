//! The pure core under random faults, judged by the same checker as real clusters.
//!
//! `SEEDS=100000` runs that many seeds, from `SEED` on. `SEED=17` alone replays one, and prints its
//! history and its log.

mod actions;
mod checkpoints;
mod clients;
mod fuzz;
mod neighbours;
mod pipelines;
mod receiver;
mod rig;
mod trial;

use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering};

use checker::{History, Report};

const CALLBACK_CHECKS: [&str; 6] = [
    "callbacks",
    "repeated callbacks",
    "refused callbacks",
    "callbacks in time",
    "callback timeouts",
    "waits for callbacks",
];

fn setting(name: &str) -> Option<u64> {
    let text = std::env::var(name).ok()?;
    Some(text.parse().expect("SEED and SEEDS are numbers"))
}

fn seeds(by_default: u64) -> Range<u64> {
    let first = setting("SEED");
    let count = setting("SEEDS").unwrap_or(first.map_or(by_default, |_| 1));
    first.unwrap_or(0)..first.unwrap_or(0) + count
}

fn judge(seed: u64, trial: fn(u64) -> Report) -> Report {
    let mut report = std::panic::catch_unwind(|| trial(seed)).unwrap_or_else(|_| {
        checker::check(&History {
            exits: vec!["it panicked".into()],
            ..History::default()
        })
    });
    report.violations.dedup_by_key(|(promise, _)| *promise);
    for (_, complaint) in &mut report.violations {
        *complaint = format!("SEED={seed}: {complaint}");
    }
    report
}

#[test]
fn the_promises_hold() {
    let total = try_seeds(seeds(300), |seed| checker::check(&trial::run(seed)));
    // Only some seeds have callbacks, so a few may rightly have none.
    if seeds(300).count() >= 100 {
        for unit in CALLBACK_CHECKS {
            assert!(total.judged(unit) > 0, "no {unit} were judged");
        }
    }
}

#[test]
fn the_rounds_hold() {
    try_seeds(seeds(200), |seed| {
        checker::rounds::check(&pipelines::run(seed))
    });
}

fn try_seeds(seeds: Range<u64>, trial: fn(u64) -> Report) -> Report {
    let next = AtomicU64::new(seeds.start);
    let work = || {
        let taken = std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed));
        let mut total = Report::default();
        (taken.take_while(|seed| seeds.contains(seed)))
            .for_each(|seed| total.add(judge(seed, trial)));
        total
    };
    let mut total = Report::default();
    std::thread::scope(|scope| {
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        let threads: Vec<_> = (0..cores).map(|_| scope.spawn(work)).collect();
        for thread in threads {
            total.add(thread.join().unwrap());
        }
    });
    // The seeds share one process, and so one cap.
    total.add(checker::check(&History {
        memory: checker::peak_memory(std::process::id())
            .map(|bytes| ("the simulation".into(), bytes))
            .into_iter()
            .collect(),
        ..History::default()
    }));
    println!("seeds {seeds:?}\n{total}");
    assert!(total.violations.is_empty(), "a promise was broken");
    total
}

#[test]
fn a_seed_replays_exactly() {
    let history = |seed| serde_json::to_string(&trial::run(seed)).unwrap();
    assert!(history(7) == history(7));
    assert!(history(7) != history(8));
    let pipeline = |seed| format!("{:?}", pipelines::run(seed));
    assert!(pipeline(7) == pipeline(7));
}
