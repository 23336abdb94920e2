//! Finds a provider's real program in the runtime's order: the host's choice, the runtime's own
//! downloads, `PATH`, and the places that installers use.

use std::path::{Path, PathBuf};

use ade_protocol::config::Provider;
use semver::Version;

use crate::Variables;
use crate::disk::{entries, name_of};
use crate::variables::Lookup;

const SYSTEM_FOLDERS: &str =
    "/opt/homebrew/bin /usr/local/bin /usr/bin /bin /Applications/Codex.app/Contents/Resources";
const USER_FOLDERS: &str = "\
    .local/bin .npm-global/bin .yarn/bin .config/yarn/global/node_modules/.bin Library/pnpm \
    .pnpm-global/bin .bun/bin .opencode/bin .volta/bin .asdf/shims .nvm/current/bin .mise/shims \
    .codex/packages/standalone/current bin";

/// One provider's program, and how a launcher takes its place.
pub(crate) struct Program {
    pub(crate) name: &'static str,
    /// The variables by which a host names it. The runtime is given the launcher in the first.
    pub(crate) overrides: &'static [&'static str],
    /// The variable in which the launcher finds it.
    pub(crate) real: &'static str,
    /// Its package among the runtime's downloads, less the platform.
    package: &'static str,
    /// Its place in that package. `*` is any one folder.
    entry: &'static str,
}

pub(crate) const CODEX: Program = Program {
    name: "codex",
    overrides: &["CODEX_EXECUTABLE", "CODEX_EXECUTABLE_PATH"],
    real: "ADESDK_CODEX",
    package: "@openai/codex",
    entry: "vendor/*/bin/codex",
};
pub(crate) const CLAUDE: Program = Program {
    name: "claude",
    overrides: &["CLAUDE_CODE_EXECUTABLE_PATH"],
    real: "ADESDK_CLAUDE",
    package: "@anthropic-ai/claude-agent-sdk",
    entry: "claude",
};
pub(crate) const OPENCODE: Program = Program {
    name: "opencode",
    overrides: &[],
    real: "ADESDK_OPENCODE",
    package: "opencode",
    entry: "bin/opencode",
};

impl Program {
    pub(crate) fn of(provider: &Provider) -> Option<Self> {
        match provider {
            Provider::Codex => Some(CODEX),
            Provider::Claude => Some(CLAUDE),
            Provider::OpenCode => Some(OPENCODE),
            _ => None,
        }
    }

    /// `None` also if the host names one that is not there, which is the runtime's to report.
    pub(crate) fn find(&self, variables: &Variables) -> Option<PathBuf> {
        match self.overrides.iter().find_map(|name| variables.text(name)) {
            Some(given) if given.contains('/') => {
                std::path::absolute(given).ok().filter(|path| is_executable(path))
            }
            Some(name) => installed(name, variables),
            None => self.downloaded(variables).or_else(|| installed(self.name, variables)),
        }
    }

    /// The newest download that is complete.
    fn downloaded(&self, variables: &Variables) -> Option<PathBuf> {
        let os = match std::env::consts::OS {
            "macos" => "darwin",
            "windows" => "win32",
            other => other,
        };
        let arch = if cfg!(target_arch = "aarch64") { "arm64" } else { "x64" };
        let tools = variables.folder("ADE_TOOLS_ROOT", ".ade/tools");
        let versions = entries(&tools.join(format!("{}-{os}-{arch}", self.package))).ok()?;
        let complete = versions.into_iter().filter(|one| one.join(".install-complete").exists());
        let newest = complete.max_by_key(|one| Version::parse(name_of(one)).ok())?;
        let places = match self.entry.split_once("/*/") {
            Some((before, after)) => {
                entries(&newest.join(before)).ok()?.iter().map(|any| any.join(after)).collect()
            }
            None => vec![newest.join(self.entry)],
        };
        let as_program = |place: PathBuf| place.with_extension(std::env::consts::EXE_EXTENSION);
        places.into_iter().map(as_program).find(|place| is_executable(place))
    }
}

pub(crate) fn installed(name: &str, variables: &Variables) -> Option<PathBuf> {
    let system = SYSTEM_FOLDERS.split_whitespace().map(PathBuf::from);
    let user = USER_FOLDERS.split_whitespace().map(|folder| variables.user_home().join(folder));
    let folders = variables.search_path().into_iter().chain(system).chain(user);
    let name = format!("{name}{}", std::env::consts::EXE_SUFFIX);
    folders.map(|folder| folder.join(&name)).find(|file| file.is_absolute() && is_executable(file))
}

fn is_executable(path: &Path) -> bool {
    path.metadata().is_ok_and(|file| {
        #[cfg(unix)]
        if std::os::unix::fs::MetadataExt::mode(&file) & 0o111 == 0 {
            return false;
        }
        file.is_file()
    })
}
