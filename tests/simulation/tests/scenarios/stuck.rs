//! Every unfinished attempt has an owner or a deadline, and final states stay final.

use quorate_engine::{Answer, CommandKind, JobRequest, Refusal, Request};
use quorate_model::{Outcome, Profile, Reason, Span, Verdict};
use quorate_protocol::{Caller, Update};
use simulation::{World, at, node};

/// An hourly job whose 09:00 run is under way on `a`.
fn running(fields: &str, takes: &str) -> World {
    let mut world = World::at("08:59:58");
    world.attempts_take(takes);
    world.put(
        "j",
        &format!("every = '1h'; placement = 'oldest'; {fields}"),
    );
    world.until("09:00:01");
    world
}

/// Sends an update in the name of a worker's present process.
fn say(world: &mut World, worker: &str, fill: impl FnOnce(&mut Update)) {
    let caller = Caller {
        worker: worker.into(),
        incarnation: world.state.worker_named(worker).unwrap().incarnation,
    };
    let mut update = Update {
        caller,
        sequence: 1000,
        reports: vec![],
        disowned: vec![],
        claims: vec![],
        leaving: false,
    };
    fill(&mut update);
    world.inject(CommandKind::Update(update));
}

#[test]
fn a_dead_workers_run_is_lost_within_a_lease_and_the_next_one_runs() {
    let mut world = World::at("09:00:01");
    world.attempts_take("50s");
    world.put("j", "every = '10s'; overlap = 'skip'; placement = 'oldest'");
    world.until("09:00:15");
    world.kill("a");
    world.until("09:00:25.2");
    assert_eq!(
        world.history("j"),
        ["09:00:10 Lost(WorkerLost)", "09:00:20 Skipped(Overlap)"]
    );
    world.until("09:00:31");
    assert_eq!(world.workers_at("j", "09:00:30"), "b");
}

#[test]
fn a_result_is_sent_until_it_is_committed() {
    let mut world = running("", "2s");
    world.cut_off("a", true);
    world.until("09:00:06");
    assert_eq!(world.history("j"), ["09:00:00 Running"]);
    world.cut_off("a", false);
    world.until("09:00:09");
    assert_eq!(world.history("j"), ["09:00:00 Succeeded"]);
    assert!(world.run(world.last_run("j")).finished_at() < Some(at("09:00:02.1")));
}

#[test]
fn a_restart_ends_the_run_as_lost_and_frees_its_shard() {
    let mut world = running("", "10m");
    world.kill("a");
    world.wait("2s");
    world.start("a");
    world.wait("100ms");
    assert_eq!(world.history("j"), ["09:00:00 Lost(WorkerLost)"]);
    world.trigger("j");
    world.wait("100ms");
    assert_eq!(world.executions.len(), 2);
}

#[test]
fn a_late_result_is_kept_and_the_run_stays_lost() {
    let mut world = running("", "40s");
    world.cut_off("a", true);
    world.until("09:00:20");
    world.trigger("j");
    world.cut_off("a", false);
    world.until("09:00:39");
    assert_eq!(
        world.history("j"),
        ["09:00:00 Lost(WorkerLost)", "09:00:20 Pending"]
    );
    world.until("09:00:41");
    assert_eq!(
        world.history("j"),
        ["09:00:00 Lost(WorkerLost)", "09:00:20 Running"]
    );
    let late = &world.run(world.executions[0].grant.ticket.run).shards[0].attempts[0].outcome;
    assert_eq!(
        late.as_ref().map(|outcome| outcome.verdict),
        Some(Verdict::Succeeded)
    );
}

#[test]
fn a_lost_attempt_whose_worker_returns_is_held_past_the_next_due_time() {
    let mut world = World::at("08:59:58");
    world.attempts_take("90s");
    world.put("j", "every = '1m'; placement = 'oldest'");
    world.until("09:00:01");
    world.cut_off("a", true);
    world.until("09:00:20");
    world.cut_off("a", false);
    world.until("09:01:35");
    assert!(world.executions[0].completed);
    assert_eq!(world.started("j"), ["09:00:00", "09:01:00"]);
    world.assert_no_rivals("j");
}

#[test]
fn a_cut_off_attempt_goes_on_until_the_job_is_next_due() {
    let mut world = World::at("08:59:58");
    world.attempts_take("10m");
    world.put("j", "every = '1m'; placement = 'oldest'");
    world.until("09:00:01");
    world.cut_off("a", true);
    world.until("09:01:01");
    assert!(world.executions[0].ended > Some(at("09:00:57")));
    assert_eq!(world.workers_at("j", "09:01:00"), "b");
    world.assert_no_rivals("j");
}

