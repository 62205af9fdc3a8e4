//! Due times, against recorded cases, other schedulers' faults and a brute-force oracle.

mod cases;
mod hostile;
mod intervals;
mod oracle;
mod refusals;

use std::sync::Arc;

use proptest::test_runner::{Config, RngSeed};
use quorate_model::{Calendar, Dialect, Span, Time, Timing, Trigger};
use quorate_schedule::{Schedule, ScheduleError, dialect_of};

fn time(text: &str) -> Time {
    text.parse().unwrap()
}

fn timing(trigger: Trigger, zone: &str) -> Timing {
    Timing {
        trigger,
        timezone: zone.into(),
        start: None,
        end: None,
        calendar: None,
        jitter: Span::ZERO,
    }
}

fn cron_trigger(expression: &str, dialect: Option<Dialect>) -> Result<Trigger, ScheduleError> {
    Ok(Trigger::Cron {
        expression: expression.into(),
        dialect: dialect_of(expression, dialect)?,
    })
}

fn cron(expression: &str, dialect: Option<Dialect>, zone: &str) -> Result<Schedule, ScheduleError> {
    Schedule::new(&timing(cron_trigger(expression, dialect)?, zone), None)
}

fn following(schedule: &Schedule, after: Time, count: usize) -> Vec<Time> {
    let times = std::iter::successors(schedule.next(after), |time| schedule.next(*time));
    times.take(count).collect()
}

fn monday_to_friday(remove: &[&str], add: &[&str]) -> Arc<Calendar> {
    let days = |texts: &[&str]| {
        let date = |text: &&str| text.parse::<jiff::civil::Date>().unwrap().into();
        texts.iter().map(date).collect()
    };
    Arc::new(Calendar {
        weekdays: [true, true, true, true, true, false, false],
        remove: days(remove),
        add: days(add),
    })
}

fn seeded(cases: u32) -> Config {
    Config {
        cases,
        rng_seed: RngSeed::Fixed(2027),
        failure_persistence: None,
        ..Config::default()
    }
}
