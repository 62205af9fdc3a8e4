//! Trial messages to the destinations of alerts.

use std::sync::Arc;

use axum::{Extension, Json};
use quorate_api::wire::{ProblemCode, Trials};
use quorate_engine::Target;
use quorate_model::{Key, Notify};

use crate::server::alerts::Transport;
use crate::server::api::context::{Authorized, Reply, RequestContext};
use crate::server::api::error::Error;
use crate::server::api::extract::{Body, Path};

/// Send a trial message to each destination of a job's alerts
///
/// The node that answers sends it once, and waits up to a minute for each answer.
#[utoipa::path(post, path = "/v1/jobs/{name}/notify/test", tag = "jobs", params(("name" = String, Path)),
    responses((status = 200, body = Trials)))]
pub(super) async fn test_job_notify(
    Extension(context): Authorized,
    Extension(transport): Extension<Arc<Transport>>,
    Path(name): Path<String>,
    body: Body,
) -> Reply<Trials> {
    body.nothing()?;
    let job = context.key(&name)?;
    let entries = context
        .read(move |context, state| Ok(state.notify_of(context.job(state, &name)?.spec()).to_vec()))
        .await?;
    let target = Target::Job(job.clone());
    send(&context, &transport, (job, target), &entries).await
}

/// Send a trial message to each destination of a namespace's default alerts
///
/// `namespace=*` tries the cluster's.
#[utoipa::path(post, path = "/v1/notify/test", tag = "jobs", responses((status = 200, body = Trials)))]
pub(super) async fn test_default_notify(
    Extension(context): Authorized,
    Extension(transport): Extension<Arc<Transport>>,
    body: Body,
) -> Reply<Trials> {
    body.nothing()?;
    let scope = context.namespace_or_cluster()?;
    let about = (Key::new(&scope, "*"), Target::Namespace(scope.clone()));
    let entries = context
        .read(move |_, state| Ok(state.default_notify(&scope).to_vec()))
        .await?;
    send(&context, &transport, about, &entries).await
}

async fn send(
    context: &RequestContext,
    transport: &Transport,
    (job, target): (Key, Target),
    entries: &[Notify],
) -> Reply<Trials> {
    if entries.is_empty() {
        let detail = "nobody is told: set `notify` in the job, or in a [[namespace]] table";
        return Err(Error::new(ProblemCode::Conflict, detail));
    }
    context.recheck_token()?;
    let items = transport.send_trials(job, &context.by, entries).await;
    let items = items.map_err(Error::busy)?;
    context.audit("notify_tested", target).await;
    Ok(Json(Trials { items }))
}