#[test]
fn five_minutes_without_a_quorum_do_not_kill_a_long_run() {
    let mut world = running("", "6m");
    world.depose(0);
    world.wait("5m");
    world.elect();
    world.until("09:06:01");
    assert_eq!(world.history("j"), ["09:00:00 Succeeded"]);
    assert_eq!(world.state.outages().count(), 1);
}

#[test]
fn an_operator_can_force_a_hold_and_a_worker_that_returns_then_stops() {
    let mut world = running("", "10m");
    world.cut_off("a", true);
    world.wait("15s");
    world.trigger("j");
    world.wait("5s");
    assert_eq!(world.executions.len(), 1);
    assert!(matches!(
        world.request(Request::ForgetWorker("a".into())),
        Err(Refusal::Conflict(_))
    ));
    assert_eq!(
        world.job_request("j", JobRequest::Release { shard: None }),
        Answer::Count(1)
    );
    world.wait("1s");
    assert_eq!(world.executions.len(), 2);
    world.cut_off("a", false);
    world.wait("10s");
    assert!(
        world.executions[0].ended.is_some()
            && world.state.worker_named("a").unwrap().stops.is_empty()
    );
}

#[test]
fn word_of_attempt_one_does_not_touch_attempt_two() {
    let mut world = running("failover = true", "10m");
    world.kill("a");
    world.wait("15s");
    let first = world.executions[0].grant.ticket;
    let outcome = Outcome {
        verdict: Verdict::Succeeded,
        code: None,
        elapsed: Span(1),
        tail: "".into(),
        output_bytes: 0,
        result: None,
        retry_after: None,
    };
    say(&mut world, "a", |update| {
        (update.reports, update.claims) = (vec![(first, outcome)], vec![first])
    });
    world.wait("1s");
    assert_eq!(world.history("j"), ["09:00:00 Running"]);
    assert_eq!(world.workers_at("j", "09:00:00"), "a+b");
}

#[test]
fn a_claim_or_a_disowning_after_success_leaves_it_succeeded() {
    let mut world = running("", "10ms");
    let ticket = world.executions[0].grant.ticket;
    say(&mut world, "a", |update| {
        (update.claims, update.disowned) = (vec![ticket], vec![ticket])
    });
    world.wait("1s");
    assert_eq!(
        (world.history("j"), world.executions.len()),
        (vec!["09:00:00 Succeeded".to_owned()], 1)
    );
}

#[test]
fn fifty_changes_of_leader_account_for_every_second() {
    let mut world = World::at("09:00:00");
    world.put("j", "every = '1s'");
    for round in 0..50 {
        world.depose(round % 3);
        world.wait("330ms");
        world.elect();
        world.wait("861ms");
    }
    world.until("09:01:00.9");
    assert_eq!(world.started("j").len(), 60);
    assert!(
        world
            .history("j")
            .iter()
            .all(|line| line.ends_with("Succeeded"))
    );
}

#[test]
fn a_drain_finishes_what_runs_and_takes_nothing_new() {
    let mut world = running("overlap = 'allow'", "20s");
    world.drain("a");
    world.wait("50ms");
    world.trigger("j");
    world.until("09:00:21");
    assert_eq!(&*world.executions[1].worker, "b");
    assert_eq!(world.history("j")[0], "09:00:00 Succeeded");
    assert!(!world.hosts.contains_key("a") && world.state.worker_named("a").unwrap().is_gone());
}

#[test]
fn an_attempt_that_outlasts_the_drain_is_lost_and_not_held() {
    let mut world = running("", "10m");
    world.drain("a");
    world.wait("40s");
    assert_eq!(
        world.run(world.last_run("j")).verdict(),
        Some(Verdict::Lost(Reason::WorkerStopped))
    );
    assert!(world.job("j").holds().is_empty());
}

#[test]
fn a_second_process_cannot_take_a_nodes_name() {
    let mut world = World::at("09:00:00");
    let before = world.state.worker_named("a").unwrap().incarnation;
    world.start_with(
        "a",
        Profile {
            node: false,
            ..node()
        },
    );
    world.wait("5s");
    assert_eq!(world.state.worker_named("a").unwrap().incarnation, before);
}

