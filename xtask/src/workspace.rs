//! Building with cargo, and launching what was built.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{env, fs};

use anyhow::{Context, Result, ensure};
use serde_json::Value;

/// Every step selects the same packages and features, so that dependencies are compiled once.
const EVERYTHING: [&str; 2] = ["--workspace", "--all-features"];
const BUILD: [&str; 2] = ["build", "--message-format=json-render-diagnostics"];
pub(crate) const LAUNCHER: &str = "ade-lab";
/// What a scenario or a person may start in a lab, besides the real runtime.
pub(crate) const LAB_BINARIES: [&str; 4] = [LAUNCHER, "ade-demo", "ade-mock", "ade-chat"];
const MOCK_PROFILES: [&str; 2] = ["1.2.77", "current"];

pub(crate) struct Workspace {
    pub(crate) root: PathBuf,
    pub(crate) target: PathBuf,
    packages: Vec<Value>,
}

/// The programs that a build made, by target name.
pub(crate) struct Programs(HashMap<String, PathBuf>);

impl Programs {
    fn built_by(build: &mut Command) -> Result<Self> {
        let mut programs = HashMap::new();
        for line in stdout(build)?.lines() {
            let message: Value = serde_json::from_str(line)?;
            let (name, path) = (&message["target"]["name"], &message["executable"]);
            if let Some((name, path)) = name.as_str().zip(path.as_str()) {
                programs.insert(name.into(), path.into());
            }
        }
        Ok(Self(programs))
    }

    pub(crate) fn get(&self, name: &str) -> Result<PathBuf> {
        // The sandbox shows each folder under its resolved path only.
        Ok(self.0.get(name).with_context(|| format!("cargo built no {name}"))?.canonicalize()?)
    }
}

impl Workspace {
    pub(crate) fn find() -> Result<Self> {
        let metadata = stdout(cargo().args(["metadata", "--no-deps", "--format-version=1"]))?;
        let mut metadata: Value = serde_json::from_str(&metadata)?;
        Ok(Self {
            root: serde_json::from_value(metadata["workspace_root"].take())?,
            target: serde_json::from_value(metadata["target_directory"].take())?,
            packages: serde_json::from_value(metadata["packages"].take())?,
        })
    }

    fn targets(&self, package: &str) -> impl Iterator<Item = &Value> {
        let found = self.packages.iter().find(|candidate| candidate["name"] == package);
        found.and_then(|package| package["targets"].as_array()).into_iter().flatten()
    }

    /// The root file of each library and program under `crates/`.
    pub(crate) fn crate_roots(&self) -> impl Iterator<Item = &Path> {
        let targets = self.packages.iter().filter_map(|package| package["targets"].as_array());
        (targets.flatten())
            .filter(|target| matches!(target["kind"][0].as_str(), Some("lib" | "bin")))
            .filter_map(|target| target["src_path"].as_str().map(Path::new))
            .filter(|root| root.starts_with(self.root.join("crates")))
    }

    /// The test targets of `ade-e2e` that plain `cargo test` leaves out.
    pub(crate) fn suites(&self) -> Vec<String> {
        let is_suite = |target: &&Value| target["kind"][0] == "test" && target["test"] == false;
        let suites = self.targets("ade-e2e").filter(is_suite);
        suites.filter_map(|target| target["name"].as_str().map(Into::into)).collect()
    }

    pub(crate) fn test(&self) -> Result<()> {
        run(cargo().args(["test", "--no-fail-fast"]).args(EVERYTHING))
    }

    /// Builds binaries and test targets. If the mock is among them, it is put under its profiles'
    /// names too.
    pub(crate) fn build(&self, binaries: &[&str], tests: &[String]) -> Result<Programs> {
        let mut build = cargo();
        build.args(BUILD).args(EVERYTHING);
        for &name in binaries {
            build.args([if name == LAUNCHER { "--example" } else { "--bin" }, name]);
        }
        build.args(tests.iter().map(|name| format!("--test={name}")));
        let programs = Programs::built_by(&mut build)?;
        if binaries.contains(&"ade-mock") {
            self.name_mocks(&programs)?;
        }
        Ok(programs)
    }

    /// Builds the benchmark's programs in release mode.
    pub(crate) fn build_bench(&self) -> Result<Programs> {
        let build = |selection: &[&str]| {
            Programs::built_by(cargo().args(BUILD).arg("--release").args(selection))
        };
        let mut programs =
            build(&["--package=ade-e2e", "--bench=*", "--package=ade-cli", "--bin=ade-chat"])?;
        // Alone, or it would have every feature that the others turn on.
        programs.0.extend(build(&["--package=ade-bench-client"])?.0);
        Ok(programs)
    }

    pub(crate) fn mocks(&self) -> [PathBuf; 2] {
        let suffix = env::consts::EXE_SUFFIX;
        MOCK_PROFILES.map(|profile| self.target.join(format!("mocks/ade-mock-{profile}{suffix}")))
    }

    fn name_mocks(&self, programs: &Programs) -> Result<()> {
        fs::create_dir_all(self.target.join("mocks"))?;
        // A program that is running cannot be written to, but it can be replaced.
        let copy = self.target.join(format!("mocks/copy-{}", std::process::id()));
        for mock in self.mocks() {
            fs::copy(programs.get("ade-mock")?, &copy)?;
            fs::rename(&copy, mock)?;
        }
        Ok(())
    }

    /// `ade-lab sandbox`, to which the caller adds options, `--` and a command.
    pub(crate) fn sandbox(&self, programs: &Programs, install: &str) -> Result<Command> {
        let mut command = Command::new(programs.get(LAUNCHER)?);
        command.args(["sandbox", "--install", install]);
        command.arg("--checkout").arg(&self.root).arg("--target").arg(&self.target);
        Ok(command)
    }
}

pub(crate) fn cargo() -> Command {
    let mut command = Command::new(env::var_os("CARGO").unwrap_or("cargo".into()));
    // `cargo run` describes this package in variables. Build scripts that watch them would run
    // again each time a build alternates between here and a shell.
    for (name, _) in env::vars_os() {
        let text = name.to_string_lossy();
        if text.starts_with("CARGO_PKG_") || text.starts_with("CARGO_MANIFEST_") {
            command.env_remove(&name);
        }
    }
    command
}

pub(crate) fn run(command: &mut Command) -> Result<()> {
    let program = command.get_program().display().to_string();
    let status = command.status().with_context(|| format!("could not start {program}"))?;
    ensure!(status.success(), "{program} failed ({status})");
    Ok(())
}

pub(crate) fn stdout(command: &mut Command) -> Result<String> {
    let program = command.get_program().display().to_string();
    let output = command.stderr(Stdio::inherit()).output();
    let output = output.with_context(|| format!("could not start {program}"))?;
    ensure!(output.status.success(), "{program} failed ({})", output.status);
    Ok(String::from_utf8(output.stdout)?)
}

/// Hands the terminal over to the command, with its Ctrl-C and its exit code.
pub(crate) fn exec(command: &mut Command) -> Result<()> {
    #[cfg(unix)]
    return Err(std::os::unix::process::CommandExt::exec(command).into());
    #[cfg(not(unix))]
    run(command)
}
