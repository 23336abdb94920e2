//! The lab itself works: checked over a raw socket, so that no fault of the client can hide here.

use std::process::Stdio;

use ade_e2e::raw::{RawClient, RawRuntime};
use ade_e2e::{Backends, Lab, Scenario};
use ade_mock::Cue;
use anyhow::Result;
use serde_json::json;

pub(crate) fn scenarios() -> Vec<Scenario> {
    vec![Scenario::new(Backends::ALL, the_model_obeys)]
}

async fn start(lab: &Lab) -> Result<(RawRuntime, RawClient)> {
    let mut runtime = RawRuntime::spawn(lab, Stdio::inherit)?;
    let mut client = runtime.connect().await?;
    client.handshake().await?;
    client.subscribe().await?;
    Ok((runtime, client))
}

async fn the_model_obeys(lab: Lab) -> Result<()> {
    let (runtime, mut client) = start(&lab).await?;
    let session = client.create(&lab, json!({})).await?;

    client.send(&session, "Wait {{hold}}").await?;
    assert_eq!(client.until(&session, "text").await?.text(), Cue::HOLDING);
    lab.release().await?;
    let rest = client.until(&session, "done").await?;
    assert_eq!(rest.text(), Cue::RELEASED);
    assert_eq!(rest.last()["status"], "completed");

    lab.reply_to("colour", &["Red", "{{recall}}"]).await?;
    assert_eq!(client.turn(&session, "A colour?").await?.text(), "Red");
    let recalled = client.turn(&session, "That colour?").await?.text();
    assert_eq!(recalled, "Earlier: Wait {{hold}} | A colour?");
    assert_eq!(lab.messages_seen_by_model().await?, ["Wait {{hold}}", "A colour?", "That colour?"]);
    runtime.stop().await
}
