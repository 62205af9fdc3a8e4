use jiff::civil::date;
use quorate_api::document::{CalendarDoc, FieldError, from_json};
use quorate_model::{Calendar, Key};
use serde_json::{Value, json};

use crate::{assert_refused, with};

fn calendar(changes: Value) -> Result<(Key, Calendar), FieldError> {
    let text = with(json!({"name": "work"}), &changes).to_string();
    from_json::<CalendarDoc>(text.as_bytes())?.into_calendar("ops")
}

#[test]
fn ranges_expand_and_come_back() {
    let (key, days) = calendar(json!({
        "weekdays": "Monday-FRI",
        "remove": ["2027-02-27 .. 2027-03-01", "2027/1/1", "2027-03-02"],
        "add": ["2027-02-28"],
    }))
    .unwrap();
    let counted = [(2, 26), (2, 27), (2, 28), (3, 2), (3, 3)];
    let counted = counted.map(|(month, day)| days.contains(date(2027, month, day)));
    assert_eq!(counted, [true, false, true, false, true]);
    let back = json!(CalendarDoc::from_calendar(&key, &days));
    assert_eq!(
        back,
        json!({
            "name": "work", "namespace": "ops", "weekdays": ["mon", "tue", "wed", "thu", "fri"],
            "remove": ["2027-01-01", "2027-02-27..2027-03-02"], "add": ["2027-02-28"],
        })
    );
    assert_eq!(calendar(back), Ok((key, days)));
}

#[test]
fn weekdays_wrap_around_and_default_to_all() {
    let weekdays = |changes| calendar(changes).unwrap().1.weekdays.map(u8::from);
    assert_eq!(weekdays(json!({})), [1; 7]);
    assert_eq!(
        weekdays(json!({"weekdays": ["sat-mon", "wed"]})),
        [1, 0, 1, 0, 0, 1, 1]
    );
}

#[test]
fn a_bad_calendar_is_refused_with_its_field() {
    for (changes, field, cause) in [
        (json!({"name": "a/b"}), "name", "cannot contain /"),
        (
            json!({"weekdays": ["mon", "1"]}),
            "weekdays[1]",
            "not a weekday",
        ),
        (json!({"weekdays": []}), "weekdays", "no day"),
        (json!({"remove": ["2027-02-30"]}), "remove[0]", "not a date"),
        (json!({"remove": ["01/02/2027"]}), "remove[0]", "not a date"),
        (json!({"remove": ["01/02/03"]}), "remove[0]", "not a date"),
        (
            json!({"add": ["2027-02-01T00:00:00Z"]}),
            "add[0]",
            "not a date",
        ),
        (
            json!({"add": ["2027-02-02..2027-02-01"]}),
            "add[0]",
            "is before",
        ),
        (
            json!({"add": ["2000-01-01..2099-01-01"]}),
            "add[0]",
            "the limit is 20000",
        ),
    ] {
        assert_refused(calendar(changes), field, cause);
    }
}
