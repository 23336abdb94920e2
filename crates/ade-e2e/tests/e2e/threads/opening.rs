//! Create, resume and recreate.

use std::collections::HashSet;
use std::fs;

use ade_e2e::{Agent, Backends, Lab, Scenario};
use ade_mock::Answer;
use ade_sdk::{
    Ade, Budget, ErrorCode, ErrorKind, Fallback, Instructions, McpServer, OpenOptions, Origin,
    PermissionPolicy, Permissions, Provider, SettingSources, ThreadChange,
};
use anyhow::Result;
use futures_util::future::try_join_all;
use serde_json::json;

use super::support::{calls, changes, folder, forget, refused, stored, symlink};
use crate::support::{CURRENT, EVERY_RUNTIME, say, warnings};

pub(super) fn scenarios() -> Vec<Scenario> {
    vec![
        Scenario::new(EVERY_RUNTIME, keys_are_opened_at_once_and_recreated),
        Scenario::new(Backends::MOCKS, a_recreate_fills_only_what_is_missing),
        Scenario::new(CURRENT, only_a_missing_session_is_recreated),
        Scenario::new(CURRENT, the_loser_of_a_race_leaves_no_session),
        Scenario::new(CURRENT, a_dropped_open_loses_no_key),
    ]
}

async fn keys_are_opened_at_once_and_recreated(lab: Lab) -> Result<()> {
    let ade = lab.builder().start().await?;
    the_record_wins(&lab, &ade).await?;
    ade.threads().delete("full").await?;

    // Two clients each open the same key five times, and 25 keys of their own.
    let other = lab.builder().start().await?;
    let clients = [&ade, &other];
    let open =
        async |n: usize, key: String| clients[n % 2].threads().open(&key, lab.options()).await;
    let (own, same) = tokio::try_join!(
        try_join_all((0..50).map(|n| open(n, format!("key {n}")))),
        try_join_all((0..10).map(|n| open(n, "same".into()))),
    )?;
    assert_eq!(same.iter().map(|thread| thread.id()).collect::<HashSet<_>>().len(), 1);
    assert_eq!(same.iter().filter(|thread| thread.origin() == Origin::Created).count(), 1);
    let records = stored(&lab)?;
    for thread in own.iter().chain(&same) {
        assert_eq!(records[thread.key()]["sessionId"], thread.id());
    }
    let rows = other.threads().list().await?;
    assert_eq!((rows.len(), rows.iter().filter(|row| row.key.is_some()).count()), (51, 51));

    // Each sees what the other does to a key that both have open.
    other.threads().delete("same").await?;
    refused(ade.threads().resume("same").await, ErrorCode::ThreadNotFound, "same");
    let anew = other.threads().open("key 0", OpenOptions::new()).await?;
    forget(&lab, &anew).await?;
    assert_eq!(
        other.threads().open("key 0", OpenOptions::new()).await?.origin(),
        Origin::Recreated
    );
    assert_eq!(ade.threads().resume("key 0").await?.id(), anew.id());
    assert_eq!(say(&own[0], "{{say Followed}}").await?, "Followed");
    other.dispose().await?;
    Ok(ade.dispose().await?)
}

