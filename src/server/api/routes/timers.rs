//! A job's timers, one at a time and in bulk.

use std::sync::Arc;

use axum::http::StatusCode;
use axum::{Extension, Json};
use quorate_api::document::{TimerContext, TimerDoc};
use quorate_api::wire::{self, Count, Counts, Page, Replay};
use quorate_engine::{Target, TimerView};
use quorate_model::{JobId, Name, limits};
use quorate_planner::view;

use crate::server::api::context::{Authorized, Reply, RequestContext, from_url};
use crate::server::api::error::{Error, Result};
use crate::server::api::extract::{Body, Path};
use crate::server::api::idempotency::IdempotencyKey;
use crate::server::cluster::wall_clock;
use crate::server::cluster::write::{self, Progress, TimerCounts, WrittenTimer};

/// A job's timers, by key
#[utoipa::path(get, path = "/v1/jobs/{name}/timers", tag = "timers",
    params(
        ("name" = String, Path),
        ("prefix" = Option<String>, Query, description = "Only keys that start with this."),
        ("state" = Option<String>, Query, description = "States, separated by commas."),
    ),
    responses((status = 200, body = Page<wire::Timer>)))]
pub(super) async fn list_timers(
    Extension(context): Authorized,
    Path(name): Path<String>,
) -> Reply<Page<wire::Timer>> {
    context
        .read(move |context, state| {
            let (job, wanted, after) = (
                context.job(state, &name)?,
                context.query.states()?,
                context.cursor::<String>()?,
            );
            let timers = job.timers().list(
                state.store(),
                context.query.text("prefix").unwrap_or_default(),
                after.as_deref(),
                wall_clock(),
            );
            context.filtered_page(
                timers,
                |each| wanted.admit(each.state),
                |each| each.timer.key().to_owned(),
                |each| (each.timer.weight(), view::timer(job.id(), &each)),
            )
        })
        .await
}

/// A timer
#[utoipa::path(get, path = "/v1/jobs/{name}/timers/{*key}", tag = "timers", params(("name" = String, Path), ("key" = String, Path)),
    responses((status = 200, body = wire::Timer)))]
pub(super) async fn get_timer(
    Extension(context): Authorized,
    Path((name, key)): Path<(String, String)>,
) -> Reply<wire::Timer> {
    context
        .read(move |context, state| {
            let job = context.job(state, &name)?;
            let unknown =
                || Error::not_found(format!("job \"{}\" has no timer \"{key}\"", job.spec().key));
            Ok(Json(view::timer(
                job.id(),
                &job.timers()
                    .get(state.store(), &key, wall_clock())
                    .ok_or_else(unknown)?,
            )))
        })
        .await
}

/// Set a timer, or move it
///
/// A recurring timer that is put again with the same schedule keeps its next due time.
#[utoipa::path(put, path = "/v1/jobs/{name}/timers/{*key}", tag = "timers", request_body = TimerDoc,
    params(("name" = String, Path), ("key" = String, Path), ("Idempotency-Key" = Option<String>, Header, description = "A repeat does nothing more, for 30 days.")),
    responses((status = 200, description = "The timer as it now stands", body = wire::Timer), (status = 201, description = "It is new", body = wire::Timer)))]
pub(super) async fn put_timer(
    Extension(context): Authorized,
    Path((name, key)): Path<(String, String)>,
    once: IdempotencyKey,
    body: Body,
) -> Result<(StatusCode, Json<wire::Timer>)> {
    let sent = body.fingerprint();
    let mut doc: TimerDoc = body.json()?;
    from_url("key", &mut doc.key, &key)?;
    let mut checks = timer_context(&context, &name, doc.uses_job_timezone()).await?;
    let timer = doc.into_timer(&mut checks)?;
    let job = context.key(&name)?;
    let once = once.of(format_args!("put {job:?} {key:?} {sent}"));
    let WrittenTimer { is_new, timer } = context
        .write(write::put_timer(job, timer).once(once))
        .await?;
    audit_if_by_person(&context, "timers_set", &name).await?;
    Ok((
        if is_new {
            StatusCode::CREATED
        } else {
            StatusCode::OK
        },
        show_written(&context, name, timer).await?,
    ))
}

/// A program's timers are ordinary traffic, and would flood the audit log. A person's are acts by hand.
async fn audit_if_by_person(
    context: &RequestContext,
    action: &'static str,
    job: &str,
) -> Result<()> {
    if context.principal.person().is_some() {
        context.audit(action, Target::Job(context.key(job)?)).await;
    }
    Ok(())
}

/// The job is read only if its zone is needed, so the usual write costs no read.
async fn timer_context(
    context: &Arc<RequestContext>,
    name: &str,
    uses_job_timezone: bool,
) -> Result<TimerContext> {
    let timezone = if uses_job_timezone {
        let name = name.to_owned();
        context
            .read(move |context, state| {
                Ok(context.job(state, &name)?.spec().timing.timezone.clone())
            })
            .await?
    } else {
        Name::default()
    };
    Ok(TimerContext::new(wall_clock(), timezone))
}

/// Cancel a timer. Its state says whether it had fired
#[utoipa::path(delete, path = "/v1/jobs/{name}/timers/{*key}", tag = "timers",
    params(
        ("name" = String, Path),
        ("key" = String, Path),
        ("version" = Option<u64>, Query, description = "One older than the timer's changes nothing. With a version, an unknown key is remembered as cancelled."),
    ),
    responses((status = 200, body = wire::Timer)))]
