use quorate_import::{Imported, Settings, Spring, quartz};
use quorate_model::{Missed, Span, Time};

use crate::{at_lines, data, in_zone, jobs, names, pools, same_as_saved, settings, times};

/// One job with one trigger of this kind, on line 2.
fn trigger(kind: &str, parts: &[(&str, &str)], settings: &Settings) -> Imported {
    let parts = String::from_iter(
        parts
            .iter()
            .map(|(name, text)| format!("<{name}>{text}</{name}>")),
    );
    let text = format!(
        "<job-scheduling-data><schedule><job><name>a</name><job-class>A</job-class></job>
        <trigger><{kind}><job-name>a</job-name>{parts}</{kind}></trigger></schedule></job-scheduling-data>"
    );
    quartz::import(&text, &Spring::default(), settings).unwrap()
}

#[test]
fn each_trigger_is_a_job_with_its_own_data() {
    let import = |text: &str| quartz::import(text, &Spring::default(), &settings()).unwrap();
    let imported = import(&data("quartz_jobs.xml"));
    same_as_saved(&data("quartz_jobs.xml"), import);
    assert_eq!(
        names(&imported),
        ["finance.settle-weekly", "finance.settle-launch", "by-hand"]
    );
    let [weekly, launch, by_hand] = &jobs(&imported)[..] else {
        panic!()
    };
    assert_eq!(times(weekly, settings().now, 1), ["2027-01-03T18:00:00Z"]);
    assert_eq!(
        (weekly.missed, weekly.grace),
        (Some(Missed::Skip), Some(Span::seconds(60)))
    );
    assert_eq!((weekly.failover, by_hand.failover), (Some(true), None));
    let wanted = [
        "2090-03-01T01:00:00Z",
        "2090-03-01T01:01:30Z",
        "2090-03-01T01:03:00Z",
    ];
    assert_eq!(times(launch, settings().now, 9), wanted);
    let handler = launch.handler.as_ref().unwrap();
    assert_eq!(handler.name, "com.example.SettleJob");
    assert_eq!(
        handler.param.as_deref(),
        Some(r#"{"mode":"quick","region":"east"}"#)
    );
    let remarks = [(3, "pre-processing"), (23, "<priority>"), (30, "misfire")];
    at_lines(&imported.remarks, &remarks);
    let orphan = import(&data("quartz_jobs.xml").replacen("<job-name>settle", "<job-name>x", 1));
    at_lines(&orphan.errors, &[(19, "no job \"x\"")]);
}

#[test]
fn the_triggers_of_one_job_share_a_pool() {
    let import = |text: &str| quartz::import(text, &Spring::default(), &settings()).unwrap();
    let text = data("quartz_jobs.xml");
    let both = ["finance.settle-weekly", "finance.settle-launch"];
    assert_eq!(pools(&import(&text)), [both]);
    let one_left_out = import(&text.replace("Asia/Shanghai", "Mars"));
    assert!(one_left_out.errors.len() == 1 && pools(&one_left_out).is_empty());
    let long_name = import(&text.replace("settle", &"a/".repeat(200)));
    assert_eq!(pools(&long_name).concat().len(), 2);
}

#[test]
fn a_pool_is_not_shared_with_a_job_of_the_same_name_elsewhere() {
    let text = data("quartz_jobs.xml");
    let pool = |text: &str, namespace: Option<&str>, group: Option<&str>| {
        let settings = Settings {
            namespace: namespace.map(str::to_owned),
            group: group.map(str::to_owned),
            ..settings()
        };
        let imported = quartz::import(text, &Spring::default(), &settings).unwrap();
        let job = jobs(&imported).remove(0);
        assert_eq!(job.namespace.as_deref(), namespace);
        job.pool.unwrap()
    };
    let plain = pool(&text, None, None);
    assert!(plain.starts_with("finance.settle-"));
    assert_eq!(plain, pool(&text.replace("weekly", "other"), None, None));
    assert_ne!(plain, pool(&text, Some("staging"), None));
    assert_ne!(plain, pool(&text, None, Some("shop")));
    assert_ne!(plain, pool(&text.replace("SettleJob", "B"), None, None));
}

#[test]
fn a_calendar_interval_keeps_its_time_of_day() {
    let berlin = in_zone("Europe/Berlin");
    let import = |count, unit, start| {
        let parts = [
            ("start-time", start),
            ("repeat-interval", count),
            ("repeat-interval-unit", unit),
        ];
        trigger("calendar-interval", &parts, &berlin)
    };
    for (count, unit, second) in [
        ("36", "HOUR", "2027-03-28T20:00:00Z"),
        ("1", "DAY", "2027-03-28T07:00:00Z"),
        ("1", "WEEK", "2027-04-03T07:00:00Z"),
        ("1", "MONTH", "2027-04-27T07:00:00Z"),
        ("6", "MONTH", "2027-09-27T07:00:00Z"),
        ("1", "YEAR", "2028-03-27T07:00:00Z"),
        ("2", "YEAR", "2029-03-27T07:00:00Z"),
    ] {
        let job = &jobs(&import(count, unit, "2027-03-27T09:00:00"))[0];
        assert_eq!(
            times(job, berlin.now, 2),
            ["2027-03-27T08:00:00Z", second],
            "{count} {unit}"
        );
    }
    at_lines(
        &import("2", "DAY", "2027-03-27T09:00:00").remarks,
        &[(2, "24 hours")],
    );
    at_lines(
        &import("5", "MONTH", "2027-03-27T09:00:00").errors,
        &[(2, "every 5 months")],
    );
    at_lines(
        &import("1", "MONTH", "2027-03-31T09:00:00").errors,
        &[(2, "a day 31")],
    );
}

#[test]
fn a_simple_trigger_is_an_interval_or_one_time() {
    let simple = |parts: &[(&str, &str)]| trigger("simple", parts, &settings());
    let endless = simple(&[("repeat-count", "-1"), ("repeat-interval", "5000")]);
    let job = &jobs(&endless)[0];
    assert_eq!(
        (job.every, job.missed),
        (Some(Span::seconds(5)), Some(Missed::Skip))
    );
    let once = simple(&[("start-time", "2030-01-01T00:00:00Z")]);
    assert_eq!(jobs(&once)[0].at, "2030-01-01T00:00:00Z".parse().ok());
    let past = simple(&[("start-time", "2020-01-01T00:00:00Z")]);
    assert_eq!(jobs(&past)[0].at, None);
    at_lines(&past.remarks, &[(2, "no time left")]);
    at_lines(&simple(&[]).errors, &[(2, "<start-time>")]);
    at_lines(
        &simple(&[("start-time", "2030-01-01T00:00:00")]).errors,
        &[(2, "--timezone")],
    );
}

#[test]
fn entities_are_never_expanded() {
    let text = "\n<!DOCTYPE a [<!ENTITY b SYSTEM 'other.xml'>]><job-scheduling-data>&b;</job-scheduling-data>";
    at_lines(
        &[quartz::import(text, &Spring::default(), &settings()).unwrap_err()],
        &[(2, "DOCTYPE")],
    );
}

/// `QUARTZ_TIMES` names a longer recording to compare with.
#[test]
fn imported_expressions_fire_when_quartz_does() {
    let other = std::env::var("QUARTZ_TIMES").map(|path| std::fs::read_to_string(path).unwrap());
    let rows = other.unwrap_or_else(|_| data("quartz-times/times.tsv"));
    let mut different = Vec::new();
    for row in rows.lines() {
        let [expression, zone, after, wanted @ ..] = &Vec::from_iter(row.split('\t'))[..] else {
            panic!("{row}");
        };
        let now: Time = after.parse().unwrap();
        let parts = [("cron-expression", *expression), ("time-zone", *zone)];
        let imported = trigger("cron", &parts, &Settings { now, ..settings() });
        let found = jobs(&imported).first().map(|job| times(job, now, 5));
        if found.as_ref().is_none_or(|found| found != wanted) {
            different.push(format!("{row}\n  gave {found:?}"));
        }
    }
    assert!(
        rows.lines().count() >= 300 && different.is_empty(),
        "{}",
        different.join("\n")
    );
}
