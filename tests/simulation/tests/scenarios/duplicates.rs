//! A due time makes one run, and a shard has no rival.

use quorate_engine::{CommandKind, CursorPosition, Decision, JobRequest, Reply};
use quorate_model::{Span, Verdict};
use quorate_protocol::WorkerRejection;
use simulation::{Conditions, World, at, span};

fn fire(world: &World, due: &str, next: &str) -> CommandKind {
    let job = world.job("j");
    let (due, next) = (at(due), CursorPosition::Next(at(next)));
    CommandKind::Plan(vec![Decision::Fire {
        job: job.id(),
        revision: job.definition().revision(),
        due,
        next,
        start_delay: Span::ZERO,
        workers: Default::default(),
    }])
}

#[test]
fn a_job_a_second_makes_sixty_runs_a_minute() {
    let mut world = World::at("09:00:00");
    world.put("j", "every = '1s'");
    world.until("09:01:00.5");
    assert_eq!(world.started("j").len(), 60);
    assert!(
        world
            .history("j")
            .iter()
            .all(|line| line.ends_with("Succeeded"))
    );
    assert!(
        world
            .executions
            .iter()
            .all(|execution| execution.started - execution.grant.due < span("10ms"))
    );
    world.assert_no_rivals("j");
}

#[test]
fn overlap_holds_across_a_change_of_leader() {
    let mut world = World::at("08:59:30");
    world.attempts_take("4m50s");
    world.put("j", "cron = '* * * * *'; overlap = 'skip'");
    world.until("09:01:30");
    world.elect();
    world.until("09:05:01");
    assert_eq!(
        world.history("j"),
        [
            "09:00:00 Succeeded",
            "09:01:00..09:04:00 x4 Skipped(Overlap)",
            "09:05:00 Running"
        ]
    );
    world.assert_no_rivals("j");
}

#[test]
fn a_new_leader_does_not_repeat_todays_run() {
    let mut world = World::at("07:59:50");
    world.put("j", "cron = '0 9 * * *'; timezone = 'Europe/Paris'");
    world.until("08:00:05");
    world.outage_until(at("09:21:00"));
    world.wait("1m");
    assert_eq!(world.history("j"), ["08:00:00 Succeeded"]);
    assert_eq!(
        world.job("j").cursor().position(),
        CursorPosition::Next(at("2027-03-02T08:00:00Z"))
    );
}

#[test]
fn a_run_outlives_the_leader_that_dispatched_it() {
    let mut world = World::at("09:00:01");
    world.attempts_take("15s");
    world.put("j", "every = '10s'; placement = 'oldest'");
    world.until("09:00:12");
    world.depose(0);
    world.start("c");
    world.wait("1s");
    world.elect();
    world.until("09:00:24");
    assert_eq!(world.history("j"), ["09:00:10 Running", "09:00:20 Pending"]);
    world.until("09:00:26");
    assert_eq!(
        world.history("j"),
        ["09:00:10 Succeeded", "09:00:20 Running"]
    );
}

#[test]
fn a_repeated_firing_changes_nothing() {
    let mut world = World::at("08:59:58");
    world.put("j", "every = '1m'");
    world.wait("1s");
    let firing = fire(&world, "09:00:00", "09:01:00");
    world.inject(firing.clone());
    let once = world.job("j").live_runs().clone();
    world.inject(firing);
    assert_eq!((once.len(), world.job("j").live_runs()), (1, &once));
    world.wait("5s");
    assert_eq!(world.started("j"), ["09:00:00"]);
}

#[test]
fn a_firing_planned_before_another_leader_fired_it_or_before_an_edit_is_refused() {
    let mut world = World::at("08:59:58");
    world.put("j", "every = '1m'");
    world.wait("1s");
    let overtaken = fire(&world, "09:00:00", "09:01:00");
    world.elect();
    world.wait("5s");
    world.inject(overtaken);
    let outdated = fire(&world, "09:01:00", "09:02:00");
    world.put("j", "every = '1m'; retries = 1");
    world.inject(outdated);
    assert!(world.job("j").live_runs().is_empty());
    assert_eq!(world.history("j"), ["09:00:00 Succeeded"]);
}

#[test]
fn repeated_and_lost_messages_start_each_attempt_once() {
    let mut world = World::at("09:00:00");
    world.put("j", "every = '5s'; shards = 3; grace = '10m'; lease = '5m'");
    world.conditions = Conditions {
        lost_percent: 15,
        repeated_percent: 50,
        longest_delay: span("30ms"),
        ..Conditions::HEALTHY
    };
    world.until("09:05:00.1");
    world.conditions = Conditions::HEALTHY;
    world.until("09:05:14");
    assert_eq!(world.executions.len(), 62 * 3);
    assert!(
        world
            .history("j")
            .iter()
            .all(|line| line.ends_with("Succeeded"))
    );
    world.assert_no_rivals("j");
}

