//! The pinned runtime and providers, installed by `npm` into a cache under the target directory.

use std::fs::{self, File};
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Instant;

use anyhow::{Context, Result, bail, ensure};
use indicatif::{ProgressBar, ProgressStyle};

use crate::Agent;

/// An npm package with a program in it. The providers' versions are those that the runtime pins.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Package {
    /// The ADE runtime.
    Runtime,
    /// A provider's program.
    Agent(Agent),
    /// The AI SDK, whose chat judges our UI message stream.
    AiSdk,
}

struct Pin {
    name: String,
    version: String,
    /// Relative to the package's folder.
    program: String,
    megabytes: u32,
}

impl Package {
    /// The runtime and these agents.
    pub fn runtime_with(agents: &[Agent]) -> Vec<Self> {
        std::iter::once(Self::Runtime).chain(agents.iter().copied().map(Self::Agent)).collect()
    }

    fn pin(self) -> Result<Pin> {
        let (platform, triple) = match (std::env::consts::OS, std::env::consts::ARCH) {
            ("linux", "x86_64") => ("linux-x64", "x86_64-unknown-linux-musl"),
            ("linux", "aarch64") => ("linux-arm64", "aarch64-unknown-linux-musl"),
            ("macos", "x86_64") => ("darwin-x64", "x86_64-apple-darwin"),
            ("macos", "aarch64") => ("darwin-arm64", "aarch64-apple-darwin"),
            (os, arch) => {
                bail!("the lab runs the real runtime on Linux and macOS, not {os} {arch}")
            }
        };
        let pin = |name: &str, version: &str, program: &str, megabytes| Pin {
            name: name.replace("PLATFORM", platform),
            version: version.replace("PLATFORM", platform),
            program: program.replace("TRIPLE", triple),
            megabytes,
        };
        Ok(match self {
            Self::Runtime => pin("@ade-dev/runtime-PLATFORM", "1.2.77", "bin/ade", 290),
            Self::AiSdk => pin("ai", "6.0.347", "dist/index.mjs", 20),
            Self::Agent(Agent::Codex) => {
                pin("@openai/codex", "0.156.0-PLATFORM", "vendor/TRIPLE/bin/codex", 370)
            }
            Self::Agent(Agent::Claude) => {
                pin("@anthropic-ai/claude-agent-sdk-PLATFORM", "0.3.280", "claude", 230)
            }
            Self::Agent(Agent::OpenCode) => {
                pin("opencode-PLATFORM", "1.18.31", "bin/opencode", 180)
            }
        })
    }
}

impl Pin {
    fn spec(&self) -> String {
        format!("{}@{}", self.name, self.version)
    }

    fn folder(&self, prefix: &Path) -> PathBuf {
        prefix.join("node_modules").join(&self.name)
    }
}

/// Where a package lies.
#[derive(Clone, Debug)]
pub struct Installed {
    /// The package's folder.
    pub folder: PathBuf,
    /// The program in it.
    pub program: PathBuf,
}

/// The cache of packages. Each has an npm prefix of its own, which exists only once it is whole.
#[derive(Clone, Debug)]
pub struct Cache {
    dir: PathBuf,
    npm: PathBuf,
}

impl Cache {
    /// The cache of this target directory.
    pub fn new(target: &Path) -> Self {
        Self { dir: target.join("lab/npm"), npm: "npm".into() }
    }

    /// The package, if it is installed.
    pub fn find(&self, package: Package) -> Option<Installed> {
        let pin = package.pin().ok()?;
        let folder = pin.folder(&self.prefix(&pin));
        let program = folder.join(&pin.program);
        program.is_file().then_some(Installed { folder, program })
    }

