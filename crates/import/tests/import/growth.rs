//! Small files that would take a great deal of memory or time, but for a limit.

use quorate_api::document::Diagnostic;
use quorate_import::{Imported, Spring, kubernetes, quartz, xxl};
use quorate_model::limits;

use crate::in_zone;

fn repeat(count: usize, item: impl Fn(usize) -> String) -> String {
    (1..=count).map(item).collect()
}

fn large() -> String {
    "x".repeat(200_000)
}

#[track_caller]
fn refused(result: Result<Imported, Diagnostic>, complaint: &str) {
    let refusal = result.map(|imported| imported.jobs.len()).unwrap_err();
    assert!(refusal.message.contains(complaint), "{refusal:?}");
}

#[test]
fn the_documents_of_a_file_share_one_limit() {
    let items = limits::IMPORT_EXPANDED_BYTES / large().len() / 3;
    let document = format!("{{\"{}\": [{}0]}}\n", large(), "0,".repeat(items));
    let import = |count| kubernetes::import(&document.repeat(count), &in_zone("UTC"));
    assert!(import(1).is_ok());
    refused(import(4), "keys and aliases expand");
}

#[test]
fn what_rows_share_has_a_limit() {
    let import = |text: String| xxl::import(&text, &in_zone("UTC"));
    let (large, rows) = (large(), "(1),".repeat(10_000));
    for start in [
        format!(
            "CREATE TABLE xxl_job_info (id int, a text DEFAULT '{large}'); INSERT INTO xxl_job_info (id)"
        ),
        format!("INSERT INTO xxl_job_info ({large})"),
    ] {
        refused(
            import(format!("{start} VALUES {rows}(1);")),
            "columns expand",
        );
    }
    refused(
        import(format!("id,app_name,{large}\n{}", "1,a,\n".repeat(10_000))),
        "columns expand",
    );
    let header =
        "id,job_group,schedule_type,trigger_status,executor_handler,child_jobid,executor_param";
    let jobs = repeat(1000, |id| format!("{id},1,NONE,0,h,,\n"));
    refused(
        import(format!(
            "id,app_name,address_list\n1,app,{large}\n{header}\n{jobs}"
        )),
        "groups expand",
    );
    let parents = repeat(limits::XXL_COPIES, |id| {
        format!("{},1,NONE,0,h,1,\n", 1000 + id)
    });
    let chain = repeat(100, |id| {
        format!("{id},1,NONE,0,h,{},{}\n", id + 1, &large[..100_000])
    });
    refused(
        import(format!("id,app_name\n1,app\n{header}\n{parents}{chain}")),
        "parents expand",
    );
}

#[test]
fn sql_without_a_break_has_a_limit() {
    let sum = "+1".repeat(limits::IMPORT_UNBROKEN_SQL_BYTES);
    for text in [
        format!("SELECT 1{sum};"),
        format!("/*!40101 SELECT 1{sum} */;"),
    ] {
        refused(xxl::import(&text, &in_zone("UTC")), "without a break");
    }
}

#[test]
fn what_beans_and_triggers_share_has_a_limit() {
    let mut spring = Spring::default();
    spring
        .add_properties(&format!("large={}", large()))
        .unwrap();
    let import = |text: String| quartz::import(&text, &spring, &in_zone("UTC"));
    let property = |name: &str, value: &str| format!("<property name='{name}' value='{value}'/>");
    let children = "<bean parent='base'/>".repeat(4000);
    for properties in [
        property("description", &large()),
        repeat(4000, |number| property(&format!("p{number}"), "")),
    ] {
        let base = format!("<bean id='base' class='JobDetail'>{properties}</bean>");
        refused(
            import(format!("<beans>{base}{children}</beans>")),
            "parents and references expand",
        );
    }
    let job = format!("<bean>{}</bean>", property("jobClass", "${large}"));
    let errors = import(format!("<beans>{}</beans>", job.repeat(400)))
        .unwrap()
        .errors;
    assert!(
        errors
            .iter()
            .any(|each| each.message.contains("placeholders expand"))
    );
    let job = format!(
        "<job><name>a</name><job-class>{}</job-class></job>",
        large()
    );
    let triggers = "<trigger><cron><job-name>a</job-name></cron></trigger>".repeat(1000);
    refused(
        import(format!(
            "<job-scheduling-data><schedule>{job}{triggers}</schedule></job-scheduling-data>"
        )),
        "several triggers expand",
    );
}
