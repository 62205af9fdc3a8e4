//! Listing runs, and cancelling and re-running one.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;

use axum::http::StatusCode;
use axum::{Extension, Json};
use quorate_api::wire::{self, Page, Stamp};
use quorate_engine::{Refusal, State};
use quorate_model::{Run, RunId, RunState, Time, Verdict};
use quorate_planner::view;
use utoipa::IntoParams;

use crate::server::api::context::{Authorized, Reply, RequestContext};
use crate::server::api::error::Result;
use crate::server::api::extract::{Body, Path, States};
use crate::server::cluster::write::{self, WrittenRun};

#[derive(IntoParams)]
#[into_params(parameter_in = Query)]
pub(super) struct Filter {
    /// States, separated by commas.
    #[param(value_type = Option<String>)]
    state: States<RunState>,
    /// The earliest due time.
    #[param(value_type = Option<Stamp>)]
    since: Time,
    /// The latest due time.
    #[param(value_type = Option<Stamp>)]
    until: Time,
}

impl Filter {
    fn of(context: &RequestContext) -> Result<Filter> {
        Ok(Filter {
            state: context.query.states()?,
            since: context.query.time("since")?.unwrap_or(Time::MIN),
            until: context.query.time("until")?.unwrap_or(Time::MAX),
        })
    }

    fn admits(&self, run: &Run) -> bool {
        run.through() >= self.since && run.due <= self.until && self.state.admit(run.state())
    }
}

/// A job's runs, newest first
#[utoipa::path(get, path = "/v1/jobs/{name}/runs", tag = "runs", params(("name" = String, Path), Filter),
    responses((status = 200, body = Page<wire::Run>)))]
pub(super) async fn list_job_runs(
    Extension(context): Authorized,
    Path(name): Path<String>,
) -> Reply<Page<wire::Run>> {
    context
        .read(move |context, state| {
            let (job, filter) = (context.job(state, &name)?, Filter::of(context)?);
            let runs = job
                .runs_before(context.cursor()?.unwrap_or(u64::MAX))
                .filter(|run| filter.admits(run));
            context.page(runs, |run| {
                (run.number, run.weight(), view::run_of(state, job, run))
            })
        })
        .await
}

/// The runs of all a namespace's jobs, latest due time first
#[utoipa::path(get, path = "/v1/runs", tag = "runs", params(Filter), responses((status = 200, body = Page<wire::Run>)))]
pub(super) async fn list_runs(Extension(context): Authorized) -> Reply<Page<wire::Run>> {
    context
        .read(|context, state| {
            let (filter, limit, before) = (
                Filter::of(context)?,
                context.limit()?,
                context.cursor::<(Time, RunId)>()?,
            );
            // One more than a page, which tells whether there is another.
            let mut latest = BTreeMap::new();
            for job in state.jobs_in(context.namespaces()?.as_ref(), None) {
                for run in job.runs_before(u64::MAX).filter(|run| filter.admits(run)) {
                    let place = (run.due, job.run_id(run));
                    if before.is_none_or(|before| place < before) {
                        latest.insert(Reverse(place), (job, run));
                    }
                    if latest.len() > limit + 1 {
                        latest.pop_last();
                    }
                }
            }
            context.page(latest.into_iter(), |(Reverse(place), (job, run))| {
                (place, run.weight(), view::run_of(state, job, run))
            })
        })
        .await
}

/// A run, with its shards and attempts
#[utoipa::path(get, path = "/v1/runs/{id}", tag = "runs", params(("id" = String, Path)), responses((status = 200, body = wire::Run)))]
pub(super) async fn get_run(
    Extension(context): Authorized,
    Path(id): Path<String>,
) -> Reply<wire::Run> {
    context
        .read(move |context, state| {
            context
                .run(state, &id)
                .map(|(job, run)| Json(view::run_of(state, job, run)))
        })
        .await
}

/// Stop a run's attempts and retries
///
/// A running attempt ends a moment later. A finished run is left as it is.
#[utoipa::path(post, path = "/v1/runs/{id}/cancel", tag = "runs", params(("id" = String, Path)), responses((status = 200, body = wire::Run)))]
pub(super) async fn cancel_run(
    Extension(context): Authorized,
    Path(id): Path<String>,
    body: Body,
) -> Reply<wire::Run> {
    body.nothing()?;
    let id = accessible_run(&context, id).await?;
    let run = context.write(write::cancel_run(id)).await?;
    Ok(show_written(&context, run))
}

/// Start one finished shard again, or all that did not succeed, with the same due time
#[utoipa::path(post, path = "/v1/runs/{id}/rerun", tag = "runs", params(("id" = String, Path)), request_body = Option<wire::Rerun>,
    responses((status = 202, body = wire::Run)))]
pub(super) async fn rerun_run(
    Extension(context): Authorized,
    Path(id): Path<String>,
    body: Body,
) -> Result<(StatusCode, Json<wire::Run>)> {
    let wire::Rerun { shard, again } = body.json()?;
    let check = move |context: &RequestContext, state: &State| {
        let (job, run) = context.run(state, &id)?;
        let chosen = shard.and_then(|index| run.shards.get(index as usize));
        if !again && chosen.is_some_and(|shard| shard.verdict() == Some(Verdict::Succeeded)) {
            let advice = "to do its work a second time, add `again` (--again on the command line)";
            return Err(
                Refusal::Conflict(format!("that shard of run {id} succeeded; {advice}")).into(),
            );
        }
        Ok(job.run_id(run))
    };
    let run = context.read(check).await?;
    let run = context.write(write::rerun(run, shard)).await?;
    Ok((StatusCode::ACCEPTED, show_written(&context, run)))
}

/// A run never changes its namespace, so what is checked here still holds at the write.
async fn accessible_run(context: &Arc<RequestContext>, id: String) -> Result<RunId> {
    context
        .read(move |context, state| context.run(state, &id).map(|(job, run)| job.run_id(run)))
        .await
}

pub(super) fn show_written(
    context: &RequestContext,
    WrittenRun { id, job, run }: WrittenRun,
) -> Json<wire::Run> {
    Json(view::run(&context.cluster.local(), id, &job, &run))
}
