//! Applying jobs: all or none, and never more than was asked.

use std::sync::Arc;

use quorate_engine::{Answer, Apply, Condition, JobRequest, PutResult, Refusal, Request};
use simulation::{World, file, key, table};

fn complaint(world: &mut World, text: &str) -> String {
    let before = world.state.job_count();
    let refusal = world.apply_file(text).unwrap_err();
    assert_eq!(world.state.job_count(), before);
    match refusal {
        Refusal::Invalid {
            index,
            field,
            message,
        } => format!("{index} {field}: {message}"),
        other => other.to_string(),
    }
}

#[test]
fn applying_an_unchanged_job_changes_nothing_and_keeps_a_pause() {
    let mut world = World::at("09:00:00");
    world.put("j", "every = '1h'");
    world.job_request("j", JobRequest::Pause);
    let before = world.job("j").clone();
    let Ok(Answer::Applied(applied)) = world.apply_file(&table("j", "every = '1h'")) else {
        panic!()
    };
    assert_eq!(
        (applied.jobs, world.job("j")),
        (vec![PutResult::Unchanged], &before)
    );
    world.put("j", "every = '2h'");
    assert!(world.job("j").definition().paused().is_some());
    world.put("j", "every = '3h'; paused = false");
    assert_eq!(
        (
            world.job("j").definition().revision(),
            &world.job("j").definition().paused()
        ),
        (4, &None)
    );
}

#[test]
fn a_pause_on_top_of_another_callers_becomes_the_jobs_pause() {
    let mut world = World::at("09:00:00");
    world.put("j", "every = '1s'");
    for by in ["starter", "ops", "ops"] {
        let (job, request) = (simulation::key("j"), JobRequest::Pause);
        world.submit(by, quorate_engine::Request::Job { job, request });
        world.wait("1s");
        assert_eq!(&*world.job("j").definition().paused().unwrap().by, by);
    }
    assert_eq!(world.changes("j").len(), 3);
}

#[test]
fn an_edit_just_before_a_due_time_applies_to_it_once() {
    let mut world = World::at("08:59:58");
    world.put("j", "every = '1m'");
    world.until("08:59:59.9");
    world.put("j", "every = '1m'; shards = 2");
    world.until("09:00:01");
    assert_eq!(
        (world.history("j"), world.executions.len()),
        (vec!["09:00:00 Succeeded".to_owned()], 2)
    );
}

#[test]
fn one_bad_job_stops_the_whole_file() {
    let mut world = World::at("09:00:00");
    let good = table("good", "every = '1s'");
    let mut after_good = |fields| complaint(&mut world, &(good.clone() + &table("bad", fields)));
    assert_eq!(
        after_good("every = '1h'; calendar = 'none'"),
        "1 calendar: there is no calendar named \"none\""
    );
    assert_eq!(
        after_good("after = ['none']"),
        "1 after: \"bad\" comes after \"none\", but there is no such job"
    );
}

#[test]
fn a_cycle_is_refused_even_through_jobs_that_exist() {
    let mut world = World::at("09:00:00");
    world
        .apply_file(
            &[
                table("a", ""),
                table("b", "after = ['a']"),
                table("c", "after = ['a', 'b']"),
            ]
            .concat(),
        )
        .unwrap();
    assert_eq!(
        complaint(&mut world, &table("a", "after = ['c']")),
        "0 after: these jobs form a cycle: a after c after a"
    );
    assert!(matches!(
        world.try_job_request("a", JobRequest::Delete(Condition::Any)),
        Err(Refusal::Conflict(_))
    ));
}

