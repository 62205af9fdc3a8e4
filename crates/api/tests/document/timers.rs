use std::sync::Arc;

use quorate_api::document::{FieldError, TimerContext, TimerDoc, from_json};
use quorate_model::{Dialect, Recurrence, Span, Time, Timer, limits};
use serde_json::{Value, json};

use crate::{assert_refused, with};

/// 2027-01-01T00:00:00Z.
const NOW: Time = Time(1_798_761_600_000);

fn timer(changes: Value) -> Result<Timer, FieldError> {
    let text = with(json!({"key": "meeting/7", "in": "1h"}), &changes).to_string();
    let doc: TimerDoc = from_json(text.as_bytes())?;
    assert_eq!(
        from_json(json!(doc).to_string().as_bytes()),
        Ok(doc.clone())
    );
    doc.into_timer(&mut TimerContext::new(NOW, "Asia/Shanghai".into()))
}

#[test]
fn times_and_durations_give_the_same_timer() {
    let (at, expires) = (NOW + Span::hours(1), NOW + Span::hours(3));
    let wanted = Timer::new("meeting/7", "会议", at, Some(expires), 4);
    for times in [
        json!({"expires": "2h"}),
        json!({"in": null, "at": "2027-01-01T09:00:00+08:00", "expires": "2027-01-01T03:00:00Z"}),
    ] {
        let rest = json!({"payload": "会议", "version": 4});
        assert_eq!(timer(with(times, &rest)).as_ref(), Ok(&wanted));
    }
    assert_eq!(
        timer(json!({"key": 7})),
        Ok(Timer::new("7", "", at, None, 0))
    );
}

#[test]
fn a_bad_timer_is_refused_with_its_field() {
    let over = |limit: usize| "x".repeat(limit + 1);
    for (changes, field, cause) in [
        (json!({"key": null}), "key", "is required"),
        (json!({"key": ""}), "key", "empty"),
        (json!({"key": ".."}), "key", "only dots"),
        (json!({"key": "a\n"}), "key", "control character"),
        (
            json!({"key": over(limits::TIMER_KEY_BYTES)}),
            "key",
            "limit",
        ),
        (json!({"in": null}), "at", "`at`, `in` or `cron`"),
        (json!({"at": "2027-01-01T00:00:00Z"}), "in", "with `at`"),
        (json!({"in": "-5s"}), "in", "not a duration"),
        (json!({"in": "4000d"}), "in", "3660d"),
        (
            json!({"payload": {"id": 1}}),
            "payload",
            "expected a string",
        ),
        (json!({"payload": "\0"}), "payload", "NUL"),
        (
            json!({"payload": over(limits::PAYLOAD_BYTES)}),
            "payload",
            "limit",
        ),
        (
            json!({"expires": "2027-01-01T00:30:00Z"}),
            "expires",
            "before the timer is due",
        ),
        (json!({"expires": "2027-01-02"}), "expires", "not a time"),
        (json!({"expires": "soon"}), "expires", "not a duration"),
        (
            json!({"expire": "1h"}),
            "expire",
            r#"did you mean "expires"?"#,
        ),
    ] {
        assert_refused(timer(changes), field, cause);
    }
}

#[test]
fn the_schema_has_the_keys_that_users_write() {
    let schema = json!(<TimerDoc as utoipa::PartialSchema>::schema());
    let mut keys = Vec::from_iter(schema["properties"].as_object().unwrap().keys());
    keys.sort();
    assert_eq!(
        keys,
        [
            "at", "cron", "dialect", "expires", "in", "key", "payload", "timezone", "version"
        ]
    );
    assert_eq!(schema["required"], json!(null));
}

fn recurring(changes: Value) -> Value {
    with(json!({"in": null, "cron": "0  9 * * *"}), &changes)
}

#[test]
fn a_recurring_timer_is_first_due_after_now_in_its_own_zone_or_its_jobs() {
    for (changes, timezone, hours) in [
        (json!({}), "Asia/Shanghai", 1),
        (
            json!({"timezone": "america/new_york"}),
            "America/New_York",
            14,
        ),
        // It is 09:00 there now.
        (json!({"timezone": "UTC+9"}), "+09:00", 24),
    ] {
        let recurrence = Recurrence {
            cron: "0 9 * * *".into(),
            dialect: Dialect::Unix,
            timezone: timezone.into(),
        };
        let wanted = Timer::new("meeting/7", "", NOW + Span::hours(hours), None, 0);
        assert_eq!(
            timer(recurring(changes)),
            Ok(wanted.recurring(Some(recurrence.into())))
        );
    }
}

#[test]
fn timers_share_a_schedule_only_if_its_zone_and_dialect_agree_too() {
    let mut context = TimerContext::new(NOW, "UTC".into());
    let mut check = |changes: Value| {
        let doc = with(
            json!({"key": "k", "cron": "0 0 0 ? * 2", "dialect": "Quartz"}),
            &changes,
        );
        let doc: TimerDoc = from_json(doc.to_string().as_bytes()).unwrap();
        doc.into_timer(&mut context).unwrap()
    };
    // It is a Friday, and day 2 is Quartz's Monday and Spring's Tuesday.
    let first = check(json!({}));
    assert_eq!(first.at, NOW + Span::hours(72));
    assert_eq!(
        check(json!({"dialect": "spring"})).at,
        NOW + Span::hours(96)
    );
    assert_eq!(
        check(json!({"timezone": "+01:00"})).at,
        NOW + Span::hours(71)
    );
    let again = check(json!({"key": "other"}));
    assert!(Arc::ptr_eq(
        &first.recurrence.unwrap(),
        &again.recurrence.unwrap()
    ));
}

#[test]
fn a_recurring_timer_that_has_ended_can_still_be_put() {
    let ended = timer(recurring(json!({"expires": "2026-12-31T00:00:00Z"}))).unwrap();
    assert_eq!(ended.expires(), Some(NOW - Span::hours(24)));
}

#[test]
fn a_bad_recurrence_is_refused_with_its_field() {
    for (changes, field, cause) in [
        (json!({"in": "1h"}), "cron", "with `at` or `in`"),
        (
            json!({"at": "2027-01-01T00:00:00Z"}),
            "cron",
            "with `at` or `in`",
        ),
        (json!({"cron": "0 25 * * *"}), "cron", "25"),
        (json!({"cron": "0 0 30 2 *"}), "cron", "never"),
        (json!({"cron": "0 0 9 * * ? 2026"}), "cron", "have passed"),
        (
            json!({"timezone": "Mars/Olympus"}),
            "timezone",
            "Mars/Olympus",
        ),
        (json!({"expires": "1h"}), "expires", "not a duration"),
        (
            json!({"cron": null, "in": "1h", "timezone": "UTC"}),
            "timezone",
            "with `cron`",
        ),
        (
            json!({"cron": null, "in": "1h", "dialect": "unix"}),
            "dialect",
            "with `cron`",
        ),
    ] {
        assert_refused(timer(recurring(changes)), field, cause);
    }
}
