//! The old session, or another client, is at work while a key goes on.

use ade_e2e::{Agent, Backends, Lab, Runtime, Scenario};
use ade_mock::{Answer, Reply};
use ade_sdk::event::ContinuationReason::UsageLimit;
use ade_sdk::{Budget, ErrorCode, Provider, Thread};
use anyhow::Result;
use serde_json::json;

use super::{export, messages, reasons, recall};
use crate::support::say;
use crate::threads::support::{so_far, stored};

pub(super) fn scenarios() -> Vec<Scenario> {
    let old_mock = Backends::of(&[Runtime::MockOld]).only(&[Agent::Codex]);
    vec![
        Scenario::new(old_mock, a_late_event_hides_nothing),
        Scenario::new(old_mock, anothers_turn_is_not_deleted),
        Scenario::new(old_mock, anothers_budget_is_not_undone),
        Scenario::new(old_mock, a_message_follows_the_key),
    ]
}

/// Runs `meanwhile` between the copying of the old session and the creation of the new one.
async fn while_creating<T>(
    lab: &Lab,
    moving: impl Future<Output = T>,
    meanwhile: impl Future<Output = Result<()>>,
) -> Result<T> {
    let control = lab.control().await?;
    control.answer("create", Answer::hold().times(1)).await?;
    let meanwhile = async {
        control.wait_for_calls("create", 2).await?;
        meanwhile.await?;
        anyhow::Ok(control.release().await?)
    };
    let (moved, released) = tokio::join!(moving, meanwhile);
    released.map(|_| moved)
}

async fn a_late_event_hides_nothing(lab: Lab) -> Result<()> {
    lab.script(|script| script.once("Hello", Reply::new().http_error(429))).await?;
    let ade = lab.builder().start().await?;
    let options = lab.options().fallback_models([(Provider::Claude, Agent::Claude.model_id())]);
    let thread = ade.threads().open("a", options).await?;
    let mut events = thread.events();
    let late = async {
        let event = json!({"type": "system_notice", "noticeKind": "info", "message": "Late"});
        lab.control().await?.emit(&thread.id(), event).await?;
        // Its answer comes after the event.
        Ok(ade.threads().get("a").await.map(drop)?)
    };
    assert_eq!(while_creating(&lab, say(&thread, "Hello"), late).await??, "You said: Hello");
    assert_eq!(reasons(&so_far(&mut events)), [UsageLimit]);
    Ok(ade.dispose().await?)
}

async fn overtakes_a_retry(
    lab: &Lab,
    rival: impl AsyncFnOnce(&Thread) -> Result<()>,
) -> Result<()> {
    let ((first, thread), (second, other)) = (lab.open("a").await?, lab.open("a").await?);
    say(&thread, "One").await?;
    let retry = while_creating(lab, thread.retry(), rival(&other)).await?;
    assert_eq!(retry.unwrap_err().code(), ErrorCode::TurnInFlight);
    second.dispose().await?;
    Ok(first.dispose().await?)
}

async fn anothers_turn_is_not_deleted(lab: Lab) -> Result<()> {
    overtakes_a_retry(&lab, async |other| {
        say(other, "Two").await?;
        assert_eq!(recall(other).await?, ["One", "Two"]);
        Ok(())
    })
    .await
}

async fn anothers_budget_is_not_undone(lab: Lab) -> Result<()> {
    overtakes_a_retry(&lab, async |other| Ok(other.set_budget(Budget::tokens(7_000)).await?))
        .await?;
    assert_eq!(stored(&lab)?["a"]["budget"]["maxTokens"], 7_000);
    Ok(())
}

async fn a_message_follows_the_key(lab: Lab) -> Result<()> {
    let ((first, thread), (second, other)) = (lab.open("a").await?, lab.open("a").await?);
    say(&other, "One").await?;
    lab.control().await?.answer("send", Answer::error("Not now").times(1)).await?;
    thread.retry().await.unwrap_err();
    assert_eq!(recall(&other).await?, ["One"]);
    assert_eq!(messages(&export(&second, "a").await?), ["One", "{{recall}}"]);
    second.dispose().await?;
    Ok(first.dispose().await?)
}
