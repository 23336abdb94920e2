use ade_e2e::{Lab, skip};
use anyhow::Result;
use serde_json::json;

use super::Server;
use super::browser::{Browser, NO_CHROMIUM};

const MARKUP: &str = r#"<img src=x onerror="window.isHacked=1"><script>window.isHacked=1</script>"#;
const PLAN: &str = "Two steps:\n\n1. Bump the version in `Cargo.toml`.\n2. Tag the commit, **after** \
                    the tests pass:\n\n```sh\ncargo test && git tag v1.4.0\n```";

pub(super) async fn a_whole_conversation(lab: Lab) -> Result<()> {
    let Some(mut page) = Browser::start(&lab).await? else { return skip(NO_CHROMIUM) };
    lab.reply_to("How do I cut", &[PLAN]).await?;
    lab.reply_to("Go ahead", &["{{escalate echo tagged v1.4.0}}"]).await?;
    lab.reply_to("Ask me", &["{{question}}"]).await?;
    let server = Server::start(&lab, 0).await?;
    page.open(&server.address()).await?;

    markup_stays_text(&mut page, &lab).await?;
    a_turn_is_reloaded_steered_and_stopped(&mut page, &lab).await?;
    manage(&mut page, "img").await?;
    page.write("Sanitising user input").await?;
    page.press("Enter").await?;
    page.sees("#title", "Sanitising user input").await?;

    page.click("#new", "").await?;
    page.sees("#welcome", "").await?;
    requests_are_answered(&mut page).await?;
    threads_are_archived_and_deleted(&mut page).await?;

    // The banner may come and go between two looks.
    let note = "() => window.wasDown ||= outage.innerText.includes('runtime is down')";
    page.eval(&format!("new MutationObserver({note}).observe(outage, {{childList: true}})"))
        .await?;
    lab.runtime_process()?.kill();
    page.until("window.wasDown && outage.hidden").await?;
    page.sees("#threads", "Sanitising user input").await?;
    page.close().await?;
    server.stop().await
}

async fn markup_stays_text(page: &mut Browser, lab: &Lab) -> Result<()> {
    page.choose_model(lab.model_id()).await?;
    page.say(MARKUP).await?;
    page.hears(&format!("You said: {MARKUP}")).await?;
    page.sees(".user", MARKUP).await?;
    page.sees("#threads", "<img src=x").await?;
    page.sees("#usage", "110 tokens").await?;
    let harm = "[window.isHacked, document.querySelector('main img, li img, body script')]";
    assert_eq!(page.eval(harm).await?, json!([null, null]));
    Ok(())
}

async fn a_turn_is_reloaded_steered_and_stopped(page: &mut Browser, lab: &Lab) -> Result<()> {
    page.say("{{hold}}").await?;
    page.sees(".reply", "holding").await?;
    page.sees_no("body.sending", "").await?;
    page.write("Also check the ").await?;
    page.reload().await?;
    page.sees(".reply", "holding").await?;
    page.sees("#send", "Steer").await?;
    page.say("title").await?;
    page.sees(".user", "Also check the title").await?;
    lab.release().await?;
    page.hears("You said: Also check the title").await?;
    let held = "document.querySelector('#rows').innerText.match(/holding|released/g)";
    assert_eq!(page.eval(held).await?, json!(["holding", "released"]));

    page.say("{{count 3000 50}}").await?;
    page.sees(".reply", "1 2 3").await?;
    page.click("#stop", "").await?;
    page.sees(".aside", "Stopped").await?;
    page.hears("1 2 3").await
}

async fn requests_are_answered(page: &mut Browser) -> Result<()> {
    page.say("How do I cut release 1.4?").await?;
    page.hears("Tag the commit, after the tests pass").await?;
    page.sees(".reply pre", "cargo test && git tag v1.4.0").await?;
    page.say("Go ahead and tag it.").await?;
    page.sees(".card.pending .command", "echo tagged v1.4.0").await?;
    page.reload().await?;
    page.sees(".card.pending .command", "echo tagged v1.4.0").await?;
    assert_eq!(page.eval("document.querySelectorAll('.card').length").await?, 1);
    page.sees("#model:has(optgroup)", "").await?;
    // The card's buttons are the last before the composer.
    for key in ["Shift+Tab", "Shift+Tab", "Shift+Tab", "Enter"] {
        page.press(key).await?;
    }
    page.sees(".card.accepted", "Allowed").await?;
    page.hears("Tool said:").await?;
    page.click(".tool summary", "echo tagged").await?;
    page.until(
        "document.querySelector('.tool[open] pre:last-child').innerText.trim() === 'tagged v1.4.0'",
    )
    .await?;

    page.click("#message", "").await?;
    page.say("Ask me for the label's colour.").await?;
    page.click(".card.pending label", "Blue").await?;
    page.screenshot("question").await?;
    page.click(".card.pending button", "Answer").await?;
    page.sees(".card.accepted", "Answered").await?;
    page.hears("Blue").await
}

