//! Timers: moving, cancelling, pacing, expiring and replaying.

use std::collections::BTreeSet;

use quorate_engine::{Answer, JobRequest, Refusal, Request};
use quorate_model::{Profile, Reason, Span, Time, Timer, TimerState, Verdict};
use simulation::{World, at, node, span, timer};

fn reminders(fields: &str) -> World {
    let mut world = World::at("08:59:50");
    world.put("j", fields);
    world
}

/// Gives the counts of created, updated and unchanged.
pub(crate) fn put(world: &mut World, timers: impl IntoIterator<Item = Timer>) -> [u64; 3] {
    match world.job_request("j", JobRequest::PutTimers(timers.into_iter().collect())) {
        Answer::Timers {
            created,
            updated,
            unchanged,
            ..
        } => [created, updated, unchanged],
        other => panic!("{other:?}"),
    }
}

fn put_many(world: &mut World, count: usize, time: &str) {
    world.check_invariants = false;
    put(
        world,
        (0..count).map(|number| timer(&format!("t{number}"), at(time))),
    );
}

fn cancel(world: &mut World, key: &str, version: Option<u64>) -> TimerState {
    match world.job_request(
        "j",
        JobRequest::CancelTimer {
            key: key.into(),
            version,
        },
    ) {
        Answer::Timer(view) => view.state,
        other => panic!("{other:?}"),
    }
}

fn state_of(world: &World, key: &str) -> TimerState {
    world.timer("j", key).unwrap().state
}

fn fired(world: &World) -> Vec<&str> {
    world
        .executions_of("j")
        .iter()
        .map(|execution| &*execution.grant.timer.as_ref().unwrap().0)
        .collect()
}

#[test]
fn a_moved_timer_runs_only_at_its_new_time_and_leaks_nothing() {
    let mut world = reminders("");
    assert_eq!(put(&mut world, [timer("m", at("09:00:00"))]), [1, 0, 0]);
    let rows = world.state.store().rows().count();
    for second in 1..=20 {
        assert_eq!(
            put(
                &mut world,
                [timer("m", at("09:00:00") + Span::seconds(second))]
            ),
            [0, 1, 0]
        );
    }
    assert_eq!(world.state.store().rows().count(), rows);
    world.until("09:01:00");
    assert_eq!(world.started("j"), ["09:00:20"]);
    assert!(world.executions[0].started - at("09:00:20") < span("20ms"));
}

#[test]
fn the_same_key_and_time_change_nothing_before_or_after_firing() {
    let mut world = reminders("");
    put(&mut world, [timer("m", at("09:00:00"))]);
    assert_eq!(put(&mut world, [timer("m", at("09:00:00"))]), [0, 0, 1]);
    world.until("09:00:05");
    world.reload();
    assert_eq!(put(&mut world, [timer("m", at("09:00:00"))]), [0, 0, 1]);
    assert_eq!(put(&mut world, [timer("m", at("09:00:01"))]), [0, 1, 0]);
    world.wait("1s");
    assert_eq!(world.started("j"), ["09:00:00", "09:00:01"]);
}

#[test]
fn an_older_version_undoes_neither_a_move_nor_a_cancel() {
    let mut world = reminders("");
    let version = |time, version| [Timer::new("m", "hello", at(time), None, version)];
    put(&mut world, version("09:00:20", 2));
    assert_eq!(put(&mut world, version("09:00:10", 1)), [0, 0, 1]);
    assert_eq!(cancel(&mut world, "m", Some(1)), TimerState::Pending);
    assert_eq!(cancel(&mut world, "m", Some(4)), TimerState::Cancelled);
    assert_eq!(put(&mut world, version("09:00:30", 3)), [0, 0, 1]);
    assert_eq!(put(&mut world, version("09:00:20", 5)), [0, 1, 0]);
    world.until("09:01:00");
    assert_eq!(world.started("j"), ["09:00:20"]);
    let grant = &world.executions[0].grant;
    assert_eq!(
        (grant.timer.clone(), grant.payload.as_deref()),
        (Some(("m".into(), 5)), Some("hello"))
    );
}

