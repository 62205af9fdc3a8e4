//! Requests that concern very many jobs do a bounded amount in one apply.

use std::sync::Arc;

use quorate_engine::{Apply, CursorPosition, Put, Refusal, Request};
use quorate_model::{Spec, limits};
use simulation::{World, at, file, key, table};

/// That many jobs with these fields, named in order.
fn jobs(numbers: std::ops::Range<usize>, fields: &str) -> Apply {
    let mut apply = file(&table("j", fields));
    let first = apply.jobs.remove(0);
    apply.jobs.extend(numbers.map(|number| Put {
        spec: Arc::new(Spec {
            key: key(&format!("j{number:05}")),
            ..(*first.spec).clone()
        }),
        ..first.clone()
    }));
    apply
}

fn calendar(removed: &str) -> String {
    format!("[[calendar]]\nname = 'work'\nremove = [{removed}]\n")
}

#[test]
fn a_calendars_edits_reach_all_its_jobs_in_steps_through_a_reload() {
    let (mut world, count) = (World::at("08:00:00"), 3 * limits::RESCHEDULED_PER_STEP);
    world.check_invariants = false;
    world.apply_file(&calendar("")).unwrap();
    let users = jobs(0..count, "cron = '0 9 * * *'; calendar = 'work'");
    world.request(Request::Apply(users)).unwrap();
    world.wait("1s");
    let due_at = |world: &World, time: &str| {
        let jobs = world.state.jobs_in(None, None);
        (jobs.filter(|job| job.cursor().position() == CursorPosition::Next(at(time)))).count()
    };
    assert_eq!(due_at(&world, "09:00:00"), count);

    world.inject_request(Request::Apply(file(&calendar("2027-03-01"))));
    assert_eq!(
        due_at(&world, "09:00:00"),
        count - limits::RESCHEDULED_PER_STEP
    );
    // The jobs that the first edit has reached must get the second too.
    while due_at(&world, "2027-03-02T09:00:00Z") == 0 {
        world.wait("1ms");
    }
    assert!(world.state.is_rescheduling("default"));
    world.inject_request(Request::Apply(file(&calendar("2027-03-01, 2027-03-02"))));
    world.reload();
    world.wait("2s");
    assert!(!world.state.is_rescheduling("default"));
    assert_eq!(due_at(&world, "2027-03-03T09:00:00Z"), count);
    world.state.check().unwrap();
}

#[test]
fn a_day_that_is_added_just_in_time_runs_for_the_last_job_too_and_a_new_job_is_left_alone() {
    let (mut world, count) = (World::at("08:59:50"), limits::RESCHEDULED_PER_STEP + 1);
    world.check_invariants = false;
    world.apply_file(&calendar("2027-03-01")).unwrap();
    let fields = "cron = '0 9 * * *'; calendar = 'work'";
    world
        .request(Request::Apply(jobs(0..count, fields)))
        .unwrap();
    world.until("08:59:59");
    world.inject_request(Request::Apply(file(&calendar(""))));
    world.inject_request(Request::Apply(file(&table("new", fields))));
    assert!(world.state.is_rescheduling("default"));
    world.outage_until(at("09:00:01"));
    world.wait("20s");
    assert_eq!(world.started(&format!("j{:05}", count - 1)), ["09:00:00"]);
    assert_eq!(world.job("new").definition().revision(), 1);
}

#[test]
fn one_request_prunes_no_more_jobs_than_it_may_write() {
    let (mut world, most) = (World::at("08:00:00"), limits::JOBS_PER_REQUEST);
    world.check_invariants = false;
    let in_set = |numbers| Apply {
        set: Some("all".into()),
        ..jobs(numbers, "")
    };
    world.inject_request(Request::Apply(in_set(0..most + 2)));
    let keeping = |count| {
        let prune = vec!["default".into()];
        let apply = Apply {
            prune,
            ..in_set(0..count)
        };
        world.state.preview(&apply, world.time)
    };
    assert_eq!(keeping(1), Err(Refusal::TooManyToPrune));
    assert_eq!(keeping(2).unwrap().pruned.len(), most);
}
