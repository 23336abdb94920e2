//! The commands that hold no turn.

use std::time::Duration;

use ade_e2e::{Lab, Scenario};
use anyhow::Result;
use serde_json::json;

use super::program::{run, send, spawn};
use crate::support::{CURRENT, MOCKS, eventually};

pub(super) fn scenarios() -> Vec<Scenario> {
    vec![
        Scenario::new(CURRENT, threads_are_listed_archived_and_deleted),
        Scenario::new(MOCKS, doctor_and_models_give_remedies),
        Scenario::new(CURRENT, a_signal_during_the_start_leaves_nothing),
    ]
}

async fn threads_are_listed_archived_and_deleted(lab: Lab) -> Result<()> {
    for command in ["export", "history", "usage", "archive", "unarchive", "delete"] {
        run(&lab, &[command, "nobody"]).await?.fails("thread_not_found", "nobody");
    }
    assert_eq!(run(&lab, &["list", "--json"]).await?.json(), json!([]));

    send(&lab, "k", "hi", &["--title", "Two \x1b[2J\nlines"]).await?.ok();
    let list = run(&lab, &["list"]).await?;
    let row = list.ok().lines().last().unwrap();
    assert!(row.starts_with("k    openai/gpt-5.5  idle") && row.ends_with("Two ␛[2J…"), "{row}");
    let usage = run(&lab, &["usage", "k", "--json"]).await?.json();
    let counts = ["inputTokens", "outputTokens", "totalTokens"].map(|name| usage[name].as_u64());
    assert_eq!(counts, [Some(100), Some(10), Some(110)]);
    assert!(run(&lab, &["usage", "k"]).await?.ok().contains("110 tokens (100 in, 10 out)"));
    run(&lab, &["budget", "k", "--max-cost", "2"]).await?.fails("unsupported", "price");
    let price = format!("{}=5000,50000", lab.model_id());
    let priced = run(&lab, &["--price", &price, "usage", "k", "--price", "other=1,2,3,4"]).await?;
    assert!(priced.ok().contains("10 out), and an estimated $1.0000"));

    for (command, is_archived) in [("archive", true), ("unarchive", false)] {
        assert_eq!(run(&lab, &[command, "k"]).await?.ok(), "");
        assert_eq!(run(&lab, &["--json", "list"]).await?.json()[0]["archived"], is_archived);
    }
    let deleted = run(&lab, &["delete", "k", "--json"]).await?.json();
    assert_eq!(deleted, json!({"key": "k", "change": "deleted"}));
    assert_eq!(run(&lab, &["list", "--json"]).await?.json(), json!([]));
    Ok(())
}

async fn doctor_and_models_give_remedies(lab: Lab) -> Result<()> {
    let (missing, signed_out) = (json!({"installed": false}), json!({"authenticated": false}));
    lab.script(|script| script.provider("claude", missing.clone()).provider("codex", signed_out))
        .await?;
    let (doctor, models) = (run(&lab, &["doctor"]).await?, run(&lab, &["models"]).await?);
    let missing_one = match lab.backend().is_old() {
        true => "install it with `install claude`",
        false => "It has not been downloaded.",
    };
    for remedy in [missing_one, "sign in with `codex login`"] {
        assert!(doctor.ok().contains(remedy) && models.stderr.contains(remedy), "{doctor:?}");
    }
    assert!(!doctor.stdout.contains("nobody is signed in"));
    if !lab.backend().is_old() {
        let at = |name: &str| doctor.stdout.find(&format!("\n{name} ")).unwrap();
        for newer in ["antigravity", "copilot", "devin", "grok", "kimi", "muse", "qwen"] {
            assert!(at("opencode") < at(newer), "{doctor:?}");
        }
        assert_eq!(models.stderr.matches(missing_one).count(), 1);
    }
    assert_eq!(doctor.stdout.contains("outside the supported range"), lab.backend().is_old());
    assert!(models.ok().contains("openai/gpt-5.5") && !models.stdout.contains("anthropic/"));
    assert!(run(&lab, &["models", "--all"]).await?.ok().contains("anthropic/"));

    let report = run(&lab, &["doctor", "--json"]).await?.json();
    assert_eq!((&report["ok"], &report["socket"]["connected"]), (&json!(true), &json!(true)));
    let codex = run(&lab, &["models", "--json", "--provider", "codex"]).await?.json();
    let providers = codex.as_array().unwrap().iter().map(|model| &model["provider"]);
    assert_eq!(providers.collect::<Vec<_>>(), ["codex"; 3]);
    run(&lab, &["models", "--provider", "codx"]).await?.fails("invalid_option", "codex");

    let nobody = || json!({"authenticated": false});
    lab.script(|script| script.provider("claude", nobody()).provider("opencode", nobody())).await?;
    assert!(run(&lab, &["doctor"]).await?.ok().contains("nobody is signed in"));

    lab.script(|script| {
        script
            .provider("claude", missing.clone())
            .provider("codex", missing.clone())
            .provider("opencode", missing)
    })
    .await?;
    run(&lab, &["doctor"]).await?.fails("unsupported", "no provider is ready");
    Ok(())
}

async fn a_signal_during_the_start_leaves_nothing(lab: Lab) -> Result<()> {
    lab.script(|script| script.start_delay(Duration::from_secs(600))).await?;
    let running = spawn(&lab, &["list"])?;
    eventually(async || lab.runtime_process().is_ok()).await;
    running.signal("INT").await?;
    assert_eq!(running.finish().await?.code, Some(130));
    Ok(())
}
