use quorate_api::document::{FieldError, TimerDoc, from_json};
use quorate_model::{Span, Time, Timer, limits};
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
    doc.into_timer(NOW)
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
        (json!({"in": null}), "at", "`at` or `in`"),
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
    assert_eq!(keys, ["at", "expires", "in", "key", "payload", "version"]);
    assert_eq!(schema["required"], json!(null));
}
