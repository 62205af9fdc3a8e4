//! History stays within its budget, and what matters stays longest.

use quorate_engine::{ChangeKind, JobRequest, Request};
use quorate_model::{Reason, RunState, Span, Verdict};
use simulation::{World, at, span, table};

const BUDGET: u64 = 6000;

fn small() -> World {
    let mut world = World::empty(at("08:59:57"));
    world.request(Request::SetHistoryBytes(BUDGET)).unwrap();
    world.start("a");
    world
}

fn assert_within_budget(world: &World) {
    assert!(
        world.state.history_bytes() <= BUDGET,
        "{:?}",
        world.state.history_bytes()
    );
}

#[test]
fn many_firings_level_off_in_size_and_stay_on_time() {
    let mut world = small();
    world.check_invariants = false;
    world
        .apply_file(
            &(0..20)
                .map(|number| table(&format!("j{number}"), "every = '100ms'"))
                .collect::<String>(),
        )
        .unwrap();
    world.wait("1m");
    let records = world.state.records().count();
    world.wait("1m");
    assert_within_budget(&world);
    assert!(world.executions.len() > 23_000 && world.state.records().count() < records + 100);
    assert!(
        world.executions[100..]
            .iter()
            .all(|execution| execution.started - execution.grant.due < span("20ms"))
    );
    world.reload();
}

#[test]
fn a_daily_job_keeps_a_month_beside_busy_ones() {
    let mut world = small();
    world.check_invariants = false;
    let busy: String = (0..60)
        .map(|number| table(&format!("busy{number}"), "every = '1s'; grace = '1s'"))
        .collect();
    world
        .apply_file(&(busy + &table("daily", "cron = '0 9 * * *'")))
        .unwrap();
    for day in 0..35 {
        world.outage_until(at("08:59:58") + Span::days(day));
        world.wait("4s");
    }
    assert_within_budget(&world);
    assert_eq!(
        world
            .history("daily")
            .iter()
            .filter(|line| line.ends_with("Succeeded"))
            .count(),
        35
    );
    assert!(world.job("busy0").history().incomplete_through().is_some());
}

#[test]
fn failures_outlive_successes() {
    let mut world = small();
    world.behaviour = Box::new(|grant| {
        (
            Span(1),
            if grant.fence.0 % 100 == 5 {
                Verdict::Failed(Reason::Exit)
            } else {
                Verdict::Succeeded
            },
        )
    });
    world.put("j", "every = '100ms'");
    world.wait("100s");
    let count = |state| world.runs("j").filter(|run| run.state() == state).count();
    assert_eq!(count(RunState::Failed), 10);
    assert!((50..150).contains(&count(RunState::Succeeded)));
}

#[test]
fn three_days_without_workers_leave_little_waiting() {
    let mut world = World::empty(at("09:00:00"));
    world.check_invariants = false;
    world.put("latest", "every = '1m'");
    world.put("all", "every = '1h'; missed = 'all'; shards = 1000");
    for _ in 0..72 {
        world.outage_until(world.time + span("59m"));
        world.wait("1m");
    }
    assert!(world.job("latest").live_runs().len() <= 2);
    assert_eq!(
        world.job("all").live_runs().len(),
        world.job("all").run_capacity()
    );
    assert!(
        world.history("all")[0].ends_with("x52 Skipped(Backlog)"),
        "{:?}",
        world.history("all")[0]
    );
}

#[test]
fn deleted_jobs_leave_nothing_in_memory() {
    let mut world = World::at("09:00:00");
    world.check_invariants = false;
    for round in 0..3 {
        let jobs: String = (0..500)
            .map(|number| table(&format!("j{round}-{number}"), "every = '1s'"))
            .collect();
        let apply = quorate_engine::Apply {
            prune: vec!["default".into()],
            ..simulation::file(&jobs)
        };
        world
            .request(quorate_engine::Request::Apply(apply))
            .unwrap();
        world.wait("1500ms");
        assert_eq!(world.state.job_count(), 500);
    }
    let nothing = quorate_engine::Apply {
        prune: vec!["default".into()],
        set: Some("jobs.toml".into()),
        ..Default::default()
    };
    world
        .request(quorate_engine::Request::Apply(nothing))
        .unwrap();
    world.wait("1s");
    assert_eq!(
        (
            world.state.job_count(),
            world.state.history_bytes(),
            world.state.due().count()
        ),
        (0, 0, 0)
    );
}

#[test]
fn who_edited_and_paused_outlives_a_flood_of_triggers() {
    let mut world = World::at("09:00:00");
    world.put("j", "");
    world.put("j", "retries = 1");
    world.job_request("j", JobRequest::Pause);
    for _ in 0..300 {
        world.trigger("j");
    }
    let changes = world.changes("j");
    let words: Vec<_> = changes[..4]
        .iter()
        .map(|change| (change.kind.label(), &*change.by, change.revision))
        .collect();
    assert_eq!(
        words,
        [
            ("created", "ops", 1),
            ("edited", "ops", 2),
            ("paused", "ops", 3),
            ("triggered", "ops", 3)
        ]
    );
    assert!(matches!(&changes[1].kind, ChangeKind::Edited { before } if before.retries == 0));
    assert_eq!(changes.len(), 303);
}

#[test]
fn events_are_numbered_without_gaps_and_resume_from_any() {
    let mut world = World::at("09:00:00");
    world.put("j", "every = '1s'");
    world.wait("3500ms");
    world.reload();
    let last = world.state.last_event();
    assert_eq!(
        world
            .state
            .events_after(0)
            .map(|event| event.id)
            .collect::<Vec<_>>(),
        (1..=last).collect::<Vec<_>>()
    );
    assert_eq!(world.state.events_after(last - 2).count(), 2);
    assert_eq!(world.state.events_after(last + 9).count(), 0);
}

#[test]
fn the_last_runs_of_many_jobs_neither_stop_trimming_nor_crowd_out_the_rest() {
    let mut world = small();
    world.check_invariants = false;
    let once: String = (0..300)
        .map(|number| table(&format!("once{number}"), "at = '2027-03-01T09:00:00Z'"))
        .collect();
    world
        .apply_file(&(once + &table("busy", "every = '100ms'") + &table("remind", "")))
        .unwrap();
    world.until("09:00:01");
    for _ in 0..2 {
        world.job_request(
            "remind",
            JobRequest::PutTimers(vec![simulation::timer("m", at("09:00:00"))]),
        );
        world.wait("20s");
    }
    assert_eq!(world.started("remind").len(), 1);
    assert!((50..150).contains(&world.history("busy").len()));
}
