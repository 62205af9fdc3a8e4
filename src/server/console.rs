//! The console: static files inside the binary, which hold no data and use only the public API.
//!
//! The files in `open/` are all that the sign-in page needs, and all that a stranger gets. The rest
//! are loaded after signing in. Nothing is built or fetched: they are served as they are written.

use axum::Router;
use axum::http::{HeaderName, header};
use axum::routing::get;

/// For every answer of a node. Pages run only the node's own scripts, and those cannot turn text
/// into markup.
pub const PROTECTION: [(HeaderName, &str); 5] = [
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

macro_rules! files {
    ($($name:literal),* $(,)?) => {
        serve(&[$((concat!("/console/", $name), include_str!(concat!("../../console/", $name)))),*])
    };
}

/// What answers without credentials.
pub fn sign_in_page() -> Router {
    serve(&[("/", include_str!("../../console/open/index.html"))]).merge(files![
        "open/api.js",
        "open/base.css",
        "open/chinese.js",
        "open/dom.js",
        "open/icon.svg",
        "open/main.js",
        "open/settings.js",
    ])
}

pub fn pages() -> Router {
    files![
        "app.js",
        "charts.js",
        "dialogs.js",
        "format.js",
        "live.js",
        "pages/changes.js",
        "pages/cluster.js",
        "pages/editor.js",
        "pages/form.js",
        "pages/graph.js",
        "pages/job.js",
        "pages/jobs.js",
        "pages/orders.js",
        "pages/output.js",
        "pages/overview.js",
        "pages/run.js",
        "pages/runs.js",
        "pages/timers.js",
        "pages/tokens.js",
        "pages/why.js",
        "parts.js",
        "schedule.js",
        "styles/all.css",
        "styles/frame.css",
        "styles/pages.css",
        "styles/parts.css",
        "styles/screens.css",
        "terms.js",
    ]
}

fn serve(files: &[(&'static str, &'static str)]) -> Router {
    files.iter().fold(Router::new(), |router, &(path, text)| {
        let kind = match path.rsplit('.').next() {
            Some("js") => "text/javascript; charset=utf-8",
            Some("css") => "text/css; charset=utf-8",
            Some("svg") => "image/svg+xml",
            _ => "text/html; charset=utf-8",
        };
        router.route(path, get(([(header::CONTENT_TYPE, kind)], text)))
    })
}
