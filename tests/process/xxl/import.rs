//! `quorate import xxl-job`, and the move from XXL-JOB as its page describes it.

use std::collections::BTreeMap;

use support::{Cli, Value, eventually, millis, rfc3339};

use crate::xxl::Admin;

const DUMP: &str = include_str!("../../../crates/import/tests/import/data/xxl/dump.sql");

#[test]
fn a_wrong_zone_fails_and_shows_the_right_one_unless_told_to_go_on() {
    let folder = tempfile::tempdir().unwrap();
    let run = |more: &[&str]| {
        let arguments = [&["import", "xxl-job", "-", "--timezone", "UTC"], more].concat();
        Cli::new(folder.path(), &arguments).stdin(DUMP).output()
    };
    let refused = run(&[]);
    assert_eq!((refused.status.code(), &*refused.stdout), (Some(1), ""));
    for words in [
        "stdin:26: WRONG ZONE",
        "all agree at UTC+08:00",
        "For job 1,",
        "--ignore-next-times",
    ] {
        assert!(refused.stderr.contains(words), "{}", refused.stderr);
    }
    let forced = run(&["--ignore-next-times"]);
    assert!(forced.status.success() && forced.stdout.contains("[[job]]"));
    let remarks = forced.stderr;
    assert!(
        remarks.contains("1 of 1 running cron jobs disagree"),
        "{remarks}"
    );
    assert!(remarks.contains("all agree at UTC+08:00"), "{remarks}");
    assert!(remarks.contains("26: note: job 1: WRONG TIME"), "{remarks}");
}

/// 200 jobs of two apps, each due every 20 s at a second of its own. Each tenth is stopped.
fn large_dump(now: i64) -> String {
    let row = |id: i64| {
        let (second, running) = (id % 20, i64::from(id % 10 != 0));
        let next = (now / 20_000 + 1) * 20_000 + second * 1000;
        format!(
            "({id},{},'任务 {id}',NULL,NULL,'','','CRON','{second}/20 * * * * ?','DO_NOTHING','ROUND',\
             'ok','','DISCARD_LATER',0,0,'BEAN','','',NULL,'',{running},0,{})",
            1 + (id - 1) / 50 % 2,
            next * running,
        )
    };
    let rows = Vec::from_iter((1..=200).map(row)).join(",\n");
    format!(
        "INSERT INTO `xxl_job_group` VALUES (1,'app','a',0,NULL,NULL),(2,'later','b',0,NULL,NULL);\n\
         INSERT INTO `xxl_job_info` VALUES {rows};"
    )
}

#[test]
fn an_app_moves_over_with_no_time_doubled_or_dropped() {
    let admin = Admin::start(3);
    admin.write("dump.sql", large_dump(support::now()));
    let command = [
        "import",
        "xxl-job",
        "dump.sql",
        "--timezone",
        "Asia/Shanghai",
    ];
    let imported = admin.cli(&command).output();
    assert!(
        imported.stderr.contains("all 180 running cron jobs agree"),
        "{imported:?}"
    );
    admin.apply(&imported.stdout);
    let running = || {
        let jobs = admin.any().list("/v1/jobs");
        assert_eq!(jobs.len(), 200);
        jobs.iter().filter(|job| job["paused"] == false).count()
    };
    assert_eq!(running(), 0);
    assert!(
        admin
            .cli(&["jobs", "任务 1", "--next", "2"])
            .ok()
            .contains("1+08:00")
    );

    // The old admin was stopped for longer than `grace`.
    let from = support::now() / 1000 * 1000 - 40_000;
    let executor = admin.executor("app");
    admin
        .cli(&["resume", "--group", "app", "--from", &rfc3339(from)])
        .ok();
    assert_eq!(running(), 90);
    admin.apply(&imported.stdout);
    assert_eq!(running(), 90, "applying the file again pauses nothing");

    let moved = |id: &i64| id % 10 != 0 && (id - 1) / 50 % 2 == 0;
    let due = |id: i64| {
        let seconds = (from..from + 40_000).step_by(1000);
        seconds
            .filter(move |time| time / 1000 % 20 == id % 20)
            .map(move |time| ((id, time), 1))
    };
    let owed = BTreeMap::from_iter((1..=200).filter(moved).flat_map(due));
    let sent = || {
        let mut counts = BTreeMap::new();
        for run in executor.got("run") {
            let key = (
                run["jobId"].as_i64().unwrap(),
                run["logDateTime"].as_i64().unwrap(),
            );
            *counts.entry(key).or_insert(0) += 1;
        }
        counts.retain(|(_, time), _| *time < from + 40_000);
        counts
    };
    let succeeded = |run: &&Value| {
        run["state"] == "succeeded" && millis(run["scheduled_at"].as_str().unwrap()) < from + 40_000
    };
    eventually("the gap has been made up", || {
        admin
            .any()
            .list("/v1/runs")
            .iter()
            .filter(succeeded)
            .count()
            >= owed.len()
    });
    admin.cli(&["pause", "--group", "app"]).ok();
    assert_eq!((running(), owed.len()), (0, 180));
    assert_eq!(sent(), owed);
}

#[test]
fn a_group_resumes_its_children_before_their_parents() {
    let admin = Admin::start(1);
    let jobs = [("a", "every = '1h'"), ("b", "after = 'a'")];
    admin.apply(&String::from_iter(jobs.map(|(name, trigger)| {
        crate::xxl::job(name, "ok", &format!("{trigger}\npaused = true"))
    })));
    let said = admin.cli(&["resume", "--group", "app"]).ok();
    assert!(said.starts_with("Resumed b.\nResumed a"), "{said}");
    let refusal = admin.cli(&["pause", "--group", "ap"]).fails();
    assert!(refusal.contains("no job"), "{refusal}");
}
