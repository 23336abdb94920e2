//! `ade-chat`: durable, named agent conversations in a terminal or a script.

mod accounts;
mod attach;
mod charges;
mod chat;
mod cli;
mod client;
mod describe;
mod doctor;
mod failure;
mod input;
mod keep;
mod lease;
mod log;
mod markdown;
mod models;
mod open;
mod output;
mod presence;
mod providers;
mod render;
mod send;
mod serve;
mod signals;
mod threads;
mod turn;

use std::process::ExitCode;

use ade_sdk::ThreadChange::{Archived, Deleted, Unarchived};
use ade_sdk::{Error, ErrorCode};

use crate::cli::{Cli, Command};
use crate::client::Need;
use crate::failure::{Failure, Outcome};

fn main() -> ExitCode {
    Cli::read().and_then(run).map_or_else(report, |()| ExitCode::SUCCESS)
}

fn run(Cli { options, command }: Cli) -> Outcome {
    log::install(options.verbose);
    let json = options.json;
    let change =
        |key: &str, change| options.run(async |ade| threads::change(ade, key, change, json).await);
    match command {
        Command::Send(args) => send::run(&options, args),
        Command::Chat(args) => chat::run(&options, args),
        Command::List => options.run(async |ade| threads::list(ade, json).await),
        Command::Export(it) => options.run(async |ade| threads::export(ade, &it.key).await),
        Command::History(it) => options.run(async |ade| threads::history(ade, &it.key, json).await),
        Command::Render { file } => render::run(&file, json),
        Command::Usage(it) => options.run(async |ade| threads::usage(ade, &it.key, json).await),
        Command::Budget(args) => options.run(async |ade| threads::budget(ade, args, json).await),
        Command::Fork(args) => options.run(async |ade| threads::fork(ade, args, json).await),
        Command::Archive(it) => change(&it.key, Archived),
        Command::Unarchive(it) => change(&it.key, Unarchived),
        Command::Delete(it) => change(&it.key, Deleted),
        Command::Login(args) => options.run_own(async |ade| accounts::login(ade, args, json).await),
        Command::Accounts(args) => {
            options.run_own(async |ade| accounts::run(ade, args, json).await)
        }
        Command::Models(args) => options.run_exact(async |ade| models::run(ade, args, json).await),
        Command::Doctor => options.run_exact(async |ade| doctor::run(ade, json).await),
        Command::Serve(args) => options.run_for(Need::Own, async |session| {
            // A server idles for days, so the runtime's owner must not wait for it.
            session.presence.leave();
            session.signals.race(serve::run(&session.ade, args)).await
        }),
        Command::Stop => keep::stop(&options),
        Command::Keeper => keep::run_keeper(),
        Command::Completions { shell } => output::print(&Cli::completions(shell)),
    }
}

/// Tells the user, and gives the exit code.
fn report(failure: Failure) -> ExitCode {
    match failure {
        Failure::Error(error) => {
            output::error(&error);
            ExitCode::FAILURE
        }
        Failure::Usage(message) => {
            output::error(&Error::new(ErrorCode::InvalidOption, message));
            ExitCode::from(2)
        }
        Failure::Signal(signal) => ExitCode::from(128 + signal as u8),
        Failure::ClosedPipe => ExitCode::SUCCESS,
    }
}
