use quorate_api::document::{Diagnostic, JobDoc, JobFile};
use quorate_import::{Imported, Settings, xxl};
use quorate_model::limits;
use serde_json::json;

const DUMP: &str = include_str!("data/xxl/dump.sql");
const COLUMNS: &str = "id,job_group,job_desc,schedule_type,schedule_conf,executor_route_strategy,\
    executor_handler,executor_param,glue_type,glue_source,child_jobid,trigger_status";

fn import(text: &str, zone: &str) -> Result<Imported, Diagnostic> {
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

fn lines(problems: &[Diagnostic]) -> String {
    let line = |each: &Diagnostic| format!("{}: {}\n", each.line.unwrap_or(0), each.message);
    problems.iter().map(line).collect()
}

#[test]
fn a_dump_becomes_this_file_and_these_remarks() {
    let imported = import(DUMP, "Asia/Shanghai").unwrap();
    let file = imported.to_toml();
    assert_eq!(file, include_str!("data/xxl/jobs.toml"));
    assert_eq!(
        lines(&imported.remarks),
        include_str!("data/xxl/remarks.txt")
    );
    assert_eq!(
        JobFile::parse(&file, "jobs.toml").unwrap().jobs,
        imported.jobs
    );
    let saved_on_windows = format!("\u{feff}\r\n{}", DUMP.replace('\n', "\r\n"));
    assert_eq!(jobs(&saved_on_windows), imported.jobs);
}

#[test]
fn the_zone_must_be_given() {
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

#[test]
fn a_long_dump_is_read_in_pieces_that_split_no_text_or_comment() {
    let row = |id| {
        let param = r"it\'s, (a) ''b'' \\";
        let values = format!("{id},1,'j{id}','NONE','','FIRST',\"h\",'{param}','BEAN','','',0");
        format!("/* it's, */ ({values}) -- a \" (b),\n# c ', d\n")
    };
    let rows = Vec::from_iter((1..=3000).map(row)).join(",");
    let dump = format!(
        "INSERT INTO xxl_job_group (id, app_name) VALUES (1, 'app');\n\
         INSERT INTO `xxl_job_info` ({COLUMNS}) VALUES\n{rows};\n"
    );
    let jobs = jobs(&dump);
    assert_eq!(jobs.len(), 3000);
    for job in jobs {
        assert_eq!(job.handler.unwrap().param.unwrap(), r"it's, (a) 'b' \");
    }
    let refusal = import(&dump.replace("'j3000',", ""), "UTC").unwrap_err();
    assert_eq!(refusal.line, Some(6001), "{refusal:?}");
}

#[test]
fn the_rows_that_are_read_and_the_errors_that_are_listed_have_limits() {
    let orphans = "1,8,a,NONE,,FIRST,h,,BEAN,,,0\n".repeat(limits::IMPORT_ERRORS + 7);
    let imported = import(&format!("id,app_name\n1,app\n{COLUMNS}\n{orphans}"), "UTC").unwrap();
    let errors = (imported.errors.len(), imported.unlisted_errors);
    assert_eq!(errors, (limits::IMPORT_ERRORS, 7));
    let groups = "1,app\n".repeat(limits::IMPORT_ROWS + 1);
    let endless = "1,".repeat(limits::IMPORT_ROW_TOKENS);
    for (text, complaint) in [
        (format!("id,app_name\n{groups}"), "export it in parts"),
        (
            format!("INSERT INTO xxl_job_info VALUES ({endless}1);"),
            "not closed within",
        ),
    ] {
        let refusal = import(&text, "UTC").unwrap_err();
        assert!(refusal.message.contains(complaint), "{refusal:?}");
    }
}

#[test]
fn failover_alone_is_not_advised_for_a_broadcast() {
    let advice = |route| {
        let row = format!("1,1,a,NONE,,{route},h,,BEAN,,,0,app,2");
        let csv = format!("{COLUMNS},app_name,executor_fail_retry_count\n{row}");
        lines(&import(&csv, "UTC").unwrap().remarks)
    };
    assert!(advice("FIRST").contains("died, add failover"));
    let broadcast = advice("SHARDING_BROADCAST");
    assert!(!broadcast.contains("died, add failover") && broadcast.contains("a count of shards"));
}

#[test]
fn the_jobs_that_a_child_becomes_take_turns() {
    let pools = |route| {
        let rows = format!(
            "1,1,parent,NONE,,FIRST,h,,BEAN,,2,0,app\n2,1,child,FIX_RATE,60,{route},h,,BEAN,,,1,app"
        );
        let imported = import(&format!("{COLUMNS},app_name\n{rows}"), "UTC").unwrap();
        assert_eq!(imported.jobs.len(), 3);
        crate::pools(&imported)
    };
    assert_eq!(pools("ROUND"), [["child", "child-after-1"]]);
    assert!(pools("BUSYOVER").is_empty());
    assert!(pools("SHARDING_BROADCAST").is_empty());
}

#[test]
fn a_job_keeps_its_title_whatever_it_is_named() {
    let jobs = jobs(&DUMP.replace("每周对账", "每周/对账"));
    let facts = Vec::from_iter(jobs.iter().map(|job| {
        xxl::form::facts_of(job.name.as_deref().unwrap(), job.description.as_deref()).1
    }));
    assert_eq!(
        facts[0],
        ["每周/对账", "billing team", "billing@example.com"]
    );
    let titles = Vec::from_iter(facts[1..].iter().map(|[title, ..]| *title));
    assert_eq!(
        titles,
        [
            "报表",
            "报表",
            "报表",
            "报表",
            "清理 /tmp",
            "by hand",
            "typo"
        ]
    );
}
