//! Every run is kept for its namespace's `keep`, and is found by number, by time and by state.

use std::collections::{BTreeMap, BTreeSet};

use checker::Random;
use quorate_engine::{Apply, JobRequest, Order, Period, Request, RunFilter};
use quorate_model::{Namespace, Reason, Run, RunId, RunState, Span, Time, Verdict};
use simulation::{World, at, timer};

fn set_keep(world: &mut World, namespace: &str, days: u64) {
    let keep = Some(Span::days(days));
    let namespaces = vec![(
        namespace.into(),
        Namespace {
            keep,
            ..Namespace::default()
        },
    )];
    (world.request(Request::Apply(Apply {
        namespaces,
        ..Apply::default()
    })))
    .unwrap();
}

/// A job with runs of every cause and state, which finish out of order and are run again.
fn eventful(seed: u64) -> World {
    let (mut world, mut random, mut fates) = (World::at("09:00:00"), Random(seed), Random(!seed));
    world.check_invariants = false;
    world.finished = Some(Vec::new());
    world.behaviour = Box::new(move |_| {
        let length = if fates.chance(3) { 3000 } else { 150 };
        let verdict = if fates.chance(15) {
            Verdict::Failed(Reason::Exit)
        } else {
            Verdict::Succeeded
        };
        (fates.span(Span(length)), verdict)
    });
    let overlap = ["allow", "skip", "latest"][seed as usize % 3];
    world.put(
        "j",
        &format!("every = '100ms'; overlap = '{overlap}'; retries = 1; backoff = '2s'"),
    );
    world.wait("1s");
    for step in 0..60 {
        world.run_for(random.span(Span::seconds(1)));
        let run = RunId {
            number: 1 + random.span(Span(world.last_run("j").number)).0,
            ..world.last_run("j")
        };
        let due = world.time - random.span(Span::seconds(20));
        let timers = (0..5).map(|each| timer(&format!("{step}-{each}"), due));
        let request = match step % 4 {
            0 => Request::Rerun {
                run,
                shard: Some(0),
            },
            1 => Request::Cancel(world.last_run("j")),
            _ => Request::Job {
                job: simulation::key("j"),
                request: JobRequest::PutTimers(timers.collect()),
            },
        };
        world.request(request).ok();
        if step % 20 == 10 {
            world.reload();
        }
    }
    world
}

#[test]
fn every_list_agrees_with_the_runs_that_finished() {
    for seed in 0..6 {
        let (world, mut random) = (eventful(seed), Random(seed));
        let (runs, all) = (
            world.state.runs(world.job("j")),
            Vec::from_iter(world.runs("j")),
        );
        assert!(all.is_sorted_by(|a, b| a.number > b.last_number()));
        let finished =
            BTreeMap::from_iter(world.finished.iter().flatten().map(|run| (run.number, run)));
        assert!(finished.len() > 200);
        for (number, run) in finished {
            let kept = runs.get(number).unwrap().into_owned();
            assert!(all.contains(&kept), "seed {seed}");
            if kept.skipped_range.is_none() && kept.verdict().is_some() {
                assert_eq!(kept, **run, "seed {seed}");
            }
        }

        for _ in 0..100 {
            let since = at("08:59:40") + random.span(Span::seconds(60));
            let states = [
                RunState::Running,
                RunState::Succeeded,
                RunState::Failed,
                RunState::Skipped,
            ];
            let filter = RunFilter {
                states: states.into_iter().filter(|_| random.chance(50)).collect(),
                ..RunFilter::between(since, since + random.span(Span::seconds(20)))
            };
            let admits = |run: &&Run| {
                (run.through() >= filter.since && run.due <= filter.until)
                    && (filter.states.is_empty() || filter.states.contains(&run.state()))
            };
            let mut expected = Vec::from_iter(all.iter().filter(admits).cloned());
            let listed = |list: &mut dyn Iterator<Item = std::borrow::Cow<Run>>| {
                Vec::from_iter(list.map(|run| run.into_owned()))
            };
            assert_eq!(listed(&mut runs.before(u64::MAX, filter.clone())), expected);
            if let Some((first, rest)) = expected.split_first() {
                assert_eq!(listed(&mut runs.before(first.number, filter.clone())), rest);
            }
            expected.sort_by_key(|run| (run.due, run.number));
            expected.reverse();
            assert_eq!(
                listed(&mut runs.by_due(filter.clone(), Order::Descending)),
                expected
            );
            assert!(runs.latest_due(&filter) >= expected.first().map(|run| run.due));
            let mut ascending = listed(&mut runs.by_due(filter.clone(), Order::Ascending));
            ascending.retain(|run| run.due >= since);
            expected.retain(|run| run.due >= since);
            assert!(ascending.iter().eq(expected.iter().rev()), "seed {seed}");
        }
    }
}

#[test]
fn totals_count_each_run_once_as_it_last_ended() {
    let world = eventful(0);
    let count = |states: &[RunState]| {
        world
            .runs("j")
            .filter(|run| states.contains(&run.state()))
            .count() as i64
    };
    for period in Period::ALL {
        let mut total = quorate_engine::RunTotals::default();
        (world.state.totals(period, Time::MIN, Some("default")))
            .for_each(|(_, tally)| total.add(&tally));
        assert_eq!(total.succeeded, count(&[RunState::Succeeded]));
        assert_eq!(total.failed, count(&[RunState::Failed, RunState::Lost]));
        assert_eq!(
            world.state.totals(period, Time::MIN, Some("other")).count(),
            0
        );
    }
}