#[test]
fn prune_touches_only_jobs_from_a_file_in_its_namespaces() {
    let mut world = World::at("09:00:00");
    world
        .apply_file(
            &[
                table("kept", ""),
                table("old", ""),
                table("far", "namespace = 'other'"),
            ]
            .concat(),
        )
        .unwrap();
    world
        .request(Request::Apply(Apply {
            set: None,
            ..file(&table("by-api", ""))
        }))
        .unwrap();
    let pruning = Apply {
        prune: vec!["default".into()],
        ..file(&table("kept", ""))
    };
    let Ok(Answer::Applied(applied)) = world.request(Request::Apply(pruning)) else {
        panic!()
    };
    assert_eq!(applied.pruned, [(key("old"), 0)]);
    let names: Vec<String> = world
        .state
        .jobs_in(None, None)
        .map(|job| job.spec().key.to_string())
        .collect();
    assert_eq!(names, ["by-api", "kept", "other/far"]);
}

#[test]
fn conditions_guard_against_a_lost_update() {
    let mut world = World::at("09:00:00");
    let mut put = |condition, fields| {
        let mut apply = file(&table("j", fields));
        apply.jobs[0].condition = condition;
        world.request(Request::Apply(apply)).is_ok()
    };
    let tries = [
        put(Condition::Present, ""),
        put(Condition::Absent, ""),
        put(Condition::Absent, ""),
        put(Condition::Revision(1), "retries = 1"),
        put(Condition::Revision(1), "retries = 2"),
    ];
    assert_eq!(tries, [false, true, false, true, false]);
}

#[test]
fn a_job_that_cannot_be_evaluated_is_set_aside_and_the_others_fire() {
    let mut world = World::at("09:00:00");
    let mut apply = file(&(table("bad", "cron = '* * * * * *'") + &table("good", "every = '1s'")));
    Arc::make_mut(&mut apply.jobs[0].spec).timing.timezone = "Mars/Olympus".into();
    world.request(Request::Apply(apply)).unwrap();
    world.elect();
    world.until("09:00:03.5");
    assert_eq!(
        (
            world.job("bad").cursor().position().is_broken(),
            world.started("good").len()
        ),
        (true, 3)
    );
}

#[test]
fn a_job_that_one_leader_could_not_evaluate_goes_on_from_its_place() {
    let mut world = World::at("09:00:01");
    world.put("j", "every = '10s'");
    world.wait("1s");
    let (job, from) = (world.job("j"), simulation::at("09:00:09"));
    let to = quorate_engine::CursorPosition::Broken {
        from,
        retry: simulation::at("09:00:25"),
    };
    let broken = quorate_engine::Decision::Advance {
        job: job.id(),
        revision: job.definition().revision(),
        from: job.cursor().position(),
        to,
        missed: None,
    };
    world.inject(quorate_engine::CommandKind::Plan(vec![broken]));
    world.until("09:00:26");
    assert_eq!(world.started("j"), ["09:00:10", "09:00:20"]);
}

#[test]
fn a_past_time_is_refused_alone_and_never_fires_among_other_jobs() {
    let mut world = World::at("09:00:00");
    let past = table("past", "at = '2027-03-01T08:59:59Z'; missed = 'all'");
    assert_eq!(
        complaint(&mut world, &past),
        "0 at: 2027-03-01T08:59:59Z has passed, so the job would never run"
    );
    let file = past + &table("other", "every = '1h'");
    world.apply_file(&file).unwrap();
    world.until("10:00:01");
    assert!(world.history("past").is_empty());
    assert_eq!(world.history("other"), ["10:00:00 Succeeded"]);
}

#[test]
fn a_due_time_that_waits_out_its_jitter_survives_a_new_end_that_includes_it() {
    for (end, fate) in [
        ("2030-01-01T00:00:00Z", "Succeeded"),
        ("2027-03-01T08:30:00Z", "Skipped(JobChanged)"),
    ] {
        let mut world = World::at("08:59:58");
        let fields = "cron = '0 9 * * *'; jitter = '10m'";
        world.put("j", fields);
        assert!(world.job("j").spec().offset() > simulation::span("2s"));
        world.until("09:00:01");
        world.put("j", &format!("{fields}; end = {end}"));
        world.until("09:11:00");
        let history = world.history("j");
        assert!(
            matches!(&history[..], [only] if only.starts_with("09:00:00") && only.ends_with(fate)),
            "{history:?}"
        );
    }
}
