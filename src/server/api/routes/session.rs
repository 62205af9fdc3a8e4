//! Signing a browser in and out.

use axum::Extension;
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{IntoResponse, Response};
use quorate_api::wire::ProblemCode;
use quorate_engine::Target;
use quorate_model::{Span, Time, limits};

use crate::server::api::context::{Authorized, RequestContext};
use crate::server::api::cookie::header_text;
use crate::server::api::error::{Error, Result};
use crate::server::api::extract::Body;
use crate::server::cluster::{wall_clock, write};

/// Trade the token for a cookie, which any node accepts in its place
///
/// A write with the cookie must carry `Quorate-Console: 1`, and an `Origin` that matches its `Host`.
#[utoipa::path(post, path = "/v1/session", tag = "tokens", responses((status = 204, headers(("Set-Cookie" = String)))))]
pub(super) async fn sign_in(
    Extension(context): Authorized,
    headers: HeaderMap,
    body: Body,
) -> Result<Response> {
    body.nothing()?;
    if context.principal.session.is_some() {
        let detail = "a session cannot start another; send a token";
        return Err(Error::new(ProblemCode::Forbidden, detail));
    }
    let (now, token) = (wall_clock(), &context.principal.token);
    let expires = (now + limits::SESSION).min(token.expires.unwrap_or(Time::MAX));
    let text = context.authenticator.sessions.sign(&token.digest, expires);
    let cookie = set_cookie(&context, &headers, &text, expires - now);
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
    let forget = set_cookie(&context, &headers, "", Span::ZERO);
    Ok((forget, ended.map(|()| StatusCode::NO_CONTENT)).into_response())
}

/// Only the browser knows whether it speaks HTTPS, since a proxy may stand in between.
fn set_cookie(
    context: &RequestContext,
    headers: &HeaderMap,
    text: &str,
    life: Span,
) -> [(header::HeaderName, String); 1] {
    let plain = header_text(headers, header::ORIGIN).starts_with("http://");
    let secure = if plain { "" } else { "; Secure" };
    let (name, seconds) = (
        &context.authenticator.sessions.cookie_name,
        life.duration().as_secs(),
    );
    let cookie =
        format!("{name}={text}; Max-Age={seconds}; Path=/; HttpOnly; SameSite=Strict{secure}");
    [(header::SET_COOKIE, cookie)]
}
