//! The project's chores. They build and launch; the work is done by the binaries of `ade-e2e`.
#![allow(clippy::print_stderr, clippy::print_stdout)]

mod bench;
mod docs;
mod imports;
mod workspace;

use std::process::{Command, ExitCode};

use anyhow::{Result, ensure};
use clap::{Args, Parser};

use crate::workspace::{LAB_BINARIES, LAUNCHER, Workspace, cargo, exec, run, stdout};

/// What the name of every scenario on the real runtime contains.
const REAL: &str = "::real::";

/// The project's chores.
#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Task {
    /// Hold a conversation on the real runtime with a scripted model; no account needed
    Demo {
        /// Use the mock runtime, which needs no npm
        #[arg(long)]
        mock: bool,
        /// Serve the chat page, and print its address
        #[arg(long)]
        serve: bool,
        /// The page's port [default: any free one]
        #[arg(long, value_name = "N", requires = "serve")]
        port: Option<u16>,
    },
    /// Run every test: unit, integration, doc and end-to-end
    Test {
        /// Leave out the real runtime, and so npm
        #[arg(long)]
        mock_only: bool,
    },
    /// Run the end-to-end scenarios on the mocks and the real runtime
    TestE2e(E2e),
    /// Interleave calls and faults for a few minutes, and check that nothing is lost
    #[command(disable_help_flag = true)]
    Soak {
        #[arg(allow_hyphen_values = true)]
        options: Vec<String>,
    },
    /// Run the conversation machine against a model of the runtime, from many seeds
    #[command(disable_help_flag = true)]
    Simulate {
        #[arg(allow_hyphen_values = true)]
        options: Vec<String>,
    },
    /// Measure speed and memory against their targets, in release mode
    Bench(bench::Bench),
    /// Compare the example service's peak memory under two bursts of customers, on the real Codex
    Burst {
        #[arg(default_value_t = 20)]
        small: usize,
        #[arg(default_value_t = 200)]
        large: usize,
    },
    /// Compile the Rust blocks of the README and the manual
    CheckDocs,
    /// Fail if a crate's top-level modules import each other in a circle
    CheckImports,
    /// Build the mock runtime's profiles into target/mocks
    BuildMocks,
    /// Run a command in the sandbox, with a scripted model up and a lab's variables set
    Lab {
        /// The runtime (real, mock-1.2.77, mock-current) and provider (codex, claude, opencode)
        #[arg(long, default_value = "real::codex")]
        backend: String,
        /// Make this loopback port inside reachable from outside; 0 picks one, as $LAB_PORT
        #[arg(long, value_name = "PORT")]
        publish: Option<u16>,
        #[arg(last = true, default_value = "bash")]
        command: Vec<String>,
    },
    /// Record fixtures/ anew from the real runtime
    RecordFixtures {
        /// Record only the files whose name contains this
        #[arg(default_value = "", hide_default_value = true)]
        filter: String,
    },
}

#[derive(Args, Default)]
struct E2e {
    /// Leave out the real runtime, and so npm
    #[arg(long)]
    mock_only: bool,
    /// Build and run this suite alone
    #[arg(long, value_name = "NAME")]
    suite: Option<String>,
    /// Run the scenarios whose name contains all of these, such as `resume real::codex`
    filters: Vec<String>,
    /// Options for the test harness, such as --nocapture, --list or --test-threads 1
    #[arg(last = true)]
    harness: Vec<String>,
}

fn main() -> ExitCode {
    let task = Task::parse();
    match Workspace::find().and_then(|workspace| perform(&workspace, task)) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}

