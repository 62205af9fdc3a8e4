//! A child runs once for each round, with that round's parents and no other's.

use quorate_api::wire::{StepState, WhyCode};
use quorate_engine::{Answer, JobRequest, Refusal, Request, RoundAct};
use quorate_model::{Occasion, Reason, Round, RunId, Span, Verdict};
use quorate_planner::explain::{Finding, Question, explain, latest_due};
use quorate_planner::rounds::Graph;
use simulation::{World, at, clock, span, table, timer};

const FAILED: Verdict = Verdict::Failed(Reason::Exit);

/// `extract` is slow and `rates` quick. Each of `failures` is a job whose first attempt fails at that time.
fn pipeline(failures: &'static [(&str, &str)]) -> World {
    let mut world = World::at("08:59:58");
    world.behaviour = Box::new(move |grant| {
        let fails = |(job, due): &(&str, &str)| **job == *grant.job.name && at(due) == grant.due;
        let takes = if &*grant.job.name == "extract" {
            span("20s")
        } else {
            Span(10)
        };
        match grant.ticket.attempt == 1 && failures.iter().any(fails) {
            true => (takes, FAILED),
            false => (takes, Verdict::Succeeded),
        }
    });
    world.result = Box::new(|grant| Some(format!("{:?}", clock(grant.due))));
    let jobs = [
        table("extract", "every = '1m'; shards = 2"),
        table("rates", "every = '1m'"),
        table("settle", "after = ['extract', 'rates']"),
        table("report", "after = ['settle']"),
        table(
            "clean",
            "after = ['extract', 'rates', 'settle']; when = 'failed'",
        ),
    ];
    world.apply_file(&jobs.concat()).unwrap();
    world
}

fn run_at(world: &World, job: &str, due: &str) -> RunId {
    let run = world.runs(job).find(|run| run.due == at(due));
    world.job(job).run_id(&run.unwrap())
}

fn rerun(world: &mut World, job: &str, due: &str) -> Result<Answer, Refusal> {
    let run = run_at(world, job, due);
    world.request(Request::Rerun { run, shard: None })
}

fn backfill(world: &mut World, job: &str, times: &[&str], again: bool) {
    let times = times.iter().map(|time| at(time)).collect();
    world.job_request(job, JobRequest::Backfill { times, again });
}

fn act_on_round(world: &mut World, job: &str, round: Round, act: RoundAct) {
    let request = Graph::new(&world.state).request(world.job(job), &[round], act, true);
    world.request(Request::Rounds(request.unwrap())).unwrap();
}

fn why(world: &World, job: &str, due: &str) -> Finding {
    explain(Question {
        state: &world.state,
        job: world.job(job),
        at: at(due),
        now: world.time,
        quorum: true,
    })
}

/// Fails unless each attempt of `settle` had both parents' results for its own due time.
fn assert_own_inputs(world: &World) {
    for each in world.executions_of("settle") {
        let due = clock(each.grant.due);
        let expected = format!(
            r#"{{"extract":{{"state":"succeeded","results":["{due}","{due}"]}},"rates":{{"state":"succeeded","results":["{due}"]}}}}"#
        );
        assert_eq!(each.inputs.as_ref(), Some(&expected));
        let key = format!("default/settle/{}/0", each.grant.due);
        assert_eq!(each.grant.idempotency_key(), key);
    }
}

#[test]
fn one_failure_does_not_put_a_child_ahead_of_its_input() {
    let mut world = pipeline(&[("rates", "09:00:00")]);
    world.until("09:02:30");
    assert_eq!(
        world.history("settle"),
        [
            "09:00:00 Skipped(Parent)",
            "09:01:00 Succeeded",
            "09:02:00 Succeeded"
        ]
    );
    assert_eq!(world.history("report"), world.history("settle"));
    assert_eq!(world.started("clean"), ["09:00:00"]);
    assert_own_inputs(&world);
}

