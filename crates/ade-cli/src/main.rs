//! `ade-chat`: durable, named agent conversations in a terminal or a script.

mod client;
mod failure;
mod serve;
mod signals;

use std::process::ExitCode;

use clap::{Parser, Subcommand};

use crate::client::Options;
use crate::failure::{Failure, Outcome};

/// Durable, named conversations with Claude, Codex, OpenCode and other agents
#[derive(Parser)]
#[command(name = "ade-chat", version)]
struct Cli {
    #[command(flatten)]
    options: Options,
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Serve a chat page on 127.0.0.1 and print its address
    Serve(serve::Args),
}

fn main() -> ExitCode {
    run(Cli::parse()).map_or_else(Failure::report, |()| ExitCode::SUCCESS)
}

fn run(Cli { options, command }: Cli) -> Outcome {
    match command {
        Command::Serve(args) => options.run(async |ade| Ok(serve::run(ade, args).await?)),
    }
}
