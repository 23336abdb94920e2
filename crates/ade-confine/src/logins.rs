//! Where the providers keep their sign-ins and sessions. No sign-in is ever read or copied.

use std::collections::BTreeSet;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::{fs, io};

use ade_paths::Home;

use crate::variables::{Lookup, MACHINE};
use crate::{Variables, disk};

/// How deep a session's files lie, as in `sessions/2026/01/31/FILE`.
const DEPTH: usize = 4;
/// Where in the home the providers' folders are.
pub(crate) const PROVIDER_HOMES: &str = "provider-homes";

/// A provider's folder.
pub(crate) struct ProviderHome {
    provider: &'static str,
    variable: &'static str,
    default: &'static str,
    /// The folders in it that hold files with a session's id in their names.
    session_folders: &'static str,
}

pub(crate) const CODEX_HOME: ProviderHome = ProviderHome {
    provider: "codex",
    variable: "CODEX_HOME",
    default: ".codex",
    session_folders: "sessions archived_sessions shell_snapshots generated_images",
};
pub(crate) const CLAUDE_HOME: ProviderHome = ProviderHome {
    provider: "claude",
    variable: "CLAUDE_CONFIG_DIR",
    default: ".claude",
    session_folders: "projects file-history session-env tasks todos debug image-cache",
};
const OPENCODE_HOME: ProviderHome = ProviderHome {
    provider: "opencode",
    variable: "XDG_DATA_HOME",
    default: ".local/share",
    session_folders: "",
};

pub(crate) fn wants_isolation(variables: &Variables) -> bool {
    variables.text("ADE_EMBEDDED_PROVIDER_LOGINS") == Some("isolated")
}

/// Gives each provider the folder in the home that newer runtimes give it by themselves.
pub(crate) fn isolate(
    home: &Home,
    variables: &mut Variables,
    given: &BTreeSet<OsString>,
) -> io::Result<()> {
    for one in [CODEX_HOME, CLAUDE_HOME, OPENCODE_HOME] {
        variables.remove(OsStr::new(&one.machine_variable()));
        if wants_isolation(variables) && !given.contains(OsStr::new(one.variable)) {
            let own = home.as_path().join(PROVIDER_HOMES).join(one.provider).join("default");
            disk::create_dir(&own)?;
            variables.put(&one.machine_variable(), one.in_use(variables));
            variables.put(one.variable, own);
        }
    }
    Ok(())
}

impl ProviderHome {
    fn machine_variable(&self) -> String {
        MACHINE.replace('*', self.variable)
    }

    pub(crate) fn in_use(&self, variables: &Variables) -> PathBuf {
        variables.folder(self.variable, self.default)
    }

    /// The user's own, if it is not the one in use.
    pub(crate) fn set_aside(&self, variables: &Variables) -> Option<PathBuf> {
        variables.path(&self.machine_variable())
    }

    /// The one in use, and those that newer runtimes make for an account, a key or a preset.
    pub(crate) fn all_in_use(&self, variables: &Variables) -> Vec<PathBuf> {
        let inside = |folder: PathBuf| {
            let warn = |error: &_| tracing::warn!(%error, "did not look for accounts there");
            disk::entries(&folder).inspect_err(warn).unwrap_or_default()
        };
        let mut all = vec![self.in_use(variables)];
        if let Some(homes) = variables.path("ADE_HOME").map(|home| home.join(PROVIDER_HOMES)) {
            let kinds = [self.provider, "preset"].map(|kind| homes.join(kind));
            let kinds = kinds.into_iter().chain(inside(homes.join("credential")));
            all.extend(kinds.flat_map(inside).filter(|it| *it != self.in_use(variables)));
        }
        all
    }

    /// The files and folders in `home` that belong to these sessions of the provider's.
    pub(crate) fn files_of(&self, home: &Path, ids: &[String]) -> io::Result<Vec<PathBuf>> {
        let mut found = Vec::new();
        for folder in self.session_folders.split_whitespace().filter(|_| !ids.is_empty()) {
            collect(&home.join(folder), ids, DEPTH, &mut found)?;
        }
        Ok(found)
    }

    /// Lets a session go on that began before sign-ins were isolated.
    pub(crate) fn bring_along(&self, variables: &Variables, ids: &[String]) -> io::Result<()> {
        let (Some(from), to) = (self.set_aside(variables), self.in_use(variables)) else {
            return Ok(());
        };
        if !self.files_of(&to, ids)?.is_empty() {
            return Ok(());
        }
        for file in self.files_of(&from, ids)?.iter().filter(|file| file.is_file()) {
            let copy = to.join(file.strip_prefix(&from).map_err(io::Error::other)?);
            disk::create_dir(copy.parent().unwrap_or(&to))?;
            fs::copy(file, &copy).map_err(disk::failed("copy", file))?;
        }
        Ok(())
    }
}

fn collect(
    folder: &Path,
    ids: &[String],
    depth: usize,
    found: &mut Vec<PathBuf>,
) -> io::Result<()> {
    let entries = match disk::entries(folder) {
        // Another user's, such as one that `sudo` has left.
        Err(error) if error.kind() == io::ErrorKind::PermissionDenied => {
            tracing::warn!(%error, "did not look for a thread's sessions there");
            return Ok(());
        }
        entries => entries?,
    };
    for entry in entries {
        if ids.iter().any(|id| disk::name_of(&entry).contains(id)) {
            found.push(entry);
        } else if depth > 1 && disk::is_real_dir(&entry) {
            collect(&entry, ids, depth - 1, found)?;
        }
    }
    Ok(())
}

/// The folders in which the providers keep every thread's session, and the sign-ins.
pub(crate) fn provider_folders(variables: &Variables) -> Vec<PathBuf> {
    let both =
        |home: ProviderHome| home.set_aside(variables).into_iter().chain([home.in_use(variables)]);
    let opencode = both(OPENCODE_HOME).map(|data| data.join("opencode"));
    both(CODEX_HOME).chain(both(CLAUDE_HOME)).chain(opencode).collect()
}
