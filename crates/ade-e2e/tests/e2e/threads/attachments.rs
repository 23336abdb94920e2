//! Files sent with a message, and where they may lie.

use std::fs;
use std::path::Path;

use ade_e2e::{Agent, Backends, Lab, Scenario};
use ade_sdk::event::{DeliveryState, UserMessage};
use ade_sdk::{
    Attachment, AttachmentType, ErrorCode, Event, MAX_MESSAGE_BYTES, Message, OpenOptions, Thread,
    filter_attachment_roots,
};
use anyhow::{Context, Result};
use serde_json::json;

use super::support::{calls, folder, refused, stored, symlink};
use crate::support::{EVERY_RUNTIME, MOCKS, held_turn, say, until_idle};

/// One blue pixel.
pub(crate) const PNG: &str = "89504e470d0a1a0a0000000d4948445200000001000000010802000000907753de000000\
                   0c49444154789c636060f80f00010301000889c2ec0000000049454e44ae426082";

pub(super) fn scenarios() -> Vec<Scenario> {
    vec![
        Scenario::new(MOCKS, go_out_as_given),
        Scenario::new(Backends::REAL, any_file_is_named_and_outlasts_an_edit).shares_runtime(),
        Scenario::new(EVERY_RUNTIME, roots_are_refreshed).shares_runtime(),
    ]
}

fn with(file: impl Into<Attachment>) -> Message {
    Message::new("{{say Seen}}").attach(file)
}

async fn last_echo(thread: &Thread) -> Result<UserMessage> {
    let echo = thread.history().await?.into_iter().rev().find_map(|e| match e.event() {
        Event::UserMessage(echo) => Some(echo.clone()),
        _ => None,
    });
    echo.context("the thread has no message")
}

/// `thread` works in the lab's project, and has `photos` as a root.
pub(super) async fn reach_the_model(lab: &Lab, thread: &Thread) -> Result<()> {
    let (image, photo) = (lab.project().join("dot.PNG"), lab.dir().join("photos/far.png"));
    let outside = lab.dir().join("outside.png");
    for file in [&image, &photo, &outside] {
        fs::write(file, hex::decode(PNG)?)?;
    }
    fs::write(lab.project().join("berths.txt"), "Berth 4 is free.")?;
    assert_eq!(say(thread, with(&image).attach("berths.txt")).await?, "Seen");
    if lab.backend().is_real() {
        let request = lab.model().requests().pop().unwrap();
        // OpenCode shows no image to a model that it knows nothing about.
        assert_eq!(request.images, usize::from(lab.agent() != Agent::OpenCode));
        assert!(request.contains("berths.txt"));
    } else {
        let path = if lab.backend().is_old() { "dot.PNG".into() } else { image };
        let sent = lab.control().await?.messages().await?.pop().unwrap().attachments;
        let text = json!({"path": "berths.txt", "type": "file"});
        assert_eq!(sent, [json!({"path": path, "type": "image"}), text]);
    }

    let echo = last_echo(thread).await?;
    assert_eq!(echo.display_text.unwrap_or(echo.text), "{{say Seen}}");

    let seen = lab.messages_seen_by_model().await?;
    symlink(lab.dir(), lab.project().join("up"))?;
    for path in [outside, "../outside.png".into(), "up/outside.png".into()] {
        refused(thread.send(with(path)).await, ErrorCode::RpcError, "outside.png");
    }
    refused(thread.send(with("gone.png")).await, ErrorCode::InvalidOption, "gone.png");
    assert_eq!(lab.messages_seen_by_model().await?, seen);

    let notes = lab.dir().join("photos/notes.txt");
    fs::write(&notes, "Taken at dawn.")?;
    let images = lab.model().requests().pop().map(|request| request.images);
    let unopened = [&photo, &notes].map(|file| Attachment::new(file).hydrate(false));
    assert_eq!(say(thread, Message::new("{{say Seen}}").attachments(unopened)).await?, "Seen");
    if let Some(images) = images {
        let request = lab.model().requests().pop().unwrap();
        assert!(request.contains("far.png") && request.contains("notes.txt"));
        assert!(request.images == images && !request.contains("Taken at dawn."));
    }
    assert_eq!(say(thread, with(&photo)).await?, "Seen");
    if let Some(images) = images.filter(|_| lab.agent() != Agent::OpenCode) {
        assert_eq!(lab.model().requests().pop().unwrap().images, images + 1);
    }
    Ok(())
}

