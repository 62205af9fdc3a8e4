//! Puts the routes, the console and the middleware together.

use std::sync::Arc;

use axum::http::{HeaderValue, Method, Uri, header};
use axum::middleware::{from_fn_with_state, map_response};
use axum::response::Response;
use axum::routing::get;
use axum::{Extension, Router};
use quorate_api::wire::ProblemCode;

use super::access::{ApiState, authenticate};
use super::error::Error;
use super::routes::{self, health};
use super::threads::assign_threads;
use super::upgrade::await_conversion;
use crate::server::console;

pub(super) fn router(api: ApiState) -> Router {
    let (cluster, threads) = (api.cluster.clone(), api.capacity.threads.clone());
    let open = Router::new()
        .route("/health", get(health))
        .with_state(cluster.clone())
        .merge(routes::oidc::router(api.clone()))
        .merge(console::sign_in_page());
    let (routes, _, batched) = routes::build();
    let closed = routes
        .merge(console::pages())
        .fallback(no_route)
        .method_not_allowed_fallback(no_method);
    let closed = closed.layer(from_fn_with_state(api.clone(), authenticate));
    let closed = closed.layer(Extension(Arc::new(batched)));
    let callbacks = routes::callbacks::router(api).method_not_allowed_fallback(no_method);
    let closed = closed.merge(callbacks);
    let closed = closed.layer(from_fn_with_state(cluster, await_conversion));
    open.method_not_allowed_fallback(no_method)
        .merge(closed)
        .layer(map_response(add_security_headers))
        .layer(from_fn_with_state(threads, assign_threads))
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
async fn add_security_headers(mut response: Response) -> Response {
    let headers = response.headers_mut();
    headers.insert(header::CACHE_CONTROL, HeaderValue::from_static("no-store"));
    headers.insert(
        header::X_CONTENT_TYPE_OPTIONS,
        HeaderValue::from_static("nosniff"),
    );
    headers.extend(
        console::SECURITY_HEADERS.map(|(name, value)| (name, HeaderValue::from_static(value))),
    );
    response
}
