//! `quorate timer`.

use std::collections::BTreeSet;

use support::{Cli, Cluster, Receiver, eventually, now, rfc3339};

use crate::cli::has;

fn start(size: usize) -> (Cluster, Receiver) {
    let (cluster, receiver) = (Cluster::start(size), Receiver::start());
    let url = receiver.url();
    cluster.apply(&format!(
        "[[job]]\nname = 'remind'\ntimezone = 'Asia/Shanghai'\nhttp = {{ url = '{url}' }}"
    ));
    (cluster, receiver)
}

fn timer(cluster: &Cluster, verb: &str, arguments: &[&str]) -> Cli {
    cluster.cli(&[&["timer", verb, "remind"], arguments].concat())
}

#[test]
fn a_timer_is_moved_and_a_cancel_says_whether_it_had_fired() {
    let (cluster, receiver) = start(1);
    let timer = |verb, arguments: &[&str]| timer(&cluster, verb, arguments);
    let key = "tenant/../会议 #1?%41";
    timer(
        "put",
        &[
            key,
            "--at",
            "2100-01-05 09:00",
            "--version",
            "2",
            "--expires",
            "1h",
        ],
    )
    .ok();
    has(
        &timer("put", &[key, "--in", "1s", "--version", "1"]).fails(),
        &["newer version 2"],
    );
    let stored = timer("get", &[key, "--json"]).json();
    assert_eq!(
        [&stored["key"], &stored["at"]],
        [key, "2100-01-05T01:00:00Z"]
    );
    has(
        &timer("get", &[key]).ok(),
        &["Expires:  2100-01-05 10:00:00+08:00"],
    );
    has(&timer("cancel", &[key]).ok(), &["is cancelled"]);
    has(&timer("cancel", &["unknown"]).fails(), &["no timer"]);
    has(
        &timer("cancel", &[".."]).fails(),
        &["cannot be a name or a key"],
    );

    receiver.set_status(500);
    timer("put", &["now", "--in", "0s", "--payload", "hello"]).ok();
    assert_eq!(receiver.wait_for(1)[0].body, "hello");
    eventually("its run has failed", || {
        cluster.cli(&["runs", "remind"]).ok().contains("failed")
    });
    has(&timer("replay", &[]).ok(), &["Replaying 1 timer"]);
    receiver.wait_for(2);
    has(
        &timer("cancel", &["now"]).ok(),
        &["had already fired, as run"],
    );

    for key in ["a/1", "a/2", "b/1"] {
        timer("put", &[key, "--in", "1h"]).ok();
    }
    timer("cancel", &["--prefix", ""]).fails();
    has(
        &timer("cancel", &["--prefix", "a/"]).ok(),
        &["Cancelled 2 timers"],
    );
    let pending = timer("list", &["--state", "pending"]).ok();
    assert!(
        pending.lines().count() == 2 && pending.contains("b/1"),
        "{pending}"
    );
}

#[test]
fn a_spreadsheet_and_json_load_the_same_timers() {
    let (cluster, _receiver) = start(1);
    cluster.write(
        "saved.csv",
        "\u{feff}sep=;\r\nPayload;Room;KEY;At\r\n\"a;\r\nb\";7;m1;01/02/2100 9:00\r\n;;;\r\n;8;m2;25/02/2100 14:30\r\n",
    );
    let load = |options: &[&str]| timer(&cluster, "load", &[&["saved.csv"], options].concat());
    has(
        &load(&[]).fails(),
        &["saved.csv:2: unknown column \"room\"", "--ignore-column"],
    );
    let error = load(&["--ignore-column", "room"]).fails();
    has(
        &error,
        &[
            "saved.csv:3: at: \"01/02/2100 9:00\" is ambiguous",
            "saved.csv:6: ",
            "--timezone",
        ],
    );
    let settled = [
        "--ignore-column",
        "room",
        "--date-order",
        "dmy",
        "--timezone",
        "+08:00",
    ];
    has(&load(&settled).ok(), &["2 created"]);

    let (one, two) = (
        r#"{"key":"m1","at":"2100-02-01T01:00:00Z","payload":"a;\nb"}"#,
        r#"{"key":"m2","at":"2100-02-25T14:30:00+08:00"}"#,
    );
    for json in [format!("{one}\n\n{two}"), format!("[{one},\n{two}]")] {
        has(
            &timer(&cluster, "load", &["-"]).stdin(&json).ok(),
            &["0 created, 0 updated, 2 unchanged"],
        );
    }
}

#[test]
fn one_bad_row_at_the_end_keeps_all_from_being_sent() {
    let (cluster, _receiver) = start(1);
    let good =
        String::from_iter((0..6000).map(|index| format!("k{index},2100-01-01T00:00:00Z,\n")));
    cluster.write(
        "t.csv",
        format!(
            "key,at,payload\n{good}big,2100-01-01T00:00:00Z,{}\n,1h\n",
            "x".repeat(70_000)
        ),
    );
    has(
        &timer(&cluster, "load", &["t.csv"]).fails(),
        &["t.csv:6002: payload", "t.csv:6003: at"],
    );
    assert_eq!(cluster[0].list("/v1/jobs/remind/timers").len(), 0);
}