async fn the_record_wins(lab: &Lab, ade: &Ade) -> Result<()> {
    let (threads, mut events) = (ade.threads(), ade.events());
    let (link, root) = (lab.dir().join("link"), folder(lab, "root")?);
    symlink(lab.project(), &link)?;
    let policy = PermissionPolicy::new(Fallback::Deny).allow_tool("Read").sandbox_root(&root);
    let first = (lab.options().title("First").reasoning_effort("high").cwd(lab.project()))
        .instructions(Instructions::replace("Speak of ferries."))
        .attachment_roots([&root])
        .setting_sources(SettingSources::Project)
        .permissions(policy)
        .mcp_server("gate", McpServer::http(super::mcp::serve().await?).header("X-Badge", "1"))
        .load_user_mcp_servers(false)
        .budget(Budget::tokens(9000));
    let second = (OpenOptions::new().model(Provider::Claude, Agent::Claude.model_id()))
        .title("Second")
        .reasoning_effort("low")
        .cwd(&root)
        .instructions("Speak of trains.")
        .attachment_roots([lab.project()])
        .setting_sources(SettingSources::All)
        .permissions(Permissions::AlwaysAllow)
        .mcp_server("other", McpServer::stdio("other"))
        .load_user_mcp_servers(true)
        .budget(Budget::tokens(1));
    let names = "provider model title reasoning_effort cwd instructions attachment_roots \
                 setting_sources permissions mcp_servers load_user_mcp_servers budget";
    let each_is_logged = |times| {
        for name in names.split(' ') {
            assert_eq!(warnings(&[&format!("`{name}` is ignored:")]), times, "{name}");
        }
    };

    let thread = threads.open("full", first.clone()).await?;
    let (id, reports, mut record) =
        (thread.id(), thread.capabilities(), stored(lab)?["full"].take());
    say(&thread, "The ferry is red").await?;
    assert_eq!(threads.open(" full ", first.cwd(link)).await?.origin(), Origin::Resumed);
    each_is_logged(0);
    assert_eq!(threads.open("full", second.clone()).await?.id(), id);
    each_is_logged(1);
    // What would reach less than the thread does is not ignored.
    let less = OpenOptions::new().setting_sources(SettingSources::User);
    refused(threads.open("full", less).await, ErrorCode::Unsupported, "`setting_sources`");

    forget(lab, &thread).await?;
    assert_eq!(threads.get("full").await?, None);
    let lost = refused(threads.resume("full").await, ErrorCode::ThreadNotFound, "full");
    assert_eq!(lost.kind(), ErrorKind::LostSession);
    assert_eq!(threads.open("full", second).await?.origin(), Origin::Recreated);
    each_is_logged(2);
    assert_eq!(changes(&mut events), [("full".into(), ThreadChange::Recreated)]);
    assert!(thread.id() != id && thread.capabilities() == reports);
    let now = stored(lab)?["full"].take();
    (record["sessionId"], record["lastOpenedAt"]) =
        (json!(thread.id()), now["lastOpenedAt"].clone());
    assert_eq!(now, record);

    assert!(!say(&thread, "{{recall}}").await?.contains("ferry"));
    assert_eq!(thread.usage().total_tokens, 220, "both conversations count");
    if lab.backend().is_real() {
        let request = lab.model().requests().pop().unwrap();
        assert!(request.contains("Speak of ferries.") && !request.contains("Speak of trains."));
        assert_eq!(request.body["reasoning"]["effort"], "high");
    } else {
        let creates = calls(lab, "create").await?;
        assert_eq!(creates, [creates[0].clone(), creates[0].clone()]);
    }
    Ok(())
}

async fn a_recreate_fills_only_what_is_missing(lab: Lab) -> Result<()> {
    let (ade, thread) = lab.open("a").await?;
    assert!(thread.title().unwrap().ends_with(" Chat"));
    forget(&lab, &thread).await?;
    let options = (OpenOptions::new().cwd(lab.project()).instructions("Be brief."))
        .mcp_server("notes", McpServer::stdio("notes"))
        .permissions(Permissions::AlwaysAllow);
    ade.threads().open("a", options).await?;
    let create = calls(&lab, "create").await?.pop().unwrap();
    assert_eq!(fs::canonicalize(create["requestedCwd"].as_str().unwrap())?, thread.cwd());
    assert_ne!(thread.cwd(), lab.project(), "it has a folder of its own");
    assert_eq!(create["instructions"], json!({"mode": "append", "text": "Be brief."}));
    assert_eq!(create["mcpServers"]["notes"]["args"][1], "notes", "it goes through a launcher");
    assert_eq!((&create["permissionMode"] == "full-auto", create.get("title")), (false, None));

    forget(&lab, &thread).await?;
    let servers = [("newer".to_owned(), McpServer::stdio("newer").into())].into();
    let refresh = OpenOptions::new().refresh_mcp_servers(servers);
    ade.threads().open("a", refresh.refresh_attachment_roots([lab.project()])).await?;
    let create = calls(&lab, "create").await?.pop().unwrap();
    assert_eq!(create["mcpServers"].as_object().unwrap().keys().collect::<Vec<_>>(), ["newer"]);
    assert_eq!(create["attachmentRoots"], json!([lab.project()]));

    // A handle that meets the loss says so once, and then goes on in a new conversation.
    forget(&lab, &thread).await?;
    assert_eq!(thread.send("lost").await.unwrap_err().kind(), ErrorKind::LostSession);
    assert_eq!(say(&thread, "{{say Again}}").await?, "Again");
    Ok(ade.dispose().await?)
}

