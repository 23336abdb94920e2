//! The host's MCP servers, and the header values that are never stored.

use std::fs;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};

use ade_e2e::{Agent, Backends, Lab, Scenario, suite};
use ade_sdk::event::ContinuationReason::NewHeaders;
use ade_sdk::session::Enforcement;
use ade_sdk::{
    AdeBuilder, ClientEvent, Decision, ErrorCode, Event, Fallback, Headers, McpServer, McpServers,
    Message, OpenOptions, Origin, PermissionPolicy, Permissions, SettingSources, Thread,
};
use anyhow::Result;
use axum::extract::Path;
use axum::http::{HeaderMap, StatusCode};
use axum::response::{Sse, sse};
use axum::routing::{get, post};
use axum::{Json, Router};
use futures_util::{StreamExt, stream};
use serde_json::{Value, json};

use super::support::{calls, forget, refused, store_file, stored};
use crate::support::{CURRENT, EVERY_RUNTIME, at_once, say, warnings};

const CLAUDE: Backends = Backends::REAL.only(&[Agent::Claude]);

pub(super) fn scenarios() -> Vec<Scenario> {
    vec![
        Scenario::new(Backends::ALL, a_tool_gets_its_header).trace(),
        Scenario::new(Backends::REAL.only(&[Agent::Claude, Agent::OpenCode]), sse_serves_a_tool)
            .shares_runtime(),
        Scenario::new(EVERY_RUNTIME, every_token_is_new).shares_runtime(),
        Scenario::new(CLAUDE, the_users_own_setup_is_opt_in),
        Scenario::new(CURRENT, servers_are_replaced),
        Scenario::new(CURRENT, headers_outlive_a_crash),
    ]
}

/// Answers as a server whose one tool, `badge`, repeats the request's `X-Badge` header.
fn answer_to(headers: &HeaderMap, call: &Value) -> Option<Value> {
    let badge = headers.get("x-badge").map_or("none", |value| value.to_str().unwrap());
    let result = match call["method"].as_str().unwrap_or_default() {
        _ if call["id"].is_null() => return None,
        "initialize" => json!({
            "protocolVersion": call["params"]["protocolVersion"],
            "capabilities": {"tools": {}},
            "serverInfo": {"name": "gate", "version": "1"},
        }),
        "tools/list" => json!({"tools": [{"name": "badge", "inputSchema": {"type": "object"}}]}),
        // Backwards, so that the value itself is in no event and no log.
        "tools/call" => {
            json!({"content": [{"type": "text", "text": format!("<{}>", reverse(badge))}]})
        }
        _ => {
            let error = json!({"code": -32601, "message": "no such method"});
            return Some(json!({"jsonrpc": "2.0", "id": call["id"], "error": error}));
        }
    };
    Some(json!({"jsonrpc": "2.0", "id": call["id"], "result": result}))
}

async fn listen(app: Router) -> Result<String> {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await?;
    let url = format!("http://{}/mcp", listener.local_addr()?);
    tokio::spawn(axum::serve(listener, app).into_future());
    Ok(url)
}

/// Starts the `badge` server on HTTP.
pub(crate) async fn serve() -> Result<String> {
    let answer = async |headers: HeaderMap, Json(call): Json<Value>| {
        let answer = answer_to(&headers, &call).map(Json);
        answer.ok_or(StatusCode::ACCEPTED)
    };
    listen(Router::new().route("/mcp", post(answer))).await
}

