//! Listing deleted jobs, and bringing one back.

use axum::Extension;
use axum::response::Response;
use quorate_api::wire::{self, Page, ProblemCode, Stamp};
use quorate_engine::{Attribution, DeletedJob};
use quorate_model::{JobId, Key, Time, limits};

use super::jobs;
use crate::server::api::context::{Authorized, Reply};
use crate::server::api::error::{Error, Result};
use crate::server::api::extract::{Body, Path};
use crate::server::auth::Permission;
use crate::server::cluster::write;

/// A deleted job's place in the list.
type Place = (Key, Time, JobId);

/// The deleted jobs that can be brought back, by namespace and name, and then oldest first
#[utoipa::path(get, path = "/v1/deleted-jobs", tag = "jobs",
    params(("name" = Option<String>, Query, description = "Only those that had this name.")),
    responses((status = 200, body = Page<wire::DeletedJob>)))]
pub(super) async fn list_deleted_jobs(
    Extension(context): Authorized,
) -> Reply<Page<wire::DeletedJob>> {
    context
        .read(|context, state| {
            let namespace = context.namespaces()?;
            let named = context.query.text("name").map(|name| context.key(name));
            let named = named.transpose()?;
            let is_listed = |key: &Key| {
                namespace.as_ref().is_none_or(|only| *only == key.namespace)
                    && named.as_ref().is_none_or(|only| only == key)
            };
            let first = named.clone().map(|key| (key, Time::MIN, JobId::default()));
            let after = context.cursor::<Place>()?.or(first).map(job_at);
            let jobs = state.deleted_jobs(namespace.as_deref(), after.as_ref());
            context.page(jobs.take_while(|job| is_listed(&job.key)), |job| {
                let body = show(&job);
                ((job.key, job.deletion.at, job.id), 0, body)
            })
        })
        .await
}

/// Stands for the job at that place, which may have been brought back or purged since.
fn job_at((key, at, id): Place) -> DeletedJob {
    DeletedJob {
        key,
        id,
        deletion: Attribution { by: "".into(), at },
        pending_timers: 0,
    }
}

fn show(job: &DeletedJob) -> wire::DeletedJob {
    wire::DeletedJob {
        namespace: job.key.namespace.to_string(),
        name: job.key.name.to_string(),
        id: job.id.0,
        deleted_at: Stamp(job.deletion.at),
        deleted_by: job.deletion.by.to_string(),
        kept_until: Stamp(job.deletion.at + limits::REMEMBERED),
        pending_timers: job.pending_timers,
    }
}

/// Bring back a deleted job, paused, with its timers and history
#[utoipa::path(post, path = "/v1/jobs/{name}/undelete", tag = "jobs", params(("name" = String, Path)),
    request_body = Option<wire::Undelete>, responses((status = 200, body = wire::Job)))]
pub(super) async fn undelete_job(
    Extension(context): Authorized,
    Path(name): Path<String>,
    body: Body,
) -> Result<Response> {
    let wire::Undelete { id } = body.json()?;
    let key = context.key(&name)?;
    let handlers_only = !context.principal.may(Permission::WriteAnyJob);
    context
        .write(write::undelete(key.clone(), id.map(JobId), handlers_only))
        .await?;
    context
        .read_back(move |context, state| {
            let job = state.job_named(&key).ok_or_else(|| {
                let detail = format!("job \"{key}\" came back, and has been deleted again since");
                Error::new(ProblemCode::Conflict, detail)
            })?;
            Ok(jobs::show(context, state, job))
        })
        .await
}
