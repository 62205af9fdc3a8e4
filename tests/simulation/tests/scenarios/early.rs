//! A scheduled HTTP call is claimed just ahead of its time, so that it starts on time.

use quorate_engine::{JobRequest, Request};
use quorate_model::{Phase, Reason, Span, Verdict};
use simulation::{World, at};

/// A call and a command that are both due at 09:01:00. Nothing takes longer than it must.
fn world(fields: &str) -> World {
    let mut world = World::at("09:00:30");
    world.conditions.longest_commit = Span::ZERO;
    world.conditions.longest_delay = Span::ZERO;
    world.put("command", "every = '1m'");
    let call = "[[job]]\nname = 'call'\nevery = '1m'\nhttp.url = 'http://app.example/'";
    world.apply_file(&format!("{call}\n{fields}")).unwrap();
    world
}

fn lateness(world: &World, name: &str) -> Vec<i64> {
    let executions = world.executions_of(name).into_iter();
    executions
        .map(|each| each.started.0 - each.grant.due.0)
        .collect()
}

#[test]
fn a_call_starts_at_its_time_and_a_command_a_commit_later() {
    let mut world = world("");
    world.run_until(at("09:01:00") - Span(11));
    assert!(!world.job("call").live_runs().as_slice()[0].has_started());
    world.run_until(at("09:01:00") - Span(1));
    assert_eq!(
        world.job("call").live_runs().as_slice()[0].started_at(),
        Some(at("09:01:00"))
    );
    assert!(!world.job("command").live_runs().as_slice()[0].has_started());
    assert!(world.executions.is_empty());
    world.until("09:01:30");
    assert_eq!(lateness(&world, "call"), [0]);
    assert!(lateness(&world, "command")[0] > 0);
}

#[test]
fn a_pause_that_is_answered_before_the_time_holds_the_call_back() {
    let due = at("09:01:00");
    let mut ran = Vec::new();
    for before in 1..30 {
        let mut world = world("");
        world.run_until(due - Span(before));
        world.job_request("call", JobRequest::Pause);
        let (answered, paused) = (
            world.time,
            world.job("call").definition().paused().unwrap().at,
        );
        world.until("09:03:00");
        match lateness(&world, "call")[..] {
            [] => {}
            [0] if answered >= due && paused >= due => ran.push(before),
            _ => panic!("paused {before} ms before, as of {paused}, and answered at {answered}"),
        }
    }
    assert!(
        ran.contains(&1) && ran.iter().all(|before| *before <= 10),
        "{ran:?}"
    );
}

#[test]
fn a_call_is_in_doubt_only_from_its_claim() {
    for (before, state) in [(11, "Succeeded"), (2, "Lost")] {
        let mut world = world("");
        world.until("09:01:30");
        let worker = world.executions_of("call")[0].worker.clone();
        world.run_until(at("09:02:00") - Span(before));
        world.kill(&worker);
        world.until("09:02:30");
        let last = world.history("call").pop().unwrap();
        assert!(last.starts_with(&format!("09:02:00 {state}")), "{last}");
    }
}

#[test]
fn a_retry_waits_out_all_of_its_backoff() {
    let mut world = world("retries = 1");
    world.behaviour = Box::new(|_| (Span(5), Verdict::Failed(Reason::HttpStatus)));
    world.until("09:01:30");
    let [first, second] = world.executions_of("call")[..] else {
        panic!("not two attempts");
    };
    assert_eq!(
        (first.grant.opens, second.grant.opens),
        (Some(at("09:01:00")), None)
    );
}

#[test]
fn a_call_is_not_claimed_while_the_last_one_runs() {
    let mut world = world("timeout = '2m'");
    world.attempts_take("60001ms");
    world.until("09:02:30");
    assert_eq!(world.started("call"), ["09:01:00", "09:02:00"]);
    world.assert_no_rivals("call");
}

#[test]
fn a_result_just_before_the_next_time_skips_nothing_on_a_busy_worker() {
    let mut world = World::at("09:00:00");
    world.put("tight", "every = '1s'; overlap = 'skip'");
    world.put("busy", "every = '100ms'; shards = 60; overlap = 'allow'");
    world.behaviour = Box::new(|grant| match &*grant.job.name {
        "tight" => (Span(975), Verdict::Succeeded),
        _ => (Span(260), Verdict::Succeeded),
    });
    world.check_invariants = false;
    world.until("09:00:10.5");
    assert_eq!(
        world.started("tight").len(),
        10,
        "{:?}",
        world.history("tight")
    );
}

#[test]
fn a_call_that_is_handed_back_keeps_its_jitter() {
    let mut world = world("jitter = '20s'");
    let opens = at("09:01:00") + world.job("call").spec().offset();
    world.run_until(opens - Span(10));
    let Phase::Waiting {
        worker: Some(id), ..
    } = world.job("call").live_runs().as_slice()[0].shards[0].phase
    else {
        panic!("it is not waiting");
    };
    world.run_while(opens, |world| {
        !world.job("call").live_runs().as_slice()[0].has_started()
    });
    // Its grant is still on the way.
    let worker = world.state.worker(id).unwrap().name.clone();
    world.drain(&worker);
    world.until("09:01:40");
    let [execution] = world.executions_of("call")[..] else {
        panic!("not one attempt");
    };
    assert!(execution.worker != worker && execution.started >= opens);
}

#[test]
fn a_cancel_that_comes_after_the_claim_is_answered_after_the_time() {
    let mut world = world("");
    world.run_until(at("09:01:00") - Span(3));
    let run = world
        .job("call")
        .run_id(&world.job("call").live_runs().as_slice()[0]);
    world.request(Request::Cancel(run)).unwrap();
    assert!(world.time >= at("09:01:00"));
}
