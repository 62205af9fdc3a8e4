//! Running things and looking at what happened.

use quorate_model::Span;
use support::{Cluster, Value, eventually, millis};

use crate::cli::has;

#[test]
fn a_trigger_with_the_same_key_gives_the_same_run() {
    let cluster = Cluster::start(1);
    cluster.apply("[[job]]\nname = 'settle'\nshell = ':'");
    let trigger = |key| {
        cluster
            .cli(&["trigger", "settle", "--key", key, "--json"])
            .json()["id"]
            .clone()
    };
    let first = trigger("may");
    assert_eq!(trigger("may"), first);
    assert_ne!(trigger("june"), first);
}

#[test]
fn what_a_run_took_leaves_out_the_wait_before_its_retry() {
    let cluster = Cluster::start(1);
    cluster.apply("[[job]]\nname = 'j'\nretries = 1\nbackoff = '200ms'\nshell = 'exit 1'");
    cluster.cli(&["trigger", "j", "--wait"]).fails();
    let run = cluster[0].list("/v1/jobs/j/runs").remove(0);
    let attempts = run["shards"][0]["attempts"].as_array().unwrap().iter();
    let time = |attempt: &Value, field: &str| millis(attempt[field].as_str().unwrap());
    let took: i64 = attempts
        .map(|it| time(it, "finished_at") - time(it, "started_at"))
        .sum();
    has(
        &cluster.cli(&["runs", "j"]).ok(),
        &[&format!(" {} ", Span(took as u64))],
    );
}

#[test]
fn a_child_whose_parent_gave_no_shards_says_why() {
    let cluster = Cluster::start(1);
    cluster.apply(
        "[[job]]\nname = 'list'\nshell = 'exit 1'
        [[job]]\nname = 'each'\nshell = 'true'\nafter = 'list'\nshards_from = 'list'\nwhen = 'finished'",
    );
    let at = "2024-03-04T02:00:00Z";
    cluster
        .cli(&["trigger", "list", "--at", at, "--wait"])
        .fails();
    let why = cluster.cli(&["why", "each", "--at", at]).ok();
    has(&why, &["It was skipped: its parent \"list\" failed"]);
    let by_hand = cluster.cli(&["trigger", "each", "--at", at, "--wait"]);
    has(
        &by_hand.output().stdout,
        &["did not succeed, and only a success has a result"],
    );
}

#[test]
fn a_failed_shard_is_read_and_run_again_alone() {
    let cluster = Cluster::start(1);
    let folder = cluster.folder();
    cluster.apply(&format!(
        r#"[[job]]
        name = "settle"
        shards = ["east", "west"]
        dir = {folder:?}
        shell = 'echo "$QUORATE_SHARD_PARAM $QUORATE_PAYLOAD $QUORATE_ATTEMPT"; test $QUORATE_SHARD = 0 -o -e fixed || exit 3'"#
    ));
    let first = cluster
        .cli(&["trigger", "settle", "--payload", "may", "--wait"])
        .output();
    assert_eq!(first.status.code(), Some(1));
    has(&first.stdout, &["failed (exit)", "exit 3: west may 1"]);
    let failed = cluster
        .cli(&["runs", "--state", "failed,lost", "--since", "1h"])
        .ok();
    has(&failed, &["settle", "1 of 2 shards succeeded"]);
    assert_eq!(cluster.cli(&["runs", "settle", "--until", "2h"]).ok(), "");
    let id = failed.lines().nth(1).unwrap().split(' ').next().unwrap();

    cluster.write("fixed", "");
    cluster.cli(&["rerun", id, "--shard", "1", "--wait"]).ok();
    assert_eq!(
        cluster.cli(&["logs", "settle"]).ok(),
        "==> shard 0 (east) <==\neast may 1\n==> shard 1 (west) <==\nwest may 2\n"
    );
    assert_eq!(
        cluster
            .cli(&["logs", id, "--shard", "1", "--attempt", "1"])
            .ok(),
        "west may 1\n"
    );
    assert_eq!(
        cluster.cli(&["runs", id, "--json"]).json(),
        cluster[0].get(&format!("/v1/runs/{id}")).ok()
    );
    has(
        &cluster.cli(&["release", "settle"]).ok(),
        &["Released 0 holds"],
    );
}

