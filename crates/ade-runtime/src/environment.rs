//! What the runtime finds in its environment.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::sync::Arc;
use std::{fmt, io};

use ade_paths::Home;
use secrecy::{ExposeSecret, SecretString};
use serde::{Deserialize, Serialize};

use crate::resolve::platform::OS;
use crate::{Binary, Error, Result};

const ROOT: &str = "ADE_RUNTIME_ROOT";
const NODE_MODULES: &str = "ADE_RUNTIME_NODE_MODULES";
/// Later runtimes read each `ADE_*` variable under this prefix first.
const RENAMED: &str = "DAEX_";

/// The runtime has no switch for its relay, only an address. With a scheme that `fetch` does not
/// know, each request fails before a socket is opened or a proxy is asked.
const NO_RELAY: &str = "off://relay";

/// What turns off analytics, error reports and usage reports, in the runtime and the providers.
const NO_ANALYTICS: [(&str, &str); 6] = [
    ("ADE_DISABLE_PRODUCT_ANALYTICS", "1"),
    ("ADE_SENTRY_DISABLED", "1"),
    ("ADE_USAGE_RESEARCH", "0"),
    ("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "1"),
    ("DISABLE_TELEMETRY", "1"),
    ("DO_NOT_TRACK", "1"),
];

/// Whose provider sign-ins the runtime uses.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Logins {
    /// Those of the machine's user, as their own terminal sees them.
    #[default]
    Machine,
    /// Separate ones, kept in the home.
    Isolated,
}

ade_protocol::spelt_by_serde!(Logins);

impl Logins {
    /// The runtime's name for the mode.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Machine => "machine",
            Self::Isolated => "isolated",
        }
    }
}

/// The environment of the runtime.
///
/// Before [`prepare`](Self::prepare), it is the host's, less every `ADE_*` and `DAEX_*` variable but
/// `ADE_RUNTIME_ROOT` and `ADE_RUNTIME_NODE_MODULES`. `Debug` shows names and never values.
#[derive(Clone, Default)]
#[must_use]
pub struct Environment {
    cleared: bool,
    /// `None` removes the variable.
    changes: BTreeMap<OsString, Option<OsString>>,
    provider_downloads: Option<bool>,
    analytics: bool,
    relay: bool,
    logins: Logins,
    prepare: Option<Arc<Prepare>>,
}

/// A complete set of variables.
pub type Variables = BTreeMap<OsString, OsString>;

type Prepare = dyn Fn(Variables) -> io::Result<Variables> + Send + Sync;

impl Environment {
    /// The host's environment, with analytics and the relay off.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets a variable, `ADE_*` included. `ADE_HOME`, `ADE_EMBEDDED_PARENT_PID` and
    /// `ADE_EMBEDDED_HOST_TOKEN` belong to the SDK: setting one only logs a warning.
    pub fn set(mut self, name: impl AsRef<OsStr>, value: impl AsRef<OsStr>) -> Self {
        self.changes.insert(key(name), Some(value.as_ref().to_owned()));
        self
    }

    /// Keeps one of the host's variables from the runtime, or undoes a [`set`](Self::set).
    pub fn remove(mut self, name: impl AsRef<OsStr>) -> Self {
        self.changes.insert(key(name), None);
        self
    }

    /// Inherits nothing from the host. What [`set`](Self::set) gives, before or after, stays.
    pub fn clear(mut self) -> Self {
        self.cleared = true;
        self
    }

    /// Whether the runtime may fetch provider programs. Unset, it follows
    /// [`Resolver::allow_download`](crate::Resolver::allow_download).
    pub fn provider_downloads(mut self, allow: bool) -> Self {
        self.provider_downloads = Some(allow);
        self
    }

    /// Whether the runtime may send analytics and error reports.
    pub fn analytics(mut self, allow: bool) -> Self {
        self.analytics = allow;
        self
    }

    /// Whether the runtime may register with its vendor's relay and poll it.
    pub fn relay(mut self, allow: bool) -> Self {
        self.relay = allow;
        self
    }

    /// Whose provider sign-ins the runtime uses.
    pub fn logins(mut self, logins: Logins) -> Self {
        self.logins = logins;
        self
    }

    /// Gives `prepare` the last word on the variables of each runtime that is started. It may block,
    /// and while it runs no runtime does on that home.
    pub fn prepare(
        mut self,
        prepare: impl Fn(Variables) -> io::Result<Variables> + Send + Sync + 'static,
    ) -> Self {
        self.prepare = Some(Arc::new(prepare));
        self
    }

    /// The names that [`set`](Self::set) was given.
    pub fn given(&self) -> impl Iterator<Item = &OsString> {
        self.changes.iter().filter(|(_, value)| value.is_some()).map(|(name, _)| name)
    }

    /// A variable as the child gets it.
    pub(crate) fn child_var(&self, name: &str) -> Option<OsString> {
        let inherited = || std::env::var_os(name).filter(|_| !self.cleared);
        self.changes.get(&key(name)).cloned().unwrap_or_else(inherited)
    }

    /// A proxy variable in either case, for the host's own requests. What the host set or removed
    /// counts; [`clear`](Self::clear) concerns only the child.
    #[cfg(feature = "download")]
    pub(crate) fn proxy_var(&self, name: &str) -> Option<OsString> {
        let names = [name.to_lowercase(), name.to_uppercase()];
        let changed = names.each_ref().map(|name| self.changes.get(&key(name)));
        if changed.iter().any(Option::is_some) {
            return changed.into_iter().flatten().find_map(Clone::clone);
        }
        names.iter().filter_map(std::env::var_os).find(|value| !value.is_empty())
    }

