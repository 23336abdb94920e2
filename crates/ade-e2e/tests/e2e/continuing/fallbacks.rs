//! Another vendor's model takes over from one that is out.

use std::process::Stdio;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};

use ade_e2e::Agent::{self, Claude, Codex, OpenCode};
use ade_e2e::raw::RawRuntime;
use ade_e2e::{Backends, Lab, Scenario};
use ade_mock::{Answer, Reply};
use ade_sdk::event::ContinuationReason::{Outage, SignIn, UsageLimit};
use ade_sdk::{Ade, Budget, ErrorCode, ErrorKind, Event, Permissions, Provider, Tool, ToolContext};
use anyhow::Result;
use futures_util::StreamExt;

use super::{NoArguments, WHOAMI, export, messages, reasons, recall, whoami};
use crate::cli::program::send;
use crate::safety::support::{script, shell};
use crate::support::{CURRENT, REAL, say, until_idle};
use crate::threads::support::{refused, stored};

pub(super) fn scenarios() -> Vec<Scenario> {
    vec![
        Scenario::new(REAL, each_vendor_takes_over_in_turn).starts_opencode(),
        Scenario::new(Backends::REAL.only(&[Claude]), a_queue_goes_along).shares_runtime(),
        Scenario::new(Backends::REAL.only(&[OpenCode]), a_provider_does_not_start),
        Scenario::new(REAL, claude_with_no_launcher_has_the_folder),
        Scenario::new(CURRENT, a_quoted_word_moves_nothing),
        Scenario::new(CURRENT, a_turn_that_ran_a_tool_is_not_repeated),
        Scenario::new(CURRENT, all_are_out),
        Scenario::new(CURRENT, a_fallback_has_to_keep_the_rules),
        Scenario::new(CURRENT, the_command_says_so),
    ]
}

fn model(agent: Agent) -> (Provider, &'static str) {
    (agent.name().into(), agent.model_id())
}

async fn each_vendor_takes_over_in_turn(lab: Lab) -> Result<()> {
    let ade = lab.builder().start().await?;
    let options = lab.options().fallback_models([Claude, OpenCode].map(model)).tool(whoami());
    let options = options.permissions(Permissions::ToolsOnly).budget(Budget::tokens(90_000));
    let thread = ade.threads().open("a", options).await?;
    say(&thread, "Start").await?;

    for (out, status, next) in
        [(Codex, 429, Claude), (Claude, 401, OpenCode), (OpenCode, 500, Codex)]
    {
        lab.model().set_outages(&[(out, status)]);
        let mut turn = thread.send(format!("For {}", next.name())).await?;
        let shown: Vec<_> = turn.by_ref().collect().await;
        assert_eq!(turn.finish().await?.text, format!("You said: For {}", next.name()));
        assert!(shown.iter().all(|it| !matches!(it.event(), Event::Error(_))), "{shown:#?}");
        assert_eq!((reasons(&shown).len(), thread.model().model_id.as_str()), (1, next.model_id()));
        let request = lab.model().requests().pop().unwrap();
        assert!(request.agent == next && request.messages[0] == "Start");
        assert!(say(&thread, WHOAMI).await?.contains("you are a"));
        shell(&thread, "touch made").await?;
        assert!(!thread.cwd().join("made").exists());
    }
    let events = export(&ade, "a").await?;
    assert_eq!(reasons(&events), [UsageLimit, SignIn, Outage]);
    assert_eq!(messages(&events).iter().filter(|it| it.starts_with("For ")).count(), 3);
    assert_eq!(thread.budget(), Some(Budget::tokens(90_000)));

    // The runtime now refuses Claude's messages outright.
    lab.model().set_outages(&[]);
    let other =
        lab.options().model(Provider::Claude, Claude.model_id()).fallback_models([model(Codex)]);
    assert_eq!(say(&ade.threads().open("b", other).await?, "Hello").await?, "You said: Hello");
    Ok(ade.dispose().await?)
}

async fn a_queue_goes_along(lab: Lab) -> Result<()> {
    let ade = lab.builder().start().await?;
    let thread = ade.threads().open("a", lab.options().fallback_models([model(Codex)])).await?;
    lab.model().set_outages(&[(Claude, 529)]);
    let turn = thread.send("First").await?;
    assert!(thread.steer("Second").await?.queued);
    assert_eq!(turn.finish().await?.text, "You said: First");
    until_idle(&thread).await?;
    assert_eq!(recall(&thread).await?, ["First", "Second"]);
    assert_eq!(reasons(&export(&ade, "a").await?), [Outage]);
    Ok(ade.dispose().await?)
}

async fn a_provider_does_not_start(lab: Lab) -> Result<()> {
    let ade = lab.builder().start().await?;
    let thread = ade.threads().open("a", lab.options().fallback_models([model(Codex)])).await?;
    let broken = r#"[ "$1" = --version ] && echo 1.18.0 || exit 1"#;
    script(lab.user_home().join("opencode-launcher/opencode"), broken)?;
    assert_eq!(say(&thread, "Hello").await?, "You said: Hello");
    let events = export(&ade, "a").await?;
    assert!(reasons(&events) == [Outage] && messages(&events) == ["Hello"], "{events:#?}");
    Ok(ade.dispose().await?)
}