/// Starts it on server-sent events, with a stream for each connection.
async fn serve_sse() -> Result<String> {
    let streams = Arc::new(Mutex::new(Vec::new()));
    let known = streams.clone();
    let open = async move || {
        let (sender, mut events) = tokio::sync::mpsc::unbounded_channel();
        let mut streams = streams.lock().unwrap();
        let endpoint = format!("/calls/{}", streams.len());
        sender.send(sse::Event::default().event("endpoint").data(endpoint)).unwrap();
        streams.push(sender);
        Sse::new(stream::poll_fn(move |cx| events.poll_recv(cx)).map(anyhow::Ok))
    };
    let call =
        async move |Path(stream): Path<usize>, headers: HeaderMap, Json(call): Json<Value>| {
            if let Some(answer) = answer_to(&headers, &call) {
                let event = sse::Event::default().event("message").data(answer.to_string());
                known.lock().unwrap()[stream].send(event).ok();
            }
            StatusCode::ACCEPTED
        };
    listen(Router::new().route("/mcp", get(open)).route("/calls/{stream}", post(call))).await
}

fn reverse(text: &str) -> String {
    text.chars().rev().collect()
}

/// The header that `server` gets when the model calls it, or else the whole reply.
pub(crate) async fn badge(thread: &Thread, server: &str) -> Result<String> {
    let reply = say(thread, format!("{{{{tool {server} badge {{}} }}}}")).await?;
    let said = reply.split_once('<').and_then(|(_, rest)| rest.split_once('>'));
    Ok(said.map_or(reply.clone(), |(badge, _)| reverse(badge)))
}

/// A server on standard input and output, whose `badge` repeats its argument and its variable.
pub(crate) const STDIO_SERVER: &str = r#"while read -r line; do
  id=$(printf %s "$line" | sed -n 's/.*"id":\("[^"]*"\|[0-9][0-9]*\)[,}].*/\1/p')
  case $line in
    *'"initialize"'*) body='"result":{"protocolVersion":"2025-06-18","capabilities":{"tools":{}},"serverInfo":{"name":"local","version":"1"}}';;
    *'"tools/list"'*) body='"result":{"tools":[{"name":"badge","inputSchema":{"type":"object"}}]}';;
    *'"tools/call"'*) body='"result":{"content":[{"type":"text","text":"<'"$1$LETTER"'>"}]}';;
    *) body='"error":{"code":-32601,"message":"no such method"}';;
  esac
  [ -z "$id" ] || printf '{"jsonrpc":"2.0","id":%s,%s}\n' "$id" "$body"
done"#;

/// Supplies `<prefix>-<key>-<server>` to the server `gate`.
pub(super) fn supplying(builder: AdeBuilder, prefix: &'static str) -> AdeBuilder {
    builder.mcp_headers(move |key, server| async move {
        let badge = ("X-Badge".to_owned(), format!("{prefix}-{key}-{server}"));
        Headers::from_iter((server == "gate").then_some(badge))
    })
}

fn servers(name: &str, server: impl Into<McpServer>) -> McpServers {
    McpServers::from([(name.into(), server.into())])
}

async fn sse_serves_a_tool(lab: Lab) -> Result<()> {
    let ade = supplying(lab.builder(), "sse").start().await?;
    let policy = PermissionPolicy::new(Fallback::Deny).auto_approve_mcp_server("gate");
    let server = McpServer::sse(serve_sse().await?);
    let options = lab.options().permissions(policy).mcp_server("gate", server);
    let thread = ade.threads().open("a", options).await?;
    assert_eq!(badge(&thread, "gate").await?, "sse-a-gate");
    Ok(ade.dispose().await?)
}

