//! The table of routes, with what each asks of its caller.

use std::sync::{Arc, LazyLock};

use axum::extract::State;
use axum::http::{HeaderValue, Method, StatusCode, Uri, header};
use axum::middleware::{from_fn_with_state, map_response};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use axum::{Json, Router};
use quorate_api::wire::{self, ProblemCode};
use tokio_util::sync::CancellationToken;
use utoipa::openapi::path::{Operation, Parameter, ParameterIn};
use utoipa::openapi::security::{Http, HttpAuthScheme, SecurityRequirement, SecurityScheme};
use utoipa::openapi::{self as spec, Content, Ref, RefOr, Required, Schema};
use utoipa::{OpenApi, PartialSchema};
use utoipa_axum::router::{OpenApiRouter, UtoipaMethodRouter};
use utoipa_axum::routes;

use super::access::{Context, Rule, authenticate, authorize};
use super::error::Error;
use super::{
    apply, calendars, cluster, events, jobs, logs, metrics, orders, overview, preview, runs,
    session, summary, timers, tokens, worker, worker_output,
};
use crate::server::auth::{Gate, Permission};
use crate::server::cluster::Cluster;
use crate::server::console;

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

/// Which of the shared query parameters a route takes.
#[derive(Clone, Copy, PartialEq)]
enum Kind {
    /// It takes `?namespace=`.
    Scoped,
    /// It takes `?namespace=`, `?limit=` and `?cursor=`.
    List,
    Global,
    GlobalList,
    /// It answers from this node alone.
    Local,
    /// It takes `?namespace=`, and its token is checked against this node's own copy.
    Worker,
}

fn table() -> OpenApiRouter {
    use Kind::*;
    use Permission::*;
    let table = [
        (Read, Local, routes!(cluster::get_cluster)),
        (Watch, Local, routes!(metrics::get_metrics)),
        (Govern, Local, routes!(cluster::get_digest)),
        (Govern, Global, routes!(cluster::remove_node)),
        (Govern, Global, routes!(cluster::transfer_leadership)),
        (Govern, Global, routes!(cluster::repair_cursors)),
        (Govern, Global, routes!(cluster::resume_restored)),
        (Govern, Global, routes!(cluster::get_backup)),
        (Read, List, routes!(cluster::list_workers)),
        (Govern, Global, routes!(cluster::forget_worker)),
        (Manage, Scoped, routes!(apply::apply_file)),
        (Manage, Scoped, routes!(apply::put_jobs)),
        (Manage, Scoped, routes!(apply::put_job)),
        (Manage, Scoped, routes!(apply::delete_job)),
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
        (Operate, Scoped, routes!(orders::pause_job)),
        (Operate, Scoped, routes!(orders::resume_job)),
        (Operate, Scoped, routes!(orders::trigger_job)),
        (Operate, Scoped, routes!(orders::release_holds)),
        (Operate, Scoped, routes!(orders::backfill_job)),
        (Operate, Scoped, routes!(orders::cancel_backfill)),
        (Read, List, routes!(runs::list_runs)),
        (Read, List, routes!(runs::list_job_runs)),
        (Read, Scoped, routes!(runs::get_run)),
        (Read, Scoped, routes!(logs::get_logs)),
        (Operate, Scoped, routes!(runs::cancel_run)),
        (Operate, Scoped, routes!(runs::rerun_run)),
        (Read, List, routes!(timers::list_timers)),
        (Read, Scoped, routes!(timers::get_timer)),
        (Manage, Scoped, routes!(timers::put_timers)),
        (Manage, Scoped, routes!(timers::put_timer)),
        (Manage, Scoped, routes!(timers::cancel_timers)),
        (Manage, Scoped, routes!(timers::cancel_timer)),
        (Operate, Scoped, routes!(timers::replay_timers)),
        (Read, List, routes!(calendars::list_calendars)),
        (Read, Scoped, routes!(calendars::get_calendar)),
        (Define, Scoped, routes!(calendars::put_calendar)),
        (Define, Scoped, routes!(calendars::delete_calendar)),
        (Read, Scoped, routes!(events::get_events)),
        (Serve, Worker, routes!(worker::poll)),
        (Serve, Worker, routes!(worker::update)),
        (Serve, Worker, routes!(worker_output::upload)),
        (Manage, Worker, routes!(worker::declare)),
        (Govern, GlobalList, routes!(tokens::list_tokens)),
        (Govern, Global, routes!(tokens::create_token)),
        (Govern, Global, routes!(tokens::revoke_token)),
        (Read, Local, routes!(session::sign_in)),
        (Identify, Local, routes!(session::sign_out)),
        (Identify, Local, routes!(tokens::get_me)),
        (Identify, Local, routes!(get_openapi)),
    ];
    let add = |router: OpenApiRouter, (permission, kind, route)| {
        router.routes(guarded(permission, kind, route))
    };
    table
        .into_iter()
        .fold(OpenApiRouter::with_openapi(Document::openapi()), add)
}

