use std::process::Command;

use quorate_api::document::{HttpDoc, JobDoc, JobFile};
use quorate_import::{Imported, Spring, elasticjob};
use quorate_model::{Missed, Overlap, Span};
use serde_json::{Value, json};

use crate::{at_lines, data, in_zone, jobs, names, same_as_saved, settings, times};

fn import(text: &str) -> Imported {
    elasticjob::import(text, &Spring::default(), &in_zone("GMT+08:00")).unwrap()
}

fn boot(name: &str) -> JobDoc {
    let mut jobs = jobs(&import(&data("application.yml"))).into_iter();
    jobs.find(|job| job.name.as_deref() == Some(name)).unwrap()
}

#[test]
fn every_form_gives_the_same_job() {
    let wanted = r#"[[job]]
        name = "对账"
        cron = "0 0 2 * * ?"
        timezone = "+08:00"
        dialect = "quartz"
        handler = { group = "finance", name = "对账", param = "full" }
        shards = ["Beijing", "", "Guangzhou"]
        overlap = "latest"
        failover = true
        lease = "1m""#;
    let wanted = JobFile::parse(wanted, "wanted").unwrap().jobs.remove(0);
    let mut settings = in_zone("+08:00");
    for file in [
        "application.yml",
        "application.properties",
        "spring.xml",
        "registry.yaml",
        "registry.json",
    ] {
        settings.group = file.starts_with("registry").then(|| "finance".to_owned());
        let import = |text: &str| elasticjob::import(text, &Spring::default(), &settings).unwrap();
        let imported = import(&data(file));
        assert_eq!(jobs(&imported)[0], wanted, "{file}");
        assert_eq!(imported.errors, [], "{file}");
        same_as_saved(&data(file), import);
    }
}

#[test]
fn no_setting_goes_unreported_and_no_password_is_shown() {
    let imported = import(&data("application.yml"));
    assert_eq!(
        names(&imported),
        ["对账", "export", "ping-0", "ping-1", "report.daily"]
    );
    let remarks = [
        (14, "elasticjob.tracing.type"),
        (
            17,
            "not carried over: jobErrorHandlerType, props.email.password",
        ),
        (22, "${settle.mode}"),
        (31, "is escaped"),
        (40, "each of its 2 items"),
        (50, "it is disabled"),
        (50, "no cron"),
        (50, "without monitorExecution"),
        (50, "jobBootstrapBeanName"),
        (57, "profile prod"),
    ];
    at_lines(&imported.remarks, &remarks);
    assert!(!format!("{imported:?}").contains("hunter2"));
    let remarks = [(12, "${orders.cron}"), (12, "it streams"), (12, "listener")];
    at_lines(&import(&data("spring.xml")).remarks, &remarks);
    at_lines(&import(&data("registry.yaml")).remarks, &[]);
    at_lines(&import(&data("registry.json")).remarks, &[]);
}

#[test]
fn boot_has_its_own_defaults() {
    let job = boot("report.daily");
    assert_eq!(
        (job.overlap, job.missed),
        (Some(Overlap::Skip), Some(Missed::Skip))
    );
    assert_eq!((job.failover, job.paused), (None, Some(true)));
    // 2 is Monday in Quartz, so Friday is 6.
    assert_eq!(
        times(&boot("export"), settings().now, 1),
        ["2027-01-01T00:10:00Z"]
    );
}

#[test]
fn a_disabled_job_stays_paused_when_the_others_only_start_so() {
    let mut settings = settings();
    settings.paused = true;
    let imported = elasticjob::import(&data("application.yml"), &Spring::default(), &settings);
    let jobs = jobs(&imported.unwrap());
    assert_eq!((jobs[0].paused, jobs[0].start_paused), (None, Some(true)));
    assert_eq!((jobs[4].paused, jobs[4].start_paused), (Some(true), None));
}