fn perform(workspace: &Workspace, task: Task) -> Result<()> {
    match task {
        Task::Demo { mock, serve, port } => {
            let mut binaries = vec![LAUNCHER, "ade-demo", "ade-mock"];
            binaries.extend(serve.then_some("ade-chat"));
            let programs = workspace.build(&binaries, &[])?;
            let mut sandbox =
                workspace.sandbox(&programs, if mock { "nothing" } else { "codex" })?;
            sandbox.args(serve.then(|| format!("--publish={}", port.unwrap_or(0))));
            sandbox.arg("--").arg(programs.get("ade-demo")?);
            exec(sandbox.args(mock.then_some("--mock")).args(serve.then_some("--serve")))
        }
        Task::Test { mock_only } => {
            workspace.test()?;
            test_e2e(workspace, &E2e { mock_only, ..E2e::default() })
        }
        Task::TestE2e(options) => test_e2e(workspace, &options),
        Task::Soak { options } => {
            let programs = workspace.build(&[LAUNCHER, "ade-soak", "ade-mock"], &[])?;
            let mut sandbox = workspace.sandbox(&programs, "all")?;
            exec(sandbox.arg("--").arg(programs.get("ade-soak")?).args(options))
        }
        Task::Simulate { options } => {
            exec(cargo().args(["run", "--release", "--package=ade-sim", "--"]).args(options))
        }
        Task::Bench(bench) => bench.run(workspace),
        Task::Burst { small, large } => {
            let programs = workspace.build(&[LAUNCHER], &[])?;
            let mut sandbox = workspace.sandbox(&programs, "codex")?;
            sandbox.arg("--").arg(programs.get(LAUNCHER)?).arg("burst");
            exec(sandbox.args([small, large].map(|customers| customers.to_string())))
        }
        Task::CheckDocs => docs::check(workspace),
        Task::CheckImports => imports::check(workspace),
        Task::BuildMocks => {
            workspace.build(&["ade-mock"], &[])?;
            workspace.mocks().iter().for_each(|mock| println!("{}", mock.display()));
            Ok(())
        }
        Task::Lab { backend, publish, command } => {
            let programs = workspace.build(&LAB_BINARIES, &[])?;
            let install = if backend.starts_with("real::") { "all" } else { "nothing" };
            let mut sandbox = workspace.sandbox(&programs, install)?;
            sandbox.args(publish.map(|port| format!("--publish={port}")));
            sandbox.arg("--").arg(programs.get(LAUNCHER)?);
            exec(sandbox.args(["by-hand", &backend, "--"]).args(command))
        }
        Task::RecordFixtures { filter } => {
            let programs = workspace.build(&[LAUNCHER], &[])?;
            let mut sandbox = workspace.sandbox(&programs, "all")?;
            sandbox.arg("--writable").arg(workspace.root.join("fixtures"));
            exec(
                sandbox
                    .arg("--")
                    .arg(programs.get(LAUNCHER)?)
                    .args(["record", "fixtures", &filter]),
            )
        }
    }
}

fn test_e2e(workspace: &Workspace, options: &E2e) -> Result<()> {
    let mut suites = workspace.suites();
    if let Some(name) = &options.suite {
        ensure!(suites.contains(name), "there is no suite {name}; choose from {suites:?}");
        suites = vec![name.clone()];
    }
    let programs = workspace.build(&LAB_BINARIES, &suites)?;
    let mut selection = options.filters.clone();
    if options.mock_only {
        selection.push(format!("--skip={REAL}"));
    }

    let (mut ran, mut failed) = (false, Vec::new());
    for suite in &suites {
        let program = programs.get(suite)?;
        let listed = stdout(Command::new(&program).args(&selection).arg("--list"))?;
        if listed.trim().is_empty() {
            continue;
        }
        ran = true;
        eprintln!("\nSuite {suite}");
        let install = if listed.contains(REAL) { "all" } else { "nothing" };
        let mut sandbox = workspace.sandbox(&programs, install)?;
        if run(sandbox.arg("--").arg(program).args(&selection).args(&options.harness)).is_err() {
            failed.push(suite);
        }
    }
    if options.mock_only {
        eprintln!("SKIPPED: every scenario on the real runtime (--mock-only)");
    }
    ensure!(ran, "no scenario's name contains all of {:?}", options.filters);
    ensure!(failed.is_empty(), "these suites failed: {failed:?}");
    Ok(())
}