#[test]
fn a_cancel_says_truly_whether_it_won_at_every_moment() {
    let mut outcomes = BTreeSet::new();
    for moment in -3..20 {
        let mut world = reminders("");
        put(&mut world, [timer("m", at("09:00:00"))]);
        world.run_until(Time(at("09:00:00").0 + moment));
        let told = cancel(&mut world, "m", None);
        world.wait("2s");
        assert_eq!(
            world.executions.len(),
            usize::from(told == TimerState::Fired),
            "at {moment} ms"
        );
        assert_eq!(cancel(&mut world, "m", None), told);
        outcomes.insert(format!("{told:?}"));
    }
    assert_eq!(
        outcomes,
        ["Cancelled".to_owned(), "Fired".to_owned()].into()
    );
    let unknown = reminders("").try_job_request(
        "j",
        JobRequest::CancelTimer {
            key: "other".into(),
            version: None,
        },
    );
    assert!(matches!(unknown, Err(Refusal::NotFound(_))));
}

#[test]
fn a_past_timer_fires_now_unless_it_has_expired() {
    let mut world = reminders("missed = 'skip'");
    put(
        &mut world,
        [
            timer("now", at("07:00:00")),
            Timer::new("stale", "", at("07:00:00"), Some(at("08:00:00")), 0),
        ],
    );
    world.wait("1s");
    assert_eq!(
        (fired(&world), state_of(&world, "stale")),
        (vec!["now"], TimerState::Expired)
    );
    assert_eq!(
        world.history("j"),
        ["07:00:00 Succeeded", "07:00:00 Skipped(Expired)"]
    );
}

#[test]
fn timers_wait_for_a_paused_job_and_survive_an_edit_but_not_a_delete() {
    let mut world = reminders("paused = true");
    put(
        &mut world,
        [timer("m", at("09:00:00")), timer("later", at("09:06:00"))],
    );
    world.until("09:05:00");
    assert_eq!(state_of(&world, "m"), TimerState::Pending);
    world.put("j", "retries = 2; paused = false");
    world.wait("1s");
    world.job_request("j", JobRequest::Delete(Default::default()));
    world.put("j", "");
    world.until("09:07:00");
    assert_eq!(fired(&world), ["m"]);
}

#[test]
fn concurrency_caps_what_runs_at_once() {
    let mut world = reminders("concurrency = 5");
    world.attempts_take("1s");
    put_many(&mut world, 12, "09:00:00");
    let counts = ["09:00:00.5", "09:00:01.5", "09:00:02.5"].map(|time| {
        world.until(time);
        world.executions.len()
    });
    assert_eq!(counts, [5, 10, 12]);
}

#[test]
fn rate_is_never_passed_in_any_second_and_is_nearly_reached() {
    for rate in [1, 3, 25, 200] {
        let mut world = reminders(&format!("rate = {rate}"));
        put_many(&mut world, rate * 5, "09:00:00");
        world.until("09:00:02.3");
        world.elect();
        world.until("09:00:05.9");
        assert_eq!(world.executions.len(), rate * 5, "rate {rate}");
        let mut starts: Vec<Time> = world.runs("j").filter_map(|run| run.started_at()).collect();
        starts.sort();
        assert!(
            starts
                .windows(rate + 1)
                .all(|window| window[rate] - window[0] >= span("1s")),
            "rate {rate}"
        );
    }
}

#[test]
fn a_burst_of_slow_timers_does_not_delay_a_scheduled_job() {
    let mut world = reminders("concurrency = 1000");
    ["a", "b", "c"]
        .iter()
        .for_each(|name| world.start_with(name, Profile { slots: 8, ..node() }));
    world.behaviour = Box::new(|grant| {
        (
            if grant.timer.is_some() {
                span("3s")
            } else {
                Span(10)
            },
            Verdict::Succeeded,
        )
    });
    world.put("cron", "every = '1s'; shards = 3");
    put_many(&mut world, 2000, "09:00:00");
    world.until("09:00:10.5");
    assert_eq!(world.executions_of("j").len(), 4 * 18);
    assert!(
        world
            .executions_of("cron")
            .iter()
            .all(|execution| execution.started - execution.grant.due < span("20ms"))
    );
}

