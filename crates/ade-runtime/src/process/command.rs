//! The one place where commands are made, so that every child starts the same way.

use std::io;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

#[cfg(any(windows, test))]
const CREATION_FLAGS: u32 = {
    const CREATE_NEW_PROCESS_GROUP: u32 = 0x0000_0200;
    const CREATE_NO_WINDOW: u32 = 0x0800_0000;
    CREATE_NEW_PROCESS_GROUP | CREATE_NO_WINDOW
};

/// A command with no input, no console window and a process group of its own, so that Ctrl-C
/// reaches only the host. On Windows, std runs a `.cmd` or `.bat` through `cmd.exe` and quotes
/// the arguments for it.
pub(crate) fn command(program: &Path) -> Command {
    let mut command = Command::new(program);
    command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
    #[cfg(unix)]
    leave_the_terminal(&mut command);
    #[cfg(windows)]
    std::os::windows::process::CommandExt::creation_flags(&mut command, CREATION_FLAGS);
    command
}

/// A session, and not only a group: the runtime runs `bash -i` to learn the user's `PATH`, which
/// stops its whole group if that is in the background of a terminal.
#[cfg(unix)]
fn leave_the_terminal(command: &mut Command) {
    use process_wrap::std::{CommandWrap, CommandWrapper, ProcessSession};
    let unused = CommandWrap::with_new(command.get_program(), |_| {});
    if let Err(error) = ProcessSession.pre_spawn(command, &unused) {
        tracing::warn!(%error, "the child will share the host's terminal");
    }
}

/// A program that ships with Windows, found without trusting any environment variable.
pub(crate) fn system32(program: &str) -> io::Result<PathBuf> {
    dunce::canonicalize(format!(r"\\?\GLOBALROOT\SystemRoot\System32\{program}"))
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    fn sources_that_make_commands(dir: &Path, found: &mut Vec<PathBuf>) {
        for path in fs::read_dir(dir).unwrap().map(|entry| entry.unwrap().path()) {
            if path.is_dir() {
                sources_that_make_commands(&path, found);
            } else if fs::read_to_string(&path).unwrap().contains("Command::new") {
                found.push(path);
            }
        }
    }

    #[test]
    fn no_child_opens_a_console_on_windows() {
        // Windows ignores "no window" next to "detached process" or "new console".
        let (no_window, detached, new_console) = (1 << 27, 1 << 3, 1 << 4);
        assert_eq!(CREATION_FLAGS & (no_window | detached | new_console), no_window);

        let src = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
        let mut found = Vec::new();
        sources_that_make_commands(&src, &mut found);
        assert_eq!(found, [src.join("process/command.rs")], "a command bypasses the flags");
    }
}
