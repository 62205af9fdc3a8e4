//! HTTP attempts that end by callback. A simulated worker's success stands for the answer 202.

use quorate_engine::{Answer, BatchedRequest, CommandKind, Refusal, Request};
use quorate_model::{Callback, Code, Fence, Outcome, Reason, Span, Verdict};
use quorate_protocol::Update;
use simulation::{World, file, span, table};

fn put(world: &mut World, fields: &str) {
    let action = "http = { url = 'http://app/', complete = 'callback' }";
    (world.apply_file(&table("j", fields).replace("shell = 'work'", action))).unwrap();
}

/// A job that is due at 09:00, once its call has been made.
fn called(fields: &str, answer_takes: &str) -> World {
    let mut world = World::at("08:59:59");
    world.attempts_take(answer_takes);
    put(&mut world, &format!("cron = '0 9 * * *'; {fields}"));
    world.put("child", "after = ['j']");
    world.until("09:00:01");
    world
}

/// For the job's call of that number, from 0.
fn callback(world: &World, call: usize, succeeded: bool) -> Callback {
    let grant = &world.executions_of("j")[call].grant;
    Callback {
        ticket: grant.ticket,
        fence: grant.fence,
        due: grant.due,
        succeeded,
        tail: "done".into(),
        output_bytes: 4,
        result: succeeded.then(|| "[7]".into()),
    }
}

/// Gives whether it changed anything.
fn call_back(world: &mut World, call: usize, succeeded: bool) -> Result<bool, Refusal> {
    let answer = world.request(Request::Callback(callback(world, call, succeeded)));
    answer.map(|answer| answer == Answer::Count(1))
}

fn caller(world: &World) -> String {
    world.executions_of("j")[0].worker.to_string()
}

#[test]
fn an_accepted_call_takes_no_slot_outlives_every_node_and_ends_once() {
    let mut world = World::at("08:59:59");
    world.output = "accepted, with a body too long to stay in its run".into();
    put(&mut world, "cron = '0 9 * * *'");
    world.put("child", "after = ['j']");
    world.until("09:00:05");
    assert!(world.state.workers().all(|worker| worker.claims.is_empty()));
    world.outage_until(world.time + span("1m"));
    world.reload();
    assert_eq!(world.history("j"), ["09:00:00 Running"]);
    assert!(world.executions_of("child").is_empty());

    assert_eq!(call_back(&mut world, 0, true), Ok(true));
    assert_eq!(call_back(&mut world, 0, true), Ok(false));
    let refusal = call_back(&mut world, 0, false).unwrap_err().to_string();
    assert!(refusal.contains("said that it succeeded"), "{refusal}");
    world.wait("1s");
    assert_eq!(world.history("j"), ["09:00:00 Succeeded"]);
    let [child] = world.executions_of("child")[..] else {
        panic!("the child runs once")
    };
    assert!(child.inputs.as_ref().unwrap().contains("[[7]]"));
    let run = world.run(world.last_run("j"));
    let attempt = world.state.runs(world.job("j")).attempt(&run, 0, 0);
    let tail = attempt.unwrap().outcome.unwrap().tail;
    assert_eq!(*tail, format!("{}\ndone", world.output));
}

#[test]
fn a_callback_that_overtakes_the_answer_counts_whatever_that_then_is() {
    for answer in [Verdict::Succeeded, Verdict::Failed(Reason::HttpStatus)] {
        let mut world = World::at("08:59:59");
        world.behaviour = Box::new(move |_| (span("5s"), answer));
        put(&mut world, "cron = '0 9 * * *'; retries = 1");
        world.until("09:00:01");
        assert_eq!(call_back(&mut world, 0, true), Ok(true));
        world.wait("1m");
        assert_eq!(world.history("j"), ["09:00:00 Succeeded"]);
        assert_eq!(world.executions_of("j").len(), 1);
    }
}

