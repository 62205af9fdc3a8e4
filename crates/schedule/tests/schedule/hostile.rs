//! No input panics, and what is accepted keeps its order.

use proptest::prelude::*;
use proptest::sample::select;
use quorate_model::{Dialect, Span, Time, Trigger};
use quorate_schedule::{Schedule, dialect_of, zone, zone_name};

use crate::{monday_to_friday, seeded, timing};

fn expression() -> impl Strategy<Value = String> {
    let piece = select(
        "* ? L W # - / , 0 1 7 31 59 255 2100 4294967295 99999999999 MON sun JAN 周 ß @ \0"
            .split(' ')
            .collect::<Vec<_>>(),
    );
    let field = prop_oneof![
        3 => Just("*".to_owned()),
        1 => prop::collection::vec(piece, 1..5).prop_map(|pieces| pieces.concat()),
    ];
    prop_oneof![
        9 => prop::collection::vec(field, 5..8).prop_map(|fields| fields.join(" ")),
        1 => any::<String>(),
    ]
}

fn instant() -> impl Strategy<Value = Time> {
    let edges = [
        i64::MIN,
        -377_705_023_201_000,
        0,
        253_402_207_200_000,
        i64::MAX,
    ];
    let near_edge = (select(edges.to_vec()), -2000..2000_i64);
    prop_oneof![
        near_edge.prop_map(|(edge, by)| edge.saturating_add(by)),
        any::<i64>(),
        -10_i64.pow(12)..5 * 10_i64.pow(12),
    ]
    .prop_map(Time)
}

fn dialect() -> impl Strategy<Value = Dialect> {
    select(vec![Dialect::Unix, Dialect::Quartz, Dialect::Spring])
}

fn trigger() -> impl Strategy<Value = Trigger> {
    let span = || prop_oneof![any::<u64>(), 0..200_u64, 0..10_u64.pow(12)].prop_map(Span);
    let cron = select(vec!["* * * * *", "30 2 L * 5#5"]).prop_map(|expression| Trigger::Cron {
        expression: expression.into(),
        dialect: Dialect::Unix,
    });
    prop_oneof![
        cron,
        span().prop_map(Trigger::Every),
        span().prop_map(Trigger::Delay),
        instant().prop_map(Trigger::At),
    ]
}

proptest! {
    #![proptest_config(seeded(3000))]

    #[test]
    fn any_expression(text in expression(), dialect in dialect(), after in instant()) {
        let dialect = dialect_of(&text, None).unwrap_or(dialect);
        let trigger = Trigger::Cron { expression: text.into(), dialect };
        match Schedule::new(&timing(trigger, "Europe/Berlin"), None) {
            Ok(schedule) => prop_assert!(schedule.next(after).is_none_or(|next| next > after)),
            Err(error) => prop_assert_eq!(error.field, "cron"),
        }
    }
}

proptest! {
    #![proptest_config(seeded(300))]

    #[test]
    fn any_zone(name in "(UTC|gmt|)[-+]?[0-9:+周]{0,5}|\\PC{0,6}") {
        if let Ok(stored) = zone_name(&name) {
            prop_assert_eq!(zone(&stored), zone(&name));
        }
    }

    #[test]
    fn any_times(
        trigger in trigger(),
        bounds in (prop::option::of(instant()), prop::option::of(instant())),
        zone in select(vec!["UTC", "+18:00", "America/Juneau"]),
        calendar in prop::option::weighted(0.2, Just(monday_to_friday(&[], &[]))),
        at in instant(),
        n in prop_oneof![0..3_u64, any::<u64>()],
    ) {
        let mut timing = timing(trigger, zone);
        (timing.start, timing.end) = bounds;
        if let Ok(schedule) = Schedule::new(&timing, calendar.as_ref()) {
            prop_assert!(schedule.previous(at).is_none_or(|previous| previous < at));
            if let Some(due) = schedule.nth(at, n) {
                prop_assert!(due > at);
                prop_assert_eq!(schedule.count(at, due), n);
            }
        }
    }
}
