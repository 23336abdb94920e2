//! Runs a command where it cannot see the caller's variables, logins, coding tools or network.
//!
//! It guards against accidents, not against a hostile program.

#[cfg(target_os = "linux")]
mod bridge;
#[cfg(target_os = "linux")]
mod namespaces;
#[cfg(target_os = "linux")]
mod root;

#[cfg(not(target_os = "linux"))]
mod namespaces {
    use super::*;

    pub(super) fn resume() -> Option<Result<ExitCode>> {
        None
    }

    pub(super) fn probe(_: &Plan) -> Result<()> {
        anyhow::bail!("this system has no namespaces")
    }

    pub(super) fn run(plan: &Plan, _: Option<TcpListener>) -> Result<ExitCode> {
        probe(plan).map(|()| ExitCode::FAILURE)
    }
}

use std::ffi::OsString;
use std::net::{Ipv4Addr, TcpListener};
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode, ExitStatus};
use std::{env, fs};

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

use crate::site;

/// The sandbox's settings.
#[derive(Debug)]
pub struct Sandbox {
    checkout: PathBuf,
    target: PathBuf,
    writable: Vec<PathBuf>,
    port: Option<u16>,
}

/// Everything the processes that build the sandbox need to know.
#[derive(Clone, Debug, Serialize, Deserialize)]
struct Plan {
    /// Empty to build the sandbox and run nothing.
    command: Vec<String>,
    env: Vec<(String, String)>,
    directory: PathBuf,
    readable: Vec<PathBuf>,
    writable: Vec<PathBuf>,
    /// A short, private folder with the same path inside and out.
    scratch: PathBuf,
    port: Option<u16>,
}

impl Sandbox {
    /// A sandbox that can read the checkout and the target directory, and write to `target/lab/out`.
    pub fn new(checkout: impl Into<PathBuf>, target: impl Into<PathBuf>) -> Self {
        Self { checkout: checkout.into(), target: target.into(), writable: Vec::new(), port: None }
    }

    /// Lets the command write to this folder too.
    pub fn writable(mut self, folder: impl Into<PathBuf>) -> Self {
        self.writable.push(folder.into());
        self
    }

    /// Makes this loopback port inside reachable under the same number outside; 0 picks a free one.
    pub fn publish(mut self, port: u16) -> Self {
        self.port = Some(port);
        self
    }

    /// Must come first in the `main` of a program that calls [`run`](Self::run), which starts that
    /// program again to build the sandbox. In those copies it returns what to exit with.
    pub fn resume() -> Option<Result<ExitCode>> {
        namespaces::resume()
    }

    /// Runs the command in the checkout and returns its exit code.
    ///
    /// Where namespaces are not allowed it warns, and only clears the environment.
    ///
    /// # Errors
    ///
    /// If the command cannot start, or namespaces are not allowed and `LAB_STRICT` is `1`.
    pub fn run(&self, command: &[String]) -> Result<ExitCode> {
        ensure!(!command.is_empty(), "there is no command to run");
        let scratch = tempfile::Builder::new().prefix("lab").tempdir()?;
        let listener = self.port.map(|port| {
            TcpListener::bind((Ipv4Addr::LOCALHOST, port))
                .with_context(|| format!("could not listen on port {port}; choose another"))
        });
        let listener = listener.transpose()?;
        let port = listener.as_ref().map(TcpListener::local_addr).transpose()?.map(|at| at.port());
        let plan = self.plan(command, scratch.path(), port)?;

        leave_ctrl_c_to_child()?;
        let Err(reason) = namespaces::probe(&plan) else {
            return namespaces::run(&plan, listener);
        };
        ensure!(
            !site::strict(),
            "{} is set and the sandbox is not whole: {reason:#}",
            site::STRICT
        );
        eprintln!(
            "\nWARNING: NO NAMESPACES ({reason:#}).\n\
             WARNING: Running with a cleared environment, a throw-away HOME and dead-end proxies\n\
             WARNING: only. The runtime can see the network and the tools installed system-wide.\n"
        );
        drop(listener);
        Ok(exit_code(plan.spawn(&plan.scratch)?.wait()?))
    }

    fn plan(&self, command: &[String], scratch: &Path, port: Option<u16>) -> Result<Plan> {
        let resolved = |path: &Path| {
            fs::create_dir_all(path)
                .and_then(|()| path.canonicalize())
                .with_context(|| format!("could not use {}", path.display()))
        };
        let (checkout, target) = (resolved(&self.checkout)?, resolved(&self.target)?);
        let scratch = scratch.canonicalize()?;
        let mut readable = vec![checkout.clone(), target.clone()];
        let mut writable = vec![resolved(&site::out(&target))?, scratch.clone()];
        for folder in &self.writable {
            writable.push(resolved(folder)?);
        }

        let mut env = vec![
            ("PATH", format!("{}/debug:/usr/bin:/bin", text(&target)?)),
            ("LANG", "C.UTF-8".into()),
            (site::TARGET, text(&target)?),
        ];
        let harmless = ["TERM", "NO_COLOR", "RUST_BACKTRACE", "RUST_LOG", site::STRICT];
        env.extend(harmless.into_iter().filter_map(|name| Some((name, env::var(name).ok()?))));
        env.extend(port.map(|port| (site::PORT, port.to_string())));
        if let Some(chromium) = chromium() {
            env.push((site::CHROMIUM, text(&chromium)?));
            // A browser that is not the distribution's keeps its libraries beside itself.
            readable.extend(chromium.parent().filter(|dir| !dir.ends_with("bin")).map(Into::into));
            readable.extend((!chromium.starts_with("/usr/bin")).then_some(chromium));
        }
        let env = env.into_iter().map(|(name, value)| (name.into(), value)).collect();
        let command = command.to_vec();
        Ok(Plan { command, env, directory: checkout, readable, writable, scratch, port })
    }
}

impl Plan {
    fn spawn(&self, home: &Path) -> Result<std::process::Child> {
        let (program, args) = self.command.split_first().context("there is no command to run")?;
        Command::new(program)
            .args(args)
            .current_dir(&self.directory)
            .env_clear()
            .envs(self.env.iter().map(|(name, value)| (name, value)))
            .envs([("HOME", home), (site::HOME, home)])
            .spawn()
            .with_context(|| format!("could not start `{program}` in the sandbox"))
    }
}

fn chromium() -> Option<PathBuf> {
    let path = env::var_os("PATH")?;
    ["chromium", "chromium-browser", "google-chrome"]
        .into_iter()
        .flat_map(|name| env::split_paths(&path).map(move |dir| dir.join(name)))
        .find_map(|candidate| candidate.canonicalize().ok())
}

fn text(path: &Path) -> Result<String> {
    let text = OsString::from(path).into_string().ok();
    text.with_context(|| format!("{} is not UTF-8", path.display()))
}

/// The code with which to pass on how a child ended.
pub fn exit_code(status: ExitStatus) -> ExitCode {
    #[cfg(unix)]
    if let Some(signal) = std::os::unix::process::ExitStatusExt::signal(&status) {
        return ExitCode::from(128 + signal as u8);
    }
    status.code().and_then(|code| u8::try_from(code).ok()).map_or(ExitCode::FAILURE, ExitCode::from)
}

/// Keeps this process alive through Ctrl-C, so that its child decides what that means.
///
/// # Errors
///
/// If the handler cannot be installed.
pub fn leave_ctrl_c_to_child() -> Result<()> {
    // A handler and not `SIG_IGN`, which the child would inherit.
    signal_hook::flag::register(signal_hook::consts::SIGINT, Default::default())?;
    Ok(())
}
