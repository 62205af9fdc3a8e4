//! In a maintenance window nothing starts, and afterwards it is as after an outage.

use quorate_api::wire::WhyCode;
use quorate_engine::{JobRequest, Request, TimedCause};
use quorate_model::{Reason, Span, Verdict, limits};
use quorate_planner::explain::latest_due;
use quorate_planner::explain::{Finding, Question, explain};
use simulation::{World, at, span, table, timer};

use crate::recurring::every_minute;

fn open(world: &mut World, namespace: &str, length: Option<&str>) {
    let (namespace, length) = (namespace.into(), length.map(span));
    (world.request(Request::OpenWindow { namespace, length })).unwrap();
}

fn close(world: &mut World, namespace: &str) {
    (world.request(Request::CloseWindow(namespace.into()))).unwrap();
}

fn why(world: &World, job: &str, time: &str) -> Finding {
    explain(Question {
        state: &world.state,
        job: world.job(job),
        at: at(time),
        now: world.time,
        quorum: true,
    })
}

#[test]
fn afterwards_each_policy_does_what_it_does_after_an_outage() {
    for missed in ["latest", "all", "skip"] {
        for overlap in ["queue", "skip", "allow"] {
            let history = |stop: fn(&mut World)| {
                let mut world = World::at("09:00:01");
                let fields = format!("every = '1m'; missed = '{missed}'; overlap = '{overlap}'");
                world.put("j", &fields);
                world.until("09:01:10");
                stop(&mut world);
                world.until("09:07:10");
                world.history("j")
            };
            let after_window = history(|world| {
                open(world, "default", None);
                world.until("09:05:40");
                assert_eq!(world.started("j"), ["09:01:00"]);
                close(world, "default");
            });
            let after_outage = history(|world| world.outage_until(at("09:05:40")));
            assert_eq!(after_window, after_outage, "{missed}, {overlap}");
        }
    }
}

#[test]
fn retries_children_timers_shards_and_triggers_all_wait_through_a_restart() {
    let mut world = World::at("08:59:50");
    world.behaviour = Box::new(|grant| match (&*grant.job.name, grant.ticket.attempt) {
        ("retried", 1) => (span("2s"), Verdict::Failed(Reason::Exit)),
        _ => (span("2s"), Verdict::Succeeded),
    });
    world.put("parent", "cron = '0 9 * * *'");
    world.put("child", "after = ['parent']");
    world.put("retried", "cron = '0 9 * * *'; retries = 1");
    world.put("narrow", "cron = '0 9 * * *'; shards = 6; per_worker = 1");
    world.put("timed", "");
    world.put("manual", "");
    world.job_request(
        "timed",
        JobRequest::PutTimers(vec![timer("t", at("09:00:05"))]),
    );
    world.until("09:00:01");
    let before = world.executions.len();
    open(&mut world, "*", Some("1m"));
    world.trigger("manual");
    world.until("09:00:20");
    assert_eq!(world.history("parent"), ["09:00:00 Succeeded"]);
    world.outage_until(at("09:00:30"));
    world.until("09:01:00.900");
    assert_eq!(world.executions.len(), before);
    for cause in TimedCause::BOTH {
        assert!(
            world
                .state
                .first_unstarted(cause)
                .is_none_or(|first| first > world.time)
        );
    }
    world.until("09:01:01.300");
    let started = ["child", "retried", "timed", "manual"].map(|job| world.started(job).len());
    assert_eq!(started, [1, 2, 1, 1]);
    world.wait("10s");
    assert_eq!(world.started("narrow").len(), 6);
}

#[test]
fn a_call_that_was_fired_ahead_of_its_time_is_held_back() {
    let mut world = World::at("08:59:50");
    let call =
        table("j", "every = '1m'").replace("shell = 'work'", "http = { url = 'http://app/' }");
    world.apply_file(&call).unwrap();
    world.until("08:59:59.800");
    assert_eq!(world.job("j").live_runs().len(), 1);
    open(&mut world, "default", None);
    world.until("09:00:20");
    assert!(world.executions.is_empty());
    close(&mut world, "default");
    world.wait("1s");
    assert_eq!(world.history("j"), ["09:00:00 Succeeded"]);
}

#[test]
fn windows_and_pauses_are_each_their_own() {
    let mut world = World::at("08:59:50");
    world.put("j", "every = '1s'; missed = 'skip'; grace = '1s'");
    world.put("paused", "every = '1s'; paused = true");
    world.put("other", "every = '1s'; namespace = 'shop'");
    let grows = |world: &mut World| {
        let counts = |world: &World| ["j", "paused", "other"].map(|job| world.started(job).len());
        world.wait("1s");
        let before = counts(world);
        world.wait("3s");
        std::array::from_fn(|index| counts(world)[index] > before[index])
    };
    open(&mut world, "default", None);
    assert_eq!(grows(&mut world), [false, false, true]);
    open(&mut world, "*", None);
    close(&mut world, "default");
    assert_eq!(grows(&mut world), [false, false, false]);
    close(&mut world, "*");
    assert_eq!(grows(&mut world), [true, false, true]);
}