#[test]
fn a_burst_across_an_outage_runs_each_once() {
    let mut world = reminders("");
    put_many(&mut world, 3000, "09:00:00");
    put(&mut world, [timer("t1", at("09:00:30"))]);
    assert_eq!(
        world.job_request(
            "j",
            JobRequest::CancelTimers {
                prefix: "t2".into(),
                after: None
            }
        ),
        Answer::Progress {
            count: 1111,
            resume: None
        }
    );
    world.outage_until(at("09:00:20"));
    world.wait("60ms");
    world.depose(1);
    world.elect();
    world.until("09:00:29");
    let keys: BTreeSet<&str> = fired(&world).into_iter().collect();
    assert_eq!((keys.len(), world.executions.len()), (1888, 1888));
    assert!(!keys.contains("t1") && !keys.iter().any(|key| key.starts_with("t2")));
    world.until("09:00:31");
    assert_eq!(fired(&world).last(), Some(&"t1"));
}

#[test]
fn timers_that_wait_to_retry_leave_room_then_expire_or_are_replayed() {
    let mut world = reminders("concurrency = 2; retries = 1; backoff = '10s'");
    world.behaviour = Box::new(|_| (Span(10), Verdict::Failed(Reason::HttpStatus)));
    let started = Timer::new("started", "", at("09:00:00"), Some(at("09:00:05")), 0);
    put(
        &mut world,
        ["a", "b", "moved", "other"]
            .map(|key| timer(key, at("09:00:00")))
            .into_iter()
            .chain([started]),
    );
    world.until("09:00:01");
    assert_eq!(world.executions.len(), 5);
    world.reload();
    world.until("09:00:20");
    assert_eq!(
        world
            .history("j")
            .iter()
            .filter(|line| line.ends_with("Failed(HttpStatus)"))
            .count(),
        4
    );
    assert_eq!(world.history("j")[4], "09:00:00 Failed(Expired)");
    put(&mut world, [timer("moved", at("10:00:00"))]);
    world.attempts_take("10ms");
    world.executions.clear();
    let mut replay = |prefix: &str| {
        world.job_request(
            "j",
            JobRequest::ReplayTimers {
                prefix: prefix.into(),
                before: None,
            },
        )
    };
    assert_eq!(
        replay("o"),
        Answer::Replayed {
            count: 1,
            resume: None
        }
    );
    assert_eq!(
        replay(""),
        Answer::Replayed {
            count: 2,
            resume: None
        }
    );
    world.wait("1s");
    assert_eq!(
        fired(&world).into_iter().collect::<BTreeSet<_>>(),
        ["a", "b", "other"].into()
    );
    assert!(
        world
            .executions
            .iter()
            .all(|execution| execution.grant.ticket.attempt == 3)
    );
}

#[test]
fn moving_or_cancelling_a_fired_timer_stops_its_retries_and_its_replay() {
    let mut world = reminders("retries = 1; backoff = '10s'");
    world.behaviour = Box::new(|_| (Span(10), Verdict::Failed(Reason::HttpStatus)));
    put(
        &mut world,
        ["moved", "cancelled", "failed"].map(|key| timer(key, at("09:00:00"))),
    );
    world.until("09:00:01");
    put(&mut world, [timer("moved", at("10:00:00"))]);
    assert_eq!(cancel(&mut world, "cancelled", None), TimerState::Fired);
    assert_eq!(
        world
            .history("j")
            .iter()
            .filter(|line| line.ends_with("Cancelled(TimerChanged)"))
            .count(),
        2
    );
    world.until("09:00:20");
    cancel(&mut world, "failed", None);
    world.job_request(
        "j",
        JobRequest::ReplayTimers {
            prefix: "".into(),
            before: None,
        },
    );
    world.wait("20s");
    assert_eq!(world.executions.len(), 4);
}

#[test]
fn listing_pages_by_key_within_a_prefix() {
    let mut world = reminders("");
    put(
        &mut world,
        ["a/1", "b/1", "b/2", "b/3", "c/1"].map(|key| timer(key, at("10:00:00"))),
    );
    let list = |after| {
        world
            .job("j")
            .timers()
            .list(world.state.store(), "b/", after, world.time)
            .map(|view| view.timer.key().to_owned())
            .collect::<Vec<_>>()
    };
    assert_eq!(list(None), ["b/1", "b/2", "b/3"]);
    assert_eq!(list(Some("a")), list(None));
    assert_eq!(list(Some("b/2")), ["b/3"]);
}

