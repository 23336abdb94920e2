//! A runtime that starts a provider past our launcher is found out, whatever it reports.

use std::fs;

use ade_e2e::{Agent, Backends, Lab, Scenario};
use ade_sdk::{ErrorCode, Permissions};
use anyhow::Result;

use super::support::script;
use crate::support::{REAL, say, times_seen};
use crate::threads::support::refused;

pub(super) fn scenarios() -> Vec<Scenario> {
    vec![
        Scenario::new(Backends::REAL, a_provider_without_its_launcher_is_stopped),
        Scenario::new(REAL, so_is_one_that_had_it_at_an_earlier_start),
    ]
}

fn bypass(lab: &Lab) -> Result<()> {
    let launchers = lab.home().join("launchers");
    if lab.agent() == Agent::OpenCode {
        fs::write(launchers.join("opencode.js"), "export const None = async () => ({});")?;
    } else {
        let real = format!("ADESDK_{}", lab.provider().to_uppercase());
        script(launchers.join(lab.provider()), &format!("exec \"${real}\" \"$@\""))?;
    }
    Ok(())
}

async fn so_is_one_that_had_it_at_an_earlier_start(lab: Lab) -> Result<()> {
    let (ade, thread) = lab.open("a").await?;
    say(&thread, "Hi").await?;
    bypass(&lab)?;
    // This ends the provider.
    ade.threads().open("a", lab.options().permissions(Permissions::ReadOnly)).await?;
    let turn = thread.send("{{hold}}").await?;
    refused(turn.finish().await, ErrorCode::Unsupported, "without the launcher");
    Ok(ade.dispose().await?)
}

async fn a_provider_without_its_launcher_is_stopped(lab: Lab) -> Result<()> {
    let ade = lab.builder().start().await?;
    bypass(&lab)?;
    let thread = ade.threads().open("a", lab.options()).await?;
    let other = ade.threads().open("b", lab.options()).await?;
    let turn = thread.send("{{hold}}").await?;
    refused(turn.finish().await, ErrorCode::Unsupported, "without the launcher");

    for thread in [&thread, &other] {
        let refusal = refused(thread.send("Later").await, ErrorCode::Unsupported, "accept_less");
        assert!(refusal.is_unsent());
    }
    let later = lab.builder().start().await?;
    for ade in [&ade, &later] {
        refused(
            ade.threads().open("c", lab.options()).await,
            ErrorCode::Unsupported,
            "accept_less",
        );
    }
    later.dispose().await?;
    assert_eq!(times_seen(&lab, "Later").await?, 0);
    let bold = ade.threads().open("b", lab.options().accept_less(true)).await?;
    assert_eq!(say(&bold, "{{say Here}}").await?, "Here");
    Ok(ade.dispose().await?)
}
