//! A handler may choose not to do its work, and is told whether any job reads its result.

use quorate_api::wire::WhyCode;
use quorate_model::{Reason, RunState, Span, Verdict};
use quorate_planner::explain::{Question, explain};
use simulation::{World, at};

fn reporting(verdict: Verdict) -> World {
    let mut world = World::at("08:59:50");
    world.behaviour = Box::new(move |_| (Span(10), verdict));
    world
}

#[test]
fn a_declined_run_is_skipped_with_no_retry_and_no_alert_and_so_is_its_child() {
    let mut world = reporting(Verdict::Skipped(Reason::Declined));
    let notify = "notify = { url = 'http://localhost/', on = ['failed', 'skipped', 'succeeded'] }";
    world.put("j", &format!("every = '1h'; retries = 3; {notify}"));
    world.put("child", "after = ['j']");
    world.until("09:10:00");
    world.reload();

    let verdict = |job| world.run(world.last_run(job)).verdict();
    assert_eq!(verdict("j"), Some(Verdict::Skipped(Reason::Declined)));
    assert_eq!(verdict("child"), Some(Verdict::Skipped(Reason::Parent)));
    assert_eq!(world.executions_of("j").len(), 1);
    let finding = explain(Question {
        state: &world.state,
        job: world.job("j"),
        at: at("09:00:00"),
        now: world.time,
        quorum: true,
    });
    assert_eq!(finding.code, WhyCode::Declined);
    assert!(finding.answer.starts_with("Its handler chose"));
    assert!(world.take_alert().is_none());
}

#[test]
fn a_worker_cannot_skip_for_one_of_the_clusters_reasons() {
    let mut world = reporting(Verdict::Skipped(Reason::Overlap));
    world.put("j", "every = '1h'");
    world.until("09:00:01");
    assert_eq!(world.run(world.last_run("j")).state(), RunState::Failed);
}

#[test]
fn a_grant_says_whether_its_job_has_children() {
    let mut world = reporting(Verdict::Succeeded);
    world.put("parent", "every = '1h'");
    world.put("child", "after = ['parent']");
    world.until("09:00:01");
    let has_children = |job| world.executions_of(job)[0].grant.has_children;
    assert!(has_children("parent") && !has_children("child"));
}

#[test]
fn a_declined_shard_does_not_hide_another_shards_skip() {
    let mut world = World::at("08:59:50");
    world.behaviour = Box::new(|grant| match grant.ticket.shard {
        0 => (Span(10), Verdict::Skipped(Reason::Declined)),
        _ => (Span::hours(1), Verdict::Succeeded),
    });
    world.put("j", "every = '1m'; shards = 2; overlap = 'skip'");
    world.until("09:01:01");
    let second = world.runs("j").find(|run| run.due == at("09:01:00"));
    let verdict = second.unwrap().verdict();
    assert_eq!(verdict, Some(Verdict::Skipped(Reason::Overlap)));
}
