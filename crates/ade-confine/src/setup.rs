//! Readies a home, and the variables of the runtime that is about to start on it.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::{env, io};

use ade_paths::Home;

use crate::launchers::{self, DEFAULT_PLAN, Launchers};
use crate::programs::{self, CLAUDE, CODEX, OPENCODE};
use crate::providers::{claude, codex, opencode};
use crate::variables::{self, GOVERNING, Lookup, PREPARED, SIDE_REQUESTS, SPAWN_MARKS};
use crate::{Plan, Shell, Site, Variables, logins, mark, restarts};

pub(crate) const NO_REPOSITORY: &str = "/dev/null";

/// What the host has chosen for every provider of a runtime.
#[derive(Debug, Clone, Default)]
pub struct Setup {
    /// The variables that the host has set itself, which reach the providers whatever their names.
    pub given: BTreeSet<OsString>,
    /// Further variables that commands and stdio servers get. A `*` ends a prefix.
    pub passed: Vec<String>,
    /// Whether the runtime and providers may ask the model on their own account.
    pub side_requests: bool,
}

impl Setup {
    /// Installs the launchers, and turns all that the host has into the runtime's variables. No
    /// runtime may be running on the home.
    pub fn prepare(&self, home: &Home, mut variables: Variables) -> io::Result<Variables> {
        logins::isolate(home, &mut variables, &self.given)?;
        restarts::forbid_continuing(home)?;
        self.keep_to_providers(&mut variables);
        let hosts = variables.clone();

        variables.put(PREPARED, GOVERNING);
        variables.put("CLAUDE_CODE_DISABLE_AUTO_MEMORY", "1");
        claude::lift_call_limits(&mut variables);
        if self.side_requests {
            variables.put(SIDE_REQUESTS, "1");
        } else {
            variables.put("CLAUDE_CODE_ENABLE_PROMPT_SUGGESTION", "false");
            variables.put("CLAUDE_CODE_DISABLE_TERMINAL_TITLE", "1");
        }
        let launchers = Launchers::of(home);
        let has_launchers = launchers.install()?;
        variables.put(launchers::STARTED, launchers.started());
        if has_launchers {
            put_launchers_in_place(&launchers, &mut variables);
            // The runtime runs `git status` in a thread's folder, whose configuration can have that
            // start any program. The launchers keep this variable from commands.
            if !self.passes("GIT_DIR") {
                variables.put("GIT_DIR", NO_REPOSITORY);
            }
        } else {
            name_programs(&mut variables);
        }
        let shell = has_launchers.then(|| launchers.script("bash"));
        opencode::configure(&mut variables, shell, &launchers.plugin())?;

        let kept = hosts.iter().filter(|&(name, value)| variables.get(name) == Some(value));
        let kept = kept.filter_map(|(name, value)| Some((name.to_str()?, value)));
        let kept = kept.filter(|(name, value)| {
            variables::is_plain(name)
                && (variables::is_for_commands(name, value) || self.passes(name))
        });
        let marks = [SPAWN_MARKS, mark::SESSION, mark::COMMAND];
        let kept: Vec<_> = kept.map(|(name, _)| name).chain(marks).collect();
        variables.put(launchers::KEPT, kept.join(" "));
        if has_launchers {
            Site::of(home, Some(variables.clone())).write(
                DEFAULT_PLAN,
                &Plan::default(),
                Shell::Sandboxed,
                None,
            )?;
        }
        Ok(variables)
    }

    fn passes(&self, name: &str) -> bool {
        variables::is_named(self.passed.iter().map(String::as_str), name)
    }

    fn keep_to_providers(&self, variables: &mut Variables) {
        let mut configured = codex::Config::read(variables).variables();
        configured.extend(opencode::Config::read(variables).variables());
        variables.retain(|name, _| {
            let text = name.to_string_lossy();
            // A host that is itself an agent's command has inherited another setup's.
            let may_pass = !text.starts_with("ADESDK_")
                && (self.given.contains(name)
                    || self.passes(&text)
                    || configured.iter().any(|wanted| *wanted == text));
            may_pass || variables::is_for_providers(&text)
        });
        if variables.text("PATH").is_some()
            && let Ok(path) = env::join_paths(variables.search_path())
        {
            variables.put("PATH", path);
        }
    }
}

/// A provider that is not installed gets no launcher, so that the runtime reports or downloads it.
fn put_launchers_in_place(launchers: &Launchers, variables: &mut Variables) {
    variables.put(launchers::FOLDER, launchers.folder());
    for program in [CODEX, CLAUDE, OPENCODE] {
        let Some(real) = program.find(variables) else { continue };
        variables.put(program.real, real);
        match program.overrides.first() {
            Some(name) => variables.put(name, launchers.script(program.name)),
            None => variables.put("ADE_OPENCODE_BUNDLE_ROOT", launchers.folder()),
        }
    }
    let shell = programs::installed("bash", variables).unwrap_or_else(|| "/bin/sh".into());
    variables.put("ADESDK_SHELL", shell);
    variables.put("CLAUDE_CODE_SHELL", launchers.script("bash"));
}

/// Newer runtimes do not look for a provider on `PATH`.
fn name_programs(variables: &mut Variables) {
    for program in [CODEX, CLAUDE] {
        if let (Some(name), Some(found)) = (program.overrides.first(), program.find(variables)) {
            variables.put(name, found);
        }
    }
}

#[cfg(all(test, unix))]
#[test]
fn with_no_launcher_the_runtime_is_given_the_program_on_path() {
    let folder = tempfile::tempdir().unwrap();
    let codex = folder.path().join("codex");
    crate::disk::put(&codex, "").and_then(|()| crate::disk::make_private(&codex)).unwrap();
    let mut variables = ["PATH", "HOME"].map(|name| (name.into(), folder.path().into())).into();
    name_programs(&mut variables);
    assert_eq!(variables.path("CODEX_EXECUTABLE"), Some(codex));
}
