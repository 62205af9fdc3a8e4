//! The fields of a job that decide its due times, converted to and from the model's `Timing`.

use quorate_model::{Dialect, Key, Name, Span, Time, Timing, Trigger, limits};
use quorate_schedule::{Schedule, dialect_of, zone_name};

use super::check::{self, check_name, within};
use super::error::FieldError;

pub(super) struct TimingFields {
    pub trigger: TriggerFields,
    pub start: Option<Time>,
    pub end: Option<Time>,
    pub calendar: Option<String>,
    pub jitter: Option<Span>,
    pub timezone: Option<String>,
}

/// A job sets at most one trigger. `dialect` goes with `cron`.
#[derive(Default)]
pub(super) struct TriggerFields {
    pub cron: Option<String>,
    pub dialect: Option<Dialect>,
    pub every: Option<Span>,
    pub delay: Option<Span>,
    pub at: Option<Time>,
    pub after: Option<Vec<String>>,
}

impl TimingFields {
    pub(super) fn checked(self, job: &Key, default_timezone: &str) -> Result<Timing, FieldError> {
        let TimingFields {
            trigger:
                TriggerFields {
                    cron,
                    dialect,
                    every,
                    delay,
                    at,
                    after,
                },
            start,
            end,
            calendar,
            jitter,
            timezone,
        } = self;
        let triggers = [
            ("cron", cron.map(|text| cron_trigger(&text, dialect))),
            ("every", every.map(Trigger::Every).map(Ok)),
            ("delay", delay.map(Trigger::Delay).map(Ok)),
            ("at", at.map(Trigger::At).map(Ok)),
            ("after", after.map(|parents| after_trigger(&parents, job))),
        ];
        let (kind, trigger) =
            check::at_most_one("trigger", triggers)?.unwrap_or(("", Ok(Trigger::None)));

        let jitter = jitter.unwrap_or_default();
        let repeating = &["cron", "every", "delay"][..];
        for (field, is_set, kinds) in [
            ("dialect", dialect.is_some(), &["cron"][..]),
            ("start", start.is_some(), repeating),
            ("end", end.is_some(), repeating),
            ("calendar", calendar.is_some(), repeating),
            ("jitter", jitter > Span::ZERO, &["cron", "every", "at"]),
        ] {
            if is_set && !kinds.contains(&kind) {
                let message = format!("applies only to a job with `{}`", kinds.join("` or `"));
                return Err(FieldError::new(field, message));
            }
        }
        if let (Some(start), Some(end)) = (start, end)
            && end < start
        {
            let message = format!("{end} is before the start, {start}");
            return Err(FieldError::new("end", message));
        }

        let timing = Timing {
            trigger: trigger?,
            timezone: zone_name(timezone.as_deref().unwrap_or(default_timezone))?.into(),
            start,
            end,
            calendar: calendar
                .map(|name| check_name("calendar", &name))
                .transpose()?,
            jitter: within("jitter", jitter, Span::ZERO, limits::LONGEST_SPAN)?,
        };
        // Building the schedule checks the expression, the interval, and that the job can ever
        // fire.
        Schedule::new(&timing, None)?;
        Ok(timing)
    }
}

fn cron_trigger(expression: &str, dialect: Option<Dialect>) -> Result<Trigger, FieldError> {
    Ok(Trigger::Cron {
        dialect: dialect_of(expression, dialect)?,
        expression: single_spaced(expression),
    })
}

/// Runs of spaces become one, so that lining up a file's columns does not reschedule anything.
pub(super) fn single_spaced(expression: &str) -> Name {
    Vec::from_iter(expression.split_whitespace())
        .join(" ")
        .into()
}

fn after_trigger(jobs: &[String], child: &Key) -> Result<Trigger, FieldError> {
    if jobs.is_empty() {
        return Err(FieldError::new("after", "must name at least one job"));
    }
    check::at_most("after", jobs.len(), limits::PARENTS, "jobs")?;
    let mut parents = Vec::new();
    for (index, name) in jobs.iter().enumerate() {
        let field = format!("after[{index}]");
        let parent = check_name(&field, name)?;
        if parent == child.name {
            return Err(FieldError::new(&field, "a job cannot come after itself"));
        }
        if parents.contains(&parent) {
            return Err(FieldError::new(&field, format!("{name:?} is named twice")));
        }
        parents.push(parent);
    }
    Ok(Trigger::After(parents))
}

impl From<&Timing> for TimingFields {
    fn from(timing: &Timing) -> TimingFields {
        let Timing {
            trigger,
            timezone,
            start,
            end,
            calendar,
            jitter,
        } = timing;
        TimingFields {
            trigger: trigger.into(),
            start: *start,
            end: *end,
            calendar: calendar.as_deref().map(str::to_owned),
            jitter: (*jitter != Span::ZERO).then_some(*jitter),
            timezone: Some(timezone.to_string()),
        }
    }
}

impl From<&Trigger> for TriggerFields {
    fn from(trigger: &Trigger) -> TriggerFields {
        let mut fields = TriggerFields::default();
        match trigger {
            Trigger::None => {}
            Trigger::Cron {
                expression,
                dialect,
            } => {
                fields.cron = Some(expression.to_string());
                fields.dialect = Some(*dialect);
            }
            Trigger::Every(interval) => fields.every = Some(*interval),
            Trigger::Delay(delay) => fields.delay = Some(*delay),
            Trigger::At(time) => fields.at = Some(*time),
            Trigger::After(parents) => {
                fields.after = Some(parents.iter().map(Name::to_string).collect());
            }
        }
        fields
    }
}
