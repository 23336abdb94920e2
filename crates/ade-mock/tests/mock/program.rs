//! The mock as a child process.

use std::path::PathBuf;
use std::process::Stdio;
use std::time::Duration;

use ade_mock::{Control, Script};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::json;
use tempfile::TempDir;
use tokio::process::{Child, Command};

use crate::raw::{Raw, soon};

const PROGRAM: &str = env!("CARGO_BIN_EXE_ade-mock");

struct Site(TempDir);

impl Site {
    fn new(script: &Script) -> Self {
        let site = Self(tempfile::tempdir().unwrap());
        script.save(site.path("script.json")).unwrap();
        site
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn command(&self) -> Command {
        let mut command = Command::new(PROGRAM);
        command
            .args(["runtime", "run", "--socket"])
            .arg(self.path("socket"))
            .args(["--profile", "embedded"]);
        command.env("ADE_HOME", self.path("home")).env(Script::VARIABLE, self.path("script.json"));
        command.env("ADE_EMBEDDED_PARENT_PID", std::process::id().to_string()).kill_on_drop(true);
        command
    }

    async fn join(&self, session: &str) -> Raw {
        soon(async {
            while Raw::connect(&self.path("socket")).await.is_err() {
                tokio::time::sleep(Duration::from_millis(5)).await;
            }
        })
        .await;
        Raw::join(&self.path("socket"), session).await
    }
}

fn signal(pid: u32, signal: Signal) {
    kill_process(Pid::from_raw(pid as i32).unwrap(), signal).unwrap();
}

async fn exit_code(child: &mut Child) -> Option<i32> {
    soon(child.wait()).await.unwrap().code()
}

#[tokio::test]
async fn the_name_of_the_program_picks_the_profile() {
    for (name, version) in
        [("ade-mock-1.2.77", "ade 1.2.77\n"), ("ade-mock-current", "ade 1.2.123\n")]
    {
        let output = Command::new(PROGRAM).arg0(name).arg("--version").output().await.unwrap();
        assert_eq!(String::from_utf8_lossy(&output.stdout), version);
    }
}

#[tokio::test]
async fn sigterm_loses_the_write_buffer_but_not_the_session() {
    let site = Site::new(&Script::new().never_flush());
    let mut child = site.command().spawn().unwrap();
    let mut raw = site.join("").await;
    raw.create("codex", json!({})).await;
    raw.ask("PLUM").await;
    signal(child.id().unwrap(), Signal::TERM);
    assert_eq!(exit_code(&mut child).await, Some(0));
    assert!(!site.path("socket").exists());

    let _successor = site.command().spawn().unwrap();
    let mut raw = site.join(&raw.session).await;
    assert_eq!(raw.act("getEventHistory", json!({})).await["events"], json!([]));
    assert_eq!(raw.ask("{{recall}}").await, "Earlier: PLUM");
}

#[tokio::test]
async fn a_control_outlives_a_crash_and_finds_the_successor() {
    let site = Site::new(&Script::new());
    let mut child = site.command().stderr(Stdio::null()).spawn().unwrap();
    site.join("").await;
    let control = Control::connect(site.path("socket")).await.unwrap();
    control.crash().await.unwrap();
    assert_eq!(exit_code(&mut child).await, Some(1));
    let successor = site.command().spawn().unwrap();
    site.join("").await;
    assert_eq!(Some(control.process().await.unwrap().pid), successor.id());
}

#[tokio::test]
async fn it_exits_when_its_parent_dies() {
    let site = Site::new(&Script::new());
    let mut parent = Command::new("sleep").arg("600").kill_on_drop(true).spawn().unwrap();
    let mut child = site
        .command()
        .env("ADE_EMBEDDED_PARENT_PID", parent.id().unwrap().to_string())
        .spawn()
        .unwrap();
    site.join("").await;
    parent.kill().await.unwrap();
    assert_eq!(exit_code(&mut child).await, Some(0));
}

#[tokio::test]
async fn a_stubborn_mock_outlives_sigterm_and_has_a_child_in_another_group() {
    let site = Site::new(&Script::new().stubborn());
    let child = site.command().spawn().unwrap();
    let mut raw = site.join("").await;
    let control = Control::connect(site.path("socket")).await.unwrap();
    let grandchild = control.process().await.unwrap().grandchild.unwrap();
    let pid = Pid::from_raw(grandchild as i32);
    let group = rustix::process::getpgid(pid).ok();
    signal(grandchild, Signal::KILL);
    assert_eq!(group, pid);
    signal(child.id().unwrap(), Signal::TERM);
    raw.create("codex", json!({})).await;
    assert_eq!(raw.ask("{{say alive}}").await, "alive");
}

#[tokio::test]
async fn a_start_can_be_noisy_and_fail() {
    let site = Site::new(&Script::new().noise_at_start(100_000).exit_at_start(3, "No licence."));
    let output = soon(site.command().output()).await.unwrap();
    assert_eq!((output.status.code(), output.stdout.len()), (Some(3), 100_000));
    assert!(output.stderr.ends_with(b"No licence.\n"));
}

#[tokio::test]
async fn a_bad_script_is_named_in_the_error() {
    let site = Site::new(&Script::new());
    std::fs::write(site.path("script.json"), "\u{feff}{\r\n\"rulez\": []}\r\n").unwrap();
    let output = soon(site.command().output()).await.unwrap();
    let error = String::from_utf8_lossy(&output.stderr);
    assert!(
        !output.status.success() && error.contains("script.json") && error.contains("rulez"),
        "{error}"
    );
}
