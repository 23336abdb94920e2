//! A scripted model on loopback, for the real providers to talk to.
//!
//! The newest message picks the reply, through a [`Cue`] or [`Model::reply_to`]; order of arrival
//! never does, because the runtime can ask for titles and status lines in between. The same port is
//! the proxy, relay and package registry of everything in a lab, and refuses all of that.

mod reply;
mod request;
mod stream;

use std::collections::{HashMap, VecDeque};
use std::net::{Ipv4Addr, TcpListener};
use std::sync::Arc;

use ade_mock::Cue;
use anyhow::Result;
use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response, Sse};
use axum::serve::ListenerExt;
use serde_json::json;
use tokio::sync::{mpsc, oneshot, watch};
use tokio_util::task::AbortOnDropHandle;

use self::reply::Reply;
pub use self::request::Request;
use self::stream::Stream;
use crate::Agent;

/// The input tokens that each reply reports, the cached ones included.
pub const INPUT_TOKENS: u64 = 100;
/// How many of the input tokens each reply reports as cached.
const CACHED_TOKENS: u64 = 20;
/// The output tokens that each reply reports.
pub const OUTPUT_TOKENS: u64 = 10;

/// The one model that the server lists when asked as Ollama.
const LOCAL_MODEL: &str = "lab-model";

/// The running server. Dropping it stops it.
#[derive(Debug)]
pub struct Model {
    url: String,
    book: watch::Sender<Book>,
    _server: AbortOnDropHandle<std::io::Result<()>>,
}

#[derive(Debug, Default)]
struct Book {
    turns: Vec<Arc<Request>>,
    side_requests: Vec<Arc<Request>>,
    refused: Vec<String>,
    rules: Vec<Rule>,
    endless: Vec<String>,
    context_bytes: Option<usize>,
    outages: Vec<(Agent, u16)>,
    narrations: Vec<Narration>,
    /// Dropping one releases its reply.
    holds: Vec<oneshot::Sender<()>>,
}

#[derive(Debug)]
struct Rule {
    text: String,
    replies: VecDeque<String>,
}

/// What is said before and after a tool call, for a message that contains `text`.
#[derive(Debug)]
struct Narration {
    text: String,
    before: String,
    after: String,
}

impl Model {
    /// Starts the server on a free loopback port.
    ///
    /// # Errors
    ///
    /// If it cannot listen.
    pub fn start() -> Result<Self> {
        Self::serve(Self::listen()?.0)
    }

    /// A free port, and the address that a server on it will have.
    pub(crate) fn listen() -> Result<(TcpListener, String)> {
        let port = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
        url_of(&port).map(|url| (port, url))
    }

    pub(crate) fn serve(port: TcpListener) -> Result<Self> {
        let url = url_of(&port)?;
        port.set_nonblocking(true)?;
        let listener = tokio::net::TcpListener::from_std(port)?.tap_io(|tcp| {
            if let Err(error) = tcp.set_nodelay(true) {
                tracing::warn!(%error, "deltas may be delayed");
            }
        });
        let book = watch::Sender::default();
        let app = axum::Router::new().fallback(answer).with_state(book.clone());
        let server = tokio::spawn(axum::serve(listener, app).into_future());
        Ok(Self { url, book, _server: AbortOnDropHandle::new(server) })
    }

    /// `http://127.0.0.1:PORT`.
    pub fn url(&self) -> &str {
        &self.url
    }

    /// The requests that were part of a turn, oldest first. A tool call makes a turn take two.
    pub fn requests(&self) -> Vec<Arc<Request>> {
        self.book.borrow().turns.clone()
    }

    /// How often the runtime or a provider has asked on its own account, as for a title.
    pub fn side_requests(&self) -> usize {
        self.book.borrow().side_requests.len()
    }

    /// The size of all requests' JSON, and of that of the turns' own.
    pub fn bytes(&self) -> [usize; 2] {
        let book = self.book.borrow();
        let size =
            |all: &[Arc<Request>]| all.iter().map(|it| it.body.to_string().len()).sum::<usize>();
        [size(&book.turns) + size(&book.side_requests), size(&book.turns)]
    }