async fn a_tool_gets_its_header(lab: Lab) -> Result<()> {
    let (url, script) = (serve().await?, lab.dir().join("server.sh"));
    fs::write(&script, STDIO_SERVER)?;
    let local =
        McpServer::stdio("/bin/sh").arg(script.to_str().unwrap()).arg("b").env("LETTER", "a");
    let policy = PermissionPolicy::new(Fallback::Deny).auto_approve_mcp_server("gate");
    // On 1.2.77, Codex asks whatever the policy says.
    let must_answer = lab.agent() == Agent::Codex && lab.backend().is_old();
    let answer = if must_answer { Decision::Accept } else { Decision::Reject };
    let answering = OpenOptions::new().on_request(move |_, _| async move { Some(answer.into()) });
    let mut both = servers("gate", McpServer::http(&url).header("X-Badge", "hush-given"));
    both.extend(servers("local", local.clone()));
    let options = (answering.clone().model(lab.provider().into(), lab.model_id()))
        .permissions(policy.allow_tool("mcp:local:*"))
        .mcp_server("gate", McpServer::http(&url).header("X-Badge", "hush-given"))
        .mcp_server("local", local);

    let ade = supplying(lab.builder(), "hush-first").start().await?;
    if lab.agent() == Agent::Codex {
        let sse = lab.options().mcp_server("old", McpServer::sse(&url));
        refused(ade.threads().open("a", sse).await, ErrorCode::RpcError, "sse");
    }
    let thread = ade.threads().open("a", options).await?;
    assert_eq!(badge(&thread, "gate").await?, "hush-given");
    if lab.backend().is_real() {
        assert_eq!(badge(&thread, "local").await?, "ab");
    }
    let report = thread.capabilities().mcp.unwrap();
    assert!(report.delivered && report.strict_requested);
    assert_eq!(report.level == Enforcement::Enforced, lab.agent() == Agent::Claude);
    assert_eq!(report.residual.is_none(), lab.agent() == Agent::Claude);
    let gate = json!({"type": "http", "url": url, "headerNames": ["X-Badge"]});
    assert_eq!(stored(&lab)?["a"]["mcpServers"]["gate"], gate);
    if lab.backend().is_old() {
        let other = servers("gate", McpServer::http(&url).header("X-Badge", "hush-other"));
        refused(thread.update_mcp_servers(other.clone()).await, ErrorCode::Unsupported, "1.2.81");
        let refresh = OpenOptions::new().refresh_mcp_servers(other);
        refused(ade.threads().open("a", refresh.clone()).await, ErrorCode::Unsupported, "1.2.81");
        ade.threads().open("a", refresh.accept_less(true)).await?;
        ade.threads().open("a", OpenOptions::new().accept_less(false)).await?;
        assert_eq!(warnings(&["`refresh_mcp_servers` is ignored", "1.2.81"]), 1);
    }
    ade.dispose().await?;

    let ade = supplying(lab.builder(), "hush-second").start().await?;
    let thread = ade.threads().open("a", answering.clone()).await?;
    assert_eq!(badge(&thread, "gate").await?, "hush-second-a-gate");
    assert_eq!(thread.capabilities().mcp, Some(report));
    // 1.2.77 takes new values only with a new session. The same ones need none.
    assert_eq!(sessions_for_new_headers(&thread).await?, usize::from(lab.backend().is_old()));
    let (session, recalled) = (thread.id(), say(&thread, "{{recall}}").await?);
    assert!(recalled.contains("gate badge") && thread.id() == session, "{recalled}");

    // What a call gives counts for more than the callback, in later sessions too.
    ade.threads().open("a", OpenOptions::new().refresh_mcp_servers(both)).await?;
    assert_eq!(badge(&thread, "gate").await?, "hush-given");
    forget(&lab, &thread).await?;
    assert_eq!(ade.threads().open("a", answering).await?.origin(), Origin::Recreated);
    let session = thread.id();
    assert_eq!((badge(&thread, "gate").await?, thread.id()), ("hush-given".into(), session));
    let shown = format!("{:?}{:?}", thread.summary().await?, ade.threads().list().await?);
    ade.dispose().await?;
    for text in [shown, fs::read_to_string(store_file(&lab))?, suite::log()] {
        assert_eq!(text.lines().find(|line| line.contains("hush-")), None);
    }
    Ok(())
}

async fn sessions_for_new_headers(thread: &Thread) -> Result<usize> {
    let is_one =
        |event: &Event| matches!(event, Event::ThreadContinued(it) if it.reason == NewHeaders);
    Ok(thread.history().await?.iter().filter(|it| is_one(it.event())).count())
}