    /// Installs those of the packages that are missing. `npm` runs with the caller's settings.
    ///
    /// # Errors
    ///
    /// If `npm` is missing or fails, or this platform has no such package.
    pub fn install(&self, packages: &[Package]) -> Result<()> {
        let missing = || packages.iter().filter(|&&package| self.find(package).is_none());
        if missing().next().is_none() {
            return Ok(());
        }
        fs::create_dir_all(&self.dir)?;
        let lock = File::create(self.dir.join("lock"))?;
        if lock.try_lock().is_err() {
            eprintln!("Waiting for another install into {}", self.dir.display());
            lock.lock()?;
        }
        let pins = missing().map(|package| package.pin()).collect::<Result<Vec<_>>>()?;
        for (index, pin) in pins.iter().enumerate() {
            let (step, steps, began) = (index + 1, pins.len(), Instant::now());
            eprintln!("[{step}/{steps}] Installing {} (about {} MB)", pin.spec(), pin.megabytes);
            self.fetch(pin)?;
            eprintln!("      done in {:.0?}", began.elapsed());
        }
        Ok(())
    }

    fn prefix(&self, pin: &Pin) -> PathBuf {
        self.dir.join(pin.spec().replace('/', "+"))
    }

    fn fetch(&self, pin: &Pin) -> Result<()> {
        let (staging, prefix) = (self.dir.join("staging"), self.prefix(pin));
        for leftover in [&staging, &prefix].into_iter().filter(|dir| dir.exists()) {
            fs::remove_dir_all(leftover)?;
        }
        fs::create_dir(&staging)?;
        fs::write(staging.join("package.json"), r#"{"private":true}"#)?;

        let spinner = ProgressBar::new_spinner()
            .with_style(ProgressStyle::with_template("      {spinner} npm install, {elapsed}")?);
        spinner.enable_steady_tick(std::time::Duration::from_millis(100));
        let output = Command::new(&self.npm)
            .args(["install", "--ignore-scripts", "--no-audit", "--no-fund", "--prefix"])
            .arg(&staging)
            .arg(pin.spec())
            .stdin(Stdio::null())
            .output();
        spinner.finish_and_clear();
        let output = match output {
            Err(error) if error.kind() == ErrorKind::NotFound => bail!(
                "`npm` is not on PATH, and the real runtime comes from npm. Install Node.js, or \
                 use the mock: `cargo xtask demo --mock`, `cargo xtask test --mock-only`"
            ),
            output => output.context("could not run `npm`")?,
        };
        ensure!(
            output.status.success(),
            "`npm install {}` failed ({}):\n{}",
            pin.spec(),
            output.status,
            String::from_utf8_lossy(&output.stderr)
        );

        let program = pin.folder(&staging).join(&pin.program);
        ensure!(program.is_file(), "{} has no {}", pin.spec(), pin.program);
        // Not every package marks its program executable, and install scripts are off.
        #[cfg(unix)]
        fs::set_permissions(&program, std::os::unix::fs::PermissionsExt::from_mode(0o755))?;
        Ok(fs::rename(&staging, &prefix)?)
    }
}

#[cfg(all(test, unix))]
mod tests {
    use super::*;

    #[test]
    fn an_unfinished_install_does_not_count() {
        let target = tempfile::tempdir().unwrap();
        let cache = Cache { npm: "false".into(), ..Cache::new(target.path()) };
        let pin = Package::Runtime.pin().unwrap();
        let program = pin.folder(&cache.dir.join("staging")).join(&pin.program);
        fs::create_dir_all(program.parent().unwrap()).unwrap();
        fs::write(program, "half a program").unwrap();

        let error = cache.install(&[Package::Runtime]).unwrap_err();
        assert!(error.to_string().contains("failed"), "{error}");
        assert!(cache.find(Package::Runtime).is_none());
    }

    #[test]
    fn a_missing_npm_is_named_with_a_way_out() {
        let target = tempfile::tempdir().unwrap();
        let cache = Cache { npm: target.path().join("npm"), ..Cache::new(target.path()) };
        let error = cache.install(&[Package::Runtime]).unwrap_err().to_string();
        assert!(error.contains("`npm` is not on PATH") && error.contains("--mock"), "{error}");
    }
}
