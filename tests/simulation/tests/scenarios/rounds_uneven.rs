//! Rounds in which the jobs do not stand alike: one has no run or a new one, skipped a range, or shares
//! no due times.

use quorate_engine::{JobRequest, Request, RoundAct};
use quorate_model::{Reason, Round, RunId, RunState, Span, Verdict};
use quorate_planner::rounds::Graph;
use simulation::{World, at, span, table, timer};

fn act(world: &mut World, job: &str, due: &str, act: RoundAct, whole: bool) {
    let rounds = [Round::at(at(due))];
    let request = Graph::new(&world.state).request(world.job(job), &rounds, act, whole);
    world.request(Request::Rounds(request.unwrap())).unwrap();
}

fn rerun_round_of(world: &mut World, id: RunId) {
    let (job, run) = world.state.run(id).unwrap();
    let request =
        Graph::new(&world.state).request(job, &[run.round(id.job)], RoundAct::Rerun, true);
    world.request(Request::Rounds(request.unwrap())).unwrap();
}

fn waiting(world: &World, job: &str) -> usize {
    (world.job(job).rounds()).map_or(0, |rounds| rounds.waiting().count())
}

/// Only the first attempts of `child` fail.
fn fail_child_once(world: &mut World) {
    world.behaviour = Box::new(|grant| match (&*grant.job.name, grant.ticket.attempt) {
        ("child", 1) => (Span(10), Verdict::Failed(Reason::Exit)),
        _ => (Span(10), Verdict::Succeeded),
    });
}

#[test]
fn a_backfill_of_one_root_keeps_the_whole_graph_waiting_for_one_hour_and_no_more() {
    let mut world = World::at("09:00:30");
    let jobs = [
        table("a", "cron = '0 8 * * *'"),
        table("b", "cron = '0 8 * * *'"),
        table("child", "after = ['a', 'b']"),
        table("last", "after = ['a', 'b', 'child']"),
    ];
    world.apply_file(&jobs.concat()).unwrap();
    world.wait("1s");
    let (times, again) = (vec![at("08:00:00")], false);
    world.job_request("a", JobRequest::Backfill { times, again });
    world.wait("3s");
    assert_eq!(waiting(&world, "last"), 1);

    world.age(span("62m"));
    assert_eq!(world.history("last"), ["08:00:00 Skipped(Parent)"]);
    assert_eq!(waiting(&world, "last"), 0);
}

#[test]
fn a_range_that_a_parent_missed_is_recorded_though_another_parent_opened_its_first_round() {
    let mut world = World::at("08:59:30");
    let jobs = [
        table("slow", "every = '3m'; missed = 'skip'; grace = '5s'"),
        table("quick", "every = '1m'; missed = 'all'"),
        table("child", "after = ['slow', 'quick']; when = 'finished'"),
    ];
    world.apply_file(&jobs.concat()).unwrap();
    world.until("09:02:50");
    world.job_request("quick", JobRequest::Pause);
    world.depose(0);
    world.until("09:03:30");
    let (times, again) = (vec![at("09:03:00")], false);
    world.inject_request(Request::Job {
        job: simulation::key("quick"),
        request: JobRequest::Backfill { times, again },
    });
    world.outage_until(at("09:09:30"));
    world.wait("30s");

    for due in ["09:03:00", "09:06:00", "09:09:00"] {
        let run = (world.state).run_of_round(world.job("child"), Round::at(at(due)));
        assert!(run.is_some(), "{due}: {:?}", world.history("child"));
    }
    assert_eq!(waiting(&world, "child"), 0);
}

#[test]
fn a_rerun_of_the_whole_round_of_a_triggered_join_does_not_wait_for_next_runs() {
    let mut world = World::at("09:00:00");
    fail_child_once(&mut world);
    let jobs = [
        table("a", ""),
        table("b", ""),
        table("child", "after = ['a', 'b']"),
    ];
    world.apply_file(&jobs.concat()).unwrap();
    act(
        &mut world,
        "child",
        "08:00:00",
        RoundAct::Trigger { payload: None },
        false,
    );
    world.wait("1s");
    assert_eq!(world.history("child"), ["08:00:00 Failed(Exit)"]);

    act(&mut world, "child", "08:00:00", RoundAct::Rerun, true);
    world.wait("1s");
    assert_eq!(world.history("child"), ["08:00:00 Succeeded"]);
    assert_eq!(waiting(&world, "child"), 0);
}

#[test]
fn a_rerun_of_a_whole_round_keeps_the_run_that_it_had_of_a_parent_with_no_schedule() {
    let mut world = World::at("08:59:50");
    fail_child_once(&mut world);
    world.result = Box::new(|grant| Some(grant.fence.0.to_string()));
    let jobs = [
        table("hourly", "every = '1h'"),
        table("upload", ""),
        table("child", "after = ['hourly', 'upload']"),
    ];
    world.apply_file(&jobs.concat()).unwrap();
    world.trigger("upload");
    world.until("09:00:05");
    let run = world.last_run("child");
    assert_eq!(world.run(run).state(), RunState::Failed);

    act(&mut world, "child", "09:00:00", RoundAct::Rerun, true);
    world.wait("1s");
    assert_eq!(world.run(run).state(), RunState::Succeeded);
    let attempts = world.executions_of("child");
    assert_eq!(attempts[0].inputs, attempts[1].inputs);
}

