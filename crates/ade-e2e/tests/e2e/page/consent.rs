//! The page gives consent to a Rust tool that another process serves.

use ade_e2e::{Lab, skip};
use anyhow::Result;
use serde_json::json;

use super::Server;
use super::browser::{Browser, NO_CHROMIUM};
use crate::agent::tool_consent::{cue, refund};

pub(super) async fn a_card_lets_anothers_tool_run(lab: Lab) -> Result<()> {
    let Some(mut page) = Browser::start(&lab).await? else { return skip(NO_CHROMIUM) };
    let (ade, (tool, mut till)) = (lab.builder().start().await?, refund());
    let thread = ade.threads().open("a", lab.options().title("Refunds").tool(tool)).await?;
    let turn = thread.send(cue(&json!({"amount": 75}))).await?;
    let server = Server::start(&lab, 0).await?;
    page.open(&server.address()).await?;
    page.click("#threads a", "Refunds").await?;
    page.sees(".card.pending dl", "amount\n75").await?;
    assert!(till.take().is_empty());
    page.click(".card.pending button.primary", "Allow").await?;
    assert!(turn.finish().await?.text.contains("Paid."));
    assert_eq!(till.take(), [75.0]);
    page.close().await?;
    server.stop().await?;
    Ok(ade.dispose().await?)
}
