//! Files that a lenient reader would turn into other jobs than they hold.

use quorate_api::document::Diagnostic;
use quorate_import::{Imported, Spring, kubernetes, quartz, xxl};

use crate::{at_lines, data, in_zone, names};

const HEADER: &str =
    "id,job_group,app_name,job_desc,schedule_type,executor_handler,trigger_status,executor_param";

fn from_xxl(text: &str) -> Result<Imported, Diagnostic> {
    xxl::import(text, &in_zone("Asia/Shanghai"))
}

fn from_quartz(text: &str) -> Result<Imported, Diagnostic> {
    quartz::import(text, &Spring::default(), &in_zone("UTC"))
}

#[track_caller]
fn refused(result: Result<Imported, Diagnostic>, line: usize, complaint: &str) {
    at_lines(&[result.unwrap_err()], &[(line, complaint)]);
}

fn has(problems: &[Diagnostic], part: &str) -> bool {
    problems.iter().any(|each| each.message.contains(part))
}

#[test]
fn a_bean_whose_parent_is_not_known_is_reported() {
    let text = data("quartz-beans.xml").replace("${settle.cron}", "0 0 9 * * ?");
    let missing = "parent: the bean \"elsewhere\" is not in this file";
    let import = |from: &str, to: &str| from_quartz(&text.replace(from, to)).unwrap();
    for (from, line) in [
        ("id=\"weekly\" parent=\"template\"", 12),
        (
            "id=\"weekly\" parent=\"template\" p:job-detail-ref=\"settleJob\"",
            12,
        ),
    ] {
        let imported = import(from, "id=\"weekly\" parent=\"elsewhere\"");
        at_lines(&imported.errors, &[(line, missing)]);
    }
    let of_job = import(
        "<bean id=\"poll\"",
        "<bean id=\"poll\" parent=\"elsewhere\"",
    );
    at_lines(&of_job.errors, &[(19, missing)]);
    for (parent, complaint) in [("elsewhere", missing), ("weekly", "cycle")] {
        let imported = import("abstract=", &format!("parent=\"{parent}\" abstract="));
        at_lines(&imported.errors, &[(12, complaint), (13, complaint)]);
    }
    for (from, to) in [
        (
            "SchedulerFactoryBean\"",
            "SchedulerFactoryBean\" parent=\"elsewhere\"",
        ),
        ("</beans>", "<bean parent=\"elsewhere\"/></beans>"),
    ] {
        assert!(has(&import(from, to).remarks, missing));
    }
    at_lines(
        &import("<map>", "<map merge=\"true\">").errors,
        &[(6, "merge")],
    );
}

#[test]
fn a_repeated_key_is_refused() {
    let from_kubernetes = |text: &str| kubernetes::import(text, &in_zone("UTC"));
    let joined = data("cronjobs.yaml").replace("---\n", "");
    refused(from_kubernetes(&joined), 5, "\"apiVersion\" is repeated");
    let json = "{\"spec\": {\"schedule\": \"@daily\",\n\"schedule\": \"@hourly\"}}";
    refused(from_kubernetes(json), 2, "\"schedule\" is repeated");
    refused(
        from_xxl("[{\"id\": 7, \"jobGroup\": 1,\n\"id\": 1}]"),
        2,
        "\"id\" is repeated",
    );
    let groups = data("xxl/dump.sql").replace("(2,'ops'", "(1,'ops'");
    refused(from_xxl(&groups), 20, "the id 1 is in xxl_job_group twice");
    let tables = data("cases/quartz-jdbc.sql");
    for row in tables.lines() {
        refused(from_quartz(&format!("{tables}{row}")), 4, "twice");
    }
}

