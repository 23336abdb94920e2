//! The page with no pointer.

use ade_e2e::{Lab, skip};
use anyhow::Result;

use super::Server;
use super::browser::{Browser, NO_CHROMIUM};

pub(super) async fn the_keyboard_alone_will_do(lab: Lab) -> Result<()> {
    let Some(mut page) = Browser::start(&lab).await? else { return skip(NO_CHROMIUM) };
    lab.reply_to("Roll", &["Three", "Five"]).await?;
    let server = Server::start(&lab, 0).await?;
    page.open(&server.address()).await?;
    page.say("{{shell rm -r build}}").await?;
    page.reach("Shift+Tab", ".card.pending button", "Decline").await?;
    page.press("Enter").await?;
    page.sees(".card.rejected", "Declined").await?;
    page.hears("").await?;
    page.say("{{question}}").await?;
    page.reach("Shift+Tab", ".card.pending [type=radio]", "").await?;
    page.press("Space").await?;
    page.press("Enter").await?;
    page.sees(".card.accepted", "Answered").await?;
    page.hears("").await?;

    retries_edits_and_forks(&mut page).await?;
    finds_and_manages(&mut page).await?;
    page.close().await?;
    server.stop().await
}

async fn activate(page: &mut Browser, key: &str, selector: &str, text: &str) -> Result<()> {
    page.reach(key, selector, text).await?;
    page.press("Enter").await
}

async fn retries_edits_and_forks(page: &mut Browser) -> Result<()> {
    activate(page, "Shift+Tab", "#new", "").await?;
    page.sees("#welcome", "").await?;
    page.say("Roll a die").await?;
    page.hears("Three").await?;
    activate(page, "Shift+Tab", ".retry", "").await?;
    page.hears("Five").await?;
    page.sees_no(".reply", "Three").await?;

    page.say("A tpyo").await?;
    page.hears("tpyo").await?;
    activate(page, "Shift+Tab", ".last .edit", "").await?;
    page.sees("#edit", "").await?;
    page.write(" mended ").await?;
    page.press("Enter").await?;
    page.hears("mended").await?;
    assert_eq!(page.eval("document.querySelectorAll('.user').length").await?, 2);

    activate(page, "Shift+Tab", ".ending:not(.last) button", "Fork").await?;
    page.sees("#title", "Fork of Roll a die").await?;
    page.sees(".divider", "Forked here").await?;
    page.sees(".reply", "Five").await?;
    page.sees_no(".user", "mended").await
}

async fn finds_and_manages(page: &mut Browser) -> Result<()> {
    page.press("Ctrl+K").await?;
    page.write("ROLL die").await?;
    page.until("document.querySelectorAll('#sidebar li').length === 2").await?;
    page.press("ArrowDown").await?;
    activate(page, "Tab", "#threads button", "").await?;
    page.sees("#manage", "").await?;
    page.write("  ").await?;
    page.press("Enter").await?;
    page.until("manage.open && !document.querySelector('#new-title').validity.valid").await?;
    activate(page, "Tab", "#manage button", "Archive").await?;
    page.until("document.querySelectorAll('#threads li').length === 1").await?;
    page.until("!manage.open && document.activeElement.closest('#sidebar li') !== null").await?;

    page.press("Ctrl+K").await?;
    page.write("shell").await?;
    page.press("Enter").await?;
    page.sees(".card.rejected", "rm -r build").await?;
    page.say("{{hold}}").await?;
    page.sees("#stop", "").await?;
    page.press("Escape").await?;
    page.sees(".aside", "Stopped").await
}
