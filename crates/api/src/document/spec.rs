//! Converts a job as written into the model's `Spec`, and a `Spec` back into a job as written.
//!
//! Both directions take their input apart and build their output field by field, with no `..`. So a
//! field that is added to `JobDoc` or to `Spec` does not compile until it is checked on the way in
//! and read back on the way out.

use quorate_model::{
    Action, DEFAULT_NAMESPACE, Missed, Name, Placement, Shards, Span, Spec, limits,
};
use quorate_schedule::dialect_of;

use super::action::{ActionFields, ProcessFields};
use super::check::{self, check_labels, check_name, within};
use super::error::FieldError;
use super::http::HttpDoc;
use super::job::{JobDoc, ShardsDoc};
use super::notify::NotifyListDoc;
use super::round::check_round;
use super::timing::{TimingFields, TriggerFields};

/// The defaults that depend on the request and the cluster. `Spec::new` has all the others.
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
    /// Checks the job and fills in its defaults. Also returns `paused`, which a `Spec` does not
    /// hold.
    pub fn into_spec(self, defaults: &Defaults) -> Result<(Spec, Option<bool>), FieldError> {
        let JobDoc {
            name,
            namespace,
            description,
            cron,
            every,
            delay,
            at,
            after,
            when,
            start,
            end,
            calendar,
            jitter,
            timezone,
            dialect,
            shell,
            command,
            http,
            handler,
            xxl,
            env,
            dir,
            user,
            stdin,
            shards,
            shards_from,
            placement,
            selector,
            per_worker,
            pool,
            overlap,
            grace,
            missed,
            retries,
            backoff,
            timeout,
            failover,
            lease,
            concurrency,
            rate,
            notify,
            metrics,
            paused,
            start_paused,
            // Only the cluster sets these. They are accepted so that a job can be put back as read.
            revision: _,
            next_at: _,
            status: _,
        } = self;

        let namespace = namespace.as_deref().unwrap_or(&defaults.namespace);
        let key = check::key(name.as_deref(), namespace)?;
        let timing = TimingFields {
            trigger: TriggerFields {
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
        };
        let timing = timing.checked(&key, &defaults.timezone)?;
        let action = ActionFields {
            shell,
            command,
            http,
            handler,
            xxl,
            process: ProcessFields {
                env,
                dir,
                user,
                stdin,
            },
        };
        // Some of the defaults depend on the action.
        let default = Spec::new(key, timing.timezone.clone(), action.checked()?);

        let placement = placement.unwrap_or(default.placement);
        let missed = missed.unwrap_or(default.missed);
        // Every start is a little late, so with almost no grace `skip` would skip every run.
        let least_grace = match missed {
            Missed::Skip => limits::SHORTEST_INTERVAL,
            Missed::Latest | Missed::All => Span::ZERO,
        };
        let selector = selector.unwrap_or(default.selector);
        let spec = Spec {
            key: default.key,
            description: description.map(checked_description).transpose()?,
            timing,
            action: default.action,
            shards: shards.map_or(Ok(default.shards), |shards| shards.checked(placement))?,
            placement,
            selector: check_labels("selector", &selector).map(|()| selector)?,
            per_worker: count("per_worker", per_worker, 1, limits::SLOTS)?.or(default.per_worker),
            overlap: overlap.unwrap_or(default.overlap),
            grace: span("grace", grace, least_grace)?.unwrap_or(default.grace),
            missed,
            retries: count("retries", retries, 0, limits::RETRIES)?.unwrap_or(default.retries),
            backoff: span("backoff", backoff, Span::ZERO)?.unwrap_or(default.backoff),
            timeout: span("timeout", timeout, Span(1))?.or(default.timeout),
            failover: failover.unwrap_or(default.failover),
            lease: span("lease", lease, limits::SHORTEST_LEASE)?.unwrap_or(default.lease),
            concurrency: count("concurrency", concurrency, 1, limits::CONCURRENCY)?
                .unwrap_or(default.concurrency),
            rate: count("rate", rate, 1, limits::RATE)?.or(default.rate),
            notify: notify.map_or(Ok(default.notify), NotifyListDoc::checked)?,
            when: when.unwrap_or(default.when),
            shards_from: reference("shards_from", shards_from)?.or(default.shards_from),
            pool: reference("pool", pool)?.or(default.pool),
            metrics: metrics.unwrap_or(default.metrics),
        };
        check_round(&spec)?;
        check_for_executors(&spec)?;
        if paused.is_some() && start_paused.is_some() {
            return Err(FieldError::new(
                "start_paused",
                "cannot be set with `paused`",
            ));
        }
        Ok((spec, paused))
    }

    /// The job with every value that is in effect. The caller adds `revision` and `next_at`.
    pub fn full(spec: &Spec, paused: bool) -> JobDoc {
        JobDoc::from_spec(spec, Some(paused), &Baseline(None))
    }

    /// The job without the values that are defaults. The time zone stays, since another cluster's
    /// default may differ.
    pub fn brief(spec: &Spec, paused: bool) -> JobDoc {
        let (key, timezone) = (spec.key.clone(), spec.timing.timezone.clone());
        let default = Spec::new(key, timezone, Action::clone(&spec.action));
        let mut doc = JobDoc::from_spec(spec, paused.then_some(true), &Baseline(Some(default)));

        // The defaults of these three do not come from `Spec::new`.
        let inferred = doc
            .cron
            .as_ref()
            .and_then(|cron| dialect_of(cron, None).ok());
        doc.dialect.take_if(|dialect| Some(*dialect) == inferred);
        doc.namespace.take_if(|name| name == DEFAULT_NAMESPACE);
        if let Some(http) = &mut doc.http {
            http.method.take_if(|name| name == HttpDoc::DEFAULT_METHOD);
        }
        doc
    }

    fn from_spec(spec: &Spec, paused: Option<bool>, baseline: &Baseline) -> JobDoc {
        let Spec {
            key,
            description,
            timing,
            action,
            shards,
            placement,
            selector,
            per_worker,
            overlap,
            grace,
            missed,
            retries,
            backoff,
            timeout,
            failover,
            lease,
            concurrency,
            rate,
            notify,
            when,
            shards_from,
            pool,
            metrics,
        } = spec;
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
        } = timing.into();
        let ActionFields {
            shell,
            command,
            http,
            handler,
            xxl,
            process:
                ProcessFields {
                    env,
                    dir,
                    user,
                    stdin,
                },
        } = Action::clone(action).into();
        JobDoc {
            name: Some(key.name.to_string()),
            namespace: Some(key.namespace.to_string()),
            description: description.as_deref().map(str::to_owned),
            cron,
            every,
            delay,
            at,
            when: after.as_ref().and(baseline.changed(when, |job| &job.when)),
            after,
            start,
            end,
            calendar,
            jitter,
            timezone,
            dialect,
            shell,
            command,
            http,
            handler,
            xxl,
            env,
            dir,
            user,
            stdin,
            shards: (baseline.changed(shards, |job| &job.shards))
                .filter(|_| shards_from.is_none())
                .map(Into::into),
            shards_from: shards_from.as_deref().map(str::to_owned),
            placement: baseline.changed(placement, |job| &job.placement),
            selector: (!selector.is_empty()).then(|| selector.clone()),
            per_worker: baseline
                .changed(per_worker, |job| &job.per_worker)
                .flatten(),
            pool: pool.as_deref().map(str::to_owned),
            overlap: baseline.changed(overlap, |job| &job.overlap),
            grace: baseline.changed(grace, |job| &job.grace),
            missed: baseline.changed(missed, |job| &job.missed),
            retries: baseline.changed(retries, |job| &job.retries),
            backoff: baseline.changed(backoff, |job| &job.backoff),
            timeout: baseline.changed(timeout, |job| &job.timeout).flatten(),
            failover: baseline.changed(failover, |job| &job.failover),
            lease: baseline.changed(lease, |job| &job.lease),
            concurrency: baseline.changed(concurrency, |job| &job.concurrency),
            rate: baseline.changed(rate, |job| &job.rate).flatten(),
            notify: NotifyListDoc::from_list(notify),
            metrics: metrics.then_some(true),
            paused,
            start_paused: None,
            revision: None,
            next_at: None,
            status: None,
        }
    }
}

