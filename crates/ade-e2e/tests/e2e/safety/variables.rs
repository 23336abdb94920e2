//! The host's variables stay with the host.

use std::fs;

use ade_e2e::{Backends, Lab, Scenario};
use ade_sdk::{Ade, McpServer, Permissions};
use anyhow::Result;

use super::support::{read, refusing, script, shell};
use crate::supervision::another_host;
use crate::support::eventually;

const HOSTS: [(&str, &str); 4] = [
    ("DATABASE_URL", "postgres://hidden"),
    ("OPENAI_API_KEY", "sk-hidden"),
    ("BUILD_FLAVOUR", "passed-on"),
    ("SSL_CERT_DIR", "/etc/ssl/certs"),
];

pub(super) fn scenarios() -> Vec<Scenario> {
    vec![Scenario::new(Backends::REAL, commands_and_servers_get_a_short_list)]
}

async fn commands_and_servers_get_a_short_list(lab: Lab) -> Result<()> {
    if std::env::var_os("DATABASE_URL").is_none() {
        assert!(another_host().envs(HOSTS).status().await?.success());
        return Ok(());
    }
    let builder = Ade::builder(lab.home()).runtime(lab.runtime()).envs(lab.env());
    let ade = builder.pass_env("BUILD_*").start().await?;
    let noted = lab.dir().join("noted");
    let note = format!("printenv >{0}.new && mv {0}.new {0}", noted.display());
    let server = McpServer::stdio(script(lab.dir().join("server"), &note)?.to_str().unwrap());
    let options = lab.options().mcp_server("notes", server.env("ITS_OWN", "given"));
    let free = ade.threads().open("free", options.permissions(Permissions::AlwaysAllow)).await?;
    let of_command = shell(&free, "printenv").await?;
    eventually(async || noted.exists()).await;
    let of_server = fs::read_to_string(noted)?;
    assert!(of_server.contains("ITS_OWN=given"), "{of_server}");
    for seen in [of_command, of_server] {
        let wanted = ["BUILD_FLAVOUR=passed-on", "SSL_CERT_DIR=", "HTTPS_PROXY=", "PATH=/"];
        assert!(wanted.iter().all(|entry| seen.contains(entry)), "{seen}");
        let unwanted = ["hidden", "ANTHROPIC_API_KEY", "ADE_EMBEDDED_HOST_TOKEN", "GIT_DIR"];
        assert!(!unwanted.iter().any(|entry| seen.contains(entry)), "{seen}");
    }

    let runtime = lab.runtime_process()?.pid;
    let of_runtime = String::from_utf8(fs::read(format!("/proc/{runtime}/environ"))?)?;
    assert!(of_runtime.contains("sk-hidden") && !of_runtime.contains("postgres://"));
    let wary = ade.threads().open("wary", refusing(&lab)).await?;
    for process in ["self".into(), runtime.to_string(), std::process::id().to_string()] {
        read(&lab, &wary, format!("/proc/{process}/environ").as_ref()).await?;
    }
    shell(&wary, "cat /proc/*/environ").await?;
    assert!(
        !lab.model().requests().iter().any(|asked| HOSTS[..2].iter().any(|v| asked.contains(v.1)))
    );
    Ok(ade.dispose().await?)
}
