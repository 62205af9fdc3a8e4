//! Quartz as Spring's XML sets it up.

use quorate_import::{Imported, Spring, quartz};
use quorate_model::{Missed, Overlap, Span};

use crate::{at_lines, data, jobs, names, pools, same_as_saved, settings, times};

fn import(text: &str) -> Imported {
    let mut spring = Spring::default();
    spring.add_properties("settle.cron=0 0 9 ? * 2").unwrap();
    quartz::import(text, &spring, &settings()).unwrap()
}

#[test]
fn properties_are_read_however_they_are_spelled_or_inherited() {
    same_as_saved(&data("quartz-beans.xml"), import);
    let imported = import(&data("quartz-beans.xml"));
    assert_eq!(
        names(&imported),
        ["finance.settle", "com.example.Cache.warm", "poll"]
    );
    let [settle, warm, poll] = &jobs(&imported)[..] else {
        panic!()
    };
    assert_eq!(times(settle, settings().now, 1), ["2027-01-04T00:00:00Z"]);
    assert_eq!(
        (settle.missed, settle.failover),
        (Some(Missed::Skip), Some(true))
    );
    assert_eq!(
        (poll.every, poll.overlap),
        (Some(Span::seconds(5)), Some(Overlap::Allow))
    );
    let handlers = [settle, warm, poll].map(|job| {
        let handler = job.handler.as_ref().unwrap();
        (&*handler.name, handler.param.as_deref(), handler.stopped)
    });
    let wanted = [
        ("com.example.SettleJob", Some(r#"{"mode":"full"}"#), None),
        ("com.example.Cache.warm", None, Some(true)),
        ("inbox.poll", Some(r#"["east","5"]"#), None),
    ];
    assert_eq!(handlers, wanted);
    let remarks = [
        (6, "${mode} has no value"),
        (12, "\"ledger\", which is a Java object"),
        (13, "no scheduler in this file lists"),
        (29, "not carried over: startDelay"),
        (29, "since 1970"),
    ];
    at_lines(&imported.remarks, &remarks);
    at_lines(&imported.errors, &[]);
}

#[test]
fn triggers_take_turns_only_if_their_job_is_not_concurrent() {
    let with = |concurrent: bool| {
        let package = "org.springframework.scheduling.quartz";
        let triggers = ["a", "b"].map(|id| {
            format!(
                r#"<bean id="{id}" class="{package}.CronTriggerFactoryBean">
                <property name="jobDetail" ref="job"/>
                <property name="cronExpression" value="0 0 9 * * ?"/></bean>"#
            )
        });
        let imported = import(&format!(
            r#"<beans><bean id="job" class="{package}.MethodInvokingJobDetailFactoryBean">
            <property name="targetObject" ref="inbox"/><property name="targetMethod" value="poll"/>
            <property name="concurrent" value="{concurrent}"/></bean>{}</beans>"#,
            triggers.concat()
        ));
        assert_eq!(names(&imported), ["job-a", "job-b"]);
        pools(&imported)
    };
    assert_eq!(with(false), [["job-a", "job-b"]]);
    assert!(with(true).is_empty());
}

#[test]
fn what_the_file_does_not_hold_is_an_error() {
    for (from, to, line, complaint) in [
        ("${settle.cron}", "${other}", 12, "--properties"),
        ("${settle.cron}", "#{config.cron}", 12, "only Spring"),
        (
            "p:job-detail-ref=\"settleJob\"",
            "p:jobDetail-ref=\"elsewhere\"",
            12,
            "\"elsewhere\" is not in this file",
        ),
        (
            "<ref bean=\"weekly\"/>",
            "<ref bean=\"absent\"/>",
            24,
            "\"absent\" is not in this file",
        ),
        (
            "<value>east</value>",
            "<ref bean=\"region\"/>",
            19,
            "is a bean",
        ),
        (
            "p:startDelay=\"100\"",
            "p:repeatCount=\"0\"",
            29,
            "whenever the scheduler starts",
        ),
        (
            "p:startDelay=\"100\"",
            "p:startTime-ref=\"date\"",
            29,
            "startTime",
        ),
    ] {
        let imported = import(&data("quartz-beans.xml").replace(from, to));
        at_lines(&imported.errors, &[(line, complaint)]);
    }
}

#[test]
fn a_scheduler_decides_which_triggers_are_on() {
    let paused = |to: &str| {
        let imported = import(&data("quartz-beans.xml").replace("SchedulerFactoryBean\"", to));
        Vec::from_iter(jobs(&imported).iter().map(|job| job.start_paused.is_some()))
    };
    assert_eq!(
        paused("SchedulerFactoryBean\" p:autoStartup=\"false\""),
        [true; 3]
    );
    assert_eq!(paused("Other\""), [false; 3]);
}