#[test]
fn each_rerun_completes_its_own_round_once() {
    let mut world = pipeline(&[("rates", "09:00:00"), ("extract", "09:01:00")]);
    world.until("09:01:25");
    assert!(world.started("settle").is_empty());
    let finding = why(&world, "settle", "09:00:00");
    assert_eq!(finding.code, WhyCode::ParentFailed);
    assert_eq!(
        finding.blocked_by,
        Some(run_at(&world, "rates", "09:00:00"))
    );
    assert!(matches!(
        rerun(&mut world, "settle", "09:00:00"),
        Err(Refusal::Conflict(_))
    ));

    rerun(&mut world, "extract", "09:01:00").unwrap();
    world.reload();
    rerun(&mut world, "rates", "09:00:00").unwrap();
    world.until("09:01:50");
    let run = run_at(&world, "rates", "09:00:00");
    let shard = Some(0);
    world.request(Request::Rerun { run, shard }).unwrap();
    world.wait("2s");
    for job in ["settle", "report"] {
        assert_eq!(
            world.history(job),
            ["09:00:00 Succeeded", "09:01:00 Succeeded"]
        );
        assert_eq!(world.started(job), ["09:00:00", "09:01:00"]);
    }
    assert_eq!(world.started("clean"), ["09:00:00", "09:01:00"]);
    assert_own_inputs(&world);
}

#[test]
fn a_backfill_of_each_parent_settles_every_time_and_again_only_if_both_run_again() {
    let mut world = pipeline(&[]);
    let times = ["08:01:00", "08:02:00", "08:03:00"];
    backfill(&mut world, "rates", &times, false);
    world.wait("30s");
    assert_eq!(why(&world, "report", "08:01:00").parents, ["settle".into()]);
    backfill(&mut world, "extract", &times, false);
    world.wait("2m");
    let settled = |world: &World| {
        Vec::from_iter(
            world
                .started("settle")
                .into_iter()
                .filter(|due| due.starts_with("08")),
        )
    };
    assert_eq!(settled(&world), times);
    backfill(&mut world, "rates", &times[..1], true);
    world.wait("1m");
    assert_eq!(settled(&world), times);
    backfill(&mut world, "extract", &times[..1], true);
    world.wait("1m");
    assert_eq!(settled(&world)[3..], ["08:01:00"]);
    assert_own_inputs(&world);
}

#[test]
fn a_paused_child_keeps_its_rounds_and_a_paused_parent_skips_them() {
    let mut world = pipeline(&[]);
    world.job_request("settle", JobRequest::Pause);
    world.until("09:01:30");
    assert_eq!(why(&world, "settle", "09:00:00").code, WhyCode::Paused);
    world.job_request("settle", JobRequest::Resume { from: None });
    world.job_request("rates", JobRequest::Pause);
    world.until("09:02:30");
    assert_eq!(
        world.history("report"),
        [
            "09:00:00 Succeeded",
            "09:01:00 Succeeded",
            "09:02:00 Skipped(Parent)"
        ]
    );
    backfill(&mut world, "rates", &["09:02:00"], false);
    world.wait("1s");
    assert_eq!(
        world.started("report"),
        ["09:00:00", "09:01:00", "09:02:00"]
    );
    assert!(world.started("clean").is_empty());
}

#[test]
fn a_firing_that_is_taken_back_leaves_no_round() {
    let mut world = pipeline(&[]);
    world.until("08:59:59.800");
    world.job_request("rates", JobRequest::Pause);
    world.job_request("extract", JobRequest::Pause);
    world.wait("5s");
    for job in ["settle", "report", "clean"] {
        assert!(world.history(job).is_empty());
        assert_eq!(
            world
                .job(job)
                .rounds()
                .map_or(0, |all| all.waiting().count()),
            0
        );
    }
}

#[test]
fn whole_rounds_are_rerun_backfilled_and_triggered_in_order_from_any_job() {
    let mut world = pipeline(&[("rates", "09:00:00"), ("extract", "09:00:00")]);
    world.until("09:00:25");
    let round = Round::at(at("09:00:00"));
    act_on_round(&mut world, "report", round, RoundAct::Rerun);
    let view = Graph::new(&world.state)
        .view(world.job("rates"), round)
        .unwrap();
    let settle = view.steps.iter().find(|step| step.job == "settle").unwrap();
    assert_eq!(settle.state, StepState::Waiting);
    assert!(settle.waits_for.contains(&"extract".into()));
    world.until("09:00:50");
    let view = Graph::new(&world.state)
        .view(world.job("rates"), round)
        .unwrap();
    assert_eq!((view.state, view.steps.len()), (StepState::Succeeded, 5));

    for job in ["extract", "rates"] {
        world.job_request(job, JobRequest::Pause);
    }
    for (due, act) in [
        ("08:00:00", RoundAct::Backfill { again: false }),
        ("08:00:00", RoundAct::Backfill { again: false }),
        ("08:00:00", RoundAct::Backfill { again: true }),
        ("08:30:07", RoundAct::Trigger { payload: None }),
    ] {
        act_on_round(&mut world, "settle", Round::at(at(due)), act);
        world.wait("25s");
    }
    assert_eq!(
        world.started("report"),
        ["09:00:00", "08:00:00", "08:00:00", "08:30:07"]
    );
    assert_eq!(world.started("clean"), ["09:00:00"]);
    assert_own_inputs(&world);
}

