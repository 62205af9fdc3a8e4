use std::process::Command;

use quorate_api::document::ValueDoc;
use quorate_import::{Imported, kubernetes};
use quorate_model::{Missed, Overlap, Span};
use serde_json::{Value, json};

use crate::{at_lines, data, in_zone, jobs, names, same_as_saved, settings, times};

fn import(text: &str) -> Imported {
    kubernetes::import(text, &in_zone("UTC")).unwrap()
}

fn cron_job(name: &str, spec: Value) -> Imported {
    import(&json!({ "kind": "CronJob", "metadata": { "name": name }, "spec": spec }).to_string())
}

#[test]
fn a_cronjob_keeps_its_schedule_and_policies() {
    same_as_saved(&data("cronjobs.yaml"), import);
    let imported = import(&data("cronjobs.yaml"));
    assert_eq!(names(&imported), ["shop.report", "sweep"]);
    let [report, sweep] = &jobs(&imported)[..] else {
        panic!()
    };
    assert_eq!(times(report, settings().now, 1), ["2027-01-04T05:30:00Z"]);
    assert_eq!(
        (report.overlap, report.grace, report.missed),
        (
            Some(Overlap::Latest),
            Some(Span::seconds(300)),
            Some(Missed::Skip)
        )
    );
    assert_eq!(times(sweep, settings().now, 1), ["2027-01-01T15:00:00Z"]);
    assert_eq!(
        (sweep.overlap, sweep.start_paused),
        (Some(Overlap::Allow), Some(true))
    );
    at_lines(
        &imported.remarks,
        &[(27, "successfulJobsHistoryLimit"), (27, "suspended")],
    );
}

#[test]
fn the_day_fields_mean_what_they_do_in_kubernetes() {
    // 2027-01-04 is a Monday.
    for (schedule, days) in [
        ("0 0 */10 * 1", [4, 11, 18, 21]),
        ("0 0 6 * */4", [3, 6, 7, 10]),
        ("0 0 */1 * 1", [4, 11, 18, 25]),
        ("0 0 ? * 1/2", [4, 6, 8, 11]),
    ] {
        let job = &jobs(&cron_job("a", json!({ "schedule": schedule })))[0];
        let wanted = days.map(|day| format!("2027-01-{day:02}T00:00:00Z"));
        assert_eq!(times(job, settings().now, 4), wanted, "{schedule}");
    }
    let interval = cron_job("a", json!({ "schedule": "@every 1h30m" }));
    assert_eq!(jobs(&interval)[0].every, Some(Span::seconds(5400)));
}

#[test]
fn what_kubernetes_would_refuse_is_an_error() {
    for (name, spec, complaint) in [
        ("a", json!({}), "no spec.schedule"),
        ("a", json!({ "schedule": "0 0 9 * * *" }), "five fields"),
        (
            "a",
            json!({ "schedule": "@daily", "timeZone": "Mars" }),
            "Mars",
        ),
        (
            "a",
            json!({ "schedule": "@daily", "concurrencyPolicy": "Never" }),
            "Never",
        ),
        ("${NAME}", json!({ "schedule": "@daily" }), "not a name"),
    ] {
        at_lines(&cron_job(name, spec).errors, &[(1, complaint)]);
    }
    at_lines(&import("kind: Job").errors, &[(1, "no job was found")]);
    let template = kubernetes::import("kind: CronJob\na: {{ .Values.a }}", &settings());
    at_lines(&[template.unwrap_err()], &[(2, "helm template")]);
}

#[test]
fn a_run_ends_as_its_kubernetes_job_does() {
    let job = jobs(&import(&data("cronjobs.yaml"))).remove(0);
    let run = |states: &str| {
        let mut shell = Command::new("/bin/sh");
        shell.args(["-c", &(data("kubectl.sh") + job.shell.as_ref().unwrap())]);
        for (name, value) in job.env.as_ref().unwrap() {
            let ValueDoc::Plain(value) = value else {
                panic!()
            };
            shell.env(name, value);
        }
        let output = shell.env("STATES", states).output().unwrap();
        let calls = String::from_utf8(output.stderr).unwrap();
        (
            output.status.code().unwrap(),
            calls.trim().replace('\n', " "),
        )
    };
    for (states, status, calls) in [
        (
            "Job\nerror\nJob SuccessCriteriaMet Complete",
            0,
            "create get get get logs",
        ),
        (
            "Job FailureTarget\nJob FailureTarget Failed",
            1,
            "create get get logs",
        ),
        ("Job\n", 1, "create get get"),
        ("Job\ncancel", 143, "create get get delete"),
        (
            &"error\n".repeat(99),
            1,
            &format!("create{}", " get".repeat(60)),
        ),
    ] {
        assert_eq!(run(states), (status, calls.to_owned()), "{states}");
    }
}
