//! Shards and placement.

use std::collections::BTreeMap;

use quorate_engine::Request;
use quorate_model::{Profile, Reason, Span, Verdict};
use simulation::{World, at, node, span, table};

/// The most attempts that any one worker had running at once.
fn most_at_once(world: &World) -> usize {
    let beside = |one: &simulation::Execution| {
        let others = world
            .executions
            .iter()
            .filter(|other| other.worker == one.worker);
        others
            .filter(|other| {
                other.started <= one.started && other.ended.is_none_or(|ended| ended > one.started)
            })
            .count()
    };
    world.executions.iter().map(beside).max().unwrap()
}

#[test]
fn shards_spread_leave_a_dead_worker_and_return() {
    let mut world = World::at("09:00:00");
    world.put(
        "j",
        "cron = '0/2 * * * * ?'; shards = ['Beijing', 'Shanghai', 'Guangzhou']",
    );
    world.until("09:00:03.9");
    world.kill("b");
    world.until("09:00:07");
    world.start("b");
    world.until("09:00:09");
    let firings =
        ["09:00:02", "09:00:04", "09:00:06", "09:00:08"].map(|due| world.workers_at("j", due));
    assert_eq!(firings, ["b c a", "c c a", "c a c", "b c a"]);
    for execution in &world.executions {
        let grant = &execution.grant;
        assert_eq!(
            (grant.shards, grant.param.as_deref()),
            (
                3,
                Some(["Beijing", "Shanghai", "Guangzhou"][grant.ticket.shard as usize])
            )
        );
        assert!(execution.started - grant.due < span("250ms"));
    }
}

#[test]
fn a_second_worker_takes_its_share_at_the_next_firing() {
    let mut world = World::empty(at("09:00:00"));
    world.start("a");
    world.put("j", "every = '2s'; shards = 3");
    world.until("09:00:03");
    world.start("b");
    world.until("09:00:05");
    assert_eq!(
        [
            world.workers_at("j", "09:00:02"),
            world.workers_at("j", "09:00:04")
        ],
        ["a a a", "b a b"]
    );
}

#[test]
fn a_worker_that_joins_during_dispatch_doubles_nothing() {
    for moment in (0..300).step_by(7) {
        let mut world = World::at("08:59:58");
        world.put("j", "every = '1m'; shards = 10");
        world.run_until(at("08:59:59.72") + Span(moment));
        world.start("d");
        world.until("09:00:02");
        let mut shards: Vec<u32> = world
            .executions
            .iter()
            .map(|execution| execution.grant.ticket.shard)
            .collect();
        shards.sort();
        assert_eq!(shards, (0..10).collect::<Vec<_>>());
    }
}

#[test]
fn only_a_dead_workers_unfinished_shards_fail_over() {
    let mut world = World::at("08:59:58");
    world.behaviour = Box::new(|grant| {
        (
            if grant.ticket.shard < 5 {
                Span(10)
            } else {
                span("20s")
            },
            Verdict::Succeeded,
        )
    });
    world.put("j", "every = '1h'; shards = 10; failover = true");
    world.until("09:00:05");
    world.kill("b");
    world.until("09:00:40");
    assert_eq!(world.workers_at("j", "09:00:00"), "b c a b c a b+c c a b+a");
    assert!(
        world
            .executions
            .iter()
            .all(|execution| execution.grant.shards == 10)
    );
    assert_eq!(world.history("j"), ["09:00:00 Succeeded"]);
}

#[test]
fn a_slow_shard_does_not_delay_its_siblings() {
    let mut world = World::at("09:00:00");
    world.behaviour = Box::new(|grant| {
        (
            if grant.ticket.shard == 0 {
                span("3s")
            } else {
                Span(10)
            },
            Verdict::Succeeded,
        )
    });
    world.put("j", "every = '2s'; shards = 3");
    world.until("09:00:21");
    let siblings: Vec<_> = world
        .executions
        .iter()
        .filter(|execution| execution.grant.ticket.shard > 0)
        .collect();
    assert_eq!(siblings.len(), 20);
    assert!(
        siblings
            .iter()
            .all(|execution| execution.started - execution.grant.due < span("20ms"))
    );
    world.assert_no_rivals("j");
}

#[test]
fn single_shard_jobs_spread_evenly() {
    let mut world = World::at("09:00:00");
    world
        .apply_file(
            &(0..30)
                .map(|number| table(&format!("j{number}"), "every = '1s'"))
                .collect::<String>(),
        )
        .unwrap();
    world.until("09:00:01.5");
    for worker in ["a", "b", "c"] {
        assert_eq!(
            world
                .executions
                .iter()
                .filter(|execution| &*execution.worker == worker)
                .count(),
            10
        );
    }
}

#[test]
fn oldest_moves_on_a_death_and_stays_through_elections_and_returns() {
    let mut world = World::at("09:00:00");
    world.put("j", "every = '1s'; placement = 'oldest'");
    world.until("09:00:02.5");
    world.kill("a");
    world.until("09:00:04.5");
    world.start("a");
    world.until("09:00:05.9");
    world.elect();
    world.until("09:00:08.5");
    let workers: String = world
        .executions
        .iter()
        .map(|execution| &*execution.worker)
        .collect();
    assert_eq!(workers, "aabbbbbb");
}

