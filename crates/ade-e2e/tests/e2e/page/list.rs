//! The list of chats.

use ade_e2e::{Lab, skip};
use anyhow::Result;
use serde_json::json;

use super::Server;
use super::browser::{Browser, NO_CHROMIUM};
use crate::support::say;

pub(super) async fn a_second_tab_keeps_up(lab: Lab) -> Result<()> {
    let Some(mut page) = Browser::start(&lab).await? else { return skip(NO_CHROMIUM) };
    let server = Server::start(&lab, 0).await?;
    page.open(&server.address()).await?;
    page.sees("#list-note", "No chats yet").await?;
    let first = page.new_tab().await?;
    page.open(&server.address()).await?;
    page.say("Choose {{question}}").await?;
    page.sees(".card.pending", "").await?;
    let second = page.go_to(first);
    page.sees("#threads a", "Needs you").await?;

    let first = page.go_to(second);
    page.click(".card.pending [type=text]", "").await?;
    page.write("Sea gr").await?;
    page.reload().await?;
    page.until("document.querySelector('.card.pending [type=text]').value === 'Sea gr'").await?;
    page.click(".card.pending button", "Answer").await?;
    page.hears("Sea gr").await?;
    page.go_to(first);
    page.sees_no("#threads a", "Needs you").await?;
    page.close().await?;
    server.stop().await
}

pub(super) async fn a_restart_changes_no_time(lab: Lab) -> Result<()> {
    let Some(mut page) = Browser::start(&lab).await? else { return skip(NO_CHROMIUM) };
    let ade = lab.builder().start().await?;
    for key in ["b", "a"] {
        say(&ade.threads().open(key, lab.options()).await?, "Hi").await?;
    }
    let before = ade.threads().list().await?;
    ade.dispose().await?;
    let server = Server::start(&lab, 0).await?;
    page.open(&server.address()).await?;
    page.sees("#threads time", "").await?;
    let shown = "[...document.querySelectorAll('#threads time')].map(it => it.dateTime)";
    let times: Vec<_> = before.iter().map(|it| &it.updated_at).collect();
    assert_eq!(page.eval(shown).await?, json!(times));
    // The runtime's own time has moved, or this would show nothing.
    let guest = lab.builder().start().await?;
    assert_ne!(guest.threads().resume("a").await?.summary().await?.last_activity_at, *times[0]);
    guest.dispose().await?;
    page.close().await?;
    server.stop().await
}
