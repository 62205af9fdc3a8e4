//! Files in forms that are common in public repositories, and that are easy to read wrongly.

use quorate_api::document::JobDoc;
use quorate_import::crontab::{self, Format};
use quorate_import::{Imported, Spring, elasticjob, quartz, xxl};
use quorate_model::{Missed, Overlap};

use crate::{at_lines, data, in_zone, jobs, names, same_as_saved, settings, times};

fn case(name: &str) -> String {
    data(&format!("cases/{name}"))
}

fn from_xxl(text: &str) -> Imported {
    xxl::import(text, &in_zone("UTC")).unwrap()
}

fn from_quartz(text: &str) -> Imported {
    quartz::import(text, &Spring::default(), &in_zone("UTC")).unwrap()
}

fn from_crontab(name: &str, format: Format) -> Imported {
    crontab::import(&case(name), format, &in_zone("UTC"))
}

#[track_caller]
fn only_job(imported: &Imported) -> JobDoc {
    assert_eq!((imported.jobs.len(), &imported.errors[..]), (1, &[][..]));
    jobs(imported).remove(0)
}

#[test]
fn a_backslash_of_postgresql_is_kept_in_inserts_and_in_copy() {
    let inserted = jobs(&from_xxl(&case("xxl-pg-backslash.sql")));
    let params = inserted
        .iter()
        .map(|job| job.handler.clone().unwrap().param.unwrap());
    let stored = [
        r"D:\reports\new",
        r#"{"pattern":"\\d+","title":"the \"big\" one"}"#,
    ];
    assert_eq!(Vec::from_iter(params), stored);
    assert_eq!(jobs(&from_xxl(&case("xxl-pg-copy.sql"))), inserted);
}

#[test]
fn a_column_that_a_seed_script_leaves_out_has_its_default() {
    let script = case("xxl-seed-script.sql");
    let stopped = |text: &str| only_job(&from_xxl(text)).handler.unwrap().stopped;
    assert_eq!(stopped(&script), Some(true));
    assert_eq!(stopped(&script.replace("DEFAULT '0'", "DEFAULT '1'")), None);
}

#[test]
fn xxl_job_reads_expressions_as_quartz_does() {
    for (expression, wanted) in [
        (
            "0 0 9 ? * MON-FRI/2",
            [
                "2027-01-01T09:00:00Z",
                "2027-01-04T09:00:00Z",
                "2027-01-05T09:00:00Z",
            ],
        ),
        (
            "0 0 9 1 JAN/3 ?",
            [
                "2027-01-01T09:00:00Z",
                "2028-01-01T09:00:00Z",
                "2029-01-01T09:00:00Z",
            ],
        ),
        (
            "0/0 0/5 * * * ?",
            [
                "2027-01-01T00:05:00Z",
                "2027-01-01T00:10:00Z",
                "2027-01-01T00:15:00Z",
            ],
        ),
    ] {
        let imported = from_xxl(&case("xxl-seed-script.sql").replace("0 0 2 * * ?", expression));
        assert_eq!(times(&only_job(&imported), settings().now, 3), wanted);
        at_lines(&imported.remarks, &[(10, "ignores a step")]);
    }
}

#[test]
fn xxl_job_3_5_has_its_names_in_another_column() {
    let renamed = case("xxl-pg-copy.sql").replace("job_desc", "name");
    assert_eq!(names(&from_xxl(&renamed)), ["export", "match"]);
    let unnamed_columns = from_xxl(
        "INSERT INTO xxl_job_group VALUES (1,'app','An app',0,NULL,'token',NULL);
         INSERT INTO xxl_job_info VALUES (1,1,'export','','','CRON','0 0 2 * * ?','DO_NOTHING','FIRST',
         'h','','SERIAL_EXECUTION',0,0,'BEAN','','',NULL,'',1,0,0,NULL,NULL);",
    );
    assert_eq!(names(&unnamed_columns), ["export"]);
    assert_eq!(only_job(&unnamed_columns).cron.unwrap(), "0 0 2 * * ?");
}

#[test]
fn an_elasticjob_id_may_be_a_placeholder() {
    let (text, mut spring) = (case("elasticjob-id-placeholder.xml"), Spring::default());
    let unfilled = elasticjob::import(&text, &spring, &settings()).unwrap();
    at_lines(&unfilled.errors, &[(4, "id: ${invoice.name} has no value")]);
    spring
        .add_properties(&case("elasticjob-id-placeholder.properties"))
        .unwrap();
    let job = only_job(&elasticjob::import(&text, &spring, &settings()).unwrap());
    assert_eq!(job.name.unwrap(), "monthlyInvoices");
    assert_eq!(job.handler.unwrap().name, "monthlyInvoices");
}

#[test]
fn springs_beans_give_a_job_that_does_not_overlap() {
    let text = case("quartz-spring-beans.xml");
    same_as_saved(&text, from_quartz);
    let job = only_job(&from_quartz(&text));
    assert_eq!(times(&job, settings().now, 1), ["2027-01-01T03:15:00Z"]);
    assert_eq!(job.overlap.unwrap_or_default(), Overlap::Queue);
    assert_eq!(job.handler.unwrap().name, "cartService.purge");
}

#[test]
fn the_tables_of_quartz_give_a_job_in_its_own_zone() {
    let text = case("quartz-jdbc.sql");
    same_as_saved(&text, from_quartz);
    let job = only_job(&from_quartz(&text));
    assert_eq!(times(&job, settings().now, 1), ["2027-01-01T02:15:00Z"]);
    assert_eq!((job.overlap, job.missed), (None, Some(Missed::Skip)));
}

#[test]
fn seconds_and_years_are_errors_until_the_option_reads_them() {
    let refused = from_crontab("supercronic-seconds.crontab", Format::User);
    assert_eq!(refused.jobs, []);
    at_lines(
        &refused.errors,
        &[1, 2, 3].map(|line| (line, "--supercronic")),
    );
    let jobs = jobs(&from_crontab(
        "supercronic-seconds.crontab",
        Format::Supercronic,
    ));
    let commands = Vec::from_iter(jobs.iter().flat_map(|job| job.shell.as_deref()));
    assert_eq!(
        commands,
        ["/opt/tools/poll", "/opt/tools/backup", "/opt/tools/renew"]
    );
    let due = |index: usize| times(&jobs[index], settings().now, 2);
    assert_eq!(due(0), ["2027-01-01T00:00:10Z", "2027-01-01T00:00:20Z"]);
    assert_eq!(due(1), ["2027-01-01T02:30:00Z", "2027-01-02T02:30:00Z"]);
    assert_eq!(due(2), ["2030-01-01T04:15:00Z"]);
}

#[test]
fn a_user_column_and_a_containers_log_get_remarks() {
    let system = from_crontab("system-without-flag.crontab", Format::User);
    at_lines(&system.remarks, &[(2, "--system")]);
    let docker = from_crontab("docker-proc1.crontab", Format::User);
    at_lines(&docker.remarks, &[(1, "another process's output")]);
}

#[test]
fn cronies_option_is_no_part_of_the_command() {
    for (line, format) in [
        ("0 2 * * * -n cmd", Format::User),
        ("0 2 * * * root -n cmd", Format::System),
    ] {
        let job = only_job(&crontab::import(line, format, &settings()));
        assert_eq!(job.shell.unwrap(), "cmd");
    }
}
