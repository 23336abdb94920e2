//! The manual's service, with the AI SDK's own chat as its front end.

use std::io::ErrorKind::NotFound;

use ade_e2e::install::Package;
use ade_e2e::service::Service;
use ade_e2e::{Agent, Backends, Lab, Scenario, skip};
use anyhow::{Context, Result, ensure};
use futures_util::future::try_join_all;
use serde_json::Value;
use tokio::process::Command;

use crate::safety::support::files_with;
use crate::support::{CURRENT, times_seen};

const BROWSER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/e2e/service/browser.mjs");

pub(super) fn scenarios() -> Vec<Scenario> {
    vec![
        Scenario::new(
            Backends::REAL.only(&[Agent::Codex, Agent::Claude]),
            the_ai_sdk_holds_a_conversation,
        ),
        Scenario::new(CURRENT, a_burst_is_answered),
    ]
}

async fn the_ai_sdk_holds_a_conversation(lab: Lab) -> Result<()> {
    let sdk = lab.site().cache().find(Package::AiSdk).context("the AI SDK is not installed")?;
    let service = Service::start(&lab).await?;
    let mut node = Command::new("node");
    node.arg(BROWSER).arg(sdk.program).arg(format!("http://{}", service.address));
    let browsing = match node.kill_on_drop(true).spawn() {
        Err(error) if error.kind() == NotFound => {
            return service.stop().await.and(skip("the sandbox has no Node in /usr/bin"));
        }
        child => child?.wait_with_output(),
    };
    // The browser says that it has reloaded during the held turn by writing as another customer.
    let releasing = async {
        lab.model().wait_for(|request| request.message() == "Reloaded").await;
        lab.release().await?;
        std::future::pending().await
    };
    let browsed = tokio::select! {
        browsed = browsing => browsed?,
        failed = releasing => return failed,
    };
    ensure!(browsed.status.success(), "the browser has failed");

    let requests = lab.model().requests();
    assert!(requests.iter().all(|request| !request.contains("Forged")));
    assert_eq!(times_seen(&lab, "{{hold}}").await?, 1);
    assert!(requests.iter().any(|it| it.images == 1));
    let audit_log = service.audit_log.clone();
    service.stop().await?;
    let records = std::fs::read_to_string(&audit_log)?;
    let records: Vec<Value> =
        records.lines().map(serde_json::from_str).collect::<Result<_, _>>()?;
    let refunds = records.iter().filter(|it| it["toolUse"]["tool"] == "refund");
    let paid: Vec<_> = refunds.filter(|it| it["outcome"] == "completed").collect();
    assert!(paid.len() == 1 && paid[0]["toolUse"]["arguments"]["id"] == 7, "{records:?}");
    assert_eq!(files_with("zqmarker", lab.dir()).await?, "");
    Ok(())
}

async fn a_burst_is_answered(lab: Lab) -> Result<()> {
    let service = Service::start(&lab).await?;
    let customers: Vec<_> = (0..40).map(|number| format!("customer-{number}")).collect();
    let answers = try_join_all(customers.iter().map(|it| service.say(it, "1", it))).await?;
    for (customer, (status, body)) in customers.iter().zip(answers) {
        let is_whole =
            body.contains(&format!("{customer}\"")) && body.ends_with("data: [DONE]\n\n");
        assert!(status == 200 && is_whole, "{body}");
    }
    assert_eq!(service.request("GET /api/chat/customer-1", "eve", &Value::Null).await?.0, 403);
    assert_eq!(service.say("customer-1\u{a0}", "x", "Hi").await?.0, 403);
    service.stop().await
}