#[test]
fn a_hold_outlasts_its_attempt_when_the_next_leaders_clock_is_ahead() {
    for trigger in ["every = '20s'", "delay = '20s'"] {
        let mut world = World::at("08:59:58");
        world.attempts_take("10m");
        world.skew = -1000;
        world.elect();
        world.put(
            "j",
            &format!("{trigger}; lease = '1s'; placement = 'oldest'"),
        );
        world.run_while(at("09:01:00"), |world| world.executions.is_empty());
        world.trigger("j");
        world.cut_off("a", true);
        world.wait("5s");
        world.skew = 1000;
        world.elect();
        world.wait("30s");
        assert_eq!(world.executions.len(), 2, "{trigger}");
        let [first, second] = [0, 1].map(|place| &world.executions[place]);
        assert!(first.ended <= Some(second.started), "{first:?} {second:?}");
    }
}

#[test]
fn a_new_machine_under_an_old_name_does_not_end_the_old_ones_hold() {
    let mut world = running("failover = true", "10m");
    world.start_with(
        "a",
        Profile {
            folder: 2,
            ..node()
        },
    );
    world.wait("9s");
    assert_eq!(world.executions.len(), 1);
    world.wait("2s");
    assert_eq!(world.executions.len(), 2);
}

#[test]
fn a_restore_ends_what_remote_workers_still_run_and_a_later_pause_stands() {
    let mut world = World::empty(at("08:59:58"));
    world.start_with(
        "host",
        Profile {
            node: false,
            ..node()
        },
    );
    world.attempts_take("10m");
    world.put("j", "every = '1h'");
    world.until("09:00:01");
    world.state.restore(world.time);
    world.elect();
    world.job_request("j", JobRequest::Pause);
    assert_eq!(world.request(Request::ResumeRestored), Ok(Answer::Count(0)));
    world.wait("2s");
    assert!(world.executions[0].ended.is_some());
}

#[test]
fn an_executor_serves_no_plain_job_of_another_namespace() {
    let executor = Profile {
        group: Some("app".into()),
        executor: Some("http://localhost:9999".into()),
        ..Profile::default()
    };
    let serves = |namespace| {
        let job = format!(
            "[[job]]\nname = 'j'\nnamespace = '{namespace}'\nhandler = {{ group = 'app', name = 'h' }}"
        );
        executor.can_run(&simulation::file(&job).jobs[0].spec)
    };
    assert_eq!([serves("default"), serves("shop")], [true, false]);
}

#[test]
fn a_late_poll_of_a_nodes_earlier_process_loses_no_attempt_and_ends_no_hold() {
    let mut world = running("", "10m");
    let late_poll = CommandKind::Join {
        caller: Caller {
            worker: "a".into(),
            incarnation: u64::MAX,
        },
        profile: node().into(),
        draining: false,
    };
    world.inject(late_poll.clone());
    assert_eq!(world.history("j"), ["09:00:00 Running"]);

    world.cut_off("a", true);
    world.wait("3s");
    world.inject(late_poll);
    assert_eq!(world.job("j").holds().len(), 1);
}

#[test]
fn a_job_with_no_next_time_goes_on_an_hour_after_its_node_was_replaced() {
    let mut world = World::at("09:00:00");
    world.attempts_take("10m");
    world.put("report", "");
    world.trigger("report");
    world.wait("1s");
    let name = world.executions[0].worker.clone();
    world.kill(&name);
    let blank = quorate_model::Profile {
        folder: 99,
        ..simulation::node()
    };
    world.start_with(&name, blank);
    world.wait("1s");
    world.trigger("report");
    world.until("09:59:00");
    assert_eq!(world.executions.len(), 1);
    world.until("10:00:10");
    assert_eq!(world.executions.len(), 2);
}

#[test]
fn a_claim_that_is_disowned_after_its_grace_is_missed_and_overlaps_nothing() {
    let mut world = World::at("08:59:58");
    world.attempts_take("1m");
    let fields = "every = '1h'; placement = 'every'; grace = '2s'; missed = 'skip'";
    world.put("j", fields);
    world.until("09:00:04");
    let mut tickets = world.executions.iter().map(|each| each.grant.ticket);
    let ticket = tickets.find(|ticket| ticket.shard == 0).unwrap();
    say(&mut world, "a", |update| update.disowned = vec![ticket]);
    let verdict = world.run(ticket.run).shards[0].verdict();
    assert_eq!(verdict, Some(Verdict::Skipped(Reason::Missed)));
}
