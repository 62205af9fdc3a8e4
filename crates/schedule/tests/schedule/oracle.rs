//! Random schedules against a walk of every minute. The walk shares no code with the product: each
//! expression is made together with its meaning, so nothing here parses one.

use std::sync::Arc;

use jiff::ToSpan;
use jiff::civil::{Date, DateTime};
use jiff::tz::TimeZone;
use proptest::prelude::*;
use proptest::sample::select;
use quorate_model::{Calendar, Dialect, Span, Time, Timing, Trigger};
use quorate_schedule::{Schedule, zone};

use crate::{seeded, time, timing};

const MINUTE: i64 = 60_000;
const DAY: i64 = 1440 * MINUTE;

/// Shifts of half an hour, an hour, two hours and a day, some of them at midnight.
const CHANGES: [(&str, &str); 8] = [
    ("America/New_York", "2027-01-01T00:00Z"),
    ("Europe/Dublin", "2027-01-01T00:00Z"),
    ("Australia/Lord_Howe", "2027-01-01T00:00Z"),
    ("America/Santiago", "2027-01-01T00:00Z"),
    ("America/Nuuk", "2027-01-01T00:00Z"),
    ("Antarctica/Troll", "2027-01-01T00:00Z"),
    ("America/St_Johns", "2005-01-01T00:00Z"),
    ("Pacific/Apia", "2011-12-01T00:00Z"),
];

#[derive(Clone, Debug)]
struct Field {
    text: String,
    values: Vec<i8>,
}

fn field(least: i8, most: i8) -> impl Strategy<Value = Field> {
    let size = (most - least + 1) as usize;
    let round = move |from: i8| (least..=most).cycle().skip((from - least) as usize);
    let item = (0..6, least..=most, least..=most, 1..=size).prop_map(move |(form, a, b, step)| {
        let range = round(a).take_while(|value| *value != b).chain([b]);
        let (text, values) = match form {
            0 => (format!("*/{step}"), (least..=most).step_by(step).collect()),
            1 => (format!("{a}/{step}"), (a..=most).step_by(step).collect()),
            2 => (format!("{a}-{b}/{step}"), range.step_by(step).collect()),
            3 => (format!("{a}"), vec![a]),
            _ => (format!("{a}-{b}"), range.collect()),
        };
        Field { text, values }
    });
    let list = prop::collection::vec(item, 1..4).prop_map(|items| Field {
        text: Vec::from_iter(items.iter().map(|item| &*item.text)).join(","),
        values: items.into_iter().flat_map(|item| item.values).collect(),
    });
    prop_oneof![1 => Just(star(least, most)), 4 => list]
}

fn star(least: i8, most: i8) -> Field {
    Field {
        text: "*".to_owned(),
        values: (least..=most).collect(),
    }
}

#[derive(Clone, Debug)]
enum Days {
    OfMonth(Field),
    BeforeLast(i8),
    Nearest(i8),
    LastWorking,
    Weekdays(Field),
    Nth(i8, i8),
    LastOf(i8),
}

impl Days {
    fn text(&self) -> String {
        match self {
            Days::OfMonth(field) | Days::Weekdays(field) => field.text.clone(),
            Days::BeforeLast(days) => format!("L-{days}"),
            Days::Nearest(day) => format!("{day}W"),
            Days::LastWorking => "LW".to_owned(),
            Days::Nth(weekday, nth) => format!("{weekday}#{nth}"),
            Days::LastOf(weekday) => format!("{weekday}L"),
        }
    }

    fn has(&self, date: Date, dialect: Dialect) -> bool {
        let number = |date: &Date| match dialect {
            Dialect::Quartz => date.weekday().to_sunday_one_offset(),
            _ => date.weekday().to_monday_one_offset(),
        };
        let month = || {
            let days = date.first_of_month().series(1.day());
            days.take(date.days_in_month() as usize)
        };
        let working = || month().filter(|day| day.weekday().to_monday_one_offset() <= 5);
        let each = |weekday: i8| month().filter(move |day| number(day) == weekday);
        let only = match *self {
            Days::OfMonth(ref field) => return field.values.contains(&date.day()),
            Days::Weekdays(ref field) => return field.values.contains(&number(&date)),
            Days::BeforeLast(days) => Some(date.last_of_month() - days.days()),
            Days::Nearest(day) if day > date.days_in_month() => None,
            Days::Nearest(day) => working().min_by_key(|near| (near.day() - day).abs()),
            Days::LastWorking => working().last(),
            Days::Nth(weekday, nth) => each(weekday).nth(nth as usize - 1),
            Days::LastOf(weekday) => each(weekday).last(),
        };
        only == Some(date)
    }
}

#[derive(Clone, Debug)]
struct Cron {
    dialect: Dialect,
    second: Field,
    minute: Field,
    hour: Field,
    month_day: Days,
    month: Field,
    weekday: Days,
}

