use ade_e2e::{Lab, skip};
use anyhow::Result;

use super::Server;
use super::browser::{Browser, NO_CHROMIUM};

pub(super) async fn outages_show_and_lose_nothing(lab: Lab) -> Result<()> {
    let Some(mut page) = Browser::start(&lab).await? else { return skip(NO_CHROMIUM) };
    let server = Server::start(&lab, 0).await?;
    page.open(&format!("{}#thread=nowhere", server.address())).await?;
    page.sees("#notice", "There is no thread").await?;
    page.click("#new", "").await?;
    page.sees("#welcome", "").await?;
    page.choose_model(lab.model_id()).await?;
    page.say("{{hold}}").await?;
    page.sees(".reply", "holding").await?;
    page.sees_no("body.sending", "").await?;

    // The runtime dies mid-turn and stays down, so a page that loads now must find that out.
    lab.control().await?.flush().await?;
    lab.script(|script| script.exit_at_start(1, "not yet")).await?;
    lab.runtime_process()?.kill();
    page.sees("#outage", "runtime is down").await?;
    page.sees(".problem", "cut off").await?;
    page.sees_no("#rows", "SIGKILL").await?;
    page.sees_no("#stop", "").await?;
    page.screenshot("outage").await?;
    page.reload().await?;
    page.sees("#outage", "runtime is down").await?;
    page.sees("#list-note", "Loading").await?;
    page.sees("#loading", "Loading").await?;
    lab.script(|_| ade_mock::Script::new()).await?;
    page.sees_no("#outage", "").await?;
    page.hears("holding").await?;
    page.sees(".problem", "cut off").await?;
    page.say("Still there?").await?;
    page.hears("You said: Still there?").await?;
    page.reload().await?;
    page.sees(".reply + .ending .problem", "cut off").await?;
    page.sees_no(".aside", "Stopped").await?;
    page.until("document.querySelectorAll('.problem').length === 1").await?;

    // A dropped socket is opened again, and the thread followed again.
    let spy = "const {send} = WebSocket.prototype; \
               WebSocket.prototype.send = function (text) { window.used = this; send.call(this, text) }";
    page.eval(spy).await?;
    // The page asks for its list on focus, unless it is doing so already.
    page.until("dispatchEvent(new Event('focus')) && !!window.used").await?;
    page.eval("window.first = used; used.close()").await?;
    page.until("used !== first && outage.hidden").await?;
    page.say("And now?").await?;
    page.hears("You said: And now?").await?;

    // With no server a message goes back into the composer. A new server has a new token.
    let (port, token) = (server.port, server.token.clone());
    server.stop().await?;
    page.sees("#outage", "Not connected").await?;
    page.say("Keep this").await?;
    page.until("message.value === 'Keep this'").await?;
    let server = Server::start(&lab, port).await?;
    assert_ne!(server.token, token);
    page.sees("#outage", "new address").await?;
    page.close().await?;
    server.stop().await
}
