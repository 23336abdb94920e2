//! A support service for a React page with `useChat`. `docs/service.md` explains it.
//!
//! ```text
//! cargo run -p ade-sdk --features ai-sdk,tools --example service
//! ```

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use ade_sdk::ai_sdk::{self, ChatRequest, MessageStream};
use ade_sdk::schemars::{self, JsonSchema};
use ade_sdk::serde_json::{Value, json};
use ade_sdk::{
    Ade, AdeBuilder, Budget, Error, ErrorCode, OpenOptions, Permissions, Provider, Thread, Tool,
    ToolContext,
};
use axum::body::Body;
use axum::extract::{DefaultBodyLimit, Path, State};
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Json, Router};
use futures_util::StreamExt;
use tokio::io::AsyncWriteExt;
use tokio::net::TcpListener;
use tokio::sync::Mutex;

type Fallible<T = ()> = Result<T, Box<dyn std::error::Error + Send + Sync>>;
type Answer = Result<Response, (StatusCode, &'static str)>;

#[derive(serde::Deserialize, JsonSchema)]
struct Order {
    /// The number on the receipt.
    id: u32,
}

/// The customer comes from the thread's key, so the model cannot name another.
async fn find_order(order: Order, call: ToolContext) -> Result<Value, Infallible> {
    Ok(json!({"id": order.id, "customer": call.thread_key(), "status": "late"}))
}

async fn refund(order: Order, call: ToolContext) -> Result<String, Infallible> {
    Ok(format!("Order {} of {} is refunded.", order.id, call.thread_key()))
}

#[derive(Clone)]
struct App {
    ade: Ade,
    options: OpenOptions,
}

impl App {
    /// The thread of a chat, if that is the caller's own.
    async fn thread(
        &self,
        headers: &HeaderMap,
        chat: &str,
    ) -> Result<Thread, (StatusCode, &'static str)> {
        self.ade.threads().open(own(headers, chat)?, self.options.clone()).await.map_err(refusal)
    }
}

/// Put your own sign-in here. This trusts a header, which only a proxy in front of it may set.
fn own<'a>(headers: &HeaderMap, chat: &'a str) -> Result<&'a str, (StatusCode, &'static str)> {
    // Keys are trimmed, so "ana " would be Ana's thread.
    let is_own = chat == chat.trim() && headers.get("x-customer").is_some_and(|name| name == chat);
    is_own.then_some(chat).ok_or((StatusCode::FORBIDDEN, "This is not your conversation."))
}

fn refusal(error: Error) -> (StatusCode, &'static str) {
    tracing::warn!("{error}");
    let (status, words) = ai_sdk::public_error(&error);
    (StatusCode::from_u16(status).unwrap_or(StatusCode::BAD_GATEWAY), words)
}

fn streamed(stream: MessageStream) -> Response {
    (ai_sdk::HEADERS, Body::from_stream(stream.map(Ok::<_, Infallible>))).into_response()
}

async fn chat(
    State(app): State<App>,
    headers: HeaderMap,
    Json(request): Json<ChatRequest>,
) -> Answer {
    let thread = app.thread(&headers, request.chat_id()).await?;
    ai_sdk::respond(&thread, request).await.map(streamed).map_err(refusal)
}

async fn messages(State(app): State<App>, headers: HeaderMap, Path(id): Path<String>) -> Answer {
    let messages = ai_sdk::messages(&app.thread(&headers, &id).await?, 100).await;
    Ok(Json(messages.map_err(refusal)?).into_response())
}

async fn resume(State(app): State<App>, headers: HeaderMap, Path(id): Path<String>) -> Answer {
    let stream = ai_sdk::resume(&app.thread(&headers, &id).await?).await.map_err(refusal)?;
    Ok(stream.map_or(StatusCode::NO_CONTENT.into_response(), streamed))
}

async fn stop(State(app): State<App>, headers: HeaderMap, Path(id): Path<String>) -> Answer {
    app.thread(&headers, &id).await?.interrupt().await.map_err(refusal)?;
    Ok(StatusCode::NO_CONTENT.into_response())
}

async fn erase(State(app): State<App>, headers: HeaderMap, Path(id): Path<String>) -> Answer {
    match app.ade.threads().delete(own(&headers, &id)?).await {
        Err(error) if error.code() != ErrorCode::ThreadNotFound => Err(refusal(error)),
        _ => Ok(StatusCode::NO_CONTENT.into_response()),
    }
}

/// Serves until `stopped`, and then lets running turns finish.
pub(crate) async fn serve(
    (builder, model): (AdeBuilder, OpenOptions),
    audit_log: tokio::fs::File,
    listener: TcpListener,
    stopped: impl Future<Output = ()> + Send + 'static,
) -> Fallible {
    let audit_log = Arc::new(Mutex::new(audit_log));
    let builder = builder.after_tool(move |record| {
        let (log, line) = (audit_log.clone(), format!("{}\n", json!(record)));
        async move {
            let mut log = log.lock().await;
            if let Err(error) = log.write_all(line.as_bytes()).await.and(log.flush().await) {
                tracing::error!("a tool call is missing from the audit log: {error}");
            }
        }
    });
    let ade = builder.auto_restart(true).start().await?;
    let options = model
        .agent_name("support")
        .instructions("You answer questions about the customer's orders. Be brief.")
        .permissions(Permissions::ToolsOnly)
        .tool(Tool::new("find_order", "Look an order up", find_order))
        .tool(Tool::new("refund", "Pay an order back", refund).require_consent())
        .budget(Budget::tokens(500_000))
        .turn_timeout(Duration::from_secs(120));
    let router = Router::new()
        .route("/api/chat", post(chat))
        .route("/api/chat/{id}", get(messages).delete(erase))
        .route("/api/chat/{id}/stream", get(resume).delete(stop))
        .route("/stats", get(async |State(app): State<App>| Json(app.ade.stats())))
        .layer(DefaultBodyLimit::max(10 << 20))
        .with_state(App { ade: ade.clone(), options });
    let draining = async move {
        stopped.await;
        if let Err(error) = ade.shutdown(Duration::from_secs(30)).await {
            tracing::error!("{error}");
        }
    };
    Ok(axum::serve(listener, router).with_graceful_shutdown(draining).await?)
}

#[tokio::main]
async fn main() -> Fallible {
    tracing_subscriber::fmt().init();
    let model = OpenOptions::new().model(Provider::Codex, "openai/gpt-5.5");
    let audit_log =
        tokio::fs::File::options().append(true).create(true).open("audit.jsonl").await?;
    let listener = TcpListener::bind("127.0.0.1:3000").await?;
    let ctrl_c = async { drop(tokio::signal::ctrl_c().await) };
    serve((Ade::builder("./.ade"), model), audit_log, listener, ctrl_c).await
}
