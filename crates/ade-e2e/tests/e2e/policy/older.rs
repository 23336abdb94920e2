//! A session that an earlier release or the TypeScript client has created has a policy of the
//! runtime's own, for good.

use std::fs;

use ade_e2e::{Agent, Backends, Lab, Scenario};
use ade_sdk::session::Enforcement;
use ade_sdk::{Ade, Decision, ErrorCode, Permissions, Thread, ToolDecision};
use anyhow::Result;
use serde_json::{Value, json};

use super::support::{Seen, answering, create, escalate, read, shell};
use crate::threads::support::{behind_its_back, folder, refused, store_file, stored, symlink};

pub(super) fn scenarios() -> Vec<Scenario> {
    vec![
        Scenario::new(
            Backends::REAL.only(&[Agent::Codex, Agent::Claude]),
            older_threads_keep_their_rules,
        )
        .shares_runtime(),
    ]
}

async fn older(
    lab: &Lab,
    ade: &Ade,
    key: &str,
    policy: Value,
    asked: &Seen<ade_sdk::ToolUse>,
) -> Result<Thread> {
    let options = json!({"requestedCwd": lab.project(), "permissionMode": "default", "permissionPolicy": policy});
    let id = behind_its_back(lab).await?.create(lab, options).await?;
    let mut threads = stored(lab).unwrap_or_else(|_| json!({}));
    threads[key] = json!({
        "key": key, "sessionId": id, "provider": lab.provider(), "model": lab.model_id(),
        "cwd": lab.project(), "permissionPolicy": policy,
    });
    fs::write(store_file(lab), json!({"version": 1, "threads": threads}).to_string())?;
    Ok(ade.threads().open(key, answering(lab.options(), Decision::Reject, asked)).await?)
}

async fn older_threads_keep_their_rules(lab: Lab) -> Result<()> {
    let (ade, asked, outside) =
        (lab.builder().start().await?, Seen::new(), folder(&lab, "outside")?);
    let file = |name: &str| lab.project().join(name);
    symlink(&outside, file("link"))?;
    fs::write(file("kept"), "Its words")?;

    let rooted = json!({"fallback": "ask", "sandboxRoot": lab.project()});
    let thread = older(&lab, &ade, "rooted", rooted, &asked).await?;
    create(&thread, &file("inside")).await?;
    create(&thread, &file("link/mark")).await?;
    escalate(&thread, &format!("echo x > {}/mark", outside.display())).await?;
    assert!(file("inside").exists() && !outside.join("mark").exists());

    asked.take();
    let reader = json!({"fallback": "deny", "allowedTools": ["Read"]});
    let thread = older(&lab, &ade, "reader", reader, &asked).await?;
    assert!(read(&thread, &file("kept")).await?.contains("Its words"));
    shell(&thread, "rm kept").await?;
    assert!(file("kept").exists() && asked.take().is_empty());
    assert!(!lab.model().requests().pop().unwrap().tools.iter().any(|tool| tool == "CronCreate"));

    // Its runtime would refuse or allow calls before a hook saw them.
    let hooked = lab.options().before_tool(async |_, _| ToolDecision::Proceed);
    refused(
        ade.threads().open("reader", hooked.clone()).await,
        ErrorCode::Unsupported,
        "earlier release",
    );
    assert_eq!(thread.capabilities().permissions.unwrap().level, Enforcement::Enforced);
    let stricter = lab.options().permissions(Permissions::ToolsOnly);
    refused(
        ade.threads().open("reader", stricter).await,
        ErrorCode::Unsupported,
        "earlier release",
    );
    ade.threads().open("reader", hooked.accept_less(true)).await?;
    assert_eq!(thread.capabilities().permissions.unwrap().level, Enforcement::BestEffort);
    Ok(ade.dispose().await?)
}