    /// Everything else that was asked for, as `METHOD TARGET`.
    pub fn refused(&self) -> Vec<String> {
        self.book.borrow().refused.clone()
    }

    /// The first turn request, past or future, that meets the condition.
    pub async fn wait_for(&self, condition: impl Fn(&Request) -> bool) -> Arc<Request> {
        let mut changes = self.book.subscribe();
        loop {
            if let Some(request) = self.requests().into_iter().find(|request| condition(request)) {
                return request;
            }
            // `self` holds the sender, so the channel cannot close.
            changes.changed().await.ok();
        }
    }

    /// Each message that the model has received, oldest first, without the history resent with it.
    pub fn messages(&self) -> Vec<String> {
        // By count and not by place, since a replay after a restart stands in for some of them.
        let (mut messages, mut known) = (Vec::new(), HashMap::<String, usize>::new());
        for request in self.requests() {
            let mut counts = HashMap::<&str, usize>::new();
            for (place, message) in (1..).zip(&request.said) {
                let count = *counts.entry(message).and_modify(|count| *count += 1).or_insert(1);
                let most = known.entry(message.clone()).or_default();
                // Another thread may have said the same, but the newest message is this one's.
                let is_newest = place == request.said.len() && request.tool_output.is_none();
                messages.extend((is_newest || count > *most).then(|| message.clone()));
                *most = count.max(*most);
            }
        }
        messages
    }

    /// Waits until a `{{hold}}` has begun that is neither released nor interrupted.
    pub async fn wait_for_hold(&self) {
        let holding = |book: &Book| book.holds.iter().any(|hold| !hold.is_closed());
        // `self` holds the sender, so the channel cannot close.
        self.book.subscribe().wait_for(holding).await.ok();
    }

    /// Lets every `{{hold}}` and `{{split}}` that has begun go on.
    pub fn release(&self) {
        self.book.send_modify(|book| book.holds.clear());
    }

    /// Gives these replies, one each, to the next messages that contain the text; the last reply
    /// repeats. A reply that holds a cue is played. The rule added first wins.
    pub fn reply_to(&self, text: &str, replies: &[&str]) {
        let rule = Rule { text: text.into(), replies: replies.iter().map(|&r| r.into()).collect() };
        self.book.send_modify(|book| book.rules.push(rule));
    }

    /// Answers a message that contains `text` with `before`, a shell call, and then `after`.
    pub fn reply_around_call(&self, text: &str, before: &str, after: &str) {
        let narration = Narration { text: text.into(), before: before.into(), after: after.into() };
        self.book.send_modify(|book| book.narrations.push(narration));
    }

    /// Answers each tool's output with the same call again, if the message contains `text`.
    pub fn call_forever(&self, text: &str) {
        self.book.send_modify(|book| book.endless.push(text.into()));
    }

    /// Refuses each larger request as too long for the context, in its API's words.
    pub fn limit_context(&self, bytes: usize) {
        self.book.send_modify(|book| book.context_bytes = Some(bytes));
    }

    /// Fails every turn's request from these agents, each with its status, and no other agent's.
    pub fn set_outages(&self, outages: &[(Agent, u16)]) {
        self.book.send_modify(|book| book.outages = outages.to_vec());
    }
}