#[test]
fn more_jobs_than_one_step_holds_all_go_on() {
    let (mut world, count) = (World::at("08:59:50"), 2 * limits::WOKEN_PER_STEP + 1);
    world.check_invariants = false;
    world.behaviour = Box::new(|_| (Span(10), Verdict::Succeeded));
    let jobs = (0..count).map(|number| table(&format!("j{number}"), "cron = '0 9 * * *'"));
    world.apply_file(&String::from_iter(jobs)).unwrap();
    open(&mut world, "*", None);
    world.until("09:00:05");
    assert!(world.executions.is_empty());
    close(&mut world, "*");
    world.wait("5s");
    assert_eq!(world.executions.len(), count);
}

#[test]
fn why_names_the_window_during_it_and_afterwards() {
    let mut world = World::at("08:59:50");
    world.put("j", "every = '1m'");
    open(&mut world, "*", Some("2m"));
    world.until("09:00:30");
    let finding = why(&world, "j", "09:00:00");
    assert_eq!(finding.code, WhyCode::Maintenance);
    assert!(
        finding
            .answer
            .starts_with("Nothing starts during the cluster's maintenance window")
    );
    assert_eq!(why(&world, "j", "09:02:00").code, WhyCode::NotDueYet);
    world.until("09:01:55");
    let [skipped, late] = ["09:00:00", "09:01:00"].map(|time| why(&world, "j", time));
    assert_eq!(
        [skipped.code, late.code],
        [WhyCode::Maintenance, WhyCode::Ran]
    );
    for finding in [skipped, late] {
        assert!(
            finding.answer.contains("maintenance window"),
            "{}",
            finding.answer
        );
    }
}

#[test]
fn a_recurring_timer_whose_run_ends_in_a_window_fires_once_after_it() {
    let mut world = every_minute();
    world.attempts_take("10s");
    world.until("09:00:05");
    open(&mut world, "*", Some("150s"));
    world.until("09:02:50");
    assert_eq!(world.started("j"), ["09:00:00", "09:01:00"]);
}

#[test]
fn a_lost_attempts_hold_ends_in_a_window() {
    let mut world = World::at("08:59:59");
    world.attempts_take("1h");
    world.put("j", "every = '1m'; placement = 'oldest'");
    world.until("09:00:01");
    open(&mut world, "*", None);
    world.kill("a");
    world.until("09:00:50");
    assert_eq!(world.state.attempts_in(None), 1);
    world.until("09:01:10");
    assert_eq!(world.state.attempts_in(None), 0);
}

#[test]
fn a_job_that_is_made_and_paused_in_a_window_accounts_for_its_due_times() {
    let mut world = World::at("08:59:50");
    open(&mut world, "*", None);
    world.put("j", "every = '1m'");
    world.until("09:03:30");
    world.job_request("j", JobRequest::Pause);
    let runs = Vec::from_iter(world.runs("j").map(|run| (run.due, run.through())));
    assert!(
        matches!(runs[..], [(from, through)] if from == at("09:00:00") && through >= at("09:03:00")),
        "{runs:?}"
    );
}

#[test]
fn timers_stay_on_disk_in_a_window() {
    let mut world = World::at("08:59:50");
    world.put("j", "");
    open(&mut world, "*", Some("5s"));
    world.job_request("j", JobRequest::PutTimers(vec![timer("t", at("08:59:00"))]));
    assert!(world.job("j").live_runs().is_empty());
    world.until("09:00:00");
    assert_eq!(world.executions_of("j").len(), 1);
}

#[test]
fn why_names_the_window_for_a_delay_a_child_and_a_retry() {
    let mut world = World::at("08:59:50");
    world.behaviour = Box::new(|_| (span("1s"), Verdict::Failed(Reason::Exit)));
    world.put(
        "retried",
        "cron = '55 59 8 * * *'; retries = 1; backoff = '5s'",
    );
    world.until("08:59:58");
    open(&mut world, "*", None);
    world.put("delayed", "delay = '2s'");
    world.put("parent", "every = '1m'");
    world.put("child", "after = ['parent']");
    world.until("09:00:30");
    let delayed = latest_due(&world.state, world.job("delayed"), world.now().wall);
    for (job, time) in [
        ("retried", "08:59:55".into()),
        ("delayed", delayed.to_string()[11..].replace('Z', "")),
        ("child", "09:00:00".into()),
    ] {
        let answer = why(&world, job, &time).answer;
        assert!(answer.contains("Nothing starts during"), "{job}: {answer}");
        assert!(!answer.contains("not a scheduled time"), "{job}: {answer}");
    }
}
