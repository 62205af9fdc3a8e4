//! Elections, restarts and answers that go missing. No attempt is sent twice, and none stays stuck.

use support::eventually;

use crate::xxl::{Admin, attempt, job, verdict};

#[test]
fn an_election_loses_neither_a_registration_nor_a_callback() {
    let mut admin = Admin::start(3);
    let executor = admin.executor("app");
    admin.apply(&(job("long", "wait", "xxl = {}") + &job("short", "ok", "")));
    let id = admin.trigger("long");
    let sent = executor.await_run(1);

    let (leader, follower) = (admin.leader(), admin.follower());
    executor.use_admin(admin.url(follower));
    admin[leader].kill();
    assert_eq!(executor.finish(&sent, 200)["code"], 200);
    let run = admin.any().get(&format!("/v1/runs/{id}")).ok();
    assert_eq!(
        verdict(&run),
        ("succeeded", ""),
        "it was committed before it was answered"
    );

    assert_eq!(executor.finish(&sent, 500)["code"], 200);
    assert_eq!(verdict(&admin.run("short")), ("succeeded", ""));
    assert_eq!(verdict(&admin.ended(&id)), ("succeeded", ""));
    assert_eq!(executor.got("run").len(), 2);
}

#[test]
fn a_new_leader_watches_and_kills_what_the_last_one_started() {
    let mut admin = Admin::start(3);
    let executor = admin.executor("app");
    admin.apply(&job("long", "wait", "xxl = {}"));
    let id = admin.trigger("long");
    executor.await_run(1);
    let (leader, follower) = (admin.leader(), admin.follower());
    executor.use_admin(admin.url(follower));
    admin[leader].kill();
    admin.leader();
    admin.cli(&["cancel", &id]).ok();
    assert_eq!(verdict(&admin.ended(&id)), ("cancelled", "by_hand"));
    assert_eq!(executor.got("run").len(), 1);
}

#[test]
fn a_run_in_doubt_is_not_sent_again_and_its_callback_counts() {
    let admin = Admin::start(1);
    let executor = admin.executor("app");
    admin.apply(&job("j", "drop", "retries = 3"));
    let id = admin.trigger("j");
    let sent = executor.await_run(1);
    eventually("it is watched", || executor.got("idleBeat").len() >= 2);
    executor.finish(&sent, 200);
    assert_eq!(verdict(&admin.ended(&id)), ("succeeded", ""));
    assert_eq!(executor.got("run").len(), 1);
}

#[test]
fn an_attempt_that_its_executor_forgot_is_lost_and_only_failover_repeats_it() {
    let admin = Admin::start(1);
    let executor = admin.executor("app");
    admin.apply(&job("j", "forget", "lease = '2s'\nretries = 3"));
    assert_eq!(verdict(&admin.run("j")), ("lost", "worker_lost"));
    assert_eq!(executor.got("run").len(), 1);

    admin.apply(&job("j", "forget", "lease = '2s'\nfailover = true"));
    admin.trigger("j");
    assert_ne!(
        executor.await_run(2)["logId"],
        executor.await_run(3)["logId"]
    );
}

#[test]
fn a_dead_executors_attempt_is_lost_and_its_restart_frees_the_job() {
    let admin = Admin::start(1);
    let mut executor = admin.executor("app");
    admin.apply(&job("j", "wait", "lease = '3s'"));
    let id = admin.trigger("j");
    executor.await_run(1);
    executor.crash();
    assert_eq!(verdict(&admin.ended(&id)), ("lost", "worker_lost"));
    admin.wait_until(&executor, "down");

    let next = admin.trigger("j");
    executor.listen();
    executor.finish(&executor.await_run(2), 200);
    assert_eq!(verdict(&admin.ended(&next)), ("succeeded", ""));
}

#[test]
fn an_executor_that_leaves_finishes_its_attempt_and_gets_no_more_until_it_is_back() {
    let admin = Admin::start(1);
    let (leaving, staying) = (admin.executor("app"), admin.executor("other"));
    admin.apply(&(job("long", "wait", "") + &job("short", "ok", "")));
    let long = admin.trigger("long");
    let sent = leaving.await_run(1);
    leaving.tell("registryRemove");
    admin.wait_until(&leaving, "draining");
    let short = admin.trigger("short");
    leaving.finish(&sent, 200);
    assert_eq!(verdict(&admin.ended(&long)), ("succeeded", ""));
    admin.wait_until(&leaving, "down");
    assert_eq!((leaving.got("run").len(), staying.got("run").len()), (1, 0));

    leaving.register();
    assert_eq!(attempt(&admin.ended(&short))["worker"], leaving.name());
}
