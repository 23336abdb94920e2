//! Finding the processes of a lab, whoever their parent has become.

use std::ffi::OsString;
use std::path::Path;

use anyhow::Result;
use sysinfo::{Pid, ProcessRefreshKind, ProcessesToUpdate, System, UpdateKind};

/// A running process that belongs to a lab.
#[derive(Clone, Debug)]
pub struct Process {
    /// Its id.
    pub pid: u32,
    /// Its parent's id.
    pub parent: Option<u32>,
    /// The session that the runtime started it for, if any.
    pub session_id: Option<String>,
    /// Its command line.
    pub command: Vec<String>,
}

/// Every other process whose variables or arguments name the path, as a lab's `HOME` names its folder.
pub(crate) fn of(folder: &Path) -> Result<Vec<Process>> {
    let details = ProcessRefreshKind::nothing()
        .without_tasks()
        .with_cmd(UpdateKind::Always)
        .with_environ(UpdateKind::Always);
    let mut system = System::new()?;
    system.refresh_processes_specifics(ProcessesToUpdate::All, true, details);
    let folder = folder.to_string_lossy();
    let names_folder = |text: &OsString| text.to_string_lossy().contains(&*folder);
    Ok(system
        .processes()
        .values()
        .filter(|process| process.pid().as_u32() != std::process::id())
        .filter(|process| process.environ().iter().chain(process.cmd()).any(names_folder))
        .map(|process| Process {
            pid: process.pid().as_u32(),
            parent: process.parent().map(Pid::as_u32),
            session_id: process.environ().iter().find_map(|variable| {
                variable.to_str()?.strip_prefix("ADE_CHAT_SESSION_ID=").map(Into::into)
            }),
            command: process.cmd().iter().map(|word| word.to_string_lossy().into()).collect(),
        })
        .collect())
}

impl Process {
    /// Its `--socket`, if it is a runtime.
    pub(super) fn socket(&self) -> Option<&str> {
        let words = self.command.iter().skip_while(|word| *word != "runtime");
        words.skip_while(|word| *word != "--socket").nth(1).map(String::as_str)
    }

    /// Kills it outright, as `kill -9` does. Returns whether it was still there.
    pub fn kill(&self) -> bool {
        let pid = Pid::from_u32(self.pid);
        let Ok(mut system) = System::new() else { return false };
        let only = ProcessesToUpdate::Some(&[pid]);
        system.refresh_processes_specifics(only, true, ProcessRefreshKind::nothing());
        system.process(pid).is_some_and(sysinfo::Process::kill)
    }
}
