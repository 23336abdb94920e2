//! Isolated sign-ins use nothing of the user's.

use std::fs;

use ade_e2e::{Agent, Backends, Lab, Scenario};
use ade_sdk::{ErrorCode, Logins};
use anyhow::Result;
use serde_json::json;

use super::support::{files_with, write};
use crate::support::say;
use crate::threads::support::refused;

pub(super) fn scenarios() -> Vec<Scenario> {
    let agents = Backends::REAL.only(&[Agent::Codex, Agent::Claude]);
    vec![Scenario::new(agents, isolated_ones_leave_the_users_alone)]
}

async fn isolated_ones_leave_the_users_alone(lab: Lab) -> Result<()> {
    let user = lab.user_home();
    let config = fs::read_to_string(user.join(".codex/config.toml"))?;
    write(lab.home().join("provider-homes/codex/default/config.toml"), config)?;
    let login = json!({"OPENAI_API_KEY": "the-users-login"});
    write(user.join(".codex/auth.json"), login)?;
    let login = json!({"claudeAiOauth": {"accessToken": "the-users-login"}});
    write(user.join(".claude/.credentials.json"), login)?;

    let (ade, thread) = lab.open("a").await?;
    say(&thread, "Said before").await?;
    let isolated = lab.builder().logins(Logins::Isolated);
    refused(isolated.clone().start().await, ErrorCode::Unsupported, "isolated");
    ade.dispose().await?;

    let ade = isolated.start().await?;
    assert_eq!(ade.doctor().await?.logins, Some(Logins::Isolated));
    let thread = ade.threads().resume("a").await?;
    assert!(say(&thread, "{{recall}} Said after").await?.contains("Said before"));
    ade.dispose().await?;
    assert_ne!(files_with("Said before", &user).await?, "");
    assert_eq!(files_with("Said after", &user).await?, "");
    assert_ne!(files_with("Said after", &lab.home().join("provider-homes")).await?, "");
    assert_eq!(files_with("the-users-login", &lab.home()).await?, "");
    Ok(())
}
