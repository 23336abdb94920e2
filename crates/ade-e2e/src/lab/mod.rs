//! One backend, prepared in a folder of its own for a client to start.

mod client;
mod codex;
mod ground;
mod lending;
pub(crate) mod processes;
mod real;
mod steering;

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use ade_mock::Script;
use anyhow::{Context, Result};
use tokio::process::Command;

use self::ground::Ground;
pub(crate) use self::lending::Lender;
pub use self::processes::Process;
use crate::model::Model;
use crate::{Agent, Backend, Site};

type Env = BTreeMap<String, String>;

const SCRIPT_FILE: &str = "script.json";
const POLL: Duration = Duration::from_millis(20);

/// The folders, variables and scripted model of one run. Clones share them.
///
/// It starts no runtime: a client from [`builder`](Self::builder) does.
#[derive(Clone, Debug)]
pub struct Lab(Arc<Inner>);

#[derive(Debug)]
struct Inner {
    backend: Backend,
    site: Site,
    ground: Ground,
    model: Model,
    script: Mutex<Script>,
    has_client: AtomicBool,
}

impl Lab {
    /// Prepares a lab.
    ///
    /// # Errors
    ///
    /// Outside the sandbox, and if the backend's programs are not installed or built.
    pub async fn new(backend: Backend) -> Result<Self> {
        let site = Site::current()?;
        let model = Model::start()?;
        Ok(Self::on(Ground::prepare(&site, backend, model.url()).await?, backend, site, model))
    }

    fn on(ground: Ground, backend: Backend, site: Site, model: Model) -> Self {
        let (script, has_client) = Default::default();
        Self(Arc::new(Inner { backend, site, ground, model, script, has_client }))
    }

    /// What this lab runs.
    pub fn backend(&self) -> Backend {
        self.0.backend
    }

    /// The backend's agent.
    pub fn agent(&self) -> Agent {
        self.0.backend.agent
    }

    /// The agent's provider name on the wire.
    pub fn provider(&self) -> &'static str {
        self.agent().name()
    }

    /// The catalog id of the model to open threads with.
    pub fn model_id(&self) -> &'static str {
        self.agent().model_id()
    }

    /// The sandbox around the lab.
    pub fn site(&self) -> &Site {
        &self.0.site
    }

    /// The real runtime's package folder, or the mock's binary.
    pub fn runtime(&self) -> &Path {
        &self.0.ground.runtime
    }

    /// Every variable that the runtime needs besides those a client sets itself.
    pub fn env(&self) -> BTreeMap<String, String> {
        self.0.ground.env.clone()
    }

    /// The lab's own folder, which holds the others and is free for a scenario's files.
    pub fn dir(&self) -> &Path {
        &self.0.ground.dir
    }

    /// The home to give the client.
    pub fn home(&self) -> PathBuf {
        self.0.ground.home()
    }

    /// The runtime's `HOME`.
    pub fn user_home(&self) -> PathBuf {
        self.dir().join("user")
    }

    /// An empty folder to use as a thread's `cwd`.
    pub fn project(&self) -> PathBuf {
        self.0.ground.project()
    }

    /// The scripted model. Only the real providers talk to it.
    pub fn model(&self) -> &Model {
        &self.0.model
    }

    /// Has a real runtime that is yet to start list the providers that are not installed, too.
    pub fn list_every_provider(&self) -> Result<()> {
        if self.backend().is_real() {
            real::configure(&self.home(), self.model().url(), &[])?;
        }
        Ok(())
    }

    /// A headless Chromium with a new profile in this lab, if the machine has one. It reaches
    /// loopback directly, and its proxy for all else is the lab's server, which refuses it.
    pub fn chromium(&self) -> Option<Command> {
        let mut chromium = Command::new(self.site().chromium()?);
        chromium.env_clear().envs(self.env()).kill_on_drop(true);
        chromium.args(["--headless", "--disable-gpu", "--disable-quic", "--no-first-run"]);
        chromium.args(["--disable-background-networking", "--disable-component-update"]);
        chromium.arg("--disable-sync").arg(format!("--proxy-server={}", self.model().url()));
        chromium.arg(format!("--user-data-dir={}", self.dir().join("chromium").display()));
        Some(chromium)
    }

    /// The running processes that have this lab's variables or name its folder.
    pub fn processes(&self) -> Result<Vec<Process>> {
        processes::of(self.dir())
    }

    /// The runtime or mock that runs in this lab.
    ///
    /// # Errors
    ///
    /// If there is none.
    pub fn runtime_process(&self) -> Result<Process> {
        let runtimes = self.processes()?.into_iter().filter(|process| process.socket().is_some());
        // A child looks like its parent until it has started its own program.
        runtimes.min_by_key(|process| process.pid).context("no runtime runs in this lab")
    }

    /// Where the running runtime or mock listens.
    ///
    /// # Errors
    ///
    /// If none runs.
    pub fn socket(&self) -> Result<PathBuf> {
        self.runtime_process()?.socket().map(Into::into).context("the runtime has no socket")
    }

    /// Waits for the lab's processes to end.
    ///
    /// # Errors
    ///
    /// If some still run after ten seconds. The error lists them.
    pub async fn no_process_left(&self) -> Result<()> {
        self.0.ground.no_process_left().await
    }
}

fn write(path: &Path, content: &str) -> Result<()> {
    path.parent().map(fs::create_dir_all).transpose()?;
    fs::write(path, content).with_context(|| format!("could not write {}", path.display()))
}
