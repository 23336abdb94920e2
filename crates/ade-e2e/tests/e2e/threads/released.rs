//! A home that release b02e2eb wrote, at another path. `tests/fixtures/README.md` describes it.

use std::fs;

use ade_e2e::model::{INPUT_TOKENS, OUTPUT_TOKENS};
use ade_e2e::{Lab, Scenario};
use ade_sdk::{Budget, Envelope, Event, Provider};
use anyhow::{Result, ensure};
use futures_util::TryStreamExt;
use serde_json::Value;
use tokio::process::Command;

use crate::support::{REAL, say};

const ARCHIVE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/home-b02e2eb.tar.gz");

pub(super) fn scenarios() -> Vec<Scenario> {
    vec![Scenario::new(REAL, a_released_home_opens_whole)]
}

async fn unpack(lab: &Lab) -> Result<()> {
    let mut tar = Command::new("tar");
    ensure!(tar.args(["-xzf", ARCHIVE, "-C"]).arg(lab.dir()).status().await?.success());
    fs::remove_dir_all(lab.home())?;
    Ok(fs::rename(lab.dir().join("home"), lab.home())?)
}

fn values(events: &[Envelope]) -> Result<Vec<Value>> {
    events.iter().map(|envelope| Ok(serde_json::from_str(envelope.json())?)).collect()
}

async fn a_released_home_opens_whole(lab: Lab) -> Result<()> {
    unpack(&lab).await?;
    let ade = lab.builder().start().await?;
    let rows = ade.threads().list().await?;
    assert_eq!(rows.len(), 3);
    for (key, title, provider, tokens, budget) in [
        ("support", "Support", Provider::Codex, 330, Some(Budget::tokens(5000))),
        ("notes", "Notes", Provider::Claude, 90, None),
        ("orders", "Orders", Provider::Codex, 220, None),
    ] {
        let row = rows.iter().find(|row| row.key.as_deref() == Some(key)).unwrap();
        assert_eq!((row.title.as_deref(), &row.provider), (Some(title), &provider));

        let then = fs::read_to_string(lab.dir().join(format!("exports/{key}.jsonl")))?;
        let then = then.lines().map(serde_json::from_str).collect::<Result<Vec<Value>, _>>()?;
        let exported: Vec<_> = ade.threads().export(key).await?.try_collect().await?;
        assert_eq!(values(&exported)?, then, "{key}");

        let thread = ade.threads().resume(key).await?;
        let mut history = thread.history().await?;
        let mark = history.pop().unwrap();
        assert!(matches!(mark.event(), Event::ThreadContinued(_)), "{key}: {mark:?}");
        assert_eq!(values(&history)?, then, "{key}");
        assert_eq!(thread.title().as_deref(), Some(title));
        assert_eq!((thread.usage().total_tokens, thread.budget()), (tokens, budget), "{key}");
    }

    let thread = ade.threads().resume("support").await?;
    assert_eq!(say(&thread, "{{say Back}}").await?, "Back");
    let request = lab.model().wait_for(|request| request.contains("say Back")).await;
    for earlier in ["Be brief.", "You said: Remember the otter", "Tool said: pebble"] {
        assert!(request.contains(earlier), "the model was not sent {earlier:?}");
    }
    assert_eq!(thread.usage().total_tokens, 330 + INPUT_TOKENS + OUTPUT_TOKENS);
    Ok(ade.dispose().await?)
}
