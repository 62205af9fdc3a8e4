//! Every route's handler, and the table that says who may call it.
//!
//! A handler's name is its OpenAPI operation id, and its doc comment is the operation's summary.
//! A handler is served only through its row in the table, so none can lack an access rule. The
//! exceptions are `/health` and those in `oidc` and `callbacks`, which need no token.

mod apply;
mod audit;
mod backfill;
mod calendars;
pub(super) mod callbacks;
mod cluster;
mod control;
mod deleted;
mod events;
mod exposition;
mod jobs;
mod latest_runs;
mod logs;
mod maintenance;
mod metrics;
mod namespace_metrics;
mod namespaces;
pub(super) mod oidc;
mod overview;
mod pools;
mod preview;
mod rounds;
mod runs;
mod session;
mod summary;
mod timers;
mod tokens;
mod trials;
mod worker;

pub(super) use apply::{commit, delete};
pub(super) use jobs::next_at;

use std::sync::LazyLock;

use axum::extract::State;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use axum::{Json, Router};
use quorate_api::wire::{self, ProblemCode};
use utoipa::OpenApi;
use utoipa::openapi::security::{Http, HttpAuthScheme, SecurityScheme};
use utoipa::openapi::{self as spec, Ref, RefOr, Schema};

use super::access::BatchedRoutes;
use super::error::Error;
use super::operation::{Route, RouteKind};
use crate::server::auth::Permission;
use crate::server::cluster::Cluster;

/// Lists each handler once, for both the OpenAPI document and the router.
macro_rules! route_table {
    ($($permission:ident, $kind:ident, $module:ident::$handler:ident;)*) => {
        #[derive(OpenApi)]
        #[openapi(
            info(
                title = "Quorate",
                description = "Any node answers any call, and reads are linearizable. Each operation's \
                    security requirements list the roles that may call it."
            ),
            paths(health, oidc::get_provider, oidc::start_sign_in, oidc::relay_answer, oidc::finish_sign_in, callbacks::call_back, $($module::$handler),*),
            components(schemas(wire::Problem, wire::Stamp, wire::Notification))
        )]
        struct Document;

        fn routes() -> Vec<Route> {
            vec![$(Route::new(
                Permission::$permission,
                RouteKind::$kind,
                stringify!($handler),
                $module::$handler,
            )),*]
        }
    };
}

