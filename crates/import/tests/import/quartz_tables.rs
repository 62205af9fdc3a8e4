//! Quartz's tables, as real databases dump what Quartz stored, and RuoYi's.

use quorate_api::document::JobDoc;
use quorate_import::{Imported, Spring, quartz};
use quorate_model::{Missed, Overlap};
use serde_json::{Value, json};

use crate::{at_lines, data, jobs, names, same_as_saved, settings, times};

const RUOYI: &str = r"insert into `sys_job` values
(1, '日报', 'DEFAULT', 'reports.send(\'a, (b)\', true, 2000L, 1.5D, -3)', '0 0 9 ? * 2', '3', '1', '0', 'admin', sysdate(), '', null, 'daily'),
(2, 'sweep', 'SYSTEM', 'com.example.Sweep.run', '0/0 0/5 * * * ?', '1', '0', '1', 'admin', sysdate(), '', null, ''),
(3, 'typo', 'DEFAULT', 'reports.send(daily)', '0 0 9 * * ?', '2', '1', '0', 'admin', sysdate(), '', null, '');
";
const RUOYI_COPY: &str = "insert into qrtz_job_details values
('RuoyiScheduler', 'TASK_CLASS_NAME1', 'DEFAULT', null, 'a.QuartzJobExecution', '0', '0', '0', '0', '');
";

fn import(text: &str) -> Imported {
    quartz::import(text, &Spring::default(), &settings()).unwrap()
}

fn param(job: &JobDoc) -> Value {
    serde_json::from_str(job.handler.as_ref().unwrap().param.as_ref().unwrap()).unwrap()
}

fn dump(name: &str) -> String {
    data(&format!("quartz-tables/{name}.sql"))
}

#[test]
fn each_dump_gives_the_jobs_that_quartz_stored() {
    for name in ["mysql", "pg-copy", "pg-inserts"] {
        let imported = import(&dump(name));
        let mut jobs = jobs(&imported);
        jobs.sort_by_key(|job| job.name.clone());
        let [poll, quarterly, repair, purge] = &jobs[..] else {
            panic!("{name}: {jobs:?}")
        };
        let due = |job| times(job, settings().now, 4);

        assert_eq!(purge.name.as_deref(), Some("shop.purge"));
        assert_eq!(purge.description.as_deref(), Some(r"it's C:\tmp; 清理"));
        assert_eq!(due(purge)[0], "2090-01-16T02:15:00Z");
        let policies = (purge.overlap, purge.missed, purge.failover);
        assert_eq!(policies, (None, Some(Missed::Skip), Some(true)));
        let stored = json!({
            "path": "D:\\new\t'清理' \"é\" 😀\n", "days": -30, "bytes": 5_000_000_000_i64,
            "ratio": 0.5, "dry": true, "mode": "quick", "same": "full",
        });
        assert_eq!(param(purge), stored);

        let thrice = [
            "2090-01-10T14:00:00Z",
            "2090-01-10T14:01:30Z",
            "2090-01-10T14:03:00Z",
        ];
        assert_eq!(due(poll), thrice);
        assert_eq!(
            (poll.overlap, poll.missed),
            (Some(Overlap::Allow), Some(Missed::Skip))
        );
        assert_eq!(poll.handler.as_ref().unwrap().stopped, Some(true));
        assert_eq!(due(quarterly)[1], "2090-04-10T13:00:00Z");
        assert_eq!(param(repair), json!({ "a key": "清理=D:\\new\n" }));

        assert!(format!("{:?}", imported.remarks).contains(r#"\"since\", which is a Java object"#));
        let [error] = &imported.errors[..] else {
            panic!()
        };
        assert!(error.message.contains("DAILY_I"));
        let saved_on_windows = format!("\u{feff}{}", dump(name).replace('\n', "\r\n"));
        assert_eq!(import(&saved_on_windows).jobs, imported.jobs);
    }
}

#[test]
fn job_data_is_read_as_navicat_writes_it_for_each_database() {
    let stored = "#\nname=清\\\\";
    let hex = String::from_iter(stored.bytes().map(|byte| format!("{byte:02X}")));
    for literal in [
        format!("0x{hex}"),
        format!("HexToRaw('{hex}')"),
        r"E'#\\012name=\\346\\270\\205\\\\\\\\'".to_owned(),
    ] {
        let imported = import(&format!(
            r#"INSERT INTO "app"."QRTZ_JOB_DETAILS" VALUES ('s', 'a', 'DEFAULT', NULL, 'A', 'f', 't', 'f', 'f', {literal});"#
        ));
        assert_eq!(
            param(&jobs(&imported)[0]),
            json!({ "name": "清\\" }),
            "{literal}"
        );
    }
}

#[test]
fn job_data_that_is_cut_short_is_an_error() {
    let text = dump("mysql");
    let blobs = text
        .split("0x")
        .skip(1)
        .map(|rest| rest.split(')').next().unwrap());
    let blob = blobs.max_by_key(|blob| blob.len()).unwrap();
    for length in (2..blob.len()).step_by(2) {
        let row = format!(
            "INSERT INTO QRTZ_JOB_DETAILS (JOB_NAME, JOB_CLASS_NAME, JOB_DATA) VALUES ('a', 'A', 0x{});",
            &blob[..length]
        );
        at_lines(&import(&row).errors, &[(1, "--hex-blob")]);
    }
}

#[test]
fn a_table_that_is_missing_is_named() {
    let text = data("cases/quartz-jdbc.sql");
    let without = |table: &str| import(&text.replace(table, "OTHER"));
    at_lines(
        &without("QRTZ_CRON_TRIGGERS").errors,
        &[(2, "QRTZ_CRON_TRIGGERS")],
    );
    at_lines(
        &without("QRTZ_JOB_DETAILS").errors,
        &[(2, "QRTZ_JOB_DETAILS")],
    );
    assert!(format!("{:?}", without("QRTZ_TRIGGERS").remarks).contains("no job has a schedule"));
    at_lines(&import("SELECT 1;").errors, &[(1, "no job was found")]);
    at_lines(&import(RUOYI_COPY).errors, &[(2, "sys_job")]);
}

#[test]
fn a_row_of_ruoyi_calls_its_method_with_its_arguments() {
    same_as_saved(RUOYI, import);
    let imported = import(&format!("{RUOYI}{RUOYI_COPY}"));
    assert_eq!(names(&imported), ["日报", "SYSTEM.sweep"]);
    let [report, sweep] = &jobs(&imported)[..] else {
        panic!()
    };
    assert_eq!(report.handler.as_ref().unwrap().name, "reports.send");
    assert_eq!(param(report), json!(["a, (b)", true, 2000, 1.5, -3]));
    assert_eq!(report.cron.as_deref(), Some("0 0 9 ? * 2"));
    let policies = |job: &JobDoc| (job.overlap, job.missed, job.start_paused);
    assert_eq!(policies(report), (None, Some(Missed::Skip), None));
    assert_eq!(
        policies(sweep),
        (Some(Overlap::Allow), Some(Missed::All), Some(true))
    );
    at_lines(
        &imported.remarks,
        &[(3, "paused in RuoYi"), (3, "ignores a step")],
    );
    at_lines(&imported.errors, &[(4, "no argument like daily")]);
}
