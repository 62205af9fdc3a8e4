//! Maintenance windows, for one namespace or for the cluster.

use std::sync::Arc;

use axum::{Extension, Json};
use quorate_api::wire::{self, Maintenance, MaintenanceWindow, Stamp};
use quorate_engine::State;
use quorate_model::{Name, Namespace, limits};

use crate::server::api::context::{Authorized, Reply, RequestContext};
use crate::server::api::error::Error;
use crate::server::api::extract::Body;
use crate::server::api::idempotency::IdempotencyKey;
use crate::server::cluster::write;

/// The maintenance windows that are open
///
/// It covers all namespaces by default.
#[utoipa::path(get, path = "/v1/pause", tag = "jobs", responses((status = 200, body = Maintenance)))]
pub(super) async fn get_maintenance(Extension(context): Authorized) -> Reply<Maintenance> {
    context
        .read(|context, state| Ok(show(state, context.namespaces_or_all()?.as_deref())))
        .await
}

/// Begin a maintenance window, in which nothing starts
///
/// It covers one namespace, or with `namespace=*` the cluster. Running attempts finish. A window that
/// is open already gets the new end.
#[utoipa::path(post, path = "/v1/pause", tag = "jobs", request_body = Option<wire::PauseAll>,
    params(("Idempotency-Key" = Option<String>, Header, description = "A repeat changes nothing.")),
    responses((status = 200, body = Maintenance)))]
pub(super) async fn pause_all(
    Extension(context): Authorized,
    key: IdempotencyKey,
    body: Body,
) -> Reply<Maintenance> {
    let (wire::PauseAll { length }, scope) = (body.json()?, context.namespace_or_cluster()?);
    let (least, most) = (limits::SHORTEST_INTERVAL, limits::LONGEST_SPAN);
    if let Some(length) = length.filter(|length| !(least..=most).contains(length)) {
        let fault = format!("{length} is not from {least} to {most}");
        return Err(Error::invalid("for", fault));
    }
    let key = key.of(format_args!("pause {scope:?} {length:?}"));
    let open = write::open_window(scope.clone(), length);
    context.write(open.once(key)).await?;
    show_written(context, scope).await
}

/// End a maintenance window
///
/// The answer has the windows that still stop any of those jobs: the cluster's and a namespace's are
/// ended apart. Jobs that are paused by name stay so.
#[utoipa::path(post, path = "/v1/resume", tag = "jobs",
    params(("Idempotency-Key" = Option<String>, Header, description = "A repeat changes nothing.")),
    responses((status = 200, body = Maintenance)))]
pub(super) async fn resume_all(
    Extension(context): Authorized,
    key: IdempotencyKey,
    body: Body,
) -> Reply<Maintenance> {
    body.nothing()?;
    let scope = context.namespace_or_cluster()?;
    let key = key.of(format_args!("resume {scope:?}"));
    let close = write::close_window(scope.clone());
    context.write(close.once(key)).await?;
    show_written(context, scope).await
}

async fn show_written(context: Arc<RequestContext>, scope: Name) -> Reply<Maintenance> {
    let only = Some(scope).filter(|scope| **scope != *Namespace::ALL);
    context
        .read_back(move |_, state| Ok(show(state, only.as_deref())))
        .await
}

fn show(state: &State, only: Option<&str>) -> Json<Maintenance> {
    let windows = state
        .windows()
        .filter(|window| only.is_none_or(|namespace| window.covers(namespace)))
        .map(|window| MaintenanceWindow {
            namespace: window.namespace.to_string(),
            by: window.by.to_string(),
            since: Stamp(window.since),
            until: window.until.map(Stamp),
        });
    Json(Maintenance {
        windows: windows.collect(),
        running: state.attempts_in(only),
    })
}
