//! Instructions, working directory, setting sources and permissions, checked where they land.

use std::fs;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use ade_e2e::{Agent, Backends, Lab, Scenario};
use ade_sdk::session::{Application, Enforcement};
use ade_sdk::{
    Ade, Capabilities, Decision, ErrorCode, Fallback, Instructions, InstructionsMode, McpServer,
    OpenOptions, PermissionPolicy, Permissions, Provider, SettingSources, Thread,
};
use anyhow::Result;
use serde_json::json;

use super::attachments;
use super::support::{calls, folder, refused, symlink};
use crate::support::{CURRENT, say, warnings};

const HOUSE_STYLE: &str = "Sign every answer as the harbour office.";
const OWN_STYLE: &str = "You are Wren, and know only of lighthouses.";
const PROJECT_NOTE: &str = "The tide table is kept in the blue folder.";
/// From the runtime's own prompt.
const RUNTIME_PROMPT: &str = "ADE personal chat";

pub(super) fn scenarios() -> Vec<Scenario> {
    vec![
        Scenario::new(Backends::ALL, options_take_effect).shares_runtime(),
        Scenario::new(CURRENT, other_providers_get_their_arguments_and_reports),
    ]
}

/// One scenario, since a start of the real runtime costs seconds.
async fn options_take_effect(lab: Lab) -> Result<()> {
    for file in ["CLAUDE.md", "AGENTS.md"] {
        fs::write(lab.project().join(file), PROJECT_NOTE)?;
    }
    let ade = lab.builder().instructions(HOUSE_STYLE).start().await?;
    let configured = every_option(&lab, &ade).await?;
    attachments::reach_the_model(&lab, &configured).await?;
    attachments::keep_their_names(&lab, &configured).await?;
    attachments::go_with_a_steer(&lab, &configured).await?;
    defaults(&lab, &ade).await?;
    let users = lab.options().setting_sources(SettingSources::User);
    let reports = ade.threads().open("user's", users).await?.capabilities();
    assert_eq!(reports.setting_sources.unwrap().level, Application::Applied);
    assert_eq!(configured.summary().await?.title.as_deref(), Some("Lighthouses"));
    denying_policy(&lab, &ade).await?;
    if lab.agent() != Agent::OpenCode {
        sandbox_root(&lab, &ade).await?;
    }
    Ok(ade.dispose().await?)
}

async fn every_option(lab: &Lab, ade: &Ade) -> Result<Thread> {
    let link = lab.dir().join("link");
    symlink(lab.project(), &link)?;
    let options = (lab.options().title("Lighthouses").cwd(link))
        .attachment_roots([folder(lab, "photos")?])
        .instructions(Instructions::replace(OWN_STYLE))
        .setting_sources(SettingSources::Project)
        .permissions(Permissions::AlwaysAllow);
    let (thread, asked) = open_rejecting(ade, "configured", options).await?;

    let outside = lab.dir().join("where");
    let reply = say(&thread, format!("{{{{shell pwd > {}}}}}", outside.display())).await?;
    assert_eq!(asked.load(Ordering::Relaxed), 0, "{reply}");
    assert!(was_told(lab, OWN_STYLE).await? && !was_told(lab, HOUSE_STYLE).await?);
    assert_eq!(thread.summary().await?.requested_cwd.as_deref(), lab.project().to_str());
    if lab.backend().is_real() {
        assert_eq!(Path::new(fs::read_to_string(outside)?.trim()), lab.project(), "{reply}");
        assert!(!was_told(lab, RUNTIME_PROMPT).await?);
        assert!(was_told(lab, PROJECT_NOTE).await?);
    }
    let transcript = thread.history().await?;
    assert!(transcript.len() > 2 && !transcript.iter().any(|e| e.json().contains(OWN_STYLE)));

    let Capabilities { instructions, setting_sources, permissions, mcp, .. } =
        thread.capabilities();
    let (instructions, sources) = (instructions.unwrap(), setting_sources.unwrap());
    assert!(instructions.requested && sources.requested && !instructions.mechanism.is_empty());
    assert_eq!(instructions.level, Application::Applied);
    assert_eq!((instructions.mode, sources.value), (InstructionsMode::Replace, "project".into()));
    // The others load the user's files too.
    let level =
        if lab.agent() == Agent::Claude { Application::Applied } else { Application::BestEffort };
    assert_eq!(warnings(&["`setting_sources`"]), 0);
    assert_eq!(sources.detail.is_none(), level == Application::Applied);
    assert_eq!((sources.level, permissions, mcp), (level, None, None));
    Ok(thread)
}

