//! The global options, and the client's life from start to dispose.

use std::path::PathBuf;

use ade_sdk::{Ade, AdeBuilder, Error, ErrorCode};

use crate::failure::{Failure, Outcome};
use crate::signals::Signals;

#[derive(clap::Args)]
#[command(next_help_heading = "Global options")]
pub(crate) struct Options {
    /// Where threads and the runtime's state are kept [default: ~/.ade-chat]
    #[arg(long, global = true, value_name = "DIR", env = "ADE_CHAT_HOME")]
    home: Option<PathBuf>,
    /// The runtime to run, in place of one that is found or downloaded
    #[arg(long, global = true, value_name = "BINARY|PACKAGE_DIR", env = "ADE_CHAT_RUNTIME")]
    runtime: Option<PathBuf>,
    /// Download neither the runtime nor a provider
    #[arg(long, global = true)]
    no_download: bool,
    /// Set a variable for the runtime and its providers; may be repeated
    #[arg(long, global = true, value_name = "NAME=VALUE")]
    env: Vec<String>,
    /// Print JSON, for programs
    #[arg(long, global = true)]
    pub(crate) json: bool,
}

impl Options {
    /// Runs `command` on a client, until it ends or a signal comes.
    pub(crate) fn run(&self, command: impl AsyncFnOnce(&Ade) -> Outcome) -> Outcome {
        self.run_with_signals(async |ade, signals| signals.race(command(ade)).await)
    }

    /// Runs a command that acts on signals itself. However it ends, the client is disposed.
    pub(crate) fn run_with_signals(
        &self,
        command: impl AsyncFnOnce(&Ade, &mut Signals) -> Outcome,
    ) -> Outcome {
        let builder = self.builder()?;
        let cannot_run = |cause| Error::new(ErrorCode::SpawnFailed, format!("cannot run: {cause}"));
        let tokio = tokio::runtime::Runtime::new().map_err(cannot_run)?;
        tokio.block_on(async {
            let mut signals = Signals::catch().map_err(cannot_run)?;
            let ade = signals.race(builder.start()).await?;
            let outcome = command(&ade, &mut signals).await;
            outcome.and(ade.dispose().await.map_err(Failure::from))
        })
    }

    fn builder(&self) -> Outcome<AdeBuilder> {
        let home = self.home.clone().or_else(|| Some(std::env::home_dir()?.join(".ade-chat")));
        let home = home.ok_or_else(|| Failure::invalid("there is no home folder; pass --home"))?;
        let builder = Ade::builder(home)
            .auto_restart(true)
            .allow_download(!self.no_download)
            .envs(self.env.iter().filter_map(|pair| pair.split_once('=')));
        Ok(match &self.runtime {
            Some(runtime) => builder.runtime(runtime),
            None => builder,
        })
    }
}
