//! What goes into a message, and what a reload does to one on its way.

use std::fs;

use ade_e2e::{Lab, skip};
use ade_mock::Answer;
use anyhow::Result;
use serde_json::json;

use super::Server;
use super::browser::{Browser, NO_CHROMIUM};
use crate::support::times_seen;

pub(super) async fn files_and_reloads(lab: Lab) -> Result<()> {
    let Some(mut page) = Browser::start(&lab).await? else { return skip(NO_CHROMIUM) };
    let server = Server::start(&lab, 0).await?;
    page.open(&server.address()).await?;

    // One reload comes before the thread is made, and one before the runtime has taken the message.
    let control = lab.control().await?;
    for (text, action, calls) in [("First", "create", 1), ("Second", "send", 2)] {
        control.answer(action, Answer::hold().times(1)).await?;
        page.say(text).await?;
        control.wait_for_calls(action, calls).await?;
        page.reload().await?;
        control.release().await?;
        page.hears(&format!("You said: {text}")).await?;
        assert_eq!(
            (page.eval("message.value").await?, times_seen(&lab, text).await?),
            (json!(""), 1)
        );
    }

    let (large, content) = (lab.dir().join("picked.log"), "0123456789\n".repeat(500_000));
    fs::write(&large, &content)?;
    page.pick(&[&large]).await?;
    for (event, field, name) in [
        ("ClipboardEvent('paste'", "clipboardData", "pasted.png"),
        ("DragEvent('drop'", "dataTransfer", "<b>dropped.txt"),
        ("DragEvent('drop'", "dataTransfer", "unwanted.txt"),
    ] {
        page.eval(&format!(
            "{{ const {field} = new DataTransfer(); {field}.items.add(new File(['{field}'], '{name}')); \
             message.dispatchEvent(new {event}, {{{field}, bubbles: true, cancelable: true}})) }}"
        ))
        .await?;
    }
    page.click("#files [aria-label='Remove unwanted.txt']", "").await?;
    page.say("{{say Got them}}").await?;
    page.hears("Got them").await?;
    page.sees(".user .chip", "dropped.txt").await?;
    page.sees_no("#files .chip", "").await?;
    let sent = control.calls_of("send").await?.remove(2)["attachments"].take();
    let read = |at: usize| fs::read_to_string(sent[at]["path"].as_str().unwrap());
    assert!(read(0)? == content);
    assert_eq!([read(1)?, read(2)?], ["clipboardData", "dataTransfer"]);
    assert_eq!((&sent[1]["type"], &sent[3]), (&json!("image"), &json!(null)));
    page.close().await?;
    server.stop().await
}