#[test]
fn only_the_tables_of_one_prefix_are_read() {
    let dump = data("xxl/dump.sql");
    let jobs = from_xxl(&dump).unwrap().jobs;
    let prefixed = |prefix: &str| dump.replace("`xxl_job", &format!("`{prefix}xxl_job"));
    let backup = prefixed("bak_").replace("(5,2,", "(50,2,");
    for text in [format!("{backup}{dump}"), format!("{dump}{backup}")] {
        let imported = from_xxl(&text).unwrap();
        assert_eq!((&imported.jobs, &imported.errors[..]), (&jobs, &[][..]));
        assert!(has(&imported.remarks, "bak_xxl_job_info is passed over"));
    }
    let only_backup = dump.replace("`xxl_job_info", "`bak_xxl_job_info");
    assert!(
        from_xxl(&only_backup)
            .unwrap_err()
            .message
            .contains("no row")
    );
    let renamed = from_xxl(&prefixed("t_")).unwrap();
    assert_eq!(renamed.jobs, jobs);
    assert!(has(&renamed.remarks, "t_xxl_job_info is read as"));
    refused(from_xxl(&(backup + &prefixed("t_"))), 16, "bak_ and t_");
    let tables = data("cases/quartz-jdbc.sql");
    let both = tables.replace("QRTZ_", "BAK_QRTZ_") + &tables;
    assert_eq!(names(&from_quartz(&both).unwrap()), ["purge"]);
}

#[test]
fn rows_that_are_cut_off_are_not_lost_in_silence() {
    let dump = data("xxl/dump.sql");
    let ends = dump.rfind("INSERT").unwrap()..dump.trim_end().len();
    for end in ends.filter(|end| dump.is_char_boundary(*end)) {
        assert!(from_xxl(&dump[..end]).is_err(), "{}", &dump[..end]);
    }
    refused(
        from_xxl(&dump[..dump.find(",\n(4,").unwrap()]),
        28,
        "cut short",
    );
    refused(
        from_xxl(&format!("{dump}INSERT INTO xxl_jo")),
        32,
        "cut short",
    );
    for damaged in [";\n(4,", ";;\n(4,", ";\n,(4,", "\n4,"] {
        refused(from_xxl(&dump.replace(",\n(4,", damaged)), 29, "a comma");
    }
    let doubts = |text: &str| has(&from_xxl(text).unwrap().remarks, "cut short");
    let started = format!("-- MySQL dump 10.13\n{dump}");
    assert!(doubts(&started) && !doubts(&format!("{started}-- Dump completed\n")));
}

#[test]
fn quotes_that_are_not_those_of_csv_are_refused() {
    let csv = |param: &str, next: &str| {
        format!("{HEADER}\n1,1,app,a,NONE,h,0,{param}\n2,1,app,b,NONE,h,0,{next}\n")
    };
    for (param, next, complaint) in [
        ("\"open", "x", "never closed"),
        ("\"open", "\"x\"", "after its closing quote"),
        (r#""{\"a\":1}""#, "x", "after its closing quote"),
    ] {
        refused(from_xxl(&csv(param, next)), 2, complaint);
    }
    refused(from_xxl(&csv("\"x\"", "").replace(',', ", ")), 2, "a space");
    let jobs = from_xxl(&csv(r#"{"a":1}"#, r#""""D:\"",""#)).unwrap().jobs;
    let params = jobs.into_iter().flat_map(|job| job.handler?.param);
    assert_eq!(Vec::from_iter(params), [r#"{"a":1}"#, r#""D:\","#]);
}

#[test]
fn an_expression_never_passes_for_a_setting() {
    let dump = data("xxl/dump.sql");
    for value in [
        "'DISCARD_LATER'",
        "'FIRST'",
        "'0 0 9 * * ?'",
        "'billing team'",
    ] {
        let imported = from_xxl(&dump.replace(value, "@value")).unwrap();
        assert!(has(&imported.errors, "is an expression"), "{value}");
    }
    let tables = data("cases/quartz-jdbc.sql");
    for value in ["'WAITING'", "'Europe/Berlin'"] {
        let imported = from_quartz(&tables.replace(value, "@value")).unwrap();
        at_lines(&imported.errors, &[(2, "is an expression")]);
    }
    let ruoyi = "INSERT INTO sys_job VALUES (1,'a','DEFAULT','a.b','0 0 9 * * ?','3','1',@status,'',now(),'',null,'');";
    at_lines(
        &from_quartz(ruoyi).unwrap().errors,
        &[(1, "status is an expression")],
    );
}
