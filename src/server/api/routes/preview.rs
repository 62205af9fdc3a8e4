//! Trying a schedule out, with the same checks that a job's gets.

use axum::{Extension, Json};
use quorate_api::document::{Defaults, FieldError, JobDoc};
use quorate_api::wire::{CronDay, CronReading, Preview, Stamp};
use quorate_engine::Refusal;
use quorate_model::{Dialect, Trigger};
use quorate_schedule::{CronFields, DayRule, MonthDay, Schedule};

use crate::server::api::context::{Authorized, Reply, RequestContext};
use crate::server::api::error::Result;
use crate::server::cluster::wall_clock;

const TIMES: usize = 5;

/// The next times of a schedule that no job has yet, and how its cron expression is read
#[utoipa::path(get, path = "/v1/preview", tag = "jobs",
    params(
        ("cron" = Option<String>, Query, description = "This and the next seven are as in a job."),
        ("dialect" = Option<Dialect>, Query),
        ("every" = Option<String>, Query),
        ("at" = Option<Stamp>, Query),
        ("start" = Option<Stamp>, Query),
        ("end" = Option<Stamp>, Query),
        ("timezone" = Option<String>, Query),
        ("calendar" = Option<String>, Query),
        ("count" = Option<u32>, Query, description = "From 1 to 1000; 5 by default."),
    ),
    responses((status = 200, body = Preview)))]
pub(super) async fn get_preview(Extension(context): Authorized) -> Reply<Preview> {
    context
        .read(|context, state| {
            let defaults = Defaults {
                namespace: context.namespace()?,
                timezone: context.cluster.timezone(),
            };
            let (spec, _) = job_from_query(context)?.into_spec(&defaults)?;
            let (timing, calendar) = (&spec.timing, state.calendar_of(&spec));
            if let (Some(name), None) = (&timing.calendar, calendar) {
                return Err(Refusal::NotFound(format!("there is no calendar {name:?}")).into());
            }
            let schedule = Schedule::new(timing, calendar).map_err(FieldError::from)?;
            let times =
                std::iter::successors(schedule.next(wall_clock()), |due| schedule.next(*due));
            let cron = match &timing.trigger {
                Trigger::Cron {
                    expression,
                    dialect,
                } => {
                    let fields =
                        CronFields::parse(expression, *dialect).map_err(FieldError::from)?;
                    Some(reading(fields, *dialect))
                }
                _ => None,
            };
            Ok(Json(Preview {
                timezone: timing.timezone.to_string(),
                times: (times.take(context.query.count("count", TIMES)?).map(Stamp)).collect(),
                cron,
            }))
        })
        .await
}

/// A job that has the query's schedule, and is never stored.
fn job_from_query(context: &RequestContext) -> Result<JobDoc> {
    let query = &context.query;
    Ok(JobDoc {
        name: Some("preview".into()),
        shell: Some("true".into()),
        cron: query.get("cron")?,
        dialect: query.read("dialect", |word| serde_json::from_value(word.into()))?,
        every: query.get("every")?,
        at: query.time("at")?,
        start: query.time("start")?,
        end: query.time("end")?,
        timezone: query.get("timezone")?,
        calendar: query.get("calendar")?,
        ..JobDoc::default()
    })
}

fn reading(CronFields { times, days, .. }: CronFields, dialect: Dialect) -> CronReading {
    let values = |bits: u64| (0..u64::BITS).filter(|n| bits >> n & 1 == 1).collect();
    CronReading {
        dialect,
        seconds: values(times.seconds),
        minutes: values(times.minutes),
        hours: values(times.hours),
        month_days: days.month_days.into_iter().map(day).collect(),
        weekdays: days.weekdays.into_iter().map(day).collect(),
        either: days.either,
        months: days.months.into_iter().collect(),
        years: days.years.into_iter().collect(),
    }
}

fn day(rule: DayRule) -> CronDay {
    let of_month = |day, nearest| match day {
        MonthDay::Number(day) => CronDay::Day { day, nearest },
        MonthDay::BeforeLast(days) => CronDay::BeforeLast { days, nearest },
    };
    match rule {
        DayRule::OfMonth(day) => of_month(day, false),
        DayRule::NearestWeekday(day) => of_month(day, true),
        DayRule::Weekday(weekday) => CronDay::Weekday { weekday },
        DayRule::NthWeekday(weekday, nth) => CronDay::NthWeekday { weekday, nth },
        DayRule::LastWeekday(weekday) => CronDay::LastWeekday { weekday },
    }
}