fn cron() -> impl Strategy<Value = Cron> {
    let month_day = prop_oneof![
        4 => Just(Days::OfMonth(star(1, 31))),
        3 => field(1, 31).prop_map(Days::OfMonth),
        1 => (0..=30_i8).prop_map(Days::BeforeLast),
        1 => (1..=31_i8).prop_map(Days::Nearest),
        1 => Just(Days::LastWorking),
    ];
    let weekday = prop_oneof![
        4 => Just(Days::Weekdays(star(1, 7))),
        3 => field(1, 7).prop_map(Days::Weekdays),
        1 => (1..=7_i8, 1..=5_i8).prop_map(|(weekday, nth)| Days::Nth(weekday, nth)),
        1 => (1..=7_i8).prop_map(Days::LastOf),
    ];
    let dialect = select(vec![Dialect::Unix, Dialect::Quartz, Dialect::Spring]);
    let month = prop_oneof![Just(star(1, 12)), field(1, 12)];
    let times = (field(0, 59), field(0, 59), field(0, 23));
    (dialect, times, month_day, month, weekday).prop_map(
        |(dialect, (second, minute, hour), month_day, month, weekday)| {
            let mut cron = Cron {
                dialect,
                second,
                minute,
                hour,
                month_day,
                month,
                weekday,
            };
            match (dialect, &mut cron.weekday) {
                (Dialect::Quartz, _) if cron.month_day.text() != "*" => {
                    cron.weekday = Days::Weekdays(star(1, 7));
                }
                // Here `*` starts from Sunday as 0, so its steps are spelled out from there.
                (Dialect::Unix, Days::Weekdays(field)) if field.text.contains("*/") => {
                    (field.text, field.values) = ("*/3".to_owned(), vec![7, 3, 6]);
                }
                _ => {}
            }
            if dialect == Dialect::Unix {
                (cron.second.text, cron.second.values) = (String::new(), vec![0]);
            }
            cron
        },
    )
}

impl Cron {
    fn trigger(&self) -> Trigger {
        let [second, minute, hour, month] =
            [&self.second, &self.minute, &self.hour, &self.month].map(|field| &field.text);
        let (month_day, weekday) = (self.month_day.text(), self.weekday.text());
        Trigger::Cron {
            expression: format!("{second} {minute} {hour} {month_day} {month} {weekday}").into(),
            dialect: self.dialect,
        }
    }

    fn has_date(&self, date: Date) -> bool {
        let fields = [&self.month_day, &self.weekday];
        let starred = fields.iter().any(|days| days.text().starts_with('*'));
        let hits = fields.map(|days| days.has(date, self.dialect));
        let either = self.dialect == Dialect::Unix && !starred;
        self.month.values.contains(&date.month())
            && if either {
                hits[0] || hits[1]
            } else {
                hits[0] && hits[1]
            }
    }

    /// A fixed time fires when the wall clock first reaches or passes it.
    fn walk(&self, zone: &TimeZone, from: i64, to: i64) -> Vec<Time> {
        let wild = |field: &Field| field.text.starts_with('*') || field.text.starts_with("0/");
        let fixed = !wild(&self.minute) && !wild(&self.hour);
        let mut known = (Date::MIN, false);
        let mut has = |civil: DateTime| {
            if known.0 != civil.date() {
                known = (civil.date(), self.has_date(civil.date()));
            }
            known.1
                && self.hour.values.contains(&civil.hour())
                && self.minute.values.contains(&civil.minute())
        };
        let wall = |instant: i64| zone.to_datetime(Time(instant).timestamp());
        let mut highest = wall(from - MINUTE);
        let mut due = Vec::new();
        for instant in (from..to).step_by(MINUTE as usize) {
            let civil = wall(instant);
            let passed = highest.series(1.minute()).skip(1);
            let skipped = fixed && passed.take_while(|minute| *minute < civil).any(&mut has);
            let now = has(civil) && (!fixed || civil > highest);
            let fires = |second: &i8| {
                (now && self.second.values.contains(second)) || (skipped && *second == 0)
            };
            if now || skipped {
                due.extend(
                    (0..60)
                        .filter(fires)
                        .map(|second| Time(instant + i64::from(second) * 1000)),
                );
            }
            highest = highest.max(civil);
        }
        due
    }
}

/// Four days around a clock change, and what else restricts the schedule in them.
#[derive(Clone, Debug)]
struct Setting {
    zone: &'static str,
    change: i64,
    start: Option<Time>,
    end: Option<Time>,
    calendar: Option<Arc<Calendar>>,
    /// Milliseconds from the change, at which to ask.
    probes: Vec<i64>,
}

