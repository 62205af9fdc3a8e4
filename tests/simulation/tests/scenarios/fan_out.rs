//! Shards that come from a parent's result.

use std::collections::BTreeSet;

use quorate_engine::Request;
use quorate_model::{Reason, RunState, Span, Verdict, limits};
use quorate_planner::view;
use simulation::{World, table};

/// `list` gives that result at 09:00, `each` has a shard for each item, and `sum` joins them.
fn map_and_reduce(list: String, fields: &str) -> World {
    let mut world = World::at("08:59:58");
    world.result = Box::new(move |grant| match &*grant.job.name {
        "list" => Some(list.clone()).filter(|list| !list.is_empty()),
        "each" => Some(grant.param.as_deref().unwrap_or_default().into()),
        _ => None,
    });
    let jobs = [
        table("list", "every = '1h'"),
        table(
            "each",
            &format!("after = ['list']; shards_from = 'list'; {fields}"),
        ),
        table("sum", "after = ['each']"),
    ];
    world.apply_file(&jobs.concat()).unwrap();
    world
}

fn numbers(count: u32) -> String {
    format!(
        "{:?}",
        Vec::from_iter((0..count).map(|each| each.to_string()))
    )
}

fn most_at_once(world: &World) -> usize {
    let all = world.executions_of("each");
    let at = |time| {
        all.iter()
            .filter(|each| each.started <= time && Some(time) < each.ended)
            .count()
    };
    all.iter().map(|each| at(each.started)).max().unwrap()
}

#[test]
fn each_item_runs_once_within_concurrency_and_the_child_gets_all_results() {
    let mut world = map_and_reduce(numbers(1200), "concurrency = 30");
    world.check_invariants = false;
    world.until("09:00:00.300");
    world.reload();
    world.elect();
    assert!(world.runs("each").next().unwrap().shards.len() <= 30);
    world.wait("10s");
    let params = world
        .executions_of("each")
        .into_iter()
        .map(|each| each.grant.param.clone());
    assert_eq!(BTreeSet::from_iter(params).len(), 1200);
    assert_eq!(
        (world.executions_of("each").len(), most_at_once(&world)),
        (1200, 30)
    );
    let results = Vec::from_iter((0..1200).map(|each| each.to_string())).join(",");
    assert_eq!(
        world.executions_of("sum")[0].inputs,
        Some(format!(
            r#"{{"each":{{"state":"succeeded","results":[{results}]}}}}"#
        ))
    );
}

#[test]
fn shards_are_retried_and_rerun_by_themselves_and_failures_are_shown_first() {
    let mut world = map_and_reduce(numbers(1100), "retries = 1; concurrency = 50");
    world.check_invariants = false;
    world.behaviour = Box::new(|grant| match (grant.ticket.shard, grant.ticket.attempt) {
        (3, 1) | (1050..=1052, ..=2) => (Span(10), Verdict::Failed(Reason::Exit)),
        _ => (Span(10), Verdict::Succeeded),
    });
    world.wait("10s");
    let run = world.last_run("each");
    let shown = view::run_of(&world.state, world.job("each"), &world.run(run));
    let counts = shown.shard_counts.unwrap();
    assert_eq!(
        (counts.succeeded, counts.failed, shown.shards.len()),
        (1097, 3, 1000)
    );
    assert_eq!(
        (shown.shards[999].index, shown.shards[3].attempts.len()),
        (1052, 2)
    );
    assert_eq!(world.history("sum"), ["09:00:00 Skipped(Parent)"]);

    for (shard, state, attempts) in [
        (Some(1051), RunState::Failed, 1105),
        (None, RunState::Succeeded, 1107),
    ] {
        world.request(Request::Rerun { run, shard }).unwrap();
        world.wait("1s");
        assert_eq!(
            (world.run(run).state(), world.executions_of("each").len()),
            (state, attempts)
        );
    }
    assert_eq!(world.history("sum"), ["09:00:00 Succeeded"]);
}

