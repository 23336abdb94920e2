//! OpenCode turns that the runtime does not report whole.

use ade_e2e::{Agent, Backends, Lab, Scenario};
use ade_mock::{Cue, Reply};
use ade_sdk::{ErrorKind, Permissions, TurnStatus};
use anyhow::Result;

use crate::support::{assert_next_turn_is_clean, times_seen, until_idle};

pub(super) fn scenarios() -> Vec<Scenario> {
    let opencode = &[Agent::OpenCode];
    vec![
        Scenario::new(Backends::REAL.only(opencode), a_turn_with_a_subagent_completes)
            .shares_runtime(),
        Scenario::new(Backends::ALL.only(opencode), a_turn_with_no_text_fails),
    ]
}

async fn a_turn_with_a_subagent_completes(lab: Lab) -> Result<()> {
    let task = r#"{"description":"d","prompt":"say hi {{hold}}","subagent_type":"general"}"#;
    let ade = lab.builder().start().await?;
    let options = lab.options().permissions(Permissions::AlwaysAllow);
    let thread = ade.threads().open("a", options).await?;
    let turn = thread.send(format!("{{{{tool builtin task {task}}}}}")).await?;
    lab.wait_for_hold().await?;
    assert!(thread.steer("behind it").await?.queued);
    lab.release().await?;

    let reply = turn.finish().await?;
    assert_eq!(reply.status, TurnStatus::Completed);
    let is_parents = reply.text.starts_with(Cue::TOOL_SAID) && reply.text.contains(Cue::RELEASED);
    assert!(is_parents, "{}", reply.text);
    until_idle(&thread).await?;
    assert_eq!(times_seen(&lab, "behind it").await?, 1);
    assert_next_turn_is_clean(&thread).await?;
    Ok(ade.dispose().await?)
}

/// The runtime sends its message before it subscribes. This has it lose that race each time, as on a
/// busy machine, and it would then drop the text of any turn.
const LATE_SUBSCRIPTIONS: &str = r#"
import { Server } from "node:http";
const { emit } = Server.prototype;
Server.prototype.emit = function (...all) {
  if (all[0] !== "request" || !all[1].url.startsWith("/event")) return emit.apply(this, all);
  setTimeout(() => emit.apply(this, all), 700);
  return true;
};
export const Late = async () => ({});
"#;

async fn a_turn_with_no_text_fails(lab: Lab) -> Result<()> {
    const SILENT: &str = "{{say }}";
    if lab.backend().is_real() {
        let plugins = lab.user_home().join(".config/opencode/plugin");
        std::fs::create_dir(&plugins)?;
        std::fs::write(plugins.join("late.js"), LATE_SUBSCRIPTIONS)?;
    } else {
        lab.script(|script| script.on(SILENT, Reply::new())).await?;
    }
    let (ade, thread) = lab.open("a").await?;
    assert_next_turn_is_clean(&thread).await?;
    let failure = thread.send(SILENT).await?.finish().await.unwrap_err();
    assert_eq!(failure.kind(), ErrorKind::FailedTurn, "{failure}");
    assert_next_turn_is_clean(&thread).await?;
    Ok(ade.dispose().await?)
}
