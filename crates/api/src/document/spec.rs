//! Checks a job as written, and fills in its defaults.

use quorate_model::{
    DEFAULT_NAMESPACE, Key, Missed, Name, Placement, Shards, Span, Spec, Timing, Trigger, limits,
};
use quorate_schedule::{Schedule, dialect_of, zone_name};

use super::check::{self, check_labels, check_name, within};
use super::{Invalid, JobDoc, ShardsDoc, action};

/// What a job has where it says nothing.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Defaults {
    pub namespace: Name,
    pub timezone: Name,
}

impl Default for Defaults {
    fn default() -> Defaults {
        Defaults {
            namespace: DEFAULT_NAMESPACE.into(),
            timezone: "UTC".into(),
        }
    }
}

impl JobDoc {
    /// The job, and `paused` if it was given.
    pub fn into_spec(mut self, defaults: &Defaults) -> Result<(Spec, Option<bool>), Invalid> {
        let namespace = self.namespace.as_deref().unwrap_or(&defaults.namespace);
        let key = check::key(self.name.as_deref(), namespace)?;
        let timing = self.timing(&key, defaults)?;
        let mut spec = Spec::new(key, timing.timezone.clone(), action::take(&mut self)?);
        spec.timing = timing;
        if let Some(description) = &self.description {
            let (size, most) = (description.len(), limits::DESCRIPTION_BYTES);
            check::at_most("description", size, most, "bytes")?;
            spec.description = Some(description.as_str().into());
        }
        self.place(&mut spec)?;
        self.set_policies(&mut spec)?;
        if let Some(notify) = self.notify {
            spec.notify = notify.checked()?;
        }
        check_for_executors(&spec)?;
        if self.paused.is_some() && self.start_paused.is_some() {
            return Err(Invalid::new("start_paused", "cannot be set with `paused`"));
        }
        Ok((spec, self.paused))
    }

    fn timing(&self, key: &Key, defaults: &Defaults) -> Result<Timing, Invalid> {
        let triggers = [
            ("cron", self.cron.as_deref().map(|text| self.cron(text))),
            ("every", self.every.map(Trigger::Every).map(Ok)),
            ("delay", self.delay.map(Trigger::Delay).map(Ok)),
            ("at", self.at.map(Trigger::At).map(Ok)),
            ("after", self.after.as_deref().map(|jobs| after(jobs, key))),
        ];
        let (kind, trigger) =
            check::at_most_one("trigger", triggers)?.unwrap_or(("", Ok(Trigger::None)));
        let jitter = self.jitter.unwrap_or_default();
        let repeating = &["cron", "every", "delay"][..];
        for (field, set, triggers) in [
            ("dialect", self.dialect.is_some(), &["cron"][..]),
            ("start", self.start.is_some(), repeating),
            ("end", self.end.is_some(), repeating),
            ("calendar", self.calendar.is_some(), repeating),
            ("jitter", jitter > Span::ZERO, &["cron", "every", "at"]),
        ] {
            if set && !triggers.contains(&kind) {
                let message = format!("applies only to a job with `{}`", triggers.join("` or `"));
                return Err(Invalid::new(field, message));
            }
        }
        if let (Some(start), Some(end)) = (self.start, self.end)
            && end < start
        {
            let message = format!("{end} is before the start, {start}");
            return Err(Invalid::new("end", message));
        }
        let calendar = self.calendar.as_deref();
        let timing = Timing {
            trigger: trigger?,
            timezone: zone_name(self.timezone.as_deref().unwrap_or(&defaults.timezone))?.into(),
            start: self.start,
            end: self.end,
            calendar: calendar
                .map(|name| check_name("calendar", name))
                .transpose()?,
            jitter: within("jitter", jitter, Span::ZERO, limits::LONGEST_SPAN)?,
        };
        Schedule::new(&timing, None)?;
        Ok(timing)
    }

    /// Spacing is evened out, so that lining up a file's columns reschedules nothing.
    fn cron(&self, expression: &str) -> Result<Trigger, Invalid> {
        Ok(Trigger::Cron {
            dialect: dialect_of(expression, self.dialect)?,
            expression: Vec::from_iter(expression.split_whitespace())
                .join(" ")
                .into(),
        })
    }

