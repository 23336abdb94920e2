//! The folders that an agent reaches without consent.

use std::path::{Path, PathBuf};

use ade_paths::{Home, relative_to};
use path_clean::PathClean;

use crate::disk::real;
use crate::{Folders, Plan};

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
    /// The top of the repository that holds `cwd`.
    pub(crate) repository: Option<PathBuf>,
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
        reach.repository = repository_of(&reach.cwd);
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
        let own = [&self.cwd, &self.attachments, &self.scratch];
        own.into_iter().chain(&self.readable).chain(&self.writable)
    }

    /// Whether `path`, with all that is in it, lies in reach as it is spelt. It reads no file.
    pub(crate) fn names(&self, path: &Path) -> bool {
        let path = self.cwd.join(path).clean();
        let path =
            path.strip_prefix(&self.address).map_or(path.clone(), |rest| self.cwd.join(rest));
        let is_hidden = |hidden: &PathBuf| path.starts_with(hidden) || hidden.starts_with(&path);
        self.folders().any(|folder| {
            path.starts_with(folder)
                && self.all_hidden().all(|hidden| folder.starts_with(hidden) || !is_hidden(hidden))
        })
    }

    pub(crate) fn all_hidden(&self) -> impl Iterator<Item = &PathBuf> {
        self.hidden.iter().chain(&self.hidden_others)
    }

    /// The same once its links are followed.
    pub(crate) fn holds(&self, path: &Path) -> bool {
        let path = self.cwd.join(path);
        let resolved = |folder: &PathBuf| Some(folder.join(relative_to(&path, folder)?));
        self.folders().filter_map(resolved).any(|real| self.names(&real))
    }
}

pub(crate) fn repository_of(cwd: &Path) -> Option<PathBuf> {
    cwd.ancestors().find(|folder| folder.join(".git").exists()).map(Path::to_owned)
}