#[test]
fn a_second_cancel_also_stands_against_older_versions() {
    let mut world = reminders("");
    let version = |version| [Timer::new("m", "", at("09:00:00"), None, version)];
    put(&mut world, version(1));
    cancel(&mut world, "m", Some(2));
    cancel(&mut world, "m", Some(4));
    assert_eq!(put(&mut world, version(3)), [0, 0, 1]);
}

#[test]
fn a_repair_recalls_retries_from_the_future_and_leaves_a_delay_alone() {
    let mut world = reminders("retries = 1; backoff = '10s'");
    world.behaviour = Box::new(|_| (Span(10), Verdict::Failed(Reason::Exit)));
    world.skew = span("20d").0 as i64;
    world.elect();
    put(&mut world, [timer("m", at("09:00:00"))]);
    world.wait("1s");
    world.skew = 0;
    world.elect();
    world.put("delayed", "delay = '30s'");
    world.wait("20s");
    world.request(Request::RepairCursors).unwrap();
    world.wait("11s");
    assert_eq!(
        (fired(&world).len(), world.started("delayed").len()),
        (2, 1)
    );
}

#[test]
fn the_children_of_timers_that_share_an_instant_have_keys_of_their_own() {
    let mut world = reminders("");
    world.put("child", "after = ['j']");
    put_many(&mut world, 3, "09:00:00");
    world.until("09:00:01");
    let keys = world
        .executions_of("child")
        .into_iter()
        .map(|execution| execution.grant.idempotency_key());
    assert_eq!(keys.collect::<BTreeSet<_>>().len(), 3);
}

#[test]
fn a_worker_cannot_claim_a_timer_that_it_was_not_offered() {
    use quorate_model::{RunId, Ticket};
    use quorate_planner::Planner;
    use quorate_protocol::Update;
    let mut world = World::at("09:00:00");
    world.put("remind", "placement = 'oldest'");
    let run = RunId {
        job: world.job("remind").id(),
        number: 1,
    };
    let ticket = Ticket {
        run,
        shard: 0,
        attempt: 1,
    };
    let mut update = Update {
        claims: vec![ticket],
        ..world.next_update("c")
    };
    Planner::<()>::new(world.now()).update_arrived(&world.state, &mut update, world.now());
    assert_eq!((update.claims, update.disowned), (vec![], vec![ticket]));
}

#[test]
fn a_burst_is_dealt_evenly_and_in_few_commits() {
    let mut world = World::at("09:00:00");
    world.check_invariants = false;
    world.attempts_take("2ms");
    world.put("remind", "");
    let timers = (0..20_000).map(|number| timer(&number.to_string(), at("09:00:05")));
    world.job_request("remind", JobRequest::PutTimers(timers.collect()));
    world.applied = Some(Vec::new());
    world.until("09:00:20");
    assert_eq!(world.executions.len(), 20_000);
    for worker in ["a", "b", "c"] {
        let own = world
            .executions
            .iter()
            .filter(|each| &*each.worker == worker);
        let share = own.count();
        assert!((6000..7400).contains(&share), "{worker}: {share}");
    }
    let commits = world.applied.unwrap().len();
    assert!(commits < 20_000 / 35, "{commits}");
}

#[test]
fn the_run_of_a_cancelled_timer_cannot_be_run_again_even_if_it_never_started() {
    let mut world = reminders("");
    put(&mut world, [timer("k", at("09:00:00"))]);
    for worker in ["a", "b", "c"] {
        world.kill(worker);
    }
    world.until("09:00:01");
    let run = world.last_run("j");
    world.request(Request::Cancel(run)).unwrap();
    cancel(&mut world, "k", None);
    assert!(!world.run(run).has_started());
    let answer = world.request(Request::Rerun { run, shard: None });
    assert!(
        matches!(&answer, Err(Refusal::Conflict(why)) if why.contains("moved or cancelled")),
        "{answer:?}"
    );
}
