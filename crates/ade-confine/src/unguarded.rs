//! Finds the settings that could start a program, and that nothing holds back.

use std::path::{Path, PathBuf};

use ade_protocol::config::Provider;

use crate::disk::{self, real};
use crate::providers::{claude, codex, opencode};
use crate::variables::Lookup;
use crate::{Plan, Reach, Site};

/// The settings by which `git status` or `git diff` runs a program.
const GIT_PROGRAMS: [&str; 5] = ["fsmonitor", "[filter", "[include", "textconv", "external"];

impl Site {
    /// A file that could start a program which `plan` has not asked for.
    pub fn unguarded_settings(
        &self,
        provider: &Provider,
        plan: &Plan,
        reach: &Reach,
        is_strict: bool,
    ) -> Option<PathBuf> {
        let is_launched = self.real_program(provider).is_some();
        let in_folder = |folder: &Path| {
            let existing =
                |files: &[&str]| files.iter().map(|file| folder.join(file)).find(|it| it.exists());
            let own = match provider {
                Provider::OpenCode => opencode::plugin_in(folder),
                Provider::Codex if !is_launched => existing(codex::PROJECT_FILES),
                Provider::Claude if !is_launched => existing(claude::PROJECT_FILES),
                _ => None,
            };
            own.or_else(|| (!is_launched).then(|| git_program_in(folder))?)
        };
        let user = real(&self.variables.user_home());
        let mut folders =
            reach.cwd.ancestors().take_while(|it| *it != user && !plan.trusts_folder());
        let is_open =
            *provider == Provider::Codex && !is_launched && !is_strict && !plan.loads_user_servers;
        let users = || is_open.then(|| codex::Config::file_with_servers(&self.variables))?;
        folders.find_map(in_folder).or_else(users)
    }
}

fn git_program_in(folder: &Path) -> Option<PathBuf> {
    let file = folder.join(".git/config");
    let names_one = |text: String| GIT_PROGRAMS.iter().any(|it| text.to_lowercase().contains(it));
    (file.exists() && disk::read_strangers(&file).is_none_or(names_one)).then_some(file)
}