#[test]
fn a_round_that_a_person_made_up_does_not_hide_a_parents_end_from_a_later_one() {
    let mut world = World::at("09:02:50");
    world.behaviour = Box::new(|grant| match &*grant.job.name {
        "quick" => (span("100s"), Verdict::Succeeded),
        _ => (Span(10), Verdict::Succeeded),
    });
    let jobs = [
        table("quick", "every = '3m'"),
        table("slow", "every = '4m'"),
        table("child", "after = ['quick', 'slow']"),
    ];
    world.apply_file(&jobs.concat()).unwrap();
    world.until("09:03:30");
    act(
        &mut world,
        "child",
        "09:03:30",
        RoundAct::Trigger { payload: None },
        true,
    );
    world.until("09:04:50");
    assert_eq!(world.started("child"), ["09:04:00"]);
}

#[test]
fn a_rerun_of_a_timers_round_that_mends_nothing_leaves_no_step_waiting() {
    let mut world = World::at("09:00:00");
    let jobs = [
        table("root", ""),
        table("clean", "after = ['root']; when = 'failed'"),
        table("child", "after = ['root', 'clean']"),
    ];
    world.apply_file(&jobs.concat()).unwrap();
    world.job_request("root", JobRequest::PutTimers(vec![timer("t", world.time)]));
    world.wait("1s");
    let run = world.last_run("root");
    world.job_request("clean", JobRequest::Pause);
    rerun_round_of(&mut world, run);
    assert_eq!(waiting(&world, "child"), 1);
    world.job_request("clean", JobRequest::Resume { from: None });
    world.wait("3s");
    assert_eq!(world.history("child"), ["09:00:00 Skipped(Parent)"]);
    assert_eq!(waiting(&world, "child"), 0);
}

#[test]
fn a_round_does_not_wait_for_the_run_of_a_timer_that_was_cancelled() {
    let mut world = World::empty(at("09:00:00"));
    let jobs = [table("root", ""), table("child", "after = ['root']")];
    world.apply_file(&jobs.concat()).unwrap();
    world.job_request("root", JobRequest::PutTimers(vec![timer("t", world.time)]));
    world.wait("1s");
    let run = world.last_run("root");
    rerun_round_of(&mut world, run);
    assert_eq!(waiting(&world, "child"), 1);

    let (key, version) = ("t".into(), None);
    world.job_request("root", JobRequest::CancelTimer { key, version });
    world.wait("3s");
    assert_eq!(waiting(&world, "child"), 0);
}

#[test]
fn a_fan_out_that_was_cancelled_before_it_started_keeps_none_of_those_shards_in_its_new_run() {
    let mut world = World::at("08:59:58");
    world.result = Box::new(|_| Some(r#"["x","y"]"#.into()));
    world.behaviour = Box::new(|grant| match &*grant.job.name {
        "hog" => (span("10s"), Verdict::Succeeded),
        _ => (Span(10), Verdict::Succeeded),
    });
    let jobs = [
        "[[pool]]\nname = 'db'\nsize = 1\n".into(),
        table("hog", "pool = 'db'"),
        table("list", "every = '1h'"),
        table(
            "child",
            "after = ['list']; shards_from = 'list'; pool = 'db'",
        ),
    ];
    world.apply_file(&jobs.concat()).unwrap();
    world.trigger("hog");
    world.until("09:00:01");
    let id = world.last_run("child");
    world.request(Request::Cancel(id)).unwrap();
    rerun_round_of(&mut world, id);
    world.until("09:00:15");

    let (run, runs) = (world.run(id), world.state.runs(world.job("child")));
    let shards = runs.shards(&run, 0, false);
    assert_eq!(
        Vec::from_iter(shards.map(|(index, shard)| (index, shard.state()))),
        [(0, RunState::Succeeded), (1, RunState::Succeeded)]
    );
}

#[test]
fn a_rerun_of_a_whole_round_fans_out_afresh_if_the_list_has_been_made_again() {
    let mut world = World::at("08:59:58");
    world.behaviour = Box::new(|grant| match grant.param.as_deref() {
        Some("old") => (Span(10), Verdict::Failed(Reason::Exit)),
        _ => (Span(10), Verdict::Succeeded),
    });
    world.result = Box::new(|_| Some(r#"["old"]"#.into()));
    let jobs = [
        table("list", "every = '1h'"),
        table("rates", "every = '1h'"),
        table("child", "after = ['list', 'rates']; shards_from = 'list'"),
    ];
    world.apply_file(&jobs.concat()).unwrap();
    world.until("09:00:01");
    world.result = Box::new(|_| Some(r#"["new"]"#.into()));
    act(
        &mut world,
        "list",
        "09:00:00",
        RoundAct::Backfill { again: true },
        false,
    );
    world.wait("1s");
    act(&mut world, "child", "09:00:00", RoundAct::Rerun, true);
    world.wait("1s");

    let attempts = world.executions_of("child");
    let params = Vec::from_iter(attempts.iter().map(|each| each.grant.param.as_deref()));
    assert_eq!(params, [Some("old"), Some("new")]);
}