/// The job whose values are left out of a document. With none, every value is written.
struct Baseline(Option<Spec>);

impl Baseline {
    /// The value, unless the baseline has the same one in `field`.
    fn changed<T: Clone + PartialEq>(&self, value: &T, field: fn(&Spec) -> &T) -> Option<T> {
        (self.0.as_ref().map(field) != Some(value)).then(|| value.clone())
    }
}

impl ShardsDoc {
    fn checked(self, placement: Placement) -> Result<Shards, FieldError> {
        let shards = match self {
            ShardsDoc::Count(count) => Shards::Count(count),
            ShardsDoc::Params(params) => {
                for (index, param) in params.iter().enumerate() {
                    let field = format!("shards[{index}]");
                    check::argument(&field, param, limits::SHARD_PARAM_BYTES)?;
                }
                Shards::Params(params.into_iter().map(Name::from).collect())
            }
        };
        within("shards", shards.count(), 1, limits::SHARDS)?;
        if placement == Placement::Every && shards != Shards::Count(1) {
            let message = "cannot be set with placement `every`, which makes one for each worker";
            return Err(FieldError::new("shards", message));
        }
        Ok(shards)
    }
}

impl From<Shards> for ShardsDoc {
    fn from(shards: Shards) -> ShardsDoc {
        match shards {
            Shards::Count(count) => ShardsDoc::Count(count),
            Shards::Params(params) => {
                ShardsDoc::Params(params.iter().map(Name::to_string).collect())
            }
        }
    }
}

fn checked_description(text: String) -> Result<Name, FieldError> {
    check::at_most(
        "description",
        text.len(),
        limits::DESCRIPTION_BYTES,
        "bytes",
    )?;
    Ok(text.into())
}

fn reference(field: &str, name: Option<String>) -> Result<Option<Name>, FieldError> {
    name.map(|name| check_name(field, &name)).transpose()
}

fn count(
    field: &str,
    count: Option<u32>,
    least: u32,
    most: u32,
) -> Result<Option<u32>, FieldError> {
    count
        .map(|count| within(field, count, least, most))
        .transpose()
}

fn span(field: &str, span: Option<Span>, least: Span) -> Result<Option<Span>, FieldError> {
    span.map(|span| within(field, span, least, limits::LONGEST_SPAN))
        .transpose()
}

/// Refuses the settings that an XXL-JOB executor would silently ignore.
fn check_for_executors(spec: &Spec) -> Result<(), FieldError> {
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
    } else if handler.param.is_some() && spec.shards_from.is_some() {
        (
            "handler.param",
            "an executor takes one parameter, and `shards_from` gives each shard its own",
        )
    } else {
        return Ok(());
    };
    Err(FieldError::new(field, message))
}
