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
    at_lines(&imported.remarks, &[(27, "suspended")]);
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

/// What the script did against `data/kubectl.sh`.
struct Run {
    status: i32,
    /// Each call of kubectl, with its arguments.
    calls: Vec<String>,
}

impl Run {
    /// Each call of `get` takes the next of `answers`.
    fn new(policy: &str, answers: &[&str]) -> Run {
        let text = data("cronjobs.yaml").replace("Forbid", policy);
        let job = jobs(&import(&text)).remove(0);
        let mut shell = Command::new("/bin/sh");
        shell.args(["-c", &(data("kubectl.sh") + job.shell.as_ref().unwrap())]);
        for (name, value) in job.env.as_ref().unwrap() {
            let ValueDoc::Plain(value) = value else {
                panic!()
            };
            shell.env(name, value);
        }
        let output = shell.env("ANSWERS", answers.join("\n")).output().unwrap();
        let calls = String::from_utf8(output.stderr).unwrap();
        let in_namespace = |call: &str| call.strip_suffix(" --namespace=shop").unwrap().to_owned();
        Run {
            status: output.status.code().unwrap(),
            calls: calls.lines().map(in_namespace).collect(),
        }
    }

    /// The status, and the verbs of the calls after the first, which reads the CronJob. The calls
    /// that only prepare a manifest are left out.
    fn summary(&self) -> (i32, String) {
        let is_local = |call: &&String| call.contains("--dry-run") || call.contains("--local");
        let calls = self.calls[1..].iter().filter(|call| !is_local(call));
        let verbs = Vec::from_iter(calls.flat_map(|call| call.split(' ').next()));
        (self.status, verbs.join(" "))
    }

    fn call(&self, start: &str) -> &str {
        let call = self.calls.iter().find(|call| call.starts_with(start));
        call.unwrap()
    }

    fn patch(&self, start: &str) -> Value {
        let (_, patch) = self.call(start).split_once("--patch=").unwrap();
        serde_json::from_str(patch).unwrap()
    }
}

/// The CronJob's uid, with no starting deadline and no `ttlSecondsAfterFinished`.
const CRON_JOB: &str = "u1,,";
const COMPLETE: &str = "Job SuccessCriteriaMet Complete";
/// Jobs that have ended or are another CronJob's, as name, owners, time of deletion and conditions.
const HARMLESS: &str = r"good,u1,,Complete\nbad,u1,,FailureTarget Failed\nother,u2,,\nloose,,,";

#[test]
fn a_run_ends_as_its_kubernetes_job_does() {
    let unreadable = format!("create{}", " get".repeat(60));
    for (states, status, calls) in [
        (
            &["Job", "error", COMPLETE][..],
            0,
            "create get get get logs patch",
        ),
        (
            &["Job FailureTarget", "Job FailureTarget Failed"],
            1,
            "create get get logs patch",
        ),
        (&["Job", ""], 1, "create get get"),
        (&["Job", "cancel"], 143, "create get get delete"),
        (&["error"; 99], 1, &unreadable),
    ] {
        let run = Run::new("Allow", &[&[CRON_JOB], states].concat());
        assert_eq!(run.summary(), (status, calls.to_owned()), "{states:?}");
    }
}

#[test]
fn nothing_cleans_a_job_up_until_its_result_has_been_read() {
    let owners = |controls| json!({ "ownerReferences": [{ "uid": "u1", "controller": controls }] });
    for (cron_job, ttl) in [("u1,,0", json!(0)), (CRON_JOB, Value::Null)] {
        let run = Run::new("Allow", &[cron_job, COMPLETE]);
        assert_eq!(run.summary(), (0, "create get logs patch".to_owned()));
        let template = json!({ "metadata": { "labels": { "quorate-cronjob": "report" } } });
        let spec = json!({ "ttlSecondsAfterFinished": 86400, "template": template });
        assert_eq!(
            run.patch("patch --local"),
            json!({ "metadata": owners(false), "spec": spec })
        );
        let spec = json!({ "ttlSecondsAfterFinished": ttl });
        assert_eq!(
            run.patch("patch job/report-"),
            json!({ "metadata": owners(true), "spec": spec })
        );
    }
}

#[test]
fn forbid_waits_for_what_an_earlier_run_left() {
    for (jobs, pods) in [
        ("old,u1,,", ""),
        ("old,u2 u1,,FailureTarget", ""),
        ("old,u1,2027-01-01T00:00:00Z,Failed", ""),
        ("", "pod/old-1"),
    ] {
        let run = Run::new("Forbid", &[CRON_JOB, jobs, pods, HARMLESS, "", COMPLETE]);
        let calls = "get get get get create get logs patch".to_owned();
        assert_eq!(run.summary(), (0, calls), "{jobs} {pods}");
        assert!(run.call("get pods").contains("=quorate-cronjob=report "));
    }
}

#[test]
fn no_job_is_made_while_an_earlier_one_may_be_running() {
    let late = Run::new("Forbid", &["u1,0,", "old,u1,,", ""]);
    assert_eq!(late.summary(), (1, "get get".to_owned()));
    let blind = Run::new("Forbid", &[&[CRON_JOB][..], &["error"; 99]].concat());
    assert_eq!(blind.summary(), (1, ["get"; 60].join(" ")));
}

#[test]
fn replace_deletes_earlier_jobs_and_waits_for_their_pods() {
    let jobs = format!(r"a,u1,,\n{HARMLESS}\nb,u1,,Suspended");
    let answers = [
        "u1,0,", &jobs, "pod/a-1", HARMLESS, "pod/a-1", HARMLESS, "", COMPLETE,
    ];
    let run = Run::new("Replace", &answers);
    let calls = "get get delete get get get get create get logs patch";
    assert_eq!(run.summary(), (0, calls.to_owned()));
    let deletion = "delete job/a job/b --cascade=foreground ";
    assert!(run.call("delete").starts_with(deletion));
}