async fn only_a_missing_session_is_recreated(lab: Lab) -> Result<()> {
    let (ade, thread) = lab.open("a").await?;
    let (control, before) = (lab.control().await?, stored(&lab)?);
    control.answer("getSummary", Answer::error("Module 'sqlite' was not found.").times(1)).await?;
    refused(ade.threads().open("a", lab.options()).await, ErrorCode::RpcError, "sqlite");
    assert_eq!(control.sessions().await?, [thread.id()]);

    forget(&lab, &thread).await?;
    control.answer("create", Answer::error("The disk is full.").times(1)).await?;
    refused(ade.threads().open("a", lab.options()).await, ErrorCode::RpcError, "disk is full");
    control.answer("create", Answer::result(json!({"title": "No id"})).times(1)).await?;
    refused(ade.threads().open("a", lab.options()).await, ErrorCode::ProtocolError, "no id");
    assert_eq!(stored(&lab)?, before);
    assert_eq!(ade.threads().open("a", lab.options()).await?.origin(), Origin::Recreated);
    Ok(ade.dispose().await?)
}

async fn the_loser_of_a_race_leaves_no_session(lab: Lab) -> Result<()> {
    let (slow, quick) = (lab.builder().start().await?, lab.builder().start().await?);
    let (control, threads) = (lab.control().await?, slow.threads());
    control.answer("create", Answer::hold_reply().times(1)).await?;
    let overtake = async {
        control.wait_for_hold().await?;
        let winner = quick.threads().open("a", lab.options()).await?;
        control.release().await?;
        anyhow::Ok(winner)
    };
    let (loser, winner) = tokio::join!(threads.open("a", lab.options()), overtake);
    let (loser, winner) = (loser?, winner?);
    assert_eq!((loser.id(), loser.origin()), (winner.id(), Origin::Resumed));
    assert_eq!(control.sessions().await?, [winner.id()]);

    // Nor does one whose key cannot be written.
    fs::create_dir_all(lab.home().join("threads.json.new/in the way"))?;
    let unwritten = threads.open("b", lab.options()).await.unwrap_err();
    assert!(unwritten.to_string().contains("threads.json"), "{unwritten}");
    assert_eq!(control.sessions().await?, [winner.id()]);
    fs::remove_dir_all(lab.home().join("threads.json.new"))?;
    quick.dispose().await?;
    Ok(slow.dispose().await?)
}

async fn a_dropped_open_loses_no_key(lab: Lab) -> Result<()> {
    let ade = lab.builder().start().await?;
    let (control, threads) = (lab.control().await?, ade.threads());
    control.answer("create", Answer::hold_reply().times(1)).await?;
    tokio::select! {
        opened = threads.open("a", lab.options()) => panic!("{opened:?}"),
        held = control.wait_for_hold() => held?,
    }
    let (row, released) = tokio::join!(threads.get("a"), control.release());
    assert_eq!((vec![row?.unwrap().session_id], released?), (control.sessions().await?, 1));
    Ok(ade.dispose().await?)
}