#[test]
fn due_times_far_apart_are_found_among_many_runs() {
    let mut world = World::at("09:00:00");
    world.check_invariants = false;
    world.put("j", "every = '100ms'");
    world.wait("1m");
    let times = BTreeSet::from(
        [
            "09:00:01",
            "09:00:01.1",
            "09:00:30",
            "09:00:45.05",
            "09:00:59",
        ]
        .map(at),
    );
    let found = world.state.runs(world.job("j")).for_times(&times);
    assert!(
        found
            .keys()
            .eq(times.iter().filter(|time| time.0 % 100 == 0))
    );
}

#[test]
fn runs_stay_for_90_days_or_as_their_namespace_says() {
    for (namespace, days) in [("other", 90), ("*", 7), ("default", 200)] {
        let mut world = World::at("09:00:00");
        world.check_invariants = false;
        world.behaviour = Box::new(|grant| match grant.fence.0 % 10 {
            3 => (Span(1), Verdict::Failed(Reason::Exit)),
            _ => (Span(1), Verdict::Succeeded),
        });
        world.output = "more than a few bytes of output, so that it has a row".into();
        set_keep(&mut world, namespace, days);
        world.put("j", "every = '100ms'; end = '2027-03-01T09:00:10Z'");
        world.wait("15s");
        world.age(Span::days(days) - Span::hours(1));
        assert_eq!(world.runs("j").count(), 100, "{namespace}");
        assert_eq!(world.job("j").history().incomplete_through(), None);

        world.age(Span::hours(3));
        assert_eq!(world.history("j"), ["09:00:10 Succeeded"], "{namespace}");
        assert_eq!(
            world.job("j").history().incomplete_through(),
            Some(at("09:00:09.9"))
        );
        assert!(world.state.history_bytes() < 200);
    }
}

#[test]
fn output_leaves_memory_and_is_read_back_with_its_run() {
    let mut world = World::at("09:00:00");
    world.check_invariants = false;
    world.behaviour = Box::new(|_| (Span(1), Verdict::Failed(Reason::Exit)));
    world.output = "x".repeat(2048);
    world.put("j", "shards = 100; retries = 40; backoff = '0s'");
    let id = world.trigger("j");
    world.wait("10s");
    let run = world.run(id);
    assert_eq!(
        (run.state(), run.attempts().count()),
        (RunState::Failed, 4100)
    );
    assert!(run.weight() < 4100 * 200);

    let runs = world.state.runs(world.job("j"));
    let tail = |attempt: &quorate_model::Attempt| attempt.outcome.as_ref().unwrap().tail.len();
    let mut shards = Vec::from_iter(runs.shards(&run, 0, false));
    runs.add_output(run.number, &mut shards);
    let shown = quorate_model::Run {
        shards: shards.into_iter().map(|(_, shard)| shard).collect(),
        ..run.clone()
    };
    assert!(
        shown
            .shards
            .iter()
            .all(|shard| tail(shard.attempts.last().unwrap()) == 2048)
    );
    assert_eq!(
        shown.attempts().map(tail).sum::<usize>(),
        quorate_model::limits::RUN_OUTPUT_BYTES
    );
    assert_eq!(tail(&runs.attempt(&run, 99, 0).unwrap()), 2048);
}

#[test]
fn a_full_archive_gives_up_output_before_runs() {
    let mut world = World::at("09:00:00");
    world.check_invariants = false;
    world.output = "x".repeat(2048);
    world.request(Request::SetHistoryBytes(200_000)).unwrap();
    world.put("j", "every = '100ms'; end = '2027-03-01T09:01:00Z'");
    world.wait("61s");
    let runs = world.state.runs(world.job("j"));
    let has_output = |run: Run| {
        runs.attempt(&run, 0, 0)
            .unwrap()
            .outcome
            .unwrap()
            .tail
            .len()
            == 2048
    };
    let outputs = Vec::from_iter(world.runs("j").map(has_output));
    assert_eq!(outputs.len(), 600);
    assert!(outputs[0] && !outputs[100] && outputs.is_sorted_by(|a, b| a >= b));
    assert!(world.state.history_bytes() <= 200_000);
}

#[test]
fn skipped_ranges_between_runs_share_rows_and_expire() {
    let mut world = World::at("09:00:00");
    world.check_invariants = false;
    world.attempts_take("320ms");
    world.put(
        "j",
        "every = '100ms'; overlap = 'skip'; end = '2027-03-01T09:02:00Z'",
    );
    world.wait("125s");
    let all = Vec::from_iter(world.runs("j"));
    let ranges = all.iter().filter(|run| run.skipped_range.is_some());
    assert!(ranges.count() > 250);
    let runs = world.state.runs(world.job("j"));
    for number in 1..=1200 {
        let run = runs.get(number).unwrap();
        assert!((run.number..=run.last_number()).contains(&number));
        let due = at("09:00:00") + Span(100 * number);
        assert!((run.due..=run.through()).contains(&due));
    }
    // The totals take a row for each second, and a row for each range would take more than this.
    assert!(world.state.store().rows().count() < 250);

    world.age(Span::days(91));
    assert!(world.runs("j").eq([all[0].clone()]));
    let gone = world.job("j").history().incomplete_through();
    assert_eq!(gone, Some(all[1].through()));
}
