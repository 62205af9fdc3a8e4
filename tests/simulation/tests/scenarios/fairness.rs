//! Attempts that hang take no other job's turn, and waiting jobs take turns.

use std::collections::BTreeSet;

use quorate_engine::{CommandKind, Decision, JobRequest};
use quorate_model::{Profile, Span, Verdict};
use quorate_planner::Crowding;
use simulation::{Conditions, World, at, node, span, table, timer};

/// One worker, on which the jobs whose names start with `hog` hang.
fn world_with(profile: Profile) -> World {
    let mut world = World::empty(at("08:59:57"));
    world.check_invariants = false;
    world.start_with("a", profile);
    world.behaviour = Box::new(|grant| match grant.job.name.starts_with("hog") {
        true => (span("1h"), Verdict::Succeeded),
        false => (Span(20), Verdict::Succeeded),
    });
    world.wait("1s");
    world
}

fn call(name: &str, url: &str, fields: &str) -> String {
    table(name, fields).replace("shell = 'work'", &format!("http = {{ url = '{url}' }}"))
}

fn assert_on_time(world: &World, name: &str, count: usize) {
    let executions = world.executions_of(name);
    assert_eq!(executions.len(), count, "{name}");
    for each in executions {
        assert!(each.started - each.grant.due < Span(50), "{each:?}");
    }
}

fn crowding(world: &World) -> Vec<String> {
    let worker = world.state.worker_named("a").unwrap();
    let all = Crowding::of(&world.state, worker).into_iter();
    all.map(|each| each.describe(None).to_string()).collect()
}

#[test]
fn wide_jobs_that_hang_leave_room_for_another_job_and_across_a_change_of_leader() {
    let mut world = world_with(node());
    let hog = |number| table(&format!("hog{number}"), "every = '1h'; shards = 1000");
    world
        .apply_file(&String::from_iter((0..4).map(hog)))
        .unwrap();
    world.until("09:00:00.5");
    world.put("quiet", "every = '1s'");
    world.until("09:00:03.2");
    world.depose(0);
    world.elect();
    world.until("09:00:06.5");
    assert_on_time(&world, "quiet", 6);
    assert!((0..4).all(|number| !world.executions_of(&format!("hog{number}")).is_empty()));
    assert_eq!(
        crowding(&world),
        [
            "973 of the 1024 slots of worker a are taken, 933 by job \"hog0\" of namespace \"default\""
        ]
    );
}

#[test]
fn many_jobs_that_hang_leave_room_for_another_host_and_another_namespace() {
    let mut world = world_with(Profile {
        slots: 256,
        ..node()
    });
    let hog = |number| {
        call(
            &format!("hog{number}"),
            "http://ops:pw@slow:81/x",
            "every = '1h'",
        )
    };
    world
        .apply_file(&String::from_iter((0..400).map(hog)))
        .unwrap();
    world.until("09:00:00.5");
    let quiet = [
        call("other-host", "http://quick/", "every = '1s'"),
        call(
            "other-team",
            "http://slow:81/y",
            "every = '1s'; namespace = 'team'",
        ),
    ];
    world.apply_file(&quiet.concat()).unwrap();
    world.until("09:00:03.5");
    assert_on_time(&world, "other-host", 3);
    assert_on_time(&world, "other-team", 3);
    assert_eq!(
        crowding(&world),
        [
            "242 of the 256 slots of worker a are taken, 242 by jobs of namespace \"default\" that call slow:81"
        ]
    );
}

#[test]
fn timer_jobs_that_hang_leave_room_for_another_jobs_timers() {
    let mut world = world_with(node());
    let due =
        |count| Vec::from_iter((0..count).map(|key| timer(&format!("{key}"), at("09:00:00"))));
    for name in (0..9).map(|number| format!("hog{number}")) {
        world.put(&name, "");
        world.job_request(&name, JobRequest::PutTimers(due(300)));
    }
    world.put("remind", "");
    world.job_request(
        "remind",
        JobRequest::PutTimers(vec![timer("tea", at("09:00:02"))]),
    );
    world.until("09:00:03");
    assert_on_time(&world, "remind", 1);
}

#[test]
fn claims_that_commit_after_their_offers_were_withdrawn_still_take_their_slots() {
    for slow in [1500, 2000, 2500, 3000, 3500, 4000] {
        let mut world = world_with(Profile {
            slots: 256,
            ..node()
        });
        world.put("hog", "every = '1h'; shards = 300");
        world.until("08:59:59.950");
        world.conditions.longest_commit = Span(slow);
        world.until("09:00:00.100");
        // The leader suspects the worker meanwhile.
        world.cut_off("a", true);
        world.until("09:00:04.200");
        world.cut_off("a", false);
        world.conditions = Conditions::HEALTHY;
        world.until("09:00:12");
        assert_eq!(world.executions_of("hog").len(), 234, "{slow}");
    }
}