pub fn router(cluster: Cluster, gate: Gate, stop: CancellationToken) -> Router {
    let open = Router::new()
        .route("/health", get(health))
        .with_state(cluster.clone())
        .merge(console::sign_in_page());
    let closed = Router::from(table())
        .merge(console::pages())
        .fallback(no_route)
        .method_not_allowed_fallback(no_method);
    let closed = closed.layer(from_fn_with_state(
        Context {
            cluster,
            gate,
            stop,
        },
        authenticate,
    ));
    open.method_not_allowed_fallback(no_method)
        .merge(closed)
        .layer(map_response(keep_private))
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

/// Puts a route behind its rule, and writes the rule into its description.
fn guarded(
    permission: Permission,
    kind: Kind,
    (schemas, mut paths, handler): UtoipaMethodRouter,
) -> UtoipaMethodRouter {
    let mut rule = Rule {
        permission,
        parameters: Vec::new(),
        local: matches!(kind, Kind::Local | Kind::Worker),
    };
    for item in paths.paths.values_mut() {
        let reads = item.get.is_some();
        for operation in [
            &mut item.get,
            &mut item.put,
            &mut item.post,
            &mut item.delete,
        ]
        .into_iter()
        .flatten()
        {
            rule.parameters = describe(operation, permission, kind, reads);
        }
    }
    (
        schemas,
        paths,
        handler.route_layer(from_fn_with_state(Arc::new(rule), authorize)),
    )
}

/// Adds what routes share, and gives the names of all the operation's query parameters.
fn describe(
    operation: &mut Operation,
    permission: Permission,
    kind: Kind,
    reads: bool,
) -> Vec<String> {
    let (scoped, list) = (
        matches!(kind, Kind::Scoped | Kind::List | Kind::Worker),
        matches!(kind, Kind::List | Kind::GlobalList),
    );
    let shared = [
        (
            scoped,
            "namespace",
            String::schema(),
            "The token's own by default, or else `default`. In a list, `*` is all.",
        ),
        (
            list,
            "limit",
            u32::schema(),
            "From 1 to 1000; 100 by default.",
        ),
        (
            list,
            "cursor",
            String::schema(),
            "The `next` of the page before.",
        ),
        (
            reads,
            "stale",
            bool::schema(),
            "Answer from this node even without a quorum, with a `Quorate-Stale` header.",
        ),
    ];
    let parameters = operation.parameters.get_or_insert_default();
    for (_, name, schema, meaning) in shared.into_iter().filter(|(wanted, ..)| *wanted) {
        let parameter = Parameter::builder()
            .name(name)
            .parameter_in(ParameterIn::Query)
            .required(Required::False);
        parameters.push(
            parameter
                .schema(Some(schema))
                .description(Some(meaning))
                .build()
                .into(),
        );
    }
    let names = parameters.iter().filter_map(|parameter| match parameter {
        RefOr::T(parameter) if parameter.parameter_in == ParameterIn::Query => {
            Some(parameter.name.clone())
        }
        _ => None,
    });
    let names = names.collect();

    let roles = permission
        .roles()
        .iter()
        .map(|role| SecurityRequirement::new("token", [wire::variant_name(role)]));
    operation.security = Some(roles.collect());
    for (status, response) in &mut operation.responses.responses {
        if let RefOr::T(response) = response
            && response.description.is_empty()
        {
            let reason = status
                .parse()
                .ok()
                .and_then(|status: StatusCode| status.canonical_reason());
            response.description = reason.unwrap_or_default().into();
        }
    }
    let problem = Content::new(Some(Ref::from_schema_name("Problem")));
    let problem = spec::Response::builder()
        .description("A problem")
        .content("application/problem+json", problem);
    operation
        .responses
        .responses
        .insert("default".into(), problem.into());
    names
}

/// Whether this node sees a quorum
#[utoipa::path(get, path = "/health", tag = "cluster", responses(
    (status = 200, description = "It does"), (status = 503, description = "It does not")))]
async fn health(State(cluster): State<Cluster>) -> Response {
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

async fn no_route(uri: Uri) -> Error {
    Error::not_found(format!(
        "there is no route {}; /openapi.json lists them",
        uri.path()
    ))
}

async fn no_method(method: Method, uri: Uri) -> Error {
    Error::new(
        ProblemCode::MethodNotAllowed,
        format!("{} does not take {method}", uri.path()),
    )
}

/// No cache may keep an answer, and no browser may take users' text for a page.
async fn keep_private(mut response: Response) -> Response {
    let headers = response.headers_mut();
    headers.insert(header::CACHE_CONTROL, HeaderValue::from_static("no-store"));
    headers.insert(
        header::X_CONTENT_TYPE_OPTIONS,
        HeaderValue::from_static("nosniff"),
    );
    headers
        .extend(console::PROTECTION.map(|(name, value)| (name, HeaderValue::from_static(value))));
    response
}
