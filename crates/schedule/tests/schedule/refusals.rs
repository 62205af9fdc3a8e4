//! A refusal names its cause.

use quorate_model::{Dialect, Span, Trigger};
use quorate_schedule::{Schedule, zone};

use crate::{cron, cron_trigger, monday_to_friday, time, timing};

#[test]
fn a_bad_expression_names_the_field_and_the_value() {
    for (expression, cause) in [
        ("", "has 0 fields"),
        ("* * * *", "has 4 fields"),
        (
            "60 * * * *",
            r#"minute field "60": "60" is not from 0 to 59"#,
        ),
        ("0 1,24 * * *", r#"hour field "1,24": "24" is not"#),
        ("61 0 0 * * ?", "second field"),
        ("0 0 0 * *", "day of month field"),
        ("0 0 L-31 * *", "L-1 to L-30"),
        ("0 0 1-5W * *", "day of month field"),
        ("0 0 * 13 *", "or a name such as JAN"),
        ("0 0 * * 8", "weekday field"),
        ("0 0 * * MON#6", "#6 is not #1 to #5"),
        ("0 0 0 ? * 0 *", "not from 1 to 7"),
        ("0 0 0 * * ? 2101", "not from 1970 to 2100"),
        ("0 0 0 * * ? 2030-2028", "2030 is after 2028"),
        ("*/0 * * * *", "the step \"0\""),
        ("0 0/90 * * * ?", "use `every`"),
        ("1,,2 * * * *", "a value is missing"),
        ("+5 * * * *", "minute field"),
        ("0 12 * * ? *", "month field \"?\""),
        (
            "cron(30 6 * * ? *)",
            r#"EventBridge's order, from the minute to the year; with a second in front, it is "0 30 6 * * ? *""#,
        ),
        ("0 9 ? * MON-FRI *", "EventBridge's order"),
        (
            "CRON_TZ=Europe/Berlin 30 6 * * *",
            r#"give "Europe/Berlin" as the `timezone`"#,
        ),
        ("TZ=UTC 0 30 6 * * ? *", "`timezone`"),
        ("0 0 0 1 * MON *", "not both"),
        ("@reboot", "boots"),
        ("@every 5m", "use `every`"),
        ("@dayly", "@daily"),
        ("0 0 31 2 *", "can never fire"),
        ("0 0 31 4 *", "can never fire"),
        ("0 0 0 31W 4 ?", "can never fire"),
        ("0 0 0 L-30 2 ?", "can never fire"),
        ("0 0 0 29 2 ? 2027", "can never fire"),
        (&"1,".repeat(600), "the limit is 1024"),
    ] {
        let error = cron(expression, None, "Europe/Berlin").unwrap_err();
        assert_eq!(error.field, "cron");
        assert!(error.message.contains(cause), "{expression}: {error}");
    }
}

#[test]
fn an_ambiguous_expression_gets_both_readings_and_the_fix() {
    assert_eq!(
        cron("0 0 9 ? * 2", None, "UTC").unwrap_err().message,
        r#""0 0 9 ? * 2" is ambiguous: the weekday "2" is Monday in Quartz, but Tuesday in Spring. Set dialect = "quartz" or "spring", or write names such as MON-FRI"#
    );
    for weekday in ["1-5", "6L", "6#3", "*/2", "0", "MON,3"] {
        let error = cron(&format!("0 0 9 ? * {weekday}"), None, "UTC").unwrap_err();
        assert!(error.message.contains("ambiguous"), "{error}");
    }
}

#[test]
fn a_dialect_must_fit_the_expression() {
    for (expression, dialect) in [
        ("0 0 9 * * *", Dialect::Unix),
        ("0 9 * * *", Dialect::Quartz),
        ("0 0 9 * * ? *", Dialect::Spring),
    ] {
        let error = cron(expression, Some(dialect), "UTC").unwrap_err();
        assert!(error.message.contains("dialect has"), "{error}");
    }
}

#[test]
fn an_unknown_zone_gets_the_nearest_name() {
    for (name, advice) in [
        ("Asia/Shangai", "\"Asia/Shanghai\""),
        ("Asia/Beijing", "\"Asia/Shanghai\""),
        ("new york", "\"America/New_York\""),
        ("America/Berlin", "\"Europe/Berlin\""),
        ("CST", "use an IANA name"),
        ("UTC+25", "use an IANA name"),
        ("GMT+8:7", "use an IANA name"),
        ("Etc/Unknown", "use an IANA name"),
        ("", "use an IANA name"),
    ] {
        let error = zone(name).unwrap_err();
        assert!(error.message.contains(advice), "{error}");
    }
}

#[test]
fn a_schedule_that_never_fires_blames_the_field_that_makes_it_so() {
    let calendar = monday_to_friday(&[], &[]);
    let mut saturdays = timing(cron_trigger("0 9 * * SAT", None).unwrap(), "UTC");
    let blame = |timing: &_, calendar| Schedule::new(timing, calendar).unwrap_err().field;
    assert_eq!(blame(&saturdays, Some(&calendar)), "calendar");
    saturdays.start = Some(time("2027-01-04T00:00Z"));
    saturdays.end = Some(time("2027-01-08T00:00Z"));
    assert_eq!(blame(&saturdays, Some(&calendar)), "end");
    (saturdays.start, saturdays.end) = (Some(time("2200-01-01T00:00Z")), None);
    assert_eq!(blame(&saturdays, None), "start");
    assert_eq!(
        blame(&timing(Trigger::Every(Span(0)), "UTC"), None),
        "every"
    );
    assert_eq!(
        blame(&timing(Trigger::Delay(Span(99)), "UTC"), None),
        "delay"
    );
}
