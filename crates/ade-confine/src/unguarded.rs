//! Finds the settings that could start a program, and that nothing holds back.

use std::path::{Path, PathBuf};

use ade_protocol::config::Provider;

use crate::disk::{self, real};
use crate::providers::{claude, codex, opencode};
use crate::setup::NO_REPOSITORY;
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
        let runs_git = !is_launched || self.variables.text("GIT_DIR") != Some(NO_REPOSITORY);
        let in_folder = |folder: &Path| {
            let existing =
                |files: &[&str]| files.iter().map(|file| folder.join(file)).find(|it| it.exists());
            let own = match provider {
                Provider::OpenCode => opencode::plugin_in(folder),
                Provider::Codex if !is_launched => existing(codex::PROJECT_FILES),
                Provider::Claude if !is_launched => existing(claude::PROJECT_FILES),
                _ => None,
            };
            own.or_else(|| runs_git.then(|| git_program_in(folder))?)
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
    // In a worktree or a submodule, these two files name the real folder.
    let named = |file: PathBuf, prefix: &str| {
        let text = disk::read_strangers(&file)?;
        Some(file.parent()?.join(text.trim_start_matches(prefix).trim()))
    };
    let own = named(folder.join(".git"), "gitdir:").unwrap_or_else(|| folder.join(".git"));
    let common = named(own.join("commondir"), "").unwrap_or_else(|| own.clone());
    let names_one = |text: String| GIT_PROGRAMS.iter().any(|it| text.to_lowercase().contains(it));
    let files = [common.join("config"), own.join("config.worktree")];
    files.into_iter().find(|file| file.exists() && disk::read_strangers(file).is_none_or(names_one))
}
