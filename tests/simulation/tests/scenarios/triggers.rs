//! `at`, `delay`, bounds, jitter, calendars and backfill.

use quorate_engine::{Answer, CursorPosition, JobRequest};
use quorate_model::Span;
use simulation::{World, at, span, table};

#[test]
fn at_fires_once_even_after_an_outage() {
    let mut world = World::at("09:00:00");
    world.put("j", "at = '2027-03-01T09:10:00Z'");
    world.outage_until(at("10:00:00"));
    world.wait("2s");
    world.put("j", "at = '2027-03-01T09:10:00Z'; retries = 1");
    world.wait("2s");
    assert_eq!(
        (world.history("j"), world.job("j").cursor().position()),
        (vec!["09:10:00 Succeeded".to_owned()], CursorPosition::Idle)
    );
}

#[test]
fn delay_counts_from_the_end_of_the_last_run() {
    let mut world = World::at("09:00:00");
    world.attempts_take("3s");
    world.put("j", "delay = '5s'");
    world.until("09:00:14");
    world.job_request("j", JobRequest::Pause);
    world.job_request("j", JobRequest::Resume { from: None });
    world.until("09:00:25");
    assert_eq!(world.started("j"), ["09:00:05", "09:00:13", "09:00:21"]);
}

#[test]
fn start_and_end_bound_the_schedule() {
    let mut world = World::at("09:00:00");
    world.put(
        "j",
        "every = '10s'; start = '2027-03-01T09:00:13Z'; end = '2027-03-01T09:00:33Z'",
    );
    world.wait("1m");
    assert_eq!(world.started("j"), ["09:00:13", "09:00:23", "09:00:33"]);
}

#[test]
fn jitter_is_stable_for_a_job_and_differs_between_jobs() {
    let mut world = World::at("08:59:58");
    world
        .apply_file(
            &(0..5)
                .map(|number| {
                    table(
                        &format!("j{number}"),
                        "every = '1m'; jitter = '50s'; missed = 'skip'",
                    )
                })
                .collect::<String>(),
        )
        .unwrap();
    world.until("09:01:55");
    let mut offsets = std::collections::BTreeSet::new();
    for name in (0..5).map(|number| format!("j{number}")) {
        let offset = world.job(&name).spec().offset();
        assert_eq!(world.started(&name), ["09:00:00", "09:01:00"]);
        for execution in world.executions_of(&name) {
            assert!(
                (offset..offset + span("20ms"))
                    .contains(&(execution.started - execution.grant.due))
            );
        }
        offsets.insert(offset);
    }
    assert_eq!(offsets.len(), 5);
}

#[test]
fn a_calendar_removes_and_adds_days_and_an_edit_takes_effect() {
    let calendar = |remove: &str| {
        format!(
            "[[calendar]]\nname = 'work'\nweekdays = ['mon-fri']\nremove = [{remove}]\nadd = [2027-03-06]\n"
        )
    };
    let mut world = World::at("08:00:00");
    world
        .apply_file(
            &(calendar("2027-03-02") + &table("j", "cron = '0 9 * * *'; calendar = 'work'")),
        )
        .unwrap();
    for day in 0..8 {
        world.outage_until(at("08:59:59") + Span::days(day));
        world.wait("2s");
        if day == 2 {
            world.apply_file(&calendar("2027-03-04")).unwrap();
        }
    }
    let days: Vec<String> = world
        .executions
        .iter()
        .map(|execution| execution.grant.due.to_string()[8..10].to_owned())
        .collect();
    assert_eq!(days, ["01", "03", "05", "06", "08"]);
}

#[test]
fn backfill_goes_oldest_first_one_at_a_time_and_leaves_out_what_ran() {
    let mut world = World::at("08:59:58");
    world.attempts_take("1s");
    world.put(
        "j",
        "every = '1h'; overlap = 'allow'; shards = 2; missed = 'skip'",
    );
    world.until("09:00:05");
    let backfill = |again| JobRequest::Backfill {
        times: ["09:00:00", "08:00:00", "07:00:00"].map(at).into(),
        again,
    };
    assert_eq!(world.job_request("j", backfill(false)), Answer::Count(2));
    assert_eq!(world.job_request("j", backfill(false)), Answer::Count(0));
    world.wait("5s");
    assert_eq!(world.job_request("j", backfill(false)), Answer::Count(0));
    assert_eq!(
        world.started("j"),
        [
            "09:00:00", "09:00:00", "07:00:00", "07:00:00", "08:00:00", "08:00:00"
        ]
    );
    world.assert_no_rivals("j");
    assert_eq!(world.job_request("j", backfill(true)), Answer::Count(3));
    assert_eq!(
        world.job_request("j", JobRequest::CancelBackfill),
        Answer::Count(2)
    );
}
