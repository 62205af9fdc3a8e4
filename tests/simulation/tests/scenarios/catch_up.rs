//! After a gap, `grace` and `missed` decide what runs, and the rest is on record.

use quorate_engine::{JobRequest, Request};
use quorate_model::{Span, Verdict};
use simulation::{World, at, span, table};

fn down(fields: &str, until: &str) -> World {
    let mut world = World::at("09:00:01");
    world.put("j", fields);
    world.wait("1s");
    world.outage_until(at(until));
    world.wait("3s");
    world
}

#[test]
fn twelve_hours_down_give_one_run_and_one_record() {
    let mut world = down("cron = '* * * * *'", "21:00:40");
    world.until("21:01:01");
    assert_eq!(
        world.history("j"),
        [
            "09:01:00..20:59:00 x719 Skipped(Missed)",
            "21:00:00 Succeeded",
            "21:01:00 Succeeded"
        ]
    );
}

#[test]
fn latest_does_not_run_an_old_time_when_a_newer_one_is_within_grace() {
    let world = down("every = '15s'", "09:01:05");
    assert_eq!(
        world.history("j"),
        [
            "09:00:15..09:00:30 x2 Skipped(Missed)",
            "09:00:45 Succeeded",
            "09:01:00 Succeeded"
        ]
    );
}

#[test]
fn skip_runs_only_what_is_within_grace() {
    assert_eq!(
        down("every = '15s'; missed = 'skip'; grace = '10s'", "09:01:05").started("j"),
        ["09:01:00"]
    );
    assert_eq!(
        down("every = '1h'; missed = 'skip'", "10:01:00").history("j"),
        ["10:00:00 Skipped(Missed)"]
    );
}

#[test]
fn all_runs_each_in_order_whatever_the_overlap() {
    for overlap in ["queue", "skip", "latest", "replace"] {
        let world = down(
            &format!("every = '5m'; missed = 'all'; overlap = '{overlap}'"),
            "09:16:00",
        );
        assert_eq!(
            world.history("j"),
            [
                "09:05:00 Succeeded",
                "09:10:00 Succeeded",
                "09:15:00 Succeeded"
            ],
            "{overlap}"
        );
        assert_eq!(world.started("j"), ["09:05:00", "09:10:00", "09:15:00"]);
    }
}

#[test]
fn all_is_capped() {
    let mut world = World::at("09:00:01");
    world.check_invariants = false;
    world.put("j", "every = '1m'; missed = 'all'");
    world.outage_until(at("2027-03-02T09:00:10Z"));
    world.wait("30s");
    assert_eq!(
        world.history("j")[..2],
        [
            "09:01:00..16:20:00 x440 Skipped(Missed)",
            "16:21:00 Succeeded"
        ]
    );
    assert_eq!(world.executions.len(), 1000);
}

#[test]
fn a_thousand_jobs_catch_up_with_a_thousand_paced_runs() {
    let mut world = World::at("09:00:01");
    world.check_invariants = false;
    let jobs: String = (0..1000)
        .map(|number| table(&format!("j{number}"), "cron = '*/5 * * * *'"))
        .collect();
    world.apply_file(&jobs).unwrap();
    world.wait("1s");
    world.outage_until(at("15:01:00"));
    world.wait("10s");
    assert_eq!(world.executions.len(), 1000);
    assert!(world.executions[999].started - world.executions[0].started > span("1900ms"));
}

#[test]
fn a_stalled_leader_runs_the_time_late_and_once() {
    let mut world = World::at("08:59:55");
    world.put("j", "every = '1m'");
    world.until("08:59:58");
    world.time = at("09:00:03");
    world.wait("5s");
    assert_eq!(world.history("j"), ["09:00:00 Succeeded"]);
    assert_eq!(world.executions.len(), 1);
}

#[test]
fn resuming_after_three_days_fires_no_past() {
    let mut world = World::at("09:00:01");
    world.put("j", "cron = '* * * * *'; missed = 'all'");
    world.job_request("j", JobRequest::Pause);
    world.outage_until(at("2027-03-04T09:00:30Z"));
    world.job_request("j", JobRequest::Resume { from: None });
    world.wait("31s");
    assert_eq!(world.history("j"), ["2027-03-04T09:01:00 Succeeded"]);
}

#[test]
fn resuming_from_an_instant_includes_it_and_never_repeats() {
    let mut world = World::at("09:00:01");
    world.put("j", "every = '10s'");
    world.until("09:00:15");
    world.job_request("j", JobRequest::Pause);
    world.until("09:00:35");
    world.job_request(
        "j",
        JobRequest::Resume {
            from: Some(at("09:00:00")),
        },
    );
    world.wait("1s");
    world.job_request("j", JobRequest::Pause);
    world.job_request(
        "j",
        JobRequest::Resume {
            from: Some(at("09:01:00")),
        },
    );
    world.until("09:01:01");
    assert_eq!(
        world.started("j"),
        ["09:00:10", "09:00:20", "09:00:30", "09:01:00"]
    );
}

#[test]
fn rescheduling_fires_neither_the_old_time_nor_the_past() {
    let mut world = World::at("12:00:00");
    world.put("j", "cron = '0 23 * * *'");
    world.wait("1s");
    world.put("j", "cron = '0 5 * * *'");
    world.outage_until(at("2027-03-02T04:59:58Z"));
    world.wait("5s");
    assert_eq!(world.history("j"), ["2027-03-02T05:00:00 Succeeded"]);
}