pub(super) async fn cancel_timer(
    Extension(context): Authorized,
    Path((name, key)): Path<(String, Name)>,
) -> Reply<wire::Timer> {
    let version = context.query.get("version")?;
    let timer = context
        .write(write::cancel_timer(context.key(&name)?, key, version))
        .await?;
    audit_if_by_person(&context, "timers_cancelled", &name).await?;
    show_written(&context, name, timer).await
}

/// Only a timer with a run needs its job's id, so the usual write costs no read.
async fn show_written(
    context: &Arc<RequestContext>,
    name: String,
    timer: TimerView,
) -> Reply<wire::Timer> {
    let job = match timer.run {
        Some(_) => {
            context
                .read_back(move |context, state| Ok(context.job(state, &name)?.id()))
                .await?
        }
        None => JobId::default(),
    };
    Ok(Json(view::timer(job, &timer)))
}

/// Set or move many timers, all or none
#[utoipa::path(post, path = "/v1/jobs/{name}/timers", tag = "timers", request_body = Vec<TimerDoc>,
    params(("name" = String, Path), ("Idempotency-Key" = Option<String>, Header, description = "A repeat does nothing more, for 30 days.")),
    responses((status = 200, body = Counts)))]
pub(super) async fn put_timers(
    Extension(context): Authorized,
    Path(name): Path<String>,
    key: IdempotencyKey,
    body: Body,
) -> Reply<Counts> {
    let sent = key.0.as_ref().map(|_| body.fingerprint());
    let docs = context
        .compute(move |_| body.list::<TimerDoc>(limits::TIMERS_PER_REQUEST, "timers"))
        .await?;
    let uses_job_timezone = docs.iter().any(TimerDoc::uses_job_timezone);
    let mut checks = timer_context(&context, &name, uses_job_timezone).await?;
    let timers = context.compute(move |_| {
        let timers = docs.into_iter().enumerate();
        timers
            .map(|(index, doc)| {
                Ok(doc
                    .into_timer(&mut checks)
                    .map_err(|invalid| invalid.in_item(index))?)
            })
            .collect()
    });
    let timers = timers.await?;
    let job = context.key(&name)?;
    let key = key.of(format_args!("put {job:?} {sent:?}"));
    let TimerCounts {
        created,
        updated,
        unchanged,
    } = context
        .write(write::put_timers(job, timers).once(key))
        .await?;
    audit_if_by_person(&context, "timers_set", &name).await?;
    Ok(Json(Counts {
        created,
        updated,
        unchanged,
        warnings: Vec::new(),
    }))
}

/// Cancel the pending timers whose keys start with a prefix
///
/// It works in steps. If it fails part of the way, repeat it.
#[utoipa::path(delete, path = "/v1/jobs/{name}/timers", tag = "timers",
    params(("name" = String, Path), ("prefix" = String, Query, description = "It cannot be empty.")),
    responses((status = 200, body = Count)))]
pub(super) async fn cancel_timers(
    Extension(context): Authorized,
    Path(name): Path<String>,
) -> Reply<Count> {
    // An unset variable in a script must not cancel everything.
    let prefix = context
        .query
        .text("prefix")
        .filter(|prefix| !prefix.is_empty());
    let prefix: Name = prefix
        .ok_or_else(|| Error::invalid("prefix", "is required, and cannot be empty"))?
        .into();
    let (mut total, mut after) = (0, None);
    loop {
        let step = write::cancel_timers(context.key(&name)?, prefix.clone(), after);
        let Progress { count, resume } = context
            .write(step)
            .await
            .map_err(|error| error.after_partial_write(total))?;
        (total, after) = (total + count, resume);
        if after.is_none() {
            return Ok(Json(Count { count: total }));
        }
    }
}

/// Run again the failed and lost timer runs of the last 30 days
#[utoipa::path(post, path = "/v1/jobs/{name}/replay", tag = "timers", request_body = Option<Replay>,
    params(("name" = String, Path), ("Idempotency-Key" = Option<String>, Header, description = "A repeat does nothing more, for 30 days.")),
    responses((status = 200, body = Count)))]
pub(super) async fn replay_timers(
    Extension(context): Authorized,
    Path(name): Path<String>,
    key: IdempotencyKey,
    body: Body,
) -> Reply<Count> {
    let Replay { prefix, force } = body.json()?;
    let (job, prefix) = (context.key(&name)?, Name::from(prefix.unwrap_or_default()));
    if prefix.len() > limits::TIMER_KEY_BYTES {
        return Err(Error::invalid(
            "prefix",
            format!("a key has at most {} bytes", limits::TIMER_KEY_BYTES),
        ));
    }
    let mut release = force.then(|| super::control::release_once(&job, None, &key));
    let (mut total, mut before) = (0, None);
    loop {
        let once = key.of(format_args!("replay {job:?} {prefix:?} {before:?}"));
        let step = write::replay_timers(job.clone(), prefix.clone(), before).once(once);
        let Progress { count, resume } = context
            .write(step.forced(release.take()))
            .await
            .map_err(|error| error.after_partial_write(total))?;
        (total, before) = (total + count, resume);
        if before.is_none() {
            return Ok(Json(Count { count: total }));
        }
    }
}