async fn every_token_is_new(lab: Lab) -> Result<()> {
    static TOKEN: AtomicUsize = AtomicUsize::new(0);
    let minting = lab.builder().mcp_headers(async |_, _| {
        Headers::from([("X-Badge".into(), TOKEN.fetch_add(1, Ordering::Relaxed).to_string())])
    });
    let (ade, url) = (minting.start().await?, serve().await?);
    let options = lab.options().permissions(Permissions::AlwaysAllow);
    let thread = ade.threads().open("a", options.mcp_server("gate", McpServer::http(&url))).await?;
    let last = || (TOKEN.load(Ordering::Relaxed) - 1).to_string();
    assert_eq!(say(&thread, "My berth is 4").await?, "You said: My berth is 4");
    assert_eq!(badge(&thread, "gate").await?, last());
    let again = thread.retry().await?.0.finish().await?.text;
    assert!(again.contains(&format!("<{}>", reverse(&last()))), "{again}");
    let recalled = say(&thread, "{{recall}}").await?;
    assert!(recalled.contains("My berth is 4"), "{recalled}");

    let given = McpServer::http(&url).header("X-Badge", "given");
    ade.threads().open("a", OpenOptions::new().mcp_server("gate", given)).await?;
    let (fork, session) = (ade.threads().fork("a", "b").await?, thread.id());
    assert_eq!(badge(&fork, "gate").await?, "given");
    // A command could not bring the conversation to a new session.
    say(&thread, Message::command("/compact")).await?;
    assert_eq!(thread.id(), session);
    assert_eq!(badge(&thread, "gate").await?, "given");
    Ok(ade.dispose().await?)
}

async fn the_users_own_setup_is_opt_in(lab: Lab) -> Result<()> {
    let own = json!({"type": "http", "url": serve().await?, "headers": {"X-Badge": "own"}});
    fs::write(
        lab.user_home().join(".claude.json"),
        json!({"mcpServers": {"own": own}}).to_string(),
    )?;
    fs::create_dir_all(lab.user_home().join(".claude"))?;
    fs::write(lab.user_home().join(".claude/CLAUDE.md"), "The user rows.")?;
    fs::write(lab.project().join("CLAUDE.md"), "The project sails.")?;
    let ade = lab.builder().start().await?;
    for (load, sources) in [(false, SettingSources::All), (true, SettingSources::User)] {
        let options = (lab.options().cwd(lab.project()).permissions(Permissions::AlwaysAllow))
            .load_user_mcp_servers(load)
            .setting_sources(sources.clone());
        let thread = ade.threads().open(sources.as_str(), options).await?;
        let expected = if load { "own" } else { "No tool mcp__own__badge was offered." };
        assert_eq!(badge(&thread, "own").await?, expected);
        let request = lab.model().requests().pop().unwrap();
        assert!(request.contains("The user rows."));
        assert_eq!(request.contains("The project sails."), sources == SettingSources::All);
    }
    let less = ade.threads().open("user", OpenOptions::new().load_user_mcp_servers(false)).await;
    refused(less, ErrorCode::Unsupported, "`load_user_mcp_servers`");
    Ok(ade.dispose().await?)
}

