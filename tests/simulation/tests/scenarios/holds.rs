//! How long a dead worker's attempts stand in the way.

use quorate_engine::{JobRequest, Request};
use quorate_model::{Profile, Reason, Span};
use quorate_planner::view;
use simulation::{World, at, key, node, span, table, timer};

/// A job whose first attempt, at 09:00, is under way on `a` when that dies.
fn after_a_death(action: &str, fields: &str) -> World {
    let mut world = World::at("08:59:59.1");
    world.attempts_take("200ms");
    let job = table("j", &format!("placement = 'oldest'; {fields}"));
    world
        .apply_file(&job.replace("shell = 'work'", action))
        .unwrap();
    if fields.is_empty() {
        world.job_request("j", JobRequest::PutTimers(vec![timer("t", at("09:00:00"))]));
    }
    world.until("09:00:00.1");
    world.kill("a");
    world
}

const CALL: &str = "http = { url = 'http://billing/' }";
const COMMAND: &str = "shell = 'work'";

#[test]
fn an_http_jobs_next_due_time_does_not_wait_out_the_lease() {
    for fields in [
        "",
        "overlap = 'queue'",
        "overlap = 'replace'",
        "failover = true",
    ] {
        let mut world = after_a_death(CALL, &format!("every = '1s'; {fields}"));
        world.until("09:00:09.5");
        let started = world.executions_of("j");
        assert_eq!(started.len(), 10, "{fields}");
        assert!(
            started
                .iter()
                .all(|each| each.started - each.grant.due < Span(500)),
            "{fields}"
        );
    }
}

#[test]
fn an_http_jobs_delay_counts_from_when_its_node_is_down() {
    let mut world = World::at("08:59:59");
    world.attempts_take("200ms");
    let job = table("j", "delay = '1s'; placement = 'oldest'");
    world.apply_file(&job.replace(COMMAND, CALL)).unwrap();
    world.until("09:00:00.1");
    world.cut_off("a", true);
    world.until("09:00:05");
    let starts = Vec::from_iter(world.executions_of("j").iter().map(|each| each.started));
    let gaps = Vec::from_iter(starts.windows(2).map(|pair| pair[1] - pair[0]));
    assert_eq!(gaps.len(), 3, "{gaps:?}");
    assert!(gaps[0] < span("2.5s"), "{gaps:?}");
    assert!(gaps.iter().all(|gap| *gap >= span("1.2s")), "{gaps:?}");
}

#[test]
fn an_applications_instance_that_stops_cleanly_is_soon_forgotten() {
    let mut world = World::at("09:00:00");
    for name in ["stopped", "killed"] {
        world.start_with(
            name,
            Profile {
                node: false,
                group: Some("shop".into()),
                ..node()
            },
        );
    }
    world.wait("1s");
    world.drain("stopped");
    world.drain("a");
    world.kill("killed");
    world.wait("15s");
    let known = ["stopped", "killed", "a"].map(|name| world.state.worker_named(name).is_some());
    assert_eq!(known, [false, true, true]);
}

#[test]
fn a_command_still_waits_for_the_hold() {
    let mut world = after_a_death(COMMAND, "every = '1s'");
    world.until("09:00:09.5");
    assert_eq!(world.started("j"), ["09:00:00"]);
}

#[test]
fn a_call_whose_node_was_only_cut_off_keeps_its_result() {
    let mut world = World::at("08:59:59.1");
    world.attempts_take("200ms");
    let job = table("j", "every = '1s'; placement = 'oldest'");
    world.apply_file(&job.replace(COMMAND, CALL)).unwrap();
    world.until("09:00:00.1");
    world.cut_off("a", true);
    world.until("09:00:03.5");
    world.cut_off("a", false);
    world.until("09:00:04.5");
    assert_eq!(
        world.history("j"),
        [0, 1, 2, 3, 4].map(|second| format!("09:00:0{second} Succeeded"))
    );
}

#[test]
fn a_hold_ends_with_the_attempts_timeout() {
    let daily = "cron = '0 9 * * *'";
    for (action, fields) in [
        (CALL, daily),
        (CALL, ""),
        (COMMAND, &format!("{daily}; timeout = '1m'")),
    ] {
        let mut world = after_a_death(action, fields);
        world.until("09:00:20");
        let run = world.executions[0].grant.ticket.run;
        world.request(Request::Rerun { run, shard: None }).unwrap();
        world.until("09:00:59.9");
        assert_eq!(world.executions.len(), 1, "{action} {fields}");
        world.until("09:01:00.1");
        assert_eq!(world.executions.len(), 2, "{action} {fields}");
    }
}

