//! An attempt is offered only when its inputs have room in its worker's memory.

use quorate_model::{RunState, Span, Verdict, limits};
use quorate_planner::explain::{Question, explain};
use simulation::{World, at, span, table};

/// One worker, where each job that is named `source...` gives the largest result at 09:00. Jobs that
/// are named `hog...` hang, and all others take two seconds.
fn world_with(jobs: &[String]) -> World {
    let mut world = World::empty(at("08:59:57"));
    world.check_invariants = false;
    world.start("a");
    world.behaviour = Box::new(|grant| match &*grant.job.name {
        name if name.starts_with("source") => (Span(20), Verdict::Succeeded),
        name if name.starts_with("hog") => (span("1h"), Verdict::Succeeded),
        _ => (span("2s"), Verdict::Succeeded),
    });
    let largest = "1".repeat(limits::RESULT_BYTES);
    world.result =
        Box::new(move |grant| (grant.job.name.starts_with("source")).then(|| (&*largest).into()));
    world.wait("1s");
    world.apply_file(&jobs.concat()).unwrap();
    world
}

fn source(name: &str, fields: &str) -> String {
    table(name, &format!("every = '1h'; {fields}"))
}

#[test]
fn shards_wait_for_room_before_their_timeout_begins() {
    let fields = "after = ['source']; shards = 300; timeout = '3s'";
    let mut world = world_with(&[source("source", ""), table("wide", fields)]);
    world.until("09:00:01");
    assert_eq!(world.executions_of("wide").len(), 128);
    world.elect();
    world.until("09:00:01.900");
    assert_eq!(world.executions_of("wide").len(), 128);
    world.until("09:00:08");
    assert_eq!(world.executions_of("wide").len(), 300);
    assert_eq!(
        world.run(world.last_run("wide")).state(),
        RunState::Succeeded
    );
}

#[test]
fn a_call_that_does_not_send_its_inputs_needs_no_room_for_them() {
    let call = table("wide", "after = ['source']; shards = 300")
        .replace("shell = 'work'", "http = { url = 'http://app/' }");
    let mut world = world_with(&[source("source", ""), call]);
    world.until("09:00:01");
    assert_eq!(world.executions_of("wide").len(), 300);
}

#[test]
fn many_children_share_one_bound_and_leave_room_for_another_namespace() {
    let parents = Vec::from_iter((0..20).map(|number| format!("source{number}")));
    let mut jobs = Vec::from_iter(parents.iter().map(|name| source(name, "")));
    jobs.extend(
        (0..12).map(|number| table(&format!("hog{number}"), &format!("after = {parents:?}"))),
    );
    jobs.push(table(
        "source-team",
        "cron = '1 0 9 * * *'; namespace = 'team'",
    ));
    jobs.push(table(
        "quiet",
        "after = ['source-team']; namespace = 'team'",
    ));
    let mut world = world_with(&jobs);
    world.until("09:00:01.100");
    let hogs = (0..12).map(|number| format!("hog{number}"));
    let waiting = Vec::from_iter(hogs.filter(|name| world.executions_of(name).is_empty()));
    assert_eq!(waiting.len(), 4);
    assert_eq!(world.executions_of("quiet").len(), 1);
    let finding = explain(Question {
        state: &world.state,
        job: world.job(&waiting[0]),
        at: at("09:00:00"),
        now: world.time,
        quorum: true,
    });
    let cause = "322 of the 512 MiB for inputs of worker a are taken, 320 by namespace \"default\"";
    assert!(finding.answer.contains(cause), "{}", finding.answer);
}

/// Whether a child of that many parents has started by then, beside a stream of small inputs.
fn large_inputs_start(parents: usize, namespace: &str, by: &str) -> bool {
    let parents = Vec::from_iter((0..parents).map(|number| format!("source{number}")));
    let own =
        |name: &str, fields: &str| table(name, &format!("namespace = '{namespace}'; {fields}"));
    let mut jobs = Vec::from_iter(parents.iter().map(|name| own(name, "cron = '3 0 9 * * *'")));
    jobs.push(own("large", &format!("after = {parents:?}")));
    jobs.push(source("source", ""));
    jobs.extend((0..10).map(|number| {
        table(
            &format!("small{number}"),
            "after = ['source']; shards = 300",
        )
    }));
    let mut world = world_with(&jobs);
    // They end one by one, so only a little room comes free at a time.
    world.behaviour = Box::new(|grant| match grant.job.name.starts_with("small") {
        true => (Span(1000 + grant.fence.0 * 37 % 1000), Verdict::Succeeded),
        false => (Span(20), Verdict::Succeeded),
    });
    world.until(by);
    world.executions_of("large").len() == 1
}

#[test]
fn large_inputs_get_their_turn_among_many_small_ones() {
    assert!(large_inputs_start(30, "default", "09:00:07"));
}

#[test]
fn large_inputs_get_their_turn_among_another_namespaces_small_ones() {
    assert!(large_inputs_start(100, "team", "09:00:07"));
}