#[test]
fn logs_and_events_are_followed_until_a_cancel() {
    let cluster = Cluster::start(1);
    cluster.apply("[[job]]\nname = 'long'\nshell = 'echo begun; sleep 600'");
    let events = cluster.cli(&["events", "--after", "0"]).spawn();
    let id = cluster.cli(&["trigger", "long"]).ok().trim().to_owned();
    let mut logs = cluster.cli(&["logs", &id, "--follow"]).spawn();
    eventually("the first line comes while it runs", || {
        logs.stdout() == "begun\n"
    });
    assert!(logs.is_running());
    cluster.cli(&["cancel", &id]).ok();
    assert!(logs.wait().status.success());
    eventually("the event comes", || {
        events
            .stdout()
            .contains(&format!("long: run {id} cancelled"))
    });
    has(
        &events.stdout(),
        &["n1 is the leader", "long: created by admin", "started"],
    );
}

#[test]
fn what_a_job_prints_cannot_steer_the_terminal() {
    let cluster = Cluster::start(1);
    cluster.apply("[[job]]\nname = 'echo'\nshell = 'printf %s \"$QUORATE_PAYLOAD\"'");
    let payload = "\u{1b}]0;title\u{7}\u{9b}2J";
    let shown = cluster
        .cli(&["trigger", "echo", "--payload", payload, "--wait"])
        .ok();
    has(&shown, &[r"\u{1b}]0;title\u{7}\u{9b}2J"]);
    let json = cluster.cli(&["runs", "echo", "--json"]).ok();
    let error = cluster.cli(&["jobs", payload]).fails();
    for text in [shown, json, error] {
        assert!(!text.contains(['\u{1b}', '\u{7}', '\u{9b}']), "{text:?}");
    }
    assert_eq!(
        cluster.cli(&["logs", "echo"]).ok(),
        payload,
        "a pipe gets the exact bytes"
    );
}

#[test]
fn backfill_and_why_read_times_in_the_zone_of_the_job() {
    let cluster = Cluster::start(1);
    cluster.apply(
        "[[job]]\nname = 'settle'\ncron = '0 2 * * *'\ntimezone = 'Asia/Shanghai'\nshell = 'true'",
    );
    let backfill = |options: &[&str]| cluster.cli(&[&["backfill", "settle"], options].concat());
    let why = |at| cluster.cli(&["why", "settle", "--at", at]).ok();
    let days = ["--from", "2024-03-04", "--through", "2024-03-06"];
    let preview = backfill(&[&days[..], &["--dry-run"]].concat()).ok();
    has(
        &preview,
        &[
            "2024-03-04 02:00:00+08:00",
            "2024-03-06 02:00:00+08:00",
            "3 due times would be",
        ],
    );
    has(&why("2024-03-05 02:00"), &["not_created"]);

    backfill(&["--at", "2024-03-05 02:00"]).ok();
    eventually("it has run", || {
        why("2024-03-05 02:00").contains("succeeded")
    });
    let rest = backfill(&days).output();
    has(&rest.stdout, &["Queued 2 due times"]);
    has(
        &rest.stderr,
        &["left out 1 due time that already ran", "--again"],
    );
    has(
        &backfill(&["--at", "2024-03-05 03:00"]).fails(),
        &["no due time"],
    );
    has(
        &backfill(&["--at", "03/05/2024"]).fails(),
        &["day or the month"],
    );
    has(&why("2100-01-01 02:00"), &["not_due_yet"]);
    has(&backfill(&["--cancel"]).ok(), &["Dropped"]);
}
