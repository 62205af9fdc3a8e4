//! Overlap, retries, timeouts, cancelling and re-running.

use quorate_engine::{CommandKind, Decision, JobRequest, Refusal, Request};
use quorate_model::{Profile, Reason, RunState, Span, Verdict, limits};
use simulation::{World, span};

/// Due every ten seconds from 09:00:10, and each attempt takes 25.
fn slow(fields: &str, until: &str) -> World {
    let mut world = World::at("09:00:01");
    world.attempts_take("25s");
    world.put("j", &format!("every = '10s'; {fields}"));
    world.until(until);
    world
}

fn failing(fields: &str) -> World {
    let mut world = World::at("09:00:00");
    world.behaviour = Box::new(|_| (Span(10), Verdict::Failed(Reason::Exit)));
    world.put("j", fields);
    world
}

#[test]
fn queue_runs_in_order_until_grace_runs_out() {
    let world = slow("", "09:01:26");
    assert_eq!(
        world.started("j"),
        ["09:00:10", "09:00:20", "09:00:40", "09:01:00"]
    );
    assert_eq!(world.history("j")[2], "09:00:30 Skipped(Overlap)");
    world.assert_no_rivals("j");
}

#[test]
fn latest_keeps_only_the_newest_waiting() {
    let world = slow("overlap = 'latest'", "09:00:34");
    assert_eq!(
        world.history("j"),
        [
            "09:00:10 Running",
            "09:00:20 Skipped(Overlap)",
            "09:00:30 Pending"
        ]
    );
}

#[test]
fn replace_ends_the_old_attempt_before_the_new_one_starts() {
    let world = slow("overlap = 'replace'", "09:00:26");
    assert_eq!(
        world.history("j"),
        ["09:00:10 Cancelled(Replaced)", "09:00:20 Running"]
    );
    world.assert_no_rivals("j");
}

#[test]
fn allow_runs_them_side_by_side() {
    assert_eq!(
        slow("overlap = 'allow'", "09:00:31").history("j"),
        ["09:00:10 Running", "09:00:20 Running", "09:00:30 Running"]
    );
}

#[test]
fn a_run_that_ends_just_before_the_next_is_due_overlaps_nothing() {
    let mut world = World::at("09:00:00");
    world.attempts_take("950ms");
    world.put("j", "every = '1s'; overlap = 'skip'");
    world.until("09:00:10.5");
    assert_eq!(world.executions.len(), 10);
}

#[test]
fn a_trigger_obeys_overlap_and_works_while_paused() {
    let mut world = World::at("09:00:00");
    world.attempts_take("5s");
    world.put("j", "every = '1s'; overlap = 'skip'; paused = true");
    let (first, second) = (world.trigger("j"), world.trigger("j"));
    world.wait("6s");
    assert_eq!(world.run(first).verdict(), Some(Verdict::Succeeded));
    assert_eq!(
        world.run(second).verdict(),
        Some(Verdict::Skipped(Reason::Overlap))
    );
}

#[test]
fn a_pause_skips_what_waits_and_takes_back_what_was_not_due() {
    let mut world = slow("", "09:00:29.9");
    world.job_request("j", JobRequest::Pause);
    world.wait("1m");
    assert_eq!(
        world.history("j"),
        ["09:00:10 Succeeded", "09:00:20 Skipped(Paused)"]
    );
}

#[test]
fn retries_back_off_by_doubling_across_leaders() {
    let mut world = failing("retries = 3; backoff = '2s'");
    let run = world.trigger("j");
    world.wait("3s");
    world.elect();
    world.wait("1m");
    assert_eq!(
        world.run(run).verdict(),
        Some(Verdict::Failed(Reason::Exit))
    );
    let attempts: Vec<u32> = world
        .executions
        .iter()
        .map(|execution| execution.grant.ticket.attempt)
        .collect();
    assert_eq!(attempts, [1, 2, 3, 4]);
    for (pair, least) in world.executions.windows(2).zip([2000, 4000, 8000]) {
        let wait = (pair[1].started - pair[0].ended.unwrap()).0;
        assert!(
            (least..least * 5 / 4 + 20).contains(&wait),
            "{wait} ms for {least}"
        );
        assert_eq!(
            pair[0].grant.idempotency_key(),
            pair[1].grant.idempotency_key()
        );
    }
}

#[test]
fn a_run_between_attempts_keeps_its_place_in_line() {
    let mut world = failing("every = '2s'; retries = 1; backoff = '3s'");
    world.until("09:00:06");
    assert_eq!(
        world.started("j")[..3],
        ["09:00:02", "09:00:02", "09:00:04"]
    );
}

#[test]
fn a_lost_attempt_is_not_retried_without_failover() {
    let mut world = World::at("09:00:00");
    world.attempts_take("1m");
    world.put("j", "retries = 3; placement = 'oldest'");
    let run = world.trigger("j");
    world.wait("1s");
    world.start("a");
    world.wait("1m");
    assert_eq!(
        (world.run(run).state(), world.executions.len()),
        (RunState::Lost, 1)
    );
}

#[test]
fn a_shard_that_kills_its_workers_fails_over_only_so_often() {
    let mut world = World::at("09:00:00");
    world.attempts_take("1m");
    world.put("j", "failover = true");
    let run = world.trigger("j");
    for _ in 0..20 {
        world.wait("1s");
        world.start(&world.executions.last().unwrap().worker.clone());
    }
    assert_eq!(
        (world.run(run).state(), world.executions.len()),
        (RunState::Lost, limits::FAILOVERS + 1)
    );
}