    fn place(&mut self, spec: &mut Spec) -> Result<(), Invalid> {
        if let Some(shards) = &self.shards {
            spec.shards = shards.checked()?;
        }
        spec.placement = self.placement.unwrap_or(spec.placement);
        if spec.placement == Placement::Every && spec.shards != Shards::Count(1) {
            let message = "cannot be set with placement `every`, which makes one for each worker";
            return Err(Invalid::new("shards", message));
        }
        spec.selector = self.selector.take().unwrap_or_default();
        check_labels("selector", &spec.selector)?;
        spec.per_worker =
            count("per_worker", self.per_worker, 1, limits::SLOTS)?.or(spec.per_worker);
        Ok(())
    }

    fn set_policies(&self, spec: &mut Spec) -> Result<(), Invalid> {
        let span = |field, span: Option<Span>, least| {
            span.map(|span| within(field, span, least, limits::LONGEST_SPAN))
                .transpose()
        };
        spec.overlap = self.overlap.unwrap_or(spec.overlap);
        spec.missed = self.missed.unwrap_or(spec.missed);
        // Every start is a little late, so with no grace to speak of, `skip` would skip them all.
        let least_grace = match spec.missed {
            Missed::Skip => limits::SHORTEST_INTERVAL,
            Missed::Latest | Missed::All => Span::ZERO,
        };
        spec.grace = span("grace", self.grace, least_grace)?.unwrap_or(spec.grace);
        spec.retries = count("retries", self.retries, 0, limits::RETRIES)?.unwrap_or(spec.retries);
        spec.backoff = span("backoff", self.backoff, Span::ZERO)?.unwrap_or(spec.backoff);
        spec.timeout = span("timeout", self.timeout, Span(1))?.or(spec.timeout);
        spec.failover = self.failover.unwrap_or(spec.failover);
        spec.lease = span("lease", self.lease, limits::SHORTEST_LEASE)?.unwrap_or(spec.lease);
        let concurrency = count("concurrency", self.concurrency, 1, limits::CONCURRENCY)?;
        spec.concurrency = concurrency.unwrap_or(spec.concurrency);
        spec.rate = count("rate", self.rate, 1, limits::RATE)?;
        Ok(())
    }
}

/// Refuses what an XXL-JOB executor would ignore.
fn check_for_executors(spec: &Spec) -> Result<(), Invalid> {
    let Some((handler, xxl)) = spec.action.handler().zip(spec.action.xxl()) else {
        return Ok(());
    };
    let (field, message) = if xxl.route.is_some() && spec.placement != Placement::default() {
        ("xxl.route", "cannot be set with `placement`")
    } else if spec.per_worker != Some(1) {
        (
            "per_worker",
            "must be 1: an executor runs a job's attempts one at a time",
        )
    } else if !spec.selector.is_empty() {
        (
            "selector",
            "executors have no labels; list them in `xxl.addresses`",
        )
    } else if handler.param.is_some() && matches!(spec.shards, Shards::Params(_)) {
        (
            "shards",
            "an executor takes one parameter: give a count here, or no `handler.param`",
        )
    } else {
        return Ok(());
    };
    Err(Invalid::new(field, message))
}

impl ShardsDoc {
    fn checked(&self) -> Result<Shards, Invalid> {
        let shards = match self {
            ShardsDoc::Count(count) => Shards::Count(*count),
            ShardsDoc::Params(params) => {
                for (index, param) in params.iter().enumerate() {
                    let field = format!("shards[{index}]");
                    check::argument(&field, param, limits::SHARD_PARAM_BYTES)?;
                }
                Shards::Params(params.iter().map(|param| param.as_str().into()).collect())
            }
        };
        within("shards", shards.count(), 1, limits::SHARDS)?;
        Ok(shards)
    }
}

fn count(field: &str, count: Option<u32>, least: u32, most: u32) -> Result<Option<u32>, Invalid> {
    count
        .map(|count| within(field, count, least, most))
        .transpose()
}

fn after(jobs: &[String], child: &Key) -> Result<Trigger, Invalid> {
    if jobs.is_empty() {
        return Err(Invalid::new("after", "must name at least one job"));
    }
    check::at_most("after", jobs.len(), limits::PARENTS, "jobs")?;
    let mut parents = Vec::new();
    for (index, name) in jobs.iter().enumerate() {
        let field = format!("after[{index}]");
        let parent = check_name(&field, name)?;
        if parent == child.name {
            return Err(Invalid::new(&field, "a job cannot come after itself"));
        }
        if parents.contains(&parent) {
            return Err(Invalid::new(&field, format!("{name:?} is named twice")));
        }
        parents.push(parent);
    }
    Ok(Trigger::After(parents))
}
