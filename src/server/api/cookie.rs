//! Setting and reading a session cookie, and the check against cross-site request forgery that goes with it.

use axum::http::{HeaderMap, Method, header};
use quorate_api::wire::ProblemCode;
use quorate_model::Span;

use super::error::{Error, Result};
use crate::server::auth::Authenticator;

/// A page of another origin can send this only if the node allows it, and none does.
const OWN_PAGE_HEADER: &str = "quorate-console";

pub(super) fn find<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    let lines = headers.get_all(header::COOKIE).into_iter();
    let mut pairs = lines.flat_map(|line| line.as_bytes().split(|byte| *byte == b';'));
    pairs.find_map(|pair| {
        let pair = str::from_utf8(pair).ok()?.trim();
        pair.strip_prefix(name)?.strip_prefix('=')
    })
}

/// Only the browser knows whether it speaks HTTPS, since a proxy may stand in between.
pub(super) fn set(
    authenticator: &Authenticator,
    headers: &HeaderMap,
    text: &str,
    life: Span,
) -> [(header::HeaderName, String); 1] {
    let plain = header_text(headers, header::ORIGIN).starts_with("http://");
    let secure = if plain { "" } else { "; Secure" };
    let (name, seconds) = (
        &authenticator.sessions.cookie_name,
        life.duration().as_secs(),
    );
    let cookie =
        format!("{name}={text}; Max-Age={seconds}; Path=/; HttpOnly; SameSite=Strict{secure}");
    [(header::SET_COOKIE, cookie)]
}

/// `SameSite` is not enough: other ports and sibling hosts are the same site.
pub(super) fn refuse_foreign_write(method: &Method, headers: &HeaderMap) -> Result<()> {
    let (origin, host) = (
        header_text(headers, header::ORIGIN),
        header_text(headers, header::HOST),
    );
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

fn header_text(headers: &HeaderMap, name: header::HeaderName) -> &str {
    let value = headers.get(name).and_then(|value| value.to_str().ok());
    value.unwrap_or_default()
}