async fn manage(page: &mut Browser, title: &str) -> Result<()> {
    page.click(&format!("li button[aria-label*='{title}']"), "").await?;
    page.sees("#manage", "").await
}

async fn threads_are_archived_and_deleted(page: &mut Browser) -> Result<()> {
    manage(page, "release").await?;
    page.screenshot("manage").await?;
    page.click("#manage button", "Archive").await?;
    page.sees_no("#threads", "release").await?;
    page.click("#archive summary", "").await?;
    manage(page, "release").await?;
    page.click("#manage button", "Unarchive").await?;
    page.sees("#threads", "release").await?;

    for (choice, left) in [("Keep", 2), ("Delete", 1)] {
        manage(page, "release").await?;
        page.click("#manage button", "Delete").await?;
        page.click("#confirm button", choice).await?;
        page.until(&format!("document.querySelectorAll('#sidebar li').length === {left}")).await?;
    }
    page.sees("#welcome", "").await
}

pub(super) async fn a_long_thread_on_a_phone(lab: Lab) -> Result<()> {
    let Some(mut page) = Browser::start(&lab).await? else { return skip(NO_CHROMIUM) };
    let (ade, thread) = lab.open("from the shell").await?;
    for message in ["The very first message", "{{count 300 0}}", "{{flood 40 1000}}", "{{think}}"] {
        thread.send(message).await?.finish().await?;
    }
    ade.dispose().await?;
    let server = Server::start(&lab, 0).await?;
    page.resize(375, 700).await?;
    page.open(&server.address()).await?;
    page.click("#menu", "").await?;
    page.sees("#threads a", "from the shell").await?;
    page.screenshot("phone-threads").await?;
    page.click("#threads a", "").await?;
    page.sees(".reasoning", "").await?;
    page.sees_no("#sidebar", "").await?;

    page.sees_no(".user", "very first").await?;
    page.click("#older", "").await?;
    page.sees(".user", "very first").await?;
    page.sees_no("#older", "").await?;

    // A long reply arrives whole, but for the space at its end.
    page.click("#message", "").await?;
    page.say("{{flood 70 500}}").await?;
    page.until("[...document.querySelectorAll('.reply')].at(-1).innerText.length === 34999")
        .await?;
    page.hears("").await?;
    page.say("{{fail 400}}").await?;
    page.sees(".problem", "refused the request").await?;
    page.sees_no("#rows", "API Error").await?;
    page.click(".problem summary", "").await?;
    page.sees(".problem pre", "400").await?;
    page.hears("").await?;

    // Claude queues a steer, which can be taken back.
    page.click("#message", "").await?;
    page.say("{{hold}}").await?;
    page.sees(".reply", "holding").await?;
    page.say("Never mind this").await?;
    page.sees(".user", "Queued").await?;
    page.screenshot("phone").await?;
    let overflow = "[document.documentElement, scroller].some(it => it.scrollWidth > innerWidth)";
    assert_eq!(page.eval(overflow).await?, false);
    let small = "[...document.querySelectorAll('button, a.button, select, summary, textarea')]\
                 .filter(it => it.checkVisibility() && Math.min(it.offsetWidth, it.offsetHeight) < 44)\
                 .map(it => it.outerHTML)";
    assert_eq!(page.eval(small).await?, json!([]));
    page.click(".user button", "Cancel").await?;
    page.sees_no(".user", "Never mind").await?;

    // The model cannot change during a turn, so the picker goes back.
    page.choose_model("openai/gpt-5.5").await?;
    page.sees("#notice", "turn is running").await?;
    page.until(&format!("model.value === '{}'", lab.model_id())).await?;
    page.click("#message", "").await?;

    // Stopping neither runs nor erases what is queued.
    for message in ["Then this", "And this"] {
        page.say(message).await?;
        page.sees(".user:has(button:not(.edit))", message).await?;
    }
    page.press("Escape").await?;
    page.sees(".aside", "Stopped").await?;
    page.hears("").await?;
    page.until(r"message.value === 'Then this\n\nAnd this'").await?;
    page.sees_no(".user", "this").await?;
    lab.control()
        .await?
        .model("codex", "openai/new", json!({ "displayName": "Brand new" }))
        .await?;
    page.choose_model(" refresh").await?;
    page.choose_model("openai/new").await?;
    lab.control().await?.wait_for_calls("updateSession", 1).await?;
    page.reload().await?;
    page.until("model.value === 'openai/new'").await?;

    // A Claude thread that the page makes asks before it acts.
    page.click("#menu", "").await?;
    page.click("#new", "").await?;
    page.sees("#welcome", "").await?;
    page.choose_model(lab.model_id()).await?;
    page.say("{{shell rm -r build}}").await?;
    page.click(".card.pending button", "Decline").await?;
    page.sees(".card.rejected", "rm -r build").await?;
    page.close().await?;
    server.stop().await
}