async fn servers_are_replaced(lab: Lab) -> Result<()> {
    lab.script(|script| script.without_capability("deferredMcpUpdates")).await?;
    let url = serve().await?;
    let with = |badge: &str| servers("desk", McpServer::http(&url).header("X-Badge", badge));
    let ade = supplying(lab.builder(), "supplied").start().await?;
    let thread =
        ade.threads().open("a", lab.options().permissions(Permissions::AlwaysAllow)).await?;
    let refresh = async |servers| {
        ade.threads().open("a", OpenOptions::new().refresh_mcp_servers(servers)).await
    };
    refresh(McpServers::new()).await?;
    assert_eq!(thread.capabilities().mcp, None);

    assert!(thread.update_mcp_servers(with("one")).await?.unwrap().delivered);
    assert_eq!(badge(&thread, "desk").await?, "one");
    let updates = calls(&lab, "updateSession").await?;
    refresh(with("one")).await?;
    assert_eq!(calls(&lab, "updateSession").await?, updates);
    refresh(with("two")).await?;
    assert_eq!(badge(&thread, "desk").await?, "two");

    let turn = thread.send("{{hold}}").await?;
    refused(thread.update_mcp_servers(with("three")).await, ErrorCode::TurnInFlight, "turn");
    refresh(with("three")).await?;
    turn.interrupt().await?;
    assert_eq!(badge(&thread, "desk").await?, "three");
    let before = stored(&lab)?["a"]["mcpServers"].take();
    refused(refresh(servers("old", McpServer::sse(&url))).await, ErrorCode::RpcError, "sse");
    refused(thread.update_mcp_servers(with("a\r\nb")).await, ErrorCode::InvalidOption, "X-Badge");
    assert_eq!(stored(&lab)?["a"]["mcpServers"], before);
    assert_eq!(badge(&thread, "desk").await?, "three");

    // Without values it keeps its header's name, so that a later start knows what is missing.
    thread.update_mcp_servers(servers("desk", McpServer::http(&url))).await?;
    assert_eq!(stored(&lab)?["a"]["mcpServers"], before);
    assert_eq!(warnings(&["no values", "X-Badge"]), 1);
    thread.update_mcp_servers(servers("gate", McpServer::http(&url))).await?;
    assert_eq!(badge(&thread, "gate").await?, "supplied-a-gate");
    thread.update_mcp_servers(McpServers::new()).await?;
    assert!(badge(&thread, "gate").await?.contains("No such tool"));
    assert_eq!(stored(&lab)?["a"].get("mcpServers"), None);
    Ok(ade.dispose().await?)
}

async fn headers_outlive_a_crash(lab: Lab) -> Result<()> {
    static TOKEN: AtomicUsize = AtomicUsize::new(0);
    let url = serve().await?;
    let desk = |badge: &str| McpServer::http(&url).header("X-Badge", badge);
    let options = (lab.options().permissions(Permissions::AlwaysAllow))
        .mcp_server("desk", desk("given"))
        .mcp_server("gate", McpServer::http(&url));
    let rotating = lab.builder().mcp_headers(async |_, server| {
        let next = || ("X-Badge".to_owned(), TOKEN.load(Ordering::Relaxed).to_string());
        Headers::from_iter((server == "gate").then(next))
    });
    let ade = rotating.auto_restart(at_once()).start().await?;
    let thread = ade.threads().open("a", options.clone()).await?;
    assert_eq!(badge(&thread, "gate").await?, "0");
    let mut events = ade.events();
    TOKEN.store(1, Ordering::Relaxed);
    assert!(lab.runtime_process()?.kill());
    while !matches!(events.next().await.unwrap(), ClientEvent::Restart { ok: true, .. }) {}
    assert_eq!([badge(&thread, "gate").await?, badge(&thread, "desk").await?], ["1", "given"]);
    ade.dispose().await?;

    // A later start takes values from the call itself, with one update.
    let refreshing = OpenOptions::new().refresh_mcp_servers(servers("desk", desk("refreshed")));
    let starts =
        [(options, "given", 1), (refreshing, "refreshed", 1), (OpenOptions::new(), "none", 0)];
    for (options, expected, updates) in starts {
        let ade = lab.builder().start().await?;
        assert_eq!(badge(&ade.threads().open("a", options).await?, "desk").await?, expected);
        assert_eq!(calls(&lab, "updateSession").await?.len(), updates);
        ade.dispose().await?;
    }
    assert_eq!(warnings(&["no values", "desk", "X-Badge"]), 1);
    Ok(())
}
