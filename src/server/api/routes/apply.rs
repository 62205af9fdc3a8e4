//! Creating, changing and deleting jobs. Every route here becomes one `quorate_engine::Apply`, all
//! or none.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::{Extension, Json};
use quorate_api::document::{JobDoc, check_name, check_source_file};
use quorate_api::wire::{self, Counts, ProblemCode};
use quorate_engine::{Applied, Apply, Condition, Put, PutResult, State};
use quorate_model::{Key, Name, limits};

use super::jobs;
use crate::server::api::context::{Authorized, Reply, RequestContext};
use crate::server::api::draft::{Draft, Source, check_calendar, check_job, defaults};
use crate::server::api::error::{Error, Result};
use crate::server::api::extract::{Body, Path};
use crate::server::auth::Permission;
use crate::server::cluster::{wall_clock, write};

/// No name is empty, so no call that names a set can prune this one.
const UNNAMED_SET: &str = "";
const RESCHEDULING_RECHECK: Duration = Duration::from_millis(50);

/// Apply a job file: jobs, calendars, pools and namespaces' settings, all or none
#[utoipa::path(post, path = "/v1/apply", tag = "jobs", request_body = wire::Apply, responses((status = 200, body = wire::Applied)))]
pub(super) async fn apply_file(Extension(context): Authorized, body: Body) -> Reply<wire::Applied> {
    let (draft, previewed) = context
        .read(move |context, state| {
            let file: wire::Apply = body.json()?;
            let mut draft = Draft::new(context, state, file.jobs, file.calendars, Source::File)?;
            draft.add_namespaces(context, state, file.namespaces)?;
            draft.add_pools(context, state, file.pools)?;
            let apply = &mut draft.apply;
            apply.set = Some(match &file.set {
                Some(name) => check_name("set", name)?,
                None => UNNAMED_SET.into(),
            });
            file.source.iter().try_for_each(check_source_file)?;
            apply.source = file.source.map(Arc::new);
            apply.spare_other_sources = file.spare_other_sources;
            if file.prune {
                // A file with no jobs left prunes only a namespace that the call names.
                let named = context
                    .query
                    .text("namespace")
                    .filter(|_| apply.jobs.is_empty())
                    .map(Name::from);
                let namespaces = apply
                    .jobs
                    .iter()
                    .map(|put| put.spec.key.namespace.clone())
                    .chain(named);
                apply.prune = BTreeSet::from_iter(namespaces).into_iter().collect();
            }
            let preview = if context.principal.may(Permission::WriteAnyJob) {
                State::preview
            } else {
                State::preview_handlers
            };
            let previewed = file
                .dry_run
                .then(|| preview(state, apply, wall_clock()))
                .transpose()?;
            Ok((draft, previewed))
        })
        .await?;
    let dry_run = previewed.is_some();
    let applied = match previewed {
        Some(applied) => applied,
        None => commit(&context, draft.apply.clone()).await?,
    };
    context
        .compute(move |context| Ok(Json(draft.report(context, applied, dry_run))))
        .await
}

/// Create or change many jobs, all or none
#[utoipa::path(post, path = "/v1/jobs", tag = "jobs", request_body = Vec<JobDoc>, responses((status = 200, body = Counts)))]
pub(super) async fn put_jobs(Extension(context): Authorized, body: Body) -> Reply<Counts> {
    let draft = context
        .read(move |context, state| {
            let jobs = body.list(limits::JOBS_PER_REQUEST, "jobs")?;
            Draft::new(context, state, jobs, Vec::new(), Source::List)
        })
        .await?;
    let applied = commit(&context, draft.apply).await?;
    let count = |effect| applied.jobs.iter().filter(|each| **each == effect).count() as u64;
    Ok(Json(Counts {
        created: count(PutResult::Created),
        updated: count(PutResult::Updated),
        unchanged: count(PutResult::Unchanged),
        warnings: draft.warnings,
    }))
}

/// Create or change a job
#[utoipa::path(put, path = "/v1/jobs/{name}", tag = "jobs", request_body = JobDoc,
    params(
        ("name" = String, Path),
        ("If-Match" = Option<String>, Header, description = "The `ETag` that was read, or `*` for any job that exists."),
        ("If-None-Match" = Option<String>, Header, description = "`*` refuses a name that is taken."),
    ),
    responses((status = 200, body = wire::Job), (status = 201, description = "It is new", body = wire::Job)))]
