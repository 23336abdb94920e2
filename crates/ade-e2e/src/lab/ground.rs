//! The folders and variables that a runtime is started with.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use ade_mock::Script;
use ade_sdk::{Ade, AdeBuilder};
use anyhow::{Context, Result, bail, ensure};
use serde::{Deserialize, Serialize};
use tempfile::TempDir;

use super::{Env, POLL, Process, SCRIPT_FILE, processes, real};
use crate::install::Package;
use crate::{Backend, Site};

/// How long a process that was told to end may take to do so.
const PROCESS_GRACE: Duration = Duration::from_secs(10);

#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Ground {
    pub(super) dir: PathBuf,
    pub(super) runtime: PathBuf,
    pub(super) env: Env,
    /// Only the process that has made the folder cleans up.
    #[serde(skip)]
    own: Option<TempDir>,
}

impl Ground {
    pub(super) async fn prepare(site: &Site, backend: Backend, model_url: &str) -> Result<Self> {
        // Not under /tmp, where Codex may write without asking.
        let folder = tempfile::Builder::new().prefix("lab-").tempdir_in(site.home())?;
        let [user_home, home, project, tmp] =
            ["user", "ade", "project", "tmp"].map(|name| folder.path().join(name));
        [&user_home, &home, &project, &tmp].into_iter().try_for_each(fs::create_dir)?;

        let mut env = real::quiet_env(model_url);
        env.insert("HOME".into(), user_home.display().to_string());
        env.insert("TMPDIR".into(), tmp.display().to_string());
        env.insert("PATH".into(), "/usr/bin:/bin".into());
        env.insert("LANG".into(), "C.UTF-8".into());

        let runtime = if backend.is_real() {
            let cache = site.cache();
            let installed = |package| {
                cache.find(package).with_context(|| format!("{package:?} is not installed"))
            };
            installed(Package::Agent(backend.agent))?;
            real::set_up_agents(site, model_url, &user_home, &home, &mut env).await?;
            installed(Package::Runtime)?.folder
        } else {
            let mock = site.target().join(format!("mocks/ade-{}", backend.runtime.name()));
            ensure!(mock.is_file(), "{} is missing; run `cargo xtask build-mocks`", mock.display());
            let script = folder.path().join(SCRIPT_FILE);
            Script::new().save(&script)?;
            env.insert(Script::VARIABLE.into(), script.display().to_string());
            mock
        };
        Ok(Self { dir: folder.path().into(), runtime, env, own: Some(folder) })
    }

    pub(super) fn is_borrowed(&self) -> bool {
        self.own.is_none()
    }

    pub(super) fn home(&self) -> PathBuf {
        self.dir.join("ade")
    }

    pub(super) fn project(&self) -> PathBuf {
        self.dir.join("project")
    }

    pub(super) fn builder(&self) -> AdeBuilder {
        Ade::builder(self.home()).runtime(&self.runtime).env_clear().envs(&self.env)
    }

    /// Removes the files that a scenario has put in the folder and the project.
    pub(super) fn clear(&self) -> Result<()> {
        let is_fixed = |path: &Path| {
            ["user", "ade", "ade.threads", "project", "tmp"]
                .iter()
                .any(|it| self.dir.join(it) == path)
        };
        for entry in fs::read_dir(&self.dir)?.chain(fs::read_dir(self.project())?) {
            let entry = entry?;
            match (entry.path(), entry.file_type()?.is_dir()) {
                (path, _) if is_fixed(&path) => {}
                (path, true) => fs::remove_dir_all(path)?,
                (path, false) => fs::remove_file(path)?,
            }
        }
        Ok(())
    }

    pub(super) async fn no_process_left(&self) -> Result<()> {
        let deadline = Instant::now() + PROCESS_GRACE;
        loop {
            let left = processes::of(&self.dir)?;
            if left.is_empty() {
                return Ok(());
            }
            if Instant::now() > deadline {
                let left: Vec<_> = left.iter().map(|process| process.command.join(" ")).collect();
                bail!("processes were left behind: {left:#?}");
            }
            tokio::time::sleep(POLL).await;
        }
    }
}

impl Drop for Ground {
    fn drop(&mut self) {
        let Some(folder) = &self.own else { return };
        for process in processes::of(folder.path()).into_iter().flatten().filter(Process::kill) {
            eprintln!("The lab killed a process that was left: {}", process.command.join(" "));
        }
    }
}
