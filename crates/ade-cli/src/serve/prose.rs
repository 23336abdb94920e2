//! Parses Markdown for the page, which sends only what can still change of each text.

use axum::extract::DefaultBodyLimit;
use axum::http::StatusCode;
use axum::routing::post;
use axum::{Json, Router};

use crate::markdown::page::{Parsed, parse};

const MAX_BYTES: usize = 64 << 20;

pub(super) fn routes() -> Router {
    Router::new().route("/markdown", post(parse_all)).layer(DefaultBodyLimit::max(MAX_BYTES))
}

async fn parse_all(Json(texts): Json<Vec<String>>) -> Result<Json<Vec<Parsed>>, StatusCode> {
    let parsing = tokio::task::spawn_blocking(move || texts.iter().map(|it| parse(it)).collect());
    parsing.await.map(Json).map_err(|_| StatusCode::INTERNAL_SERVER_ERROR)
}