#[test]
fn callbacks_that_share_an_entry_each_get_their_own_answer() {
    let mut world = called("shards = 3", "10ms");
    let mut of_no_job = callback(&world, 0, true);
    of_no_job.ticket.run.job.0 = 0;
    let calls = [(0, true), (1, true), (0, true), (1, false), (2, true)];
    let mut callbacks = Vec::from(calls.map(|(call, succeeded)| callback(&world, call, succeeded)));
    callbacks.insert(2, of_no_job);
    let batch = callbacks.into_iter().map(|callback| BatchedRequest {
        by: "(callback)".into(),
        token: None,
        request: Request::Callback(callback),
    });
    let Ok(Answer::Batch(answers)) = world.request(Request::Batch(batch.collect())) else {
        panic!("a batch has a batch of answers");
    };
    let (taken, repeated) = (Ok(Answer::Count(1)), Ok(Answer::Count(0)));
    assert_eq!(
        [0, 1, 3, 5].map(|place| &answers[place]),
        [&taken, &taken, &repeated, &taken]
    );
    assert!(matches!(answers[2], Err(Refusal::NotFound(_))));
    assert!(matches!(answers[4], Err(Refusal::Conflict(_))));
    world.wait("1s");
    assert_eq!(world.history("j"), ["09:00:00 Succeeded"]);
    assert_eq!(world.executions_of("child").len(), 1);
}

#[test]
fn a_timeout_or_a_failure_is_retried_and_an_earlier_attempts_callback_changes_nothing() {
    let mut world = called("timeout = '1m'; retries = 2", "10ms");
    world.until("09:01:05");
    let refusal = call_back(&mut world, 0, true).unwrap_err().to_string();
    assert!(refusal.contains("it timed out"), "{refusal}");
    let forged = Callback {
        fence: Fence(0),
        ..callback(&world, 1, true)
    };
    assert!(matches!(
        world.request(Request::Callback(forged)),
        Err(Refusal::NotFound(_))
    ));

    assert_eq!(call_back(&mut world, 1, false), Ok(true));
    world.wait("5s");
    assert_eq!(call_back(&mut world, 1, false), Ok(false));
    assert_eq!(world.history("j"), ["09:00:00 Running"]);
    assert_eq!(call_back(&mut world, 2, false), Ok(true));
    assert_eq!(world.history("j"), ["09:00:00 Failed(Callback)"]);
}

#[test]
fn a_node_that_dies_before_the_answer_leaves_the_attempt_to_its_callback_or_else_lost() {
    for calls_back in [true, false] {
        let mut world = called("timeout = '10m'; retries = 3", "5s");
        world.kill(&caller(&world));
        world.until("09:05:00");
        assert_eq!(world.history("j"), ["09:00:00 Running"]);
        if calls_back {
            assert_eq!(call_back(&mut world, 0, true), Ok(true));
        }
        world.until("09:15:00");
        let ending = if calls_back {
            "Succeeded"
        } else {
            "Lost(WorkerLost)"
        };
        assert_eq!(world.history("j"), [format!("09:00:00 {ending}")]);
        assert_eq!(world.executions_of("j").len(), 1);
    }
}

#[test]
fn a_refusal_that_a_cut_off_node_reports_late_still_fails_the_attempt() {
    let mut world = World::at("08:59:59");
    world.behaviour = Box::new(|_| (span("5s"), Verdict::Failed(Reason::HttpStatus)));
    put(&mut world, "cron = '0 9 * * *'");
    world.until("09:00:01");
    let node = caller(&world);
    world.cut_off(&node, true);
    world.wait("1m");
    world.cut_off(&node, false);
    world.wait("5s");
    assert_eq!(world.history("j"), ["09:00:00 Failed(HttpStatus)"]);
}

#[test]
fn a_cancel_ends_the_attempt_before_or_after_the_answer() {
    for answer_takes in ["10ms", "1h"] {
        let mut world = called("", answer_takes);
        world.request(Request::Cancel(world.last_run("j"))).unwrap();
        world.wait("10s");
        assert_eq!(world.history("j"), ["09:00:00 Cancelled(ByHand)"]);
        let refusal = call_back(&mut world, 0, true).unwrap_err().to_string();
        assert!(refusal.contains("it was cancelled"), "{refusal}");
    }
}