#[test]
fn different_schedules_pair_the_rarer_with_the_nearest_of_the_other() {
    let mut world = World::at("08:59:58");
    world.result = Box::new(|grant| Some(format!("{:?}", clock(grant.due))));
    let jobs = [
        table("often", "every = '1m'"),
        table("rare", "cron = '50 0/5 * * * ?'"),
        table("join", "after = ['often', 'rare']"),
        table("last", "after = ['join', 'rare']"),
    ];
    world.apply_file(&jobs.concat()).unwrap();
    world.until("09:07:30");
    for job in ["join", "last"] {
        assert_eq!(
            world.history(job),
            ["09:01:00 Succeeded", "09:06:00 Succeeded"]
        );
    }
    let inputs = world.executions_of("join")[1].inputs.clone().unwrap();
    assert!(
        inputs.contains("09:06:00") && inputs.contains("09:05:50"),
        "{inputs}"
    );
    let mut graph = Graph::new(&world.state);
    let times = graph.due_times(world.job("last"), at("09:01:00"), at("09:11:00"));
    assert_eq!(
        Vec::from_iter(times.unwrap().map(clock)),
        ["09:01:00", "09:06:00", "09:11:00"]
    );
}

#[test]
fn a_diamond_joins_each_trigger_and_each_timer_by_itself() {
    let mut world = World::at("08:59:58");
    world.behaviour = Box::new(|grant| match (&*grant.job.name, grant.ticket.attempt) {
        ("top", 1) if grant.payload.as_deref() == Some("fail") => (Span(10), FAILED),
        _ => (Span(10), Verdict::Succeeded),
    });
    let jobs = [
        table("top", ""),
        table("left", "after = ['top']"),
        table("right", "after = ['top']"),
        table("bottom", "after = ['left', 'right']"),
    ];
    world.apply_file(&jobs.concat()).unwrap();
    let due = at("09:00:00");
    let failing = quorate_model::Timer::new("c", "fail", due, None, 0);
    let timers = vec![timer("a", due), timer("b", due), failing];
    world.job_request("top", JobRequest::PutTimers(timers));
    world.wait("5s");
    assert_eq!(world.started("bottom").len(), 2);
    let (prefix, before) = ("".into(), None);
    world.job_request("top", JobRequest::ReplayTimers { prefix, before });
    world.trigger("top");
    world.trigger("left");
    world.wait("5s");
    assert_eq!(world.history("bottom").len(), 4);
    let keys = world
        .executions_of("bottom")
        .into_iter()
        .map(|each| each.grant.idempotency_key());
    assert_eq!(std::collections::BTreeSet::from_iter(keys).len(), 4);
}

#[test]
fn parents_with_nothing_in_common_join_by_their_next_successes() {
    let mut world = World::at("08:59:50");
    let jobs = [
        table("a", ""),
        table("b", ""),
        table("clock", "every = '1m'"),
        table("both", "after = ['a', 'b']"),
        table("mixed", "after = ['clock', 'a']"),
    ];
    world.apply_file(&jobs.concat()).unwrap();
    for (job, runs) in [("a", 0), ("a", 0), ("b", 1), ("b", 1)] {
        world.trigger(job);
        world.wait("1s");
        assert_eq!(world.started("both").len(), runs);
    }
    world.until("09:02:10");
    world.trigger("a");
    world.wait("1s");
    assert_eq!(world.started("both").len(), 2);
    assert_eq!(
        world.history("mixed"),
        [
            "09:00:00 Succeeded",
            "09:01:00 Skipped(Parent)",
            "09:02:00 Succeeded"
        ]
    );
}

