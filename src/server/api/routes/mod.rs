//! Every route's handler, and the table that says who may call it.
//!
//! A handler's name is its OpenAPI operation id, and its doc comment is the operation's summary.
//! A handler is served only through its row in `table`, so none can lack an access rule. The one
//! exception is `/health`, which needs no token.

mod apply;
mod calendars;
mod cluster;
mod control;
mod events;
mod jobs;
mod logs;
mod metrics;
mod overview;
mod preview;
mod runs;
mod session;
mod summary;
mod timers;
mod tokens;
mod worker;

use std::sync::LazyLock;

use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use quorate_api::wire::{self, ProblemCode};
use utoipa::OpenApi;
use utoipa::openapi::security::{Http, HttpAuthScheme, SecurityScheme};
use utoipa::openapi::{self as spec, Ref, RefOr, Schema};
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use super::error::Error;
use super::operation::{RouteKind, guarded};
use crate::server::auth::Permission;
use crate::server::cluster::Cluster;

#[derive(OpenApi)]
#[openapi(
    info(
        title = "Quorate",
        description = "Any node answers any call, and reads are linearizable. Each operation's \
            security requirements list the roles that may call it."
    ),
    paths(health),
    components(schemas(wire::Problem, wire::Stamp, wire::Notification))
)]
struct Document;

pub(super) fn table() -> OpenApiRouter {
    use Permission::*;
    use RouteKind::*;
    let table = [
        (Read, Local, routes!(cluster::get_cluster)),
        (ReadMetrics, Local, routes!(metrics::get_metrics)),
        (ClusterAdmin, Local, routes!(cluster::get_digest)),
        (ClusterAdmin, Global, routes!(cluster::remove_node)),
        (ClusterAdmin, Global, routes!(cluster::transfer_leadership)),
        (ClusterAdmin, Global, routes!(cluster::repair_cursors)),
        (ClusterAdmin, Global, routes!(cluster::resume_restored)),
        (ClusterAdmin, Global, routes!(cluster::get_backup)),
        (Read, List, routes!(cluster::list_workers)),
        (ClusterAdmin, Global, routes!(cluster::forget_worker)),
        (WriteHandlerJobs, Scoped, routes!(apply::apply_file)),
        (WriteHandlerJobs, Scoped, routes!(apply::put_jobs)),
        (WriteHandlerJobs, Scoped, routes!(apply::put_job)),
        (WriteHandlerJobs, Scoped, routes!(apply::delete_job)),
        (Read, List, routes!(jobs::list_jobs)),
        (Read, Scoped, routes!(jobs::get_job)),
        (Read, Scoped, routes!(jobs::get_next)),
        (Read, List, routes!(jobs::list_changes)),
        (Read, Scoped, routes!(jobs::get_why)),
        (Read, Scoped, routes!(preview::get_preview)),
        (Read, Scoped, routes!(overview::get_overview)),
        (Read, List, routes!(summary::list_summaries)),
        (Read, List, routes!(summary::list_namespaces)),
        (Read, Scoped, routes!(summary::get_graph)),
        (Operate, Scoped, routes!(control::pause_job)),
        (Operate, Scoped, routes!(control::resume_job)),
        (Operate, Scoped, routes!(control::trigger_job)),
        (Operate, Scoped, routes!(control::release_holds)),
        (Operate, Scoped, routes!(control::backfill_job)),
        (Operate, Scoped, routes!(control::cancel_backfill)),
        (Read, List, routes!(runs::list_runs)),
        (Read, List, routes!(runs::list_job_runs)),
        (Read, Scoped, routes!(runs::get_run)),
        (Read, Scoped, routes!(logs::get_logs)),
        (Operate, Scoped, routes!(runs::cancel_run)),
        (Operate, Scoped, routes!(runs::rerun_run)),
        (Read, List, routes!(timers::list_timers)),
        (Read, Scoped, routes!(timers::get_timer)),
        (WriteHandlerJobs, Scoped, routes!(timers::put_timers)),
        (WriteHandlerJobs, Scoped, routes!(timers::put_timer)),
        (WriteHandlerJobs, Scoped, routes!(timers::cancel_timers)),
        (WriteHandlerJobs, Scoped, routes!(timers::cancel_timer)),
        (Operate, Scoped, routes!(timers::replay_timers)),
        (Read, List, routes!(calendars::list_calendars)),
        (Read, Scoped, routes!(calendars::get_calendar)),
        (WriteAnyJob, Scoped, routes!(calendars::put_calendar)),
        (WriteAnyJob, Scoped, routes!(calendars::delete_calendar)),
        (Read, Scoped, routes!(events::get_events)),
        (RunWork, Worker, routes!(worker::poll)),
        (RunWork, Worker, routes!(worker::update)),
        (RunWork, Worker, routes!(worker::upload)),
        (WriteHandlerJobs, Worker, routes!(worker::declare)),
        (ClusterAdmin, GlobalList, routes!(tokens::list_tokens)),
        (ClusterAdmin, Global, routes!(tokens::create_token)),
        (ClusterAdmin, Global, routes!(tokens::revoke_token)),
        (Read, Local, routes!(session::sign_in)),
        (AnyToken, Local, routes!(session::sign_out)),
        (AnyToken, Local, routes!(tokens::get_me)),
        (AnyToken, Local, routes!(get_openapi)),
    ];
    let add = |router: OpenApiRouter, (permission, kind, route)| {
        router.routes(guarded(permission, kind, route))
    };
    table
        .into_iter()
        .fold(OpenApiRouter::with_openapi(Document::openapi()), add)
}

/// The OpenAPI document, which `docs/openapi.json` is a copy of.
pub fn openapi() -> spec::OpenApi {
    let mut document = table().into_openapi();
    // A timer's key may hold `/`, which the router spells with a star and OpenAPI cannot.
    let paths = std::mem::take(&mut document.paths.paths).into_iter();
    document.paths.paths = paths
        .map(|(path, item)| (path.replace("{*", "{"), item))
        .collect();
    let bearer = SecurityScheme::Http(Http::new(HttpAuthScheme::Bearer));
    let components = document.components.get_or_insert_default();
    components.add_security_scheme("token", bearer);
    // A job allows no other properties, so it must name the one that it is read with.
    if let Some(RefOr::T(Schema::Object(job))) = components.schemas.get_mut("Job") {
        job.properties
            .insert("status".into(), Ref::from_schema_name("JobStatus").into());
    }
    document
}

/// Whether this node sees a quorum
#[utoipa::path(get, path = "/health", tag = "cluster", responses(
    (status = 200, description = "It does"), (status = 503, description = "It does not")))]
pub(super) async fn health(State(cluster): State<Cluster>) -> Response {
    match cluster.has_quorum() {
        true => (StatusCode::OK, "ok\n").into_response(),
        false => Error::new(ProblemCode::NoQuorum, "no quorum").into_response(),
    }
}

/// This document
#[utoipa::path(get, path = "/openapi.json", tag = "cluster", responses((status = 200, description = "OpenAPI 3.1")))]
async fn get_openapi() -> Json<&'static spec::OpenApi> {
    static DOCUMENT: LazyLock<spec::OpenApi> = LazyLock::new(openapi);
    Json(&DOCUMENT)
}
