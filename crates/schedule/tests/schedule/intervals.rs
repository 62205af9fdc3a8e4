//! The triggers other than cron, and long stretches.

use quorate_model::{Span, Time, Trigger};
use quorate_schedule::Schedule;

use crate::{cron, following, monday_to_friday, time, timing};

#[test]
fn every_counts_from_the_epoch_or_its_start() {
    let mut timing = timing(Trigger::Every(Span::seconds(90)), "Asia/Kathmandu");
    let after = time("2027-01-01T00:00:10.5Z");
    let schedule = Schedule::new(&timing, None).unwrap();
    assert_eq!(schedule.next(after), Some(time("2027-01-01T00:01:30Z")));

    let (start, end) = (time("2027-01-01T00:05:01Z"), time("2027-01-01T00:06:31Z"));
    (timing.start, timing.end) = (Some(start), Some(end));
    let schedule = Schedule::new(&timing, None).unwrap();
    assert_eq!(following(&schedule, after, 5), [start, end]);
    assert_eq!(schedule.previous(Time::MAX), Some(end));
    assert_eq!(schedule.previous(start), None);
}

#[test]
fn at_fires_once_and_untimed_triggers_never() {
    let at = time("2027-01-01T00:00:00.250Z");
    let schedule = Schedule::new(&timing(Trigger::At(at), "UTC"), None).unwrap();
    assert_eq!(following(&schedule, at - Span(1), 5), [at]);
    assert_eq!(schedule.count(Time::MIN, at), 1);
    assert_eq!(schedule.count(Time::MIN, at - Span(1)), 0);
    assert_eq!(schedule.previous(Time::MAX), Some(at));
    assert_eq!(schedule.previous(at), None);
    for trigger in [Trigger::None, Trigger::After(vec!["load".into()])] {
        let schedule = Schedule::new(&timing(trigger, "UTC"), None).unwrap();
        assert_eq!((schedule.next(at), schedule.previous(at)), (None, None));
    }
}

#[test]
fn a_delay_has_one_known_time_and_waits_for_its_calendar() {
    let mut timing = timing(Trigger::Delay(Span::hours(2)), "Asia/Shanghai");
    timing.start = Some(time("2027-01-06T09:00+08:00"));
    timing.end = Some(time("2027-01-13T00:00+08:00"));
    let calendar = monday_to_friday(&["2027-01-11"], &[]);
    let schedule = Schedule::new(&timing, Some(&calendar)).unwrap();
    for (after, next) in [
        ("2027-01-06T08:30+08:00", Some("2027-01-06T09:00+08:00")),
        ("2027-01-06T09:00+08:00", Some("2027-01-06T11:00+08:00")),
        ("2027-01-08T23:00+08:00", Some("2027-01-12T00:00+08:00")),
        ("2027-01-12T23:00+08:00", None),
    ] {
        assert_eq!(schedule.next(time(after)), next.map(time), "{after}");
        assert_eq!(schedule.nth(time(after), 2), None);
        assert_eq!(
            schedule.count(time(after), Time::MAX),
            u64::from(next.is_some())
        );
    }
}

#[test]
fn a_calendar_removes_and_adds_days_in_the_zone_of_the_job() {
    let calendar = monday_to_friday(&["2027-02-05", "2027-02-08"], &["2027-02-07"]);
    let daily = crate::cron_trigger("0 2 * * *", None).unwrap();
    let schedule = Schedule::new(&timing(daily, "Asia/Shanghai"), Some(&calendar)).unwrap();
    assert_eq!(
        following(&schedule, time("2027-02-04T12:00+08:00"), 2),
        ["2027-02-07T02:00+08:00", "2027-02-09T02:00+08:00"].map(time)
    );
}

/// Visiting these one by one would take hours.
#[test]
fn decades_of_seconds_are_counted_by_the_day() {
    let schedule = cron("* * * * * ?", None, "America/New_York").unwrap();
    let (after, through) = (time("2027-01-01T00:00Z"), time("2097-07-01T00:00Z"));
    let seconds = (through - after).0 / 1000;
    assert_eq!(schedule.count(after, through), seconds);
    assert_eq!(schedule.nth(after, seconds), Some(through));
    assert_eq!(schedule.nth(after, 0), None);
    assert_eq!(
        schedule.previous(Time::MAX),
        Some(time("2100-12-31T23:59:59-05:00"))
    );
}