#[test]
fn calls_have_slots_of_their_own() {
    let mut world = world_with(Profile {
        slots: 4,
        call_slots: 2000,
        ..node()
    });
    let jobs = [
        call("hog-calls", "http://slow/", "every = '1h'; shards = 1000"),
        table("hog-commands", "every = '1h'; shards = 10"),
    ];
    world.apply_file(&jobs.concat()).unwrap();
    world.until("09:00:01");
    assert_eq!(world.executions_of("hog-calls").len(), 1000);
    assert_eq!(world.executions_of("hog-commands").len(), 4);
}

#[test]
fn jobs_that_wait_for_one_slot_take_turns() {
    let mut world = world_with(Profile { slots: 1, ..node() });
    let job = |name| table(name, "every = '1h'; shards = 20");
    world
        .apply_file(&["x", "y", "z"].map(job).concat())
        .unwrap();
    world.until("09:00:03");
    assert_eq!(world.executions.len(), 60);
    let first = world.executions[..4]
        .iter()
        .map(|each| &*each.grant.job.name);
    assert_eq!(BTreeSet::from_iter(first), ["x", "y", "z"].into());
}

#[test]
fn the_slot_of_a_released_attempt_comes_back() {
    let mut world = world_with(Profile { slots: 1, ..node() });
    world.put("hog", "every = '1h'");
    world.until("09:00:01");
    world.cut_off("a", true);
    world.until("09:00:15");
    world.job_request("hog", JobRequest::Release { shard: None });
    world.cut_off("a", false);
    world.put("quiet", "");
    world.trigger("quiet");
    world.until("09:00:25");
    assert_eq!(world.executions_of("quiet").len(), 1);
}

#[test]
fn a_leader_that_cannot_keep_up_keeps_no_backlog_of_runs_and_fires_a_quiet_job_first() {
    let mut world = world_with(Profile {
        call_slots: 10_000,
        ..node()
    });
    let busy = |number| {
        call(
            &format!("busy{number}"),
            "http://busy/",
            "every = '100ms'; grace = '1s'",
        )
    };
    world
        .apply_file(&String::from_iter((0..5000).map(busy)))
        .unwrap();
    world
        .apply_file(&call(
            "quiet",
            "http://busy/",
            "every = '1s'; namespace = 'team'",
        ))
        .unwrap();
    world.conditions.longest_commit = Span(200);
    world.until("09:00:00.9");
    let quiet = world.executions_of("quiet");
    let latest = |each: &[&simulation::Execution]| {
        each.iter().map(|each| each.started - each.grant.due).max()
    };
    assert!(
        quiet.len() >= 2 && latest(&quiet) < Some(Span(700)),
        "{quiet:?}"
    );
    assert!(latest(&world.executions_of("busy7")) > Some(Span(900)));
    let live = (0..5000).map(|number| world.job(&format!("busy{number}")).live_runs().len());
    assert!(live.sum::<usize>() < 3 * 5000);
}

#[test]
fn a_held_attempt_of_an_earlier_process_takes_no_slot_of_the_next() {
    let mut world = world_with(Profile { slots: 1, ..node() });
    world.put("hog", "every = '1h'");
    world.until("09:00:01");
    world.kill("a");
    world.start_with(
        "a",
        Profile {
            slots: 1,
            folder: 2,
            ..node()
        },
    );
    world.put("quiet", "every = '1s'");
    world.until("09:00:03.5");
    assert_eq!(world.job("hog").holds().len(), 1);
    assert_on_time(&world, "quiet", 2);
}

#[test]
fn offers_of_an_earlier_leader_that_are_claimed_late_count_against_the_share() {
    let mut world = world_with(Profile {
        slots: 32,
        ..node()
    });
    world.put("hog", "every = '1h'; shards = 64");
    for step in 0..12 {
        world.run_until(at("09:00:00") + Span(step));
        world.elect();
    }
    world.until("09:00:00.5");
    world.put("quiet", "every = '1s'");
    world.until("09:00:03.5");
    assert_eq!(world.executions_of("hog").len(), 30);
    assert_on_time(&world, "quiet", 3);
}

#[test]
fn an_overloaded_leader_plans_small_batches_unless_its_commits_are_slow() {
    let largest_batch = |commit, back| {
        let mut world = world_with(node());
        let job = |number| call(&format!("j{number}"), "http://busy/", "every = '1m'");
        let jobs = String::from_iter((0..4000).map(job));
        world.apply_file(&jobs).unwrap();
        world.wait("100ms");
        world.outage_until(at(back));
        (world.conditions.longest_commit, world.applied) = (commit, Some(Vec::new()));
        world.wait("4s");
        let fires = |decision: &&Decision| matches!(decision, Decision::Fire { .. });
        let sizes = (world.applied.iter().flatten()).filter_map(|command| match &command.kind {
            CommandKind::Plan(decisions) => Some(decisions.iter().filter(fires).count()),
            _ => None,
        });
        // The first batch is planned before the leader knows that it is behind.
        sizes.filter(|size| *size > 0).skip(1).max().unwrap()
    };
    assert_eq!(largest_batch(Span(5), "09:00:05"), 512);
    assert!(largest_batch(Span(400), "09:00:05") > 512);
    // Each job now has a skip to record beside its firing.
    assert_eq!(largest_batch(Span(5), "09:01:05"), 512);
}
