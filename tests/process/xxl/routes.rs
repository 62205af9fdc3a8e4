//! Which executor gets a run.

use std::collections::BTreeSet;

use support::json;

use crate::xxl::executor::{Executor, Version};
use crate::xxl::{Admin, attempt, job, verdict};

/// Three, in the order of their addresses, once the leader has heard each answer.
fn executors(admin: &Admin) -> Vec<Executor> {
    let mut executors = Vec::from_iter((0..3).map(|_| admin.executor("app")));
    executors.sort_by_key(Executor::address);
    admin.apply(&job("all", "ok", "placement = 'every'\nxxl = { id = 999 }"));
    assert_eq!(verdict(&admin.run("all")), ("succeeded", ""));
    executors
}

/// The index of the executor of each of some runs in a row.
fn picks(admin: &Admin, executors: &[Executor], xxl: &str, count: usize) -> Vec<usize> {
    admin.apply(&job("j", "ok", &format!("xxl = {{ {xxl} }}")));
    let pick = |_| {
        let run = admin.run("j");
        assert_eq!(verdict(&run), ("succeeded", ""));
        let ran = |executor: &Executor| attempt(&run)["worker"] == executor.name();
        executors.iter().position(ran).unwrap()
    };
    (0..count).map(pick).collect()
}

#[test]
fn each_route_picks_the_executors_that_it_should() {
    let admin = Admin::start(1);
    let mut executors = executors(&admin);
    for (index, executor) in executors.iter().enumerate() {
        let sent = executor.await_run(1);
        let shard = [
            &sent["broadcastIndex"],
            &sent["broadcastTotal"],
            &sent["executorParams"],
        ];
        assert_eq!(shard, [&json!(index), &json!(3), &json!("")]);
    }
    let by = |route: &str, count| {
        picks(
            &admin,
            &executors,
            &format!("id = 5, route = '{route}'"),
            count,
        )
    };
    assert_eq!(by("first", 3), [0; 3]);
    assert_eq!(by("failover", 3), [0; 3]);
    assert_eq!(by("last", 3), [2; 3]);
    for route in ["round", "least-frequently-used", "least-recently-used"] {
        let picks = by(route, 6);
        assert!(
            picks.is_sorted_by(|one, next| (one + 1) % 3 == *next),
            "{route}: {picks:?}"
        );
    }
    let random = by("random", 20);
    assert_eq!(BTreeSet::from_iter(&random).len(), 3);
    assert!(!random.is_sorted_by(|one, next| (one + 1) % 3 == *next));

    let hash = |text: String| u32::from_le_bytes(md5::compute(text).0[..4].try_into().unwrap());
    for id in 1..=8 {
        let distance = |executor: &Executor| {
            let point = |point| hash(format!("SHARD-{}-NODE-{point}", executor.address()));
            (0..100)
                .map(|each| point(each).wrapping_sub(hash(id.to_string())))
                .min()
        };
        let nearest = (0..3)
            .min_by_key(|index| distance(&executors[*index]))
            .unwrap();
        let xxl = format!("id = {id}, route = 'consistent-hash'");
        assert_eq!(picks(&admin, &executors, &xxl, 2), [nearest; 2]);
    }

    // Before any `/beat` has failed: the `/run` is refused a connection, and the shard moves.
    executors[0].crash();
    assert_eq!(picks(&admin, &executors, "route = 'failover'", 2), [1; 2]);
    executors[0].listen();
    admin.wait_until(&executors[0], "up");
    support::eventually("the first is used again", || {
        picks(&admin, &executors, "route = 'failover'", 1) == [0]
    });
}

#[test]
fn busyover_takes_the_first_that_is_not_running_the_job() {
    let admin = Admin::start(1);
    let executors = executors(&admin);
    admin.apply(&job(
        "j",
        "wait",
        "overlap = 'allow'\nxxl = { route = 'busyover' }",
    ));
    let sent = Vec::from_iter(executors.iter().map(|executor| {
        admin.trigger("j");
        executor.await_run(2)
    }));
    let fourth = admin.trigger("j");
    executors[1].finish(&sent[1], 200);
    executors[1].finish(&executors[1].await_run(3), 200);
    assert_eq!(verdict(&admin.ended(&fourth)), ("succeeded", ""));
}

#[test]
fn shards_on_one_executor_go_one_at_a_time() {
    let admin = Admin::start(1);
    let executor = admin.executor("app");
    admin.apply(&job("j", "wait", "shards = ['a', 'b', 'c']"));
    let id = admin.trigger("j");
    for (index, param) in ["a", "b", "c"].into_iter().enumerate() {
        let sent = executor.await_run(index + 1);
        let asked = executor.got("idleBeat").len();
        support::eventually("some time passes", || {
            executor.got("idleBeat").len() > asked
        });
        assert_eq!(executor.got("run").len(), index + 1);
        assert_eq!(
            (&sent["broadcastIndex"], &sent["executorParams"]),
            (&json!(index), &json!(param))
        );
        executor.finish(&sent, 200);
    }
    assert_eq!(verdict(&admin.ended(&id)), ("succeeded", ""));
}

#[test]
fn a_fixed_list_needs_no_registration_and_keeps_others_out() {
    let admin = Admin::start(1);
    let listed = Executor::start("app", Version::V2_4, admin.url(0));
    let executors = [admin.executor("app"), listed];
    let xxl = format!(
        "route = 'round', addresses = ['{}']",
        executors[1].address().trim_end_matches('/')
    );
    assert_eq!(picks(&admin, &executors, &xxl, 4), [1; 4]);
}

#[test]
fn one_executor_takes_a_burst_of_thousands_and_each_run_once() {
    const JOBS: usize = 2500;
    let admin = Admin::start(1);
    let executor = admin.executor("app");
    let jobs = (0..JOBS).map(|number| job(&format!("j{number}"), "wait", "every = '1s'\nxxl = {}"));
    admin.apply(&String::from_iter(jobs));
    executor.await_run(JOBS);
    let runs = executor.got("run");
    let ids = BTreeSet::from_iter(runs.iter().map(|run| run["jobId"].as_u64()));
    assert_eq!((runs.len(), ids.len()), (JOBS, JOBS));
}
