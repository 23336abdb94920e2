//! The variables by which a process is known for a command's, whoever its parent has become.

use std::path::Path;
use std::time::Duration;

use crate::Variables;
use crate::variables::Lookup;

/// The runtime gives it to a provider that serves one session.
pub(crate) const SESSION: &str = "ADE_CHAT_SESSION_ID";
/// Set by `mark.sh`, in the shell of Claude and OpenCode.
pub(crate) const COMMAND: &str = "ADESDK_COMMAND";

/// What the launchers' shell has noted of one command.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Mark<'a> {
    /// The same for all of the command's processes, and for no others.
    pub id: &'a str,
    /// How long the system had been up when the command began. Only Linux tells.
    pub uptime: Option<Duration>,
    /// The folder that it began in.
    pub folder: &'a Path,
    /// The command, if it is OpenCode's and not very long.
    pub text: &'a str,
}

impl<'a> Mark<'a> {
    /// Reads it from a process's variables.
    pub fn of(variables: &'a Variables) -> Option<Self> {
        let id = variables.text(COMMAND)?;
        let mut lines = id.splitn(4, '\n').skip(1);
        let uptime = lines.next()?.parse().ok().and_then(|it| Duration::try_from_secs_f64(it).ok());
        let folder = Path::new(lines.next()?);
        Some(Self { id, uptime, folder, text: lines.next().unwrap_or_default().trim() })
    }
}

/// The session whose provider a process with these variables comes from, unless that is shared.
pub fn session_of(variables: &Variables) -> Option<&str> {
    variables.text(SESSION)
}
