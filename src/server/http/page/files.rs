//! The live page's files. They hold no data, so they need no token.

use axum::Router;
use axum::http::header;
use axum::routing::get;

/// Even text that was taken for markup could run nothing, and send nothing elsewhere.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; img-src data:; \
    base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'";

macro_rules! embed {
    ($($name:literal),*) => {
        &[$((concat!("/page/", $name), include_str!(concat!("../../../../page/", $name)))),*]
    };
}

const INDEX: (&str, &str) = ("/", include_str!("../../../../page/index.html"));
const FILES: &[(&str, &str)] = embed![
    "base.css",
    "frame.css",
    "views.css",
    "actions.js",
    "address.js",
    "api.js",
    "dialog.js",
    "diff.js",
    "dom.js",
    "engines.js",
    "evolution.js",
    "facts.js",
    "filter.js",
    "findings.js",
    "format.js",
    "hunks.js",
    "logs.js",
    "main.js",
    "needs.js",
    "polling.js",
    "progress.js",
    "questions.js",
    "report.js",
    "scrolling.js",
    "shapes.js",
    "sidebar.js",
    "table.js",
    "timeline.js",
    "token.js",
    "tools.js",
    "transcript.js",
    "watch.js",
    "widgets.js",
    "windows.js",
    "words.js",
    "work.js"
];

pub fn files<S: Clone + Send + Sync + 'static>() -> Router<S> {
    FILES.iter().chain([&INDEX]).fold(Router::new(), |router, &(path, text)| {
        let kind = match path.rsplit('.').next() {
            Some("js") => "text/javascript; charset=utf-8",
            Some("css") => "text/css; charset=utf-8",
            _ => "text/html; charset=utf-8",
        };
        let headers = [
            (header::CONTENT_TYPE, kind),
            (header::CONTENT_SECURITY_POLICY, POLICY),
            (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
            (header::CACHE_CONTROL, "no-cache"),
        ];
        router.route(path, get(move || std::future::ready((headers.clone(), text))))
    })
}