async fn claude_with_no_launcher_has_the_folder(lab: Lab) -> Result<()> {
    let mut runtime = RawRuntime::spawn(&lab, Stdio::null)?;
    runtime.connect().await?;
    let ade = Ade::builder(lab.home()).attach(runtime.socket()).start().await?;
    let options = lab.options().fallback_models([model(Claude)]);
    let thread = ade.threads().open("a", options.permissions(Permissions::AlwaysAllow)).await?;
    shell(&thread, "echo zqkept > note").await?;
    lab.model().set_outages(&[(Codex, 429)]);
    assert!(shell(&thread, "cat note").await?.contains("zqkept"));
    assert_eq!(thread.model().provider, Provider::Claude);
    ade.dispose().await?;
    runtime.stop().await
}

async fn a_quoted_word_moves_nothing(lab: Lab) -> Result<()> {
    let ade = lab.builder().start().await?;
    let thread = ade.threads().open("a", lab.options().fallback_models([model(Claude)])).await?;
    let refusal = Answer::error("Image URL attachment must be an http(s) URL: unauthorized");
    lab.control().await?.answer("send", refusal.times(1)).await?;
    refused(thread.send("Look").await, ErrorCode::RpcError, "must be an http(s) URL");
    assert_eq!(thread.model().provider, Provider::Codex);
    Ok(ade.dispose().await?)
}

async fn a_turn_that_ran_a_tool_is_not_repeated(lab: Lab) -> Result<()> {
    let reply = Reply::new().tool("refund", serde_json::json!({})).http_error(500);
    lab.script(|script| script.on("Refund", reply)).await?;
    let (ade, refunds) = (lab.builder().start().await?, Arc::new(AtomicU32::new(0)));
    let count = refunds.clone();
    let refund = Tool::new("refund", "Pays", move |_: NoArguments, _: ToolContext| {
        std::future::ready(anyhow::Ok(count.fetch_add(1, SeqCst).to_string()))
    });
    let options = lab.options().tool(refund).fallback_models([model(Claude)]);
    let thread = ade.threads().open("a", options).await?;

    let error = thread.send("Refund it").await?.finish().await.unwrap_err();
    assert!(error.to_string().contains("was not repeated") && !error.is_retryable(), "{error:?}");
    assert_eq!((refunds.load(SeqCst), thread.model().provider), (1, Provider::Claude));
    assert_eq!(recall(&thread).await?, ["Refund it"]);
    Ok(ade.dispose().await?)
}

async fn all_are_out(lab: Lab) -> Result<()> {
    let ade = lab.builder().start().await?;
    let thread = ade.threads().open("a", lab.options().fallback_models([model(Claude)])).await?;
    let error = thread.send("{{fail 400}}").await?.finish().await.unwrap_err();
    assert_eq!((error.kind(), thread.model().provider), (ErrorKind::FailedTurn, Provider::Codex));

    let error = thread.send("{{fail 429}}").await?.finish().await.unwrap_err();
    assert!(error.kind() == ErrorKind::FailedTurn && error.to_string().contains("429"), "{error}");
    assert_eq!(
        lab.messages_seen_by_model().await?,
        ["{{fail 400}}", "{{fail 429}}", "{{fail 429}}"]
    );
    assert_eq!(messages(&export(&ade, "a").await?), ["{{fail 400}}", "{{fail 429}}"]);
    assert_eq!(say(&thread, "Back").await?, "You said: Back");
    Ok(ade.dispose().await?)
}

async fn a_fallback_has_to_keep_the_rules(lab: Lab) -> Result<()> {
    let ade = lab.builder().start().await?;
    let on_claude = || lab.options().model(Provider::Claude, Claude.model_id());
    let unpriced = on_claude().budget(Budget::cost_usd(1.0)).fallback_models([model(Codex)]);
    refused(ade.threads().open("a", unpriced).await, ErrorCode::Unsupported, "the fallback");
    let unknown = || on_claude().fallback_models([(Provider::from("nobody"), "m")]);
    refused(ade.threads().open("a", unknown()).await, ErrorCode::InvalidOption, "the fallback");
    assert_eq!(ade.threads().list().await?, []);

    ade.threads().open("a", on_claude().fallback_models([model(Codex)])).await?;
    refused(ade.threads().open("a", unknown()).await, ErrorCode::InvalidOption, "the fallback");
    assert_eq!(stored(&lab)?["a"]["fallbackModels"][1][1], Codex.model_id());
    ade.threads().open("a", on_claude().fallback_models(Vec::<(_, String)>::new())).await?;
    assert!(stored(&lab)?["a"]["fallbackModels"].is_null());
    Ok(ade.dispose().await?)
}

async fn the_command_says_so(lab: Lab) -> Result<()> {
    lab.script(|script| script.once("Hello", Reply::new().http_error(429))).await?;
    let run = send(&lab, "a", "Hello", &["--fallback", Claude.model_id()]).await?;
    assert_eq!(run.ok(), "You said: Hello");
    assert!(run.stderr.contains(&format!("goes on with {}", Claude.model_id())), "{run:?}");
    Ok(())
}