fn setting() -> impl Strategy<Value = Setting> {
    let near = || {
        prop_oneof![
            -2 * DAY..2 * DAY,
            (-130..130_i64).prop_map(|n| n * MINUTE),
            -2..2_i64
        ]
    };
    let bound = || prop::option::weighted(0.2, near());
    let calendar = prop::option::weighted(0.3, (any::<[bool; 7]>(), -2..2_i64, -2..2_i64));
    let probes = prop::collection::vec(near(), 12);
    (
        select(CHANGES.to_vec()),
        0..6_usize,
        bound(),
        bound(),
        calendar,
        probes,
    )
        .prop_map(|((name, from), nth, start, end, calendar, probes)| {
            let zone = zone(name).unwrap();
            let change = zone
                .following(time(from).timestamp())
                .nth(nth)
                .unwrap()
                .timestamp();
            let day = |days: i64| (zone.to_datetime(change).date() + days.days()).into();
            let change = change.as_millisecond();
            Setting {
                zone: name,
                change,
                start: start.map(|by| Time(change + by)),
                end: end.map(|by| Time(change + by)),
                calendar: calendar.map(|(weekdays, remove, add)| {
                    let (remove, add) = ([day(remove)].into(), [day(add)].into());
                    Arc::new(Calendar {
                        weekdays,
                        remove,
                        add,
                    })
                }),
                probes,
            }
        })
}

impl Setting {
    fn window(&self) -> (i64, i64) {
        (self.change - 2 * DAY, self.change + 2 * DAY)
    }

    /// `due` is every time of the trigger in the window.
    fn check(&self, trigger: Trigger, mut due: Vec<Time>) {
        let zone = zone(self.zone).unwrap();
        due.retain(|time| {
            let date = zone.to_datetime(time.timestamp()).date();
            self.start.is_none_or(|start| *time >= start)
                && self.end.is_none_or(|end| *time <= end)
                && self
                    .calendar
                    .as_ref()
                    .is_none_or(|days| days.contains(date))
        });
        let timing = Timing {
            start: self.start,
            end: self.end,
            ..timing(trigger, self.zone)
        };
        let schedule = match Schedule::new(&timing, self.calendar.as_ref()) {
            Ok(schedule) => schedule,
            Err(error) => {
                return assert!(due.is_empty() && error.message.contains("never"), "{error}");
            }
        };
        let (from, to) = self.window();
        let inside = |time: &Time| (from..to).contains(&time.0);
        let probes = self.probes.iter().map(|by| Time(self.change + by));
        let on_due = due.iter().copied().step_by(due.len() / 8 + 1);
        let probes: Vec<Time> = probes.chain(on_due).collect();
        for (index, &at) in probes.iter().enumerate() {
            let later = &due[due.partition_point(|time| *time <= at)..];
            assert_eq!(
                schedule.next(at).filter(inside),
                later.first().copied(),
                "{at}"
            );
            for n in [2, later.len() / 2 + 1, later.len() + 1] {
                let nth = schedule.nth(at, n as u64).filter(inside);
                assert_eq!(nth, later.get(n - 1).copied(), "{at} + {n}");
            }
            let through = probes[(index + 1) % probes.len()];
            let count = later.partition_point(|time| *time <= through) as u64;
            assert_eq!(schedule.count(at, through), count, "{at} to {through}");
            let earlier = &due[..due.partition_point(|time| *time < at)];
            assert_eq!(
                schedule.previous(at).filter(inside),
                earlier.last().copied(),
                "{at}"
            );
        }
    }
}

proptest! {
    #![proptest_config(seeded(300))]

    #[test]
    fn cron_agrees_around_clock_changes(cron in cron(), setting in setting()) {
        let (from, to) = setting.window();
        setting.check(cron.trigger(), cron.walk(&zone(setting.zone).unwrap(), from, to));
    }

    #[test]
    fn every_agrees_around_clock_changes(step in 1..3000_i64, setting in setting()) {
        let step = step * 15_000;
        let (from, to) = setting.window();
        let origin = setting.start.map_or(0, |start| start.0);
        let times = (origin + (from - origin).div_euclid(step) * step..to).step_by(step as usize);
        let due = times.filter(|time| *time >= from).map(Time).collect();
        setting.check(Trigger::Every(Span(step as u64)), due);
    }

    #[test]
    fn cron_agrees_on_the_dates_of_a_year(mut cron in cron(), year in 1971..2100_i16) {
        for field in [&mut cron.second, &mut cron.minute, &mut cron.hour] {
            if !field.text.is_empty() {
                field.text = "0".to_owned();
            }
        }
        let midnight = |date: Date| Time::from(date.in_tz("UTC").unwrap().timestamp());
        let first = Date::new(year, 1, 1).unwrap();
        let dates = first.series(1.day()).take(365);
        let due: Vec<Time> = dates.filter(|date| cron.has_date(*date)).map(midnight).collect();
        let end = midnight(first) + Span::days(364);
        let timing = Timing { end: Some(end), ..timing(cron.trigger(), "UTC") };
        let found = match Schedule::new(&timing, None) {
            Ok(schedule) => crate::following(&schedule, midnight(first) - Span(1), 400),
            Err(_) => Vec::new(),
        };
        prop_assert_eq!(found, due);
    }
}