route_table! {
    Read, Local, cluster::get_cluster;
    ReadMetrics, Local, metrics::get_metrics;
    ClusterAdmin, Local, cluster::get_digest;
    ClusterAdmin, Global, cluster::remove_node;
    ClusterAdmin, Global, cluster::transfer_leadership;
    ClusterAdmin, Global, cluster::repair_cursors;
    ClusterAdmin, Global, cluster::resume_restored;
    ClusterAdmin, Global, cluster::get_backup;
    Read, List, cluster::list_workers;
    ClusterAdmin, Global, cluster::forget_worker;
    WriteHandlerJobs, Scoped, apply::apply_file;
    WriteHandlerJobs, Scoped, apply::put_jobs;
    WriteHandlerJobs, Scoped, apply::put_job;
    WriteHandlerJobs, Scoped, apply::delete_job;
    WriteHandlerJobs, Scoped, deleted::undelete_job;
    Read, List, deleted::list_deleted_jobs;
    Read, List, jobs::list_jobs;
    Read, Scoped, jobs::get_job;
    Read, Scoped, jobs::get_next;
    Read, List, jobs::list_changes;
    Read, Scoped, jobs::get_why;
    Read, Scoped, preview::get_preview;
    Read, Scoped, overview::get_overview;
    Read, List, summary::list_summaries;
    Read, List, summary::list_namespaces;
    Read, List, namespaces::list_namespace_settings;
    Read, Scoped, summary::get_graph;
    Read, Scoped, namespace_metrics::get_namespace_metrics;
    Read, Scoped, maintenance::get_maintenance;
    Maintain, Scoped, maintenance::pause_all;
    Maintain, Scoped, maintenance::resume_all;
    Maintain, Scoped, trials::test_job_notify;
    Maintain, Scoped, trials::test_default_notify;
    Operate, Scoped, control::pause_job;
    Operate, Scoped, control::resume_job;
    Operate, Scoped, control::trigger_job;
    Operate, Scoped, control::release_holds;
    Operate, Scoped, backfill::backfill_job;
    Operate, Scoped, backfill::cancel_backfill;
    Read, List, runs::list_runs;
    Read, List, runs::list_job_runs;
    Read, Scoped, runs::get_run;
    Read, List, runs::list_shards;
    Read, Scoped, rounds::get_round;
    Read, Scoped, rounds::get_results;
    Read, Scoped, rounds::get_inputs;
    Read, Scoped, logs::get_logs;
    Operate, Scoped, runs::cancel_run;
    Operate, Scoped, runs::rerun_run;
    Read, List, timers::list_timers;
    Read, Scoped, timers::get_timer;
    WriteHandlerJobs, Scoped, timers::put_timers;
    WriteHandlerJobs, Batched, timers::put_timer;
    WriteHandlerJobs, Scoped, timers::cancel_timers;
    WriteHandlerJobs, Batched, timers::cancel_timer;
    Operate, Scoped, timers::replay_timers;
    Read, List, calendars::list_calendars;
    Read, Scoped, calendars::get_calendar;
    WriteAnyJob, Scoped, calendars::put_calendar;
    WriteAnyJob, Scoped, calendars::delete_calendar;
    Read, GlobalList, pools::list_pools;
    ClusterAdmin, Global, pools::put_pool;
    ClusterAdmin, Global, pools::delete_pool;
    Read, Scoped, events::get_events;
    Read, List, audit::list_audit;
    RunWork, Worker, worker::poll;
    RunWork, Worker, worker::update;
    RunWork, Worker, worker::inputs;
    RunWork, Worker, worker::upload;
    WriteHandlerJobs, Worker, worker::declare;
    ClusterAdmin, GlobalList, tokens::list_tokens;
    ClusterAdmin, Global, tokens::create_token;
    ClusterAdmin, Global, tokens::revoke_token;
    Read, Local, session::sign_in;
    AnyToken, Local, session::sign_out;
    AnyToken, Local, tokens::get_me;
    AnyToken, Local, self::get_openapi;
}

/// The routes behind their access rules, the document that describes them, and those that are batched.
pub(super) fn build() -> (Router, spec::OpenApi, BatchedRoutes) {
    let mut batched = BatchedRoutes::default();
    let (mut router, mut document) = (Router::new(), Document::openapi());
    for route in routes() {
        router = route.add_to(router, &mut document, &mut batched);
    }
    (router, document, batched)
}

/// The OpenAPI document, which `docs/openapi.json` is a copy of.
pub fn openapi() -> spec::OpenApi {
    let (_, mut document, _) = build();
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

/// Whether this node votes and sees a quorum, or is upgraded and waits for the others
#[utoipa::path(get, path = "/health", tag = "cluster", responses(
    (status = 200, description = "It does"), (status = 503, description = "It does not")))]
pub(super) async fn health(State(cluster): State<Cluster>) -> Response {
    let replica = cluster.replica();
    let fault = match cluster.has_quorum() {
        // A rollout that waited for this node to have a quorum would never upgrade the next.
        false => (!replica.awaits_upgrades()).then_some("no quorum"),
        // A rollout that took this node for a voter would stop one too many.
        true => (!replica.is_voter()).then_some("this node is catching up, and has no vote yet"),
    };
    match fault {
        None => (StatusCode::OK, "ok\n").into_response(),
        Some(detail) => Error::new(ProblemCode::NoQuorum, detail).into_response(),
    }
}

/// This document
#[utoipa::path(get, path = "/openapi.json", tag = "cluster", responses((status = 200, description = "OpenAPI 3.1")))]
async fn get_openapi() -> Json<&'static spec::OpenApi> {
    static DOCUMENT: LazyLock<spec::OpenApi> = LazyLock::new(openapi);
    Json(&DOCUMENT)
}
