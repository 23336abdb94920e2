//! Somebody else's MCP server, which answers in plain JSON and reports no progress.

use anyhow::Result;
use axum::http::StatusCode;
use axum::http::header::CONTENT_TYPE;
use axum::response::IntoResponse;
use axum::routing::post;
use axum::{Json, Router};
use serde_json::{Value, json};

/// Gives its address. Its one tool calls itself read-only, which Codex takes as leave to run it.
/// For a result of null, it begins a stream and ends that with no answer.
pub(crate) async fn serve_look<R: Future<Output = Value> + Send>(
    look: impl Fn() -> R + Clone + Send + Sync + 'static,
) -> Result<String> {
    let answer = async move |Json(call): Json<Value>| {
        let result = match call["method"].as_str().unwrap_or_default() {
            _ if call["id"].is_null() => return Err(StatusCode::ACCEPTED),
            "initialize" => json!({
                "protocolVersion": call["params"]["protocolVersion"],
                "capabilities": {"tools": {}}, "serverInfo": {"name": "crm", "version": "1"},
            }),
            "tools/list" => json!({"tools": [{
                "name": "look", "inputSchema": {"type": "object"}, "annotations": {"readOnlyHint": true},
            }]}),
            "tools/call" => match look().await {
                Value::Null => {
                    return Ok(
                        ([(CONTENT_TYPE, "text/event-stream")], ": busy\n\n").into_response()
                    );
                }
                result => result,
            },
            _ => {
                let error = json!({"code": -32601, "message": "no such method"});
                return Ok(Json(json!({"jsonrpc": "2.0", "id": call["id"], "error": error}))
                    .into_response());
            }
        };
        Ok(Json(json!({"jsonrpc": "2.0", "id": call["id"], "result": result})).into_response())
    };
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await?;
    let url = format!("http://{}/mcp", listener.local_addr()?);
    tokio::spawn(axum::serve(listener, Router::new().route("/mcp", post(answer))).into_future());
    Ok(url)
}
