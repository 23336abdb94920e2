//! A reply's Markdown, and what shows while there is no reply.

use ade_e2e::{Lab, skip};
use ade_mock::Reply;
use anyhow::Result;
use serde_json::json;

use super::Server;
use super::browser::{Browser, NO_CHROMIUM};

const BEGINNING: &str = "| a | b |\n|---|--:|\n| 1 | 2 |\n\n> Quoted\n\n- [web](https://a.example/)\n  \
                         - [script](javascript:alert(1)) ![far](https://a.example/a.png) [later]\n\n\
                         ````md\n```sh\nls\n```\n````\n\nSelect **these words** and";

pub(super) async fn a_reply_is_styled_as_it_grows(lab: Lab) -> Result<()> {
    let Some(mut page) = Browser::start(&lab).await? else { return skip(NO_CHROMIUM) };
    let retry = json!({"type": "api_retry", "attempt": 2, "maxRetries": 10, "errorStatus": 429, "turnId": "$TURN"});
    let newer = json!({"type": "activity", "activity": "working", "providerRetry": true, "detail": "Retrying Claude · attempt 3 of 10", "turnId": "$TURN"});
    let retrying = Reply::new().live_event(retry).hold().live_event(newer).hold();
    let mut reply = retrying.say(BEGINNING).hold().say(" more.\n\n");
    for _ in 0..100 {
        reply = reply.say(format!("*Long* {}\n\n", "word ".repeat(100)));
    }
    lab.script(|script| script.on("Write", reply.say("[later]: https://b.example/\n\n# End")))
        .await?;
    let server = Server::start(&lab, 0).await?;
    page.open(&server.address()).await?;
    page.say("Write").await?;
    page.sees("#working", "limit is reached. Trying again (2 of 10)").await?;
    lab.release().await?;
    page.sees("#working", "failed. Retrying Claude · attempt 3 of 10. Wait").await?;
    lab.release().await?;

    page.sees(".reply strong", "these words").await?;
    page.sees("#working", "Working").await?;
    for (selector, text) in [("td.right", "2"), ("blockquote", "Quoted"), ("li li", "script")] {
        page.sees(&format!(".reply {selector}"), text).await?;
    }
    page.click(".code button", "Copy").await?;
    page.sees(".code button", "Copied").await?;
    assert_eq!(page.eval("navigator.clipboard.readText()").await?, "```sh\nls\n```");

    page.eval("getSelection().selectAllChildren(document.querySelector('.reply > * > p'))").await?;
    lab.release().await?;
    page.hears("End").await?;
    page.sees(".reply a", "later").await?;
    assert_eq!(
        page.eval("getSelection().toString().slice(0, 22)").await?,
        "Select these words and"
    );
    let counts = "['em', 'img'].map(name => rows.querySelectorAll(name).length)";
    assert_eq!(page.eval(counts).await?, json!([100, 0]));
    let links = page.eval("[...rows.querySelectorAll('a')].map(it => it.href)").await?;
    assert_eq!(
        links,
        json!(["https://a.example/", "https://a.example/a.png", "https://b.example/"])
    );

    // A newer runtime has words of its own for a failure.
    let words =
        json!({"title": "No credit", "body": "The plan is spent.", "nextAction": "Top it up"});
    let error = json!({"type": "error", "message": "{\"raw\": 1}", "errorInfo": {"presentation": words}, "turnId": "$TURN"});
    lab.script(|script| script.on("Again", Reply::new().event(error))).await?;
    page.click("#message", "").await?;
    page.say("Again").await?;
    page.sees(".problem", "No credit. The plan is spent. Top it up.").await?;
    page.sees_no("#rows", "raw").await?;
    page.close().await?;
    server.stop().await
}