#[test]
fn loading_again_does_not_fire_a_repeated_key_again() {
    let (cluster, receiver) = start(1);
    let [old, new] = [2, 1].map(|hours| rfc3339(now() - hours * 3_600_000));
    cluster.write(
        "t.csv",
        format!("key,at,payload\na,{old},old\na,{new},new\n"),
    );
    has(
        &timer(&cluster, "load", &["t.csv", "--skip-past"]).ok(),
        &["Loaded 0 timers"],
    );
    has(
        &timer(&cluster, "load", &["t.csv"]).output().stderr,
        &["Left out 1 row", "has passed"],
    );
    assert_eq!(receiver.wait_for(1)[0].body, "new");
    has(
        &timer(&cluster, "load", &["t.csv"]).ok(),
        &["0 created, 0 updated, 1 unchanged"],
    );
}

#[test]
fn a_row_too_old_to_be_remembered_is_expired() {
    let (cluster, _receiver) = start(1);
    cluster.write("t.csv", "key,at\na,2020-01-01T00:00:00Z\n");
    let loaded = timer(&cluster, "load", &["t.csv"]).output();
    has(&loaded.stderr, &["1 timer is more than 30d ago"]);
    has(&timer(&cluster, "get", &["a"]).ok(), &["expired"]);
}

#[test]
fn a_load_of_many_batches_outlasts_the_leader() {
    let (mut cluster, _receiver) = start(3);
    // The large payloads make batches end by bytes, and the rest by count.
    let row = |index: usize| {
        format!(
            "k{index},2100-01-01T00:00:00Z,{}\n",
            "x".repeat(if index < 150 { 60_000 } else { 1 })
        )
    };
    cluster.write(
        "t.csv",
        format!(
            "key,at,payload\n{}",
            String::from_iter((0..22_000).map(row))
        ),
    );
    let leader = cluster.leader();
    let mut load = timer(&cluster, "load", &["t.csv"]).spawn();
    eventually("some are in", || {
        cluster[leader].get("/v1/jobs/remind").json["status"]["pending_timers"].as_u64() > Some(0)
    });
    cluster[leader].kill();
    let output = load.wait();
    assert!(output.stdout.contains("Loaded 22000 timers"), "{output:?}");
    let timers = cluster.any().list("/v1/jobs/remind/timers");
    assert_eq!(
        BTreeSet::from_iter(timers.iter().map(|timer| timer["key"].as_str())).len(),
        22_000
    );
}

/// Far off, so that no due time passes during a test.
const NEW_YEAR: &str = "0 0 9 1 1 ? 2099";

#[test]
fn a_recurring_timer_is_put_and_shown_in_its_own_zone() {
    let (cluster, _receiver) = start(1);
    let timer = |verb, arguments: &[&str]| timer(&cluster, verb, arguments);
    let due = "2099-01-01 09:00:00+09:00";
    let put = ["ada", "--cron", NEW_YEAR, "--timezone", "asia/tokyo"];
    has(
        &timer(
            "put",
            &[&put[..], &["--expires", "2099-06-01 00:00"]].concat(),
        )
        .ok(),
        &["recurs", due],
    );
    for shown in [timer("get", &["ada"]).ok(), timer("list", &[]).ok()] {
        has(
            &shown,
            &[due, NEW_YEAR, "Asia/Tokyo", "2099-06-01 00:00:00+09:00"],
        );
    }
    has(
        &timer("put", &[&put[..], &["--expires", "1h"]].concat()).fails(),
        &["expires: ", "not a duration"],
    );
    has(&timer("cancel", &["ada"]).ok(), &["recurs no more"]);
}

#[test]
fn recurring_timers_load_beside_others_and_loading_again_changes_nothing() {
    let (cluster, _receiver) = start(1);
    let load = |text: &str, options: &[&str]| {
        timer(&cluster, "load", &[&["-", "--skip-past"], options].concat()).stdin(text)
    };
    let due = |key| timer(&cluster, "get", &[key, "--json"]).json()["at"].take();
    let csv = format!(
        "key,cron,timezone,at\nown,{NEW_YEAR},Asia/Tokyo,\njobs,{NEW_YEAR},,\n\
         once,,+02:00,2099-01-01 09:00\n"
    );
    has(
        &load(&csv, &["--dry-run"]).ok(),
        &[NEW_YEAR, "Asia/Tokyo", "the job's"],
    );
    has(&load(&csv, &[]).ok(), &["3 created"]);
    has(&load(&csv, &[]).ok(), &["3 unchanged"]);
    assert_eq!(
        ["own", "jobs", "once"].map(due),
        [
            "2099-01-01T00:00:00Z",
            "2099-01-01T01:00:00Z",
            "2099-01-01T07:00:00Z"
        ]
    );

    let line = format!(r#"{{"key": "jobs", "cron": "{NEW_YEAR}", "dialect": "Quartz"}}"#);
    has(&load(&line, &["--timezone", "UTC"]).ok(), &["1 updated"]);
    assert_eq!(due("jobs"), "2099-01-01T09:00:00Z");
    has(
        &load("key,cron,timezone\na,0 25 * * *,\nb,@daily,Mars\n", &[]).fails(),
        &["stdin:2: cron: ", "stdin:3: timezone: "],
    );
}