pub(super) async fn put_job(
    Extension(context): Authorized,
    Path(name): Path<String>,
    headers: HeaderMap,
    body: Body,
) -> Result<Response> {
    let condition = condition(&headers)?;
    let mut doc: JobDoc = body.json()?;
    context.name_in_url(&name, &mut doc.name, &mut doc.namespace)?;
    let put = context
        .read(move |context, state| {
            let put = check_job(doc, &defaults(context)?, state)?;
            context.check_access(&put.spec.key.namespace)?;
            check_calendar(&put.spec, state.calendar_of(&put.spec))?;
            Ok(Put { condition, ..put })
        })
        .await?;
    let key = put.spec.key.clone();
    let applied = commit(
        &context,
        Apply {
            jobs: vec![put],
            ..Apply::default()
        },
    )
    .await;
    let status = status_of(&applied.map_err(|error| error.at(None))?.jobs);
    context
        .read_back(move |context, state| {
            let deleted = || {
                Error::new(
                    ProblemCode::Conflict,
                    format!("job \"{key}\" was written, and has been deleted since"),
                )
            };
            Ok((
                status,
                jobs::show(context, state, state.job_named(&key).ok_or_else(deleted)?),
            )
                .into_response())
        })
        .await
}

/// Delete a job. Running attempts finish
///
/// For 30 days, `undelete` brings it back with its timers and history.
#[utoipa::path(delete, path = "/v1/jobs/{name}", tag = "jobs",
    params(("name" = String, Path), ("If-Match" = Option<String>, Header, description = "The `ETag` that was read.")),
    responses((status = 204)))]
pub(super) async fn delete_job(
    Extension(context): Authorized,
    Path(name): Path<String>,
    headers: HeaderMap,
) -> Result<StatusCode> {
    delete(&context, context.key(&name)?, condition(&headers)?).await?;
    Ok(StatusCode::NO_CONTENT)
}

pub(in crate::server::api) async fn delete(
    context: &RequestContext,
    job: Key,
    condition: Condition,
) -> Result<()> {
    let request = match context.principal.may(Permission::WriteAnyJob) {
        true => write::delete_job(job, condition),
        false => write::delete_handler_job(job, condition),
    };
    context.write(request).await
}

pub(in crate::server::api) async fn commit(
    context: &RequestContext,
    apply: Apply,
) -> Result<Applied> {
    let namespaces = apply.calendars.iter().map(|(key, _)| key.namespace.clone());
    let namespaces = BTreeSet::from_iter(namespaces);
    let request = match context.principal.may(Permission::WriteAnyJob) {
        true => write::apply(apply),
        false => write::apply_handlers(apply),
    };
    let applied = context.write(request).await?;
    for namespace in namespaces {
        await_rescheduling(context, &namespace).await?;
    }
    Ok(applied)
}

/// A calendar's edit reaches many jobs in steps, and must hold for all of them once it is answered.
/// A repeat that changes nothing waits too.
async fn await_rescheduling(context: &RequestContext, namespace: &str) -> Result<()> {
    let no_quorum = |_| {
        let detail = "the change was made, but the quorum was lost before it reached every job";
        Error::new(ProblemCode::OutcomeUnknown, detail)
    };
    while (context.cluster.read().await.map_err(no_quorum)?).is_rescheduling(namespace) {
        tokio::time::sleep(RESCHEDULING_RECHECK).await;
    }
    Ok(())
}

/// The status of a `PUT`, which writes one item.
pub(super) fn status_of(effects: &[PutResult]) -> StatusCode {
    if effects == [PutResult::Created] {
        StatusCode::CREATED
    } else {
        StatusCode::OK
    }
}

fn condition(headers: &HeaderMap) -> Result<Condition> {
    let text = |name| {
        headers
            .get(name)
            .map(|value| value.to_str().unwrap_or_default().trim())
    };
    match (text(header::IF_MATCH), text(header::IF_NONE_MATCH)) {
        (None, None) => Ok(Condition::Any),
        (None, Some("*")) => Ok(Condition::Absent),
        (_, Some(_)) => Err(Error::invalid(
            "If-None-Match",
            "it takes only *, and not beside If-Match",
        )),
        (Some("*"), None) => Ok(Condition::Present),
        // A proxy that compresses weakens the tag, which still names the revision.
        (Some(tag), None) => tag
            .trim_start_matches("W/")
            .trim_matches('"')
            .parse()
            .map(Condition::Revision)
            .map_err(|_| {
                Error::new(
                    ProblemCode::PreconditionFailed,
                    format!("If-Match {tag} is not the ETag of any revision"),
                )
            }),
    }
}
