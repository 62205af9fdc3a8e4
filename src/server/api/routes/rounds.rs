//! Rounds, and what their runs pass on.

use axum::http::header;
use axum::response::{IntoResponse, Response};
use axum::{Extension, Json};
use quorate_api::wire::{self, ProblemCode};
use quorate_planner::explain;
use quorate_planner::rounds::Graph;

use crate::server::api::context::{Authorized, Reply};
use crate::server::api::error::{Error, Result};
use crate::server::api::extract::Path;
use crate::server::cluster::wall_clock;

/// One round: the part in it of every job that `after` connects to this one
#[utoipa::path(get, path = "/v1/jobs/{name}/round", tag = "runs",
    params(
        ("name" = String, Path),
        ("at" = Option<String>, Query, description = "The job's due time, as `why` takes it. Default: its latest."),
        ("run" = Option<String>, Query, description = "In place of `at`: a run of the job."),
    ),
    responses((status = 200, body = wire::Round)))]
pub(super) async fn get_round(
    Extension(context): Authorized,
    Path(name): Path<String>,
) -> Reply<wire::Round> {
    context
        .read(move |context, state| {
            let (job, now) = (context.job(state, &name)?, wall_clock());
            let zone = quorate_schedule::zone(&job.spec().timing.timezone)
                .map_err(|error| Error::new(ProblemCode::Conflict, error))?;
            let at = (context.query).read("at", |text| explain::moment(text, &zone, now))?;
            let mut graph = Graph::new(state);
            let (job, round) = match (context.query.text("run"), at) {
                (Some(_), Some(_)) => return Err(Error::invalid("run", "cannot be set with `at`")),
                (Some(id), None) => {
                    let (job, run) = context.run(state, id)?;
                    (job, run.round(job.id()))
                }
                (None, at) => (job, graph.round_at(job, at, now)),
            };
            Ok(Json(graph.view(job, round)?))
        })
        .await
}

/// A run's results, one for each shard
#[utoipa::path(get, path = "/v1/runs/{id}/results", tag = "runs", params(("id" = String, Path)),
    responses((status = 200, body = wire::Results)))]
pub(super) async fn get_results(
    Extension(context): Authorized,
    Path(id): Path<String>,
) -> Result<Response> {
    context
        .read(move |context, state| {
            let (job, run) = context.run(state, &id)?;
            Ok(json_text(state.results(job, &run)?))
        })
        .await
}

/// What a run gets from its parents, by their names
#[utoipa::path(get, path = "/v1/runs/{id}/inputs", tag = "runs", params(("id" = String, Path)),
    responses((status = 200, body = std::collections::BTreeMap<String, wire::Results>)))]
pub(super) async fn get_inputs(
    Extension(context): Authorized,
    Path(id): Path<String>,
) -> Result<Response> {
    context
        .read(move |context, state| Ok(json_text(state.inputs(&context.run(state, &id)?.1)?)))
        .await
}

/// Results are passed on as they were written, so that no number is rounded.
fn json_text(text: String) -> Response {
    ([(header::CONTENT_TYPE, "application/json")], text).into_response()
}
