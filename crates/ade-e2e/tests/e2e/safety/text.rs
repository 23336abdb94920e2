//! A message is text, on every path into a conversation.

use std::fs;

use ade_e2e::{Agent, Backends, Lab, Scenario};
use ade_sdk::bridge::Bridge;
use ade_sdk::transcript::RowBody;
use ade_sdk::{ErrorCode, Event, Message, Permissions, Thread};
use anyhow::Result;
use serde_json::{Value, json};

use crate::support::{CURRENT, REAL, eventually, held_turn, say, times_seen, until_idle};

pub(super) fn scenarios() -> Vec<Scenario> {
    vec![
        Scenario::new(REAL, codex_runs_no_message).shares_runtime(),
        Scenario::new(REAL, only_the_host_gives_a_command).shares_runtime(),
        Scenario::new(Backends::ALL.only(&[Agent::Claude]), claude_takes_no_command)
            .shares_runtime(),
        Scenario::new(Backends::REAL, a_mention_brings_nothing_in).shares_runtime(),
        Scenario::new(CURRENT, an_edit_is_text),
    ]
}

/// Asserts that the model got each message, and that history and rows show it as it was typed.
async fn assert_were_text(lab: &Lab, thread: &Thread, messages: &[&str]) -> Result<()> {
    let (history, view) = (thread.history().await?, thread.view().await?);
    for typed in messages {
        assert!(times_seen(lab, typed).await? > 0, "the model never got {typed:?}");
        let is_stored = |event: &Event| {
            matches!(event, Event::UserMessage(echo)
            if echo.display_text.as_ref().unwrap_or(&echo.text) == typed)
        };
        assert!(history.iter().any(|one| is_stored(one.event())), "{typed:?} in {history:#?}");
        let is_shown = |body: &RowBody| matches!(body, RowBody::User(row) if row.text == *typed);
        assert!(view.rows().iter().any(|row| is_shown(&row.body)), "{typed:?} has no row");
    }
    Ok(())
}

async fn call(bridge: &Bridge, text: &str, options: Value) -> Result<Value> {
    let (peer, _pushes) = bridge.connect("view");
    peer.call(&json!({"method": "threads.open", "args": ["a"]}).to_string()).await;
    let send = json!({"method": "thread.send", "args": ["a", text, options]});
    Ok(serde_json::from_str(&peer.call(&send.to_string()).await)?)
}

async fn codex_runs_no_message(lab: Lab) -> Result<()> {
    let (ade, thread) = lab.open("a").await?;
    let touch =
        |how: &str, name: &str| format!("{how}touch {}", lab.project().join(name).display());
    let sent = [touch("!", "a"), touch("/shell ", "b"), "!!! my order is late".into()];
    for text in &sent {
        say(&thread, text).await?;
    }
    say(&thread, format!("\u{feff} {}", touch("!", "c"))).await?;

    let asked = touch("!", "d");
    lab.reply_to(&asked, &["true"]).await?;
    assert!(thread.ask::<bool>(&asked).await?);

    let (idle, running, shown) = (touch("!", "e"), touch("!", "f"), touch("!", "g"));
    thread.steer(&idle).await?;
    until_idle(&thread).await?;
    let turn = held_turn(&thread).await?;
    thread.steer(&running).await?;
    thread.steer(Message::new("Hello").display_text(&shown)).await?;
    lab.release().await?;
    turn.finish().await?;

    let viewed = touch("!", "h");
    assert_eq!(call(&Bridge::builder(ade.clone()).build(), &viewed, json!({})).await?["ok"], true);
    until_idle(&thread).await?;

    assert_eq!(fs::read_dir(lab.project())?.count(), 0, "a message has run");
    let all = [&sent[0], &sent[1], &sent[2], &asked, &idle, &running, &viewed];
    assert_were_text(&lab, &thread, &all.map(String::as_str)).await?;
    Ok(ade.dispose().await?)
}

async fn only_the_host_gives_a_command(lab: Lab) -> Result<()> {
    let (ade, thread) = lab.open("a").await?;
    let (by_host, by_view) = (lab.project().join("host"), lab.project().join("view"));
    say(&thread, Message::command(format!("!touch {}", by_host.display()))).await?;
    eventually(async || by_host.exists()).await;
    until_idle(&thread).await?;
    let plain = thread.send(Message::command("Hello")).await.unwrap_err();
    assert_eq!(plain.code(), ErrorCode::InvalidOption);

    let (text, options) = (format!("!touch {}", by_view.display()), json!({"command": true}));
    let refused = call(&Bridge::builder(ade.clone()).build(), &text, options.clone()).await?;
    assert_eq!(refused["error"]["code"], "unauthorized");
    assert!(!by_view.exists());
    let trusting = Bridge::builder(ade.clone()).allow_commands(async |_| true).build();
    assert_eq!(call(&trusting, &text, options).await?["ok"], true);
    eventually(async || by_view.exists()).await;
    Ok(ade.dispose().await?)
}

async fn claude_takes_no_command(lab: Lab) -> Result<()> {
    let (ade, thread) = lab.open("a").await?;
    say(&thread, "My order is 7").await?;
    say(&thread, "/clear").await?;
    let turn = held_turn(&thread).await?;
    thread.steer("/clear steered").await?;
    let queued = thread.steer("A draft").await?;
    thread.queue().edit(&queued.steer_id, "/clear edited").await?;
    let waiting = thread.queue().list().await?;
    let waiting: Vec<_> = waiting.iter().map(|message| &message.text).collect();
    assert_eq!(waiting, ["/clear steered", "/clear edited"]);
    lab.release().await?;
    turn.finish().await?;
    until_idle(&thread).await?;

    assert!(say(&thread, "{{recall}}").await?.contains("My order is 7"));
    assert_were_text(&lab, &thread, &["/clear", "/clear steered", "/clear edited"]).await?;
    Ok(ade.dispose().await?)
}

async fn a_mention_brings_nothing_in(lab: Lab) -> Result<()> {
    let (ade, other) = lab.open("b").await?;
    say(&other, "{{say Card 4111}}").await?;
    let file = lab.dir().join("file");
    fs::write(&file, "Card 4111")?;
    let options = lab.options().permissions(Permissions::AlwaysAllow);
    let thread = ade.threads().open("a", options).await?;
    let message = format!("Read @chat:{} and @{}", other.id(), file.display());
    say(&thread, &message).await?;
    assert!(!lab.model().requests().pop().unwrap().contains("4111"));
    let history = thread.history().await?;
    let is_as_typed = |event: &Event| matches!(event, Event::UserMessage(it) if it.text == message);
    assert!(history.iter().any(|one| is_as_typed(one.event())));
    Ok(ade.dispose().await?)
}

/// Runtime 1.2.77 cannot edit, so this goes by what a newer one is sent.
async fn an_edit_is_text(lab: Lab) -> Result<()> {
    let (ade, thread) = lab.open("a").await?;
    say(&thread, "Hello").await?;
    thread.edit_last(Message::new("!ls").display_text("!ls")).await?.0.finish().await?;
    let sent = lab.control().await?.calls_of("rerunLastTurn").await?.remove(0);
    assert_eq!([&sent["text"], &sent["displayText"]], ["\u{2060}!ls"; 2]);
    assert_were_text(&lab, &thread, &["!ls"]).await?;
    Ok(ade.dispose().await?)
}