#[test]
fn five_edits_leave_one_schedule_and_a_delete_leaves_none() {
    let mut world = World::at("09:00:00");
    for seconds in 1..=5 {
        world.put("j", &format!("every = '{seconds}s'"));
    }
    world.until("09:00:14.9");
    world.job_request("j", JobRequest::Delete(Default::default()));
    world.wait("20s");
    assert_eq!(world.started("j"), ["09:00:05", "09:00:10"]);
    assert_eq!((world.state.job_count(), world.state.due().count()), (0, 0));
}

#[test]
fn times_owed_when_a_job_is_paused_are_on_record() {
    let mut world = World::at("09:00:01");
    world.put("j", "every = '1m'");
    world.wait("1s");
    world.outage_until(at("09:10:30"));
    world.job_request("j", JobRequest::Pause);
    world.wait("1s");
    assert_eq!(
        world.history("j"),
        ["09:01:00..09:10:30 x? Skipped(Paused)"]
    );
}

#[test]
fn without_a_worker_the_newest_time_waits_and_the_rest_say_why() {
    let mut world = World::at("09:00:01");
    world.put("j", "every = '1m'; selector = { zone = 'x' }");
    world.until("09:05:50");
    assert_eq!(
        world.history("j"),
        [
            "09:01:00..09:04:00 x4 Skipped(NoWorker)",
            "09:05:00 Pending"
        ]
    );
    let labels = [("zone".to_owned(), "x".to_owned())].into();
    world.start_with(
        "x",
        quorate_model::Profile {
            labels,
            ..simulation::node()
        },
    );
    world.wait("1s");
    assert_eq!(world.workers_at("j", "09:05:00"), "x");
}

#[test]
fn cursors_moved_by_clocks_that_all_ran_ahead_can_be_repaired() {
    let mut world = World::at("09:00:01");
    world.put("j", "every = '10s'");
    world.skew = span("90d").0 as i64;
    world.elect();
    world.wait("2s");
    world.skew = 0;
    world.elect();
    world.until("09:00:25");
    world.executions.clear();
    world.request(Request::RepairCursors).unwrap();
    world.until("09:00:41");
    assert_eq!(world.started("j"), ["09:00:30", "09:00:40"]);
    assert_eq!(
        world.run(world.last_run("j")).verdict(),
        Some(Verdict::Succeeded)
    );
}

#[test]
fn resuming_from_a_past_instant_runs_every_time_since_whatever_the_policies() {
    let mut world = World::at("09:00:01");
    world.put("j", "every = '1m'\nmissed = 'skip'\noverlap = 'skip'");
    world.job_request("j", JobRequest::Pause);
    world.until("09:04:40");
    let from = Some(at("09:02:00"));
    world.job_request("j", JobRequest::Resume { from });
    world.until("09:05:01");
    assert_eq!(
        world.started("j"),
        ["09:02:00", "09:03:00", "09:04:00", "09:05:00"]
    );
}

#[test]
fn later_due_times_do_not_push_out_those_that_a_resume_asked_for() {
    let mut world = World::at("09:00:01");
    // A job this wide has room for twenty runs, and no worker takes any of them.
    world.put(
        "j",
        "every = '1m'; shards = 1000; selector = { zone = 'moon' }; paused = true",
    );
    world.check_invariants = false;
    let from = Some(at("08:41:00"));
    world.job_request("j", JobRequest::Resume { from });
    world.until("09:01:01");
    let history = world.history("j");
    assert_eq!(history[0], "08:41:00 Pending");
    assert_eq!(history[20..], ["09:01:00 Skipped(Backlog)"]);
}

#[test]
fn a_stuck_shard_of_resumed_due_times_does_not_stop_its_siblings() {
    let mut world = World::at("09:00:01");
    world.check_invariants = false;
    world.behaviour = Box::new(|grant| match grant.ticket.shard {
        0 => (Span::hours(1), Verdict::Succeeded),
        _ => (Span(1), Verdict::Succeeded),
    });
    let fields = "every = '1m'; shards = 1000; overlap = 'queue'; paused = true";
    world.put("j", fields);
    let from = Some(at("08:41:00"));
    world.job_request("j", JobRequest::Resume { from });
    world.until("09:01:05");
    let executions = world.executions_of("j");
    let newest = (executions.iter()).filter(|each| each.grant.due == at("09:01:00"));
    assert_eq!(newest.count(), 999);
    assert_eq!(world.job("j").live_runs().len(), 20);
}

#[test]
fn resuming_from_an_instant_leaves_out_what_was_backfilled() {
    let mut world = World::at("09:00:01");
    world.put("j", "every = '10s'; paused = true");
    world.until("09:00:35");
    world.job_request(
        "j",
        JobRequest::Backfill {
            times: vec![at("09:00:20")],
            again: false,
        },
    );
    world.wait("1s");
    world.job_request(
        "j",
        JobRequest::Resume {
            from: Some(at("09:00:10")),
        },
    );
    world.wait("1s");
    assert_eq!(world.started("j"), ["09:00:20", "09:00:10", "09:00:30"]);
}
