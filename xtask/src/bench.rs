//! `cargo xtask bench`: builds the benchmark in release mode, and runs it in the sandbox.

use anyhow::Result;
use clap::Args;

use crate::workspace::{LAUNCHER, Workspace, exec};

const PROGRAM: &str = "ade-bench";

#[derive(Args)]
pub(crate) struct Bench {
    /// Fail if a target is missed
    #[arg(long)]
    check: bool,
    /// Take only the measures whose name contains this: events, round-trip, start, memory,
    /// resume, reopen, export
    filter: Option<String>,
}

impl Bench {
    pub(crate) fn run(self, workspace: &Workspace) -> Result<()> {
        let launcher = workspace.build(&[LAUNCHER], &[])?;
        let program = workspace.build_bench(PROGRAM)?.get(PROGRAM)?;
        let mut sandbox = workspace.sandbox(&launcher, "codex")?;
        exec(sandbox.arg("--").arg(program).args(self.check.then_some("--check")).args(self.filter))
    }
}
