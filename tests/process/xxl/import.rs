//! The importer, and the move as its page describes it.

use std::collections::BTreeMap;

use quorate_api::document::{JobDoc, JobFile, Problem};
use quorate_import::{Imported, Settings, xxl};
use support::{Cli, Value, eventually, json, millis, rfc3339};

use crate::xxl::Admin;

const DUMP: &str = include_str!("data/dump.sql");
const COLUMNS: &str = "id,job_group,job_desc,schedule_type,schedule_conf,executor_route_strategy,\
    executor_handler,executor_param,glue_type,glue_source,child_jobid,trigger_status";

fn import(text: &str, zone: &str) -> Result<Imported, Problem> {
    let settings = Settings {
        timezone: Some(zone.to_owned()),
        ..Settings::default()
    };
    xxl::import(text, &settings)
}

fn jobs(text: &str) -> Vec<JobDoc> {
    let imported = import(text, "Asia/Shanghai").unwrap();
    assert_eq!(imported.errors, [], "{text}");
    imported.jobs
}

fn lines(problems: &[Problem]) -> String {
    let line = |each: &Problem| format!("{}: {}\n", each.line.unwrap_or(0), each.message);
    problems.iter().map(line).collect()
}

#[test]
fn a_dump_becomes_this_file_and_these_remarks() {
    let imported = import(DUMP, "Asia/Shanghai").unwrap();
    let file = JobFile::new(imported.jobs.clone(), Vec::new()).to_toml();
    assert_eq!(file, include_str!("data/jobs.toml"));
    assert_eq!(lines(&imported.remarks), include_str!("data/remarks.txt"));
    assert_eq!(
        JobFile::parse(&file, "jobs.toml").unwrap().jobs,
        imported.jobs
    );
    let saved_on_windows = format!("\u{feff}\r\n{}", DUMP.replace('\n', "\r\n"));
    assert_eq!(jobs(&saved_on_windows), imported.jobs);
}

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
    let refusal = xxl::import(DUMP, &Settings::default()).unwrap_err();
    assert!(refusal.message.contains("--timezone"));
}

#[test]
fn every_form_of_export_gives_the_same_jobs() {
    let expected = jobs(&format!(
        "insert into xxl_job.xxl_job_group (id, app_name) values (3, 'app');\n\
         REPLACE INTO XXL_JOB_INFO ({COLUMNS}) VALUES\n\
         (7,3,'清理','CRON','0 0 2 ? * 2','FIRST','',NULL,'GLUE_SHELL','echo \"甲\"\\n\\necho b','',1);"
    ));
    let source = expected[0].xxl.as_ref().unwrap().source.as_deref();
    assert_eq!(source, Some("echo \"甲\"\n\necho b"));

    let row = "7,3,清理,CRON,0 0 2 ? * 2,FIRST,,NULL,GLUE_SHELL,\"echo \"\"甲\"\"\n\necho b\",,1";
    let joined = format!("{COLUMNS},app_name\n{row},app\n");
    let job = json!({
        "id": 7, "jobGroup": 3, "jobDesc": "清理", "scheduleType": "CRON", "scheduleConf": "0 0 2 ? * 2",
        "executorRouteStrategy": "FIRST", "executorParam": null, "glueType": "GLUE_SHELL",
        "glueSource": source, "triggerStatus": "1",
    });
    let group = json!({ "id": 3, "app_name": "app" });
    for text in [
        format!("id,app_name\n3,app\n\n{COLUMNS}\n,,,\n{row}\n\n"),
        format!("\u{feff}{}", joined.replace('\n', "\r\n")),
        format!("Export (jobs)\n\n{}", joined.replace(',', ";")),
        joined.replace(',', "\t"),
        joined.replace(',', ", ").replace(", \"echo", ",\"echo"),
        joined.replace(COLUMNS, &COLUMNS.to_uppercase()),
        format!("{group}\n{job}\n"),
        format!(
            "{:#}",
            json!({ "xxl_job_group": [group], "xxl_job_info": [job] })
        ),
        json!([{ "type": "table", "data": [group] }, { "RECORDS": [job] }]).to_string(),
    ] {
        assert_eq!(jobs(&text), expected, "{text}");
    }
}

#[test]
fn the_tables_of_version_2_2_are_read() {
    let jobs = jobs(
        "INSERT INTO xxl_job_group VALUES (1,'app','a',0,NULL);\n\
         INSERT INTO xxl_job_info VALUES (9,1,'0 0 0 * * ? *','old',now(),now(),'','','FIRST',\
         'h','','SERIAL_EXECUTION',0,0,'BEAN','','',now(),'',1,0,0);",
    );
    assert_eq!(jobs[0].cron.as_deref(), Some("0 0 0 * * ? *"));
    assert_eq!(jobs[0].handler.as_ref().unwrap().name, "h");
}

#[test]
fn what_cannot_be_read_is_named_by_its_line() {
    let csv = |rows: &str| format!("id,app_name\n1,app\n{COLUMNS}\n{rows}");
    let imported = import(
        &csv("1,1,a,NONE,,FIRST,h,,BEAN,,,0\n\n1,1,b,NONE,,FIRST,h,,BEAN,,,0\n2,8,c,NONE,,FIRST,h,,BEAN,,,0\n\
              3,1,d,NONE,,FIRST,,,BEAN,,,0\n4,1,e,NONE,,FIRST,,,GLUE_RUBY,x,,0\n5,1,f,NONE,,FIRST,h,,BEAN,,,yes"),
        "UTC",
    )
    .unwrap();
    assert_eq!(imported.jobs.len(), 1);
    assert_eq!(
        lines(&imported.errors),
        "6: job 1: not imported: line 4 has its id\n\
         7: job 2: not imported: its group 8 is not in xxl_job_group\n\
         8: job 3: not imported: handler.name: is required\n\
         9: job 4: not imported: glue_type: \"GLUE_RUBY\" is not known\n\
         10: job 5: not imported: trigger_status: \"yes\" is not a whole number in plain digits\n"
    );
    let cut = |at: &str| DUMP[..DUMP.find(at).unwrap()].to_owned();
    for (text, line, complaint) in [
        (cut("清理;"), Some(29), "not SQL"),
        (cut(",'mail'"), Some(28), "never closed"),
        (DUMP.replace("'mail',", ""), Some(28), "23 values"),
        (csv("1,1,a"), Some(4), "3 values"),
        ("[\n{\"id\": }]".to_owned(), Some(2), "not JSON"),
        (
            format!("{COLUMNS}\n1,1,a,NONE,,FIRST,h,,BEAN,,,0"),
            None,
            "xxl_job_group",
        ),
        (
            "id,job_group,app_name\n1,1,app".to_owned(),
            Some(2),
            "no column",
        ),
        (String::new(), None, "no row"),
    ] {
        let refusal = import(&text, "UTC").unwrap_err();
        assert!(
            refusal.line == line && refusal.message.contains(complaint),
            "{refusal:?}"
        );
    }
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
