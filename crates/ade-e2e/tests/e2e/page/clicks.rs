//! What changes under the pointer.

use ade_e2e::{Lab, skip};
use ade_mock::Reply;
use anyhow::Result;
use serde_json::json;

use super::Server;
use super::browser::{Browser, NO_CHROMIUM};

pub(super) async fn a_click_outlasts_a_redraw(lab: Lab) -> Result<()> {
    let Some(mut page) = Browser::start(&lab).await? else { return skip(NO_CHROMIUM) };
    let event = |kind, status| json!({"type": kind, "tool": "look", "args": {"at": 1}, "result": "Seen", "status": status, "itemId": "i", "turnId": "$TURN"});
    let reply = Reply::new().event(event("tool_call", "running")).hold();
    let reply = reply.event(event("tool_result", "completed")).say("Over");
    lab.script(|script| script.on("Look", reply)).await?;
    let server = Server::start(&lab, 0).await?;
    page.open(&server.address()).await?;
    page.say("Look").await?;

    let end_call = async |page: &mut Browser| {
        lab.release().await?;
        page.hears("Over").await
    };
    page.click_slowly(".tool summary", "", end_call).await?;
    page.sees(".tool[open]", "Seen").await?;

    let change =
        "document.querySelector('#threads small').append('!'); search.oninput({target: search})";
    let change_list = async |page: &mut Browser| page.eval(change).await.map(drop);
    page.click_slowly("#threads button", "", change_list).await?;
    page.sees("#manage", "").await?;
    page.close().await?;
    server.stop().await
}
