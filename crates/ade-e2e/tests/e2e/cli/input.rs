//! What `ade-chat` reads besides its command line.

use std::fs;

use ade_e2e::{Lab, Scenario};
use anyhow::Result;
use serde_json::json;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};

use super::program::{command_line, run, send, spawn};
use crate::support::{CURRENT, REAL};
use crate::threads::STDIO_SERVER;

pub(super) fn scenarios() -> Vec<Scenario> {
    vec![
        Scenario::new(CURRENT, what_is_piped_in_follows_the_text),
        #[cfg(target_os = "linux")]
        Scenario::new(CURRENT, a_slow_pipe_is_awaited_behind_a_wrapper),
        Scenario::new(CURRENT, a_server_that_is_turned_off_later_is_not_ignored),
        Scenario::new(CURRENT, a_chat_needs_no_key),
        Scenario::new(REAL, an_editors_file_of_servers_works),
    ]
}

async fn what_is_piped_in_follows_the_text(lab: Lab) -> Result<()> {
    let both = spawn(&lab, &["send", "k", "Review this"])?.feed(b"+caf\xe9").await?;
    assert_eq!(both.ok(), "You said: Review this\n\n+caf\u{fffd}");

    // A caller that leaves the input open is not waited for, unless it says so.
    let mut told = spawn(&lab, &["send", "told", "Wait", "-"])?;
    let mut silent = spawn(&lab, &["send", "k", "Alone"])?;
    silent.wait_for_output("You said: Alone").await?;
    let warning = BufReader::new(silent.child.stderr.take().unwrap()).lines().next_line().await?;
    assert!(warning.unwrap().contains("left out"));
    silent.finish().await?.ok();
    told.child.stdin.as_mut().unwrap().write_all(b"late").await?;
    assert_eq!(told.finish().await?.ok(), "You said: Wait\n\nlate");
    Ok(())
}

#[cfg(target_os = "linux")]
async fn a_slow_pipe_is_awaited_behind_a_wrapper(lab: Lab) -> Result<()> {
    // The writer speaks once the command has said what it does about the silence.
    let script = r#"{ until [ -s notes ]; do sleep 0.05; done; echo late; } |
        sh -c '"$@"; exit' wrapper "$@" send k Review 2>notes"#;
    send(&lab, "k", "Hi", &[]).await?.ok();
    let mut shell = tokio::process::Command::new("sh");
    shell.args(["-c", script, "sh"]).args(command_line(&lab)?).current_dir(lab.dir());
    let output = shell.env_clear().envs(lab.env()).output().await?;
    assert_eq!(String::from_utf8(output.stdout)?.trim_end(), "You said: Review\n\nlate");
    Ok(())
}

async fn a_server_that_is_turned_off_later_is_not_ignored(lab: Lab) -> Result<()> {
    let send_with = async |key, disabled: bool| {
        let server = json!({"url": lab.model().url(), "disabled": disabled});
        fs::write(lab.dir().join("mcp.json"), json!({"servers": {"crm": server}}).to_string())?;
        send(&lab, key, "Hi", &["--mcp-config", "mcp.json"]).await
    };
    for (key, disabled) in [("never", true), ("never", true), ("k", false)] {
        send_with(key, disabled).await?.ok();
    }
    send_with("k", true).await?.fails("invalid_option", "turned off");
    Ok(())
}

async fn a_chat_needs_no_key(lab: Lab) -> Result<()> {
    run(&lab, &["chat"]).await?.ok();
    let chat = spawn(&lab, &["chat"])?.feed("Hello").await?;
    let threads = run(&lab, &["list", "--json"]).await?.json();
    assert_eq!((chat.ok(), &threads[1]), ("You said: Hello\n", &json!(null)));
    assert!(
        chat.stderr.contains(&format!("ade-chat chat {}", threads[0]["key"].as_str().unwrap()))
    );
    Ok(())
}

async fn an_editors_file_of_servers_works(lab: Lab) -> Result<()> {
    let folder = lab.dir().join("tools");
    fs::create_dir(&folder)?;
    fs::write(folder.join("server.sh"), format!("echo \"$PORT $1\" >>started\n{STDIO_SERVER}"))?;
    let config = r#"{"servers": { // Mine
        "my.notes": {"command": "sh", "args": ["./server.sh", "${LANG}"], "env": {"PORT": 80},},
        "shy": {"command": "sh", "args": ["server.sh", "${NO:-shy}"], "cwd": "tools", "disabledTools": ["badge"]},
        "off": {"command": "sh", "args": ["./server.sh", "off"], "disabled": true},
    }}"#;
    fs::write(folder.join("mcp.json"), config)?;
    let options =
        ["--mcp-config", "tools/mcp.json", "--allow-mcp", "my.notes", "--allow-mcp", "shy"];
    let allowed = send(&lab, "k", "{{tool my_notes badge {}}}", &options).await?;
    assert!(allowed.ok().contains("<C.UTF-8>"), "{allowed:?}");
    let disabled = send(&lab, "k", "{{tool shy badge {}}}", &[]).await?;
    assert!(!disabled.ok().contains("<shy>"), "{disabled:?}");
    let started = fs::read_to_string(folder.join("started"))?;
    assert!(
        started.contains("80 C.UTF-8") && started.contains("shy") && !started.contains("off"),
        "{started}"
    );
    Ok(())
}
