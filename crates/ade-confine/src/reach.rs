//! The folders that an agent reaches without consent.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use ade_paths::Home;
use path_clean::PathClean;

use crate::disk::real;
use crate::{Folders, Plan};

/// The names under which git and the providers look for programs to start.
const SETTINGS: [&str; 8] = [
    ".agents",
    ".claude",
    ".codex",
    ".git",
    ".mcp.json",
    ".opencode",
    "opencode.json",
    "opencode.jsonc",
];

/// The folders that one thread's agent reaches without consent, with their links resolved.
#[derive(Debug, Clone, Default)]
pub struct Reach {
    pub(crate) cwd: PathBuf,
    /// The same folder as the runtime spells it.
    pub(crate) address: PathBuf,
    pub(crate) readable: Vec<PathBuf>,
    pub(crate) writable: Vec<PathBuf>,
    pub(crate) attachments: PathBuf,
    pub(crate) scratch: PathBuf,
    /// The client's home, if one of the host's folders holds it.
    pub(crate) hidden: Option<PathBuf>,
    /// The providers' own folders and the threads' addresses, if one of the host's holds them.
    pub(crate) hidden_others: Vec<PathBuf>,
    /// Whether other threads can have the same `cwd`.
    pub(crate) is_shared: bool,
    /// The policy's sandbox root.
    pub(crate) root: Option<PathBuf>,
}

/// Gives an absolute path with its links followed.
pub(crate) type Resolve<'a> = &'a dyn Fn(&Path) -> Option<PathBuf>;

/// Some of a thread's folders. Each takes in the one before.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Area {
    Root,
    Writable,
    Readable,
}

impl Reach {
    pub(crate) fn of(home: &Home, provider_folders: &[PathBuf], plan: &Plan) -> Self {
        let address = plan.cwd.clone().unwrap_or_else(|| home.workspaces_dir());
        let (folders, home) = (Folders::of(home, &plan.key), real(home.as_path()));
        let all_real = |paths: &[PathBuf]| paths.iter().map(|path| real(path)).collect();
        let mut reach = Self {
            cwd: real(&address),
            is_shared: !folders.is_address(&address),
            address,
            readable: all_real(&plan.readable),
            writable: all_real(&plan.writable),
            attachments: real(&folders.attachments()),
            scratch: real(&folders.scratch()),
            root: plan.sandbox_root().map(|root| ade_paths::follow(root).map_or(real(root), plain)),
            ..Self::default()
        };
        let holds_home = reach.folders().any(|folder| home.starts_with(folder));
        let is_held = |one: &PathBuf| {
            one.exists() && !one.starts_with(&home) && reach.folders().any(|it| one.starts_with(it))
        };
        reach.hidden_others = provider_folders
            .iter()
            .chain(&folders.address_folders())
            .map(|one| real(one))
            .filter(is_held)
            .collect();
        reach.hidden = holds_home.then_some(home);
        reach
    }

    /// The thread's working directory.
    pub fn cwd(&self) -> &Path {
        &self.cwd
    }

    /// Whether one of its folders holds other threads' files.
    pub fn holds_other_threads(&self) -> bool {
        self.all_hidden().next().is_some()
    }

    pub(crate) fn folders(&self) -> impl Iterator<Item = &PathBuf> {
        self.folders_of(Area::Readable)
    }

    fn folders_of(&self, area: Area) -> impl Iterator<Item = &PathBuf> {
        let writable = [&self.cwd, &self.scratch].into_iter().chain(&self.writable);
        let readable = [&self.attachments].into_iter().chain(&self.readable);
        (self.root.iter())
            .chain(writable.filter(move |_| area >= Area::Writable))
            .chain(readable.filter(move |_| area >= Area::Readable))
    }

    pub(crate) fn all_hidden(&self) -> impl Iterator<Item = &PathBuf> {
        self.hidden.iter().chain(&self.hidden_others)
    }

    /// Whether `path`, with all that is in it, lies in `area` however a provider reads it.
    pub(crate) fn holds(&self, area: Area, path: &Path, real: Resolve<'_>) -> bool {
        self.holds_as(area, path, real, |_| true)
    }

    /// The same for a file that is to be written, which may be none that starts programs.
    pub(crate) fn takes(&self, area: Area, path: &Path, real: Resolve<'_>) -> bool {
        let is_setting = |name: &OsStr| SETTINGS.iter().any(|it| name.eq_ignore_ascii_case(it));
        self.holds_as(area, path, real, |inner| !inner.iter().any(is_setting))
    }

    fn holds_as(
        &self,
        area: Area,
        path: &Path,
        real: Resolve<'_>,
        fits: impl Fn(&Path) -> bool,
    ) -> bool {
        // Providers trim a path, and take `~` for the user's home.
        let text = path.to_string_lossy();
        let is_trimmed = |letter: char| letter.is_whitespace() || letter == '\u{feff}';
        if text.is_empty() || text.starts_with('~') || text.trim_matches(is_trimmed) != text {
            return false;
        }
        // The system follows a link before it takes `..`. Their file tools fold that as text.
        let (given, addressed) = (self.cwd.join(path), self.address.join(path));
        let spellings = [given.clean(), addressed.clean(), given];
        spellings
            .iter()
            .all(|one| real(one).is_some_and(|real| self.names(area, &plain(real), &fits)))
    }

    fn names(&self, area: Area, path: &Path, fits: impl Fn(&Path) -> bool) -> bool {
        let path = path.strip_prefix(&self.address).map_or(path.into(), |rest| self.cwd.join(rest));
        let is_hidden = |hidden: &PathBuf| path.starts_with(hidden) || hidden.starts_with(&path);
        self.folders_of(area).any(|folder| {
            path.strip_prefix(folder).is_ok_and(&fits)
                && self.all_hidden().all(|hidden| folder.starts_with(hidden) || !is_hidden(hidden))
        })
    }
}

fn plain(path: PathBuf) -> PathBuf {
    dunce::simplified(&path).to_owned()
}