#[test]
fn a_timeout_that_is_longer_than_the_hold_ends_it_too() {
    let mut world = World::at("08:59:59.1");
    world.attempts_take("3h");
    let job = table("j", "placement = 'oldest'; timeout = '61m'");
    world.apply_file(&job).unwrap();
    world.job_request("j", JobRequest::PutTimers(vec![timer("t", at("09:00:00"))]));
    world.until("09:30:00");
    world.kill("a");
    world.until("09:30:20");
    let run = world.executions[0].grant.ticket.run;
    world.request(Request::Rerun { run, shard: None }).unwrap();
    world.until("10:01:19");
    assert_eq!(world.executions.len(), 1);
    world.until("10:01:21");
    assert_eq!(world.executions.len(), 2);
}

#[test]
fn force_ends_a_hold_only_if_its_request_is_taken() {
    let mut world = after_a_death(COMMAND, "cron = '0 9 * * *'; overlap = 'skip'");
    world.until("09:00:20");
    let for_job = |request| Request::Job {
        job: key("j"),
        request,
    };
    let forced = |request| Request::Forced {
        release: Box::new(for_job(JobRequest::Release { shard: None })),
        request: Box::new(request),
    };
    let (run, changes) = (world.last_run("j"), world.changes("j"));
    let refused = world.request(forced(Request::Rerun {
        run,
        shard: Some(7),
    }));
    assert!(refused.is_err());
    assert_eq!(
        (world.job("j").holds().len(), world.changes("j")),
        (1, changes)
    );

    let trigger = for_job(JobRequest::Trigger {
        payload: None,
        idempotency_key: "k".into(),
    });
    world.request(forced(trigger)).unwrap();
    world.wait("1s");
    assert_eq!(
        (world.job("j").holds().len(), world.executions.len()),
        (0, 2)
    );
}

#[test]
fn a_worker_that_is_cut_off_ends_its_attempt_before_that_hold_does() {
    let mut world = World::at("08:59:59");
    world.attempts_take("1h");
    world.put(
        "j",
        "cron = '0 9 * * *'; timeout = '1m'; placement = 'oldest'",
    );
    world.until("09:00:01");
    world.cut_off("a", true);
    world.until("09:00:20");
    world.trigger("j");
    world.until("09:01:01");
    assert_eq!(world.executions.len(), 2);
    world.assert_no_rivals("j");
}

#[test]
fn removing_a_node_ends_its_holds_once_its_leases_have_run_out() {
    let mut world = after_a_death(COMMAND, "cron = '0 9 * * *'");
    world.until("09:00:05");
    world.trigger("j");
    world.check_members(&["b", "c"]);
    world.until("09:00:15");
    assert_eq!(
        (world.executions.len(), world.job("j").holds().len()),
        (1, 1)
    );
    world.check_members(&["b", "c"]);
    world.wait("100ms");
    assert_eq!(
        (world.executions.len(), world.job("j").holds().len()),
        (2, 0)
    );
    assert!(world.state.worker_named("a").is_none());
}

#[test]
fn an_attempt_that_outlives_its_timeout_or_a_cancel_shows_it() {
    let stopping = |world: &World| {
        let run = world.run(world.last_run("j"));
        view::run_of(&world.state, world.job("j"), &run).shards[0].stopping
    };
    let mut world = after_a_death(COMMAND, "cron = '0 9 * * *'; timeout = '2s'; lease = '1m'");
    assert_eq!(stopping(&world), None);
    world.until("09:00:09");
    assert_eq!(stopping(&world), Some(Reason::Timeout));
    world.request(Request::Cancel(world.last_run("j"))).unwrap();
    assert_eq!(stopping(&world), Some(Reason::ByHand));
}

#[test]
fn a_command_is_waited_for_though_its_job_has_become_an_http_job() {
    let mut world = after_a_death(COMMAND, "every = '1s'");
    let edited = table("j", "placement = 'oldest'; every = '1s'");
    world.apply_file(&edited.replace(COMMAND, CALL)).unwrap();
    world.until("09:00:09.5");
    assert_eq!(world.started("j"), ["09:00:00"]);
}
