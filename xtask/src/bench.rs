//! `cargo xtask bench`: builds the benchmark in release mode, and runs it in the sandbox.

use anyhow::Result;
use clap::Args;

use crate::workspace::{LAUNCHER, Workspace, exec};

#[derive(Args)]
pub(crate) struct Bench {
    /// Fail if a target is missed
    #[arg(long)]
    check: bool,
    /// Take only the measures whose name contains this: events, round-trip, start, turn, bytes,
    /// create, memory, idle-keys, resume, reopen, send, export
    filter: Option<String>,
}

impl Bench {
    pub(crate) fn run(self, workspace: &Workspace) -> Result<()> {
        let launcher = workspace.build(&[LAUNCHER], &[])?;
        let programs = workspace.build_bench()?;
        let mut sandbox = workspace.sandbox(&launcher, "all")?;
        sandbox.arg("--").arg(programs.get("ade-bench")?);
        sandbox.arg("--client").arg(programs.get("ade-bench-client")?);
        exec(sandbox.args(self.check.then_some("--check")).args(self.filter))
    }
}