    pub(crate) fn for_runtime(
        &self,
        binary: &Binary,
        home: &Home,
        token: &SecretString,
    ) -> Result<Variables> {
        let mut vars = self.for_binary(binary)?;
        for (name, value) in [
            ("ADE_HOME", home.as_str()),
            ("ADE_EMBEDDED_PARENT_PID", &std::process::id().to_string()),
            ("ADE_EMBEDDED_HOST_TOKEN", token.expose_secret()),
        ] {
            let renamed = vars.remove(OsStr::new(&name.replacen("ADE_", RENAMED, 1)));
            if vars.insert(name.into(), value.into()).or(renamed).is_some() {
                tracing::warn!("{name} is set by the SDK; the given value is ignored");
            }
        }
        match &self.prepare {
            Some(prepare) => prepare(vars).map_err(Error::home_file("prepare", home.as_path())),
            None => Ok(vars),
        }
    }

    /// What any run of `binary` gets, with or without a home.
    pub(crate) fn for_binary(&self, binary: &Binary) -> Result<Variables> {
        let mut vars: Variables = std::env::vars_os()
            .map(|(name, value)| (key(name), value))
            .filter(|(name, _)| {
                !self.cleared && inheritable(name) && !self.changes.contains_key(name)
            })
            .collect();
        let mut set = |name: &str, value: &OsStr| vars.insert(name.into(), value.to_owned());

        set("ADE_DEFAULT_ROLE", "agent".as_ref());
        set("ADE_EMBEDDED_PROVIDER_LOGINS", self.logins.as_str().as_ref());
        if !self.provider_downloads.unwrap_or(binary.allow_download) {
            set("ADE_DISABLE_TOOLS_FETCH", "1".as_ref());
        }
        for (name, value) in NO_ANALYTICS.into_iter().filter(|_| !self.analytics) {
            set(name, value.as_ref());
        }
        if !self.relay {
            set("ADE_CURSOR_RELAY_API_BASE_URL", NO_RELAY.as_ref());
        }
        for (name, dir) in [(ROOT, &binary.root), (NODE_MODULES, &binary.node_modules)] {
            if let Some(dir) = dir {
                set(name, dir.as_os_str());
            }
        }
        for (name, value) in &self.changes {
            if let Some(value) = value {
                check(name, value)?;
                vars.insert(name.clone(), value.clone());
            }
        }
        if let Some(modules) = &binary.node_modules {
            let mut node_path = OsString::from(modules);
            if let Some(old) = vars.get(OsStr::new("NODE_PATH")).filter(|old| !old.is_empty()) {
                node_path.push(if cfg!(windows) { ";" } else { ":" });
                node_path.push(old);
            }
            vars.insert("NODE_PATH".into(), node_path);
        }
        Ok(vars)
    }
}

impl fmt::Debug for Environment {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let names = |set: bool| -> Vec<_> {
            let wanted = self.changes.iter().filter(|(_, value)| value.is_some() == set);
            wanted.map(|(name, _)| shown(name)).collect()
        };
        f.debug_struct("Environment")
            .field("cleared", &self.cleared)
            .field("set", &names(true))
            .field("removed", &names(false))
            .field("provider_downloads", &self.provider_downloads)
            .field("analytics", &self.analytics)
            .field("relay", &self.relay)
            .field("logins", &self.logins)
            .finish_non_exhaustive()
    }
}

fn key(name: impl AsRef<OsStr>) -> OsString {
    key_on(OS, name.as_ref())
}

/// Windows compares names without case.
fn key_on(os: &str, name: &OsStr) -> OsString {
    if os == "win32" { name.to_ascii_uppercase() } else { name.to_owned() }
}

/// A host that was itself started from ADE must not hand its identity on to this runtime.
fn inheritable(name: &OsStr) -> bool {
    let begins = |prefix: &str| name.as_encoded_bytes().starts_with(prefix.as_bytes());
    !(begins("ADE_") || begins(RENAMED)) || name == ROOT || name == NODE_MODULES
}

/// A name up to its `=`, in case it was given as `NAME=secret`.
fn shown(name: &OsStr) -> String {
    name.to_string_lossy().split_inclusive('=').take(1).collect()
}

fn check(name: &OsStr, value: &OsStr) -> Result<()> {
    let holds = |text: &OsStr, byte| text.as_encoded_bytes().contains(&byte);
    if name.is_empty() || holds(name, b'=') || holds(name, 0) || holds(value, 0) {
        return Err(Error::InvalidOption(format!(
            "the environment variable {:?} cannot be set; give a name without `=`, and no NUL in \
             the name or the value",
            shown(name)
        )));
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_windows_ignores_the_case_of_a_name() {
        let passes = |os, name: &str| inheritable(&key_on(os, name.as_ref()));
        assert!(!passes("win32", "Ade_Home") && passes("win32", "ade_runtime_root"));
        assert!(passes("darwin", "Ade_Home") && !passes("darwin", "ADE_HOME"));
        assert!(!passes("darwin", "DAEX_HOME"));
        assert_eq!(key_on("win32", "Path".as_ref()), key_on("win32", "PATH".as_ref()));
    }
}
