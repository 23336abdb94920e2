//! The client's hold on its runtime: starting, sharing, restarting, inspecting and ending it.

mod catalog;
mod doctor;
mod download;
mod ending;
mod freezing;
mod host;
mod restarts;
mod secrets;
mod sharing;
mod starting;
mod wire;

use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::{env, fs};

use ade_e2e::{Lab, Scenario};
use ade_sdk::{Ade, AdeBuilder, ClientEvent, Error, ErrorCode, Subscription};
use anyhow::Result;
use tokio::process::Command;

pub(crate) fn scenarios() -> Vec<Scenario> {
    let topics = [
        freezing::scenarios(),
        doctor::scenarios(),
        restarts::scenarios(),
        ending::scenarios(),
        wire::scenarios(),
        catalog::scenarios(),
        download::scenarios(),
        host::scenarios(),
        secrets::scenarios(),
        sharing::scenarios(),
        starting::scenarios(),
    ];
    topics.into_iter().flatten().collect()
}

/// The lab's builder, on another home.
fn builder_at(lab: &Lab, home: impl Into<PathBuf>) -> AdeBuilder {
    Ade::builder(home).runtime(lab.runtime()).env_clear().envs(lab.env())
}

/// A builder that has to search for a runtime, and may fetch none.
fn searching(lab: &Lab) -> AdeBuilder {
    let builder = Ade::builder(lab.home()).env_clear().envs(lab.env());
    builder.search_from(lab.dir()).allow_download(false)
}

/// Writes a shell script that runs `prelude` and then becomes the lab's runtime.
fn launcher(lab: &Lab, path: &str, prelude: &str) -> Result<PathBuf> {
    let path = lab.dir().join(path);
    fs::create_dir_all(path.parent().unwrap())?;
    fs::write(&path, format!("#!/bin/sh\n{prelude}\nexec '{}' \"$@\"\n", lab.runtime().display()))?;
    fs::set_permissions(&path, fs::Permissions::from_mode(0o755))?;
    Ok(path)
}

/// The runtime's name for this machine.
pub(crate) fn target() -> String {
    let arch = env::consts::ARCH.replace("x86_64", "x64").replace("aarch64", "arm64");
    format!("{}-{arch}", env::consts::OS.replace("macos", "darwin"))
}

/// Runs this scenario again in another process, which can be given variables of its own.
pub(crate) fn another_host() -> Command {
    let mut host = Command::new(env::current_exe().unwrap());
    host.args(env::args_os().skip(1)).kill_on_drop(true);
    host
}

fn files_in(dir: &Path) -> Vec<PathBuf> {
    let paths = fs::read_dir(dir).unwrap().map(|entry| entry.unwrap().path());
    paths.flat_map(|path| if path.is_dir() { files_in(&path) } else { vec![path] }).collect()
}

/// The next event as a few words, such as `restart 2 failed`.
async fn next_word(events: &mut Subscription<ClientEvent>) -> Option<String> {
    Some(match events.next().await? {
        ClientEvent::Exit(exit) => exit.to_string(),
        ClientEvent::Transport { state, .. } => format!("{state:?}").to_lowercase(),
        ClientEvent::Restart { attempt, ok, is_final, .. } => match (ok, is_final) {
            (true, true) => format!("restart {attempt} ok"),
            (false, false) => format!("restart {attempt} failed"),
            (false, true) => format!("gave up after {attempt}"),
            (true, false) => panic!("a restart that succeeds is final"),
        },
        other => format!("{other:?}"),
    })
}

async fn expect(events: &mut Subscription<ClientEvent>, expected: &[&str]) {
    for word in expected {
        assert_eq!(next_word(events).await.as_deref(), Some(*word), "of {expected:?}");
    }
}

#[track_caller]
fn fails<T>(outcome: ade_sdk::Result<T>, code: ErrorCode, words: &[&str]) -> Error {
    let Err(error) = outcome else { panic!("it succeeded, and should have given {code}") };
    assert_eq!(error.code(), code, "{error}");
    for word in words {
        assert!(error.to_string().contains(word), "{word:?} is not in: {error}");
    }
    error
}