#[test]
fn a_cancel_stops_the_rest_and_a_rerun_goes_on_from_there() {
    let mut world = map_and_reduce(numbers(40), "concurrency = 4");
    world.attempts_take("1s");
    world.until("09:00:03.5");
    let run = world.last_run("each");
    world.request(Request::Cancel(run)).unwrap();
    world.wait("20s");
    let counts = view::shard_counts(&world.run(run));
    assert_eq!(world.run(run).state(), RunState::Cancelled);
    assert_eq!(counts.succeeded + counts.cancelled, 40);
    assert!(world.executions_of("each").len() <= 12);
    world.request(Request::Rerun { run, shard: None }).unwrap();
    world.wait("20s");
    assert_eq!(view::shard_counts(&world.run(run)).succeeded, 40);
    assert_eq!((world.started("sum").len(), most_at_once(&world)), (1, 4));
}

#[test]
fn an_empty_list_succeeds() {
    let mut world = map_and_reduce("[]".into(), "");
    world.wait("5s");
    assert!(world.started("each").is_empty());
    assert_eq!(world.history("sum"), ["09:00:00 Succeeded"]);
}

#[test]
fn a_result_that_gives_no_shards_fails_its_attempt_and_says_why() {
    for (result, cause) in [
        (String::new(), "there is none"),
        (r#"{"a":1}"#.into(), "not a JSON array of strings"),
        ("[1]".into(), "not a JSON array of strings"),
        (format!("[{:?}]", "x".repeat(1025)), "item 0"),
        (
            format!("[{}\"\"]", "\"\",".repeat(limits::FAN_OUT_SHARDS)),
            "100001 items",
        ),
        (
            format!("{:?}", "x".repeat(limits::RESULT_BYTES)),
            "too large",
        ),
    ] {
        let mut world = map_and_reduce(result, "");
        world.wait("5s");
        assert_eq!(world.history("list"), ["09:00:00 Failed(BadResult)"]);
        let run = world.run(world.last_run("list"));
        let attempt = world.state.runs(world.job("list")).attempt(&run, 0, 0);
        let tail = attempt.unwrap().outcome.unwrap().tail;
        assert!(tail.contains(cause), "{tail}");
        assert_eq!(world.history("sum"), ["09:00:00 Skipped(Parent)"]);
    }
}

#[test]
fn a_child_that_runs_whenever_its_parent_has_finished_is_skipped_until_that_gives_its_list() {
    let mut world = map_and_reduce(numbers(3), "when = 'finished'");
    world.behaviour = Box::new(|_| (Span(10), Verdict::Failed(Reason::Exit)));
    world.wait("5s");
    assert_eq!(world.history("each"), ["09:00:00 Skipped(Parent)"]);

    world.attempts_take("10ms");
    let run = world.last_run("list");
    world.request(Request::Rerun { run, shard: None }).unwrap();
    world.wait("5s");
    assert_eq!(world.history("each"), ["09:00:00 Succeeded"]);
    assert_eq!(world.executions_of("each").len(), 3);
}

#[test]
fn the_results_of_all_shards_share_one_limit() {
    let mut world = World::at("08:59:58");
    world.result = Box::new(|_| Some(format!("{:?}", "x".repeat(limits::RESULT_BYTES * 2 / 5))));
    world.put("j", "every = '1h'; shards = 3");
    world.wait("5s");
    let counts = view::shard_counts(&world.run(world.last_run("j")));
    assert_eq!((counts.succeeded, counts.failed), (2, 1));
}

#[test]
fn details_go_with_their_age_and_a_rerun_then_says_so() {
    let mut world = map_and_reduce(numbers(5), "");
    world.wait("5s");
    world.job_request("list", quorate_engine::JobRequest::Pause);
    let run = world.last_run("each");
    world
        .apply_file("[[namespace]]\nname = 'default'\nkeep = '1h'")
        .unwrap();
    world.age(Span::hours(4));
    let refusal = world.request(Request::Rerun {
        run,
        shard: Some(0),
    });
    assert!(
        refusal
            .unwrap_err()
            .to_string()
            .contains("no longer holds the shards")
    );
    assert!(
        world
            .state
            .results(world.job("each"), &world.run(run))
            .is_err()
    );
}
