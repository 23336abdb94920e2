//! `threads.json`, as the TypeScript client, an editor or a crash has left it.

use std::fs;

use ade_e2e::{Lab, Scenario};
use ade_sdk::{Budget, ErrorCode, ErrorKind, OpenOptions, Origin, Provider, Update};
use anyhow::Result;
use serde_json::{Value, json};

use super::mcp::{badge, serve, supplying};
use super::support::{calls, refused, store_file, stored};
use crate::support::{EVERY_RUNTIME, MOCKS, say};

pub(super) fn scenarios() -> Vec<Scenario> {
    vec![
        Scenario::new(EVERY_RUNTIME, a_typescript_file_is_used_and_kept).starts_opencode(),
        Scenario::new(MOCKS, typescript_can_read_what_is_written),
        Scenario::new(EVERY_RUNTIME, a_damaged_file_is_named_and_left_alone),
    ]
}

/// Saved as an editor on Windows would.
fn write_store(lab: &Lab, threads: Value) -> Result<()> {
    let file = json!({"version": 1, "note": "kept", "threads": threads});
    let text = format!("\u{feff}{file:#}\n\n").replace('\n', "\r\n").replace("  ", "\t");
    Ok(fs::write(store_file(lab), text)?)
}

async fn a_typescript_file_is_used_and_kept(lab: Lab) -> Result<()> {
    let (ade, thread) = lab.open("live").await?;
    say(&thread, "My berth is 4").await?;
    ade.dispose().await?;
    let (url, created) = (serve().await?, "2025-03-01T08:00:00.000Z");
    let live = json!({
        "key": "live", "sessionId": thread.id(), "provider": "claude", "model": "stale",
        "createdAt": created, "lastOpenedAt": created, "title": null, "presetId": "p1",
    });
    // From before 0.3: header values, and no preset.
    let old = json!({
        "key": "old", "sessionId": "gone", "provider": "opencode", "model": "lab-model",
        "modelId": "opencode/ollama/lab-model", "createdAt": created, "lastOpenedAt": created,
        "title": "Moorings", "requestedMcp": true, "budget": {"maxTokens": 500.5},
        "mcpServers": {"gate": {"type": "http", "url": url, "headers": {"X-Badge": "hush"}}},
    });
    let alien = json!({"sessionId": "gone too", "provider": "clyde", "model": "m"});
    let bare = json!({"sessionId": "gone as well"});
    write_store(&lab, json!({"live": live, "old": old, "alien": alien, "bare": bare}))?;

    let ade = supplying(lab.builder(), "new").start().await?;
    assert!(!fs::read_to_string(store_file(&lab))?.contains("hush"));
    let open = async |key| ade.threads().open(key, OpenOptions::new()).await;
    let live = open("live").await?;
    assert_eq!((live.origin(), live.model().provider), (Origin::Resumed, Provider::Codex));
    assert!(say(&live, "{{recall}}").await?.contains("My berth is 4"));
    let old = open("old").await?;
    assert_eq!((old.origin(), old.title().unwrap()), (Origin::Recreated, "Moorings".into()));
    assert_eq!(old.budget().unwrap().max_tokens, Some(500.5));
    assert_eq!(badge(&old, "gate").await?, "new-old-gate");

    // The runtime would run these on Claude.
    let refusal = ade.threads().open("alien", lab.options()).await;
    refused(refusal, ErrorCode::InvalidOption, "provider \"clyde\"");
    refused(open("bare").await, ErrorCode::InvalidOption, "needs a provider and a model");
    assert_eq!(ade.threads().list().await?.len(), 2);
    if !lab.backend().is_real() {
        assert_eq!(calls(&lab, "create").await?.len(), 1);
    }
    assert_eq!(ade.threads().open("bare", lab.options()).await?.origin(), Origin::Recreated);
    ade.dispose().await?;

    let file: Value = serde_json::from_slice(&fs::read(store_file(&lab))?)?;
    let [live, old] = ["live", "old"].map(|key| &file["threads"][key]);
    assert_eq!([&file["note"], &live["presetId"], &live["provider"]], ["kept", "p1", "codex"]);
    assert!(old["createdAt"] == created && live["lastOpenedAt"].as_str() > Some(created));
    assert_eq!(old["mcpServers"]["gate"]["headerNames"], json!(["X-Badge"]));
    assert_eq!(file["threads"]["alien"], alien);
    Ok(())
}

async fn typescript_can_read_what_is_written(lab: Lab) -> Result<()> {
    let ade = lab.builder().instructions("Be brief.").start().await?;
    let options = lab.options().cwd(lab.project()).budget(Budget::tokens(800));
    let thread = ade.threads().open("a", options.load_user_mcp_servers(true)).await?;
    thread.set_model("anthropic/claude-sonnet-5").await?;
    thread.update(Update::new().title("Berths")).await?;
    let mut record = stored(&lab)?["a"].take();
    for time in ["createdAt", "lastOpenedAt"] {
        let time = record.as_object_mut().unwrap().remove(time).unwrap();
        assert_eq!(
            time.as_str().unwrap().replace(char::is_numeric, "0"),
            "0000-00-00T00:00:00.000Z"
        );
    }
    let expected = json!({
        "key": "a", "sessionId": thread.id(), "title": "Berths", "provider": "claude",
        "model": "claude-sonnet-5", "modelId": "anthropic/claude-sonnet-5", "cwd": lab.project(),
        "requestedMcp": true, "loadUserMcpServers": true, "permissionPreset": "default",
        "instructions": {"mode": "append", "text": "Be brief."}, "budget": {"maxTokens": 800},
    });
    assert_eq!(record, expected);
    Ok(ade.dispose().await?)
}

async fn a_damaged_file_is_named_and_left_alone(lab: Lab) -> Result<()> {
    let (ade, thread) = lab.open("a").await?;
    let (threads, file) = (ade.threads(), store_file(&lab));
    let whole = fs::read_to_string(&file)?;
    let newer = whole.replace("\"version\": 1", "\"version\": 2");
    for (text, words) in
        [(&whole[..whole.len() / 2], "damaged"), ("", "damaged"), (&newer, "version 2")]
    {
        fs::write(&file, text)?;
        let outcomes = [
            lab.builder().start().await.map(drop),
            threads.open("b", lab.options()).await.map(drop),
            threads.list().await.map(drop),
            threads.get("a").await.map(drop),
            threads.delete("a").await,
            thread.set_budget(Budget::tokens(1)).await,
        ];
        for outcome in outcomes {
            let error = refused(outcome, ErrorCode::ProtocolError, words);
            assert_eq!(error.kind(), ErrorKind::DamagedStore);
            assert!(error.to_string().contains(file.to_str().unwrap()), "{error}");
        }
        assert_eq!(say(&thread, "{{say Still here}}").await?, "Still here");
        assert_eq!(fs::read_to_string(&file)?, text);
    }

    fs::write(&file, whole)?;
    let sessions = threads.list().await?.into_iter().map(|row| row.session_id);
    assert_eq!(Vec::from_iter(sessions), [thread.id()]);
    threads.open("b", lab.options()).await?;
    assert_eq!(threads.get("a").await?.unwrap().session_id, thread.id());
    Ok(ade.dispose().await?)
}
