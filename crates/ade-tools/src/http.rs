//! What happens to a request before rmcp sees it.

use std::convert::Infallible;
use std::sync::Arc;

use ade_protocol::json::repair_surrogates;
use axum::body::{Body, to_bytes};
use axum::extract::{Request, State};
use axum::http::header::{AUTHORIZATION, CONTENT_LENGTH, WWW_AUTHENTICATE};
use axum::http::{HeaderValue, Method, StatusCode};
use axum::response::sse::{Event, KeepAlive};
use axum::response::{IntoResponse, Response, Sse};
use axum::routing::any;
use axum::{Json, Router};
use rmcp::model::ErrorCode;
use rmcp::transport::streamable_http_server::session::never::NeverSessionManager;
use rmcp::transport::{StreamableHttpServerConfig, StreamableHttpService};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::sync::watch;

use crate::threads::Threads;

pub(crate) const PATH: &str = "/mcp";
const MAX_BODY_MIB: usize = 16;

pub(crate) fn router(threads: Arc<Threads>) -> Router {
    Router::new().route(PATH, any(answer)).with_state(threads)
}

async fn answer(State(threads): State<Arc<Threads>>, request: Request) -> Response {
    let (mut head, body) = request.into_parts();
    let authorization = head.headers.remove(AUTHORIZATION);
    let Some(caller) = authorization.as_ref().and_then(bearer).and_then(|it| threads.admit(it))
    else {
        let reason = "no thread's tools are served under this token";
        return (StatusCode::UNAUTHORIZED, [(WWW_AUTHENTICATE, "Bearer")], reason).into_response();
    };
    if head.method == Method::GET {
        return announce(caller.changes);
    }
    let Ok(body) = to_bytes(body, MAX_BODY_MIB << 20).await else {
        let reason = format!("the request is incomplete or larger than {MAX_BODY_MIB} MiB");
        return (StatusCode::PAYLOAD_TOO_LARGE, reason).into_response();
    };
    let Ok(body) = str::from_utf8(&body) else {
        return (StatusCode::BAD_REQUEST, "the request is not UTF-8").into_response();
    };
    // A provider written in JavaScript can send half of a surrogate pair.
    let body = repair_surrogates(body).into_owned();
    if let Some(refusal) = decline_discovery(&body) {
        return Json(refusal).into_response();
    }
    head.headers.remove(CONTENT_LENGTH);
    let config = StreamableHttpServerConfig::default()
        .with_legacy_session_mode(false)
        .with_json_response(true)
        .with_max_request_body_bytes(MAX_BODY_MIB << 20)
        .enforce_origin_validation();
    let sessions = Arc::new(NeverSessionManager::default());
    let service = StreamableHttpService::new(move || Ok(caller.clone()), sessions, config);
    service.handle(Request::from_parts(head, Body::from(body))).await.into_response()
}

/// The stream on which a provider hears that it should list the tools again.
fn announce(changes: watch::Receiver<()>) -> Response {
    let notice = json!({ "jsonrpc": "2.0", "method": "notifications/tools/list_changed" });
    let notices = futures_util::stream::unfold(changes, move |mut changes| {
        let notice = Ok::<_, Infallible>(Event::default().data(notice.to_string()));
        async { changes.changed().await.ok().map(|()| (notice, changes)) }
    });
    Sse::new(notices).keep_alive(KeepAlive::new()).into_response()
}

fn bearer(authorization: &HeaderValue) -> Option<&[u8]> {
    let (scheme, token) = authorization.as_bytes().split_at_checked("Bearer ".len())?;
    scheme.eq_ignore_ascii_case(b"Bearer ").then(|| token.trim_ascii())
}

/// Claude opens with `server/discover`. Declining leads it to `initialize`, like every provider.
fn decline_discovery(body: &str) -> Option<Value> {
    #[derive(Deserialize)]
    struct Call {
        id: Value,
        method: String,
    }
    let call =
        serde_json::from_str::<Call>(body).ok().filter(|it| it.method == "server/discover")?;
    let error = json!({ "code": ErrorCode::METHOD_NOT_FOUND, "message": "Method not found" });
    Some(json!({ "jsonrpc": "2.0", "id": call.id, "error": error }))
}
