//! A provider has lost its session, cannot resume it, or has a full context.

use std::fs;

use ade_e2e::{Agent, Backends, Lab, Scenario};
use ade_sdk::event::ContinuationReason::{ContextFull, SessionLost};
use ade_sdk::{Budget, Decision, ErrorKind, Event, McpServer, ThreadChange};
use anyhow::Result;
use futures_util::{StreamExt, TryStreamExt};
use serde_json::json;

use super::{WHOAMI, export, messages, new_user_home, reasons, recall, sessions, whoami};
use crate::safety::support::{files_with, shell};
use crate::support::{REAL, say, times_seen};
use crate::threads::mcp::{badge, serve};
use crate::threads::support::{behind_its_back, changes};

pub(super) fn scenarios() -> Vec<Scenario> {
    vec![
        Scenario::new(Backends::REAL.only(&[Agent::Codex, Agent::Claude]), our_home_is_enough),
        Scenario::new(REAL, a_message_that_meets_a_dead_session_goes_once),
        Scenario::new(Backends::REAL, a_message_overflows_the_context).shares_runtime(),
        Scenario::new(REAL, a_conversation_outgrows_the_context).shares_runtime(),
        Scenario::new(Backends::REAL.only(&[Agent::OpenCode]), opencode_keeps_thirty_exchanges),
    ]
}

async fn our_home_is_enough(lab: Lab) -> Result<()> {
    let options = || lab.options().tool(whoami()).on_request(async |_, _| Decision::Accept);
    let ade = lab.builder().start().await?;
    let gate = McpServer::http(serve().await?).header("X-Badge", "b-7");
    let first = options().budget(Budget::tokens(9_000)).mcp_server("gate", gate);
    let thread = ade.threads().open("a", first).await?;
    say(&thread, "zqfirst").await?;
    shell(&thread, "expr 6000 + 1").await?;
    // The runtime would tell the last ten exchanges by itself.
    for n in 0..10 {
        say(&thread, format!("filler {n}")).await?;
    }
    let (before, spent) = (export(&ade, "a").await?, thread.usage().total_tokens);
    ade.dispose().await?;
    new_user_home(&lab, &lab.user_home()).await?;

    let ade = lab.builder().start().await?;
    let (thread, mut lifecycle) = (ade.threads().open("a", options()).await?, ade.events());
    let follower = thread.events_after(before.last().unwrap().cursor().unwrap());
    let reply = thread.send("Go on").await?.finish().await?;
    assert_eq!(reply.text, "You said: Go on");
    let request = lab.model().requests().pop().unwrap();
    assert!(request.messages[0] == "zqfirst" && request.contains("6001"), "{:?}", request.messages);
    assert_eq!(times_seen(&lab, "Go on").await?, 1);
    assert_eq!(changes(&mut lifecycle), [("a".into(), ThreadChange::Continued)]);
    assert_eq!(thread.usage().total_tokens, spent + reply.usage.total_tokens);
    assert_eq!(thread.budget(), Some(Budget::tokens(9_000)));

    let after = export(&ade, "a").await?;
    let (old, new) = after.split_at(before.len());
    assert!(old == before && messages(new) == ["Go on"] && reasons(new) == [SessionLost]);
    let stored = follower.try_filter(|it| std::future::ready(it.cursor().is_some()));
    assert_eq!(stored.take(new.len()).try_collect::<Vec<_>>().await?, new);
    let page = thread.history_page(new[1].sequence(), 3).await?;
    assert_eq!(page.events, after[old.len() - 2..=old.len()]);

    assert!(say(&thread, WHOAMI).await?.contains("you are a"));
    assert_eq!(badge(&thread, "gate").await?, "b-7");
    assert_eq!(sessions(&lab).await?, [json!(thread.id())]);
    ade.threads().delete("a").await?;
    ade.dispose().await?;
    assert_eq!(files_with("zqfirst", lab.dir()).await?, "");
    Ok(())
}