#[test]
fn a_leader_that_dies_at_any_step_of_a_firing_leaves_one_run() {
    for surviving in [0, usize::MAX] {
        // From before the firing is planned to after its result is committed.
        for moment in (-255..-244).chain(-2..25) {
            let mut world = World::at("08:59:58");
            world.put("j", "every = '1m'");
            world.run_until(quorate_model::Time(at("09:00:00").0 + moment));
            world.depose(surviving);
            world.wait("400ms");
            world.elect();
            world.wait("5s");
            assert_eq!(world.history("j"), ["09:00:00 Succeeded"], "at {moment} ms");
            assert_eq!(world.executions.len(), 1, "at {moment} ms");
            assert!(
                world.executions[0].started < at("09:00:01"),
                "at {moment} ms"
            );
        }
    }
}

#[test]
fn a_cut_off_worker_stops_before_its_shard_moves_and_its_result_changes_nothing() {
    let mut world = World::at("08:59:58");
    world.attempts_take("1m");
    world.put("j", "every = '1h'; failover = true; placement = 'oldest'");
    world.until("09:00:05");
    world.cut_off("a", true);
    world.until("09:00:17");
    assert_eq!(world.workers_at("j", "09:00:00"), "a+b");
    world.assert_no_rivals("j");
    world.cut_off("a", false);
    world.until("09:00:25");
    assert_eq!(world.history("j"), ["09:00:00 Running"]);
    world.until("09:02:00");
    let attempts = &world.run(world.last_run("j")).shards[0].attempts;
    assert!(
        matches!(attempts[0].verdict, Some((Verdict::Lost(_), _))) && attempts[0].outcome.is_some()
    );
    assert_eq!(world.history("j"), ["09:00:00 Succeeded"]);
}

#[test]
fn a_healthy_run_of_ten_leases_is_one_attempt() {
    let mut world = World::at("09:00:00");
    world.attempts_take("10s");
    world.put("j", "failover = true; lease = '1s'");
    let run = world.trigger("j");
    world.wait("11s");
    assert_eq!(
        (world.run(run).verdict(), world.executions.len()),
        (Some(Verdict::Succeeded), 1)
    );
}

#[test]
fn a_worker_cut_off_just_after_starting_runs_it_once() {
    let mut world = World::at("08:59:58");
    world.attempts_take("2s");
    world.put("j", "every = '1h'; placement = 'oldest'");
    world.run_while(at("09:00:01"), |world| world.executions.is_empty());
    world.cut_off("a", true);
    world.wait("5s");
    world.cut_off("a", false);
    world.wait("5s");
    assert_eq!(
        (world.history("j"), world.executions.len()),
        (vec!["09:00:00 Succeeded".to_owned()], 1)
    );
}

#[test]
fn a_late_copy_of_an_update_claims_nothing() {
    let mut world = World::at("08:59:58");
    world.applied = Some(Vec::new());
    world.put("j", "every = '1h'");
    world.wait("5s");
    for command in world
        .applied
        .take()
        .unwrap()
        .into_iter()
        .filter(|command| matches!(command.kind, CommandKind::Update(_)))
    {
        assert_eq!(
            world.inject(command.kind),
            Reply::Worker(Err(WorkerRejection::Repeated))
        );
    }
    assert_eq!(world.history("j"), ["09:00:00 Succeeded"]);
}

#[test]
fn a_trigger_with_a_used_key_gives_the_first_run() {
    let mut world = World::at("09:00:00");
    world.put("j", "");
    for _ in 0..3 {
        world.job_request(
            "j",
            JobRequest::Trigger {
                payload: Some("p".into()),
                idempotency_key: "once".into(),
            },
        );
        world.wait("15ms");
        world.reload();
    }
    assert_eq!(world.executions.len(), 1);
    assert_eq!(world.executions[0].grant.payload.as_deref(), Some("p"));
}

#[test]
fn a_job_made_again_under_its_name_waits_for_the_deleted_ones_attempt() {
    let mut world = World::at("09:00:00");
    world.attempts_take("5s");
    world.put("j", "every = '1s'");
    world.until("09:00:02.5");
    world.job_request("j", JobRequest::Delete(Default::default()));
    world.put("j", "every = '1s'");
    world.until("09:00:07");
    assert_eq!(world.started("j"), ["09:00:01", "09:00:03"]);
    world.assert_no_rivals("j");
}

#[test]
fn clocks_that_go_back_repeat_nothing() {
    let mut world = World::at("09:00:00");
    world.put("j", "every = '10s'");
    world.until("09:00:35");
    world.skew = -30_000;
    world.elect();
    world.job_request("j", JobRequest::Pause);
    world.job_request("j", JobRequest::Resume { from: None });
    world.until("09:01:15");
    assert_eq!(
        world.started("j"),
        ["09:00:10", "09:00:20", "09:00:30", "09:00:40"]
    );
}
