//! Short runs of another program.

use std::io::{self, Seek};
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

const LIMIT: Duration = Duration::from_secs(30);
const POLL: Duration = Duration::from_millis(5);

/// A command with no variables, no input or output, and no part in the host's terminal.
pub(crate) fn command(program: &Path) -> Command {
    let mut command = Command::new(program);
    command.env_clear().stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
    #[cfg(unix)]
    std::os::unix::process::CommandExt::process_group(&mut command, 0);
    #[cfg(windows)]
    {
        const CREATE_NO_WINDOW: u32 = 0x0800_0000;
        std::os::windows::process::CommandExt::creation_flags(&mut command, CREATE_NO_WINDOW);
    }
    command
}

/// It is an error if `command` fails, or takes over 30 s.
pub(crate) fn run(command: &mut Command) -> io::Result<()> {
    let deadline = Instant::now() + LIMIT;
    let mut child = loop {
        match command.spawn() {
            // A child that another thread is starting can hold a new script open for a moment.
            Err(busy)
                if busy.kind() == io::ErrorKind::ExecutableFileBusy
                    && Instant::now() < deadline =>
            {
                std::thread::sleep(POLL);
            }
            child => break child?,
        }
    };
    loop {
        match child.try_wait()? {
            Some(status) if status.success() => return Ok(()),
            Some(status) => return Err(io::Error::other(format!("it ended with {status}"))),
            None if Instant::now() >= deadline => child.kill()?,
            None => {}
        }
        std::thread::sleep(POLL);
    }
}

/// As [`run`], and gives what it printed.
pub(crate) fn output(command: &mut Command) -> io::Result<String> {
    let mut file = tempfile::tempfile()?;
    run(command.stdout(file.try_clone()?))?;
    file.rewind()?;
    io::read_to_string(file)
}

#[cfg(unix)]
pub(crate) fn is_running(pid: i32) -> bool {
    let exists = |pid| rustix::process::test_kill_process(pid).is_ok();
    rustix::process::Pid::from_raw(pid.max(0)).is_some_and(exists)
}

/// Only launchers note their ids, and there are none here.
#[cfg(not(unix))]
pub(crate) fn is_running(_: i32) -> bool {
    false
}

/// Gives a process that was told to end a few seconds to do so.
#[cfg(unix)]
pub(crate) fn wait_for_end(pid: i32) {
    let deadline = Instant::now() + Duration::from_secs(3);
    while is_running(pid) && Instant::now() < deadline {
        std::thread::sleep(POLL);
    }
}
