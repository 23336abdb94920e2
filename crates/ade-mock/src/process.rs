//! The mock as a program, with the runtime's command line.

#![allow(clippy::print_stdout, clippy::print_stderr, reason = "this is a program's entry point")]

use std::ffi::OsString;
use std::future::pending;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode, Stdio};
use std::time::Duration;
use std::{env, io};

use crate::engine::{self, Ending, Host, Server};
use crate::{Profile, Script};

const USAGE: &str = "usage: ade-mock runtime run --socket PATH --profile embedded | --version";
const WATCHDOG_PERIOD: Duration = Duration::from_millis(250);
const LINGER: Duration = Duration::from_secs(300);

/// Runs the `ade-mock` program, for a crate that wants it as a binary of its own.
///
/// It reads the command line, `ADE_HOME`, `ADE_EMBEDDED_PARENT_PID` and [`Script::VARIABLE`],
/// prints, and handles signals. Call it from `main`, outside any async runtime:
///
/// ```no_run
/// fn main() -> std::process::ExitCode {
///     ade_mock::run()
/// }
/// ```
pub fn run() -> ExitCode {
    match dispatch(&env::args_os().skip(1).collect::<Vec<_>>()) {
        Ok(Ending::Orderly) => ExitCode::SUCCESS,
        Ok(Ending::Crash { code, reason }) => {
            eprintln!("{reason}");
            code.into()
        }
        Err(error) => {
            eprintln!("ade-mock: {error}");
            ExitCode::FAILURE
        }
    }
}

fn dispatch(args: &[OsString]) -> io::Result<Ending> {
    let words: Vec<_> = args.iter().map(|arg| arg.to_str().unwrap_or_default()).collect();
    match words[..] {
        ["--version"] => {
            println!("ade {}", engine::version(&load_script()?));
            Ok(Ending::Orderly)
        }
        ["runtime", "run", "--socket", _, "--profile", "embedded"] => {
            engine::block_on(serve(args[3].as_ref()))
        }
        ["runtime", "run", "--profile", "embedded", "--socket", _] => {
            engine::block_on(serve(args[5].as_ref()))
        }
        ["linger"] => engine::block_on(async {
            let _ignored = stop_signal()?;
            tokio::time::sleep(LINGER).await;
            Ok(Ending::Orderly)
        }),
        _ => Err(io::Error::other(USAGE)),
    }
}

fn load_script() -> io::Result<Script> {
    let mut script = match env::var_os(Script::VARIABLE).map(PathBuf::from) {
        Some(path) => read_script(&path).map_err(|error| {
            io::Error::other(format!(
                "cannot read the script {}, named by {}: {error}",
                path.display(),
                Script::VARIABLE
            ))
        })?,
        None => Script::new(),
    };
    let program = PathBuf::from(env::args_os().next().unwrap_or_default());
    if program.file_name().is_some_and(|name| name.to_string_lossy().contains("1.2.77")) {
        script.profile.get_or_insert(Profile::V1_2_77);
    }
    Ok(script)
}

fn read_script(path: &Path) -> io::Result<Script> {
    Ok(serde_json::from_str(std::fs::read_to_string(path)?.trim_start_matches('\u{feff}'))?)
}

async fn serve(endpoint: &Path) -> io::Result<Ending> {
    let script = load_script()?;
    let home = env::var_os("ADE_HOME")
        .ok_or_else(|| io::Error::other("set ADE_HOME to a folder for the sessions"))?;
    engine::make_noise(script.noise_at_start)?;
    if let Some((code, reason)) = script.exit_at_start {
        return Ok(Ending::Crash { code, reason });
    }
    let (signal, stubborn) = (stop_signal()?, script.stubborn);
    let mut stop = Box::pin(async move {
        tokio::select! {
            () = signal, if !stubborn => {}
            () = parent_gone() => {}
        }
    });
    tokio::select! {
        () = tokio::time::sleep(script.start_delay) => {}
        () = &mut stop => return Ok(Ending::Orderly),
    }
    let grandchild = stubborn.then(start_grandchild).transpose()?;
    Server::bind(script, home.as_ref(), endpoint, Host::Spawned { grandchild })?.run(stop).await
}

fn start_grandchild() -> io::Result<u32> {
    let mut command = Command::new(env::current_exe()?);
    command.arg("linger").stdin(Stdio::null());
    #[cfg(unix)]
    std::os::unix::process::CommandExt::process_group(&mut command, 0);
    #[cfg(windows)]
    {
        const CREATE_NEW_PROCESS_GROUP: u32 = 0x200;
        std::os::windows::process::CommandExt::creation_flags(
            &mut command,
            CREATE_NEW_PROCESS_GROUP,
        );
    }
    Ok(command.spawn()?.id())
}

async fn parent_gone() {
    let parent = env::var("ADE_EMBEDDED_PARENT_PID").ok().and_then(|pid| pid.parse::<i32>().ok());
    let Some(parent) = parent.filter(|pid| *pid > 0) else { return pending().await };
    while is_alive(parent) {
        tokio::time::sleep(WATCHDOG_PERIOD).await;
    }
}

#[cfg(unix)]
fn is_alive(pid: i32) -> bool {
    use rustix::process::{Pid, test_kill_process};
    Pid::from_raw(pid).is_some_and(|pid| test_kill_process(pid) != Err(rustix::io::Errno::SRCH))
}

#[cfg(windows)]
fn is_alive(pid: i32) -> bool {
    use sysinfo::{Pid, ProcessesToUpdate, System};
    let pid = Pid::from_u32(pid.unsigned_abs());
    // A parent that cannot be looked up is not known to be gone.
    System::new().map_or(true, |mut system| {
        system.refresh_processes(ProcessesToUpdate::Some(&[pid]), true) > 0
    })
}

/// From this call on, the signals no longer end the process by themselves.
#[cfg(unix)]
fn stop_signal() -> io::Result<impl Future<Output = ()>> {
    use tokio::signal::unix::{SignalKind, signal};
    let (mut terminate, mut interrupt) =
        (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    Ok(async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    })
}

#[cfg(windows)]
fn stop_signal() -> io::Result<impl Future<Output = ()>> {
    let mut interrupt = tokio::signal::windows::ctrl_c()?;
    Ok(async move {
        interrupt.recv().await;
    })
}
