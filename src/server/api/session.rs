//! Signing a browser in and out, and what a call must show when a cookie is its credential.

use axum::Extension;
use axum::http::{HeaderMap, Method, StatusCode, header};
use axum::response::{IntoResponse, Response};
use quorate_api::wire::ProblemCode;
use quorate_engine::Request;
use quorate_model::{Span, Time, limits};

use super::call::{Body, Call, Caller};
use super::error::{Error, Result};
use crate::server::cluster::wall_clock;

/// A page of another origin can send this only if the node allows it, and none does.
const OWN_PAGE_HEADER: &str = "quorate-console";

/// Trade the token for a cookie, which any node accepts in its place
///
/// A write with the cookie must carry `Quorate-Console: 1`, and an `Origin` that matches its `Host`.
#[utoipa::path(post, path = "/v1/session", tag = "tokens", responses((status = 204, headers(("Set-Cookie" = String)))))]
pub async fn sign_in(Extension(call): Caller, headers: HeaderMap, body: Body) -> Result<Response> {
    body.nothing()?;
    if call.principal.session.is_some() {
        let detail = "a session cannot start another; send a token";
        return Err(Error::new(ProblemCode::Forbidden, detail));
    }
    let (now, token) = (wall_clock(), &call.principal.token);
    let expires = (now + limits::SESSION).min(token.expires.unwrap_or(Time::MAX));
    let text = call.gate.sessions.seal(&token.digest, expires);
    let cookie = set_cookie(&call, &headers, &text, expires - now);
    Ok((StatusCode::NO_CONTENT, cookie).into_response())
}

/// End the session that this call carries, on every node
#[utoipa::path(delete, path = "/v1/session", tag = "tokens", responses((status = 204)))]
pub async fn sign_out(Extension(call): Caller, headers: HeaderMap, body: Body) -> Result<Response> {
    body.nothing()?;
    let token = call.principal.token.digest;
    let ended = match call.principal.session {
        Some(session) => (call.write(Request::SignOut { token, session }).await).map(drop),
        None => Ok(()),
    };
    // Without a quorum the answer is a problem, and the browser forgets the cookie all the same.
    let forget = set_cookie(&call, &headers, "", Span::ZERO);
    Ok((forget, ended.map(|()| StatusCode::NO_CONTENT)).into_response())
}

/// Only the browser knows whether it speaks HTTPS, since a proxy may stand in between.
fn set_cookie(
    call: &Call,
    headers: &HeaderMap,
    text: &str,
    life: Span,
) -> [(header::HeaderName, String); 1] {
    let plain = value(headers, header::ORIGIN).starts_with("http://");
    let secure = if plain { "" } else { "; Secure" };
    let (name, seconds) = (&call.gate.sessions.cookie, life.duration().as_secs());
    let cookie =
        format!("{name}={text}; Max-Age={seconds}; Path=/; HttpOnly; SameSite=Strict{secure}");
    [(header::SET_COOKIE, cookie)]
}

pub fn cookie<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    let lines = headers.get_all(header::COOKIE).into_iter();
    let mut pairs = lines.flat_map(|line| line.as_bytes().split(|byte| *byte == b';'));
    pairs.find_map(|pair| {
        let pair = str::from_utf8(pair).ok()?.trim();
        pair.strip_prefix(name)?.strip_prefix('=')
    })
}

/// `SameSite` is not enough: other ports and sibling hosts are the same site.
pub fn refuse_foreign_write(method: &Method, headers: &HeaderMap) -> Result<()> {
    let (origin, host) = (value(headers, header::ORIGIN), value(headers, header::HOST));
    let own = origin
        .split_once("://")
        .is_some_and(|(_, authority)| authority.eq_ignore_ascii_case(host));
    let detail = match (own, headers.contains_key(OWN_PAGE_HEADER)) {
        _ if method.is_safe() => return Ok(()),
        (true, true) => return Ok(()),
        (true, false) => "a write with a cookie needs the header `Quorate-Console: 1`".into(),
        (false, _) => format!(
            "a write with a cookie must come from the console's own page, but Origin is {origin:?} \
             and Host is {host:?}; a proxy must pass Host on unchanged"
        ),
    };
    Err(Error::new(ProblemCode::Forbidden, detail))
}

fn value(headers: &HeaderMap, name: header::HeaderName) -> &str {
    let value = headers.get(name).and_then(|value| value.to_str().ok());
    value.unwrap_or_default()
}