#[test]
fn every_names_the_host_that_is_off_until_it_is_forgotten() {
    let mut world = World::at("09:00:01");
    world.put("j", "every = '1m'; placement = 'every'");
    world.kill("b");
    world.until("09:01:31");
    let run = world.run(world.last_run("j"));
    let shards: Vec<_> = run
        .shards
        .iter()
        .map(|shard| (shard.param.as_deref().unwrap(), shard.verdict().unwrap()))
        .collect();
    assert_eq!(
        shards,
        [
            ("a", Verdict::Succeeded),
            ("b", Verdict::Skipped(Reason::NoWorker)),
            ("c", Verdict::Succeeded)
        ]
    );
    world.request(Request::ForgetWorker("b".into())).unwrap();
    world.until("09:02:01");
    assert_eq!(world.history("j")[1], "09:02:00 Succeeded");
    assert_eq!(world.workers_at("j", "09:02:00"), "a c");
}

#[test]
fn hash_moves_only_the_share_of_a_worker_that_leaves() {
    let mut world = World::at("09:00:00");
    world.put("j", "every = '10s'; placement = 'hash'; shards = 60");
    world.until("09:00:12");
    world.kill("c");
    world.until("09:00:21");
    let (before, after) = (
        world.workers_at("j", "09:00:10"),
        world.workers_at("j", "09:00:20"),
    );
    assert!(
        ["a", "b", "c"]
            .iter()
            .all(|worker| before.matches(worker).count() >= 10),
        "{before}"
    );
    assert!(
        before
            .chars()
            .zip(after.chars())
            .all(|(before, after)| after != 'c' && (before == 'c' || before == after))
    );
}

#[test]
fn least_busy_avoids_the_loaded_worker() {
    let mut world = World::at("09:00:00");
    world.attempts_take("1m");
    world.put("load", "shards = 4; placement = 'oldest'");
    world.trigger("load");
    world.put("j", "every = '10s'; shards = 6; placement = 'least-busy'");
    world.until("09:00:11");
    let mut counts = BTreeMap::<&str, usize>::new();
    world
        .executions_of("j")
        .into_iter()
        .for_each(|execution| *counts.entry(&execution.worker).or_default() += 1);
    assert_eq!(counts, [("b", 3), ("c", 3)].into());
}

#[test]
fn a_cap_per_worker_makes_the_rest_wait_however_long() {
    let mut world = World::at("08:59:58");
    world.attempts_take("1m");
    world.put("j", "every = '1h'; shards = 16; per_worker = 4");
    world.until("09:00:01");
    assert_eq!(world.executions.len(), 12);
    world.until("09:02:05");
    assert_eq!((world.executions.len(), most_at_once(&world)), (16, 4));
    assert_eq!(world.history("j"), ["09:00:00 Succeeded"]);
}

#[test]
fn shards_leave_a_worker_whose_slots_are_full() {
    let mut world = World::at("08:59:58");
    world.start_with("a", Profile { slots: 1, ..node() });
    world.attempts_take("1m");
    world.put("j", "every = '1h'; shards = 9");
    world.until("09:00:00.5");
    assert_eq!(world.executions.len(), 9);
    assert_eq!(
        world
            .executions
            .iter()
            .filter(|execution| &*execution.worker == "a")
            .count(),
        1
    );
}

#[test]
fn commands_go_only_to_workers_that_allow_them() {
    let mut world = World::at("09:00:00");
    world.start_with(
        "a",
        Profile {
            shell: false,
            ..node()
        },
    );
    world.start_with(
        "c",
        Profile {
            namespace: Some("other".into()),
            ..node()
        },
    );
    world.put("j", "every = '1s'; shards = 3");
    world.until("09:00:01.5");
    assert_eq!(world.workers_at("j", "09:00:01"), "b b b");
}

#[test]
fn a_stuck_shard_fills_the_backlog_without_costing_its_siblings_a_turn() {
    let mut world = World::at("09:00:00");
    world.check_invariants = false;
    world.behaviour = Box::new(|grant| {
        (
            if grant.ticket.shard == 0 {
                span("1h")
            } else {
                Span(1)
            },
            Verdict::Succeeded,
        )
    });
    world.put("j", "every = '1s'; shards = 1000; missed = 'all'");
    world.until("09:00:23.9");
    assert_eq!(world.executions.len(), 1 + 23 * 999);
}

#[test]
fn catching_up_on_every_worker_comes_in_bounded_batches() {
    let mut world = World::at("09:00:01");
    world.check_invariants = false;
    let jobs = (0..3).map(|number| {
        table(
            &format!("j{number}"),
            "every = '1m'; placement = 'every'; missed = 'all'",
        )
    });
    world.apply_file(&jobs.collect::<String>()).unwrap();
    world.applied = Some(Vec::new());
    world.outage_until(at("2027-03-02T09:00:10Z"));
    world.wait("30ms");
    let sizes = world
        .applied
        .iter()
        .flatten()
        .filter_map(|command| match &command.kind {
            quorate_engine::CommandKind::Plan(decisions) => Some(decisions.len()),
            _ => None,
        });
    assert!(sizes.max().is_some_and(|most| (600..700).contains(&most)));
}

#[test]
fn a_node_is_forgotten_once_it_is_both_gone_and_removed() {
    let mut world = World::at("09:00:00");
    world.kill("b");
    world.kill("c");
    world.wait("5s");
    world.check_members(&["b"]);
    world.wait("1s");
    let known = ["a", "b", "c"].map(|name| world.state.worker_named(name).is_some());
    assert_eq!(known, [true, true, false]);
}
