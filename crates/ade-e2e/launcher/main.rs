//! The lab's launcher. `cargo xtask` builds and calls it.
#![allow(clippy::print_stderr, clippy::print_stdout)]

mod burst;
mod by_hand;
mod record;

use std::path::PathBuf;
use std::process::ExitCode;

use ade_e2e::install::{Cache, Package};
use ade_e2e::{Agent, Backend, Sandbox};
use anyhow::Result;
use clap::{Parser, ValueEnum};

/// Installs the real runtime, and runs programs in the sandbox.
#[derive(Parser)]
enum Task {
    /// Runs a command in the sandbox.
    Sandbox {
        #[arg(long)]
        checkout: PathBuf,
        #[arg(long)]
        target: PathBuf,
        /// What to install first.
        #[arg(long)]
        install: Install,
        /// A further folder that the command may write to.
        #[arg(long)]
        writable: Vec<PathBuf>,
        /// A loopback port that is to be reachable from outside; 0 picks one.
        #[arg(long)]
        publish: Option<u16>,
        #[arg(last = true, required = true)]
        command: Vec<String>,
    },
    /// Inside the sandbox: runs a command with a lab's variables, while its model is up.
    ByHand {
        backend: Backend,
        #[arg(last = true, required = true)]
        command: Vec<String>,
    },
    /// Inside the sandbox: measures the example service under two bursts of customers.
    Burst { small: usize, large: usize },
    /// Inside the sandbox: records the fixtures into a folder.
    Record { folder: PathBuf, filter: String },
}

#[derive(Clone, Copy, ValueEnum)]
enum Install {
    Nothing,
    /// The runtime and Codex.
    Codex,
    /// The runtime, all three providers, and the AI SDK.
    All,
}

fn main() -> ExitCode {
    let outcome = Sandbox::resume().unwrap_or_else(|| run(Task::parse()));
    outcome.unwrap_or_else(|error| {
        eprintln!("{error:#}");
        ExitCode::FAILURE
    })
}

fn run(task: Task) -> Result<ExitCode> {
    match task {
        Task::Sandbox { checkout, target, install, writable, publish, command } => {
            Cache::new(&target).install(&match install {
                Install::Nothing => Vec::new(),
                Install::Codex => Package::runtime_with(&[Agent::Codex]),
                Install::All => [Package::runtime_with(&Agent::ALL), vec![Package::AiSdk]].concat(),
            })?;
            let sandbox =
                writable.into_iter().fold(Sandbox::new(checkout, target), Sandbox::writable);
            publish.into_iter().fold(sandbox, Sandbox::publish).run(&command)
        }
        Task::ByHand { backend, command } => by_hand::run(backend, &command),
        Task::Burst { small, large } => burst::run(small, large),
        Task::Record { folder, filter } => {
            record::run(&folder, &filter).map(|()| ExitCode::SUCCESS)
        }
    }
}