#[test]
fn times_that_the_parents_missed_are_accounted_for() {
    let mut world = pipeline(&[]);
    world.until("09:00:30");
    world.outage_until(at("09:05:10"));
    world.wait("40s");
    let expected = [
        "09:00:00 Succeeded",
        "09:01:00..09:04:00 x4 Skipped(Parent)",
        "09:05:00 Succeeded",
    ];
    assert_eq!(world.history("report"), expected);
    assert_eq!(
        why(&world, "report", "09:03:00").code,
        WhyCode::ParentFailed
    );
    act_on_round(
        &mut world,
        "report",
        Round::at(at("09:03:00")),
        RoundAct::Rerun,
    );
    world.until("09:06:50");
    assert!(world.started("report").contains(&"09:03:00".into()));
}

#[test]
fn a_child_with_no_run_yet_is_late_once() {
    let mut world = pipeline(&[]);
    world.put(
        "report",
        "after = ['settle']; notify = { url = 'http://pager/', finish_within = '5s' }",
    );
    world.until("09:00:06");
    let finding = why(&world, "settle", "09:00:00");
    assert_eq!(
        (finding.code, finding.parents),
        (WhyCode::ParentPending, vec!["extract".into()])
    );
    let alerts = world.deliver_alert(None).unwrap().alerts;
    assert_eq!(
        (alerts[0].occasion, alerts[0].due),
        (Occasion::Late, at("09:00:00"))
    );
    world.until("09:00:50");
    assert!(world.deliver_alert(None).is_none());
}

#[test]
fn a_round_that_waits_follows_an_edit_of_the_parents() {
    let mut world = pipeline(&[]);
    world.until("09:00:05");
    world.put("settle", "after = ['rates']");
    world.wait("1s");
    assert_eq!(world.history("report"), ["09:00:00 Succeeded"]);
    world.until("09:01:05");
    assert_eq!(world.started("settle"), ["09:00:00", "09:01:00"]);
}

#[test]
fn a_long_chain_is_told_in_steps() {
    let mut world = World::at("08:59:58");
    world.check_invariants = false;
    world.behaviour = Box::new(|_| (Span(10), FAILED));
    let link = |place: u32| table(&format!("j{}", place + 1), &format!("after = ['j{place}']"));
    let jobs = table("j0", "every = '1h'") + &String::from_iter((0..6000).map(link));
    world.apply_file(&jobs).unwrap();
    world.until("09:00:02");
    assert_eq!(world.history("j6000"), ["09:00:00 Skipped(Parent)"]);
}

#[test]
fn a_childs_own_triggers_do_not_pass_for_a_join() {
    let mut world = World::at("08:59:50");
    let jobs = [
        table("a", ""),
        table("b", ""),
        table("both", "after = ['a', 'b']"),
    ];
    world.apply_file(&jobs.concat()).unwrap();
    for job in ["both", "both", "both", "both", "a", "b"] {
        world.trigger(job);
        world.wait("1s");
    }
    assert_eq!(world.started("both").len(), 5);
}

#[test]
fn an_old_round_does_not_take_the_next_run_from_a_newer_one() {
    let mut world = World::at("08:59:58");
    let jobs = [
        table("a", ""),
        table("clock", "every = '1m'"),
        table("j", "after = ['clock', 'a']"),
    ];
    world.apply_file(&jobs.concat()).unwrap();
    world.wait("5s");
    backfill(&mut world, "clock", &["08:00:00"], false);
    world.wait("1s");
    world.trigger("a");
    world.wait("1s");
    assert_eq!(
        world.history("j"),
        ["08:00:00 Skipped(Parent)", "09:00:00 Succeeded"]
    );
}

#[test]
fn a_round_that_history_has_partly_lost_is_not_run_again() {
    let mut world = pipeline(&[("rates", "09:00:00")]);
    world.until("09:00:30");
    world.request(Request::SetHistoryBytes(1)).unwrap();
    world.wait("1s");
    let round = [Round::at(at("09:00:00"))];
    let request =
        Graph::new(&world.state).request(world.job("rates"), &round, RoundAct::Rerun, true);
    let refusal = world
        .request(Request::Rounds(request.unwrap()))
        .unwrap_err();
    assert!(
        refusal.to_string().contains("history cannot say"),
        "{refusal}"
    );
}

#[test]
fn one_command_closes_a_bounded_number_of_rounds_and_the_rest_follow() {
    let mut world = World::at("08:59:59.900");
    world.check_invariants = false;
    world.behaviour = Box::new(|_| (Span(1), FAILED));
    let jobs = [
        table("p", "every = '100ms'"),
        table("j", "after = ['p']; shards = 1000; paused = true"),
    ];
    world.apply_file(&jobs.concat()).unwrap();
    world.until("09:00:04.950");
    world.job_request("p", JobRequest::Pause);
    let (job, request) = (simulation::key("j"), JobRequest::Resume { from: None });
    world.inject_request(Request::Job { job, request });
    assert_eq!(world.history("j").len(), 20);
    world.wait("1s");
    assert_eq!(world.history("j").len(), world.history("p").len());
}