#[test]
fn a_timeout_fails_the_attempt_and_is_retried() {
    let mut world = World::at("09:00:00");
    world.attempts_take("1h");
    world.put("j", "timeout = '3s'; retries = 1");
    let run = world.trigger("j");
    world.wait("30s");
    assert_eq!(
        (world.run(run).verdict(), world.executions.len()),
        (Some(Verdict::Failed(Reason::Timeout)), 2)
    );
}

#[test]
fn cancelling_ends_the_attempt_and_stops_retries() {
    let mut world = failing("retries = 5; backoff = '10s'");
    let between = world.trigger("j");
    world.wait("1s");
    world.request(Request::Cancel(between)).unwrap();
    world.attempts_take("1h");
    let running = world.trigger("j");
    world.wait("1s");
    world.request(Request::Cancel(running)).unwrap();
    world.elect();
    world.wait("1m");
    assert_eq!(
        [between, running].map(|run| world.run(run).verdict()),
        [Some(Verdict::Cancelled(Reason::ByHand)); 2]
    );
    assert_eq!(world.executions.len(), 2);
    assert!(world.executions[1].ended.unwrap() - world.executions[1].started < span("7s"));
}

#[test]
fn one_shard_runs_again_with_its_first_due_time_and_fresh_retries() {
    let mut world = World::at("08:59:58");
    world.behaviour = Box::new(|grant| {
        let bad = grant.ticket.shard == 1 && grant.ticket.attempt < 4;
        (
            Span(10),
            if bad {
                Verdict::Failed(Reason::Exit)
            } else {
                Verdict::Succeeded
            },
        )
    });
    world.put(
        "j",
        "every = '1h'; shards = 3; retries = 1; missed = 'skip'",
    );
    world.until("09:02:00");
    let run = world.last_run("j");
    assert!(matches!(
        world.request(Request::Rerun {
            run,
            shard: Some(3)
        }),
        Err(Refusal::NotFound(_))
    ));
    for _ in 0..2 {
        world
            .request(Request::Rerun {
                run,
                shard: Some(1),
            })
            .unwrap();
    }
    world.wait("10s");
    assert_eq!(world.history("j"), ["09:00:00 Succeeded"]);
    assert_eq!(world.workers_at("j", "09:00:00"), "b c+c+c+c a");
}

#[test]
fn triggers_past_the_jobs_room_are_refused() {
    let mut world = World::empty(simulation::at("09:00:00"));
    world.check_invariants = false;
    world.put("j", "shards = 1000");
    for _ in 0..20 {
        world.trigger("j");
    }
    let refused = world.try_job_request(
        "j",
        JobRequest::Trigger {
            payload: None,
            idempotency_key: "more".into(),
        },
    );
    assert!(
        matches!(refused, Err(Refusal::Conflict(message)) if message.contains("20 unfinished runs"))
    );
}

#[test]
fn allow_never_gives_overlap_as_the_reason_for_a_skip() {
    let job = |every| {
        let fields = format!("every = '{every}'; overlap = 'allow'; missed = 'skip'; grace = '2s'");
        simulation::table("j", &fields)
    };
    let mut world = World::at("09:00:01");
    world.apply_file(&job("10s")).unwrap();
    world.wait("1s");
    world.depose(0);
    world.until("09:00:10");
    world.inject_firing("j", "09:00:10", "09:00:20");
    // No shard is ready until a leader has planned the new schedule, and none does within the grace.
    world.inject_request(Request::Apply(simulation::file(&job("1m"))));
    world.until("09:00:15");
    world.inject(CommandKind::Plan(vec![Decision::Wake(world.job("j").id())]));
    assert_eq!(world.history("j"), ["09:00:10 Skipped(Missed)"]);
}

#[test]
fn a_retry_waits_for_the_longer_of_its_backoff_and_what_the_receiver_asked() {
    for (backoff, least, most) in [("1s", "2m", "121s"), ("4m", "4m", "301s")] {
        let mut world = failing(&format!("retries = 1; backoff = '{backoff}'"));
        world.retry_after = Some(span("2m"));
        world.trigger("j");
        world.wait("10m");
        let waited = world.executions[1].started - world.executions[0].started;
        assert!((span(least)..span(most)).contains(&waited), "{waited}");
    }
}

#[test]
fn an_executors_queue_outlasts_grace_but_not_its_executor_or_an_outage() {
    let mut world = World::at("09:00:01");
    let executor = Profile {
        group: Some("app".into()),
        executor: Some("http://executor/".into()),
        slots: 16,
        ..Profile::default()
    };
    world.start_with("executor", executor.clone());
    world.attempts_take("100s");
    let fields = "name = 'j'\nevery = '1m'\nmissed = 'skip'\nxxl = {}";
    let job = format!("[[job]]\n{fields}\nhandler = {{ group = 'app', name = 'work' }}\n");
    world.apply_file(&job).unwrap();
    world.until("09:06:10");
    let minutes = ["09:01:00", "09:02:00", "09:03:00", "09:04:00"];
    assert_eq!(world.started("j"), minutes);

    world.kill("executor");
    world.until("09:12:40");
    world.start_with("executor", executor.clone());
    world.until("09:12:50");
    world.outage_until(simulation::at("09:15:40"));
    world.start_with("executor", executor);
    world.until("09:16:01");
    assert_eq!(world.started("j")[4..], ["09:16:00"]);
}