impl Book {
    fn reply(&mut self, request: &Arc<Request>) -> Reply {
        if request.is_side() {
            self.side_requests.push(Arc::clone(request));
            return Reply::to_side_request(request);
        }
        let (message, tool_output) = (request.message(), request.tool_output.as_deref());
        tracing::debug!("the model is asked {:.300?}, tool output {:.300?}", message, tool_output);
        self.turns.push(Arc::clone(request));
        if let Some((_, status)) = self.outages.iter().find(|(agent, _)| *agent == request.agent) {
            return Reply::Fail(*status);
        }
        // The last cue is played first, so this holds a turn after its tool call.
        if tool_output.is_some() && message.starts_with("{{hold}} {{") {
            return Reply::to_cue(Cue::Hold, request);
        }
        if let Some(narration) = self.narrations.iter().find(|it| message.contains(&it.text)) {
            if tool_output.is_some() {
                return Reply::say(&narration.after);
            }
            let call = Reply::to_cue(Cue::Shell("pwd".into()), request);
            return Reply::Preceded(narration.before.clone(), Box::new(call));
        }
        let goes_on = self.endless.iter().any(|text| message.contains(text));
        if let Some(output) = tool_output.filter(|_| !goes_on) {
            return Reply::to_tool_output(output);
        }
        let mut rules = self.rules.iter_mut().filter(|rule| message.contains(&rule.text));
        let cue = match rules.find_map(Rule::next) {
            Some(reply) => Cue::find(&reply).unwrap_or(Cue::Say(reply)),
            None => Cue::find(message).unwrap_or_else(|| Cue::echo(message)),
        };
        Reply::to_cue(cue, request)
    }
}

impl Rule {
    fn next(&mut self) -> Option<String> {
        if self.replies.len() > 1 {
            self.replies.pop_front()
        } else {
            self.replies.front().cloned()
        }
    }
}

async fn answer(State(book): State<watch::Sender<Book>>, http: axum::extract::Request) -> Response {
    let (head, body) = http.into_parts();
    // Only a request to a proxy names a host in its first line.
    let path = head.uri.authority().is_none().then(|| head.uri.path());
    let agent = match path {
        Some("/v1/responses") => Agent::Codex,
        Some("/v1/messages") => Agent::Claude,
        Some("/v1/chat/completions") => Agent::OpenCode,
        Some("/api/tags") => {
            return Json(json!({"models": [{"name": LOCAL_MODEL}]})).into_response();
        }
        _ => {
            let asked = format!("{} {}", head.method, head.uri);
            tracing::debug!("the model's server refuses {asked}");
            book.send_modify(|book| book.refused.push(asked));
            return failure(403, "the lab reaches no other host");
        }
    };
    let body = async {
        let bytes = axum::body::to_bytes(body, usize::MAX).await?;
        anyhow::Ok((crate::json::parse(&bytes)?, bytes.len()))
    };
    let request = match body.await {
        Ok((_, bytes)) if book.borrow().context_bytes.is_some_and(|most| bytes > most) => {
            return too_long(agent, bytes);
        }
        Ok((body, _)) => Arc::new(Request::read(agent, body)),
        Err(error) => return failure(400, &format!("{error:#}")),
    };

    let (hold, release) = oneshot::channel();
    let mut reply = Reply::Fail(500);
    book.send_modify(|book| {
        reply = book.reply(&request);
        book.holds.extend(matches!(reply, Reply::Hold(_)).then_some(hold));
    });
    if let Reply::Fail(status) = reply {
        return failure(status, Cue::FAILURE);
    }
    let (events, mut receiver) = mpsc::channel(64);
    tokio::spawn(Stream { agent, model: request.model.clone(), events, release }.play(reply));
    Sse::new(futures_util::stream::poll_fn(move |cx| receiver.poll_recv(cx))).into_response()
}

fn too_long(agent: Agent, bytes: usize) -> Response {
    let message = match agent {
        Agent::Claude => format!("prompt is too long: {} tokens > 1000 maximum", bytes / 4),
        _ => "Your input exceeds the context window of this model.".to_owned(),
    };
    let error = json!({"type": "invalid_request_error", "code": "context_length_exceeded", "message": message});
    (StatusCode::BAD_REQUEST, Json(json!({"type": "error", "error": error}))).into_response()
}

fn failure(status: u16, message: &str) -> Response {
    let kind = match status {
        401 => "authentication_error",
        // Codex takes this for the end of an account's allowance. The others go by the status.
        429 => "usage_limit_reached",
        ..500 => "invalid_request_error",
        _ => "api_error",
    };
    let body = json!({"type": "error", "error": {"type": kind, "message": message}});
    (StatusCode::from_u16(status).unwrap_or(StatusCode::BAD_REQUEST), Json(body)).into_response()
}

fn url_of(port: &TcpListener) -> Result<String> {
    Ok(format!("http://{}", port.local_addr()?))
}