#[test]
fn a_script_gets_the_context_as_its_last_argument() {
    let job = serde_json::to_value(boot("export")).unwrap();
    for (item, parameter) in [json!("it's 北京"), json!(r#"a"b\c"#), json!(null)]
        .into_iter()
        .enumerate()
    {
        let output = Command::new("/bin/sh")
            .args(["-c", job["shell"].as_str().unwrap()])
            .env("QUORATE_SHARD", item.to_string())
            .env("QUORATE_SHARDS", "3")
            .env("QUORATE_SHARD_PARAM", job["shards"][item].as_str().unwrap())
            .output();
        let mut context: Value = serde_json::from_slice(&output.unwrap().stdout).unwrap();
        assert_eq!(context["shardingParameter"], parameter);
        context.as_object_mut().unwrap().remove("shardingParameter");
        let wanted = json!({
            "jobName": "export",
            "taskId": format!("export@-@{item}@-@READY@-@quorate@-@0"),
            "shardingTotalCount": 3,
            "jobParameter": r#"$HOME 'x' "y""#,
            "shardingItem": item,
        });
        assert_eq!(context, wanted);
    }
}

#[test]
fn a_command_line_is_no_shell_script() {
    let text =
        "jobName: a\nshardingTotalCount: 1\nscriptCommandLine: \"'/my dir/run' $HOME >out 'b c'\"";
    let shell = jobs(&import(text)).remove(0).shell.unwrap();
    assert!(
        shell.starts_with(r#"exec '/my dir/run' '$HOME' '>out' '"b c"' '{"#),
        "{shell}"
    );
}

#[test]
fn each_item_of_an_http_job_sends_its_own_context() {
    let context = |http: &HttpDoc| {
        let header = &json!(http.headers)["shardingContext"];
        header.as_str().unwrap().to_owned()
    };
    let job = boot("ping-0");
    assert_eq!((job.timeout, job.shards), (Some(Span::seconds(8)), None));
    let http = job.http.unwrap();
    assert_eq!(
        (http.method.as_deref(), http.body.as_deref()),
        (Some("POST"), Some("a=1"))
    );
    assert!(context(&http).ends_with(r#""shardingParameter":"\u5317\u4eac"}"#));
    let context: Value = serde_json::from_str(&context(&boot("ping-1").http.unwrap())).unwrap();
    assert_eq!(
        [&context["jobName"], &context["shardingItem"]],
        [&json!("ping"), &json!(1)]
    );
}

#[test]
fn profiles_and_other_files_are_read() {
    let mut spring = Spring::new(vec!["prod".to_owned()]);
    spring
        .add_properties("settle.mode=${mode}\nmode=quick")
        .unwrap();
    let job = jobs(&elasticjob::import(&data("application.yml"), &spring, &settings()).unwrap())
        .remove(0);
    assert_eq!(job.cron.as_deref(), Some("0 0 3 * * ?"));
    assert_eq!(job.handler.unwrap().param.as_deref(), Some("quick"));
    let chosen = import(&format!(
        "spring.profiles.active: [prod]\n{}",
        data("application.yml")
    ));
    assert_eq!(chosen.jobs[0].cron, job.cron);
}

#[test]
fn a_bad_job_is_named_by_line_and_the_rest_are_imported() {
    let imported = import(
        "elasticjob.jobs:
          a: { shardingTotalCount: 1, cron: '${missing}' }
          b: { shardingTotalCount: 1, cron: 0 0 25 * * ? }
          c: { shardingTotalCount: 2, shardingItemParameters: '0=a=b' }
          d: { cron: 0 0 2 * * ? }
          e: { shardingTotalCount: 1, cron: '${elasticjob.jobs.e.cron}' }
          f: { shardingTotalCount: 1, cron: 0 0 2 * * ? 2020 }",
    );
    let errors = [
        (2, "${missing}"),
        (3, "hour"),
        (4, "0=Beijing"),
        (5, "shardingTotalCount"),
        (6, "themselves"),
    ];
    at_lines(&imported.errors, &errors);
    at_lines(&imported.remarks, &[(7, "no time left")]);
    assert_eq!(names(&imported), ["f"]);
    at_lines(&import("jobName=a\njobName=b").errors, &[(2, "---")]);
    at_lines(&import("server.port=80").errors, &[(1, "no job")]);
}

#[test]
fn a_file_that_cannot_be_read_is_refused_at_its_line() {
    let level = |n: usize| {
        format!(
            "a{}: &a{} [{}]\n",
            n + 1,
            n + 1,
            format!("*a{n}, ").repeat(9)
        )
    };
    let aliases = format!(
        "a0: &a0 {}\n{}",
        "x".repeat(100_000),
        String::from_iter((0..12).map(level))
    );
    for (text, line, part) in [
        ("a: 1\nb: c: d\n".to_owned(), 2, "not YAML"),
        ("{\n\"jobName\": }".to_owned(), 2, "not JSON"),
        ("\n<beans>\n</bean>".to_owned(), 3, "not XML"),
        ("a=1\nb=\\u12".to_owned(), 2, "hex digits"),
        (
            format!("a: {}{}", "[".repeat(100), "]".repeat(100)),
            1,
            "nested",
        ),
        (data("registry.yaml").repeat(2), 16, "---"),
        (aliases, 1, "expand"),
    ] {
        let refusal = elasticjob::import(&text, &Spring::default(), &settings()).unwrap_err();
        at_lines(&[refusal], &[(line, part)]);
    }
}
