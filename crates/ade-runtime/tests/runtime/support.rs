use std::io::{BufRead, BufReader};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{ChildStderr, Command, Stdio};
use std::time::{Duration, Instant};
use std::{env, fs, thread};

use ade_paths::Home;
use ade_runtime::{Acquired, Binary, Child, Environment, Resolver, Stream, acquire};
use rustix::process::{Pid, Signal};
use sysinfo::{ProcessRefreshKind, ProcessStatus, ProcessesToUpdate, System};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt};

use crate::roles;

/// Only reached when a test is about to fail.
const PATIENCE: Duration = Duration::from_secs(50);

/// A throw-away directory with a home in it.
pub(crate) struct Lab {
    pub(crate) home: Home,
    dir: PathBuf,
    _guard: tempfile::TempDir,
}

impl Lab {
    pub(crate) fn new() -> Self {
        // Not the user's temporary directory, which may be too long for a socket.
        let guard = tempfile::tempdir_in("/tmp").unwrap();
        let dir = guard.path().canonicalize().unwrap();
        Self { home: Home::new(dir.join("home")).unwrap(), dir, _guard: guard }
    }

    pub(crate) fn at(&self, path: &str) -> PathBuf {
        self.dir.join(path)
    }

    pub(crate) fn write(&self, path: &str, content: &str) -> PathBuf {
        let path = self.at(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, content).unwrap();
        path
    }

    pub(crate) fn script(&self, path: &str, body: &str) -> PathBuf {
        let path = self.write(path, &format!("#!/bin/sh\n{body}\n"));
        fs::set_permissions(&path, fs::Permissions::from_mode(0o755)).unwrap();
        path
    }

    /// A shell script that runs in this directory.
    pub(crate) async fn program(&self, body: &str) -> Binary {
        let body = format!("cd '{}'\n{body}", self.dir.display());
        let pinned = Resolver::new().runtime(self.script("ade", &body));
        pinned.resolve(&self.home, &Environment::new()).await.unwrap()
    }

    /// A stand-in runtime that runs the shell's `prelude` and then listens.
    pub(crate) async fn runtime(&self, prelude: &str) -> Binary {
        self.program(&format!("{prelude}\n{}", listen())).await
    }

    pub(crate) async fn acquire(&self, binary: &Binary) -> ade_runtime::Result<Acquired> {
        acquire(&self.home, binary, &Environment::new()).await
    }

    pub(crate) async fn spawn(&self, binary: &Binary) -> (Stream, Child) {
        let Acquired { stream, child, .. } = self.acquire(binary).await.unwrap();
        (stream, child.unwrap_or_else(|| panic!("adopted a runtime instead of starting one")))
    }

    pub(crate) fn pidfile(&self) -> PathBuf {
        self.home.as_path().join("runtime.pid")
    }

    pub(crate) fn record(&self) -> serde_json::Value {
        serde_json::from_slice(&fs::read(self.pidfile()).unwrap()).unwrap()
    }

    /// Another application on this home, with only the variables in `vars`.
    pub(crate) fn host(&self, vars: &[(&str, &str)]) -> Host {
        let mut process = Command::new(env::current_exe().unwrap())
            .args(roles::ARGUMENTS)
            .env_clear()
            .env("PLAY_HOST_OF", self.home.as_str())
            .env("HOST_RUNTIME", self.at("ade"))
            .envs(vars.iter().copied())
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();
        Host { reports: BufReader::new(process.stderr.take().unwrap()), process }
    }
}

/// The shell line that turns a script into a listening runtime.
pub(crate) fn listen() -> String {
    let (exe, arguments) = (env::current_exe().unwrap(), roles::ARGUMENTS.join(" "));
    format!("PLAY_RUNTIME_ON=\"$4\" exec '{}' {arguments}", exe.display())
}

pub(crate) struct Host {
    pub(crate) process: std::process::Child,
    reports: BufReader<ChildStderr>,
}

impl Host {
    pub(crate) fn report(&mut self) -> String {
        let mut line = String::new();
        self.reports.read_line(&mut line).unwrap();
        line.trim().to_owned()
    }

    /// The pid of the runtime that it started.
    pub(crate) fn owned_pid(&mut self) -> u32 {
        let report = self.report();
        let rest = report.strip_prefix("owns ").unwrap_or_else(|| panic!("{report}"));
        rest.split(' ').next().unwrap().parse().unwrap()
    }
}

impl Drop for Host {
    fn drop(&mut self) {
        // Waiting closes its input, which tells it to leave.
        self.process.wait().unwrap();
    }
}

pub(crate) async fn ask(stream: &mut Stream, request: &str) -> u32 {
    stream.write_all(format!("{request}\n").as_bytes()).await.unwrap();
    let mut reply = String::new();
    tokio::io::BufReader::new(stream).read_line(&mut reply).await.unwrap();
    reply.trim().parse().unwrap()
}

/// An orphan's zombie is not ours to reap, so it counts as ended.
pub(crate) fn is_running(pid: u32) -> bool {
    let (mut system, pid) = (System::new().unwrap(), sysinfo::Pid::from_u32(pid));
    let only = ProcessesToUpdate::Some(&[pid]);
    system.refresh_processes_specifics(only, true, ProcessRefreshKind::nothing());
    let ended = [ProcessStatus::Zombie, ProcessStatus::Dead];
    system.process(pid).is_some_and(|process| !ended.contains(&process.status()))
}

pub(crate) fn is_reaped(pid: u32) -> bool {
    rustix::process::test_kill_process(unix_pid(pid)) == Err(rustix::io::Errno::SRCH)
}

pub(crate) fn kill(pid: u32) {
    rustix::process::kill_process(unix_pid(pid), Signal::KILL).unwrap();
}

pub(crate) fn unix_pid(pid: u32) -> Pid {
    Pid::from_raw(pid.cast_signed()).unwrap()
}

pub(crate) fn mode(path: impl AsRef<Path>) -> u32 {
    fs::metadata(path).unwrap().permissions().mode() & 0o7777
}

/// Blocks, which also shows that the condition comes true without the async runtime's help.
pub(crate) fn wait_until(what: &str, mut condition: impl FnMut() -> bool) {
    let deadline = Instant::now() + PATIENCE;
    while !condition() {
        assert!(Instant::now() < deadline, "gave up waiting until {what}");
        thread::sleep(Duration::from_millis(5));
    }
}

pub(crate) async fn eventually(what: &str, mut condition: impl FnMut() -> bool) {
    let deadline = Instant::now() + PATIENCE;
    while !condition() {
        assert!(Instant::now() < deadline, "gave up waiting until {what}");
        tokio::time::sleep(Duration::from_millis(5)).await;
    }
}

#[track_caller]
pub(crate) fn assert_error(error: &ade_runtime::Error, code: &str, words: &[&str]) {
    let message = error.to_string();
    assert_eq!(error.code(), code, "{message}");
    for word in words {
        assert!(message.contains(word), "{word:?} is not in: {message}");
    }
}