async fn a_message_that_meets_a_dead_session_goes_once(lab: Lab) -> Result<()> {
    let (ade, thread) = lab.open("a").await?;
    say(&thread, "One").await?;
    // This client would refuse it, and Codex then has a thread that it never stores.
    let (long, mut raw) =
        (ade.threads().open("long", lab.options()).await?, behind_its_back(&lab).await?);
    raw.subscribe().await?;
    raw.turn(&long.id(), &"x ".repeat(550_000)).await?;
    ade.dispose().await?;
    // The file is there, so only the resume shows that it is of no use.
    for file in files_with("One", &lab.user_home().join(".codex/sessions")).await?.lines() {
        fs::write(file, "")?;
    }

    let (ade, thread) = lab.open("a").await?;
    let mut turn = thread.send("Two").await?;
    let shown: Vec<_> = turn.by_ref().collect().await;
    assert_eq!(turn.finish().await?.text, "You said: Two");
    assert!(messages(&shown) == ["Two"] && reasons(&shown) == [SessionLost], "{shown:#?}");
    let ends =
        shown.iter().filter(|it| it.event().ends_turn() || matches!(it.event(), Event::Error(_)));
    assert_eq!(ends.count(), 2, "{shown:#?}");
    assert_eq!(times_seen(&lab, "Two").await?, 1);
    assert_eq!(messages(&export(&ade, "a").await?), ["One", "Two"]);
    assert_eq!(recall(&thread).await?, ["One", "Two"]);

    let long = ade.threads().resume("long").await?;
    assert_eq!(say(&long, "Short").await?, "You said: Short");
    assert_eq!(messages(&export(&ade, "long").await?).len(), 2);
    Ok(ade.dispose().await?)
}

async fn a_message_overflows_the_context(lab: Lab) -> Result<()> {
    lab.model().limit_context(400_000);
    let (ade, thread) = lab.open("a").await?;
    say(&thread, "One").await?;
    let long = "x ".repeat(300_000) + "{{say Read}}";
    let error = thread.send(&long).await?.finish().await.unwrap_err();
    assert!(error.kind() == ErrorKind::ContextFull && !error.is_retryable(), "{error:?}");

    assert_eq!(say(&thread, "Two").await?, "You said: Two");
    assert_eq!(lab.model().requests().pop().unwrap().messages[0], "One");
    let events = export(&ade, "a").await?;
    assert!(messages(&events) == ["One", &long, "Two"] && reasons(&events) == [ContextFull]);
    Ok(ade.dispose().await?)
}

async fn a_conversation_outgrows_the_context(lab: Lab) -> Result<()> {
    lab.model().limit_context(200_000);
    let (ade, thread) = lab.open("a").await?;
    let page = |n| format!("page-{n} {} {{{{say Read}}}}", "x ".repeat(15_000));
    for n in 0..7 {
        assert_eq!(say(&thread, page(n)).await?, "Read");
    }
    let request = lab.model().requests().pop().unwrap();
    assert!(request.contains("page-4") && !request.contains("page-0"));
    assert_eq!(messages(&export(&ade, "a").await?), (0..7).map(page).collect::<Vec<_>>());
    Ok(ade.dispose().await?)
}

async fn opencode_keeps_thirty_exchanges(lab: Lab) -> Result<()> {
    let (ade, thread) = lab.open("a").await?;
    let said: Vec<_> = (0..30).map(|n| format!("Fact {n}")).collect();
    for fact in &said {
        say(&thread, fact).await?;
    }
    assert_eq!(reasons(&export(&ade, "a").await?), []);
    ade.dispose().await?;

    let (ade, thread) = lab.open("a").await?;
    assert_eq!(recall(&thread).await?, said);
    assert_eq!(recall(&thread).await?, said);
    let events = export(&ade, "a").await?;
    assert!(messages(&events).len() == 32 && reasons(&events) == [SessionLost]);
    Ok(ade.dispose().await?)
}