#[test]
fn a_clean_up_after_a_good_round_was_not_needed() {
    let mut world = pipeline(&[]);
    world.until("09:00:30");
    assert_eq!(why(&world, "clean", "09:00:00").code, WhyCode::NotNeeded);
}

#[test]
fn a_join_of_parents_with_no_schedule_shows_which_it_waits_for() {
    let mut world = World::at("08:59:50");
    let jobs = [
        table("a", ""),
        table("b", ""),
        table("both", "after = ['a', 'b']"),
    ];
    world.apply_file(&jobs.concat()).unwrap();
    for job in ["a", "b", "b"] {
        world.trigger(job);
        world.wait("1s");
    }
    let held = world.last_run("b").to_string();
    for asked in ["b", "both"] {
        let (job, mut graph) = (world.job(asked), Graph::new(&world.state));
        let round = graph.round_at(job, None, world.time);
        let view = graph.view(job, round).unwrap();
        assert_eq!(view.state, StepState::Waiting);
        assert_eq!(view.steps[1].run.as_ref(), Some(&held));
        assert_eq!(view.steps[2].waits_for, ["a"]);
    }
    let latest = latest_due(&world.state, world.job("both"), world.time);
    let finding = why(&world, "both", &clock(latest));
    assert_eq!(
        (finding.code, finding.parents),
        (WhyCode::ParentPending, vec!["a".into()])
    );
}

#[test]
fn a_rerun_of_a_parent_does_not_change_what_a_running_child_has() {
    let mut world = World::at("08:59:58");
    world.behaviour = Box::new(|grant| match (&*grant.job.name, grant.ticket.shard) {
        ("parent", 1) if grant.ticket.attempt == 1 => (Span(10), FAILED),
        ("parent", _) => (span("2s"), Verdict::Succeeded),
        _ => (span("20s"), Verdict::Succeeded),
    });
    world.result = Box::new(|grant| Some(grant.ticket.attempt.to_string()));
    let jobs = [
        table("parent", "every = '1m'; shards = 2"),
        table("child", "after = ['parent']; when = 'finished'"),
    ];
    world.apply_file(&jobs.concat()).unwrap();
    world.until("09:00:05");
    let (run, child) = (world.last_run("parent"), world.last_run("child"));
    let inputs = |world: &World| world.state.inputs(&world.run(child)).unwrap();
    let before = inputs(&world);
    assert_eq!(
        before,
        r#"{"parent":{"state":"failed","results":[1,null]}}"#
    );

    let again = |shard| Request::Rerun {
        run,
        shard: Some(shard),
    };
    let refusal = world.request(again(0)).unwrap_err();
    assert!(refusal.to_string().contains("is using this shard's result"));
    world.request(again(1)).unwrap();
    assert_eq!(inputs(&world), before);
    world.until("09:00:30");
    world.request(again(0)).unwrap();
}

#[test]
fn a_paused_child_keeps_a_timers_round_while_its_parent_is_run_again() {
    let mut world = World::at("08:59:58");
    world.behaviour = Box::new(|grant| match (&*grant.job.name, grant.ticket.attempt) {
        ("top", 1) => (Span(10), FAILED),
        ("middle", _) => (span("10s"), Verdict::Succeeded),
        _ => (Span(10), Verdict::Succeeded),
    });
    let jobs = [
        table("top", ""),
        table("middle", "after = ['top']"),
        table("bottom", "after = ['middle']"),
    ];
    world.apply_file(&jobs.concat()).unwrap();
    world.job_request("bottom", JobRequest::Pause);
    world.job_request(
        "top",
        JobRequest::PutTimers(vec![timer("a", at("09:00:00"))]),
    );
    world.until("09:00:02");
    let round = world
        .run(world.last_run("top"))
        .round(world.job("top").id());
    act_on_round(&mut world, "top", round, RoundAct::Rerun);
    world.until("09:00:20");
    world.job_request("bottom", JobRequest::Resume { from: None });
    world.wait("1s");
    assert_eq!(world.history("bottom"), ["09:00:00 Succeeded"]);
}
