//! Secrets that pass through the whole client, with every crate logging at trace level.

use std::convert::Infallible;
use std::fmt::{Debug, Write};
use std::fs;
use std::os::unix::fs::PermissionsExt;

use ade_e2e::{Agent, Backends, Lab, Scenario, suite};
use ade_sdk::{Headers, McpServer, McpServers, Permissions, Tool, ToolContext};
use anyhow::Result;
use futures_util::{StreamExt, TryStreamExt};
use serde_json::json;

use super::{expect, files_in, launcher};
use crate::support::{at_once, say};

const GIVEN: &str = "given-header-secret";
const SUPPLIED: &str = "supplied-header-secret";
const STDIO: &str = "stdio-env-secret";
const KEY: &str = "provider-key-secret";

pub(super) fn scenarios() -> Vec<Scenario> {
    vec![Scenario::new(Backends::ALL.only(&[Agent::Claude]), no_secret_is_ever_shown).trace()]
}

#[derive(serde::Deserialize, ade_sdk::schemars::JsonSchema)]
#[schemars(crate = "ade_sdk::schemars")]
struct Nothing {}

async fn no_secret_is_ever_shown(lab: Lab) -> Result<()> {
    let mut shown = String::new();
    let mut show = |value: &dyn Debug| writeln!(shown, "{value:?}").unwrap();
    let mut builder = (lab.builder().env("SOME_API_KEY", KEY).auto_restart(at_once()))
        .mcp_headers(async |_, _| Headers::from([("X-Token".into(), SUPPLIED.into())]));
    // A careless launcher prints the host token, and keeps a copy for this test.
    let tokens = lab.dir().join("tokens");
    let careless = format!("echo $ADE_EMBEDDED_HOST_TOKEN | tee -a '{}' >&2", tokens.display());
    if !lab.backend().is_real() {
        builder = builder.runtime(launcher(&lab, "careless", &careless)?);
    }
    let url = format!("{}/mcp", lab.model().url());
    let given = McpServer::http(&url).header("Authorization", GIVEN);
    let local = McpServer::stdio("/bin/true").env("TOKEN", STDIO);
    let tool = async |_: Nothing, _: ToolContext| Ok::<_, Infallible>("noon");
    let options = (lab.options().permissions(Permissions::AlwaysAllow))
        .mcp_server("given", given.clone())
        .mcp_server("supplied", McpServer::http(&url))
        .mcp_server("local", local.clone())
        .tool(Tool::new("time", "Tells the time", tool));
    show(&(&builder, &options));

    let ade = builder.start().await?;
    let thread = ade.threads().open("a", options.clone()).await?;
    let (all, mut events, live) = (ade.events(), ade.events(), thread.events());
    assert!(say(&thread, "{{tool host time {}}}").await?.contains("noon"));
    let bad = McpServer::http("not a url").header("Authorization", GIVEN);
    let refused = ade.threads().open("b", lab.options().mcp_server("bad", bad)).await;
    show(&format!("{:#}", anyhow::Error::from(refused.unwrap_err())));
    // A reopen logs the options that it ignores, and an old runtime refuses the update.
    ade.threads().open("a", options.mcp_server("extra", given.clone())).await?;
    let servers =
        McpServers::from([("given".into(), given.into()), ("local".into(), local.into())]);
    show(&thread.update_mcp_servers(servers).await);
    show(&(&ade, &thread, thread.capabilities(), json!(thread.summary().await?)));
    show(&(json!(ade.threads().list().await?), json!(ade.threads().get("a").await?)));
    let export: Vec<_> = ade.threads().export("a").await?.try_collect().await?;
    show(&json!(export));

    let mut secrets = vec![GIVEN.to_owned(), SUPPLIED.into(), STDIO.into(), KEY.into()];
    if lab.backend().is_real() {
        let env = fs::read_to_string(format!("/proc/{}/environ", lab.runtime_process()?.pid))?;
        let token = env.split('\0').find_map(|var| var.strip_prefix("ADE_EMBEDDED_HOST_TOKEN="));
        secrets.push(token.unwrap().into());
    } else {
        let create = lab.control().await?.calls_of("create").await?[0].to_string();
        assert!([GIVEN, SUPPLIED, STDIO].iter().all(|secret| create.contains(secret)));
        lab.runtime_process()?.kill();
        expect(&mut events, &["closed", "was ended by SIGKILL", "restart 1 ok"]).await;
        secrets.extend(fs::read_to_string(tokens)?.lines().map(Into::into));
        assert!(secrets.len() == 6 && suite::log().contains("[redacted]"));
    }
    show(&json!(ade.doctor().await?));
    ade.dispose().await?;
    show(&(json!(all.collect::<Vec<_>>().await), json!(live.collect::<Vec<_>>().await)));

    let access = lab.home().join("thread-tools.json");
    assert_eq!(fs::metadata(&access)?.permissions().mode() & 0o777, 0o600);
    let granted = fs::read_to_string(&access)?;
    secrets.push(granted.split('"').max_by_key(|word| word.len()).unwrap().into());
    let log = suite::log();
    assert!(log.contains(" TRACE "));
    // The rest of the home is the runtime's, which does store headers.
    let mut ours = files_in(&lab.home().join("thread-usage"));
    ours.extend(["threads.json", "thread-tools.json"].map(|name| lab.home().join(name)));
    for (n, secret) in secrets.iter().enumerate() {
        assert!(!log.contains(secret), "secret {n} is in the log");
        assert!(!shown.contains(secret), "secret {n} is shown in {shown}");
        for file in &ours {
            let belongs = match file.file_name().unwrap().to_str().unwrap() {
                "threads.json" => secret == STDIO,
                "thread-tools.json" => n + 1 == secrets.len(),
                _ => false,
            };
            assert_eq!(fs::read_to_string(file)?.contains(secret), belongs, "{n} in {file:?}");
        }
    }
    Ok(())
}