/// Files from bytes and from disk, with names that are easy to garble.
pub(super) async fn keep_their_names(lab: &Lab, thread: &Thread) -> Result<()> {
    const PLAIN: &str = "Scan 9.05\u{202f}PM \"a\".txt";
    const SLANTED: &str = r"..\b.txt";
    const ODD: &str = "a\n- b @chat:1 @.. c.txt ";
    fs::write(lab.project().join(ODD), "Odd")?;
    let images = lab.model().requests().pop().map(|request| request.images);
    let message = with(Attachment::from_bytes(format!("../../{PLAIN}"), "Plain"))
        .attach(ODD)
        .attach(Attachment::from_bytes(SLANTED, "Slanted"))
        .attach(Attachment::from_bytes("dot\n@...png", hex::decode(PNG)?));
    assert_eq!(say(thread, message).await?, "Seen");
    let plain = last_echo(thread).await?.attachments.remove(0).path;
    assert!(plain.ends_with(PLAIN) && fs::read(&plain)? == b"Plain", "{plain:?}");
    if let Some(images) = images {
        let request = lab.model().requests().pop().unwrap();
        assert!(request.contains(plain.to_str().unwrap()) && request.contains(SLANTED));
        assert!(request.contains(r#"/a\n- b \u0040chat:1 \u0040.. c.txt ""#));
        assert!(!request.contains("@chat:1") && !request.contains("@.."));
        assert_eq!(request.images - images, usize::from(lab.agent() != Agent::OpenCode));
    }
    Ok(())
}

/// Into a running turn, with types that no extension gives away.
pub(super) async fn go_with_a_steer(lab: &Lab, thread: &Thread) -> Result<()> {
    for file in ["scan.bin", "sketch.png"] {
        fs::write(lab.project().join(file), hex::decode(PNG)?)?;
    }
    let files = [
        Attachment::new("scan.bin").mime_type("image/png").name("A scan").bytes(69),
        Attachment::new("sketch.png").kind(AttachmentType::File),
    ];
    let turn = thread.send("{{hold}}").await?;
    lab.wait_for_hold().await?;
    let before = lab.model().requests().pop().map(|request| request.images);
    thread.steer(Message::new("{{say Steered}}").attachments(files)).await?;
    lab.release().await?;
    // The runtime gives the rest of the message a new id, which is no break.
    assert!(turn.finish().await?.text.starts_with("holding released"));
    until_idle(thread).await?;
    if lab.backend().is_real() {
        let request = lab.model().requests().pop().unwrap();
        assert_eq!(request.images - before.unwrap(), usize::from(lab.agent() != Agent::OpenCode));
        assert!(request.contains("sketch.png"));
    }

    let echo = last_echo(thread).await?;
    assert_eq!(echo.display_text.unwrap_or(echo.text), "{{say Steered}}");
    assert_eq!(
        json!(echo.attachments[0]),
        json!({"path": "scan.bin", "type": "image", "mimeType": "image/png", "name": "A scan", "bytes": 69})
    );
    assert_eq!(echo.delivery_state == Some(DeliveryState::Processed), lab.agent() == Agent::Codex);
    Ok(())
}

async fn any_file_is_named_and_outlasts_an_edit(lab: Lab) -> Result<()> {
    let (ade, thread) = lab.open("a").await?;
    let file = |name| Attachment::from_bytes(name, "1");
    let was_named = |name| lab.model().requests().pop().unwrap().contains(name);
    let names = ["a.json", "b.csv", "c.zip", "d", "e.pdf", "f.svg"];
    let all = Message::new("See these").attachments(names.map(file));
    assert!(say(&thread, all).await?.starts_with("You said: "));
    assert!(names[..3].iter().all(|name| was_named(name)) && was_named("e.pdf"));
    assert_eq!(say(&thread, "{{say Here}}").await?, "Here");

    let thread = ade.threads().open("b", lab.options()).await?;
    say(&thread, Message::new("Listen").attach(file("first.wav").hydrate(false))).await?;
    assert_eq!(thread.edit_last("{{say Edited}}").await?.0.finish().await?.text, "Edited");
    let echo = last_echo(&thread).await?;
    assert!(was_named("first.wav") && echo.display_text.unwrap() == "{{say Edited}}");
    if lab.agent() != Agent::Codex {
        let turn = held_turn(&thread).await?;
        let id = thread.steer(with(file("second.wav").hydrate(false))).await?.steer_id;
        thread.queue().edit(&id, "{{say Listened}}").await?;
        lab.release().await?;
        turn.finish().await?;
        until_idle(&thread).await?;
        assert!(was_named("Listened") && was_named("second.wav"));
    }
    Ok(ade.dispose().await?)
}

async fn go_out_as_given(lab: Lab) -> Result<()> {
    let (ade, thread) = lab.open("scratch").await?;
    let (scratch, kept) = (thread.cwd(), ade.home().state_dir().join("kept.svg"));
    for file in [scratch.join("scan"), scratch.join("logo.png"), kept.clone()] {
        fs::write(file, "x")?;
    }
    let files = [
        Attachment::new("scan").mime_type("IMAGE/png").name("A scan").bytes(1),
        Attachment::new("logo.png").kind(AttachmentType::File).hydrate(false),
        Attachment::new(&kept),
    ];
    say(&thread, Message::new("").attachments(files)).await?;
    let sent = calls(&lab, "send").await?.remove(0);
    let mut files = sent["attachments"].as_array().unwrap().clone();
    let copy = files.pop().unwrap();
    let copy = Path::new(copy["path"].as_str().unwrap());
    assert!(copy != kept && copy.ends_with("kept.svg") && copy.exists());
    let mut expected = vec![
        json!({"path": "scan", "type": "image", "mimeType": "IMAGE/png", "name": "A scan", "bytes": 1}),
        json!({"path": "logo.png", "type": "file", "hydrate": false}),
    ];
    // An old runtime would open it, so the text names it.
    expected.truncate(if lab.backend().is_old() { 1 } else { 2 });
    assert_eq!(files, expected);
    assert!(sent["text"].as_str().unwrap().contains("logo.png"));

    thread.steer(Message::new("").attach("logo.png")).await?;
    assert_eq!(calls(&lab, "steer").await?[0]["attachments"][0]["type"], "image");
    until_idle(&thread).await?;

    lab.reply_to("How many?", &["7"]).await?;
    let question = Message::new("How many?").attach(Attachment::new("scan"));
    assert_eq!(thread.ask::<u8>(question).await?, 7);
    let asked = lab.messages_seen_by_model().await?.pop().unwrap();
    assert_eq!(asked.matches("/scan").count(), 1, "{asked}");
    refused(thread.ask::<u8>(" ").await, ErrorCode::InvalidOption, "empty");
    if lab.backend().is_old() {
        // Naming a file sends the text twice: for the model, and to be shown.
        let long = Message::new("x".repeat(MAX_MESSAGE_BYTES / 2)).attach("scan");
        refused(thread.send(long).await, ErrorCode::InvalidOption, "limit");
    }
    say(&thread, Message::command("!ls").attach("scan")).await?;
    assert_eq!(calls(&lab, "send").await?.pop().unwrap()["text"], "!ls");
    refused(thread.send(with("")).await, ErrorCode::InvalidOption, "path is empty");
    refused(
        thread.send(Message::new(" ").attachments([])).await,
        ErrorCode::InvalidOption,
        "empty",
    );
    Ok(ade.dispose().await?)
}

async fn roots_are_refreshed(lab: Lab) -> Result<()> {
    let ade = lab.builder().start().await?;
    let (old, new, alias) = (folder(&lab, "old")?, folder(&lab, "new")?, lab.dir().join("alias"));
    symlink(&new, &alias)?;
    [&old, &new].into_iter().try_for_each(|root| fs::write(root.join("a.txt"), "a"))?;
    let roots = filter_attachment_roots([&old, &lab.home(), &old], ade.home());
    assert_eq!((roots.roots.len(), roots.dropped[0].path()), (1, lab.home().as_path()));
    let thread = ade.threads().open("a", lab.options().attachment_roots(roots.roots)).await?;

    let refresh = async |roots: &[&Path]| {
        ade.threads().open("a", OpenOptions::new().refresh_attachment_roots(roots)).await
    };
    refresh(&[&old]).await?;
    refused(refresh(&[&new, "relative".as_ref()]).await, ErrorCode::InvalidOption, "relative");
    assert_eq!(stored(&lab)?["a"]["attachmentRoots"], json!([old]));
    refresh(&[&alias]).await?;
    refresh(&[&new]).await?;
    assert_eq!(stored(&lab)?["a"]["attachmentRoots"], json!([new]));
    assert_eq!(say(&thread, with(alias.join("a.txt"))).await?, "Seen");
    refused(thread.send(with(old.join("a.txt"))).await, ErrorCode::RpcError, "a.txt");
    refresh(&[]).await?;
    refused(thread.send(with(new.join("a.txt"))).await, ErrorCode::RpcError, "a.txt");
    Ok(ade.dispose().await?)
}
