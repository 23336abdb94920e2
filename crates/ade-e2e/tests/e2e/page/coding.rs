//! What a real provider's coding looks like. The screenshots are for a person to judge.

use std::fs;

use ade_e2e::{Agent, Lab, skip};
use anyhow::Result;
use serde_json::json;

use super::Server;
use super::browser::{Browser, NO_CHROMIUM};

const SOURCE: &str = "pub fn port(text: &str) -> Option<u16> {\n    text.parse().ok()\n}\n";
const ANSWER: &str = "\
A line from a file ends in `\\n`, which [`str::parse`](https://doc.rust-lang.org/std/primitive.str.html#method.parse) \
refuses. The function now **trims it first**:

| Input | Before | Now |
|---|---|---|
| `\"8080\"` | `Some(8080)` | `Some(8080)` |
| `\"8080\\n\"` | `None` | `Some(8080)` |

```rust
assert_eq!(port(\"8080\\n\"), Some(8080));
```

1. Add that line to the tests.
2. Decide whether port 0 should be refused.";

pub(super) async fn a_coding_answer(lab: Lab) -> Result<()> {
    let Some(mut page) = Browser::start(&lab).await? else { return skip(NO_CHROMIUM) };
    let (source, is_codex) = (lab.project().join("port.rs"), lab.agent() == Agent::Codex);
    fs::write(&source, SOURCE)?;
    fs::write(lab.project().join("old.rs"), "// Unused.\n")?;
    let (old, new) = ("    text.parse().ok()", "    text.trim().parse().ok()");
    let patch = format!(
        "*** Begin Patch\n*** Update File: port.rs\n@@\n-{old}\n+{new}\n*** Delete File: old.rs\n*** End Patch"
    );
    let edit = match is_codex {
        true => format!("apply_patch {}", json!({ "input": patch })),
        false => format!(
            "Write {}",
            json!({ "file_path": lab.project().join("new.rs"), "content": new })
        ),
    };
    lab.reply_to("Do the tests", &["{{shell echo 1 failed: reads_a_line; exit 3}}"]).await?;
    lab.reply_to("Fix it", &[&format!("{{{{tool builtin {edit}}}}}")]).await?;
    lab.reply_to("What was wrong", &[ANSWER]).await?;
    let mut serve = lab.serve(0)?;
    let server =
        Server::run(serve.args(["--permissions", "ask", "--cwd"]).arg(lab.project()), 0).await?;
    page.resize(1100, 900).await?;
    page.open(&server.address()).await?;
    page.choose_model(lab.model_id()).await?;

    page.say("Do the tests of port.rs pass?").await?;
    page.sees(".card.pending .scope", "only this exact command").await?;
    page.sees("#folder", "/project").await?;
    page.click(".card.pending button.primary", "Allow").await?;
    page.hears("Tool said").await?;
    page.sees(".tool summary", "Run\necho 1 failed: reads_a_line; exit 3\nexit 3").await?;

    page.say("Fix it, and remove what is unused.").await?;
    page.sees(".card.pending .diff ins", "text.trim()").await?;
    page.sees(".card.pending", if is_codex { "old.rs (delete)" } else { "Write new.rs" }).await?;
    page.sees_no(".tool .badge", "running").await?;
    page.screenshot("approval").await?;
    page.click(".card.pending button.primary", "Allow").await?;
    page.sees(".tool[open] ins", "text.trim()").await?;
    page.sees(".tool summary", if is_codex { "Delete\nold.rs" } else { "Write\nnew.rs" }).await?;
    page.hears("").await?;

    page.say("What was wrong?").await?;
    page.hears("should be refused").await?;
    page.sees(".reply td", "Some(8080)").await?;
    for (size, width, height) in [("desktop", 1100, 1040), ("phone", 390, 844)] {
        page.resize(width, height).await?;
        for scheme in ["dark", "light"] {
            page.prefer(scheme).await?;
            page.until("scroller.scrollHeight - scroller.scrollTop - scroller.clientHeight < 2")
                .await?;
            page.screenshot(&format!("coding-{size}-{scheme}")).await?;
        }
        assert_eq!(page.eval("scroller.scrollWidth > scroller.clientWidth").await?, false);
    }

    // Claude's dead turn gets an end like that of a stopped one, with the next message.
    if !is_codex {
        for end in ["stop", "crash"] {
            page.say(&format!("{end} {{{{hold}}}}")).await?;
            page.sees(".reply:last-child", "holding").await?;
            match end {
                "stop" => page.press("Escape").await?,
                _ => _ = lab.runtime_process()?.kill(),
            }
            page.hears("").await?;
        }
        page.screenshot("cut-off").await?;
        page.say("{{say Back}}").await?;
        page.hears("Back").await?;
        page.reload().await?;
        let ends = "[...document.querySelectorAll('.ending > :is(.aside, .problem)')].map(it => it.className)";
        page.until(&format!("{ends}.join() === 'aside,problem'")).await?;
    }
    page.close().await?;
    server.stop().await
}
