//! The checker's own pairing of rounds, and one wrong history for each of its rules.

use std::sync::Arc;

use checker::rounds::{Act, End, Pipeline, Request, check};
use checker::{Execution, Promise};
use quorate_api::document::{Defaults, JobFile};
use quorate_api::wire::{Cause, Run, Stamp};
use quorate_model::{Reason, RunState};

use crate::samples::{ran, running, second, skipped};

/// `slow` is due every 40 seconds and `quick` every 30. So the round of second 80 has `quick`'s run of
/// second 90, and that is the child's due time.
const JOBS: &str = "
    [[job]]\nname = 'slow'\nshell = 'work'\nevery = '40s'\npool = 'db'
    [[job]]\nname = 'quick'\nshell = 'work'\nevery = '30s'\npool = 'db'
    [[job]]\nname = 'child'\nshell = 'work'\nafter = ['slow', 'quick']";

/// Both parents of that round have succeeded, and so has `quick`'s run before it.
fn parents() -> Pipeline {
    let defaults = Defaults {
        namespace: "default".into(),
        timezone: "UTC".into(),
    };
    let jobs = JobFile::parse(JOBS, "jobs.toml").unwrap().jobs.into_iter();
    let mut pipeline = Pipeline {
        jobs: jobs
            .map(|job| Arc::new(job.into_spec(&defaults).unwrap().0))
            .collect(),
        pools: [("db".into(), 1)].into(),
        ..Pipeline::default()
    };
    for (job, due) in [("quick", 60), ("slow", 80), ("quick", 90)] {
        succeed(&mut pipeline, job, due, due, None);
    }
    pipeline
}

/// Adds a run that takes a second, and gives its due time as its result.
fn succeed(pipeline: &mut Pipeline, job: &str, due: i64, started: i64, inputs: Option<[i64; 2]>) {
    let fence = pipeline.history.runs.len() as u64 + 1;
    let (id, state) = (format!("1-{fence}"), RunState::Succeeded);
    let mut run = Run {
        id: id.clone(),
        job: job.into(),
        scheduled_at: Stamp(second(due)),
        cause: inputs.map_or(Cause::Schedule, |_| Cause::After),
        ..ran(state, started, started + 1)
    };
    run.shards[0].attempts[0].fence = fence;
    pipeline.history.runs.push(run);
    let input = |result: i64| format!(r#"{{"state":"succeeded","results":[{result}]}}"#);
    pipeline.history.executions.push(Execution {
        run: id.clone(),
        due: second(due),
        fence,
        started: second(started),
        alive: second(started + 1),
        inputs: inputs
            .map(|[slow, quick]| format!(r#"{{"slow":{},"quick":{}}}"#, input(slow), input(quick))),
        result: Some(due.to_string()),
        ..running(job)
    });
    pipeline.ends.push(End {
        job: job.into(),
        run: id,
        times: second(due)..=second(due),
        state,
        shards: 1,
        time: second(started + 1),
    });
}

fn with_child(started: i64, inputs: [i64; 2]) -> Pipeline {
    let mut pipeline = parents();
    succeed(&mut pipeline, "child", 90, started, Some(inputs));
    pipeline
}

fn broken(pipeline: &Pipeline) -> Vec<Promise> {
    let violations = check(pipeline).violations.into_iter();
    let mut promises = Vec::from_iter(violations.map(|(promise, _)| promise));
    promises.dedup();
    promises
}

#[test]
fn a_child_follows_the_slower_parent_and_the_nearest_run_of_the_other() {
    assert_eq!(broken(&with_child(91, [80, 90])), []);
    assert_eq!(broken(&with_child(90, [80, 90])), [Promise::InOrder]);
    assert_eq!(broken(&with_child(91, [80, 60])), [Promise::InOrder]);
}

#[test]
fn a_second_run_of_a_round_needs_a_person_to_ask_for_it() {
    let mut pipeline = with_child(91, [80, 90]);
    succeed(&mut pipeline, "child", 90, 95, Some([80, 90]));
    assert_eq!(broken(&pipeline), [Promise::Once]);
    pipeline.requests.push(Request {
        job: "child".into(),
        act: Act::Backfill {
            times: second(90)..=second(90),
            again: true,
            whole: false,
        },
        sent: second(94),
        latest: second(94),
    });
    assert_eq!(broken(&pipeline), []);
}

#[test]
fn a_round_whose_parents_succeeded_is_neither_missing_nor_skipped() {
    let mut pipeline = parents();
    assert_eq!(
        broken(&pipeline),
        [Promise::AccountedFor, Promise::NeverStuck]
    );
    pipeline.history.runs.push(Run {
        job: "child".into(),
        scheduled_at: Stamp(second(90)),
        ..skipped(Cause::After, Reason::Parent, 91)
    });
    assert_eq!(broken(&pipeline), [Promise::NeverStuck]);
}

#[test]
fn a_round_that_a_schedule_began_does_not_wait_long() {
    let mut pipeline = with_child(91, [80, 90]);
    pipeline.lingering.push(("child".into(), second(120)));
    assert_eq!(broken(&pipeline), [Promise::NeverStuck]);
}

#[test]
fn a_pool_counts_what_really_ran_in_any_of_its_jobs() {
    let with_start = |started| {
        let mut pipeline = with_child(91, [80, 90]);
        succeed(&mut pipeline, "quick", 30, started, None);
        let has_pool = |promise: &Promise| *promise == Promise::WithinPools;
        broken(&pipeline).iter().any(has_pool)
    };
    assert!(!with_start(81));
    assert!(with_start(80));
}
