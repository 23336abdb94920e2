//! The page's files, built into the program.

use axum::Router;
use axum::http::header::CONTENT_TYPE;
use axum::response::Html;
use axum::routing::get;

/// The token is the next part of an asset's path, so that a script's relative imports carry it.
pub(super) const FOLDER: &str = "/assets/";

const SCRIPT: &str = "text/javascript; charset=utf-8";

macro_rules! files {
    ($($name:literal: $media_type:expr,)*) => {
        &[$(($name, $media_type, include_str!(concat!("page/", $name)))),*]
    };
}

const FILES: &[(&str, &str, &str)] = files! {
    "bridge.js": SCRIPT,
    "cards.js": SCRIPT,
    "chat.js": SCRIPT,
    "composer.js": SCRIPT,
    "dom.js": SCRIPT,
    "endings.js": SCRIPT,
    "files.js": SCRIPT,
    "main.js": SCRIPT,
    "models.js": SCRIPT,
    "outbox.js": SCRIPT,
    "problems.js": SCRIPT,
    "prose.js": SCRIPT,
    "rows.js": SCRIPT,
    "scroll.js": SCRIPT,
    "storage.js": SCRIPT,
    "threads.js": SCRIPT,
    "tokens.js": SCRIPT,
    "tools.js": SCRIPT,
    "icon.svg": "image/svg+xml",
    "layout.css": "text/css; charset=utf-8",
    "prose.css": "text/css; charset=utf-8",
    "rows.css": "text/css; charset=utf-8",
};

pub(super) fn routes(token: &str) -> Router {
    let folder = format!("{FOLDER}{token}");
    let page = Html(include_str!("page/index.html").replace("{assets}", &folder));
    FILES.iter().fold(Router::new().route("/", get(page)), |routes, &(name, media_type, text)| {
        routes.route(&format!("{folder}/{name}"), get(([(CONTENT_TYPE, media_type)], text)))
    })
}
