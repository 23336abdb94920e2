//! What the host's own circumstances do to a start: its variables, its paths and its platform.

use std::collections::BTreeMap;
use std::path::Path;
use std::{env, fs};

use ade_e2e::{Lab, Scenario};
use ade_sdk::{Ade, AdeBuilder, ErrorCode};
use anyhow::Result;

use super::{another_host, builder_at, fails, files_in, launcher};
use crate::support::{CURRENT, say};

pub(super) fn scenarios() -> Vec<Scenario> {
    vec![
        Scenario::new(CURRENT, only_the_hosts_sign_ins_and_basics_pass),
        Scenario::new(CURRENT, long_homes_work_unless_tmpdir_is_long_too),
        Scenario::new(CURRENT, every_child_starts_detached_from_the_console),
    ]
}

async fn only_the_hosts_sign_ins_and_basics_pass(lab: Lab) -> Result<()> {
    let passed = ["HTTPS_PROXY", "NO_PROXY", "NODE_EXTRA_CA_CERTS", "OPENAI_API_KEY"];
    let held_back =
        ["DATABASE_URL", "ADE_HOME", "ADE_CLI_PATH", "ADE_DEFAULT_ROLE", "ADE_EMBEDDED_PARENT_PID"];
    const MARK: &str = "the host's";
    if env::var_os("ADE_CLI_PATH").is_none() {
        let variables = passed.iter().chain(&held_back).map(|name| (name, MARK));
        assert!(another_host().envs(variables).status().await?.success());
        return Ok(());
    }
    let seen = async |builder: AdeBuilder| -> Result<BTreeMap<String, String>> {
        let ade = builder.start().await?;
        let env = lab.control().await?.process().await?.env;
        ade.dispose().await?;
        Ok(env)
    };
    let inherited = |env: &BTreeMap<String, String>| -> Vec<String> {
        env.iter().filter(|(_, value)| *value == MARK).map(|(name, _)| name.clone()).collect()
    };
    let builder = Ade::builder(lab.home()).runtime(lab.runtime());

    let env = seen(builder.clone()).await?;
    assert_eq!(
        inherited(&env),
        ["HTTPS_PROXY", "NODE_EXTRA_CA_CERTS", "NO_PROXY", "OPENAI_API_KEY"]
    );
    assert_eq!(Path::new(&env["ADE_HOME"]), lab.home());
    assert_eq!(env["ADE_EMBEDDED_PARENT_PID"], std::process::id().to_string());

    let env = seen(builder.clone().env_remove("OPENAI_API_KEY").env("PATH", "/opt/tools")).await?;
    assert_eq!(inherited(&env), ["HTTPS_PROXY", "NODE_EXTRA_CA_CERTS", "NO_PROXY"]);
    assert_eq!(env["PATH"], "/opt/tools");

    for pattern in ["DATABASE_URL", "DATA*", "*"] {
        assert_eq!(seen(builder.clone().pass_env(pattern)).await?["DATABASE_URL"], MARK);
    }

    let env = seen(builder.env("KEPT", "1").env_clear()).await?;
    assert!(env["KEPT"] == "1" && inherited(&env).is_empty() && !env.contains_key("PATH"));
    Ok(())
}

async fn long_homes_work_unless_tmpdir_is_long_too(lab: Lab) -> Result<()> {
    let padding = 149 - lab.dir().as_os_str().len();
    let homes = ["a".repeat(padding), "é".repeat(60)].map(|name| lab.dir().join(name));
    if env::temp_dir().as_os_str().len() >= 150 {
        for home in homes {
            fails(builder_at(&lab, home).start().await, ErrorCode::InvalidOption, &["TMPDIR"]);
        }
        return Ok(lab.builder().start().await?.dispose().await?);
    }
    for home in &homes {
        let ade = builder_at(&lab, home).start().await?;
        let thread = ade.threads().open("a", lab.options()).await?;
        assert_eq!(say(&thread, "{{say Fits}}").await?, "Fits");
        assert!(ade.doctor().await?.socket.path.as_os_str().len() <= 103);
        ade.dispose().await?;
    }
    assert!(another_host().env("TMPDIR", &homes[0]).status().await?.success());
    Ok(())
}

/// One function per crate sets the flags of every child, "no window" on Windows among them. Here its mark
/// is a session of the child's own and no input.
async fn every_child_starts_detached_from_the_console(lab: Lab) -> Result<()> {
    let notes = lab.dir().join("children");
    let note = r#"[ "$(ps -o sid= -p $$)" -eq $$ ] && [ /dev/stdin -ef /dev/null ] && echo "$1""#;
    let runtime = launcher(&lab, "noting", &format!("{note} >> '{}'", notes.display()))?;
    let ade = lab.builder().runtime(runtime).start().await?;
    ade.doctor().await?;
    assert_eq!(fs::read_to_string(notes)?, "runtime\n--version\n");

    let crates = Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap();
    let libraries = fs::read_dir(crates)?.map(|entry| entry.unwrap().path());
    let mut makers: Vec<_> = libraries
        .filter(|dir| !["ade-cli", "ade-e2e", "ade-mock"].iter().any(|name| dir.ends_with(name)))
        .flat_map(|dir| files_in(&dir.join("src")))
        .filter(|file| fs::read_to_string(file).is_ok_and(|code| code.contains("Command::new")))
        .collect();
    makers.sort();
    let expected = ["ade-confine/src/process.rs", "ade-runtime/src/process/command.rs"];
    assert_eq!(makers, expected.map(|file| crates.join(file)));
    Ok(ade.dispose().await?)
}
