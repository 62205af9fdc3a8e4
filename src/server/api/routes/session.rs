//! Signing a browser in and out.

use axum::Extension;
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use quorate_api::wire::ProblemCode;
use quorate_engine::Target;
use quorate_model::{Span, Time, limits};

use crate::server::api::context::Authorized;
use crate::server::api::cookie;
use crate::server::api::error::{Error, Result};
use crate::server::api::extract::Body;
use crate::server::cluster::{wall_clock, write};

/// Trade the token for a cookie, which any node accepts in its place
///
/// A write with the cookie must carry `Quorate-Console: 1`, and an `Origin` that matches its `Host`.
/// A person's session is not renewed, and only moves to `namespace`.
#[utoipa::path(post, path = "/v1/session", tag = "tokens",
    params(("namespace" = Option<String>, Query, description = "For a person: the namespace of calls that name none, or `*`.")),
    responses((status = 204, headers(("Set-Cookie" = String)))))]
pub(super) async fn sign_in(
    Extension(context): Authorized,
    headers: HeaderMap,
    body: Body,
) -> Result<Response> {
    body.nothing()?;
    let (now, token) = (wall_clock(), &context.principal.token);
    let authenticator = &context.authenticator;
    if let Some((person, oidc)) = context.principal.person().zip(authenticator.oidc.as_ref()) {
        let session = person
            .session
            .with_default_namespace(token.namespace.as_deref());
        let life = session.sign_in.expires - now;
        let cookie = cookie::set(authenticator, &headers, &oidc.sign(&session), life);
        return Ok((StatusCode::NO_CONTENT, cookie).into_response());
    }
    if context.principal.session.is_some() {
        let detail = "a session cannot start another; send a token";
        return Err(Error::new(ProblemCode::Forbidden, detail));
    }
    let expires = (now + limits::SESSION).min(token.expires.unwrap_or(Time::MAX));
    let text = authenticator.sessions.sign(&token.digest, expires);
    let cookie = cookie::set(authenticator, &headers, &text, expires - now);
    context
        .audit("signed_in", Target::Token(token.name.clone()))
        .await;
    Ok((StatusCode::NO_CONTENT, cookie).into_response())
}

/// End the session that this call carries, on every node
#[utoipa::path(delete, path = "/v1/session", tag = "tokens", responses((status = 204)))]
pub(super) async fn sign_out(
    Extension(context): Authorized,
    headers: HeaderMap,
    body: Body,
) -> Result<Response> {
    body.nothing()?;
    let token = context.principal.token.digest;
    let ended = match context.principal.session {
        Some(session) => context.write(write::sign_out(token, session)).await,
        None => Ok(()),
    };
    // Without a quorum the answer is a problem, and the browser forgets the cookie all the same.
    let forget = cookie::set(&context.authenticator, &headers, "", Span::ZERO);
    Ok((forget, ended.map(|()| StatusCode::NO_CONTENT)).into_response())
}
