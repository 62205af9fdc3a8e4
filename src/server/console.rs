//! The console: static files inside the binary, which hold no data and use only the public API.
//!
//! The files in `open/` are all that the sign-in page needs, and all that is served without
//! credentials. The rest are loaded after signing in. There is no build step: each file is served
//! as it is written.

use axum::Router;
use axum::http::{HeaderName, header};
use axum::routing::{MethodRouter, get};
use rust_embed::Embed;

/// The security headers on every answer of a node. Pages may run only the node's own scripts, and
/// those cannot turn text into markup.
pub(super) const SECURITY_HEADERS: [(HeaderName, &str); 5] = [
    (
        header::CONTENT_SECURITY_POLICY,
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; \
         connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; \
         require-trusted-types-for 'script'; trusted-types 'none'",
    ),
    (header::X_FRAME_OPTIONS, "DENY"),
    (header::REFERRER_POLICY, "same-origin"),
    (
        HeaderName::from_static("cross-origin-opener-policy"),
        "same-origin",
    ),
    (
        HeaderName::from_static("cross-origin-resource-policy"),
        "same-origin",
    ),
];

#[derive(Embed)]
#[folder = "console"]
struct Files;

/// The folder within `console/` that is served without credentials.
const OPEN_FOLDER: &str = "open/";

/// The routes that answer without credentials.
pub(super) fn sign_in_page() -> Router {
    let index = serve("open/index.html", "text/html; charset=utf-8");
    assets(|name| name.starts_with(OPEN_FOLDER)).route("/", index)
}

/// The routes that the caller must put behind authentication.
pub(super) fn pages() -> Router {
    assets(|name| !name.starts_with(OPEN_FOLDER))
}

/// Gives each chosen script, style sheet, image and licence a route of its own, so that no path from
/// a request is ever looked up. Other files, such as `types.d.ts`, are not served.
fn assets(is_chosen: fn(&str) -> bool) -> Router {
    let mut router = Router::new();
    for name in Files::iter().filter(|name| is_chosen(name)) {
        let content_type = match name.rsplit('.').next() {
            Some("js") => "text/javascript; charset=utf-8",
            Some("css") => "text/css; charset=utf-8",
            Some("svg") => "image/svg+xml",
            Some("txt") => "text/plain; charset=utf-8",
            _ => continue,
        };
        router = router.route(&format!("/console/{name}"), serve(&name, content_type));
    }
    router
}

fn serve(name: &str, content_type: &'static str) -> MethodRouter {
    let file = Files::get(name).expect("the file is in console/");
    get(([(header::CONTENT_TYPE, content_type)], file.data))
}