#[test]
fn overlap_and_pools_count_an_attempt_until_its_callback() {
    for (fields, calls) in [
        ("overlap = 'queue'", 1),
        ("overlap = 'replace'", 3),
        ("overlap = 'allow'", 3),
        ("overlap = 'allow'; pool = 'two'", 2),
    ] {
        let mut world = World::at("08:59:59");
        world
            .apply_file("[[pool]]\nname = 'two'\nsize = 2")
            .unwrap();
        put(&mut world, &format!("every = '5s'; {fields}"));
        world.until("09:00:11");
        assert_eq!(world.executions_of("j").len(), calls, "{fields}");
        let is_taken = call_back(&mut world, 0, true).is_ok();
        assert_eq!(is_taken, !fields.contains("replace"));
        world.wait("1s");
        assert_eq!(world.executions_of("j").len(), 3.min(calls + 1), "{fields}");
    }
}

#[test]
fn a_timeout_runs_out_in_a_maintenance_window_and_a_restore_gives_the_attempt_up() {
    let mut world = called("timeout = '1m'", "10ms");
    let mut restored = world.state.clone();
    restored.restore(world.time + Span(1));
    let (_, run) = restored.run(world.last_run("j")).unwrap();
    assert_eq!(run.verdict(), Some(Verdict::Lost(Reason::WorkerLost)));

    let (namespace, length) = ("*".into(), None);
    world
        .request(Request::OpenWindow { namespace, length })
        .unwrap();
    world.until("09:01:01");
    assert_eq!(world.history("j"), ["09:00:00 Failed(Timeout)"]);
}

#[test]
fn only_a_call_that_is_known_to_have_arrived_holds_up_the_next_due_time() {
    for (answer_takes, calls) in [("10ms", 1), ("5s", 2)] {
        let mut world = World::at("08:59:59");
        world.attempts_take(answer_takes);
        put(&mut world, "every = '1m'");
        world.until("09:00:01");
        world.kill(&caller(&world));
        world.until("09:01:10");
        assert_eq!(world.executions_of("j").len(), calls);
        assert_eq!(call_back(&mut world, 0, true), Ok(true));
    }
}

#[test]
fn a_call_that_gets_no_answer_fails_after_a_minute_and_not_after_a_day() {
    let mut world = called("", "1h");
    world.until("09:01:10");
    assert_eq!(world.history("j"), ["09:00:00 Failed(Timeout)"]);
}

#[test]
fn a_result_that_cannot_be_used_or_an_earlier_clusters_callback_changes_nothing() {
    let mut world = called("", "10ms");
    world.put("child", "after = ['j']; shards_from = 'j'");
    let refusal = call_back(&mut world, 0, true).unwrap_err().to_string();
    assert!(refusal.contains("takes its shards"), "{refusal}");
    let better = Callback {
        result: Some(r#"["a"]"#.into()),
        ..callback(&world, 0, true)
    };
    let earlier = Callback {
        due: better.due - span("1d"),
        ..better.clone()
    };
    assert!(world.request(Request::Callback(earlier)).is_err());
    assert_eq!(
        world.request(Request::Callback(better)),
        Ok(Answer::Count(1))
    );
}

#[test]
fn a_claim_that_is_repeated_after_an_edit_is_granted_on_the_new_terms() {
    let mut world = World::at("08:59:55");
    let plain =
        table("j", "cron = '0 9 * * *'").replace("shell = 'work'", "http.url = 'http://app/'");
    world.apply_file(&plain).unwrap();
    world.wait("1s");
    world.depose(0);
    world.until("09:00:00");
    world.inject_firing("j", "09:00:00", "10:00:00");
    let first = world.inject_claim("j", 1).unwrap();

    let action = "http = { url = 'http://app/', complete = 'callback' }";
    let edited = table("j", "cron = '0 9 * * *'").replace("shell = 'work'", action);
    world.inject_request(Request::Apply(file(&edited)));
    let second = world.inject_claim("j", 1).unwrap();
    assert!(second.action.completes_by_callback());
    assert_eq!(second.fence, first.fence);

    let accepted = Outcome {
        verdict: Verdict::Succeeded,
        code: Some(Code::Http(202)),
        elapsed: Span(1),
        tail: "".into(),
        output_bytes: 0,
        result: None,
        retry_after: None,
    };
    world.inject(CommandKind::Update(Update {
        reports: vec![(second.ticket, accepted)],
        ..world.next_update("a")
    }));
    assert_eq!(world.history("j"), ["09:00:00 Running"]);
}
