//! `ade-chat serve`: its guards, and its page in a headless Chromium.

mod browser;
mod chat;
mod clicks;
mod coding;
mod consent;
mod guards;
mod keyboard;
mod list;
mod messages;
mod outages;
mod prose;

use std::process::Stdio;

use ade_e2e::{Agent, Backends, Lab, Scenario};
use anyhow::{Context, Result, ensure};
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::{Child, Command};

use crate::support::signal;

pub(crate) fn scenarios() -> Vec<Scenario> {
    let (codex, claude) = (&[Agent::Codex], &[Agent::Claude]);
    let both = &[Agent::Codex, Agent::Claude];
    vec![
        Scenario::new(Backends::CURRENT.only(codex), guards::only_the_page_gets_in),
        Scenario::new(Backends::CURRENT.only(codex), guards::the_demo_serves_its_tour),
        Scenario::new(Backends::CURRENT.only(codex), chat::a_whole_conversation),
        Scenario::new(Backends::REAL.only(codex), chat::a_whole_conversation),
        Scenario::new(Backends::CURRENT.only(claude), chat::a_long_thread_on_a_phone),
        Scenario::new(Backends::CURRENT.only(codex), consent::a_card_lets_anothers_tool_run),
        Scenario::new(Backends::CURRENT.only(both), outages::outages_show_and_lose_nothing),
        Scenario::new(Backends::REAL.only(both), coding::a_coding_answer),
        Scenario::new(Backends::CURRENT.only(claude), keyboard::the_keyboard_alone_will_do),
        Scenario::new(Backends::CURRENT.only(claude), list::a_second_tab_keeps_up),
        Scenario::new(Backends::CURRENT.only(claude), clicks::a_click_outlasts_a_redraw),
        Scenario::new(Backends::REAL.only(codex), list::a_restart_changes_no_time),
        Scenario::new(Backends::CURRENT.only(claude), messages::files_and_reloads),
        Scenario::new(Backends::CURRENT.only(claude), prose::a_reply_is_styled_as_it_grows),
    ]
}

/// A running `ade-chat serve`.
struct Server {
    process: Child,
    port: u16,
    token: String,
}

impl Server {
    async fn start(lab: &Lab, port: u16) -> Result<Self> {
        Self::run(&mut lab.serve(port)?, 0).await
    }

    /// Reads the address, which comes after `preamble` lines.
    async fn run(command: &mut Command, preamble: usize) -> Result<Self> {
        let mut process = command.stdout(Stdio::piped()).kill_on_drop(true).spawn()?;
        let mut lines = BufReader::new(process.stdout.as_mut().unwrap()).lines();
        for _ in 0..preamble {
            lines.next_line().await?;
        }
        let line = lines.next_line().await?.context("it printed no address")?;
        let parts = line.strip_prefix("http://127.0.0.1:").and_then(|it| it.split_once("/?token="));
        let (port, token) = parts.with_context(|| format!("this is no address: {line}"))?;
        Ok(Self { process, port: port.parse()?, token: token.into() })
    }

    fn address(&self) -> String {
        format!("http://127.0.0.1:{}/?token={}", self.port, self.token)
    }

    async fn stop(mut self) -> Result<()> {
        signal("TERM", &self.process.id().context("it has ended already")?.to_string()).await?;
        let status = self.process.wait().await?;
        ensure!(status.code().is_some(), "it did not end by itself ({status})");
        Ok(())
    }
}