async fn defaults(lab: &Lab, ade: &Ade) -> Result<()> {
    let (thread, asked) = open_rejecting(ade, "plain", lab.options().cwd(lab.project())).await?;
    assert!(!runs_command(lab, &thread, &lab.dir().join("unasked")).await?);
    assert_eq!(asked.load(Ordering::Relaxed), 1);
    assert!(was_told(lab, HOUSE_STYLE).await? && !was_told(lab, OWN_STYLE).await?);
    if lab.backend().is_real() {
        assert!(was_told(lab, RUNTIME_PROMPT).await?);
        assert!(!was_told(lab, PROJECT_NOTE).await?);
    }
    let reports = thread.capabilities();
    assert_eq!(reports.instructions.unwrap().mode, InstructionsMode::Append);
    assert_eq!((reports.setting_sources, reports.permissions), (None, None));
    Ok(())
}

async fn denying_policy(lab: &Lab, ade: &Ade) -> Result<()> {
    let cwd = lab.dir().join("made/on/demand");
    let policy = PermissionPolicy::new(Fallback::Deny).allow_tool("Bash").deny_tool(" bash ");
    let options = lab.options().cwd(&cwd).permissions(policy.deny_tool("Web*"));
    let (thread, asked) = open_rejecting(ade, "denying", options).await?;
    assert!(cwd.is_dir());
    let report = thread.capabilities().permissions.unwrap();
    assert_eq!((report.level, warnings(&["`permissions` is"])), (Enforcement::Enforced, 0));
    assert!(!runs_command(lab, &thread, &lab.dir().join("denied")).await?);
    assert_eq!(asked.load(Ordering::Relaxed), 0);
    if lab.backend().is_real() && lab.agent() == Agent::Claude {
        let requests = lab.model().requests();
        let offers = |index: usize, tool: &str| requests[index].tools.contains(&tool.into());
        let last = requests.len() - 1;
        assert!(offers(0, "WebFetch") && !offers(last, "WebFetch") && !offers(last, "Read"));
    }
    Ok(())
}

/// Codex goes by the root, and Claude by the tool's name.
async fn sandbox_root(lab: &Lab, ade: &Ade) -> Result<()> {
    let policy = PermissionPolicy::new(Fallback::Ask);
    if lab.backend().is_real() && lab.agent() == Agent::Codex {
        let rooted = policy.clone().sandbox_root(lab.project().join("sub/.."));
        let options = lab.options().cwd(lab.project()).permissions(rooted);
        let (thread, asked) = open_rejecting(ade, "rooted", options).await?;
        say(&thread, "{{shell touch contained}}").await?;
        assert!(lab.project().join("contained").exists());
        // Out of its sandbox, a command could touch anything.
        assert!(!runs_command(lab, &thread, &lab.project().join("escalated")).await?);
        assert_eq!(asked.load(Ordering::Relaxed), 1);
    }
    let policy = policy.allow_tool("Bas*");
    let options = lab.options().cwd(lab.project()).permissions(policy);
    let (thread, asked) = open_rejecting(ade, "allowing", options).await?;
    assert!(runs_command(lab, &thread, &lab.project().join("allowed")).await?);
    assert_eq!(asked.load(Ordering::Relaxed), 0);
    assert_eq!(thread.capabilities().permissions.unwrap().level, Enforcement::Enforced);
    Ok(())
}

/// A thread that rejects every request, and how many it has had.
async fn open_rejecting(
    ade: &Ade,
    key: &str,
    options: OpenOptions,
) -> Result<(Thread, Arc<AtomicUsize>)> {
    let asked = Arc::new(AtomicUsize::new(0));
    let count = asked.clone();
    let options = options.on_request(move |_, _| {
        count.fetch_add(1, Ordering::Relaxed);
        async { Some(Decision::Reject.into()) }
    });
    Ok((ade.threads().open(key, options).await?, asked))
}

/// Has the model ask to write `file`. The mock runs nothing, but repeats what `echo` would say.
async fn runs_command(lab: &Lab, thread: &Thread, file: &Path) -> Result<bool> {
    let reply = say(thread, format!("{{{{escalate echo done | tee {}}}}}", file.display())).await?;
    Ok(if lab.backend().is_real() { file.exists() } else { reply.starts_with("Tool said: done") })
}

/// Whether the model's last request held this text besides the message.
async fn was_told(lab: &Lab, text: &str) -> Result<bool> {
    if lab.backend().is_real() {
        return Ok(lab.model().requests().last().unwrap().contains(text));
    }
    let last = lab.control().await?.messages().await?.pop().unwrap();
    Ok(last.instructions.as_deref() == Some(text))
}

async fn other_providers_get_their_arguments_and_reports(lab: Lab) -> Result<()> {
    let ade = lab.builder().instructions(HOUSE_STYLE).start().await?;
    let on = |provider| OpenOptions::new().model(provider, "some-model");
    let levels = [
        (Provider::Cursor, Application::BestEffort),
        (Provider::Droid, Application::BestEffort),
        (Provider::Pi, Application::Applied),
    ];
    for (provider, level) in levels {
        let options = on(provider.clone()).permissions(Permissions::AlwaysAllow);
        let options = options.setting_sources(SettingSources::User).load_user_mcp_servers(false);
        let unconfined = ade.threads().open(provider.as_str(), options.clone()).await;
        refused(unconfined, ErrorCode::Unsupported, "`accept_less`");
        let thread = ade.threads().open(provider.as_str(), options.accept_less(true)).await?;
        assert_eq!(say(&thread, "{{say Here}}").await?, "Here");
        let create = calls(&lab, "create").await?.pop().unwrap();
        assert_eq!(
            (&create["permissionMode"], &create["strictMcpConfig"]),
            (&json!("full-auto"), &json!(true))
        );
        assert_eq!(create["droidPermissionMode"] == "auto-high", provider == Provider::Droid);

        let reports = thread.capabilities();
        let warned = warnings(&["`instructions` is best-effort", provider.as_str()]);
        assert_eq!(warned == 1, level == Application::BestEffort);
        assert_eq!(reports.instructions.unwrap().level, level);
        assert_eq!(reports.setting_sources.unwrap().level, Application::Ignored);
        assert_eq!(
            reports.mcp.unwrap().level == Enforcement::Unsupported,
            provider == Provider::Pi
        );
    }
    let with_server =
        on(Provider::Pi).accept_less(true).mcp_server("notes", McpServer::stdio("notes"));
    assert!(ade.threads().open("pi 2", with_server).await.unwrap_err().to_string().contains("Pi"));

    let policy = PermissionPolicy::new(Fallback::Deny).auto_approve_mcp_server("NAMED");
    let options = (on(Provider::Claude).permissions(policy))
        .mcp_server("named", McpServer::stdio("notes"))
        .mcp_server("omitted", McpServer::stdio("notes"));
    ade.threads().open("claude", options).await?;
    assert_eq!((warnings(&["denies by default"]), warnings(&["server=\"omitted\""])), (1, 1));
    Ok(ade.dispose().await?)
}
